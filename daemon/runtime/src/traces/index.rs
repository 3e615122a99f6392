//! The records that list a mount's turns by age, and find those of a session.

use std::cmp::Reverse;

use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use roost_gateway::audit::Limits;
use roost_store::{Batch, Key, Range, Store};
use serde::{Deserialize, Serialize};

use super::Outline;
use crate::{Result, data_of, history_of};

/// Where a turn is in the list. A stored format.
#[derive(Serialize, Deserialize)]
struct Place {
    began: Timestamp,
    turn: u64,
}

fn by_age(mount: &str) -> Key {
    history_of(mount).text("traces")
}

fn of_session(mount: &str, session: &str) -> Key {
    history_of(mount).text("traces-of").text(session)
}

fn count(mount: &str) -> Key {
    data_of(mount).text("trace-count")
}

impl Place {
    fn of(outline: &Outline) -> Self {
        Self { began: outline.began, turn: outline.turn }
    }

    /// Of the outline, and of this.
    fn keys(&self, mount: &str, session: &str) -> (Key, Key) {
        let listed = by_age(mount).descending(self.began.as_microsecond().cast_unsigned()).text(session);
        (listed.descending(self.turn), of_session(mount, session).descending(self.turn))
    }

    /// It fails if the turn has gone already, which keeps the count right.
    fn removal(&self, mount: &str, session: &str) -> Batch {
        let (listed, own) = self.keys(mount, session);
        Batch::new().expect(own.clone(), Some(self)).delete(listed).delete(own).add(count(mount), -1)
    }
}

pub(crate) fn addition(outline: &Outline) -> Batch {
    let place = Place::of(outline);
    let (listed, own) = place.keys(&outline.mount, &outline.session);
    Batch::new().put(listed, outline).put(own, &place).add(count(&outline.mount), 1)
}

/// False if there was nothing to remove.
async fn remove(store: &Store, removals: impl Iterator<Item = Batch>) -> Result<bool> {
    let Some(batch) = removals.reduce(Batch::and) else { return Ok(false) };
    match store.commit(batch).await {
        Ok(()) | Err(roost_store::Error::Conflict) => Ok(true),
        Err(error) => Err(error.into()),
    }
}

pub(crate) async fn remove_of(store: &Store, mount: &str, session: &str) -> Result<()> {
    let range = Range::new(of_session(mount, session));
    while remove(store, store.range::<Place>(&range).await?.items.iter().map(|place| place.removal(mount, session)))
        .await?
    {}
    Ok(())
}

/// Removes the oldest turns for as long as they are past a limit.
pub(crate) async fn trim(store: &Store, mount: &str, limits: Limits) -> Result<()> {
    for page in [1].into_iter().chain(std::iter::repeat(usize::MAX)) {
        let listed: u64 = store.get(&count(mount)).await?.unwrap_or(0);
        let (excess, horizon) = (listed.saturating_sub(limits.count.unwrap_or(u64::MAX)), limits.horizon());
        let oldest = store.range::<Outline>(&Range::new(by_age(mount)).reversed().limit(page)).await?.items;
        let past = oldest.iter().zip(0..).take_while(|(outline, rank)| *rank < excess || outline.began < horizon);
        if !remove(store, past.map(|(outline, _)| Place::of(outline).removal(mount, &outline.session))).await? {
            break;
        }
    }
    Ok(())
}

/// The latest turns that have ended, of some mounts or of one of their sessions.
pub(crate) async fn list(
    store: &Store,
    mounts: &[String],
    session: Option<&str>,
    limit: usize,
) -> Result<Vec<Outline>> {
    let mut found: Vec<Outline> = Vec::new();
    for mount in mounts {
        let newest = match session {
            None => store.scan(Range::new(by_age(mount)).limit(limit)).left_stream(),
            Some(session) => {
                let places = store.scan::<Place>(Range::new(of_session(mount, session)).limit(limit));
                places
                    .try_filter_map(move |place| async move { store.get(&place.keys(mount, session).0).await })
                    .right_stream()
            }
        };
        found.append(&mut newest.take(limit).try_collect().await?);
    }
    found.sort_by_key(|outline| Reverse(outline.began));
    found.truncate(limit);
    Ok(found)
}
