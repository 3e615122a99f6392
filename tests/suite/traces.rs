//! `roost traces`, their export, and `/metrics`.

use crate::support::*;

/// A turn with every kind of span, and one call that fails.
pub fn rich_turn(world: &World, variables: &str) -> Api {
    world.variable(variables);
    world.price_mock();
    world.loans();
    world.put("hooks/guard/hook.json", json!({"points": ["preInput", "preToolUse", "postTurn"]}));
    world.write("a/hooks/guard/index.mjs", "export const createHook = () => ({ run: () => ({ action: 'allow' }) });");
    let body = "await ctx.sleepUntil(Date.now() + 60); await ctx.callTool('store__loans__list'); return ctx.callSubagent('helper', 'private task');";
    world.handler("look", json!({"uses": {"tools": ["store__loans__list"], "subagents": ["helper"]}}), body);
    world.agent("default", json!({"tools": ["look"], "stores": {"loans": "read"}, "subagents": ["helper"]}));
    world.agent("helper", json!({}));
    let api = world.dev("a");
    world.model.script([
        Reply::call("look", json!({"q": "private argument"})).and_call("invented", json!({})),
        Reply::text("found"),
        Reply::text("private answer"),
    ]);
    world.ok("chat 'private question'");
    wait_for_text("postTurn", || world.ok("traces show"));
    api
}

#[test]
fn a_turn_is_a_tree_of_spans_with_tokens_and_cost_also_after_a_crash() {
    let world = World::scripted();
    rich_turn(&world, "");
    world.kill_daemon();
    let listed = world.json("traces");
    assert_eq!(column(&listed, "cost_usd"), [3.0]);
    let trace = world.json(&format!("traces {}", text(&listed[0]["id"])));
    let shown = |span: &Value| {
        format!("{} {} {} {}", span["depth"], text(&span["kind"]), text(&span["name"]), span["cost_usd"])
    };
    let spans = [
        "1 hook guard 0.0",
        "1 model openai/mock 1.0",
        "1 hook guard 0.0",
        "1 tool look 0.0",
        "1 wait sleep 0.0",
        "1 tool look 1.0",
        "2 tool store__loans__list 0.0",
        "2 subagent helper 1.0",
        "3 model openai/mock 1.0",
        "1 hook guard 0.0",
        "1 tool invented 0.0",
        "1 model openai/mock 1.0",
        "1 hook guard 0.0",
    ];
    assert_eq!(trace["spans"].as_array().unwrap().iter().map(shown).collect::<Vec<_>>(), spans);
    assert_eq!(
        (&trace["status"], &trace["output_tokens"], &trace["title"]),
        (&json!("completed"), &json!(36), &json!("private question"))
    );
    let tree = world.ok("traces show");
    assert_has(&tree, "\n│  └─ subagent helper");
    assert_has(&tree, "✗ tool invented: there is no tool named `invented`");
    assert_has(world.fails(&format!("traces {}-1", text(&trace["session_id"]))), "there is no trace");
}

#[test]
fn each_turn_is_listed_once_and_goes_with_its_session() {
    let ((world, _), gate) = (World::mounted(), Gate::default());
    let id = world.session("first");
    world.model.script([Reply::text("half way").held_by(&gate)]);
    world.spawn("chat second --continue").wait_for("half");
    assert_eq!(world.json(&format!("traces show {id}"))["status"], "running");
    world.kill_daemon();
    world.ok("sessions fork");
    world.session("other");
    assert_eq!(column(&world.json("traces"), "title"), ["other", "second", "first"]);
    assert_eq!(column(&world.json(&format!("traces --session {id}")), "status"), ["interrupted", "completed"]);
    world.ok(&format!("sessions rm {id}"));
    assert_eq!(column(&world.json("traces list --all"), "title"), ["other"]);
}

fn exported(collector: &Upstream, count: usize) -> Vec<Value> {
    eventually(|| {
        let bodies: Vec<Value> =
            collector.state().received.iter().map(|sent| serde_json::from_str(&sent.body).unwrap()).collect();
        let turns: Vec<_> = bodies.iter().flat_map(|body| body["resourceSpans"].as_array().unwrap().clone()).collect();
        if turns.len() >= count { Ok(turns) } else { Err(format!("{} traces came", turns.len())) }
    })
}

