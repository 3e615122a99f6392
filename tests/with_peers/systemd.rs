//! The units and the daemon's side of systemd's protocols, against systemd's own tools.

use std::{fs, os::unix::net::UnixDatagram, time::Duration};

use rustix::process::Signal;

use crate::support::*;

#[test]
#[ignore = "needs systemd's tools: run `make test-peers`"]
fn systemd_accepts_the_units_whatever_the_paths_hold() {
    let mut world = World::new();
    fs::create_dir_all(world.path("odd %h $dir")).unwrap();
    let installed =
        [("roost", ROOST), ("roostd", ROOSTD)].map(|(name, built)| (world.path(&format!("odd %h $dir/{name}")), built));
    installed
        .iter()
        .for_each(|(path, built)| assert!(world.program("cp", built).arg(path).status().unwrap().success()));
    world.set("PATH", "/opt/a \"b\" 100%:/usr/bin:/bin");
    world.set("XDG_RUNTIME_DIR", world.root.clone().display());
    for (home, count) in [("my %n home".to_owned(), 2), ("long/".repeat(30), 1)] {
        for form in ["--user", "--system"] {
            let arguments = format!("service install --write-to units {}", form.replace("--user", ""));
            let written =
                world.program(&installed[0].0, &arguments).env("ROOST_HOME", world.path(&home)).output().unwrap();
            let files = String::from_utf8(written.stdout).unwrap();
            assert_eq!(files.lines().count(), count);
            let mut verify =
                Running::start(&mut world.program("systemd-analyze", &format!("verify {form} --man=no {files}")));
            assert_eq!((verify.finish(), verify.stderr()), (Some(0), String::new()));
        }
    }
}

#[test]
#[ignore = "needs systemd's tools: run `make test-peers`"]
fn the_daemon_takes_an_activated_socket_reports_ready_and_feeds_the_watchdog() {
    let (world, _) = World::mounted();
    world.ok("daemon stop");
    let manager = UnixDatagram::bind(world.path("notify")).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let reports = std::iter::repeat_with(|| {
        let mut report = [0; 256];
        let length = manager.recv(&mut report).unwrap();
        String::from_utf8_lossy(&report[..length]).trim().to_owned()
    });

    let socket = world.path("home/roostd.sock");
    let variables = format!("-E ROOST_HOME -E NOTIFY_SOCKET={} -E WATCHDOG_USEC=60000", world.path("notify").display());
    let command = format!("sh -c 'WATCHDOG_PID=$$ exec {ROOSTD} --console-port 0'");
    let mut activator = Running::start(
        &mut world.program("systemd-socket-activate", &format!("-l {} {variables} {command}", socket.display())),
    );
    activator.wait_for("Listening on");
    assert_eq!(world.daemon_pid(), None, "asking after it does not start it");
    assert_eq!(world.ok("chat hello"), "echo: hello\n");
    assert_eq!(world.daemon_pid(), Some(activator.pid()));
    assert_eq!(reports.take(3).collect::<Vec<_>>(), ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);

    activator.signal(Signal::TERM);
    assert!(reports.take(10_000).any(|report| report == "STOPPING=1"));
    assert_eq!(activator.finish(), Some(0));
    assert!(socket.exists(), "the socket is systemd's");
}
