//! Timing the parts of a turn while it runs.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::spend::{Charge, Charges};

/// Beyond this many, a turn's tools and hooks are not timed. Its model calls always are.
const MAX_SPANS: u32 = 1000;
const MAX_ERROR_CHARS: usize = 300;

/// A stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span {
    pub id: u32,
    /// 0 is the turn itself.
    pub parent: u32,
    pub began: Timestamp,
    pub micros: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub work: Work,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// With its retries. One that failed before any answer came has no charge.
    Model {
        model: String,
        purpose: Purpose,
        charge: Option<Box<Charge>>,
    },
    /// `call` is the id of a call that is in the log. An unknown tool's name is the model's invention.
    Tool {
        name: String,
        call: Option<String>,
        is_known: bool,
    },
    Hook {
        name: String,
        point: String,
    },
    Subagent {
        agent: String,
    },
    /// These follow from the events, and are never stored.
    Wait {
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Answer,
    Summary,
    Verdict,
}

impl Span {
    pub fn charge(&self) -> Option<&Charge> {
        if let Work::Model { charge, .. } = &self.work { charge.as_deref() } else { None }
    }

    pub fn duration(&self) -> Duration {
        Duration::from_micros(self.micros)
    }
}

#[derive(Default)]
pub(crate) struct Timeline(Mutex<Timed>);

#[derive(Default)]
struct Timed {
    unwritten: Vec<Span>,
    mirrors: Vec<String>,
    steps: Vec<String>,
    past: Option<Timestamp>,
    started: u32,
    /// Random, since the spans of one turn can come from several timelines.
    first_id: Option<u32>,
}

/// What goes into the log with the next events.
#[derive(Default)]
pub(crate) struct Taken {
    pub spans: Vec<Span>,
    pub mirrors: Vec<String>,
    /// For an outside agent, the key of each model call among the spans.
    pub steps: Vec<String>,
    /// When they happened, if that was not just now.
    pub at: Option<Timestamp>,
}

/// Adds its span when it is dropped, as cut short unless it was ended.
pub(crate) struct Timer<'a> {
    timeline: &'a Timeline,
    span: Option<Span>,
    began: Instant,
    /// What the spans within it name as their parent.
    pub id: u32,
}

impl Timeline {
    pub fn start(&self, parent: u32, work: Work) -> Timer<'_> {
        let mut timed = self.0.lock();
        timed.started += 1;
        let first =
            *timed.first_id.get_or_insert_with(|| u32::from_le_bytes(roost_store::random_bytes()) >> 2 | 1 << 30);
        let (id, error) = (first + timed.started, Some("it was cut short".into()));
        let is_kept = timed.started <= MAX_SPANS || matches!(work, Work::Model { .. });
        let span = is_kept.then(|| Span { id, parent, began: Timestamp::now(), micros: 0, error, work });
        Timer { timeline: self, span, began: Instant::now(), id: if is_kept { id } else { parent } }
    }

    pub fn of_past(at: Timestamp) -> Self {
        Self(Mutex::new(Timed { past: Some(at), ..Timed::default() }))
    }

    /// For work that an outside agent has timed.
    pub fn add(&self, began: Timestamp, work: Work, micros: u64, error: Option<String>) {
        let mut timer = self.start(0, work);
        timer.end(error);
        let span = timer.span.take().map(|span| Span { began, micros, ..span });
        self.0.lock().unwritten.extend(span);
    }

    pub fn mirror(&self, keys: impl IntoIterator<Item = String>) {
        self.0.lock().mirrors.extend(keys);
    }

    pub fn name_step(&self, key: String) {
        self.0.lock().steps.push(key);
    }

    pub fn take(&self) -> Taken {
        let timed = &mut *self.0.lock();
        Taken {
            spans: std::mem::take(&mut timed.unwritten),
            mirrors: std::mem::take(&mut timed.mirrors),
            steps: std::mem::take(&mut timed.steps),
            at: timed.past,
        }
    }

    /// Of the spans that are not yet written.
    pub fn charges(&self) -> Charges {
        self.0.lock().unwritten.iter().filter_map(Span::charge).collect()
    }
}

impl Timer<'_> {
    pub fn describe(&mut self, work: Work) {
        if let Some(span) = &mut self.span {
            span.work = work;
        }
    }

    pub fn end(&mut self, error: Option<impl std::fmt::Display>) {
        if let Some(span) = &mut self.span {
            span.error = error.map(|why| format!("{:.MAX_ERROR_CHARS$}", why.to_string()));
        }
    }

    /// For work that turned out not to begin.
    pub fn discard(&mut self) {
        self.span = None;
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        let micros = self.began.elapsed().as_micros() as u64;
        self.timeline.0.lock().unwritten.extend(self.span.take().map(|span| Span { micros, ..span }));
    }
}
