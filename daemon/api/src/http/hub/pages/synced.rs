//! An organisation's traces and sessions, in the console's views.

use axum::{
    Extension,
    extract::{Path, State},
};
use maud::{Markup, PreEscaped, html};
use roost_hub::{
    accounts::Role,
    synced::{Source, Synced},
};
use roost_link::rest::Said;
use roost_proto::{Session, Trace};

use super::{Page, org_header};
use crate::http::{
    console::{session_table, when},
    hub::{At, By, Within, synced::Filter},
    markdown,
    request::Params,
    traces::{self, LISTED},
};

const SOURCES: [(Source, &str); 3] = [(Source::All, "All"), (Source::Local, "Local"), (Source::Deployed, "Deployed")];

fn origin<T>(synced: &Synced<T>) -> String {
    format!("{} · {}", synced.hub_agent, synced.from)
}

fn placed(synced: Synced<Trace>) -> Trace {
    Trace { mount: origin(&synced), ..synced.item }
}

fn listing(title: &str, chosen: Source, count: usize, flag: &str, table: Markup) -> Markup {
    html! {
        div.titled { h1 { (title) } nav.sections aria-label="Source" { @for (source, name) in SOURCES {
            a href={ "?source=" (name.to_lowercase()) } aria-current=[(source == chosen).then_some("true")] { (name) }
        } } }
        div #list data-live {
            @if count == 0 {
                p.empty { "None yet. Deployed agents and runs through the model gateway send theirs, and others with " code { "roost dev " (flag) } "." }
            } @else { (table) }
            @if count == LISTED { p.muted { "These are the latest " (LISTED) "." } }
        }
    }
}

pub(crate) async fn traces(
    State(hub): At,
    Extension(by): By,
    Path(id): Path<String>,
    Params(only): Params<Filter>,
) -> Page {
    let all: Vec<_> = hub.traces(&id, only.source, LISTED).await?.into_iter().map(placed).collect();
    let table = traces::table(&all, &format!("/orgs/{id}/traces"), "From");
    let content = html! { (org_header(&hub.org(Some(&id)).await?, "Traces")) (listing("Traces", only.source, all.len(), "--traces", table)) };
    super::page("Traces", &by, content)
}

pub(crate) async fn trace(State(hub): At, Extension(by): By, Path((org, id)): Within) -> Page {
    let content = html! { (org_header(&hub.org(Some(&org)).await?, "Traces")) (traces::drawn(&placed(hub.trace(&org, &id).await?))) };
    super::page("Trace", &by, content)
}

pub(crate) async fn sessions(
    State(hub): At,
    Extension(by): By,
    Path(id): Path<String>,
    Params(only): Params<Filter>,
) -> Page {
    let row = |one: Synced<Session>| {
        let url = by.may(Role::Operator).then(|| format!("/orgs/{id}/sessions/{}", one.item.id));
        (url, Session { mount: origin(&one), ..one.item })
    };
    let all: Vec<_> = hub.sessions(&id, only.source, LISTED).await?.into_iter().map(row).collect();
    let list = listing("Sessions", only.source, all.len(), "--sync-sessions", session_table(&all, "From"));
    super::page("Sessions", &by, html! { (org_header(&hub.org(Some(&id)).await?, "Sessions")) (list) })
}

pub(crate) async fn session(State(hub): At, Extension(by): By, Path((org, id)): Within) -> Page {
    let (session, messages) = hub.transcript(&org, &id).await?;
    let content = html! {
        (org_header(&hub.org(Some(&org)).await?, "Sessions"))
        div.titled {
            h1 { (session.item.title) }
            form data-api={ "DELETE /v1/orgs/" (org) "/sessions/" (id) } data-next={ "/orgs/" (org) "/sessions" }
                data-confirm="Delete this copy and its traces? The original stays." { button.quiet { "Delete" } }
        }
        p.muted { (origin(&session)) " · " (when(session.item.updated_at)) " · " code { (id) } }
        div.copy { @for said in &messages { @match said {
            Said::User { text } => p.asked { (text) },
            Said::Assistant { text } => div.prose { (PreEscaped(markdown::to_html(text))) },
            Said::Error { text } => p.problem { (text) },
            Said::Tool { name, arguments, result, ok } => details {
                summary { code { (name) } @if !ok { " " span.badge data-state="failed" { "failed" } } }
                pre.plain { (arguments) } pre.plain { (result) }
            },
        } } }
    };
    super::page("Session", &by, content)
}
