//! From what a user asks to install to an installation that can be tried.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use jiff::Timestamp;
use roost_model::network;
use roost_store::unblock;
use url::Url;

use super::{
    AuthMethod, Installation, Listing, TokenPlace, ToolList,
    credentials::Credential,
    definition::{CALL_TIMEOUT, Definition, Endpoint, IDLE_TIMEOUT},
};
use crate::{
    Failure, Management, Result,
    catalog::{self, Client, Entry},
    oauth::OauthClient,
    openapi::{Document, Layout},
    rest::Fetch,
};

const MAX_ID_LEN: usize = 40;
/// What a command gets from the shell that installed it, beyond what it is given by name.
const INHERITED: [&str; 9] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "TERM", "TMPDIR", "NODE_EXTRA_CA_CERTS"];

pub struct Install {
    pub id: String,
    pub origin: Origin,
    /// Left out, it follows from the token, the catalog or the server's answer.
    pub auth_method: Option<AuthMethod>,
    pub token: Option<String>,
    pub token_place: Option<TokenPlace>,
    pub oauth: OauthClient,
    pub headers: BTreeMap<String, String>,
    pub description: Option<String>,
    /// The caller's environment.
    pub shell: BTreeMap<String, String>,
    pub call_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    /// Leave an integration of this id alone, and fail.
    pub keep_existing: bool,
    /// Whether to start an OAuth login at once.
    pub log_in: bool,
}

pub enum Origin {
    /// With another address for it, such as a self-hosted one.
    Catalog(&'static Entry, Option<String>),
    Mcp(String),
    Stdio {
        command: Vec<String>,
        cwd: PathBuf,
        env: BTreeMap<String, String>,
    },
    /// `document` is the text, or a URL to fetch it from.
    OpenApi {
        document: String,
        base_url: Option<String>,
    },
}

pub(super) struct Draft {
    pub listing: Listing,
    pub definition: Definition,
    /// Known at once for a REST API.
    pub tools: Option<ToolList>,
}

pub fn web_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Failure::Invalid("a URL must start with http:// or https://".into()))
}

impl Install {
    pub fn new(id: &str, origin: Origin) -> Self {
        Self {
            id: id.to_owned(),
            origin,
            auth_method: None,
            token: None,
            token_place: None,
            oauth: OauthClient::default(),
            headers: BTreeMap::new(),
            description: None,
            shell: BTreeMap::new(),
            call_timeout: None,
            idle_timeout: None,
            keep_existing: false,
            log_in: true,
        }
    }

    pub fn of_catalog(id: &str, auth_method: Option<AuthMethod>, token: Option<String>) -> Result<Self> {
        Ok(Self { auth_method, token, ..Self::new(id, Origin::Catalog(catalog::get(id)?, None)) })
    }

    /// Checks all that needs no network. Returns the way to log in, unless that is for the server to say.
    pub(super) fn check(&self) -> Result<Option<AuthMethod>> {
        let (id, invalid) = (&self.id, |why: String| Err(Failure::Invalid(why)));
        let is_plain = id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-'));
        if !is_plain
            || id.len() > MAX_ID_LEN
            || id.contains("__")
            || id.ends_with('_')
            || [Management::ID, "store", "agentport"].contains(&id.as_str())
        {
            let rule = format!(
                "up to {MAX_ID_LEN} lower-case letters, digits, `-` and single `_`; roost, store and agentport are taken"
            );
            return invalid(format!("`{id:.80}` cannot name an integration: use {rule}"));
        }
        if [self.call_timeout, self.idle_timeout]
            .iter()
            .flatten()
            .any(|timeout| timeout.is_zero() || *timeout > Duration::from_hours(24 * 365))
        {
            return invalid("a timeout must be longer than nothing and shorter than a year".into());
        }
        let has_client = self.oauth.id.is_some() || self.oauth.client_credentials || !self.oauth.scopes.is_empty();
        let mut method = self
            .auth_method
            .or(self.token.as_ref().map(|_| AuthMethod::Token))
            .or(has_client.then_some(AuthMethod::Oauth));
        if let Origin::Catalog(entry, _) = self.origin {
            let supported = entry.methods();
            let names = supported.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let needs_client = entry.oauth == Some(Client::Registered) && self.oauth.id.is_none();
            method = match (method, supported.as_slice()) {
                (Some(AuthMethod::Oauth), _) if needs_client => {
                    return invalid(format!(
                        "{} registers no OAuth clients by itself. Use a token: `roost integrations add {id} --auth token` (see {}). \
                         Or create an OAuth app there, and pass --client-id and --client-secret.",
                        entry.name, entry.docs_url
                    ));
                }
                (Some(method), _) if supported.contains(&method) => Some(method),
                (Some(method), _) => {
                    return invalid(format!("Integration '{id}' does not take --auth {method}. It supports: {names}."));
                }
                (None, _) if needs_client => Some(AuthMethod::Token),
                (None, [only]) => Some(*only),
                (None, _) => return invalid(format!("Missing --auth. Integration '{id}' supports: {names}.")),
            };
        }
        match (method, self.token.as_deref().map(str::trim)) {
            (Some(AuthMethod::Token | AuthMethod::Oauth), _) if matches!(self.origin, Origin::Stdio { .. }) => {
                invalid("a command gets its secrets through --env".into())
            }
            (Some(AuthMethod::Token), None | Some("")) => Err(Failure::NeedsToken(id.clone())),
            (Some(AuthMethod::None | AuthMethod::Oauth), Some(_)) => invalid("a token goes with --auth token".into()),
            (Some(AuthMethod::None | AuthMethod::Token), _) if has_client => {
                invalid("the OAuth flags go with --auth oauth".into())
            }
            _ => Ok(method),
        }
    }

