//! An agent's stores, through its tools, the CLI and HTTP.

use crate::support::*;

fn outputs(world: &World, flags: &str, calls: &[(&str, Value)]) -> Vec<Value> {
    world.model.script([calls.iter().fold(Reply::default(), |reply, (tool, arguments)| {
        reply.and_call(&format!("store__{tool}"), arguments.clone())
    })]);
    column(&world.json(&format!("chat go {flags}"))["tool_calls"], "output")
}

#[test]
fn a_model_writes_reads_and_removes_rows() {
    let (world, _) = World::mounted();
    let milk = json!({"slug": "milk", "status": "todo", "undeclared": [1]});
    let got = outputs(
        &world,
        "",
        &[
            ("notes__set", json!({ "value": milk })),
            ("notes__set", json!({"key": "own", "value": {"status": "done"}})),
            ("notes__get", json!({"key": "milk"})),
            ("notes__query", json!({"where": {"status": "todo"}})),
            ("notes__list", json!({"limit": 1})),
            ("notes__remove", json!({"key": "own"})),
            ("notes__get", json!({"key": "own"})),
        ],
    );
    assert_eq!((&got[0], &got[2]), (&json!({"stored": true, "key": "milk", "version": 1}), &milk));
    let document = &got[3]["documents"][0];
    assert_eq!(
        (&got[3]["total"], &document["payload"], &document["appId"], &document["meta"]["stale"]),
        (&json!(1), &milk, &json!("local"), &json!(false))
    );
    assert_eq!((column(&got[4]["documents"], "key"), &got[4]["hasMore"]), (vec![json!("own")], &json!(true)));
    assert_eq!(got[5], json!({"removed": true, "key": "own"}));
    assert_has(text(&got[6]["error"]), "not found");

    world.kill_daemon();
    assert_eq!(world.json("stores get notes milk")["payload"], milk);
    assert_eq!(world.json("stores list"), json!([{"name": "notes", "key": "{slug}", "documents": 1}]));
}

#[test]
fn bad_rows_are_refused_with_the_reason() {
    let (world, api) = World::mounted();
    let got = outputs(
        &world,
        "",
        &[
            ("notes__set", json!({"value": {"slug": "a", "status": "maybe"}})),
            ("notes__set", json!({"value": {"text": "no slug"}})),
            ("notes__query", json!({"status": "todo"})),
        ],
    );
    got.iter()
        .zip(["status", "needs the field `slug`", "unknown field `status`"])
        .for_each(|(said, wanted)| assert_has(text(said), wanted));
    assert_eq!(api.send("POST /api/stores/notes", json!({"slug": 5})).0, 400);
    assert_eq!(
        api.send("POST /api/stores/nope", json!({})),
        (404, json!({"error": "there is no store `nope`; the agent has `notes`"}))
    );
    for (query, status) in [("?filter=%7B", 400), ("?limit=-1", 400), ("?offset=10001", 400), ("/absent", 404)] {
        let (found, body) = api.send(&format!("GET /api/stores/notes{query}"), Value::Null);
        assert!(found == status && body["error"].is_string(), "{query}: {found} {body}");
    }
}

#[test]
fn rows_are_filtered_sorted_paged_and_exported() {
    let (world, api) = World::mounted();
    for number in 0..300 {
        let row = json!({"slug": format!("a/{number:03}"), "third": number % 3});
        assert_eq!(api.send("POST /api/stores/notes", row).0, 201);
    }
    let keys = |query: &str| column(&api.get(&format!("/api/stores/notes?{query}"))["documents"], "key");
    assert_eq!(keys("").len(), 20);
    assert_eq!(keys("limit=2&offset=298"), ["a/001", "a/000"]);
    assert_eq!(keys("filter={\"third\":\"1\"}&sort=slug&limit=2"), ["a/001", "a/004"]);
    assert_eq!(api.get("/api/stores/notes?limit=0"), json!({"documents": [], "total": 300, "hasMore": true}));
    assert_eq!(api.get("/api/stores/notes/a/007")["document"]["payload"]["third"], 1);
    assert_eq!(api.get("/api/stores"), json!({"stores": [{"name": "notes", "entity": "notes", "documentCount": 300}]}));
    assert_eq!(
        column(&world.json("stores query notes --where third=0 --sort -slug -n 2")["documents"], "key"),
        ["a/297", "a/294"]
    );
    assert_eq!(world.ok("stores export").lines().count(), 300);
}

