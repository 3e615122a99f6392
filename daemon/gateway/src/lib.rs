//! The one path of a tool call: find the tool, decide, run it with a deadline, audit.
//!
//! Invariant: a [`Source`] is called from [`Gateway::call`] alone, so no call escapes the decision or the audit.

mod audit;
mod tool;

use std::time::{Duration, Instant};

use roost_store::Store;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::audit::Audit;
pub use crate::tool::{Arguments, Grants, Source, Tool, Toolbox};

const DEADLINE: Duration = Duration::from_secs(30);

/// How a call reached the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lane {
    Model,
    Http,
}

/// Who makes a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub lane: Lane,
    pub mount: String,
    pub scope: String,
    pub session: Option<String>,
}

/// Why a call has no result.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("there is no tool named `{0}`")]
    Unknown(String),
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Invalid(String),
    #[error("the tool did not finish within {0:?}, and may or may not have taken effect")]
    TimedOut(Duration),
    #[error("{0}")]
    Failed(String),
}

pub struct Gateway {
    audit: Audit,
}

impl Gateway {
    pub fn new(store: Store) -> Self {
        Self { audit: Audit::spawn(store) }
    }

    pub async fn call(
        &self,
        toolbox: &Toolbox,
        grants: &Grants,
        caller: &Caller,
        name: &str,
        arguments: &Value,
    ) -> Result<Value, Failure> {
        let started = Instant::now();
        let result = async {
            let tool = toolbox.get(name).ok_or_else(|| Failure::Unknown(name.to_owned()))?;
            if !grants.allows(name) {
                return Err(Failure::Denied(format!("this agent is not granted `{name}`")));
            }
            let arguments =
                arguments.as_object().ok_or_else(|| Failure::Invalid("the arguments must be a JSON object".into()))?;
            let running = tool.source.call(caller, arguments);
            tokio::time::timeout(DEADLINE, running).await.unwrap_or(Err(Failure::TimedOut(DEADLINE)))
        }
        .await;
        self.audit.note(caller, name, result.as_ref().err(), started.elapsed()).await;
        result
    }

    /// Returns once every call so far is in the audit log on disk.
    pub async fn flush(&self) {
        self.audit.flush().await;
    }
}
