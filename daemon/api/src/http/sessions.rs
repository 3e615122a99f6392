//! /sessions/history.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Path, State},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, future};
use roost_proto::{Timestamp, update::Kind as Wire};
use roost_runtime::{
    mounts::Mount,
    sessions::{self, Event, Kind, Summary},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Connection,
    failure::Plain,
    frames::Tokens,
    markdown,
    request::{Body, Params, Scope},
};
use crate::wire;

type Answer<T> = Result<Json<T>, Plain>;

#[derive(Serialize)]
pub(super) struct Listed {
    id: String,
    app_id: &'static str,
    scope_id: String,
    title: String,
    tags: Vec<String>,
    status: sessions::State,
    message_count: u64,
    token_usage: Option<Tokens>,
    model: Option<String>,
    provider: Option<String>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

impl From<Summary> for Listed {
    fn from(summary: Summary) -> Self {
        let parts = summary.activity.model.as_deref().and_then(|model| model.split_once('/'));
        let (provider, model) = parts.map(|(provider, model)| (provider.to_owned(), model.to_owned())).unzip();
        Self {
            id: summary.id,
            app_id: "local",
            scope_id: summary.scope,
            title: summary.title,
            tags: summary.tags,
            status: summary.activity.state,
            message_count: summary.activity.messages,
            token_usage: summary.activity.usage().map(Tokens::from),
            model,
            provider,
            created_at: summary.created_at.into(),
            updated_at: summary.updated_at.into(),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Page {
    limit: Option<usize>,
}

pub(super) async fn list(
    State(mount): State<Arc<Mount>>,
    Params(scope): Params<Scope>,
    Params(page): Params<Page>,
) -> Answer<Vec<Listed>> {
    let (scope, limit) = (mount.scope(scope.named())?, page.limit.unwrap_or(usize::MAX));
    let found = mount.sessions().list(std::slice::from_ref(&mount.id), Some(&scope), limit).await?;
    Ok(Json(found.into_iter().map(Listed::from).collect()))
}

async fn find(mount: &Mount, id: &str, scope: &Scope) -> Result<Summary, Plain> {
    Ok(mount.sessions().get(id, &mount.id, scope.named()).await?)
}

#[derive(Serialize)]
struct Message<'a> {
    id: String,
    role: &'static str,
    r#type: &'static str,
    text: &'a str,
    timestamp: Timestamp,
    #[serde(rename = "toolCalls", skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Call<'a> {
    tool_id: &'a str,
    tool_name: &'a str,
    parameters: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<String>,
}

fn messages(events: &[Arc<Event>]) -> Vec<Message<'_>> {
    let mut messages = Vec::new();
    for event in events {
        let message = |role, r#type, text| {
            let (id, timestamp) = (event.seq.to_string(), event.at.into());
            Message { id, role, r#type, text, timestamp, tool_calls: Vec::new(), partial: false }
        };
        match &event.kind {
            Kind::User(user) => messages.push(message("user", "user", &user.text)),
            Kind::Assistant { answer, partial, .. } if !answer.is_blank() => {
                let calls = answer.tool_calls.iter();
                let calls = calls.map(|call| Call {
                    tool_id: &call.id,
                    tool_name: &call.name,
                    parameters: &call.arguments,
                    result: None,
                });
                messages.push(Message {
                    tool_calls: calls.collect(),
                    partial: *partial,
                    ..message("assistant", "assistant_text", &answer.text)
                });
            }
            Kind::ToolResult(result) => {
                let mut calls = messages.iter_mut().rev().flat_map(|message| &mut message.tool_calls);
                if let Some(call) = calls.find(|call| call.tool_id == result.call_id) {
                    call.result = Some(result.text());
                }
            }
            _ => {}
        }
    }
    messages
}

pub(super) async fn show(
    State(mount): State<Arc<Mount>>,
    Path(id): Path<String>,
    Params(scope): Params<Scope>,
) -> Result<Response, Plain> {
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        session: Listed,
        messages: Vec<Message<'a>>,
    }
    let session = find(&mount, &id, &scope).await?.into();
    let events = mount.sessions().events(&id).await?;
    Ok(Json(Shown { session, messages: messages(&events) }).into_response())
}

#[derive(Deserialize)]
pub(super) struct Labels {
    title: Option<String>,
    tags: Option<Vec<String>>,
    scope_id: Option<String>,
}

pub(super) async fn label(
    State(mount): State<Arc<Mount>>,
    Path(id): Path<String>,
    Params(scope): Params<Scope>,
    Body(labels): Body<Labels>,
) -> Answer<Value> {
    let Labels { title, tags, scope_id } = labels?;
    find(&mount, &id, &scope.under(scope_id)).await?;
    mount.sessions().label(&id, title, tags).await?;
    Ok(Json(json!({"ok": true})))
}

pub(super) async fn remove(
    State(mount): State<Arc<Mount>>,
    Path(id): Path<String>,
    Params(scope): Params<Scope>,
) -> Answer<Value> {
    find(&mount, &id, &scope).await?;
    mount.sessions().remove(&id).await?;
    Ok(Json(json!({"ok": true})))
}

pub(super) async fn cancel(
    State(mount): State<Arc<Mount>>,
    Path(id): Path<String>,
    Params(scope): Params<Scope>,
) -> Answer<Value> {
    find(&mount, &id, &scope).await?;
    Ok(Json(json!({"ok": true, "cancelled": mount.sessions().cancel(&id).await?})))
}

#[derive(Deserialize)]
pub(super) struct Following {
    #[serde(default)]
    after: u64,
    #[serde(default)]
    html: bool,
}

pub(super) async fn events(
    State(mount): State<Arc<Mount>>,
    Extension(connection): Extension<Connection>,
    Path(id): Path<String>,
    Params(scope): Params<Scope>,
    Params(Following { after, html }): Params<Following>,
) -> Result<Response, Plain> {
    #[derive(Serialize)]
    struct Rendered {
        #[serde(flatten)]
        update: roost_proto::Update,
        #[serde(skip_serializing_if = "Option::is_none")]
        html: Option<String>,
    }
    find(&mount, &id, &scope).await?;
    // After an error the stream ends, and the client's next connection learns how things stand.
    let updates =
        wire::followed(mount.sessions().follow(&id, after).await?).scan((), |(), update| future::ready(update.ok()));
    Ok(connection.events(updates.map(move |update| match &update.kind {
        Some(Wire::Assistant(answer)) if html => Rendered { html: Some(markdown::to_html(&answer.text)), update },
        _ => Rendered { html: None, update },
    })))
}