#[test]
fn racing_writes_each_get_a_version_and_history_keeps_the_last_few() {
    let (world, api) = World::mounted();
    world
        .edit("notes/stores/log-book.json", r#"{"entity": {"key": "{id}", "schema": {}}, "history": {"versions": 2}}"#);
    std::thread::scope(|scope| {
        (0..12).for_each(|_| _ = scope.spawn(|| api.ok("POST /api/stores/log-book", json!({"id": 1}))))
    });
    let found = api.get("/api/stores/log-book/1");
    assert_eq!(
        (&found["document"]["version"], column(&found["history"], "version")),
        (&json!(12), vec![json!(11), json!(10)])
    );
    assert_eq!(api.get("/api/stores/log-book")["total"], 1);
}

#[test]
fn expired_rows_leave_lists_and_read_as_stale() {
    let (world, api) = World::mounted();
    let ttl = json!({"default": 3600, "override": [{"condition": "kind = 'brief'", "ttl": 0}]});
    world.edit("notes/stores/cache.json", json!({"key": "{kind}", "schema": {}, "ttl": ttl}).to_string());
    api.ok("POST /api/stores/cache", json!({"kind": "brief"}));
    api.ok("POST /api/stores/cache", json!({"kind": "lasting"}));
    assert_eq!(column(&api.get("/api/stores/cache")["documents"], "key"), ["lasting"]);
    assert_eq!(api.get("/api/stores/cache/brief")["document"]["meta"]["stale"], true);
}

#[test]
fn scopes_share_only_shared_stores() {
    let (world, _) = World::mounted();
    world.write("notes/stores/rules.json", r#"{"key": "{id}", "schema": {}, "shared": true}"#);
    world.write("notes/agents/default/agent.json", r#"{"stores": {"notes": "rw", "rules": "rw"}}"#);
    let api = world.dev("notes --scope mission-42");
    api.ok("POST /api/stores/notes", json!({"slug": "ours"}));
    api.ok("POST /api/stores/rules", json!({"id": "all"}));

    let got = outputs(
        &world,
        "--scope other",
        &[("notes__list", json!({})), ("rules__list", json!({})), ("rules__set", json!({"value": {"id": "x"}}))],
    );
    assert_eq!((&got[0]["total"], &got[1]["total"]), (&json!(0), &json!(1)));
    assert_has(text(&got[2]), "not granted");
    assert_eq!(outputs(&world, "", &[("notes__list", json!({}))])[0]["total"], 1);
    assert_eq!(api.get("/api/stores/notes?scope_id=other")["total"], 0);

    assert_eq!(column(&api.get("/sessions/history"), "scope_id"), ["mission-42"]);
    let theirs = api.get("/sessions/history?scope_id=other")[0]["id"].take();
    assert_eq!(api.send("POST /chat", json!({"message": "hi", "session_id": theirs, "scope_id": "third"})).0, 404);
}

#[test]
fn every_call_is_audited_with_its_lane() {
    let (world, api) = World::mounted();
    api.ok("POST /api/stores/notes", json!({"slug": "a"}));
    outputs(&world, "", &[("notes__nothing", json!({}))]);
    world.ok("daemon restart");
    let rows = world.json("audit");
    assert_eq!(column(&rows, "tool"), ["store__notes__set", "store__notes__nothing"]);
    assert_eq!(column(&rows, "outcome"), ["done", "refused"]);
    assert_eq!(
        column(&rows, "caller"),
        ["mount notes (HTTP)".to_owned(), format!("mount notes, session {}", world.latest_session())]
    );
}

#[test]
fn lowering_history_hides_the_older_versions_and_the_next_write_deletes_them() {
    let (world, api) = World::mounted();
    let keep = |versions: u64| {
        let store = json!({"key": "{id}", "schema": {}, "history": {"versions": versions}});
        world.edit("notes/stores/log.json", store.to_string());
    };
    let write = || _ = api.ok("POST /api/stores/log", json!({"id": 1}));
    let versions = || column(&api.get("/api/stores/log/1")["history"], "version");
    keep(9);
    (0..6).for_each(|_| write());
    keep(2);
    assert_eq!(versions(), [5, 4]);
    write();
    keep(9);
    assert_eq!(versions(), [6, 5]);
    keep(0);
    write();
    keep(9);
    assert!(versions().is_empty());
}
