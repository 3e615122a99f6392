//! The four wire protocols, and what they have in common.
//!
//! Each builds its request and decodes its events. Blocks that must go back exactly are kept as they came.

mod anthropic;
mod chat;
mod counts;
mod draft;
mod encoding;
mod gemini;
mod json;
mod responses;

use std::{borrow::Cow, ops::ControlFlow};

use reqwest::{Client, RequestBuilder, header::CONTENT_TYPE};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

pub(crate) use self::draft::Draft;
pub use self::encoding::Encoding;
use self::json::Json;
use crate::{Answer, Error, Image, Model, Request, ToolCall, conversation::Native};

const USUAL_BODY_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Protocol {
    Messages,
    Gemini,
    Responses,
    Chat,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Messages => "Messages API",
            Self::Gemini => "Gemini API",
            Self::Responses => "Responses API",
            Self::Chat => "Chat Completions",
        }
    }

    pub fn prepare(self, client: &Client, call: &Call) -> (RequestBuilder, Box<dyn Decoder>) {
        match self {
            Self::Messages => anthropic::prepare(client, call),
            Self::Gemini => gemini::prepare(client, call),
            Self::Responses => responses::prepare(client, call),
            Self::Chat => chat::prepare(client, call),
        }
    }
}

pub(crate) trait Decoder: Send {
    /// Takes the data of one event, and breaks after the last.
    fn read(&mut self, data: &str, draft: &mut Draft) -> Result<ControlFlow<()>, Error>;

    /// Hands over the calls and the native blocks.
    fn finish(self: Box<Self>, draft: &mut Draft);
}

/// A request to one model.
pub(crate) struct Call<'a> {
    pub model: &'a Model,
    pub request: &'a Request<'a>,
    pub origin: u32,
    pub replay_native: bool,
}

impl Call<'_> {
    /// The base URL, then `version` unless it ends in one, then `path`.
    fn url(&self, version: Option<&str>, path: &[&str]) -> Url {
        let mut url = self.model.base_url.clone();
        let has_version = url.path().rsplit('/').next().is_some_and(|last| last.starts_with("v1"));
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(version.filter(|_| !has_version)).extend(path);
        }
        url
    }

    /// A POST that carries the key, if there is one, in `header`.
    fn post(&self, client: &Client, url: Url, header: &str, prefix: &str, body: &Json) -> RequestBuilder {
        let mut bytes = Vec::with_capacity(USUAL_BODY_BYTES);
        body.write_to(&mut bytes);
        let request = client.post(url).header(CONTENT_TYPE, "application/json").body(bytes);
        match &self.model.key {
            Some(key) => request.header(header, format!("{prefix}{}", key.secret)),
            None => request,
        }
    }

    /// What this very model sent, if it is to go back.
    fn native<'a>(&self, answer: &'a Answer) -> Option<&'a Native> {
        answer.native.as_ref().filter(|_| self.replay_native && answer.origin == self.origin)
    }

    /// The ids of the calls of the message at `position`. Another provider's may be too long, repeat, or hold
    /// characters that this one rejects, so they are replaced.
    fn call_ids<'a>(&self, answer: &'a Answer, position: usize) -> Vec<Cow<'a, str>> {
        let id = |(index, call): (usize, &'a ToolCall)| match answer.origin == self.origin {
            true => Cow::from(&call.id),
            false => Cow::from(format!("c{position:05}{index:03}")),
        };
        answer.tool_calls.iter().enumerate().map(id).collect()
    }
}

/// A call's arguments as an object, even if the model sent something else and was told so.
fn arguments(call: &ToolCall) -> Json<'_> {
    if call.arguments.is_object() { Json::Kept(&call.arguments) } else { Json::Object(Vec::new()) }
}

fn arguments_as_text(call: &ToolCall) -> String {
    if call.arguments.is_object() { call.arguments.to_string() } else { "{}".into() }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

fn parse<T: DeserializeOwned>(data: &str) -> Result<T, Error> {
    serde_json::from_str(data)
        .map_err(|error| Error::transient(format!("an event of the stream is malformed: {error}")))
}

/// Adds to a string field of a block.
fn append(block: &mut Value, field: &str, more: &str) {
    let Some(block) = block.as_object_mut() else { return };
    match block.get_mut(field) {
        Some(Value::String(text)) => text.push_str(more),
        _ => drop(block.insert(field.to_owned(), more.into())),
    }
}

fn text_of<'a>(block: &'a Value, field: &str) -> &'a str {
    block[field].as_str().unwrap_or_default()
}
