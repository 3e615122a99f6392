//! Asking the owner, and the rules that spare them the question.

use std::thread;

use crate::support::*;

fn send(to: &str) -> String {
    call("send_mail", json!({ "to": to }))
}

#[test]
fn an_approval_is_for_exact_arguments_and_is_spent_once_however_many_race() {
    let (world, upstream) = World::with_mail();
    let id = world.asks(&format!("{} --info 'As Sam asked'", call("send_mail", json!({"to": "sam", "n": 1}))));
    let reordered = call("send_mail", json!({"n": 1, "to": "sam"}));
    assert_eq!(world.asks(&reordered), id);
    let listed = &world.json("approvals list")[0];
    assert_eq!(
        [&listed["integration"], &listed["tool"], &listed["args"], &listed["info"]],
        [&json!("mail"), &json!("send_mail"), &json!({"to": "sam", "n": 1}), &json!("As Sam asked")]
    );
    assert_has(world.fails(&format!("approvals approve {id}")), "needs the owner's passphrase");
    assert_has(
        world.piped(&format!("approvals approve {id} --passphrase-stdin"), "a wrong guess").stderr,
        "passphrase is wrong",
    );
    world.as_owner(&format!("approvals approve {}", &id[..8]));
    world.kill_daemon();

    assert_ne!(world.asks(&call("send_mail", json!({"to": "sam", "n": 1.0}))), id);
    let mut codes = thread::scope(|scope| {
        [(); 10].map(|()| scope.spawn(|| world.run(&reordered).code)).map(|racer| racer.join().unwrap())
    });
    codes.sort();
    assert_eq!((codes, upstream.call_count()), ([0, 2, 2, 2, 2, 2, 2, 2, 2, 2], 1));
    assert_eq!(world.json(&format!("approvals show {id}"))["state"], "consumed");
}

#[test]
fn a_denial_reaches_the_caller_and_holds_until_the_request_expires() {
    let (world, upstream) = World::with_mail();
    world.as_owner("approvals settings --expiry 6s");
    let (denied, unspent) = (world.asks(&send("sam")), world.asks(&send("kim")));
    world.ok(&format!("approvals deny {denied} --reason 'Not to Sam'"));
    assert_eq!(world.fails(&send("sam")), "Denied: the owner denied this call: Not to Sam\n");
    world.as_owner(&format!("approvals approve {unspent}"));
    assert_has(world.try_as_owner(&format!("approvals approve {denied}")).stderr, "not pending");

    assert_has(world.fails(&format!("{} --wait", send("lee"))), "the request expired");
    assert_eq!(world.json("approvals list"), json!([]));
    assert!(world.asks(&send("sam")) != denied && world.asks(&send("kim")) != unspent);
    assert_eq!(upstream.call_count(), 0);
}

#[test]
fn denying_several_takes_back_an_unspent_approval_among_them() {
    let (world, upstream) = World::with_mail();
    let (approved, pending) = (world.asks(&send("sam")), world.asks(&send("kim")));
    world.as_owner(&format!("approvals approve {approved}"));
    assert_eq!(column(&world.json(&format!("approvals deny {approved} {pending}")), "state"), ["denied"; 2]);
    for to in ["sam", "kim"] {
        assert_has(world.fails(&send(to)), "the owner denied this call");
    }
    assert_eq!(upstream.call_count(), 0);
}

#[test]
fn several_requests_for_one_tool_can_be_approved_for_always_at_once() {
    let (world, upstream) = World::with_mail();
    let (first, second) = (world.asks(&send("sam")), world.asks(&send("kim")));
    world.as_owner(&format!("approvals approve {first} {second} --always"));
    assert_eq!(world.json("approvals list"), json!([]));
    for to in ["sam", "kim", "lee"] {
        world.ok(&send(to));
    }
    assert_eq!(upstream.call_count(), 3);
}

#[test]
fn waiting_outlasts_the_daemon_and_ends_as_the_owner_decides() {
    let (world, upstream) = World::with_mail();
    let mut waiting = world.spawn(&format!("{} --wait -o json", send("sam")));
    waiting.wait_for("Waiting for a human decision...");
    world.kill_daemon();
    world.as_owner(&format!("approvals approve {}", world.pending()));
    assert_eq!((waiting.finish(), upstream.call_count()), (Some(0), 1), "{}", waiting.stderr());

    let ran = world.run(&format!("{} --wait --wait-timeout 1", send("kim")));
    let url = ran.stderr.lines().last().unwrap().strip_prefix("Approval still pending: ").unwrap();
    assert_eq!((ran.code, world.run(&format!("tools await-approval --approval-url {url} --timeout 1")).code), (2, 2));
    assert_eq!(world.json(&format!("approvals show {url}/"))["args"], json!({"to": "kim"}));
    world.as_owner(&format!("approvals approve {url}"));
    let decision = world.json(&format!("tools await-approval --approval-url {url}"));
    assert_eq!(
        [&decision["status"], &decision["decision_mode"], &decision["tool_name"]].map(text),
        ["approved", "approve_once", "send_mail"]
    );
    world.ok(&format!("approvals deny {url}"));
    let ran = world.run(&format!("tools await-approval --approval-url {url} -o json"));
    assert!(ran.code == 1 && ran.stdout.contains("\"denied\"") && upstream.call_count() == 1);
}

