//! One call through the gateway: checking it, sending it on with the organisation's key, and passing the answer back.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use hyper::{
    HeaderMap, Response, StatusCode, Uri,
    header::{CONTENT_TYPE, HeaderName},
};
use roost_gateway::{Failure, integrations::web_url};
use roost_model::{Provider, Usage, network::root_cause};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::{
    Rules, hosted,
    ledger::{Account, account_of},
    meter::{Meter, Reader},
};
use crate::{
    Hub,
    accounts::{Access, Need},
    relay::Pass,
};

/// A model that thinks, and does not stream, can be silent for this long.
const SILENCE: Duration = Duration::from_mins(15);
const SENT_ON: [&str; 4] = ["accept", "anthropic-beta", "anthropic-version", "openai-beta"];
const SENT_BACK: [&str; 6] =
    ["content-type", "retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id"];

pub struct Refusal {
    pub status: StatusCode,
    /// The one that OpenAI has for it, which clients know.
    pub code: &'static str,
    pub message: String,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let (status, code) = match failure {
            Failure::NotOwner(_) => (StatusCode::UNAUTHORIZED, "invalid_api_key"),
            Failure::Denied(_) => (StatusCode::FORBIDDEN, "permission_error"),
            Failure::NotFound(_) => (StatusCode::NOT_FOUND, "not_found_error"),
            Failure::Invalid(_) | Failure::Conflict(_) => (StatusCode::BAD_REQUEST, "invalid_request_error"),
            Failure::Throttled(_) => (StatusCode::TOO_MANY_REQUESTS, "insufficient_quota"),
            Failure::Internal(_) => (StatusCode::SERVICE_UNAVAILABLE, "api_error"),
            _ => (StatusCode::BAD_GATEWAY, "api_error"),
        };
        Self { status, code, message: failure.to_string() }
    }
}

/// What is read of a request. A field that comes twice is refused, so the provider cannot take another model from it.
#[derive(Deserialize)]
struct Asked {
    model: Option<String>,
    stream: Option<bool>,
    stream_options: Option<serde_json::Map<String, Value>>,
    background: Option<bool>,
    /// A router's list of other models to try.
    models: Option<serde::de::IgnoredAny>,
    tools: Option<Vec<Tool>>,
}

#[derive(Deserialize)]
struct Tool {
    r#type: Option<String>,
}

/// The rest of the provider's URL, the model if that names it, and whether the call is free. No route is passed on
/// that lists or changes the organisation's files and stored answers.
fn endpoint(provider: Provider, path: &str) -> Option<(&str, Option<&str>, bool)> {
    match (provider, path) {
        (Provider::OpenAi, "v1/chat/completions" | "v1/responses" | "v1/embeddings") => Some((&path[3..], None, false)),
        (Provider::Anthropic, "v1/messages" | "v1/messages/count_tokens") => {
            Some((path, None, path.ends_with("tokens")))
        }
        (Provider::Google, _) => {
            let (model, verb) = path.strip_prefix("v1beta/models/")?.split_once(':')?;
            let is_plain = model.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
            let is_known = ["generateContent", "streamGenerateContent", "countTokens"].contains(&verb);
            (is_plain && is_known).then_some((path, Some(model), verb == "countTokens"))
        }
        _ => None,
    }
}

fn copied(headers: &HeaderMap, names: &[&'static str]) -> HeaderMap {
    let with_name = |name: &&'static str| {
        let name = HeaderName::from_static(name);
        headers.get_all(&name).into_iter().map(move |value| (name.clone(), value.clone()))
    };
    names.iter().flat_map(with_name).collect()
}

impl Hub {
    async fn check_quotas(&self, rules: &Rules, account: &Account, member: &str, model: &str) -> crate::Result<()> {
        let (of_org, of_member) = self.used(account, member).await?;
        if rules.org_usd.or(rules.member_usd).is_some() && (self.pricing)(model, Usage::default()).is_none() {
            return Err(Failure::Denied(format!("a quota is in dollars, and the hub knows no price for {model}")));
        }
        let quotas = [
            ("the organisation's", of_org, rules.org_tokens, rules.org_usd),
            ("your", of_member, rules.member_tokens, rules.member_usd),
        ];
        for (whose, used, tokens, usd) in quotas {
            let reached = tokens.filter(|most| used.tokens() >= *most).map(|most| format!("{most} tokens"));
            if let Some(quota) = reached.or(usd.filter(|most| used.cost.usd() >= *most).map(roost_proto::dollars)) {
                return Err(Failure::Throttled(format!(
                    "{whose} quota of {quota} for {} is used up; an admin can raise it",
                    account.1
                )));
            }
        }
        Ok(())
    }

