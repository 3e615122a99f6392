//! Tools that run without a model's choosing them: by a pattern, on a schedule, or from a webhook.

use crate::support::*;

fn renewing(world: &World, continues: bool) {
    let trigger =
        json!({"kind": "regex", "pattern": "^renew (?<loan>L\\d+)$", "flags": "i", "continueToLLM": continues});
    let fields =
        json!({"triggers": [trigger], "runningLabel": "Renewing {{loan}}{{nope}}", "completedLabel": "Renewed"});
    let body = "ctx.log('looking'); ctx.emitReasoning('due soon'); ctx.emit({ type: 'widget', widget_type: 'card', data: input });
        return { message: `${input.loan} is renewed.` };";
    world.handler("renew", fields, body);
}

#[test]
fn a_pattern_calls_its_tool_with_no_model_at_all() {
    let world = World::scripted();
    world.write("a/.env", "");
    renewing(&world, true);
    let api = world.dev("a");
    assert_eq!(world.ok("chat 'Renew L7'"), "L7 is renewed.\n");
    assert_has(world.fails("chat hello"), "model");
    let frames = api.frames(json!({"message": "renew L8"}));
    let wanted =
        ["init", "tool_call_start", "tool_log", "reasoning_delta", "widget", "tool_call_result", "text_delta", "done"];
    assert_eq!(column(&json!(frames), "type"), wanted);
    assert_eq!(
        (&frames[1]["parameters"], &frames[1]["running_label"]),
        (&json!({"loan": "L8"}), &json!("Renewing L8"))
    );
    assert_eq!(
        (&frames[4]["data"], text(&frames[5]["result"])),
        (&json!({"loan": "L8"}), r#"{"message":"L8 is renewed."}"#)
    );
}

#[test]
fn each_provider_takes_a_triggers_call_and_reports_it() {
    for protocol in Protocol::ALL {
        let world = World::scripted();
        world.write("a/.env", world.model_variables(protocol));
        renewing(&world, true);
        world.dev("a");
        world.model.script([Reply::text("Done.")]);
        assert_eq!(world.ok("chat 'renew L7'"), "Done.\n");
        assert_eq!(
            (world.last_result(), world.model.rejections()),
            (json!({"message": "L7 is renewed."}), vec![]),
            "{protocol:?}"
        );
    }
}

#[test]
fn a_pattern_needs_its_agent_to_hold_the_tool_and_each_queued_message_has_its_own_call() {
    let world = World::scripted();
    renewing(&world, false);
    world.agent("default", json!({"tools": ["renew"]}));
    world.agent("other", json!({}));
    let (api, gate) = (world.dev("a"), Gate::default());
    assert_eq!(world.ok("chat --agent other 'renew L7'"), "echo: renew L7\n");
    world.model.script([Reply::text("One moment.").held_by(&gate)]);
    let session = api.ok("POST /sessions/messages", json!({"message": "hi"}))["session_id"].take();
    (0..2).for_each(|_| _ = api.ok("POST /sessions/messages", json!({"message": "renew L1", "session_id": session})));
    gate.open();
    wait_until("both", || world.history(text(&session)).iter().filter(|said| **said == "L1 is renewed.").count() == 2);
}

#[test]
fn a_schedule_runs_its_tool_and_the_runs_that_were_missed_happen_once() {
    let world = World::scripted();
    world.loans();
    let trigger = |cron: &str| json!({"triggers": [{"kind": "schedule", "cron": cron, "timezone": "UTC", "input": {"who": "clock"}}], "uses": {"tools": ["store__loans__set"]}});
    let body = "await ctx.callTool('store__loans__set', { value: { id: ctx.sessionId, ...input } });";
    let second = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    world.handler("tick", trigger("* * * * * *"), body);
    let api = world.dev("a");
    let runs = || api.get("/api/stores/loans")["total"].as_u64().unwrap();
    wait_until("two runs", || runs() >= 2);

    let due = second() + 6;
    world.reloading(|| world.handler("tick", trigger(&format!("{},{} * * * * *", due % 60, (due + 1) % 60)), body));
    world.ok("stop a");
    let before = world.json("sessions list -n 100").as_array().unwrap().len();
    wait_until("both times to pass", || second() > due + 1);
    world.ok("start a");
    wait_until("the missed run", || runs() as usize > before);
    world.ok("daemon restart");
    assert_eq!(world.json("sessions list -n 100").as_array().unwrap().len(), before + 1);
    assert_eq!(column(&world.json("automations list"), "trigger"), ["cron"]);
}

#[test]
fn a_webhook_runs_its_prompt_delivers_the_answer_and_failures_raise_one_alert() {
    let (world, receiver) = (World::scripted(), Upstream::start());
    renewing(&world, false);
    world.variable(&format!("HOOK={}/done", receiver.url));
    let delivery =
        json!({"targets": [{"type": "webhook", "url": "env:HOOK"}], "template": "{{automation}}: {{result}}"});
    let alert = json!({"targets": [{"type": "webhook", "url": format!("{}/alert", receiver.url)}], "after": 2});
    world.put(
        "automations/order.json",
        json!({"trigger": "webhook", "prompt": "See {{event}}", "delivery": delivery, "failureAlert": alert}),
    );
    world.write(
        "a/automations/daily.md",
        "# Automation: Daily\r\nschedule: 0 9 1 1 *\r\n\r\n## Check\r\nrenew L3\r\n\r\n## Output\r\nUnused.",
    );
    let api = world.dev("a");
    let post = || api.send("POST /webhooks/order", json!({"data": {"id": 7}}));
    let (status, accepted) = post();
    assert_eq!((status, &accepted["automation"]), (202, &json!("order")));
    let told = |count: usize| {
        wait_until("a delivery", || receiver.state().received.len() == count);
        let told = receiver.state().received[count - 1].clone();
        (told.line, serde_json::from_str::<Value>(&told.body).unwrap())
    };
    let (line, done) = told(1);
    assert_eq!(
        (&*line, text(&done["status"]), text(&done["message"])),
        ("POST /done", "success", r#"order: echo: See {"id":7}"#)
    );

    for _ in 0..3 {
        world.model.script([Reply::fault(Fault::BadRequest("no"))]);
        world.ok(&format!("attach {} --until-idle", text(&post().1["session_id"])));
    }
    let (line, alarm) = told(2);
    assert_eq!((&*line, &alarm["consecutiveFailures"]), ("POST /alert", &json!(2)));
    assert_eq!(api.send("POST /webhooks/daily", json!({})).0, 404);
    assert_eq!(world.ok("automations run daily"), "L3 is renewed.\n");
    world.ok("daemon stop");
    assert_eq!(receiver.state().received.len(), 2);
}
