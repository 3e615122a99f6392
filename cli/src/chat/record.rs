//! Updates gathered into messages, for the JSON of `chat` and `sessions show`.

use roost_proto::{Json, Session, Timestamp, Update, Usage, update::Kind};
use serde::Serialize;

#[derive(Serialize)]
pub struct Record {
    #[serde(flatten)]
    session: Session,
    messages: Vec<Message>,
}

impl Record {
    pub fn of(session: Session, updates: Vec<Update>) -> Self {
        Self { session, messages: messages(updates) }
    }
}

#[derive(Serialize)]
pub struct Message {
    pub role: &'static str,
    pub text: String,
    seq: Option<u64>,
    at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<Call>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

#[derive(Serialize)]
pub struct Call {
    id: String,
    name: String,
    arguments: Option<Json>,
    /// Null until the call has a result.
    ok: Option<bool>,
    output: Option<Json>,
}

pub fn messages(updates: Vec<Update>) -> Vec<Message> {
    let mut messages = Vec::new();
    for Update { seq, at, kind, .. } in updates {
        let message = |role, text| Message { role, text, seq, at, tool_calls: Vec::new(), partial: false, usage: None };
        match kind {
            Some(Kind::User(user)) => messages.push(message("user", user.text)),
            Some(Kind::Assistant(answer)) => {
                let calls = answer.tool_calls.into_iter();
                let calls = calls.map(|call| Call {
                    id: call.id,
                    name: call.name,
                    arguments: call.arguments,
                    ok: None,
                    output: None,
                });
                messages.push(Message {
                    tool_calls: calls.collect(),
                    partial: answer.partial,
                    usage: answer.usage,
                    ..message("assistant", answer.text)
                });
            }
            Some(Kind::ToolResult(result)) => {
                let mut calls = messages.iter_mut().rev().flat_map(|message| &mut message.tool_calls);
                if let Some(call) = calls.find(|call| call.id == result.call_id) {
                    (call.ok, call.output) = (Some(result.ok), result.output);
                }
            }
            _ => {}
        }
    }
    messages
}
