//! Secrets, sealed with XChaCha20-Poly1305.
//!
//! The key is a file outside the store, so the vault opens at boot with nobody there, and a copy of the store
//! alone reveals nothing. Each secret is bound to its name.

use std::{fs, path::Path};

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305, XNonce,
    aead::{Aead, Payload},
};
use serde::{Serialize, de::DeserializeOwned};
use unicode_normalization::UnicodeNormalization;

use crate::{Error, Result, Store, encode, files, unblock};

const NONCE_LEN: usize = 24;
const SALT_LEN: usize = 16;

/// Sealed when the key is made, so that a lost or swapped key is noticed before anything is overwritten.
const WITNESS: &str = "witness";

#[derive(Clone)]
pub struct Vault {
    store: Store,
    key: VaultKey,
}

#[derive(Clone, PartialEq)]
pub struct VaultKey([u8; 32]);

impl VaultKey {
    /// From 64 hex digits, or from the 32 bytes themselves. `None` if there is no such file.
    pub fn read(file: &Path) -> Result<Option<Self>> {
        let unusable = |why: &dyn std::fmt::Display| Error::Vault(format!("{} {why}", file.display()));
        let bytes = files::if_found(fs::read(file)).map_err(|why| unusable(&format_args!("cannot be read: {why}")))?;
        let parse = |bytes: Vec<u8>| {
            let digits = hex::decode(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii());
            digits
                .unwrap_or(bytes)
                .try_into()
                .map(Self)
                .map_err(|_| unusable(&"is not a key of 64 hex digits in ASCII or UTF-8"))
        };
        bytes.map(parse).transpose()
    }

    pub fn require(file: &Path) -> Result<Self> {
        Self::read(file)?.ok_or_else(|| wrong_key(file, "is missing"))
    }

    pub fn read_or_create(file: &Path) -> Result<Self> {
        let create = || {
            let key = files::random_bytes();
            Ok(files::replace(file, &key).map(|()| Self(key))?)
        };
        Self::read(file)?.map_or_else(create, Ok)
    }

    fn seal(&self, name: &str, plain: &[u8]) -> Result<Vec<u8>> {
        let (nonce, payload) = (files::random_bytes::<NONCE_LEN>(), Payload { msg: plain, aad: name.as_bytes() });
        let sealed = XChaCha20Poly1305::new(&self.0.into()).encrypt(&XNonce::from(nonce), payload);
        Ok([&nonce[..], &sealed.map_err(|_| Error::Vault(format!("`{name}` is too large to seal")))?].concat())
    }

    fn unseal(&self, name: &str, blob: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = blob.split_first_chunk::<NONCE_LEN>()?;
        XChaCha20Poly1305::new(&self.0.into())
            .decrypt(&XNonce::from(*nonce), Payload { msg: sealed, aad: name.as_bytes() })
            .ok()
    }

    /// Opens what [`Vault::sealed_key`] has made.
    pub async fn unsealed(sealed: &[u8], passphrase: String) -> Option<Self> {
        let (salt, blob) = sealed.split_first_chunk()?;
        Self(stretched(passphrase, *salt).await?).unseal("vault.key", blob)?.try_into().ok().map(Self)
    }
}

impl Vault {
    /// Opens the vault with the key in `key_file`, which is created for a new store.
    pub async fn open(store: Store, key_file: &Path) -> Result<Self> {
        if store.get_blob(&blob_name(WITNESS)).await?.is_none() {
            VaultKey::read_or_create(key_file)?;
        }
        Self::with_key_in(store, key_file).await
    }

    /// With a key that somebody else has made.
    pub async fn with_key_in(store: Store, key_file: &Path) -> Result<Self> {
        let (_alone, vault) = (store.lease(WITNESS).await?, Self::unchecked(store, VaultKey::require(key_file)?));
        match vault.get::<()>(WITNESS).await {
            Ok(None) => vault.put(WITNESS, &()).await?,
            Err(Error::Damaged(_)) => return Err(wrong_key(key_file, "is the key of another store")),
            opened => _ = opened?,
        }
        Ok(vault)
    }

    /// The key need not be the one that the store's secrets are sealed with.
    pub fn unchecked(store: Store, key: VaultKey) -> Self {
        Self { store, key }
    }

    pub async fn has_right_key(&self) -> bool {
        self.get::<()>(WITNESS).await.is_ok_and(|found| found.is_some())
    }

    /// A vault that is gone with its last handle.
    pub fn in_memory() -> Self {
        Self::unchecked(Store::in_memory(), VaultKey(files::random_bytes()))
    }

    /// Its key as a salt, followed by the key sealed with what the passphrase and that salt come to.
    pub async fn sealed_key(&self, passphrase: String) -> Result<Vec<u8>> {
        let salt = files::random_bytes();
        let outer = stretched(passphrase, salt)
            .await
            .map(VaultKey)
            .ok_or_else(|| Error::Vault("the passphrase is too long".into()))?;
        Ok([&salt[..], &outer.seal("vault.key", &self.key.0)?].concat())
    }

    pub async fn put(&self, name: &str, secret: &impl Serialize) -> Result<()> {
        self.store.put_blob(&blob_name(name), self.key.seal(name, &encode(secret))?).await
    }

    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(blob) = self.store.get_blob(&blob_name(name)).await? else { return Ok(None) };
        // A decoding error could quote the secret, so it is not passed on.
        let secret = self.key.unseal(name, &blob).and_then(|plain| serde_json::from_slice(&plain).ok());
        secret.map(Some).ok_or_else(|| Error::Damaged(format!("the secret `{name}` cannot be opened")))
    }

    /// One that was damaged before it was backed up is copied as it is, and so costs only itself.
    pub(crate) async fn copy_to(&self, other: &Self, name: &str) -> Result<()> {
        let blob = self.store.get_blob(&blob_name(name)).await?.unwrap_or_default();
        let resealed = self.key.unseal(name, &blob).map(|plain| other.key.seal(name, &plain)).transpose()?;
        other.store.put_blob(&blob_name(name), resealed.unwrap_or(blob)).await
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        self.store.delete_blob(&blob_name(name)).await
    }
}

/// Argon2id with 19 MiB, two passes and one lane. `None` if the passphrase is too long.
///
/// It takes the passphrase in NFC, since systems differ in whether an accent is a character of its own.
pub async fn stretched(passphrase: String, salt: [u8; SALT_LEN]) -> Option<[u8; 32]> {
    unblock(move || {
        let passphrase: String = passphrase.as_str().nfc().collect();
        let (mut key, costs) = ([0; 32], argon2::Params::new(19 << 10, 2, 1, None).ok()?);
        argon2::Argon2::from(costs).hash_password_into(passphrase.as_bytes(), &salt, &mut key).ok().map(|()| key)
    })
    .await
}

fn blob_name(secret: &str) -> String {
    format!("vault/{secret}")
}

fn wrong_key(file: &Path, why: &str) -> Error {
    Error::Vault(format!("{} {why}; put the key that this store was made with back", file.display()))
}
