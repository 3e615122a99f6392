//! Searching knowledge that is too large for a prompt, by keywords and by meaning.
//!
//! The files are the truth. An index only maps a passage's hash to its vector, so one that is out of date finds less
//! by meaning, and never text that is gone.

mod embedder;
mod indexing;
mod keywords;
mod passages;
mod postgres;
mod vectors;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use roost_bundle::{Bundle, Corpus, Environment};
use roost_store::{Store, unblock};
use serde::Serialize;
use tokio::sync::Mutex;

use self::{
    embedder::Embedder,
    keywords::Keywords,
    passages::{Hash, Passage},
    postgres::Postgres,
    vectors::Vectors,
};
pub use self::{
    indexing::{Indexed, Indexer},
    passages::problems,
};
use crate::{Error, Level, Result, Version, detached, error::listed, mounts::Mount};

const USUAL_LIMIT: usize = 5;
const MAX_LIMIT: usize = 50;
const MAX_QUERY_BYTES: usize = 1000;
/// Of reciprocal rank fusion: how little the very first places count above the next.
const RANK_DAMPING: f32 = 60.0;

/// The corpora of one mount that have been searched.
#[derive(Default)]
pub(crate) struct Library {
    shelves: parking_lot::Mutex<BTreeMap<String, Arc<Slot>>>,
    database: Mutex<Option<Arc<Postgres>>>,
}

type Slot = Mutex<Option<Arc<Shelf>>>;

struct Shelf {
    corpus: Corpus,
    passages: Vec<Passage>,
    /// What is wrong with each file that is not searched.
    left_out: Vec<String>,
    by_hash: HashMap<Hash, u32>,
    keywords: Keywords,
    vectors: Mutex<Option<Arc<Vectors>>>,
}

#[derive(Serialize)]
pub(crate) struct Findings {
    results: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize)]
struct Finding {
    corpus: String,
    source: String,
    heading: String,
    text: String,
    score: f32,
}

/// Names the vectors of one corpus, by one model.
struct IndexName {
    /// In this daemon's store, where an agent is known by its directory.
    local: String,
    /// In a database, which other machines share.
    table: String,
}

impl IndexName {
    fn new(dir: &Path, bundle: &Bundle, app: &str, corpus: &str, embedder: &Embedder) -> Self {
        let digest = |agent: &str| {
            passages::hash(&format!("{agent}\0{app}\0{corpus}\0{}", embedder.model))
                .map(|byte| format!("{byte:02x}"))
                .concat()
        };
        Self {
            local: format!("corpus/{}", digest(&dir.to_string_lossy())),
            table: format!("roost_corpus_{}", digest(&bundle.manifest.name)),
        }
    }
}

fn app_of(environment: &Environment) -> &str {
    environment.get("AMODAL_AGENT_ID").unwrap_or("local")
}

fn database_url(environment: &Environment) -> Option<&str> {
    let general = environment.get("DATABASE_URL").filter(|url| url.starts_with("postgres"));
    environment.get("CORPUS_DATABASE_URL").or(general)
}

impl Library {
    pub fn clear(&self) {
        self.shelves.lock().clear();
    }

    /// Reading a large corpus is worth finishing for the next search, even if this one is given up.
    async fn shelf(&self, dir: PathBuf, name: &str, corpus: &Corpus) -> Result<Arc<Shelf>> {
        let slot = self.shelves.lock().entry(name.to_owned()).or_default().clone();
        let mut slot = slot.lock_owned().await;
        if let Some(shelf) = slot.as_ref().filter(|shelf| shelf.corpus == *corpus) {
            return Ok(shelf.clone());
        }
        let corpus = corpus.clone();
        let read = move || {
            let (passages, left_out) = passages::of(&dir, &corpus)?;
            let by_hash = passages.iter().zip(0..).map(|(passage, number)| (passage.hash, number)).collect();
            let shelf = Shelf {
                keywords: Keywords::of(&passages),
                vectors: Mutex::default(),
                corpus,
                passages,
                left_out,
                by_hash,
            };
            Ok(slot.insert(shelf.into()).clone())
        };
        detached(unblock(read)).await
    }

    async fn database(&self, url: &str, environment: &Environment) -> Result<Arc<Postgres>> {
        let mut kept = self.database.lock().await;
        match kept.as_ref().filter(|database| database.serves(url)) {
            Some(database) => Ok(database.clone()),
            None => Ok(kept.insert(Postgres::connect(url, environment).await?.into()).clone()),
        }
    }
}

