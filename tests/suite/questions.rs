//! Confirmations, choices, and durable tools that wait.

use crate::support::*;

fn rows(api: &Api) -> Vec<Value> {
    column(&api.get("/api/stores/loans?sort=id")["documents"], "key")
}

fn writing(world: &World, name: &str, mut fields: Value, body: &str) {
    world.loans();
    fields["uses"] = json!({"tools": ["store__loans__set", "guarded"]});
    let save = "const save = (id: string) => ctx.callTool('store__loans__set', { value: { id } });";
    world.handler(name, fields, &format!("{save}\n{body}"));
}

#[test]
fn a_confirmation_outlives_a_kill_and_whoever_is_in_the_session_answers_it() {
    let world = World::scripted();
    writing(&world, "waive", json!({"confirm": true}), "return save(input.id);");
    let api = world.dev("a");
    let ask = |id: &str| {
        world.model.script([Reply::call("waive", json!({ "id": id }))]);
        let ran = world.run("chat go");
        assert!(ran.code == 2 && ran.stderr.contains("Run waive?"), "{}", ran.stderr);
        json!(world.latest_session())
    };
    let session = ask("L1");
    world.kill_daemon();
    assert_eq!(world.json("approvals list")[0]["args"], json!({"id": "L1"}));
    assert_eq!(world.ok("chat --continue Yes"), "echo: go\n");
    assert!(!world.history(text(&session)).contains(&json!("Yes")));

    let session = ask("L2");
    let answered = api.ok("POST /chat/sync", json!({"message": "no, not that one", "session_id": session}));
    assert_eq!(answered["tool_calls"][0]["error"], "the user denied this call: not that one");
    let session = ask("L2");
    world.ok(&format!("approvals approve {}", world.pending()));
    world.last_words(&session);
    ask("L3");
    world.ok(&format!("sessions cancel {}", world.latest_session()));
    assert_eq!((rows(&api), world.json("approvals list")), (vec![json!("L1"), json!("L2")], json!([])));
    assert_eq!(api.result("waive", json!({"id": "L4"}))["stored"], true, "invoking it is the consent");
}

#[test]
fn a_yes_in_a_session_approves_no_integrations_call() {
    let (world, upstream) = World::with_mail();
    world.manifest(json!({}));
    world.write("a/.env", world.model_variables(Protocol::Chat));
    world.agent("default", json!({"mcp": ["mail"]}));
    let api = world.dev("a");
    world.model.script([Reply::call("mail__echo", json!({}))]);
    let id = world.asks("chat go");
    assert!(
        api.ok("POST /sessions/messages", json!({"message": "yes", "session_id": world.latest_session()}))["seq"]
            .is_u64()
    );
    assert_eq!(world.console().send(&format!("POST /api/approvals/{id}/confirm"), json!({})).0, 401);
    assert_eq!((world.pending(), upstream.call_count()), (id, 0));
}

