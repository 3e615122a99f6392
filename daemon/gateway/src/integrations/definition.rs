//! What an integration is. These types are a stored format.

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use roost_model::network::Network;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Failure, Result, oauth::OauthClient, secrets::is_secret_name};

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(120);
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthMethod {
    None,
    Token,
    Oauth,
}

impl fmt::Display for AuthMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What anyone who may list integrations may know.
#[derive(Clone, Serialize, Deserialize)]
pub struct Listing {
    pub id: String,
    /// Tells this installation from earlier ones of its id.
    pub uid: String,
    pub name: String,
    pub description: String,
    pub kind: Kind,
    /// For one that is not from the catalog only the origin, since a path can be a secret.
    pub url: Option<String>,
    pub auth_method: AuthMethod,
    pub added_at: Timestamp,
}

/// Named as AgentPort's clients know them.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    #[serde(rename = "remote_mcp")]
    RemoteMcp,
    #[serde(rename = "stdio_mcp")]
    Stdio,
    #[serde(rename = "custom")]
    Rest,
}

/// The rest, which is kept in the vault.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub endpoint: Endpoint,
    pub headers: BTreeMap<String, String>,
    pub token_place: TokenPlace,
    pub oauth: OauthClient,
    /// A command's whole environment, or the proxy settings for a URL.
    pub variables: BTreeMap<String, String>,
    /// Secrets that no name gives away.
    pub hidden: Vec<String>,
    pub call_timeout: Duration,
    pub idle_timeout: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Endpoint {
    Mcp(Url),
    Stdio { command: Vec<String>, cwd: PathBuf },
    Rest(Url),
}

/// Where a token goes in a request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenPlace {
    #[default]
    Bearer,
    /// The token is `user:password`.
    Basic,
    /// `format` holds `{token}`.
    Header {
        name: String,
        format: String,
    },
    Query(String),
}

impl Definition {
    pub fn of(endpoint: Endpoint) -> Self {
        let (headers, token_place, oauth, variables, hidden) = Default::default();
        Self {
            endpoint,
            headers,
            token_place,
            oauth,
            variables,
            hidden,
            call_timeout: CALL_TIMEOUT,
            idle_timeout: IDLE_TIMEOUT,
        }
    }

    pub fn kind(&self) -> Kind {
        match self.endpoint {
            Endpoint::Mcp(_) => Kind::RemoteMcp,
            Endpoint::Stdio { .. } => Kind::Stdio,
            Endpoint::Rest(_) => Kind::Rest,
        }
    }

    pub fn url(&self) -> Option<&Url> {
        match &self.endpoint {
            Endpoint::Mcp(url) | Endpoint::Rest(url) => Some(url),
            Endpoint::Stdio { .. } => None,
        }
    }

    pub fn client(&self, url: &Url) -> Result<reqwest::Client> {
        self.network(url).client().map_err(Failure::Invalid)
    }

    pub fn network(&self, url: &Url) -> Network {
        Network::to(url, |name| self.variables.get(name).cloned())
    }

    /// The headers of every request.
    pub fn headers(&self, token: Option<&str>) -> Result<HeaderMap> {
        let credential = token.and_then(|token| match &self.token_place {
            TokenPlace::Bearer => Some(("authorization", format!("Bearer {token}"))),
            TokenPlace::Basic => Some(("authorization", format!("Basic {}", BASE64_STANDARD.encode(token)))),
            TokenPlace::Header { name, format } => Some((name.as_str(), format.replace("{token}", token))),
            TokenPlace::Query(_) => None,
        });
        let mut headers = HeaderMap::new();
        for (name, value) in self.headers.iter().map(|(name, value)| (name.as_str(), value.clone())).chain(credential) {
            let unfit = || {
                Failure::Invalid(format!(
                    "the header `{name:.80}` or its value has a character that HTTP does not allow"
                ))
            };
            let mut value = HeaderValue::try_from(value).map_err(|_| unfit())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| unfit())?, value);
        }
        Ok(headers)
    }

    /// Values under names that suggest a secret, and the passwords in URLs.
    pub fn secrets(&self) -> Vec<String> {
        let words = match &self.endpoint {
            Endpoint::Stdio { command, .. } => command.as_slice(),
            _ => &[],
        };
        let flags = words
            .iter()
            .filter_map(|word| word.split_once('='))
            .chain(words.windows(2).map(|pair| (&*pair[0], &*pair[1])));
        // Headers are given to commands as `Name: value`, or as a JSON object.
        let texts = words.iter().chain(self.variables.values());
        let objects: Vec<BTreeMap<String, String>> =
            texts.clone().filter_map(|text| serde_json::from_str(text).ok()).collect();
        let flags =
            flags.chain(texts.filter_map(|text| text.split_once(':')).map(|(name, value)| (name, value.trim())));
        let named = self
            .headers
            .iter()
            .chain(&self.variables)
            .chain(objects.iter().flatten())
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .chain(flags);
        let mut found: Vec<String> = self.oauth.secret.iter().chain(&self.hidden).cloned().collect();
        for (_, value) in named.filter(|(name, _)| is_secret_name(name)) {
            found.extend([value, value.rsplit(' ').next().unwrap_or_default()].map(String::from));
        }
        for url in words
            .iter()
            .chain(self.variables.values())
            .filter_map(|text| Url::parse(text).ok())
            .chain(self.url().cloned())
        {
            found.extend(url.password().map(String::from));
            found.extend(
                url.query_pairs()
                    .filter(|(name, _)| name == "key" || is_secret_name(name))
                    .map(|(_, value)| value.into()),
            );
        }
        found
    }
}
