//! TOON output, against the specification's own cases.

use crate::support::*;

#[test]
#[ignore = "needs @toon-format/spec: run `make test-peers`"]
fn output_matches_the_encoding_fixtures() {
    // A server's result is printed as it comes, so a mock can have any value printed.
    let (mut world, server) = (World::new(), Upstream::start());
    world.set("ROOST_URL", &server.url);
    let mut checked = 0;
    for file in std::fs::read_dir(peer("npm/node_modules/@toon-format/spec/tests/fixtures/encode")).unwrap() {
        let fixtures: Value = serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        // The others set a delimiter or an indent, for which roost has no flag.
        for case in fixtures["tests"].as_array().unwrap().iter().filter(|case| case["options"].is_null()) {
            server.state().answers.insert("POST /api/tools/mail/call".into(), (200, case["input"].to_string()));
            assert_eq!(
                world.ok(&format!("{} -o toon", call("any", json!({})))),
                format!("{}\n", text(&case["expected"])),
                "{}",
                case["name"]
            );
            checked += 1;
        }
    }
    assert!(checked > 100);
}
