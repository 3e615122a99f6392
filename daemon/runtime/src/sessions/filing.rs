//! Keeping the index and the ledger level with one session's log.
//!
//! A summary and its charges go into one commit, beside the log's line. Either can fail, or be lost to a crash,
//! without the other. So the summary says how far the ledger has got: `booked` for a log that is ahead of it, and
//! `copied` for one that is behind.

use std::sync::Arc;

use roost_store::{Batch, Store};

use super::{Event, Summary, index};
use crate::{Result, mounts::Record, spend::Entry};

#[derive(Default)]
pub(super) struct Filing {
    /// What the index says.
    pub summary: Option<Summary>,
    /// They go with each commit, until the store takes one.
    pub unbooked: Vec<Entry>,
}

impl Filing {
    /// Also brings `summary` up to the charges that only the log has.
    pub async fn of(store: &Store, summary: &mut Summary, events: &[Arc<Event>]) -> Result<Self> {
        let mut filing = Self::at(Some(summary.clone()));
        let missed = summary.booked.and_then(|booked| events.get(booked as usize..));
        let spans = || missed.into_iter().flatten().flat_map(|event| &event.spans);
        if spans().any(|span| span.charge().is_some()) {
            let mount = Record::stored(store, &summary.mount).await?;
            filing.unbooked = Entry::of(&summary.mount, &mount.map(|mount| mount.name).unwrap_or_default(), spans());
            summary.spent.extend(filing.unbooked.iter().map(|entry| &entry.charge));
        }
        if summary.booked > Some(events.len() as u64) || !filing.unbooked.is_empty() {
            summary.booked = Some(events.len() as u64);
        }
        Ok(filing)
    }

    /// The writes that bring the index to `summary`, and book the charges.
    pub fn batch(&self, summary: Option<&Summary>) -> Batch {
        index::change(self.summary.as_ref(), summary).and(Entry::additions(&self.unbooked))
    }

    /// For when the store has taken those.
    pub fn at(summary: Option<Summary>) -> Self {
        Self { summary, unbooked: Vec::new() }
    }

    pub async fn commit(&mut self, store: &Store, summary: Option<Summary>, more: Batch) -> Result<()> {
        store.commit(self.batch(summary.as_ref()).and(more)).await?;
        *self = Self::at(summary);
        Ok(())
    }
}

/// Notes the steps that are being copied, and returns how many of the first have been charged by an earlier attempt.
pub(super) fn note_steps(summary: &mut Summary, events: &[Arc<Event>], steps: &[String]) -> usize {
    let charged = steps.iter().rposition(|key| summary.copied.contains(key)).map_or(0, |last| last + 1);
    summary.copied.retain(|key| !events.iter().rev().any(|event| event.mirrors.contains(key)));
    summary.copied.extend(steps[charged..].last().cloned());
    charged
}
