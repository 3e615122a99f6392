//! A script's `fetch`.

use base64::{Engine, prelude::BASE64_STANDARD};
use roost_bundle::Environment;
use roost_gateway::{
    Failure, Result,
    integrations::web_url,
    rest::Fetch,
    tape::{plain_headers, taped},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Version;

type Headers = Vec<(String, String)>;

/// Text stays text, so that a recording can be read, and its secrets found.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Body {
    Text(String),
    Bytes(Vec<u8>),
}

impl Body {
    fn of(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|not_text| Self::Bytes(not_text.into_bytes()), Self::Text)
    }

    fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Fetched {
    status: u16,
    url: String,
    headers: Headers,
    body: Body,
}

fn invalid(what: &str) -> Failure {
    Failure::Invalid(format!("the {what} is not valid"))
}

/// Bodies come and go as base64.
pub(super) async fn fetch(
    version: &Version,
    url: &str,
    method: &str,
    headers: Headers,
    body: Option<String>,
) -> Result<Value> {
    let body = body.map(|body| BASE64_STANDARD.decode(body)).transpose().map_err(|_| invalid("body"))?.map(Body::of);
    let asked =
        || ("the web".into(), json!({"method": method, "url": url, "headers": plain_headers(&headers), "body": body}));
    let live = send(&version.environment, url, method, &headers, body.as_ref());
    let Fetched { status, url, headers, body } = taped(version.tape.as_deref(), asked, live).await?;
    let reason = reqwest::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
    let body = BASE64_STANDARD.encode(body.into_bytes());
    Ok(
        json!({"status": status, "statusText": reason.unwrap_or_default(), "url": url, "headers": headers, "body": body}),
    )
}

/// It carries only what the script gives it.
async fn send(
    environment: &Environment,
    url: &str,
    method: &str,
    headers: &[(String, String)],
    body: Option<&Body>,
) -> Result<Fetched> {
    let url = web_url(url)?;
    let method: reqwest::Method = method.parse().map_err(|_| invalid("method"))?;
    let request =
        Fetch { method, headers: headers.to_vec(), body: body.cloned().map(Body::into_bytes), ..Fetch::get(url) };
    let (answer, url) = request.send(|name| environment.get(name).map(Into::into)).await?;
    let headers: Headers = answer
        .headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect();
    Ok(Fetched { status: answer.status.as_u16(), url: url.into(), headers, body: Body::of(answer.body) })
}
