//! `dev`, `ps`, `start`, `stop`, `rm`, `logs` and `env`.

use std::{net::TcpListener, os::unix::fs::symlink};

use rustix::process::Signal;

use crate::support::*;

#[test]
fn the_banner_gives_the_url_model_route_and_scope() {
    let world = World::new();
    world.write("notes/.env", world.model_variables(Protocol::Anthropic));
    world.script("no-browser", "echo \"$1\" > \"$HOME.opened\"");
    let banner =
        world.ok("dev notes -d --port 0 --scope mission-42 --open --no-gateway --no-traces --no-sync-sessions");
    let url = text(&world.json("ps")[0]["url"]).to_owned();
    for part in [&url, "anthropic/claude-mock", &world.model.url(), "key from ANTHROPIC_API_KEY", "mission-42"] {
        assert_has(&banner, part);
    }
    assert_lacks(banner, KEY);
    wait_for_text(&url, || std::fs::read_to_string(world.path("user.opened")).unwrap_or_default());
    assert_eq!(world.ok("dev notes -d -q --port 0"), "");
    assert_eq!(world.json("ps")[0]["url"], url);
    assert_has(world.run("dev notes -d --port 0 --sync-sessions").stderr, "no traces or sessions go to a hub");
    assert_has(world.fails("dev notes -d --oauth-cloud"), "--oauth-cloud needs an agent at a hub");
}

#[test]
fn mounts_have_their_own_names_data_and_environment() {
    let mut world = World::new();
    world.ok("init elsewhere/notes");
    for dir in ["notes", "elsewhere/notes"] {
        world.write(&format!("{dir}/.env"), world.model_variables(Protocol::Chat));
    }
    let first = world.set("MODEL", "first").dev("notes");
    let second = world.set("MODEL", "second").dev("elsewhere/notes");
    assert_eq!(column(&world.json("ps"), "name"), ["notes", "notes-2"]);
    assert_has(world.fails("chat hello"), "several agents are mounted: `notes`, `notes-2`");
    assert_has(world.fails("dev -d notes --name notes-2"), "names the mount of");

    let id = text(&world.json("chat hello --mount notes")["session_id"]).to_owned();
    assert_eq!(world.model.last().model, "first");
    first.ok("POST /api/stores/notes", json!({"slug": "a"}));
    assert_eq!(second.get("/api/stores/notes")["total"], 0);
    assert_eq!(second.send(&format!("GET /sessions/history/{id}"), Value::Null).0, 404);

    world.cwd = world.path("elsewhere/notes/agents");
    world.ok("chat hello");
    assert_eq!(world.model.last().model, "second");
    assert_eq!(column(&world.json("sessions list"), "mount"), ["notes-2"]);
    assert_eq!(column(&world.json("sessions list --all"), "mount"), ["notes-2", "notes"]);

    symlink(world.path("notes"), world.path("alias")).unwrap();
    assert_eq!(world.json("dev -d --port 0 ../../../alias")["name"], "notes");
}

#[test]
fn a_default_port_gives_way_and_is_remembered_and_an_explicit_one_does_not() {
    let world = World::new();
    // If this fails, something else has the port, and may let go of it at any moment.
    let squatter = TcpListener::bind("127.0.0.1:3847");
    let url = world.json("dev -d notes")["url"].take();
    assert!(text(&url).starts_with("http://127.0.0.1:38"), "{url}");
    assert!(squatter.is_err() || url != "http://127.0.0.1:3847");
    drop(squatter);
    world.ok("daemon restart");
    assert_eq!(world.json("ps")[0]["url"], url);

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    assert_has(world.fails(&format!("dev -d notes --port {port}")), &format!("port {port} is taken"));
    assert!(Api::at(text(&url)).is_up(), "the mount goes on as it was");
}

