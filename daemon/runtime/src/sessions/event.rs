//! What a session's log holds. These types are a stored format.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use roost_model::{Answer, Image, ToolCall, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    /// Counts from 1.
    pub seq: u64,
    pub at: Timestamp,
    pub kind: Kind,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    User(UserMessage),
    /// Takes the waiting messages up to `through`.
    TurnStarted {
        agent: String,
        through: u64,
    },
    Joined {
        through: u64,
    },
    /// Once this is on disk, its tool calls may run.
    Assistant {
        answer: Answer,
        partial: bool,
    },
    ToolResult(ToolResult),
    /// The call has not run, and waits for the owner.
    ApprovalRequested {
        call_id: String,
        approval_id: String,
        url: String,
    },
    Notice {
        message: String,
    },
    /// `summary` stands for every message that the model had been given by the event `covers`.
    Compacted {
        summary: String,
        covers: u64,
        usage: Option<Usage>,
    },
    TurnEnded(Ending),
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UserMessage {
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    pub queued: bool,
    pub options: Options,
}

/// What a message asks of the turn that answers it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// Filled in before the message is stored.
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_session_tokens: Option<u64>,
    /// What the client says about its user or page.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub context: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub name: String,
    pub ok: bool,
    /// When not `ok`, a string that says why.
    pub output: Value,
    pub duration_ms: u64,
    /// `output` is an MCP result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_mcp: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub reason: Reason,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Completed,
    Cancelled,
    Interrupted,
    Failed,
    MaxRounds,
    OutputLimit,
    BudgetExceeded,
}

impl Ending {
    pub const COMPLETED: Self = Self { reason: Reason::Completed, error: None };
    pub const CANCELLED: Self = Self { reason: Reason::Cancelled, error: None };

    pub fn new(reason: Reason, error: impl ToString) -> Self {
        Self { reason, error: Some(error.to_string()) }
    }
}

impl ToolResult {
    pub(crate) fn without_output(call: &ToolCall, why: &str) -> Self {
        Self {
            call_id: call.id.clone(),
            name: call.name.clone(),
            ok: false,
            output: why.into(),
            duration_ms: 0,
            is_mcp: false,
        }
    }

    pub(crate) fn for_model(&self) -> String {
        if self.is_mcp { roost_proto::text_of_result(&self.output) } else { self.text() }
    }

    /// The output as text: the reason itself for a failure, and JSON otherwise.
    pub fn text(&self) -> String {
        match &self.output {
            Value::String(why) if !self.ok => why.clone(),
            output => output.to_string(),
        }
    }
}

impl Kind {
    /// The last waiting message that this event gives to the model.
    pub fn takes(&self) -> Option<u64> {
        match self {
            Self::TurnStarted { through, .. } | Self::Joined { through } => Some(*through),
            _ => None,
        }
    }

    /// Whether the text that was streamed before this event is over.
    pub(crate) fn ends_draft(&self) -> bool {
        matches!(self, Self::Assistant { .. } | Self::Notice { .. } | Self::TurnEnded(_))
    }
}

/// The events of the turn that has begun and not ended, if there is one.
fn open_turn(events: &[Arc<Event>]) -> Option<&[Arc<Event>]> {
    let edge = events.iter().rposition(|event| matches!(event.kind, Kind::TurnStarted { .. } | Kind::TurnEnded(_)))?;
    matches!(events[edge].kind, Kind::TurnStarted { .. }).then(|| &events[edge..])
}

/// The calls of the open turn that have no result, each with the approval that it waits for.
pub(crate) fn open_calls(events: &[Arc<Event>]) -> Vec<(ToolCall, Option<String>)> {
    let mut open = Vec::<(&ToolCall, Option<&String>)>::new();
    for event in open_turn(events).unwrap_or_default() {
        match &event.kind {
            Kind::Assistant { answer, .. } => open = answer.tool_calls.iter().map(|call| (call, None)).collect(),
            Kind::ToolResult(result) => open.retain(|(call, _)| call.id != result.call_id),
            Kind::ApprovalRequested { call_id, approval_id, .. } => {
                open.iter_mut().filter(|(call, _)| call.id == *call_id).for_each(|asked| asked.1 = Some(approval_id));
            }
            _ => {}
        }
    }
    open.into_iter().map(|(call, approval)| (call.clone(), approval.cloned())).collect()
}

/// What the open turn was asked for, if it waits for the owner and so can be taken up again.
pub(crate) fn waits_for_owner(events: &[Arc<Event>]) -> Option<Options> {
    open_calls(events).iter().find(|(_, approval)| approval.is_some())?;
    let message = events.get(open_turn(events)?[0].kind.takes()?.checked_sub(1)? as usize)?;
    if let Kind::User(message) = &message.kind { Some(message.options.clone()) } else { None }
}

/// The events that end the open turn, if there is one. A call without a result gets one, so that it is never run
/// again and no provider refuses the history.
pub(crate) fn closing(events: &[Arc<Event>], ending: Ending) -> Vec<Kind> {
    let why = "interrupted: the outcome of this call is unknown, and it was not run again";
    let results =
        open_calls(events).into_iter().map(|(call, _)| Kind::ToolResult(ToolResult::without_output(&call, why)));
    results.chain(open_turn(events).map(|_| Kind::TurnEnded(ending))).collect()
}

/// The messages that no turn has taken, with their numbers.
pub(crate) fn waiting(events: &[Arc<Event>]) -> impl Iterator<Item = (u64, &UserMessage)> {
    let taken = events.iter().rev().find_map(|event| event.kind.takes()).unwrap_or(0);
    events[taken as usize..].iter().filter_map(|event| match &event.kind {
        Kind::User(message) => Some((event.seq, message)),
        _ => None,
    })
}
