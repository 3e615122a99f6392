//! Anthropic's Messages API.

use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};

use crate::{
    CACHED_INPUT, End, FRESH_INPUT, OUTPUT, Part, Reply, Seen, halves, is_identifier, list, require,
    server::{Events, Refusal, Service},
    text,
};

const THOUGHT: &str = "Let me think.";

pub(crate) struct Anthropic;

/// Binds a thinking block to the system prompt, the tools and the first `count` messages.
fn signature(request: &Value, count: usize) -> String {
    let blocks = list(&request["messages"])[..count].iter().flat_map(|message| list(&message["content"]));
    let mut hasher = crc32fast::Hasher::new();
    for mut block in list(&request["system"]).iter().chain(list(&request["tools"])).chain(blocks).cloned() {
        block.as_object_mut().map(|block| block.shift_remove("cache_control"));
        hasher.update(block.to_string().as_bytes());
    }
    format!("sig{}", hasher.finalize())
}

fn ids<'a>(message: Option<&'a Value>, kind: &str, field: &str) -> Vec<&'a str> {
    let blocks = message.map_or(&[][..], |message| list(&message["content"]));
    blocks.iter().filter(|block| block["type"] == kind).map(|block| text(&block[field])).collect()
}

impl Service for Anthropic {
    fn key_header(&self) -> &'static str {
        "x-api-key"
    }

    fn read(&self, _: &Uri, headers: &HeaderMap, body: &Value) -> Result<Seen, String> {
        require(headers.contains_key("anthropic-version"), "anthropic-version: header is required")?;
        require(body["max_tokens"].is_u64(), "max_tokens: Field required")?;
        require(
            body.to_string().matches("\"cache_control\"").count() <= 4,
            "A maximum of 4 blocks with cache_control may be provided",
        )?;
        let tools: Vec<String> = list(&body["tools"]).iter().map(|tool| text(&tool["name"]).into()).collect();
        require(tools.iter().all(|name| is_identifier(name)), "tools.name: String should match pattern")?;
        let messages = list(&body["messages"]);
        require(
            messages.last().is_some_and(|last| last["role"] == "user"),
            "The conversation must end with a user message",
        )?;

        let mut parts = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            let (blocks, uses) =
                (list(&message["content"]), ids(index.checked_sub(1).map(|index| &messages[index]), "tool_use", "id"));
            require(!blocks.is_empty(), "all messages must have non-empty content")?;
            require(uses.iter().all(|id| is_identifier(id)), "tool_use.id: String should match pattern")?;
            let results_lead = blocks.iter().take(uses.len()).all(|block| block["type"] == "tool_result");
            require(
                results_lead && uses == ids(Some(message), "tool_result", "tool_use_id"),
                "`tool_use` ids were found without `tool_result` blocks immediately after",
            )?;
            for block in blocks {
                parts.push(match text(&block["type"]) {
                    "text" if text(&block["text"]).trim().is_empty() => {
                        return Err("text content blocks must contain non-whitespace text".into());
                    }
                    "text" if message["role"] == "user" => Part::User(text(&block["text"]).into()),
                    "text" => Part::Said(text(&block["text"]).into()),
                    "image" => Part::Image(text(&block["source"]["media_type"]).into()),
                    "thinking" if block["signature"] == signature(body, index) && block["thinking"] == THOUGHT => {
                        Part::Thought
                    }
                    "thinking" => {
                        return Err(
                            "Invalid `signature` in `thinking` block. The block is bound to a different conversation"
                                .into(),
                        );
                    }
                    "tool_use" if block["input"].is_object() => Part::Call(text(&block["name"]).into()),
                    "tool_result" => Part::Result(text(&block["content"]).into()),
                    _ => return Err(format!("unexpected block {block}")),
                });
            }
        }
        Ok(Seen {
            model: text(&body["model"]).into(),
            system: text(&body["system"][0]["text"]).into(),
            tools,
            parts,
            ..Seen::default()
        })
    }

    fn answer(&self, request: &Value, reply: &Reply, number: usize) -> Events {
        let start =
            |index: usize, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
        let delta = |index: usize, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
        let stop = |index: usize| json!({"type": "content_block_stop", "index": index});
        let usage = |usage: Value| if reply.hides_usage { Value::Null } else { usage };
        let counts = json!({"input_tokens": FRESH_INPUT, "cache_read_input_tokens": CACHED_INPUT, "output_tokens": 1});
        let opening = vec![
            json!({"type": "message_start", "message": {"role": "assistant", "usage": usage(counts)}}),
            json!({"type": "ping"}),
        ];
        let (mut events, mut index) = (Events { opening, ..Events::default() }, 0);
        if reply.thinks {
            events.opening.extend([
                start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
                delta(0, json!({"type": "thinking_delta", "thinking": THOUGHT})),
                delta(0, json!({"type": "signature_delta", "signature": signature(request, list(&request["messages"]).len())})),
                stop(0),
            ]);
            index += 1;
        }
        if !reply.pieces.is_empty() {
            events.opening.push(start(index, json!({"type": "text", "text": ""})));
            events
                .text
                .extend(reply.pieces.iter().map(|piece| delta(index, json!({"type": "text_delta", "text": piece}))));
            events.rest.push(stop(index));
            index += 1;
        }
        for (index, (name, arguments)) in (index..).zip(&reply.calls) {
            events.rest.push(start(
                index,
                json!({"type": "tool_use", "id": format!("toolu_{number}_{index}"), "name": name, "input": {}}),
            ));
            events.rest.extend(
                halves(arguments).map(|half| delta(index, json!({"type": "input_json_delta", "partial_json": half}))),
            );
            events.rest.push(stop(index));
        }
        let reason = if reply.end == End::OutputLimit {
            "max_tokens"
        } else if reply.calls.is_empty() {
            "end_turn"
        } else {
            "tool_use"
        };
        events.closing = vec![
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage(json!({"output_tokens": OUTPUT}))}),
            json!({"type": "message_stop"}),
        ];
        events
    }

    fn refuse(&self, refusal: &Refusal) -> (u16, Value) {
        let (status, kind, message) = match refusal {
            Refusal::Key(_) => (401, "authentication_error", "invalid x-api-key".into()),
            Refusal::Invalid(why) => (400, "invalid_request_error", why.to_string()),
            Refusal::TooLong { size, limit } => {
                (400, "invalid_request_error", format!("prompt is too long: {size} tokens > {limit} maximum"))
            }
            Refusal::Overloaded => (529, "overloaded_error", "Overloaded".into()),
            Refusal::RateLimited { .. } => (429, "rate_limit_error", "Rate limit exceeded".into()),
            Refusal::OutOfQuota => (400, "invalid_request_error", "Your credit balance is too low".into()),
        };
        (status, json!({"type": "error", "error": {"type": kind, "message": message}}))
    }
}
