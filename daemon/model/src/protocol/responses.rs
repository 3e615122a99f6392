//! OpenAI's Responses API, with nothing stored on its side.

use std::ops::ControlFlow;

use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Call, Decoder, Draft, arguments_as_text,
    chat::Counts,
    data_url,
    draft::parse_arguments,
    encoding::Place,
    json::{Json, object},
    parse, text_of,
};
use crate::{Error, Message, Stop};

pub(super) fn prepare(client: &Client, call: &Call) -> (RequestBuilder, Box<dyn Decoder>) {
    let request = call.request;
    // Without `strict: false` the API makes every optional argument required.
    let tools = request.tools.iter().map(|tool| {
        object! {
            "type": "function", "name": &tool.name, "description": &tool.description, "parameters": &*tool.parameters,
            "strict": false,
        }
    });
    // Models that do not reason reject a request for encrypted reasoning.
    let reasons = !["gpt-3", "gpt-4", "chatgpt"].iter().any(|family| call.model.name.starts_with(family));
    let body = object! {
        "model": &call.model.name,
        "stream": true,
        "store": false,
        "include": reasons.then(|| vec![Json::from("reasoning.encrypted_content")]),
        "prompt_cache_key": request.cache_key,
        "instructions": request.system,
        "tools": Json::unless_empty(tools),
        "input": call.list(0, input).0,
    };
    (call.post(client, call.url(None, &["responses"]), "authorization", "Bearer ", &body), Box::new(Events::default()))
}

fn input<'a>(call: &Call, messages: &'a [Message], place: &mut Place) -> Vec<Json<'a>> {
    let mut items = Vec::new();
    for (message, position) in messages.iter().zip(place.position..) {
        match message {
            Message::User { text, images } => {
                let images = images
                    .iter()
                    .map(|image| object! { "type": "input_image", "image_url": data_url(image), "detail": "auto" });
                let text = (!text.is_empty()).then(|| object! { "type": "input_text", "text": &**text });
                items
                    .push(object! { "type": "message", "role": "user", "content": Vec::from_iter(images.chain(text)) });
            }
            Message::Assistant { answer, outputs } => {
                let ids = call.call_ids(answer, position);
                if let Some(native) = call.native(answer) {
                    items.extend(native.blocks.iter().map(Json::Kept));
                } else {
                    let content = vec![object! { "type": "output_text", "text": &answer.text }];
                    items.extend(
                        (!answer.text.is_empty())
                            .then(|| object! { "type": "message", "role": "assistant", "content": content }),
                    );
                    items.extend(answer.tool_calls.iter().zip(&ids).map(|(tool, id)| {
                        let arguments = arguments_as_text(tool);
                        object! { "type": "function_call", "call_id": id.clone(), "name": &tool.name, "arguments": arguments }
                    }));
                }
                let results = outputs.iter().zip(ids);
                items.extend(results.map(
                    |(output, id)| object! { "type": "function_call_output", "call_id": id, "output": &output.text },
                ));
            }
        }
    }
    items
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "response.output_text.delta", alias = "response.refusal.delta")]
    Text { delta: String },
    #[serde(rename = "response.reasoning_summary_text.delta", alias = "response.reasoning_text.delta")]
    Reasoning { delta: String },
    /// The copy of an item in `response.output_item.added` may be partial, so only this one counts.
    #[serde(rename = "response.output_item.done")]
    Item { item: Map<String, Value> },
    #[serde(rename = "response.completed")]
    Completed { response: Ending },
    #[serde(rename = "response.incomplete")]
    Incomplete { response: Ending },
    #[serde(rename = "response.failed", alias = "error")]
    Failed,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Ending {
    usage: Option<Counts>,
    incomplete_details: Option<Incomplete>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

#[derive(Default)]
struct Events {
    items: Vec<Value>,
}

impl Decoder for Events {
    fn read(&mut self, data: &str, draft: &mut Draft) -> Result<ControlFlow<()>, Error> {
        let mut end = |stop, usage: Option<Counts>| {
            usage.inspect(|counts| draft.usage(counts.usage()));
            draft.stop = Some(stop);
            Ok(ControlFlow::Break(()))
        };
        match parse(data)? {
            Event::Text { delta } => draft.text(&delta),
            Event::Reasoning { delta } => draft.reasoning(&delta),
            Event::Item { item } => self.items.push(item.into()),
            Event::Completed { response } => return end(Stop::Done, response.usage),
            Event::Incomplete { response } => {
                let other = response
                    .incomplete_details
                    .and_then(|details| details.reason)
                    .filter(|reason| reason != "max_output_tokens");
                return end(other.map_or(Stop::OutputLimit, Stop::Refused), response.usage);
            }
            Event::Failed => return Err(Error::from_event(data)),
            Event::Other => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn finish(self: Box<Self>, draft: &mut Draft) {
        let was_streamed = draft.has_text();
        for item in &self.items {
            match text_of(item, "type") {
                "function_call" => draft.call(
                    text_of(item, "call_id"),
                    text_of(item, "name"),
                    parse_arguments(text_of(item, "arguments")),
                ),
                "message" if !was_streamed => {
                    item["content"].as_array().into_iter().flatten().for_each(|part| draft.text(text_of(part, "text")));
                }
                _ => {}
            }
        }
        // Reasoning without its encrypted content cannot go back, and nor can the items that refer to it.
        let is_lost = |item: &Value| item["type"] == "reasoning" && text_of(item, "encrypted_content").is_empty();
        let has_message = self.items.iter().any(|item| item["type"] == "message");
        if !self.items.iter().any(is_lost) && has_message == draft.has_text() {
            draft.native(self.items, 0);
        }
    }
}
