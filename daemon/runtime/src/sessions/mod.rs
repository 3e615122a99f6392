//! Conversations, each an append-only list of numbered events.

mod aside;
mod cache;
mod event;
mod filing;
mod housekeeping;
pub(crate) mod index;
mod reader;
mod session;
mod standing;
mod summary;

use std::{cmp::Reverse, sync::Arc};

use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use roost_gateway::{Gateway, approvals};
use roost_store::{Range, Store};
use tokio::sync::watch;

pub use self::{
    aside::{Aside, Choice, Look, Step, SubagentStep},
    event::{Ending, Event, Fired, Kind, Options, Origin, Reason, Source, ToolResult, UserMessage},
    housekeeping::{Hit, Retention},
    reader::{Exchange, Reader, Update},
    session::Draft,
    summary::{State, Summary},
};
use self::{cache::Cache, session::View};
pub(crate) use self::{
    session::{Session, Writer},
    standing::{
        OpenCall, Wait, closing, latest_answer, latest_results, open_calls, open_turn, resumable, since_latest_answer,
        waiting,
    },
    summary::title_of,
};
use crate::{
    Error, Result, detached,
    traces::{self, Outline},
};

const MAX_TITLE_CHARS: usize = 500;
const MAX_TAGS: usize = 100;

#[derive(Clone)]
pub struct Sessions {
    store: Store,
    gateway: Arc<Gateway>,
    cache: Arc<Mutex<Cache>>,
}

impl Sessions {
    pub(crate) fn new(store: Store, gateway: Arc<Gateway>) -> Self {
        Self { store, gateway, cache: Arc::default() }
    }

    /// Marks the turns that died with the last daemon as interrupted.
    pub(crate) async fn recover(&self) -> Result<()> {
        let close = async |id: String| {
            if let Err(error) = self.session(&id).lock().await {
                tracing::error!("session {id} cannot be opened: {error}");
            }
        };
        futures_util::stream::iter(index::with_open_turn(&self.store).await?).for_each_concurrent(16, close).await;
        Ok(())
    }

    /// The ids of a mount's sessions whose log has a turn open.
    pub(crate) async fn with_open_turn(&self, mount: &str) -> Result<Vec<String>> {
        let mut own = Vec::new();
        for id in index::with_open_turn(&self.store).await? {
            own.extend(self.get(&id, mount, None).await.ok().map(|_| id));
        }
        Ok(own)
    }

    pub(crate) fn session(&self, id: &str) -> Arc<Session> {
        self.cache.lock().get_or(id, || Session::unread(self.store.clone(), id))
    }

    pub(crate) fn create(&self, mount: &str, scope: &str) -> Arc<Session> {
        self.create_from(Summary::new(mount, scope))
    }

    pub(crate) fn create_from(&self, summary: Summary) -> Arc<Session> {
        self.cache.lock().get_or(&summary.id.clone(), || Session::new(self.store.clone(), summary))
    }

    pub(crate) fn keep(&self, session: &Arc<Session>) {
        self.cache.lock().keep(session);
    }

    pub(crate) async fn open(&self, id: &str) -> Result<Arc<Session>> {
        let session = self.session(id);
        detached(async move { session.lock().await.map(|_| session.clone()) }).await
    }

    /// The session with exactly this id, if it is one of the mount's and, when a scope is named, of that scope.
    pub async fn get(&self, id: &str, mount: &str, scope: Option<&str>) -> Result<Summary> {
        let in_memory = self.cache.lock().get(id);
        let summary = match in_memory.and_then(|session| session.view(View::stored_summary)) {
            Some(summary) => summary,
            None => index::get(&self.store, id).await?,
        };
        let is_visible = summary.mount == mount && scope.is_none_or(|scope| scope == summary.scope);
        is_visible.then_some(summary).ok_or_else(|| index::unknown(id))
    }

    /// The one session whose id starts with `prefix`.
    pub async fn find(&self, prefix: &str) -> Result<Summary> {
        index::find(&self.store, &prefix.trim().to_ascii_lowercase()).await
    }

    /// The newest sessions of some mounts.
    pub async fn list(&self, mounts: &[String], scope: Option<&str>, limit: usize) -> Result<Vec<Summary>> {
        let mut found = Vec::new();
        for mount in mounts {
            let newest = index::summaries(&self.store, Range::new(index::by_age(mount, scope)).limit(limit));
            found.append(&mut newest.take(limit).try_collect::<Vec<_>>().await?);
        }
        found.sort_by_key(|summary| Reverse(summary.updated_at));
        found.dedup_by(|a, b| a.id == b.id);
        found.truncate(limit);
        Ok(found)
    }

    /// The latest turns that have ended, of some mounts or of one of their sessions.
    pub async fn traces(&self, mounts: &[String], session: Option<&str>, limit: usize) -> Result<Vec<Outline>> {
        traces::index::list(&self.store, mounts, session, limit).await
    }

    /// The newest chat or, if there is none, the newest session of any kind.
    pub async fn latest(&self, mount: &str, scope: &str) -> Result<Option<Summary>> {
        let (mut all, mut newest) = (
            std::pin::pin!(index::summaries(&self.store, Range::new(index::by_age(mount, Some(scope))).limit(8))),
            None,
        );
        while let Some(session) = all.try_next().await? {
            if session.activity.source == Source::Chat {
                return Ok(Some(session));
            }
            newest.get_or_insert(session);
        }
        Ok(newest)
    }

