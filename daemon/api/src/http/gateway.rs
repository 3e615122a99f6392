//! The REST routes that AgentPort's CLI calls.

use std::time::Duration;

use axum::{
    Extension, Json,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use roost_gateway::{
    Caller, Failure, Lane, catalog,
    integrations::{AuthMethod, Install, Installation},
};
use roost_proto::{Decision, Integration};
use roost_runtime::Runtime;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    failure::Detail,
    guard::Identity,
    request::{Body, Params, Raw, parse},
};
use crate::{
    backend::{Backend, Described},
    wire,
};

type Answer<T = Value> = Result<Json<T>, Detail>;

pub(super) fn backend(runtime: &Runtime, identity: Identity, lane: Lane) -> Backend {
    Backend::Local(runtime.gateway().clone(), Caller::new(lane, identity.key))
}

pub(super) async fn health() -> Json<Value> {
    Json(json!({"status": "ok"}))
}

fn offered(integration: Integration) -> Value {
    let entry = catalog::get(&integration.id).ok();
    let auth = integration.auth_methods.iter().filter(|method| *method != "none").map(|method| {
        match entry.and_then(|entry| entry.token.as_ref()) {
            Some(token) if method == "token" => {
                json!({"method": method, "label": "Token", "header": token.header, "format": token.format})
            }
            _ => json!({ "method": method }),
        }
    });
    let mut offered = json!({
        "id": integration.id, "name": integration.name, "type": integration.r#type, "auth": auth.collect::<Value>(),
        "description": integration.description, "docs_url": entry.map(|entry| &entry.docs_url),
        "tool_categories": {}, "available": true, "available_reason": null,
    });
    offered[if integration.r#type == "custom" { "base_url" } else { "url" }] =
        entry.map(|entry| entry.url.clone()).into();
    offered
}

#[derive(Deserialize)]
pub(super) struct OfType {
    r#type: Option<String>,
}

pub(super) async fn integrations(
    State(runtime): State<Runtime>,
    Extension(identity): Extension<Identity>,
    Params(only): Params<OfType>,
) -> Answer {
    let all = backend(&runtime, identity, Lane::Http).integrations().await?.into_iter();
    Ok(Json(
        all.filter(|integration| only.r#type.iter().all(|wanted| *wanted == integration.r#type)).map(offered).collect(),
    ))
}

pub(super) async fn integration(
    State(runtime): State<Runtime>,
    Extension(identity): Extension<Identity>,
    Path(id): Path<String>,
) -> Answer {
    let found = backend(&runtime, identity, Lane::Http)
        .integrations()
        .await?
        .into_iter()
        .find(|integration| integration.id == id);
    Ok(Json(offered(found.ok_or_else(|| Failure::NotFound(format!("Integration '{id:.80}' not found.")))?)))
}

fn install_record(installation: &Installation) -> Value {
    let listing = &installation.listing;
    json!({
        "id": listing.uid, "org_id": "00000000-0000-0000-0000-000000000000", "integration_id": listing.id, "type": listing.kind,
        "url": listing.url, "auth_method": listing.auth_method, "connected": installation.is_connected(),
        "updating_tool_cache": false, "added_at": wire::zoneless(listing.added_at),
        "has_token": listing.auth_method == AuthMethod::Token, "problem": installation.problem(),
    })
}

pub(super) async fn installed(State(runtime): State<Runtime>) -> Json<Value> {
    Json(runtime.gateway().integrations.all().iter().map(|installation| install_record(installation)).collect())
}

#[derive(Deserialize)]
pub(super) struct NewInstall {
    integration_id: String,
    auth_method: AuthMethod,
    token: Option<String>,
}

pub(super) async fn install(
    State(runtime): State<Runtime>,
    Extension(identity): Extension<Identity>,
    Body(body): Body<NewInstall>,
) -> Result<(StatusCode, Json<Value>), Detail> {
    let NewInstall { integration_id, auth_method, token } = body?;
    let request = Install { log_in: false, ..Install::of_catalog(&integration_id, Some(auth_method), token)? };
    let added = runtime.gateway().install(request, Caller::new(Lane::Http, identity.key)).await?;
    Ok((StatusCode::CREATED, Json(install_record(&added.installation))))
}

pub(super) async fn uninstall(
    State(runtime): State<Runtime>,
    Extension(identity): Extension<Identity>,
    Path(id): Path<String>,
) -> Result<StatusCode, Detail> {
    runtime.gateway().uninstall(&id, Caller::new(Lane::Http, identity.key)).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn start_login(State(runtime): State<Runtime>, Path(id): Path<String>) -> Answer {
    let url = runtime.gateway().integrations.start_login_for_agent(&id).await?;
    let state = url
        .iter()
        .filter_map(|url| url::Url::parse(url).ok())
        .find_map(|url| Some(url.query_pairs().find(|(name, _)| name == "state")?.1.into_owned()));
    Ok(Json(json!({"authorization_url": url, "state": state})))
}

pub(super) async fn tools(
    State(runtime): State<Runtime>,
    Extension(identity): Extension<Identity>,
    only: Option<Path<String>>,
) -> Result<Response, Detail> {
    let found = backend(&runtime, identity, Lane::Http).tools(only.as_deref().map(String::as_str)).await?;
    let tools = found.each().map(|(id, tool, mode)| Described::new(tool, mode, only.is_none().then_some(id)));
    Ok(Json(tools.collect::<Vec<_>>()).into_response())
}

#[derive(Deserialize)]
pub(super) struct NewCall {
    tool_name: String,
    #[serde(default)]
    args: serde_json::Map<String, Value>,
    additional_info: Option<String>,
}

pub(super) async fn call(
    State(runtime): State<Runtime>,
    Extension(identity): Extension<Identity>,
    Path(id): Path<String>,
    Body(body): Body<NewCall>,
) -> Result<Response, Detail> {
    let NewCall { tool_name, args, additional_info } = body?;
    let mut refusal = match backend(&runtime, identity, Lane::Http)
        .call(&id, &tool_name, &args.into(), additional_info.as_deref())
        .await
    {
        Err(Failure::Denied(message)) => json!({"error": "denied", "message": message}),
        Err(Failure::NeedsApproval { id, url }) => {
            json!({"error": "approval_required", "approval_request_id": id, "approval_url": url, "message": "The owner must approve this call."})
        }
        result => return Ok(Json(result?).into_response()),
    };
    (refusal["integration_id"], refusal["tool_name"]) = (id.into(), tool_name.into());
    Ok((StatusCode::FORBIDDEN, Json(refusal)).into_response())
}

#[derive(Deserialize)]
struct Patience {
    timeout_seconds: Option<std::num::NonZeroU64>,
}

pub(super) async fn wait(
    State(runtime): State<Runtime>,
    Extension(identity): Extension<Identity>,
    Path(id): Path<String>,
    Raw(body): Raw,
) -> Answer<Decision> {
    let body = body?;
    let seconds = if body.is_empty() { None } else { parse::<Patience>(&body)?.timeout_seconds };
    Ok(Json(
        backend(&runtime, identity, Lane::Http)
            .wait(&id, seconds.map(|seconds| Duration::from_secs(seconds.get())))
            .await?,
    ))
}
