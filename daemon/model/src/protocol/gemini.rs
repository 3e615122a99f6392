//! Google's `streamGenerateContent`.

use std::ops::ControlFlow;

use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Call, Decoder, Draft, append, arguments,
    encoding::Place,
    json::{Json, Turns, object},
    parse, text_of,
};
use crate::{Answer, Error, Message, Stop, Usage};

const SIGNATURE: &str = "thoughtSignature";

/// What Google documents in place of a signature for calls that another model made.
const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn prepare(client: &Client, call: &Call) -> (RequestBuilder, Box<dyn Decoder>) {
    let request = call.request;
    let declarations = Json::unless_empty(request.tools.iter().map(|tool| {
        object! { "name": &tool.name, "description": &tool.description, "parametersJsonSchema": &*tool.parameters }
    }));
    let body = object! {
        "systemInstruction": text_part(request.system).map(|part| object! { "parts": vec![part] }),
        "tools": declarations.map(|declarations| vec![object! { "functionDeclarations": declarations }]),
        "contents": call.list(0, contents).0,
    };
    let name = call.model.name.trim_start_matches("models/");
    let mut url = call.url(Some("v1beta"), &["models", &format!("{name}:streamGenerateContent")]);
    url.query_pairs_mut().append_pair("alt", "sse");
    (call.post(client, url, "x-goog-api-key", "", &body), Box::new(Events::default()))
}

fn contents<'a>(call: &Call, messages: &'a [Message], _: &mut Place) -> Vec<Json<'a>> {
    let mut contents = Turns::default();
    let mut follows_results = false;
    for message in messages {
        match message {
            Message::User { text, images } => {
                let images = images.iter().map(|image| {
                    object! { "inlineData": object! { "mimeType": &image.media_type, "data": &image.base64 } }
                });
                // The content that answers calls holds nothing else.
                if std::mem::take(&mut follows_results) {
                    contents.0.push(("user", Vec::new()));
                }
                contents.push("user", images.chain(text_part(text)).collect());
            }
            Message::Assistant { answer, outputs } => {
                let (parts, calls): (_, Vec<(Json, Json)>) = match call.native(answer) {
                    Some(native) => {
                        let calls = native.blocks.iter().filter_map(|part| part.get("functionCall"));
                        let named = calls.map(|call| (call.get("id").into(), call.get("name").into()));
                        (native.blocks.iter().map(Json::Kept).collect(), named.collect())
                    }
                    None => {
                        let named = answer.tool_calls.iter().map(|call| (Json::Absent, Json::from(&call.name)));
                        (neutral_parts(answer), named.collect())
                    }
                };
                let results = calls.into_iter().zip(outputs).map(|((id, name), output)| {
                    let outcome = if output.ok { "output" } else { "error" };
                    let response = object! { "id": id, "name": name, "response": object! { outcome: &output.text } };
                    object! { "functionResponse": response }
                });
                let results: Vec<_> = results.collect();
                follows_results = !results.is_empty();
                contents.push("model", parts);
                contents.push("user", results);
            }
        }
    }
    contents.into_list("parts")
}

fn neutral_parts(answer: &Answer) -> Vec<Json<'_>> {
    let calls = answer.tool_calls.iter().enumerate().map(|(index, call)| {
        let call = object! { "name": &call.name, "args": arguments(call) };
        object! { "functionCall": call, SIGNATURE: (index == 0).then_some(FOREIGN_SIGNATURE) }
    });
    text_part(&answer.text).into_iter().chain(calls).collect()
}

fn text_part(text: &str) -> Option<Json<'_>> {
    (!text.trim().is_empty()).then(|| object! { "text": text })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Chunk {
    candidates: Vec<Candidate>,
    usage_metadata: Option<Counts>,
    prompt_feedback: Feedback,
    error: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Candidate {
    content: Content,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Content {
    parts: Vec<Map<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Counts {
    prompt_token_count: u64,
    tool_use_prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

impl Counts {
    pub fn usage(&self) -> Usage {
        let prompt = self.prompt_token_count.saturating_add(self.tool_use_prompt_token_count);
        let output = self.candidates_token_count.saturating_add(self.thoughts_token_count);
        Usage::from_inclusive(prompt, self.cached_content_token_count, 0, output)
    }
}

#[derive(Default)]
struct Events {
    parts: Vec<Value>,
}

impl Events {
    /// Joins runs of plain text. A part with a signature stays exactly as it came.
    fn keep(&mut self, part: Value) {
        let is_plain = |part: &Value| part["text"].is_string() && part.get(SIGNATURE).is_none();
        match self.parts.last_mut() {
            _ if is_plain(&part) && text_of(&part, "text").is_empty() => {}
            Some(last) if is_plain(last) && is_plain(&part) && last["thought"] == part["thought"] => {
                append(last, "text", text_of(&part, "text"));
            }
            _ => self.parts.push(part),
        }
    }
}

impl Decoder for Events {
    fn read(&mut self, data: &str, draft: &mut Draft) -> Result<ControlFlow<()>, Error> {
        let chunk: Chunk = parse(data)?;
        if chunk.error.is_some() {
            return Err(Error::from_event(data));
        }
        chunk.usage_metadata.inspect(|counts| draft.usage(counts.usage()));
        let candidate = chunk.candidates.into_iter().next().unwrap_or_default();
        for part in candidate.content.parts.into_iter().map(Value::Object) {
            if let Some(call) = part.get("functionCall") {
                draft.call(text_of(call, "id"), text_of(call, "name"), call.get("args").cloned().unwrap_or(json!({})));
            } else if part["thought"] == true {
                draft.reasoning(text_of(&part, "text"));
            } else {
                draft.text(text_of(&part, "text"));
            }
            self.keep(part);
        }
        if let Some(reason) = candidate.finish_reason.or(chunk.prompt_feedback.block_reason) {
            draft.stop = Some(match reason.as_str() {
                "STOP" => Stop::Done,
                "MAX_TOKENS" | "CONTINUATION" => Stop::OutputLimit,
                "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" => {
                    return Err(Error::transient(format!("it stopped with {reason}")));
                }
                _ => Stop::Refused(reason),
            });
        }
        // There is no last event: the final counts may follow the finish reason.
        Ok(ControlFlow::Continue(()))
    }

    fn finish(self: Box<Self>, draft: &mut Draft) {
        if self.parts.iter().any(|part| part.get(SIGNATURE).or(part.get("functionCall")).is_some()) {
            draft.native(self.parts, 0);
        }
    }
}
