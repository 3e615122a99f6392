//! Adding rows to the newest log, and taking them from the oldest.

use std::collections::VecDeque;

use futures_util::{Stream, TryStreamExt};
use jiff::Timestamp;
use roost_store::{Batch, Key, Log, Range, Result, Store};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use tokio::sync::mpsc;

use super::{LINGER, Limits, Message, Row};

const MAX_BATCH: usize = 256;
/// Reading the latest rows takes a whole log.
const SEGMENT_BYTES: u64 = 128 << 10;
/// Rows go once a limit is passed by this part of it, since taking any means writing their log anew.
const SLACK: u32 = 100;

/// One log. A stored format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Segment {
    pub number: u64,
    /// For the newest, this is counted when it is opened.
    rows: u64,
    oldest: Timestamp,
}

fn table() -> Key {
    Key::new("audit")
}

impl Segment {
    fn key(&self) -> Key {
        table().descending(self.number)
    }
}

pub(super) fn log_name(segment: u64) -> String {
    format!("audit/{segment:08}")
}

/// Newest first, and a few at a time, since most reads end in the first.
pub(super) fn segments(store: &Store) -> impl Stream<Item = Result<Segment>> + use<> {
    store.scan(Range::new(table()).limit(8))
}

pub(super) struct Writer {
    store: Store,
    limits: Limits,
    /// `None` until it is needed, and after a failure.
    open: Option<Open>,
}

struct Open {
    segments: VecDeque<Segment>,
    /// Of the first of them.
    log: Option<Log>,
}

impl Writer {
    pub fn new(store: Store) -> Self {
        Self { store, limits: Limits::default(), open: None }
    }

    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        while let Some(first) = inbox.recv().await {
            let deadline = tokio::time::Instant::now() + LINGER;
            let (mut rows, mut next) = (Vec::new(), Some(first));
            while let Some(Message::Row(row)) = next.take_if(|message| matches!(message, Message::Row(_))) {
                rows.push(*row);
                if rows.len() < MAX_BATCH {
                    next = tokio::time::timeout_at(deadline, inbox.recv()).await.ok().flatten();
                }
            }
            if let Some(Message::Retain(limits)) = next {
                self.limits = limits;
            }
            if !rows.is_empty()
                && let Err(error) = self.append(&rows).await
            {
                tracing::error!("{} rows are missing from the audit log: {error}", rows.len());
            }
            if (!rows.is_empty() || matches!(next, Some(Message::Retain(_))))
                && let Err(error) = self.trim().await
            {
                tracing::warn!("old rows could not be taken from the audit log: {error}");
            }
            if let Some(Message::Flush(done)) = next {
                let _ = done.send(());
            }
        }
    }

    async fn take(&mut self) -> Result<Open> {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => Open { segments: segments(&self.store).try_collect().await?, log: None },
        };
        if let Some(newest) = open.segments.front_mut().filter(|_| open.log.is_none()) {
            let (log, rows) = self.store.open_log::<IgnoredAny>(&log_name(newest.number)).await?;
            (open.log, newest.rows) = (Some(log), rows.len() as u64);
        }
        Ok(open)
    }

    async fn append(&mut self, rows: &[Row]) -> Result<()> {
        let Open { mut segments, log } = self.take().await?;
        let mut log = match log.filter(|log| log.bytes() < SEGMENT_BYTES) {
            Some(log) => log,
            None => {
                let new =
                    Segment { number: segments.front().map_or(0, |full| full.number + 1), rows: 0, oldest: rows[0].at };
                let records = segments.front().into_iter().chain([&new]);
                self.store
                    .commit(records.fold(Batch::new(), |batch, segment| batch.put(segment.key(), segment)))
                    .await?;
                segments.push_front(new);
                self.store.new_log(&log_name(new.number))
            }
        };
        log.append(rows).await?;
        segments[0].rows += rows.len() as u64;
        self.open = Some(Open { segments, log: Some(log) });
        Ok(())
    }

    async fn trim(&mut self) -> Result<()> {
        let (mut open, Limits { age, count }) = (self.take().await?, self.limits);
        let (most, overdue) = (
            count.unwrap_or(u64::MAX),
            Limits { age: age.map(|age| age.saturating_add(age / SLACK)), count }.horizon(),
        );
        let mut excess = open.segments.iter().map(|segment| segment.rows).sum::<u64>().saturating_sub(most);
        let mut is_due =
            excess > most / u64::from(SLACK) || open.segments.back().is_some_and(|last| last.oldest < overdue);
        while is_due && let Some(last) = open.segments.pop_back() {
            let (name, horizon) = (log_name(last.number), self.limits.horizon());
            let mut rows: Vec<Row> = if excess >= last.rows { Vec::new() } else { self.store.read_log(&name).await? };
            rows.drain(..rows.len().min(excess as usize));
            rows.retain(|row| row.at >= horizon);
            excess = excess.saturating_sub(last.rows);
            open.log.take_if(|_| open.segments.is_empty());
            let Some(oldest) = rows.iter().map(|row| row.at).min() else {
                self.store.delete_logs(&name).await?;
                self.store.commit(Batch::new().delete(last.key())).await?;
                continue;
            };
            let left = Segment { rows: rows.len() as u64, oldest, ..last };
            self.store.replace_log(&name, &rows).await?;
            self.store.commit(Batch::new().put(left.key(), &left)).await?;
            open.segments.push_back(left);
            is_due = false;
        }
        self.open = Some(open);
        Ok(())
    }
}
