//! `roost connections`.

use crate::support::*;

fn in_agent() -> (World, Upstream) {
    let (mut world, upstream) = (World::scripted(), Upstream::start());
    world.cwd = world.path("a");
    (world, upstream)
}

fn connect(world: &World, name: &str) -> Value {
    let mut waiting = world.spawn(&format!("connections connect {name} --no-open --callback-port 0 --json"));
    let callback = oauth::consent(&oauth::login_page(&waiting));
    assert!(callback.starts_with("http://127.0.0.1:") && callback.contains("/callback?"), "{callback}");
    oauth::come_back(&callback);
    assert_eq!(waiting.finish(), Some(0), "{}", waiting.stderr());
    json_lines(&waiting.stdout())[0].take()
}

#[test]
fn add_writes_what_loads_and_remove_deletes_it() {
    let (mut world, upstream) = in_agent();
    for (name, flags, auth) in [
        ("1st-crm", "--rest https://api.test", json!({"type": "bearer", "token": "env:_1ST_CRM_API_KEY"})),
        ("old", "--rest https://api.test --auth basic", json!({"type": "basic", "token": "env:OLD_BASIC_AUTH"})),
        (
            "own",
            "--rest https://api.test --auth header --header X-Key --secret-name my.key",
            json!({"type": "header", "header": "X-Key", "token": "env:MY_KEY"}),
        ),
        ("linear", "--mcp https://mcp.test/mcp", json!({"type": "oauth2"})),
        ("keyed", "--mcp https://mcp.test/mcp --auth api_key", json!({"type": "api_key", "token": "env:KEYED_TOKEN"})),
        ("stats", "--provider google-analytics", json!({"type": "oauth2", "provider": "google-analytics"})),
    ] {
        assert_eq!(world.ok(&format!("connections add {name} {flags} --json")).lines().count(), 1);
        assert_eq!(
            serde_json::from_str::<Value>(&world.read(&format!("a/connections/{name}/spec.json"))).unwrap()["auth"],
            auth
        );
    }
    assert_eq!(world.json("check")["connections"].as_array().unwrap().len(), 6);
    for (command, said) in [
        ("add old --rest https://api.test", "exists already"),
        ("add ../x --rest https://api.test", "cannot name a connection"),
        ("add x --rest api.test", "must start with https://"),
        ("remove nope", "no connection `nope`"),
        ("configure linear --managed m --local", "does not go with --local"),
        ("list --agent x", "hub"),
        ("test old", "declares no test"),
        ("connect old", "needs OLD_BASIC_AUTH"),
    ] {
        assert_has(world.fails(&format!("connections {command}")), said);
    }
    world.ok("connections remove old");
    world.put(
        "amodal/connections/probe/spec.json",
        json!({"baseUrl": upstream.url, "test": {"method": "POST", "path": "ping"}}),
    );
    world.cwd = world.root.clone();
    assert_has(
        world.ok("connections add next --rest https://api.test --path a"),
        "\n  \"dir\": \"a/amodal/connections/next\"",
    );
    assert!(!world.path("a/connections/old").exists());
    assert_eq!(world.json("connections test probe --path a")["detail"], "POST /ping answered 200");
    upstream.state().answers.insert("POST /ping".into(), (401, "who?".into()));
    assert_has(world.fails("connections test probe --path a"), "answered 401");
}

#[test]
fn an_mcp_login_is_renewed_shared_by_a_grant_and_goes_to_no_other_address() {
    let ((world, upstream), elsewhere) = (in_agent(), Upstream::start());
    upstream.state().tokens = Some(Vec::new());
    ["mail", "twin"]
        .iter()
        .for_each(|name| _ = world.ok(&format!("connections add {name} --mcp {}/mcp", upstream.url)));
    world.dev(".");
    assert_has(text(&world.model_calls("mail__echo", json!({}))), "run `roost connections connect mail`");
    let account = connect(&world, "mail")["account_id"].take();
    world.ok("daemon restart");
    upstream.state().tokens = Some(Vec::new());
    assert_eq!(world.model_calls("mail__echo", json!({})), json!({"output": "{}"}));
    assert_eq!(upstream.state().refreshes, 1);

    world.ok(&format!("connections configure twin --grant {}", text(&account)));
    assert_eq!(world.json("connections test twin")["ok"], true);
    world.reloading(|| {
        world.put(
            "connections/mail/spec.json",
            json!({"protocol": "mcp", "url": format!("{}/mcp", elsewhere.url), "auth": {"type": "oauth2"}}),
        )
    });
    assert_has(world.fails("connections test mail"), "not logged in");
    world.ok("connections remove mail --local");
    let listed = world.json("connections list");
    assert_eq!(
        (column(&listed["bindings"], "connection"), &listed["accounts"][0]["connected"]),
        (vec![json!("twin")], &json!(true))
    );
    world.assert_hides("refresh-token-");
}

