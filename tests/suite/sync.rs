//! Traces and transcripts on their way to a hub.

use crate::support::{team::*, *};

fn titles(team: &Team, list: &str) -> Vec<Value> {
    column(&column(&team.get(list), "item").into(), "title")
}

#[test]
fn what_goes_to_the_hub_follows_the_route_and_the_flags() {
    let (team, world) = Team::with_member();
    team.hub.ok(&format!("hub users add {ADMIN} --org Other --role admin"));
    let own = format!("--model m --base-url {}", world.model.url());
    world.write("notes/.env", format!("OPENAI_API_KEY={KEY}"));
    world.write("notes/evals/hi.md", "# Hi\n\n## Query\nhi\n\n## Assertions\n- contains: echo\n");
    let (mut traces, mut sessions) = (Vec::new(), Vec::new());
    for (number, (flags, has_trace, has_session)) in [
        ("--no-traces --no-sync-sessions", false, false),
        (&own, false, false),
        (&format!("{own} --traces --sync-sessions --org other"), false, false),
        (&format!("{own} --traces"), true, false),
        (&format!("{own} --sync-sessions"), false, true),
        ("--no-traces", false, true),
        ("--no-sync-sessions", true, false),
        ("--org default", true, true),
        ("", true, true),
    ]
    .into_iter()
    .enumerate()
    {
        let banner = world.ok(&format!("dev notes -d --port 0 {flags}"));
        let says = |words: &str| banner.contains(&format!("{words} to {}", team.url));
        assert_eq!((says("exporting"), says("syncing")), (has_trace, has_session), "{flags}: {banner}");
        world.ok("eval --path notes");
        world.ok(&format!("chat run-{number}"));
        let title = json!(format!("run-{number}"));
        traces.splice(..0, has_trace.then(|| if has_session { title.clone() } else { json!("") }));
        sessions.splice(..0, has_session.then_some(title));
        world.ok("stop notes");
        assert_eq!((titles(&team, "traces"), titles(&team, "sessions")), (traces.clone(), sessions.clone()), "{flags}");
    }
    assert_eq!((titles(&team, "traces?source=local"), titles(&team, "traces?source=deployed")), (traces, Vec::new()));
}

#[test]
fn turns_wait_out_an_outage_and_a_crash_and_arrive_once() {
    let (team, world) = (Team::new(), World::scripted());
    team.log_in(&world);
    world.handler("look", json!({}), "return 'found';");
    world.price_mock();
    team.hub.ok("hub stop");
    let ran = world.run("dev a -d --port 0 --traces --sync-sessions");
    assert!(
        ran.stderr.contains("kept here until the hub takes them") && !ran.stdout.contains("exporting"),
        "{}",
        ran.stderr
    );
    world.model.script([Reply::call("look", json!({"for": "it"})), Reply::text("Here")]);
    let session = world.session("first");
    world.ok("chat second --continue");
    world.kill_daemon();
    world.ok("daemon start");
    team.hub.ok("hub start");
    wait_until("both arrive", || titles(&team, "traces") == ["second", "first"]);

    let said = team.get(&format!("sessions/{session}"))["messages"].take();
    assert_eq!(column(&said, "role"), ["user", "tool", "assistant", "user", "assistant"]);
    assert_eq!((text(&said[1]["arguments"]), text(&said[4]["text"])), (r#"{"for":"it"}"#, "echo: second"));
    let id = world.json("traces")[1]["id"].take();
    let (sent, own) = (team.get(&format!("traces/{}", text(&id))), world.json(&format!("traces {}", text(&id))));
    assert_eq!((&sent["item"], &sent["from"], &own["cost_usd"]), (&own, &json!(ADMIN), &json!(2.0)));

    team.hub.ok("hub users add bob@example.test");
    let other = Api::at(&team.url).bearing(&team.token("bob@example.test", "cli"));
    let forged = json!({"session": session, "number": 2, "transcript": {"session": {}, "messages": []}});
    other.ok(
        &format!("POST /v1/orgs/{}/agents/{}/turns", team.org, text(&team.get("agents")[0]["id"])),
        json!({"turns": [forged]}),
    );
    assert_eq!(team.get(&format!("sessions/{session}"))["messages"], said, "only its sender adds to a session");
    team.admin.ok(&format!("DELETE /v1/orgs/{}/sessions/{session}", team.org), Value::Null);
    assert_eq!((team.get("sessions"), team.get("traces")), (json!([]), json!([])));
}
