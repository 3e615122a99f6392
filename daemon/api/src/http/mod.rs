//! HTTP: each agent's API and chat page on its own port, the console, and the hub.

mod app;
mod approvals;
mod assets;
mod chat;
mod console;
mod evals;
mod failure;
mod frames;
mod gateway;
mod guard;
mod hub;
mod markdown;
mod mcp;
mod page;
mod remote;
mod request;
mod runs;
mod sessions;
mod stores;
mod traces;
mod usage;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{
    Extension, Router,
    handler::Handler,
    http::{Method, StatusCode},
    middleware::from_fn_with_state,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
    routing::{MethodFilter, MethodRouter, on},
};
use futures_util::{Stream, StreamExt};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use roost_runtime::{Runtime, mounts::Mount};
use serde::Serialize;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use self::{
    failure::Failure,
    guard::{Connection, Door},
};
pub use self::{
    hub::{HubHost, hub_routes},
    remote::RemoteConsole,
};
use crate::Authority::{self, Anyone, Key, Owner, User, Visitor};

/// A connection that is silent for this long between requests, or within a request's head, is closed.
const IDLE: Duration = Duration::from_secs(120);

pub struct Route<S, Need = Authority> {
    pub method: Method,
    pub path: &'static str,
    pub need: Need,
    handler: MethodRouter<S>,
}

/// `line` is a method and a path.
fn route<S: Clone + Send + Sync + 'static, Need, T: 'static>(
    line: &'static str,
    need: Need,
    handler: impl Handler<T, S>,
) -> Route<S, Need> {
    let (method, path) = line.split_once(' ').expect("a route has a method and a path");
    let method: Method = method.parse().expect("routes use the standard methods");
    let filter = MethodFilter::try_from(method.clone()).expect("routes use the standard methods");
    Route { method, path, need, handler: on(filter, handler) }
}

pub fn agent_routes() -> Vec<Route<Arc<Mount>>> {
    use Authority::Mount;
    vec![
        route("GET /", Anyone, app::serve),
        route("GET /_roost/chat", Anyone, assets::chat_page),
        route("GET /_roost/{file}", Anyone, assets::file),
        route("GET /health", Mount, page::health),
        route("GET /api/agent", Mount, page::agent),
        route("GET /api/changes", Mount, page::changes),
        route("POST /chat", Mount, chat::stream),
        route("POST /chat/stream", Mount, chat::stream),
        route("POST /chat/sync", Mount, chat::sync),
        route("POST /sessions/messages", Mount, chat::send),
        route("GET /sessions/history", Mount, sessions::list),
        route("GET /sessions/history/{id}", Mount, sessions::show),
        route("PATCH /sessions/history/{id}", Mount, sessions::label),
        route("DELETE /sessions/history/{id}", Mount, sessions::remove),
        route("GET /sessions/history/{id}/events", Mount, sessions::events),
        route("POST /sessions/history/{id}/cancel", Mount, sessions::cancel),
        route("POST /api/tools/{tool}/run", Mount, runs::invoke),
        route("POST /webhooks/{automation}", Mount, runs::webhook),
        route("GET /api/evals", Mount, evals::list),
        route("POST /api/evals/run", Mount, evals::run),
        route("GET /metrics", Mount, page::metrics),
        route("GET /api/stores", Mount, stores::list),
        route("GET /api/stores/{store}", Mount, stores::query),
        route("POST /api/stores/{store}", Mount, stores::write),
        route("GET /api/stores/{store}/{*key}", Mount, stores::get),
    ]
}

/// What the console has at either of its addresses.
fn shared_routes() -> Vec<Route<Runtime>> {
    let mut routes = vec![
        route("GET /_roost/{file}", Anyone, assets::file),
        route("GET /health", Anyone, gateway::health),
        route("GET /approvals", Anyone, assets::approvals_page),
        route("GET /approve/{id}", Anyone, assets::approvals_page),
        // The login's state is its proof.
        route("GET /api/auth/callback", Anyone, console::login_callback),
        route("GET /api/owner", Visitor, approvals::owner),
        route("POST /api/owner/session", Visitor, approvals::sign_in),
        route("DELETE /api/owner/session", Visitor, approvals::sign_out),
        route("GET /api/approvals/events", User, approvals::events),
        route("GET /api/approvals/{id}", User, approvals::get),
        route("POST /api/approvals/{id}/confirm", User, approvals::confirm),
        route("POST /api/approvals/{id}/deny", User, approvals::deny),
        route("POST /api/approvals/{id}/approve", Owner, approvals::approve),
        route("GET /api/integrations", Key, gateway::integrations),
        route("GET /api/integrations/{id}", Key, gateway::integration),
        route("GET /api/installed", Key, gateway::installed),
        route("POST /api/installed", Key, gateway::install),
        route("DELETE /api/installed/{id}", Key, gateway::uninstall),
        route("POST /api/auth/{id}/start", Key, gateway::start_login),
        route("GET /api/tools", Key, gateway::tools),
        route("GET /api/tools/{id}", Key, gateway::tools),
        route("POST /api/tools/{id}/call", Key, gateway::call),
        route("POST /api/tool-approvals/requests/{id}/await", Key, gateway::wait),
    ];
    let of_mcp = ["POST /mcp", "GET /mcp", "DELETE /mcp", "POST /mcp/", "GET /mcp/", "DELETE /mcp/"];
    routes.extend(of_mcp.map(|line| route(line, Key, mcp::serve)));
    routes
}

