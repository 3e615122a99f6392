//! The real OpenCode as a runner of a hub.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::support::{project::Project, team::*, *};

fn linked(version: &str) -> (Project, Team) {
    let (mut project, team) = (Project::new(version), Team::new());
    team.equip(&mut project.world);
    for plan in ["CLAUDE", "OPENAI"] {
        project.world.set(&format!("ROOST_{plan}_USAGE_URL"), format!("{}/{plan}", team.outside.url));
    }
    (project, team)
}

fn is_reached(version: &str) {
    let (project, team) = linked(version);
    let login = json!({"type": "api", "key": "throw-away-login"});
    project.write("user/.local/share/opencode/auth.json", json!({ "anthropic": login }).to_string());
    project.start("");
    let surface = team.surface().bearing(&team.token(ADMIN, "operator"));
    let described = surface.get(if version == "v1" { "/doc" } else { "/openapi.json" });
    let is_read = |(path, methods): &(&String, &Value)| {
        methods["get"].is_object() && !["event", "tui", "media"].iter().any(|word| path.contains(word))
    };
    for (path, _) in described["paths"].as_object().unwrap().iter().filter(is_read) {
        let line = format!("GET {}", path.replace("{providerID}", "mock").replace(['{', '}'], ""));
        let body = surface.request(&line).send().unwrap().text().unwrap();
        assert!(!body.contains("throw-away-login") && !body.contains(KEY), "{path} shows a key");
    }

    let hook = team.webhook();
    project.model.script([project.touch("made; cd . && env > seen"), Reply::text("It is made")]);
    let asked = hook.until("asks", "1", "c", "Make it");
    assert_has(text(&asked["text"]), "touch made; cd . && env > seen");
    hook.answer("2", &asked, "yes");
    assert_has(text(&hook.until("done", "1", "c", "Make it")["text"]), "It is made");
    assert_lacks(project.read("work/seen"), text(&team.runner["key"]));

    let browser = super::hub::joined(&team);
    let sessions = surface.get(if version == "v1" { "/session" } else { "/api/session" });
    let session = text(&sessions.get("data").unwrap_or(&sessions)[0]["id"]);
    let origin = text(&team.runner["url"]);
    browser.go(&format!("{origin}/server/{}/session/{session}", BASE64_URL_SAFE_NO_PAD.encode(origin)));
    browser
        .wait_for("body", "It is made")
        .type_into("[contenteditable=true]", "again\u{e007}")
        .wait_for("body", "echo: again");
    browser.type_into("[contenteditable=true]", "\u{e009}`\u{e000}");
    wait_until("the terminal runs a command", || {
        // The page moves the focus about while the terminal opens.
        browser.click("[data-component=terminal] canvas").press("touch typed\u{e007}");
        project.path("work/typed").exists()
    });
    browser.screenshot(&format!("hub-opencode-{version}"));
}

#[test]
#[ignore = "needs OpenCode and Chromium"]
fn opencode_v1_is_reached_with_its_terminal_and_without_its_logins() {
    is_reached("v1");
}

#[test]
#[ignore = "needs OpenCode and Chromium"]
fn opencode_v2_is_reached_with_its_terminal_and_without_its_logins() {
    is_reached("v2");
}

