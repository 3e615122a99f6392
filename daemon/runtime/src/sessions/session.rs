//! One session in memory: its events, the answer that is being written, and the lock that its one writer holds.

use std::{mem, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use roost_model::Encoding;
use roost_store::{Batch, Log, Store};
use tokio::sync::{OwnedMutexGuard, watch};
use tokio_util::sync::CancellationToken;

use super::{
    Ending, Event, Kind, Reason, State, Summary, closing,
    filing::{self, Filing},
    index, open_turn, resumable,
};
use crate::{
    Error, Result,
    spend::{self, Entry},
    traces::{self, Outline, Span, Taken},
};

pub(crate) struct Session {
    pub id: String,
    pub encoding: Encoding,
    store: Store,
    pub(super) view: Mutex<View>,
    pub(super) changed: watch::Sender<()>,
    files: Arc<tokio::sync::Mutex<Files>>,
}

/// What readers see.
#[derive(Default)]
pub(crate) struct View {
    pub events: Arc<Vec<Arc<Event>>>,
    pub draft: Draft,
    pub summary: Summary,
    /// The size of the log.
    pub(super) bytes: u64,
    /// Why the end of the latest turn could not be stored.
    pub(super) lost: Option<Arc<str>>,
    pub(super) removed: bool,
}

impl View {
    /// `None` until the session has been read, or first written.
    pub(super) fn stored_summary(&self) -> Option<Summary> {
        (!self.events.is_empty()).then(|| self.summary_of_log())
    }

    /// A turn that is given up stays open in the index as it does in the log, so that the next start sees to it.
    fn summary_of_log(&self) -> Summary {
        let mut summary = self.summary.clone();
        if open_turn(&self.events).is_some() {
            summary.activity.state = State::Running;
        }
        summary
    }
}

/// The answer so far.
#[derive(Clone, Default)]
pub struct Draft {
    pub text: String,
    pub reasoning: String,
}

#[derive(Default)]
struct Files {
    /// `None` until the log has been read.
    log: Option<Log>,
    filing: Filing,
    /// Cancels the turn that is running.
    turn: Option<CancellationToken>,
}

pub(super) fn log_name(summary: &Summary) -> String {
    format!("sessions/{}/{}", summary.mount, summary.id)
}

impl Session {
    /// A stored session, which is read when it is first locked.
    pub(super) fn unread(store: Store, id: &str) -> Self {
        Self {
            id: id.to_owned(),
            store,
            view: Mutex::default(),
            changed: watch::Sender::new(()),
            encoding: Encoding::default(),
            files: Arc::default(),
        }
    }

    /// A session that exists once its first events are recorded.
    pub(super) fn new(store: Store, summary: Summary) -> Self {
        let files = Files { log: Some(store.new_log(&log_name(&summary))), ..Files::default() };
        Self {
            id: summary.id.clone(),
            store,
            view: Mutex::new(View { summary, ..View::default() }),
            changed: watch::Sender::new(()),
            encoding: Encoding::default(),
            files: Arc::new(files.into()),
        }
    }

    pub fn view<T>(&self, read: impl FnOnce(&View) -> T) -> T {
        read(&self.view.lock())
    }

    /// The agent of the latest turn.
    pub fn latest_agent(&self) -> Option<String> {
        self.view(|view| Some(view.summary.activity.agent.clone()).filter(|id| !id.is_empty()))
    }

    fn update(&self, change: impl FnOnce(&mut View)) {
        change(&mut self.view.lock());
        self.changed.send_replace(());
    }

    pub fn stream(&self, text: &str, reasoning: &str) {
        self.update(|view| {
            view.draft.text.push_str(text);
            view.draft.reasoning.push_str(reasoning);
        });
    }

    /// Waits to be the session's writer. The future must be run to its end, as must the writer's.
    pub async fn lock(self: &Arc<Self>) -> Result<Writer> {
        let mut writer = Writer { session: self.clone(), files: self.files.clone().lock_owned().await };
        if writer.files.log.is_none() {
            Box::pin(writer.load()).await?;
        }
        Ok(writer)
    }

    /// Deletes the session without reading its log, which may be damaged.
    pub(super) async fn remove(&self) -> Result<Summary> {
        let mut files = self.files.lock().await;
        let summary = index::get(&self.store, &self.id).await?;
        if files.turn.is_some() {
            let hint = format!("end it with `roost sessions cancel {}`", self.id);
            return Err(Error::conflict(format!("session {} has a turn running", self.id)).hint(hint));
        }
        files.log = None;
        self.encoding.forget();
        // The log goes first, so that a crash leaves no history that nothing names.
        self.store.delete_logs(&log_name(&summary)).await?;
        spend::book(&self.store, mem::take(&mut files.filing.unbooked)).await;
        traces::index::remove_of(&self.store, &summary.mount, &self.id).await?;
        let forgotten = summary.original.iter().map(|original| index::forgotten(&summary.mount, original));
        let forgetting = forgotten.fold(Batch::new(), |batch, key| batch.put(key, &Timestamp::now()));
        files.filing.summary = Some(summary.clone());
        files.filing.commit(&self.store, None, forgetting).await?;
        self.update(|view| *view = View { removed: true, ..View::default() });
        Ok(summary)
    }

    fn warn_of_lists(&self, why: impl std::fmt::Display) {
        tracing::warn!("lists show session {} as it was: {why}", self.id);
    }

    /// The money is spent whether or not the store takes its charges, so they are offered until it does.
    fn book_later(self: &Arc<Self>) {
        let this = self.clone();
        spend::keep_offering(move || {
            let this = this.clone();
            async move {
                let Files { filing, log, .. } = &mut *this.files.lock().await;
                let summary = filing.summary.clone().map(|indexed| match log {
                    Some(_) => this.view(View::summary_of_log),
                    None => indexed,
                });
                filing.unbooked.is_empty() || filing.commit(&this.store, summary, Batch::new()).await.is_ok()
            }
        });
    }
}

pub(crate) struct Writer {
    session: Arc<Session>,
    files: OwnedMutexGuard<Files>,
}

impl Writer {
    async fn load(&mut self) -> Result<()> {
        let store = &self.session.store;
        let mut summary = index::get(store, &self.session.id).await?;
        let (log, events) = store.open_log::<Arc<Event>>(&log_name(&summary)).await?;
        let filing = Filing::of(store, &mut summary, &events).await?;
        summary.activity = Default::default();
        events.iter().for_each(|event| summary.apply(event));
        let is_outdated = Some(&summary) != filing.summary.as_ref();
        let (events, bytes) = (events.into(), log.bytes());
        self.session.update(|view| *view = View { events, summary, bytes, ..View::default() });
        *self.files = Files { log: Some(log), filing, turn: None };

        let mut closing = self.closing_of_dead_turn();
        if self.session.view(|view| resumable(&view.events)).is_some() {
            closing.clear();
        }
        // The history can be read even if it cannot be repaired, which the next message then does.
        if !closing.is_empty() {
            self.record(closing).await.unwrap_or_else(|error| self.give_up_turn(&error));
        } else if is_outdated && let Err(error) = self.edit(|_| {}).await {
            self.session.warn_of_lists(error);
        }
        if !self.files.filing.unbooked.is_empty() {
            self.session.book_later();
        }
        Ok(())
    }

    /// The events that close a turn which the log has open although nothing is running it.
    pub fn closing_of_dead_turn(&self) -> Vec<Kind> {
        let ending = Ending::new(Reason::Interrupted, "the daemon stopped before this turn was finished");
        self.session.view(|view| closing(&view.events, ending))
    }

    pub fn turn(&mut self) -> &mut Option<CancellationToken> {
        &mut self.files.turn
    }

    /// Tells the readers that the turn is over, when the log cannot be made to say so.
    pub fn give_up_turn(&mut self, why: &Error) {
        self.files.turn = None;
        self.session.update(|view| {
            view.lost = Some(format!("the session's latest events could not be stored: {why}").into());
            view.draft = Draft::default();
            view.summary.activity.state = State::Failed;
        });
    }

    pub fn session_id(&self) -> &str {
        &self.session.id
    }

    pub fn next_seq(&self) -> u64 {
        self.session.view(|view| view.events.len() as u64 + 1)
    }

    /// Numbers the events, stores them as one unit, and only then shows them to readers.
    pub async fn record(&mut self, kinds: Vec<Kind>) -> Result<()> {
        self.record_timed(kinds, Taken::default(), Vec::new(), Batch::new()).await.map(drop)
    }

    /// With the spans that led up to the events, their entries for the ledger, and writes to commit alongside. Returns
    /// the turns that it ends.
    pub async fn record_timed(
        &mut self,
        kinds: Vec<Kind>,
        Taken { spans, mirrors, steps, at }: Taken,
        spent: Vec<Entry>,
        more: Batch,
    ) -> Result<Vec<Outline>> {
        let (at, was_booked) = (at.unwrap_or_else(Timestamp::now), self.files.filing.unbooked.is_empty());
        // The charges hold even if the events miss the log.
        let mut summary = self.session.view(|view| view.summary.clone());
        let charged = self.session.view(|view| filing::note_steps(&mut summary, &view.events, &steps));
        summary.spent.extend(spans.iter().filter_map(Span::charge).skip(charged));
        self.files.filing.unbooked.extend(spent.into_iter().skip(charged));
        self.session.view.lock().summary.clone_from(&summary);
        let mut events: Vec<_> = (self.next_seq()..).zip(kinds).map(|(seq, kind)| Event::new(seq, at, kind)).collect();
        // What comes before a message closes a turn that died, which has no part in the spans.
        let carrier = events.iter().position(|event| matches!(event.kind, Kind::User(_))).unwrap_or(0);
        if let Some(event) = events.get_mut(carrier) {
            (event.spans, event.mirrors) = (spans, mirrors);
        }
        let events: Vec<_> = events.into_iter().map(Arc::new).collect();
        let ended = self.session.view(|view| Outline::ended_by(&summary, &view.events, &events));
        let appended =
            self.append(events, summary, ended.iter().map(traces::index::addition).fold(more, Batch::and)).await;
        if was_booked && !self.files.filing.unbooked.is_empty() {
            self.session.book_later();
        }
        appended.map(|()| ended)
    }

    /// Adds another session's events, which count neither as turns nor as spend of this one.
    pub(super) async fn copy(&mut self, events: Vec<Arc<Event>>) -> Result<()> {
        self.append(events, self.session.view(|view| view.summary.clone()), Batch::new()).await
    }

    async fn append(&mut self, events: Vec<Arc<Event>>, mut summary: Summary, more: Batch) -> Result<()> {
        let (session, Files { log, filing, .. }) = (&self.session, &mut *self.files);
        let (store, is_new) = (&session.store, filing.summary.is_none());
        let log = log.as_mut().ok_or_else(|| index::unknown(&session.id))?;
        events.iter().for_each(|event| summary.apply(event));
        summary.booked = events.last().map(|event| event.seq).or(summary.booked);

        // Lists show a turn's start, its end and what it spends, and need not follow the steps in between.
        let is_listed = !more.is_empty()
            || !filing.unbooked.is_empty()
            || events.iter().any(|event| matches!(event.kind, Kind::User(_) | Kind::TurnEnded(_)));
        let batch = if is_listed { filing.batch(Some(&summary)).and(more) } else { more };
        let (appending, indexing) = store.append_and_commit(log, &events, batch).await;
        if is_listed && indexing.is_ok() {
            *filing = Filing::at(Some(summary.clone()));
        }
        let is_copy = !summary.copied.is_empty();
        match (appending, indexing) {
            (Ok(()), Ok(())) => {}
            (_, Err(error)) if is_new => {
                let _ = store.delete_logs(&log_name(&summary)).await;
                // Nothing remembers this copy, so the next one brings its charges again.
                filing.unbooked.retain(|_| !is_copy);
                return Err(error.into());
            }
            (Ok(()), Err(error)) => session.warn_of_lists(error),
            (Err(error), indexing) => {
                if is_listed && indexing.is_ok() {
                    let before = (!is_new || is_copy).then(|| session.view(View::summary_of_log));
                    let _ = filing.commit(store, before, Batch::new()).await;
                }
                return Err(error.into());
            }
        }
        if summary.activity.state != State::Running {
            log.rest();
        }
        session.update(|view| {
            if events.iter().any(|event| event.kind.ends_draft()) {
                mem::take(&mut view.draft);
            }
            Arc::make_mut(&mut view.events).extend(events);
            (view.summary, view.bytes, view.lost) = (summary, log.bytes(), None);
        });
        Ok(())
    }

    /// Changes what only the summary holds.
    pub async fn edit(&mut self, change: impl FnOnce(&mut Summary)) -> Result<()> {
        let mut summary = self.session.view(View::summary_of_log);
        change(&mut summary);
        self.files.filing.commit(&self.session.store, Some(summary.clone()), Batch::new()).await?;
        self.session.update(|view| {
            summary.activity.state = view.summary.activity.state;
            view.summary = summary;
        });
        Ok(())
    }
}
