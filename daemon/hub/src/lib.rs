//! The hub: accounts, the relay to runners, connectors, the model gateway, synced turns, OAuth logins and deployments.
//!
//! Invariants: a token, key, ticket or invitation is kept only as a hash, and any other secret only in the vault.
//! Whatever takes a right away returns once the streams that relied on it are cut. A message is on disk before its
//! sender hears that it arrived, and stays queued until its reply is stored. Only one mount is ever given it.

pub mod accounts;
pub mod agents;
mod connections;
pub mod connectors;
mod deployments;
pub mod files;
mod import;
pub mod models;
mod records;
pub mod relay;
mod replicas;
pub mod runners;
mod site;
pub mod synced;

use std::sync::Arc;

use roost_store::{Store, Vault};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use crate::{
    import::import,
    site::{Database, Settings, Site},
};

pub type Result<T> = roost_gateway::Result<T>;

pub struct Hub {
    store: Store,
    vault: Vault,
    pub site: Site,
    opened_at: jiff::Timestamp,
    replicas: replicas::Replicas,
    hosts: deployments::Hosts,
    attempts: accounts::Attempts,
    passes: relay::Passes,
    links: relay::Links,
    connectors: connectors::Running,
    models: models::Models,
    pricing: models::Pricing,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Hub {
    pub async fn open(store: Store, vault: Vault, site: Site, pricing: models::Pricing) -> Result<Arc<Self>> {
        let hub = Arc::new(Self {
            store,
            vault,
            site,
            opened_at: jiff::Timestamp::now(),
            replicas: Default::default(),
            hosts: Default::default(),
            attempts: Default::default(),
            passes: Default::default(),
            links: Default::default(),
            connectors: Default::default(),
            models: Default::default(),
            pricing,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });

        hub.open_outbox().await?;
        if hub.store.is_shared() {
            Box::pin(hub.join_replicas()).await?;
        }
        hub.spawn(hub.clone().keep_sockets());
        hub.spawn(hub.clone().keep_building());
        hub.spawn(hub.clone().keep_sweeping());
        hub.spawn(hub.clone().keep_saving_usage());
        Ok(hub)
    }

    /// Held from reading accounts, runners or connectors to changing them.
    async fn changing(&self) -> Result<roost_store::Lease> {
        Ok(self.store.lease("hub").await?)
    }

    /// Runs a task until the hub closes.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<Option<()>> {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(task))
    }

    /// Runs `work` to its end, even if the caller hangs up or the hub is closing.
    pub fn finish<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let task = self.tasks.spawn(work);
        async { task.await.map_err(|why| roost_gateway::Failure::Internal(why.to_string()))? }
    }

    pub async fn close(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        let _ = self.save_usage().await;
    }
}
