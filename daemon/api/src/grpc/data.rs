//! `roost.v1.Data`.

use std::path::Path;

use roost_gateway::{Failure, Result};
use roost_proto::{BackedUp, BackupRequest, Diagnosis, Empty, RestoreRequest, Restored, Rotation, data_server::Data};
use roost_store::{
    Store, Vault, VaultKey,
    backup::{self, Unpacked},
};
use tonic::{Request, Response};

use super::{Daemon, Reply, reply};

const MIN_PASSPHRASE_CHARS: usize = 8;

impl Daemon {
    pub(super) fn rotation(&self) -> backup::Rotation {
        backup::Rotation { dir: self.home.backups() }
    }

    /// Without the runtime no passphrase can be checked, so then the store counts as closed.
    pub(super) fn opened(&self) -> Result<&(Store, Vault)> {
        let closed =
            |why: &dyn std::fmt::Display| Failure::Conflict(format!("the daemon cannot open its store: {why}"));
        self.runtime.as_ref().map_err(|why| closed(why))?;
        self.storage.as_ref().map_err(|why| closed(why))
    }

    /// With whichever of the keys at hand opens it.
    async fn vault_of(&self, backup: &Unpacked, request: &RestoreRequest) -> Result<Vault> {
        let named = request.key_file.as_deref().map(|file| VaultKey::require(file.as_ref())).transpose()?;
        let own = VaultKey::read(&self.home.vault_key()).ok().flatten();
        let within = match backup.sealed_key.as_deref().zip(request.passphrase.clone()) {
            Some((sealed, passphrase)) => VaultKey::unsealed(sealed, passphrase).await,
            None => None,
        };
        for vault in [named, own, within].into_iter().flatten().map(|key| Vault::unchecked(backup.store.clone(), key)) {
            if vault.has_right_key().await {
                return Ok(vault);
            }
        }
        Err(match (&backup.sealed_key, &request.passphrase) {
            (None, _) => Failure::Invalid(
                "this backup's secrets need the vault.key of the home that it is from; name that with --key".into(),
            ),
            (Some(_), None) => Failure::Denied("this backup needs the passphrase that it was taken with".into()),
            (Some(_), Some(_)) => Failure::Denied("that is not the passphrase that this backup was taken with".into()),
        })
    }

    async fn restore_from(&self, request: RestoreRequest) -> Result<Restored> {
        let restored = backup::Restored::beside(&self.home.store());
        let backup = restored.unpack(request.file.as_ref()).await?;
        let (vault, made_at) = (self.vault_of(&backup, &request).await?, Some(backup.made_at.into()));
        if let Some((url, key_file)) = request.database_url.zip(request.vault_key) {
            let store = Store::shared(&url).await?;
            roost_hub::import(&backup, &vault, &store, &Vault::with_key_in(store.clone(), key_file.as_ref()).await?)
                .await?;
            return Ok(Restored { made_at });
        }
        // The home keeps its key, so the store that is set aside and the daily backups can still be opened.
        let own = Vault::unchecked(backup.store.clone(), VaultKey::read_or_create(&self.home.vault_key())?);
        if !own.has_right_key().await {
            backup.reseal("", &vault, &own).await?;
        }
        drop((vault, own));
        restored.stage(backup)?;
        self.stop.cancel();
        Ok(Restored { made_at })
    }
}

#[tonic::async_trait]
impl Data for Daemon {
    async fn backup(&self, request: Request<BackupRequest>) -> Reply<BackedUp> {
        let BackupRequest { file, passphrase } = request.into_inner();
        reply(async {
            let ((store, vault), has_key) = (self.opened()?, passphrase.is_some());
            let sealed_key = match passphrase {
                Some(short) if short.chars().count() < MIN_PASSPHRASE_CHARS => {
                    return Err(Failure::Invalid(format!(
                        "a passphrase has at least {MIN_PASSPHRASE_CHARS} characters"
                    )));
                }
                Some(passphrase) => Some(vault.sealed_key(passphrase).await?),
                None => None,
            };
            Ok(BackedUp { bytes: store.back_up(Path::new(&file), sealed_key).await?, file, has_key })
        })
        .await
    }

    async fn keep_backups(&self, request: Request<Rotation>) -> Reply<Rotation> {
        let (keep, rotation) = (request.into_inner().keep, self.rotation());
        reply(async {
            rotation.keep(&self.opened()?.0, keep).await?;
            Ok(Rotation { keep, dir: rotation.dir.display().to_string() })
        })
        .await
    }

    async fn restore(&self, request: Request<RestoreRequest>) -> Reply<Restored> {
        reply(Box::pin(self.restore_from(request.into_inner()))).await
    }

    async fn doctor(&self, _: Request<Empty>) -> Reply<Diagnosis> {
        let findings = self.diagnose().await;
        Ok(Response::new(Diagnosis { ok: findings.iter().all(|finding| finding.ok), findings }))
    }
}
