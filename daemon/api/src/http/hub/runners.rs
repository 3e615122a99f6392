//! The routes for runners, their files and their connectors.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Extension, Json,
    extract::{Path, Request, State},
    http::{HeaderMap, header},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::StreamExt;
use roost_gateway::Failure;
use roost_hub::{
    Hub,
    connectors::{Connector, Conversation, Message, Receipt, Secrets, Transport},
    files::File,
};
use roost_link::{
    rest::{CredentialStore, Credentials, Naming, StoreCopy, Ticket, TicketRequest},
    wire,
};
use roost_proto::{Empty, HubRunner, Named};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Answer, At, By, Detail, Within, accounts::done};
use crate::http::{
    guard::bearer,
    request::{Body, Raw},
};

const LATEST_CONVERSATIONS: usize = 20;

/// All that the runner's page shows.
#[derive(Serialize)]
pub(super) struct Overview {
    #[serde(flatten)]
    pub runner: HubRunner,
    pub last_seen: Option<jiff::Timestamp>,
    #[serde(flatten)]
    pub state: wire::State,
    pub conversations: Vec<Conversation>,
    pub connectors: Vec<ShownConnector>,
    pub files: Vec<File>,
}

#[derive(Serialize)]
pub(super) struct ShownConnector {
    #[serde(flatten)]
    pub connector: Connector,
    pub url: Option<String>,
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signing_secret: Option<String>,
}

fn shown(hub: &Hub, connector: Connector, signing_secret: Option<String>) -> ShownConnector {
    ShownConnector {
        url: hub.events_url(&connector),
        problem: hub.connector_problem(&connector.id),
        connector,
        signing_secret,
    }
}

pub(super) async fn list(State(hub): At, Path(org): Path<String>) -> Answer<Vec<HubRunner>> {
    Ok(Json(hub.runners(&org).await?.iter().map(|runner| hub.describe(runner)).collect()))
}

pub(super) async fn create(
    State(hub): At,
    Extension(by): By,
    Path(org): Path<String>,
    Body(body): Body<Naming>,
) -> Answer<HubRunner> {
    let (Naming { name, place }, user) = (body?, &by.user()?.id);
    Ok(Json(hub.describe(&hub.create_runner(&org, &name, user, place.as_deref()).await?)))
}

pub(super) async fn show(State(hub): At, Extension(by): By) -> Answer<Overview> {
    let runner = by.runner()?;
    Ok(Json(Overview {
        runner: hub.describe(runner),
        last_seen: runner.last_seen,
        state: hub.link(&runner.id).await?.map(|link| Arc::unwrap_or_clone(link.state())).unwrap_or_default(),
        conversations: hub.conversations(&runner.id, LATEST_CONVERSATIONS).await?,
        connectors: hub
            .connectors(&runner.id)
            .await?
            .into_iter()
            .map(|connector| shown(&hub, connector, None))
            .collect(),
        files: hub.files(&runner.id).await?,
    }))
}

pub(super) async fn remove(State(hub): At, Extension(by): By) -> Answer<Empty> {
    done(hub.remove_runner(by.runner()?).await)
}

pub(super) async fn rekey(State(hub): At, Extension(by): By) -> Answer<HubRunner> {
    Ok(Json(hub.rekey(by.runner()?).await?))
}

pub(super) async fn revoke_key(State(hub): At, Extension(by): By) -> Answer<Empty> {
    done(hub.revoke_key(by.runner()?).await)
}

pub(super) async fn ticket(State(hub): At, Extension(by): By, Body(body): Body<TicketRequest>) -> Answer<Ticket> {
    if body.is_ok_and(|body| body.yields) && !hub.is_vacant(by.runner()?) {
        return Err(Failure::Conflict(
            "another mount has linked as this runner; `roost restart` takes its place".into(),
        )
        .into());
    }
    Ok(Json(Ticket { ticket: hub.ticket(&by).await? }))
}

pub(super) async fn conversation(State(hub): At, Path((runner, id)): Within) -> Answer<Named> {
    let unknown = || Failure::NotFound(format!("this runner has no conversation `{id:.60}`"));
    let found = hub.conversation(&runner, &id).await?.ok_or_else(unknown)?;
    Ok(Json(Named { id: found.id, name: found.title }))
}

pub(super) async fn link(State(hub): At, mut request: Request) -> Result<Response, Detail> {
    let ticket = bearer(request.headers()).unwrap_or_default().to_owned();
    Ok(hub.accept_link(&ticket, &mut request).await?.map(|()| axum::body::Body::empty()))
}

pub(super) async fn replica_link(State(hub): At, mut request: Request) -> Result<Response, Detail> {
    let ticket = bearer(request.headers()).unwrap_or_default().to_owned();
    Ok(hub.accept_replica(&ticket, &mut request).await?.map(|()| axum::body::Body::empty()))
}

