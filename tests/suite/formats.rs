//! Stores that earlier releases wrote. `ROOST_FIXTURES=DIR` saves those that this release writes.

use std::{collections::BTreeSet, io::Read, path::Path};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use crate::support::{lived_in::*, team::*, *};

const LIVED_IN: [&[u8]; 1] = [include_bytes!("../fixtures/lived-in-1.tar.gz")];
/// `with_peers::formats` writes these.
const MID_WORK: [&[u8]; 1] = [include_bytes!("../fixtures/mid-work-1.tar.gz")];
/// Dumps of a hub's database. `with_peers::replicas` writes and opens these.
pub const REPLICATED: [&str; 1] = [include_str!("../fixtures/replicated-1.sql")];

type Kinds = BTreeSet<String>;

/// The first part of a key, with the parts that say what it is within a mount's data, the history or a hub's.
fn kind_of(parts: &[&str]) -> String {
    match parts {
        ["data", _, kind, ..] => format!("data.{kind}"),
        ["history", "of", _, kind, ..] => format!("history.of.{kind}"),
        ["history", kind, ..] => format!("history.{kind}"),
        ["hub", "of", _, kind, ..] => format!("hub.of.{kind}"),
        ["hub", kind, ..] => format!("hub.{kind}"),
        _ => parts[0].to_owned(),
    }
}

fn documented_kinds() -> Kinds {
    let page = include_str!("../../docs/architecture.md");
    let of_table = |(heading, prefix): (&str, &'static [&str])| {
        let rows = page.split(heading).nth(1).unwrap().split("\n#").next().unwrap().lines();
        let cells = rows.filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
        let keys = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
        keys.map(move |key| kind_of(&[prefix, &key.split(", ").collect::<Vec<_>>()].concat()))
    };
    [("### Record keys", &[][..]), ("### The hub's keys", &["hub"])].into_iter().flat_map(of_table).collect()
}

fn kinds_in(backup: &[u8]) -> Kinds {
    let mut plain = Vec::new();
    GzDecoder::new(backup).read_to_end(&mut plain).unwrap();
    let plain = String::from_utf8_lossy(&plain);
    kinds_of_keys(plain.lines().filter_map(|line| line.strip_prefix("record ")?.split(' ').next()))
}

pub fn kinds_in_dump(dump: &str) -> Kinds {
    kinds_of_keys(dump.lines().filter_map(|line| line.strip_prefix(r"\\x")?.split('\t').next()))
}

/// They are in hex.
fn kinds_of_keys<'a>(keys: impl Iterator<Item = &'a str>) -> Kinds {
    let keys = keys.filter_map(|key| hex::decode(key).ok());
    keys.map(|key| kind_of(&String::from_utf8_lossy(&key).split("\0\u{1}").collect::<Vec<_>>())).collect()
}

pub fn save_fixture(name: &str, bytes: impl AsRef<[u8]>) {
    if let Some(dir) = std::env::var_os("ROOST_FIXTURES") {
        std::fs::write(Path::new(&dir).join(name), bytes).unwrap();
    }
}

/// Of a home whose daemon has ended.
pub fn archive(world: &World, name: &str) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::best()));
    for (path, bytes) in
        world.files("home/store").into_iter().chain(world.files("home/vault.key")).chain(world.files("home/backups"))
    {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o600);
        tar.append_data(&mut header, path.strip_prefix(&world.root).unwrap(), &bytes[..]).unwrap();
    }
    let bytes = tar.into_inner().unwrap().finish().unwrap();
    save_fixture(&format!("{name}.tar.gz"), &bytes);
    bytes
}

/// Into a world of its own, where `doctor` finds it whole. Also returns the kinds of record that it has.
fn unpacked(archive: &[u8], slack: &Upstream) -> (World, Kinds) {
    let mut world = World::new();
    world.set("ROOST_SLACK_API_URL", format!("{}/slack", slack.url));
    tar::Archive::new(GzDecoder::new(archive)).unpack(&world.root).unwrap();
    world.as_owner("backup all");
    let kinds = kinds_in(&std::fs::read(world.path("all")).unwrap());
    let findings = world.run("doctor --json").stdout;
    let findings: Value = serde_json::from_str(&findings).unwrap();
    assert!(
        findings["findings"]
            .as_array()
            .unwrap()
            .iter()
            .all(|one| one["ok"] == true || one["subject"] != "store" && one["subject"] != "backups"),
        "{findings}"
    );
    assert_eq!(Vec::from_iter(kinds.difference(&documented_kinds())), [""; 0], "architecture.md lacks these");
    (world, kinds)
}

