//! Input past a limit is refused, within a cap on memory.
#![cfg(target_os = "linux")]

use std::io::{Read, Write};

use rustix::process::Resource;

use super::faults::limit;
use crate::support::{team::*, *};

fn megabytes(world: &World, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", world.daemon_pid().unwrap())).unwrap();
    status.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
}

/// The allocator has reserved a gigabyte by now, and may have little more.
fn cap_memory(world: &World) -> impl FnOnce() + use<> {
    limit(world, Resource::Data, (megabytes(world, "VmData:") + 500) << 20)
}

#[test]
fn every_http_door_refuses_an_endless_body_and_deep_nesting() {
    let (team, (world, agent)) = (Team::new(), World::mounted());
    world.script("notify-send", "true");
    world.as_owner("owner set");
    team.log_in(&world);
    let (console, key) = (
        world.keyed_console().0.with("accept", "application/json, text/event-stream"),
        world.json("gateway")["key"].take(),
    );
    let (gateway, turns) = (
        Api::at(&team.url).bearing(text(&key)),
        format!("/v1/orgs/{}/agents/{}/turns", team.org, text(&team.get("agents")[0]["id"])),
    );
    let _caps = [&world, &team.hub].map(cap_memory);
    let deep =
        format!("{{\"message\": {0}, \"args\": {0}, \"turns\": {0}}}", "[".repeat(100_000) + &"]".repeat(100_000));
    for (api, path) in [
        (&agent, "/chat/sync"),
        (&agent, "/api/stores/notes"),
        (&agent, "/api/tools/any/run"),
        (&agent, "/webhooks/any"),
        (&console, "/api/tools/any/call"),
        (&console, "/api/owner/session"),
        (&console, "/mcp"),
        (&team.admin, "/v1/session"),
        (&team.admin, "/v1/connectors/any/events"),
        (&team.admin, "/v1/agents/any/push"),
        (&team.admin, &turns),
        (&gateway, "/gateway/openai/v1/chat/completions"),
    ] {
        let post = || api.request(&format!("POST {path}")).header("content-type", "application/json");
        let endless = post().body(reqwest::blocking::Body::new(std::io::repeat(b' ').take(8 << 30))).send();
        // The refusal may come as a connection that is closed while the body is still being sent.
        assert!(endless.map_or_else(|why| !why.is_timeout(), |answer| answer.status().is_client_error()), "{path}");
        assert!(post().body(deep.clone()).send().unwrap().status().is_client_error(), "{path}");
    }
    assert!(megabytes(&world, "VmHWM:") < 250 && megabytes(&team.hub, "VmHWM:") < 250);
    assert_eq!(world.ok("chat hi"), "echo: hi\n");
}

#[test]
fn files_scripts_and_replies_past_their_limits_are_named() {
    let (world, upstream) = (World::scripted(), Upstream::start());
    world.put("connections/api/spec.json", json!({"baseUrl": upstream.url}));
    world.handler("hog", json!({}), "const all = []; for (;;) all.push('x'.repeat(1 << 20) + all.length);");
    world.handler("dive", json!({}), "const down = (n: number): number => down(n + 1) + 1; return down(0);");
    world.handler("get", json!({}), "return ctx.request('api', 'large');");
    upstream.state().answers.insert("GET /large".into(), (200, "x".repeat(40 << 20)));
    let (api, _cap) = (world.dev("a --no-watch"), cap_memory(&world));
    for (tool, said) in [("hog", "memory"), ("dive", "stack"), ("get", "larger than 32 MiB")] {
        assert_has(api.failure(tool, json!({})), said);
    }
    assert_has(world.piped("chat -", "x".repeat(40 << 20)).stderr, "MiB");
    let nested = |open: &str, close: &str| open.repeat(50_000) + &close.repeat(50_000);
    for (file, content) in [
        ("knowledge/large.md", "x".repeat(9 << 20)),
        ("stores/deep.json", format!("{{\"schema\": {}}}", nested("[", "]"))),
        ("skills/deep/SKILL.md", format!("---\nname: {}\n---\nText", nested("[", "]"))),
        ("tools/dive/handler.ts", format!("export default () => {};", nested("[", "]"))),
    ] {
        world.write(&format!("a/{file}"), content);
        let ran = world.run("check a");
        assert!(ran.code == 1 && (ran.stdout + &ran.stderr).contains(file), "{file}: {}", ran.stderr);
        std::fs::remove_file(world.path(&format!("a/{file}"))).unwrap();
    }
    assert_eq!(api.ok("POST /chat/sync", json!({"message": "hi"}))["response"], "echo: hi");
}

#[test]
fn a_crowd_at_one_port_is_turned_away_and_the_daemon_goes_on() {
    let (world, api) = World::mounted();
    let _lift = limit(&world, Resource::Nofile, 200);
    world.ok("restart notes");
    let mut crowd: Vec<_> =
        (0..300).map(|_| std::net::TcpStream::connect(api.url.trim_start_matches("http://")).unwrap()).collect();
    // Shorter than the time after which an idle connection is closed anyway.
    crowd[299].set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
    assert_eq!(crowd[299].read(&mut [0]).unwrap(), 0);
    assert_eq!(world.ok("chat hi"), "echo: hi\n");
    drop(crowd);
    wait_until("there is room again", || api.is_up());
}

#[test]
fn a_line_without_end_is_refused_from_stdin_and_from_an_agent() {
    let mut world = World::new();
    assert_has(world.piped("owner set --passphrase-stdin", "x".repeat(40 << 20)).stderr, "32 MiB");
    let served = world.piped("mcp", "x".repeat(33 << 20));
    assert!(served.code == 1 && served.stderr.contains("32 MiB"), "{}: {}", served.code, served.stderr);
    world.cwd = world.path("bin");
    world.script("endless", "exec cat /dev/zero");
    assert_has(world.fails("run -d --opencode-start-timeout 20 --acp -- endless"), "line length");
}

#[test]
fn too_large_a_reply_of_another_gateway_is_refused() {
    let (mut world, gateway) = (World::new(), Upstream::start());
    gateway.state().answers.insert("POST /api/tools/mail/call".into(), (200, " ".repeat(129 << 20)));
    let said = world.set("ROOST_URL", &gateway.url).fails(&call("echo", json!({})));
    assert_has(said, &format!("{}: the answer is larger than 128 MiB", gateway.url));
}

#[test]
fn a_backup_with_too_large_a_record_counts_as_damaged() {
    let world = World::new();
    for (mebibytes, is_refused) in [(257, true), (1, false)] {
        let mut backup = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        write!(backup, "roost-backup 1 1 2027-01-01T00:00:00Z\nrecord 00 {}\n", mebibytes << 20).unwrap();
        (0..mebibytes).for_each(|_| backup.write_all(&vec![0; 1 << 20]).unwrap());
        backup.write_all(b"\nend\n").unwrap();
        world.write("b", backup.finish().unwrap());
        let said = world.run("restore b").stderr;
        assert_eq!(said.contains("the backup is damaged or cut short"), is_refused, "{mebibytes} MiB: {said}");
    }
}
