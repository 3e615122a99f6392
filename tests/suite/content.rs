//! Packages, a custom UI, indexed queries, and the old store tools.

use crate::support::*;

#[test]
fn a_package_is_one_more_root_below_the_directorys_own() {
    let (world, upstream) = (World::scripted(), Upstream::start());
    world.manifest(json!({"packages": ["@acme/crm", {"package": "skills", "use": ["skills.triage"]}, "missing"]}));
    world.put("node_modules/@acme/crm/connections/crm/spec.json", json!({"baseUrl": upstream.url}));
    world.write("a/node_modules/@acme/crm/connections/crm/surface.md", "The package's surface.");
    world.write("a/node_modules/@acme/crm/knowledge/terms.md", "Theirs.");
    world.write(
        "a/node_modules/@acme/crm/tools/ping/handler.ts",
        "export const description = 'x';\nexport default () => ({ pong: 1 });",
    );
    ["triage", "other"].iter().for_each(|name| {
        world.write(&format!("a/node_modules/skills/skills/{name}/SKILL.md"), format!("# Skill: {name}\n## Do"))
    });
    world.write("a/knowledge/terms.md", "Ours.");
    world.put("connections/crm/policy.json", json!({"endpoints": {"GET /a": {"confirm": "never"}}}));
    let report = world.json("check a");
    assert_eq!(
        (&report["skills"], column(&report["warnings"], "message")),
        (&json!(["triage"]), vec![json!("not installed: missing; run `npm install`")])
    );
    world.dev("a");
    assert_eq!(world.model_calls("ping", json!({})), json!({"pong": 1}));
    assert_has(
        text(
            &world.model_calls(
                "request",
                json!({"connection": "crm", "method": "GET", "endpoint": "/a", "intent": "read"}),
            )["error"],
        ),
        "forbids",
    );
    let prompt = world.model.last().system;
    assert!(
        prompt.contains("Ours.") && !prompt.contains("Theirs.") && prompt.contains("The package's surface."),
        "{prompt}"
    );
}

#[test]
fn a_built_ui_takes_the_root_and_nothing_beside_it_is_served() {
    let world = World::scripted();
    world.manifest(json!({"runtimeApp": {"custom": true}}));
    assert_has(world.run("check a").stderr, "run `npm run build`");
    let api = world.dev("a");
    let get = |path: &str| {
        api.request(&format!("GET {path}"))
            .send()
            .map(|answer| (answer.status().as_u16(), answer.text().unwrap()))
            .unwrap()
    };
    assert_has(get("/").1, "/_roost/chat.js");
    [("dist/index.html", "app"), ("dist/assets/a.js", "js"), ("public/logo.svg", "svg"), ("dist/.secret", "no")]
        .iter()
        .for_each(|(path, text)| world.write(&format!("a/{path}"), text));
    for (path, body) in [("/", "app"), ("/loans/7", "app"), ("/assets/a.js", "js"), ("/logo.svg", "svg")] {
        assert_eq!(get(path), (200, body.into()), "{path}");
    }
    for path in
        ["/assets/gone.js", "/.secret", "/.env", "/..%2f.env", "/..%2famodal.json", "/amodal.json", "/api/automations"]
    {
        assert_eq!(get(path).0, 404, "{path}");
    }
    assert_has(get("/_roost/chat").1, "/_roost/chat.js");
    assert_eq!(api.request("GET /logo.svg").header("host", "rebound.test").send().unwrap().status(), 403);
    world.manifest(json!({"runtimeApp": {"custom": true, "dist": "."}}));
    assert_has(world.fails("check a"), "inside the agent's");
}

