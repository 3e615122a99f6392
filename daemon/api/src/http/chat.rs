//! Sending a message, and its answer in the frames that Amodal's clients read.

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use axum::{
    Extension, Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{Stream, StreamExt, stream};
use roost_model::Usage;
use roost_proto::Timestamp;
use roost_runtime::{
    Input, Sent, Target,
    mounts::Mount,
    sessions::{Exchange, Kind, Options, Reason, Update},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Connection, Failure,
    request::{Body, Params, Scope},
};

#[derive(Deserialize)]
pub(super) struct Message {
    message: String,
    session_id: Option<String>,
    scope_id: Option<String>,
    agent: Option<String>,
    model: Option<Model>,
    images: Option<Vec<Image>>,
    context: Option<BTreeMap<String, String>>,
    max_session_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Model {
    provider: Option<String>,
    model: String,
}

#[derive(Deserialize)]
struct Image {
    data: String,
}

async fn accept(mount: &Arc<Mount>, scope: Scope, Body(body): Body<Message>) -> Result<Sent, Failure> {
    let body = body?;
    let scope = scope.under(body.scope_id);
    let target = match body.session_id {
        Some(id) => Target::Session(mount.sessions().get(&id, &mount.id, scope.named()).await?.id),
        None => Target::New { scope: mount.scope(scope.named())? },
    };
    let decode = |image: Image| {
        BASE64_STANDARD.decode(image.data).map_err(|_| Failure::invalid("an image's `data` is not base64"))
    };
    let images = body.images.into_iter().flatten().map(decode).collect::<Result<_, _>>()?;
    let (provider, model) = body.model.map_or((None, None), |model| (model.provider, Some(model.model)));
    let context = body.context.unwrap_or_default();
    let options = Options { agent: body.agent, model, provider, max_session_tokens: body.max_session_tokens, context };
    Ok(mount.send(target, Input { text: body.message, images, options }).await?)
}

pub(super) async fn send(
    State(mount): State<Arc<Mount>>,
    Params(scope): Params<Scope>,
    body: Body<Message>,
) -> Result<Response, Failure> {
    let Sent { seq, exchange } = accept(&mount, scope, body).await?;
    Ok((StatusCode::ACCEPTED, Json(json!({"session_id": exchange.session_id(), "seq": seq}))).into_response())
}

pub(super) async fn stream(
    State(mount): State<Arc<Mount>>,
    Extension(connection): Extension<Connection>,
    Params(scope): Params<Scope>,
    body: Body<Message>,
) -> Result<Response, Failure> {
    #[derive(Serialize)]
    struct Stamped {
        #[serde(flatten)]
        frame: Frame,
        timestamp: Timestamp,
    }
    let frames = frames(accept(&mount, scope, body).await?.exchange);
    Ok(connection.events(frames.map(|frame| Stamped { frame, timestamp: jiff::Timestamp::now().into() })))
}

pub(super) async fn sync(
    State(mount): State<Arc<Mount>>,
    Params(scope): Params<Scope>,
    body: Body<Message>,
) -> Result<Response, Failure> {
    #[derive(Default, Serialize)]
    struct Reply {
        session_id: String,
        response: String,
        tool_calls: Vec<Call>,
        reason: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Value>,
    }
    #[derive(Serialize)]
    struct Call {
        tool_name: String,
        tool_id: String,
        status: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    }
    let mut reply = Reply::default();
    let mut frames = pin!(frames(accept(&mount, scope, body).await?.exchange));
    while let Some(frame) = frames.next().await {
        match frame {
            Frame::Init { session_id } => reply.session_id = session_id,
            Frame::TextDelta { content, .. } => reply.response += &content,
            Frame::ToolCallResult { tool_id, tool_name, status, error, .. } => {
                reply.tool_calls.push(Call { tool_name, tool_id, status, error })
            }
            Frame::Error { message } => reply.error = Some(json!({"code": "TURN_FAILED", "message": message})),
            Frame::Done { reason, .. } => reply.reason = reason,
            Frame::ReasoningDelta { .. } | Frame::ToolCallStart { .. } | Frame::ApprovalRequired { .. } => {}
        }
    }
    Ok((if reply.error.is_some() { StatusCode::BAD_GATEWAY } else { StatusCode::OK }, Json(reply)).into_response())
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Frame {
    Init {
        session_id: String,
    },
    /// Some clients read one field and some the other.
    TextDelta {
        content: String,
        text: String,
    },
    ReasoningDelta {
        content: String,
    },
    ToolCallStart {
        tool_id: String,
        tool_name: String,
        parameters: Value,
    },
    ToolCallResult {
        tool_id: String,
        tool_name: String,
        status: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        result: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
        duration_ms: u64,
    },
    ApprovalRequired {
        tool_id: String,
        approval_request_id: String,
        approval_url: String,
    },
    Error {
        message: String,
    },
    Done {
        reason: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        usage: Option<Tokens>,
    },
}

/// Here `input_tokens` includes the cached ones.
#[derive(Serialize)]
pub(super) struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
    cached_tokens: u64,
    total_tokens: u64,
}

impl From<Usage> for Tokens {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.prompt(),
            output_tokens: usage.output,
            cached_tokens: usage.cache_read,
            total_tokens: usage.total(),
        }
    }
}

