//! The hub's model gateway, and when a run uses it.

use crate::support::{team::*, *};

fn set_rules(team: &Team, rules: Value) {
    team.admin.ok(&format!("PUT /v1/orgs/{}/models", team.org), rules);
}

fn usage(team: &Team) -> Value {
    team.admin.get(&format!("/v1/orgs/{}/models", team.org))["usage"].take()
}

#[test]
fn a_run_takes_the_gateway_or_its_own_key_by_the_rules() {
    let (team, mut world) = Team::with_member();
    set_rules(&team, json!({"default": "claude-team"}));
    team.hub.ok(&format!("hub users add {ADMIN} --org Bare --role admin"));
    let own = "http://127.0.0.1:1/v1";
    // The variable that is set, the flags, the model, where calls go, and any warning.
    for (variable, flags, model, route, warning) in [
        ("", "", "anthropic/claude-team", "/gateway/anthropic ", ""),
        ("", "--model gemini-x", "google/gemini-x", "/gateway/google ", ""),
        ("MODEL=other", "", "openai/other", "/gateway/openai/v1 ", ""),
        ("GEMINI_API_KEY=k", "", "google/gemini-3.6-flash", "googleapis.com", ""),
        ("GOOGLE_API_KEY=k", "--model gemini-x", "google/gemini-x", "googleapis.com", ""),
        ("ANTHROPIC_API_KEY=k", "--model claude-x", "anthropic/claude-x", "api.anthropic.com", ""),
        ("OPENAI_API_KEY=k", "--model other", "openai/other", "api.openai.com", ""),
        ("OPENAI_API_KEY=k", "", "anthropic/claude-team", "/gateway/anthropic ", ""),
        ("OPENAI_API_KEY=k", "--model claude-x", "anthropic/claude-x", "/gateway/anthropic ", ""),
        ("", &format!("--model m --base-url {own}"), "openai/m", own, ""),
        (&format!("LLM_BASE_URL={own}"), "--model m", "openai/m", own, ""),
        (&format!("OPENAI_BASE_URL={own}"), "--model m", "openai/m", own, ""),
        (&format!("OPENAI_BASE_URL={own}"), "--model m --gateway", "openai/m", "/gateway/openai/v1 ", ""),
        (&format!("OPENAI_BASE_URL={own}"), "", "", "", "no model is set up"),
        ("GEMINI_API_KEY=k", "--gateway", "anthropic/claude-team", "/gateway/anthropic ", ""),
        ("", "--no-gateway", "", "", "no model is set up"),
        ("", "--provider anthropic", "anthropic/claude-team", "/gateway/anthropic ", ""),
        ("LLM_PROVIDER=openai", "", "", "", "openai also needs a model"),
        ("", "--provider openai --model claude-x", "openai/claude-x", "/gateway/openai/v1 ", ""),
        ("", "--model ollama/m", "ollama/m", "127.0.0.1:11434", ""),
        (
            "GEMINI_API_KEY=k",
            "--gateway --org bare",
            "google/gemini-3.6-flash",
            "googleapis.com",
            "Bare has no provider keys",
        ),
        ("", "--org nope", "", "", "no organisation `nope`"),
    ] {
        world.write("notes/.env", variable);
        let ran = world.run(&format!("dev notes -d --port 0 --json {flags}"));
        let mount: Value = serde_json::from_str(&ran.stdout).unwrap();
        let [found, path] = ["model", "route"].map(|field| mount[field].as_str().unwrap_or_default());
        let is_warned = ran.stderr.contains(warning) && ran.stderr.is_empty() == warning.is_empty();
        assert!(
            found == model && path.contains(route) && is_warned,
            "{variable} {flags}: {found} at {path}\n{}",
            ran.stderr
        );
    }
    assert_eq!(
        world.json("dev notes -d --port 0 --model ollama/m --fallback-model claude-x")["fallback_model"],
        Value::Null
    );
    team.hub.ok("hub stop");
    let ran = world.set("GEMINI_API_KEY", "k").run("dev notes -d --port 0 --gateway");
    assert!(ran.stderr.contains("cannot connect") && ran.stdout.contains("key from GEMINI_API_KEY"), "{}", ran.stderr);
}