#[test]
fn a_mount_whose_port_is_taken_at_boot_fails_alone_and_can_be_started_later() {
    let world = World::new();
    let port = free_port();
    world.ok(&format!("dev -d notes --port {port}"));
    world.ok("daemon stop");
    let taken = TcpListener::bind(("127.0.0.1", port)).unwrap();
    assert_eq!(world.json("ps")[0]["state"], "failed");
    assert_has(world.fails("chat hello"), &format!("port {port} is taken"));
    drop(taken);
    assert_eq!(world.json("start")["state"], "running");
}

#[test]
fn only_rm_deletes_a_mounts_data() {
    let (world, api) = World::mounted();
    let id = world.session("remember-me");
    api.ok("POST /api/stores/notes", json!({"slug": "a"}));
    assert_eq!(world.ok("stop notes"), "notes is stopped\n");
    assert!(!api.is_up());
    assert_eq!(world.fails("chat hello"), "error: notes is stopped\nhint: start it with `roost start notes`\n");
    world.ok("daemon restart");
    assert_eq!(world.json("ps")[0]["state"], "stopped");
    assert_eq!(world.json("stores list")[0]["documents"], 1);

    world.ok("start notes");
    world.ok("restart notes");
    assert_eq!(api.get(&format!("/sessions/history/{id}"))["message_count"], 2);
    let files = world.files("notes");
    world.ok("rm notes");
    assert_eq!(world.files("notes"), files);
    assert!(
        world.files("home/store/logs/sessions").is_empty() && world.files("home/store/blobs/vault/mounts").is_empty()
    );
    assert_eq!(
        world.fails("stop notes"),
        "error: nothing named `notes` is mounted\nhint: list mounts with `roost ps`\n"
    );
    assert_eq!(world.dev("notes").get("/api/stores/notes")["total"], 0);
    assert_has(world.fails(&format!("sessions show {id}")), "there is no session");
}

#[test]
fn dev_follows_the_log_and_ctrl_c_leaves_the_mount_running() {
    let (world, api) = World::mounted();
    let (mut plain, verbose) = (world.spawn("dev notes --port 0"), world.spawn("dev notes --port 0 -V"));
    plain.wait_for("is running");
    verbose.wait_for("is running");
    world.ok("chat hello");
    verbose.wait_for("asking openai/mock");
    plain.wait_for("answered in").signal(Signal::INT);
    assert_eq!(plain.finish(), Some(0));
    assert_lacks(plain.stdout(), "asking");
    assert_has(plain.stderr(), "stop it with `roost stop notes`");
    assert!(api.is_up());
}

#[test]
fn following_a_log_outlasts_the_daemon() {
    let (world, _) = World::mounted();
    let follower = world.spawn("logs -f --json");
    follower.wait_for("serving");
    world.kill_daemon();
    let id = world.session("hello");
    let lines = json_lines(&follower.wait_for(&id).stdout());
    assert_eq!(lines, json_lines(&world.ok("logs notes --json")));
    assert_eq!(column(&lines, "level"), ["info"; 3]);
}

#[test]
fn a_foreground_mount_and_its_own_daemon_end_with_the_command_however_it_ends() {
    for how in [Signal::TERM, Signal::KILL] {
        let world = World::new();
        world.write("notes/.env", world.model_variables(Protocol::Chat));
        let mut dev = world.spawn("dev notes --port 0 --foreground");
        dev.wait_for("is running");
        let gate = Gate::default();
        world.model.script([Reply::text("Still here.").held_by(&gate)]);
        let mut chat = world.spawn("chat hello");
        chat.wait_for("Still ");
        dev.signal(how);
        wait_for_text("stopping once", || world.ok("logs"));
        gate.open();
        assert_eq!((chat.finish(), dev.finish()), (Some(0), (how == Signal::TERM).then_some(0)));
        world.wait_for_daemon_to_go();
        assert_eq!(world.json("ps")[0]["state"], "stopped");
    }
}

