//! From an operation's arguments to its request.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, multipart};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Arguments, Failure, Result,
    integrations::{Definition, TokenPlace},
};

pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Operation {
    pub(crate) method: String,
    pub(super) path: String,
    /// In place of the base URL's path.
    pub(super) base_path: Option<String>,
    pub(super) parameters: Vec<Parameter>,
    pub(super) body: Option<Body>,
    /// The media type to ask for.
    pub(super) accept: Option<String>,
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
    /// The fields of a form that say how they are spelt.
    pub encodings: Vec<Parameter>,
}

pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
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

/// A field of a query or form whose spelling nothing declares, escaped. A list of plain values repeats its name.
pub(crate) fn form_pairs(name: &str, value: &Value) -> Vec<String> {
    let pairs = match value {
        Value::Array(items) if items.iter().all(|item| !item.is_object() && !item.is_array()) => {
            items.iter().map(|item| (name.to_owned(), plain(item))).collect()
        }
        _ => bracketed(name.to_owned(), value),
    };
    pairs.iter().map(|(name, value)| format!("{}={}", escaped(name), escaped(value))).collect()
}

impl Parameter {
    /// The value in pieces, which are `name=value` but for the styles of paths and headers that show no name.
    fn pieces(&self, value: &Value) -> Vec<String> {
        let escape = |text: &str| if self.place == Place::Header { text.to_owned() } else { escaped(text) };
        let name = if matches!(self.style.as_str(), "simple" | "label")
            || self.place == Place::Header
            || (self.place, self.style.as_str()) == (Place::Path, "json")
        {
            String::new()
        } else {
            escaped(&self.name) + "="
        };
        let separator = match self.style.as_str() {
            "json" => return vec![name + &escape(&value.to_string())],
            "deepObject" => {
                let pairs = bracketed(self.name.clone(), value);
                return pairs.iter().map(|(name, value)| format!("{}={}", escaped(name), escaped(value))).collect();
            }
            "spaceDelimited" => "%20",
            "pipeDelimited" => "%7C",
            _ => ",",
        };
        let parts: Vec<_> = match value {
            Value::Array(items) => items.iter().map(|item| escape(&plain(item))).collect(),
            Value::Object(fields) => {
                let between = if self.explode { "=" } else { "," };
                fields.iter().map(|(key, field)| [escape(key), escape(&plain(field))].join(between)).collect()
            }
            other => vec![escape(&plain(other))],
        };
        match self.explode {
            true if value.is_object() => parts,
            true => parts.iter().map(|part| format!("{name}{part}")).collect(),
            false => vec![name + &parts.join(separator)],
        }
    }

    fn in_path(&self, value: &Value) -> String {
        let (start, between) = match self.style.as_str() {
            "label" => (".", "."),
            "matrix" => (";", ";"),
            _ => ("", ","),
        };
        format!("{start}{}", self.pieces(value).join(between))
    }
}

