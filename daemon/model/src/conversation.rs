//! A conversation in terms that every provider can be told.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use crate::Encoding;

pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub earlier: Option<&'a dyn Earlier>,
    /// Those after the earlier ones.
    pub messages: &'a [Message<'a>],
    /// Requests with the same key share a prefix, which helps providers to find their cache.
    pub cache_key: &'a str,
}

/// The messages of a conversation up to a seam: a place after an answer that made no call, and before the user's words.
/// They are encoded once, and not for each request.
pub trait Earlier: Sync {
    /// A number for the seam, which is higher for a later one.
    fn seam(&self) -> usize;

    /// Those after a former seam, unless what came before that has been replaced. With 0, all of them.
    fn since(&self, seam: usize) -> Option<Vec<Message<'_>>>;

    fn encoding(&self) -> &Encoding;
}

impl<'a> Request<'a> {
    pub fn earlier_messages(&self) -> Vec<Message<'a>> {
        self.earlier.and_then(|earlier| earlier.since(0)).unwrap_or_default()
    }

    /// About how long its text is, in bytes.
    pub fn size(&self) -> usize {
        let of_message = |message: &Message| match message {
            Message::User { text, .. } => text.len(),
            Message::Assistant { answer, outputs } => {
                answer.size() + outputs.iter().map(|output| output.text.len()).sum::<usize>()
            }
        };
        let tools = self.tools.iter().map(|tool| tool.description.len() + tool.parameters.get().len());
        let earlier = self.earlier_messages();
        self.system.len() + tools.chain(earlier.iter().chain(self.messages).map(of_message)).sum::<usize>()
    }
}

#[derive(Clone)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// It goes out with every call, so it is kept encoded.
    pub parameters: Box<RawValue>,
}

impl ToolSpec {
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: &Value) -> Self {
        let parameters = to_raw_value(parameters).expect("its keys are strings");
        Self { name: name.into(), description: description.into(), parameters }
    }
}

pub enum Message<'a> {
    User {
        text: Cow<'a, str>,
        images: &'a [Image],
    },
    /// `outputs` has one entry for each of the answer's calls, in their order.
    Assistant {
        answer: &'a Answer,
        outputs: Vec<ToolOutput>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

pub struct ToolOutput {
    pub ok: bool,
    pub text: String,
}

/// What a model said in one call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// As `provider/model`.
    pub model: String,
    /// `None` when the provider did not say.
    pub usage: Option<Usage>,
    /// Identifies the protocol, endpoint and model.
    pub(crate) origin: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) native: Option<Native>,
}

/// An answer as its provider sent it, kept when the neutral fields cannot reproduce it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Native {
    pub blocks: Vec<Value>,
    /// A checksum of what came before, for providers that bind reasoning to it.
    pub prefix: u32,
}

impl Answer {
    /// The part of an answer that arrived before it broke off.
    pub fn partial(text: String, reasoning: String, model: String) -> Self {
        Self { text, reasoning, model, ..Self::default() }
    }

    /// What the runtime says or calls in a model's place.
    pub fn of_no_model(text: String, tool_calls: Vec<ToolCall>) -> Self {
        Self { text, tool_calls, usage: Some(Usage::default()), ..Self::default() }
    }

    /// With other text, and nothing left that holds the first.
    pub fn reworded(self, text: String, keeps_calls: bool) -> Self {
        let tool_calls = if keeps_calls { self.tool_calls } else { Vec::new() };
        Self { text, tool_calls, model: self.model, usage: self.usage, ..Self::default() }
    }

    /// About how long it is, in bytes.
    pub fn size(&self) -> usize {
        self.text.len()
            + self.reasoning.len()
            + self.tool_calls.iter().map(|call| call.arguments.to_string().len()).sum::<usize>()
    }

    /// Without what only its provider can read.
    pub fn neutral(self) -> Self {
        Self { origin: 0, native: None, ..self }
    }

    /// Providers reject a message with nothing in it.
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty() && self.tool_calls.is_empty()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique within its answer.
    pub id: String,
    pub name: String,
    /// An object, or the text that the model sent if that was not JSON.
    pub arguments: Value,
}

/// Disjoint counters: cached input is not part of `input`, and `output` includes reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl Usage {
    /// All input, cached or not.
    pub fn prompt(self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    pub fn total(self) -> u64 {
        self.prompt().saturating_add(self.output)
    }

    /// A sum is unknown if either part is.
    pub fn sum(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        Some(a? + b?)
    }

    /// For providers whose input count includes the cached tokens.
    pub(crate) fn from_inclusive(prompt: u64, cache_read: u64, cache_write: u64, output: u64) -> Self {
        Self { input: prompt.saturating_sub(cache_read).saturating_sub(cache_write), cache_read, cache_write, output }
    }
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            input: self.input.saturating_add(more.input),
            cache_read: self.cache_read.saturating_add(more.cache_read),
            cache_write: self.cache_write.saturating_add(more.cache_write),
            output: self.output.saturating_add(more.output),
        }
    }
}

/// Why a model stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Done,
    OutputLimit,
    /// The provider's own word for it, such as `refusal` or `SAFETY`.
    Refused(String),
}

/// Hears how a call is going.
pub trait Progress: Send + Sync {
    fn delta(&self, text: &str, reasoning: &str);

    /// An attempt failed after its provider had streamed this many pieces, which it may bill.
    fn broke_off(&self, _model: &crate::Model, _pieces: usize) {}

    /// An attempt failed before it gave any answer text, and another follows. Its reasoning no longer counts.
    fn starting_over(&self, why: String) -> impl Future<Output = ()> + Send;
}
