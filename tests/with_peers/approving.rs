//! Deciding on calls in Chromium and in a terminal.

use crate::support::{browser::Browser, tmux::Terminal, *};

fn waiting_call(world: &World, to: &str) -> (Running, String) {
    let running = world.spawn(&format!(
        "{} --wait --info 'Sam asked <b>twice</b>'",
        call("send_mail", json!({"to": to, "n": 9007199254740993u64}))
    ));
    (running, world.pending())
}

#[test]
#[ignore = "needs Chromium: run `make test-peers`"]
fn the_page_shows_requests_live_and_approves_only_after_a_sign_in() {
    let (world, upstream) = World::with_mail();
    let browser = Browser::open(&world, &format!("{}/approvals", world.console().url));
    browser.wait_for("#approvals-empty:not([hidden])", "Nothing is waiting");
    let (mut denied, id) = waiting_call(&world, "kim");
    browser
        .wait_for(".approval", "Sam asked <b>twice</b>")
        .wait_for("pre.arguments", "9007199254740993")
        .screenshot("approval");
    browser.type_into("input.reason", "Not to Kim").click(&format!("[data-id='{id}'] button.deny:enabled"));
    assert_eq!(denied.finish(), Some(1));
    assert_has(denied.stderr(), "Not to Kim");

    let (mut approved, id) = waiting_call(&world, "sam");
    browser.go(text(&world.json("approvals list")[0]["url"]));
    browser
        .click("button.approve:enabled")
        .type_into("#passphrase", "a wrong guess\u{e007}")
        .wait_for("#sign-in-error", "wrong")
        .screenshot("sign-in");
    assert_eq!(upstream.call_count(), 0);
    browser.eval("document.querySelector('#passphrase').value = ''");
    browser.type_into("#passphrase", &format!("{PASSPHRASE}\u{e007}"));
    assert_eq!(approved.finish(), Some(0));
    browser.wait_for(&format!("[data-id='{id}'][data-state=consumed]"), "send_mail");

    let (mut always, id) = waiting_call(&world, "lee");
    browser.click(&format!("[data-id='{id}'] button.always:enabled"));
    assert_eq!(always.finish(), Some(0));
    world.ok(&call("send_mail", json!({"to": "anyone"})));
    assert_eq!(browser.faults(), [Value::Null; 0]);
}

#[test]
#[ignore = "needs Chromium: run `make test-peers`"]
fn a_phone_signs_in_chats_and_approves_its_turns_call() {
    let (world, upstream) = World::with_mail();
    world.write("notes/.env", world.model_variables(Protocol::Chat));
    world.write("notes/agents/default/agent.json", r#"{"mcp": ["mail"]}"#);
    world.dev("notes");
    world.model.script([Reply::call("mail__send_mail", json!({"to": "sam"})), Reply::text("It is sent.")]);
    let browser = Browser::open(&world, world.as_owner("console --listen 127.0.0.1:0").trim());
    browser.type_into("#passphrase", &format!("{PASSPHRASE}\u{e007}")).click("nav a[href='/agents/notes/']");
    browser.say("Write to Sam").wait_for(".tool[data-state=waiting]", "approval").screenshot("waiting");
    let chat = browser.eval("return location.href");
    browser.go(text(&browser.eval("return document.querySelector('.tool[data-state=waiting] a').href")));
    browser.click("button.approve:enabled");
    wait_until("the call", || upstream.call_count() == 1);
    browser.go(text(&chat));
    browser.wait_for(".message.assistant", "It is sent.");
    assert_eq!(browser.faults(), [Value::Null; 0]);
}

#[test]
#[ignore = "needs tmux: run `make test-peers`"]
fn watch_asks_for_the_passphrase_once_and_then_decides_by_key() {
    let (world, upstream) = World::with_mail();
    let terminal = Terminal::open(&world, "approvals watch");
    terminal.wait_for("Owner passphrase").enter(PASSPHRASE).wait_for("Waiting for requests");
    for (to, key, said, code) in
        [("sam", "y", "Approved once", 0), ("kim", "r", "Reason:", 1), ("lee", "a", "Allowed from now on", 0)]
    {
        let (mut running, _) = waiting_call(&world, to);
        terminal.wait_for(&format!("\"to\": \"{to}\""));
        terminal.press_until(key, said);
        if key == "r" {
            terminal.press("C-u").enter("Not to Kim");
        }
        assert_eq!(running.finish(), Some(code));
        assert_eq!(running.stderr().contains("call: Not to Kim"), key == "r");
    }
    terminal.press("q").wait_for("exit 0").wait_for(" icanon ");
    assert_eq!(upstream.call_count(), 2);
}

#[test]
#[ignore = "needs tmux: run `make test-peers`"]
fn the_first_add_asks_for_a_passphrase_and_a_token() {
    let world = World::new();
    let terminal = Terminal::open(&world, "integrations add resend");
    terminal.wait_for("New passphrase").enter(PASSPHRASE).wait_for("The same again").enter(PASSPHRASE);
    terminal.wait_for("Token for resend").enter("re_0123456789").wait_for("resend is connected, with 16 tools");
}
