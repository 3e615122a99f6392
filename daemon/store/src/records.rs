//! Records in sled, with the large ones in files beside it.

use std::{borrow::Cow, sync::Arc};

use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;

use crate::{
    Error, Key, Page, Range, Result,
    blob::Blobs,
    decode, files,
    generation::Generation,
    redo::Redo,
    volume::{Item, Volume},
    writer::Writes,
};

/// Larger values make sled write pages to side files that it never syncs.
const MAX_INLINE: usize = 4000;

/// Starts a value that names a file. No JSON starts with it.
const SPILLED: u8 = b'@';

/// The records are copied afresh once this much has been deleted, and a sixteenth of their file's size. So the
/// copying costs no more than a constant for each deleted byte.
const WORTH_COMPACTING: u64 = 256 << 10;

pub(crate) struct Records {
    /// Held for writing while a commit goes in, so that no reader sees a part of one.
    current: RwLock<Generation>,
    large: Blobs,
    volume: Arc<Volume>,
    writing: Mutex<Writing>,
}

struct Writing {
    redo: Redo,
    /// The size of sled's file when it was last synced.
    synced_bytes: u64,
    /// How far the records have shrunk from their largest size in this generation.
    shrunk: u64,
    /// Set while sled has failed and is not yet replaced, to what takes back any commit that it failed in.
    undo: Option<Writes>,
}

impl Records {
    pub fn open(volume: Arc<Volume>) -> Result<Self> {
        let ((current, redo), large) = (Generation::open(&volume.dir)?, Blobs::new(volume.dir.join("values")));
        let writing = Writing { redo, synced_bytes: 0, shrunk: 0, undo: None }.into();
        Ok(Self { current: current.into(), large, volume, writing })
    }

