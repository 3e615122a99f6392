//! Hooks, and grants with conditions.

use crate::support::*;

fn hook(world: &World, name: &str, mut fields: Value, run: &str) {
    fields["capabilities"] =
        fields.get("capabilities").cloned().unwrap_or(json!(["reads_tool_io", "gates_tools", "store:read"]));
    world.put(&format!("hooks/{name}/hook.json"), fields);
    let source = format!("export const createHook = (config) => ({{ async run(point, payload, ctx) {{\n{run}\n}} }});");
    world.write(&format!("a/hooks/{name}/index.mjs"), source);
}

#[test]
fn a_hook_blocks_the_calls_of_models_and_not_those_of_scripts_or_triggers() {
    let world = World::scripted();
    world.loans();
    let fields = json!({"uses": {"tools": ["store__loans__set"]}, "triggers": [{"kind": "regex", "pattern": "^lend (?<id>.+)"}]});
    world.handler("lend", fields, "return ctx.callTool('store__loans__set', { value: { ...input, who: 'sam' } });");
    let block = |reason: &str| format!("return {{ action: 'block', reason: {reason} }};");
    let counted = "`${config.word} ${(await ctx.store.query('loans', { who: 'sam' })).length} ${await ctx.store.get('loans', 'x')} ${payload.args.id} ${ctx.caller.source}`";
    hook(&world, "b-first", json!({"points": ["preToolUse"], "config": {"word": "has"}}), &block(counted));
    hook(&world, "a-later", json!({"points": ["preToolUse"], "priority": 10}), &block("'later'"));
    let blind = format!("ctx.log(JSON.stringify([payload, typeof ctx.store])); {}", block("'powerless'"));
    hook(&world, "blind", json!({"points": ["preToolUse"], "priority": -1, "capabilities": []}), &blind);
    let api = world.dev("a");
    world.ok("chat 'lend L1'");
    assert_eq!(world.model_calls("lend", json!({"id": "L2"})), "has 1 null L2 chat");
    assert_eq!(api.get("/api/stores/loans")["total"], 1);
    assert_has(world.ok("logs"), r#"blind: [{"toolName":"lend"},"undefined"]"#);
}

#[test]
fn the_old_names_of_store_tools_do_not_get_past_a_hook() {
    let world = World::scripted();
    world.loans();
    let guard = "if (payload.toolName.startsWith('store__')) return { action: 'block', reason: 'guarded' };";
    hook(&world, "guard", json!({"points": ["preToolUse"]}), guard);
    let api = world.dev("a");
    for (tool, arguments) in [
        ("store_loans", json!({"id": "a"})),
        ("store_loans_batch", json!({"items": [{"id": "a"}]})),
        ("query_store", json!({"store": "loans"})),
    ] {
        assert_eq!(world.model_calls(tool, arguments), "guarded", "{tool}");
    }
    assert_eq!(api.get("/api/stores/loans")["total"], 0);
}

#[test]
fn a_hook_that_fails_blocks_unless_it_fails_open() {
    let world = World::scripted();
    world.handler("work", json!({}), "return input;");
    hook(&world, "open", json!({"points": ["preToolUse"], "failPolicy": "open"}), "throw new Error('ignored');");
    hook(
        &world,
        "shut",
        json!({"points": ["preToolUse"]}),
        "if (payload.args.bad) payload.no.such;\nif (payload.args.odd) return { action: 'maybe' };",
    );
    world.dev("a");
    assert_eq!(world.model_calls("work", json!({})), json!({}));
    assert_has(text(&world.model_calls("work", json!({"bad": 1}))), "(at hooks/shut/index.mjs:2)");
    assert_has(text(&world.model_calls("work", json!({"odd": 1}))), "the hook shut failed");
}

#[test]
fn the_other_points_see_change_and_block_text_and_results() {
    let world = World::scripted();
    world.handler("work", json!({}), "return input;");
    let run = "ctx.log(`${point} ${payload.text ?? payload.result.card}`);
        const seen = JSON.stringify(payload);
        if (point === 'preInput' ? seen.includes('password') : seen.includes('classified')) return { action: 'block', reason: 'Not that.' };
        if (seen.includes('4242')) return { action: 'modify', ...JSON.parse(seen.replaceAll('4242', '****')) };";
    hook(&world, "all", json!({"points": ["preInput", "postToolUse", "preOutput", "postTurn"]}), run);
    let api = world.dev("a");
    assert_eq!(world.ok("chat 'card 4242'"), "echo: card ****\n");
    wait_for_text("postTurn echo: card ****", || world.ok("logs"));
    assert_has(world.fails("chat --continue 'my password'"), "Not that.");
    assert_eq!(api.send("POST /chat", json!({"message": "password"})).1["error"]["code"], "BLOCKED");
    assert_eq!(world.history("").len(), 2);

    assert_eq!(world.model_calls("work", json!({"card": "4242"})), json!({"card": "****"}));
    assert_has(text(&world.model_calls("work", json!({"card": "classified"}))), "withheld: Not that.");
    world.model.script([Reply::text("It is all classified here.")]);
    let frames = json!(api.frames(json!({"message": "tell"}))).to_string();
    assert!(frames.contains("withheld: Not that.") && !frames.contains("It is"), "{frames}");
}

#[test]
fn a_condition_takes_a_grant_away_turn_by_turn() {
    let world = World::scripted();
    world.loans();
    ["find", "waive", "risky"].iter().for_each(|name| world.handler(name, json!({}), "return {};"));
    world.agent("default", json!({"tools": ["replaced"], "description": "From JSON."}));
    let source = "export default {
        tools: ['find', { name: 'waive', conditional: (c: any) => c.context.role === 'staff' && c.humanPresent && c.scopeId === 'local' },
                { name: 'risky', conditional: (c: any) => c.claims.no.such }],
        stores: { loans: { mode: 'read', conditional: (c: any) => c.context.role === 'staff' } } };";
    world.write("a/agents/default/agent.ts", source);
    assert_has(world.run("check a").stderr, "`tools` replaces the one in agent.json");
    let api = world.dev("a");
    let offered = |role: &str| {
        world.model.script([Reply::call("waive", json!({}))]);
        api.ok("POST /chat/sync", json!({"message": "hi", "context": {"role": role}}));
        let tools = world.model.last().tools;
        (["find", "waive", "risky", "store__loans__get"].map(|name| tools.contains(&name.into())), world.last_result())
    };
    assert_eq!(offered("staff"), ([true, true, false, true], json!({})));
    assert_eq!(offered("guest"), ([true, false, false, false], json!("this agent is not granted `waive`")));
    assert_has(world.model.last().system, "From JSON.");
}

