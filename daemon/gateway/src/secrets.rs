//! Keeping secrets out of what leaves the gateway.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::utf8_percent_encode;
use serde_json::Value;

use crate::openapi::RESERVED;

const MASK: &str = "[secret]";
/// Hiding a shorter word would garble ordinary text.
pub(crate) const MIN_SECRET_LEN: usize = 8;
const MAX_SUMMARY_CHARS: usize = 2000;

/// Whether a variable, header or argument of this name is likely to hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('-', "_");
    let has_word = ["password", "passwd", "passphrase", "secret", "credential", "authorization", "cookie"]
        .iter()
        .any(|word| name.contains(word));
    has_word || ["token", "apikey", "_key", "_pat", "_pass", "_pwd", "_auth"].iter().any(|end| name.ends_with(end))
}

/// A server may echo a secret as it was sent, in a header or a URL, or within JSON.
pub(crate) fn spellings(secret: &str) -> [String; 5] {
    let (quoted, in_form) =
        (Value::from(secret).to_string(), url::form_urlencoded::byte_serialize(secret.as_bytes()).collect());
    let in_url = utf8_percent_encode(secret, RESERVED).to_string();
    [secret.into(), BASE64_STANDARD.encode(secret), in_url, in_form, quoted[1..quoted.len() - 1].into()]
}

/// The secret values of one installation.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl<S: Into<String>> FromIterator<S> for Secrets {
    fn from_iter<I: IntoIterator<Item = S>>(values: I) -> Self {
        let values = values.into_iter().map(Into::into).filter(|value| value.len() >= MIN_SECRET_LEN);
        let mut values: Vec<_> = values.flat_map(|value| spellings(&value)).collect();
        values.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        values.dedup();
        Self(values)
    }
}

impl Secrets {
    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }

    /// Hidden, and short enough for a log.
    pub fn clip(&self, text: &str) -> String {
        let mut text = self.hide(text);
        if let Some((end, _)) = text.char_indices().nth(MAX_SUMMARY_CHARS) {
            text.replace_range(end.., "…");
        }
        text
    }

    /// For a server that echoes its own credentials.
    pub fn hide_in(&self, value: &mut Value) {
        match value {
            Value::String(text) if self.is_in(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.hide_in(field));
                if fields.keys().any(|name| self.is_in(name)) {
                    *fields =
                        std::mem::take(fields).into_iter().map(|(name, field)| (self.hide(&name), field)).collect();
                }
            }
            _ => {}
        }
    }

    fn is_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    /// Arguments for the audit log, also without the values of fields that are named like secrets.
    pub fn summarise(&self, arguments: &Value) -> Option<String> {
        Some(self.clip(&masked(arguments).to_string()))
    }
}

pub(crate) fn masked(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(masked).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| (name, if is_secret_name(name) { MASK.into() } else { masked(field) }))
            .collect(),
        other => other.clone(),
    }
}
