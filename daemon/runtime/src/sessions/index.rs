//! The records that find sessions: by id, by age, and those with an open turn.
//!
//! The log is the truth. These are brought up to date with it whenever a session is opened.

use futures_util::{Stream, TryStreamExt};
use roost_store::{Batch, Key, Range, Store};

use super::{Source, State, Summary};
use crate::{Error, Result, history_of};

fn by_id() -> Key {
    Key::history("session")
}

fn running() -> Key {
    Key::new("running")
}

/// Newest first.
pub(super) fn by_age(mount: &str, scope: Option<&str>) -> Key {
    match scope {
        Some(scope) => history_of(mount).text("sessions-in-scope").text(scope),
        None => history_of(mount).text("sessions"),
    }
}

/// The invocations that have ended, newest first.
pub(super) fn runs(mount: &str) -> Key {
    history_of(mount).text("runs")
}

pub(crate) fn by_original(mount: &str, original: &str) -> Key {
    history_of(mount).text("original").text(original)
}

/// When the mirror of an outside agent's session was deleted.
pub(crate) fn forgotten(mount: &str, original: &str) -> Key {
    history_of(mount).text("forgotten").text(original)
}

/// The keys whose value is the session's id.
fn pointers(summary: &Summary) -> impl Iterator<Item = Key> {
    let age = summary.updated_at.as_microsecond().cast_unsigned();
    let by_age = [None, Some(summary.scope.as_str())].map(|scope| by_age(&summary.mount, scope).descending(age));
    // A page may invoke tools all day, so those that are over stay out of the lists.
    let is_listed = summary.activity.source != Source::Invoke || summary.activity.state == State::Running;
    let by_age = if is_listed { by_age.into() } else { vec![runs(&summary.mount).descending(age)] };
    let running = (summary.activity.state == State::Running).then(running);
    by_age
        .into_iter()
        .chain(running)
        .map(|key| key.text(&summary.id))
        .chain(summary.original.as_ref().map(|id| by_original(&summary.mount, id)))
}

/// The writes that replace `old` with `new`.
pub(super) fn change(old: Option<&Summary>, new: Option<&Summary>) -> Batch {
    let mut batch = Batch::new();
    if let Some(old) = old {
        batch = pointers(old).chain([by_id().text(&old.id)]).fold(batch, Batch::delete);
    }
    if let Some(new) = new {
        batch = pointers(new).fold(batch.put(by_id().text(&new.id), new), |batch, key| batch.put(key, &new.id));
    }
    batch
}

pub(super) async fn get(store: &Store, id: &str) -> Result<Summary> {
    store.get(&by_id().text(id)).await?.ok_or_else(|| unknown(id))
}

pub(super) fn unknown(id: &str) -> Error {
    Error::not_found(format!("there is no session `{id:.40}`")).hint("list them with `roost sessions list`")
}

pub(super) async fn find(store: &Store, prefix: &str) -> Result<Summary> {
    let mut found: Vec<Summary> = store.range(&Range::new(by_id().text_starting(prefix)).limit(2)).await?.items;
    match (found.pop(), found.pop()) {
        (Some(only), None) if !prefix.is_empty() => Ok(only),
        (Some(one), Some(other)) if !prefix.is_empty() => {
            let message = format!("`{prefix}` starts more than one session's id, such as {} and {}", other.id, one.id);
            Err(Error::invalid(message).hint("give more of the id"))
        }
        _ => Err(unknown(prefix)),
    }
}

pub(super) async fn with_open_turn(store: &Store) -> Result<Vec<String>> {
    Ok(store.scan(Range::new(running())).try_collect().await?)
}

pub(super) fn summaries(store: &Store, range: Range) -> impl Stream<Item = Result<Summary>> + Send {
    let summaries =
        store.scan::<String>(range).try_filter_map(move |id| async move { store.get(&by_id().text(&id)).await });
    summaries.map_err(Error::from)
}
