//! Hot reload.

use std::fs;

use crate::support::*;

fn prompt(world: &World) -> String {
    world.ok("chat hello");
    world.model.last().system
}

#[test]
fn every_kind_of_content_reloads_in_both_roots() {
    let (world, api) = World::mounted();
    for (root, name) in [("notes", "top"), ("notes/amodal", "inner")] {
        world.edit(&format!("{root}/knowledge/{name}.md"), format!("Fact of {name}."));
        world.edit(&format!("{root}/skills/{name}/SKILL.md"), format!("---\nname: {name}\n---\nSteps of {name}."));
        world.edit(&format!("{root}/stores/{name}.json"), r#"{"key": "{id}", "schema": {}}"#);
        world.edit(&format!("{root}/agents/{name}/AGENT.md"), format!("---\nskills: [{name}]\n---\nPrompt of {name}."));
        for (file, content) in [
            ("tools/t/tool.ts", "export default { description: 'd', handle: () => 1 };"),
            ("connections/c/spec.json", r#"{"baseUrl": "http://127.0.0.1:1"}"#),
            ("evals/deep/e.md", "# Eval: e"),
        ] {
            world.edit(&format!("{root}/{}", file.replacen('/', &format!("/{name}"), 1)), content);
        }
        wait_until("the agent", || column(&api.get("/api/agent")["agents"], "id").contains(&json!(name)));
        world.ok(&format!("chat --agent {name} hello"));
        ["Fact", "Steps", "Prompt"]
            .iter()
            .for_each(|kind| assert_has(world.model.last().system, &format!("{kind} of {name}.")));
        assert_eq!(api.get(&format!("/api/stores/{name}"))["total"], 0);
    }
    world.edit("notes/amodal.json", r#"{"name": "n", "version": "2", "basePrompt": "Only this."}"#);
    assert_eq!(prompt(&world), "Only this.");
}

#[test]
fn a_turn_ends_on_the_version_that_it_began_with() {
    let (world, _) = World::mounted();
    let gate = Gate::default();
    world.model.script([Reply::text("Saving it.")
        .and_call("store__notes__set", json!({"value": {"slug": "a"}}))
        .held_by(&gate)]);
    let mut chat = world.spawn("chat save");
    chat.wait_for("Saving ");
    world.edit("notes/agents/default/AGENT.md", "The new prompt.");
    world.edit("notes/agents/default/agent.json", "{}");
    gate.open();
    assert_eq!(chat.finish(), Some(0));
    assert_has(chat.stderr(), "\"stored\":true");
    assert_lacks(world.model.last().system, "The new prompt.");

    world.ok("chat --continue more");
    let seen = world.model.last();
    assert_has(seen.system, "The new prompt.");
    assert_eq!((seen.tools.len(), &seen.parts[0]), (0, &Part::User("save".into())));
}

#[test]
fn a_bad_edit_leaves_the_last_good_version_serving_across_a_restart() {
    let (world, api) = World::mounted();
    world.edit("notes/agents/default/AGENT.md", "The good prompt.");
    let bad = "{\n  \"name\": \"Notes\",\n  oops\n}";
    world.write("notes/agents/default/agent.json", bad);
    wait_for_text("agents/default/agent.json:3: not valid JSON", || world.ok("ps"));
    world.write("notes/agents/default/AGENT.md", "The later prompt.");
    assert_has(world.ok("logs"), "error: agents/default/agent.json:3");
    assert_has(prompt(&world), "The good prompt.");

    world.kill_daemon();
    assert_has(prompt(&world), "The good prompt.");
    assert_eq!(api.get("/api/agent")["problems"][0]["line"], 3);
    assert_eq!(world.read("notes/agents/default/agent.json"), bad);
    assert_has(world.fails("dev -d notes"), "agent.json:3");

    world.edit("notes/agents/default/agent.json", "{}");
    assert_has(prompt(&world), "The later prompt.");
    assert_eq!(world.json("ps")[0]["errors"], json!([]));
}

#[test]
fn saves_by_rename_and_recreated_directories_keep_reloading() {
    let (world, _) = World::mounted();
    for round in 0..3 {
        world.edit("notes/agents/default/AGENT.md", format!("Round {round}."));
        assert_has(prompt(&world), &format!("Round {round}."));
        world.reloading(|| fs::remove_dir_all(world.path("notes/knowledge")).unwrap());
        world.edit("notes/knowledge/fact.md", format!("Fact {round}."));
        wait_for_text(&format!("Fact {round}."), || prompt(&world));
    }
    fs::rename(world.path("notes"), world.path("away")).unwrap();
    wait_for_text("amodal.json: not found", || world.ok("ps"));
    fs::rename(world.path("away"), world.path("notes")).unwrap();
    world.edit("notes/agents/default/AGENT.md", "Back again.");
    assert_has(prompt(&world), "Back again.");
}

#[test]
fn reading_build_output_and_dotfiles_reload_nothing() {
    let (world, _) = World::mounted();
    world.files("notes");
    for noise in ["dist/app.js", "node_modules/a/index.js", "knowledge/.fact.md.swp", ".git/HEAD"] {
        world.write(&format!("notes/{noise}"), "noise");
    }
    world.edit("notes/agents/default/AGENT.md", "Changed.");
    let log = world.ok("logs");
    assert_eq!(log.matches("reloaded").count(), 1, "{log}");
    assert_has(log, "reloaded agents/default/AGENT.md (version 2)");
}

#[test]
fn env_files_reload_and_a_hidden_change_is_pointed_out() {
    let mut world = World::new();
    world.write(".env", world.model_variables(Protocol::Chat));
    world.dev("notes");
    world.edit(".env", world.model_variables(Protocol::Anthropic));
    assert_eq!(world.json("ps")[0]["model"], "anthropic/claude-mock");

    world.set("MODEL", "claude-shell").dev("notes");
    world.edit("notes/.env", "MODEL=claude-file");
    wait_for_text(
        "MODEL changed in .env, but a saved value hides it; drop that with `roost env unset MODEL --mount notes`",
        || world.ok("logs"),
    );
    assert_has(world.ok("env list"), "saved (hides another value in .env)");
    world.ok("env unset MODEL --mount notes");
    assert_eq!(world.json("ps")[0]["model"], "anthropic/claude-file");
}

#[test]
fn no_watch_waits_for_a_restart() {
    let (world, _) = World::mounted();
    world.ok("init other");
    world.dev("notes --no-watch");
    let watched = world.dev("other");
    world.write("notes/agents/default/AGENT.md", "Changed.");
    world.write("other/amodal.json", r#"{"name": "seen", "version": "1"}"#);
    wait_until("a later edit to be seen", || watched.get("/api/agent")["name"] == "seen");
    world.ok("rm other");
    world.ok("env set A=b");
    assert_lacks(prompt(&world), "Changed.");
    world.ok("restart");
    assert_has(prompt(&world), "Changed.");
}
