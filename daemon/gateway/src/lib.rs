//! The one path of a tool call: find the tool, decide, attach credentials, run it with a deadline, audit.
//!
//! Invariants: a tool runs only from [`Gateway::call`], so no call escapes the decision or the audit. A call that may
//! have reached its server is never sent again. Whatever loosens policy takes a [`Verified`], which only the owner's
//! passphrase or sign-in makes. No secret leaves in a result, an error or a log.

pub mod approvals;
pub mod audit;
mod call;
pub mod catalog;
pub mod connections;
mod decisions;
pub mod factors;
mod failure;
pub mod integrations;
mod keyring;
pub mod keys;
mod management;
mod mcp;
pub mod oauth;
mod openapi;
pub mod owner;
pub mod policy;
pub mod rest;
mod secrets;
pub mod settings;
pub mod tape;
mod tool;

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use roost_store::{Store, Vault};

use crate::{
    approvals::Approvals,
    audit::{Audit, Outcome},
    integrations::{Integrations, Registry},
    keyring::Keyring,
    keys::Keys,
    owner::Owner,
    policy::Rule,
    settings::Preferences,
};
pub use crate::{
    call::{Call, Caller, Lane, Target},
    failure::{Failure, Result},
    management::Management,
    owner::Verified,
    secrets::Secrets,
    tool::{Arguments, Plan, Source, offered_name},
};

#[derive(Clone)]
pub struct Gateway {
    pub owner: Arc<Owner>,
    pub keys: Keys,
    pub keyring: Arc<Keyring>,
    pub settings: Arc<Preferences>,
    pub integrations: Arc<Integrations>,
    pub accounts: Arc<connections::Accounts>,
    pub approvals: Arc<Approvals>,
    pub audit: Audit,
}

impl Gateway {
    pub async fn open(store: Store, vault: Vault) -> Result<Arc<Self>> {
        let settings = Arc::new(Preferences::load(vault.clone()).await?);
        let owner = Owner::load(store.clone(), vault.clone()).await?;
        let load =
            |registry| Integrations::load(store.clone(), vault.clone(), settings.clone(), owner.existence(), registry);
        let (integrations, accounts) = (load(Registry::Integrations).await?, load(Registry::Accounts).await?);
        Ok(Arc::new(Self {
            keys: Keys::new(store.clone()),
            keyring: Keyring::load(vault.clone()).await?.into(),
            integrations,
            accounts: connections::Accounts::new(store.clone(), accounts).into(),
            approvals: Approvals::new(store.clone(), vault, settings.clone()).into(),
            audit: Audit::spawn(store),
            owner: owner.into(),
            settings,
        }))
    }

    /// The same gateway for an eval: its requests for approval are its own, and reach nobody.
    pub fn unattended(&self) -> Arc<Self> {
        let approvals = Approvals::new(Store::in_memory(), Vault::in_memory(), Preferences::silent().into());
        let mut gateway = Self { approvals: approvals.into(), ..self.clone() };
        gateway.audit.keeps_own_tools = false;
        gateway.into()
    }

    /// Adds a rule to an integration's policy, and returns the tools that it covers.
    pub async fn add_rule(
        &self,
        integration: &str,
        rule: Rule,
        owner: Option<&Verified>,
        by: Caller,
    ) -> Result<Vec<String>> {
        let mut row = audit::Row::new(by, integration, &rule.tool, Outcome::PolicyChanged);
        row.detail = Some(rule.to_string());
        let covered = self.integrations.get(integration)?.add_rule(rule, owner).await?;
        self.settle(integration, owner).await?;
        self.audit.note(row);
        self.audit.flush().await;
        Ok(covered)
    }

    pub async fn remove_rule(
        &self,
        integration: &str,
        number: usize,
        owner: Option<&Verified>,
        by: Caller,
    ) -> Result<()> {
        let rule = self.integrations.get(integration)?.remove_rule(number, owner).await?;
        let mut row = audit::Row::new(by, integration, &rule.tool, Outcome::PolicyChanged);
        row.detail = Some(format!("removed: {rule}"));
        self.audit.note(row);
        self.audit.flush().await;
        Ok(())
    }

    /// Installs an integration, in place of any of its name, whose credentials, policy and approvals go.
    pub async fn install(self: &Arc<Self>, request: integrations::Install, by: Caller) -> Result<integrations::Added> {
        let gateway = self.clone();
        detached(async move {
            let (added, replaced) = gateway.integrations.add(request).await?;
            if let Some(replaced) = replaced {
                gateway.approvals.discard(Some(&replaced)).await?;
            }
            gateway.audit.note(audit::Row::new(by, &added.installation.listing.id, "", Outcome::Installed));
            Ok(added)
        })
        .await
    }

    pub async fn uninstall(self: &Arc<Self>, id: &str, by: Caller) -> Result<()> {
        let (gateway, id) = (self.clone(), id.to_owned());
        detached(async move {
            let removed = gateway.integrations.remove(&id).await?;
            gateway.audit.note(audit::Row::new(by, &id, "", Outcome::Removed));
            gateway.approvals.discard(Some(&removed)).await
        })
        .await
    }

    /// Forgets the owner, after all that the owner's say protected. An integration goes whole, since its command
    /// or URL can be a credential as much as its token.
    pub async fn reset(self: &Arc<Self>, by: Caller) -> Result<()> {
        let gateway = self.clone();
        detached(async move {
            for installation in gateway.integrations.all() {
                gateway.uninstall(&installation.listing.id, by.clone()).await?;
            }
            gateway.approvals.discard(None).await?;
            gateway.keys.revoke_all().await?;
            gateway.settings.reset().await?;
            gateway.owner.reset().await?;
            gateway.audit.note(audit::Row::new(by, "", "", Outcome::OwnerReset));
            gateway.audit.flush().await;
            Ok(())
        })
        .await
    }

    /// Stops the servers, and returns once the audit log is on disk.
    pub async fn close(&self) {
        let all = [self.integrations.all(), self.accounts.registry.all()].concat();
        futures_util::future::join_all(all.iter().map(|installation| installation.close())).await;
        self.audit.flush().await;
    }
}

/// Runs `work` to its end even if the caller stops waiting for it.
fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    // Spawned at once, so that the caller's future holds a handle and not the work.
    let task = tokio::spawn(work);
    async { task.await.map_err(|error| Failure::Internal(format!("roost failed: {error}")))? }
}

/// SHA-256, as text.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(ring::digest::digest(&ring::digest::SHA256, bytes.as_ref()))
}

/// The digest of JSON, whatever the order of its keys.
fn digest_of(mut value: serde_json::Value) -> String {
    value.sort_all_objects();
    digest(value.to_string())
}

/// For `tests/fuzz`, which cannot reach a private module.
#[cfg(fuzzing)]
pub fn read_openapi(text: &str) {
    for layout in [openapi::Layout::Flat, openapi::Layout::Grouped] {
        let _ = openapi::Document::parse(text, None, layout);
    }
}
