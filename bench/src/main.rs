//! `make bench`: roost beside its peers and beside the floor, against mocks that answer at once.
//!
//! A measurement checks the answer that it timed; docs/performance.md names the few that cannot.

mod agents;
mod evals;
mod floors;
mod gateway;
mod heavy;
mod hub;
mod measure;
mod opencode;
mod paths;
mod peers;
mod roost;
mod row;
mod runner;
mod sizes;
mod streams;
mod subject;

use std::{
    env,
    error::Error,
    path::{Path, PathBuf},
};

use roost_mocks::MockModel;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

type Part = fn(&Path, &MockModel) -> Result<Vec<row::Row>>;

/// The word for `ONLY`, the heading, and what measures it from the directory of the peers.
const PARTS: [(&str, &str, Part); 10] = [
    ("sessions", "Beside OpenCode", peers::compare),
    ("paths", "Turns, rows and reloads", |_, model| paths::compare(model)),
    ("streams", "Streams", |_, model| streams::compare(model)),
    ("gateway", "The gateway", gateway::compare),
    ("heavy", "Reads, on an empty and a heavy home", |_, model| heavy::compare(model)),
    ("agents", "Scripts, stores and a corpus", |_, model| agents::compare(model)),
    ("evals", "Evals", |_, model| evals::compare(model)),
    ("sizes", "Large inputs and a long history", |_, model| sizes::compare(model)),
    ("runner", "A runner", runner::compare),
    ("hub", "The hub", hub::compare),
];

fn main() -> Result {
    #[expect(deprecated, reason = "the other provider, aws-lc, is a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let descriptors = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors })?;
    let installed = PathBuf::from(env::var_os("ROOST_PEERS").ok_or("run this with `make bench`")?);
    let (only, words): (Vec<_>, _) = (env::args().skip(1).collect(), PARTS.map(|(word, ..)| word));
    if !only.iter().all(|word| words.contains(&word.as_str())) {
        return Err(format!("ONLY takes any of {}", words.join(", ")).into());
    }
    let (model, mut parts) = (MockModel::instant(), Vec::new());
    let wanted = PARTS.into_iter().filter(|(word, ..)| only.is_empty() || only.iter().any(|own| own == word));
    let outcome = wanted.into_iter().try_for_each(|(word, heading, measure)| {
        eprintln!("measuring {word}");
        measure(&installed, &model).map(|rows| parts.push((heading, rows)))
    });
    println!("{}", row::table(&parts));
    outcome
}
