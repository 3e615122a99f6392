//! The record of every call and decision, kept in numbered logs of which the oldest are deleted.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use roost_store::{Batch, Key, Log, Store};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use tokio::sync::{mpsc, oneshot};

use crate::{Caller, Result};

/// Rows wait this long for company, so that a burst of calls costs one flush.
pub(crate) const LINGER: Duration = Duration::from_millis(100);
const MAX_BATCH: usize = 1024;
const SEGMENT_BYTES: u64 = 512 << 10;
const SEGMENTS_KEPT: u64 = 1024;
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

enum Message {
    Row(Box<Row>),
    Flush(oneshot::Sender<()>),
}

pub struct Audit {
    store: Store,
    inbox: mpsc::UnboundedSender<Message>,
}

impl Audit {
    pub(crate) fn spawn(store: Store) -> Self {
        let (inbox, messages) = mpsc::unbounded_channel();
        tokio::spawn(Writer { store: store.clone(), segment: None }.run(messages));
        Self { store, inbox }
    }

    pub(crate) fn note(&self, row: Row) {
        // The writer ends only with the runtime.
        let _ = self.inbox.send(Message::Row(row.into()));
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
        let latest: u64 = self.store.get(&latest_key()).await?.unwrap_or(0);
        let (mut found, mut ended) = (Vec::new(), HashSet::new());
        let mut is_current = |row: &Row| ended.insert((row.at, row.tool.clone())) || row.outcome != Outcome::Unfinished;
        for segment in (latest.saturating_sub(SEGMENTS_KEPT)..=latest).rev() {
            let rows = self.store.read_log(&log_name(segment)).await?;
            found.extend(rows.into_iter().rev().filter(&wanted).filter(&mut is_current).take(limit - found.len()));
            if found.len() == limit {
                break;
            }
        }
        found.reverse();
        Ok(found)
    }
}

struct Writer {
    store: Store,
    segment: Option<(u64, Log)>,
}

impl Writer {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        while let Some(first) = inbox.recv().await {
            let deadline = tokio::time::Instant::now() + LINGER;
            let (mut rows, mut next) = (Vec::new(), Some(first));
            while let Some(Message::Row(row)) = next.take_if(|message| matches!(message, Message::Row(_))) {
                rows.push(row);
                if rows.len() < MAX_BATCH {
                    next = tokio::time::timeout_at(deadline, inbox.recv()).await.ok().flatten();
                }
            }
            if !rows.is_empty()
                && let Err(error) = self.append(&rows).await
            {
                tracing::error!("{} rows are missing from the audit log: {error}", rows.len());
            }
            if let Some(Message::Flush(done)) = next {
                let _ = done.send(());
            }
        }
    }

    async fn append(&mut self, rows: &[impl Serialize]) -> roost_store::Result<()> {
        let (mut number, mut log) = match self.segment.take() {
            Some(open) => open,
            None => {
                let number = self.store.get(&latest_key()).await?.unwrap_or(0);
                (number, self.store.open_log::<IgnoredAny>(&log_name(number)).await?.0)
            }
        };
        if log.bytes() >= SEGMENT_BYTES {
            number += 1;
            self.store.commit(Batch::new().put(latest_key(), &number)).await?;
            log = self.store.new_log(&log_name(number));
            if let Some(oldest) = number.checked_sub(SEGMENTS_KEPT) {
                self.store.delete_logs(&log_name(oldest)).await?;
            }
        }
        self.segment.insert((number, log)).1.append(rows).await
    }
}

fn latest_key() -> Key {
    Key::new("audit-segment")
}

fn log_name(segment: u64) -> String {
    format!("audit/{segment:08}")
}