pub fn console_routes() -> Vec<Route<Runtime>> {
    let own = [
        route("GET /", User, console::overview),
        route("GET /traces", User, traces::list),
        route("GET /traces/{id}", User, traces::waterfall),
        route("GET /usage", User, usage::page),
        route("GET /metrics", User, console::metrics),
    ];
    shared_routes().into_iter().chain(own).collect()
}

pub fn remote_routes() -> Vec<Route<Runtime>> {
    let pages = [
        route("GET /", Anyone, assets::approvals_page),
        route("GET /agents/{mount}/", Anyone, assets::chat_page),
        route("GET /api/agents", Owner, remote::agents),
    ];
    let lines = [
        "GET /agents/{mount}/{*path}",
        "POST /agents/{mount}/{*path}",
        "PATCH /agents/{mount}/{*path}",
        "DELETE /agents/{mount}/{*path}",
    ];
    let agents = lines.map(|line| route(line, Owner, remote::agent));
    shared_routes().into_iter().chain(pages).chain(agents).collect()
}

/// What answers on a mount's port.
pub fn agent(mount: Arc<Mount>) -> roost_runtime::Handler {
    let door = Door::Agent(mount.clone());
    let app = app::serve.layer(from_fn_with_state((door.clone(), Anyone), guard::check)).layer(guard::HARDEN);
    serve(move || {
        router(agent_routes(), mount.clone(), door)
            .fallback_service(app.with_state(mount.clone()))
            .layer(guard::cors(mount))
    })
}

/// A mount's routes for a caller who has been admitted elsewhere.
fn unguarded() -> Router<Arc<Mount>> {
    agent_routes().into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler))
}

/// What a mount shows through a hub.
pub fn shared(mount: Arc<Mount>, closing: CancellationToken) -> Router {
    let connection = Extension(Connection::through_hub(closing));
    unguarded().fallback(app::serve).layer(guard::HARDEN).layer(connection).with_state(mount)
}

/// What answers on the port of `connections connect`.
pub(crate) fn login_callback(runtime: Runtime) -> roost_runtime::Handler {
    let door = Door::Console(runtime.gateway().clone());
    serve(|| router(vec![route("GET /callback", Anyone, console::account_callback)], runtime, door))
}

/// What answers on the console's port.
pub fn console(runtime: Runtime) -> roost_runtime::Handler {
    serve(move || router(console_routes(), runtime.clone(), Door::Console(runtime.gateway().clone())))
}

fn router<S: Clone + Send + Sync + 'static>(routes: Vec<Route<S>>, state: S, door: Door) -> Router {
    let add = |router: Router<S>, route: Route<S>| {
        router
            .route(route.path, route.handler.route_layer(from_fn_with_state((door.clone(), route.need), guard::check)))
    };
    let refuse = |status, code, why| {
        let door = door.clone();
        move || async move { door.refuse(Failure::new(status, code, why)) }
    };
    (routes.into_iter().fold(Router::new(), add))
        .fallback(refuse(StatusCode::NOT_FOUND, "NOT_FOUND", "there is no such route"))
        .method_not_allowed_fallback(refuse(
            StatusCode::METHOD_NOT_ALLOWED,
            "METHOD_NOT_ALLOWED",
            "this route takes another method, which the Allow header names",
        ))
        .layer(guard::HARDEN)
        .with_state(state)
}

/// The router is made for the first connection, since most ports never get one.
fn serve(router: impl FnOnce() -> Router + Send + 'static) -> roost_runtime::Handler {
    let router = LazyLock::new(router);
    Arc::new(move |stream, closing| Box::pin(serve_connection(Router::clone(&router), stream, closing)))
}

async fn serve_connection(router: Router, stream: TcpStream, closing: CancellationToken) {
    let Some(connection) = Connection::of(&stream, closing.clone()).await else { return };
    let service = TowerToHyperService::new(tower::Layer::layer(&Extension(connection), router));
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE);
    let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    // A connection's errors are its client's business: hyper has answered 400 where it could.
    if closing.run_until_cancelled(serving.as_mut()).await.is_none() {
        serving.as_mut().graceful_shutdown();
        let _ = serving.await;
    }
}

impl Connection {
    /// Server-sent events with one JSON object each.
    fn events<T: Serialize>(self, items: impl Stream<Item = T> + Send + 'static) -> Response {
        // `json_data` would look for line breaks in each token of the JSON.
        let frames = items.map(|item| serde_json::to_string(&item).map(|json| Event::default().data(json)));
        Sse::new(crate::until(frames, self.closing)).keep_alive(KeepAlive::new()).into_response()
    }
}
