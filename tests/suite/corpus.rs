//! Reference corpora.

use crate::support::*;

pub fn handbook(world: &World) {
    world.write("a/knowledge/handbook.md", "---\ntype: corpus\n---\n# Handbook\nWhat members may do.");
    world.write(
        "a/knowledge/handbook/loans.md",
        "# Renewals\nA loan can be renewed twice.\n\n# Fines\nLate books cost ten cents a day.",
    );
    world.write("a/knowledge/handbook/more/parking.txt", "\u{feff}Automobiles stay behind the building.\r\n");
}

pub fn search(world: &World, query: &str) -> Value {
    world.model_calls("search_corpus", json!({"query": query, "limit": 1}))
}

#[test]
fn keywords_find_a_passage_with_no_endpoint_and_follow_edits() {
    let world = World::scripted();
    handbook(&world);
    world.dev("a");
    let found = search(&world, "How do I renew my loans?")["results"][0].take();
    assert_eq!([&found["source"], &found["heading"]], ["knowledge/handbook/loans.md", "Renewals"]);
    assert_lacks(world.model.last().system, "members may do");
    world.edit("a/knowledge/handbook/more/parking.txt", "自転車は入口に置く。");
    assert_eq!(
        (search(&world, "automobiles")["results"].take(), text(&search(&world, "入口")["results"][0]["text"])),
        (json!([]), "自転車は入口に置く。")
    );
    let skipped = world.run("corpus index --path a");
    assert!(skipped.code == 1 && skipped.stdout.contains("CORPUS_EMBEDDING_URL is not set"), "{}", skipped.stdout);
}

#[test]
fn an_index_finds_by_meaning_and_unchanged_text_is_not_embedded_again() {
    let (mut world, endpoint) = (World::scripted(), Upstream::start());
    handbook(&world);
    world.variable(&format!("CORPUS_EMBEDDING_URL={}/v1\nCORPUS_EMBEDDING_API_KEY={KEY}", endpoint.url));
    world.dev("a");
    assert_has(text(&search(&world, "autos")["note"]), "run `roost corpus index`");
    let counts = |flags: &str| {
        let before = endpoint.state().embedded;
        let indexed = world.json(&format!("corpus index --path a {flags}"));
        assert_eq!(indexed[0]["embedded"], endpoint.state().embedded - before);
        ["chunks", "embedded", "cached"].map(|field| indexed[0][field].as_u64().unwrap())
    };
    endpoint.state().limits_next_embedding = true;
    assert_eq!(counts(""), [4, 4, 0]);
    assert_has(text(&search(&world, "autos")["results"][0]["text"]), "Automobiles");
    world.edit("a/knowledge/handbook/more/parking.txt", "Bicycles stay in front.");
    assert_eq!((counts(""), counts("--app other")), ([4, 1, 3], [4, 4, 0]));
    assert_has(text(&search(&world, "bicyclist")["results"][0]["text"]), "Bicycles");

    assert_eq!(world.set("AMODAL_AGENT_ID", "new").json("corpus index --path a")[0]["embedded"], 4);
    let failed = world.set("CORPUS_EMBEDDING_API_KEY", "wrong").run("corpus index --path a --app third --json");
    assert!(failed.code == 1 && failed.stdout.contains("Incorrect API key"), "{}", failed.stdout);
    drop(endpoint);
    let by_keywords = search(&world, "fines");
    assert!(by_keywords["note"].is_string() && by_keywords["results"][0]["heading"] == "Fines", "{by_keywords}");
}

#[test]
fn an_index_is_the_directorys_and_outlasts_its_mount() {
    let (world, endpoint) = (World::scripted(), Upstream::start());
    handbook(&world);
    world.variable(&format!("CORPUS_EMBEDDING_URL={}/v1\nCORPUS_EMBEDDING_API_KEY={KEY}", endpoint.url));
    world.ok("corpus index --path a");
    world.dev("a");
    world.ok("rm a");
    world.dev("a");
    assert_has(text(&search(&world, "autos")["results"][0]["text"]), "Automobiles");
}

#[test]
fn a_word_is_found_however_its_letters_are_encoded() {
    let world = World::scripted();
    handbook(&world);
    let menu = "The cafe\u{301} has cr\u{ea}pes, \u{fb01}gs and Fizz™.";
    world.write("a/knowledge/handbook/menu.txt", menu);
    world.dev("a");
    for query in ["caf\u{e9}", "cre\u{302}pes", "figs", "fizz"] {
        assert_eq!(search(&world, query)["results"][0]["text"], menu, "{query}");
    }
}

#[test]
fn a_heading_needs_no_blank_line_and_a_comment_in_code_is_none() {
    let world = World::scripted();
    handbook(&world);
    world.write(
        "a/knowledge/handbook/staff.md",
        "# Parking\nCars.\n# Leave\n25 days\r\n \r\n# Setup\n```sh\n\n# as root\nreboot\n```\n",
    );
    world.dev("a");
    let headings = ["cars", "25", "reboot"].map(|query| search(&world, query)["results"][0]["heading"].take());
    assert_eq!(headings, ["Parking", "Leave", "Setup"]);
}

#[test]
fn a_file_that_is_not_text_is_named_and_the_others_are_searched() {
    let world = World::scripted();
    handbook(&world);
    world.write("a/knowledge/handbook/old.txt", b"caf\xe9");
    world.dev("a");
    let (found, said) = (search(&world, "fines"), "knowledge/handbook/old.txt cannot be read: it is not UTF-8");
    assert_eq!(found["results"][0]["heading"], "Fines");
    assert_has(text(&found["note"]), said);
    wait_for_text(said, || world.ok("logs a"));
    let warnings = world.json("check a")["warnings"].take();
    assert_eq!(column(&warnings, "file"), ["knowledge/handbook/old.txt"]);
}

#[test]
fn accents_are_ignored_but_marks_that_make_another_letter_are_not() {
    let world = World::scripted();
    handbook(&world);
    world.write("a/knowledge/handbook/jobs.md", "# Hiring\nSend a résumé.\n# Zoo\nUber が\n# Other\nか\n");
    world.dev("a");
    let found = |query| column(&search(&world, query)["results"], "heading");
    assert_eq!(["resume", "RÉSUMÉS", "über", "が"].map(found), [["Hiring"], ["Hiring"], ["Zoo"], ["Zoo"]]);
}
