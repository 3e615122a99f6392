//! OAuth accounts, and which connection of which agent directory is bound to which.
//!
//! An account is an installation in a registry of its own, so it logs in and is kept alive as those are.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    sync::{Arc, Weak},
};

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use roost_store::{Batch, Key, Range, Store};
use serde::{Deserialize, Serialize};

use super::Connection;
use crate::{
    Failure, Result, digest_of,
    integrations::{AuthMethod, Definition, Installation, Integrations, OauthClient, web_url},
};

/// An OAuth application, as oauth.json describes it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Application {
    #[serde(alias = "client_id")]
    client_id: String,
    #[serde(alias = "authorizationUrl", alias = "authorizationEndpoint", alias = "authorization_endpoint")]
    authorize_url: Option<String>,
    #[serde(alias = "tokenEndpoint", alias = "token_endpoint")]
    token_url: Option<String>,
    #[serde(alias = "revocationUrl", alias = "revocationEndpoint", alias = "revocation_endpoint")]
    revoke_url: Option<String>,
    #[serde(default)]
    scopes: Vec<String>,
    #[serde(default, alias = "extraAuthParams")]
    authorization_params: BTreeMap<String, String>,
    #[serde(alias = "client_secret")]
    client_secret: Option<serde::de::IgnoredAny>,
}

impl Application {
    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|why| Failure::Invalid(format!("the configuration cannot be used: {why}")))
    }

    pub fn into_client(self, secret: Option<String>) -> Result<OauthClient> {
        let invalid = |why: &str| Err(Failure::Invalid(why.into()));
        [&self.authorize_url, &self.token_url, &self.revoke_url]
            .into_iter()
            .flatten()
            .try_for_each(|url| web_url(url).map(drop))?;
        match (self.client_secret, self.authorize_url.is_some() == self.token_url.is_some()) {
            (Some(_), _) => invalid("the configuration must not hold the client secret; pass that with --secret-stdin"),
            (None, false) => invalid("the configuration needs both `authorizeUrl` and `tokenUrl`, or neither"),
            (None, true) if self.client_id.trim().is_empty() => invalid("the configuration's `clientId` is empty"),
            (None, true) => Ok(OauthClient {
                id: Some(self.client_id.trim().into()),
                secret,
                key: None,
                scopes: self.scopes,
                endpoints: self.authorize_url.zip(self.token_url),
                revoke_url: self.revoke_url,
                authorization_params: self.authorization_params,
                client_credentials: false,
            }),
        }
    }
}

impl OauthClient {
    /// Only an MCP server says where its logins are made.
    pub fn check_for(&self, connection: &str, is_mcp: bool) -> Result<()> {
        (self.endpoints.is_some() || is_mcp).then_some(()).ok_or_else(|| {
            Failure::Invalid(format!(
                "`{connection}` needs an OAuth application with `clientId`, `authorizeUrl` and `tokenUrl`; \
             run `roost connections configure {connection} --config oauth.json`"
            ))
        })
    }
}

/// Whose requests a login serves. A stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    /// Those in the scope that the mount gives to requests which name none.
    Default,
    Scope(String),
    /// Those in any scope that has no login of its own.
    All,
}

impl Audience {
    /// Adds its parts to the key of a binding.
    pub fn key(&self, key: Key) -> Key {
        match self {
            Self::Default => key.text("default"),
            Self::Scope(scope) => key.text("scope").text(scope),
            Self::All => key.text("all"),
        }
    }

    pub fn not_logged_in(&self, connection: &str) -> Failure {
        let whom = if let Self::Scope(scope) = self { format!(" for the scope `{scope}`") } else { String::new() };
        Failure::Invalid(format!(
            "the connection `{connection}` is not logged in{whom}; run {}",
            self.command(connection)
        ))
    }

    /// The command that logs a connection in for it.
    fn command(&self, connection: &str) -> String {
        match self {
            Self::Default => format!("`roost connections connect {connection}`"),
            Self::Scope(_) => format!("`roost connections connect {connection}` with --scope, or with --all-scopes"),
            Self::All => format!("`roost connections connect {connection} --all-scopes`"),
        }
    }
}

/// A stored format.
#[derive(Clone, Serialize, Deserialize)]
struct Binding {
    connection: String,
    audience: Audience,
    account: String,
    /// Where the connection pointed when it was bound. The token goes nowhere else.
    origin: String,
}

pub struct Bound {
    pub connection: String,
    pub audience: Audience,
    pub account: Arc<Installation>,
}

pub struct Accounts {
    store: Store,
    pub registry: Arc<Integrations>,
    /// By the digest of their name and definition.
    sites: Mutex<HashMap<String, Weak<Installation>>>,
    /// Held while an account is saved but not yet bound, when a sweep would take it for abandoned.
    binding: tokio::sync::Mutex<()>,
}

fn table() -> Key {
    Key::new("connection-binding")
}

fn bindings_of(dir: &Path) -> Key {
    table().text(&dir.to_string_lossy())
}

fn binding_key(connection: &Connection, audience: &Audience) -> Key {
    audience.key(bindings_of(&connection.dir).text(&connection.name))
}

impl Accounts {
    pub(crate) fn new(store: Store, registry: Arc<Integrations>) -> Self {
        Self { store, registry, sites: Mutex::default(), binding: Default::default() }
    }

