//! Slack and webhooks, through a hub to a mounted agent.

use std::collections::BTreeSet;

use roost_mocks::{APP_TOKEN, BOT, BOT_TOKEN};

use crate::support::{team::*, *};

const SLACK: [&str; 2] = ["x-slack-request-timestamp", "x-slack-signature"];
const SECRET: &str = "signing-secret";

fn shared() -> (World, Team) {
    let mut world = World::scripted();
    world.handler("waive", json!({"confirm": true}), "return 'waived';");
    let team = Team::sharing(&mut world, "a");
    (world, team)
}

fn slack(team: &Team, kind: &str) -> Value {
    let body = json!({"name": "Slack", "kind": kind, "allow": ["u1, U2"], "bot_token": BOT_TOKEN, "app_token": APP_TOKEN, "signing_secret": SECRET});
    team.admin.ok(&team.at_runner("POST", "/connectors"), body)
}

/// A message in the thread `1.0`, which the one with that time begins.
fn said(kind: &str, user: &str, ts: &str, text: &str) -> Value {
    let event = json!({"type": kind, "user": user, "channel": "C1", "ts": ts, "thread_ts": (ts != "1.0").then_some("1.0"), "text": text});
    json!({"type": "event_callback", "team_id": "T1", "event_id": format!("Ev{kind}{ts}"), "event": event})
}

#[track_caller]
fn wait_for_thread(team: &Team, wanted: &[&str]) {
    eventually(|| {
        let thread = team.outside.state().slack.thread("1.0");
        (thread == wanted).then_some(()).ok_or_else(|| format!("{thread:?}"))
    });
}

#[test]
fn a_slack_thread_is_a_conversation_of_those_who_are_allowed() {
    let ((world, team), gate) = (shared(), Gate::default());
    let refused = team.admin.send(
        &team.at_runner("POST", "/connectors"),
        json!({"name": "S", "kind": "slack_events", "bot_token": "xoxb-1", "signing_secret": "s"}),
    );
    assert_has(refused.1.to_string(), "invalid_auth");
    let url = slack(&team, "slack_events")["url"].take();
    let post = |secret, time, body: &Value| signed(text(&url), SLACK, secret, time, body).send().unwrap();
    let send = |body: Value| post(SECRET, now(), &body).error_for_status().unwrap().json::<Value>().unwrap();
    assert_eq!(send(json!({"type": "url_verification", "challenge": "c"}))["challenge"], "c");

    let mention = format!("<@{BOT}> is 1 &lt; 2?");
    for (secret, time, cause) in [("forged", now(), "does not match"), (SECRET, now() - 301, "replay")] {
        let response = post(secret, time, &said("app_mention", "U1", "1.0", &mention));
        assert!(response.status() == 401 && response.text().unwrap().contains(cause));
    }
    assert_has(text(&send(said("message", "U1", "1.0", "chatter"))["ignored"]), "not addressed");
    assert_has(text(&send(said("app_mention", "U9", "1.0", &mention))["ignored"]), "allow-list");

    world.model.script([Reply::text("Yes, <!channel> it is").held_by(&gate)]);
    team.outside.state().slack.limits_next_call = true;
    let copies = ["message", "app_mention", "app_mention"]
        .map(|kind| send(said(kind, "U1", "1.0", &mention))["duplicate"].take());
    assert_eq!(copies, [false, true, true]);
    wait_for_thread(&team, &["Yes,"]);
    gate.open();
    wait_for_thread(&team, &["Yes, &lt;!channel&gt; it is"]);

    let long = format!("{}\n", "é".repeat(999)).repeat(5);
    world.model.script([Reply::text(&long)]);
    send(said("message", "U2", "1.1", "More"));
    wait_until("all of it is posted", || team.outside.state().slack.thread("1.0")[1..].concat() == long.trim());
    assert_eq!(world.history(&world.latest_session()), ["is 1 < 2?", "Yes, <!channel> it is", "More", &long]);
    team.hub.assert_no_file_holds(BOT_TOKEN);
}

