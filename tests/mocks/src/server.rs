//! What all four protocols share: keys, the script, the context limit and the stream.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, State as Shared},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    End, Fault, KEY, Reply, Seen, State, anthropic::Anthropic, background::adopt, chat::Chat, gemini::Gemini,
    responses::Responses,
};

pub(crate) enum Refusal<'a> {
    Key(&'a str),
    Invalid(&'a str),
    TooLong { size: usize, limit: usize },
    Overloaded,
    RateLimited { seconds: f64 },
    OutOfQuota,
}

/// A stream's events.
#[derive(Default)]
pub(crate) struct Events {
    pub opening: Vec<Value>,
    /// One for each piece of text.
    pub text: Vec<Value>,
    pub rest: Vec<Value>,
    /// What tells that the answer is whole.
    pub closing: Vec<Value>,
}

pub(crate) trait Service: Sync {
    fn key_header(&self) -> &'static str;
    fn read(&self, uri: &Uri, headers: &HeaderMap, body: &Value) -> Result<Seen, String>;
    /// `number` counts the answers, and makes ids unique.
    fn answer(&self, request: &Value, reply: &Reply, number: usize) -> Events;
    fn refuse(&self, refusal: &Refusal) -> (u16, Value);
}

pub(crate) async fn run(listener: std::net::TcpListener, state: Arc<Mutex<State>>) {
    let router = Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(state);
    let listener = adopt(listener).tap_io(|stream| _ = stream.set_nodelay(true));
    let _ = axum::serve(listener, router).await;
}

async fn handle(Shared(state): Shared<Arc<Mutex<State>>>, uri: Uri, headers: HeaderMap, body: String) -> Response {
    let service: &dyn Service = match uri.path() {
        "/v1/messages" => &Anthropic,
        "/v1/responses" => &Responses,
        "/v1/chat/completions" => &Chat,
        path if path.ends_with(":streamGenerateContent") => &Gemini,
        _ => return (StatusCode::NOT_FOUND, "404 page not found").into_response(),
    };
    let mut state = state.lock();
    if state.is_instant {
        state.answered += 1;
        let request = serde_json::json!({"stream_options": {"include_usage": true}});
        return respond(service, &request, Reply::text("pong"), state.answered);
    }
    let key = headers
        .get(service.key_header())
        .and_then(|key| key.to_str().ok())
        .unwrap_or_default()
        .trim_start_matches("Bearer ");
    if key != KEY {
        return refuse(service, Refusal::Key(key));
    }
    let body: Value = serde_json::from_str(&body).unwrap_or_default();
    let seen = match service.read(&uri, &headers, &body) {
        Ok(seen) => Seen { body: body.clone(), ..seen },
        Err(why) => {
            state.rejections.push(why.clone());
            return refuse(service, Refusal::Invalid(&why));
        }
    };
    if let Some(limit) = state.context_bytes.filter(|limit| seen.size() > *limit) {
        return refuse(service, Refusal::TooLong { size: seen.size(), limit });
    }
    let reply =
        state.script.pop_front().unwrap_or_else(|| Reply::text(&format!("echo: {:.60}", seen.last_user_text())));
    state.seen.push(seen);
    state.answered += 1;
    match reply.fault {
        Some(Fault::Overloaded) => refuse(service, Refusal::Overloaded),
        Some(Fault::RateLimited { seconds }) => refuse(service, Refusal::RateLimited { seconds }),
        Some(Fault::OutOfQuota) => refuse(service, Refusal::OutOfQuota),
        Some(Fault::BadRequest(why)) => refuse(service, Refusal::Invalid(why)),
        None => respond(service, &body, reply, state.answered),
    }
}

fn refuse(service: &dyn Service, refusal: Refusal) -> Response {
    let (status, body) = service.refuse(&refusal);
    let hint = match refusal {
        // Gemini has its hint in the body.
        Refusal::RateLimited { seconds } if body["error"]["details"].is_null() => {
            Some([("retry-after", seconds.to_string())])
        }
        _ => None,
    };
    (StatusCode::from_u16(status).expect("a status"), hint, Json(body)).into_response()
}

fn respond(service: &dyn Service, request: &Value, reply: Reply, number: usize) -> Response {
    let Events { mut opening, mut text, mut rest, closing } = service.answer(request, &reply, number);
    match reply.end {
        End::Finished | End::OutputLimit => rest.extend(closing),
        End::Cut => {}
        End::Overloaded => rest = vec![service.refuse(&Refusal::Overloaded).1],
    }
    let frame = |event: Value| match (&event, event["type"].as_str()) {
        (Value::String(word), _) => format!("data: {word}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        (_, None) => format!("data: {event}\r\n\r\n"),
    };
    opening.extend(text.drain(..text.len().min(1)));
    let (before, after) = (opening.into_iter().map(frame), text.into_iter().chain(rest).map(frame));
    let body = match reply.gate {
        None => Body::from(before.chain(after).collect::<String>()),
        Some(gate) => {
            let later = stream::once(async move {
                gate.opened().await;
                stream::iter(after)
            });
            Body::from_stream(stream::iter(before).chain(later.flatten()).map(Ok::<_, Infallible>))
        }
    };
    ([("content-type", "text/event-stream")], body).into_response()
}
