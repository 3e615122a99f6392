//! Google's `streamGenerateContent`.

use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};

use crate::{
    CACHED_INPUT, End, FRESH_INPUT, OUTPUT, Part, Reply, Seen, list, require,
    server::{Events, Refusal, Service},
    text,
};

const SIGNATURE: &str = "c2lnbmVk";
const FOREIGN: &str = "skip_thought_signature_validator";

pub(crate) struct Gemini;

fn names<'a>(content: Option<&'a Value>, kind: &str) -> Vec<&'a str> {
    content
        .map_or(&[][..], |content| list(&content["parts"]))
        .iter()
        .filter_map(|part| part[kind]["name"].as_str())
        .collect()
}

impl Service for Gemini {
    fn key_header(&self) -> &'static str {
        "x-goog-api-key"
    }

    fn read(&self, uri: &Uri, _: &HeaderMap, body: &Value) -> Result<Seen, String> {
        require(uri.query() == Some("alt=sse"), "the answer would be a JSON array")?;
        let contents = list(&body["contents"]);
        require(
            contents.last().is_some_and(|last| last["role"] == "user"),
            "Please ensure that the request ends with a user role",
        )?;
        let mut parts = Vec::new();
        for (index, content) in contents.iter().enumerate() {
            let own = list(&content["parts"]);
            require(!own.is_empty(), "contents.parts must not be empty")?;
            require(
                names(index.checked_sub(1).map(|index| &contents[index]), "functionCall")
                    == names(Some(content), "functionResponse"),
                "Please ensure that the number of function response parts is equal to the number of function call parts",
            )?;
            let first_call = own.iter().find(|part| part["functionCall"].is_object());
            require(
                first_call.is_none_or(|call| call["thoughtSignature"].is_string()),
                "Function call is missing a thought_signature",
            )?;
            for part in own {
                match part["thoughtSignature"].as_str() {
                    Some(SIGNATURE) => parts.push(Part::Thought),
                    None | Some(FOREIGN) => {}
                    Some(_) => return Err("Corrupted thought signature".into()),
                }
                parts.extend(match part.as_object().and_then(|part| part.keys().next()).map(String::as_str) {
                    Some("text")
                        if part["thought"] == true || part["text"] == "" && part["thoughtSignature"].is_string() =>
                    {
                        None
                    }
                    Some("text") if part["text"] == "" => {
                        return Err("Unable to submit request because it must have a text parameter".into());
                    }
                    Some("text") if content["role"] == "user" => Some(Part::User(text(&part["text"]).into())),
                    Some("text") => Some(Part::Said(text(&part["text"]).into())),
                    Some("inlineData") => Some(Part::Image(text(&part["inlineData"]["mimeType"]).into())),
                    Some("functionCall") => Some(Part::Call(text(&part["functionCall"]["name"]).into())),
                    Some("functionResponse") => {
                        let response = &part["functionResponse"]["response"];
                        Some(Part::Result(text(response.get("output").unwrap_or(&response["error"])).into()))
                    }
                    _ => return Err(format!("unexpected part {part}")),
                });
            }
        }
        Ok(Seen {
            model: uri.path().rsplit(['/', ':']).nth(1).unwrap_or_default().into(),
            system: text(&body["systemInstruction"]["parts"][0]["text"]).into(),
            tools: list(&body["tools"][0]["functionDeclarations"])
                .iter()
                .map(|tool| text(&tool["name"]).into())
                .collect(),
            parts,
            ..Seen::default()
        })
    }

    fn answer(&self, _: &Value, reply: &Reply, _: usize) -> Events {
        let chunk = |part: Value| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
        let calls = reply.calls.iter().enumerate().map(|(index, (name, arguments))| {
            let mut part =
                json!({"functionCall": {"name": name, "args": serde_json::from_str(arguments).unwrap_or(json!({}))}});
            if index == 0 {
                part["thoughtSignature"] = SIGNATURE.into();
            }
            chunk(part)
        });
        let is_signed = reply.thinks && reply.calls.is_empty();
        let mut last =
            chunk(if is_signed { json!({"text": "", "thoughtSignature": SIGNATURE}) } else { json!({"text": ""}) });
        last["candidates"][0]["finishReason"] =
            if reply.end == End::OutputLimit { "MAX_TOKENS" } else { "STOP" }.into();
        if !reply.hides_usage {
            last["usageMetadata"] = json!({
                "promptTokenCount": FRESH_INPUT + CACHED_INPUT,
                "cachedContentTokenCount": CACHED_INPUT,
                "candidatesTokenCount": OUTPUT - 5,
                "thoughtsTokenCount": 5,
            });
        }
        Events {
            opening: reply
                .thinks
                .then(|| chunk(json!({"text": "Let me think.", "thought": true})))
                .into_iter()
                .collect(),
            text: reply.pieces.iter().map(|piece| chunk(json!({ "text": piece }))).collect(),
            rest: calls.collect(),
            closing: vec![last],
        }
    }

    fn refuse(&self, refusal: &Refusal) -> (u16, Value) {
        let (code, status, message, detail) = match refusal {
            Refusal::Key(_) => {
                (400, "INVALID_ARGUMENT", "API key not valid.".into(), json!({"reason": "API_KEY_INVALID"}))
            }
            Refusal::Invalid(why) => (400, "INVALID_ARGUMENT", why.to_string(), json!({})),
            Refusal::TooLong { size, limit } => {
                let message =
                    format!("The input token count ({size}) exceeds the maximum number of tokens allowed ({limit}).");
                (400, "INVALID_ARGUMENT", message, json!({}))
            }
            Refusal::Overloaded => (503, "UNAVAILABLE", "The model is overloaded.".into(), json!({})),
            Refusal::RateLimited { seconds } => {
                let hint =
                    json!({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": format!("{seconds}s")});
                (429, "RESOURCE_EXHAUSTED", "Rate limit exceeded".into(), hint)
            }
            Refusal::OutOfQuota => {
                let violation = json!({"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]});
                (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota".into(), violation)
            }
        };
        (code, json!({"error": {"code": code, "message": message, "status": status, "details": [detail]}}))
    }
}
