//! The integrations that can be installed by name.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{Failure, Result, integrations::AuthMethod};

const DOCUMENTS: [(&str, &str); 1] = [("resend.json", include_str!("../catalog/resend.json"))];

#[derive(Deserialize)]
pub struct Entry {
    pub id: String,
    pub name: String,
    pub description: String,
    pub url: String,
    pub docs_url: String,
    pub oauth: Option<Client>,
    pub token: Option<TokenHeader>,
    openapi: Option<String>,
}

/// Where an OAuth client id comes from.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Client {
    Dynamic,
    /// The user registers one with the vendor.
    Registered,
}

#[derive(Deserialize)]
pub struct TokenHeader {
    pub header: String,
    pub format: String,
}

pub fn all() -> &'static [Entry] {
    static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
        serde_json::from_str(include_str!("../catalog/integrations.json")).expect("the catalog is tested")
    });
    &ENTRIES
}

pub fn get(id: &str) -> Result<&'static Entry> {
    let unknown =
        || Failure::NotFound(format!("Integration '{id:.80}' is not in the catalog; see `roost integrations list`."));
    all().iter().find(|entry| entry.id == id).ok_or_else(unknown)
}

impl Entry {
    pub fn methods(&self) -> Vec<AuthMethod> {
        [self.oauth.map(|_| AuthMethod::Oauth), self.token.as_ref().map(|_| AuthMethod::Token)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The OpenAPI document, unless it is an MCP server.
    pub fn document(&self) -> Option<&'static str> {
        DOCUMENTS.iter().find(|(name, _)| Some(*name) == self.openapi.as_deref()).map(|(_, text)| *text)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_entry_can_be_installed() {
        assert!(super::all().is_sorted_by(|a, b| a.id < b.id));
        for entry in super::all() {
            assert!(entry.url.starts_with("https://") && !entry.methods().is_empty(), "{}", entry.id);
            assert!(entry.token.iter().all(|token| token.format.contains("{token}")), "{}", entry.id);
            assert_eq!(entry.document().is_some(), entry.openapi.is_some());
            let parsed = entry
                .document()
                .map(|text| crate::openapi::Document::parse(text, None, crate::openapi::Layout::Flat).unwrap());
            assert!(parsed.is_none_or(|document| document.tools.warnings.is_empty()), "{}", entry.id);
        }
    }
}
