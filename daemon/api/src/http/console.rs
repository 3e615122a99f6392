//! The console's pages that need no script: the overview, and the end of a login.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{StatusCode, Uri},
    response::{Html, Response},
};
use maud::{DOCTYPE, Markup, html};
use roost_gateway::integrations::{Installation, Integrations};
use roost_proto::{Mount, Session};
use roost_runtime::Runtime;

use super::Failure;
use crate::wire;

const RECENT_SESSIONS: usize = 20;
const SECTIONS: [(&str, &str); 4] =
    [("/", "Overview"), ("/approvals", "Approvals"), ("/traces", "Traces"), ("/usage", "Usage")];

pub(super) async fn overview(State(runtime): State<Runtime>) -> Result<Html<String>, Failure> {
    let all = runtime.mounts().all();
    let ids: Vec<_> = all.iter().map(|mount| mount.id.clone()).collect();
    let mounts: Vec<_> = all.iter().map(|mount| wire::mount(mount)).collect();
    let recent = runtime.sessions().list(&ids, None, RECENT_SESSIONS).await?.into_iter().filter_map(|summary| {
        let mount = &mounts[ids.iter().position(|id| *id == summary.mount)?];
        let session = wire::session(summary, &mount.name);
        Some((chat_url(&session, mount), session))
    });
    let recent: Vec<_> = recent.collect();
    Ok(page(
        "Overview",
        html! {
            h1 { "Overview" }
            h2 { "Mounts" }
            (mount_table(&mounts))
            h2 { "Integrations" }
            (integration_table(&runtime.gateway().integrations.all()))
            h2 { "Recent sessions" }
            @if recent.is_empty() {
                p.empty { "No sessions yet. Start one with " code { "roost chat" } "." }
            } @else { (session_table(&recent, "Mount")) }
        },
    ))
}

pub(super) async fn metrics(State(runtime): State<Runtime>) -> Result<Response, Failure> {
    Ok(super::page::as_metrics(runtime.metrics().await?))
}

/// Where a browser comes back to after a login.
pub(super) async fn login_callback(State(runtime): State<Runtime>, uri: Uri) -> (StatusCode, Html<String>) {
    finish_login(&runtime.gateway().integrations, uri).await
}

pub(super) async fn account_callback(State(runtime): State<Runtime>, uri: Uri) -> (StatusCode, Html<String>) {
    finish_login(&runtime.gateway().accounts.registry, uri).await
}

async fn finish_login(registry: &Integrations, uri: Uri) -> (StatusCode, Html<String>) {
    match registry.finish_login(&format!("http://console{uri}")).await {
        Ok(id) => {
            (StatusCode::OK, page("Login", html! { h1 { (id) " is connected" } p { "You can close this tab." } }))
        }
        Err(why) => (StatusCode::BAD_REQUEST, page("Login", html! { h1 { "The login failed" } div.problem { (why) } })),
    }
}

/// `origin` is where its files are, if that is not where the page is.
pub(super) fn document(title: &str, origin: &str, body: Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · roost" }
                link rel="icon" href={ (origin) "/_roost/icon.svg" };
                link rel="stylesheet" href={ (origin) "/_roost/roost.css" };
            }
            body.page { (body) }
        }
    };
    Html(page.into_string())
}

/// `section` is the title, and the link of the navigation that is marked.
pub(super) fn page(section: &str, content: Markup) -> Html<String> {
    let body = html! {
        header.top {
            span.brand { "roost" }
            nav aria-label="Console" {
                @for (path, name) in SECTIONS { a href=(path) aria-current=[(name == section).then_some("page")] { (name) } }
            }
        }
        main { (content) }
    };
    document(section, "", body)
}

fn integration_table(installations: &[Arc<Installation>]) -> Markup {
    html! {
        @if installations.is_empty() {
            p.empty { "None is installed. See what there is with " code { "roost integrations list" } "." }
        } @else {
            table.list {
                thead { tr { th { "Name" } th { "State" } th { "Login" } th { "Address" } } }
                tbody { @for installation in installations { tr {
                    td { (installation.listing.id) }
                    td { (badge(if installation.problem().is_some() { "failed" } else { "ready" })) }
                    td { (installation.listing.auth_method) }
                    td { (installation.listing.url.as_deref().unwrap_or("a command on this machine")) }
                } } }
            }
        }
        @for problem in installations.iter().filter_map(|installation| installation.problem()) { div.problem { (problem) } }
    }
}

/// In the daemon's time zone, unless a page's script shows it in the reader's.
pub(super) fn when(time: Option<roost_proto::Timestamp>) -> Markup {
    html! { @if let Some(at) = time.map(jiff::Timestamp::from) {
        time datetime=(format!("{at:.0}")) { (jiff::tz::TimeZone::system().to_datetime(at).strftime("%b %-d, %R")) }
    } }
}

fn badge(state: &str) -> Markup {
    let state = state.rsplit('_').next().unwrap_or_default().to_lowercase();
    html! { span.badge data-state=(state) { (state) } }
}

fn link(url: Option<String>, text: &str) -> Markup {
    html! { @if let Some(url) = url { a href=(url) { (text) } } @else { (text) } }
}

fn mount_table(mounts: &[Mount]) -> Markup {
    html! {
        @if mounts.is_empty() {
            p.empty { "Nothing is mounted. Run " code { "roost init my-agent" } " and " code { "roost dev my-agent" } "." }
        } @else {
            table.list {
                thead { tr { th { "Name" } th { "State" } th { "Model" } th { "Directory" } } }
                tbody { @for mount in mounts { tr {
                    td { (link(mount.url.clone(), &mount.name)) }
                    td { (badge(mount.state().as_str_name())) }
                    td { (mount.model.as_deref().or(mount.runner.as_ref().map(|runner| &*runner.engine)).unwrap_or("none")) }
                    td { code { (mount.dir) } }
                } } }
            }
        }
        @for mount in mounts {
            @for problem in mount.errors.iter() {
                div.problem { strong { (mount.name) } " " (problem) }
            }
            @if let Some(why) = &mount.model_problem { div.callout { strong { (mount.name) } " " (said(why)) } }
        }
    }
}

fn chat_url(session: &Session, mount: &Mount) -> Option<String> {
    let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("scope_id", &session.scope).finish();
    Some(format!("{}/_roost/chat?{query}#s={}", mount.url.as_ref()?, session.id))
}

/// Each comes with its link. `origin` is the heading over their `mount`.
pub(super) fn session_table(sessions: &[(Option<String>, Session)], origin: &str) -> Markup {
    html! { table.list {
        thead { tr { th { "Session" } th { "State" } th { (origin) } th { "Updated" } } }
        tbody { @for (url, session) in sessions { tr {
            td { (link(url.clone(), if session.title.is_empty() { &session.id } else { &session.title })) }
            td { (badge(session.state().as_str_name())) }
            td { (session.mount) }
            td { (when(session.updated_at)) }
        } } }
    } }
}

/// A message, with what is between its backticks as code.
pub(super) fn said(message: &str) -> Markup {
    html! { @for (place, piece) in message.split('`').enumerate() { @if place % 2 == 1 { code { (piece) } } @else { (piece) } } }
}
