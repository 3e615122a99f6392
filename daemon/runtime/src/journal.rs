//! The logs that people read: one JSON object a line, in a file that rotates.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

/// A journal is two files of at most this size.
const FILE_BYTES: u64 = 2 << 20;
const TAIL_BYTES: u64 = 32 << 10;
const MAX_LINE_CHARS: usize = 4000;
const FOLLOWER_BACKLOG: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    pub at: Timestamp,
    pub level: Level,
    pub message: String,
}

pub struct Journal {
    path: PathBuf,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    /// With its size.
    file: Option<(File, u64)>,
    followers: Option<broadcast::Sender<Arc<Line>>>,
}

impl Journal {
    pub fn new(path: PathBuf) -> Self {
        Self { path, open: Mutex::default() }
    }

    /// One that keeps nothing.
    pub(crate) fn silent() -> Self {
        Self::new(PathBuf::new())
    }

    pub fn write(&self, level: Level, message: impl std::fmt::Display) {
        if self.path.as_os_str().is_empty() {
            return;
        }
        let mut message = message.to_string();
        if let Some((end, _)) = message.char_indices().nth(MAX_LINE_CHARS) {
            message.replace_range(end.., "…");
        }
        let mut open = self.open.lock();
        let line = Line { at: Timestamp::now(), level, message };
        // A log that cannot be written must not fail the work that it describes.
        open.file = self.append(open.file.take(), &line).ok();
        open.followers.take_if(|followers| followers.send(Arc::new(line)).is_err());
    }

    fn append(&self, open: Option<(File, u64)>, line: &Line) -> io::Result<(File, u64)> {
        let mut text = serde_json::to_vec(line)?;
        text.push(b'\n');
        let (mut file, mut size) = open.map_or_else(|| self.open_file(), Ok)?;
        if size + text.len() as u64 > FILE_BYTES {
            fs::rename(&self.path, self.older())?;
            (file, size) = self.open_file()?;
        }
        file.write_all(&text)?;
        Ok((file, size + text.len() as u64))
    }

    fn open_file(&self) -> io::Result<(File, u64)> {
        let file = OpenOptions::new().create(true).append(true).open(&self.path)?;
        let size = file.metadata()?.len();
        Ok((file, size))
    }

    /// The file for the output of one of a mount's programs. It is deleted with the journal.
    pub fn beside(&self, program: &str) -> PathBuf {
        self.path.with_added_extension(program)
    }

    fn older(&self) -> PathBuf {
        self.path.with_added_extension("1")
    }

    /// The last `count` lines that are `wanted`, and a receiver of exactly the lines that come after them.
    pub fn read(&self, count: usize, wanted: impl Fn(&Line) -> bool) -> (Vec<Line>, broadcast::Receiver<Arc<Line>>) {
        let mut open = self.open.lock();
        let files = [&self.path, &self.older()]
            .map(|path| File::open(path).and_then(|file| Ok((file.metadata()?.len(), file))));
        let receiver = open.followers.get_or_insert_with(|| broadcast::Sender::new(FOLLOWER_BACKLOG)).subscribe();
        drop(open);
        let mut lines = Vec::new();
        for (size, file) in files.into_iter().flatten() {
            // Its end is mostly enough. A line that is cut at the front does not parse.
            for length in [size.min(TAIL_BYTES), size] {
                let (mut text, missing) = (vec![0; length as usize], count - lines.len());
                let _ = file.read_exact_at(&mut text, size - length);
                let newest_first =
                    text.rsplit(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
                let mut found: Vec<_> = newest_first.filter(&wanted).take(missing).collect();
                if found.len() == missing || length == size {
                    lines.append(&mut found);
                    break;
                }
            }
        }
        lines.reverse();
        (lines, receiver)
    }

    /// Deletes the files, and ends the followers' streams.
    pub(crate) fn delete(&self) {
        let mut open = self.open.lock();
        *open = Open::default();
        let files =
            fs::read_dir(self.path.with_file_name("")).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in files.filter(|path| *path == self.path || path.with_extension("") == self.path) {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_rotates_and_keeps_the_latest_lines_in_order() {
        let dir = tempfile::tempdir().unwrap();
        let journal = Journal::new(dir.path().join("a.log"));
        for number in 0..3000 {
            journal.write(Level::Info, format!("{number:<3000}"));
        }
        let size: u64 = fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum();
        assert!(size <= 2 * FILE_BYTES);
        let numbers: Vec<u32> =
            journal.read(700, |_| true).0.iter().map(|line| line.message.trim().parse().unwrap()).collect();
        assert_eq!(numbers, (2300..3000).collect::<Vec<_>>());
    }
}
