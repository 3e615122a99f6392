//! Finding rows.

use std::{collections::BTreeMap, pin::pin};

use futures_util::{StreamExt, TryStreamExt};
use roost_bundle::StoreDef;
use roost_store::Range;
use serde_json::{Map, Value};

use super::{Row, Rows};
use crate::{Error, Result};

const MAX_LIMIT: usize = 10_000;
const MAX_OFFSET: usize = 10_000;

pub struct Query {
    /// Fields compared as text. `None` matches a field that is null or absent.
    pub equals: BTreeMap<String, Option<String>>,
    /// A field, with `-` in front for descending. By default the latest write comes first.
    pub sort: Option<String>,
    pub limit: usize,
    pub offset: usize,
}

impl Default for Query {
    fn default() -> Self {
        Self { equals: BTreeMap::new(), sort: None, limit: 20, offset: 0 }
    }
}

impl Query {
    pub fn matching(filter: &Map<String, Value>) -> Self {
        Self {
            equals: filter.keys().map(|field| (field.clone(), StoreDef::text_of(filter, field))).collect(),
            ..Self::default()
        }
    }
}

pub struct Found {
    pub rows: Vec<Row>,
    pub total: usize,
    pub has_more: bool,
}

impl Rows<'_> {
    /// Stale rows are left out.
    pub async fn query(&self, query: &Query) -> Result<Found> {
        if query.limit > MAX_LIMIT || query.offset > MAX_OFFSET {
            return Err(Error::invalid(format!("`limit` may be up to {MAX_LIMIT}, and `offset` up to {MAX_OFFSET}")));
        }
        let is_plain = query.equals.is_empty() && query.sort.is_none() && !self.def.expires();
        let (keys, total) = if is_plain { self.latest(query).await? } else { self.sift(query).await? };
        let mut rows = Vec::with_capacity(keys.len());
        for key in keys {
            rows.extend(self.get(&key).await?.filter(|row| self.matches(query, row)));
        }
        Ok(Found { rows, total, has_more: query.offset + query.limit < total })
    }

    pub async fn count(&self) -> Result<usize> {
        Ok(self.query(&Query { limit: 0, ..Query::default() }).await?.total)
    }

    /// A page straight from the index.
    async fn latest(&self, query: &Query) -> Result<(Vec<String>, usize)> {
        let wanted = query.offset + query.limit;
        let mut keys: Vec<_> =
            self.store.scan(Range::new(self.table("latest")).limit(wanted)).take(wanted).try_collect().await?;
        keys.drain(..query.offset.min(keys.len()));
        Ok((keys, self.store.get(&self.table("count")).await?.unwrap_or(0)))
    }

    /// A page from one pass over the rows, which keeps only what ordering needs.
    async fn sift(&self, query: &Query) -> Result<(Vec<String>, usize)> {
        let sort =
            query.sort.as_deref().map(|sort| sort.strip_prefix('-').map_or((sort, false), |field| (field, true)));
        let mut matches = Vec::new();
        let mut rows = pin!(self.all());
        while let Some(row) = rows.try_next().await? {
            if self.matches(query, &row) {
                matches.push((
                    sort.and_then(|(field, _)| StoreDef::text_of(&row.payload, field)),
                    row.written_at,
                    row.key,
                ));
            }
        }
        let descending = sort.is_some_and(|(_, descending)| descending);
        matches.sort_unstable_by(|a, b| if descending { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) }.then(b.1.cmp(&a.1)));
        let total = matches.len();
        Ok((matches.into_iter().skip(query.offset).take(query.limit).map(|(_, _, key)| key).collect(), total))
    }

    fn matches(&self, query: &Query, row: &Row) -> bool {
        !self.is_stale(row) && query.equals.iter().all(|(field, text)| StoreDef::text_of(&row.payload, field) == *text)
    }
}
