//! The record of every call and decision, kept in numbered logs of which the oldest are deleted.

mod writer;

use std::{collections::HashSet, pin::pin, time::Duration};

use futures_util::TryStreamExt;
use jiff::Timestamp;
use roost_store::Store;
use serde::{Deserialize, Serialize};

use tokio::sync::{mpsc, oneshot};

use self::writer::{Writer, log_name, segments};
use crate::{Caller, Result};

/// Rows wait this long for company, so that a burst of calls costs one flush.
pub(crate) const LINGER: Duration = Duration::from_millis(100);
const MAX_NAME_CHARS: usize = 200;

/// A stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub at: Timestamp,
    pub caller: Caller,
    /// Empty for an agent directory's own tool.
    pub integration: String,
    pub tool: String,
    pub outcome: Outcome,
    pub duration_ms: u64,
    /// JSON with its secrets masked, and cut if it is long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub info: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    /// The tool ran and reported an error.
    ToolError,
    Failed,
    /// Written when a call takes a while, and hidden by its row once it ends. So it is running, or the daemon died.
    Unfinished,
    /// The caller went away before the end.
    Abandoned,
    /// Unknown, invalid or blocked, so nothing ran.
    Refused,
    Asked,
    Approved,
    AlwaysAllowed,
    Denied,
    PolicyChanged,
    Installed,
    Removed,
    OwnerReset,
}

impl Row {
    pub(crate) fn new(caller: Caller, integration: &str, tool: &str, outcome: Outcome) -> Self {
        let (integration, tool) = (format!("{integration:.MAX_NAME_CHARS$}"), format!("{tool:.MAX_NAME_CHARS$}"));
        let at = Timestamp::now();
        Self {
            at,
            caller,
            integration,
            tool,
            outcome,
            duration_ms: 0,
            arguments: None,
            info: None,
            approval: None,
            detail: None,
        }
    }
}

/// How much history stays. What is past either limit goes. A stored format.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub age: Option<Duration>,
    pub count: Option<u64>,
}

impl Limits {
    /// What is older than this goes.
    pub fn horizon(self) -> Timestamp {
        self.age.and_then(|age| Timestamp::now().checked_sub(age).ok()).unwrap_or(Timestamp::MIN)
    }
}

enum Message {
    Retain(Limits),
    Row(Box<Row>),
    Flush(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Audit {
    store: Store,
    inbox: mpsc::UnboundedSender<Message>,
    /// Off for evals, where those touch only data that is thrown away.
    pub(crate) keeps_own_tools: bool,
}

impl Audit {
    pub(crate) fn spawn(store: Store) -> Self {
        let (inbox, messages) = mpsc::unbounded_channel();
        tokio::spawn(Writer::new(store.clone()).run(messages));
        Self { store, inbox, keeps_own_tools: true }
    }

    pub(crate) fn note(&self, row: Row) {
        if self.keeps_own_tools || !row.integration.is_empty() {
            // The writer ends only with the runtime.
            let _ = self.inbox.send(Message::Row(row.into()));
        }
    }

    /// Deletes what is past the limits, now and whenever rows are added.
    pub async fn retain(&self, limits: Limits) {
        let _ = self.inbox.send(Message::Retain(limits));
        self.flush().await;
    }

    pub(crate) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.inbox.send(Message::Flush(done)).is_ok() {
            let _ = flushed.await;
        }
    }

    /// The last `limit` rows that are `wanted`, oldest first.
    pub async fn read(&self, limit: usize, wanted: impl Fn(&Row) -> bool) -> Result<Vec<Row>> {
        self.flush().await;
        let (mut found, mut ended) = (Vec::new(), HashSet::new());
        let mut is_current = |row: &Row| ended.insert((row.at, row.tool.clone())) || row.outcome != Outcome::Unfinished;
        let mut newest_first = pin!(segments(&self.store));
        while let Some(segment) = newest_first.try_next().await? {
            let mut rows = self.store.read_log_backwards(&log_name(segment.number)).await?;
            while found.len() < limit
                && let Some(row) = rows.next()
            {
                found.extend(Some(row?).filter(&wanted).filter(&mut is_current));
            }
            if found.len() == limit {
                break;
            }
        }
        found.reverse();
        Ok(found)
    }
}