    fn current(&self) -> parking_lot::RwLockReadGuard<'_, Generation> {
        self.current.read()
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let current = self.current();
        current.db.get(key)?.map(|stored| self.resolve(&stored).map(Cow::into_owned)).transpose()
    }

    /// The value that a stored one stands for. Its file stays for as long as `current` is held.
    fn resolve<'a>(&self, stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let Some(name) = spilled_name(stored) else { return Ok(stored.into()) };
        let missing = || Error::Damaged(format!("the file of a large value, {name}, is missing"));
        Ok(self.large.get(name)?.ok_or_else(missing)?.into())
    }

    pub fn range<T: DeserializeOwned>(&self, range: &Range) -> Result<Page<T>> {
        let ((start, end), current) = (range.bounds(), self.current());
        let entries =
            current.db.range::<&[u8], _>((start.as_ref().map(Key::as_bytes), end.as_ref().map(Key::as_bytes)));
        range.page(entries.map(|entry| Ok(entry?)), |key, stored| {
            Ok((Key::from_bytes(&key), decode(&self.resolve(&stored)?)?))
        })
    }

    pub fn keys(&self, prefix: &Key, limit: usize) -> Result<Vec<Key>> {
        self.current()
            .db
            .scan_prefix(prefix.as_bytes())
            .keys()
            .take(limit)
            .map(|key| Ok(Key::from_bytes(&key?)))
            .collect()
    }

    /// Every record in order, each as it is when it is reached.
    pub fn each(&self, mut visit: impl FnMut(Key, Result<Vec<u8>>) -> Result<()>) -> Result<()> {
        let mut reached = None::<sled::IVec>;
        loop {
            let page: Vec<_> =
                self.current().entries(reached.as_deref()).take(Range::PAGE).collect::<sled::Result<_>>()?;
            if page.is_empty() {
                return Ok(());
            }
            for (key, stored) in page {
                let value = if spilled_name(&stored).is_some() {
                    self.get(&key).transpose()
                } else {
                    Some(Ok(stored.to_vec()))
                };
                if let Some(value) = value {
                    visit(Key::from_bytes(&key), value)?;
                }
                reached = Some(key);
            }
        }
    }

    /// Applies writes (`None` deletes) atomically and syncs them. Only the writer thread calls this.
    pub fn write(&self, writes: &Writes) -> Result<()> {
        let added: usize = writes.values().flatten().map(Vec::len).sum();
        let frees_space = writes.values().filter(|value| value.is_none()).count() * 2 > writes.len();
        self.volume.make_room(added as u64, frees_space)?;
        let mut writing = self.writing.lock();
        if let Some(undo) = writing.undo.clone() {
            self.renew(&mut writing, &undo)?;
        }
        let (mut after, mut before, mut shrunk) = (Writes::new(), Writes::new(), writing.shrunk as i64);
        for (key, value) in writes {
            let stored = match value {
                Some(value) if value.len() > MAX_INLINE => {
                    let name = files::random_id(26);
                    self.large.put(&name, value)?;
                    Some([&[SPILLED], name.as_bytes()].concat())
                }
                value => value.clone(),
            };
            let old = self.current().db.get(key.as_bytes())?.map(|old| old.to_vec());
            let size =
                |value: &Option<Vec<u8>>| value.as_ref().map_or(0, |value| (key.as_bytes().len() + value.len()) as i64);
            shrunk += size(&old) - size(&stored);
            before.insert(key.clone(), old);
            after.insert(key.clone(), stored);
        }
        let committing = || {
            writing.redo.append(&after)?;
            writing.shrunk = shrunk.max(0) as u64;
            let (mut current, commits) = (self.current.write(), writing.redo.commits);
            if current.apply(&after, commits).is_ok() {
                return Ok(());
            }
            let next = current.successor(&self.volume.dir, &after, commits);
            next.map(|next| self.switch(&mut current, next, &mut writing)).inspect_err(|_| {
                // Should this fail too, a crash brings back all of the commit, and never a part.
                let _ = writing.redo.append(&before);
                writing.undo = Some(before.clone());
            })
        };
        self.volume.change(|| writes.keys().cloned().map(Item::Record), committing)?;
        for name in before.values().flatten().filter_map(|stored| spilled_name(stored)) {
            if let Err(error) = self.large.delete(name) {
                tracing::warn!("a replaced value's file, {name}, was left behind: {error}");
            }
        }
        Ok(())
    }

    /// What can wait until a write has been acknowledged.
    pub fn tidy(&self) {
        let mut writing = self.writing.lock();
        // sled reuses space once the pages in it are written elsewhere, which at the file's end takes a sync to hold.
        if writing.undo.is_none() && (writing.redo.is_full() || self.current().bytes() > writing.synced_bytes) {
            match self.current().sync() {
                Ok(()) if writing.redo.is_full() => writing.redo.start_over(),
                Ok(()) => {}
                Err(_) => writing.undo = Some(Writes::new()),
            }
            writing.synced_bytes = self.current().bytes();
        }
        self.compact(&mut writing);
    }

    /// Gives deleted records' space back to the file system, if that is worth it and there is room to.
    fn compact(&self, writing: &mut Writing) {
        if writing.shrunk > WORTH_COMPACTING && writing.shrunk * 16 > self.current().bytes() {
            writing.shrunk = 0;
            let (bytes, undo) = (self.current().bytes(), writing.undo.clone().unwrap_or_default());
            let room = self.volume.make_room(bytes, false).map_err(Error::from);
            if let Err(error) = room.and_then(|()| self.renew(writing, &undo)) {
                tracing::warn!("the records are not compacted: {error}");
            }
        }
    }

    fn renew(&self, writing: &mut Writing, undo: &Writes) -> Result<()> {
        // After a failure it is not known which generation the next start would open, so no write may follow.
        writing.undo.get_or_insert_default();
        let next = self.current().successor(&self.volume.dir, undo, writing.redo.commits)?;
        self.switch(&mut self.current.write(), next, writing);
        Ok(())
    }

    fn switch(&self, current: &mut Generation, next: Generation, writing: &mut Writing) {
        std::mem::replace(current, next).discard(&self.volume.dir);
        (writing.synced_bytes, writing.shrunk, writing.undo) = (0, 0, None);
        writing.redo.start_over();
    }
}

fn spilled_name(stored: &[u8]) -> Option<&str> {
    str::from_utf8(stored.strip_prefix(&[SPILLED])?).ok()
}
