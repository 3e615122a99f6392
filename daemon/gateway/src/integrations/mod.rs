//! The installed integrations.

mod credentials;
mod definition;
mod install;
mod installation;
mod logins;
mod rules;
mod tools;
mod wording;

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{TryStreamExt, future::join_all};
use parking_lot::{Mutex, RwLock};
use roost_store::{Batch, Key, Range, Store, Vault};
use tokio::sync::watch;

pub(crate) use self::tools::MAX_TOOLS;
use self::{credentials::Credential, install::Draft, logins::Attempt};
pub use self::{
    definition::{AuthMethod, Kind, Listing, TokenPlace},
    install::{Install, Origin, web_url},
    installation::Installation,
    logins::callback,
    tools::{ToolDef, ToolList},
};
pub(crate) use self::{
    definition::{Definition, Endpoint},
    install::fetch,
};
pub use crate::oauth::OauthClient;
use crate::{Failure, Result, policy::Policy, secrets::Secrets, settings::Preferences};

/// What all installations use.
struct Shared {
    store: Store,
    vault: Vault,
    settings: Arc<Preferences>,
    registry: Registry,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Registry {
    Integrations,
    /// The logins of agent directories' connections.
    Accounts,
}

impl Registry {
    fn table(self) -> Key {
        Key::new(if self == Self::Accounts { "account" } else { "integration" })
    }
}

pub struct Integrations {
    shared: Arc<Shared>,
    installed: RwLock<BTreeMap<String, Arc<Installation>>>,
    /// Held while one is put in or taken out.
    changing: tokio::sync::Mutex<()>,
    /// By installation.
    attempts: Mutex<BTreeMap<String, Attempt>>,
    has_owner: watch::Receiver<bool>,
}

pub struct Added {
    pub installation: Arc<Installation>,
    /// Where to log in, if that is still to do.
    pub authorization_url: Option<String>,
}

impl Integrations {
    pub(crate) async fn load(
        store: Store,
        vault: Vault,
        settings: Arc<Preferences>,
        has_owner: watch::Receiver<bool>,
        registry: Registry,
    ) -> Result<Arc<Self>> {
        let listings: Vec<Listing> = store.scan(Range::new(registry.table())).try_collect().await?;
        let shared = Arc::new(Shared { store, vault, settings, registry });
        let this = Self {
            shared,
            installed: RwLock::default(),
            changing: Default::default(),
            attempts: Mutex::default(),
            has_owner,
        };
        let Shared { store, vault, .. } = &*this.shared;
        let read = async |listing: Listing| {
            let name = |part| format!("integrations/{}-{part}", listing.uid);
            let (definition, credential, policy) = (name("definition"), name("credential"), rules::key(&listing.uid));
            (tokio::try_join!(vault.get(&definition), vault.get(&credential), store.get(&policy)), listing)
        };
        for (stored, listing) in join_all(listings.into_iter().map(read)).await {
            let id = listing.id.clone();
            match stored {
                Ok((Some(definition), credential, policy)) => {
                    let credential = credential.unwrap_or(Credential::Missing);
                    this.put(Installation::new(
                        this.shared.clone(),
                        listing,
                        definition,
                        credential,
                        policy.unwrap_or_default(),
                    ));
                }
                Ok(_) => tracing::error!("the integration {id} is left out: its definition is gone; add it again"),
                Err(error) => tracing::error!("the integration {id} is left out: {error}"),
            }
        }
        Ok(Arc::new(this))
    }

    fn put(&self, installation: Arc<Installation>) -> Option<Arc<Installation>> {
        if installation.listing.auth_method == AuthMethod::Oauth {
            tokio::spawn(installation.clone().keep_alive());
        }
        self.installed.write().insert(installation.listing.id.clone(), installation)
    }

    /// In order of id.
    pub fn all(&self) -> Vec<Arc<Installation>> {
        self.installed.read().values().cloned().collect()
    }

    pub fn get(&self, id: &str) -> Result<Arc<Installation>> {
        let unknown = || {
            Failure::NotFound(format!(
                "Integration '{id:.80}' is not installed; see `roost integrations list --installed`."
            ))
        };
        self.installed.read().get(id).cloned().ok_or_else(unknown)
    }

    pub(crate) fn secrets_of(&self, id: &str) -> Arc<Secrets> {
        self.installed.read().get(id).map(|installation| installation.secrets()).unwrap_or_default()
    }

    /// Refuses what is wrong with a request whatever the server would say.
    pub(crate) fn check(&self, request: &Install) -> Result<Option<AuthMethod>> {
        if !*self.has_owner.borrow() {
            return Err(Failure::NoOwner);
        }
        // A definition that is spelt out is meant to replace the old one. A login that never finished is no loss.
        let is_kept = |old: Arc<Installation>| {
            request.keep_existing
                || matches!(request.origin, Origin::Catalog(..)) && (old.is_connected() || !old.policy().0.is_empty())
        };
        if self.get(&request.id).is_ok_and(is_kept) {
            let id = &request.id;
            return Err(Failure::Conflict(format!(
                "Integration '{id}' is installed already; `roost integrations reauth {id}` logs in again."
            )));
        }
        request.check()
    }

