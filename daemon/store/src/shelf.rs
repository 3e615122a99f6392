//! One sled database.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use crate::{Error, Key, Result, files};

/// Writes are flushed by `sync`, so sled's own thread only tidies. At its usual pace it is most of an idle daemon's work.
const TIDY_EVERY_MS: u64 = 5000;

pub(crate) struct Shelf {
    pub db: sled::Db,
    dir: PathBuf,
    /// Our own handle to sled's file, because its `flush` is not an fsync on Linux.
    file: File,
    /// The size of that file when it was last synced.
    synced_bytes: AtomicU64,
}

impl Shelf {
    /// It is made if it is not there, unless it `must_exist`.
    pub fn open(dir: &Path, must_exist: bool) -> Result<Self> {
        let path = dir.join("db");
        if must_exist && !path.exists() {
            return Err(Error::Damaged(format!("{} is missing", path.display())));
        }
        // sled takes a snapshot that a crash has left unfinished for its latest, and then calls the database corrupt.
        for entry in fs::read_dir(files::create_parent(&path)?)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(path)?;
            }
        }
        let unreadable = |_| Error::Damaged(format!("{} cannot be read", path.display()));
        let open = || sled::Config::new().path(dir).cache_capacity(8 << 20).flush_every_ms(Some(TIDY_EVERY_MS)).open();
        let db = std::panic::catch_unwind(open).map_err(unreadable)??;
        if !db.was_recovered() {
            File::open(dir.join("conf"))?.sync_data()?;
            files::sync_dir(dir)?;
        }
        Ok(Self { db, dir: dir.into(), file: File::open(path)?, synced_bytes: 0.into() })
    }

    /// Returns the value that it replaces. The write must be in the redo file already.
    pub fn set(&self, key: &Key, value: Option<&[u8]>) -> Result<Option<sled::IVec>> {
        Ok(match value {
            Some(value) => self.db.insert(key.as_bytes(), value)?,
            None => self.db.remove(key.as_bytes())?,
        })
    }

    pub fn count(&self, key: &[u8]) -> Result<u64> {
        Ok(self.db.get(key)?.and_then(|bytes| bytes[..].try_into().ok()).map_or(0, u64::from_be_bytes))
    }

    pub fn set_count(&self, key: &[u8], count: u64) -> Result<()> {
        self.db.insert(key, &count.to_be_bytes())?;
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |found| found.len())
    }

    pub fn sync(&self) -> Result<()> {
        self.db.flush()?;
        self.file.sync_data()?;
        self.synced_bytes.store(self.bytes(), Ordering::Relaxed);
        Ok(())
    }

    /// sled reuses space once the pages in it are written elsewhere, which at the file's end takes a sync to hold.
    pub fn sync_if_grown(&self) -> Result<()> {
        if self.bytes() > self.synced_bytes.load(Ordering::Relaxed) { self.sync() } else { Ok(()) }
    }

    /// Without its free space, unless it has failed.
    pub fn copy_to(&self, dir: &Path) -> Result<Self> {
        if self.db.flush().is_err() {
            return self.copy_files_to(dir).and_then(|()| Self::open(dir, true));
        }
        let copy = Self::open(dir, false)?;
        for entry in self.db.iter() {
            entry.and_then(|(key, value)| copy.db.insert(key, value))?;
        }
        copy.sync().map(|()| copy)
    }

    /// A database that has failed writes no more, and may refuse reads too. Its files are as a crash would leave them.
    fn copy_files_to(&self, dir: &Path) -> Result<()> {
        for path in files::below(&self.dir) {
            let path = path?;
            let copy = dir.join(path.strip_prefix(&self.dir).unwrap_or(&path));
            let parent = files::create_parent(&copy)?;
            fs::copy(&path, &copy)?;
            File::open(&copy)?.sync_data()?;
            files::sync_dir(parent)?;
        }
        Ok(())
    }
}
