//! A user's runners, and an organisation's page.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Path, State},
};
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use roost_hub::{
    Hub,
    accounts::{Access, Role},
};

use super::{Page, choice, field, named_options, online, remover, time};

async fn runner_table(hub: &Arc<Hub>, org: &str, may_open: bool) -> roost_hub::Result<Markup> {
    let runners = hub.runners(org).await?;
    Ok(html! { div #(org) data-live {
        @if runners.is_empty() {
            p.empty { "No runners yet. After " code { "roost login --endpoint " (hub.site.url) } ", link one with " code { "roost run --runner" } " or " code { "roost dev --share" } "." }
        } @else { table.list {
            thead { tr { th { "Runner" } th { "State" } th { "Last seen" } th {} } }
            tbody { @for runner in &runners { tr {
                @let state = hub.link(&runner.id).await?.map(|link| link.state());
                @let waiting = state.as_ref().map_or(0, |state| state.requests.len());
                td { a href={ "/runners/" (runner.id) } { (runner.name) } }
                td { (online(state.is_some())) @if state.as_ref().is_some_and(|state| state.hosts) { " " span.badge { "host" } } @if waiting > 0 { " " span.badge data-state="unhealthy" { (waiting) " to approve" } } }
                td { @if state.is_some() { "now" } @else if let Some(at) = runner.last_seen { (time(at)) } @else { "never" } }
                td.end { @if may_open && state.as_ref().is_some_and(|state| !state.hosts) { a href=(hub.site.origin_of(&runner.slug)) { "Open" } } }
            } } }
        } }
    } })
}

pub(crate) async fn overview(State(hub): State<Arc<Hub>>, Extension(by): Extension<Access>) -> Page {
    let orgs = hub.memberships(&by.user()?.id).await?;
    let content = html! {
        h1 { "Runners" }
        @if orgs.is_empty() { p.empty { "You are in no organisation. Ask an admin for an invitation." } }
        @for org in &orgs {
            h2.titled { (org.name) a.small href={ "/orgs/" (org.id) } { "Members and settings" } }
            (runner_table(&hub, &org.id, org.role.parse::<Role>()? >= Role::Operator).await?)
        }
    };
    super::page("Runners", &by, content)
}

pub(crate) async fn page(
    State(hub): State<Arc<Hub>>,
    Extension(by): Extension<Access>,
    Path(id): Path<String>,
) -> Page {
    let (org, api, is_admin) = (hub.org(Some(&id)).await?, format!("/v1/orgs/{id}"), by.may(Role::Admin));
    let agents = hub.agents(&id).await?;
    let content = html! {
        (super::org_header(&org, "Overview"))
        h1 { (org.name) }
        h2 { "Runners" }
        (runner_table(&hub, &id, by.may(Role::Operator)).await?)
        @if by.may(Role::Operator) {
            form.row #new-runner data-api={ "POST " (api) "/runners" } { (field("Name", "name", "text", "off")) button { "Add a runner" } }
        }
        h2 { "Members" }
        p.muted.small { "A viewer looks. An operator also uses the runners, which gives a shell on them. An admin also manages members, keys and connectors." }
        table.list { thead { tr { th { "Address" } th { "Role" } th {} } } tbody {
            @for member in hub.members(&id).await? { tr {
                @let path = format!("{api}/members/{}", member.id);
                td { (member.email) @if hub.is_unclaimed(&hub.user(&member.email).await?).await? { " " span.badge { "not joined yet" } } }
                @if is_admin {
                    td { form data-api={ "PUT " (path) } data-instant { (choice("Role", "role", named_options(&Role::ALL), &member.role.to_string())) } }
                    td.end { (remover("Remove", path, format!("Remove {} from {}?", member.email, org.name))) }
                } @else { td { (member.role) } td {} }
            } }
            @if is_admin { @for invitation in hub.invitations(&id).await? { tr {
                td { (invitation.email) " " span.badge { "invited" } }
                td { @if let Some((_, role)) = invitation.place { (role) } }
                td.end { (remover("Withdraw", format!("{api}/invitations/{}", invitation.id), format!("Withdraw the invitation of {}?", invitation.email))) }
            } } }
        } }
        @if is_admin { form.row #invite data-api={ "POST " (api) "/invitations" } data-show="url" data-about="The invitation's link" {
            (field("E-mail address", "email", "email", "off")) (choice("Role", "role", named_options(&Role::ALL), "viewer"))
            button { "Make an invitation link" }
        } }
        h2 { "Agents" }
        @if agents.is_empty() { p.muted { "None yet. " code { "roost login" } " makes the first." } } @else {
            ul { @for agent in &agents { li { a href={ "/orgs/" (id) "/agents/" (agent.id) } { (agent.name) } } } }
        }
        h2 { "Managed OAuth applications" }
        p.muted.small {
            "An operator binds one with " code { "roost connections configure NAME --managed ID" } " and never sees its secret. "
            "Register " code { (hub.oauth_callback()) } " as its redirect URL."
        }
        @for name in hub.applications(&id).await? { div.titled {
            p { code { (name) } }
            @if is_admin { (remover("Remove", format!("{api}/applications/{}", utf8_percent_encode(&name, NON_ALPHANUMERIC)), format!("Remove {name}?"))) }
        } }
        @if is_admin { details { summary { "Add an application" } form.stack #application data-api={ "POST " (api) "/applications" } {
            (field("ID, such as google-analytics", "id", "text", "off"))
            label { "Its oauth.json, with clientId, authorizeUrl, tokenUrl and scopes" textarea name="config" rows="5" required {} }
            label { "Client secret" input name="secret" type="password" autocomplete="off"; }
            div.actions { button.primary { "Add" } }
        } } }
    };
    super::page(&org.name, &by, content)
}
