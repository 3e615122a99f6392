//! The record of every call, kept in numbered logs of which the oldest are deleted.

use std::time::Duration;

use jiff::Timestamp;
use roost_store::{Batch, Key, Log, Store};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use tokio::sync::{mpsc, oneshot};

use crate::{Caller, Failure};

/// Rows wait this long for company, so that a burst of calls costs one flush.
const LINGER: Duration = Duration::from_millis(100);
const QUEUE: usize = 8192;
const SEGMENT_BYTES: u64 = 1 << 20;
const SEGMENTS_KEPT: u64 = 512;
const MAX_NAME_CHARS: usize = 200;

#[derive(Serialize, Deserialize)]
struct Row {
    at: Timestamp,
    caller: Caller,
    tool: String,
    outcome: Outcome,
    duration_ms: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Done,
    Refused,
    Failed,
}

enum Message {
    Row(Row),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Audit(mpsc::Sender<Message>);

impl Audit {
    pub fn spawn(store: Store) -> Self {
        let (sender, inbox) = mpsc::channel(QUEUE);
        tokio::spawn(Writer { store, segment: None }.run(inbox));
        Self(sender)
    }

    pub async fn note(&self, caller: &Caller, tool: &str, failure: Option<&Failure>, took: Duration) {
        let outcome = match failure {
            None => Outcome::Done,
            Some(Failure::Unknown(_) | Failure::Denied(_) | Failure::Invalid(_)) => Outcome::Refused,
            Some(Failure::TimedOut(_) | Failure::Failed(_)) => Outcome::Failed,
        };
        let (tool, duration_ms) = (format!("{tool:.MAX_NAME_CHARS$}"), took.as_millis() as u64);
        let row = Row { at: Timestamp::now(), caller: caller.clone(), tool, outcome, duration_ms };
        // The writer ends only with the runtime.
        let _ = self.0.send(Message::Row(row)).await;
    }

    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.0.send(Message::Flush(done)).await.is_ok() {
            let _ = flushed.await;
        }
    }
}

struct Writer {
    store: Store,
    segment: Option<(u64, Log)>,
}

impl Writer {
    async fn run(mut self, mut inbox: mpsc::Receiver<Message>) {
        while let Some(first) = inbox.recv().await {
            let deadline = tokio::time::Instant::now() + LINGER;
            let (mut rows, mut next) = (Vec::new(), Some(first));
            while let Some(Message::Row(row)) = next.take_if(|message| matches!(message, Message::Row(_))) {
                rows.push(row);
                if rows.len() < QUEUE {
                    next = tokio::time::timeout_at(deadline, inbox.recv()).await.ok().flatten();
                }
            }
            if !rows.is_empty()
                && let Err(error) = self.append(&rows).await
            {
                tracing::error!("{} calls are missing from the audit log: {error}", rows.len());
            }
            if let Some(Message::Flush(done)) = next {
                let _ = done.send(());
            }
        }
    }

    async fn append(&mut self, rows: &[Row]) -> roost_store::Result<()> {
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
