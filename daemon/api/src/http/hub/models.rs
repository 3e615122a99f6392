//! The model gateway, and the routes that set it up.

use axum::{
    Extension, Json,
    body::Body as Streamed,
    extract::{Path, Request, State},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use roost_gateway::Failure;
use roost_hub::models::{Refusal, Row, Rules};
use roost_proto::{Empty, MAX_REQUEST_BYTES, ModelGateway};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Answer, At, By, accounts::done};
use crate::http::request::{Body, read};

#[derive(Serialize)]
pub(super) struct Overview {
    pub providers: Vec<String>,
    #[serde(flatten)]
    pub rules: Rules,
    pub usage: Vec<Usage>,
}

#[derive(Serialize)]
pub(super) struct Usage {
    pub member: String,
    pub model: String,
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// `None` if the price of any call is not known.
    pub cost_usd: Option<f64>,
    pub estimated_calls: u64,
}

/// Where each provider's SDK puts its key.
pub(super) fn key_in(headers: &HeaderMap) -> Option<&str> {
    ["x-api-key", "x-goog-api-key"].into_iter().find_map(|name| headers.get(name)?.to_str().ok())
}

pub(super) fn refuse(failure: Failure) -> Response {
    answer_with(failure.into())
}

/// In a shape that the clients of all three providers read. Neither a quota nor a database comes back within their retries.
fn answer_with(Refusal { status, code, message }: Refusal) -> Response {
    let is_lasting = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
    let advice = is_lasting.then_some([("x-should-retry", "false")]);
    (status, advice, Json(json!({"type": "error", "error": {"type": code, "code": code, "message": message}})))
        .into_response()
}

pub(super) async fn call(
    State(hub): At,
    Extension(by): By,
    Path((provider, path)): Path<(String, String)>,
    (uri, headers): (Uri, HeaderMap),
    request: Request,
) -> Response {
    let body = match read(request, MAX_REQUEST_BYTES).await {
        Ok(body) => body,
        Err(why) => {
            return answer_with(Refusal { status: why.status, code: "invalid_request_error", message: why.message });
        }
    };
    let answer = hub.call_model(&by, (&provider, &path), (&uri, &headers), body).await;
    answer.map_or_else(refuse, |response| response.map(Streamed::from_stream))
}

pub(super) async fn describe(State(hub): At, Extension(by): By) -> Answer<ModelGateway> {
    Ok(Json(hub.describe_gateway(by.token.org.as_deref().unwrap_or_default()).await?))
}

pub(super) async fn new_key(State(hub): At, Extension(by): By, Path(org): Path<String>) -> Answer<ModelGateway> {
    Ok(Json(ModelGateway { key: hub.new_gateway_key(&by, &org).await?, ..hub.describe_gateway(&org).await? }))
}

pub(super) async fn show(State(hub): At, Path(org): Path<String>) -> Answer<Overview> {
    let usage = |Row { member, model, tally }| Usage {
        member,
        model,
        calls: tally.calls,
        input_tokens: tally.input_tokens,
        output_tokens: tally.output_tokens,
        cost_usd: (tally.unpriced_calls == 0).then(|| tally.cost.usd()),
        estimated_calls: tally.estimated_calls,
    };
    let (setup, rows) = (hub.model_setup(&org).await?, hub.model_usage(&org).await?);
    Ok(Json(Overview {
        providers: setup.providers(),
        rules: setup.rules.clone(),
        usage: rows.into_iter().map(usage).collect(),
    }))
}

pub(super) async fn set_rules(State(hub): At, Path(org): Path<String>, Body(body): Body<Rules>) -> Answer<Empty> {
    done(hub.set_model_rules(&org, body?).await)
}

#[derive(Deserialize)]
pub(super) struct ProviderKey {
    key: String,
}

pub(super) async fn set_key(
    State(hub): At,
    Path((org, provider)): Path<(String, String)>,
    Body(body): Body<ProviderKey>,
) -> Answer<Empty> {
    done(hub.set_provider_key(&org, &provider, Some(&body?.key)).await)
}

pub(super) async fn remove_key(State(hub): At, Path((org, provider)): Path<(String, String)>) -> Answer<Empty> {
    done(hub.set_provider_key(&org, &provider, None).await)
}