    /// Signals when a mount's list of sessions has changed.
    pub fn watch(&self, mount: &str) -> watch::Receiver<()> {
        self.store.watch(index::by_age(mount, None))
    }

    pub async fn events(&self, id: &str) -> Result<Vec<Arc<Event>>> {
        self.latest_events(id, None).await
    }

    /// From that many of the user's messages before the end.
    pub async fn latest_events(&self, id: &str, messages: Option<u32>) -> Result<Vec<Arc<Event>>> {
        let session = self.open(id).await?;
        self.keep(&session);
        Ok(session.view(|View { events, .. }| {
            let mut places = (0..events.len()).rev().filter(|place| matches!(events[*place].kind, Kind::User(_)));
            let start = messages.and_then(|count| places.nth(count.saturating_sub(1) as usize));
            events[start.unwrap_or(0)..].to_vec()
        }))
    }

    pub async fn follow(&self, id: &str, after: u64) -> Result<Reader> {
        Reader::new(self.open(id).await?, after)
    }

    /// Ends the running turn and waits for that to be on disk. Returns whether there was one.
    pub async fn cancel(&self, id: &str) -> Result<bool> {
        let session = self.open(id).await?;
        let mut writer = session.lock().await?;
        let Some(turn) = writer.turn().clone() else {
            // Its mount has stopped, and left it waiting for the owner.
            let kinds = session.view(|view| closing(&view.events, Ending::CANCELLED));
            if kinds.is_empty() {
                return Ok(false);
            }
            let sessions = self.clone();
            return detached(async move {
                sessions.withdraw_all(&session).await?;
                writer.record(kinds).await.map(|()| true)
            })
            .await;
        };
        let mut reader = Reader::new(session, writer.next_seq() - 1)?;
        turn.cancel();
        drop(writer);
        while let Some(update) = reader.next().await {
            if matches!(update?, Update::Event(event) if matches!(event.kind, Kind::TurnEnded(_))) {
                break;
            }
        }
        Ok(true)
    }

    pub async fn label(&self, id: &str, title: Option<String>, tags: Option<Vec<String>>) -> Result<()> {
        let too_long = title.iter().chain(tags.iter().flatten()).any(|text| text.chars().count() > MAX_TITLE_CHARS);
        if too_long || tags.as_ref().is_some_and(|tags| tags.len() > MAX_TAGS) {
            let limits = format!("a session takes {MAX_TAGS} tags, and a title or tag {MAX_TITLE_CHARS} characters");
            return Err(Error::invalid(limits));
        }
        let session = self.session(id);
        let change = |summary: &mut Summary| {
            summary.title = title.unwrap_or_else(|| summary.title.clone());
            summary.tags = tags.unwrap_or_else(|| summary.tags.clone());
        };
        detached(async move { session.lock().await?.edit(change).await }).await
    }

    /// Starts a session from the events up to `at`, or up to the end of the last finished turn.
    pub async fn fork(&self, id: &str, at: Option<u64>) -> Result<Summary> {
        let (original, mut events) = self.open(id).await?.view(|view| (view.summary.clone(), view.events.to_vec()));
        if events.iter().any(|event| matches!(&event.kind, Kind::User(message) if message.options.outside.is_some())) {
            return Err(Error::invalid("roost cannot fork the session of an outside agent")
                .hint("OpenCode can, in `roost attach --native`"));
        }
        let last_end = events.iter().rfind(|event| matches!(event.kind, Kind::TurnEnded(_))).map(|event| event.seq);
        let at = at.or(last_end).ok_or_else(|| Error::conflict(format!("session {id} has no finished turn yet")))?;
        if !(1..=events.len() as u64).contains(&at) {
            return Err(Error::invalid(format!("session {id} has events 1 to {}", events.len())));
        }
        events.truncate(at as usize);
        let closing = (at + 1..).zip(closing(&events, Ending::CANCELLED));
        events.extend(closing.map(|(seq, kind)| Arc::new(Event::new(seq, jiff::Timestamp::now(), kind))));
        let fork = self.create(&original.mount, &original.scope);
        detached(async move {
            fork.lock().await?.copy(events).await?;
            Ok(fork.view(|view| view.summary.clone()))
        })
        .await
    }

    pub async fn remove(&self, id: &str) -> Result<Summary> {
        let (sessions, session) = (self.clone(), self.session(id));
        detached(async move {
            // A damaged log must not keep its session from being removed.
            if index::get(&sessions.store, &session.id).await?.activity.state == State::Running
                && let Ok(mut writer) = session.lock().await
                && writer.turn().is_none()
            {
                sessions.withdraw_all(&session).await?;
            }
            session.remove().await
        })
        .await
    }

    /// Lets a request lapse. The yes to a confirmation has been used, and stays on record.
    pub(crate) async fn withdraw(&self, id: &str) -> Result<()> {
        let request = match self.gateway.approvals.get(id).await {
            Err(roost_gateway::Failure::NotFound(_)) => return Ok(()),
            found => found?,
        };
        if !request.is_confirmation() || request.state() == approvals::State::Pending {
            self.gateway.approvals.withdraw(id).await?;
        }
        Ok(())
    }

    /// Withdraws what the open turn waits for, when nothing is running it and it will not go on.
    pub(crate) async fn withdraw_all(&self, session: &Session) -> Result<()> {
        let waits: Vec<_> =
            session.view(|view| open_calls(&view.events)).into_iter().filter_map(|open| open.wait).collect();
        for wait in waits {
            if let Some(id) = wait.approval() {
                self.withdraw(id).await?;
            }
        }
        Ok(())
    }
}
