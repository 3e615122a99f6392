//! Agent directories: `init`, `check`, and what a model is told.

use std::fs;

use crate::support::*;

#[test]
fn the_starter_passes_its_check_and_is_never_overwritten() {
    let world = World::new();
    let report = world.json("check notes");
    assert_eq!((&report["ok"], &report["errors"], &report["warnings"]), (&json!(true), &json!([]), &json!([])));
    assert_eq!(
        [&report["agents"], &report["skills"], &report["stores"]],
        [&json!(["default"]), &json!(["review"]), &json!(["notes"])]
    );
    assert_has(world.ok("check notes -o toon"), "agents[1]: default");

    world.write("other/stores/notes.json", "mine");
    assert_has(world.fails("init other"), "exists already, and nothing was written");
    assert_eq!(world.files("other").into_values().collect::<Vec<_>>(), [b"mine"]);
}

#[test]
fn usage_errors_exit_1_and_help_exits_0() {
    let world = World::new();
    assert_has(world.fails("dev --port many"), "--port");
    assert_has(world.fails("nonsense"), "unrecognized subcommand");
    assert!(world.ok("--help").lines().count() <= 30);
    assert!(world.ok("backup --help").starts_with("Copy all of"));
    assert_eq!(world.ok("--version"), format!("roost {}\n", env!("CARGO_PKG_VERSION")));
    assert_has(world.ok("hub users add --help"), "Examples:\n  roost hub users add ann@example.com");
}

#[test]
fn completion_knows_flags_and_the_names_of_what_the_daemon_holds() {
    let ((mut world, _), upstream) = (World::mounted(), Upstream::start());
    let session = world.session("hello");
    world.as_owner("owner set");
    world.ok(&format!("integrations add mail --mcp {}/mcp", upstream.url));
    ["notify-send", "osascript"].iter().for_each(|program| world.script(program, "true"));
    let (request, trace) = (world.asks(&call("send_mail", json!({"to": "sam"}))), world.json("traces")[0]["id"].take());
    assert_has(world.ok("completions zsh"), "ROOST_COMPLETE");
    world.set("ROOST_COMPLETE", "fish");
    for (line, wanted) in [
        ("dev --allow-o", "--allow-origin\t"),
        ("dev no", "notes/"),
        ("help sessions li", "list\t"),
        ("logs n", "notes\t"),
        ("chat --agent d", "default"),
        ("sessions show ''", &format!("{session}\thello")),
        ("integrations add gith", "github\t"),
        ("tools list --integration m", "mail"),
        ("tools call --integration mail --tool ec", "echo"),
        ("approvals approve ''", &format!("{request}\tmail send_mail")),
        ("tools await-approval --request-id ''", &request),
        ("stores get n", "notes\t0 rows"),
        ("traces show ''", &format!("{}\thello", text(&trace))),
    ] {
        let offered = world.ok(&format!("-- roost {line}"));
        assert!(offered.starts_with(wanted), "{line}: {offered}");
    }
    world.env.remove("ROOST_COMPLETE");
}

#[test]
fn errors_name_the_file_and_the_line() {
    let world = World::new();
    world.write("notes/amodal.json", "{\n  \"name\": \"n\",\n  \"version\": 1\n}");
    world.write(
        "notes/amodal/stores/loans.json",
        "{\n\"key\": \"{id}\",\n\"schema\": {\"id\": {\"type\": \"string\"},}\n}",
    );
    world.write("notes/agents/default/agent.json", "{\n\n\"stores\": {\"notes\": \"all\"}}");
    let ran = world.run("check notes --json");
    let errors = &serde_json::from_str::<Value>(&ran.stdout).unwrap()["errors"];
    assert_eq!(ran.code, 1);
    assert_eq!(column(errors, "file"), ["amodal.json", "amodal/stores/loans.json", "agents/default/agent.json"]);
    assert_eq!(column(errors, "line"), [3, 3, 3]);
    assert_has(world.fails("dev -d notes"), "amodal/stores/loans.json:3: not valid JSON");
    assert_eq!(world.json("ps"), json!([]));
}

#[test]
fn a_directory_that_is_no_agent_says_how_to_make_one() {
    let world = World::new();
    fs::create_dir(world.path("empty")).unwrap();
    for command in ["check empty", "dev -d empty", "dev -d missing"] {
        assert_has(world.fails(command), "roost init");
    }
}

