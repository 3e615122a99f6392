//! The agents in `examples/`.

use crate::support::*;

fn example(name: &str) -> String {
    format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn the_to_do_list_works_with_no_model() {
    let world = World::scripted();
    world.dev(&example("todo"));
    for (message, reply) in [
        ("list", "Nothing to do."),
        ("todo buy milk", "Added #1 buy milk."),
        ("todo file taxes by 2020-04-15", "Added #2 file taxes (overdue since 2020-04-15)."),
        ("done 2", "Done: file taxes."),
        ("remind me in 1s to stretch", "Reminder: stretch. Type \"done 3\" when it is done."),
    ] {
        let ran = world.run(&format!("chat '{message}'"));
        assert!(ran.stdout.starts_with(reply), "{message}: {}{}", ran.stdout, ran.stderr);
        assert_lacks(ran.stderr, "←");
    }
    let asked = world.run("chat clear");
    assert!(asked.code == 2 && asked.stderr.contains("Delete 3 to-dos (2 still open)?"), "{}", asked.stderr);
    assert_eq!(world.ok("chat --continue yes"), "Deleted 3 to-dos.\n");
    assert_has(world.ok("ps"), "only messages that match a trigger are answered");
    assert_has(world.ok(&format!("eval --path {}", example("todo"))), "2 passed in");
}

#[test]
fn every_example_loads_cleanly() {
    let mut world = World::new();
    for name in ["GITHUB_REPO_URL", "GITHUB_TOKEN", "TRIAGE_DELIVERY_URL"] {
        world.set(name, "http://127.0.0.1:1/");
    }
    for name in ["notes", "todo", "triage"] {
        let report = world.json(&format!("check {}", example(name)));
        assert_eq!([&report["errors"], &report["warnings"]], [&json!([]); 2], "{name}");
    }
}
