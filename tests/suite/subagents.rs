//! Subagents, memory, and results that spill.

use crate::support::*;

#[test]
fn a_script_waits_for_a_subagent_that_runs_scripts_with_its_own_grants() {
    let world = World::scripted();
    world.write("a/knowledge/rules.md", "# Rules\nTwo weeks.");
    world.handler("look", json!({}), "return { shelf: 4 };");
    world.handler(
        "review",
        json!({"uses": {"subagents": ["clerk"]}}),
        "return JSON.parse(await ctx.callSubagent(input.who, 'Check it.', { loan: 7 }));",
    );
    world.agent("default", json!({"tools": ["review"], "subagents": ["clerk"]}));
    world.agent(
        "clerk",
        json!({"tools": ["look", "load_knowledge"], "subagents": ["default"], "description": "Checks loans."}),
    );
    let api = world.dev("a");
    let steps = Reply::call("look", json!({}))
        .and_call("review", json!({}))
        .and_call("load_knowledge", json!({"name": "rules"}));
    world.model.script([steps, Reply::text(r#"{"fine": true}"#)]);
    assert_eq!(api.result("review", json!({"who": "clerk"})), json!({"fine": true}));
    let seen = world.model.last();
    assert_eq!(seen.parts[0], Part::User("Check it.\n\nContext:\n{\n  \"loan\": 7\n}".into()));
    assert_eq!(
        seen.parts[4..6],
        [r#"{"shelf":4}"#, "this agent is not granted `review`"].map(|text| Part::Result(text.into()))
    );
    assert!(seen.system.starts_with("You are the clerk agent.") && !seen.system.contains("Two weeks"));
    assert!(!seen.tools.contains(&"call_subagent".into()), "maxDepth is 1");
    assert_has(api.failure("review", json!({"who": "default"})), "not in `uses.subagents`");

    world.model.script([
        Reply::call("call_subagent", json!({"subagent": "clerk", "task": "Go."})),
        Reply::call("look", json!({})),
        Reply::text(" As is. "),
    ]);
    let frames = api.frames(json!({"message": "hi"}));
    assert_eq!(world.last_result(), json!({"result": " As is. ", "subagent": "clerk"}));
    let steps: Vec<_> = frames.iter().filter_map(|frame| frame["event_type"].as_str()).collect();
    assert_eq!(steps, ["tool_call_start", "tool_call_end", "complete"]);
    assert_eq!(frame(&frames, "done")["usage"]["output_tokens"], 4 * roost_mocks::OUTPUT);
}

#[test]
fn a_subagent_is_held_to_its_calls_and_its_time() {
    let world = World::scripted();
    world.handler("look", json!({}), "ctx.log('looked');");
    world.agent("default", json!({"subagents": ["clerk", "slow"]}));
    world.agent("clerk", json!({"tools": ["look"], "maxToolCalls": 1}));
    world.agent("slow", json!({"timeout": 1.5}));
    world.dev("a");
    let delegate = |id: &str, replies: Vec<Reply>| {
        world
            .model
            .script([Reply::call("call_subagent", json!({"subagent": id, "task": "Go."}))].into_iter().chain(replies));
        world.ok("chat go");
        text(&world.last_result()).to_owned()
    };
    assert_has(delegate("clerk", vec![Reply::call("look", json!({})); 3]), "after its limit of 1");
    assert_eq!(world.ok("logs").matches("looked").count(), 1);
    assert_has(delegate("slow", vec![Reply::text("Too late.").held_by(&Gate::default())]), "timed out");
    assert_has(delegate("default", Vec::new()), "must be one of `clerk`, `slow`");
}

#[test]
fn a_large_result_spills_and_is_read_back_whole() {
    let world = World::scripted();
    world.handler("dump", json!({}), r#"return { text: 'é"\n'.repeat(9000) + 'end' };"#);
    world.dev("a");
    let spilled = world.model_calls("dump", json!({}));
    assert!(spilled.to_string().len() < 10_000);
    let (mut whole, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        world.model.script([Reply::call("read_spilled_result", json!({"id": spilled["id"], "offset": offset}))]);
        world.ok("chat --continue more");
        let mut page = world.last_result();
        whole += text(&page["content"]);
        offset = page["next_offset"].take();
    }
    assert_eq!(whole, json!({"text": "é\"\n".repeat(9000) + "end"}).to_string());
    assert_has(text(&world.model_calls("read_spilled_result", json!({"id": spilled["id"]}))), "no spilled result");
}

#[test]
fn memory_is_kept_for_one_scope_within_its_budget() {
    let world = World::scripted();
    world.manifest(json!({"memory": {"enabled": true, "maxEntries": 1}}));
    let api = world.dev("a");
    let in_scope = |scope: &str, arguments: Value| {
        world.model.script([Reply::call("memory", arguments)]);
        api.ok("POST /chat/sync", json!({"message": format!("about teapots in {scope}"), "scope_id": scope}));
        (world.last_result(), world.model.last().system)
    };
    let id = in_scope("a", json!({"action": "add", "content": "Likes tea."})).0["added"]["id"].take();
    world.ok("daemon restart");
    let (full, prompt) = in_scope("a", json!({"action": "add", "content": "Has a cat."}));
    assert_eq!(full["error"], "budget_exceeded");
    assert_has(prompt, &format!("[{:.8}] Likes tea.", text(&id)));
    let (found, prompt) = in_scope("b", json!({"action": "search", "query": "tea"}));
    assert_eq!((found, prompt.contains("Likes tea")), (json!({"results": []}), false));
    assert_eq!(in_scope("a", json!({"action": "search", "query": "tea"})).0["results"].as_array().unwrap().len(), 3);
    assert_eq!(in_scope("a", json!({"action": "remove", "entry_id": &text(&id)[..8]})).0, json!({"removed": true}));

    world.reloading(|| world.manifest(json!({"memory": {"enabled": true, "editableBy": "admin"}})));
    assert_has(text(&in_scope("a", json!({"action": "add", "content": "x"})).0), "editableBy");
    assert_eq!(world.model_calls("memory", json!({"action": "add", "content": "x"}))["totalEntries"], 1);
}
