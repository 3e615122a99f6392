//! MCP servers as sources: installing, listing, calling, and their processes.

use std::thread;

use rustix::process::{Pid, test_kill_process};

use crate::support::*;

const REVISIONS: [Revision; 5] = [
    Revision::Latest,
    Revision::WithSessions("2025-11-25"),
    Revision::WithSessions("2025-06-18"),
    Revision::WithSessions("2025-03-26"),
    Revision::WithSessions("2024-11-05"),
];

fn add_command(world: &World, upstream: &Upstream, flags: &str, prelude: &str) {
    world.write("server.sh", format!("{prelude}\n{}", upstream.script()));
    world.ok(&format!("integrations add mail {flags} --stdio -- bash server.sh"));
    world.allow_all();
}

#[test]
fn arguments_and_results_pass_unaltered_on_every_transport_and_revision() {
    let world = World::owned();
    let arguments =
        json!({"z": 9007199254740993u64, "a": [1.0, -0.1, null, "é\u{0}\"😀"], "additional_info": {"": {}}});
    let rich = json!({
        "content": [{"type": "image", "data": PNG, "mimeType": "image/png"}, {"type": "resource_link", "uri": "file:///a", "name": "a"}],
        "structuredContent": {"b": 1, "a": 2}, "isError": false, "_meta": {"trace": "7"},
    });
    for (revision, is_command) in REVISIONS.into_iter().flat_map(|revision| [(revision, true), (revision, false)]) {
        let upstream = Upstream::start();
        upstream.state().revision = revision;
        if is_command {
            add_command(&world, &upstream, "", "");
        } else {
            world.ok(&format!("integrations add mail --mcp {}/mcp", upstream.url));
            world.allow_all();
        }
        assert_eq!(world.json("tools list").as_array().unwrap().len(), 6, "{revision:?}: every page is read");
        assert_eq!(
            world.json(&format!("{} --info why", call("echo", arguments.clone())))["structuredContent"].to_string(),
            arguments.to_string()
        );
        assert_eq!(upstream.state().calls[0].1.to_string(), arguments.to_string());
        assert_eq!(world.json(&call("echo", rich.clone())), rich);
    }
    assert_has(
        world.fails("tools call --integration mail --tool echo --args '{\"n\": 123456789012345678901234567890}'"),
        "would be rounded",
    );
}

#[test]
fn the_commands_have_agentports_shapes_and_lines() {
    let (world, upstream) = World::with_mail();
    let installed = &world.json("integrations list --installed")[0];
    json!({"id": "mail", "name": "mail", "type": "remote_mcp", "installed": true, "connected": true})
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&installed[field], value));
    assert_eq!(world.json("integrations list")[0]["id"], "mail");
    assert!(column(&world.json("integrations list --available"), "id").contains(&json!("linear")));
    assert_eq!(
        world.json("tools search LETTER mail"),
        json!([{"integration": "mail", "tool_name": "send_mail", "description": "Sends a letter.", "mode": "require_approval"}])
    );
    let described = world.json("tools describe --integration mail --tool send_mail");
    assert_eq!(
        (&described["inputSchema"]["required"], &described["execution_mode"]),
        (&json!(["to"]), &json!("require_approval"))
    );

    for (command, line) in [
        ("tools describe --integration mail --tool nope".to_owned(), "Tool 'nope' not found in integration 'mail'."),
        (call("ehco", json!({})), "Tool 'ehco' not found in integration 'mail'."),
        (call("send_mail", json!({"to": 5})), "invalid arguments for send_mail: `to` is not of type \"string\""),
        (call("echo", json!([])), "the arguments must be a JSON object"),
        ("tools call --integration mail --tool echo --args '{oops'".into(), "Invalid JSON in --args: {oops"),
        ("integrations add linear".into(), "Missing --auth. Integration 'linear' supports: oauth, token."),
    ] {
        let ran = world.run(&format!("{command} -o json"));
        assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.lines().next()), (1, "", Some(line)));
    }
    assert_eq!((world.json("approvals list"), upstream.call_count()), (json!([]), 0), "nobody was asked");
    assert_has(world.fails("integrations add github --auth oauth"), "roost integrations add github --auth token");

    world.allow_all();
    assert_eq!(world.ok(&call("echo", json!({"a": 1}))), "{\"a\":1}\n");
    assert_eq!(world.fails(&call("fail", json!({}))), "It is out of paper.\n");
    assert_eq!(world.json("integrations remove mail"), json!({"integration_id": "mail", "removed": true}));
    assert_has(world.fails(&call("echo", json!({}))), "Integration 'mail' is not installed");
}