#[test]
fn start_up_checks_cover_both_roots() {
    let mut world = World::new();
    world.write("notes/tools/a/tool.json", r#"{"description": "d", "env": ["TOOL_TOP"]}"#);
    world.write("notes/amodal/tools/b/tool.json", r#"{"description": "d", "env": ["TOOL_INNER", "IS_SET"]}"#);
    for tool in ["tools/a", "amodal/tools/b"] {
        world.write(&format!("notes/{tool}/handler.ts"), "export default () => 1;");
    }
    world.write(
        "notes/connections/c/spec.json",
        r#"{"baseUrl": "http://127.0.0.1:1", "auth": {"type": "bearer", "token": "env:CONNECTION_TOP"}}"#,
    );
    world.write("notes/amodal/connections/d/spec.json", r#"{"baseUrl": "env:CONNECTION_INNER"}"#);
    world.write("notes/package.json", r#"{"dependencies": {"left-pad": "1"}}"#);
    let ran = world.set("IS_SET", "yes").run("dev -d notes --port 0 --model claude-x");
    assert_eq!(ran.code, 0);
    for missing in ["TOOL_TOP", "TOOL_INNER", "CONNECTION_TOP", "CONNECTION_INNER", "left-pad", "ANTHROPIC_API_KEY"] {
        assert_has(&ran.stderr, missing);
    }
    assert_lacks(ran.stderr, "IS_SET");
}

#[test]
fn a_model_is_told_of_both_roots_and_only_of_its_own_grants() {
    let (world, _) = World::mounted();
    world.write("notes/amodal/knowledge/hours.md", "# Hours\nOpen at nine.");
    world.write(
        "notes/amodal/skills/lend/SKILL.md",
        "# Skill: Lend a book\nLends.\nTrigger: a loan\n\n## Steps\nStamp it.",
    );
    world.write("notes/amodal/agents/clerk/AGENT.md", "Be a clerk.");
    world.write(
        "notes/amodal/agents/clerk/agent.json",
        r#"{"skills": ["lend"], "stores": {"notes": "read"}, "tools": ["load_knowledge"]}"#,
    );
    world.dev("notes");
    world.model.script([Reply::call("load_knowledge", json!({"name": "hours"}))
        .and_call("store__notes__set", json!({"value": {"slug": "a"}}))]);

    let calls = &world.json("chat --agent clerk hello")["tool_calls"];
    assert_eq!(
        column(calls, "output"),
        [
            json!({"name": "hours", "title": "Hours", "content": "# Hours\nOpen at nine."}),
            json!("this agent is not granted `store__notes__set`")
        ]
    );
    let seen = world.model.last();
    assert_eq!(
        seen.tools,
        [
            "load_knowledge",
            "store__notes__get",
            "store__notes__list",
            "store__notes__query",
            "ask_choice",
            "read_spilled_result",
            "stop_execution"
        ]
    );
    let places = ["Be a clerk.", "Stamp it.", "Open at nine.", "# Stores"].map(|part| seen.system.find(part).unwrap());
    assert!(places.is_sorted());
    assert_lacks(&seen.system, "Goes through the open to-dos");

    world.ok("chat --continue again");
    assert_has(world.model.last().system, "Be a clerk.");
    assert_has(world.fails("chat --agent nobody hello"), "there is no agent `nobody`; name one of `clerk`, `default`");
}

#[test]
fn files_as_windows_saves_them_give_the_same_agent() {
    let (world, _) = World::mounted();
    world.ok("chat hello");
    let clean = world.model.last();
    for (index, (path, bytes)) in world.files("notes").into_iter().enumerate() {
        let text = format!("\u{feff}{}", String::from_utf8(bytes).unwrap().replace('\n', "\r\n"));
        let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        fs::write(path, if index % 2 == 0 { text.into_bytes() } else { utf16 }).unwrap();
    }
    world.dev("notes");
    world.ok("chat hello");
    assert_eq!(world.model.last().body, clean.body);
}

#[test]
fn what_would_be_ignored_or_overwritten_draws_a_warning() {
    let world = World::new();
    for (path, content) in [
        ("stores/flat.json", r#"{"key": "id", "schema": {}}"#),
        ("stores/typo.json", r#"{"key": "{idd}", "schema": {"id": {"type": "string"}}}"#),
        ("knowledge/faq.txt", "text"),
        ("skills/loose.md", "# Skill: loose"),
        ("agents/default/agent.json", r#"{"tools": ["nope"]}"#),
        (".env", "A=1\nsource ../other\n"),
    ] {
        world.write(&format!("notes/{path}"), content);
        assert!(column(&world.json("check notes")["warnings"], "file").contains(&json!(path)), "{path}");
    }
}

#[test]
fn markdown_as_people_write_it_loads() {
    let (world, _) = World::mounted();
    world.write(
        "notes/skills/a/SKILL.md",
        "---\nname:\u{a0}a\ndescription: Use when: asked\nallowedTools: load_knowledge, b\n---\nSteps.",
    );
    world.write(
        "notes/agents/old/AGENT.md",
        "# Agent: Old\n\n## Config\n```yaml\nskills: [a]\n```\n\n## Prompt\nBe old.\n## Style\nBrief.",
    );
    world.write("notes/agents/ruled/AGENT.md", "---\nBe ruled.\n---\n");
    world.dev("notes");
    world.ok("chat --agent old hello");
    let seen = world.model.last();
    assert!(
        seen.system.contains("Be old.\n## Style")
            && seen.system.contains("Use when: asked")
            && !seen.system.contains("skills:")
    );
    assert_eq!(seen.tools, ["load_knowledge", "ask_choice", "read_spilled_result", "stop_execution"]);
    world.ok("chat --agent ruled hello");
    assert_has(world.model.last().system, "Be ruled.");
}