#[test]
fn members_call_each_provider_without_its_key_until_their_access_ends() {
    let (team, world) = Team::with_member();
    for model in ["claude-a", "gemini-b", "gpt-c"] {
        world.dev(&format!("notes --model {model}"));
        assert_eq!((world.ok("chat hi"), team.hub.model.last().model), ("echo: hi\n".into(), model.into()));
    }
    let (rows, own) = (usage(&team), world.json("usage"));
    assert_eq!(column(&rows, "model"), ["anthropic/claude-a", "google/gemini-b", "openai/gpt-c"]);
    assert_eq!(column(&rows, "output_tokens").iter().filter_map(Value::as_u64).sum::<u64>(), own["output_tokens"]);
    assert_eq!(
        [column(&rows, "estimated_calls"), column(&rows, "cost_usd")],
        [vec![json!(0); 3], vec![Value::Null; 3]]
    );
    world.write("notes/evals/hi.md", "# Hi\n\n## Query\nhi\n\n## Assertions\n- contains: echo\n");
    world.ok("eval --path notes");
    world.fails("eval --path notes --no-gateway");

    let [kept, again, fresh] = ["", "", "--refresh"].map(|flag| world.json(&format!("gateway {flag}"))["key"].take());
    assert!(kept == again && kept != fresh);
    let keyed = Api::at(&team.url).bearing(text(&fresh));
    assert_eq!(keyed.send("POST /gateway/openai/v1/files", json!({})).0, 404);
    team.admin.ok(&format!("PUT /v1/orgs/{}/providers/openai", team.org), json!({"key": "throw-away-wrong-key"}));
    let said = world.fails("chat hi");
    assert!(said.contains("the organisation's key") && !said.contains("throw-away"), "{said}");
    for home in [&world, &team.hub] {
        home.assert_no_file_holds(KEY);
    }
    team.hub.model.script([Reply::text("Half done").held_by(&Gate::default())]);
    let body = json!({"contents": [{"role": "user", "parts": [{"text": "hi"}]}]});
    let mut open = keyed.events("POST /gateway/google/v1beta/models/gemini-b:streamGenerateContent?alt=sse", body);
    assert!(open.next().is_some());
    world.ok("logout");
    assert!(open.all(|event| !event.to_string().contains("done")), "the stream is cut");
    assert_has(world.fails("chat hi"), "revoked");
    assert_eq!(column(&team.hub.json(&format!("hub tokens list --user {ADMIN}")), "kind"), ["admin", "cli"]);
}

#[test]
fn another_members_token_neither_gets_nor_replaces_the_logins_gateway_key() {
    let (team, mut world) = Team::with_member();
    team.hub.ok("hub users add bob@example.test");
    let (own, token) = (world.json("gateway")["key"].take(), team.token("bob@example.test", "cli"));
    assert_ne!(world.set("ROOST_TOKEN", &token).json("gateway")["key"], own);
    assert_eq!(world.set("ROOST_TOKEN", "").json("gateway")["key"], own);

    let mut script = World::new();
    script.set("ROOST_API_URL", &team.url).set("ROOST_TOKEN", &token);
    let keyed = Api::at(&team.url).bearing(text(&script.json("gateway")["key"]));
    assert_eq!(keyed.get("/v1/gateway")["providers"], world.json("gateway")["providers"]);
}

#[test]
fn a_stream_passes_at_once_and_counts_against_the_quota_even_if_it_is_cut() {
    let ((team, world), gate) = (Team::with_member(), Gate::default());
    let keyed = Api::at(&team.url).bearing(text(&world.json("gateway")["key"]));
    let (line, long) = ("POST /gateway/openai/v1/chat/completions", "x".repeat(40_000));
    let body = |model: &str| json!({"model": model, "stream": true, "messages": [{"role": "user", "content": long}]});
    set_rules(&team, json!({"allowed": ["gpt-*, claude-one"], "member_tokens": 10_000}));
    assert_has(keyed.send(line, body("other")).1.to_string(), "only openai/gpt-*, anthropic/claude-one");
    let twice = keyed.request(line).body(r#"{"model": "gpt-a", "model": "other"}"#).send().unwrap();
    assert_has(twice.text().unwrap(), "duplicate field");
    team.hub.model.script([Reply::fault(Fault::RateLimited { seconds: 7.0 }), Reply::text("Half done").held_by(&gate)]);
    assert_eq!(keyed.request(line).json(&body("gpt-a")).send().unwrap().headers()["retry-after"], "7");
    assert_eq!(usage(&team), json!([]), "a refused call costs nothing");

    assert!(keyed.events(line, body("gpt-a")).any(|event| event["choices"][0]["delta"]["content"] == "Half "));
    wait_until("the cut call is charged", || usage(&team)[0]["estimated_calls"] == 1);
    team.hub.kill_daemon();
    team.hub.ok("daemon start");
    world.dev("notes --model gpt-a");
    assert_has(world.fails("chat hi"), "your quota of 10000 tokens");
    set_rules(&team, json!({"org_usd": 0.001}));
    assert_has(world.fails("chat hi"), "no price for openai/gpt-a");
    team.hub.write("home/prices.json", r#"{"gpt-a": {"input": 1000, "output": 1000}}"#);
    world.ok("chat hi");
    assert_has(world.fails("chat hi"), "the organisation's quota of $0.001");
    assert_eq!(team.hub.model.answered(), 3);
    assert_has(
        team.admin
            .send(&format!("PUT /v1/orgs/{}/models", team.org), json!({"allowed": ["a"], "default": "b"}))
            .1
            .to_string(),
        "not one of",
    );
}