#[test]
fn a_command_starts_on_first_use_is_shared_restarts_and_stops_when_idle() {
    let (world, upstream) = (World::owned(), Upstream::start());
    add_command(&world, &upstream, "--idle-timeout 2s", "echo 'out of memory' >&2");
    world.ok("daemon restart");
    wait_until("the first to go", || upstream.state().running == 0);
    world.ok("tools list");
    world.ok("tools describe --integration mail --tool echo");
    assert_eq!(upstream.state().starts, 1, "listing starts nothing");

    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| world.ok(&call("echo", json!({}))))));
    assert_eq!(upstream.state().starts, 2);
    let said = world.fails(&call("die", json!({})));
    ["outcome is unknown", "exit status: 0", "out of memory"].iter().for_each(|part| assert_has(&said, part));
    world.ok(&call("echo", json!({})));
    assert_eq!((upstream.call_count(), { upstream.state().starts }), (10, 3), "the call that died was not sent again");
    wait_until("it to be stopped", || upstream.state().running == 0);
}

#[test]
fn nothing_that_a_command_started_outlives_a_removal_a_failed_start_or_a_killed_daemon() {
    let (world, upstream) = (World::owned(), Upstream::start());
    let stubborn = "(trap '' TERM; exec sleep 600) >/dev/null 2>&1 & echo $! >> children";
    add_command(&world, &upstream, "", stubborn);
    world.kill_daemon();
    world.ok(&call("echo", json!({})));
    world.ok("integrations remove mail");
    world.write("broken.sh", format!("{stubborn}\necho 'no such module' >&2; exit 3"));
    let said = world.fails("integrations add broken --stdio -- bash broken.sh");
    assert_has(&said, "(exit status: 3)\n  no such module");
    assert_has(world.fails("integrations add broken --stdio -- no-such-program"), "cannot run `no-such-program`");
    assert_eq!(world.json("integrations list --installed"), json!([]));

    // Without an init process that collects them, they stay as zombies.
    let is_zombie =
        |pid: &str| std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    let is_gone =
        |pid: &str| test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_err() || is_zombie(pid);
    assert!(world.read("children").lines().count() >= 3);
    wait_until("every child to go", || world.read("children").lines().all(is_gone));
}

#[test]
fn a_server_that_hangs_dies_or_writes_junk_gets_one_call_and_holds_up_no_other() {
    for is_command in [true, false] {
        let (world, upstream) = (World::owned(), Upstream::start());
        if is_command {
            add_command(&world, &upstream, "--call-timeout 2s", "echo 'Listening on stdio'");
        } else {
            world.ok(&format!("integrations add mail --call-timeout 2s --mcp {}/mcp", upstream.url));
            world.allow_all();
        }
        let mut stuck = ["hang", "junk"].map(|tool| world.spawn(&call(tool, json!({}))));
        wait_until("both calls", || upstream.call_count() == 2);
        world.ok(&call("echo", json!({})));
        assert!(stuck.iter_mut().all(|call| call.finish() == Some(1)));
        assert_has(stuck[0].stderr(), "did not finish within 2s");
        assert_has(world.fails(&call("die", json!({}))), "again");
        world.ok(&call("echo", json!({})));
        assert_eq!(upstream.call_count(), 5);
    }
}

#[test]
fn an_expired_session_is_opened_again_and_the_call_runs_once() {
    let (world, upstream) = (World::owned(), Upstream::start());
    upstream.state().revision = Revision::WithSessions("2025-11-25");
    world.ok(&format!("integrations add mail --mcp {}/mcp", upstream.url));
    world.allow_all();
    upstream.state().sessions.clear();
    world.ok(&call("echo", json!({})));
    assert_eq!((upstream.call_count(), { upstream.state().starts }), (1, 2));
}