    /// Tries an integration and, if it works or only needs a login, installs it. Also returns the uid that it replaced.
    pub(crate) async fn add(&self, request: Install) -> Result<(Added, Option<String>)> {
        let method = self.check(&request)?;
        let mut installation = self.prepare(&request, method).await?;
        let mut tried = self.try_out(&installation, &request).await;
        if method.is_none() && matches!(tried, Err(Failure::Refused { .. })) && request.headers.is_empty() {
            self.erase(&installation).await?;
            installation = self.prepare(&request, Some(AuthMethod::Oauth)).await?;
            tried = self.try_out(&installation, &request).await;
        }
        let installed = match tried {
            Ok(url) => self.commit(&installation, &request).await.map(|replaced| (url, replaced)),
            Err(refusal @ Failure::Refused { .. }) => Err(installation.explain(refusal)),
            Err(failure) => Err(failure),
        };
        match installed {
            Ok((authorization_url, replaced)) => Ok((Added { installation, authorization_url }, replaced)),
            Err(failure) => self.erase(&installation).await.and(Err(failure)),
        }
    }

    async fn prepare(&self, request: &Install, method: Option<AuthMethod>) -> Result<Arc<Installation>> {
        let Draft { listing, definition, tools } = request.draft(method).await?;
        let credential = match listing.auth_method {
            AuthMethod::None => Credential::NotNeeded,
            AuthMethod::Token => Credential::Token(request.token.as_deref().unwrap_or_default().trim().to_owned()),
            AuthMethod::Oauth => Credential::Missing,
        };
        let installation = Installation::new(self.shared.clone(), listing, definition, credential, Policy::default());
        if let Some(tools) = tools {
            installation.keep_tools(tools).await?;
        }
        Ok(installation)
    }

    async fn try_out(&self, installation: &Arc<Installation>, request: &Install) -> Result<Option<String>> {
        match &installation.held().credential {
            Credential::Token(token) => installation.try_token(token).await.map(|()| None),
            Credential::Missing if request.log_in => {
                self.start_login(installation, callback(self.shared.settings.console_url())).await
            }
            Credential::Missing | Credential::Login(_) => Ok(None),
            Credential::NotNeeded => match installation.connect_with(None).await {
                Err(failure @ Failure::Upstream(_)) => Err(installation.explain(failure)),
                connected => connected.map(|_| None),
            },
        }
    }

    async fn commit(&self, installation: &Arc<Installation>, request: &Install) -> Result<Option<String>> {
        let _changing = self.changing.lock().await;
        self.check(request)?;
        self.save(installation).await
    }

    /// An installation that is in no list until it is saved: an account, or a connection's way to its server.
    pub(crate) fn unlisted(&self, name: &str, definition: Definition, auth_method: AuthMethod) -> Arc<Installation> {
        let is_account = auth_method == AuthMethod::Oauth;
        let listing = Listing {
            id: if is_account { format!("{name}-{}", roost_store::random_id(6)) } else { name.to_owned() },
            uid: uuid::Uuid::new_v4().to_string(),
            name: name.to_owned(),
            description: String::new(),
            kind: definition.kind(),
            url: definition.url().map(|url| url.origin().ascii_serialization()),
            auth_method,
            added_at: jiff::Timestamp::now(),
        };
        let credential = if is_account { Credential::Missing } else { Credential::NotNeeded };
        Installation::new(self.shared.clone(), listing, definition, credential, Policy::default())
    }

    /// Returns the uid that it replaced.
    pub(crate) async fn save(&self, installation: &Arc<Installation>) -> Result<Option<String>> {
        let (Shared { store, vault, .. }, listing) = (&*self.shared, &installation.listing);
        vault.put(&installation.secret_name("definition"), &installation.definition).await?;
        vault.put(&installation.secret_name("credential"), &installation.held().credential).await?;
        store.commit(Batch::new().put(self.shared.registry.table().text(&listing.id), listing)).await?;
        let Some(replaced) = self.put(installation.clone()) else { return Ok(None) };
        if let Err(error) = self.erase(&replaced).await {
            tracing::warn!("the earlier {} left files behind: {error}", listing.id);
        }
        Ok(Some(replaced.listing.uid.clone()))
    }

    /// Returns the uid that it had.
    pub(crate) async fn remove(&self, id: &str) -> Result<String> {
        let _changing = self.changing.lock().await;
        let installation = self.get(id)?;
        self.shared.store.commit(Batch::new().delete(self.shared.registry.table().text(id))).await?;
        self.installed.write().remove(id);
        self.erase(&installation).await.map(|()| installation.listing.uid.clone())
    }

    async fn erase(&self, installation: &Installation) -> Result<()> {
        let Shared { store, vault, .. } = &*self.shared;
        installation.close().await;
        self.attempts.lock().remove(&installation.listing.uid);
        vault.delete(&installation.secret_name("credential")).await?;
        vault.delete(&installation.secret_name("definition")).await?;
        store.delete_blob(&installation.tools_blob()).await?;
        Ok(store.commit(Batch::new().delete(rules::key(&installation.listing.uid))).await?)
    }
}
