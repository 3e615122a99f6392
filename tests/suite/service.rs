//! `roost service`, with stand-ins for the managers' commands that note what they are asked.

use std::fs;

use crate::support::*;

fn with_managers() -> World {
    let mut world = World::new();
    let is_up = format!("{ROOST} daemon status >/dev/null 2>&1");
    let start = format!("{ROOSTD} --detach --console-port 0 </dev/null >/dev/null 2>&1 & until {is_up}; do :; done");
    let record = "echo \"${0##*/} $*\" >> \"$HOME.asked\"";
    world.script("systemctl", &format!("{record}\ncase $2 in enable|start) {start} ;; esac\nexit 0"));
    world.script("launchctl", &format!("{record}\ncase $1 in bootstrap|kickstart) {start} ;; esac\nexit 0"));
    world.script("loginctl", record);
    world.set("ANTHROPIC_API_KEY", KEY).dev("notes --model claude-x");
    world
}

#[test]
fn a_service_takes_over_and_only_its_manager_starts_the_daemon_from_then_on() {
    for (manager, starting) in [("systemd", "systemctl --user start roostd-"), ("launchd", "launchctl kickstart gui/")]
    {
        let world = with_managers();
        assert_has(world.fails("service status"), "no service is installed");
        let before = world.daemon_pid();
        let files = world.json(&format!("service install --manager {manager}"))["files"].take();
        assert_ne!(world.daemon_pid(), before);
        assert_eq!(world.json("service status")["running"], true);
        assert_eq!(world.json("ps")[0]["model"], "anthropic/claude-x", "the vault opens with nobody there");
        assert_eq!(world.read("user.asked").contains("loginctl enable-linger"), manager == "systemd");
        files.as_array().unwrap().iter().for_each(|file| assert_lacks(fs::read_to_string(text(file)).unwrap(), KEY));

        world.write("user.asked", "");
        world.ok("daemon restart");
        world.kill_daemon();
        world.ok("ps");
        assert_eq!(world.read("user.asked").matches(starting).count(), 2);

        world.ok("service uninstall");
        assert!(
            world.daemon_pid().is_none()
                && files.as_array().unwrap().iter().all(|file| !fs::exists(text(file)).unwrap())
        );
        assert_eq!(world.json("ps")[0]["state"], "running");
    }
}

#[test]
fn a_manager_that_refuses_leaves_things_as_they_were() {
    for refused in ["show", "enable"] {
        let world = with_managers();
        world.script(
            "systemctl",
            &format!("[ \"$2\" != {refused} ] || {{ echo 'Failed to connect to bus' >&2; exit 1; }}"),
        );
        assert_has(world.fails("service install --manager systemd"), "Failed to connect to bus");
        assert!(world.daemon_pid().is_some() && world.files("user/.config").is_empty());
        assert_has(world.fails("service status"), "no service is installed");
    }
}

#[test]
fn the_property_list_parses_and_keeps_odd_paths_whole() {
    let mut world = World::new();
    let (home, path) = (world.path("a <b> & @c@").display().to_string(), "/opt/R&D tools:/usr/bin:/bin");
    world.set("ROOST_HOME", &home).set("PATH", format!("{path}:relative"));
    let files = world.json("service install --manager launchd --system --write-to units")["files"].take();
    let plist: Value = {
        let parsed = plist::Value::from_file(world.path(text(&files[0]))).unwrap().into_dictionary().unwrap();
        let string = |value: &plist::Value| json!(value.as_string());
        let variables = parsed["EnvironmentVariables"].as_dictionary().unwrap();
        assert!(parsed["UserName"].as_string().is_some() && parsed["RunAtLoad"].as_boolean() == Some(true));
        json!([
            string(&parsed["ProgramArguments"].as_array().unwrap()[0]),
            string(&variables["ROOST_HOME"]),
            string(&variables["PATH"])
        ])
    };
    assert_eq!(plist, json!([fs::canonicalize(ROOSTD).unwrap(), home, path]));
}

#[test]
fn the_note_of_a_service_is_read_with_a_byte_order_mark() {
    let world = with_managers();
    let name = world.json("service install --manager systemd")["name"].take();
    let marked = format!("\u{feff}{}\r\n", world.read("home/service.json"));
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [marked.into_bytes(), utf16] {
        world.write("home/service.json", bytes);
        assert_eq!(world.json("service status")["name"], name);
    }
    world.ok("service uninstall");
}
