//! Anthropic's Messages API.
//!
//! A thinking block's signature covers the system prompt, the tools and every earlier message. So each answer
//! keeps a checksum of those, and its thinking goes back only while the checksum still matches. After a reload
//! or a compaction the older thinking is left out, which the API allows, where sending it would be an error.

use std::{collections::BTreeMap, ops::ControlFlow};

use crc32fast::Hasher;
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Call, Decoder, Draft, append, arguments,
    draft::parse_arguments,
    encoding::Place,
    json::{Json, Turns, object},
    parse, text_of,
};
use crate::{Error, Message, Stop, Usage};

/// The API requires a limit, and every current model accepts this one.
const MAX_TOKENS: u32 = 32_000;

pub(super) fn prepare(client: &Client, call: &Call) -> (RequestBuilder, Box<dyn Decoder>) {
    let request = call.request;
    let tools = Json::from(Json::unless_empty(request.tools.iter().map(|tool| {
        object! { "name": &tool.name, "description": &tool.description, "input_schema": &*tool.parameters }
    })));
    let mut bytes = request.system.as_bytes().to_vec();
    tools.write_to(&mut bytes);
    let (mut turns, prefix) = call.list(crc32fast::hash(&bytes), messages);

    // One cache breakpoint for what all sessions share, and one for this conversation so far.
    let mut system = text_block(request.system);
    for last in system.iter_mut().chain(turns.last_mut().and_then(Json::last_part)) {
        last.add("cache_control", object! { "type": "ephemeral" });
    }
    let body = object! {
        "model": &call.model.name,
        "max_tokens": MAX_TOKENS,
        "stream": true,
        "system": Json::unless_empty(system),
        "tools": tools,
        "messages": turns,
    };
    let request = call.post(client, call.url(Some("v1"), &["messages"]), "x-api-key", "", &body);
    (request.header("anthropic-version", "2023-06-01"), Box::new(Events { prefix, ..Events::default() }))
}

fn messages<'a>(call: &Call, messages: &'a [Message], place: &mut Place) -> Vec<Json<'a>> {
    let (mut turns, mut bytes, prefix) = (Turns::default(), Vec::new(), &mut place.checksum);
    let mut push = |prefix: &mut Hasher, role: &'static str, blocks: Vec<Json<'a>>| {
        bytes.clear();
        for block in &blocks {
            bytes.extend(role.as_bytes());
            block.write_to(&mut bytes);
        }
        prefix.update(&bytes);
        turns.push(role, blocks);
    };
    for (message, position) in messages.iter().zip(place.position..) {
        match message {
            Message::User { text, images } => {
                let images = images.iter().map(|image| {
                    let source = object! { "type": "base64", "media_type": &image.media_type, "data": &image.base64 };
                    object! { "type": "image", "source": source }
                });
                push(prefix, "user", images.chain(text_block(text)).collect());
            }
            Message::Assistant { answer, outputs } => {
                let ids = call.call_ids(answer, position);
                let blocks = match call.native(answer).filter(|native| native.prefix == prefix.clone().finalize()) {
                    Some(native) => native.blocks.iter().map(Json::Kept).collect(),
                    None => {
                        let uses = answer.tool_calls.iter().zip(&ids).map(|(tool, id)| {
                            object! { "type": "tool_use", "id": id.clone(), "name": &tool.name, "input": arguments(tool) }
                        });
                        text_block(&answer.text).into_iter().chain(uses).collect()
                    }
                };
                push(prefix, "assistant", blocks);
                let results = outputs.iter().zip(ids).map(|(output, id)| {
                    object! { "type": "tool_result", "tool_use_id": id, "content": &output.text, "is_error": !output.ok }
                });
                push(prefix, "user", results.collect());
            }
        }
    }
    turns.into_list("content")
}

