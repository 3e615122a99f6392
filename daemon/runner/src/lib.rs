//! The engines of `roost run`: OpenCode over its HTTP API, and any agent that speaks the Agent Client Protocol.
//! Also the runner's end of a link to a hub.
//!
//! Invariants: roost ends only processes that carry the mark which it gave them. A message reaches an agent at most
//! once, and one that may have is never sent again unless the agent tells repeats apart. Logins are never
//! refreshed. A hub reaches one mount's surface and sessions, and writes only in the directories that were named.

mod acp;
mod litestream;
mod opencode;
mod process;
mod reports;
mod site;
mod uplink;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use roost_bundle::Variables;
use roost_proto::Home;
use roost_runtime::{
    Result,
    engine::{Engine, Engines, Program, Settings},
    mounts::Mount,
};

pub use crate::uplink::Uplinks;
use crate::{
    process::{Mark, Role},
    site::Site,
};

/// The largest event or line that is taken from a supervised agent.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub struct Runners {
    home: Home,
    ports: opencode::Ports,
}

impl Runners {
    pub fn new(home: Home) -> Self {
        Self { home, ports: Default::default() }
    }
}

impl Engines for Runners {
    fn start(
        &self,
        mount: Arc<Mount>,
        settings: Settings,
        variables: Variables,
    ) -> BoxFuture<'_, Result<Arc<dyn Engine>>> {
        Box::pin(async move {
            let site = Arc::new(Site::new(&self.home, mount, settings, variables));
            Ok(match site.settings.program.clone() {
                Program::OpenCode(options) => {
                    opencode::OpenCode::start(site, *options, self.ports.clone()).await? as Arc<dyn Engine>
                }
                Program::Acp(command) => acp::Acp::start(site, command)?,
            })
        })
    }

    fn reap<'a>(&'a self, mount: &'a Mount, settings: &'a Settings) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let options = if let Program::OpenCode(options) = &settings.program { Some(options) } else { None };
            if options.is_none_or(|options| options.pid_file.is_none()) {
                Mark::of(mount, Role::Agent).end_all().await;
            }
            if options
                .and_then(|options| options.litestream.as_ref())
                .is_some_and(|litestream| litestream.pid_file.is_none())
            {
                Mark::of(mount, Role::Litestream).end_all().await;
            }
        })
    }
}
