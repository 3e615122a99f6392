//! `roost corpus index`: embedding the passages that have no vector yet.

use std::{collections::HashSet, path::PathBuf, pin::pin};

use futures_util::{StreamExt, TryStreamExt, stream};
use roost_bundle::Loaded;
use roost_store::{Store, unblock};

use super::{Embedder, Hash, IndexName, Passage, Postgres, Vectors, database_url, passages};
use crate::{Result, Runtime};

const BATCH: usize = 64;
const BATCHES_AT_ONCE: usize = 4;

pub struct Indexer {
    store: Store,
    dir: PathBuf,
    pub loaded: Loaded,
    app: String,
}

pub enum Indexed {
    Done { passages: usize, embedded: usize, in_database: bool },
    Skipped(&'static str),
}

enum Target {
    Embedded(Vectors),
    Database(Postgres),
}

impl Indexer {
    pub fn new(runtime: &Runtime, dir: PathBuf, loaded: Loaded, app: Option<String>) -> Self {
        let app = app.unwrap_or_else(|| super::app_of(&loaded.environment).into());
        Self { store: runtime.services.store.clone(), dir, loaded, app }
    }

    /// `progress` hears how many passages are embedded, of how many, and says whether to go on. What was embedded
    /// before a failure or a stop is kept for the next run.
    pub async fn index(&self, name: &str, progress: impl Fn(usize, usize) -> bool) -> Result<Indexed> {
        let Loaded { bundle, environment, .. } = &self.loaded;
        let Some(embedder) = Embedder::of(environment)? else {
            return Ok(Indexed::Skipped("CORPUS_EMBEDDING_URL is not set, so it is searched by keywords alone"));
        };
        let (dir, corpus) = (self.dir.clone(), bundle.corpora[name].clone());
        let (all, left_out) = unblock(move || passages::of(&dir, &corpus)).await?;
        if let Some(why) = left_out.into_iter().next() {
            return Err(crate::Error::invalid(why));
        }
        if all.is_empty() {
            return Ok(Indexed::Skipped("it has no text"));
        }
        let name = IndexName::new(&self.dir, bundle, &self.app, name, &embedder);
        let mut target = match database_url(environment) {
            Some(url) => Target::Database(Postgres::connect(url, environment).await?),
            None => Target::Embedded(Vectors::load(&self.store, &name).await?.unwrap_or_default()),
        };
        let known: HashSet<Hash> = match &target {
            Target::Embedded(vectors) => vectors.hashes().collect(),
            Target::Database(database) => database.hashes(&name).await?.into_iter().collect(),
        };
        let missing: Vec<_> = all.iter().filter(|passage| !known.contains(&passage.hash)).collect();
        let outcome = target.fill(&name, &embedder, &missing, progress).await;
        let (wanted, in_database) =
            (all.iter().map(|passage| passage.hash).collect(), matches!(target, Target::Database(_)));
        match target {
            Target::Embedded(vectors) if vectors.hashes().next().is_some() => {
                vectors.save(&self.store, &name, &wanted).await?
            }
            Target::Database(database) if outcome.is_ok() => database.finish(&name, &known, &wanted).await?,
            _ => {}
        }
        outcome.map(|()| Indexed::Done { passages: all.len(), embedded: missing.len(), in_database })
    }
}

impl Target {
    async fn fill(
        &mut self,
        name: &IndexName,
        embedder: &Embedder,
        missing: &[&Passage],
        progress: impl Fn(usize, usize) -> bool,
    ) -> Result<()> {
        let embed = |start: usize| async move {
            let batch = &missing[start..missing.len().min(start + BATCH)];
            embedder
                .embed(&batch.iter().map(|passage| passage.text.as_str()).collect::<Vec<_>>())
                .await
                .map(|vectors| (batch, vectors))
        };
        let (mut batches, mut done) =
            (pin!(stream::iter((0..missing.len()).step_by(BATCH)).map(embed).buffered(BATCHES_AT_ONCE)), 0);
        while progress(done, missing.len()) {
            let Some((batch, vectors)) = batches.try_next().await? else { return Ok(()) };
            match self {
                Self::Embedded(own) => {
                    batch.iter().zip(&vectors).try_for_each(|(passage, vector)| own.add(passage.hash, vector))?
                }
                Self::Database(database) => database.add(name, batch, &vectors).await?,
            }
            done += batch.len();
        }
        Err(crate::Error::conflict("indexing was stopped"))
    }
}
