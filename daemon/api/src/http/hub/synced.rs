//! The routes of traces and transcripts.

use axum::{
    Extension, Json,
    extract::{Path, Request, State},
};

use roost_hub::synced::{Source, Synced};
use roost_link::rest::{MAX_TURNS_BYTES, Said, Turns};
use roost_proto::{Empty, Session, Trace};
use serde::{Deserialize, Serialize};

use super::{Answer, At, By, Within, accounts::done, agents::Of};
use crate::http::{
    request::{Params, parse, read},
    traces::LISTED,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    pub source: Source,
}

#[derive(Serialize)]
pub(super) struct Transcript {
    #[serde(flatten)]
    session: Synced<Session>,
    messages: Vec<Said>,
}

pub(super) async fn keep(State(hub): At, Extension(by): By, Of(agent): Of, request: Request) -> Answer<Empty> {
    let body = read(request, MAX_TURNS_BYTES).await?;
    hub.admit_turns(&by, body.len())?;
    let Turns { turns } = parse(&body)?;
    done(hub.keep_turns(&by, &agent, turns).await)
}

pub(super) async fn traces(
    State(hub): At,
    Path(org): Path<String>,
    Params(only): Params<Filter>,
) -> Answer<Vec<Synced<Trace>>> {
    Ok(Json(hub.traces(&org, only.source, LISTED).await?))
}

pub(super) async fn trace(State(hub): At, Path((org, id)): Within) -> Answer<Synced<Trace>> {
    Ok(Json(hub.trace(&org, &id).await?))
}

pub(super) async fn sessions(
    State(hub): At,
    Path(org): Path<String>,
    Params(only): Params<Filter>,
) -> Answer<Vec<Synced<Session>>> {
    Ok(Json(hub.sessions(&org, only.source, LISTED).await?))
}

pub(super) async fn session(State(hub): At, Path((org, id)): Within) -> Answer<Transcript> {
    let (session, messages) = hub.transcript(&org, &id).await?;
    Ok(Json(Transcript { session, messages }))
}

pub(super) async fn forget(State(hub): At, Path((org, id)): Within) -> Answer<Empty> {
    done(hub.forget_session(&org, &id).await)
}
