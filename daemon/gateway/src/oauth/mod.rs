//! OAuth logins: starting one, finishing it, and renewing it.

mod assertion;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession,
    ClientCredentialsConfig, CredentialStore, InMemoryCredentialStore, InMemoryStateStore, OAuthClientConfig,
    StateStore, StoredAuthorizationState, StoredCredentials, WWWAuthenticateParams,
};
use roost_model::network::{Network, root_cause};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    Failure,
    openapi::{form_pairs, with_query},
};

/// A login is renewed at least this often, so that its refresh token does not lapse from disuse.
const LONGEST_REST: Duration = Duration::from_hours(24);

/// What the user says about the OAuth client. A stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OauthClient {
    /// An id that was registered by hand, or the URL of a client metadata document. Without one, roost registers.
    pub id: Option<String>,
    pub secret: Option<String>,
    /// A private key in PEM, which stands in for the secret in client credentials.
    pub key: Option<String>,
    pub scopes: Vec<String>,
    /// Log in as the client itself, with no browser.
    pub client_credentials: bool,
    /// The authorization and token endpoints, for a server that does not publish them.
    pub endpoints: Option<(String, String)>,
    pub revoke_url: Option<String>,
    /// More for the login page, such as `access_type=offline`.
    pub authorization_params: BTreeMap<String, String>,
}

/// A stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub access_token: String,
    pub renew_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    grant: Grant,
    stored: StoredCredentials,
}

#[derive(Clone, Serialize, Deserialize)]
struct Grant {
    metadata: AuthorizationMetadata,
    client_id: String,
    client_secret: Option<String>,
    /// `None` for client credentials.
    redirect_uri: Option<String>,
    scopes: Vec<String>,
    /// What led to the metadata.
    challenge: Option<String>,
}

/// Where logins are for, and how it is reached.
pub struct Resource<'a> {
    pub url: &'a Url,
    pub variables: &'a BTreeMap<String, String>,
    pub client: &'a OauthClient,
}

pub enum Started {
    Done(Box<Login>),
    InBrowser(Box<Flow>),
}

/// A login that waits for the browser to come back. A stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Flow {
    /// What the browser is to open.
    pub url: String,
    state: StoredAuthorizationState,
    grant: Grant,
}

impl From<AuthError> for Failure {
    fn from(error: AuthError) -> Self {
        let message = match (error.to_string(), root_cause(&error)) {
            (said, cause) if said.contains(&cause) => said,
            (said, cause) => format!("{said}: {cause}"),
        };
        match error {
            AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_) => {
                Self::Refused { message, challenge: None }
            }
            _ => Self::Upstream(message),
        }
    }
}

