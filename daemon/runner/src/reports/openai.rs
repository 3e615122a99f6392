//! The limits of the ChatGPT plan that OpenCode is logged in to.

use roost_proto::{Plan, PlanWindow, Timestamp};
use serde::Deserialize;

use super::{CredentialStore, fetch, has_expired, login_on_disk};
use crate::{opencode::Client, site::Site};

const URL: &str = "https://chatgpt.com/backend-api/wham/usage";

#[derive(Deserialize)]
struct File {
    openai: Option<Login>,
}

#[derive(Deserialize)]
struct Credentials {
    data: Vec<Credential>,
}

#[derive(Deserialize)]
struct Credential {
    #[serde(rename = "integrationID")]
    integration: String,
    active: bool,
    value: Login,
}

/// One with a key in place of a token has no plan.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Login {
    access: Option<String>,
    expires: Option<f64>,
    #[serde(rename = "accountId", alias = "accountID")]
    account: Option<String>,
    metadata: Option<Box<Login>>,
}

#[derive(Deserialize)]
struct Usage {
    plan_type: Option<String>,
    rate_limit: Option<Limit>,
    additional_rate_limits: Option<Vec<NamedLimit>>,
}

#[derive(Deserialize)]
struct NamedLimit {
    limit_name: String,
    rate_limit: Option<Limit>,
}

#[derive(Deserialize)]
struct Limit {
    primary_window: Option<Window>,
    secondary_window: Option<Window>,
}

#[derive(Deserialize)]
struct Window {
    used_percent: f64,
    limit_window_seconds: u64,
    reset_at: Option<i64>,
}

async fn login_at(client: Client) -> Option<Login> {
    let mut all = client.get::<Credentials>("/credential", &[]).await.ok()?.data.into_iter();
    all.find(|credential| credential.integration == "openai" && credential.active).map(|credential| credential.value)
}

pub(super) async fn read(site: &Site, v2: Option<Client>) -> Result<Plan, String> {
    let login = match v2 {
        Some(client) => login_at(client).await,
        None => login_on_disk::<File>(site, CredentialStore::OpenCode)?.and_then(|file| file.openai),
    };
    let Login { access, expires, account, metadata } = login.unwrap_or_default();
    let (token, account) =
        (access.ok_or("OpenCode has no ChatGPT login")?, account.or(metadata.and_then(|more| more.account)));
    if has_expired(expires) {
        return Err("the login has expired; OpenCode renews it when it is next used".into());
    }
    let sign = |request: reqwest::RequestBuilder| {
        account.iter().fold(request.bearer_auth(&token), |request, id| request.header("ChatGPT-Account-Id", id))
    };
    let usage: Usage = fetch(site, "ROOST_OPENAI_USAGE_URL", URL, sign).await?;
    let others = usage
        .additional_rate_limits
        .into_iter()
        .flatten()
        .map(|named| (format!(", {:.40}", named.limit_name), named.rate_limit));
    let mut windows = Vec::new();
    for (whose, limit) in [(String::new(), usage.rate_limit)].into_iter().chain(others) {
        // Either window can be the long one, so each is named by its length.
        for window in limit.into_iter().flat_map(|limit| [limit.primary_window, limit.secondary_window]).flatten() {
            let name = match window.limit_window_seconds {
                seconds @ 172_800.. => format!("{} days{whose}", seconds / 86_400),
                seconds @ 7200.. => format!("{} hours{whose}", seconds / 3600),
                seconds => format!("{} minutes{whose}", seconds / 60),
            };
            windows.push(PlanWindow {
                name,
                used_percent: window.used_percent,
                resets_at: window.reset_at.map(|seconds| Timestamp { seconds, nanos: 0 }),
            });
        }
    }
    Ok(Plan { name: usage.plan_type, windows, ..Plan::default() })
}
