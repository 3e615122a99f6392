//! The prompt, in tmux.

use crate::support::{tmux::Terminal, *};

#[test]
#[ignore = "needs tmux: run `make test-peers`"]
fn a_chat_moves_between_terminals_and_outlives_the_daemon() {
    let (world, _) = World::mounted();
    let gate = Gate::default();
    world.model.script([
        Reply::call("store__notes__list", json!({})),
        Reply::text("Nothing \x1b]0;owned\x07is saved.").held_by(&gate),
    ]);
    let first = Terminal::open(&world, "chat");
    first
        .wait_for("Chatting with notes")
        .enter("What is saved?")
        .wait_for("→ store__notes__list {}")
        .wait_for("Nothing");
    drop(first);

    let second = Terminal::open(&world, "attach");
    second.wait_for("> What is saved?").wait_for("Nothing");
    gate.open();
    second.wait_for("Nothing \u{fffd}]0;owned\u{fffd}is saved.\n\n>");
    world.ok("chat --continue from elsewhere");
    second.wait_for("> from elsewhere\necho: from elsewhere");

    world.kill_daemon();
    second.wait_for("the daemon went away").enter("still there?").wait_for("echo: still there?\n\n>");
    assert_eq!(second.screen().matches("> still there?").count(), 1);
    second.press("C-d").wait_for(&format!("roost attach {}", world.latest_session())).wait_for("exit 0");
    second.wait_for(" icanon ").wait_for(" echo ");
}

#[test]
#[ignore = "needs tmux: run `make test-peers`"]
fn the_prompt_cancels_queues_pastes_and_remembers() {
    let (world, _) = World::mounted();
    world.model.script([Reply::text("Never ends").held_by(&Gate::default())]);
    let terminal = Terminal::open(&world, "chat");
    terminal.wait_for("Chatting").enter("first").wait_for("Never").enter("second").wait_for("(queued)");
    terminal.press("C-c").wait_for("[cancelled]").wait_for("echo: second\n\n>");
    terminal.press("C-c").wait_for("No turn is running");
    terminal.paste("two\nlines").wait_for("lines").press("Enter").wait_for("echo: two\nlines");
    terminal.enter("/exit").wait_for("exit 0");

    let later = Terminal::open(&world, "chat");
    later.wait_for("Chatting").press("Up").press("Up").press("Up").press("Up").press("Enter").wait_for("echo: second");
}

#[test]
#[ignore = "needs tmux: run `make test-peers`"]
fn a_terminal_is_offered_a_model_and_the_choice_is_remembered() {
    let mut world = World::new();
    world.write("notes/.env", format!("LLM_BASE_URL={}\nOPENAI_API_KEY={KEY}", world.model.url()));
    world.ok("init other");
    world.dev("other");
    let terminal = Terminal::open(world.set("ANTHROPIC_API_KEY", "from-the-shell"), "chat");
    terminal
        .wait_for("Chatting")
        .enter("hello")
        .wait_for("1  anthropic  ANTHROPIC_API_KEY is set")
        .wait_for("Which one?");
    terminal.enter("4").wait_for("Its URL?").enter(&world.model.url()).wait_for("Model,").enter("tiny");
    terminal.wait_for("no key was sent");
    assert_eq!(world.json("model show")["base_url"], world.model.url());

    let setter = Terminal::open(&world, "model set");
    setter.wait_for("Which one?").enter("3").wait_for("Model?").enter("").wait_for("Paste your google key");
    setter.enter("pasted-secret").wait_for("exit 0");
    let shown = world.json("model show");
    assert_eq!((&shown["model"], &shown["key_saved"]), (&json!("gemini-3.6-flash"), &json!(true)));
}

#[test]
#[ignore = "needs tmux: run `make test-peers`"]
fn rm_asks_first_on_a_terminal() {
    let (world, _) = World::mounted();
    Terminal::open(&world, "rm notes").wait_for("[y/N]").enter("").wait_for("exit 1");
    assert_eq!(world.json("ps")[0]["state"], "running");
    Terminal::open(&world, "rm notes").wait_for("[y/N]").enter("y").wait_for("exit 0");
    assert_eq!(world.json("ps"), json!([]));
}

#[test]
#[ignore = "needs tmux: run `make test-peers`"]
fn an_answer_flows_on_above_a_draft_and_lines_typed_ahead_all_arrive() {
    let (world, _) = World::mounted();
    let (gate, long) = (Gate::default(), "wide 漢字 words ".repeat(20));
    world.model.script([Reply::text(&format!("Some {long}end.")).held_by(&gate)]);
    let terminal = Terminal::open(&world, "chat");
    terminal.wait_for("Chatting").enter("first").wait_for("Some").paste("a draft").wait_for("> a draft");
    gate.open();
    let screen = terminal.wait_for("end.\n\n> a draft").screen();
    assert_has(screen.replace(['\n', ' '], ""), &format!(">firstSome{}end.", long.replace(' ', "")));

    terminal.enter("\rtwo\rthree");
    eventually(|| {
        let history = world.history("");
        let has_all = ["a draft", "two", "three"].iter().all(|line| history.contains(&json!(line)));
        has_all.then_some(()).ok_or_else(|| format!("{history:?}\n{}", terminal.screen()))
    });
}