    pub(super) async fn draft(&self, method: Option<AuthMethod>) -> Result<Draft> {
        let mut variables = self.shell.clone();
        let is_command = matches!(self.origin, Origin::Stdio { .. });
        variables.retain(|name, _| {
            network::VARIABLES.contains(&name.as_str()) || is_command && INHERITED.contains(&name.as_str())
        });
        let (mut name, mut description) = (self.id.clone(), String::new());
        let (mut place, mut oauth, mut tools) = (None, self.oauth.clone(), None);
        let endpoint = match &self.origin {
            Origin::Mcp(url) => Endpoint::Mcp(web_url(url)?),
            Origin::Stdio { command, .. } if command.is_empty() => {
                return Err(Failure::Invalid("the command is empty".into()));
            }
            Origin::Stdio { command, cwd, env } => {
                variables.extend(env.clone());
                Endpoint::Stdio { command: command.clone(), cwd: cwd.clone() }
            }
            Origin::Catalog(entry, elsewhere) => {
                (name, description) = (entry.name.clone(), entry.description.clone());
                place = entry
                    .token
                    .as_ref()
                    .map(|token| TokenPlace::Header { name: token.header.clone(), format: token.format.clone() });
                tools = entry
                    .document()
                    .map(|text| Document::parse(text, None, Layout::Flat))
                    .transpose()?
                    .map(|document| document.tools);
                let url = web_url(elsewhere.as_ref().unwrap_or(&entry.url))?;
                if tools.is_some() { Endpoint::Rest(url) } else { Endpoint::Mcp(url) }
            }
            Origin::OpenApi { document, base_url } => {
                let from = web_url(document).ok().filter(|_| !document.contains('\n'));
                let text = match &from {
                    Some(url) => fetch(url, &variables).await?,
                    None => document.clone(),
                };
                let document = unblock(move || Document::parse(&text, from.as_ref(), Layout::Flat)).await?;
                let no_server = || {
                    Failure::Invalid("the document names no server with a full URL; give one with --base-url".into())
                };
                let url = base_url.as_deref().map(web_url).unwrap_or_else(|| document.server.ok_or_else(no_server))?;
                (description, place, tools, oauth.endpoints) =
                    (document.title, document.token_place, Some(document.tools), document.oauth_endpoints);
                Endpoint::Rest(url)
            }
        };
        let auth_method = method.unwrap_or(AuthMethod::None);
        let definition = Definition {
            endpoint,
            headers: self.headers.clone(),
            token_place: self
                .token_place
                .clone()
                .or(place)
                .filter(|_| auth_method == AuthMethod::Token)
                .unwrap_or_default(),
            oauth,
            variables,
            hidden: Vec::new(),
            call_timeout: self.call_timeout.unwrap_or(CALL_TIMEOUT),
            idle_timeout: self.idle_timeout.unwrap_or(IDLE_TIMEOUT),
        };
        definition.headers(self.token.as_deref().map(str::trim))?;
        let listing = Listing {
            id: self.id.clone(),
            uid: uuid::Uuid::new_v4().to_string(),
            name,
            description: format!("{:.500}", self.description.clone().unwrap_or(description)),
            kind: definition.kind(),
            url: match self.origin {
                Origin::Catalog(entry, None) => Some(entry.url.clone()),
                _ => definition.url().map(|url| url.origin().ascii_serialization()),
            },
            auth_method,
            added_at: Timestamp::now(),
        };
        Ok(Draft { listing, definition, tools })
    }
}

impl Installation {
    /// Whether it is that command or URL, with the same variables, headers and token.
    pub fn is_server_of(&self, request: &Install) -> bool {
        let Definition { endpoint, variables, headers, .. } = &self.definition;
        let is_same = match (&request.origin, endpoint) {
            (Origin::Mcp(wanted), Endpoint::Mcp(url)) => web_url(wanted).is_ok_and(|wanted| wanted == *url),
            (Origin::Stdio { command: wanted, env, .. }, Endpoint::Stdio { command, .. }) => {
                wanted == command && env.iter().all(|(name, value)| variables.get(name) == Some(value))
            }
            _ => false,
        };
        let is_held =
            |wanted: &String| matches!(&self.held().credential, Credential::Token(token) if token == wanted.trim());
        is_same && *headers == request.headers && request.token.as_ref().is_none_or(is_held)
    }
}

/// Downloads an OpenAPI document, with no credentials.
pub(crate) async fn fetch(url: &Url, variables: &BTreeMap<String, String>) -> Result<String> {
    let failed = |why: String| Failure::Upstream(format!("the OpenAPI document cannot be fetched: {why}"));
    let request = Fetch { patience: Some(CALL_TIMEOUT), ..Fetch::get(url.clone()) };
    let (answer, _) = request.send(|name| variables.get(name).cloned()).await.map_err(|why| failed(why.to_string()))?;
    if !answer.status.is_success() {
        return Err(failed(format!("HTTP {}", answer.status)));
    }
    answer.text().ok_or_else(|| failed("it is not text".into()))
}
