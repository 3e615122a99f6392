//! One sled database. Its file never shrinks, and it remembers a failed write for good, so the cure for both is to
//! copy it into the next generation.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
};

use crate::{Error, Key, Result, files, redo::Redo, writer::Writes};

pub(crate) const FIRST: &str = "records";
/// The file that names the generation in use, once that is not the first.
const CURRENT: &str = "CURRENT";
/// sled drops what it cannot read and opens all the same, so the count of commits is kept outside of it too.
const COMMITS: &str = "COMMITS";
/// The key of that count in sled. Every other key starts with a table's name.
pub(crate) const COUNT: &[u8] = &[0];

pub(crate) struct Generation {
    pub db: sled::Db,
    name: String,
    /// Our own handle to sled's file, because its `flush` is not an fsync on Linux.
    file: File,
    witness: File,
}

fn commits_in(db: &sled::Db) -> Result<u64> {
    Ok(db.get(COUNT)?.and_then(|bytes| bytes[..].try_into().ok()).map_or(0, u64::from_be_bytes))
}

impl Generation {
    /// With the commits that a crash has kept from sled.
    pub fn open(store: &Path) -> Result<(Self, Redo, Writes)> {
        let read = |name: &str| files::if_found(fs::read_to_string(store.join(name)));
        let name = read(CURRENT)?.map_or(FIRST.into(), |name| name.trim().to_owned());
        let expected: u64 = read(COMMITS)?.and_then(|text| text.trim().parse().ok()).unwrap_or(0);
        let file = store.join(&name).join("db");
        if (expected > 0 || name != FIRST) && !file.exists() {
            return Err(Error::Damaged(format!("{} is missing", file.display())));
        }
        let unreadable = |_| Error::Damaged(format!("{} cannot be read", file.display()));
        let this = std::panic::catch_unwind(|| Self::at(store, &name)).map_err(unreadable)??;
        let (redo, missed) = Redo::open(store, commits_in(&this.db)?)?;
        // Without the witness, its owner has chosen to go on with what there is.
        let expected = if expected > 0 { expected.max(redo.highest) } else { 0 };
        if redo.commits < expected {
            return Err(Error::Lost { found: redo.commits, expected, witness: store.join(COMMITS) });
        } else if redo.commits < redo.highest {
            redo.cut()?;
        }

        for entry in fs::read_dir(store)?.flatten() {
            if entry.file_name().to_str().is_some_and(|other| other.starts_with(FIRST) && other != name) {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok((this, redo, missed))
    }

    fn at(store: &Path, name: &str) -> Result<Self> {
        let dir = store.join(name);
        // sled takes a snapshot that a crash has left unfinished for its latest, and then calls the database corrupt.
        for entry in files::if_found(fs::read_dir(&dir))?.into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(path)?;
            }
        }
        let db = sled::Config::new().path(&dir).cache_capacity(8 << 20).open()?;
        if !db.was_recovered() {
            File::open(dir.join("conf"))?.sync_data()?;
            files::sync_dir(&dir)?;
        }
        let witness = File::options().write(true).create(true).truncate(false).open(store.join(COMMITS))?;
        Ok(Self { file: File::open(dir.join("db"))?, db, name: name.into(), witness })
    }

    pub fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |found| found.len())
    }

    /// Returns the value that it replaces. The write must be in the [`Redo`] already.
    pub fn set(&self, key: &Key, value: Option<&[u8]>) -> Result<Option<sled::IVec>> {
        Ok(match value {
            Some(value) => self.db.insert(key.as_bytes(), value)?,
            None => self.db.remove(key.as_bytes())?,
        })
    }

    /// This comes after their writes, and the witness is never synced, so both counts can lag but not lead.
    pub fn set_commits(&self, commits: u64) -> Result<()> {
        self.db.insert(COUNT, &commits.to_be_bytes())?;
        let _ = self.witness.write_all_at(format!("{commits:20}\n").as_bytes(), 0);
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.db.flush()?;
        Ok(self.file.sync_data()?)
    }

    /// A copy, which is the one in use once this returns, and the writes that it lacks of that many commits.
    pub fn successor(&self, store: &Path, commits: u64) -> Result<(Self, Writes)> {
        let name = format!("{FIRST}.{}", files::random_id(8));
        let copying = || {
            let next =
                if self.db.flush().is_ok() { self.compacted(store, &name) } else { self.reopened(store, &name) }?;
            let (redo, missed) = Redo::open(store, commits_in(&next.db)?)?;
            if redo.commits != commits {
                return Err(Error::Lost { found: redo.commits, expected: commits, witness: store.join(COMMITS) });
            }
            next.sync()?;
            files::sync_dir(store)?;
            Ok((next, missed))
        };
        let copy = copying().inspect_err(|_| _ = fs::remove_dir_all(store.join(&name)))?;
        files::replace(&store.join(CURRENT), name.as_bytes())?;
        Ok(copy)
    }

    fn compacted(&self, store: &Path, name: &str) -> Result<Self> {
        let next = Self::at(store, name)?;
        for entry in self.db.iter() {
            entry.and_then(|(key, value)| next.db.insert(key, value))?;
        }
        Ok(next)
    }

    /// A database that has failed writes no more, and may refuse reads too. Its files are as a crash would leave them.
    fn reopened(&self, store: &Path, name: &str) -> Result<Self> {
        let own = store.join(&self.name);
        for path in files::below(&own) {
            let path = path?;
            let copy = store.join(name).join(path.strip_prefix(&own).unwrap_or(&path));
            let dir = files::create_parent(&copy)?;
            fs::copy(&path, &copy)?;
            File::open(&copy)?.sync_data()?;
            files::sync_dir(dir)?;
        }
        Self::at(store, name)
    }

    /// On a thread of its own, since a database that has failed may take long to close.
    pub fn discard(self, store: &Path) {
        let dir = store.join(&self.name);
        std::thread::spawn(move || {
            drop(self);
            fs::remove_dir_all(dir)
        });
    }
}
