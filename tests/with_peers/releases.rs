//! Packing, signing, installing and upgrading, with OpenSSL and curl against a location on loopback.

use std::{fs, path::Path};

use roost_proto::VERSION;

use crate::support::{team::*, *};

const TARGET_OS: &str = if cfg!(target_os = "macos") { "apple-darwin" } else { "unknown-linux-gnu" };

pub struct Location {
    world: World,
    pub url: String,
    pub key: String,
    _server: Running,
}

fn script(name: &str) -> String {
    format!("{}/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A version that is as long as this one, so that it can be written over it in the programs.
fn later(by: u8) -> String {
    let mut text = VERSION.as_bytes().to_vec();
    text[0] += by;
    String::from_utf8(text).unwrap()
}

impl Location {
    /// With a signed list, whose one archive is empty.
    pub fn listing() -> Self {
        let mut this = Self::new();
        this.world
            .write(&format!("site/latest/download/roost-{VERSION}-{}-{TARGET_OS}.tar.gz", std::env::consts::ARCH), "");
        this.key = this.ok(&script("release/sign.sh"), "key.pem site/latest/download").trim().into();
        this
    }

    fn new() -> Self {
        let (mut world, port) = (World::new(), free_port());
        world.set("PATH", std::env::var("PATH").unwrap()).set("GZIP_LEVEL", "1");
        let serving = format!("-m http.server {port} --bind 127.0.0.1 --directory site");
        let server = Running::start(&mut world.program("python3", &serving));
        wait_until("the location answers", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        let this = Self { world, url: format!("http://127.0.0.1:{port}"), key: String::new(), _server: server };
        this.ok("openssl", "genpkey -algorithm ed25519 -out key.pem");
        this
    }

    fn run(&self, program: &str, words: &str) -> Result<String, String> {
        let ran = self.world.program(program, words).output().unwrap();
        let [stdout, stderr] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if ran.status.success() { Ok(stdout + &stderr) } else { Err(stderr) }
    }

    #[track_caller]
    fn ok(&self, program: &str, words: &str) -> String {
        self.run(program, words).unwrap()
    }

    /// Publishes the programs under test as that version, as the latest. `daemon` stands in for `roostd`.
    fn publish(&mut self, version: &str, daemon: Option<&str>) {
        for program in [ROOST, ROOSTD].map(Path::new) {
            let copy = self.world.path("built").join(program.file_name().unwrap());
            let mut bytes = daemon.filter(|_| program == ROOSTD).map_or_else(|| fs::read(program).unwrap(), Vec::from);
            for at in memchr::memmem::find_iter(&bytes, VERSION).collect::<Vec<_>>() {
                bytes[at..][..VERSION.len()].copy_from_slice(version.as_bytes());
            }
            self.world.write(copy.to_str().unwrap(), bytes);
            fs::set_permissions(copy, fs::metadata(program).unwrap().permissions()).unwrap();
        }
        let dir = format!("site/download/v{version}");
        self.ok(&script("release/pack.sh"), &format!("built {}-{TARGET_OS} {dir}", std::env::consts::ARCH));
        self.key = self.ok(&script("release/sign.sh"), &format!("key.pem {dir}")).trim().into();
        for name in ["SHA256SUMS", "SHA256SUMS.sig"] {
            let signed = fs::read(self.world.path(&format!("{dir}/{name}"))).unwrap();
            self.world.write(&format!("site/latest/download/{name}"), signed);
        }
    }
}

#[test]
#[ignore = "needs OpenSSL, curl and Python: run `make test-peers`"]
fn an_installed_release_upgrades_and_a_bad_one_changes_nothing() {
    let mut site = Location::new();
    site.publish(VERSION, None);
    let from = format!("--from {} --key {}", site.url, site.key);
    site.ok(&script("install.sh"), &format!("{from} --prefix 'my programs'"));
    assert_has(site.world.read("my programs/share/man/man1/roost-hub-users-add.1"), "ann@example.com");
    let program = site.world.path("my programs/bin/roost").display().to_string();
    let roost = |site: &Location, words: &str| site.run(&program, words);
    site.world.write("notes/.env", site.world.model_variables(Protocol::Chat));
    let team = Team::new();
    team.equip(&mut site.world);
    assert_lacks(roost(&site, "dev notes -d --port 0 --share").unwrap(), "available");
    roost(&site, "chat before").unwrap();
    assert_has(roost(&site, "upgrade").unwrap_err(), "there is no release location");
    let stranger = "MCowBQYDK2VwAyEAGb9ECWmEzf6FQbrBZ9w7lshQhqowtrbLDFw4rXAxZuE=";
    assert_has(roost(&site, &format!("upgrade --from {} --key {stranger}", site.url)).unwrap_err(), "is not signed");
    roost(&site, &format!("upgrade {from}")).unwrap();
    assert_has(roost(&site, "upgrade").unwrap(), "is in use");
    assert_has(roost(&site, "upgrade --to 77.0.0").unwrap_err(), "there is no such release");

    let broken =
        format!("#!/bin/sh\n[ \"$1\" = --version ] && echo roostd {VERSION} && exit; echo no good >&2; exit 3");
    site.publish(&later(1), Some(&broken));
    let said = roost(&site, "upgrade").unwrap_err();
    assert!(said.contains("the old version is back") && said.contains("no good"), "{said}");
    assert_eq!(site.world.json("daemon status")["version"], VERSION);
    assert_has(roost(&site, "dev notes -d --share").unwrap(), &format!("roost {} is available", later(1)));
    let archive = format!("site/download/v{0}/roost-{0}-{1}-{TARGET_OS}.tar.gz", later(1), std::env::consts::ARCH);
    site.world.write(&archive, "changed");
    assert_has(roost(&site, "upgrade").unwrap_err(), "does not have its signed checksum");

    site.publish(&later(2), None);
    site.world.write("my programs/.crates.toml", "[v1]\n\"roost 0.1.0 (path)\" = []");
    assert_has(roost(&site, "upgrade").unwrap_err(), "was installed by cargo");
    fs::remove_file(site.world.path("my programs/.crates.toml")).unwrap();
    roost(&site, "upgrade").unwrap();
    assert_eq!(site.world.json("daemon status")["version"], later(2));
    assert_eq!(roost(&site, "chat --continue after").unwrap(), "echo: after\n");
    assert_has(roost(&site, "sessions show").unwrap(), "echo: before");
    let surface = team.surface().bearing(&team.token(ADMIN, "operator"));
    wait_until("the link is back", || surface.send("GET /health", Value::Null).0 == 200);
    assert_has(site.world.read("my programs/share/man/man1/roost.1"), &later(2));
    assert_has(roost(&site, &format!("upgrade --to {VERSION}")).unwrap(), &format!("roost {VERSION} is running"));
    assert_eq!(site.world.path("my programs/bin").read_dir().unwrap().count(), 2);
}

#[test]
#[ignore = "needs OpenSSL, curl and Python: run `make test-peers`"]
fn a_list_and_a_key_that_were_saved_on_windows_are_read_or_named() {
    let mut site = Location::new();
    site.publish(VERSION, None);
    let list = "site/latest/download/SHA256SUMS";
    let sign = |bytes: Vec<u8>| {
        site.world.write(list, bytes);
        site.ok("openssl", &format!("pkeyutl -sign -rawin -inkey key.pem -in {list} -out {list}.sig"));
    };
    let original = site.world.read(list);
    let (checksum, name) = original.trim_end().split_once(' ').unwrap();
    let saved = format!("\u{feff}{} {name}\r\n", checksum.to_uppercase());
    let from = format!("--from {} --key '{}\r'", site.url, site.key);
    let install = || site.run(&script("install.sh"), &format!("{from} --prefix programs"));
    sign(saved.clone().into_bytes());
    assert_has(install().unwrap(), &format!("Installed roost {VERSION}"));

    sign(saved.encode_utf16().flat_map(u16::to_le_bytes).collect());
    let roost = site.world.path("programs/bin/roost").display().to_string();
    for refused in [install(), site.run(&roost, &format!("upgrade {from}"))] {
        assert_has(refused.unwrap_err(), "SHA256SUMS is not UTF-8");
    }
}

#[test]
#[ignore = "needs Python: run `make test-peers`"]
fn the_jobs_that_tune_a_release_all_run() {
    let programs = Path::new(ROOST).parent().unwrap();
    let done = std::process::Command::new(script("release/jobs.py")).arg(programs).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
}
