//! Calling one operation of a REST API.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response, StatusCode, multipart};
use roost_model::network::root_cause;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Arguments, Failure, Result,
    integrations::{Definition, TokenPlace},
};

const MAX_BODY_BYTES: usize = 32 << 20;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Operation {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) parameters: Vec<Parameter>,
    pub(super) body: Option<Body>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Parameter {
    pub argument: String,
    pub name: String,
    pub place: Place,
    /// One of OpenAPI's, or `json`.
    pub style: String,
    pub explode: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Place {
    Path,
    Query,
    Header,
    Cookie,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Body {
    pub media_type: String,
    /// Without one, the body is an object of the arguments that are not parameters.
    pub argument: Option<String>,
    pub is_required: bool,
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// Nested values as forms spell them: `a[b][0]`.
fn bracketed(name: String, value: &Value) -> Vec<(String, String)> {
    match value {
        Value::Null => Vec::new(),
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, field)| bracketed(format!("{name}[{key}]"), field)).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(index, item)| bracketed(format!("{name}[{index}]"), item)).collect()
        }
        other => vec![(name, plain(other))],
    }
}

impl Parameter {
    fn pairs(&self, value: &Value) -> Vec<(String, String)> {
        let (name, repeats) = (self.name.clone(), self.explode && matches!(self.place, Place::Query | Place::Cookie));
        let separator = match self.style.as_str() {
            "json" => return vec![(name, value.to_string())],
            "deepObject" => return bracketed(name, value),
            "spaceDelimited" => " ",
            "pipeDelimited" => "|",
            _ => ",",
        };
        let parts: Vec<_> = match value {
            Value::Array(items) if repeats => return items.iter().map(|item| (name.clone(), plain(item))).collect(),
            Value::Object(fields) if repeats => {
                return fields.iter().map(|(key, field)| (key.clone(), plain(field))).collect();
            }
            Value::Array(items) => items.iter().map(plain).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| format!("{key}{}{}", if self.explode { "=" } else { "," }, plain(field)))
                .collect(),
            other => vec![plain(other)],
        };
        vec![(name, parts.join(separator))]
    }
}

impl Operation {
    pub async fn call(&self, definition: &Definition, token: Option<&str>, arguments: &Arguments) -> Result<Value> {
        let sent = self.request(definition, token, arguments)?.send().await.map_err(|error| match error {
            _ if error.is_builder() => Failure::Invalid("an argument cannot be sent in a header".into()),
            _ if error.is_connect() => {
                Failure::Upstream(format!("cannot connect: {}", root_cause(&error.without_url())))
            }
            _ => Failure::Upstream(format!(
                "the call's outcome is unknown, and it was not sent again: {}",
                root_cause(&error.without_url())
            )),
        })?;
        let header = |name| sent.headers().get(name).and_then(|value| value.to_str().ok()).map(String::from);
        let (status, media_type, location) =
            (sent.status(), header("content-type").unwrap_or_default(), header("location"));
        let body = read_body(sent).await?;
        let content = match String::from_utf8(body) {
            Ok(text) if status == StatusCode::UNAUTHORIZED => {
                return Err(Failure::Refused {
                    message: format!("the server refused the credentials: {text:.300}"),
                    challenge: None,
                });
            }
            _ if status.is_redirection() && location.is_some() => {
                json!({"type": "text", "text": format!("HTTP {status}, to {}, which was not followed", location.unwrap_or_default())})
            }
            Ok(text) => json!({"type": "text", "text": if text.is_empty() { format!("HTTP {status}") } else { text }}),
            Err(binary) if media_type.starts_with("image/") => {
                json!({"type": "image", "mimeType": media_type, "data": BASE64_STANDARD.encode(binary.as_bytes())})
            }
            Err(binary) => {
                json!({"type": "resource", "resource": {"uri": "roost:response", "mimeType": media_type, "blob": BASE64_STANDARD.encode(binary.as_bytes())}})
            }
        };
        Ok(json!({"content": [content], "isError": !status.is_success(), "status_code": status.as_u16()}))
    }

