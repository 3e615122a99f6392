//! The store of a daemon that is killed with work under way: the records that `LivedIn` cannot make.

use std::net::TcpListener;

use roost_mocks::BOT_TOKEN;

use super::{hub, releases::Location};
use crate::{
    suite::{corpus::handbook, formats::*},
    support::{project::Project, team::*, *},
};

/// OpenCode, with a replica, answers a webhook, and Slack, which does not take the reply. A session is deleted.
fn run_opencode(project: &Project, team: &Team) {
    project.ok("litestream-config ../replica --to ../litestream.yml");
    project
        .start("--litestream-config ../litestream.yml --restore-session-db --session-db-no-replicate-marker ../marker");
    project.ok(&format!("sessions rm {}", project.session("forget this")));
    let hook = team.webhook();
    project.model.script([project.touch("made"), Reply::text("It is made")]);
    hook.answer("2", &hook.until("asks", "1", "c", "Make it"), "yes");
    hook.until("done", "1", "c", "Make it");

    team.outside.state().slack.is_shut_out = true;
    let slack =
        json!({"name": "S", "kind": "slack_events", "allow": ["U1"], "bot_token": BOT_TOKEN, "signing_secret": "s"});
    let url = team.admin.ok(&team.at_runner("POST", "/connectors"), slack)["url"].take();
    let event = json!({"type": "app_mention", "user": "U1", "channel": "C1", "ts": "1.0", "text": "later"});
    let said = json!({"type": "event_callback", "team_id": "T1", "event_id": "Ev1", "event": event});
    signed(text(&url), ["x-slack-request-timestamp", "x-slack-signature"], "s", now(), &said).send().unwrap();
    wait_for_text("not_in_channel", || team.overview()["connectors"].to_string());
    project.ok("stop work");
}

/// Its corpus is indexed, and one of its turns waits for a yes.
fn run_agent(world: &World, embeddings: &Upstream) {
    world.manifest(json!({}));
    handbook(world);
    world.write("a/.env", world.model_variables(Protocol::Chat));
    world.variable(&format!("CORPUS_EMBEDDING_URL={}/v1\nCORPUS_EMBEDDING_API_KEY={KEY}", embeddings.url));
    world.handler("waive", json!({"confirm": true}), "return 'waived';");
    world.dev("../a");
    world.ok("corpus index --path ../a");
    world.model.script([Reply::call("waive", json!({}))]);
    assert_eq!(world.run("chat --mount a waive").code, 2);
    world.ok("stop a");
}

/// Three logins and a build that have begun and will not end, and a turn that is not sent.
fn leave_work_at_the_hub(world: &World, team: &Team) {
    team.log_in(world);
    world.ok(&format!("connections add mail --mcp {}/mcp --path ../a", team.outside.url));
    team.outside.state().tokens = Some(Vec::new());
    let connecting = world.spawn("connections connect mail --path ../a --no-open");
    connecting.wait_for("/authorize");
    Api::at(&team.url).ok("POST /v1/device/code", json!({"name": "a laptop"}));
    Api::at(&team.url).ok("POST /v1/oidc", json!({}));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    world.ok(&format!("deploy-settings --repository http://{}/agent.git", silent.local_addr().unwrap()));
    world.ok("deploy");
    world.dev("../a --traces");
    ["hub stop", "chat --mount a unsent", "stop a"].iter().for_each(|command| _ = world.ok(command));
}

#[test]
#[ignore = "needs OpenCode, Litestream, Chromium, oidc-provider and OpenSSL"]
fn a_home_that_is_killed_mid_work_now_opens_as_the_kept_ones_do() {
    // If this fails it is taken already, which does as well.
    let _console_port = TcpListener::bind("127.0.0.1:3846");
    let (mut project, location) = (Project::new("v1"), Location::listing());
    project.world.env.remove("ROOST_CONSOLE_PORT");
    ["owner reset --yes", "daemon restart"].iter().for_each(|command| _ = project.ok(command));
    let mut one_home = World::new();
    one_home.set("ROOST_HOME", project.path("home").display());
    let mut team = Team::started_with(one_home, "--allow-private 127.0.0.1");
    team.join(&team.invitation);
    let _provider = hub::provider(&mut team.hub, &team.url);
    team.hub.ok("hub users add bo@example.test");
    hub::sign_in_by_provider(&team.hub, &team.url, "bo@example.test", "Sign out");

    run_agent(&project, &team.outside);
    project.ok(&format!("upgrade --from {} --key {}", location.url, location.key));
    team.equip(&mut project.world);
    run_opencode(&project, &team);
    project.world.env.remove("EVIDENT_RUNNER_KEY");
    leave_work_at_the_hub(&project, &team);
    project.kill_daemon();
    drop(location);
    mid_work_opens_whole(&archive(&project, "mid-work"));
}
