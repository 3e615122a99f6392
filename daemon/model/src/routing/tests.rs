use super::*;

/// The route for `NAME=value` words, where lower-case names are flags.
fn route(words: &str, manifest: Option<&Choice>, defaults: &Defaults) -> Result<Vec<String>, Unusable> {
    let values: BTreeMap<_, _> = words.split_whitespace().filter_map(|word| word.split_once('=')).collect();
    let get = |name: &str| values.get(name).map(|value| (*value).to_owned());
    let flags = Choice { model: get("model"), provider: get("provider"), base_url: get("url"), ..Choice::default() };
    let route = Settings { flags: &flags, variable: &get, manifest, defaults }.route(None)?;
    Ok(route.models.iter().map(|model| format!("{model} {}", model.describe_route())).collect())
}

fn plain(words: &str) -> Vec<String> {
    route(words, None, &Defaults::default()).unwrap()
}

#[test]
fn the_name_picks_the_provider_and_flags_beat_variables() {
    for (words, expected) in [
        (
            "GOOGLE_API_KEY=k",
            "google/gemini-3.6-flash https://generativelanguage.googleapis.com (Gemini API, key from GOOGLE_API_KEY)",
        ),
        (
            "MODEL=gpt-x model=claude-x ANTHROPIC_API_KEY=k",
            "anthropic/claude-x https://api.anthropic.com (Messages API, key from ANTHROPIC_API_KEY)",
        ),
        (
            "model=anthropic/x ANTHROPIC_API_KEY=k",
            "anthropic/x https://api.anthropic.com (Messages API, key from ANTHROPIC_API_KEY)",
        ),
        (
            "model=gpt-x OPENAI_API_KEY=k",
            "openai/gpt-x https://api.openai.com/v1 (Responses API, key from OPENAI_API_KEY)",
        ),
        ("model=anthropic/x OPENAI_BASE_URL=http://r/v1", "openai/anthropic/x http://r/v1 (Chat Completions, no key)"),
        (
            "model=claude-x LLM_PROVIDER=openai url=http://u:p@a/ LLM_BASE_URL=http://b",
            "openai/claude-x http://a (Chat Completions, no key)",
        ),
        (
            "model=claude-x OPENAI_BASE_URL=http://r ANTHROPIC_API_KEY=k",
            "anthropic/claude-x https://api.anthropic.com (Messages API, key from ANTHROPIC_API_KEY)",
        ),
    ] {
        assert_eq!(plain(words), [expected], "{words}");
    }
}

#[test]
fn an_unrelated_key_is_no_key() {
    let none = Defaults::default();
    assert!(matches!(route("OPENAI_API_KEY=k", None, &none), Err(Unusable::NothingChosen)));
    assert!(matches!(route("model=claude-x OPENAI_API_KEY=k", None, &none), Err(Unusable::NoKey { .. })));
}

#[test]
fn a_fallback_shares_the_server_only_within_a_vendor() {
    assert_eq!(plain("model=a url=http://s ROOST_FALLBACK_MODEL=b")[1], "openai/b http://s (Chat Completions, no key)");
    assert!(plain("model=ollama/a ROOST_FALLBACK_MODEL=b")[1].starts_with("ollama/b http://127.0.0.1:11434/v1"));
    let other = plain("model=a url=http://s ROOST_FALLBACK_MODEL=claude-b ANTHROPIC_API_KEY=k");
    assert!(other[1].starts_with("anthropic/claude-b https://api.anthropic.com"));
}

#[test]
fn saved_keys_and_saved_servers_keep_to_each_other() {
    let mut defaults = Defaults::default();
    defaults.set(Choice::of_model("gpt-x".into()), None, |_| Some("real".into())).unwrap();
    assert!(route("", None, &defaults).unwrap()[0].ends_with("key from `roost model set`)"));
    assert_eq!(route("url=http://s", None, &defaults).unwrap(), ["openai/gpt-x http://s (Chat Completions, no key)"]);

    let local = Choice { base_url: Some("http://local".into()), ..Choice::of_model("m".into()) };
    defaults.set(local, None, |_| Some("real".into())).unwrap();
    assert_eq!(
        route("OPENAI_API_KEY=k", None, &defaults).unwrap(),
        ["openai/m http://local (Chat Completions, no key)"]
    );

    let manifest = Choice::of_model("gpt-own".into());
    assert!(route("", Some(&manifest), &defaults).unwrap()[0].starts_with("openai/gpt-own https://api.openai.com"));
}
