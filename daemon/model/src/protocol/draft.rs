//! An answer while it arrives.

use serde_json::{Value, json};

use crate::{Answer, Error, Stop, ToolCall, Usage, conversation::Native};

pub(crate) struct Draft<'a> {
    answer: Answer,
    /// Set by the protocol's terminal marker.
    pub stop: Option<Stop>,
    on_delta: &'a mut (dyn FnMut(&str, &str) + Send),
}

impl<'a> Draft<'a> {
    pub fn new(on_delta: &'a mut (dyn FnMut(&str, &str) + Send)) -> Self {
        Self { answer: Answer::default(), stop: None, on_delta }
    }

    pub fn text(&mut self, text: &str) {
        if !text.is_empty() {
            self.answer.text.push_str(text);
            (self.on_delta)(text, "");
        }
    }

    pub fn has_text(&self) -> bool {
        !self.answer.text.is_empty()
    }

    pub fn reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            self.answer.reasoning.push_str(text);
            (self.on_delta)("", text);
        }
    }

    pub fn usage(&mut self, usage: Usage) {
        self.answer.usage = Some(usage);
    }

    pub fn native(&mut self, blocks: Vec<Value>, prefix: u32) {
        self.answer.native = Some(Native { blocks, prefix });
    }

    /// Adds a whole call. One without an id of its own gets one.
    pub fn call(&mut self, id: &str, name: &str, arguments: Value) {
        let is_usable = !id.is_empty() && self.answer.tool_calls.iter().all(|call| call.id != id);
        let id = if is_usable { id.to_owned() } else { format!("call_{:016x}", getrandom::u64().unwrap_or_default()) };
        self.answer.tool_calls.push(ToolCall { id, name: name.to_owned(), arguments });
    }

    pub fn into_answer(mut self) -> Result<(Answer, Stop), Error> {
        let stop = self.stop.ok_or_else(|| Error::transient("the stream ended before the answer did"))?;
        if stop != Stop::Done {
            // A call may be half there, and must neither run nor go back to the model.
            self.answer.tool_calls.clear();
            self.answer.native = None;
        }
        Ok((self.answer, stop))
    }
}

/// Streamed arguments. A call that takes none may send none.
pub(super) fn parse_arguments(text: &str) -> Value {
    if text.trim().is_empty() { json!({}) } else { serde_json::from_str(text).unwrap_or_else(|_| text.into()) }
}
