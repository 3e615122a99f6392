//! Reads an agent directory into an immutable [`Bundle`], or into problems that name a file and a line.
//!
//! Invariant: every read goes through one `Reader`, which records it. What was read is a [`Snapshot`] that
//! builds the same bundle again without the directory; where it looked is a [`Footprint`] for the watcher.
//! This crate never writes to an agent directory.

mod agents;
mod dotenv;
mod environment;
mod inventory;
mod knowledge;
mod loader;
mod manifest;
mod markdown;
mod problem;
mod reader;
mod skills;
mod stores;
mod watcher;

use std::{collections::BTreeMap, path::Path};

pub use agents::{Access, Agent, Tier};
pub use environment::{Environment, Variable, Variables};
pub use inventory::Inventory;
pub use knowledge::Document;
pub use manifest::{Manifest, ModelSlot};
pub use problem::Problem;
pub use reader::{Footprint, Snapshot};
pub use skills::Skill;
pub use stores::StoreDef;
pub use watcher::Watcher;

use crate::{loader::Loader, reader::Reader};

/// One version of an agent directory.
#[derive(Debug)]
pub struct Bundle {
    pub manifest: Manifest,
    pub agents: BTreeMap<String, Agent>,
    pub skills: BTreeMap<String, Skill>,
    pub knowledge: BTreeMap<String, Document>,
    pub stores: BTreeMap<String, StoreDef>,
    pub inventory: Inventory,
}

impl Bundle {
    /// The agent that answers when none is named: `default`, or the only one.
    pub fn default_agent(&self) -> Option<&Agent> {
        self.agents.get(agents::DEFAULT).or_else(|| self.agents.values().next().filter(|_| self.agents.len() == 1))
    }
}

/// The outcome of a load. `bundle` is whole only when `errors` is empty.
pub struct Loaded {
    pub bundle: Bundle,
    pub environment: Environment,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    pub snapshot: Snapshot,
    pub footprint: Footprint,
}

/// Loads the agent in `dir`, with `saved` variables over the `.env` files of `dir` and then of `cwd`.
pub fn load(dir: &Path, cwd: &Path, saved: Variables) -> Loaded {
    build(Reader::of_disk(dir), cwd, saved)
}

/// Loads what an earlier [`load`] read, whatever has become of the files.
pub fn load_snapshot(dir: &Path, cwd: &Path, saved: Variables, snapshot: Snapshot) -> Loaded {
    build(Reader::of_snapshot(dir, snapshot), cwd, saved)
}

fn build(reader: Reader, cwd: &Path, saved: Variables) -> Loaded {
    let mut loader = Loader::new(reader);
    let mut environment = Environment::load(&mut loader, cwd, saved);
    let manifest = manifest::load(&mut loader, &mut environment);
    let skills = skills::load(&mut loader);
    let knowledge = knowledge::load(&mut loader);
    let stores = stores::load(&mut loader);
    let inventory = inventory::load(&mut loader, &manifest, &mut environment);
    let agents = agents::load(&mut loader, &manifest, &skills, &stores, &inventory);
    let Loader { reader, errors, warnings } = loader;
    let (snapshot, footprint) = reader.finish();
    let bundle = Bundle { manifest, agents, skills, knowledge, stores, inventory };
    Loaded { bundle, environment, errors, warnings, snapshot, footprint }
}