#[test]
fn traces_are_exported_without_content_unless_it_is_asked_for() {
    let (world, collector) = (World::scripted(), Upstream::start());
    let settings =
        "OTEL_EXPORTER_OTLP_PROTOCOL=http/json\nOTEL_EXPORTER_OTLP_HEADERS=x-team=a%20b\nOTEL_SERVICE_NAME=desk";
    rich_turn(&world, &format!("OTEL_EXPORTER_OTLP_ENDPOINT={}/base/\n{settings}", collector.url));
    let turn = exported(&collector, 1).remove(0);
    let (spans, sent) = (&turn["scopeSpans"][0]["spans"], collector.state().received.remove(0));
    assert_eq!((sent.line.as_str(), sent.headers["x-team"].to_str().unwrap()), ("POST /base/v1/traces", "a b"));
    assert_eq!(column(spans, "name")[..3], ["invoke_agent default", "hook guard", "chat mock"]);
    assert_eq!((&spans[9]["parentSpanId"], &spans[11]["status"]["code"]), (&spans[8]["spanId"], &json!(2)));
    assert_has(spans[2].to_string(), r#"{"key":"gen_ai.usage.input_tokens","value":{"intValue":"100"}}"#);
    assert_has(turn["resource"].to_string(), r#"{"key":"service.name","value":{"stringValue":"desk"}}"#);
    assert_lacks(&sent.body, "private");
    assert_lacks(&sent.body, "no tool named");

    world.eval("one", "hi", &["contains: hi"]);
    world.evals("");
    world.ok("env set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true");
    world
        .model
        .script([Reply::call("store__loans__get", json!({"key": "private key"})), Reply::text("private answer")]);
    world.ok("chat 'private question'");
    let whole = exported(&collector, 1).remove(0).to_string();
    ["private question", "private answer", "gen_ai.tool.call.arguments", "was not found"]
        .iter()
        .for_each(|said| assert_has(&whole, said));
    assert_eq!(world.json("dev a -d --no-traces")["traces"], Value::Null);
    world.ok("chat unseen");
    world.ok("daemon stop");
    assert_eq!(collector.state().received.len(), 1);
}

#[test]
fn a_collector_that_hangs_or_is_down_holds_up_no_turn_and_gets_its_traces_later() {
    let (world, collector) = (World::scripted(), Upstream::start());
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.variable(&format!(
        "OTEL_EXPORTER_OTLP_ENDPOINT=http://{}\nOTEL_EXPORTER_OTLP_TIMEOUT=600000",
        silent.local_addr().unwrap()
    ));
    world.dev("a");
    (0..3).for_each(|_| _ = world.ok("chat hi"));
    world.ok("daemon restart");

    collector.state().answers.insert("POST /v1/traces".into(), (503, "busy".into()));
    world.ok(&format!("env set OTEL_EXPORTER_OTLP_ENDPOINT={} OTEL_EXPORTER_OTLP_PROTOCOL=http/json", collector.url));
    world.ok("chat again");
    wait_for_text("traces do not reach", || world.ok("logs"));
    collector.state().answers.clear();
    wait_for_text("traces reach", || world.ok("logs"));
    let sent = exported(&collector, 2);
    assert_eq!(sent[0], sent[1]);
    world.ok("env set OTEL_EXPORTER_OTLP_PROTOCOL=smoke");
    assert_has(world.ok("logs"), "must be http/protobuf, http/json or grpc");
}

#[test]
fn metrics_count_turns_tokens_and_cost_and_a_mount_shows_only_its_own() {
    let world = World::scripted();
    let api = rich_turn(&world, "");
    world.write("notes/.env", world.model_variables(Protocol::Anthropic));
    world.dev("notes");
    world.ok("chat hi --mount notes");
    let [all, own] = [&world.console(), &api].map(|door| door.request("GET /metrics").send().unwrap().text().unwrap());
    for line in [
        r#"roost_turns_total{agent="default",mount="a",outcome="completed"} 1"#,
        r#"roost_tokens_total{agent="default",kind="cache_read",model="openai/mock",mount="a"} 210"#,
        r#"roost_cost_usd_total{agent="default",model="openai/mock",mount="a"} 3"#,
        r#"roost_tool_calls_total{mount="a",outcome="error",tool="unknown"} 1"#,
        r#"roost_mount_up{mount="a"} 1"#,
    ] {
        [&all, &own].iter().for_each(|page| assert_has(page, &format!("\n{line}\n")));
    }
    assert_has(
        &all,
        r#"roost_unknown_cost_calls_total{agent="default",model="anthropic/claude-mock",mount="notes"} 1"#,
    );
    assert_lacks(&own, "notes");
}
