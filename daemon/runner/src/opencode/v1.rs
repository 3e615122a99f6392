//! What OpenCode 1 sends.

use std::collections::{HashMap, HashSet};

use roost_model::ToolCall;
use roost_runtime::sessions::{Ending, Reason};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    asking::{Field, Request, Wish},
    events::{Answered, News, Signal},
    history::{self, Body, Step, Time, Tokens, ending_of, time},
};

#[derive(Deserialize)]
pub(super) struct Session {
    pub id: String,
    #[serde(default)]
    title: String,
    directory: String,
    #[serde(rename = "parentID")]
    parent: Option<String>,
    time: Time,
}

impl From<Session> for history::Session {
    fn from(Session { id, title, directory, parent, time: at }: Session) -> Self {
        Self { id, title, directory, parent, created: time(at.created), updated: time(at.updated) }
    }
}

#[derive(Deserialize)]
pub(super) struct Message {
    info: Info,
    parts: Vec<Part>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    id: String,
    role: String,
    #[serde(rename = "parentID")]
    parent: String,
    time: Time,
    #[serde(rename = "providerID")]
    provider: String,
    #[serde(rename = "modelID")]
    model: String,
    tokens: Tokens,
    cost: f64,
    finish: Option<String>,
    error: Option<Failure>,
    /// `true` for the answer that compacts the session.
    summary: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    name: String,
    data: Value,
}

