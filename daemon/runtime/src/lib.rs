//! What the daemon keeps running: mounts, their sessions and turns, and their stores.
//!
//! Invariants: a reader sees an event only after it is on disk. A turn belongs to the daemon, and runs from start
//! to end on the [`Version`] that it began with. An operation that changes anything runs to its end on a task of
//! its own, so a caller that hangs up leaves nothing half done.

mod agent;
pub mod automations;
pub mod corpus;
mod defaults;
pub mod engine;
mod error;
pub mod evals;
mod journal;
mod listener;
pub mod mounts;
pub mod report;
pub mod retention;
pub mod sessions;
pub mod spend;
pub mod stores;
mod sync;
mod telemetry;
pub mod traces;
mod turn;

use std::{path::PathBuf, sync::Arc, time::Duration};

use roost_gateway::Gateway;
use roost_store::{Key, Store, Vault};
use tokio_util::task::TaskTracker;

pub use crate::{
    defaults::DefaultModel,
    error::{Error, ErrorKind, Result},
    journal::{Journal, Level, Line},
    listener::{Handler, Listener, bind},
    mounts::Version,
    sync::{HubUse, Shares},
    turn::{Delivered, Delivery, Input, Sent, Taken, Target},
};
use crate::{
    mounts::{Mount, Mounts},
    retention::Sweeper,
    sessions::Sessions,
    spend::{Ledger, PriceFile},
    telemetry::Metrics,
};

/// How long a stopping daemon waits for its last traces to be sent.
const LAST_EXPORTS: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Config {
    /// Where the mounts' logs go.
    pub logs: PathBuf,
    /// The user's prices of models, which need not exist.
    pub prices: PathBuf,
    /// How long a stop waits for running turns before it interrupts them.
    pub drain: Duration,
    /// Makes what answers on a mount's port.
    pub door: fn(Arc<Mount>) -> Handler,
    pub engines: Arc<dyn engine::Engines>,
    pub links: Arc<dyn mounts::Links>,
    pub logins: Arc<roost_link::Logins>,
}

/// What all mounts share.
struct Services {
    config: Config,
    store: Store,
    vault: Vault,
    gateway: Arc<Gateway>,
    default_model: DefaultModel,
    sessions: Sessions,
    ledger: Arc<Ledger>,
    /// The daemon's own store, also in an eval.
    corpora: Store,
    /// `None` in an eval.
    observers: Option<Observers>,
    mounts: std::sync::OnceLock<std::sync::Weak<Mounts>>,
}

/// What takes note of turns.
struct Observers {
    metrics: Metrics,
    exports: TaskTracker,
    sweeper: Arc<Sweeper>,
}

#[derive(Clone)]
pub struct Runtime {
    services: Arc<Services>,
    mounts: Arc<Mounts>,
    sweeper: Arc<Sweeper>,
}

impl Runtime {
    /// Closes the turns that a crash left open, and brings back the mounts that were running.
    pub async fn open(store: Store, vault: Vault, gateway: Arc<Gateway>, config: Config) -> Result<Self> {
        let sweeper = Sweeper::load(&store).await?;
        let services = Arc::new(Services {
            ledger: Ledger::open(store.clone(), PriceFile::new(config.prices.clone())).await?.into(),
            corpora: store.clone(),
            mounts: Default::default(),
            observers: Some(Observers {
                metrics: Metrics::default(),
                exports: TaskTracker::new(),
                sweeper: sweeper.clone(),
            }),
            config,
            default_model: DefaultModel::load(vault.clone()).await?,
            sessions: Sessions::new(store.clone(), gateway.clone()),
            gateway,
            store,
            vault,
        });
        services.sessions.recover().await?;
        let runtime = Self { mounts: Mounts::open(services.clone()).await?, services, sweeper };
        tokio::spawn(runtime.clone().keep_sweeping());
        Ok(runtime)
    }

    pub fn mounts(&self) -> &Arc<Mounts> {
        &self.mounts
    }

    pub fn sessions(&self) -> &Sessions {
        &self.services.sessions
    }

    pub fn gateway(&self) -> &Arc<Gateway> {
        &self.services.gateway
    }

    pub fn ledger(&self) -> &Arc<Ledger> {
        &self.services.ledger
    }

    pub fn default_model(&self) -> &DefaultModel {
        &self.services.default_model
    }

    /// Lets running turns finish and stops every mount, to come back at the next start.
    pub async fn drain(&self) {
        self.mounts.drain().await;
        self.services.gateway.close().await;
        if let Some(Observers { exports, .. }) = &self.services.observers {
            exports.close();
            let _ = tokio::time::timeout(LAST_EXPORTS, exports.wait()).await;
        }
    }
}

/// The prefix of the records that go when a mount is removed.
fn data_of(mount: &str) -> Key {
    Key::new("data").text(mount)
}

/// The same, for those that grow with its sessions and turns.
fn history_of(mount: &str) -> Key {
    Key::history("of").text(mount)
}

/// A template with each `{{name}}` replaced. What is put in is not looked at again.
fn filled(template: &str, value: impl Fn(&str) -> String) -> String {
    let mut pieces = template.split("{{");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| match piece.split_once("}}") {
        Some((name, rest)) => text + &value(name.trim()) + rest,
        None => text + "{{" + piece,
    })
}

/// Runs `work` to its end even if the caller stops waiting for it.
async fn detached<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(work).await.map_err(|error| Error::new(ErrorKind::Internal, format!("roost failed: {error}")))?
}
