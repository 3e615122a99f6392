//! Changes that are applied together.

use serde::Serialize;

use crate::{Key, encode};

/// Writes that all happen, or none, and only if every expectation holds.
#[derive(Default)]
pub struct Batch {
    pub(crate) expectations: Vec<(Key, Option<Vec<u8>>)>,
    pub(crate) changes: Vec<(Key, Change)>,
}

pub(crate) enum Change {
    Put(Vec<u8>),
    Delete,
    Add(i64),
}

impl Batch {
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires the record to be `value` still, or to be absent.
    pub fn expect<T: Serialize>(mut self, key: Key, value: Option<&T>) -> Self {
        self.expectations.push((key, value.map(encode)));
        self
    }

    pub fn put(self, key: Key, value: &impl Serialize) -> Self {
        self.change(key, Change::Put(encode(value)))
    }

    pub fn delete(self, key: Key) -> Self {
        self.change(key, Change::Delete)
    }

    /// Adds to a counter, which has no record while it is zero.
    pub fn add(self, key: Key, amount: i64) -> Self {
        self.change(key, Change::Add(amount))
    }

    fn change(mut self, key: Key, change: Change) -> Self {
        self.changes.push((key, change));
        self
    }
}