#[test]
fn an_inner_call_waits_for_its_confirmation_and_the_clock_waits_too() {
    let world = World::scripted();
    let guarded = "export default { id: 'guarded', base: { description: 'x' }, exposure: { kind: 'requires-confirmation', prompt: 'Really?' }, handle: () => ({ done: true }) };";
    world.write("a/tools/guarded/tool.ts", guarded);
    writing(&world, "outer", json!({"timeout": 1000}), "return ctx.callTool('guarded', {});");
    let (api, began) = (world.dev("a"), std::time::Instant::now());
    let ran = api.invoke("outer", json!({}));
    assert_eq!((text(&ran["outcome"]["kind"]), text(&ran["outcome"]["reason"])), ("review-pending", "Really?"));
    wait_until("the timeout to pass", || began.elapsed().as_millis() > 1500);
    world.ok(&format!("approvals approve {}", text(&ran["outcome"]["approvalId"])));
    assert_eq!(world.last_words(&ran["sessionId"]), r#"{"done":true}"#);
}

#[test]
fn a_durable_tool_sleeps_and_waits_across_kills_and_does_each_step_once() {
    let world = World::scripted();
    let body = "const [began, lot] = [ctx.now(), ctx.random()];
        ctx.log('began');
        const [first] = await Promise.all([save(`a ${lot}`), save('b')]);
        await ctx.sleepUntil(new Date(began + 5000));
        await save(`c ${ctx.now() >= began + 5000}`);
        const answer = await Promise.race([ctx.waitForApproval('Ship it?'), ctx.sleepUntil(began + 3_600_000)]);
        return { answer, isSame: first.key === `a ${lot}`, version: (await save('b')).version };";
    writing(&world, "ship", json!({}), body);
    let api = world.dev("a");
    let ran = api.invoke("ship", json!({}));
    assert_eq!(ran["outcome"]["kind"], "paused");
    world.kill_daemon();
    let id = world.pending();
    assert_eq!(world.json("approvals list")[0]["description"], "Ship it?");
    wait_for_text("approval_requested", || {
        world.spawn(&format!("attach {} --json", text(&ran["sessionId"]))).wait_for("caught_up").stdout()
    });
    world.kill_daemon();
    world.ok(&format!("approvals approve {id} --note 'Go ahead'"));
    let answer = json!({"approved": true, "respondedBy": "local", "note": "Go ahead"});
    assert_eq!(
        world.last_words(&ran["sessionId"]),
        json!({"answer": answer, "isSame": true, "version": 2}).to_string()
    );
    assert_eq!(
        (&rows(&api)[1..], world.ok("logs").matches("ship: began").count()),
        (&[json!("b"), json!("c true")][..], 1)
    );
}

#[test]
fn a_paused_tool_that_is_changed_or_cancelled_does_nothing_more() {
    let world = World::scripted();
    writing(&world, "ship", json!({}), "await save('a'); await ctx.waitForApproval('Ship it?'); await save('b');");
    world.handler("plain", json!({"execution": null, "triggers": []}), "await ctx.sleepUntil(0);");
    let api = world.dev("a");
    let [changed, cancelled] = [(); 2].map(|()| api.invoke("ship", json!({})));
    world.ok(&format!("sessions cancel {}", text(&cancelled["sessionId"])));
    world.ok("stop a");
    writing(&world, "ship", json!({}), "await ctx.exec('true'); await save('b');");
    world.ok("start a");
    assert_has(
        world.fails(&format!("chat --session {} yes", text(&changed["sessionId"]))),
        "changed while it was paused",
    );
    assert_eq!((rows(&api), world.json("approvals list")), (vec![json!("a")], json!([])));
    assert_has(text(&world.model_calls("plain", json!({}))), r#""execution": "durable""#);
}

#[test]
fn a_choice_and_a_stop_end_the_turn() {
    let world = World::scripted();
    let api = world.dev("a");
    let options = json!([{"label": "One week", "value": "7"}, {"label": "Two weeks", "value": "14"}]);
    let ask = Reply::call("ask_choice", json!({"question": "How long?", "options": options}));
    world.model.script([ask.clone(), ask, Reply::call("stop_execution", json!({}))]);
    let frames = api.frames(json!({"message": "renew"}));
    assert_eq!(
        (&frame(&frames, "ask_choice")["options"], text(&frame(&frames, "done")["reason"])),
        (&options, "model_stop")
    );
    assert_eq!(world.ok("chat renew"), "How long?\n  1. One week\n  2. Two weeks\n");
    world.ok("chat --continue 14");
    assert_eq!((world.model.last().last_user_text(), world.model.answered()), ("14", 3));
}

#[test]
fn cancelling_or_removing_a_stopped_mounts_session_withdraws_its_question() {
    let world = World::scripted();
    world.handler("ship", json!({}), "await ctx.waitForApproval('Ship it?');");
    let api = world.dev("a");
    let [cancelled, removed, kept] = [(); 3].map(|()| api.invoke("ship", json!({})));
    world.ok("stop a");
    world.ok(&format!("sessions cancel {}", text(&cancelled["sessionId"])));
    world.ok(&format!("sessions rm {}", text(&removed["sessionId"])));
    assert_eq!(column(&world.json("approvals list"), "id"), [kept["outcome"]["approvalId"].clone()]);
}
