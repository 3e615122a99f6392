//! A store that lives in memory, for data that is to be thrown away.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::{
    Batch, Key, Page, Range, Result, decode,
    range::directed,
    writer::{Watchers, Writes, stage},
};

#[derive(Default)]
pub(crate) struct Memory {
    records: Mutex<BTreeMap<Key, Vec<u8>>>,
    pub watchers: Watchers,
    /// The JSON of each append.
    pub logs: Mutex<BTreeMap<String, Vec<Vec<u8>>>>,
    pub blobs: Mutex<BTreeMap<String, Vec<u8>>>,
}

impl Memory {
    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        self.records.lock().get(key).cloned()
    }

    pub fn range<T: DeserializeOwned>(&self, range: &Range) -> Result<Page<T>> {
        let records = self.records.lock();
        let entries = directed(records.range(range.bounds()), range.is_reversed);
        range.page(entries.map(|(key, bytes)| Ok((key.clone(), bytes))), |bytes| decode(bytes))
    }

    pub fn keys(&self, prefix: &Key) -> Vec<Key> {
        self.records.lock().range(Range::new(prefix.clone()).bounds()).map(|(key, _)| key.clone()).collect()
    }

    pub fn commit(&self, batch: Batch) -> Result<()> {
        let (mut records, mut writes) = (self.records.lock(), Writes::new());
        stage(|key| Ok(records.get(key).cloned()), &mut writes, batch)?;
        self.watchers.signal(&writes);
        for (key, value) in writes {
            match value {
                Some(value) => records.insert(key, value),
                None => records.remove(&key),
            };
        }
        Ok(())
    }

    pub fn read_log<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        let mut records = Vec::new();
        for append in self.logs.lock().get(name).into_iter().flatten() {
            records.append(&mut decode(append)?);
        }
        Ok(records)
    }
}
