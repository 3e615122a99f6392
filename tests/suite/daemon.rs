//! The daemon's life: one instance, starting, and draining.

use std::{net::TcpListener, os::unix::fs::PermissionsExt};

use rustix::process::Signal;

use crate::support::*;

#[test]
fn status_starts_nothing_and_any_other_command_does() {
    let world = World::new();
    assert_eq!(
        world.fails("daemon status"),
        "error: the daemon is not running\nhint: start it with `roost daemon start`\n"
    );
    assert!(!world.path("home").exists());
    assert_eq!(world.json("ps"), json!([]));
    let status = world.json("daemon status");
    assert_eq!(status["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(text(&status["socket"]), world.path("home/roostd.sock").to_str().unwrap());
    assert_eq!(world.json("console --no-open")["url"], status["url"]);

    assert_ne!(world.json("daemon restart")["pid"], status["pid"]);
    assert_eq!(world.ok("daemon stop"), "The daemon has stopped\n");
    assert_eq!(world.ok("daemon stop"), "The daemon was not running\n");
    assert!(!world.path("home/roostd.sock").exists());
}

#[test]
fn ten_racing_commands_after_a_kill_get_one_daemon() {
    let world = World::new();
    world.ok("daemon start");
    world.kill_daemon();
    assert!(world.path("home/roostd.sock").exists(), "the stale socket is there");
    let racers: Vec<_> = (0..10).map(|_| world.spawn("daemon start --json")).collect();
    let pids = racers.into_iter().map(|mut racer| {
        assert_eq!(racer.finish(), Some(0), "{}", racer.stderr());
        serde_json::from_str::<Value>(&racer.stdout()).unwrap()["pid"].as_u64()
    });
    assert_eq!(pids.collect::<Vec<_>>(), [world.daemon_pid().map(u64::from); 10]);
    assert_eq!(world.ok("logs --daemon").matches("is ready").count(), 2);
}

#[test]
fn a_second_daemon_or_a_taken_console_port_exits_78() {
    let mut world = World::new();
    world.ok("daemon start");
    let mut second = Running::start(&mut world.program(ROOSTD, ""));
    assert_eq!(second.finish(), Some(78));
    assert_has(second.stderr(), "already");
    world.ok("daemon stop");

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let said = world.set("ROOST_CONSOLE_PORT", port).fails("ps");
    assert_has(&said, "78");
    assert_has(&said, &format!("port {port} is taken"));
}

#[test]
fn a_home_works_however_long_its_path() {
    let mut world = World::new();
    let home = world.path(&"long-directory-name/".repeat(12));
    world.set("ROOST_HOME", home.display());
    world.dev("notes");
    assert_eq!(world.json("ps")[0]["state"], "running");
    assert!(home.join("roostd.sock").exists());
}

#[test]
fn without_roost_home_files_are_private_and_under_xdg() {
    let mut world = World::new();
    world.env.remove("ROOST_HOME");
    world.write("notes/.env", world.model_variables(Protocol::Chat));
    world.dev("notes");
    world.ok("chat hello");
    assert!(world.path("user/.config/roost/vault.key").exists());
    for dir in ["user/.config/roost", "user/.local/state/roost"] {
        for entry in walkdir::WalkDir::new(world.path(dir)).into_iter().flatten() {
            let mode = entry.metadata().unwrap().permissions().mode() & 0o777;
            assert_eq!(mode, if entry.file_type().is_dir() { 0o700 } else { 0o600 }, "{}", entry.path().display());
        }
    }
}

#[test]
fn the_daemon_keeps_no_pipe_of_the_shell_that_started_it() {
    let world = World::new();
    let mut shell = Running::start(&mut world.program("sh", &format!("-c '{ROOST} daemon start 7>&1 | cat'")));
    assert_eq!(shell.finish(), Some(0));
    assert!(world.daemon_pid().is_some());
}

#[test]
fn sigterm_lets_a_turn_finish_and_takes_no_new_one() {
    let (world, _) = World::mounted();
    let gate = Gate::default();
    world.model.script([Reply::text("Almost done.").held_by(&gate)]);
    let mut chat = world.spawn("chat hello");
    chat.wait_for("Almost ");
    signal(world.daemon_pid().unwrap(), Signal::TERM);
    wait_for_text("stopping once", || world.ok("logs"));
    assert_has(world.fails("chat more"), "takes no new messages");
    gate.open();
    assert_eq!((chat.finish(), chat.stdout().as_str()), (Some(0), "Almost done.\n"));
    world.wait_for_daemon_to_go();
    assert_eq!(world.json("ps")[0]["state"], "running");
}

#[test]
fn a_turn_that_outlasts_the_drain_is_interrupted_with_its_text_kept() {
    let mut world = World::new();
    world.set("ROOST_DRAIN_TIMEOUT", "50ms");
    world.write("notes/.env", world.model_variables(Protocol::Chat));
    world.dev("notes");
    world.model.script([Reply::text("Never done.").held_by(&Gate::default())]);
    let mut chat = world.spawn("chat hello");
    chat.wait_for("Never ");
    world.ok("daemon stop");
    assert_eq!(chat.finish(), Some(1));
    assert_has(chat.stderr(), "interrupted");
    let shown = world.json("sessions show");
    assert_eq!((&shown["state"], &shown["messages"][1]["text"]), (&json!("interrupted"), &json!("Never ")));
    assert_eq!(shown["messages"][1]["partial"], true);
}

#[test]
fn doctor_says_how_to_mend_the_common_problems() {
    let (mut world, taken) = (World::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    world.set("ROOST_CONSOLE_PORT", taken.local_addr().unwrap().port());
    assert_has(world.run("doctor").stdout, "is taken");
    world.set("ROOST_CONSOLE_PORT", 0).dev("notes");
    world.script("roost", "true");
    let ran = world.run("doctor");
    assert_eq!(ran.code, 1);
    for wanted in ["another roost is first on PATH", "mount notes:", "`roost model set`", "store: whole"] {
        assert_has(&ran.stdout, wanted);
    }
}

#[test]
fn doctor_does_not_call_a_store_with_a_damaged_log_whole() {
    let (world, _) = World::mounted();
    let session = world.session("first");
    let log = world.log_of(&session).display().to_string();
    world.ok("daemon stop");
    world.write(&log, world.read(&log).replacen("first", "worst", 1));
    let said = world.run("doctor").stdout;
    assert_has(&said, &format!("{session}.log fails its check"));
    assert_lacks(said, "store: whole");
}
