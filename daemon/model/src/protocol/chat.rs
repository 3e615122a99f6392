//! Chat Completions, as OpenAI-compatible servers speak it.
//!
//! Some servers demand their reasoning fields back and others reject them, so a server gets back just the
//! fields that it sent, and `reasoning` (which is only for show) never.

use std::{borrow::Cow, ops::ControlFlow};

use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Call, Decoder, Draft, append, arguments_as_text, data_url,
    draft::parse_arguments,
    encoding::Place,
    json::{Json, object},
    parse, text_of,
};
use crate::{Answer, Error, Image, Message, Stop, Usage};

pub(super) fn prepare(client: &Client, call: &Call) -> (RequestBuilder, Box<dyn Decoder>) {
    let tools = call.request.tools.iter().map(|tool| {
        let function =
            object! { "name": &tool.name, "description": &tool.description, "parameters": &*tool.parameters };
        object! { "type": "function", "function": function }
    });
    let system = object! { "role": "system", "content": call.request.system };
    let body = object! {
        "model": &call.model.name,
        "stream": true,
        "stream_options": object! { "include_usage": true },
        "tools": Json::unless_empty(tools),
        "messages": Vec::from_iter([system].into_iter().chain(call.list(0, messages).0)),
    };
    (
        call.post(client, call.url(None, &["chat", "completions"]), "authorization", "Bearer ", &body),
        Box::new(Events::default()),
    )
}

fn messages<'a>(call: &Call, given: &'a [Message], place: &mut Place) -> Vec<Json<'a>> {
    let (mut messages, mut said) = (Vec::new(), Vec::new());
    for (message, position) in given.iter().zip(place.position..) {
        match message {
            Message::User { text, images } => said.push((&**text, *images)),
            Message::Assistant { answer, outputs } => {
                let ids = call.call_ids(answer, position);
                messages.extend(user(&said).into_iter().chain([assistant(call, answer, &ids)]));
                said.clear();
                let results = outputs.iter().zip(ids);
                messages.extend(
                    results.map(|(output, id)| object! { "role": "tool", "tool_call_id": id, "content": &output.text }),
                );
            }
        }
    }
    messages.extend(user(&said));
    messages
}

/// Many chat templates need the roles to alternate, so user messages in a row become one.
fn user<'a>(said: &[(&'a str, &[Image])]) -> Option<Json<'a>> {
    let parts = |(text, images): &(&'a str, &[Image])| {
        let images =
            images.iter().map(|image| object! { "type": "image_url", "image_url": object! { "url": data_url(image) } });
        (!text.is_empty())
            .then(|| object! { "type": "text", "text": *text })
            .into_iter()
            .chain(images)
            .collect::<Vec<_>>()
    };
    let content: Json = match said {
        [] => return None,
        [(text, [])] => (*text).into(),
        _ if said.iter().all(|(_, images)| images.is_empty()) => {
            said.iter().map(|(text, _)| *text).collect::<Vec<_>>().join("\n\n").into()
        }
        _ => Json::List(said.iter().flat_map(parts).collect()),
    };
    Some(object! { "role": "user", "content": content })
}

