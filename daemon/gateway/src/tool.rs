//! Tools, and who may use which.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use crate::{Caller, Failure};

pub type Arguments = Map<String, Value>;

/// What runs a tool.
pub trait Source: Send + Sync {
    fn call<'a>(&'a self, caller: &'a Caller, arguments: &'a Arguments) -> BoxFuture<'a, Result<Value, Failure>>;
}

pub struct Tool {
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
    /// Such calls may run side by side.
    pub read_only: bool,
    pub source: Box<dyn Source>,
}

/// Tools by name.
pub type Toolbox = BTreeMap<String, Tool>;

/// The tools of a toolbox that a caller may use.
pub enum Grants {
    All,
    Only(BTreeSet<String>),
}

impl Grants {
    pub fn allows(&self, tool: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(tools) => tools.contains(tool),
        }
    }
}