impl Resource<'_> {
    fn network(&self, url: &Url) -> Network {
        Network::to(url, |name| self.variables.get(name).cloned())
    }

    async fn manager(&self, store: &InMemoryCredentialStore) -> crate::Result<AuthorizationManager> {
        let mut manager = AuthorizationManager::new(self.url.as_str()).await?;
        let network = self.network(self.url);
        if network.is_special() {
            manager.with_client(network.client().map_err(Failure::Invalid)?)?;
        }
        manager.set_credential_store(store.clone());
        // A server that says it sends `iss` is held to that; many that do not have their login page on another host.
        manager.set_allow_missing_response_issuer(true);
        Ok(manager)
    }

    /// `challenge` is the server's last WWW-Authenticate header, and `earlier` the login that this is to replace.
    pub async fn start(
        &self,
        redirect_uri: String,
        challenge: Option<String>,
        earlier: Option<&Login>,
    ) -> crate::Result<Started> {
        let store = InMemoryCredentialStore::new();
        let mut manager = self.manager(&store).await?;
        let metadata = match self.client.endpoints.clone() {
            None => manager.resolve_metadata_from_challenge(challenge.as_deref()).await?.metadata,
            Some((authorization, token)) => {
                let mut metadata = AuthorizationMetadata::default();
                (metadata.authorization_endpoint, metadata.token_endpoint) = (authorization, token);
                metadata
            }
        };
        manager.set_metadata(metadata.clone());

        let mut scopes = if self.client.scopes.is_empty() {
            manager.select_initial_scopes(&[]).await
        } else {
            self.client.scopes.clone()
        };
        if let Some(wanted) = challenge
            .as_deref()
            .map(|header| WWWAuthenticateParams::parse(header, self.url))
            .filter(|wanted| wanted.is_insufficient_scope())
        {
            let more = wanted.scope.iter().flat_map(|scope| scope.split(' ')).map(String::from);
            let held = earlier.into_iter().flat_map(|login| login.grant.scopes.clone());
            scopes = scopes.into_iter().chain(held).chain(more).collect::<BTreeSet<_>>().into_iter().collect();
        }
        let (client_id, client_secret) = match self.client.id.clone() {
            Some(id) => (id, self.client.secret.clone()),
            // Registering anew each time means that the callback's port may change.
            None => {
                let registered = manager
                    .register_client("roost", &redirect_uri, &scopes.iter().map(String::as_str).collect::<Vec<_>>())
                    .await;
                let advice = |why| {
                    Failure::Upstream(format!(
                        "{why}; register a client with the vendor, for {redirect_uri}, and pass --client-id"
                    ))
                };
                registered.map(|client| (client.client_id, client.client_secret)).map_err(advice)?
            }
        };
        let redirect = (!self.client.client_credentials).then(|| redirect_uri.clone());
        let grant = Grant { metadata, client_id, client_secret, redirect_uri: redirect, scopes, challenge };
        if self.client.client_credentials {
            return Ok(Started::Done(self.exchange_secret(manager, &store, grant).await?.into()));
        }
        let mut request = AuthorizationRequest::new(redirect_uri).with_initial_scope_selection();
        request = request.with_scopes(&grant.scopes).with_preregistered_client(&grant.client_id);
        request.client_secret.clone_from(&grant.client_secret);
        let states = InMemoryStateStore::new();
        manager.set_state_store(states.clone());
        let url = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?.auth_url;
        let state = states.load(&parameter(&url, "state").unwrap_or_default()).await?;
        // It is about to be opened, and the server chose it.
        let (Some(("http" | "https", _)), Some(state)) = (url.split_once("://"), state) else {
            return Err(Failure::Upstream("the server's login page is not a web address".into()));
        };
        let more = self.client.authorization_params.iter().filter(|(name, _)| parameter(&url, name).is_none());
        let url = with_query(url.clone(), more.flat_map(|(name, value)| form_pairs(name, &value.as_str().into())));
        Ok(Started::InBrowser(Flow { url, state, grant }.into()))
    }

    /// `callback` is the URL that the browser was sent back to.
    pub async fn finish(&self, Flow { url, state, grant }: Flow, callback: &str) -> crate::Result<Login> {
        if let Some(error) = parameter(callback, "error") {
            let why = parameter(callback, "error_description").unwrap_or(error);
            return Err(Failure::Upstream(format!("the login was refused: {why:.300}")));
        }
        let (store, states) = (InMemoryCredentialStore::new(), InMemoryStateStore::new());
        states.save(&state.csrf_token.clone(), state).await?;
        let mut manager = self.manager_of(&store, &grant).await?;
        manager.set_state_store(states);
        let redirect_uri = grant.redirect_uri.as_deref().unwrap_or_default();
        AuthorizationSession::for_scope_upgrade(manager, url, redirect_uri).handle_callback_url(callback).await?;
        Login::from_store(&store, grant).await
    }

    async fn manager_of(&self, store: &InMemoryCredentialStore, grant: &Grant) -> crate::Result<AuthorizationManager> {
        let mut manager = self.manager(store).await?;
        if self.client.endpoints.is_none() {
            // This finds the resource's own spelling of its name. The tokens go only where they came from.
            let _ = manager.resolve_metadata_from_challenge(grant.challenge.as_deref()).await;
        }
        manager.set_metadata(grant.metadata.clone());
        if let Some(redirect_uri) = &grant.redirect_uri {
            let mut client = OAuthClientConfig::new(&grant.client_id, redirect_uri);
            client.client_secret.clone_from(&grant.client_secret);
            manager.configure_client(client)?;
        }
        Ok(manager)
    }

    async fn exchange_secret(
        &self,
        mut manager: AuthorizationManager,
        store: &InMemoryCredentialStore,
        grant: Grant,
    ) -> crate::Result<Login> {
        if let Some(key) = &self.client.key {
            let tokens = self.exchange_assertion(key, &grant).await?;
            store
                .save(StoredCredentials::new(grant.client_id.clone(), Some(tokens), grant.scopes.clone(), None))
                .await?;
            return Login::from_store(store, grant).await;
        }
        let config = ClientCredentialsConfig::ClientSecret {
            client_id: grant.client_id.clone(),
            client_secret: grant
                .client_secret
                .clone()
                .ok_or_else(|| Failure::Invalid("client credentials need a client secret".into()))?,
            scopes: grant.scopes.clone(),
            resource: Some(self.url.to_string()),
        };
        manager.configure_client_credentials(&config)?;
        manager.exchange_client_credentials(&config).await?;
        Login::from_store(store, grant).await
    }

    /// Whether the server has a way to revoke a login, and did.
    pub async fn revoke(&self, login: &Login) -> bool {
        let Grant { metadata, client_id, client_secret, .. } = &login.grant;
        let published = metadata.additional_fields.get("revocation_endpoint").and_then(|url| url.as_str());
        let Some(Ok(url)) = self.client.revoke_url.as_deref().or(published).map(Url::parse) else { return false };
        let Ok(client) = self.network(&url).client() else { return false };
        let token =
            Tokens::of(&login.stored).and_then(|tokens| tokens.refresh_token).unwrap_or(login.access_token.clone());
        let request =
            client.post(url).timeout(Duration::from_secs(15)).form(&[("token", &token), ("client_id", client_id)]);
        let request = client_secret.iter().fold(request, |request, secret| request.basic_auth(client_id, Some(secret)));
        request.send().await.is_ok_and(|answer| answer.status().is_success())
    }

    /// Fails with [`Failure::Refused`] only if the login is lost for good.
    pub async fn renew(&self, login: &Login) -> crate::Result<Login> {
        if login.renew_at.is_none() {
            return Err(Failure::Refused { message: "its token has run out".into(), challenge: None });
        }
        let (store, grant) = (InMemoryCredentialStore::new(), login.grant.clone());
        store.save(login.stored.clone()).await?;
        let manager = self.manager_of(&store, &grant).await?;
        if grant.redirect_uri.is_none() {
            return self.exchange_secret(manager, &store, grant).await;
        }
        manager.refresh_token().await?;
        Login::from_store(&store, grant).await
    }
}

