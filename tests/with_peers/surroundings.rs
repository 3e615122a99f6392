//! The daemon under a trace of its system calls, on a small disk, and with a clock that jumps.
#![cfg(target_os = "linux")]

use std::{collections::HashMap, fs};

use crate::support::{load::*, *};

/// Each call on one line, in the order that they returned.
fn calls_in(trace: &str) -> Vec<String> {
    let mut begun = HashMap::new();
    let mut whole = |line| {
        let (thread, call) = str::split_once(line, ' ')?;
        match call.trim().strip_suffix("<unfinished ...>") {
            Some(start) => begun.insert(thread, start).and(None),
            None => Some(format!("{}{}", begun.remove(thread).unwrap_or_default(), call.trim())),
        }
    };
    trace.lines().filter_map(&mut whole).collect()
}

fn file_of(call: &str) -> &str {
    call.split(['<', '>']).nth(1).unwrap_or_default()
}

/// Whether one of the calls syncs the file of the first.
fn is_synced(calls: &[String]) -> bool {
    calls.iter().any(|call| call.contains("sync(") && file_of(call) == file_of(&calls[0]) && call.ends_with("= 0"))
}

#[test]
#[ignore = "needs strace: run `make test-peers`"]
fn a_sync_of_the_file_comes_between_each_write_and_its_acknowledgement() {
    let load = Load::new();
    let calls = "write,writev,pwrite64,sendto,sendmsg,recvfrom,fsync,fdatasync";
    let mut daemon = load.start(&format!("strace -f -qq -y -s 20000 -e trace={calls} -o trace"));
    load.upstream.state().tokens = Some(Vec::new());
    Load::ALL.into_iter().for_each(|work| load.attempt(work).unwrap());
    load.world.ok("daemon stop");
    daemon.finish();
    let (calls, promises) = (calls_in(&load.world.read("trace")), load.promises.lock().unwrap().clone());
    let mark = |work| promises.iter().find(|promise| promise.work == work).unwrap().mark.as_str();
    let (ok, echo) = ("HTTP/1.1 20", format!("echo: {}", mark(Work::Turn)));
    // What has come in, where it is written and how it reads there, and what then goes out. A log's line may be
    // synced in the redo file, beside the log's name.
    for (received, place, written, sent) in [
        (mark(Work::Turn), "logs/sessions", echo.as_str(), ok),
        (mark(Work::Message), "logs/sessions", mark(Work::Message), ok),
        (mark(Work::Row), "store/REDO", mark(Work::Row), ok),
        (mark(Work::Tool), "logs/sessions", mark(Work::Tool), &format!("GET /{}", mark(Work::Tool))),
        ("/approve HTTP", "store/REDO", "approved", ok),
        ("refresh-token-2", "store/blobs/vault", "", "Bearer access-token-2"),
    ] {
        let rest = &calls
            [calls.iter().position(|call| call.starts_with("recvfrom") && call.contains(received)).expect(received)..];
        let is_sent = |call: &String| !call.starts_with("recvfrom") && call.contains("<socket:") && call.contains(sent);
        let before = &rest[..rest.iter().position(is_sent).expect(sent)];
        let is_it = |call: &String| call.contains("write") && call.contains(place) && call.contains(written);
        assert!((0..before.len()).any(|at| is_it(&before[at]) && is_synced(&before[at..])), "{received}");
    }
    let is_to_log = |call: &String| call.starts_with("pwrite") && file_of(call).ends_with(".log");
    let to_logs: Vec<_> = (0..calls.len()).filter(|at| is_to_log(&calls[*at])).collect();
    assert!(!to_logs.is_empty() && to_logs.into_iter().all(|at| is_synced(&calls[at..])), "a log is never synced");
}

/// Runs the daemon in a mount namespace of its own, after a script.
fn daemon_after(world: &World, script: &str) -> Running {
    let as_root = if rustix::process::geteuid().is_root() { "" } else { "--map-current-user --keep-caps" };
    Running::start(
        world
            .program("unshare", &format!("{as_root} --mount sh -ec"))
            .arg(format!("{script}; exec {ROOSTD} --console-port 0")),
    )
}

