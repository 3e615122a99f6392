//! `roost.v1.Daemon`.

use std::sync::Arc;

use jiff::Timestamp;
use roost_proto::{DaemonStatus, Empty, PROTOCOL, VERSION, daemon_server};
use roost_runtime::{Journal, Runtime};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response};

use super::Reply;

pub struct Daemon {
    /// Or why the store could not be opened.
    pub runtime: Result<Runtime, String>,
    pub storage: Result<(roost_store::Store, roost_store::Vault), Arc<roost_store::Error>>,
    pub remote: Option<Arc<crate::http::RemoteConsole>>,
    /// The hub in this daemon, and the logins at any.
    pub hubs: Option<(Arc<crate::http::HubHost>, Arc<roost_link::Logins>)>,
    pub journal: Arc<Journal>,
    pub home: roost_proto::Home,
    pub console_url: Option<String>,
    pub started_at: Timestamp,
    /// Cancelled to start the drain.
    pub stop: CancellationToken,
}

#[tonic::async_trait]
impl daemon_server::Daemon for Daemon {
    async fn status(&self, _: Request<Empty>) -> Reply<DaemonStatus> {
        let mounts = self.runtime.iter().flat_map(|runtime| runtime.mounts().all());
        let turns: Vec<_> = mounts.filter_map(|mount| Some(mount.status().serving?.running_turns() as u32)).collect();
        Ok(Response::new(DaemonStatus {
            pid: std::process::id(),
            version: VERSION.into(),
            protocol: PROTOCOL,
            socket: self.home.socket().display().to_string(),
            url: self.console_url.clone(),
            started_at: Some(self.started_at.into()),
            mounts: turns.len() as u32,
            running_turns: turns.iter().sum(),
            draining: self.stop.is_cancelled(),
            store_error: self
                .runtime
                .as_ref()
                .err()
                .cloned()
                .or_else(|| Some(self.storage.as_ref().ok()?.0.damage()?.to_string())),
        }))
    }

    async fn stop(&self, _: Request<Empty>) -> Reply<Empty> {
        self.stop.cancel();
        Ok(Response::new(Empty {}))
    }
}