impl Shelf {
    async fn vectors(&self, store: &Store, name: &IndexName) -> Result<Option<Arc<Vectors>>> {
        let mut kept = self.vectors.lock().await;
        let stamp = Vectors::stamp(store, name).await?;
        if kept.as_ref().map(|vectors| &vectors.stamp) != stamp.as_ref() {
            *kept = Vectors::load(store, name).await?.map(Arc::new);
        }
        Ok(kept.clone())
    }
}

impl Mount {
    pub(crate) async fn search_corpus(
        &self,
        version: &Version,
        query: &str,
        only: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Findings> {
        let (corpora, limit) = (&version.bundle.corpora, limit.unwrap_or(USUAL_LIMIT).clamp(1, MAX_LIMIT));
        if only.is_some_and(|only| !corpora.contains_key(only)) {
            return Err(Error::invalid(format!("`corpus` must be one of {}", listed(corpora.keys()))));
        }
        let query = &query.trim()[..query.trim().floor_char_boundary(MAX_QUERY_BYTES)];
        let (mut results, mut remarks, mut meaning) = (Vec::new(), BTreeSet::new(), None);
        for (name, corpus) in corpora.iter().filter(|(name, _)| only.is_none_or(|only| only == *name)) {
            let shelf = self.library.shelf(self.record().dir.clone(), name, corpus).await?;
            if let Some(first) = shelf.left_out.first() {
                let remark = format!("{name} is searched without {} of its files: {first}", shelf.left_out.len());
                self.journal.write(Level::Warn, format_args!("{remark}"));
                remarks.insert(remark);
            }
            let nearest = self.nearest(version, name, &shelf, query, &mut meaning).await.unwrap_or_else(|why| {
                self.journal.write(Level::Warn, format_args!("{name} is searched by keywords alone: {why}"));
                remarks.insert(format!("This search was by keywords alone: {why}"));
                Vec::new()
            });
            let mut scores = BTreeMap::<u32, f32>::new();
            for ranking in [shelf.keywords.best(query, MAX_LIMIT), nearest] {
                ranking.into_iter().zip(1u8..).for_each(|(number, rank)| {
                    *scores.entry(number).or_default() += 1.0 / (RANK_DAMPING + f32::from(rank))
                });
            }
            results.extend(scores.into_iter().map(|(number, score)| {
                let Passage { source, heading, text, .. } = &shelf.passages[number as usize];
                Finding {
                    corpus: name.clone(),
                    source: source.to_string(),
                    heading: heading.to_string(),
                    text: text.clone(),
                    score,
                }
            }));
        }
        results.sort_by(|a, b| b.score.total_cmp(&a.score));
        results.truncate(limit);
        Ok(Findings { results, note: remarks.into_iter().reduce(|note, remark| note + "\n" + &remark) })
    }

    /// The passages that are closest in meaning, best first. `meaning` keeps the query's vector for the next corpus.
    async fn nearest(
        &self,
        version: &Version,
        corpus: &str,
        shelf: &Shelf,
        query: &str,
        meaning: &mut Option<Vec<f32>>,
    ) -> Result<Vec<u32>> {
        let environment = &version.environment;
        let Some(embedder) = Embedder::of(environment)? else { return Ok(Vec::new()) };
        let name = IndexName::new(&self.record().dir, &version.bundle, app_of(environment), corpus, &embedder);
        let unindexed = || Error::not_found("it has no index; run `roost corpus index`");
        let mut embed = async || {
            Result::Ok(match meaning {
                Some(vector) => vector.clone(),
                None => meaning.insert(embedder.embed_query(query).await?).clone(),
            })
        };
        let hashes = match database_url(environment) {
            Some(url) => {
                let database = self.library.database(url, environment).await?;
                database.has(&name).await?.then_some(()).ok_or_else(unindexed)?;
                database.nearest(&name, &embed().await?, MAX_LIMIT).await?
            }
            None => {
                let (vectors, query) =
                    (shelf.vectors(&self.services.corpora, &name).await?.ok_or_else(unindexed)?, embed().await?);
                unblock(move || vectors.nearest(&query, MAX_LIMIT)).await?
            }
        };
        Ok(hashes.iter().filter_map(|hash| shelf.by_hash.get(hash).copied()).collect())
    }
}

/// The places of the `count` highest scores, best first.
fn best_of(scores: impl Iterator<Item = (f32, u32)>, count: usize) -> Vec<u32> {
    let (mut scores, order): (Vec<_>, _) =
        (scores.collect(), |a: &(f32, u32), b: &(f32, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    if scores.len() > count {
        scores.select_nth_unstable_by(count, order);
        scores.truncate(count);
    }
    scores.sort_unstable_by(order);
    scores.into_iter().map(|(_, place)| place).collect()
}
