//! The indexes of the fields that a store names in `indexed`.
//!
//! Each partition records which indexes it has. Writers keep up all of those, whatever their own version of the store
//! names, so an index that exists is whole.

use futures_util::{StreamExt, TryStreamExt};
use roost_bundle::StoreDef;
use roost_store::{Batch, Key};
use tokio::sync::RwLockReadGuard;

use super::{Row, Rows};
use crate::Result;

const ROWS_A_BATCH: usize = 1000;
/// A longer value is indexed by its digest.
const MAX_VALUE_BYTES: usize = 100;

impl Rows<'_> {
    /// The prefix of the rows whose field is `text`. Their count is in another table under the same parts.
    pub(super) fn bucket(&self, table: &str, field: &str, text: Option<&str>) -> Key {
        let part = match text {
            None => String::new(),
            Some(text) if text.len() > MAX_VALUE_BYTES => format!("#{}", roost_gateway::digest(text)),
            Some(text) => format!("={text}"),
        };
        self.table(table).text(field).text(&part)
    }

    /// Adds a row to the indexes of `fields`, or with -1 takes it out.
    pub(super) fn reindex(&self, batch: Batch, fields: &[String], row: &Row, change: i64) -> Batch {
        fields.iter().fold(batch, |batch, field| {
            let text = StoreDef::text_of(&row.payload, field);
            let key = row.ordered_under(self.bucket("index", field, text.as_deref()));
            let batch = batch.add(self.bucket("index-count", field, text.as_deref()), change);
            if change > 0 { batch.put(key, &row.key) } else { batch.delete(key) }
        })
    }

    async fn built(&self) -> Result<Vec<String>> {
        Ok(self.store.get(&self.table("indexes")).await?.unwrap_or_default())
    }

    /// The fields that have an index, which stay the same while the guard is held. Missing ones are built first.
    pub(super) async fn indexes(&self) -> Result<(Vec<String>, RwLockReadGuard<'_, ()>)> {
        let is_whole = |built: &[String]| self.def.indexed.iter().all(|field| built.contains(field));
        let shared = self.indexing.read().await;
        let built = self.built().await?;
        if is_whole(&built) {
            return Ok((built, shared));
        }
        drop(shared);
        let alone = self.indexing.write().await;
        let mut built = self.built().await?;
        for field in &self.def.indexed {
            if !built.contains(field) {
                self.build(field).await?;
                built.push(field.clone());
                self.store.commit(Batch::new().put(self.table("indexes"), &built)).await?;
            }
        }
        Ok((built, alone.downgrade()))
    }

    async fn build(&self, field: &String) -> Result<()> {
        // An earlier build may have been cut short.
        for table in ["index", "index-count"] {
            self.store.delete_all(self.table(table).text(field)).await?;
        }
        let mut pages = self.all().try_chunks(ROWS_A_BATCH).boxed();
        while let Some(page) = pages.try_next().await.map_err(|error| error.1)? {
            let batch =
                page.iter().fold(Batch::new(), |batch, row| self.reindex(batch, std::slice::from_ref(field), row, 1));
            self.store.commit(batch).await?;
        }
        Ok(())
    }
}