fn frames(exchange: Exchange) -> impl Stream<Item = Frame> + Send {
    let init = Frame::Init { session_id: exchange.session_id().into() };
    let framer = Framer { usage: Some(Usage::default()), is_streaming: false, has_spoken: false, needs_break: false };
    let rest = stream::unfold((exchange, framer), |(mut exchange, mut framer)| async {
        let frames = match exchange.next().await? {
            Ok(update) => framer.frames(update),
            Err(error) => vec![
                Frame::Error { message: Failure::from(error).message },
                Frame::Done { reason: "error", usage: None },
            ],
        };
        Some((stream::iter(frames), (exchange, framer)))
    });
    stream::iter([init]).chain(rest.flatten())
}

struct Framer {
    usage: Option<Usage>,
    /// The current answer has come as deltas.
    is_streaming: bool,
    has_spoken: bool,
    /// Clients join all of a turn's text, so a blank line goes between its answers.
    needs_break: bool,
}

impl Framer {
    fn say(&mut self, text: &str, reasoning: &str) -> Vec<Frame> {
        let mut frames =
            Vec::from_iter((!reasoning.is_empty()).then(|| Frame::ReasoningDelta { content: reasoning.into() }));
        if !text.is_empty() {
            let text = [if self.needs_break { "\n\n" } else { "" }, text].concat();
            (self.has_spoken, self.needs_break) = (true, false);
            frames.push(Frame::TextDelta { content: text.clone(), text });
        }
        frames
    }

    fn frames(&mut self, update: Update) -> Vec<Frame> {
        let event = match update {
            Update::Event(event) => event,
            Update::CaughtUp { .. } => return Vec::new(),
            Update::Delta(delta) => {
                self.is_streaming = true;
                return self.say(&delta.text, &delta.reasoning);
            }
        };
        let mut frames = Vec::new();
        match &event.kind {
            Kind::Assistant { answer, .. } => {
                if !std::mem::take(&mut self.is_streaming) {
                    frames = self.say(&answer.text, &answer.reasoning);
                }
                (self.usage, self.needs_break) = (Usage::sum(self.usage, answer.usage), self.has_spoken);
                frames.extend(answer.tool_calls.iter().cloned().map(|call| Frame::ToolCallStart {
                    tool_id: call.id,
                    tool_name: call.name,
                    parameters: call.arguments,
                }));
            }
            Kind::ToolResult(result) => frames.push(Frame::ToolCallResult {
                tool_id: result.call_id.clone(),
                tool_name: result.name.clone(),
                status: if result.ok { "success" } else { "error" },
                result: result.ok.then(|| result.text()),
                error: (!result.ok).then(|| result.text()),
                duration_ms: result.duration_ms,
            }),
            Kind::ApprovalRequested { call_id, approval_id, url } => {
                frames.push(Frame::ApprovalRequired {
                    tool_id: call_id.clone(),
                    approval_request_id: approval_id.clone(),
                    approval_url: url.clone(),
                });
            }
            Kind::Notice { .. } => self.is_streaming = false,
            Kind::Compacted { usage, .. } => self.usage = Usage::sum(self.usage, *usage),
            Kind::TurnEnded(ending) => {
                let reason = match ending.reason {
                    Reason::Completed => "model_stop",
                    Reason::Cancelled => "user_abort",
                    Reason::MaxRounds => "max_turns",
                    Reason::BudgetExceeded => "budget_exceeded",
                    Reason::Interrupted | Reason::Failed | Reason::OutputLimit => "error",
                };
                frames
                    .extend(ending.error.clone().filter(|_| reason == "error").map(|message| Frame::Error { message }));
                frames.push(Frame::Done { reason, usage: self.usage.map(Tokens::from) });
            }
            Kind::User(_) | Kind::TurnStarted { .. } | Kind::Joined { .. } => {}
        }
        frames
    }
}