pub fn signed_in(world: &World) -> (Api, String) {
    let hub = Api::at(text(&world.json("hub status")["url"]));
    let signed_in =
        hub.request("POST /v1/session").json(&json!({"email": ADMIN, "password": PASSWORD})).send().unwrap();
    let hub = hub.with("cookie", &cookie_of(&signed_in));
    let org = format!("/v1/orgs/{}", text(&hub.get("/v1/orgs")[0]["id"]));
    (hub, org)
}

fn lived_in_opens_whole(archive: &[u8]) -> Kinds {
    let slack = Upstream::start();
    let (world, kinds) = unpacked(archive, &slack);
    let hello = column(&world.json("sessions search hello"), "session").remove(0);
    assert_eq!(world.history(text(&hello["id"])).last().unwrap(), "Noted");
    assert_eq!(world.json("stores get loans L1")["payload"]["who"], "ada");
    for (command, wanted) in [
        ("ps", "stopped"),
        ("env list", "SET_TOKEN"),
        ("model show", "gpt-x"),
        ("traces", "hello"),
        ("usage --since 2027-01-01 --by model", "mock"),
        ("caps", "1,000,000,000"),
        ("retention", "5,000"),
        ("automations list", "nightly"),
        ("tools rules", "allow"),
        ("tools list --integration mail", "echo"),
        ("keys list", "test"),
        ("connections list --local", "sso"),
        ("hub start --listen 0 --own-host false", "running"),
        ("hub users list", ADMIN),
        ("hub runners list", "Build box"),
    ] {
        assert_has(world.ok(command), wanted);
    }
    let (hub, org) = signed_in(&world);
    let agent = format!("{org}/agents/{}", text(&hub.get(&format!("{org}/agents"))[0]["id"]));
    for (path, wanted) in [
        (format!("{org}/models"), "anthropic"),
        (format!("{agent}/deployments"), "ready"),
        (format!("{agent}/deploy-settings"), "agent.git"),
        (format!("{agent}/connections"), "sso"),
    ] {
        assert_has(hub.get(&path).to_string(), wanted);
    }
    for runner in column(&hub.get(&format!("{org}/runners")), "id") {
        hub.get(&format!("/v1/runners/{}", text(&runner)));
    }
    world.as_owner(&format!("restore {}", world.files("home/backups").keys().next().unwrap().display()));
    assert_has(world.ok("sessions list"), "hello");
    world.ok("daemon stop");
    kinds
}

pub fn mid_work_opens_whole(archive: &[u8]) -> Kinds {
    let slack = Upstream::start();
    let (world, kinds) = unpacked(archive, &slack);
    let sessions = world.json("sessions list --all");
    let histories: Vec<_> = column(&sessions, "id").iter().map(|id| world.history(text(id))).collect();
    assert!(histories.iter().any(|history| history.last().unwrap() == "It is made"), "{histories:?}");
    assert!(column(&sessions, "state").contains(&json!("running")), "{sessions}");
    assert_has(world.fails("upgrade"), "http://127.0.0.1:");
    world.ok("hub start --listen 0 --own-host false");
    let (hub, org) = signed_in(&world);
    let overview = |id: &Value| hub.get(&format!("/v1/runners/{}", text(id))).to_string();
    let runners: String = column(&hub.get(&format!("{org}/runners")), "id").iter().map(overview).collect();
    ["Make it", "later"].iter().for_each(|title| assert_has(&runners, title));
    let agent = text(&hub.get(&format!("{org}/agents"))[0]["id"]).to_owned();
    assert_eq!(column(&hub.get(&format!("{org}/agents/{agent}/deployments"))["deployments"], "branch"), ["main"]);
    assert_lacks(world.ok("logs --daemon"), "damaged");
    world.ok("daemon stop");
    kinds
}

#[test]
fn every_kept_store_opens_whole_and_between_them_they_have_every_kind_of_record() {
    let kept = LIVED_IN.map(lived_in_opens_whole).into_iter().chain(MID_WORK.map(mid_work_opens_whole));
    let kept = kept.chain(REPLICATED.map(kinds_in_dump)).flatten().collect();
    assert_eq!(Vec::from_iter(documented_kinds().difference(&kept)), [""; 0], "add a fixture");
}

#[test]
fn a_home_that_is_lived_in_now_opens_as_the_kept_ones_do() {
    let lived = LivedIn::new();
    // So that opening it reaches for no port that was this test's.
    ["stop a", "hub stop", "daemon stop"].iter().for_each(|command| _ = lived.team.hub.ok(command));
    lived_in_opens_whole(&archive(&lived.team.hub, "lived-in"));
}
