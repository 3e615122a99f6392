//! A turn that an outside agent answers.

use std::{
    collections::HashSet,
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use roost_gateway::approvals::State;
use roost_model::{Answer, Image, ToolCall};

use super::{Turn, questions::Open, sleep_until};
use crate::{
    Error, Result,
    engine::{Pieces, Running},
    sessions::{Draft, Ending, Event, Kind, Origin, Reason, open_calls, open_turn},
};

const CEILING: Duration = Duration::from_hours(6);

/// A turn as an engine sees it.
pub struct Outside<'a> {
    turn: &'a Turn,
    pub text: String,
    pub images: Vec<Image>,
    /// One of the outside agent's own agents, if one is named.
    pub agent: Option<&'a str>,
    /// The id of its message, if that was sent in the agent's own interface.
    pub mirrored: Option<&'a str>,
    /// When it could first be delivered. It is the same after a restart.
    pub claimed_at: Timestamp,
    /// It was claimed before a restart, and so may have been delivered.
    pub is_resumed: bool,
    /// Why roost has cancelled it.
    halt: Mutex<Option<Ending>>,
}

/// What the agent asks whoever is in the session.
pub struct Question {
    /// The same each time that the agent shows it.
    pub key: String,
    pub call: ToolCall,
    pub text: String,
    /// Any words answer it, and not only a yes or a no.
    pub takes_words: bool,
}

/// The request lapses when this is dropped.
pub struct Asked {
    id: String,
    call_id: String,
    _open: Open,
}

pub struct Decision {
    pub is_yes: bool,
    pub words: Option<String>,
}

/// When the open turn was claimed. `None` while it is held.
fn claimed_at(events: &[Arc<Event>]) -> Option<Timestamp> {
    let turn = open_turn(events)?;
    let edge = turn.iter().rfind(|event| matches!(event.kind, Kind::Held { .. } | Kind::Released)).unwrap_or(&turn[0]);
    (!matches!(edge.kind, Kind::Held { .. })).then_some(edge.at)
}

impl Turn {
    /// For a turn that is taken up after a restart. One that was claimed gets its slot back before any other waits.
    pub(super) fn resume(&mut self) {
        self.is_resumed = self.session.view(|view| claimed_at(&view.events)).is_some();
        *self.slot.get_mut() =
            self.permit.engine.as_ref().filter(|_| self.is_resumed).map(|engine| engine.slots.seize());
    }

    /// Lets the engine get ready while the turn's message is flushed.
    pub(super) fn announce(&self) {
        if let (Some(engine), Some(Origin::Sent)) = (&self.permit.engine, &self.options.outside)
            && let Some(session) = self.session.view(|view| view.summary.original.clone())
        {
            engine.expect(&session);
        }
    }

    pub(super) async fn by_engine(&self, engine: &Running) -> (Option<Kind>, Ending) {
        let (last, ending) = self.handed_to(engine).await.unwrap_or_else(|ending| (None, ending));
        let Draft { text, reasoning } = self.session.view(|view| view.draft.clone());
        let cut = Answer::partial(text, reasoning, String::new());
        (last.or_else(|| (!cut.is_blank()).then(|| self.said(cut, true))), ending)
    }

    fn put_down(&self) -> Ending {
        self.is_put_down.store(true, Ordering::Relaxed);
        Ending::CANCELLED
    }