/// The native blocks are the message's own extra fields, and then each call's `extra_content`.
fn assistant<'a>(call: &Call, answer: &'a Answer, ids: &[Cow<'a, str>]) -> Json<'a> {
    let extra = |index: usize| call.native(answer)?.blocks.get(index);
    let calls = answer.tool_calls.iter().zip(ids).enumerate().map(|(index, (tool, id))| {
        let function = object! { "name": &tool.name, "arguments": arguments_as_text(tool) };
        object! { "id": id.clone(), "type": "function", "function": function, "extra_content": extra(index + 1) }
    });
    let field = |name| extra(0)?.get(name);
    object! {
        "role": "assistant",
        "content": &answer.text,
        "reasoning_content": field("reasoning_content"),
        "reasoning_details": field("reasoning_details"),
        "tool_calls": Json::unless_empty(calls),
    }
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Counts>,
    error: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    reasoning: Option<String>,
    reasoning_content: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<Fragment>>,
}

#[derive(Deserialize)]
struct Fragment {
    index: Option<u64>,
    id: Option<String>,
    function: Option<Function>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<String>,
}

/// The usage of both OpenAI protocols, which differ only in the names.
#[derive(Deserialize)]
pub(super) struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<Cache>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<Cache>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Cache {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl Counts {
    pub fn usage(&self) -> Usage {
        let cache = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        Usage::from_inclusive(
            self.prompt_tokens.or(self.input_tokens).unwrap_or(0),
            cache.cached_tokens.unwrap_or(0),
            cache.cache_write_tokens.unwrap_or(0),
            self.completion_tokens.or(self.output_tokens).unwrap_or(0),
        )
    }
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Value,
}

#[derive(Default)]
struct Events {
    calls: Vec<PartialCall>,
    reasoning_content: Option<String>,
    reasoning_details: Vec<Value>,
}

impl Events {
    /// Servers leave out the index, give every call index 0, repeat the id and the name, or send them late.
    fn add_fragment(&mut self, fragment: Fragment) {
        let id = fragment.id.unwrap_or_default();
        let Function { name, arguments } = fragment.function.unwrap_or_default();
        let name = name.unwrap_or_default();
        let continues = |call: &PartialCall| match (fragment.index, id.is_empty() || call.id.is_empty()) {
            (Some(_), _) if fragment.index != call.index => false,
            (_, false) => id == call.id,
            (Some(_), true) => true,
            (None, true) => name.is_empty() || call.name.is_empty(),
        };
        let unnumbered_from =
            if fragment.index.is_none() && id.is_empty() { self.calls.len().saturating_sub(1) } else { 0 };
        let at = self.calls.iter().rposition(continues).filter(|at| *at >= unnumbered_from).unwrap_or_else(|| {
            self.calls.push(PartialCall { index: fragment.index, ..PartialCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                *field = value;
            }
        }
        call.arguments.extend(arguments);
        if let Some(extra) = fragment.extra_content {
            call.extra_content = extra;
        }
    }

    /// OpenRouter streams each detail in pieces, and wants it back whole.
    fn add_detail(&mut self, detail: Value) {
        let is_same = |last: &&mut Value| {
            last["type"] == detail["type"] && last["index"] == detail["index"] && detail["data"].is_null()
        };
        match self.reasoning_details.last_mut().filter(is_same) {
            Some(last) => {
                for field in ["text", "summary", "signature"].into_iter().filter(|field| detail[field].is_string()) {
                    append(last, field, text_of(&detail, field));
                }
            }
            None => self.reasoning_details.push(detail),
        }
    }
}

impl Decoder for Events {
    fn read(&mut self, data: &str, draft: &mut Draft) -> Result<ControlFlow<()>, Error> {
        if data.trim() == "[DONE]" {
            draft.stop.get_or_insert(Stop::Done);
            return Ok(ControlFlow::Break(()));
        }
        let chunk: Chunk = parse(data)?;
        if chunk.error.is_some() {
            return Err(Error::from_event(data));
        }
        chunk.usage.inspect(|counts| draft.usage(counts.usage()));
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(ControlFlow::Continue(())) };
        let delta = choice.delta.unwrap_or_default();
        draft.reasoning(delta.reasoning_content.as_deref().or(delta.reasoning.as_deref()).unwrap_or_default());
        draft.text(&delta.content.or(delta.refusal).unwrap_or_default());
        if let Some(more) = delta.reasoning_content {
            self.reasoning_content.get_or_insert_default().push_str(&more);
        }
        delta.reasoning_details.into_iter().flatten().for_each(|detail| self.add_detail(detail));
        delta.tool_calls.into_iter().flatten().for_each(|fragment| self.add_fragment(fragment));
        match choice.finish_reason.as_deref() {
            None | Some("") => {}
            Some("length") => draft.stop = Some(Stop::OutputLimit),
            Some(reason @ "content_filter") => draft.stop = Some(Stop::Refused(reason.into())),
            Some("error") => return Err(Error::transient("it stopped with an error, and gave no reason")),
            Some(_) => draft.stop = Some(Stop::Done),
        }
        Ok(ControlFlow::Continue(()))
    }

    fn finish(self: Box<Self>, draft: &mut Draft) {
        let details = Some(self.reasoning_details).filter(|details| !details.is_empty());
        let fields = [
            ("reasoning_content", self.reasoning_content.map(Value::from)),
            ("reasoning_details", details.map(Value::from)),
        ];
        let mut blocks: Vec<Value> =
            vec![fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()];
        for call in self.calls.into_iter().filter(|call| !call.name.is_empty()) {
            draft.call(&call.id, &call.name, parse_arguments(&call.arguments));
            blocks.push(call.extra_content);
        }
        if blocks.iter().any(|block| block.as_object().is_some_and(|fields| !fields.is_empty())) {
            draft.native(blocks, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn calls_come_out_whole_however_a_server_splits_them(
            values in prop::collection::vec("\\PC{0,12}", 1..4),
            piece_len in 1..9_usize,
            numbering in 0..3_u8,
            (late_name, repeat_id) in any::<(bool, bool)>(),
        ) {
            let mut events = Box::new(Events::default());
            let mut ignore = |_: &str, _: &str| {};
            let mut draft = Draft::new(&mut ignore);
            for (n, value) in values.iter().enumerate() {
                let text: Vec<char> = json!({ "v": value }).to_string().chars().collect();
                let pieces: Vec<String> = text.chunks(piece_len).map(String::from_iter).collect();
                for (at, piece) in pieces.iter().enumerate() {
                    let has_name = at == if late_name { pieces.len() - 1 } else { 0 };
                    let fragment = json!({
                        "index": ([Some(n), Some(0), None][usize::from(numbering)]),
                        "id": (at == 0 || repeat_id).then(|| format!("id{n}")),
                        "function": { "name": has_name.then(|| format!("tool{n}")), "arguments": piece },
                    });
                    let chunk = json!({ "choices": [{ "delta": { "tool_calls": [fragment] } }] });
                    prop_assert!(events.read(&chunk.to_string(), &mut draft).unwrap().is_continue());
                }
            }
            prop_assert!(events.read("[DONE]", &mut draft).unwrap().is_break());
            events.finish(&mut draft);
            let calls = draft.into_answer().unwrap().0.tool_calls;
            let found: Vec<_> = calls.into_iter().map(|call| (call.id, call.name, call.arguments)).collect();
            let expected: Vec<_> = values.iter().enumerate().map(|(n, v)| (format!("id{n}"), format!("tool{n}"), json!({ "v": v }))).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
