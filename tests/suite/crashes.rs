//! Killing the daemon under a mixed load, and running that load for long.

use std::{
    fs,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use crate::support::{load::*, *};

/// SplitMix64.
fn draws(mut state: u64) -> impl FnMut(u64) -> u64 {
    move |below| {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % below
    }
}

fn kill_after(mut daemon: Running, micros: u64) {
    // This waits for nothing: it picks the moment.
    std::thread::sleep(Duration::from_micros(micros));
    daemon.signal(Signal::KILL);
    daemon.finish();
}

#[test]
fn kills_at_random_moments_lose_nothing_acknowledged_and_run_nothing_twice() {
    let (kills, seed, load) = (setting("ROOST_KILLS", 10), setting("ROOST_SEED", 1), Load::new());
    let (mut draw, mut all, mut daemon) = (draws(seed), Vec::new(), load.start(""));
    for kill in 0..kills {
        let until = load.begun() + 8 + draw(40);
        load.during(|| {
            wait_until("the load is under way", || load.begun() >= until);
            kill_after(daemon, draw(20_000));
        });
        if draw(4) == 0 {
            kill_after(load.spawn(""), draw(150_000));
        }
        wait_until("its children have gone", || load.upstream.state().running == 0);
        daemon = load.start("");
        let promises = std::mem::take(&mut *load.promises.lock().unwrap());
        assert_eq!(load.faults(&promises, true), [""; 0], "after kill {kill} of the seed {seed}");
        all.extend(promises);
    }
    // Only the latest invocations are kept.
    all.retain(|promise| promise.work != Work::Tool);
    assert_eq!(load.faults(&all, false), [""; 0]);
    assert_has(load.world.ok("doctor"), "whole");
    let count = |work| all.iter().filter(|promise| promise.work == work).count();
    let counts = [Work::Turn, Work::Message, Work::Row, Work::Approval].map(count);
    let refreshes = load.upstream.state().refreshes;
    println!("{kills} kills: {counts:?} turns, messages, rows and approvals; {refreshes} refreshes");
    assert!(counts.iter().all(|count| *count > 0));
}

#[test]
fn the_harness_notices_what_was_acknowledged_before_it_was_written() {
    let load = Load::new();
    drop(load.start(""));
    let before = load.world.files("home/store");
    let daemon = load.start("");
    Load::ALL.into_iter().for_each(|work| load.attempt(work).unwrap());
    kill_after(daemon, 0);
    // The disk is as a daemon that writes later would have left it.
    fs::remove_dir_all(load.world.path("home/store")).unwrap();
    before.iter().for_each(|(path, bytes)| load.world.write(path.to_str().unwrap(), bytes));
    let (_daemon, promises) = (load.start(""), load.promises.lock().unwrap().clone());
    let lost: Vec<_> =
        load.faults(&promises, false).iter().map(|fault| fault.split(' ').nth(1).unwrap().to_owned()).collect();
    assert_eq!(lost, ["Turn", "Message", "Row", "Tool", "Approval"]);
}

#[test]
#[cfg(target_os = "linux")]
fn under_a_long_load_memory_descriptors_threads_and_children_stay_flat() {
    let (span, load) = (Duration::from_secs(setting("ROOST_LOAD_SECONDS", 8)), Load::new());
    let daemon = load.start("");
    load.world.ok("retention set sessions --max-count 200");
    let proc = format!("/proc/{}", daemon.pid());
    let sample = || {
        let status = fs::read_to_string(format!("{proc}/status")).unwrap();
        assert!(status.contains("RssAnon:"), "the daemon has ended: {}{}", daemon.stderr(), load.last_logged());
        let field =
            |name| status.split(name).nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap();
        let tasks = fs::read_dir(format!("{proc}/task")).unwrap().flatten();
        let children = tasks.map(|task| {
            fs::read_to_string(task.path().join("children")).unwrap_or_default().split_whitespace().count()
        });
        let files = walkdir::WalkDir::new(load.world.path("home"))
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.metadata().ok());
        let descriptors = fs::read_dir(format!("{proc}/fd")).unwrap().count() as u64;
        [
            field("RssAnon:") >> 10,
            descriptors,
            field("Threads:"),
            children.sum::<usize>() as u64,
            files.map(|file| file.len()).sum::<u64>() >> 20,
        ]
    };
    let quarters = [(); 4].map(|()| {
        let (began, mut figures) = (Instant::now(), [0; 5]);
        load.during(|| {
            while let Some(left) = (span / 4).checked_sub(began.elapsed()) {
                std::thread::sleep(left.min(Duration::from_secs(1)));
                load.forget();
            }
            figures = sample();
        });
        println!(
            "{figures:?} MiB of memory, descriptors, threads, children and MiB on disk after {} operations",
            load.begun()
        );
        figures
    });
    let ([memory, descriptors, threads, children, _], last) = (quarters[1], quarters[3]);
    assert!(
        last[0] <= memory + 32 && last[1] <= descriptors + 20 && last[2] <= threads + 20 && last[3] <= children + 2,
        "they have grown from {:?} to {last:?}",
        quarters[1]
    );
}