#[test]
fn a_rest_api_logs_in_with_its_own_application_and_disconnect_revokes() {
    let (world, upstream) = in_agent();
    let url = &upstream.url;
    let application = json!({
        "clientId": "by-hand", "authorizeUrl": format!("{url}/authorize"), "tokenUrl": format!("{url}/token"),
        "revokeUrl": format!("{url}/revoke"), "scopes": ["mail.read", "mail.send"],
    });
    world.write("oauth.json", format!("\u{feff}{application}"));
    world.put(
        "connections/crm/spec.json",
        json!({"baseUrl": format!("{url}/mcp"), "auth": {"type": "oauth2"}, "testPath": "me"}),
    );
    assert_has(world.fails("connections connect crm"), "roost connections configure crm");
    world.write("empty.json", application.to_string().replace("by-hand", ""));
    assert_has(world.fails("connections configure crm --config ../empty.json"), "`clientId` is empty");
    assert_eq!(
        world.piped("connections configure crm --config ../oauth.json --secret-stdin", "the-client-secret\n").code,
        0
    );
    assert_eq!(world.json("connections status crm")["connected"], false);
    assert_eq!(connect(&world, "crm")["connected"], true);
    world.ok("connections test crm");
    assert_eq!(upstream.state().received[0].headers["authorization"], "Bearer access-token-1");
    assert_eq!(world.json("connections disconnect crm")["revoked"], true);
    assert_has(&upstream.state().received[1].body, "token=refresh-token-1");
    assert_has(world.fails("connections test crm"), "roost connections connect crm");
    assert_eq!(column(&world.json("connections list")["bindings"], "connected"), [false]);
    world.assert_hides("the-client-secret");
}

#[test]
fn a_scope_uses_no_login_but_its_own_or_one_for_all_scopes() {
    let (world, upstream) = in_agent();
    let url = &upstream.url;
    let application = json!({
        "clientId": "by-hand", "authorizeUrl": format!("{url}/authorize"), "tokenUrl": format!("{url}/token"),
        "scopes": ["mail.read", "mail.send"],
    });
    world.write("oauth.json", application.to_string());
    world.put("connections/crm/spec.json", json!({"baseUrl": format!("{url}/mcp"), "auth": {"type": "oauth2"}}));
    world.handler("me", json!({}), "return ctx.request('crm', 'me');");
    assert_eq!(
        world.piped("connections configure crm --config ../oauth.json --secret-stdin", "the-client-secret").code,
        0
    );
    let api = world.dev(". --scope home");
    let used_by = |scope: Value| {
        let ran = api.ok("POST /api/tools/me/run", json!({ "scope_id": scope }));
        let token = || upstream.state().received.pop().unwrap().headers["authorization"].to_str().unwrap().to_owned();
        ran["outcome"]["reason"].as_str().map_or_else(token, String::from)
    };

    connect(&world, "crm");
    assert_eq!(connect(&world, "crm --scope ada")["scope"], "ada");
    assert_eq!(used_by(Value::Null), "Bearer access-token-1");
    assert_eq!(used_by(json!("ada")), "Bearer access-token-2");
    assert_has(used_by(json!("bob")), "not logged in for the scope `bob`");

    connect(&world, "crm --all-scopes");
    assert_eq!(used_by(json!("bob")), "Bearer access-token-3");
    assert_eq!(world.json("connections status crm --scope bob")["all_scopes"], true);
    assert_has(world.fails("connections disconnect crm --scope bob"), "bound to no account for that scope");
    world.ok("connections disconnect crm --scope ada");
    assert_has(used_by(json!("ada")), "not logged in for the scope `ada`");
    assert_eq!(used_by(json!("home")), "Bearer access-token-1");
    world.ok("connections remove crm --local");
    assert_eq!(world.json("connections list")["bindings"], json!([]));
}

#[test]
fn an_applications_file_and_secret_are_refused_unless_they_are_just_that() {
    let world = World::scripted();
    let add = "connections add crm --path a --rest http://127.0.0.1:9 --auth oauth2";
    for (application, said) in [
        (json!({"installed": {"client_id": "c", "client_secret": "hush"}}), "holds a secret"),
        (json!({"clientId": "c", "ClientSecret": "hush"}), "holds a secret"),
        (json!([]), "has no `clientId`"),
    ] {
        world.write("o.json", application.to_string());
        assert_has(world.fails(&format!("{add} --oauth o.json")), said);
    }
    world.ok(add);
    let configure = "connections configure crm --path a --config o.json";
    world.write("o.json", json!({"clientId": "c", "scope": ["mail"]}).to_string());
    assert_has(world.fails(configure), "unknown field `scope`");
    assert_has(world.piped(&format!("{configure} --secret-stdin"), "hush\nnote\n").stderr, "several lines");
    let install = "integrations add mail --mcp http://127.0.0.1:9 --client-id c --client-credentials --client-secret -";
    assert_has(world.piped(install, "\n").stderr, "stdin holds no secret");
}
