//! `roost eval`, and `POST /api/evals/run`.

use rustix::process::Signal;

use crate::support::*;

fn with_loans() -> World {
    let world = World::scripted();
    world.loans();
    let uses = json!({"uses": {"tools": ["store__loans__set"]}});
    world.handler(
        "renew",
        uses,
        "await ctx.callTool('store__loans__set', { value: { id: input.loan } }); return { due: 14, loan: input.loan };",
    );
    world.handler(
        "boom",
        json!({"triggers": [{"kind": "regex", "pattern": "^boom$"}]}),
        "throw new Error('it broke');",
    );
    world
}

fn only(report: &Value) -> &Value {
    assert_eq!(report["results"].as_array().unwrap().len(), 1, "{report:#}");
    &report["results"][0]
}

#[test]
fn every_assertion_can_pass_and_fail() {
    let world = with_loans();
    let pairs = [
        ("contains: due in 14", "contains: Due"),
        ("regex: /^L7 IS/i", "regex: /^L7 IS/"),
        (r"regex: (?<=in )\d+", r"regex: \d{3}"),
        ("starts_with: L7", "starts_with: is"),
        ("length_between: [20, 20]", "length_between: [0, 19]"),
        ("tool_called: renew", "tool_called: store__loans__set"),
        ("tool_not_called: memory", "tool_not_called: renew"),
        (r#"tool_called_with: renew {"by":{"id":1}}"#, r#"tool_called_with: renew {"loan":"L8"}"#),
        (r#"tool_returned: renew {"due":14}"#, r#"tool_returned: renew {"due":15}"#),
        ("tool_succeeded: renew", "tool_succeeded: boom"),
        ("not no_failed_actions", "no_failed_actions"),
        ("max_latency: 600000", "max_latency: 0"),
        ("max_turns: 2", "max_turns: 1"),
        ("not contains: overdue", "not tool_called: renew"),
        ("Should state the date", "Should NOT state the date"),
        ("not Should apologise", "not Should be brief"),
    ];
    world.eval("all", "renew L7", &pairs.iter().flat_map(|(passes, fails)| [*passes, *fails]).collect::<Vec<_>>());
    let turn = [
        Reply::call("renew", json!({"loan": "L7", "by": {"id": 1, "at": 2}})).and_call("boom", json!({})),
        Reply::text("L7 is due in 14 days"),
    ];
    world
        .model
        .script(turn.into_iter().chain(["PASS: it does", "FAIL: it does", "FAIL: no", "PASS: yes"].map(Reply::text)));
    let report = world.evals("");
    let checked = &only(&report)["assertions"];
    assert_eq!(column(checked, "passed"), [true, false].repeat(pairs.len()), "{checked:#}");
    assert_eq!((&checked[1]["line"], &checked[29]["negated"], &report["calls"]), (&json!(6), &json!(true), &json!(6)));
    assert_has(world.model.last().last_user_text(), r#"{\"due\":14,\"loan\":\"L7\"}"#);
}

#[test]
fn a_failure_shows_expected_beside_actual_and_a_broken_file_stops_no_other() {
    let world = with_loans();
    world.eval("good", "boom", &["contains: it broke", "not tool_succeeded: boom"]);
    world.eval("wrong", "hello <&>", &["contains: goodbye"]);
    world.eval("broken", "hello", &["contains: a", "tool_returned: renew {due}"]);
    world.eval("pattern", "hello", &["regex: /(/"]);
    world.write("a/evals/binary.md", [0xff, 0, 0xfe]);
    let ran = world.run("eval --path a --junit out/junit.xml --record-dir out");
    assert_eq!(ran.code, 1);
    for said in [
        "pass   good",
        "evals/wrong.md:5: contains: goodbye\n         expected: the reply should contain \"goodbye\"\n         actual:   \"echo: hello <&>\"",
        "evals/broken.md:6: what follows `renew` is not JSON",
        "evals/pattern.md:5: bad regular expression",
        "evals/binary.md:1: cannot be read",
        "1 passed, 1 failed, 3 errors",
    ] {
        assert_has(&ran.stdout, said);
    }
    assert_has(world.read("out/junit.xml"), r#"<testsuite name="evals" tests="5" failures="1" errors="3""#);
    assert_has(world.read("out/junit.xml"), "hello &lt;&amp;&gt;");
    let record = json_lines(&world.read("out/good.jsonl"))[0].take();
    assert_eq!(column(&record["messages"], "role")[..4], ["system", "user", "assistant", "tool"]);
    assert_eq!(record["messages"][2]["tool_calls"][0]["function"], json!({"name": "boom", "arguments": "{}"}));
    assert_eq!((&record["model"], &record["usage"]["output_tokens"]), (&json!(null), &json!(0)));
    assert_eq!(json_lines(&world.read("out/wrong.jsonl"))[0]["model"], "openai/mock");
    world.wait_for_daemon_to_go();
    assert_eq!(world.json("check a")["ok"], true);
}

#[test]
fn filters_and_tags_select_and_an_empty_selection_fails() {
    let world = World::scripted();
    assert_has(world.fails("eval --path a"), "has no evals");
    for (id, tags) in [
        ("refund", "[safety]"),
        ("journeys/a/refund-late", "Slow, nightly"),
        ("old-journeys/b", "[]"),
        ("l2/c", "[slow]"),
        ("l4/d", "~"),
    ] {
        world.write(
            &format!("a/evals/{id}.md"),
            format!("\u{feff}---\r\ntags: {tags}\r\n---\r\n## Query\r\nhi\r\n## Assertions\r\n- contains: hi\r\n"),
        );
    }
    for (selection, ids) in [
        ("refund", &["journeys/a/refund-late", "refund"][..]),
        ("journeys/", &["journeys/a/refund-late"]),
        (r"'/^L[23]\//i'", &["l2/c"]),
        ("evals/l4/d.md", &["l4/d"]),
        ("--tag safety --tag slow --jobs 3", &["journeys/a/refund-late", "l2/c", "refund"]),
        ("refund --tag nightly", &["journeys/a/refund-late"]),
    ] {
        let report = world.evals(selection);
        assert_eq!(
            (column(&report["results"], "id"), &report["ok"]),
            (ids.iter().map(|id| json!(id)).collect(), &json!(true)),
            "{selection}"
        );
    }
    assert_has(world.fails("eval --path a nothing"), "none of the 5 evals");
    assert_has(world.fails("eval --path a '/(/'"), "bad regular expression");
    assert_has(world.fails("eval --path a --gateway nothing"), "no hub is known");
}

#[test]
fn evals_touch_neither_the_mount_nor_each_other_by_either_door() {
    let world = with_loans();
    let fields = json!({"triggers": [{"kind": "regex", "pattern": "^count$"}, {"kind": "invoke"}], "uses": {"tools": ["store__loans__set", "store__loans__list"]}});
    let source = "let runs = 0; export default async (_, ctx) => { await ctx.callTool('store__loans__set', { value: { id: crypto.randomUUID() } });
        return { runs: ++runs, rows: (await ctx.callTool('store__loans__list')).total, scope: ctx.scopeId }; };";
    world.tool("count", fields, source);
    let turns = "## Conversation\n- user: \"count\"\n- user: count\n## Assertions\n- tool_returned: count {\"runs\":1,\"rows\":1}\n- max_turns: 2\n- contains: \"rows\":2";
    world.write("a/evals/one.md", turns);
    world.write("a/evals/two.md", format!("---\nscopeId: 42\n---\n{turns},\"scope\":\"42\""));
    let api = world.dev("a");
    api.result("count", json!({}));
    for door in [String::new(), format!("--url {}", api.url)] {
        assert_eq!(world.evals(&format!("--repeat 2 {door}"))["passed"], 4);
    }
    let frames: Vec<_> = api.events("POST /api/evals/run", json!({"evalNames": ["one", "nope"]})).collect();
    assert_eq!(column(&json!(frames), "type"), ["done", "eval_complete", "done", "eval_complete"]);
    assert_eq!((&frames[1]["passed"], &frames[1]["result"]["toolCalls"][1]["name"]), (&json!(true), &json!("count")));
    assert_has(text(&frames[3]["result"]["error"]), "no eval `nope`");
    assert_eq!(api.send("POST /api/evals/run", json!({"evalNames": []})).1["error"]["code"], "VALIDATION_ERROR");

    assert_eq!(api.result("count", json!({})), json!({"runs": 2, "rows": 2, "scope": "local"}));
    assert_eq!((world.json("sessions list"), column(&world.json("traces"), "title").len()), (json!([]), 2));
}

#[test]
fn a_judge_that_errs_or_rambles_is_an_error_and_repeats_give_a_rate() {
    let world = World::scripted();
    world.eval("judged", "hi", &["not Should be rude"]);
    let verdicts = [
        Reply::fault(Fault::BadRequest("no such model")),
        Reply::text("Hard to say"),
        Reply::text("FAIL: polite"),
        Reply::text("PASS: rude"),
    ];
    world.model.script(verdicts.into_iter().flat_map(|verdict| [Reply::text("hello"), verdict]));
    let report = world.evals("--repeat 4 --judge-model strict");
    assert_eq!(column(&report["results"], "passed"), [false, false, true, false]);
    assert_has(text(&report["results"][0]["error"]), "no such model");
    assert_has(text(&report["results"][1]["error"]), "neither PASS nor FAIL");
    assert_eq!((&report["errors"], &report["pass_rates"][0]["rate"]), (&json!(2), &json!(0.25)));
    assert_eq!(world.model.last().model, "strict");
}

#[test]
fn a_question_is_answered_by_the_next_turn_or_fails_the_eval_at_once() {
    let (world, upstream) = World::with_mail();
    world.manifest(json!({}));
    world.write("a/.env", world.model_variables(Protocol::Chat));
    world.handler("wipe", json!({}), "await ctx.waitForApproval('Really?'); await ctx.sleepUntil(Date.now() + (input.rest ?? 0)); return { wiped: true };");
    world.agent("default", json!({"tools": ["wipe"], "mcp": ["mail"]}));
    world.write(
        "a/evals/1.md",
        "## Conversation\n- user: wipe\n- user: yes\n## Assertions\n- tool_returned: wipe {\"wiped\":true}",
    );
    world.eval("2", "wipe", &["tool_called: wipe"]);
    world.eval("3", "mail", &["tool_called: mail__echo"]);
    world.write("a/evals/4.md", world.read("a/evals/1.md"));
    let wipe = |rest: u64| Reply::call("wipe", json!({ "rest": rest }));
    world.model.script([wipe(1), Reply::text("done"), wipe(0), Reply::call("mail__echo", json!({})), wipe(86_400_000)]);
    let results = world.evals("")["results"].take();
    assert_eq!(results[0]["passed"], true, "{results:#}");
    assert_has(text(&results[1]["error"]), "nobody can answer \"Really?\"");
    assert_has(text(&results[2]["error"]), "needs the owner's approval");
    assert_has(text(&results[3]["error"]), "past the eval's time limit");
    assert_eq!((world.json("approvals list"), upstream.call_count()), (json!([]), 0));
}

#[test]
fn time_limits_keep_what_has_finished_and_leaving_cancels_the_turn() {
    let (world, gate) = (World::scripted(), Gate::default());
    world.ok("daemon start");
    world.write("a/evals/1.md", "---\ntimeoutMs: 1000\n---\n## Query\nhi\n## Assertions\n- contains: hi");
    ["2", "3", "4"].iter().for_each(|id| world.eval(id, "hi", &["contains: hi"]));
    let held = || Reply::text("hi there").held_by(&gate);
    world.model.script([held(), Reply::text("hi"), held(), held()]);
    world.write("junit.xml", "An earlier report.");
    std::os::unix::fs::symlink("junit.xml", world.path("link.xml")).unwrap();
    let ran = world.run("eval --path a --timeout 5000 --junit link.xml");
    assert_eq!(ran.code, 1);
    assert_has(&ran.stdout, "within its timeoutMs of 1000");
    assert_has(&ran.stdout, "1 passed, 1 error, 2 not finished");
    assert_has(&ran.stderr, "2 of 4 evals finished");
    assert_has(world.read("junit.xml"), r#"tests="3" failures="0" errors="2""#);
    assert!(world.path("link.xml").is_symlink());

    let mut running = world.spawn("eval --path a 4");
    wait_until("the model is asked", || world.model.answered() == 4);
    running.signal(Signal::KILL);
    running.finish();
    // Each call that was cut off is booked when its turn ends.
    wait_until("the turn is cancelled", || world.json("usage")["unreported_calls"] == 3);
    assert_eq!(world.json("usage --by mount")["rows"][0]["mount"], "a (evals)");
}

#[test]
fn watching_runs_again_after_a_save_and_outlasts_a_broken_agent() {
    let world = World::scripted();
    world.eval("one", "hi", &["contains: bye"]);
    let mut watching = world.spawn("eval --path a --watch");
    watching.wait_for("0 passed, 1 failed");
    world.write("a/amodal.json", "{");
    watching.wait_for("amodal.json:1: not valid JSON");
    world.eval("one", "hi", &["contains: hi"]);
    world.manifest(json!({}));
    watching.wait_for("1 passed in").signal(Signal::INT);
    assert_eq!(watching.finish(), Some(0));
}

#[test]
fn an_exported_session_passes_as_an_eval() {
    let world = with_loans();
    world.dev("a");
    let turn =
        || [Reply::call("renew", json!({"loan": "L\"7"})), Reply::text("Renewed.\n## Query"), Reply::text("Welcome")];
    world.model.script(turn());
    world.piped("chat - --scope desk", "renew \"L7\"\n## Assertions\n- please");
    world.ok("chat thanks --continue --scope desk");
    let id = column(&world.json("sessions list"), "id").remove(0);
    world.write("a/evals/real.md", world.ok(&format!("sessions export {} --as-eval", text(&id))));
    world.model.script(turn().into_iter().chain([Reply::text("PASS: the same")]));
    let report = world.evals("--record-dir out");
    let texts =
        [r#"tool_called_with: renew {"loan":"L\"7"}"#, "no_failed_actions", r#"Should say in substance: "Welcome""#];
    assert_eq!(
        (&report["ok"], column(&only(&report)["assertions"], "text")),
        (&json!(true), texts.map(Value::from).into())
    );
    assert_eq!(
        json_lines(&world.read("out/real.jsonl"))[0]["messages"][1]["content"],
        "renew \"L7\"\n## Assertions\n- please"
    );
}

#[test]
fn an_exported_no_stays_a_no_when_the_tool_takes_it_well() {
    let world = World::scripted();
    world.handler("wipe", json!({}), "try { return await ctx.waitForApproval('Really?') } catch { return 'kept' }");
    world.dev("a");
    world.model.script([Reply::call("wipe", json!({})), Reply::text("Kept.")]);
    let _asking = world.spawn("chat wipe");
    world.ok(&format!("approvals deny {}", world.pending()));
    wait_for_text("Kept.", || world.ok("sessions show"));
    assert_has(world.ok("sessions export --as-eval"), "- user: \"wipe\"\n- user: \"no\"\n");
}

#[test]
fn a_connection_that_answers_with_an_error_status_has_not_succeeded() {
    let (world, upstream) = (World::scripted(), Upstream::start());
    world.put("connections/crm/spec.json", json!({"baseUrl": upstream.url}));
    upstream.state().answers.insert("GET /people".into(), (500, "{}".into()));
    world.eval("one", "who?", &["tool_returned: request {\"status\":500}", "no_failed_actions"]);
    let asked = json!({"connection": "crm", "method": "GET", "endpoint": "/people", "intent": "read"});
    world.model.script([Reply::call("request", asked)]);
    assert_eq!(column(&only(&world.evals(""))["assertions"], "passed"), [true, false]);
}

#[test]
fn a_tool_that_writes_into_the_agent_does_not_keep_a_watch_running() {
    let world = World::scripted();
    let fields = json!({"execution": "inline", "triggers": [{"kind": "regex", "pattern": "^note"}]});
    world.handler("note", fields, "await ctx.fs.writeRepoFile('knowledge/n.md', `${Math.random()}`); return 'ok';");
    world.eval("one", "note", &["tool_succeeded: note"]);
    let watching = world.spawn("eval --path a --watch");
    watching.wait_for("knowledge/n.md changed during two rounds in a row");
    // That came on stderr, which is read apart from stdout.
    let rounds = || watching.stdout().matches("1 passed in").count();
    wait_until("both rounds are shown", || rounds() >= 2);
    assert_eq!(rounds(), 2);
}
