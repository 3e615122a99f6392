//! What a turn did, and how long each part took.
//!
//! Timed work goes into the session's log with the next event, so a trace is read from the log and costs no flush of
//! its own. Lists come from an index, which is written together with the turn's end.

pub(crate) mod index;
mod timeline;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::timeline::{Purpose, Span, Work};
pub(crate) use self::timeline::{Taken, Timeline, Timer};
use crate::{
    Error, Result,
    sessions::{Ending, Event, Kind, Reason, Sessions, Summary, title_of},
    spend::Charges,
};

/// What lists show of a turn. A stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outline {
    pub mount: String,
    pub session: String,
    /// The number of its `TurnStarted` event.
    pub turn: u64,
    pub agent: String,
    pub title: String,
    pub began: Timestamp,
    pub micros: u64,
    /// `None` while it runs.
    pub ending: Option<Ending>,
    pub tool_calls: u32,
    pub spent: Charges,
}

pub struct Trace {
    pub outline: Outline,
    /// Each is followed by those within it, in the order that they began. With its depth, from 1.
    pub spans: Vec<(usize, Span)>,
    /// The turn's events, after the messages that it took.
    pub events: Vec<Arc<Event>>,
}

impl Outline {
    pub fn id(&self) -> String {
        format!("{}-{}", self.session, self.turn)
    }

    pub fn outcome(&self) -> &'static str {
        match self.ending.as_ref().map(|ending| ending.reason) {
            None => "running",
            Some(Reason::Completed) => "completed",
            Some(Reason::Cancelled) => "cancelled",
            Some(Reason::Interrupted) => "interrupted",
            Some(Reason::Failed) => "failed",
            Some(Reason::MaxRounds) => "max_rounds",
            Some(Reason::OutputLimit) => "output_limit",
            Some(Reason::BudgetExceeded) => "budget_exceeded",
        }
    }

    pub fn ended(&self) -> Timestamp {
        self.began + Duration::from_micros(self.micros)
    }

    /// `events` are those that [`events_of`] picks.
    fn of(session: &Summary, turn: u64, events: &[&Arc<Event>]) -> Option<Self> {
        let start = events.iter().find(|event| event.seq == turn)?;
        let Kind::TurnStarted { agent, .. } = &start.kind else { return None };
        let spans = || events.iter().flat_map(|event| &event.spans);
        let began = spans().map(|span| span.began).fold(start.at, Timestamp::min);
        let ending = events
            .iter()
            .rev()
            .find_map(|event| if let Kind::TurnEnded(ending) = &event.kind { Some(ending) } else { None });
        let ended = events.last().filter(|_| ending.is_some()).map_or_else(Timestamp::now, |last| last.at);
        let asked = events
            .iter()
            .find_map(|event| if let Kind::User(message) = &event.kind { Some(&message.text) } else { None });
        Some(Self {
            mount: session.mount.clone(),
            session: session.id.clone(),
            turn,
            agent: agent.clone(),
            title: asked.map_or_else(|| session.title.clone(), |text| title_of(text)),
            began,
            micros: micros_between(began, ended),
            ending: ending.cloned(),
            tool_calls: events.iter().filter(|event| matches!(event.kind, Kind::ToolResult(_))).count() as u32,
            spent: spans().filter_map(Span::charge).collect(),
        })
    }

    /// Of the turns that `new` ends.
    pub(crate) fn ended_by(session: &Summary, old: &[Arc<Event>], new: &[Arc<Event>]) -> Vec<Self> {
        let mut ends = new.iter().filter(|event| matches!(event.kind, Kind::TurnEnded(_))).peekable();
        let events = if ends.peek().is_some() { [recent(old), new].concat() } else { Vec::new() };
        let outline = |end: &Arc<Event>| {
            let turn = events.iter().rfind(|event| event.seq < end.seq && is_start(event))?.seq;
            Self::of(session, turn, &events_of(&events, turn))
        };
        ends.filter_map(outline).collect()
    }
}

fn micros_between(earlier: Timestamp, later: Timestamp) -> u64 {
    later.duration_since(earlier).as_micros().try_into().unwrap_or(0)
}

fn is_start(event: &Event) -> bool {
    matches!(event.kind, Kind::TurnStarted { .. })
}

/// The end of a log, from far enough back to hold its last turn and the messages that this took.
pub(crate) fn recent(events: &[Arc<Event>]) -> &[Arc<Event>] {
    let mut starts = events.iter().enumerate().rev().filter(|(_, event)| is_start(event));
    &events[starts.nth(1).map_or(0, |(place, _)| place)..]
}

