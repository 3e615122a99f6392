//! Append-only logs.
//!
//! An append is one line: the CRC-32 of a JSON array of records as eight hex digits, a space, that array, and
//! a newline. So an append is all there or not at all, and only the last line can be torn. A bad line before
//! it is damage, which is reported and never cut away.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Batch, Error, Result, append::Append, decode, encode, files, memory::Memory, postgres::Postgres, unblock,
    volume::Volume, writer::Writer,
};

/// A longer append is not worth writing twice to save a flush.
const MAX_SHARING_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub(crate) struct Logs {
    dir: PathBuf,
    volume: Arc<Volume>,
}

impl Logs {
    pub fn new(volume: Arc<Volume>) -> Self {
        Self { dir: volume.dir.join("logs"), volume }
    }

    pub fn create(&self, name: &str) -> Log {
        Log::kept_in(Keeper::Files(self.volume.clone()), self.dir.join(format!("{name}.log")))
    }

    pub fn open<T: DeserializeOwned>(&self, name: &str) -> Result<(Log, Vec<T>)> {
        let mut all = Vec::new();
        let len = self.read(name, |json| {
            all.append(&mut decode(json)?);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok((Log { len, ..self.create(name) }, all))
    }

    pub fn find<T: DeserializeOwned, U>(&self, name: &str, look: impl Fn(T) -> Option<U>) -> Result<Option<U>> {
        let mut found = None;
        self.read(name, |json| {
            found = decode::<Vec<T>>(json)?.into_iter().find_map(&look);
            Ok(if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(found)
    }

    /// The JSON of each append.
    pub fn appends(&self, name: &str) -> Result<Vec<Vec<u8>>> {
        let mut all = Vec::new();
        self.read(name, |json| {
            all.push(json.to_vec());
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(all)
    }

    /// Gives each append's JSON to `visit`, and returns how many bytes it has got through.
    pub fn read(&self, name: &str, mut visit: impl FnMut(&[u8]) -> Result<ControlFlow<()>>) -> Result<u64> {
        let (path, mut len) = (self.create(name).path, 0);
        let Some(file) = files::if_found(File::open(&path))? else { return Ok(0) };
        let mut reader = BufReader::with_capacity(64 << 10, file);
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            reader.read_until(b'\n', &mut line)?;
            match payload(&line) {
                Some(json) if visit(json)?.is_break() => break,
                Some(_) => len += line.len() as u64,
                // Without a newline this was the end of the file, even if a writer has added more since.
                None if !line.ends_with(b"\n") || reader.fill_buf()?.is_empty() => break,
                None => return Err(Error::Damaged(format!("line {number} of {} fails its check", path.display()))),
            }
        }
        Ok(len)
    }

    pub fn replace(&self, name: &str, json: &[u8]) -> Result<()> {
        let path = self.create(name).path;
        Ok(self.volume.change_file(&path, || files::replace(&path, &line_of(json)))?)
    }

    /// Returns the paths of the log and of the directory by that name.
    pub fn delete(&self, name: &str) -> Result<[PathBuf; 2]> {
        let paths = [&*self.create(name).path, &self.dir.join(name)].map(Path::to_owned);
        paths.iter().try_for_each(|path| self.volume.change_file(path, || files::remove(path)))?;
        Ok(paths)
    }
}

pub(crate) fn line_of(json: &[u8]) -> Vec<u8> {
    [format!("{:08x} ", crc32fast::hash(json)).as_bytes(), json, b"\n"].concat()
}

pub(crate) fn payload(line: &[u8]) -> Option<&[u8]> {
    let (checksum, rest) = line.strip_suffix(b"\n")?.split_at_checked(8)?;
    let json = rest.strip_prefix(b" ")?;
    (u32::from_str_radix(str::from_utf8(checksum).ok()?, 16).ok()? == crc32fast::hash(json)).then_some(json)
}

/// The writing end of a log.
pub struct Log {
    path: Arc<Path>,
    /// Where the last whole append ends.
    len: u64,
    /// Open only while it is known to end at `len`.
    file: Arc<OnceLock<File>>,
    /// Until then, what was found in the file may not be on disk.
    has_synced: bool,
    /// Unless it is a file, `path` is its name.
    keeper: Keeper,
}

pub(crate) enum Keeper {
    Files(Arc<Volume>),
    Memory(Arc<Memory>),
    Postgres(Arc<Postgres>),
}

impl Log {
    pub(crate) fn kept_in(keeper: Keeper, name: impl AsRef<Path>) -> Self {
        Self { path: name.as_ref().into(), len: 0, file: Arc::default(), has_synced: false, keeper }
    }

    /// Appends the records as one unit, and returns once they are on disk. After a failure they are not in the log.
    /// The future must be run to its end.
    pub async fn append<T: Serialize>(&mut self, records: &[T]) -> Result<()> {
        self.append_encoded(encode(&records)).await
    }

    pub(crate) async fn append_encoded(&mut self, json: Vec<u8>) -> Result<()> {
        let volume = match &self.keeper {
            Keeper::Memory(memory) => {
                memory.logs.lock().entry(self.path.to_string_lossy().into()).or_default().push(json);
                return Ok(());
            }
            Keeper::Postgres(database) => return database.append_log(&self.path.to_string_lossy(), &json).await,
            Keeper::Files(volume) => volume.clone(),
        };
        self.append_by(&json, |append| unblock(move || Ok(append.write_synced(&volume)?))).await
    }

    pub(crate) fn can_share_flush(&self, json: &[u8]) -> bool {
        self.has_synced && json.len() <= MAX_SHARING_BYTES
    }

    /// Both happen, or neither.
    pub(crate) async fn append_with(&mut self, json: &[u8], writer: &Writer, batch: Batch) -> Result<()> {
        self.append_by(json, |append| writer.commit(batch, Some(append))).await
    }

    async fn append_by<F: Future<Output = Result<()>>>(
        &mut self,
        json: &[u8],
        write: impl FnOnce(Append) -> F,
    ) -> Result<()> {
        let append = Append { path: self.path.clone(), at: self.len, line: line_of(json), file: self.file.clone() };
        let end = self.len + append.line.len() as u64;
        write(append).await.inspect_err(|_| self.rest())?;
        (self.len, self.has_synced) = (end, true);
        Ok(())
    }

    /// The size of the log on disk.
    pub fn bytes(&self) -> u64 {
        self.len
    }

    /// Gives the file descriptor back until the next append.
    pub fn rest(&mut self) {
        self.file = Arc::default();
    }
}