#[test]
fn a_token_is_tried_first_never_shown_and_can_be_replaced() {
    let (world, upstream) = (World::owned(), Upstream::start());
    upstream.state().tokens = Some(vec!["first-secret-token".into()]);
    let add = format!("integrations add linear --base-url {}/mcp", upstream.url);
    assert_has(world.fails(&format!("{add} --auth token")), "needs a token");
    assert_has(world.fails(&format!("{add} --token wrong-token")), "refused this token");
    let added = world.json(&format!("{add} --token first-secret-token"));
    assert_eq!(
        [&added["integration_id"], &added["auth_method"], &added["connected"]],
        [&json!("linear"), &json!("token"), &json!(true)]
    );
    assert_has(world.fails(&format!("{add} --token first-secret-token")), "installed already");
    world.as_owner("tools allow --integration linear");

    let echo = "tools call --integration linear --tool echo --args '{\"said\": \"first-secret-token\", \"password\": \"hunter2\"}'";
    assert_eq!(world.json(echo)["structuredContent"], json!({"said": "[secret]", "password": "hunter2"}));
    world.assert_hides("first-secret-token");
    world.assert_hides("hunter2");

    upstream.state().tokens = Some(vec!["second-secret-token".into()]);
    assert_has(world.fails(echo), "roost integrations reauth linear");
    assert_eq!(world.piped("integrations reauth linear --token-stdin", "second-secret-token\n").code, 0);
    world.ok(echo);
    assert_eq!(upstream.call_count(), 2);
}

#[test]
fn a_command_gets_only_the_variables_that_it_was_given() {
    let (mut world, upstream) = (World::owned(), Upstream::start());
    world.set("UNRELATED", "x").set("MAIL_TOKEN", "from-the-shell");
    add_command(&world, &upstream, "--env MAIL_TOKEN --env LEVEL=debug", "env > seen; echo \"using $MAIL_TOKEN\" >&2");
    let seen = world.read("seen");
    assert!(
        seen.contains("MAIL_TOKEN=from-the-shell")
            && seen.contains("LEVEL=debug")
            && !seen.contains("UNRELATED")
            && !seen.contains("ROOST"),
        "{seen}"
    );
    assert_has(world.fails(&call("die", json!({}))), "using [secret]");
    world.assert_hides("from-the-shell");
}

#[test]
fn a_failing_integration_is_reported_and_an_unusable_tool_left_out() {
    let (world, upstream) = World::with_mail();
    upstream.change_tools(|tools| {
        tools.push(
            json!({"name": "odd", "inputSchema": {"properties": {"a": {"$ref": format!("{}/schema", upstream.url)}}}}),
        )
    });
    let ran = world.run("tools list --integration mail --refresh");
    assert_lacks(ran.stdout, "odd");
    assert_has(ran.stderr, "`odd` is left out");
    assert!(upstream.state().received.is_empty(), "a reference is never fetched");

    world.allow_all();
    drop(upstream);
    world.ok("daemon restart");
    assert_has(world.fails(&call("echo", json!({}))), "mail: cannot connect: Connection refused");
    let ran = world.run("tools list");
    assert!(ran.code == 0 && ran.stdout.contains("echo") && ran.stderr.contains("cannot connect"), "{}", ran.stderr);
    assert_has(world.ok("integrations list --installed"), "failing");
}

#[test]
fn a_malformed_tool_is_left_out_and_a_header_in_a_command_is_a_secret() {
    let (world, upstream) = (World::owned(), Upstream::start());
    upstream.change_tools(|tools| tools.push(json!({"name": "bare"})));
    world.write("server.sh", upstream.script());
    let added =
        world.run("integrations add mail --stdio -- bash server.sh --header 'Authorization: Bearer in-a-header'");
    assert_has(added.stderr, "`bare` is left out");
    world.allow_all();
    assert_eq!(world.json(&call("echo", json!({"a": "in-a-header"})))["structuredContent"]["a"], "[secret]");
}
