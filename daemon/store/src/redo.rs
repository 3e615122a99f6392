//! The latest commits, which sled may not have on disk yet.
//!
//! A flush of sled is several writes on other threads, each waited for. So a commit is made durable here, as one
//! line in the form of a log's, and sled is flushed only when the file is full. It is then written over from its
//! start, which costs the file system less than appending does.

use std::{
    fs::File,
    io::{self, Read},
    ops::RangeBounds,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Key, Result,
    append::{Append, Unsynced},
    decode, encode,
    log::{line_of, payload},
    writer::Writes,
};

const FILE: &str = "REDO";
const LAP_BYTES: u64 = 256 << 10;

/// A stored format.
#[derive(Serialize, Deserialize)]
struct Line<Text> {
    commit: u64,
    /// Each key in hex, and what sled is to hold for it.
    writes: Vec<(String, Option<Text>)>,
    /// Each log's path within the store, a place in it, and the line that goes there.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    appends: Vec<(Text, u64, Text)>,
}

pub(crate) struct Redo {
    store: PathBuf,
    file: File,
    /// Where the next line goes.
    end: u64,
    /// The number of the latest commit.
    pub commits: u64,
    /// The highest number on any line when it was opened. Only damage puts that above `commits`.
    pub highest: u64,
}

/// A line's number, read without its writes.
#[derive(Deserialize)]
struct Head {
    commit: u64,
}

/// What some commits have done.
#[derive(Default)]
struct Effects {
    writes: Writes,
    appends: Vec<Append>,
}

/// A line that passes its check.
struct Whole<'a> {
    commit: u64,
    json: &'a [u8],
    bytes: usize,
}

fn lines(file: &[u8]) -> Vec<Option<Whole<'_>>> {
    let whole = |line| {
        let json = payload(line)?;
        Some(Whole { commit: decode::<Head>(json).ok()?.commit, json, bytes: line.len() })
    };
    file.split_inclusive(|byte| *byte == b'\n').map(whole).collect()
}

/// Those of the present lap, unless commits are missing between the `known` ones and its start. What follows a torn
/// line, or does not follow on, is left from the lap before.
fn lap<'a>(lines: &'a [Option<Whole<'a>>], known: u64) -> Vec<&'a Whole<'a>> {
    let mut previous = None;
    let mut follows = |commit| previous.replace(commit).map_or(commit <= known + 1, |previous| commit == previous + 1);
    lines.iter().map_while(|line| line.as_ref().filter(|line| follows(line.commit))).collect()
}

fn effects_of(store: &Path, lap: &[&Whole], commits: impl RangeBounds<u64>) -> Result<Effects> {
    let mut effects = Effects::default();
    for line in lap.iter().filter(|line| commits.contains(&line.commit)) {
        let Line { writes, appends, .. } = decode::<Line<String>>(line.json)?;
        for (key, value) in writes {
            let damaged = |why| Error::Damaged(format!("commit {} in {FILE} has a bad key: {why}", line.commit));
            let key = Key::from_bytes(&hex::decode(key).map_err(damaged)?);
            effects.writes.insert(key, value.map(Into::into));
        }
        effects.appends.extend(appends.into_iter().map(|(log, at, line)| Append {
            path: store.join(log).into(),
            at,
            line: line.into(),
            file: Default::default(),
        }));
    }
    Ok(effects)
}

/// `hex::encode` builds its text a character at a time, which takes as long as all the rest of a commit.
fn hex_of(key: &Key) -> io::Result<String> {
    let mut digits = vec![0; 2 * key.as_bytes().len()];
    hex::encode_to_slice(key.as_bytes(), &mut digits).map_err(io::Error::other)?;
    String::from_utf8(digits).map_err(io::Error::other)
}

impl Redo {
    /// The writes of the commits from the `known` ones up to `last`, if it still has them all. It may be in use.
    pub fn replay(store: &Path, known: u64, last: u64) -> Result<Option<Writes>> {
        let bytes = std::fs::read(store.join(FILE))?;
        let lines = lines(&bytes);
        let lap = lap(&lines, known);
        lap.last()
            .filter(|line| line.commit >= last)
            .map(|_| Ok(effects_of(store, &lap, known + 1..=last)?.writes))
            .transpose()
    }

    /// Also returns the writes of the commits that follow the `known` ones, and puts their lines into the logs.
    pub fn open(store: &Path, known: u64) -> Result<(Self, Writes)> {
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(store.join(FILE))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let lines = lines(&bytes);
        let (lap, highest) = (lap(&lines, known), lines.iter().flatten().map(|line| line.commit).max().unwrap_or(0));
        let mut this = Self { store: store.into(), file, end: 0, commits: known, highest };
        let Effects { writes: missed, appends } = effects_of(store, &lap, known + 1..)?;
        if !missed.is_empty() {
            // The last line may have been written, and not synced.
            this.file.sync_data()?;
        }
        Unsynced::restore(&appends)?;
        if let Some(latest) = lap.last().filter(|line| line.commit >= known) {
            (this.commits, this.end) = (latest.commit, lap.iter().map(|line| line.bytes as u64).sum());
        }
        // Without the room, lines are appended.
        let _ = this.fill(bytes.len() as u64);
        Ok((this, missed))
    }

    /// Writes out the rest of a lap as zeros, so that the first lap too is written over.
    fn fill(&self, from: u64) -> io::Result<()> {
        let missing = LAP_BYTES.saturating_sub(from) as usize;
        if missing > 0 {
            self.file.write_all_at(&vec![0; missing], from)?;
            self.file.sync_data()?;
        }
        Ok(())
    }

    pub fn append(&mut self, writes: &Writes, appends: &[Append]) -> io::Result<()> {
        let mut line = Line { commit: self.commits + 1, writes: Vec::new(), appends: Vec::new() };
        let text = |bytes| str::from_utf8(bytes).map_err(io::Error::other);
        for (key, value) in writes {
            line.writes.push((hex_of(key)?, value.as_deref().map(text).transpose()?));
        }
        for append in appends {
            let log = append.path.strip_prefix(&self.store).map_err(io::Error::other)?;
            line.appends.push((text(log.as_os_str().as_encoded_bytes())?, append.at, text(&append.line)?));
        }
        let line = line_of(&encode(&line));
        if let Err(error) = self.file.write_all_at(&line, self.end).and_then(|()| self.file.sync_data()) {
            let _ = self.cut();
            return Err(error);
        }
        (self.end, self.commits) = (self.end + line.len() as u64, self.commits + 1);
        Ok(())
    }

    /// Drops all that follows the latest commit.
    pub fn cut(&self) -> io::Result<()> {
        self.file.set_len(self.end).and_then(|()| self.file.sync_data())
    }

    pub fn is_full(&self) -> bool {
        self.end >= LAP_BYTES
    }

    /// For when sled has every commit on disk. A file that a large commit has grown is cut back.
    pub fn start_over(&mut self) {
        if std::mem::take(&mut self.end) > 2 * LAP_BYTES {
            let _ = self.file.set_len(LAP_BYTES);
        }
    }
}
