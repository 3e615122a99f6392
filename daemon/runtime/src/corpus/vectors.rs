//! The embedded index: every vector at one byte a dimension, searched by reading them all.
//!
//! Its blob is a stored format: the number of dimensions as a little-endian u32, and then for each passage its hash,
//! the scale of its vector as a little-endian f32, and the vector.

use std::collections::HashSet;

use roost_store::{Batch, Key, Store};

use super::{Hash, IndexName, best_of};
use crate::{Error, Result};

const HEAD: usize = size_of::<u32>();
const BEFORE_VECTOR: usize = size_of::<Hash>() + size_of::<f32>();
/// A query keeps more precision than a passage, and the sum of 8,192 products still fits an i32.
const QUERY_RANGE: f32 = 2047.0;
pub(super) const MAX_DIMENSIONS: usize = 8192;

#[derive(Default)]
pub(super) struct Vectors {
    /// Changes with each save.
    pub stamp: String,
    bytes: Vec<u8>,
}

/// The factor that brings the largest of the values to `range`.
fn spread(vector: &[f32], range: f32) -> f32 {
    range / vector.iter().fold(f32::MIN_POSITIVE, |most, value| most.max(value.abs()))
}

impl Vectors {
    pub async fn stamp(store: &Store, name: &IndexName) -> Result<Option<String>> {
        Ok(store.get(&Key::new("corpus").text(&name.local)).await?)
    }

    pub async fn load(store: &Store, name: &IndexName) -> Result<Option<Self>> {
        Ok(Self::stamp(store, name)
            .await?
            .zip(store.get_blob(&name.local).await?)
            .map(|(stamp, bytes)| Self { stamp, bytes }))
    }

    /// Keeps only the `wanted` passages.
    pub async fn save(self, store: &Store, name: &IndexName, wanted: &HashSet<Hash>) -> Result<()> {
        let mut bytes = self.bytes.get(..HEAD).unwrap_or_default().to_vec();
        self.records()
            .filter(|record| wanted.contains(&record[..size_of::<Hash>()]))
            .for_each(|record| bytes.extend(record));
        store.put_blob(&name.local, bytes).await?;
        Ok(store.commit(Batch::new().put(Key::new("corpus").text(&name.local), &roost_store::random_id(12))).await?)
    }

    fn dimensions(&self) -> Option<usize> {
        self.bytes.first_chunk().map(|head| u32::from_le_bytes(*head) as usize)
    }

    fn records(&self) -> std::slice::ChunksExact<'_, u8> {
        self.bytes.get(HEAD..).unwrap_or_default().chunks_exact(BEFORE_VECTOR + self.dimensions().unwrap_or(0))
    }

    pub fn hashes(&self) -> impl Iterator<Item = Hash> {
        self.records().filter_map(|record| record.first_chunk().copied())
    }

    fn check(&self, vector: &[f32]) -> Result<()> {
        match self.dimensions().filter(|dimensions| *dimensions != vector.len()) {
            Some(dimensions) => Err(Error::invalid(format!(
                "the index has {dimensions} dimensions and the endpoint gives {}; name the new model in CORPUS_EMBEDDING_MODEL",
                vector.len()
            ))),
            None => Ok(()),
        }
    }

    pub fn add(&mut self, hash: Hash, vector: &[f32]) -> Result<()> {
        self.check(vector)?;
        if self.bytes.is_empty() {
            self.bytes.extend((vector.len() as u32).to_le_bytes());
        }
        let factor = spread(vector, 127.0);
        let rounded: Vec<_> = vector.iter().map(|value| (value * factor).round() as i8).collect();
        let length = rounded.iter().map(|value| f32::from(*value).powi(2)).sum::<f32>().sqrt().max(1.0);
        self.bytes.extend(
            hash.into_iter().chain(length.recip().to_le_bytes()).chain(rounded.into_iter().map(i8::cast_unsigned)),
        );
        Ok(())
    }

    /// By cosine, best first.
    pub fn nearest(&self, query: &[f32], count: usize) -> Result<Vec<Hash>> {
        self.check(query)?;
        let factor = spread(query, QUERY_RANGE);
        let query: Vec<_> = query.iter().map(|value| (value * factor).round() as i16).collect();
        let score = |record: &[u8]| {
            let (head, vector) = record.split_at(BEFORE_VECTOR);
            let products =
                vector.iter().zip(&query).map(|(own, asked)| i32::from(own.cast_signed()) * i32::from(*asked));
            products.fold(0, i32::wrapping_add) as f32
                * head.last_chunk().map_or(0.0, |scale| f32::from_le_bytes(*scale))
        };
        let best = best_of(self.records().map(score).zip(0..), count);
        Ok(best.into_iter().filter_map(|place| self.records().nth(place as usize)?.first_chunk().copied()).collect())
    }
}
