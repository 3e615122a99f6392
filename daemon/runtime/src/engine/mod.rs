//! Outside agents, such as OpenCode, that answer a mount's turns in place of the turn loop.
//!
//! The session log is their queue of work. A message is on disk before an engine is given it, and its turn stays open
//! through a restart, to be handed to the engine again.

mod mirror;
mod pieces;
mod settings;
mod slots;

use std::{ops::Deref, sync::Arc};

use futures_util::future::BoxFuture;
use roost_bundle::Variables;
use roost_proto::Runner;
use tokio::sync::watch;

pub(crate) use self::slots::{Slot, Slots};
pub use self::{
    mirror::{Mirror, Original, PastTurn},
    pieces::{Pieces, Spent},
    settings::{Cleanup, Litestream, Major, OpenCode, Program, Reporting, Settings},
};
pub use crate::turn::{Asked, Decision, Outside, Question};
use crate::{Result, mounts::Mount, sessions::Ending};

pub trait Engines: Send + Sync {
    /// Fails for what can be seen to be wrong at once, and does not wait for the engine to be ready.
    fn start(
        &self,
        mount: Arc<Mount>,
        settings: Settings,
        variables: Variables,
    ) -> BoxFuture<'_, Result<Arc<dyn Engine>>>;

    /// Ends what a daemon that died has left of a mount which is not coming back.
    fn reap<'a>(&'a self, mount: &'a Mount, settings: &'a Settings) -> BoxFuture<'a, ()>;
}

pub trait Engine: Send + Sync {
    fn report(&self) -> watch::Receiver<Runner>;

    /// Called once the mount takes messages, and its open turns have been taken up.
    fn begin(self: Arc<Self>);

    /// A message for this session of the agent's is being stored. It may yet be refused, or have to wait.
    fn expect(&self, _session: &str) {}

    /// `None` leaves the turn open, for when the mount is back.
    fn answer<'a>(&'a self, turn: &'a Outside<'a>) -> BoxFuture<'a, Result<Option<(Pieces, Ending)>>>;

    /// The command that opens the agent's own terminal interface on one of its sessions, and the variables for it.
    fn interface(&self, session: Option<&str>) -> Result<(Vec<String>, Variables)>;

    /// The agent's own web server, if it has one and that is up.
    fn server(&self) -> Option<Server> {
        None
    }

    fn stop(&self) -> BoxFuture<'_, ()>;
}

pub struct Server {
    pub url: String,
    /// The value of the Authorization header that it wants.
    pub authorization: Option<String>,
}

/// An engine that a mount has started.
pub struct Running {
    pub(crate) engine: Arc<dyn Engine>,
    pub(crate) slots: Arc<Slots>,
    /// The one session whose messages are delivered, by roost's id or by the agent's.
    pub(crate) only: Option<String>,
}

impl Deref for Running {
    type Target = dyn Engine;

    fn deref(&self) -> &Self::Target {
        &*self.engine
    }
}