impl Operation {
    fn given<'a>(&'a self, place: Place, arguments: &'a Arguments) -> impl Iterator<Item = (&'a Parameter, &'a Value)> {
        let declared = self.parameters.iter().filter(move |parameter| parameter.place == place);
        declared.filter_map(|parameter| {
            Some((parameter, arguments.get(&parameter.argument).filter(|value| !value.is_null())?))
        })
    }

    /// The path below the base URL, with its query.
    pub fn endpoint(&self, arguments: &Arguments) -> Result<String> {
        let mut path = self.path.split('#').next().unwrap_or_default().to_owned();
        for parameter in self.parameters.iter().filter(|parameter| parameter.place == Place::Path) {
            let (name, value) = (&parameter.name, arguments.get(&parameter.argument).filter(|value| !value.is_null()));
            let value = parameter.in_path(value.ok_or_else(|| Failure::Invalid(format!("`{name}` is missing")))?);
            // These would name another operation than the one that was allowed.
            if matches!(value.as_str(), "" | "." | "..") {
                return Err(Failure::Invalid(format!("`{name}` cannot be `{value}`")));
            }
            path = path.replace(&format!("{{{name}}}"), &value);
        }
        Ok(with_query(path, self.given(Place::Query, arguments).flat_map(|(parameter, value)| parameter.pieces(value))))
    }

    pub fn request(
        &self,
        definition: &Definition,
        token: Option<&str>,
        arguments: &Arguments,
    ) -> Result<RequestBuilder> {
        let mut url = definition.url().ok_or_else(|| Failure::Internal("the API has no URL".into()))?.clone();
        let endpoint = self.endpoint(arguments)?;
        let (path, query) = endpoint.split_once('?').unwrap_or((&endpoint, ""));
        url.set_path(&format!("{}{path}", self.base_path.as_deref().unwrap_or(url.path()).trim_end_matches('/')));
        let mut query: Vec<_> =
            url.query().into_iter().chain(query.split('&')).filter(|pair| !pair.is_empty()).map(String::from).collect();
        if let (TokenPlace::Query(name), Some(token)) = (&definition.token_place, token) {
            query.retain(|pair| pair.split('=').next() != Some(&escaped(name)));
            query.extend(form_pairs(name, &token.into()));
        }
        url.set_query(Some(query.join("&").as_str()).filter(|query| !query.is_empty()));
        let method =
            Method::from_bytes(self.method.as_bytes()).map_err(|error| Failure::Internal(error.to_string()))?;
        let request = definition.client(&url)?.request(method, url);
        let request =
            self.headers(arguments).into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.headers(definition.headers(token)?);
        Ok(match self.body_of(arguments) {
            Some(value) => self.with_body(request, &value),
            None => request,
        })
    }

    pub fn headers(&self, arguments: &Arguments) -> Vec<(String, String)> {
        let cookies: Vec<_> =
            self.given(Place::Cookie, arguments).flat_map(|(parameter, value)| parameter.pieces(value)).collect();
        let headers = self
            .given(Place::Header, arguments)
            .map(|(parameter, value)| (parameter.name.clone(), parameter.pieces(value).join(",")));
        let cookies = (!cookies.is_empty()).then(|| ("cookie".into(), cookies.join("; ")));
        headers.chain(cookies).chain(self.accept.clone().map(|kind| ("accept".into(), kind))).collect()
    }

    pub fn body_of(&self, arguments: &Arguments) -> Option<Value> {
        let body = self.body.as_ref()?;
        if let Some(name) = &body.argument {
            return arguments.get(name).cloned();
        }
        let mut fields = arguments.clone();
        fields.retain(|name, _| self.parameters.iter().all(|parameter| parameter.argument != *name));
        (body.is_required || !fields.is_empty()).then(|| fields.into())
    }

    pub fn with_body(&self, request: RequestBuilder, value: &Value) -> RequestBuilder {
        let Some(Body { media_type, encodings, .. }) = &self.body else { return request };
        let fields = value.as_object().into_iter().flatten().filter(|(_, field)| !field.is_null());
        let text = match media_type.as_str() {
            kind if kind.contains("x-www-form-urlencoded") => {
                let spell = |(name, field): (&String, _)| match encodings.iter().find(|known| known.name == *name) {
                    Some(encoding) => encoding.pieces(field),
                    None => form_pairs(name, field),
                };
                fields.flat_map(spell).collect::<Vec<_>>().join("&")
            }
            kind if kind.contains("form-data") => {
                let parts = fields.flat_map(|(name, field)| {
                    field
                        .as_array()
                        .map_or(std::slice::from_ref(field), Vec::as_slice)
                        .iter()
                        .map(move |part| (name, part))
                });
                return request.multipart(
                    parts.fold(multipart::Form::new(), |form, (name, part)| form.text(name.clone(), plain(part))),
                );
            }
            kind if kind.contains("json") => value.to_string(),
            _ => plain(value),
        };
        request.header("content-type", media_type).body(text)
    }
}

pub(crate) fn with_query(path: String, pairs: impl IntoIterator<Item = String>) -> String {
    pairs.into_iter().fold(path, |path, pair| format!("{path}{}{pair}", if path.contains('?') { '&' } else { '?' }))
}
