//! The console at a second address, for a phone: approvals and every agent's chat, behind the owner's sign-in.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Json,
    extract::{Path, Request, State},
    response::{IntoResponse, Response},
};
use roost_gateway::{Failure, Result, Verified, settings};
use roost_runtime::{Listener, Runtime};
use tokio::sync::Mutex;
use tower::ServiceExt;
use url::Url;

use super::{guard::Door, remote_routes, router, serve, unguarded};

pub struct RemoteConsole {
    runtime: Runtime,
    listener: Mutex<Option<Listener>>,
}

impl RemoteConsole {
    /// Listens where it did before, if it did.
    pub async fn open(runtime: Runtime) -> Arc<Self> {
        let this = Self { runtime, listener: Mutex::default() };
        if let Some(remote) = &this.runtime.gateway().settings.get().remote {
            let bound = this
                .bind(remote.listen)
                .await
                .inspect_err(|why| tracing::error!("the console does not listen on {}: {why}", remote.listen));
            *this.listener.lock().await = bound.ok();
        }
        Arc::new(this)
    }

    async fn bind(&self, address: SocketAddr) -> Result<Listener> {
        let runtime = self.runtime.clone();
        let handler = serve(move || router(remote_routes(), runtime.clone(), Door::Remote(runtime.gateway().clone())));
        let socket = roost_runtime::bind(address.ip(), Some(address.port()), []).await;
        socket.and_then(|socket| Listener::spawn(socket, handler)).map_err(|error| Failure::Invalid(error.message))
    }

    pub(crate) async fn listen(&self, address: SocketAddr, public_url: Option<Url>, owner: &Verified) -> Result<()> {
        if public_url.as_ref().map_or(address.ip().is_unspecified(), |url| url.path() != "/") {
            return Err(Failure::Invalid(
                "give --public-url as the address at which a browser reaches it, without a path".into(),
            ));
        }
        let mut current = self.listener.lock().await;
        let new = match current.as_ref().filter(|listener| listener.address == address) {
            Some(_) => None,
            None => Some(self.bind(address).await?),
        };
        let listen = new.as_ref().map_or(address, |listener| listener.address);
        let public_url =
            public_url.map_or_else(|| roost_gateway::integrations::web_url(&format!("http://{listen}")), Ok)?;
        self.runtime
            .gateway()
            .settings
            .change(owner, |settings| settings.remote = Some(settings::Remote { listen, public_url }))
            .await?;
        if let Some(replaced) = new.and_then(|new| current.replace(new)) {
            replaced.close().await;
        }
        Ok(())
    }

    /// Stops listening, now and after a restart.
    pub(crate) async fn stop(&self) -> Result<()> {
        self.runtime.gateway().settings.stop_remote().await?;
        self.close().await;
        Ok(())
    }

    pub async fn close(&self) {
        if let Some(listener) = self.listener.lock().await.take() {
            listener.close().await;
        }
    }
}

/// The names of the mounts that are running.
pub(super) async fn agents(State(runtime): State<Runtime>) -> Json<Vec<String>> {
    Json(
        runtime
            .mounts()
            .all()
            .iter()
            .map(|mount| mount.status())
            .filter(|status| status.serving.is_some())
            .map(|status| status.record.name.clone())
            .collect(),
    )
}

/// Hands a request that the guard has admitted to a mount's own routes.
pub(super) async fn agent(
    State(runtime): State<Runtime>,
    Path((name, _)): Path<(String, String)>,
    request: Request,
) -> Response {
    let mount = match runtime.mounts().named(&name) {
        Ok(mount) => mount,
        Err(error) => return super::Failure::from(error).into_response(),
    };
    let (outer, body) = request.into_parts();
    let within = outer.uri.path_and_query().and_then(|whole| whole.as_str().splitn(4, '/').nth(3)).unwrap_or_default();
    // A request of its own, since the outer route's path parameters would be counted with the inner one's.
    let mut inner = Request::new(body);
    (*inner.method_mut(), *inner.uri_mut(), *inner.headers_mut()) =
        (outer.method, format!("/{within}").parse().unwrap_or_default(), outer.headers);
    outer.extensions.get::<super::Connection>().map(|connection| inner.extensions_mut().insert(connection.clone()));
    unguarded().with_state(mount).oneshot(inner).await.into_response()
}
