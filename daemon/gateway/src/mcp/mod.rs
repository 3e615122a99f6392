//! MCP servers: started on first use, shared by all callers, started again after a crash and stopped when idle.

mod link;
mod process;
mod sse;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub(crate) use self::link::Link;
use self::link::Way;
use crate::{
    Failure, Result,
    integrations::{Definition, Endpoint},
};

#[derive(Default)]
pub(crate) struct Connector {
    current: Arc<Mutex<Option<Arc<Link>>>>,
    /// The way that worked last. It is held while connecting, so one server is started.
    way: tokio::sync::Mutex<Option<Way>>,
}

impl Connector {
    fn live(&self, token: Option<&str>) -> Option<Arc<Link>> {
        self.current.lock().clone().filter(|link| link.is_alive() && link.token.as_deref() == token)
    }

    /// The link, if it is up and its tools are known to be current.
    pub fn ready(&self, token: Option<&str>) -> Option<Arc<Link>> {
        self.live(token).filter(|link| link.is_fresh())
    }

    pub async fn connect(&self, definition: &Definition, token: Option<&str>) -> Result<Arc<Link>> {
        let mut known = self.way.lock().await;
        if let Some(link) = self.live(token) {
            return Ok(link);
        }
        // Some old servers exit, or answer nonsense, when the first thing that they are asked is not `initialize`.
        let mut ways = vec![Way::Newest, Way::Initialize];
        ways.extend((!matches!(definition.endpoint, Endpoint::Stdio { .. })).then_some(Way::Sse));
        ways.sort_by_key(|way| Some(*way) != *known);
        let mut first_failure = None;
        for way in ways {
            match Link::open(definition, token, way).await {
                Ok(link) => {
                    let link = Arc::new(link);
                    *known = Some(link.way);
                    *self.current.lock() = Some(link.clone());
                    tokio::spawn(retire(Arc::downgrade(&self.current), Arc::downgrade(&link), definition.idle_timeout));
                    return Ok(link);
                }
                Err(failure @ Failure::Upstream(_)) => _ = first_failure.get_or_insert(failure),
                Err(failure) => return Err(failure),
            }
        }
        Err(first_failure.unwrap_or_else(|| Failure::Internal("there is no way to the server".into())))
    }

    pub fn forget_tools(&self) {
        self.current.lock().iter().for_each(|link| link.mark_stale());
    }

    /// Ends the link, and the calls on it.
    pub fn close(&self) {
        self.current.lock().take().inspect(|link| link.end());
    }
}

/// Drops a link once it has died, or nobody has used it for a while.
async fn retire(slot: Weak<Mutex<Option<Arc<Link>>>>, link: Weak<Link>, idle: std::time::Duration) -> Option<()> {
    let (ended, mut pause) = (link.upgrade()?.ended.clone(), idle);
    loop {
        let is_dead = ended.run_until_cancelled(tokio::time::sleep(pause)).await.is_none();
        let (slot, link) = (slot.upgrade()?, link.upgrade()?);
        let mut current = slot.lock();
        current.as_ref().filter(|current| Arc::ptr_eq(current, &link))?;
        // Beyond the slot's and this one, each reference is a call.
        pause = if Arc::strong_count(&link) > 2 { idle } else { idle.saturating_sub(link.idle_for()) };
        if is_dead || pause.is_zero() {
            return current.take().map(drop);
        }
    }
}
