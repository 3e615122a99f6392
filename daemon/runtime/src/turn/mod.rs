//! Turns: keeping a session's turns going for as long as messages wait.

mod admission;
mod calls;
mod compaction;
mod conversation;
mod delivery;
mod notes;
mod outside;
mod questions;
mod recording;
mod rounds;

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use futures_util::FutureExt;
use roost_bundle::Point;
use roost_model::{Answer, ToolCall};
use tokio_util::sync::CancellationToken;

pub use self::{
    admission::{Input, Sent, Target},
    delivery::{Delivered, Delivery, Taken},
    outside::{Asked, Decision, Outside, Question},
};
pub(crate) use self::{
    calls::sleep_until,
    compaction::Unheard,
    conversation::{Conversation, SHOWN_CHARS},
    questions::verdict_of,
};
use crate::{
    Error, ErrorKind, Level, Result,
    agent::Setting,
    engine::Slot,
    mounts::{Connections, Mount, Permit},
    sessions::{Ending, Kind, Look, Options, Origin, Reason, Session, Writer, closing, open_turn, resumable, waiting},
    traces::{Timeline, Trace},
};

pub(crate) struct Turn {
    mount: Arc<Mount>,
    pub session: Arc<Session>,
    pub permit: Permit,
    pub cancel: CancellationToken,
    pub connections: Arc<Connections>,
    scope: String,
    options: Options,
    notes: notes::Notes,
    timeline: Timeline,
    /// The mount is stopping while the turn waits, so it is left open.
    is_put_down: AtomicBool,
    /// Its place among an engine's active sessions, which the session's next turn inherits.
    slot: parking_lot::Mutex<Option<Slot>>,
    /// An engine had it before a restart.
    is_resumed: bool,
}

impl Mount {
    /// Goes on with the turns that were waiting when the mount stopped.
    pub(crate) async fn take_up_turns(self: &Arc<Self>) {
        let take_up = async |id: &str| {
            let session = self.sessions().session(id);
            let mut writer = session.lock().await?;
            let Some(options) = session.view(|view| resumable(&view.events)).filter(|_| writer.turn().is_none()) else {
                return Ok(None);
            };
            match Turn::plan(self, &session, options) {
                Ok(mut turn) => {
                    *writer.turn() = Some(turn.cancel.clone());
                    turn.resume();
                    Ok(Some(turn))
                }
                Err(why) => {
                    self.sessions().withdraw_all(&session).await?;
                    writer.record(session.view(|view| closing(&view.events, why.into()))).await.map(|()| None)
                }
            }
        };
        let mut turns = Vec::new();
        let open = self.sessions().with_open_turn(&self.id).await;
        let unread =
            |error: &Error| self.journal.write(Level::Error, format_args!("waiting turns cannot go on: {error}"));
        for id in open.inspect_err(unread).unwrap_or_default() {
            match take_up(&id).await {
                Ok(turn) => turns.extend(turn),
                Err(error) => self.journal.write(Level::Error, format_args!("session {id} cannot go on: {error}")),
            }
        }
        turns.sort_by_cached_key(|turn| turn.session.view(|view| open_turn(&view.events).map(|events| events[0].at)));
        for turn in turns {
            // Each runs up to its first wait here, so that those which queue do so in order.
            let mut running = Box::pin(turn.run());
            if running.as_mut().now_or_never().is_none() {
                tokio::spawn(running);
            }
        }
    }
}

impl Turn {
    /// Settles the version and the agent of a turn, or says why there can be none.
    fn plan(mount: &Arc<Mount>, session: &Arc<Session>, mut options: Options) -> Result<Self> {
        let permit = mount.admit()?;
        let (version, id) = (&permit.version, options.agent.take().or_else(|| session.latest_agent()));
        if permit.engine.is_some() {
            if options.model.is_some() || !options.context.is_empty() {
                return Err(Error::invalid("an outside agent takes neither `model` nor `context` with a message"));
            }
            options.agent = id.or(Some("default".into()));
            options.outside.get_or_insert(Origin::Sent);
        } else {
            let profile = match (version.profile(id.as_deref()), &options.fired) {
                // A tool that is run by itself is no agent's, so any will do.
                (Err(_), Some(fired)) if fired.needs_no_grant => {
                    version.profile(version.bundle.agents.keys().next().map(String::as_str))
                }
                (profile, _) => profile,
            };
            let agent = &profile?.agent;
            options.agent = Some(agent.id.clone());
            if options.fired.is_none() {
                mount.route_for(version, agent, &options)?;
            }
        }
        let scope = session.view(|view| view.summary.scope.clone());
        Ok(Self {
            mount: mount.clone(),
            session: session.clone(),
            cancel: permit.interrupt.child_token(),
            connections: version.connections_in(&scope, scope == mount.record().flags.scope),
            scope,
            notes: Default::default(),
            timeline: Timeline::default(),
            is_put_down: AtomicBool::default(),
            slot: Default::default(),
            is_resumed: false,
            permit,
            options,
        })
    }