#[test]
fn a_durable_tool_resumes_with_the_arguments_that_a_hook_gave_it() {
    let world = World::scripted();
    world.handler("pay", json!({}), "await ctx.waitForApproval('Pay?'); return input;");
    hook(
        &world,
        "cap",
        json!({"points": ["preToolUse"]}),
        "return { action: 'modify', ...payload, args: { sum: 10 } };",
    );
    world.dev("a");
    world.model.script([Reply::call("pay", json!({"sum": 5000}))]);
    let _chat = world.spawn("chat go");
    world.ok(&format!("approvals approve {}", world.pending()));
    wait_until("the model has the result", || world.model.answered() == 2);
    assert_eq!(world.last_result(), json!({"sum": 10}));
}

#[test]
fn each_question_of_a_tool_shows_the_arguments_that_a_hook_gave_it() {
    let world = World::scripted();
    let body = "await ctx.waitForApproval('Pay?'); await ctx.waitForApproval('Sure?');";
    world.handler("pay", json!({"confirm": true}), body);
    hook(&world, "cap", json!({"points": ["preToolUse"]}), "return { action: 'modify', args: { sum: 10 } };");
    world.dev("a");
    world.model.script([Reply::call("pay", json!({"sum": 5000}))]);
    for (message, question) in [("go", "Run pay?"), ("--continue yes", "Pay?"), ("--continue yes", "Sure?")] {
        let said = world.run(&format!("chat {message}")).stderr;
        [question, r#"pay {"sum":10}"#].iter().for_each(|part| assert_has(&said, part));
        assert_eq!(world.json("approvals list")[0]["args"], json!({"sum": 10}), "{question}");
    }
}
