//! The agent's HTTP API.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use crate::support::*;

#[test]
fn chat_streams_the_frames_that_amodal_clients_read() {
    let (world, api) = World::mounted();
    for path in ["/chat", "/chat/stream"] {
        world.model.script([
            Reply::text("Saving.").and_call("store__notes__set", json!({"value": {"slug": path}})),
            Reply::text("Done."),
        ]);
        let frames: Value =
            api.events(&format!("POST {path}"), json!({"message": "go", "context": {"page": "home"}})).collect();
        assert_eq!(
            column(&frames, "type"),
            ["init", "text_delta", "tool_call_start", "tool_call_result", "text_delta", "done"]
        );
        assert!(column(&frames, "timestamp").iter().all(Value::is_string));
        assert_eq!((&frames[1]["content"], &frames[4]["text"]), (&json!("Saving."), &json!("\n\nDone.")));
        assert_eq!(
            (&frames[2]["tool_id"], &frames[2]["parameters"]["value"]["slug"]),
            (&frames[3]["tool_id"], &json!(path))
        );
        assert_eq!(frames[3]["result"], json!({"stored": true, "key": path, "version": 1}).to_string());
        assert_eq!(frames[5]["reason"], "model_stop");
        assert_eq!(
            frames[5]["usage"],
            json!({"input_tokens": 200, "output_tokens": 24, "cached_tokens": 140, "total_tokens": 224})
        );
    }
}

#[test]
fn hanging_up_ends_no_turn_and_a_write_is_there_when_its_result_is() {
    let (world, api) = World::mounted();
    let gate = Gate::default();
    world.model.script([
        Reply::call("store__notes__set", json!({"value": {"slug": "a"}})),
        Reply::text("All saved.").held_by(&gate),
    ]);
    api.events("POST /chat", json!({"message": "go"})).find(|frame| frame["type"] == "tool_call_result").unwrap();
    assert_eq!(api.get("/api/stores/notes")["total"], 1);
    assert_eq!(api.get("/health")["active_sessions"], 1);
    gate.open();
    assert_has(world.ok("attach --until-idle"), "All saved.");
}

#[test]
fn a_failed_turn_is_an_error_frame_or_a_502() {
    let (world, api) = World::mounted();
    world.model.script(vec![Reply::text("Half").ending(End::Cut); 2]);
    let frames: Value = api.events("POST /chat", json!({"message": "go"})).collect();
    assert_eq!(
        (column(&frames, "type")[2..].to_vec(), &frames[3]["reason"]),
        (vec![json!("error"), json!("done")], &json!("error"))
    );
    let (status, body) = api.send("POST /chat/sync", json!({"message": "go"}));
    assert_eq!((status, &body["response"], &body["error"]["code"]), (502, &json!("Half"), &json!("TURN_FAILED")));
}

#[test]
fn sessions_are_listed_read_labelled_and_deleted() {
    let (world, api) = World::mounted();
    let mut changes = api.events("GET /api/changes", Value::Null);
    changes.next().unwrap();
    world.model.script([Reply::call("store__notes__get", json!({"key": "a"}))]);
    let reply =
        api.ok("POST /chat/sync", json!({"message": "look", "images": [{"mimeType": "image/png", "data": PNG}]}));
    assert_eq!(column(&reply["tool_calls"], "status"), ["success"]);
    assert_eq!(changes.next(), Some(json!({"type": "changed"})));
    let path = format!("/sessions/history/{}", text(&reply["session_id"]));

    assert_eq!(api.ok(&format!("PATCH {path}"), json!({"title": "Renamed", "tags": ["a"]})), json!({"ok": true}));
    world.ok("daemon restart");
    api.ok("POST /chat/sync", json!({"message": "more", "session_id": reply["session_id"]}));
    let listed = &api.get("/sessions/history")[0];
    let wanted = json!({"title": "Renamed", "tags": ["a"], "app_id": "local", "scope_id": "local", "message_count": 5, "model": "mock", "provider": "openai"});
    wanted.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&listed[field], value));
    let messages = &api.get(&path)["messages"];
    assert_eq!(column(messages, "type"), ["user", "assistant_text", "assistant_text", "user", "assistant_text"]);
    assert_has(text(&messages[1]["toolCalls"][0]["result"]), "not found");

    let follower = api.events(&format!("GET {path}/events"), Value::Null);
    api.ok(&format!("DELETE {path}"), Value::Null);
    assert!(follower.count() > 0, "and the stream ends");
    assert_eq!(api.send(&format!("GET {path}"), Value::Null).0, 404);
}

#[test]
fn a_bad_body_gets_an_error_that_names_the_cause() {
    let (world, api) = World::mounted();
    for (body, status, said) in [
        ("".into(), 400, "must be a JSON object"),
        ("[\"hi\"]".into(), 400, "must be a JSON object"),
        ("{\"message\": ".into(), 400, "EOF"),
        ("{}".into(), 400, "missing field `message`"),
        ("{\"message\": 5}".into(), 400, "message: invalid type"),
        ("{\"message\": \" \"}".into(), 400, "empty"),
        (r#"{"message": "hi", "images": [{"data": "%"}]}"#.into(), 400, "base64"),
        (r#"{"message": "hi", "session_id": "nope"}"#.into(), 404, "no session `nope`"),
        (format!("{{\"message\": \"hi\", \"scope_id\": \"{}\"}}", "s".repeat(600)), 400, "512 bytes"),
        (format!("{{\"message\": \"{}\"}}", "x".repeat((32 << 20) - 10)), 413, "32 MiB"),
    ] {
        let response = api.request("POST /chat").body::<String>(body).send().unwrap();
        assert_eq!(response.status(), status, "{said}");
        assert_has(text(&response.json::<Value>().unwrap()["error"]["message"]), said);
    }
    assert_eq!([api.send("GET /nowhere", Value::Null).0, api.send("GET /chat", Value::Null).0], [404, 405]);

    let mut raw = TcpStream::connect(api.url.trim_start_matches("http://")).unwrap();
    raw.write_all(b"\x16\x03 not HTTP\r\n\r\n").unwrap();
    let mut answer = String::new();
    raw.read_to_string(&mut answer).unwrap();
    assert_has(answer, "400 Bad Request");
    assert_eq!((world.model.answered(), &api.get("/health")["status"]), (0, &json!("ok")));
}

#[test]
fn a_reader_that_stops_reading_holds_up_nobody() {
    let (world, api) = World::mounted();
    let id = world.session("start");
    let stalled = api.events(&format!("GET /sessions/history/{id}/events"), Value::Null);
    world.model.script(vec![Reply::text(&"x".repeat(2 << 20)); 4]);
    (0..4).for_each(|_| _ = api.ok("POST /chat/sync", json!({"message": "more", "session_id": id})));
    assert!(stalled.filter_map(|event| event["seq"].as_u64()).take(20).eq(1..=20));
}