impl From<Failure> for Ending {
    fn from(Failure { name, data }: Failure) -> Self {
        match name.as_str() {
            "MessageAbortedError" => Self::CANCELLED,
            _ => Self::new(
                Reason::Failed,
                format!("{:.600}", data["message"].as_str().and_then(|why| why.lines().next()).unwrap_or(&name)),
            ),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    id: String,
    #[serde(rename = "messageID")]
    message: String,
    r#type: String,
    text: String,
    synthetic: bool,
    time: Time,
    #[serde(rename = "callID")]
    call: String,
    tool: String,
    state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    status: String,
    input: Value,
    output: String,
    error: String,
    time: Time,
}

impl Part {
    fn is_words(&self) -> bool {
        matches!(self.r#type.as_str(), "text" | "reasoning")
    }

    fn is_call(&self) -> bool {
        self.r#type == "tool" && self.state.status != "pending"
    }
}

impl From<Part> for history::Part {
    fn from(part: Part) -> Self {
        match part.r#type.as_str() {
            "text" => Self::Text(part.text),
            "reasoning" => Self::Reasoning(part.text),
            _ if part.is_call() => {
                let State { status, input, output, error, time: at } = part.state;
                let output = if status == "completed" { Ok(output) } else { Err(error) };
                let call = ToolCall { id: part.call, name: part.tool, arguments: input };
                Self::Call { call, began: time(at.created), outcome: at.completed.map(|ended| (output, time(ended))) }
            }
            _ => Self::Other,
        }
    }
}

impl From<Message> for history::Message {
    fn from(Message { info, mut parts }: Message) -> Self {
        let (model, ended) = (format!("{}/{}", info.provider, info.model), info.time.completed.map(time));
        // OpenCode writes messages in the user's name too, to compact a session and to go on after that.
        let typed: Vec<_> = parts
            .iter()
            .filter(|part| matches!(&*part.r#type, "text" | "file") && !part.synthetic)
            .map(|part| &*part.text)
            .collect();
        let body = match info.role.as_str() {
            "user" if !typed.is_empty() => Body::User(typed.join("\n").trim().into()),
            "assistant" => {
                parts.retain(|_| info.summary != true);
                let are_words_done =
                    parts.iter().filter(|part| part.is_words()).all(|part| part.time.completed.is_some());
                Body::Step(Box::new(Step {
                    is_written: ended.is_some() || are_words_done && parts.iter().any(Part::is_call),
                    parts: parts.into_iter().map(Into::into).collect(),
                    usage: info.tokens.into(),
                    usd: info.cost,
                    ending: info
                        .error
                        .map(Into::into)
                        .or(ending_of(info.finish.as_deref().filter(|_| info.summary != true), &model)),
                    model,
                    ended,
                }))
            }
            _ => Body::Other,
        };
        Self { id: info.id, created: time(info.time.created), body }
    }
}

impl From<Message> for Answered {
    fn from(message: Message) -> Self {
        Self { asked: message.info.parent.clone(), step: Box::new(message.into()) }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    #[serde(rename = "callID")]
    call: String,
}

#[derive(Deserialize)]
pub(super) struct Permission {
    id: String,
    #[serde(rename = "sessionID")]
    session: String,
    permission: String,
    #[serde(default)]
    patterns: Vec<String>,
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    tool: Source,
}

impl From<Permission> for Request {
    fn from(Permission { id, session, permission, patterns, metadata, tool }: Permission) -> Self {
        let details = Some(metadata).filter(|known| known.as_object().is_some_and(|fields| !fields.is_empty()));
        let details = details.unwrap_or_else(|| json!({ "patterns": patterns }));
        Self {
            id,
            session,
            call: tool.call,
            wish: Wish::Permission { action: permission, subjects: patterns, details },
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Questions {
    id: String,
    #[serde(rename = "sessionID")]
    session: String,
    questions: Vec<Question>,
    #[serde(default)]
    tool: Source,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Question {
    question: String,
    options: Vec<Choice>,
    multiple: bool,
}

#[derive(Deserialize)]
struct Choice {
    label: String,
}

impl From<Questions> for Request {
    fn from(Questions { id, session, questions, tool }: Questions) -> Self {
        let field = |Question { question, options, multiple }| {
            let options = options.into_iter().map(|Choice { label }| (label.clone(), label)).collect();
            Field { key: String::new(), text: question, options, takes_several: multiple, takes_json: false }
        };
        Self { id, session, call: tool.call, wish: Wish::Questions(questions.into_iter().map(field).collect()) }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    properties: Properties,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Properties {
    #[serde(rename = "sessionID")]
    session: String,
    #[serde(rename = "partID")]
    part_id: String,
    delta: String,
    info: Info,
    part: Part,
    status: Value,
    error: Failure,
}

#[derive(Default)]
pub(super) struct Decoder {
    /// The parts that are being written: each one's message, and whether it is reasoning.
    open_parts: HashMap<String, (String, bool)>,
    /// The user's messages that have no part yet.
    blank: HashSet<String>,
    /// The finished text of the steps that are under way, and have made no call.
    steps: HashMap<String, Vec<Part>>,
}

impl Decoder {
    pub fn read(&mut self, data: &str) -> Option<News> {
        let Event { r#type, properties: Properties { session, part_id, delta, info, part, status, error } } =
            serde_json::from_str(data).ok()?;
        let signal = match r#type.as_str() {
            "server.connected" => return Some(News::Connected),
            "permission.asked" | "permission.replied" | "question.asked" | "question.replied" | "question.rejected" => {
                return Some(News::Requests);
            }
            "message.updated" if info.role == "user" && info.summary.is_null() => {
                return self.blank.insert(info.id).then_some(News::Nothing);
            }
            "message.updated" if info.role == "assistant" && info.time.completed.is_none() && info.finish.is_none() => {
                self.steps.entry(info.id.clone()).or_default();
                Signal::Opened(info.id)
            }
            "message.updated" if info.role == "assistant" && info.time.completed.is_some() => {
                match (self.steps.remove(&info.id), info.finish.as_deref()) {
                    (Some(parts), Some("stop")) => Signal::Answered(Message { info, parts }.into()),
                    // It can be announced twice.
                    (None, Some("stop")) => return None,
                    _ => Signal::Changed,
                }
            }
            // The end of the turn follows its last step at once.
            "message.updated" if info.role == "assistant" && info.finish.as_deref() != Some("stop") => Signal::Changed,
            "message.part.updated" if self.blank.remove(&part.message) => {
                return Some(News::Said { session, message: part.message });
            }
            "message.part.updated" if part.is_call() => {
                self.steps.remove(&part.message);
                Signal::Changed
            }
            "message.part.updated" if part.is_words() && part.time.completed.is_some() => {
                self.open_parts.remove(&part.id)?;
                if let Some(parts) = self.steps.get_mut(&part.message) {
                    parts.push(part);
                }
                Signal::Written
            }
            "message.part.updated" if part.is_words() && part.time.created > 0.0 => {
                return self
                    .open_parts
                    .insert(part.id, (part.message, part.r#type == "reasoning"))
                    .map(|_| News::Nothing);
            }
            "message.part.delta" => {
                let (message, is_reasoning) = self.open_parts.get(&part_id)?.clone();
                Signal::Delta { message, text: delta, is_reasoning }
            }
            "session.status" if status["type"] == "retry" => Signal::Retrying(status["message"].as_str()?.into()),
            "session.error" => Signal::Failed(error.into()),
            "session.idle" | "session.deleted" => Signal::Idle,
            _ => return None,
        };
        Some(News::Of(session, signal))
    }
}
