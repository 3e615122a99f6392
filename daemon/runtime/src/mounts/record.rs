//! What a mount needs to come back. These types are a stored format.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
    sync::Arc,
};

use roost_bundle::{Problem, Snapshot, Variables};
use roost_model::Choice;
use roost_store::{Key, Store};
use serde::{Deserialize, Serialize};

use crate::{Error, engine::Settings};

/// The flags of `roost dev`, but for those that choose the model.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Flags {
    pub host: IpAddr,
    pub port: Option<u16>,
    /// For requests that name none.
    pub scope: String,
    pub watch: bool,
    pub allow_origins: Vec<String>,
    #[serde(default)]
    pub no_traces: bool,
}

impl Default for Flags {
    fn default() -> Self {
        Self {
            host: Ipv4Addr::LOCALHOST.into(),
            port: None,
            scope: "local".into(),
            watch: true,
            allow_origins: Vec::new(),
            no_traces: false,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Agent,
    OpenCode,
    Acp,
    /// It builds deployments and mounts them, and is no agent itself.
    Host,
    Deployment,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    pub name: String,
    /// Canonical.
    pub dir: PathBuf,
    pub flags: Flags,
    #[serde(default)]
    pub kind: Kind,
    pub(super) last_port: Option<u16>,
    /// Whether it starts with the daemon.
    pub wanted: bool,
    /// Of the keys that open it from beyond loopback, oldest first.
    pub(super) key_hashes: Vec<String>,
    #[serde(default)]
    pub created_at: jiff::Timestamp,
}

impl Record {
    /// Of a mount that has never served.
    pub(crate) fn new(id: String, name: String, dir: PathBuf, flags: Flags) -> Self {
        Self {
            id,
            name,
            dir,
            flags,
            kind: Kind::Agent,
            last_port: None,
            wanted: false,
            key_hashes: Vec::new(),
            created_at: jiff::Timestamp::now(),
        }
    }

    pub(crate) fn unloadable(&self, problems: &[Problem]) -> Error {
        let lines: String = problems.iter().map(|problem| format!("\n  {problem}")).collect();
        Error::invalid(format!("the agent in {} does not load:{lines}", self.dir.display()))
    }

    pub(super) fn table() -> Key {
        Key::new("mount")
    }

    pub(super) fn key(&self) -> Key {
        Self::table().text(&self.id)
    }

    pub(crate) async fn stored(store: &Store, id: &str) -> roost_store::Result<Option<Self>> {
        store.get(&Self::table().text(id)).await
    }

    pub(super) fn secret_name(&self) -> String {
        format!("mounts/{}", self.id)
    }
}

/// Everything besides the files that decides what a load comes to. It is kept in the vault, since a base URL
/// can hold a password just as a variable can.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inputs {
    pub cwd: PathBuf,
    pub model: Choice,
    /// From the shell of the latest `roost dev`.
    pub shell: Variables,
    /// From `roost env set`. A name is in one of the two maps at most.
    pub set: Variables,
    /// Set by `roost run`.
    #[serde(default)]
    pub runner: Option<Box<Settings>>,
    #[serde(default)]
    pub link: Option<Box<super::LinkSettings>>,
    #[serde(default)]
    pub hub_use: Option<Box<crate::HubUse>>,
    /// Its code is not trusted with this machine.
    #[serde(default)]
    pub is_deployed: bool,
}

impl Inputs {
    pub fn is_host(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.hosting.is_some())
    }

    pub fn saved(&self) -> Variables {
        self.shell.clone().into_iter().chain(self.set.clone()).collect()
    }
}

/// The last version that loaded without errors.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastGood {
    pub inputs: Inputs,
    pub snapshot: Arc<Snapshot>,
}
