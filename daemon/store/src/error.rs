//! How the store fails.

use std::io;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store has format {found}, and this roost knows formats up to {}; upgrade roost", crate::FORMAT)]
    NewerFormat { found: u32 },
    #[error("a record changed while it was being updated")]
    Conflict,
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error("stored data is damaged: the records hold {found} of the {expected} commits that were made")]
    Lost { found: u64, expected: u64, witness: std::path::PathBuf },
    #[error("{0}")]
    Backup(String),
    #[error("the vault cannot be opened: {0}")]
    Vault(String),
    #[error("the PostgreSQL database cannot be used: {0}")]
    Database(String),
    #[error("the disk failed: {0}")]
    Io(#[from] io::Error),
}

impl Error {
    /// For a failure that several callers are told of.
    pub(crate) fn copied(&self) -> Self {
        match self {
            Self::Io(error) => Self::Io(io::Error::new(error.kind(), error.to_string())),
            &Self::Lost { found, expected, ref witness } => Self::Lost { found, expected, witness: witness.clone() },
            Self::Damaged(why) => Self::Damaged(why.clone()),
            other => Self::Damaged(other.to_string()),
        }
    }
}

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) => Self::Io(error),
            sled::Error::Corruption { .. } => Self::Damaged("its database of records cannot be read".into()),
            other => Self::Damaged(other.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("a record cannot be decoded: {error}"))
    }
}