    /// Callers with different logins must not share a server's session, nor the tools that it lists.
    pub(super) fn site(&self, name: &str, definition: Definition, callers: &[Audience]) -> Arc<Installation> {
        let (digest, mut sites) = (digest_of(serde_json::json!([name, definition, callers])), self.sites.lock());
        sites.retain(|_, site| site.strong_count() > 0);
        let site = sites
            .get(&digest)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| self.registry.unlisted(name, definition, AuthMethod::None));
        sites.insert(digest, Arc::downgrade(&site));
        site
    }

    pub async fn bindings(&self, dir: &Path) -> Result<Vec<Bound>> {
        let all: Vec<Binding> = self.store.scan(Range::new(bindings_of(dir))).try_collect().await?;
        let bound = |Binding { connection, audience, account, .. }| {
            Some(Bound { connection, audience, account: self.registry.get(&account).ok()? })
        };
        Ok(all.into_iter().filter_map(bound).collect())
    }

    fn origin_of(connection: &Connection) -> Result<String> {
        Ok(connection.oauth_url()?.origin().ascii_serialization())
    }

    /// The account that the connection is bound to at its present address.
    async fn bound_for(&self, connection: &Connection, audience: &Audience) -> Result<Option<Arc<Installation>>> {
        let origin = Self::origin_of(connection)?;
        let binding: Option<Binding> = self.store.get(&binding_key(connection, audience)).await?;
        Ok(binding
            .filter(|binding| binding.origin == origin)
            .and_then(|binding| self.registry.get(&binding.account).ok()))
    }

    /// The binding that the connection's calls use. A scope whose own login has lapsed does not fall back on another.
    pub async fn of(&self, connection: &Connection) -> Result<Option<Bound>> {
        let mut idle = None;
        for audience in connection.callers.iter().chain([&Audience::All]) {
            let Some(account) = self.bound_for(connection, audience).await? else { continue };
            let bound = Bound { connection: connection.name.clone(), audience: audience.clone(), account };
            // That one may have been made only to hold the application.
            if bound.account.is_connected() || *audience != Audience::Default {
                return Ok(Some(bound));
            }
            idle = Some(bound);
        }
        Ok(idle)
    }

    pub(super) async fn for_calls(&self, connection: &Connection) -> Result<Arc<Installation>> {
        let bound = self.of(connection).await?;
        let audience =
            bound.as_ref().map(|bound| &bound.audience).or(connection.callers.last()).unwrap_or(&Audience::Default);
        match &bound {
            Some(bound) if bound.account.is_connected() => Ok(bound.account.clone()),
            _ => Err(audience.not_logged_in(&connection.name)),
        }
    }

    /// The account to log in to. An audience that has none gets one with the application that the connection has.
    pub async fn for_login(&self, connection: &Connection) -> Result<Arc<Installation>> {
        if let Some(account) = self.bound_for(connection, connection.audience()).await? {
            return Ok(account);
        }
        let mut others = self.bindings(&connection.dir).await?;
        others.retain(|other| other.connection == connection.name);
        others.sort_by_key(|other| matches!(other.audience, Audience::Scope(_)));
        for other in others {
            if let Some(account) = self.bound_for(connection, &other.audience).await? {
                return self.open(connection, account.definition().oauth.clone()).await;
            }
        }
        self.open(connection, OauthClient::default()).await
    }

    pub async fn configure(
        &self,
        connection: &Connection,
        application: Application,
        secret: Option<String>,
    ) -> Result<Arc<Installation>> {
        self.open(connection, application.into_client(secret)?).await
    }

    /// Binds the connection to a new account. Without a client's id, its server registers one at the login.
    async fn open(&self, connection: &Connection, oauth: OauthClient) -> Result<Arc<Installation>> {
        Self::origin_of(connection)?;
        oauth.check_for(&connection.name, connection.protocol() == roost_bundle::Protocol::Mcp)?;
        let definition = Definition { oauth, ..connection.site()?.definition().clone() };
        let account = self.registry.unlisted(&connection.name, definition, AuthMethod::Oauth);
        let _binding = self.binding.lock().await;
        self.registry.save(&account).await?;
        self.point(connection, &account.listing.id).await
    }

    pub async fn bind(&self, connection: &Connection, account: &str) -> Result<Arc<Installation>> {
        let _binding = self.binding.lock().await;
        self.point(connection, account).await
    }

    async fn point(&self, connection: &Connection, account: &str) -> Result<Arc<Installation>> {
        let unknown =
            |_| Failure::NotFound(format!("there is no account `{account:.80}`; see `roost connections list`"));
        let found = self.registry.get(account).map_err(unknown)?;
        let binding = Binding {
            connection: connection.name.clone(),
            audience: connection.audience().clone(),
            account: account.into(),
            origin: Self::origin_of(connection)?,
        };
        self.store.commit(Batch::new().put(binding_key(connection, &binding.audience), &binding)).await?;
        self.sweep().await.map(|()| found)
    }

    /// Returns whether it had any binding. Their accounts stay logged in.
    pub async fn unbind(&self, dir: &Path, connection: &str) -> Result<bool> {
        let (prefix, _binding) = (bindings_of(dir).text(connection), self.binding.lock().await);
        let existed = !self.store.range::<Binding>(&Range::new(prefix.clone()).limit(1)).await?.items.is_empty();
        self.store.delete_all(prefix).await?;
        self.sweep().await.map(|()| existed)
    }

    /// Deletes the accounts that are neither logged in nor bound.
    async fn sweep(&self) -> Result<()> {
        let bindings: Vec<Binding> = self.store.scan(Range::new(table())).try_collect().await?;
        for account in self.registry.all().iter().filter(|account| !account.is_connected()) {
            if bindings.iter().all(|binding| binding.account != account.listing.id) {
                self.registry.remove(&account.listing.id).await?;
            }
        }
        Ok(())
    }
}