#[test]
fn socket_mode_acknowledges_what_is_stored_and_a_thread_answers_a_confirmation() {
    let (world, team) = shared();
    slack(&team, "slack_socket");
    let push = |socket: usize, envelope: Value| {
        wait_until("a socket opens", || team.outside.state().slack.sockets.len() > socket);
        team.outside.state().slack.sockets[socket].send(envelope).unwrap();
    };
    let say = |socket, user, ts: &str, text: &str| {
        push(socket, json!({"type": "events_api", "envelope_id": ts, "payload": said("app_mention", user, ts, text)}));
        wait_until("it is acknowledged", || team.outside.state().slack.acknowledged.contains(&ts.into()));
    };
    world.model.script([Reply::call("waive", json!({"id": "L1"})), Reply::text("Done")]);
    say(0, "U1", "1.0", "go");
    let question = "Run waive?\n```{\"id\":\"L1\"}```\nReply `yes` or `no`.";
    wait_for_thread(&team, &[question]);
    wait_until("it is open", || team.overview()["conversations"][0]["asking"].is_object());
    push(0, json!({"type": "disconnect", "reason": "refresh_requested"}));
    say(0, "U9", "11.0", "yes");
    say(1, "U1", "9.0", "yes");
    let too_early = ":warning: this decided nothing, since it was not said in answer to a request that is still open";
    wait_for_thread(&team, &[question, too_early]);
    say(1, "U2", "21.0", "Yes");
    let thread = || BTreeSet::from_iter(team.outside.state().slack.thread("1.0"));
    wait_until("it goes on", || thread() == [question, too_early, "Yes to `waive`.", "Done"].map(String::from).into());
    assert_eq!(world.last_result()["result"], "waived");
    assert_has(world.ok("audit"), "U2 (hub)");
}

#[test]
fn a_slack_message_waits_for_its_runner_and_its_reply_for_slack() {
    let (world, team) = shared();
    let url = slack(&team, "slack_events")["url"].take();
    let say = || signed(text(&url), SLACK, SECRET, now(), &said("app_mention", "U1", "1.0", "later")).send().unwrap();
    let restart_hub = || {
        team.hub.kill_daemon();
        team.hub.ok("daemon start");
    };
    world.ok("stop a");
    team.wait_until_online(false);
    say();
    let offline = "The runner is offline. It gets this message when it is back.";
    wait_for_thread(&team, &[offline]);
    restart_hub();
    say();
    team.outside.state().slack.is_shut_out = true;
    world.ok("start a");
    wait_for_text("not_in_channel", || team.overview()["connectors"][0]["problem"].to_string());
    wait_until("it is answered", || team.overview()["conversations"][0]["open"] == 0);
    world.ok("rm a --yes");
    restart_hub();
    team.outside.state().slack.is_shut_out = false;
    wait_for_thread(&team, &[offline, "echo: later"]);
    assert_eq!(world.model.answered(), 1);
}

#[test]
fn a_message_that_one_mount_was_given_goes_to_no_other() {
    let ((world, team), mut second) = (shared(), World::scripted());
    let hook = team.webhook();
    world.model.script([Reply::text("Never finished").held_by(&Gate::default())]);
    wait_until("the reply begins", || hook.send("1", "c", "once")["text"] == "Never");
    team.equip(&mut second).ok("dev -d --port 0 --share a");
    assert_has(text(&hook.until("done", "1", "c", "once")["error"]), "outcome is unknown");
    assert_eq!(
        (hook.until("done", "2", "c", "next")["text"].take(), second.model.answered()),
        (json!("echo: next"), 1)
    );
}

#[test]
fn a_message_runs_once_whichever_side_is_killed() {
    let (world, team) = shared();
    let (hook, gate) = (team.webhook(), Gate::default());
    world.model.script([Reply::text("Half done").held_by(&gate)]);
    wait_until("the reply begins", || hook.send("1", "c", "first")["text"] == "Half");
    team.hub.kill_daemon();
    team.hub.ok("daemon start");
    team.wait_until_online(true);
    gate.open();
    assert_eq!((hook.until("done", "1", "c", "first")["text"].take(), world.model.answered()), (json!("Half done"), 1));

    world.model.script([Reply::text("Never finished").held_by(&Gate::default())]);
    wait_until("the reply begins", || hook.send("2", "c", "second")["text"] == "Never");
    hook.send("3", "c", "third");
    wait_for_text("third", || world.ok("sessions show"));
    world.kill_daemon();
    (0..30).for_each(|number| _ = hook.send(&format!("w{number}"), &format!("c{}", number % 3), &format!("m{number}")));
    world.ok("daemon start");
    assert_has(text(&hook.until("done", "2", "c", "second")["error"]), "stopped before this turn was finished");
    team.hub.kill_daemon();
    team.hub.ok("daemon start");
    wait_until("all are answered", || column(&team.overview()["conversations"], "open") == [0; 4]);
    let sessions = column(&world.json("sessions list"), "id");
    let mut asked: Vec<_> = sessions.iter().map(|id| world.history(text(id))).collect();
    asked.iter_mut().for_each(|history| history.retain(|said| text(said).starts_with('m') || said == "second"));
    asked.sort_by_key(|history| history[0].to_string());
    let wanted =
        (0..3).map(|first| (first..30).step_by(3).map(|number| json!(format!("m{number}"))).collect::<Vec<_>>());
    assert_eq!(asked, wanted.chain([vec![json!("second")]]).collect::<Vec<_>>());
}

