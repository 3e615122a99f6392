//! Asking for the records under a prefix, a page at a time.

use std::ops::Bound;

use crate::{Key, Result};

/// A request for the records under a prefix.
#[derive(Clone, Debug)]
pub struct Range {
    pub(crate) prefix: Key,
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

    /// The first page of the entries within its bounds, which come in its direction.
    pub(crate) fn page<V, T>(
        &self,
        entries: impl Iterator<Item = Result<(Key, V)>>,
        read: impl Fn(V) -> Result<T>,
    ) -> Result<Page<T>> {
        let decoded = entries.take(self.limit).map(|entry| entry.and_then(|(key, value)| Ok((key, read(value)?))));
        let (keys, items): (Vec<_>, Vec<_>) = decoded.collect::<Result<_>>()?;
        let next = (items.len() == self.limit).then(|| Self { after: keys.last().cloned(), ..self.clone() });
        Ok(Page { items, keys, next })
    }
}

pub(crate) fn directed<T>(mut items: impl DoubleEndedIterator<Item = T>, is_reversed: bool) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || if is_reversed { items.next_back() } else { items.next() })
}

pub struct Page<T> {
    pub items: Vec<T>,
    /// The key of each item.
    pub keys: Vec<Key>,
    /// Where to go on, if there may be more.
    pub next: Option<Range>,
}
