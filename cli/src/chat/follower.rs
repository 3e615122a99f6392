//! Following a session across restarts of the daemon, missing and repeating nothing.

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use roost_proto::{AttachRequest, SessionRef, Update, update::Kind};

use crate::{
    daemon::Daemon,
    error::{Error, Result},
};

pub struct Follower {
    pub id: String,
    daemon: Daemon,
    /// The last event seen.
    after: u64,
    updates: Option<BoxStream<'static, Result<Update>>>,
    is_lost: bool,
    is_caught_up: bool,
}

impl Follower {
    pub fn new(daemon: Daemon, id: String, after: u64) -> Self {
        Self { id, daemon, after, updates: None, is_lost: false, is_caught_up: false }
    }

    pub fn is_caught_up(&self) -> bool {
        self.is_caught_up
    }

    /// Attaches anew from the last event seen.
    pub fn start_over(&mut self) {
        (self.updates, self.is_caught_up) = (None, false);
    }

    /// The next update, or `None` once each time that the daemon goes away. A dropped call loses nothing.
    pub async fn next(&mut self) -> Result<Option<Update>> {
        let updates = self.updates.get_or_insert_with(|| {
            let request = AttachRequest { id: self.id.clone(), after: self.after, ..Default::default() };
            let known = (!self.is_lost).then(|| self.daemon.clone());
            let opening = async move {
                let daemon = match known {
                    Some(daemon) => daemon,
                    None => Daemon::when_back().await?,
                };
                Result::Ok(daemon.sessions().attach(request).await?.into_inner().map_err(Error::from))
            };
            stream::once(opening).try_flatten().fuse().boxed()
        });
        match updates.next().await {
            Some(Ok(update)) => {
                self.after = update.seq.unwrap_or(self.after);
                self.is_caught_up |= matches!(update.kind, Some(Kind::CaughtUp(_)));
                Ok(Some(update))
            }
            None | Some(Err(Error::Disconnected)) => {
                // The stream also ends when its session is deleted.
                let still_there =
                    self.daemon.sessions().get(SessionRef { id: Some(self.id.clone()), ..Default::default() }).await;
                if still_there.is_err_and(|status| status.code() == tonic::Code::NotFound) {
                    return Err(Error::new(format!("session {} has been deleted", self.id)));
                }
                self.is_lost = true;
                self.start_over();
                Ok(None)
            }
            Some(Err(error)) => Err(error),
        }
    }
}
