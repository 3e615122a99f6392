//! The sled databases in use. Their files never shrink, and they remember a failed write for good, so the cure for
//! both is to copy them into the next generation.
//!
//! There are two, because sled takes longer to open the more it holds. The records under [`Key::history`] are in one
//! that is opened when it is first needed, and a start waits only for the other, the state.
//!
//! Invariant: the state counts a commit only once the history has its part of it on disk. So that count says which
//! commits of the redo file to take up, for both.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use crate::{Error, Key, Result, files, redo::Redo, shelf::Shelf, writer::Writes};

pub(crate) const FIRST: &str = "records";
const STATE: &str = "state";
const HISTORY: &str = "history";
/// The file that names the generation in use, once that is not the first.
const CURRENT: &str = "CURRENT";
/// sled drops what it cannot read and opens all the same, so the count of commits is kept outside of it too.
const COMMITS: &str = "COMMITS";
/// The key of the latest commit that a database was handed. Every key but these two starts with a table's name.
pub(crate) const COUNT: &[u8] = &[0];
/// In the state, the key of the history's count.
pub(crate) const HISTORY_COUNT: &[u8] = &[1];

pub(crate) struct Generation {
    dir: PathBuf,
    state: Shelf,
    pub history: Arc<History>,
    witness: File,
}

pub(crate) struct History {
    store: PathBuf,
    dir: PathBuf,
    /// The count that the state has for it.
    expected: u64,
    /// Damage stays, but any other failure to open it may pass.
    opened: OnceLock<Result<Shelf>>,
    opening: Mutex<()>,
}

impl History {
    /// Whether [`Self::shelf`] answers at once.
    pub fn is_settled(&self) -> bool {
        self.opened.get().is_some()
    }

    pub fn damage(&self) -> Option<Error> {
        self.opened.get()?.as_ref().err().map(Error::copied)
    }

    pub fn shelf(&self) -> Result<&Shelf> {
        let _alone = (!self.is_settled()).then(|| self.opening.lock());
        let opened = match self.opened.get() {
            Some(opened) => opened,
            None => match self.open() {
                Err(Error::Io(error)) => return Err(error.into()),
                opened => self.opened.get_or_init(|| opened),
            },
        };
        opened.as_ref().map_err(Error::copied)
    }

    /// What it has lost is put back, if the redo file still has that.
    fn open(&self) -> Result<Shelf> {
        let shelf = Shelf::open(&self.dir, self.expected > 0)?;
        let found = shelf.count(COUNT)?;
        if found < self.expected {
            let writes = Redo::replay(&self.store, found, self.expected)?;
            for (key, value) in writes.ok_or_else(|| lost(&self.store, found, self.expected))? {
                if key.is_history() {
                    shelf.set(&key, value.as_deref())?;
                }
            }
            shelf.set_count(COUNT, self.expected)?;
            shelf.sync()?;
        }
        Ok(shelf)
    }
}

fn lost(store: &Path, found: u64, expected: u64) -> Error {
    Error::Lost { found, expected, witness: store.join(COMMITS) }
}

impl Generation {
    /// With the commits that a crash has kept from sled.
    pub fn open(store: &Path) -> Result<(Self, Redo, Writes)> {
        let read = |name: &str| files::if_found(fs::read_to_string(store.join(name)));
        let name = read(CURRENT)?.map_or(FIRST.into(), |name| name.trim().to_owned());
        let witnessed: u64 = read(COMMITS)?.and_then(|text| text.trim().parse().ok()).unwrap_or(0);
        let state = Shelf::open(&store.join(&name).join(STATE), witnessed > 0 || name != FIRST)?;
        let (redo, missed) = Redo::open(store, state.count(COUNT)?)?;
        let expected = witnessed.max(redo.highest);
        if witnessed == 0 {
            // Without the witness, its owner has chosen to go on with what there is.
            state.db.remove(HISTORY_COUNT)?;
        } else if redo.commits < expected {
            return Err(lost(store, redo.commits, expected));
        }
        if redo.commits < redo.highest {
            redo.cut()?;
        }

        for entry in fs::read_dir(store)?.flatten() {
            if entry.file_name().to_str().is_some_and(|other| other.starts_with(FIRST) && other != name) {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok((Self::of(store, &name, state, OnceLock::new())?, redo, missed))
    }

    fn of(store: &Path, name: &str, state: Shelf, opened: OnceLock<Result<Shelf>>) -> Result<Self> {
        let (dir, expected) = (store.join(name), state.count(HISTORY_COUNT)?);
        let witness = File::options().write(true).create(true).truncate(false).open(store.join(COMMITS))?;
        let history =
            History { store: store.into(), dir: dir.join(HISTORY), expected, opened, opening: Mutex::default() };
        Ok(Self { dir, state, history: history.into(), witness })
    }

    pub fn shelf_of(&self, key: &Key) -> Result<&Shelf> {
        if key.is_history() { self.history.shelf() } else { Ok(&self.state) }
    }

    pub fn bytes(&self) -> u64 {
        self.state.bytes() + fs::metadata(self.history.dir.join("db")).map_or(0, |found| found.len())
    }

    /// Syncs the writes that were set, as all of that many commits. So a failure shows here, and not on sled's thread.
    pub fn settle(&self, writes: &Writes, commits: u64) -> Result<()> {
        if writes.keys().any(Key::is_history) {
            let history = self.history.shelf()?;
            history.set_count(COUNT, commits)?;
            history.sync()?;
            self.state.set_count(HISTORY_COUNT, commits)?;
        }
        self.state.set_count(COUNT, commits)?;
        self.state.sync()?;
        // It is never synced, so it can lag but not lead.
        let _ = self.witness.write_all_at(format!("{commits:20}\n").as_bytes(), 0);
        Ok(())
    }

    pub fn sync_if_grown(&self) -> Result<()> {
        self.history.opened.get().into_iter().flatten().chain([&self.state]).try_for_each(Shelf::sync_if_grown)
    }

    /// A copy, which is the one in use once this returns, and the writes that it lacks of that many commits. Their lines
    /// are put into the logs again, which is the cure for a log whose sync has failed.
    pub fn successor(&self, store: &Path, commits: u64) -> Result<(Self, Writes)> {
        let name = format!("{FIRST}.{}", files::random_id(8));
        let (history, dir) = (self.history.shelf()?, store.join(&name));
        let copying = || {
            let (state, history) = (self.state.copy_to(&dir.join(STATE))?, history.copy_to(&dir.join(HISTORY))?);
            let ((redo, missed), found) = (Redo::open(store, state.count(COUNT)?)?, history.count(COUNT)?);
            if redo.commits != commits || found < state.count(HISTORY_COUNT)? {
                return Err(Error::Damaged("a copy of the records lacks some of their commits".into()));
            }
            Ok((Self::of(store, &name, state, Ok(history).into())?, missed))
        };
        let copy = copying().inspect_err(|_| _ = fs::remove_dir_all(&dir))?;
        files::replace(&store.join(CURRENT), name.as_bytes())?;
        Ok(copy)
    }

    /// On a thread of its own, since a database that has failed may take long to close.
    pub fn discard(self) {
        let dir = self.dir.clone();
        std::thread::spawn(move || {
            drop(self);
            fs::remove_dir_all(dir)
        });
    }
}