#[test]
#[ignore = "needs user namespaces: run `make test-peers`"]
fn on_a_full_disk_writes_fail_reads_go_on_and_deleting_makes_room() {
    let world = World::new();
    world.write("notes/.env", world.model_variables(Protocol::Chat));
    world.write("home/store/.keep", "");
    let daemon = daemon_after(&world, "mount -t tmpfs -o size=40m disk home/store");
    wait_until("the daemon is ready", || world.daemon_pid().is_some());
    let (api, filler) =
        (world.dev("notes"), format!("/proc/{}/root{}", daemon.pid(), world.path("home/store/filler").display()));
    let large = api.ok("POST /chat/sync", json!({"message": "x".repeat(4 << 20)}))["session_id"].take();
    let session = world.session("before");
    for makes_room in [format!("sessions rm {}", text(&large)), String::new()] {
        assert!(fs::write(format!("{filler}{}", makes_room.len()), vec![1; 40 << 20]).is_err());
        assert_has(world.fails(&format!("chat --session {session} refused")), "is full; free some space");
        assert_has(api.send("POST /api/stores/notes", json!({"slug": "refused"})).1.to_string(), "is full");
        assert_lacks(format!("{:?}", world.history(&session)), "refused");
        assert_has(world.run("doctor").stdout, "problem  disk");
        match makes_room.is_empty() {
            true => fs::remove_file(format!("{filler}0")).unwrap(),
            false => _ = world.ok(&makes_room),
        }
        assert_eq!(world.ok(&format!("chat --session {session} after")), "echo: after\n");
    }
    assert_eq!((world.history(&session).len(), &api.get("/api/stores/notes")["total"]), (6, &json!(0)));
}

#[test]
#[ignore = "needs user namespaces: run `make test-peers`"]
fn a_read_only_home_is_named_and_left_as_it_is() {
    let (world, _) = World::mounted();
    let session = world.session("before");
    world.ok("daemon stop");
    let before = world.files("home/store");
    let mut daemon = daemon_after(&world, "mount --bind -o ro home home");
    assert_eq!(daemon.finish(), Some(1));
    assert_has(daemon.stderr(), &format!("{}: Read-only file system", world.path("home/roostd.lock").display()));
    let _daemon = daemon_after(&world, "mount --bind -o ro home/store home/store");
    wait_until("the daemon answers", || world.daemon_pid().is_some());
    assert_has(world.fails("chat hi"), "Read-only file system");
    world.ok("daemon stop");
    assert_eq!((world.files("home/store") == before, world.latest_session()), (true, session));
}

#[test]
#[ignore = "needs faketime: run `make test-peers`"]
fn a_clock_that_jumps_either_way_loses_nothing_and_stops_nothing() {
    let load = Load::new();
    let set = |offset: &str| {
        load.world.write("unsaved-clock", offset);
        fs::rename(load.world.path("unsaved-clock"), load.world.path("clock")).unwrap();
    };
    set("+0");
    let clock = format!("FAKETIME_TIMESTAMP_FILE={} FAKETIME_NO_CACHE=1", load.world.path("clock").display());
    let _daemon = load.start(&format!("{clock} faketime -m --exclude-monotonic -f +0 env -u FAKETIME"));
    for offset in ["+0", "-400d", "+20d", "+0"] {
        set(offset);
        Load::ALL.into_iter().for_each(|work| load.attempt(work).unwrap());
    }
    let mut promises = load.promises.lock().unwrap().clone();
    let days: std::collections::BTreeSet<_> =
        column(&load.world.json("sessions list"), "created_at").iter().map(|at| text(at)[..10].to_owned()).collect();
    assert!(days.len() >= 3, "the clock has jumped: {days:?}");
    // Requests for approval expire, and are then deleted.
    promises.retain(|promise| promise.work != Work::Approval);
    assert_eq!(load.faults(&promises, true), [""; 0]);
}
