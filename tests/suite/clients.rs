//! Other programs' MCP settings: importing from them, and registering roost in them.

use crate::support::*;

const APPLICATIONS: &str = if cfg!(target_os = "macos") { "user/Library/Application Support" } else { "user/.config" };

/// Each client with its file, and settings in which `SERVER` and `URL` stand for a command's script and an address.
fn clients() -> [(&'static str, String, &'static str); 6] {
    [
        (
            "claude-code",
            "user/.claude.json".into(),
            r#"{"numStartups": 12345678901234567890, "mcpServers": {"My Mail": {"type": "http", "url": "${UNSET:-URL}", "headers": {"Authorization": "Bearer ${MAIL_TOKEN}"}}}}"#,
        ),
        (
            "claude-desktop",
            format!("{APPLICATIONS}/Claude/claude_desktop_config.json"),
            r#"{"mcpServers": {"desktop": {"command": "bash", "args": ["SERVER"], "env": {"PORT": 80}}}}"#,
        ),
        (
            "cursor",
            "user/.cursor/mcp.json".into(),
            "{\r\n  \"mcpServers\": {\r\n    \"cursor\": {\"url\": \"URL\", \"headers\": {\"Authorization\": \"Bearer ${env:MAIL_TOKEN}\"}}\r\n  }\r\n}\r\n",
        ),
        (
            "vscode",
            format!("{APPLICATIONS}/Code/User/mcp.json"),
            "{\n\t// Keep me.\n\t\"servers\": {\"code\": {\"type\": \"stdio\", \"command\": \"bash\", \"args\": [\"SERVER\",],},},\n\t\"inputs\": []\n}",
        ),
        (
            "codex",
            "user/.codex/config.toml".into(),
            "# Keep me.\nmodel = \"m\"\n\n[mcp_servers.codex]\nurl = \"URL\"\nbearer_token_env_var = \"MAIL_TOKEN\"\n",
        ),
        (
            "opencode",
            "user/.config/opencode/opencode.jsonc".into(),
            "{/* Keep me. */ \"mcp\": {\"open\": {\"type\": \"local\", \"command\": [\"bash\", \"SERVER\"], \"environment\": {\"KEY\": \"{env:MAIL_TOKEN}\"}}}}",
        ),
    ]
}

fn set_up() -> (World, Upstream) {
    let (mut world, upstream) = (World::owned(), Upstream::start());
    upstream.state().tokens = Some(vec!["mail-secret-token".into()]);
    world.set("MAIL_TOKEN", "mail-secret-token").write("server.sh", upstream.script());
    for (_, path, text) in clients() {
        world.write(&path, text.replace("SERVER", "server.sh").replace("URL", &format!("{}/mcp", upstream.url)));
    }
    (world, upstream)
}

#[test]
fn every_clients_servers_are_imported_once() {
    let (world, upstream) = set_up();
    let files = world.files("user");
    assert_eq!(column(&world.json("integrations import --dry-run"), "status"), ["would_install"; 6]);
    assert_eq!(upstream.state().starts, 0);
    let imported = world.json("integrations import");
    assert_eq!(column(&imported, "integration_id"), ["my-mail", "desktop", "cursor", "code", "codex", "open"]);
    assert_eq!(column(&imported, "detail"), ["6 tools"; 6]);
    assert_eq!(column(&world.json("integrations import"), "status"), ["skipped"; 6]);
    assert_eq!(world.files("user"), files);
    world.assert_hides("mail-secret-token");
}

#[test]
fn an_entry_that_cannot_be_imported_says_why_and_spoils_no_other() {
    let (world, upstream) = set_up();
    let servers = json!({
        "asks": {"command": "bash", "env": {"KEY": "${input:key}"}}, "unset": {"url": "${env:NOT_SET}"},
        "off": {"command": "bash", "disabled": true}, "login": {"url": format!("{}/mcp", upstream.url)},
    });
    world.write("project.json", json!({ "servers": servers }).to_string());
    let ran = world.run("integrations import vscode --file project.json --json");
    let results: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(
        (ran.code, column(&results, "status")),
        (1, ["failed", "failed", "skipped", "needs_login"].map(Value::from).into())
    );
    assert_has(text(&results[1]["detail"]), "NOT_SET");
}

#[test]
fn registering_keeps_a_backup_comments_and_unknown_keys_and_can_be_undone() {
    let (world, _upstream) = set_up();
    for (client, path, _) in clients() {
        let before = world.read(&path);
        let ran = world.run(&format!("mcp install {client} --json"));
        assert_has(ran.stderr, "still bypass roost");
        let (result, after): (Value, _) = (serde_json::from_str(&ran.stdout).unwrap(), world.read(&path));
        assert_eq!(std::fs::read_to_string(text(&result["backup"])).unwrap(), before);
        ["Keep me.", "12345678901234567890", "MAIL_TOKEN", "inputs"]
            .iter()
            .for_each(|kept| assert_eq!(after.contains(kept), before.contains(kept), "{after}"));
        assert!(
            after.contains("ROOST_HOME")
                && !after.contains("mail-secret-token")
                && after.contains('\r') == before.contains('\r'),
            "{after}"
        );
        assert_eq!(world.json(&format!("mcp install {client}"))["backup"], Value::Null);

        world.ok(&format!("integrations import {client}"));
        assert_eq!(
            world.json(&format!("mcp install {client} --remove-bypasses"))["removed"].as_array().unwrap().len(),
            1
        );
        assert_eq!(world.json(&format!("mcp uninstall {client}"))["removed"], true);
        assert_eq!(world.json(&format!("integrations import {client}")), json!([]));
    }
}

#[test]
fn a_missing_file_is_made_and_a_broken_one_is_left_alone() {
    let world = World::new();
    for (client, path, _) in clients() {
        let path = path.replace(".jsonc", ".json");
        world.ok(&format!("mcp install {client}"));
        assert_has(world.read(&path), "mcp");
        world.write(&path, "{ \"half\": [");
        assert_has(world.fails(&format!("mcp install {client}")), "cannot read");
        assert_eq!(world.read(&path), "{ \"half\": [");
    }
    assert_has(world.ok("mcp skill"), "name: roost");
}

#[test]
fn another_server_of_the_same_name_gets_its_own_id_and_is_no_bypass_until_then() {
    let (world, _upstream) = set_up();
    let other = json!({"command": "bash", "args": ["server.sh", "other"], "disabledTools": ["die"]});
    world.write("user/.cursor/mcp.json", json!({"mcpServers": {"desktop": other}}).to_string());
    world.ok("integrations import claude-desktop");
    assert_eq!(world.json("mcp install cursor --remove-bypasses")["removed"], json!([]));
    assert_eq!(column(&world.json("integrations import cursor"), "integration_id"), ["desktop-2"]);
    assert_has(world.fails("tools call --integration desktop-2 --tool die"), "Denied");
    assert_eq!(world.json("mcp install cursor --remove-bypasses")["removed"], json!(["desktop"]));
}
