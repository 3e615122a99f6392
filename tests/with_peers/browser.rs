//! The pages, in Chromium.

use crate::support::{browser::Browser, *};

#[test]
#[ignore = "needs Chromium: run `make test-peers`"]
fn the_page_follows_a_session_through_an_edit_and_a_kill() {
    let (world, api) = World::mounted();
    let browser = Browser::open(&world, &api.url);
    browser.wait_for("#sessions-note", "No sessions yet").screenshot("empty");
    let gate = Gate::default();
    let save = Reply::call("store__notes__set", json!({"value": {"slug": "milk", "status": "todo"}})).thinking();
    world.model.script([save, Reply::text("Saved **milk** as a to-do.").held_by(&gate)]);
    let terminal = world.spawn("chat 'Remind me to buy milk'");
    terminal.wait_for("Saved ");
    drop(terminal);

    let id = world.latest_session();
    browser
        .click(&format!("#sessions a[data-session='{id}']"))
        .wait_for(".draft", "Saved")
        .wait_for(".tool", "store__notes__set");
    browser.screenshot("mid-answer");
    gate.open();
    browser.wait_for(".message.assistant strong", "milk");

    world.edit("notes/agents/default/AGENT.md", "Speak like a pirate.");
    world.model.script([Reply::text("Arr, never finished").held_by(&Gate::default())]);
    browser.say("And bread").wait_for(".draft", "Arr,");
    assert_has(world.model.last().system, "Speak like a pirate.");
    world.kill_daemon();
    wait_until("the page to notice", || {
        !browser.text("#connection").is_empty()
            && browser.eval("return document.querySelector('#connection').hidden") == false
    });
    browser.screenshot("daemon-gone");

    world.ok("daemon start");
    wait_until("the interruption", || !browser.text(".turn-end[data-reason=interrupted]").is_empty());
    browser.say("Carry on").wait_for(".message.assistant", "echo: And bread");
    assert_eq!(
        browser.text(".message.user").split_whitespace().collect::<Vec<_>>().join(" "),
        "Remind me to buy milk And bread Carry on"
    );
    assert_eq!(world.history(&id).len(), 6);
    browser.screenshot("carried-on");

    world.write("notes/amodal.json", "{\n,");
    browser.wait_for("#banner", "amodal.json:2").screenshot("bad-edit");
    browser.go(text(&world.json("daemon status")["url"]));
    browser.wait_for("table.list", "Remind me to buy milk").screenshot("console");
    browser.click("a[href*='#s=']").wait_for("#transcript", "Carry on");
    assert_eq!(browser.faults(), [Value::Null; 0]);
}

#[test]
#[ignore = "needs Chromium: run `make test-peers`"]
fn the_page_says_what_to_set_stops_a_turn_and_runs_nothing_that_a_model_writes() {
    let world = World::new();
    let api = world.dev("notes");
    let browser = Browser::open(&world, &api.url);
    browser
        .wait_for("#banner", "roost model set")
        .say("hello")
        .wait_for("#composer-error", "GEMINI_API_KEY")
        .screenshot("no-model");

    world.edit("notes/.env", world.model_variables(Protocol::Chat));
    let hostile = format!(
        "<img src=x onerror=\"window.owned=1\"> ![leak]({}/leak) [x](javascript:window.owned=1)",
        world.model.url()
    );
    world.model.script([Reply::text(&hostile), Reply::text("Never ends").held_by(&Gate::default())]);
    browser.say("").wait_for(".message.assistant a", "leak");
    assert_eq!(
        browser.eval("return [window.owned, document.querySelectorAll('#transcript img, a[href^=javascript]').length]"),
        json!([null, 0])
    );

    browser.say("more").wait_for(".draft", "Never").click("#stop").wait_for(".message.assistant.partial", "Never");
    assert_eq!(browser.faults(), [Value::Null; 0]);
}

#[test]
#[ignore = "needs Chromium: run `make test-peers`"]
fn another_origins_page_is_refused_until_it_is_admitted() {
    let (world, api) = World::mounted();
    let elsewhere = format!("http://127.0.0.1:{}", world.model.port);
    let browser = Browser::open(&world, &format!("{elsewhere}/page"));
    let post = format!(
        "return fetch('{}/chat/sync', {{method: 'POST', body: '{{\"message\":\"hi\"}}'}}).then(r => r.status, () => 'blocked')",
        api.url
    );
    assert_eq!((browser.eval(&post), world.model.answered()), (json!("blocked"), 0));
    world.dev(&format!("notes --allow-origin {elsewhere}"));
    assert_eq!(browser.eval(&post), 200);
}
