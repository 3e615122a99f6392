//! Pausing a durable tool, and bringing it back to where it was.
//!
//! A paused tool holds no engine. Its script is run again from the start, and each thing that it asks for is answered
//! from the log, in the order that the answers first came, until it is past the pause.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use parking_lot::Mutex;
use roost_gateway::approvals::{Approval, State};
use roost_script::{Ask, Reply};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::script::time_of;
use crate::sessions::{Event, Kind, Step, since_latest_answer};

/// The number of the step that holds the arguments as hooks changed them. A script's own steps count from 1.
const ARGUMENTS: u32 = 0;

pub(crate) struct Replay {
    /// What the script was first run with, if that is not what the model gave.
    arguments: Option<Value>,
    past: Vec<Step>,
    draws: Vec<f64>,
    /// How many of `past` have been answered again.
    replayed: watch::Sender<usize>,
    leg: Mutex<Leg>,
}

/// What has happened since the last pause.
#[derive(Default)]
pub(crate) struct Leg {
    asked: u32,
    is_paused: bool,
    pub steps: Vec<Step>,
    pub draws: Vec<f64>,
    /// Each with the number of the request.
    pub until: Option<(u32, Timestamp)>,
    pub question: Option<(u32, String)>,
}

/// What `waitForApproval` resolves to.
pub(super) fn answer_of(decided: &Approval) -> Value {
    let (approved, is_answered) = match decided.state() {
        State::Approved | State::Consumed => (true, true),
        State::Denied => (false, true),
        State::Pending | State::Expired => (false, false),
    };
    let mut answer = json!({ "approved": approved });
    if is_answered {
        answer["respondedBy"] = "local".into();
    }
    if let Some(note) = if is_answered { decided.reason.as_deref() } else { Some("nobody answered in time") } {
        answer["note"] = note.into();
    }
    answer
}

/// Enough to notice that an edited script no longer asks for what it did.
fn label(ask: &Ask) -> String {
    match ask {
        Ask::CallTool { name, .. } => format!("callTool {name}"),
        Ask::CallSubagent { id, .. } => format!("callSubagent {id}"),
        Ask::Request { connection, method, .. } => format!("request {method} {connection}"),
        Ask::StorePut { store, .. } => format!("store {store}"),
        Ask::Fetch { .. } => "fetch".into(),
        Ask::Exec { .. } => "exec".into(),
        Ask::SleepUntil { .. } => Step::SLEEP.into(),
        Ask::WaitForApproval { .. } => Step::QUESTION.into(),
        _ => "fs".into(),
    }
}

impl Replay {
    /// From what the open turn holds of a call. Its id is unique only within the latest answer.
    pub fn of(events: &[Arc<Event>], call: &str) -> Self {
        let (mut past, mut draws) = (Vec::<Step>::new(), Vec::new());
        for kind in since_latest_answer(events) {
            match kind {
                Kind::Paused { call_id, steps, draws: drawn, .. } if call_id == call => {
                    past.extend_from_slice(steps);
                    draws.extend(drawn);
                }
                Kind::Resumed { call_id, step } if call_id == call => past.extend(step.clone()),
                _ => {}
            }
        }
        let place = past.iter().position(|step| step.number == ARGUMENTS);
        let arguments = place.and_then(|place| past.remove(place).answer.ok());
        Self { arguments, past, draws, replayed: watch::Sender::new(0), leg: Mutex::default() }
    }

    /// The step that a decided question, or else the end of a sleep, adds.
    pub fn waking(number: u32, decided: Option<&Approval>) -> Step {
        let asked = if decided.is_some() { Step::QUESTION } else { Step::SLEEP };
        Step { number, asked: asked.into(), answer: Ok(decided.map(answer_of).into()) }
    }

    pub(super) fn arguments(&self) -> Option<&Value> {
        self.arguments.as_ref()
    }

    /// Hooks are not asked again after a pause, so what they have changed goes into the log.
    pub(super) fn keep_arguments(&self, arguments: Value) {
        self.leg.lock().steps.push(Step { number: ARGUMENTS, asked: "arguments".into(), answer: Ok(arguments) });
    }

    /// The arguments as hooks have changed them, before the last pause or since.
    pub fn changed_arguments(&self) -> Option<Value> {
        let leg = self.leg.lock();
        let kept = leg.steps.iter().find(|step| step.number == ARGUMENTS).and_then(|step| step.answer.as_ref().ok());
        kept.or(self.arguments.as_ref()).cloned()
    }

    pub(super) fn draws(&self) -> &[f64] {
        &self.draws
    }

    pub(super) fn drew(&self, value: f64) {
        self.leg.lock().draws.push(value);
    }

    pub(super) fn is_resuming(&self) -> bool {
        !self.past.is_empty()
    }

    pub(super) fn is_catching_up(&self) -> bool {
        *self.replayed.borrow() < self.past.len()
    }

    pub(super) fn pause(&self) {
        self.leg.lock().is_paused = true;
    }

    pub(super) fn is_paused(&self) -> bool {
        self.leg.lock().is_paused
    }

    pub fn into_pause(self) -> Option<Leg> {
        Some(self.leg.into_inner()).filter(|leg| leg.is_paused)
    }

    pub(super) fn answer<'a>(
        &'a self,
        ask: Ask,
        now: Timestamp,
        serve: impl FnOnce(Ask) -> BoxFuture<'a, Result<Value, String>>,
    ) -> Reply<'a> {
        let (asked, mut leg) = (label(&ask), self.leg.lock());
        leg.asked += 1;
        let (number, mut replayed) = (leg.asked, self.replayed.subscribe());
        if let Some(place) = self.past.iter().position(|step| step.number == number) {
            let step = &self.past[place];
            if step.asked != asked {
                // The replay never ends now, so nothing new is done.
                return Reply::refusal(format!(
                    "it was changed while it was paused: it now does `{asked}` where it did `{}`",
                    step.asked
                ));
            }
            return Reply::Soon(Box::pin(async move {
                let _ = replayed.wait_for(|count| *count == place).await;
                self.replayed.send_replace(place + 1);
                step.answer.clone()
            }));
        }
        match ask {
            Ask::SleepUntil { time } if time_of(time) > now => {
                leg.until = leg.until.into_iter().chain([(number, time_of(time))]).min_by_key(|(_, time)| *time);
            }
            Ask::WaitForApproval { prompt } => _ = leg.question.get_or_insert((number, prompt)),
            ask => {
                let work = serve(ask);
                let fresh = async move {
                    let _ = replayed.wait_for(|count| *count == self.past.len()).await;
                    let answer = work.await;
                    self.leg.lock().steps.push(Step { number, asked, answer: answer.clone() });
                    answer
                };
                return Reply::Soon(fresh.boxed());
            }
        }
        Reply::Later
    }
}
