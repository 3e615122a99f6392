//! What survives crashes, damage and a disk that fails.

use std::fs;

use crate::support::*;

#[test]
fn a_kill_after_any_write_leaves_a_session_that_goes_on_and_runs_no_call_again() {
    let (world, _) = World::mounted_on(Protocol::Anthropic);
    let set = |slug| {
        Reply::call("store__notes__set", json!({"value": {"slug": slug}}))
            .and_call("store__notes__list", json!({}))
            .thinking()
    };
    world.model.script([set("a"), set("b"), Reply::text("Done.")]);
    let id = world.session("go");
    let path = world.log_of(&id);
    let whole = fs::read_to_string(&path).unwrap();
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    for kept in 1..lines.len() {
        // After a kill, the start would put back what is cut here.
        world.ok("daemon stop");
        fs::write(&path, [&lines[..kept].concat(), &lines[kept][..30]].concat()).unwrap();
        assert_eq!(world.json(&format!("chat --session {id} on"))["reason"], "completed");
        assert_has(world.ok("sessions show"), "[interrupted: ");
        let was_open = lines[kept].contains("tool_result");
        assert_eq!(
            format!("{:?}", world.model.last().parts).contains("outcome of this call is unknown"),
            was_open,
            "line {kept}"
        );
    }
    assert_eq!(column(&world.json("stores query notes")["documents"], "version"), [1, 1]);
}

#[test]
fn a_queued_message_survives_a_kill_and_goes_with_the_next() {
    let (world, api) = World::mounted();
    world.model.script([Reply::text("Never ends").held_by(&Gate::default())]);
    let id = api.ok("POST /sessions/messages", json!({"message": "first"}))["session_id"].take();
    api.ok("POST /sessions/messages", json!({"message": "queued", "session_id": id}));
    wait_until("the first request", || world.model.answered() == 1);
    world.kill_daemon();
    assert_eq!(world.ok("chat --continue third"), "echo: first\n\nqueued\n\nthird\n");
}

#[test]
fn disk_use_follows_the_text_and_not_the_number_of_chunks() {
    let (world, _) = World::mounted();
    world.model.script([Reply::text(&"a ".repeat(20_000))]);
    let id = world.session("go");
    assert!((40_000..41_000).contains(&fs::metadata(world.log_of(&id)).unwrap().len()));
}

#[test]
fn a_damaged_session_is_reported_and_left_alone_and_others_load() {
    let (world, _) = World::mounted();
    let (damaged, sound) = (world.session("needle one"), world.session("needle two"));
    world.ok("daemon stop");
    let path = world.log_of(&damaged);
    let bytes = fs::read_to_string(&path).unwrap().replacen("needle", "nXedle", 1);
    fs::write(&path, &bytes).unwrap();
    assert_has(world.fails(&format!("chat --session {damaged} more")), "stored data is damaged: line 1");
    assert_eq!(fs::read_to_string(&path).unwrap(), bytes);
    assert_eq!(world.json("sessions search needle")[0]["session"]["id"], sound);
    world.ok(&format!("sessions rm {damaged}"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_that_fails_is_never_acknowledged_and_costs_nothing_else() {
    use rustix::process::Resource;

    use super::faults::limit;

    let (world, api) = World::mounted();
    let padding = "x".repeat(4 << 20);
    let id = api.ok("POST /chat/sync", json!({ "message": padding }))["session_id"].take();

    // This session's log is now the only file that cannot grow by much.
    let lift = limit(&world, Resource::Fsize, fs::metadata(world.log_of(text(&id))).unwrap().len() + 1000);
    assert_has(world.fails(&format!("chat --continue {}", "y".repeat(2000))), "the disk failed");
    assert_eq!(world.json("sessions list")[0]["state"], "idle");
    world.model.script([Reply::text(&"z".repeat(2000))]);
    assert_has(world.fails("chat --continue fits"), "could not be stored: the disk failed");

    lift();
    assert_eq!(world.ok("chat --continue again"), "echo: fits\n\nagain\n");
    world.kill_daemon();
    assert_eq!(world.history(text(&id))[2..], ["fits", "again", "echo: fits\n\nagain"]);
}

#[test]
fn a_newer_store_is_refused_untouched_and_the_daemon_still_answers() {
    let (world, _) = World::mounted();
    let id = world.session("hello");
    world.ok("daemon stop");
    world.write("home/store/FORMAT", "2\n");
    let before = world.files("home/store");
    assert_has(world.fails("ps"), "the store has format 2");
    assert_has(text(&world.json("daemon status")["store_error"]), "upgrade roost");
    assert_eq!(world.files("home/store"), before);
    world.write("home/store/FORMAT", "1\n");
    world.ok("daemon restart");
    assert_eq!(world.latest_session(), id);
}

#[test]
fn a_lost_vault_key_is_never_replaced() {
    let (world, _) = World::mounted();
    world.ok("daemon stop");
    fs::rename(world.path("home/vault.key"), world.path("moved")).unwrap();
    assert_has(world.fails("daemon start"), "vault.key is missing");
    fs::rename(world.path("moved"), world.path("home/vault.key")).unwrap();
    world.ok("daemon restart");
    assert_eq!(world.ok("chat hello"), "echo: hello\n");
}

#[test]
fn json_that_nests_to_the_parsers_limit_can_be_read_back() {
    let (world, _) = World::mounted();
    world.model.script([Reply::default().and_raw_call(
        "store__notes__set",
        &format!("{{\"value\":{{\"slug\":\"a\",\"deep\":{}{}}}}}", "[".repeat(124), "]".repeat(124)),
    )]);
    assert_has(world.run("chat hello").stderr, "a row may nest 64 levels deep");
    world.kill_daemon();
    world.ok("chat --continue more");
}
