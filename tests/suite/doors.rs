//! The gateway over REST and MCP, and the console at a second address.

use std::process::Stdio;

use crate::support::*;

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

fn over_mcp(api: &Api, path: &str, method: &str, params: Value) -> Value {
    let sent = api
        .request(&format!("POST {path}"))
        .header("accept", "application/json, text/event-stream")
        .json(&request(method, params));
    sent.send().unwrap().json::<Value>().unwrap()["result"].take()
}

fn meta(api: &Api, tool: &str, arguments: Value) -> Value {
    over_mcp(api, "/mcp", "tools/call", json!({"name": format!("agentport__{tool}"), "arguments": arguments}))
}

fn said(result: &Value) -> &str {
    text(&result["content"][0]["text"])
}

#[test]
fn the_rest_routes_answer_as_agentports_client_expects() {
    let (world, upstream) = World::with_mail();
    let (api, key) = world.keyed_console();
    assert_eq!(
        api.get("/api/integrations/linear")["auth"][1],
        json!({"method": "token", "label": "Token", "header": "Authorization", "format": "Bearer {token}"})
    );
    assert_eq!(column(&api.get("/api/integrations?type=custom"), "id"), ["resend"]);
    assert_eq!(
        (&api.get("/api/tools")[0]["integration_id"], &api.get("/api/tools/mail")[0]["execution_mode"]),
        (&json!("mail"), &json!("require_approval"))
    );

    let letter = json!({"tool_name": "send_mail", "args": {"to": "sam"}, "additional_info": "why"});
    let (status, asked) = api.send("POST /api/tools/mail/call", letter.clone());
    let id = text(&asked["approval_request_id"]);
    assert_eq!(
        (status, text(&asked["error"]), text(&asked["approval_url"])),
        (403, "approval_required", &*format!("{}/approve/{id}", api.url))
    );
    let wait = format!("POST /api/tool-approvals/requests/{id}/await");
    assert_eq!(api.ok(&wait, json!({"timeout_seconds": 1}))["status"], "pending");
    assert_eq!(world.json("approvals list")[0]["caller"], "key test (HTTP)");
    assert_eq!(
        world
            .console()
            .with("authorization", &format!("Bearer {key}"))
            .send(&format!("POST /api/approvals/{id}/approve"), json!({}))
            .0,
        401
    );
    world.as_owner(&format!("approvals approve {id}"));
    assert_eq!(api.ok(&wait, Value::Null)["status"], "approved");
    assert_eq!(api.ok("POST /api/tools/mail/call", letter.clone())["structuredContent"], json!({"to": "sam"}));
    world.ok("tools deny --integration mail");
    assert_eq!(
        (api.send("POST /api/tools/mail/call", letter).1["error"].take(), upstream.call_count()),
        (json!("denied"), 1)
    );

    let resend = json!({"integration_id": "resend", "auth_method": "token", "token": "re_0123456789"});
    for (line, body, wanted) in [
        ("POST /api/installed", resend.clone(), 201),
        ("POST /api/installed", resend, 409),
        ("POST /api/installed", json!({"integration_id": "nope", "auth_method": "none"}), 404),
        ("POST /api/installed", json!({"integration_id": "exa", "auth_method": "oauth"}), 400),
        ("POST /api/tools/mail/call", json!({"tool_name": "echo", "args": []}), 422),
        (&wait, json!({"timeout_seconds": 0}), 422),
    ] {
        let (status, answer) = api.send(line, body);
        assert!(status == wanted && (status == 201 || answer["detail"].is_string()), "{line}: {status} {answer}");
    }
    assert_eq!(api.request("DELETE /api/installed/resend").send().unwrap().status(), 204);
    world.assert_hides(&key);
    world.ok("keys revoke test");
    assert_eq!(api.send("GET /api/tools", Value::Null).0, 401);
}

#[test]
fn eleven_tools_reach_them_all_and_an_awaited_call_runs_once() {
    let (world, upstream) = World::with_mail();
    let (api, _) = world.keyed_console();
    assert_eq!(over_mcp(&api, "/mcp/", "tools/list", json!({}))["tools"].as_array().unwrap().len(), 11);
    let parsed =
        |tool: &str, arguments: Value| serde_json::from_str::<Value>(said(&meta(&api, tool, arguments))).unwrap();
    assert_eq!(column(&parsed("list_integration_tools", json!({"query": "letter"}))["tools"], "name"), ["send_mail"]);
    assert_eq!(
        parsed("describe_tool", json!({"integration_id": "mail", "tool_name": "echo"}))["approval"]["mode"],
        "require_approval"
    );
    assert_eq!(column(&parsed("list_available_integrations", json!({"query": "LINEAR"})), "id"), ["linear"]);
    assert_eq!(parsed("list_installed_integrations", json!({}))[0]["connected"], true);

    for always in ["", "--always"] {
        let asked = meta(
            &api,
            "call_tool",
            json!({"integration_id": "mail", "tool_name": "send_mail", "arguments": {"to": "sam"}}),
        );
        let id = world.pending();
        assert_has(said(&asked), &format!("agentport__await_approval(request_id=\"{id}\")"));
        world.as_owner(&format!("approvals approve {id} {always}"));
        assert_eq!(
            meta(&api, "await_approval", json!({ "request_id": id }))["structuredContent"],
            json!({"to": "sam"})
        );
        let again = meta(&api, "await_approval", json!({ "request_id": id }));
        assert!(again["isError"] == true && said(&again).contains("not run again"));
    }
    assert_eq!(upstream.call_count(), 2);
}

