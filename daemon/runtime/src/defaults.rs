//! The model and keys that `roost model set` saves for all mounts.

use std::sync::Arc;

use roost_bundle::Variables;
use roost_model::{Choice, Defaults, Settings, Unusable};
use roost_store::Vault;
use tokio::sync::{Mutex, watch};

use crate::{Error, Result, detached};

const SECRET: &str = "default-model";

#[derive(Clone)]
pub struct DefaultModel {
    /// Locked while a change is saved.
    vault: Arc<Mutex<Vault>>,
    current: watch::Sender<Arc<Defaults>>,
}

impl DefaultModel {
    pub(crate) async fn load(vault: Vault) -> Result<Self> {
        let current = watch::Sender::new(vault.get(SECRET).await?.unwrap_or_default());
        Ok(Self { vault: Arc::new(Mutex::new(vault)), current })
    }

    pub fn get(&self) -> Arc<Defaults> {
        self.current.borrow().clone()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Arc<Defaults>> {
        self.current.subscribe()
    }

    /// Why a mount that has no settings of its own could not call the saved model.
    pub fn problem(&self) -> Option<Unusable> {
        Self::check(&self.get())
    }

    fn check(defaults: &Defaults) -> Option<Unusable> {
        Settings { flags: &Choice::default(), variable: &|_| None, manifest: None, defaults }.route(None).err()
    }

    pub async fn set(&self, choice: Choice, key: Option<String>, env: Variables) -> Result<()> {
        self.change(move |defaults| {
            let variable = |name: &str| env.get(name).filter(|value| !value.is_empty()).cloned();
            match defaults.set(choice, key, variable).err().or_else(|| Self::check(defaults)) {
                Some(Unusable::Invalid(why)) => Err(Error::invalid(why)),
                _ => Ok(()),
            }
        })
        .await
    }

    pub async fn unset(&self) -> Result<()> {
        self.change(|defaults| {
            *defaults = Defaults::default();
            Ok(())
        })
        .await
    }

    async fn change(&self, edit: impl FnOnce(&mut Defaults) -> Result<()> + Send + 'static) -> Result<()> {
        let this = self.clone();
        detached(async move {
            let vault = this.vault.lock().await;
            let mut defaults = Defaults::clone(&this.get());
            edit(&mut defaults)?;
            vault.put(SECRET, &defaults).await?;
            this.current.send_replace(Arc::new(defaults));
            Ok(())
        })
        .await
    }
}