#[test]
fn a_webhook_streams_its_reply_and_refuses_with_a_cause() {
    let (_world, team) = shared();
    let hook = team.webhook();
    let send = |body: Value| {
        let request =
            signed(&hook.url, Hook::HEADERS, &hook.secret, now(), &body).header("accept", "text/event-stream");
        request.send().map(|response| (response.status().as_u16(), response.text().unwrap())).unwrap()
    };
    let message = |user: &str, text: &str| json!({"id": "1", "conversation": "c", "user": user, "text": text});
    let (_, events) = send(message("ci", "hi"));
    assert_has(events.trim().lines().last().unwrap(), r#""text":"echo: hi","asks":null,"done":true"#);
    for (body, status, cause) in [
        (message("ci", "other"), 409, "has come with this id"),
        (message("stranger", "hi"), 403, "allow-list"),
        (message("ci", &"x".repeat(300_000)), 400, "256 KiB"),
        (json!({"text": "hi"}), 400, "missing field `id`"),
    ] {
        assert!(matches!(send(body), (got, said) if got == status && said.contains(cause)), "{cause}");
    }
}

#[test]
fn a_hub_approves_an_integrations_call_only_once_the_owner_trusts_it() {
    let (mut world, mail) = World::with_mail();
    world.write("notes/.env", world.model_variables(Protocol::Chat));
    world.write("notes/agents/default/agent.json", r#"{"mcp": ["mail"]}"#);
    let team = Team::sharing(&mut world, "notes");
    let (hook, unrelated) = (team.webhook(), world.asks(&call("echo", json!({"own": 1}))));
    let decide =
        |id: &str| team.admin.send(&team.at_runner("POST", &format!("/approvals/{id}")), json!({"approve": true}));
    world.model.script([
        Reply::call("mail__echo", json!({"n": 1})),
        Reply::call("mail__echo", json!({"n": 2})),
        Reply::text("Sent"),
    ]);
    let asked = hook.until("asks", "1", "c", "go");
    assert_has(text(&asked["text"]), "roost hub trust");
    assert_has(text(&hook.answer("2", &asked, "yes")["error"]), "Only the owner");
    let request = eventually(|| team.overview()["requests"][0]["id"].as_str().map(String::from).ok_or("none".into()));
    assert_eq!((decide(&request).0, mail.call_count()), (409, 0));

    assert_has(world.fails("hub trust"), "passphrase");
    world.as_owner("hub trust");
    assert_has(decide(&unrelated).1.to_string(), "no such request");
    assert_eq!(decide(&request).0, 200);
    wait_for_text("{\"n\":2}", || text(&hook.send("1", "c", "go")["text"]).into());
    world.ok(&format!("dev -d --port 0 --share notes --tunnel {}", Wire::to(&team.url).url));
    assert_has(text(&hook.answer("again", &asked, "yes")["error"]), "decided nothing");
    let asked = hook.until("asks", "1", "c", "go");
    assert_has(text(&hook.answer("3", &asked, "yes")["error"]), "Only the owner");
    world.ok("dev -d --port 0 --share notes");
    hook.answer("4", &asked, "yes");
    assert_has(text(&hook.until("done", "1", "c", "go")["text"]), "Sent");
    assert_eq!(mail.call_count(), 2);
}

#[test]
#[ignore = "needs faketime: run `make test-peers`"]
fn a_new_conversation_clears_away_those_that_are_long_over() {
    let (world, team) = shared();
    let hook = team.webhook();
    hook.until("done", "1", "a", "answered");
    world.ok("stop a");
    team.wait_until_online(false);
    hook.send("2", "b", "waiting");
    hook.send("3", "c", "waiting too");
    assert_eq!(column(&team.overview()["conversations"], "title"), ["waiting too", "waiting", "answered"]);

    team.hub.ok("daemon stop");
    let mut later = team.hub.program("faketime", "--exclude-monotonic -f +91d");
    let _daemon = Running::start(later.arg(ROOSTD).arg("--console-port=0"));
    wait_until("the hub is back", || team.hub.daemon_pid().is_some() && team.admin.request("GET /").send().is_ok());
    let body = json!({"id": "4", "conversation": "d", "user": "ci", "text": "new"});
    signed(&hook.url, Hook::HEADERS, &hook.secret, now() + 91 * 86_400, &body).send().unwrap();
    assert_eq!(column(&team.overview()["conversations"], "title"), ["new", "waiting too", "waiting"]);
    team.hub.ok("daemon stop");
}