    pub fn setting(&self) -> Setting<'_> {
        Setting {
            mount: &self.mount,
            version: &self.permit.version,
            session: &self.session.id,
            scope: &self.scope,
            options: &self.options,
            timeline: &self.timeline,
            span: 0,
        }
    }

    /// Its first events. A trigger's call stands in the log as an answer that no model gave.
    fn opening(&self, through: u64) -> impl Iterator<Item = Kind> + use<> {
        let fired = self.options.fired.clone().map(|fired| {
            let call = ToolCall {
                id: format!("trigger_{}", roost_store::random_id(12)),
                name: fired.tool,
                arguments: fired.input.into(),
            };
            self.said(Answer::of_no_model(String::new(), vec![call]), false)
        });
        [Kind::TurnStarted { agent: self.options.agent.clone().unwrap_or_default(), through }].into_iter().chain(fired)
    }

    fn said(&self, answer: Answer, partial: bool) -> Kind {
        let look = |call: &ToolCall| Some((call.id.clone(), Look::of(&self.permit.version.bundle, call)?));
        Kind::Assistant { looks: answer.tool_calls.iter().filter_map(look).collect(), answer, partial }
    }

    async fn run(mut self) {
        loop {
            let began = Instant::now();
            let answering = match &self.permit.engine {
                Some(engine) => self.by_engine(engine).boxed(),
                None => self.rounds().boxed(),
            };
            let (last, ending) = AssertUnwindSafe(answering).catch_unwind().await.unwrap_or_else(|_| {
                (None, Ending::new(Reason::Failed, "roost failed during this turn; see `roost logs --daemon`"))
            });
            if self.is_put_down.load(Ordering::Relaxed) {
                let _ = self.session.lock().await.map(|mut writer| writer.turn().take());
                return self.log(Level::Info, "the turn is waiting, and goes on when the mount does");
            }
            let (level, outcome) = match &ending.error {
                Some(why) => (Level::Error, format!("failed: {why}")),
                None if ending.reason == Reason::Cancelled => (Level::Info, "cancelled".into()),
                None => (Level::Info, format!("answered in {:.2} s", began.elapsed().as_secs_f32())),
            };
            self.mount.sessions().keep(&self.session);
            let text =
                if let Some(Kind::Assistant { answer, .. }) = &last { answer.text.clone() } else { String::new() };
            let Ok(mut writer) = self.session.lock().await else { return };
            let turn = self.session.view(|view| open_turn(&view.events).map_or(0, |events| events[0].seq));
            // The line is written while the disk flushes.
            let (finished, ()) =
                tokio::join!(self.finish(&mut writer, last, ending.clone()), async { self.log(level, outcome) });
            let next = finished.unwrap_or_else(|error| {
                self.log(Level::Error, format_args!("the end of a turn could not be stored: {error}"));
                writer.give_up_turn(&error);
                None
            });
            drop(writer);
            let is_exported = self.permit.version.collector.is_some();
            if self.setting().has_hooks(Point::PostTurn) || self.options.automation.is_some() || is_exported {
                tokio::spawn(self.follow_up(turn, text, ending));
            }
            let Some(next) = next else { return };
            self = next;
        }
    }

    /// What comes after a turn, and holds up no other.
    async fn follow_up(self, turn: u64, text: String, ending: Ending) {
        if self.setting().has_hooks(Point::PostTurn) {
            // Nothing is left to block, a hook's failure is in the log, and the session may be gone.
            let _ = self.setting().hooked_text(Point::PostTurn, &text).await;
            let _ = self.record(vec![Kind::FollowedUp { turn }]).await;
        }
        if let Some(collector) = self.mount.collector(&self.permit.version)
            && let Some(trace) = self.session.view(|view| Trace::of(&view.summary, &view.events, turn))
        {
            self.mount.export(collector, trace);
        }
        if let Some(name) = &self.options.automation {
            let outcome = if ending.reason == Reason::Completed {
                Ok(text)
            } else {
                Err(ending.error.unwrap_or("cancelled".into()))
            };
            self.mount.conclude(&self.permit.version, name, outcome).await;
        }
    }

    /// Ends this turn and, in the same write, starts the one that the waiting messages need.
    async fn finish(&self, writer: &mut Writer, last: Option<Kind>, ending: Ending) -> Result<Option<Self>> {
        let mut kinds: Vec<_> =
            last.into_iter().chain(self.session.view(|view| closing(&view.events, ending))).collect();
        let mut next = None;
        let mut refused = None;
        while next.is_none()
            && let Some((through, options)) = next_waiting(&self.session, refused)
        {
            match Self::plan(&self.mount, &self.session, options.clone()) {
                Ok(turn) => {
                    kinds.extend(turn.opening(through));
                    *turn.slot.lock() = self.slot.lock().take();
                    next = Some(turn);
                }
                Err(Error { kind: ErrorKind::Stopped, .. }) if options.outside.is_some() => {
                    let started = Kind::TurnStarted { agent: options.agent.unwrap_or_default(), through };
                    kinds.extend([
                        started,
                        Kind::Held { reason: "the mount has stopped, so this message waits for it".into() },
                    ]);
                    break;
                }
                // They stay waiting, and the session's next turn takes them.
                Err(Error { kind: ErrorKind::Stopped, .. }) => break,
                Err(error) => {
                    let started = Kind::TurnStarted { agent: options.agent.unwrap_or_default(), through };
                    kinds.extend([started, Kind::TurnEnded(Ending::new(Reason::Failed, error))]);
                    refused = Some(through);
                }
            }
        }
        self.mount.write(writer, kinds, &self.timeline).await?;
        *writer.turn() = next.as_ref().map(|turn| turn.cancel.clone());
        Ok(next)
    }

    fn log(&self, level: Level, message: impl std::fmt::Display) {
        self.setting().log(level, message);
    }
}

/// The last of the first waiting messages that ask for the same, and what they ask for.
fn next_waiting(session: &Session, after: Option<u64>) -> Option<(u64, Options)> {
    session.view(|view| {
        let mut messages = waiting(&view.events).filter(|(seq, _)| Some(*seq) > after).peekable();
        let options = &messages.peek()?.1.options;
        // Each message that fires a trigger has a call, and so a turn, of its own, as has each for an engine.
        messages
            .take(if options.fired.is_some() || options.outside.is_some() { 1 } else { usize::MAX })
            .take_while(|(_, message)| message.options == *options)
            .last()
            .map(|(seq, _)| (seq, options.clone()))
    })
}
