//! A mounted agent through a hub: its surface, and the life of its link.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use crate::support::{team::*, *};

fn shared() -> (World, Team, Api) {
    let mut world = World::new();
    world.write("notes/.env", world.model_variables(Protocol::Chat));
    let team = Team::sharing(&mut world, "notes");
    let surface = team.surface().bearing(&team.token(ADMIN, "operator"));
    (world, team, surface)
}

#[test]
fn events_pass_at_once_and_a_stalled_download_holds_up_nothing() {
    let mut world = World::scripted();
    world.manifest(json!({"runtimeApp": {"custom": true}}));
    let large: Vec<u8> = (0..48_000_000_u32).map(|place| (place % 251) as u8).collect();
    world.write("a/dist/index.html", "<p>app");
    world.write("a/dist/large.bin", &large);
    let (team, gate) = (Team::sharing(&mut world, "a"), Gate::default());
    let surface = team.surface().bearing(&team.token(ADMIN, "cli"));
    let mut stalled = [(); 3].map(|()| surface.request("GET /large.bin").send().unwrap());

    world.model.script([Reply::text("Half done").held_by(&gate)]);
    let mut events = surface.events("POST /chat/stream", json!({"message": "x".repeat(3_000_000)}));
    assert_eq!(events.find(|event| event["type"] == "text_delta").unwrap()["content"], "Half ");
    gate.open();
    assert_eq!(events.last().unwrap()["type"], "done");
    let mut bytes = Vec::new();
    stalled[0].read_to_end(&mut bytes).unwrap();
    assert!(bytes == large);
    assert_eq!(surface.send("GET /api/approvals/events", Value::Null).0, 404, "the console is not the mount's");
}

#[test]
fn a_browser_is_signed_in_at_the_runners_origin_by_a_ticket_that_works_once_and_only_there() {
    let (_world, team, _) = shared();
    let hub = Api::at(&team.url).with("cookie", &team.join(&team.invitation));
    let follow = |api: &Api, url: &str| {
        let path = &url[url.match_indices('/').nth(2).unwrap().0..];
        let response = api.request(&format!("GET {path}")).header("accept", "text/html").send().unwrap();
        let location = response.headers().get("location").map(|value| value.to_str().unwrap().to_owned());
        [location, response.headers().contains_key("set-cookie").then(|| cookie_of(&response))]
    };
    let [open, _] = follow(&team.surface(), "http://x/health?a=1");
    let [enter, _] = follow(&hub, open.as_ref().unwrap());
    let [next, cookie] = follow(&team.surface(), enter.as_ref().unwrap());
    assert_eq!((next.unwrap(), follow(&team.surface(), &enter.unwrap())), ("/health?a=1".into(), [None, None]));
    let cookie = cookie.unwrap();
    let surface = team.surface().with("cookie", &cookie);
    assert_eq!(surface.get("/health")["status"], "ok");

    team.hub.ok("hub runners create other");
    let token = cookie.split_once('=').unwrap().1;
    let elsewhere = Api::at(&team.url).with("host", "other.localhost").with("cookie", &cookie);
    let status = |api: &Api, path: &str| api.request(&format!("GET {path}")).send().unwrap().status();
    assert_eq!([status(&elsewhere, "/health"), status(&Api::at(&team.url).bearing(token), "/v1/me")], [401; 2]);
    assert_eq!(surface.request("POST /chat").header("origin", "http://other.localhost").send().unwrap().status(), 403);
    let [enter, _] = follow(&hub, "http://x/open/build-box?next=//elsewhere.invalid");
    assert_eq!(follow(&team.surface(), &enter.unwrap())[0].as_deref(), Some("/"));
    hub.ok("DELETE /v1/me/credential", Value::Null);
    assert_eq!(status(&surface, "/health"), 401);
}

#[test]
fn revoking_a_member_or_a_key_cuts_what_is_open() {
    let (world, team, admin) = shared();
    let member = team.hub.json("hub users add bo@example.test");
    let surface = team.surface().bearing(&team.token("bo@example.test", "operator"));
    let (mut changes, mut kept) =
        (surface.events("GET /api/changes", Value::Null), admin.events("GET /api/changes", Value::Null));
    assert!(changes.next().is_some() && kept.next().is_some());
    team.admin.ok(&format!("PUT /v1/orgs/{}/members/{}", team.org, text(&member["id"])), json!({"role": "viewer"}));
    assert_eq!((changes.next(), surface.send("GET /health", Value::Null).0), (None, 403));
    world.session("hi");
    assert!(kept.next().is_some());

    team.hub.ok("hub runners rekey 'build box'");
    assert!(kept.count() < 10 && admin.send("GET /health", Value::Null).0 == 502);
    assert_has(wait_for_text("rejects the credentials", || world.ok("ps")), "unhealthy");
    assert_has(world.fails("dev -d --share notes"), "revoked");
    assert_eq!(world.json("dev -d --port 0 notes")["hub"], Value::Null);
}