    /// Waits until its message may be delivered.
    async fn claim(&self, engine: &Running) -> std::result::Result<(), Ending> {
        let is_left_out = engine.only.as_ref().is_some_and(|only| {
            *only != self.session.id && self.session.view(|view| view.summary.original.as_ref() != Some(only))
        });
        let (mut report, inherited) = (engine.report(), self.slot.lock().take());
        let reason = match report.borrow().ready {
            _ if is_left_out => "the runner serves another conversation only, so this message waits",
            true => "waiting for another session to finish",
            false => "waiting for the agent to be ready",
        };
        let mut claiming = pin!(async {
            if is_left_out {
                std::future::pending::<()>().await;
            }
            let ready = async { _ = report.wait_for(|report| report.ready).await };
            match inherited {
                Some(slot) => ready.map(|()| slot).await,
                None => engine.slots.take(ready).await,
            }
        });
        let is_held = || self.session.view(|view| claimed_at(&view.events)).is_none();
        let slot = match claiming.as_mut().now_or_never() {
            Some(slot) => slot,
            None => {
                self.record(Vec::from_iter((!is_held()).then(|| Kind::Held { reason: reason.into() }))).await?;
                let claimed = self.permit.stopping.run_until_cancelled(self.unless_cancelled(claiming)).await;
                claimed.ok_or_else(|| self.put_down())??
            }
        };
        *self.slot.lock() = Some(slot);
        Ok(self.record(Vec::from_iter(is_held().then_some(Kind::Released))).await?)
    }

    async fn handed_to(&self, engine: &Running) -> std::result::Result<(Option<Kind>, Ending), Ending> {
        let mirrored = if let Some(Origin::Mirrored(id)) = &self.options.outside { Some(id.as_str()) } else { None };
        if mirrored.is_some() {
            self.slot.lock().get_or_insert_with(|| engine.slots.seize());
        } else if !self.is_resumed {
            self.claim(engine).await?;
            self.check_budget()?;
            let last_model = self.session.view(|view| view.summary.activity.model.clone());
            self.setting()
                .check_caps(last_model.as_slice())
                .await
                .map_err(|why| Ending::new(Reason::BudgetExceeded, why))?;
        }
        let (message, claimed_at) = self.session.view(|view| {
            let through = open_turn(&view.events).and_then(|turn| turn[0].kind.takes()).unwrap_or(1);
            (view.events[through as usize - 1].clone(), claimed_at(&view.events).unwrap_or_else(Timestamp::now))
        });
        let Kind::User(message) = &message.kind else {
            return Err(Ending::new(Reason::Failed, "the turn has no message"));
        };
        let outside = Outside {
            turn: self,
            text: message.text.clone(),
            images: message.images.clone(),
            agent: self.options.agent.as_deref().filter(|agent| *agent != "default"),
            mirrored,
            claimed_at,
            is_resumed: self.is_resumed,
            halt: Mutex::default(),
        };
        let mut answering = engine.answer(&outside);
        let answered = tokio::select! {
            answered = &mut answering => answered,
            () = sleep_until(claimed_at + CEILING) => {
                outside.halt(Ending::new(Reason::Failed, "the turn was still running after six hours, and was stopped"));
                answering.await
            }
        };
        let (pieces, ending) = answered?.ok_or_else(|| self.put_down())?;
        let mut kinds = outside.kinds_of(pieces);
        // A last answer is stored together with the turn's end.
        let is_plain = |kind: &mut Kind| matches!(kind, Kind::Assistant { answer, .. } if answer.tool_calls.is_empty());
        let mut last =
            kinds.pop_if(|kind| is_plain(kind) && self.session.view(|view| open_calls(&view.events).is_empty()));
        if !kinds.is_empty() {
            self.record(kinds.into_iter().chain(last.take()).collect()).await?;
        }
        let is_ours = self.cancel.is_cancelled() && ending.reason != Reason::Completed;
        let ending = if is_ours { outside.halt.lock().take().unwrap_or_else(|| self.cancelled()) } else { ending };
        if let Some(Kind::Assistant { partial, .. }) = &mut last {
            *partial = ending.reason != Reason::Completed;
        }
        Ok((last, ending))
    }
}

