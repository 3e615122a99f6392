//! OpenAI's Responses API.

use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};

use crate::{
    CACHED_INPUT, End, FRESH_INPUT, OUTPUT, Part, Reply, Seen,
    chat::Chat,
    image_of_url, is_identifier, list, require,
    server::{Events, Refusal, Service},
    text,
};

pub(crate) struct Responses;

fn sealed(id: &str) -> String {
    format!("whole-{id}")
}

impl Service for Responses {
    fn key_header(&self) -> &'static str {
        "authorization"
    }

    fn read(&self, _: &Uri, _: &HeaderMap, body: &Value) -> Result<Seen, String> {
        let tools: Vec<String> = list(&body["tools"]).iter().map(|tool| text(&tool["name"]).into()).collect();
        require(tools.iter().all(|name| is_identifier(name)), "Missing required parameter: 'tools[0].name'.")?;
        let (mut parts, mut open) = (Vec::new(), Vec::new());
        for item in list(&body["input"]) {
            match text(&item["type"]) {
                "message" => {
                    require(open.is_empty(), "No tool output found for function call.")?;
                    for part in list(&item["content"]) {
                        parts.push(match (text(&item["role"]), text(&part["type"])) {
                            ("user", "input_text") => Part::User(text(&part["text"]).into()),
                            ("user", "input_image") => image_of_url(&part["image_url"]),
                            ("assistant", "output_text") => Part::Said(text(&part["text"]).into()),
                            _ => return Err(format!("Invalid value: {}", part["type"])),
                        });
                    }
                }
                "reasoning" if item["encrypted_content"] == sealed(text(&item["id"])) => parts.push(Part::Thought),
                "reasoning" => return Err("Items are not persisted when `store` is set to false.".into()),
                "function_call" if is_identifier(text(&item["call_id"])) && item["arguments"].is_string() => {
                    open.push(&item["call_id"]);
                    parts.push(Part::Call(text(&item["name"]).into()));
                }
                "function_call_output" => {
                    require(open.contains(&&item["call_id"]), "No tool call found for function call output.")?;
                    open.retain(|id| **id != item["call_id"]);
                    parts.push(Part::Result(text(&item["output"]).into()));
                }
                _ => return Err(format!("unexpected item {item}")),
            }
        }
        require(open.is_empty(), "No tool output found for function call.")?;
        Ok(Seen {
            model: text(&body["model"]).into(),
            system: text(&body["instructions"]).into(),
            tools,
            parts,
            ..Seen::default()
        })
    }

    fn answer(&self, request: &Value, reply: &Reply, number: usize) -> Events {
        let done = |item: Value| json!({"type": "response.output_item.done", "item": item});
        let mut events =
            Events { opening: vec![json!({"type": "response.created", "response": {}})], ..Events::default() };
        if reply.thinks {
            let id = format!("rs_{number}");
            let content =
                list(&request["include"]).contains(&"reasoning.encrypted_content".into()).then(|| sealed(&id));
            events.opening.extend([
                json!({"type": "response.output_item.added", "item": {"type": "reasoning", "id": id, "encrypted_content": "partial"}}),
                json!({"type": "response.reasoning_summary_text.delta", "delta": "Let me think."}),
                done(json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": content})),
            ]);
        }
        events
            .text
            .extend(reply.pieces.iter().map(|piece| json!({"type": "response.output_text.delta", "delta": piece})));
        if !reply.pieces.is_empty() {
            let content = json!([{"type": "output_text", "text": reply.pieces.concat(), "annotations": []}]);
            events.rest.push(done(
                json!({"type": "message", "id": format!("msg_{number}"), "role": "assistant", "content": content}),
            ));
        }
        events.rest.extend(reply.calls.iter().enumerate().map(|(index, (name, arguments))| {
            done(json!({"type": "function_call", "call_id": format!("call_{number}_{index}"), "name": name, "arguments": arguments}))
        }));
        let counts = json!({"input_tokens": FRESH_INPUT + CACHED_INPUT, "input_tokens_details": {"cached_tokens": CACHED_INPUT}, "output_tokens": OUTPUT});
        let usage = (!reply.hides_usage).then_some(counts);
        events.closing.push(match reply.end {
            End::OutputLimit => json!({"type": "response.incomplete", "response": {"usage": usage, "incomplete_details": {"reason": "max_output_tokens"}}}),
            _ => json!({"type": "response.completed", "response": {"usage": usage}}),
        });
        events
    }

    fn refuse(&self, refusal: &Refusal) -> (u16, Value) {
        let (status, mut body) = Chat.refuse(refusal);
        body["type"] = "error".into();
        (status, body)
    }
}