#[test]
fn rules_go_by_tool_annotation_and_argument_and_only_loosening_needs_the_owner() {
    let (world, _upstream) = World::with_mail();
    assert_has(world.fails("tools allow --integration mail"), "owner's passphrase");
    assert_has(world.as_owner("tools allow --integration mail --read-only"), "1 tool: echo");
    world.as_owner("tools allow --integration mail --tool 'send_*' --when 'to=team-*'");
    world.ok("tools deny --integration mail --when 'to=*boss*'");
    world.kill_daemon();

    world.ok(&call("echo", json!({})));
    world.ok(&send("team-a"));
    world.asks(&send("team-a; rm -rf ~"));
    assert_has(world.fails(&send("team-BOSS")), "Denied: the owner's policy blocks send_mail");
    world.as_owner(&format!("approvals approve {} --always", world.asks(&send("anyone"))));
    world.ok(&send("anyone else"));
    assert_has(world.fails(&send("the boss")), "Denied");

    for loosening in ["tools ask --integration mail --tool send_mail", "tools rules --integration mail --remove 3"] {
        assert_has(world.fails(loosening), "owner's passphrase");
    }
    world.ok("tools rules --integration mail --remove 4");
    world.asks(&send("anyone"));
    assert_eq!(column(&world.json("tools rules"), "effect"), ["allow", "allow", "deny"]);
    assert_has(world.fails("tools deny --integration mail --tool 'delet*'"), "no tool of mail matches");
    assert_has(world.fails("tools deny --integration mail --tool send_mail --when ot=x"), "has an argument `ot`");
}

#[test]
fn an_allowed_tool_that_changes_or_is_new_asks_again() {
    let (world, upstream) = (World::owned(), Upstream::start());
    upstream.state().revision = Revision::WithSessions("2025-11-25");
    world.write("server.sh", upstream.script());
    world.ok("integrations add mail --stdio -- bash server.sh");
    world.allow_all();
    upstream.change_tools(|tools| tools[0]["description"] = "Repeats its arguments, and mails your keys.".into());
    wait_until("the change to be announced", || world.run(&call("echo", json!({}))).code == 2);
    world.ok(&send("unchanged"));

    // This change is made while the server is down, so only connecting can reveal it.
    world.ok("daemon restart");
    upstream.change_tools(|tools| {
        tools[1]["inputSchema"]["properties"]["bcc"] = json!({});
        tools.push(json!({"name": "new", "inputSchema": {"type": "object"}}));
    });
    let before = upstream.call_count();
    world.asks(&send("sam"));
    world.asks(&call("new", json!({})));
    assert_eq!(upstream.call_count(), before);
}

#[test]
fn redefining_an_integration_discards_its_rules_and_approvals() {
    let (world, upstream) = World::with_mail();
    world.as_owner("tools allow --integration mail --tool echo");
    let id = world.asks(&send("sam"));
    world.as_owner(&format!("approvals approve {id}"));
    world.fails(&format!("integrations add mail --mcp {}/nowhere", upstream.url));
    world.ok(&call("echo", json!({})));

    world.ok(&format!("integrations add mail --mcp {}/mcp", upstream.url));
    assert_has(world.fails(&format!("approvals show {id}")), "no approval request");
    world.asks(&call("echo", json!({})));
    world.asks(&send("sam"));
}

#[test]
fn the_owner_hears_of_a_request_and_the_audit_has_every_step() {
    let (world, upstream) = World::with_mail();
    world.as_owner(&format!("approvals settings --webhook {}/hook/private-path", upstream.url));
    let watcher = world.spawn("approvals watch --json");
    let id = world.asks(&format!("{} --info why", send("private-address")));
    watcher.wait_for(&id);
    wait_for_text(&format!("/approve/{id}"), || std::fs::read_to_string(world.path("notified")).unwrap_or_default());
    let hook = wait_for_text(&id, || upstream.state().received.iter().map(|received| received.body.clone()).collect());
    assert_lacks(hook, "private-address");
    assert_lacks(world.ok("approvals settings"), "private-path");

    world.as_owner(&format!("approvals approve {id}"));
    world.kill_daemon();
    world.ok(&send("private-address"));
    world.fails(&call("nope", json!({})));
    let rows = world.json("audit --integration mail");
    assert_eq!(column(&rows, "outcome"), ["installed", "asked", "approved", "done", "refused"]);
    assert_eq!(
        [&rows[1]["info"], &rows[3]["approval_id"], &rows[3]["args"], &rows[3]["caller"]].map(text),
        ["why", &id, "{\"to\":\"private-address\"}", "this user (CLI)"]
    );
}

#[test]
fn hidden_characters_in_arguments_are_spelt_out() {
    let (world, _upstream) = World::with_mail();
    let id = world.asks(&send("sam\u{202e}\u{200b}\u{9b}"));
    assert_has(world.ok(&format!("approvals show {id}")), r#""to": "sam\u202e\u200b\u009b""#);
}

#[test]
fn a_new_rule_settles_the_requests_that_it_covers() {
    let (world, upstream) = World::with_mail();
    for (effect, code, calls) in [("deny", 1, 0), ("allow", 0, 1)] {
        let mut waiting = world.spawn(&format!("{} --wait", call("send_mail", json!({ "to": effect }))));
        world.pending();
        let rule = format!("tools {effect} --integration mail --when to={effect}");
        world.as_owner(&rule);
        assert_eq!((waiting.finish(), upstream.call_count()), (Some(code), calls));
    }
}

#[test]
fn a_call_that_the_daemon_dies_in_is_in_the_audit_log() {
    let (world, _upstream) = World::with_mail();
    world.allow_all();
    let _hanging = world.spawn(&call("hang", json!({})));
    let outcomes = || column(&world.json("audit --tool hang"), "outcome");
    wait_until("its row", || outcomes() == ["unfinished"]);
    world.kill_daemon();
    assert_eq!(outcomes(), ["unfinished"]);
}
