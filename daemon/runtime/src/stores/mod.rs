//! The rows of the stores that an agent directory declares, kept apart by mount and scope.

mod index;
mod query;
pub(crate) mod tools;

use futures_util::{Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use roost_bundle::StoreDef;
use roost_gateway::{Call, Lane, Target};
use roost_store::{Batch, Key, Range, Store};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::sync::RwLock;

pub use self::query::{Found, Query};
use crate::{Error, Result, Version, data_of, error::listed, mounts::Mount};

const MAX_KEY_BYTES: usize = 1024;
const MAX_DEPTH: usize = 64;

/// A stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub key: String,
    /// Counts writes from 1.
    pub version: u64,
    pub payload: Map<String, Value>,
    pub written_at: Timestamp,
}

/// A row as tools and the HTTP API show it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    key: String,
    app_id: &'static str,
    store: String,
    version: u64,
    payload: Map<String, Value>,
    meta: Meta,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Meta {
    computed_at: String,
    stale: bool,
}

/// One store, as one scope sees it.
#[derive(Clone)]
pub struct Rows<'a> {
    store: &'a Store,
    indexing: &'a RwLock<()>,
    version: &'a Version,
    pub def: &'a StoreDef,
    prefix: Key,
}

impl Mount {
    pub fn rows<'a>(&'a self, version: &'a Version, name: &str, scope: &str) -> Result<Rows<'a>> {
        let stores = &version.bundle.stores;
        let unknown =
            || Error::not_found(format!("there is no store `{name:.80}`; the agent has {}", listed(stores.keys())));
        let def = stores.get(name).ok_or_else(unknown)?;
        // No scope is empty, so that name is free for the shared partition.
        let prefix = data_of(&self.id).text("store").text(name).text(if def.shared { "" } else { scope });
        Ok(Rows { store: &self.services.store, indexing: &self.indexing, version, def, prefix })
    }

    /// Writes a row for a client of the HTTP API, by the same path as a model's call.
    pub async fn write_row(&self, version: &Version, name: &str, scope: String, payload: Value) -> Result<Value> {
        let rows = self.rows(version, name, &scope)?;
        let (tool, caller) = (tools::Operation::Set.tool_name(rows.def), &self.caller(Lane::Http));
        let target = Target::Own(&tools::Writing(rows));
        let call =
            Call { caller, target, tool: &tool, arguments: &json!({ "value": payload }), info: None, approval: None };
        Ok(self.services.gateway.call(call).await?)
    }
}

impl Row {
    /// Its key in a list that has the latest write first.
    fn ordered_under(&self, list: Key) -> Key {
        list.descending(self.written_at.as_nanosecond() as u64).text(&self.key)
    }
}