#[test]
fn an_index_gives_what_a_scan_does_whenever_it_is_added_and_in_its_own_scope() {
    let world = World::scripted();
    let define = |indexed: Value| {
        world.put("stores/loans.json", json!({"key": "{id}", "deletable": true, "indexed": indexed, "schema": {}}))
    };
    define(json!([]));
    let api = world.dev("a");
    let write = |round: usize| {
        for number in 0..12 {
            let who = [json!("sam"), json!(null), json!("k".repeat(500))][(number * round) % 3].clone();
            api.ok(
                "POST /api/stores/loans",
                json!({"id": (number * round) % 17, "who": who, "copy": who, "even": number % 2}),
            );
        }
        api.ok("POST /api/stores/loans?scope_id=other", json!({"id": 99, "who": "sam", "copy": "sam"}));
        world.model_calls("store__loans__remove", json!({ "key": round }));
    };
    for (round, indexed) in [(1, json!(["who"])), (2, json!([])), (4, json!(["even", "who"]))] {
        write(round);
        world.reloading(|| define(indexed));
        for (value, rest) in
            [(json!("sam"), "&limit=3&offset=1"), (json!(null), "&sort=-id"), (json!("k".repeat(500)), "")]
        {
            for more in [json!({}), json!({"even": 1})] {
                let [by_index, by_scan] = ["who", "copy"].map(|field| {
                    let mut filter = more.clone();
                    filter[field] = value.clone();
                    api.get(&format!("/api/stores/loans?filter={filter}{rest}"))
                });
                assert_eq!(by_index, by_scan);
                assert!(!column(&by_index["documents"], "key").contains(&json!("99")));
            }
        }
    }
    assert!(api.get(r#"/api/stores/loans?filter={"who":"sam"}"#)["total"].as_u64() > Some(2));
}

#[test]
fn the_old_store_tools_are_offered_to_a_prompt_that_names_them() {
    let world = World::scripted();
    world.loans();
    world.write("a/agents/main.md", "Save with store_loans_batch.");
    world.dev("a");
    assert_eq!(world.model_calls("store_loans_batch", json!({"items": [{"id": "b"}, {"id": "a"}]}))["stored"], 2);
    assert!(
        world.model.last().tools.contains(&"store_loans_batch".into())
            && !world.model.last().tools.contains(&"query_store".into())
    );
    assert_eq!(
        column(&world.model_calls("query_store", json!({"store": "loans", "sort": "-id"}))["documents"], "key"),
        ["b", "a"]
    );
}

#[test]
fn check_names_the_file_the_line_and_the_field() {
    let tool = "export default {\n  description: 'x',\n  timeout: '30s',\n  handle() {},\n};";
    let uses = "{\"description\": \"x\",\n\"uses\": {\"tools\": [\"store__loan__get\"], \"subagents\": [\"revv\"]}}";
    for (path, content, said) in [
        ("tools/b/tool.ts", tool, "3: `timeout`: invalid type: string \"30s\", expected a number"),
        ("tools/a/tool.json", uses, "2: there is no tool named `store__loan__get`"),
        ("tools/a/tool.json", uses, "2: there is no agent named `revv`"),
        (
            "amodal.json",
            r#"{"name": "a", "memory": true}"#,
            "1: `memory`: invalid type: boolean `true`, expected an object",
        ),
        ("connections/c/policy.json", "{\n\"endpoint\": {\"POST /a\": {}}}", "2: `endpoint` would be ignored"),
        ("connections/c/policy.json", "{\"POST /a\": {}}", "1: `POST /a` would be ignored"),
        (
            "connections/c/policy.json",
            "{\"endpoints\": {\"POST /a\": {\n\"Confirm\": \"never\"}}}",
            "2: `Confirm` would be ignored; write `confirm`",
        ),
        ("connections/c/api.json", "{\n\"paths\": ", "2: not valid JSON"),
    ] {
        let world = World::scripted();
        world.handler("a", json!({}), "");
        world.put(
            "connections/c/spec.json",
            json!({"baseUrl": "http://127.0.0.1:1", "openapi": {"source": "./api.json"}}),
        );
        world.put("connections/c/api.json", json!({}));
        world.write(&format!("a/{path}"), content);
        assert_has(world.run("check a").stderr, &format!("{path}:{said}"));
    }
}

#[test]
fn a_label_in_markdown_may_be_bold_or_an_item() {
    let world = World::scripted();
    for (name, line) in
        [("a", "**Schedule:** `0 9 * * *`"), ("b", "- **Schedule**: 0 9 * * *"), ("c", "Schedule: 0 9 * * *")]
    {
        world.write(&format!("a/automations/{name}.md"), format!("# Automation: x\n{line}\n\n## Check\nLook."));
    }
    world.dev("a");
    assert_eq!(column(&world.json("automations list"), "schedule"), ["0 9 * * *"; 3]);
}

#[test]
fn markdown_keeps_a_manual_trigger_and_the_description_in_a_skills_front_matter() {
    let world = World::scripted();
    world.write("a/automations/a.md", "# Automation: x\nSchedule: 0 9 * * *\nTrigger: manual\n\n## Check\nLook.");
    world.write("a/skills/lend/SKILL.md", "---\ndescription: Lends a book.\n---\n# Skill: Lend\n\n## Steps\nStamp it.");
    world.dev("a");
    let listed = &world.json("automations list")[0];
    assert_eq!((text(&listed["trigger"]), &listed["next_run"]), ("manual", &Value::Null));
    world.ok("chat hi");
    assert_has(world.model.last().system, "Lends a book.");
}
