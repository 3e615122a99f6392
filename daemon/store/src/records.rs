//! Records in sled, with the large ones in files beside it.

use std::{
    borrow::Cow,
    ops::Bound,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::de::DeserializeOwned;

use crate::{
    Error, Key, Page, Range, Result,
    append::{Append, Unsynced},
    blob::Blobs,
    decode, files,
    generation::{Generation, HISTORY_COUNT, History},
    key::HISTORY,
    layers::Layers,
    redo::Redo,
    unblock,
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

/// How long a commit may wait to be handed to sled.
const GATHERING: Duration = Duration::from_millis(250);
/// A failed sled may refuse the reads that come before a write, so it is not left to the next write to replace it.
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct Records {
    /// Held for writing while a commit goes in, so that no reader sees a part of one.
    current: RwLock<Layers>,
    large: Blobs,
    pub volume: Arc<Volume>,
    writing: Mutex<Writing>,
}

struct Writing {
    redo: Redo,
    logs: Unsynced,
    sled: Standing,
    /// How far the records have shrunk from their largest size in this generation.
    shrunk: u64,
}

/// How sled stands to the commits.
#[derive(Clone, Copy)]
enum Standing {
    Level,
    /// With when it is to be handed the recent ones.
    Behind(Instant),
    /// With when it is to be replaced.
    Failed(Instant),
}

impl Standing {
    fn lacking(recent: &Writes) -> Self {
        if recent.is_empty() { Self::Level } else { Self::Behind(Instant::now() + GATHERING) }
    }

    fn due(self) -> Option<Instant> {
        if let Self::Behind(due) | Self::Failed(due) = self { Some(due) } else { None }
    }
}

impl Records {
    pub fn open(volume: Arc<Volume>) -> Result<Self> {
        let (sled, redo, recent) = Generation::open(&volume.dir)?;
        let writing = Writing { redo, logs: Unsynced::default(), sled: Standing::lacking(&recent), shrunk: 0 }.into();
        let large = Blobs::new(volume.dir.join("values"));
        Ok(Self { current: Layers { recent, sled }.into(), large, volume, writing })
    }

    /// It is to be opened through this, with no lock held, or a commit that waits for the lock would hold up all reads.
    pub fn history(&self) -> Arc<History> {
        self.current().sled.history.clone()
    }

    pub async fn open_history(&self) -> Result<()> {
        let history = self.history();
        if history.is_settled() { history.shelf().map(drop) } else { unblock(move || history.shelf().map(drop)).await }
    }

    fn current(&self) -> RwLockReadGuard<'_, Layers> {
        self.current.read()
    }

    pub fn get(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        let current = self.current();
        current.get(key)?.map(|stored| self.resolve(&stored).map(Cow::into_owned)).transpose()
    }

    /// The value that a stored one stands for. Its file stays for as long as `current` is held.
    fn resolve<'a>(&self, stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let Some(name) = spilled_name(stored) else { return Ok(stored.into()) };
        let missing = || Error::Damaged(format!("the file of a large value, {name}, is missing"));
        Ok(self.large.get(name)?.ok_or_else(missing)?.into())
    }

    pub fn range<T: DeserializeOwned>(&self, range: &Range) -> Result<Page<T>> {
        let current = self.current();
        range.page(current.entries(range.bounds(), range.is_reversed)?, |stored| decode(&self.resolve(&stored)?))
    }

    pub fn keys(&self, prefix: &Key, limit: usize) -> Result<Vec<Key>> {
        let current = self.current();
        current.entries(Range::new(prefix.clone()).bounds(), false)?.take(limit).map(|entry| Ok(entry?.0)).collect()
    }

    /// Every record in order, each as it is when it is reached.
    pub fn each(&self, mut visit: impl FnMut(Key, Result<Vec<u8>>) -> Result<()>) -> Result<()> {
        self.history().shelf()?;
        let history = Key::from_bytes(HISTORY);
        let (first, rest) = (Key::from_bytes(HISTORY_COUNT).successor(), history.successor());
        self.each_within(first, Bound::Excluded(history.clone()), &mut visit)?;
        self.each_within(history, Bound::Excluded(rest.clone()), &mut visit)?;
        self.each_within(rest, Bound::Unbounded, &mut visit)
    }

    fn each_within(
        &self,
        first: Key,
        end: Bound<Key>,
        visit: &mut impl FnMut(Key, Result<Vec<u8>>) -> Result<()>,
    ) -> Result<()> {
        let mut start = Bound::Included(first);
        loop {
            let page: Vec<_> =
                self.current().entries((start, end.clone()), false)?.take(Range::PAGE).collect::<Result<_>>()?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            start = Bound::Excluded(last.clone());
            for (key, stored) in page {
                let value = if spilled_name(&stored).is_some() {
                    self.get(&key).transpose()
                } else {
                    Some(Ok(stored.to_vec()))
                };
                if let Some(value) = value {
                    visit(key, value)?;
                }
            }
        }
    }

    /// Applies writes (`None` deletes) atomically, and makes them durable with the lines that have just been appended.
    /// Only the writer thread calls this.
    pub fn write(&self, writes: &Writes, appends: &[Append]) -> Result<()> {
        if let Some(damage) = self.history().damage() {
            return Err(damage);
        }
        let added: usize = writes.values().flatten().map(Vec::len).sum();
        let frees_space = writes.values().filter(|value| value.is_none()).count() * 2 > writes.len();
        self.volume.make_room(added as u64, frees_space)?;
        let mut writing = self.writing.lock();
        if let Standing::Failed(_) = writing.sled {
            self.renew(&mut writing)?;
        }
        let mut stored = writes.clone();
        for value in stored.values_mut().flatten().filter(|value| value.len() > MAX_INLINE) {
            let name = files::random_id(26);
            self.large.put(&name, value)?;
            *value = [&[SPILLED], name.as_bytes()].concat();
        }
        let committing = || {
            writing.redo.append(&stored, appends)?;
            appends.iter().for_each(|append| writing.logs.add(append));
            let recent = &mut self.current.write().recent;
            Result::Ok(Vec::from_iter(stored.into_iter().filter_map(|(key, value)| recent.insert(key, value)?)))
        };
        let replaced = self.volume.change(|| writes.keys().cloned().map(Item::Record), committing)?;
        replaced.iter().for_each(|stored| self.delete_file_of(stored));
        if let Standing::Level = writing.sled {
            writing.sled = Standing::lacking(writes);
        }
        Ok(())
    }

    pub fn forget_logs(&self, deleted: &[PathBuf]) {
        self.writing.lock().logs.forget(deleted);
    }

    fn delete_file_of(&self, stored: &[u8]) {
        if let Some(name) = spilled_name(stored)
            && let Err(error) = self.large.delete(name)
        {
            tracing::warn!("a replaced value's file, {name}, was left behind: {error}");
        }
    }

    /// How long [`Self::tidy`] can wait, unless there is a write.
    pub fn patience(&self) -> Duration {
        self.writing.lock().sled.due().map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()))
    }

    /// What can wait until a write has been acknowledged. Nothing is put off if it `is_last`.
    pub fn tidy(&self, is_last: bool) {
        let mut writing = self.writing.lock();
        let is_due = writing.sled.due().is_some_and(|due| is_last || due <= Instant::now());
        if let Standing::Failed(_) = writing.sled {
            if is_due {
                let _ = self.renew(&mut writing);
            }
        } else if let Err(error) = self.update_sled(&mut writing, is_due) {
            tracing::warn!("the records are copied afresh, since a write has failed: {error}");
            // If this fails too, the next write says so.
            let _ = self.renew(&mut writing);
        }
        self.compact(&mut writing);
    }

    fn update_sled(&self, writing: &mut Writing, is_due: bool) -> Result<()> {
        if writing.redo.is_full() {
            self.hand_over(writing).map(|()| writing.redo.start_over())
        } else if is_due || writing.logs.is_full() {
            self.hand_over(writing)
        } else {
            self.current().sled.sync_if_grown()
        }
    }

    /// Moves the recent commits into sled, while readers go on.
    fn hand_over(&self, writing: &mut Writing) -> Result<()> {
        writing.logs.sync()?;
        let (current, mut shrunk) = (self.current(), writing.shrunk as i64);
        for (key, new) in &current.recent {
            let (old, new) = (current.sled.shelf_of(key)?.set(key, new.as_deref())?, new.as_deref());
            let size = |value: Option<&[u8]>| value.map_or(0, |value| (key.as_bytes().len() + value.len()) as i64);
            shrunk += size(old.as_deref()) - size(new);
            // After a crash, sled may have had the new one already.
            old.filter(|old| Some(&old[..]) != new).inspect(|old| self.delete_file_of(old));
        }
        current.sled.settle(&current.recent, writing.redo.commits)?;
        drop(current);
        self.current.write().recent.clear();
        (writing.shrunk, writing.sled) = (shrunk.max(0) as u64, Standing::Level);
        Ok(())
    }

    /// Gives deleted records' space back to the file system, if that is worth it and there is room to.
    fn compact(&self, writing: &mut Writing) {
        if writing.shrunk > WORTH_COMPACTING && writing.shrunk * 16 > self.current().sled.bytes() {
            writing.shrunk = 0;
            let room = self.volume.make_room(self.current().sled.bytes(), false).map_err(Error::from);
            if let Err(error) = room.and_then(|()| self.renew(writing)) {
                tracing::warn!("the records are not compacted: {error}");
            }
        }
    }

    fn renew(&self, writing: &mut Writing) -> Result<()> {
        // After a failure it is not known which generation the next start would open, so no write may follow.
        writing.sled = Standing::Failed(Instant::now() + RETRY);
        let (sled, recent) = self.current().sled.successor(&self.volume.dir, writing.redo.commits)?;
        (writing.sled, writing.shrunk) = (Standing::lacking(&recent), 0);
        let former = std::mem::replace(&mut *self.current.write(), Layers { recent, sled });
        former.sled.discard();
        Ok(())
    }
}

fn spilled_name(stored: &[u8]) -> Option<&str> {
    str::from_utf8(stored.strip_prefix(&[SPILLED])?).ok()
}