impl Flow {
    pub fn state(&self) -> &str {
        &self.state.csrf_token
    }
}

pub fn parameter(url: &str, name: &str) -> Option<String> {
    Url::parse(url).ok()?.query_pairs().find(|(found, _)| found == name).map(|(_, value)| value.into())
}

/// The fields of a token response that say when it runs out.
#[derive(Deserialize)]
struct Tokens {
    access_token: String,
    refresh_token: Option<String>,
    expires_in: Option<u32>,
}

impl Tokens {
    fn of(stored: &StoredCredentials) -> Option<Self> {
        serde_json::to_value(&stored.token_response).and_then(serde_json::from_value).ok()
    }
}

impl Login {
    async fn from_store(store: &InMemoryCredentialStore, grant: Grant) -> crate::Result<Self> {
        let unusable = || Failure::Upstream("the server gave no usable token".into());
        let stored = store.load().await?.ok_or_else(unusable)?;
        let (tokens, now) = (Tokens::of(&stored).ok_or_else(unusable)?, Timestamp::now());
        let lifetime =
            tokens.expires_in.filter(|seconds| *seconds > 0).map(|seconds| Duration::from_secs(seconds.into()));
        let is_renewable = tokens.refresh_token.is_some() || grant.redirect_uri.is_none();
        let rest = lifetime.map_or(LONGEST_REST, |lifetime| LONGEST_REST.min(lifetime * 4 / 5));
        let (renew_at, expires_at) = (is_renewable.then(|| now + rest), lifetime.map(|lifetime| now + lifetime));
        Ok(Self { access_token: tokens.access_token, renew_at, expires_at, grant, stored })
    }

    /// Whether it must be renewed before it is used. `refused` is a token that the server has just turned down.
    pub fn is_useless(&self, refused: Option<&str>) -> bool {
        refused == Some(&self.access_token) || self.expires_at.is_some_and(|time| time <= Timestamp::now())
    }

    pub fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= Timestamp::now())
    }

    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let refresh_token = Tokens::of(&self.stored).and_then(|tokens| tokens.refresh_token);
        [Some(self.access_token.clone()), refresh_token, self.grant.client_secret.clone()].into_iter().flatten()
    }
}