pub(super) async fn credentials(State(hub): At, Extension(by): By) -> Answer<Credentials> {
    Ok(Json(hub.credentials(by.runner()?).await?))
}

pub(super) async fn keep_credentials(
    State(hub): At,
    Extension(by): By,
    Body(body): Body<BTreeMap<CredentialStore, StoreCopy>>,
) -> Answer<Empty> {
    done(hub.keep_stores(by.runner()?, body?).await)
}

#[derive(Deserialize)]
pub(super) struct Variable {
    name: String,
    value: Option<String>,
}

pub(super) async fn set_variable(State(hub): At, Extension(by): By, Body(body): Body<Variable>) -> Answer<Empty> {
    let Variable { name, value } = body?;
    hub.set_variable(by.runner()?, name.trim(), value).await?;
    done(Ok(()))
}

#[derive(Deserialize)]
pub(super) struct Decision {
    approve: bool,
    words: Option<String>,
}

pub(super) async fn decide(
    State(hub): At,
    Extension(by): By,
    Path((runner, id)): Within,
    Body(body): Body<Decision>,
) -> Answer<Empty> {
    let (Decision { approve, words }, member) = (body?, by.user()?.email.clone());
    let link = hub.link(&runner).await?.ok_or_else(|| Failure::Conflict("this runner is offline".into()))?;
    done(link.decide(wire::Decision { id, approve, words, member }).await)
}

#[derive(Deserialize)]
pub(super) struct Upload {
    path: String,
    content: Option<String>,
    base64: Option<String>,
}

pub(super) async fn queue_file(State(hub): At, Path(runner): Path<String>, Body(body): Body<Upload>) -> Answer<File> {
    let Upload { path, content, base64 } = body?;
    let content = match (content, base64) {
        (Some(text), None) => Some(text.into_bytes()),
        (None, Some(encoded)) => BASE64_STANDARD.decode(encoded).ok(),
        _ => None,
    };
    let content =
        content.ok_or_else(|| Failure::Invalid("give the file either as text in `content`, or in `base64`".into()))?;
    Ok(Json(hub.queue_file(&runner, &path, &content).await?))
}

#[derive(Deserialize)]
pub(super) struct NewConnector {
    name: String,
    kind: Transport,
    #[serde(default)]
    allow: Vec<String>,
    #[serde(flatten)]
    secrets: Secrets,
}

pub(super) async fn add_connector(
    State(hub): At,
    Path(runner): Path<String>,
    Body(body): Body<NewConnector>,
) -> Answer<ShownConnector> {
    let NewConnector { name, kind, allow, secrets } = body?;
    let (connector, secret) = hub.add_connector(&runner, &name, kind, &allow, secrets).await?;
    Ok(Json(shown(&hub, connector, secret)))
}

#[derive(Deserialize)]
pub(super) struct AllowList {
    allow: Vec<String>,
}

pub(super) async fn change_connector(
    State(hub): At,
    Path((runner, id)): Within,
    Body(body): Body<AllowList>,
) -> Answer<ShownConnector> {
    Ok(Json(shown(&hub, hub.allow(hub.connector(&runner, &id).await?, &body?.allow).await?, None)))
}

pub(super) async fn remove_connector(State(hub): At, Path((runner, id)): Within) -> Answer<Empty> {
    done(hub.remove_connector(&hub.connector(&runner, &id).await?).await)
}

#[derive(Serialize)]
struct Standing {
    conversation: String,
    text: String,
    /// The request that is open, which an answer names in `answers`.
    asks: Option<String>,
    done: bool,
    error: Option<String>,
    duplicate: bool,
}

fn standing(Message { conversation, reply, .. }: Message, duplicate: bool) -> Standing {
    Standing {
        conversation,
        text: reply.text(),
        asks: reply.asks.clone(),
        done: reply.is_done,
        error: reply.error,
        duplicate,
    }
}

pub(super) async fn receive(
    State(hub): At,
    Path(id): Path<String>,
    headers: HeaderMap,
    Raw(body): Raw,
) -> Result<Response, Detail> {
    let wants_events =
        headers.get(header::ACCEPT).is_some_and(|types| types.as_bytes().starts_with(b"text/event-stream"));
    Ok(match hub.receive(&id, &headers, &body?).await? {
        Receipt::Challenge(challenge) => Json(json!({ "challenge": challenge })).into_response(),
        Receipt::Ignored(why) => Json(json!({ "ignored": why })).into_response(),
        Receipt::Stored { message, is_new } if wants_events => {
            let events = hub
                .follow_message(message.id)
                .map(move |message| Event::default().json_data(standing(message, !is_new)));
            Sse::new(events).keep_alive(KeepAlive::new()).into_response()
        }
        Receipt::Stored { message, is_new } => Json(standing(*message, !is_new)).into_response(),
    })
}
