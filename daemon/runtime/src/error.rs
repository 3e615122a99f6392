//! What failed, why, and what to do next.

use roost_gateway::Failure;
use roost_model::Unusable;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: Option<String>,
}

#[derive(Debug)]
pub enum ErrorKind {
    Invalid,
    NotFound,
    /// Fine in itself, but not in the present state.
    Conflict,
    NoModel {
        mount: String,
        why: Box<Unusable>,
    },
    /// By a hook.
    Blocked,
    Stopped,
    Internal,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl From<roost_store::Error> for Error {
    fn from(error: roost_store::Error) -> Self {
        let is_damage = matches!(error, roost_store::Error::Damaged(_) | roost_store::Error::Lost { .. });
        let error = Self::new(ErrorKind::Internal, error.to_string());
        if is_damage { error.hint("`roost doctor` says what can be saved") } else { error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure {
            Failure::NotFound(_) => ErrorKind::NotFound,
            Failure::Denied(_) | Failure::Invalid(_) => ErrorKind::Invalid,
            Failure::Conflict(_) => ErrorKind::Conflict,
            _ => ErrorKind::Internal,
        };
        Self::new(kind, failure.to_string())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Invalid => Self::Invalid(error.message),
            _ => Self::Internal(error.message),
        }
    }
}

/// Names for a hint: "`a`, `b`", or "none".
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
