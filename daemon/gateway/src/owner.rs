//! The owner: the person who knows a passphrase that the agents on their account do not.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use roost_store::{Batch, Key, Store, Vault, random_bytes, random_id, unblock};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};
use totp_rs::{Builder, Totp};

use crate::{Failure, Result, digest};

const SECRET: &str = "owner";
const PASSPHRASE_CHARS: std::ops::RangeInclusive<usize> = 8..=1000;
const MAX_FAILURES: usize = 5;
const FAILURE_WINDOW: Duration = Duration::from_secs(60);
const SIGN_IN_LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Shows that the owner has spoken. Only this module makes one.
#[derive(Clone, Copy)]
pub struct Verified(());

pub struct Proof {
    pub passphrase: String,
    pub code: Option<String>,
}

/// A stored format.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    salt: [u8; 16],
    /// Argon2id with 19 MiB, two passes and one lane.
    hash: String,
    totp: Option<SecondFactor>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SecondFactor {
    url: String,
    /// No code of this step or an earlier one is accepted again.
    last_step: u64,
}

pub struct Owner {
    store: Store,
    vault: Vault,
    /// The recent failures. It is held during a check, so one hash is computed at a time.
    failures: Mutex<VecDeque<Instant>>,
    exists: watch::Sender<bool>,
}

impl Owner {
    pub(crate) async fn load(store: Store, vault: Vault) -> Result<Self> {
        let exists = watch::Sender::new(vault.get::<Record>(SECRET).await?.is_some());
        Ok(Self { store, vault, failures: Mutex::default(), exists })
    }

    pub(crate) fn existence(&self) -> watch::Receiver<bool> {
        self.exists.subscribe()
    }

    /// Whether there is an owner, and whether a code is needed beside the passphrase.
    pub async fn status(&self) -> Result<(bool, bool)> {
        Ok(self.vault.get::<Record>(SECRET).await?.map_or((false, false), |record| (true, record.totp.is_some())))
    }

    async fn record(&self) -> Result<Record> {
        self.vault.get(SECRET).await?.ok_or(Failure::NoOwner)
    }

    pub async fn verify(&self, proof: Proof) -> Result<Verified> {
        let mut failures = self.failures.lock().await;
        let mut record = self.record().await?;
        failures.retain(|at| at.elapsed() < FAILURE_WINDOW);
        if failures.len() >= MAX_FAILURES {
            return Err(Failure::Throttled("too many wrong tries; wait a minute".into()));
        }
        if record.totp.is_some() && proof.code.is_none() {
            return Err(Failure::NotOwner("the code from the owner's authenticator is needed too".into()));
        }
        // Counted first, so that hanging up does not make a try free.
        failures.push_back(Instant::now());
        let wrong =
            if record.totp.is_some() { "the passphrase or the code is wrong" } else { "the passphrase is wrong" };
        if hash(proof.passphrase, record.salt).await? != record.hash {
            return Err(Failure::NotOwner(wrong.into()));
        }
        if let Some(factor) = &mut record.totp {
            let step =
                step_of(&factor.url, &proof.code.unwrap_or_default()).ok_or_else(|| Failure::NotOwner(wrong.into()))?;
            if step <= std::mem::replace(&mut factor.last_step, step) {
                return Err(Failure::NotOwner("that code has been used; wait for the next one".into()));
            }
            self.vault.put(SECRET, &record).await?;
        }
        failures.pop_back();
        Ok(Verified(()))
    }

    /// Sets the first passphrase or, for the owner, changes it and signs every browser out.
    pub async fn set(&self, passphrase: String, owner: Option<&Verified>) -> Result<Verified> {
        let _one_at_a_time = self.failures.lock().await;
        let old = self.vault.get::<Record>(SECRET).await?;
        if old.is_some() && owner.is_none() {
            return Err(Failure::NotOwner("changing the passphrase needs the old one".into()));
        }
        if !PASSPHRASE_CHARS.contains(&passphrase.chars().count()) {
            return Err(Failure::Invalid(format!(
                "a passphrase has {} to {} characters",
                PASSPHRASE_CHARS.start(),
                PASSPHRASE_CHARS.end()
            )));
        }
        let salt = random_bytes();
        let record = Record { salt, hash: hash(passphrase, salt).await?, totp: old.and_then(|old| old.totp) };
        self.store.delete_all(sign_ins()).await?;
        self.vault.put(SECRET, &record).await?;
        self.exists.send_replace(true);
        Ok(Verified(()))
    }

    /// A new `otpauth://` URL, which counts once [`Self::set_totp`] has seen a code made from it.
    pub fn propose_totp() -> Result<String> {
        let totp = Builder::new()
            .with_secret(random_bytes::<20>())
            .with_issuer(Some("roost"))
            .with_account_name("owner")
            .build();
        totp.and_then(|totp| totp.to_url()).map_err(|error| Failure::Internal(error.to_string()))
    }

    /// Takes a URL and a code made from it, or `None` to stop asking for codes.
    pub async fn set_totp(&self, new: Option<(String, String)>, _: &Verified) -> Result<()> {
        let _one_at_a_time = self.failures.lock().await;
        let confirm = |(url, code): (String, String)| {
            let last_step = step_of(&url, &code)
                .ok_or_else(|| Failure::Invalid("that code is wrong, and nothing was changed".into()))?;
            Result::Ok(SecondFactor { url, last_step })
        };
        let record = Record { totp: new.map(confirm).transpose()?, ..self.record().await? };
        self.store.delete_all(sign_ins()).await?;
        Ok(self.vault.put(SECRET, &record).await?)
    }

    pub(crate) async fn reset(&self) -> Result<()> {
        let mut failures = self.failures.lock().await;
        self.store.delete_all(sign_ins()).await?;
        self.vault.delete(SECRET).await?;
        self.exists.send_replace(false);
        failures.clear();
        Ok(())
    }

    /// A token that stands for the passphrase for a while. Only its hash is kept.
    pub async fn sign_in(&self, _: &Verified) -> Result<String> {
        let token = format!("owner_{}", random_id(48));
        self.store
            .commit(Batch::new().put(sign_ins().text(&digest(&token)), &(Timestamp::now() + SIGN_IN_LIFETIME)))
            .await?;
        Ok(token)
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
}

fn sign_ins() -> Key {
    Key::new("owner-sign-in")
}

async fn hash(passphrase: String, salt: [u8; 16]) -> Result<String> {
    unblock(move || {
        let (mut key, params) = ([0; 32], argon2::Params::new(19 << 10, 2, 1, None)?);
        argon2::Argon2::from(params).hash_password_into(passphrase.as_bytes(), &salt, &mut key).map(|()| digest(key))
    })
    .await
    .map_err(|error| Failure::Internal(format!("the passphrase cannot be hashed: {error}")))
}

fn step_of(url: &str, code: &str) -> Option<u64> {
    Totp::from_url(url).ok()?.check_current(&code.replace(' ', ""))
}
