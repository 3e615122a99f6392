//! The main job, from start to end.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_session_outlives_its_terminal_an_edit_and_the_daemon() {
    let (world, api) = World::mounted();
    let gate = Gate::default();
    world.model.script([Reply::text("Once upon a time.").held_by(&gate)]);
    let mut first = world.spawn("chat 'Tell me a story'");
    first.wait_for("Once ").signal(Signal::HUP);
    assert_eq!(first.finish(), None);

    let id = world.latest_session();
    let second = world.spawn("attach");
    second.wait_for("> Tell me a story\nOnce ");
    let mut page = api.events(&format!("GET /sessions/history/{id}/events"), Value::Null);
    assert_eq!(page.find(|event| event["type"] == "delta").unwrap()["text"], "Once ");
    gate.open();
    second.wait_for("Once upon a time.\n");
    assert_eq!(page.find(|event| event["type"] == "assistant").unwrap()["text"], "Once upon a time.");

    world.edit("notes/agents/default/AGENT.md", "Speak like a pirate.");
    world.model.script([Reply::text("Arr, never finished").held_by(&Gate::default())]);
    let mut third = world.spawn("chat --continue Another");
    third.wait_for("Arr, ");
    assert_has(world.model.last().system, "Speak like a pirate.");

    world.kill_daemon();
    assert_eq!(third.finish(), Some(1));
    assert_has(third.stderr(), &format!("roost chat --session {id}"));
    assert_eq!(world.json("sessions list")[0]["state"], "interrupted");
    assert_eq!(world.ok(&format!("chat --session {id} Again")), "echo: Another\n\nAgain\n");
    assert_eq!(
        world.history(&id),
        ["Tell me a story", "Once upon a time.", "Another", "Again", "echo: Another\n\nAgain"]
    );
    assert_has(world.model.last().system, "Speak like a pirate.");

    second.wait_for("[interrupted: ").wait_for("> Again\necho: Another");
    assert_eq!(second.stdout().matches("Once upon a time.").count(), 1);
    assert_eq!(api.get("/sessions/history")[0]["status"], "idle", "the mount is back on its port");
}
