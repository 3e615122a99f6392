//! /mcp.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Request, State},
    http::{Method, request::Parts},
    response::{IntoResponse, Response},
};
use rmcp::{
    model::{ProtocolVersion, RequestId},
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use roost_gateway::{Arguments, Lane};
use roost_runtime::Runtime;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    failure::Detail,
    gateway::backend,
    guard::Identity,
    request::{Params, Raw},
};
use crate::mcp::Server;

#[derive(Deserialize)]
pub(super) struct Direct {
    #[serde(default)]
    integrations: String,
}

/// A well-formed call in a revision that begins with `initialize`. Those are nearly all requests, and answering
/// them here saves the library's setting up a whole server for each.
#[derive(Deserialize)]
struct PlainCall<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    params: Call,
}

#[derive(Deserialize)]
struct Call {
    name: String,
    #[serde(default)]
    arguments: Arguments,
    #[serde(default, rename = "_meta")]
    meta: Arguments,
}

#[derive(Serialize)]
struct Answer {
    jsonrpc: &'static str,
    id: RequestId,
    result: Value,
}

impl<'a> PlainCall<'a> {
    fn of(head: &Parts, body: &'a [u8]) -> Option<Self> {
        let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let is_older = |named: &str| {
            ProtocolVersion::KNOWN_VERSIONS
                .iter()
                .any(|known| known.as_str() == named && *known < ProtocolVersion::NO_INITIALIZE)
        };
        let is_json =
            header("content-type")?.starts_with("application/json") && header("accept")?.contains("application/json");
        (head.method == Method::POST && is_json && header("mcp-protocol-version").is_none_or(is_older)).then_some(())?;
        serde_json::from_slice(body).ok().filter(|call: &Self| {
            (call.jsonrpc, call.method) == ("2.0", "tools/call")
                && !call.params.meta.contains_key("io.modelcontextprotocol/protocolVersion")
        })
    }
}

pub(super) async fn serve(
    State(runtime): State<Runtime>,
    Extension(identity): Extension<Identity>,
    Params(direct): Params<Direct>,
    head: Parts,
    Raw(body): Raw,
) -> Result<Response, Detail> {
    let body = body?;
    let direct = direct.integrations.split(',').map(str::trim).filter(|id| !id.is_empty()).map(String::from).collect();
    let server = Server { backend: backend(&runtime, identity, Lane::Mcp), direct };
    if let Some(PlainCall { id, params, .. }) = PlainCall::of(&head, &body) {
        let result = server.result_of(&params.name, params.arguments).await;
        return Ok(Json(Answer { jsonrpc: "2.0", id, result }).into_response());
    }
    // The guard has checked Host and Origin.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(roost_proto::MAX_REQUEST_BYTES);
    let service =
        StreamableHttpService::new(move || Ok(server.clone()), Arc::new(NeverSessionManager::default()), config);
    Ok(Box::pin(service.handle(Request::from_parts(head, axum::body::Body::from(body)))).await.into_response())
}