/// A turn's own events, with the messages that it took and what followed it up.
fn events_of(events: &[Arc<Event>], turn: u64) -> Vec<&Arc<Event>> {
    let (before, rest) = events.split_at(events.partition_point(|event| event.seq < turn));
    let end = rest.iter().position(|event| matches!(event.kind, Kind::TurnEnded(_))).map_or(rest.len(), |end| end + 1);
    let last_taken = |events: &[Arc<Event>]| events.iter().rev().find_map(|event| event.kind.takes()).unwrap_or(0);
    let (earlier, last) = (last_taken(before), last_taken(&rest[..end]));
    let is_own = |event: &&Arc<Event>| match event.kind {
        Kind::User(_) => event.seq > earlier && event.seq <= last,
        Kind::FollowedUp { turn: of } => of == turn,
        _ => (turn..turn + end as u64).contains(&event.seq),
    };
    events[before.partition_point(|event| event.seq <= earlier)..].iter().filter(is_own).collect()
}

/// The times that a logged call stood still, for an approval or a sleep.
fn waits(events: &[&Arc<Event>], end: Timestamp) -> Vec<Span> {
    let mut open = BTreeMap::new();
    let mut spans = Vec::new();
    for event in events {
        match &event.kind {
            Kind::ApprovalRequested { call_id, .. } => _ = open.insert(call_id.as_str(), (event, "approval")),
            Kind::Held { .. } => _ = open.insert("", (event, "queue")),
            Kind::Released => spans.extend(open.remove("").map(|wait| (wait, event.at))),
            Kind::Paused { call_id, .. } => _ = open.insert(call_id.as_str(), (event, "sleep")),
            Kind::Resumed { call_id, .. } => spans.extend(open.remove(call_id.as_str()).map(|wait| (wait, event.at))),
            Kind::ToolResult(result) => spans.extend(open.remove(result.call_id.as_str()).map(|wait| (wait, event.at))),
            _ => {}
        }
    }
    let span = |((start, reason), end): ((&&Arc<Event>, &str), _)| Span {
        id: start.seq as u32,
        parent: 0,
        began: start.at,
        micros: micros_between(start.at, end),
        error: None,
        work: Work::Wait { reason: reason.into() },
    };
    spans.into_iter().chain(open.into_values().map(|wait| (wait, end))).map(span).collect()
}

impl Trace {
    pub(crate) fn of(session: &Summary, events: &[Arc<Event>], turn: u64) -> Option<Self> {
        let events = events_of(events, turn);
        let outline = Outline::of(session, turn, &events)?;
        let mut all: Vec<_> =
            events.iter().flat_map(|event| event.spans.clone()).chain(waits(&events, outline.ended())).collect();
        all.sort_by_key(|span| std::cmp::Reverse(span.began));
        let ids: std::collections::BTreeSet<_> = all.iter().map(|span| span.id).collect();
        let mut within = BTreeMap::<u32, Vec<Span>>::new();
        for mut span in all {
            // Its parent is still running, or was when the daemon died.
            span.parent = if ids.contains(&span.parent) { span.parent } else { 0 };
            within.entry(span.parent).or_default().push(span);
        }
        let (mut spans, mut ahead) = (Vec::new(), Vec::new());
        let mut children = |parent, depth| within.remove(&parent).into_iter().flatten().map(move |span| (depth, span));
        ahead.extend(children(0, 1));
        while let Some((depth, span)) = ahead.pop() {
            ahead.extend(children(span.id, depth + 1));
            spans.push((depth, span));
        }
        Some(Self { outline, spans, events: events.into_iter().cloned().collect() })
    }

    /// The model calls of a span, which is given by its place, and of those within it.
    pub fn spent_within(&self, place: usize) -> Charges {
        let (depth, span) = &self.spans[place];
        let inner = self.spans[place + 1..].iter().take_while(|(inner, _)| inner > depth).map(|(_, span)| span);
        [span].into_iter().chain(inner).filter_map(Span::charge).collect()
    }
}

impl Sessions {
    /// By its id, or by a session's for that session's latest turn. The start of a session's id will do.
    pub async fn trace(&self, id: &str) -> Result<Trace> {
        let unknown =
            || Error::not_found(format!("there is no trace `{id:.40}`")).hint("list them with `roost traces`");
        let (session, turn) =
            id.split_once('-').map_or((id, None), |(session, turn)| (session, Some(turn.parse().unwrap_or(0))));
        let session = self.find(session).await?;
        let found = self.open(&session.id).await?.view(|view| {
            let turn = turn.or_else(|| Some(view.events.iter().rfind(|event| is_start(event))?.seq));
            Trace::of(&session, &view.events, turn.filter(|turn| *turn > 0)?)
        });
        found.ok_or_else(unknown)
    }
}
