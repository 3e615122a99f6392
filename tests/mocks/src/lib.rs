//! Servers that reject what the real ones reject: a model on all four protocols, and an [`Upstream`] of tools.

mod anthropic;
mod background;
mod chat;
mod gemini;
mod git;
mod reply;
mod responses;
mod server;
mod upstream;

use std::{collections::VecDeque, net::TcpListener, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use crate::background::Background;
pub use crate::{
    git::{GIT_TOKEN, Repository},
    reply::{End, Fault, Gate, Reply},
    upstream::{APP_TOKEN, BOT, BOT_TOKEN, Received, Revision, TokenReply, Upstream, embedding},
};

/// The one key that the server takes.
pub const KEY: &str = "mock-key-0123456789";

/// What every reply says that it used, in each protocol's own way of counting.
pub const FRESH_INPUT: u64 = 30;
pub const CACHED_INPUT: u64 = 70;
pub const OUTPUT: u64 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Anthropic,
    Gemini,
    Responses,
    Chat,
}

impl Protocol {
    pub const ALL: [Self; 4] = [Self::Anthropic, Self::Gemini, Self::Responses, Self::Chat];
}

/// A request that was accepted, in the same terms for every protocol.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub model: String,
    pub system: String,
    pub tools: Vec<String>,
    pub parts: Vec<Part>,
    pub body: Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    User(String),
    /// Its media type.
    Image(String),
    /// Reasoning that came back with a good signature.
    Thought,
    Said(String),
    Call(String),
    Result(String),
}

impl Seen {
    pub fn last_user_text(&self) -> &str {
        let mut texts = self
            .parts
            .iter()
            .rev()
            .filter_map(|part| if let Part::User(text) = part { Some(text.as_str()) } else { None });
        texts.next().unwrap_or_default()
    }

    fn size(&self) -> usize {
        let size = |part: &Part| {
            if let Part::User(text) | Part::Said(text) | Part::Result(text) = part { text.len() } else { 0 }
        };
        self.parts.iter().map(size).sum()
    }
}

#[derive(Default)]
struct State {
    script: VecDeque<Reply>,
    seen: Vec<Seen>,
    rejections: Vec<String>,
    answered: usize,
    context_bytes: Option<usize>,
    /// For benchmarks: any key will do, and requests are neither checked nor kept.
    is_instant: bool,
}

pub struct MockModel {
    pub port: u16,
    state: Arc<Mutex<State>>,
    _server: Background,
}

impl MockModel {
    /// When its script is empty it answers `echo: ` and the user's last message.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let (port, state) = (listener.local_addr().expect("an address").port(), Arc::<Mutex<State>>::default());
        Self { port, _server: Background::run(server::run(listener, state.clone())), state }
    }

    /// Answers every Chat Completions request with `pong`, as fast as it can.
    pub fn instant() -> Self {
        let model = Self::start();
        model.state.lock().is_instant = true;
        model
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        self.state.lock().script.extend(replies);
    }

    /// Refuses conversations with more text than this.
    pub fn limit_context(&self, bytes: usize) {
        self.state.lock().context_bytes = Some(bytes);
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.lock().seen.clone()
    }

    /// Drops the requests that it has seen.
    pub fn forget(&self) {
        self.state.lock().seen.clear();
    }

    pub fn last(&self) -> Seen {
        self.state.lock().seen.last().cloned().expect("the model was called")
    }

    pub fn answered(&self) -> usize {
        self.state.lock().answered
    }

    /// Why requests were refused as malformed.
    pub fn rejections(&self) -> Vec<String> {
        self.state.lock().rejections.clone()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn is_identifier(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn image_of_url(url: &Value) -> Part {
    Part::Image(text(url).trim_start_matches("data:").split(';').next().unwrap_or_default().into())
}

/// Text in two fragments, as arguments are streamed.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}
