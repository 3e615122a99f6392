//! HTTP: each agent's API and chat page on its own port, and the console.

mod assets;
mod chat;
mod console;
mod failure;
mod guard;
mod markdown;
mod page;
mod request;
mod sessions;
mod stores;

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::DefaultBodyLimit,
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
use crate::Authority::{self, Anyone, User};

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
        route(Method::GET, "/", Anyone, assets::chat_page),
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
        route(Method::GET, "/api/stores", Mount, stores::list),
        route(Method::GET, "/api/stores/{store}", Mount, stores::query),
        route(Method::POST, "/api/stores/{store}", Mount, stores::write),
        route(Method::GET, "/api/stores/{store}/{*key}", Mount, stores::get),
    ]
}

pub fn console_routes() -> Vec<Route<Runtime>> {
    vec![route(Method::GET, "/", User, console::overview), route(Method::GET, "/_roost/{file}", Anyone, assets::file)]
}

/// What answers on a mount's port.
pub fn agent(mount: Arc<Mount>) -> roost_runtime::Handler {
    let router = router(agent_routes(), mount.clone(), Door::Agent(mount.clone()));
    serve(router.layer(guard::cors(mount)))
}

/// What answers on the console's port.
pub fn console(runtime: Runtime) -> roost_runtime::Handler {
    serve(router(console_routes(), runtime, Door::Console))
}

fn router<S: Clone + Send + Sync + 'static>(routes: Vec<Route<S>>, state: S, door: Door) -> Router {
    let add = |router: Router<S>, route: Route<S>| {
        router.route(
            route.path,
            route.handler.route_layer(from_fn_with_state((door.clone(), route.authority), guard::check)),
        )
    };
    let no_route =
        |status, code| move || async move { Failure::new(status, code, "there is no such route; see docs/http.md") };
    (routes.into_iter().fold(Router::new(), add))
        .fallback(no_route(StatusCode::NOT_FOUND, "NOT_FOUND"))
        .method_not_allowed_fallback(no_route(StatusCode::METHOD_NOT_ALLOWED, "METHOD_NOT_ALLOWED"))
        .layer(DefaultBodyLimit::max(roost_proto::MAX_REQUEST_BYTES))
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
