//! The records as readers see them: the latest commits, over what sled holds.
//!
//! A commit is acknowledged without waiting for sled, and a key that is written again soon goes in only once.

use std::{cmp::Ordering, iter, ops::Bound};

use sled::IVec;

use crate::{Key, Result, generation::Generation, range::directed, writer::Writes};

pub(crate) struct Layers {
    /// They are on disk in the redo file. sled changes only under keys that these hide.
    pub recent: Writes,
    pub sled: Generation,
}

impl Layers {
    pub fn get(&self, key: &Key) -> Result<Option<IVec>> {
        match self.recent.get(key) {
            Some(value) => Ok(value.as_deref().map(IVec::from)),
            None => Ok(self.sled.shelf_of(key)?.db.get(key.as_bytes())?),
        }
    }

    /// The bounds must be wholly within the history, or outside of it.
    pub fn entries(
        &self,
        (start, end): (Bound<Key>, Bound<Key>),
        is_reversed: bool,
    ) -> Result<impl Iterator<Item = Result<(Key, IVec)>>> {
        let (Bound::Included(first) | Bound::Excluded(first)) = &start else { unreachable!("every range has a start") };
        let db = &self.sled.shelf_of(first)?.db;
        let older = db.range::<&[u8], _>((start.as_ref().map(Key::as_bytes), end.as_ref().map(Key::as_bytes)));
        let mut older = directed(older, is_reversed).peekable();
        let mut newer = directed(self.recent.range((start, end)), is_reversed).peekable();
        Ok(iter::from_fn(move || {
            loop {
                let place_of_older = match (older.peek(), newer.peek()) {
                    (Some(Ok((old, _))), Some((new, _))) if is_reversed => new.as_bytes().cmp(old),
                    (Some(Ok((old, _))), Some((new, _))) => old[..].cmp(new.as_bytes()),
                    (None, _) => Ordering::Greater,
                    (Some(_), _) => Ordering::Less,
                };
                if place_of_older.is_lt() {
                    return Some(older.next()?.map(|(key, value)| (Key::from_bytes(&key), value)).map_err(Into::into));
                }
                older.next_if(|_| place_of_older.is_eq());
                if let (key, Some(value)) = newer.next()? {
                    return Some(Ok((key.clone(), value[..].into())));
                }
            }
        }))
    }
}
