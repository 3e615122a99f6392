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

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    handler::Handler,
    http::{Method, StatusCode},
    middleware::{from_fn, from_fn_with_state},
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

pub struct Route<S> {
    pub method: Method,
    pub path: &'static str,
    pub authority: Authority,
    handler: MethodRouter<S>,
}

fn route<S: Clone + Send + Sync + 'static, T: 'static>(
    method: Method,
    path: &'static str,
    authority: Authority,
    handler: impl Handler<T, S>,
) -> Route<S> {
    let filter = MethodFilter::try_from(method.clone()).expect("routes use the standard methods");
    Route { method, path, authority, handler: on(filter, handler) }
}

pub fn agent_routes() -> Vec<Route<Arc<Mount>>> {
    use Authority::Mount;
    vec![
        route(Method::GET, "/", Anyone, app::serve),
        route(Method::GET, "/_roost/chat", Anyone, assets::chat_page),
        route(Method::GET, "/_roost/{file}", Anyone, assets::file),
        route(Method::GET, "/health", Mount, page::health),
        route(Method::GET, "/api/agent", Mount, page::agent),
        route(Method::GET, "/api/changes", Mount, page::changes),
        route(Method::POST, "/chat", Mount, chat::stream),
        route(Method::POST, "/chat/stream", Mount, chat::stream),
        route(Method::POST, "/chat/sync", Mount, chat::sync),
        route(Method::POST, "/sessions/messages", Mount, chat::send),
        route(Method::GET, "/sessions/history", Mount, sessions::list),
        route(Method::GET, "/sessions/history/{id}", Mount, sessions::show),
        route(Method::PATCH, "/sessions/history/{id}", Mount, sessions::label),
        route(Method::DELETE, "/sessions/history/{id}", Mount, sessions::remove),
        route(Method::GET, "/sessions/history/{id}/events", Mount, sessions::events),
        route(Method::POST, "/sessions/history/{id}/cancel", Mount, sessions::cancel),
        route(Method::POST, "/api/tools/{tool}/run", Mount, runs::invoke),
        route(Method::POST, "/webhooks/{automation}", Mount, runs::webhook),
        route(Method::GET, "/api/evals", Mount, evals::list),
        route(Method::POST, "/api/evals/run", Mount, evals::run),
        route(Method::GET, "/metrics", Mount, page::metrics),
        route(Method::GET, "/api/stores", Mount, stores::list),
        route(Method::GET, "/api/stores/{store}", Mount, stores::query),
        route(Method::POST, "/api/stores/{store}", Mount, stores::write),
        route(Method::GET, "/api/stores/{store}/{*key}", Mount, stores::get),
    ]
}

/// What the console has at either of its addresses.
fn shared_routes() -> Vec<Route<Runtime>> {
    let mut routes = vec![
        route(Method::GET, "/_roost/{file}", Anyone, assets::file),
        route(Method::GET, "/health", Anyone, gateway::health),
        route(Method::GET, "/approvals", Anyone, assets::approvals_page),
        route(Method::GET, "/approve/{id}", Anyone, assets::approvals_page),
        // The login's state is its proof.
        route(Method::GET, "/api/auth/callback", Anyone, console::login_callback),
        route(Method::GET, "/api/owner", Visitor, approvals::owner),
        route(Method::POST, "/api/owner/session", Visitor, approvals::sign_in),
        route(Method::DELETE, "/api/owner/session", Visitor, approvals::sign_out),
        route(Method::GET, "/api/approvals/events", User, approvals::events),
        route(Method::GET, "/api/approvals/{id}", User, approvals::get),
        route(Method::POST, "/api/approvals/{id}/confirm", User, approvals::confirm),
        route(Method::POST, "/api/approvals/{id}/deny", User, approvals::deny),
        route(Method::POST, "/api/approvals/{id}/approve", Owner, approvals::approve),
        route(Method::GET, "/api/integrations", Key, gateway::integrations),
        route(Method::GET, "/api/integrations/{id}", Key, gateway::integration),
        route(Method::GET, "/api/installed", Key, gateway::installed),
        route(Method::POST, "/api/installed", Key, gateway::install),
        route(Method::DELETE, "/api/installed/{id}", Key, gateway::uninstall),
        route(Method::POST, "/api/auth/{id}/start", Key, gateway::start_login),
        route(Method::GET, "/api/tools", Key, gateway::tools),
        route(Method::GET, "/api/tools/{id}", Key, gateway::tools),
        route(Method::POST, "/api/tools/{id}/call", Key, gateway::call),
        route(Method::POST, "/api/tool-approvals/requests/{id}/await", Key, gateway::wait),
    ];
    for path in ["/mcp", "/mcp/"] {
        routes.extend([Method::POST, Method::GET, Method::DELETE].map(|method| route(method, path, Key, mcp::serve)));
    }
    routes
}