#[test]
fn the_link_comes_back_after_a_kill_of_either_side_and_the_newest_one_stays() {
    let (world, team, surface) = shared();
    for machine in [&team.hub, &world] {
        machine.kill_daemon();
        machine.ok("daemon start");
        wait_until("it answers again", || surface.send("GET /health", Value::Null).0 == 200);
    }
    let mut second = World::new();
    team.equip(&mut second).ok("dev -d --port 0 --share notes --name second");
    wait_for_text("another mount has linked as this runner", || world.ok("ps"));
    assert_eq!(surface.get("/api/agent")["mount"], "second");
    world.ok("restart notes");
    assert_eq!(surface.get("/api/agent")["mount"], "notes");
    world.ok("stop notes");
    team.wait_until_online(false);
    let keyed = Api::at(&team.url).bearing(text(&team.runner["key"]));
    assert_eq!(keyed.send(&team.at_runner("POST", "/tickets"), json!({"yields": true})).0, 409, "it may yet come back");
    assert_eq!(second.json("dev -d --port 0 --share notes")["hub"]["online"], true);
}

#[test]
fn a_link_that_falls_silent_is_replaced() {
    let (team, mut world) = (Team::new(), World::new());
    let wire = Wire::to(&team.url);
    team.equip(&mut world).ok(&format!("dev -d --port 0 --share notes --tunnel {}", wire.url));
    wire.fall_silent();
    wait_for_text("the link broke", || world.ok("logs"));
    wait_until("it is linked again", || world.json("ps")[0]["hub"]["online"] == true);
    assert_eq!(team.surface().bearing(&team.token(ADMIN, "cli")).get("/health")["status"], "ok");
}

#[test]
fn a_slow_link_stays_open_and_carries_all() {
    let (team, mut world, message) = (Team::new(), World::new(), "word ".repeat(100_000));
    let wire = Wire::slowed(&team.url, std::time::Duration::from_millis(30));
    world.write("notes/.env", world.model_variables(Protocol::Chat));
    team.equip(&mut world).ok(&format!("dev -d --port 0 --share notes --tunnel {}", wire.url));
    let surface = team.surface().bearing(&team.token(ADMIN, "cli"));
    surface.ok("POST /api/stores/notes", json!({"slug": "a", "text": message}));
    assert!(surface.get("/api/stores/notes/a")["document"]["payload"]["text"] == message);
    assert_lacks(world.ok("logs"), "the link broke");
}

#[test]
fn a_login_gives_each_directory_its_own_runner_until_it_ends() {
    let (team, world) = (Team::new(), World::new());
    team.log_in(&world);
    world.ok("init elsewhere/notes");
    let share = |flags: &str| world.json(&format!("dev -d --port 0 {flags}"))["hub"].take();
    let [first, again, other] = ["notes --share", "--share notes", "elsewhere/notes --share"].map(share);
    assert!(first == again && first["runner"] != other["runner"] && first["url"] != other["url"]);
    assert_eq!(first["url"], team.url.replace("//", "//notes."));
    assert_eq!(share("notes '--share=build box'")["runner"], team.runner["id"]);
    assert_has(world.fails("dev -d notes --share=nope"), "no runner `nope`");
    world.ok("logout");
    wait_until("nothing is linked", || team.hub.json("hub status")["runners_online"] == 0);

    team.hub.ok("hub users add bo@example.test");
    world.ok(&format!("login --token {}", team.token("bo@example.test", "cli")));
    assert_has(world.fails("dev -d notes '--share=build box'"), "of its maker or of an admin");
    assert_ne!(share("notes --share")["runner"], first["runner"]);
}

#[test]
fn a_malformed_frame_ends_its_link_with_a_cause() {
    let team = Team::new();
    let keyed = Api::at(&team.url).bearing(text(&team.runner["key"]));
    let frames: [(&[u8], _); 3] = [
        (b"\x81\x81\0\0\0\0x", "a text frame came"),
        (b"\x82\xff\0\0\0\x10\0\0\0\0\0\0\0\0", "too long"),
        (b"\x82\x8d\0\0\0\0\0\0\x04\x08\0\0\0\0\0\0\0\0\0", "protocol error"),
    ];
    for (frame, cause) in frames {
        let ticket = keyed.ok(&team.at_runner("POST", "/tickets"), Value::Null)["ticket"].take();
        let mut socket = TcpStream::connect(team.url.replace("http://", "")).unwrap();
        let head = format!(
            "Upgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Key: k\r\nAuthorization: Bearer {}",
            text(&ticket)
        );
        write!(socket, "GET /v1/link HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n").unwrap();
        let mut status = [0; 12];
        socket.read_exact(&mut status).unwrap();
        assert_eq!((&status, &team.overview()["online"]), (b"HTTP/1.1 101", &json!(false)));
        socket.write_all(frame).unwrap();
        wait_for_text(cause, || team.hub.ok("logs --daemon"));
        std::io::copy(&mut socket, &mut std::io::sink()).expect("the hub closes it");
        assert_eq!(team.overview()["online"], false);
    }
}
