//! The hub's pages. They are rendered here, and `hub.js` sends their forms to the REST API.

pub(super) mod account;
pub(super) mod agent;
pub(super) mod entry;
pub(super) mod models;
pub(super) mod org;
pub(super) mod runner;
pub(super) mod synced;

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{Html, IntoResponse, Response},
};
use maud::{Markup, html};
use roost_hub::{Hub, Site, accounts::Access};

use super::{Detail, guard::wants_page};
use crate::http::console::{self, said};

type Page = Result<Html<String>, Detail>;

fn document(title: &str, header: Markup, content: Markup) -> Html<String> {
    let body = html! {
        script type="module" src="/_roost/hub.js" {}
        header.top { a.brand href="/" { "roost hub" } (header) }
        main.hub { (content) }
        dialog.card #secret { form.stack method="dialog" {
            h1 {} p.muted { "Copy it now. It is not shown again." } pre.plain {}
            div.actions { button #copy type="button" { "Copy" } button.primary { "Done" } }
        } }
    };
    console::document(title, "", body)
}

/// For somebody who is signed in.
fn page(title: &str, by: &Access, content: Markup) -> Page {
    let header = html! {
        nav aria-label="Hub" { @for (path, name) in [("/", "Runners"), ("/account", "Account")] {
            a href=(path) aria-current=[(name == title).then_some("page")] { (name) }
        } }
        span.spacer {}
        span.muted.truncate.who { (by.user()?.email) }
        form data-api="DELETE /v1/me/credential" data-next="/sign-in" { button.quiet { "Sign out" } }
    };
    Ok(document(title, header, content))
}

/// Links to an organisation's pages.
fn org_header(org: &roost_proto::Named, section: &str) -> Markup {
    let sections =
        [("", "Overview"), ("/traces", "Traces"), ("/sessions", "Sessions"), ("/models", "Models and quotas")];
    html! { nav.sections aria-label=(org.name) { @for (path, name) in sections {
        a href={ "/orgs/" (org.id) (path) } aria-current=[(name == section).then_some("page")] { (name) }
    } } }
}

fn card(title: &str, content: Markup) -> Html<String> {
    document(title, html! {}, html! { div.card.stack { h1 { (title) } (content) } })
}

/// It may be shown at a runner's origin, so it names the hub in full.
pub(super) fn failure(site: &Site, Detail(status, why): Detail) -> Response {
    let body = html! {
        header.top { a.brand href=(site.url) { "roost hub" } }
        main.hub { div.card.stack {
            h1 { (status.canonical_reason().filter(|_| status.is_client_error()).unwrap_or("Not available")) }
            p.problem { (said(&why)) } p { a href=(site.url) { "Go to the hub" } }
        } }
    };
    (status, console::document("Hub", &site.url, body)).into_response()
}

/// Shows a browser a page in place of an error's JSON.
pub(super) async fn explain(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    let is_page = wants_page(&request);
    let mut response = next.run(request).await;
    match response.extensions_mut().remove::<Detail>().filter(|_| is_page) {
        Some(detail) => failure(&hub.site, detail),
        None => response,
    }
}

fn field(label: &str, name: &str, kind: &str, autocomplete: &str) -> Markup {
    html! { label { (label) input name=(name) type=(kind) autocomplete=(autocomplete) required; } }
}

fn new_password(label: &str, name: &str) -> Markup {
    html! {
        (field(label, name, "password", "new-password"))
        label { "The same again" input type="password" autocomplete="new-password" data-repeats=(name) required; }
    }
}

fn choice(label: &str, name: &str, options: impl IntoIterator<Item = (String, String)>, chosen: &str) -> Markup {
    html! { select name=(name) aria-label=(label) { @for (value, text) in options {
        option value=(value) selected[value == chosen] { (text) }
    } } }
}

fn named_options<T: ToString>(all: &[T]) -> impl Iterator<Item = (String, String)> {
    all.iter().map(|option| (option.to_string(), option.to_string()))
}

/// A button that asks before it deletes.
fn remover(label: &str, path: String, question: String) -> Markup {
    html! { form data-api={ "DELETE " (path) } data-confirm=(question) { button.quiet { (label) } } }
}

fn online(is_online: bool) -> Markup {
    html! { @if is_online { span.badge data-state="running" { "online" } } @else { span.badge data-state="stopped" { "offline" } } }
}

/// `hub.js` shows it in the reader's time zone.
fn time(at: jiff::Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) { (at.strftime("%b %-d, %R UTC")) } }
}