pub fn console_routes() -> Vec<Route<Runtime>> {
    let own = [
        route(Method::GET, "/", User, console::overview),
        route(Method::GET, "/traces", User, traces::list),
        route(Method::GET, "/traces/{id}", User, traces::waterfall),
        route(Method::GET, "/usage", User, usage::page),
        route(Method::GET, "/metrics", User, console::metrics),
    ];
    shared_routes().into_iter().chain(own).collect()
}

pub fn remote_routes() -> Vec<Route<Runtime>> {
    let pages = [
        route(Method::GET, "/", Anyone, assets::approvals_page),
        route(Method::GET, "/agents/{mount}/", Anyone, assets::chat_page),
        route(Method::GET, "/api/agents", Owner, remote::agents),
    ];
    let methods = [Method::GET, Method::POST, Method::PATCH, Method::DELETE];
    let agents = methods.map(|method| route(method, "/agents/{mount}/{*path}", Owner, remote::agent));
    shared_routes().into_iter().chain(pages).chain(agents).collect()
}

/// What answers on a mount's port.
pub fn agent(mount: Arc<Mount>) -> roost_runtime::Handler {
    let door = Door::Agent(mount.clone());
    let app = app::serve.layer(from_fn_with_state((door.clone(), Anyone), guard::check)).layer(from_fn(guard::harden));
    serve(
        router(agent_routes(), mount.clone(), door)
            .fallback_service(app.with_state(mount.clone()))
            .layer(guard::cors(mount)),
    )
}

/// A mount's routes for a caller who has been admitted elsewhere.
fn unguarded() -> Router<Arc<Mount>> {
    agent_routes().into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler))
}

/// What a mount shows through a hub.
pub fn shared(mount: Arc<Mount>, closing: CancellationToken) -> Router {
    let connection = Extension(Connection::through_hub(closing));
    unguarded().fallback(app::serve).layer(from_fn(guard::harden)).layer(connection).with_state(mount)
}

/// What answers on the port of `connections connect`.
pub fn login_callback(runtime: Runtime) -> roost_runtime::Handler {
    let door = Door::Console(runtime.gateway().clone());
    serve(router(vec![route(Method::GET, "/callback", Anyone, console::account_callback)], runtime, door))
}

/// What answers on the console's port.
pub fn console(runtime: Runtime) -> roost_runtime::Handler {
    serve(router(console_routes(), runtime.clone(), Door::Console(runtime.gateway().clone())))
}

fn router<S: Clone + Send + Sync + 'static>(routes: Vec<Route<S>>, state: S, door: Door) -> Router {
    let add = |router: Router<S>, route: Route<S>| {
        router.route(
            route.path,
            route.handler.route_layer(from_fn_with_state((door.clone(), route.authority), guard::check)),
        )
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
        .layer(from_fn(guard::harden))
        .with_state(state)
}

fn serve(router: Router) -> roost_runtime::Handler {
    Arc::new(move |stream, closing| Box::pin(serve_connection(router.clone(), stream, closing)))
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
        let frames = items.map(|item| Event::default().json_data(item));
        Sse::new(crate::until(frames, self.closing)).keep_alive(KeepAlive::new()).into_response()
    }
}