#[test]
fn installing_and_removing_over_mcp_need_approval() {
    let (world, _upstream) = World::with_mail();
    let (api, _) = world.keyed_console();
    assert_has(
        said(&meta(&api, "install_integration", json!({"integration_id": "nope", "auth_method": "oauth"}))),
        "not in the catalog",
    );
    for (tool, arguments, installed) in [
        (
            "install_integration",
            json!({"integration_id": "resend", "auth_method": "token", "token": "re_0123456789"}),
            json!(["mail", "resend"]),
        ),
        ("uninstall_integration", json!({"integration_id": "mail"}), json!(["resend"])),
    ] {
        assert_has(said(&meta(&api, tool, arguments)), "Approval required");
        let id = world.pending();
        world.assert_hides("re_0123456789");
        assert_has(world.try_as_owner(&format!("approvals approve {id} --always")).stderr, "one at a time");
        world.as_owner(&format!("approvals approve {id}"));
        assert_eq!(meta(&api, "await_approval", json!({ "request_id": id }))["isError"], false);
        assert_eq!(json!(column(&world.json("integrations list --installed"), "id")), installed);
    }
}

#[test]
fn approving_always_decides_nothing_if_one_request_is_for_management() {
    let (world, _upstream) = World::with_mail();
    meta(&world.keyed_console().0, "uninstall_integration", json!({"integration_id": "mail"}));
    let (removal, letter) = (world.pending(), world.asks(&call("send_mail", json!({"to": "sam"}))));
    let refusal = world.try_as_owner(&format!("approvals approve {letter} {removal} --always")).stderr;
    assert_has(refusal, &format!("nothing was decided, since request {removal} can only be approved one at a time"));
    assert_eq!(column(&world.json("approvals list --all"), "state"), ["pending"; 2]);
    assert_eq!(world.json("tools rules"), json!([]));
}

#[test]
fn roost_mcp_lists_chosen_tools_directly_and_outlives_the_daemon() {
    let (world, upstream) = World::with_mail();
    world.ok(&format!("integrations add other --mcp {}/mcp", upstream.url));
    world.allow_all();
    let mut server = Running::start(world.program(ROOST, "mcp --integrations mail,other").stdin(Stdio::piped()));
    let mut answers = 0;
    let mut ask = |line: String| {
        server.type_line(&line);
        answers += 1;
        wait_until("an answer", || server.stdout().matches('\n').count() == answers);
        json_lines(&server.stdout())[answers - 1].take()
    };
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    assert_eq!(ask(request("initialize", hello).to_string())["result"]["protocolVersion"], "2025-06-18");
    assert_eq!(ask("junk".into())["error"]["code"], -32700);
    let listed = ask(format!(
        "{}\n{}",
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        request("tools/list", json!({}))
    ));
    assert!(column(&listed["result"]["tools"], "name").contains(&json!("other__send_mail")));
    world.kill_daemon();
    assert_eq!(
        ask(request("tools/call", json!({"name": "mail__echo", "arguments": {"a": 1}})).to_string())["result"]["structuredContent"],
        json!({"a": 1})
    );
    assert_has(
        said(&ask(request("tools/call", json!({"name": "other__echo"})).to_string())["result"]),
        "Approval required",
    );
    server.close_stdin();
    assert_eq!(server.finish(), Some(0));
}

#[test]
fn at_a_second_address_everything_is_behind_the_owners_sign_in() {
    let (world, upstream) = World::with_mail();
    world.write("notes/.env", world.model_variables(Protocol::Chat));
    world.dev("notes");
    assert_has(world.fails("console --listen 127.0.0.1:0"), "owner's passphrase");
    let opened: Value = serde_json::from_str(
        &world.as_owner("console --listen 127.0.0.1:0 --public-url https://roost.example.test --json"),
    )
    .unwrap();
    world.kill_daemon();
    let id = world.asks(&call("echo", json!({})));
    assert_eq!(world.json("approvals list")[0]["url"], format!("https://roost.example.test/approve/{id}"));

    let phone = || {
        Api::at(&format!("http://{}", text(&opened["listen"])))
            .with("origin", "https://roost.example.test")
            .with("x-forwarded-for", "10.0.0.2")
    };
    assert_eq!(phone().send(&format!("POST /api/approvals/{id}/deny"), json!({})).0, 401);
    assert_eq!(phone().send("POST /api/owner/session", json!({"passphrase": "a guess"})).0, 403);
    let token = phone().ok("POST /api/owner/session", json!({ "passphrase": PASSPHRASE }))["token"].take();
    let owner = phone().with("authorization", &format!("Bearer {}", text(&token)));
    assert_eq!(owner.ok(&format!("POST /api/approvals/{id}/approve"), json!({}))["state"], "approved");
    let session = owner.ok("POST /agents/notes/chat/sync", json!({"message": "hi"}))["session_id"].take();
    assert_eq!(
        owner.get(&format!("/agents/notes/sessions/history/{}?scope_id=local", text(&session)))["message_count"],
        2
    );
    owner.ok("DELETE /api/owner/session", Value::Null);
    assert_eq!((owner.send("GET /api/agents", Value::Null).0, upstream.call_count()), (401, 0));
    world.ok("console --listen off");
    assert!(!owner.is_up());
}
