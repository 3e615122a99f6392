//! Writing a line into a log's file.
//!
//! A line that comes with a commit is made durable by that commit's line in the redo file, which saves a flush. Its log is
//! synced before sled counts the commit. Until then, a start writes the line again.

use std::{
    collections::HashMap,
    fs::{File, OpenOptions},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    thread,
};

use crate::{files, volume::Volume};

/// Each holds a descriptor.
const MAX_UNSYNCED_LOGS: usize = 64;
/// Commits wait while the logs are synced, so many are synced side by side.
const LOGS_PER_THREAD: usize = 4;

pub(crate) struct Append {
    pub path: Arc<Path>,
    /// Where the log's last whole line ends.
    pub at: u64,
    pub line: Vec<u8>,
    /// Once it is open, it ends at `at`.
    pub file: Arc<OnceLock<File>>,
}

impl Append {
    fn open(&self) -> io::Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        if self.at == 0 {
            files::create_parent(&self.path)?;
        }
        let file = OpenOptions::new().create(self.at == 0).truncate(false).write(true).open(&self.path)?;
        if file.metadata()?.len() > self.at {
            file.set_len(self.at)?;
        }
        Ok(self.file.get_or_init(|| file))
    }

    fn write_and(&self, volume: &Volume, then: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        volume.make_room(self.line.len() as u64, false)?;
        volume.change_file(&self.path, || {
            let file = self.open()?;
            file.write_all_at(&self.line, self.at).and_then(|()| then(file)).inspect_err(|_| _ = file.set_len(self.at))
        })
    }

    pub fn write_synced(&self, volume: &Volume) -> io::Result<()> {
        let dir = self.path.parent().filter(|_| self.at == 0);
        self.write_and(volume, |file| file.sync_data().and_then(|()| dir.map_or(Ok(()), files::sync_dir)))
    }

    pub fn write_unsynced(&self, volume: &Volume) -> io::Result<()> {
        self.write_and(volume, |_| Ok(()))
    }

    /// For when its commit has failed. Should this fail too, the next append tries again when it opens the file.
    pub fn take_back(&self, volume: &Volume) {
        let _ = volume.change_file(&self.path, || self.file.get().map(|file| file.set_len(self.at)));
    }
}

/// The lines that only the redo file has on disk.
#[derive(Default)]
pub(crate) struct Unsynced(HashMap<Arc<Path>, Lagging>);

struct Lagging {
    file: Arc<OnceLock<File>>,
    /// Each with its place.
    lines: Vec<(u64, Vec<u8>)>,
}

impl Lagging {
    /// They are written again first, since after any sync of the file has failed, the next may pass them over.
    fn sync(&self) -> io::Result<()> {
        let Some(file) = self.file.get() else { return Ok(()) };
        let mut end = file.metadata()?.len();
        for (at, line) in &self.lines {
            // A log that other hands have cut short gets no hole.
            if *at <= end {
                file.write_all_at(line, *at)?;
                end = end.max(at + line.len() as u64);
            }
        }
        file.sync_data()
    }
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl Unsynced {
    pub fn add(&mut self, Append { path, at, line, file }: &Append) {
        let log = self.0.entry(path.clone()).or_insert_with(|| Lagging { file: file.clone(), lines: Vec::new() });
        log.lines.push((*at, line.clone()));
    }

    /// Puts lines from the redo file back, unless their log has been deleted since.
    pub fn restore(appends: &[Append]) -> io::Result<()> {
        let mut logs = Self::default();
        appends.iter().for_each(|append| logs.add(append));
        for (path, log) in &mut logs.0 {
            let file = files::if_found(OpenOptions::new().write(true).open(path)).map_err(naming(path))?;
            log.file = file.map(OnceLock::from).unwrap_or_default().into();
        }
        logs.sync()
    }

    /// Closes the logs that have been deleted, whose space is not free until then.
    pub fn forget(&mut self, deleted: &[PathBuf]) {
        self.0.retain(|path, _| !deleted.iter().any(|deleted| path.starts_with(deleted)));
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_UNSYNCED_LOGS
    }

    /// After a failure, the lines must be restored from the redo file.
    pub fn sync(&mut self) -> io::Result<()> {
        let logs = Vec::from_iter(self.0.drain());
        let sync =
            |some: &[(Arc<Path>, Lagging)]| some.iter().try_for_each(|(path, log)| log.sync().map_err(naming(path)));
        let mut shares = logs.chunks(LOGS_PER_THREAD);
        let own = shares.next().unwrap_or_default();
        thread::scope(|scope| {
            let others = Vec::from_iter(shares.map(|share| thread::Builder::new().spawn_scoped(scope, || sync(share))));
            sync(own)?;
            others.into_iter().try_for_each(|other| other?.join().map_err(|_| io::Error::other("a sync panicked"))?)
        })
    }
}
