//! What running tools tell on the way, written to the log as it comes.

use std::{pin::pin, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Turn;
use crate::{
    Level, Result,
    sessions::{Aside, Kind},
};

const MAX_NOTES: usize = 10_000;
/// How long a cancelled call has to end by itself.
const GRACE: Duration = Duration::from_millis(150);

#[derive(Default)]
pub(super) struct Notes {
    /// With how many of its scripts' asides the turn has had.
    unwritten: Mutex<(Vec<Kind>, usize)>,
    added: Notify,
}

impl Turn {
    pub(crate) fn note(&self, kind: Kind) {
        let (unwritten, count) = &mut *self.notes.unwritten.lock();
        if matches!(&kind, Kind::Aside { aside, .. } if !matches!(aside, Aside::Subagent { .. } | Aside::Choice(_))) {
            *count += 1;
            if *count == MAX_NOTES {
                self.log(Level::Warn, format_args!("a turn keeps {MAX_NOTES} of its tools' notes, and drops the rest"));
            }
            if *count > MAX_NOTES {
                return;
            }
        }
        unwritten.push(kind);
        self.notes.added.notify_one();
    }

    /// Returns what `work` gives unless the turn is cancelled, and the notes that are still to be written.
    pub(super) async fn recording<T>(&self, work: impl Future<Output = T>) -> Result<(Option<T>, Vec<Kind>)> {
        let (done, mut work) = (CancellationToken::new(), pin!(work));
        let take = || std::mem::take(&mut self.notes.unwritten.lock().0);
        let working = async {
            let _done = done.drop_guard_ref();
            match self.cancel.run_until_cancelled(&mut work).await {
                None => tokio::time::timeout(GRACE, work).await.ok(),
                outcome => outcome,
            }
        };
        let writing = async {
            while done.run_until_cancelled(self.notes.added.notified()).await.is_some() {
                self.record(take()).await?;
            }
            Result::Ok(())
        };
        let (outcome, written) = tokio::join!(working, writing);
        written.map(|()| (outcome, take()))
    }
}
