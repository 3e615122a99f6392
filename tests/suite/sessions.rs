//! `chat`, `attach` and `sessions`.

use rustix::process::Signal;

use crate::support::{Part::*, *};

#[test]
fn a_message_comes_from_words_a_pipe_or_both() {
    let (world, _) = World::mounted();
    assert_eq!(world.ok("chat two words"), "echo: two words\n");
    assert_eq!(world.piped("chat", "\u{feff}piped\r\nlines\r\n").stdout, "echo: piped\nlines\n");
    assert_eq!(world.piped("chat sum up -", "the text\n").stdout, "echo: sum up\n\nthe text\n");
    assert_has(world.piped("chat -", " \n").stderr, "the message is empty");
    assert_has(world.piped("chat -", b"caf\xe9").stderr, "not UTF-8");
    assert_has(world.piped("chat -", vec![b'x'; 33 << 20]).stderr, "32 MiB");
    assert_eq!(world.piped("chat -", vec![b'x'; 6 << 20]).code, 0);
    assert_eq!(text(&world.history("")[0]).len(), 6 << 20);
}

#[test]
fn an_unknown_session_is_an_error_and_a_prefix_will_do() {
    let (world, _) = World::mounted();
    assert_has(world.fails("chat --continue hello"), "has no sessions");
    let id = world.session("hello");
    for command in [
        "chat hi --session",
        "attach",
        "sessions show",
        "sessions cancel",
        "sessions fork",
        "sessions export",
        "sessions rm",
    ] {
        assert_eq!(
            world.fails(&format!("{command} nope")),
            "error: there is no session `nope`\nhint: list them with `roost sessions list`\n"
        );
    }
    assert_has(world.fails("sessions rm ''"), "there is no session");
    assert_eq!(world.json(&format!("chat --session {} more", &id[..4]))["session_id"], id);
}

#[test]
fn show_can_start_at_one_of_the_latest_messages() {
    let (world, _) = World::mounted();
    ["chat one", "chat -c two", "chat -c three"].iter().for_each(|command| _ = world.ok(command));
    assert_eq!(world.ok("sessions show --last 1"), "> three\necho: three\n\n");
    let texts = |count| column(&world.json(&format!("sessions show -n {count}"))["messages"], "text");
    assert_eq!(texts(2), ["two", "echo: two", "three", "echo: three"]);
    assert_eq!(texts(9).len(), 6);
}

#[test]
fn a_reader_that_resumes_gets_the_rest_once_and_in_order() {
    let (world, _) = World::mounted();
    let gate = Gate::default();
    world.model.script([Reply::call("store__notes__list", json!({})), Reply::text("All done.").held_by(&gate)]);
    let chat = world.spawn("chat hello");
    chat.wait_for("All ");
    let mut resumed = world.spawn("attach --json --after 2 --until-idle");
    resumed.wait_for("caught_up");
    gate.open();
    assert_eq!(resumed.finish(), Some(0));
    let events = json_lines(&resumed.stdout());
    let numbered: Vec<_> = column(&events, "seq").into_iter().filter(|seq| !seq.is_null()).collect();
    assert_eq!(numbered, [3, 4, 5, 6]);
    let deltas = events.as_array().unwrap().iter().filter(|event| event["type"] == "delta");
    assert_eq!(deltas.map(|delta| text(&delta["text"])).collect::<String>(), "All done.");
    assert_has(world.fails("attach --after 99"), "has no event 99; its last is 6");
}

#[test]
fn ctrl_c_and_cancel_end_the_turn_and_the_session_goes_on() {
    let (world, _) = World::mounted();
    for by_signal in [true, false] {
        world.model.script([Reply::text("Never ends").held_by(&Gate::default())]);
        let mut chat = world.spawn("chat hello");
        chat.wait_for("Never ");
        if by_signal {
            chat.signal(Signal::INT);
        } else {
            assert_eq!(world.json("sessions cancel")["cancelled"], true);
        }
        assert_eq!(chat.finish(), Some(1));
        assert_has(chat.stderr(), "the turn was cancelled");
        assert_eq!(world.json("sessions cancel")["cancelled"], false);
        world.ok("chat --continue more");
        assert_eq!(world.model.last().parts, [User("hello".into()), Said("Never ".into()), User("more".into())]);
    }
}

#[test]
fn a_message_sent_during_a_turn_joins_at_the_next_step_or_starts_the_next_turn() {
    let (world, _) = World::mounted();
    let (step, last) = (Gate::default(), Gate::default());
    world.model.script([
        Reply::text("Looking now.").and_call("store__notes__list", json!({})).held_by(&step),
        Reply::text("Both done.").held_by(&last),
    ]);
    let mut first = world.spawn("chat first");
    first.wait_for("Looking ");
    let mut second = world.spawn("chat --continue second");
    wait_until("the second message", || world.history("").len() == 2);
    step.open();
    second.wait_for("Both ");
    assert!(matches!(&world.model.last().parts[..], [.., Result(_), User(text)] if text == "second"));

    let mut third = world.spawn("chat --continue third");
    wait_until("the third message", || world.history("").len() == 4);
    last.open();
    assert_eq!([first.finish(), second.finish(), third.finish()], [Some(0); 3]);
    assert_eq!(
        [first.stdout(), second.stdout(), third.stdout()],
        ["Looking now.\nBoth done.\n", "Both done.\n", "echo: third\n"]
    );
}

