//! The same commands against another roost and against an AgentPort server.

use crate::support::*;

/// Runs a command under the name `ap`, which must exit with `code`.
#[track_caller]
fn ap(world: &World, arguments: &str, code: i32) -> Running {
    let mut ran = Running::start(&mut world.program(world.path("bin/ap"), arguments));
    assert_eq!(ran.finish(), Some(code), "ap {arguments}\n{}", ran.stderr());
    ran
}

#[test]
fn the_commands_reach_another_roost_and_its_key_goes_nowhere_else() {
    let ((server, upstream), mut client, bystander) = (World::with_mail(), World::new(), Upstream::start());
    let (api, key) = server.keyed_console();
    assert_eq!(
        client.json(&format!("auth set-instance-url {}/", api.url)),
        json!({"url": api.url, "credentials_cleared": true})
    );
    assert_has(client.fails("tools list"), "roost auth login");
    let masked = format!("{}...{}", &key[..6], &key[key.len() - 4..]);
    assert_eq!(
        client.json(&format!("auth login --api-key {key}")),
        json!({"url": api.url, "authenticated": true, "auth_mode": "api_key", "api_key": masked})
    );
    for command in [
        "tools list",
        "tools search letter",
        "tools describe --integration mail --tool echo",
        "integrations list --available",
    ] {
        assert_eq!(client.json(command), server.json(command), "{command}");
    }
    let mut waiting = client.spawn(&format!("{} --wait", call("send_mail", json!({"to": "sam"}))));
    server.as_owner(&format!("approvals approve {}", server.pending()));
    assert_eq!((waiting.finish(), upstream.call_count()), (Some(0), 1));
    assert_eq!(client.json("integrations add resend --token re_0123456789")["connected"], true);
    client.ok("integrations remove resend");
    assert_has(client.fails("integrations add mine --stdio -- sh"), "only from its catalog");
    assert_has(client.fails("tools deny --integration mail"), "whose rules are set there");
    client.assert_no_file_holds(&key);

    client.set("AGENT_PORT_URL", &bystander.url).run("tools list");
    assert!(!bystander.state().received[0].headers.contains_key("x-api-key"));
    client.set("ROOST_URL", &api.url).ok("tools list");
    server.ok("daemon stop");
    assert!(
        client
            .fails("tools list")
            .starts_with(&format!("Could not connect to server at {} — is it running?\n", api.url))
    );
    client.env.retain(|name, _| !name.ends_with("_URL"));
    client.ok("auth set-instance-url local");
    assert_eq!((client.json("tools list"), &client.json("auth status")["auth_mode"]), (json!([]), &json!("none")));
}

#[test]
fn under_the_name_ap_agentports_file_holds_until_roost_has_a_setting() {
    let (world, agentport) = (World::new(), Upstream::start());
    world.script("amodal", "echo mine");
    assert_has(world.fails("aliases install bin"), "left alone");
    assert_has(world.read("bin/amodal"), "echo mine");
    let config = json!({"url": agentport.url, "auth_mode": "api_key", "api_key": "ap_from_the_old_file", "output_format": "json", "access_token": ""});
    world.write("user/.config/agent-port/config.json", format!("\u{feff}{config:#}"));

    let tool = json!({"name": "t", "title": null, "description": null, "inputSchema": {"type": "object"}, "icons": null, "meta": null, "execution_mode": "allow", "integration_id": "a"});
    let install = |id| json!({"integration_id": id, "type": "remote_mcp", "auth_method": "token", "connected": true});
    for (line, status, body) in [
        ("GET /api/tools", 200, json!([tool])),
        ("GET /api/installed", 200, json!([install("a"), install("down")])),
        ("GET /api/tools/down", 502, json!({"detail": "Upstream failure"})),
        ("GET /api/users/me", 401, json!({"detail": "Not authenticated"})),
        (
            "POST /api/tools/a/call",
            200,
            json!({"content": [{"type": "text", "text": "It broke.", "annotations": null, "meta": null}], "isError": true}),
        ),
        (
            "POST /api/tools/b/call",
            422,
            json!({"detail": [{"loc": ["body", "args"], "msg": "not an object", "type": "x"}]}),
        ),
    ] {
        agentport.state().answers.insert(line.into(), (status, body.to_string()));
    }
    let listed = ap(&world, "tools list", 0);
    assert_eq!(
        serde_json::from_str::<Value>(&listed.stdout()).unwrap(),
        json!([{"integration": "a", "tool_name": "t", "description": "", "mode": "allow"}])
    );
    assert_has(listed.stderr(), "down: Upstream failure");
    assert_eq!(agentport.state().received[0].headers["x-api-key"], "ap_from_the_old_file");
    assert_eq!(ap(&world, "tools call --integration a --tool t", 1).stderr(), "It broke.\n");
    assert_eq!(ap(&world, "tools call --integration b --tool t", 1).stderr(), "args: not an object\n");
    assert_has(ap(&world, "auth status", 0).stdout(), "\"email\": null");
    assert_eq!(world.ok("tools list"), "", "roost itself is not redirected");

    assert_eq!(ap(&world, "output toon", 0).stdout(), "output_format: toon\n");
    ap(&world, "auth logout", 0);
    assert_eq!(
        ap(&world, "auth status", 0).stdout(),
        format!("url: \"{}\"\nauth_mode: none\nemail: null\napi_key: \"\"\n", agentport.url)
    );
    assert_eq!(world.read("user/.config/agent-port/config.json"), format!("\u{feff}{config:#}"));
}

#[test]
fn a_damaged_agentport_file_is_an_error_and_not_another_server() {
    let world = World::new();
    world.ok("aliases install bin");
    world.write("user/.config/agent-port/config.json", "{\"url\": ");
    assert_has(ap(&world, "tools list", 1).stderr(), "cannot read");
}
