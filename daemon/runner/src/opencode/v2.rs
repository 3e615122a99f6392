//! What OpenCode 2 sends.

use std::collections::HashMap;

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
pub(super) struct Data<T> {
    pub data: T,
}

#[derive(Deserialize)]
pub(super) struct Paged<T> {
    data: Vec<T>,
    #[serde(default)]
    cursor: Cursor,
}

#[derive(Default, Deserialize)]
struct Cursor {
    next: Option<String>,
}

impl<T> Paged<T> {
    /// The last page has a cursor too.
    pub fn into_page<U: From<T>>(self, size: usize) -> (Vec<U>, Option<String>) {
        let next = self.cursor.next.filter(|_| self.data.len() >= size);
        (self.data.into_iter().map(Into::into).collect(), next)
    }
}

#[derive(Deserialize)]
pub(super) struct Session {
    pub id: String,
    title: Option<String>,
    location: Location,
    #[serde(rename = "parentID")]
    parent: Option<String>,
    time: Time,
}

#[derive(Deserialize)]
struct Location {
    directory: String,
}

impl From<Session> for history::Session {
    fn from(Session { id, title, location, parent, time: at }: Session) -> Self {
        Self {
            id,
            title: title.unwrap_or_default(),
            directory: location.directory,
            parent,
            created: time(at.created),
            updated: time(at.updated),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    id: String,
    r#type: String,
    time: Time,
    text: String,
    model: Model,
    content: Vec<Content>,
    finish: Option<String>,
    tokens: Tokens,
    cost: f64,
    outcome: String,
    error: Option<Failure>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Model {
    id: String,
    #[serde(rename = "providerID")]
    provider: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    r#type: String,
    message: String,
}

impl From<Failure> for Ending {
    fn from(Failure { r#type, message }: Failure) -> Self {
        if r#type == "aborted" { Self::CANCELLED } else { Self::new(Reason::Failed, format!("{message:.600}")) }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Content {
    r#type: String,
    text: String,
    id: String,
    name: String,
    state: State,
    time: Time,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    status: String,
    input: Value,
    content: Vec<Value>,
    error: Failure,
}

impl From<Content> for history::Part {
    fn from(Content { r#type, text, id, name, state, time: at }: Content) -> Self {
        match r#type.as_str() {
            "text" => Self::Text(text),
            "reasoning" => Self::Reasoning(text),
            "tool" if state.status != "streaming" => {
                let output = match state.status.as_str() {
                    "completed" => Some(Ok(roost_proto::text_of_result(&json!({"content": state.content})))),
                    "error" => Some(Err(state.error.message)),
                    _ => None,
                };
                let outcome = output.map(|output| (output, time(at.completed.unwrap_or(at.created))));
                Self::Call { call: ToolCall { id, name, arguments: state.input }, began: time(at.created), outcome }
            }
            _ => Self::Other,
        }
    }
}

impl From<Message> for history::Message {
    fn from(message: Message) -> Self {
        let Message { id, r#type, time: at, text, model, content, finish, tokens, cost, outcome, error } = message;
        let model = format!("{}/{}", model.provider, model.id);
        let body = match (r#type.as_str(), outcome.as_str()) {
            ("user", _) => Body::User(text),
            ("assistant", _) => Body::Step(Box::new(Step {
                parts: content.into_iter().map(Into::into).collect(),
                is_written: at.streamed.or(at.completed).is_some(),
                ended: at.completed.map(time),
                usage: tokens.into(),
                usd: cost,
                ending: error.map(Into::into).or(ending_of(finish.as_deref(), &model)),
                model,
            })),
            ("idle", "interrupted") => Body::End(Ending::CANCELLED),
            ("idle", "failed") => {
                Body::End(error.unwrap_or(Failure { message: "OpenCode failed".into(), ..Failure::default() }).into())
            }
            ("idle", _) => Body::End(Ending::COMPLETED),
            _ => Body::Other,
        };
        Self { id, created: time(at.created), body }
    }
}

#[derive(Deserialize)]
pub(super) struct Permission {
    id: String,
    #[serde(rename = "sessionID")]
    session: String,
    action: String,
    #[serde(default)]
    resources: Vec<String>,
    #[serde(default)]
    metadata: serde_json::Map<String, Value>,
    #[serde(default)]
    source: Value,
}

impl From<Permission> for Request {
    fn from(Permission { id, session, action, resources, mut metadata, source }: Permission) -> Self {
        metadata.insert("resources".into(), resources.clone().into());
        let wish = Wish::Permission { action, subjects: resources, details: metadata.into() };
        Self { id, session, call: source["id"].as_str().unwrap_or_default().into(), wish }
    }
}

#[derive(Deserialize)]
pub(super) struct Form {
    id: String,
    #[serde(rename = "sessionID")]
    session: String,
    #[serde(default)]
    metadata: Value,
    fields: Vec<FormField>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FormField {
    key: String,
    title: String,
    description: Option<String>,
    r#type: String,
    options: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    label: String,
    value: String,
}

impl From<Form> for Request {
    fn from(Form { id, session, metadata, fields }: Form) -> Self {
        let field = |FormField { key, title, description, r#type, options }| Field {
            key,
            text: description.unwrap_or(title),
            options: options.into_iter().map(|Choice { label, value }| (label, value)).collect(),
            takes_several: r#type == "multiselect",
            takes_json: matches!(r#type.as_str(), "boolean" | "number" | "integer"),
        };
        let call = metadata["tool"]["id"].as_str().unwrap_or_default().into();
        Self { id, session, call, wish: Wish::Questions(fields.into_iter().map(field).collect()) }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    created: f64,
    data: Facts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    #[serde(rename = "sessionID")]
    session: String,
    #[serde(rename = "assistantMessageID", alias = "inboxID")]
    message: String,
    delta: String,
    text: String,
    finish: String,
    error: Failure,
    model: Model,
    started: Option<f64>,
    tokens: Tokens,
    cost: f64,
}

/// By session: the user's message that is being answered, and the step under way unless it has made a call.
#[derive(Default)]
pub(super) struct Decoder(HashMap<String, (String, Option<Message>)>);

impl Decoder {
    pub fn read(&mut self, data: &str) -> Option<News> {
        let Event { r#type, created, data } = serde_json::from_str(data).ok()?;
        let Facts { session, message, delta, text, finish, error, model, started, tokens, cost } = data;
        let mut unknown = (String::new(), None);
        let (asked, step) = self.0.get_mut(&session).unwrap_or(&mut unknown);
        let signal = match r#type.as_str() {
            "server.connected" => return Some(News::Connected),
            "permission.asked" | "permission.replied" | "form.created" | "form.replied" | "form.cancelled" => {
                return Some(News::Requests);
            }
            "session.inbox.delivered" => {
                self.0.insert(session.clone(), (message.clone(), None));
                return Some(News::Said { session, message });
            }
            "session.step.started" => {
                let time = Time { created: started.unwrap_or(created), ..Time::default() };
                *step = Some(Message {
                    id: message.clone(),
                    r#type: "assistant".into(),
                    time,
                    model,
                    ..Message::default()
                });
                Signal::Opened(message)
            }
            "session.text.delta" => Signal::Delta { message, text: delta, is_reasoning: false },
            "session.reasoning.delta" => Signal::Delta { message, text: delta, is_reasoning: true },
            "session.text.ended" | "session.reasoning.ended" => {
                let content = Content { r#type: r#type.split('.').nth(1)?.into(), text, ..Content::default() };
                step.as_mut().filter(|step| step.id == message)?.content.push(content);
                return None;
            }
            "session.step.streamed" => Signal::Written,
            "session.tool.called" | "session.tool.success" | "session.tool.failed" => {
                *step = None;
                Signal::Changed
            }
            "session.step.ended" => match step.take().filter(|step| step.id == message && finish == "stop") {
                Some(step) => {
                    let time = Time { completed: Some(created), ..step.time };
                    let step = Box::new(Message { time, finish: Some(finish), tokens, cost, ..step }.into());
                    Signal::Answered(Answered { asked: asked.clone(), step })
                }
                None => Signal::Changed,
            },
            "session.retry.scheduled" => Signal::Retrying(error.message),
            "session.execution.failed" => Signal::Failed(error.into()),
            "session.execution.succeeded" | "session.execution.interrupted" | "session.deleted" => Signal::Idle,
            _ => return None,
        };
        if matches!(signal, Signal::Failed(_) | Signal::Idle) {
            self.0.remove(&session);
        }
        Some(News::Of(session, signal))
    }
}