#[test]
fn under_a_seed_name_dev_is_tied_and_spares_a_daemon_that_others_need() {
    let world = World::new();
    world.ok("init other");
    symlink(ROOST, world.path("amodal")).unwrap();
    let mut dev = Running::start(&mut world.program(world.path("amodal"), "dev notes --port 0"));
    dev.wait_for("is running");
    let other = world.dev("other");
    dev.signal(Signal::INT);
    assert_eq!(dev.finish(), Some(0));
    assert!(other.is_up());
    assert_eq!(column(&world.json("ps"), "state"), ["stopped", "running"]);

    let mut tied = world.spawn("dev notes --port 0 --foreground");
    tied.wait_for("is running");
    world.ok("stop notes");
    assert_eq!(tied.finish(), Some(0));
}

#[test]
fn only_variables_that_the_agent_names_are_saved_and_none_is_readable() {
    let mut world = World::new();
    world.set("MODEL", "from-the-first-terminal").ok("daemon start");
    world.env.remove("MODEL");
    world.write("notes/tools/a/tool.json", r#"{"description": "d", "env": ["NAMED"]}"#);
    world.write("notes/tools/a/handler.ts", "export default () => 1;");
    world.set("NAMED", "named-secret").set("UNRELATED", "x").set("GEMINI_API_KEY", KEY).dev("notes");
    assert_eq!(world.json("ps")[0]["model"], "google/gemini-3.6-flash");
    assert_eq!(world.piped("env set TYPED", "typed-secret\n").code, 0);
    // A script may run programs, which need HOME and PATH.
    assert_eq!(column(&world.json("env list"), "name"), ["GEMINI_API_KEY", "HOME", "NAMED", "PATH", "TYPED"]);

    world.env.remove("NAMED");
    world.dev("notes");
    world.kill_daemon();
    assert_eq!(column(&world.json("env list"), "name"), ["GEMINI_API_KEY", "HOME", "PATH", "TYPED"]);
    assert_has(world.fails("env unset NAMED"), "has no saved variable NAMED");
    assert_has(world.fails("env set 'A B=c'"), "cannot name a variable");
    world.assert_no_file_holds("-secret");
    world.assert_no_file_holds(KEY);
}

#[test]
fn changing_variables_never_touches_the_agents_files() {
    let mut world = World::new();
    world.write("notes/amodal.json", r#"{"name": "env:AGENT_NAME", "version": "1", "_comment": "kept"}"#);
    let (files, api) = (world.files("notes"), world.set("AGENT_NAME", "Wren").dev("notes"));
    world.ok("env set AGENT_NAME=Robin");
    world.ok("model set ollama/tiny");
    assert_eq!(api.get("/api/agent")["name"], "Robin");
    assert_has(world.fails("env unset AGENT_NAME"), "amodal.json:1: AGENT_NAME is not set");
    assert_eq!(api.get("/api/agent")["name"], "Robin");
    assert_eq!(world.files("notes"), files);
}

#[test]
fn a_moved_directory_keeps_its_data_and_set_variables_by_its_name() {
    let (mut world, _) = World::mounted();
    let id = world.session("hello");
    world.ok("env set EXTRA=1");
    std::fs::rename(world.path("notes"), world.path("moved")).unwrap();
    world.set("EXTRA", 2).dev("moved --name notes");
    assert_eq!(column(&world.json("ps"), "dir"), [json!(world.path("moved"))]);
    assert!(column(&world.json("env list"), "name").contains(&json!("EXTRA")));
    world.ok(&format!("chat --session {id} more"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_change_of_host_that_cannot_be_saved_leaves_the_mount_on_its_port() {
    let (world, api) = World::mounted();
    let elsewhere = "dev -d notes --port 0 --host 127.0.0.2";
    let lift = super::faults::limit(&world, rustix::process::Resource::Fsize, 100);
    assert_has(world.fails(elsewhere), "the disk failed");
    lift();
    assert!(api.is_up());
    assert_eq!(world.json(elsewhere)["url"], api.url.replace("127.0.0.1", "127.0.0.2"));
    assert!(!api.is_up());
}