    fn request(&self, definition: &Definition, token: Option<&str>, arguments: &Arguments) -> Result<RequestBuilder> {
        let mut url = definition.url().ok_or_else(|| Failure::Internal("the API has no URL".into()))?.clone();
        let pairs = |place| {
            let given = self.parameters.iter().filter(move |parameter| parameter.place == place);
            given
                .flat_map(|parameter| {
                    arguments
                        .get(&parameter.argument)
                        .filter(|value| !value.is_null())
                        .map(|value| parameter.pairs(value))
                })
                .flatten()
        };
        let mut path = self.path.split('#').next().unwrap_or_default().to_owned();
        for (name, value) in pairs(Place::Path) {
            // These would name another operation than the one that was allowed.
            if matches!(value.as_str(), "" | "." | "..") {
                return Err(Failure::Invalid(format!("`{name}` cannot be `{value}`")));
            }
            path = path.replace(&format!("{{{name}}}"), &utf8_percent_encode(&value, RESERVED).to_string());
        }
        let (path, fixed_query) = path.split_once('?').unwrap_or((&path, ""));
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        let mut query: Vec<_> =
            url::form_urlencoded::parse(fixed_query.as_bytes()).into_owned().chain(pairs(Place::Query)).collect();
        if let (TokenPlace::Query(name), Some(token)) = (&definition.token_place, token) {
            query.retain(|(other, _)| other != name);
            query.push((name.clone(), token.into()));
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }

        let method =
            Method::from_bytes(self.method.as_bytes()).map_err(|error| Failure::Internal(error.to_string()))?;
        let cookies: Vec<_> = pairs(Place::Cookie)
            .map(|(name, value)| format!("{name}={}", utf8_percent_encode(&value, RESERVED)))
            .collect();
        let headers = pairs(Place::Header).chain((!cookies.is_empty()).then(|| ("cookie".into(), cookies.join("; "))));
        let request = headers
            .fold(definition.client(&url)?.request(method, url), |request, (name, value)| request.header(name, value));
        Ok(self.with_body(request.headers(definition.headers(token)?), arguments))
    }

    fn with_body(&self, request: RequestBuilder, arguments: &Arguments) -> RequestBuilder {
        let Some(body) = &self.body else { return request };
        let value = match &body.argument {
            Some(name) => arguments.get(name).cloned(),
            None => {
                let fields = arguments
                    .iter()
                    .filter(|(name, _)| self.parameters.iter().all(|parameter| parameter.argument != **name));
                let fields: Arguments = fields.map(|(name, field)| (name.clone(), field.clone())).collect();
                (body.is_required || !fields.is_empty()).then(|| fields.into())
            }
        };
        let Some(value) = value else { return request };
        let fields = || value.as_object().into_iter().flatten();
        match body.media_type.as_str() {
            kind if kind.contains("x-www-form-urlencoded") => {
                request.form(&fields().flat_map(|(name, field)| bracketed(name.clone(), field)).collect::<Vec<_>>())
            }
            kind if kind.contains("form-data") => request.multipart(
                fields().fold(multipart::Form::new(), |form, (name, field)| form.text(name.clone(), plain(field))),
            ),
            kind => request.header("content-type", kind).body(if kind.contains("json") {
                value.to_string()
            } else {
                plain(&value)
            }),
        }
    }
}

pub(crate) async fn read_body(mut response: Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    let cut = |error: reqwest::Error| {
        Failure::Upstream(format!("the answer broke off: {}", root_cause(&error.without_url())))
    };
    while let Some(chunk) = response.chunk().await.map_err(cut)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            return Err(Failure::Upstream(format!("the answer is larger than {} MiB", MAX_BODY_BYTES >> 20)));
        }
    }
    Ok(body)
}