impl Rows<'_> {
    fn table(&self, name: &str) -> Key {
        self.prefix.clone().text(name)
    }

    fn row_key(&self, key: &str) -> Key {
        self.table("row").text(key)
    }

    fn order_key(&self, row: &Row) -> Key {
        row.ordered_under(self.table("latest"))
    }

    fn history_key(&self, key: &str) -> Key {
        self.table("history").text(key)
    }

    /// Whether the row has outlived the store's `ttl`.
    pub fn is_stale(&self, row: &Row) -> bool {
        self.def.lifetime(&row.payload).is_some_and(|lifetime| row.written_at + lifetime <= self.version.recent_time())
    }

    pub fn document(&self, row: Row) -> Document {
        let meta = Meta { computed_at: format!("{:.3}", row.written_at), stale: self.is_stale(&row) };
        Document {
            key: row.key,
            app_id: "local",
            store: self.def.name.clone(),
            version: row.version,
            payload: row.payload,
            meta,
        }
    }

    pub async fn get(&self, key: &str) -> Result<Option<Row>> {
        Ok(self.store.get(&self.row_key(key)).await?)
    }

    pub async fn require(&self, key: &str) -> Result<Row> {
        self.get(key).await?.ok_or_else(|| Error::not_found(self.absence(key)))
    }

    fn absence(&self, key: &str) -> String {
        format!("`{key:.200}` was not found in the store `{}`", self.def.name)
    }

    /// A row's earlier versions, newest first. More may be stored, if `history` was lowered since its last write.
    pub async fn history(&self, key: &str) -> Result<Vec<Row>> {
        Ok(self.store.scan(Range::new(self.history_key(key))).take(self.def.history as usize).try_collect().await?)
    }

    /// Deletes a row's earlier versions, up to and with `last`.
    async fn forget(&self, key: &str, last: u64) -> Result<Batch> {
        let mut oldest = self.store.scan::<Row>(Range::new(self.history_key(key)).reversed().limit(2)).boxed();
        let mut batch = Batch::new();
        while let Some(row) = oldest.try_next().await?.filter(|row| row.version <= last) {
            batch = batch.delete(self.history_key(key).descending(row.version));
        }
        Ok(batch)
    }

    /// Every row in key order, the stale ones too.
    pub fn all(&self) -> impl Stream<Item = Result<Row>> + Send + use<> {
        self.store.scan(Range::new(self.table("row"))).map_err(Error::from)
    }

    /// Replaces a row. Without a key, the store's template makes one.
    async fn set(&self, key: Option<String>, payload: Map<String, Value>) -> Result<Row> {
        if payload.values().any(|value| is_deeper(value, MAX_DEPTH - 1)) {
            return Err(Error::invalid(format!("a row may nest {MAX_DEPTH} levels deep")));
        }
        self.def.validate(&payload).map_err(Error::invalid)?;
        let key = key.map_or_else(|| self.def.key_of(&payload), Ok).map_err(Error::invalid)?;
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(Error::invalid(format!("a key must be 1 to {MAX_KEY_BYTES} bytes long")));
        }
        let mut row = Row { key, version: 0, payload, written_at: Timestamp::default() };
        let (indexes, _unchanged) = self.indexes().await?;
        loop {
            let old = self.get(&row.key).await?;
            (row.version, row.written_at) = (old.as_ref().map_or(1, |old| old.version + 1), self.version.now());
            let mut batch = self.reindex(self.vacate(&row.key, old.as_ref(), &indexes), &indexes, &row, 1);
            if let Some(old) = old {
                batch = batch.and(self.forget(&row.key, old.version.saturating_sub(self.def.history)).await?);
                if self.def.history > 0 {
                    batch = batch.put(self.history_key(&row.key).descending(old.version), &old);
                }
            }
            batch =
                batch.put(self.row_key(&row.key), &row).put(self.order_key(&row), &row.key).add(self.table("count"), 1);
            if self.commit(batch).await? {
                return Ok(row);
            }
        }
    }

    /// Deletes a row with its history, and returns whether there was one.
    async fn remove(&self, key: &str) -> Result<bool> {
        let (indexes, _unchanged) = self.indexes().await?;
        while let Some(old) = self.get(key).await? {
            let earlier = self.forget(key, old.version).await?;
            if self.commit(self.vacate(key, Some(&old), &indexes).and(earlier)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes the row out, provided that it is still `old`.
    fn vacate(&self, key: &str, old: Option<&Row>, indexes: &[String]) -> Batch {
        let batch = Batch::new().expect(self.row_key(key), old);
        match old {
            Some(old) => self
                .reindex(batch, indexes, old, -1)
                .delete(self.row_key(key))
                .delete(self.order_key(old))
                .add(self.table("count"), -1),
            None => batch,
        }
    }

    /// False when another write came first.
    async fn commit(&self, batch: Batch) -> Result<bool> {
        match self.store.commit(batch).await {
            Err(roost_store::Error::Conflict) => Ok(false),
            other => Ok(other.map(|()| true)?),
        }
    }
}

fn is_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| is_deeper(item, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|field| is_deeper(field, levels - 1)),
        _ => false,
    }
}
