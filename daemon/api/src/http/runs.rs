//! Starting work without a chat: invoking a tool, and webhooks.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use roost_gateway::Arguments;
use roost_runtime::{
    automations::Start,
    mounts::Mount,
    sessions::{Kind, Options, Reason, Update},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Failure,
    request::{Params, Raw, Scope, parse},
};

#[derive(Default, Deserialize)]
struct Invocation {
    input: Option<Arguments>,
    scope_id: Option<String>,
    context: Option<BTreeMap<String, String>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Invoked {
    session_id: String,
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
enum Outcome {
    Complete,
    Failed { reason: String },
    Cancelled,
    Paused { until: jiff::Timestamp },
    ReviewPending { reason: Option<String>, approval_id: String, approval_url: String },
}

/// Answers when the run ends, or as soon as it has to wait.
pub(super) async fn invoke(
    State(mount): State<Arc<Mount>>,
    Path(tool): Path<String>,
    Params(scope): Params<Scope>,
    Raw(body): Raw,
) -> Result<Json<Invoked>, Failure> {
    let body = body?;
    let Invocation { input, scope_id, context } = if body.is_empty() { Invocation::default() } else { parse(&body)? };
    let (scope, options) = (
        mount.scope(scope.under(scope_id).named())?,
        Options { context: context.unwrap_or_default(), ..Options::default() },
    );
    let mut exchange = mount.invoke(&tool, input.unwrap_or_default(), scope, options).await?;
    let mut result = None;
    let outcome = loop {
        let Some(update) = exchange.next().await else { break Outcome::Cancelled };
        let Update::Event(event) = update? else { continue };
        match &event.kind {
            Kind::ToolResult(given) if given.ok => result = Some(given.output.clone()),
            Kind::Paused { until: Some((_, until)), question: None, .. } => break Outcome::Paused { until: *until },
            Kind::ApprovalRequested { approval_id, url, question, .. } => {
                break Outcome::ReviewPending {
                    reason: question.clone(),
                    approval_id: approval_id.clone(),
                    approval_url: url.clone(),
                };
            }
            Kind::TurnEnded(_) if result.is_some() => break Outcome::Complete,
            Kind::TurnEnded(ending) if ending.reason == Reason::Cancelled => break Outcome::Cancelled,
            Kind::TurnEnded(ending) => break Outcome::Failed { reason: ending.error.clone().unwrap_or_default() },
            _ => {}
        }
    };
    Ok(Json(Invoked { session_id: exchange.session_id().into(), outcome, result }))
}

/// The event is the body's `data` if it has that and no more, since other services post in their own shapes.
pub(super) async fn webhook(
    State(mount): State<Arc<Mount>>,
    Path(name): Path<String>,
    Raw(body): Raw,
) -> Result<(StatusCode, Json<Value>), Failure> {
    let body = body?;
    let mut fields: Arguments = if body.is_empty() { Arguments::new() } else { parse(&body)? };
    let event = if fields.len() == 1 { fields.remove("data") } else { None }.unwrap_or(fields.into());
    let exchange = mount.run_automation(&name, Start::Webhook(event)).await?;
    Ok((StatusCode::ACCEPTED, Json(json!({"accepted": true, "automation": name, "session_id": exchange.session_id()}))))
}