#[test]
#[ignore = "needs OpenCode"]
fn a_file_lands_only_in_the_named_directories() {
    let (project, team) = linked("v2");
    let queue = |path: &str| {
        team.admin.ok(&team.at_runner("POST", "/files"), json!({"path": path, "content": "throw-away"}))["id"].take()
    };
    let outcome = |id: Value| {
        eventually(|| {
            let file =
                team.overview()["files"].as_array().unwrap().iter().find(|file| file["id"] == id).unwrap().clone();
            (file["state"] != "queued")
                .then(|| format!("{} {}", file["state"], file["reason"]))
                .ok_or("it is queued".into())
        })
    };
    for (flags, why) in [("/", "root"), ("drop", "absolute"), (&["/a"; 17].join(" --enable-file-sync-to "), "up to 16")]
    {
        assert_has(project.fails(&format!("run -d --enable-file-sync-to {flags}")), why);
    }
    let waiting = queue("~/drop/a");
    project.start("");
    assert_has(outcome(waiting), "--enable-file-sync-to");

    project.write("user/drop/old", "old");
    project.write("outside/kept", "kept");
    symlink(project.path("outside"), project.path("user/drop/dir")).unwrap();
    symlink(project.path("outside/kept"), project.path("user/drop/file")).unwrap();
    project.start("--enable-file-sync-to ~/drop/");
    for (path, wanted) in [
        ("~/drop/old", "written"),
        ("~/drop/new/deep", "written"),
        ("~/drop/../escaped", "no `..`"),
        ("~/dropped/a", "outside the directories"),
        ("~/drop/dir/a", "symbolic link"),
        ("~/drop/file", "symbolic link"),
        ("~/drop/new", "directory"),
        ("a", "must start with"),
    ] {
        assert_has(outcome(queue(path)), wanted);
    }
    let mode = |path| fs::metadata(project.path(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["user/drop/old", "user/drop/new", "user/drop/new/deep"].map(mode), [0o600, 0o700, 0o600]);
    assert_eq!(Vec::from_iter(project.files("user/drop").into_values()), [b"throw-away"; 2]);
    assert_eq!(Vec::from_iter(project.files("outside").into_values()), [b"kept"]);
}

#[test]
#[ignore = "needs OpenCode and Chromium"]
fn credentials_outlive_the_machine_and_the_page_shows_its_plans() {
    let (project, team) = linked("v2");
    let usage = json!({"five_hour": {"utilization": 41.0, "resets_at": "2030-01-01T00:00:00Z"}});
    team.outside.state().answers.insert("GET /CLAUDE".into(), (200, usage.to_string()));
    let (path, login) =
        ("user/.claude/.credentials.json", json!({"claudeAiOauth": {"accessToken": "throw-away-token"}}).to_string());
    team.admin.ok(&team.at_runner("POST", "/variables"), json!({"name": "DEPLOY_KEY", "value": "throw-away-value"}));
    let flags = "--restore-runner-credentials --credential-sync-marker ../marker";
    project.start(flags);
    project.write(path, &login);
    assert!(!project.path("marker").exists());
    project.ok("rm work --yes");
    assert_eq!(project.read("marker"), "synced\n");
    team.hub.assert_no_file_holds("throw-away-");

    project.write(path, "{}");
    project.start(flags);
    assert_eq!((project.read(path), project.path("marker").exists()), (login, false));
    assert_has(fs::read_to_string(format!("/proc/{}/environ", project.pid())).unwrap(), "DEPLOY_KEY=throw-away-value");
    let browser = super::hub::joined(&team);
    browser.click("td a").wait_for("#gauges", "41%").wait_for("#gauges", "cores").screenshot("hub-gauges");
    team.hub.ok("hub stop");
    project.ok("stop work");
    assert!(project.read("marker").starts_with("failed: "));
    project.ok("start work");
    assert_has(
        fs::read_to_string(format!("/proc/{}/environ", project.json("ps")[0]["runner"]["pid"])).unwrap(),
        "DEPLOY_KEY",
    );
}

#[test]
#[ignore = "needs OpenCode"]
fn a_job_takes_one_conversation_and_ends_when_idle() {
    let (project, team) = linked("v2");
    let hook = team.webhook();
    let [_, wanted] = ["a", "b"].map(|name| hook.send(name, name, name)["conversation"].take());
    assert_has(project.fails("run --conversation conv_typo"), "no conversation `conv_typo`");
    assert_has(project.fails(&format!("run --port {} --tunnel {}", free_port(), team.outside.url)), "does not open");
    project.ok(&format!("run --foreground --port {} --idle-timeout 1 --conversation {}", free_port(), text(&wanted)));
    assert_eq!(["a", "b"].map(|name| hook.send(name, name, name)["text"].take()), ["", "echo: b"]);
}
