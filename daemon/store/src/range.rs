//! Asking for the records under a prefix, a page at a time.

use std::ops::Bound;

use crate::{Key, Result};

/// A request for the records under a prefix.
#[derive(Clone, Debug)]
pub struct Range {
    prefix: Key,
    after: Option<Key>,
    pub(crate) limit: usize,
    pub(crate) is_reversed: bool,
}

impl Range {
    pub(crate) const PAGE: usize = 256;

    pub fn new(prefix: Key) -> Self {
        Self { prefix, after: None, limit: Self::PAGE, is_reversed: false }
    }

    /// Makes pages smaller than the usual size.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: limit.clamp(1, Self::PAGE), ..self }
    }

    /// From the last key to the first.
    pub fn reversed(self) -> Self {
        Self { is_reversed: true, ..self }
    }

    pub(crate) fn bounds(&self) -> (Bound<Key>, Bound<Key>) {
        let (start, end) = (Bound::Included(self.prefix.clone()), Bound::Excluded(self.prefix.successor()));
        match self.after.clone().map(Bound::Excluded) {
            None => (start, end),
            Some(reached) if self.is_reversed => (start, reached),
            Some(reached) => (reached, end),
        }
    }

    /// The first page of the entries within its bounds.
    pub(crate) fn page<K, V, T>(
        &self,
        mut entries: impl DoubleEndedIterator<Item = Result<(K, V)>>,
        read: impl Fn(K, V) -> Result<(Key, T)>,
    ) -> Result<Page<T>> {
        let (mut items, mut keys) = (Vec::new(), Vec::new());
        while let Some((key, value)) =
            if self.is_reversed { entries.next_back() } else { entries.next() }.transpose()?
        {
            let (key, item) = read(key, value)?;
            items.push(item);
            keys.push(key);
            if items.len() == self.limit {
                return Ok(Page { items, next: Some(Self { after: keys.last().cloned(), ..self.clone() }), keys });
            }
        }
        Ok(Page { items, keys, next: None })
    }
}

pub struct Page<T> {
    pub items: Vec<T>,
    /// The key of each item.
    pub keys: Vec<Key>,
    /// Where to go on, if there may be more.
    pub next: Option<Range>,
}
