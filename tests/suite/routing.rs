//! Which model is called, where, and with which key.

use crate::support::*;

#[test]
fn flags_beat_the_shell_which_beats_the_agents_env_which_beats_the_working_directorys() {
    let mut world = World::new();
    let model = |world: &World, flags: &str| {
        world.dev(&format!("notes {flags}"));
        world.ok("chat hello");
        world.model.last().model
    };
    world.write(".env", world.model_variables(Protocol::Chat));
    assert_eq!(model(&world, ""), "mock");
    world.write("notes/.env", "export MODEL='from-agent' # a comment");
    assert_eq!(model(&world, ""), "from-agent");
    assert_eq!(model(world.set("MODEL", "from-shell"), ""), "from-shell");
    assert_eq!(model(&world, "--model from-flag"), "from-flag");
    world.kill_daemon();
    world.ok("chat hello");
    assert_eq!(world.model.last().model, "from-flag");
}

#[test]
fn the_provider_follows_from_the_name_unless_it_is_given() {
    let mut world = World::new();
    for variable in ["ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "OPENAI_API_KEY"] {
        world.set(variable, KEY);
    }
    for (flags, model, route) in [
        (
            "",
            "google/gemini-3.6-flash",
            "https://generativelanguage.googleapis.com (Gemini API, key from GOOGLE_API_KEY)",
        ),
        (
            "--model claude-x",
            "anthropic/claude-x",
            "https://api.anthropic.com (Messages API, key from ANTHROPIC_API_KEY)",
        ),
        ("--model other", "openai/other", "https://api.openai.com/v1 (Responses API, key from OPENAI_API_KEY)"),
        (
            "--model claude-x --provider openai --base-url http://u:pw@127.0.0.1:1/v1",
            "openai/claude-x",
            "http://127.0.0.1:1/v1 (Chat Completions, key from OPENAI_API_KEY)",
        ),
    ] {
        let mount = world.json(&format!("dev -d --port 0 notes {flags}"));
        assert_eq!((text(&mount["model"]), text(&mount["route"])), (model, route));
    }
    assert_has(world.fails("dev -d notes --provider acme"), "`acme` is not a provider");
    assert_has(world.fails("dev -d notes --base-url localhost:1"), "must start with http://");
}

#[test]
fn without_a_model_the_agent_mounts_and_says_what_to_set() {
    let world = World::new();
    let api = world.dev("notes");
    assert_has(world.fails("chat hello"), "roost model set");
    let (status, body) = api.send("POST /chat", json!({"message": "hello"}));
    assert_eq!((status, text(&body["error"]["code"])), (503, "NO_MODEL"));
    assert_has(text(&api.get("/api/agent")["model_problem"]), "GEMINI_API_KEY");
    assert_eq!(world.json("sessions list"), json!([]));

    assert_eq!(
        world.piped(&format!("model set saved --base-url {} --key-stdin", world.model.url()), format!("{KEY}\n")).code,
        0
    );
    world.kill_daemon();
    assert_eq!(world.ok("chat hello"), "echo: hello\n");
    let shown = world.json("model show");
    assert_eq!((&shown["model"], &shown["key_saved"]), (&json!("saved"), &json!(true)));
    assert_lacks(shown.to_string(), KEY);

    assert_has(text(&world.json("dev -d --port 0 notes --model claude-x")["model_problem"]), "ANTHROPIC_API_KEY");
    world.ok("model unset");
    assert_eq!(world.json("model show")["model"], Value::Null);
}

#[test]
fn a_request_may_name_another_model_for_its_turn() {
    let (world, api) = World::mounted();
    api.ok("POST /chat/sync", json!({"message": "hello", "model": {"provider": "openai", "model": "larger"}}));
    assert_eq!(world.model.last().model, "larger");
    let (status, body) = api.send("POST /chat/sync", json!({"message": "hello", "model": {"model": "claude-x"}}));
    assert_eq!(status, 503);
    assert_has(text(&body["error"]["message"]), "ANTHROPIC_API_KEY");
}