impl Outside<'_> {
    pub fn session_id(&self) -> &str {
        &self.turn.session.id
    }

    pub fn title(&self) -> String {
        self.turn.session.view(|view| view.summary.title.clone())
    }

    /// The id that the agent knows the session by.
    pub fn original(&self) -> Option<String> {
        self.turn.session.view(|view| view.summary.original.clone())
    }

    pub async fn set_original(&self, id: &str) -> Result<()> {
        self.turn.session.lock().await?.edit(|summary| summary.original = Some(id.into())).await
    }

    /// The keys of the pieces that the turn has recorded.
    pub fn recorded(&self) -> HashSet<String> {
        self.turn.session.view(|view| {
            open_turn(&view.events).unwrap_or_default().iter().flat_map(|event| event.mirrors.clone()).collect()
        })
    }

    /// Those of a call in the latest answer that the turn has recorded. A provider may use an id again in each answer.
    pub fn arguments_of(&self, call: &str) -> Option<serde_json::Value> {
        self.turn.session.view(|view| {
            for event in open_turn(&view.events)?.iter().rev() {
                match &event.kind {
                    Kind::ToolResult(result) if result.call_id == call => break,
                    Kind::Assistant { answer, .. } => {
                        return Some(answer.tool_calls.iter().find(|made| made.id == call)?.arguments.clone());
                    }
                    _ => {}
                }
            }
            None
        })
    }

    /// Resolves when the agent is to stop working on it.
    pub async fn cancelled(&self) {
        self.turn.cancel.cancelled().await;
    }

    /// Resolves when the mount begins to stop.
    pub async fn stopping(&self) {
        self.turn.permit.stopping.cancelled().await;
    }

    pub fn halt(&self, ending: Ending) {
        self.halt.lock().get_or_insert(ending);
        self.turn.cancel.cancel();
    }

    pub fn stream(&self, text: &str, reasoning: &str) {
        self.turn.session.stream(text, reasoning);
    }

    /// This discards what has been streamed.
    pub async fn notice(&self, message: String) -> Result<()> {
        self.turn.record(vec![Kind::Notice { message }]).await
    }

    fn kinds_of(&self, pieces: Pieces) -> Vec<Kind> {
        pieces.into_kinds(&self.turn.timeline, self.turn.setting().agent(), || {
            self.turn.mount.services.ledger.prices.current()
        })
    }

    /// The future must be run to its end. A turn that roost delivered is halted if this takes it to a cap.
    pub async fn record(&self, pieces: Pieces) -> Result<()> {
        let models: Vec<_> = pieces.spent.iter().map(|(_, spent)| spent.model.clone()).collect();
        self.turn.record(self.kinds_of(pieces)).await?;
        if !models.is_empty()
            && self.mirrored.is_none()
            && let Err(why) = self.turn.setting().check_caps(&models).await
        {
            self.halt(Ending::new(Reason::BudgetExceeded, why));
        }
        Ok(())
    }

    /// Puts a question in the list of approvals, unless it is there from before a restart.
    pub async fn ask(&self, Question { key, call, text, takes_words }: Question) -> Result<Asked> {
        let (turn, approvals) = (self.turn, &self.turn.mount.services.gateway.approvals);
        let earlier = turn.session.view(|view| {
            open_turn(&view.events)?.iter().rev().find_map(|event| match &event.kind {
                Kind::ApprovalRequested { approval_id, .. } if event.mirrors.contains(&key) => {
                    Some(approval_id.clone())
                }
                _ => None,
            })
        });
        let id = match earlier {
            Some(id) if approvals.get(&id).await.is_ok_and(|request| request.state() != State::Expired) => id,
            _ => {
                let request = turn.ask(&call.name, &call.arguments, &text).await?;
                let mut asked = turn.asked(&call.id, &request, true, Some(call.clone()));
                if let Kind::ApprovalRequested { takes_words: slot, .. } = &mut asked {
                    *slot = takes_words;
                }
                turn.timeline.mirror([key]);
                turn.record(vec![asked]).await?;
                request.id
            }
        };
        Ok(Asked { _open: turn.withdraw_on_drop(&id), call_id: call.id, id })
    }

    pub async fn decision(&self, asked: &Asked) -> Result<Decision> {
        let decided =
            self.turn.mount.services.gateway.approvals.wait(&asked.id, Duration::MAX).await.map_err(Error::from)?;
        Ok(Decision { is_yes: decided.state() == State::Approved, words: decided.reason })
    }

    /// For a question that has been answered, here or in the agent's own interface.
    pub async fn close(&self, asked: Asked) -> Result<()> {
        self.turn.record(vec![Kind::Resumed { call_id: asked.call_id.clone(), step: None }]).await
    }
}
