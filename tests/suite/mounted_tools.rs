//! A mounted agent that uses installed integrations.

use crate::support::{Part::*, *};

fn mounted() -> (World, Upstream) {
    let (world, upstream) = World::with_mail();
    world.write("notes/.env", world.model_variables(Protocol::Anthropic));
    world.write("notes/agents/default/agent.json", r#"{"mcp": ["mail", "absent"], "stores": {"notes": "rw"}}"#);
    world.dev("notes");
    (world, upstream)
}

fn letter() -> Reply {
    Reply::text("Writing to Sam.")
        .and_call("mail__send_mail", json!({"to": "sam"}))
        .and_call("store__notes__set", json!({"value": {"slug": "sent"}}))
}

#[test]
fn a_turn_waits_for_the_owner_across_a_stop_and_a_kill_and_runs_the_call_once() {
    let (world, upstream) = mounted();
    world.model.script([letter(), Reply::text("Sent.")]);
    let ran = world.run("chat write --json");
    assert!(ran.code == 2 && ran.stderr.starts_with("Approval required: http"), "{}", ran.stderr);
    let request = &world.json("approvals list")[0];
    assert_eq!(
        [&request["info"], &request["caller"]].map(text),
        ["Writing to Sam.", &format!("mount notes, session {}", world.latest_session())]
    );

    world.ok("daemon restart");
    world.kill_daemon();
    assert_eq!(
        (&world.json("sessions list")[0]["state"], &world.json("stores list")[0]["documents"]),
        (&json!("running"), &json!(0))
    );
    world.ok("stop notes");
    world.as_owner(&format!("approvals approve {}", text(&request["id"])));
    world.ok("start notes");
    let shown = world.ok("attach --until-idle");
    assert!(
        shown.contains("Approval required") && shown.contains("Sent.") && !shown.contains("interrupted"),
        "{shown}"
    );
    assert_eq!((upstream.call_count(), &world.model.last().parts[4]), (1, &Result("{\"to\":\"sam\"}".into())));
    assert_eq!(world.json("stores list")[0]["documents"], 1);
}

#[test]
fn a_call_that_was_running_at_a_kill_is_not_run_again() {
    let (world, upstream) = mounted();
    world.model.script([Reply::call("mail__hang", json!({}))]);
    world.run("chat go");
    world.as_owner(&format!("approvals approve {}", world.pending()));
    wait_until("the call", || upstream.call_count() == 1);
    world.kill_daemon();
    assert_has(world.ok("attach --until-idle"), "the outcome of this call is unknown");
    assert_eq!(upstream.call_count(), 1);
}

#[test]
fn the_model_hears_a_denial_and_a_cancel_withdraws_the_request() {
    let (world, upstream) = mounted();
    world.model.script([letter()]);
    let mut chat = world.spawn("chat write --wait");
    world.ok(&format!("approvals deny {} --reason 'Ask Kim'", world.pending()));
    assert_eq!(chat.finish(), Some(0));
    assert_eq!(world.model.last().parts[4], Result("the owner denied this call: Ask Kim".into()));

    world.model.script([Reply::call("mail__echo", json!({}))]);
    world.run("chat --continue again");
    world.ok("sessions cancel");
    assert_eq!((world.json("approvals list"), upstream.call_count()), (json!([]), 0));
    world.ok("chat --continue more");
}

#[test]
fn results_keep_their_order_when_only_one_call_waits_and_a_tightened_rule_applies_at_once() {
    let (world, upstream) = mounted();
    world.as_owner("tools allow --integration mail --tool echo --when n=2");
    world.model.script([Reply::call("mail__echo", json!({"n": 1})).and_call("mail__echo", json!({"n": 2}))]);
    let mut chat = world.spawn("chat go --wait");
    world.pending();
    wait_until("the allowed call", || upstream.call_count() == 1);
    world.ok("tools deny --integration mail --tool echo");
    assert_eq!(chat.finish(), Some(0));
    assert_eq!(
        world.model.last().parts[3..],
        ["the owner's policy blocks echo of mail", "{\"n\":2}"].map(|text| Result(text.into()))
    );
}

#[test]
fn odd_names_are_made_fit_and_a_server_that_is_down_holds_up_no_turn() {
    let (world, upstream) = mounted();
    let long = "files.read/".repeat(8);
    upstream.change_tools(|tools| {
        tools.extend(["a", "b"].map(|end| json!({"name": format!("{long}{end}"), "inputSchema": {}})))
    });
    world.ok("tools list --refresh");
    world.ok(&format!("integrations add unnamed --mcp {}/mcp", upstream.url));
    world.allow_all();
    world.ok("chat hello");
    let offered = world.model.last().tools;
    let odd: Vec<_> = offered.iter().filter(|name| name.starts_with("mail__files_read_")).collect();
    assert!(odd.len() == 2 && !offered.iter().any(|name| name.starts_with("unnamed")), "{offered:?}");
    world.model.script([Reply::call(odd[1], json!({})).and_call("unnamed__echo", json!({}))]);
    assert_eq!(column(&world.json("chat go")["tool_calls"], "ok"), [true, false]);
    assert_eq!(upstream.state().calls[0].0, format!("{long}b"));

    drop(upstream);
    world.ok("daemon restart");
    world.ok("chat hello");
    assert_eq!(world.model.last().tools, offered);
    assert_has(world.ok("logs"), "going on without the tools of absent");
}
