//! The owner: the person who knows a passphrase that the agents on their account do not.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use roost_store::{Batch, Key, Range, Store, Vault, random_id};
use tokio::sync::{Mutex, watch};

use crate::{
    Failure, Result, digest,
    factors::{Factors, Outcome, Proof},
};

const SECRET: &str = "owner";
const MAX_FAILURES: usize = 5;
const FAILURE_WINDOW: Duration = Duration::from_secs(60);
const SIGN_IN_LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Shows that the owner has spoken. Only this module makes one.
#[derive(Clone, Copy)]
pub struct Verified(());

pub struct Owner {
    store: Store,
    vault: Vault,
    /// The recent failures. It is held during a check, so one hash is computed at a time.
    failures: Mutex<VecDeque<Instant>>,
    exists: watch::Sender<bool>,
}

impl Owner {
    pub(crate) async fn load(store: Store, vault: Vault) -> Result<Self> {
        let exists = watch::Sender::new(vault.get::<Factors>(SECRET).await?.is_some());
        Ok(Self { store, vault, failures: Mutex::default(), exists })
    }

    pub(crate) fn existence(&self) -> watch::Receiver<bool> {
        self.exists.subscribe()
    }

    /// Whether there is an owner, and whether a code is needed beside the passphrase.
    pub async fn status(&self) -> Result<(bool, bool)> {
        Ok(self.vault.get::<Factors>(SECRET).await?.map_or((false, false), |record| (true, record.has_totp())))
    }

    async fn record(&self) -> Result<Factors> {
        self.vault.get(SECRET).await?.ok_or(Failure::NoOwner)
    }

    pub async fn verify(&self, proof: Proof) -> Result<Verified> {
        let mut failures = self.failures.lock().await;
        let mut record = self.record().await?;
        failures.retain(|at| at.elapsed() < FAILURE_WINDOW);
        if failures.len() >= MAX_FAILURES {
            return Err(Failure::Throttled("too many wrong tries; wait a minute".into()));
        }
        if record.has_totp() && proof.code.is_none() {
            return Err(Failure::NotOwner("the code from the owner's authenticator is needed too".into()));
        }
        // Counted first, so that hanging up does not make a try free.
        failures.push_back(Instant::now());
        let wrong = if record.has_totp() { "the passphrase or the code is wrong" } else { "the passphrase is wrong" };
        match record.check(proof).await? {
            Outcome::Wrong | Outcome::WrongCode => return Err(Failure::NotOwner(wrong.into())),
            Outcome::UsedCode => {
                return Err(Failure::NotOwner("that code has been used; wait for the next one".into()));
            }
            Outcome::Right if record.has_totp() => self.vault.put(SECRET, &record).await?,
            Outcome::Right => {}
        }
        failures.pop_back();
        Ok(Verified(()))
    }

    /// Sets the first passphrase or, for the owner, changes it and signs every browser out.
    pub async fn set(&self, passphrase: String, owner: Option<&Verified>) -> Result<Verified> {
        let _one_at_a_time = self.failures.lock().await;
        let old = self.vault.get::<Factors>(SECRET).await?;
        if old.is_some() && owner.is_none() {
            return Err(Failure::NotOwner("changing the passphrase needs the old one".into()));
        }
        let mut record = old.unwrap_or_default();
        record.set_password(passphrase, "passphrase").await?;
        self.store.delete_all(sign_ins()).await?;
        self.vault.put(SECRET, &record).await?;
        self.exists.send_replace(true);
        Ok(Verified(()))
    }

    /// Takes a URL and a code made from it, or `None` to stop asking for codes.
    pub async fn set_totp(&self, new: Option<(String, String)>, _: &Verified) -> Result<()> {
        let _one_at_a_time = self.failures.lock().await;
        let mut record = self.record().await?;
        record.set_totp(new)?;
        self.store.delete_all(sign_ins()).await?;
        Ok(self.vault.put(SECRET, &record).await?)
    }

    pub(crate) async fn reset(&self) -> Result<()> {
        let mut failures = self.failures.lock().await;
        self.store.delete_all(sign_ins()).await?;
        self.store.delete_all(delegates()).await?;
        self.vault.delete(SECRET).await?;
        self.exists.send_replace(false);
        failures.clear();
        Ok(())
    }

    /// A token that stands for the passphrase for a while. Only its hash is kept.
    pub async fn sign_in(&self, _: &Verified) -> Result<String> {
        let token = format!("owner_{}", random_id(48));
        let batch = self.forget_expired().await?;
        self.store.commit(batch.put(sign_ins().text(&digest(&token)), &(Timestamp::now() + SIGN_IN_LIFETIME))).await?;
        Ok(token)
    }

    async fn forget_expired(&self) -> Result<Batch> {
        let (mut batch, mut next, now) = (Batch::new(), Some(Range::new(sign_ins())), Timestamp::now());
        while let Some(range) = next {
            let page = self.store.range::<Timestamp>(&range).await?;
            let expired = page.keys.into_iter().zip(page.items).filter(|(_, expiry)| *expiry <= now);
            batch = expired.fold(batch, |batch, (key, _)| batch.delete(key));
            next = page.next;
        }
        Ok(batch)
    }

    pub async fn signed_in(&self, token: &str) -> Result<Verified> {
        let expiry = self.store.get::<Timestamp>(&sign_ins().text(&digest(token))).await?;
        expiry
            .filter(|expiry| *expiry > Timestamp::now())
            .map(|_| Verified(()))
            .ok_or_else(|| Failure::NotOwner("sign in as the owner".into()))
    }

    pub async fn sign_out(&self, token: &str) -> Result<()> {
        Ok(self.store.commit(Batch::new().delete(sign_ins().text(&digest(token)))).await?)
    }

    /// Lets somebody else approve in the owner's name.
    pub async fn delegate(&self, to: &str, _: &Verified) -> Result<()> {
        Ok(self.store.commit(Batch::new().put(delegates().text(to), &Timestamp::now())).await?)
    }

    pub async fn undelegate(&self, from: &str) -> Result<()> {
        Ok(self.store.commit(Batch::new().delete(delegates().text(from))).await?)
    }

    pub async fn delegated(&self, to: &str) -> Result<Option<Verified>> {
        Ok(self.store.get::<Timestamp>(&delegates().text(to)).await?.map(|_| Verified(())))
    }

    pub fn watch_delegates(&self) -> watch::Receiver<()> {
        self.store.watch(delegates())
    }
}

fn sign_ins() -> Key {
    Key::new("owner-sign-in")
}

fn delegates() -> Key {
    Key::new("owner-delegate")
}
