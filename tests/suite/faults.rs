//! A machine that runs out of things, and clients that misbehave.
#![cfg(target_os = "linux")]

use std::{io::Write, net::TcpStream};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::support::{relays::Lossy, *};

/// Returns what lifts it.
pub fn limit(world: &World, what: Resource, most: u64) -> impl FnOnce() + use<> {
    let daemon = Pid::from_raw(world.daemon_pid().unwrap().cast_signed());
    let before = prlimit(daemon, what, Rlimit { current: Some(most), ..getrlimit(what) }).unwrap();
    move || _ = prlimit(daemon, what, before).unwrap()
}

#[test]
fn a_write_that_fails_is_refused_whole_and_later_ones_work() {
    let (world, api) = World::mounted();
    let write = |slug: &str| api.send("POST /api/stores/notes", json!({ "slug": slug }));
    assert_eq!(write("before").0, 201);
    let lift = limit(&world, Resource::Fsize, 100);
    for _ in 0..2 {
        assert_has(write("refused").1.to_string(), "the disk failed");
    }
    assert_eq!(api.get("/api/stores/notes/before")["document"]["key"], "before");
    lift();
    assert_eq!(write("after").0, 201);
    world.kill_daemon();
    assert_eq!(column(&world.json("stores query notes")["documents"], "key"), ["after", "before"]);
}

#[test]
fn a_model_call_is_charged_once_the_store_works_again() {
    let ((world, _), gate) = (World::mounted(), Gate::default());
    let used = || world.json("usage")["output_tokens"].as_u64().unwrap();
    world.model.script([Reply::text("All done."), Reply::text("All done.").held_by(&gate)]);
    world.ok("chat hello");
    let (of_one, mut chat) = (used(), world.spawn("chat hello"));
    chat.wait_for("All ");
    let lift = limit(&world, Resource::Fsize, 100);
    gate.open();
    assert_eq!((chat.finish(), used()), (Some(1), of_one));
    lift();
    wait_until("it is charged", || used() > of_one);
    assert_eq!(used(), 2 * of_one);
}

#[test]
fn a_charge_that_only_the_log_has_is_booked_once_when_its_session_is_opened() {
    let (world, _) = World::mounted();
    let calls = || ["usage", "usage --by session"].map(|command| world.json(command)["calls"].take());
    world.ok("chat one");
    world.ok("daemon stop");
    let mut before = world.files("home/store");
    before.retain(|path, _| path.extension().is_none_or(|kind| kind != "log"));
    world.ok("chat two --continue");
    world.kill_daemon();
    // The records are as if that turn's commits had been lost.
    std::fs::remove_dir_all(world.path("home/store/records")).unwrap();
    before.iter().for_each(|(path, bytes)| world.write(path.to_str().unwrap(), bytes));
    assert_eq!(calls(), [1, 1]);
    for _ in 0..2 {
        assert_has(world.ok("sessions show"), "two");
        assert_eq!(calls(), [2, 2]);
        world.kill_daemon();
    }
}

#[test]
fn what_was_acknowledged_stays_when_sled_cannot_take_it() {
    let (world, api) = World::mounted();
    let write =
        |slug: usize| api.send("POST /api/stores/notes", json!({"slug": slug.to_string(), "text": "x".repeat(3000)}));
    let total = || world.json("stores query notes")["total"].take();
    // The redo file stays below this, and sled's does not.
    let lift = limit(&world, Resource::Fsize, 400 << 10);
    let acknowledged = (0..2000).take_while(|slug| write(*slug).0 == 201).count();
    assert!((1..2000).contains(&acknowledged), "{acknowledged}");
    wait_for_text("the records are copied afresh", || world.read("home/logs/roostd.log"));
    lift();
    wait_until("writes work again", || write(acknowledged).0 == 201);
    assert_eq!(total(), acknowledged + 1);
    world.kill_daemon();
    assert_eq!(total(), acknowledged + 1);
    (0..=acknowledged).for_each(|slug| _ = api.get(&format!("/api/stores/notes/{slug}")));
}

#[test]
fn without_descriptors_nothing_is_lost_and_all_works_again_once_there_are_some() {
    let (world, api) = World::mounted();
    let session = world.session("before");
    let open = std::fs::read_dir(format!("/proc/{}/fd", world.daemon_pid().unwrap())).unwrap().count() as u64;
    let _lift = limit(&world, Resource::Nofile, open + 10);
    let mut crowd: Vec<_> =
        (0..40).map(|_| TcpStream::connect(api.url.trim_start_matches("http://")).unwrap()).collect();
    wait_for_text("cannot accept a connection", || world.read("home/logs/roostd.log"));
    let body = json!({"message": "during", "session_id": session}).to_string();
    write!(crowd[0], "POST /chat/sync HTTP/1.0\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    let answer = std::io::read_to_string(&crowd[0]).unwrap();
    drop(crowd);
    eventually(|| (world.run("chat -c after").code == 0).then_some(()).ok_or("it does not recover".into()));
    let history = world.history(&session);
    assert!(
        history.starts_with(&[json!("before"), json!("echo: before")])
            && text(history.last().unwrap()).ends_with("after")
    );
    assert!(!answer.contains(" 200 ") || history.contains(&json!("during")), "{answer}");
}

#[test]
fn a_client_that_stops_reading_holds_up_neither_its_turn_nor_a_stop() {
    let (world, api) = World::mounted();
    world.model.script([Reply::text(&format!("{} ", "x".repeat(20_000)).repeat(400))]);
    let (mut stalled, body) =
        (TcpStream::connect(api.url.trim_start_matches("http://")).unwrap(), r#"{"message": "go"}"#);
    write!(stalled, "POST /chat HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    wait_until("the turn ends", || world.json("sessions list")[0]["message_count"] == 2);
    assert_eq!(world.ok("chat hi"), "echo: hi\n");
    world.ok("daemon stop");
}

#[test]
#[cfg(debug_assertions)]
fn a_panic_fails_its_turn_alone_and_the_session_goes_on() {
    let (world, _) = World::mounted();
    let (session, daemon) = (world.session("before"), world.daemon_pid());
    world.ok("env set ROOST_TEST_PANIC=1");
    assert_has(world.fails(&format!("chat --session {session} during")), "roost failed during this turn");
    assert_has(world.ok("logs --daemon"), "a test has asked for this");
    world.ok("env unset ROOST_TEST_PANIC");
    assert_has(world.ok(&format!("chat --session {session} after")), "after");
    assert_eq!(
        (&world.history(&session)[..3], world.daemon_pid()),
        (&[json!("before"), json!("echo: before"), json!("during")][..], daemon)
    );
}

#[test]
fn an_unused_connection_is_closed_without_waiting_for_its_server_to() {
    let world = World::new();
    world.write("notes/.env", world.model_variables(Protocol::Chat));
    let mut url = reqwest::Url::parse(&world.model.url()).unwrap();
    let relay = Lossy::to(url.port().unwrap());
    url.set_port(Some(relay.port)).unwrap();
    world.dev(&format!("notes --base-url {url}"));
    assert_eq!(world.ok("chat hi"), "echo: hi\n");
    wait_until("it is closed", || relay.connections() == 0);
}