#[test]
fn many_senders_to_one_session_are_each_stored_and_answered_once() {
    let (world, api) = World::mounted();
    let id = world.session("start");
    std::thread::scope(|scope| {
        for number in 0..20 {
            let (api, id) = (&api, &id);
            scope.spawn(move || {
                assert_eq!(
                    api.ok("POST /chat/sync", json!({"session_id": id, "message": format!("<{number}>")}))["reason"],
                    "model_stop"
                )
            });
        }
    });
    let given: String = world
        .model
        .last()
        .parts
        .iter()
        .filter_map(|part| if let User(text) = part { Some(text.as_str()) } else { None })
        .collect();
    assert!((0..20).all(|number| given.matches(&format!("<{number}>")).count() == 1), "{given}");
}

#[test]
fn a_fork_goes_its_own_way() {
    let (world, _) = World::mounted();
    world.model.script([Reply::call("store__notes__list", json!({})), Reply::text("None.")]);
    let id = world.session("list");
    let fork = world.ok(&format!("sessions fork {id}"));
    world.ok(&format!("chat --session {fork} other"));
    assert_eq!((world.history(&id).len(), world.history(&fork).len()), (3, 5));

    let mid_call = world.ok(&format!("sessions fork {id} --at 3"));
    world.ok(&format!("chat --session {mid_call} on"));
    assert!(matches!(&world.model.last().parts[2], Result(text) if text.contains("was not run again")));
    assert_has(world.fails(&format!("sessions fork {id} --at 0")), "has events 1 to 6");
}

#[test]
fn search_show_and_export() {
    let (world, _) = World::mounted();
    let id = world.session("Buy ÖL and bread");
    world.session("Sell bread");
    let hits = world.json("sessions search bread öl");
    assert_eq!((column(&hits, "excerpt"), &hits[0]["session"]["id"]), (vec![json!("Buy ÖL and bread")], &json!(id)));
    assert_eq!(world.json("sessions search bread").as_array().unwrap().len(), 2);
    assert_eq!(world.ok(&format!("sessions show {id}")), "> Buy ÖL and bread\necho: Buy ÖL and bread\n\n");
    assert_has(world.ok(&format!("sessions export {id}")), "## User\n\nBuy ÖL and bread\n\n## Assistant\n\necho: Buy");
    assert_eq!(
        column(&json_lines(&world.ok("sessions export --json")), "type"),
        ["user", "turn_started", "assistant", "turn_ended"]
    );
}

#[test]
fn a_title_cannot_steer_the_terminal() {
    let (world, _) = World::mounted();
    world.piped("chat -", "a\x1b]0;owned\x07b");
    assert_has(world.ok("sessions list"), "a\u{fffd}]0;owned\u{fffd}b");
}

#[test]
fn pruning_frees_space_and_spares_running_turns() {
    let (world, _) = World::mounted();
    world.model.script([Reply::text("Still going").held_by(&Gate::default())]);
    let chat = world.spawn("chat busy");
    chat.wait_for("Still ");
    let (busy, old, new) = (world.latest_session(), world.session("old"), world.session("new"));
    assert_has(world.fails(&format!("sessions rm {busy}")), "has a turn running");
    assert_has(world.fails("sessions prune"), "--older-than");
    assert_has(world.fails("sessions prune --older-than 6m"), "minutes or months");
    assert_eq!(world.json("sessions prune --older-than 1h")["removed"], json!([]));
    assert_eq!(world.json("sessions prune --older-than 0s --dry-run")["removed"], json!([new, old]));

    let log = world.log_of(&old);
    assert_eq!(world.json("sessions prune --keep 1")["removed"], json!([old]));
    assert!(!log.exists());
    assert_has(world.fails(&format!("sessions rm {new} nope")), "`nope`");
    assert_eq!(column(&world.json("sessions list"), "id"), [new, busy]);
}

#[test]
fn nothing_is_left_out_without_a_word() {
    let (world, _) = World::mounted();
    assert_has(world.piped("chat sum up", "the text").stderr, "stdin was not sent");
    world.model.script([Reply::text("")]);
    assert_has(world.fails("chat hello"), "gave an empty answer");
    assert_has(world.run("sessions list -n 1").stderr, "-n shows more");
    let mut attached = world.spawn("attach");
    attached.wait_for("empty answer");
    world.ok(&format!("sessions rm {}", world.latest_session()));
    assert_eq!(attached.finish(), Some(1));
    assert_has(attached.stderr(), "has been deleted");
}
