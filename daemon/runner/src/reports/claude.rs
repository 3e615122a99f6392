//! The limits of the plan that Claude Code is logged in to.

use std::path::Path;

use jiff::Timestamp;
use roost_proto::{Plan, PlanWindow};
use serde::Deserialize;
use serde_json::Value;

use super::{CredentialStore, fetch, has_expired, login_in, login_on_disk};
use crate::site::Site;

const URL: &str = "https://api.anthropic.com/api/oauth/usage";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    claude_ai_oauth: Option<Login>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    access_token: String,
    expires_at: Option<f64>,
    scopes: Option<Vec<String>>,
    subscription_type: Option<String>,
}

#[derive(Deserialize)]
struct Usage {
    five_hour: Option<Window>,
    seven_day: Option<Window>,
    seven_day_opus: Option<Window>,
    seven_day_sonnet: Option<Window>,
    limits: Option<Vec<Window>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Window {
    #[serde(alias = "percent")]
    utilization: Option<f64>,
    resets_at: Option<Timestamp>,
    kind: String,
    scope: Value,
}

async fn stored(site: &Site) -> Result<Option<Credentials>, String> {
    let custom = site.variable("CLAUDE_CONFIG_DIR");
    let suffix = custom.as_ref().map(|dir| {
        let digest = ring::digest::digest(&ring::digest::SHA256, dir.as_bytes());
        digest.as_ref()[..4].iter().fold("-".to_owned(), |hex, byte| format!("{hex}{byte:02x}"))
    });
    if let Some(command) = roost_os::keychain_lookup(&format!("Claude Code-credentials{}", suffix.unwrap_or_default()))
    {
        let found = site.command(Path::new(&command[0])).args(&command[1..]).kill_on_drop(true).output().await;
        if let Some(output) = found.ok().filter(|output| output.status.success()) {
            return login_in("the keychain's entry", &output.stdout).map(Some);
        }
    }
    login_on_disk(site, CredentialStore::Claude)
}

pub(super) async fn read(site: &Site) -> Result<Plan, String> {
    let login = stored(site).await?.and_then(|all| all.claude_ai_oauth).ok_or("no login of Claude Code was found")?;
    if has_expired(login.expires_at) {
        return Err("the login has expired; Claude Code renews it when it is next used".into());
    }
    if login.scopes.is_some_and(|scopes| !scopes.iter().any(|scope| scope == "user:profile")) {
        return Err("the login lacks the scope user:profile".into());
    }
    let sign = |request: reqwest::RequestBuilder| {
        request.bearer_auth(&login.access_token).header("anthropic-beta", "oauth-2025-04-20")
    };
    let usage: Usage = fetch(site, "ROOST_CLAUDE_USAGE_URL", URL, sign).await?;
    let fixed = [
        ("5 hours", usage.five_hour),
        ("7 days", usage.seven_day),
        ("7 days, Opus", usage.seven_day_opus),
        ("7 days, Sonnet", usage.seven_day_sonnet),
    ];
    let listed = usage.limits.into_iter().flatten().map(|window| {
        let name = match (window.kind.as_str(), window.scope["model"]["display_name"].as_str()) {
            ("session", _) => "5 hours".into(),
            ("weekly_all", _) => "7 days".into(),
            (_, Some(model)) => format!("7 days, {model:.40}"),
            (kind, None) => format!("{kind:.40}"),
        };
        (name, window)
    });
    let mut windows = Vec::<PlanWindow>::new();
    for (name, window) in fixed.into_iter().filter_map(|(name, window)| Some((name.to_owned(), window?))).chain(listed)
    {
        let used = window.utilization.filter(|_| windows.iter().all(|known| known.name != name));
        windows.extend(used.map(|used_percent| PlanWindow {
            name,
            used_percent,
            resets_at: window.resets_at.map(Into::into),
        }));
    }
    Ok(Plan { name: login.subscription_type, windows, ..Plan::default() })
}
