//! Work over many sessions: searching and pruning.

use std::{cmp::Reverse, collections::HashSet, pin::pin, sync::Arc};

use futures_util::{FutureExt, StreamExt, TryStreamExt, future, stream};
use jiff::Timestamp;
use roost_gateway::audit::Limits;
use roost_store::Range;

use super::{Event, Kind, Sessions, State, Summary, index, session::log_name};
use crate::{ErrorKind, Result};

const RUNS_KEPT: usize = 1000;
/// Handing a short log to another thread takes longer than reading it.
const SEARCHED_TOGETHER: usize = 10;
const EXCERPT_WORDS_BEFORE: usize = 5;
const EXCERPT_CHARS: usize = 120;

pub struct Hit {
    pub session: Summary,
    pub seq: u64,
    pub excerpt: String,
}

/// A session goes only if every rule that is set says so.
#[derive(Clone, Copy)]
pub struct Retention {
    pub idle_since_before: Option<Timestamp>,
    /// How many of each mount's newest sessions stay.
    pub keep: usize,
}

impl Sessions {
    /// The newest sessions that have a message with all of the words, in any case.
    pub async fn search(
        &self,
        mounts: &[String],
        scope: Option<&str>,
        words: &[String],
        limit: usize,
    ) -> Result<Vec<Hit>> {
        let words: Arc<[_]> = words.iter().map(|word| word.to_lowercase()).collect();
        let mut hits = Vec::new();
        for mount in mounts {
            let newest = Range::new(index::by_age(mount, scope)).limit(4 * SEARCHED_TOGETHER);
            let sessions = index::summaries(&self.store, newest);
            let groups = sessions.try_chunks(SEARCHED_TOGETHER).map_err(|unfinished| unfinished.1);
            let found = groups.map_ok(|group| self.search_in(group, words.clone()).map(Ok)).try_buffered(2);
            let found = found.map_ok(stream::iter).try_flatten();
            hits.append(&mut found.take(limit).try_collect::<Vec<_>>().await?);
        }
        hits.sort_by_key(|hit| Reverse(hit.session.updated_at));
        hits.truncate(limit);
        Ok(hits)
    }

    async fn search_in(&self, sessions: Vec<Summary>, words: Arc<[String]>) -> Vec<Result<Hit>> {
        let look = move |event: Event| match &event.kind {
            Kind::User(message) => Some((event.seq, excerpt(&message.text, &words)?)),
            Kind::Assistant { answer, .. } => Some((event.seq, excerpt(&answer.text, &words)?)),
            _ => None,
        };
        let (found, mut hits) =
            (self.store.find_in_logs(sessions.iter().map(log_name).collect(), look).await, Vec::new());
        for (session, found) in sessions.into_iter().zip(found) {
            match found {
                Err(error @ roost_store::Error::Damaged(_)) => {
                    tracing::warn!("session {} was left out of a search: {error}", session.id)
                }
                Err(error) => hits.push(Err(error.into())),
                Ok(found) => hits.extend(found.map(|(seq, excerpt)| Ok(Hit { session, seq, excerpt }))),
            }
        }
        hits
    }

    /// Removes old sessions, sparing those with a running turn, and returns their ids.
    pub async fn prune(&self, mount: &str, retention: Retention, dry_run: bool) -> Result<Vec<String>> {
        let mut old = Vec::new();
        let mut sessions =
            pin!(index::summaries(&self.store, Range::new(index::by_age(mount, None))).skip(retention.keep));
        while let Some(session) = sessions.try_next().await? {
            let is_old = retention.idle_since_before.is_none_or(|time| session.updated_at < time);
            if is_old && session.activity.state != State::Running {
                old.push(session.id);
            }
        }
        if dry_run { Ok(old) } else { self.remove_all(old).await }
    }

    /// Removes the sessions that are past either limit, sparing those with a turn open.
    pub(crate) async fn trim(&self, mount: &str, limits: Limits) -> Result<()> {
        let mut past = Vec::new();
        if let Some(count) = limits.count {
            past = self.store.scan(Range::new(index::by_age(mount, None))).skip(count as usize).try_collect().await?;
        }
        for list in [index::by_age(mount, None), index::runs(mount)].into_iter().filter(|_| limits.age.is_some()) {
            let (oldest, horizon) =
                (index::summaries(&self.store, Range::new(list).limit(16).reversed()), limits.horizon());
            let old = oldest.try_take_while(|session| future::ok(session.updated_at < horizon));
            past.append(&mut old.map_ok(|session| session.id).try_collect().await?);
        }
        if !past.is_empty() {
            let open: HashSet<_> = index::with_open_turn(&self.store).await?.into_iter().collect();
            past.retain(|id| !open.contains(id));
        }
        self.remove_all(past).await.map(drop)
    }

    /// Removes every session of a mount that has stopped.
    pub(crate) async fn remove_of(&self, mount: &str) -> Result<()> {
        for list in [index::by_age(mount, None), index::runs(mount)] {
            self.remove_all(self.store.scan(Range::new(list)).try_collect().await?).await?;
        }
        Ok(self.store.delete_logs(&format!("sessions/{mount}")).await?)
    }

    /// Now and then, removes all but the latest of a mount's invocations.
    pub(crate) fn trim_runs(&self, mount: &str) {
        let (sessions, runs) = (self.clone(), Range::new(index::runs(mount)));
        if roost_store::random_bytes::<1>() == [0] {
            tokio::spawn(async move {
                sessions.remove_all(sessions.store.scan(runs).skip(RUNS_KEPT).try_collect().await?).await
            });
        }
    }

    /// Works on many at once, so that they share flushes.
    async fn remove_all(&self, ids: Vec<String>) -> Result<Vec<String>> {
        let removals = stream::iter(ids).map(|id| async move {
            match self.remove(&id).await {
                Ok(_) => Ok(Some(id)),
                Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound) => Ok(None),
                Err(error) => Err(error),
            }
        });
        removals.buffered(64).try_filter_map(future::ok).try_collect().await
    }
}

fn excerpt(text: &str, words: &[String]) -> Option<String> {
    let lowered = text.to_lowercase();
    let first = lowered.find(words.first()?).filter(|_| words.iter().all(|word| lowered.contains(word)))?;
    // Lowering changes lengths but not the spaces, so the place is carried over as a count of words.
    let skipped = lowered[..first].split_whitespace().count().saturating_sub(EXCERPT_WORDS_BEFORE);
    let shown = text.split_whitespace().skip(skipped).take(EXCERPT_CHARS).collect::<Vec<_>>().join(" ");
    let (before, after) =
        (if skipped > 0 { "…" } else { "" }, if shown.chars().nth(EXCERPT_CHARS).is_some() { "…" } else { "" });
    Some(format!("{before}{shown:.EXCERPT_CHARS$}{after}"))
}
