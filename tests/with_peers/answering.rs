//! Answering an agent's questions, in Chromium and in tmux.

use crate::support::{browser::Browser, tmux::Terminal, *};

/// `close` asks, and then calls `waive`, which asks too.
fn library() -> (World, Api) {
    let world = World::scripted();
    let asks = json!({"exposure": {"kind": "requires-confirmation"}});
    world.handler("waive", asks, "return { waived: input.fine };");
    let close = "return ctx.callTool('waive', { fine: '<b>F-7</b>' });";
    world.handler("close", json!({"confirm": true, "uses": {"tools": ["waive"]}}), close);
    let options = json!([{"label": "One week", "value": "7"}, {"label": "Two weeks", "value": "14"}]);
    world.model.script([
        Reply::call("close", json!({"account": "sam"})),
        Reply::call("ask_choice", json!({"question": "Hold it how long?", "options": options})),
    ]);
    let api = world.dev("a");
    (world, api)
}

#[test]
#[ignore = "needs Chromium: run `make test-peers`"]
fn the_page_shows_what_each_question_is_about_and_takes_one_answer_for_it() {
    let (world, api) = library();
    let browser = Browser::open(&world, &api.url);
    let open = ".ask:has(fieldset:enabled)";
    browser.say("Close it").wait_for(open, "Run close?").wait_for(open, "sam").screenshot("confirmation");
    assert_eq!(world.run("chat --continue yes").code, 2);
    browser.wait_for(open, "Run waive?").wait_for(open, "<b>F-7</b>").screenshot("inner-confirmation");
    assert_lacks(browser.text(open), "Run close?");
    browser.click(&format!("{open} .confirm-yes")).wait_for(open, "Hold it how long?").screenshot("choice");
    assert_eq!(world.last_result(), json!({"waived": "<b>F-7</b>"}));
    browser.click(&format!("{open} .choice-option:last-child")).wait_for(".message.assistant", "echo: 14");
    assert_eq!((browser.text(open), browser.faults()), (String::new(), Vec::new()));
}

#[test]
#[ignore = "needs tmux: run `make test-peers`"]
fn any_attached_terminal_answers() {
    let (world, _) = library();
    let first = Terminal::open(&world, "chat");
    first.wait_for("Chatting").enter("Close it").wait_for("Run close? Answer yes or no.");
    let second = Terminal::open(&world, "attach");
    second.wait_for("Run close?").enter("yes").wait_for("Run waive?");
    first.wait_for(r#"→ waive {"fine":"<b>F-7</b>"}"#).wait_for("Run waive?").enter("no it was earned");
    second.wait_for("2. Two weeks\n\n>").enter("2");
    first.wait_for("echo: 14");
    assert_has(format!("{:?}", world.model.last().parts), "it was earned");
}

#[test]
#[ignore = "needs tmux: run `make test-peers`"]
fn a_terminal_is_shown_the_end_of_a_long_session_and_a_pipe_all_of_it() {
    let (world, _) = World::mounted();
    world.ok("chat first");
    (2..=21).for_each(|number| _ = world.ok(&format!("chat -c number-{number}")));
    let screen = Terminal::open(&world, "sessions show").wait_for("exit 0").screen();
    assert_has(&screen, "These are your latest 20 messages; -n shows more.");
    assert!(screen.contains("> number-2\n") && !screen.contains("> first"), "{screen}");
    assert_has(world.ok("sessions show"), "> first");
}
