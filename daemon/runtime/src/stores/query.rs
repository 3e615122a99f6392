//! Finding rows.

use std::{collections::BTreeMap, pin::pin};

use futures_util::{Stream, StreamExt, TryStreamExt};
use roost_bundle::StoreDef;
use roost_store::{Key, Range};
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
        self.find(query).await
    }

    /// With no limit on the page.
    pub(crate) async fn find(&self, query: &Query) -> Result<Found> {
        // The shortest list that holds every match.
        let (mut list, mut count) = (self.table("latest"), self.store.get(&self.table("count")).await?.unwrap_or(0));
        let mut unchecked = query.equals.len();
        for (field, text) in query.equals.iter().filter(|(field, _)| self.def.indexed.contains(field)) {
            drop(self.indexes().await?);
            let size = self.store.get(&self.bucket("index-count", field, text.as_deref())).await?.unwrap_or(0);
            if size <= count {
                (list, count, unchecked) = (self.bucket("index", field, text.as_deref()), size, query.equals.len() - 1);
            }
        }
        let (keys, total) = match (unchecked, &query.sort, self.def.expires()) {
            (0, None, false) => (self.page(list, query).await?, count),
            _ if unchecked == query.equals.len() => self.sift(self.all(), query).await?,
            _ => {
                let keys = self.store.scan::<String>(Range::new(list)).map_err(Error::from);
                self.sift(keys.try_filter_map(|key| async move { self.get(&key).await }), query).await?
            }
        };
        let mut rows = Vec::with_capacity(keys.len());
        for key in keys {
            rows.extend(self.get(&key).await?.filter(|row| self.matches(query, row)));
        }
        Ok(Found { rows, total, has_more: query.offset.saturating_add(query.limit) < total })
    }

    pub async fn count(&self) -> Result<usize> {
        Ok(self.query(&Query { limit: 0, ..Query::default() }).await?.total)
    }

    /// A page straight from the index.
    async fn page(&self, list: Key, query: &Query) -> Result<Vec<String>> {
        let keys = self.store.scan(Range::new(list).limit(query.offset.saturating_add(query.limit)));
        Ok(keys.skip(query.offset).take(query.limit).try_collect().await?)
    }

    /// A page from one pass over the rows, which keeps only what ordering needs.
    async fn sift(&self, rows: impl Stream<Item = Result<Row>>, query: &Query) -> Result<(Vec<String>, usize)> {
        let sort =
            query.sort.as_deref().map(|sort| sort.strip_prefix('-').map_or((sort, false), |field| (field, true)));
        let mut matches = Vec::new();
        let mut rows = pin!(rows);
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