/// The API rejects a text block that is blank.
fn text_block(text: &str) -> Option<Json<'_>> {
    (!text.trim().is_empty()).then(|| object! { "type": "text", "text": text })
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    MessageStart {
        message: Counted,
    },
    ContentBlockStart {
        index: usize,
        content_block: serde_json::Map<String, Value>,
    },
    ContentBlockDelta {
        index: usize,
        delta: Delta,
    },
    MessageDelta {
        delta: Ending,
        usage: Option<Counts>,
    },
    MessageStop,
    Error,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
}

#[derive(Deserialize)]
struct Counted {
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Ending {
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Counts {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

#[derive(Default)]
struct Events {
    prefix: u32,
    /// Each block, with the JSON of its input so far.
    blocks: BTreeMap<usize, (Value, String)>,
    usage: Usage,
    stop_reason: Option<String>,
}

impl Counts {
    /// Counts are cumulative, so a later one replaces an earlier one.
    pub fn after(&self, earlier: Usage) -> Usage {
        Usage {
            input: self.input_tokens.unwrap_or(earlier.input),
            cache_read: self.cache_read_input_tokens.unwrap_or(earlier.cache_read),
            cache_write: self.cache_creation_input_tokens.unwrap_or(earlier.cache_write),
            output: self.output_tokens.unwrap_or(earlier.output),
        }
    }
}

impl Events {
    fn count(&mut self, counts: Option<Counts>, draft: &mut Draft) {
        let Some(counts) = counts else { return };
        self.usage = counts.after(self.usage);
        draft.usage(self.usage);
    }
}

impl Decoder for Events {
    fn read(&mut self, data: &str, draft: &mut Draft) -> Result<ControlFlow<()>, Error> {
        match parse(data)? {
            Event::MessageStart { message } => self.count(message.usage, draft),
            Event::ContentBlockStart { index, content_block } => {
                let block = Value::Object(content_block);
                draft.text(text_of(&block, "text"));
                draft.reasoning(text_of(&block, "thinking"));
                self.blocks.insert(index, (block, String::new()));
            }
            Event::ContentBlockDelta { index, delta } => {
                let (block, input) = self
                    .blocks
                    .get_mut(&index)
                    .ok_or_else(|| Error::transient("the stream adds to a block that it never began"))?;
                draft.text(delta.text.as_deref().unwrap_or_default());
                draft.reasoning(delta.thinking.as_deref().unwrap_or_default());
                input.extend(delta.partial_json);
                for (field, more) in
                    [("text", delta.text), ("thinking", delta.thinking), ("signature", delta.signature)]
                {
                    more.inspect(|more| append(block, field, more));
                }
            }
            Event::MessageDelta { delta, usage } => {
                self.stop_reason = delta.stop_reason.or(self.stop_reason.take());
                self.count(usage, draft);
            }
            Event::MessageStop => {
                draft.stop = Some(match self.stop_reason.as_deref() {
                    Some("max_tokens" | "model_context_window_exceeded") => Stop::OutputLimit,
                    Some(reason @ "refusal") => Stop::Refused(reason.into()),
                    _ => Stop::Done,
                });
                return Ok(ControlFlow::Break(()));
            }
            Event::Error => return Err(Error::from_event(data)),
            Event::Other => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn finish(self: Box<Self>, draft: &mut Draft) {
        let mut blocks = Vec::new();
        for (mut block, input) in self.blocks.into_values() {
            if block["type"] == "tool_use" {
                let arguments = if input.is_empty() && block["input"].is_object() {
                    block["input"].take()
                } else {
                    parse_arguments(&input)
                };
                block["input"] = if arguments.is_object() { arguments.clone() } else { json!({}) };
                draft.call(text_of(&block, "id"), text_of(&block, "name"), arguments);
            }
            if block["type"] != "text" || !text_of(&block, "text").trim().is_empty() {
                blocks.push(block);
            }
        }
        if blocks.iter().any(|block| block["type"] != "text" && block["type"] != "tool_use") {
            draft.native(blocks, self.prefix);
        }
    }
}