    /// `path` follows the provider's name in the gateway's URL.
    pub async fn call_model(
        self: Arc<Self>,
        by: &Access,
        (provider, path): (&str, &str),
        (uri, headers): (&Uri, &HeaderMap),
        mut body: Bytes,
    ) -> crate::Result<Response<impl Stream<Item = io::Result<Bytes>> + use<>>> {
        let (provider, org, member) = (hosted(provider)?, by.token.org.as_deref().unwrap_or_default(), by.name());
        let unknown = || Failure::NotFound(format!("the gateway does not pass on {provider}'s `{path:.100}`"));
        let (rest, named, is_free) = endpoint(provider, path).ok_or_else(unknown)?;
        let unreadable = |why: serde_json::Error| Failure::Invalid(format!("the body is not as expected: {why:.300}"));
        let asked: Asked = serde_json::from_slice(&body).map_err(unreadable)?;
        let name = named.or(asked.model.as_deref()).filter(|name| (1..=200).contains(&name.len()));
        let model =
            format!("{provider}/{}", name.ok_or_else(|| Failure::Invalid("the request names no model".into()))?);
        let (setup, account) = (self.model_setup(org).await?, account_of(org));
        let key = setup.keys.get(&provider.to_string());
        let key = key.ok_or_else(|| {
            Failure::Invalid(format!("the organisation has no key for {provider}; an admin can add one"))
        })?;
        if !setup.rules.allows(&model) {
            return Err(Failure::Invalid(format!(
                "the organisation does not allow {model}, only {:.600}",
                setup.rules.allowed.join(", ")
            )));
        } else if asked.models.is_some()
            || asked.tools.iter().flatten().any(|tool| tool.r#type.as_deref() == Some("image_generation"))
        {
            return Err(Failure::Invalid(
                "`models` and `image_generation` run other models, so the gateway takes neither".into(),
            ));
        } else if asked.background == Some(true) {
            return Err(Failure::Invalid(
                "a call in the background cannot be metered, so the gateway takes none".into(),
            ));
        }
        self.check_quotas(&setup.rules, &account, &member, &model).await?;

        let pass = self.pass(by.token.hash.clone(), String::new(), Need::GatewayKey).await?;
        let mut options = asked.stream_options.unwrap_or_default();
        let wants_counts = options.insert("include_usage".into(), true.into()) == Some(true.into());
        let hides_counts = rest == "chat/completions" && asked.stream == Some(true) && !wants_counts;
        if hides_counts {
            let mut whole: serde_json::Map<_, _> = serde_json::from_slice(&body).map_err(unreadable)?;
            whole.insert("stream_options".into(), options.into());
            body = Value::Object(whole).to_string().into();
        }
        let mut url = web_url(&format!("{}/{rest}", self.site.provider_url(provider)))?;
        let wants_events = uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "alt=sse"));
        if rest.ends_with(":streamGenerateContent") {
            url.set_query(Some(
                wants_events.then_some("alt=sse").ok_or_else(|| Failure::Invalid("a stream needs `alt=sse`".into()))?,
            ));
        }
        let request =
            self.site.network(&url).client().map_err(Failure::Internal)?.post(url).headers(copied(headers, &SENT_ON));
        let request = match provider {
            Provider::Anthropic => request.header("x-api-key", key),
            Provider::Google => request.header("x-goog-api-key", key),
            _ => request.bearer_auth(key),
        };
        let (request_bytes, mut reader) = (body.len() as u64, Reader::default());
        reader.hides_counts = hides_counts;
        let meter = Meter {
            hub: self.clone(),
            account,
            member,
            provider,
            model,
            request_bytes,
            reader,
            is_free,
            is_whole: false,
        };
        let (request, key) = (request.header(CONTENT_TYPE, "application/json").body(body), key.clone());
        if asked.stream == Some(true) || wants_events {
            return Ok(relay(request, meter, key).await?.map(|chunks| until_revoked(chunks, pass).left_stream()));
        }
        // The provider goes on with such a call if its caller hangs up, so its counts are waited for all the same.
        let whole = tokio::spawn(async move {
            let (head, chunks) = relay(request, meter, key).await?.into_parts();
            Ok(Response::from_parts(head, stream::iter(chunks.collect::<Vec<_>>().await)))
        });
        let answer: crate::Result<_> = whole.await.map_err(|why| Failure::Internal(why.to_string()))?;
        Ok(answer?.map(StreamExt::right_stream))
    }
}

type Chunks = BoxStream<'static, io::Result<Bytes>>;

fn until_revoked(chunks: Chunks, pass: Arc<Pass>) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold((chunks, pass), |(mut chunks, pass)| async {
        let next = pass.revoked.run_until_cancelled(chunks.try_next()).await;
        Ok(next.ok_or_else(|| io::Error::other("access was revoked"))??.map(|chunk| (chunk, (chunks, pass))))
    })
}

async fn relay(request: reqwest::RequestBuilder, mut meter: Meter, key: String) -> crate::Result<Response<Chunks>> {
    let provider = meter.provider;
    let failed = |why: &str| Failure::Upstream(format!("{provider} {why}"));
    let answer = timeout(SILENCE, request.send()).await.map_err(|_| failed("does not answer"))?.map_err(|why| {
        // Mostly a kept connection that the provider had closed.
        meter.is_free = true;
        failed(&format!("is not reached: {}", root_cause(&why.without_url())))
    })?;
    let (status, headers) = (answer.status(), copied(answer.headers(), &SENT_BACK));
    meter.is_free |= !status.is_success();
    meter.reader.is_stream =
        headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    let mut response = Response::new(match status.as_u16() {
        200..=299 => {
            let next = |(mut answer, mut meter): (reqwest::Response, Meter)| async {
                let chunk =
                    timeout(SILENCE, answer.chunk()).await?.map_err(|why| io::Error::other(why.without_url()))?;
                meter.is_whole = chunk.is_none();
                Ok(chunk.map(|chunk| (meter.reader.read(meter.provider, chunk), (answer, meter))))
            };
            stream::try_unfold((answer, meter), next).boxed()
        }
        // What it says then may quote a part of the key, and is not the caller's to put right.
        300..=399 | 401 | 403 => {
            return Err(Failure::Invalid(format!(
                "{provider} answered {status} to the organisation's key; tell an admin"
            )));
        }
        _ => {
            let said = timeout(SILENCE, answer.text()).await.ok().and_then(Result::ok).unwrap_or_default();
            stream::iter([Ok(if key.len() < 6 { said } else { said.replace(&key, "[key]") }.into())]).boxed()
        }
    });
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(response)
}
