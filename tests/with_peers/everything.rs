//! The reference MCP server behind the gateway, and mcporter in front of it.

use crate::support::*;

const SERVER: &str = "npm/node_modules/.bin/mcp-server-everything";

#[test]
#[ignore = "needs server-everything: run `make test-peers`"]
fn the_reference_server_works_on_each_transport() {
    let world = World::owned();
    for (transport, path) in [("stdio", ""), ("streamableHttp", "/mcp"), ("sse", "/sse")] {
        let port = free_port();
        let _server = if transport == "stdio" {
            world.ok(&format!(
                "integrations add mail --env API_KEY=the-servers-secret --stdio -- {} {} stdio",
                peer("conda/bin/node").display(),
                peer(SERVER).display()
            ));
            None
        } else {
            let server = Running::start(world.node(SERVER, transport).env("PORT", port.to_string()));
            server.wait_for(&format!("port {port}"));
            world.ok(&format!("integrations add mail --mcp http://127.0.0.1:{port}{path}"));
            Some(server)
        };
        world.allow_all();
        assert_eq!(world.ok(&call("echo", json!({"message": "hi"}))), "Echo: hi\n", "{transport}");
        assert_has(world.ok(&call("get-tiny-image", json!({}))), "[image image/png]");
        assert!(world.json(&call("get-structured-content", json!({"location": "Chicago"})))["structuredContent"]["temperature"].is_number());
        assert_has(
            world.ok(&call("trigger-long-running-operation", json!({"duration": 0.2, "steps": 2}))),
            "completed",
        );
        assert_has(world.fails(&call("get-sum", json!({"a": "one"}))), "invalid arguments");
        assert_eq!(world.ok(&call("get-env", json!({}))).contains("\"API_KEY\": \"[secret]\""), transport == "stdio");
    }
}

#[test]
#[ignore = "needs mcporter: run `make test-peers`"]
fn mcporter_calls_through_both_mcp_doors() {
    let (world, upstream) = World::with_mail();
    world.allow_all();
    let (api, key) = world.keyed_console();
    let servers = json!({
        "web": {"baseUrl": format!("{}/mcp", api.url), "headers": {"Authorization": format!("Bearer {key}")}},
        "piped": {"command": ROOST, "args": ["mcp", "--integrations", "mail"]},
    });
    world.write("mcporter.json", json!({"imports": [], "mcpServers": servers}).to_string());
    for (arguments, said) in [
        ("list web", "agentport__call_tool"),
        (
            r#"call web.agentport__call_tool --args '{"integration_id": "mail", "tool_name": "echo", "arguments": {"by": "web"}}'"#,
            "web",
        ),
        ("call piped.send_mail to=sam", "sam"),
    ] {
        let mut mcporter = Running::start(
            &mut world.node("npm/node_modules/.bin/mcporter", &format!("--config mcporter.json {arguments}")),
        );
        assert_eq!(mcporter.finish(), Some(0), "{}", mcporter.stderr());
        assert_has(mcporter.stdout(), said);
    }
    assert_eq!(upstream.call_count(), 2);
}
