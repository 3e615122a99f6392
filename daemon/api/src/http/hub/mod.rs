//! The hub's port: its REST API and pages at its own host, and each runner's surface at a host below that.

mod accounts;
mod agents;
mod connections;
mod cookies;
mod deployments;
mod guard;
mod host;
mod models;
mod own_host;
mod pages;
mod runners;
mod surface;
mod synced;
mod tls;

use std::{convert::Infallible, net::SocketAddr, sync::Arc};

use axum::{
    Router,
    http::{Request, StatusCode, header},
    middleware::from_fn_with_state,
    response::IntoResponse,
};
use hyper::body::Incoming;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use roost_hub::{
    Hub,
    accounts::{
        Need::{self, Browser, Credential, Decider, GatewayKey, Linker, Nothing, Person, RunnerKey},
        Role,
    },
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

pub use self::host::HubHost;
use self::{guard::Peer, tls::Certificate};
use super::{IDLE, assets, failure::Detail, route};

/// The largest body that the hub itself takes: a file for a runner, in base64.
const MAX_BODY_BYTES: usize = 2 << 20;
const VIEWER: Need = Need::Role(Role::Viewer);
const OPERATOR: Need = Need::Role(Role::Operator);
const ADMIN: Need = Need::Role(Role::Admin);

type At = axum::extract::State<Arc<Hub>>;
type By = axum::Extension<roost_hub::accounts::Access>;
type Within = axum::extract::Path<(String, String)>;
type Answer<T> = Result<axum::Json<T>, Detail>;

type HubRoute = super::Route<Arc<Hub>, Need>;

pub fn hub_routes() -> Vec<HubRoute> {
    vec![
        route("GET /_roost/{file}", Nothing, assets::file),
        route("GET /health", Nothing, super::gateway::health),
        route("GET /sign-in", Nothing, pages::entry::sign_in),
        route("GET /join/{code}", Nothing, pages::entry::join),
        route("GET /oidc/callback", Nothing, pages::entry::oidc_callback),
        route("GET /device", Browser, pages::entry::device),
        route("GET /", Browser, pages::org::overview),
        route("GET /account", Browser, pages::account::page),
        route("GET /open/{slug}", Browser, surface::open),
        route("GET /orgs/{org}", VIEWER, pages::org::page),
        route("GET /orgs/{org}/models", VIEWER, pages::models::page),
        route("GET /orgs/{org}/agents/{agent}", VIEWER, pages::agent::page),
        route("GET /orgs/{org}/deployments/{id}", VIEWER, pages::agent::deployment),
        route("GET /orgs/{org}/traces", VIEWER, pages::synced::traces),
        route("GET /orgs/{org}/traces/{id}", VIEWER, pages::synced::trace),
        route("GET /orgs/{org}/sessions", VIEWER, pages::synced::sessions),
        route("GET /orgs/{org}/sessions/{id}", OPERATOR, pages::synced::session),
        route("GET /runners/{runner}", VIEWER, pages::runner::page),
        route("POST /v1/session", Nothing, accounts::sign_in),
        route("POST /v1/join", Nothing, accounts::join),
        route("POST /v1/oidc", Nothing, accounts::begin_oidc),
        route("POST /v1/device/code", Nothing, accounts::begin_device),
        route("POST /v1/device/token", Nothing, accounts::poll_device),
        route("POST /v1/device/decision", Browser, accounts::decide_device),
        route("GET /v1/me", Credential, accounts::me),
        route("DELETE /v1/me/credential", Credential, accounts::sign_out),
        route("POST /v1/me/password", Browser, accounts::change_password),
        route("POST /v1/me/totp", Browser, accounts::change_totp),
        route("POST /v1/me/oidc", Browser, accounts::connect_oidc),
        route("POST /v1/me/invitations", Browser, accounts::accept),
        route("GET /v1/tokens", Browser, accounts::tokens),
        route("POST /v1/tokens", Browser, accounts::create_token),
        route("DELETE /v1/tokens/{id}", Browser, accounts::revoke_token),
        route("GET /v1/orgs", Person, accounts::orgs),
        route("GET /v1/orgs/{org}/members", VIEWER, accounts::members),
        route("PUT /v1/orgs/{org}/members/{id}", ADMIN, accounts::set_role),
        route("DELETE /v1/orgs/{org}/members/{id}", ADMIN, accounts::remove_member),
        route("POST /v1/orgs/{org}/invitations", ADMIN, accounts::invite),
        route("DELETE /v1/orgs/{org}/invitations/{id}", ADMIN, accounts::withdraw),
        route("GET /v1/orgs/{org}/agents", VIEWER, accounts::agents),
        route("POST /v1/orgs/{org}/agents", OPERATOR, accounts::create_agent),
        route("GET /v1/orgs/{org}/models", VIEWER, models::show),
        route("PUT /v1/orgs/{org}/models", ADMIN, models::set_rules),
        route("PUT /v1/orgs/{org}/providers/{id}", ADMIN, models::set_key),
        route("DELETE /v1/orgs/{org}/providers/{id}", ADMIN, models::remove_key),
        route("POST /v1/orgs/{org}/gateway-keys", OPERATOR, models::new_key),
        route("GET /v1/gateway", GatewayKey, models::describe),
        route("POST /gateway/{provider}/{*path}", GatewayKey, models::call),
        route("GET /v1/orgs/{org}/runners", VIEWER, runners::list),
        route("POST /v1/orgs/{org}/runners", OPERATOR, runners::create),
        route("GET /v1/runners/{runner}", VIEWER, runners::show),
        route("DELETE /v1/runners/{runner}", ADMIN, runners::remove),
        route("POST /v1/runners/{runner}/key", ADMIN, runners::rekey),
        route("DELETE /v1/runners/{runner}/key", ADMIN, runners::revoke_key),
        route("POST /v1/runners/{runner}/tickets", Linker, runners::ticket),
        route("GET /v1/runners/{runner}/conversations/{id}", Linker, runners::conversation),
        route("GET /v1/link", Nothing, runners::link),
        route("GET /v1/runners/{runner}/credentials", RunnerKey, runners::credentials),
        route("PUT /v1/runners/{runner}/credentials", RunnerKey, runners::keep_credentials),
        route("POST /v1/runners/{runner}/variables", ADMIN, runners::set_variable),
        route("POST /v1/runners/{runner}/approvals/{id}", Decider, runners::decide),
        route("POST /v1/runners/{runner}/files", OPERATOR, runners::queue_file),
        route("POST /v1/runners/{runner}/connectors", ADMIN, runners::add_connector),
        route("PATCH /v1/runners/{runner}/connectors/{id}", ADMIN, runners::change_connector),
        route("DELETE /v1/runners/{runner}/connectors/{id}", ADMIN, runners::remove_connector),
        route("POST /v1/connectors/{id}/events", Nothing, runners::receive),
        route("GET /v1/replicas/link", Nothing, runners::replica_link),
        route("GET /v1/orgs/{org}/traces", VIEWER, synced::traces),
        route("GET /v1/orgs/{org}/traces/{id}", VIEWER, synced::trace),
        route("GET /v1/orgs/{org}/sessions", VIEWER, synced::sessions),
        route("GET /v1/orgs/{org}/sessions/{id}", OPERATOR, synced::session),
        route("DELETE /v1/orgs/{org}/sessions/{id}", OPERATOR, synced::forget),
        route("POST /v1/orgs/{org}/agents/{agent}/turns", OPERATOR, synced::keep),
        route("POST /v1/runners/{runner}/turns", RunnerKey, synced::keep),
        route("GET /connections/callback", Nothing, pages::agent::callback),
        route("POST /v1/orgs/{org}/applications", ADMIN, connections::set_application),
        route("DELETE /v1/orgs/{org}/applications/{id}", ADMIN, connections::remove_application),
        route("GET /v1/orgs/{org}/agents/{agent}/connections", VIEWER, connections::list),
        route("POST /v1/orgs/{org}/agents/{agent}/connections/configure", OPERATOR, connections::configure),
        route("POST /v1/orgs/{org}/agents/{agent}/connections/status", VIEWER, connections::status),
        route("POST /v1/orgs/{org}/agents/{agent}/connections/connect", OPERATOR, connections::connect),
        route("POST /v1/orgs/{org}/agents/{agent}/connections/await", OPERATOR, connections::wait),
        route("POST /v1/orgs/{org}/agents/{agent}/connections/disconnect", OPERATOR, connections::disconnect),
        route("POST /v1/orgs/{org}/agents/{agent}/connections/token", OPERATOR, connections::lend),
        route("POST /v1/runners/{runner}/connections/token", RunnerKey, connections::lend),
        route("GET /v1/openapi.json", Nothing, deployments::openapi),
        route("GET /v1/orgs/{org}/agents/{agent}/deploy-settings", VIEWER, deployments::settings),
        route("PATCH /v1/orgs/{org}/agents/{agent}/deploy-settings", OPERATOR, deployments::change_settings),
        route("GET /v1/orgs/{org}/agents/{agent}/deployments", VIEWER, deployments::list),
        route("POST /v1/orgs/{org}/agents/{agent}/deployments", OPERATOR, deployments::deploy),
        route("POST /v1/orgs/{org}/agents/{agent}/promote", OPERATOR, deployments::promote),
        route("POST /v1/orgs/{org}/agents/{agent}/rollback", OPERATOR, deployments::rollback),
        route("GET /v1/orgs/{org}/deployments/{id}", VIEWER, deployments::show),
        route("GET /v1/orgs/{org}/deployments/{id}/await", VIEWER, deployments::wait),
        route("POST /v1/orgs/{org}/deployments/{id}/activate", OPERATOR, deployments::activate),
        route("POST /v1/agents/{id}/push", Nothing, deployments::push),
    ]
}

fn router(hub: &Arc<Hub>) -> Router {
    let add = |router: Router<_>, route: HubRoute| {
        router.route(route.path, route.handler.route_layer(from_fn_with_state((hub.clone(), route.need), guard::check)))
    };
    (hub_routes().into_iter().fold(Router::new(), add))
        .fallback(async || Detail(StatusCode::NOT_FOUND, "there is no such route".into()))
        .layer(axum::Extension(super::request::Limit(MAX_BODY_BYTES)))
        .layer(from_fn_with_state(hub.clone(), pages::explain))
        .layer(super::guard::HARDEN)
        .with_state(hub.clone())
}

fn handler(hub: Arc<Hub>, certificate: Option<Arc<Certificate>>) -> roost_runtime::Handler {
    let router = router(&hub);
    Arc::new(move |stream, closing| {
        let (hub, router, certificate) = (hub.clone(), router.clone(), certificate.clone());
        Box::pin(async move {
            let Ok(peer) = stream.peer_addr() else { return };
            match certificate {
                None => serve(hub, router, stream, peer, closing).await,
                Some(certificate) => {
                    if let Ok(Ok(stream)) =
                        Box::pin(tokio::time::timeout(IDLE, certificate.acceptor().accept(stream))).await
                    {
                        Box::pin(serve(hub, router, stream, peer, closing)).await;
                    }
                }
            }
        })
    })
}

fn host_of<B>(request: &Request<B>) -> &str {
    let in_header = || request.headers().get(header::HOST)?.to_str().ok();
    request.uri().authority().map(|authority| authority.as_str()).or_else(in_header).unwrap_or_default()
}

async fn serve(
    hub: Arc<Hub>,
    router: Router,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    address: SocketAddr,
    closing: CancellationToken,
) {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE);
    // Without TLS no browser speaks HTTP/2, and waiting to see would escape the time limit.
    let builder = if hub.site.settings.tls.is_some() { builder } else { builder.http1_only() };
    let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
        let (hub, router) = (hub.clone(), router.clone());
        async move {
            Ok::<_, Infallible>(match hub.site.slug_in(host_of(&request)) {
                Some(slug) => surface::serve(&hub, slug, request).await,
                None => {
                    let peer = Peer::of(&hub.site, address, request.headers());
                    request.extensions_mut().insert(peer);
                    router.oneshot(request).await.into_response()
                }
            })
        }
    });
    let mut serving = std::pin::pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
    if closing.run_until_cancelled(serving.as_mut()).await.is_none() {
        serving.as_mut().graceful_shutdown();
        let _ = serving.await;
    }
}
