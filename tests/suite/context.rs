//! A context that fills, and turns that would never end.

use crate::support::*;

#[test]
fn a_full_context_is_summarised_and_the_history_stays_whole() {
    for protocol in Protocol::ALL {
        let (world, _) = World::mounted_on(protocol);
        let id = world.session("first");
        for word in ["aaaa ", "bbbb ", "cccc "] {
            world.ok(&format!("chat --continue '{}'", word.repeat(600)));
        }
        // The history is several times what a request may now hold, so it cannot be summarised in one.
        world.model.limit_context(2500);
        let ran = world.run("chat --continue last");
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        assert_has(ran.stderr, "summarising the older messages");

        let seen = world.model.seen();
        let summarised: String =
            seen.iter().filter(|seen| seen.tools.is_empty()).map(|seen| seen.last_user_text()).collect();
        assert!(["User: first", "aaaa", "bbbb", "cccc"].iter().all(|part| summarised.contains(part)));
        let given = format!("{:?}", world.model.last().parts);
        assert!(given.starts_with("[User(\"This summary stands for") && given.ends_with("last\")]"), "{given}");
        assert_eq!(world.history(&id).len(), 10);
        world.kill_daemon();
        assert_lacks(world.run("chat --continue more").stderr, "summarising");
    }
}

#[test]
fn a_context_of_known_size_is_summarised_before_it_is_refused() {
    let (world, _) = World::mounted();
    world.ok("env set ROOST_MODEL_CONTEXT_TOKENS=120");
    world.ok(&format!("chat '{}'", "long ".repeat(200)));
    world.model.script([Reply::text("They said long.")]);
    world.ok("chat --continue more");
    assert_has(world.model.last().last_user_text(), "They said long.\n\nmore");
}

#[test]
fn a_message_too_long_by_itself_fails_and_the_session_goes_on() {
    let (world, _) = World::mounted();
    world.model.limit_context(2000);
    assert_has(world.fails(&format!("chat '{}'", "word ".repeat(1000))), "the latest message is too long by itself");
    assert_eq!(world.model.answered(), 0);
    world.ok("chat --continue shorter");
}

#[test]
fn compaction_stops_when_nothing_shrinks() {
    let (world, _) = World::mounted();
    world.ok("chat hello");
    world.model.limit_context(1000);
    world.model.script([Reply::text(&"longer ".repeat(50))]);
    assert_has(world.fails(&format!("chat --continue '{}'", "x".repeat(990))), "no shorter");
    assert_eq!(world.model.answered(), 2);
}

#[test]
fn a_large_tool_result_spills_for_the_model_and_is_kept_in_the_log() {
    let (world, api) = World::mounted();
    api.ok("POST /api/stores/notes", json!({"slug": "big", "text": "é".repeat(100_000)}));
    let get = Reply::call("store__notes__get", json!({"key": "big"}));
    world.model.script([get.clone(), Reply::text("Read.")]);
    assert_eq!(text(&world.json("chat read")["tool_calls"][0]["output"]["text"]).len(), 200_000);
    let Some(Part::Result(given)) = world.model.last().parts.pop() else { panic!("no result was given") };
    assert!(given.chars().count() < 20_100 && given.contains("read_spilled_result"));

    world.model.limit_context(30_000);
    world.model.script(vec![get; 4]);
    assert_has(world.ok("chat 'read it in a turn that overflows'"), "echo: This summary");
}

#[test]
fn a_turn_ends_after_fifty_rounds_or_at_its_token_budget() {
    let (world, api) = World::mounted();
    world.model.script(vec![Reply::call("store__notes__list", json!({})); 52]);
    assert_eq!(api.ok("POST /chat/sync", json!({"message": "loop"}))["reason"], "max_turns");
    assert_eq!(world.model.answered(), 50);
    assert_eq!(
        api.ok("POST /chat/sync", json!({"message": "loop", "max_session_tokens": 200}))["reason"],
        "budget_exceeded"
    );
    assert_eq!(world.model.answered(), 52);
}
