//! Everything that roost keeps: records, append-only logs, blobs, and the vault. They are in sled and files, or
//! for the replicas of a hub in PostgreSQL.
//!
//! Invariant: a write returns only after it is synced to disk, so whatever a caller acknowledges survives a
//! crash. No other crate opens sled or a file under the store's directory.

mod append;
pub mod backup;
mod batch;
mod blob;
mod error;
mod files;
mod format;
mod generation;
mod key;
mod layers;
mod lease;
mod log;
mod memory;
mod postgres;
mod range;
mod records;
mod redo;
mod shelf;
mod survey;
mod vault;
mod volume;
mod writer;

use std::{path::Path, sync::Arc};

use futures_util::{Stream, StreamExt, TryStreamExt, future, stream};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::sync::watch;

pub use batch::Batch;
pub use error::{Error, Result};
pub use files::{random_bytes, random_id, unblock};
pub use format::FORMAT;
pub use key::Key;
pub use lease::Lease;
pub use log::Log;
pub use postgres::Address as PostgresAddress;
pub use range::{Page, Range};
pub use survey::Survey;
pub use vault::{Vault, VaultKey, stretched};

use crate::{
    blob::Blobs,
    log::{Keeper, Logs},
    memory::Memory,
    postgres::Postgres,
    records::Records,
    volume::Volume,
    writer::Writer,
};

/// A handle to the store; clones share it.
#[derive(Clone)]
pub struct Store {
    place: Place,
    names: Arc<lease::Names>,
}

#[derive(Clone)]
enum Place {
    Disk(Arc<Parts>),
    Memory(Arc<Memory>),
    Postgres(Arc<Postgres>),
}

struct Parts {
    volume: Arc<Volume>,
    records: Arc<Records>,
    writer: Writer,
    logs: Logs,
    blobs: Blobs,
}

impl Parts {
    async fn records_for(&self, key: &Key) -> Result<&Records> {
        if key.is_history() {
            self.records.open_history().await?;
        }
        Ok(&self.records)
    }

    /// Room is not checked for, since a blob may be the only copy of a refresh token.
    fn change_blob<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        self.volume.change_file(&self.blobs.dir.join(name), work)
    }

    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Self, &str) -> T + Send + 'static,
    ) -> T {
        let (disk, name) = (self.clone(), name.to_owned());
        unblock(move || work(&disk, &name)).await
    }
}

impl Store {
    /// Opens the store in `dir`, or creates it. One of a newer format is refused untouched.
    pub fn open(dir: &Path) -> Result<Self> {
        format::of(dir)?;
        let volume = Arc::new(Volume::open(dir)?);
        let records = Arc::new(Records::open(volume.clone())?);
        let writer = Writer::spawn(records.clone())?;
        files::sync_dir(dir)?;
        Ok(Self::at(Place::Disk(Arc::new(Parts {
            records,
            writer,
            logs: Logs::new(volume.clone()),
            blobs: Blobs::new(dir.join("blobs")),
            volume,
        }))))
    }

    /// Opens what [`Self::open`] leaves until it is needed, and so finds whether that is damaged.
    pub async fn open_history(&self) -> Result<()> {
        self.disk()?.records.open_history().await
    }

    /// What that has found, if it has been tried.
    pub fn damage(&self) -> Option<Error> {
        self.disk().ok()?.records.history().damage()
    }

    /// A store that is gone with its last handle.
    pub fn in_memory() -> Self {
        Self::at(Place::Memory(Arc::default()))
    }

    /// Opens the store in a PostgreSQL database, or creates it.
    pub async fn shared(url: &str) -> Result<Self> {
        Ok(Self::at(Place::Postgres(Box::pin(Postgres::open(url)).await?)))
    }

    fn disk(&self) -> Result<Arc<Parts>> {
        if let Place::Disk(disk) = &self.place {
            Ok(disk.clone())
        } else {
            Err(Error::Backup("this store is not on a disk".into()))
        }
    }

    fn at(place: Place) -> Self {
        Self { place, names: Arc::default() }
    }

    /// Whether other processes may be using it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.place, Place::Postgres(_))
    }

    /// The address from which this machine reaches a shared store.
    pub async fn own_address(&self) -> Result<Option<std::net::IpAddr>> {
        if let Place::Postgres(database) = &self.place { database.own_address().await } else { Ok(None) }
    }

    pub async fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        let bytes = match &self.place {
            Place::Disk(disk) => disk.records_for(key).await?.get(key)?,
            Place::Memory(memory) => memory.get(key),
            Place::Postgres(database) => database.get(key).await?,
        };
        bytes.map(|bytes| decode(&bytes)).transpose()
    }

    /// One page of the records under a prefix, in key order.
    pub async fn range<T: DeserializeOwned>(&self, range: &Range) -> Result<Page<T>> {
        // Reads come from sled's cache and do not leave the thread, so a long scan must give way by itself.
        tokio::task::coop::consume_budget().await;
        match &self.place {
            Place::Disk(disk) => disk.records_for(&range.prefix).await?.range(range),
            Place::Memory(memory) => memory.range(range),
            Place::Postgres(database) => database.range(range).await,
        }
    }

    /// Every record of a range, read a page at a time.
    pub fn scan<T: DeserializeOwned + Send>(&self, range: Range) -> impl Stream<Item = Result<T>> + Send + use<T> {
        let pages = stream::try_unfold((self.clone(), Some(range)), |(store, range)| async move {
            let Some(range) = range else { return Result::Ok(None) };
            let Page { items, next, .. } = store.range(&range).await?;
            Ok(Some((stream::iter(items).map(Ok), (store, next))))
        });
        pages.try_flatten()
    }

    /// Applies all of the batch or, with [`Error::Conflict`], none of it.
    pub async fn commit(&self, batch: Batch) -> Result<()> {
        match &self.place {
            Place::Disk(disk) => disk.writer.commit(batch, None).await,
            Place::Memory(memory) => memory.commit(batch),
            Place::Postgres(database) => database.commit(batch).await,
        }
    }

    /// Appends to a log and commits a batch, mostly in one flush. Either may fail without the other, so this gives both
    /// outcomes. The log's name must never come to stand for another, as by [`Self::replace_log`].
    pub async fn append_and_commit<T: Serialize>(
        &self,
        log: &mut Log,
        records: &[T],
        batch: Batch,
    ) -> (Result<()>, Result<()>) {
        let json = encode(&records);
        match &self.place {
            _ if batch.is_empty() => (log.append_encoded(json).await, Ok(())),
            Place::Disk(disk) if log.can_share_flush(&json) => {
                match log.append_with(&json, &disk.writer, batch).await {
                    Ok(()) => (Ok(()), Ok(())),
                    Err(error) => (log.append_encoded(json).await, Err(error)),
                }
            }
            _ => future::join(log.append_encoded(json), self.commit(batch)).await,
        }
    }

    /// Deletes every record under a prefix, a page at a time.
    pub async fn delete_all(&self, prefix: Key) -> Result<()> {
        loop {
            let keys = match &self.place {
                Place::Disk(disk) => disk.records_for(&prefix).await?.keys(&prefix, Range::PAGE)?,
                Place::Memory(memory) => memory.keys(&prefix),
                Place::Postgres(database) => database.keys(&prefix).await?,
            };
            if keys.is_empty() {
                return Ok(());
            }
            self.commit(keys.into_iter().fold(Batch::new(), Batch::delete)).await?;
        }
    }

    /// Signals after each commit that touches a key under `prefix`. Signals that are not yet seen merge.
    pub fn watch(&self, prefix: Key) -> watch::Receiver<()> {
        match &self.place {
            Place::Disk(disk) => disk.writer.watchers.watch(prefix),
            Place::Memory(memory) => memory.watchers.watch(prefix),
            Place::Postgres(database) => database.watchers.watch(prefix),
        }
    }

    /// Opens a log for appending, and returns the records that it holds. The first append cuts off a torn tail.
    /// The caller sees to it that a log has one writer.
    pub async fn open_log<T: DeserializeOwned + Send + 'static>(&self, name: &str) -> Result<(Log, Vec<T>)> {
        match &self.place {
            Place::Disk(disk) => disk.off_thread(name, |disk, name| disk.logs.open(name)).await,
            Place::Memory(memory) => Ok((self.new_log(name), memory.read_log(name)?)),
            Place::Postgres(database) => Ok((self.new_log(name), database.read_log(name).await?)),
        }
    }

    /// A log that is known not to exist yet. Its file is created by the first append.
    pub fn new_log(&self, name: &str) -> Log {
        match &self.place {
            Place::Disk(disk) => disk.logs.create(name),
            Place::Memory(memory) => Log::kept_in(Keeper::Memory(memory.clone()), name),
            Place::Postgres(database) => Log::kept_in(Keeper::Postgres(database.clone()), name),
        }
    }

    /// The records of a log; none if it does not exist.
    pub async fn read_log<T: DeserializeOwned + Send + 'static>(&self, name: &str) -> Result<Vec<T>> {
        Ok(self.open_log(name).await?.1)
    }

    /// A log's records from its end. An append is decoded only when it is reached.
    pub async fn read_log_backwards<T: DeserializeOwned>(
        &self,
        name: &str,
    ) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
        let appends = match &self.place {
            Place::Disk(disk) => disk.off_thread(name, |disk, name| disk.logs.appends(name)).await?,
            Place::Memory(_) | Place::Postgres(_) => vec![encode(&self.read_log::<Box<RawValue>>(name).await?)],
        };
        Ok(appends.into_iter().rev().flat_map(|json| {
            let (records, failure) = match decode::<Vec<Box<RawValue>>>(&json) {
                Ok(records) => (records, None),
                Err(why) => (Vec::new(), Some(Err(why))),
            };
            records.into_iter().rev().map(|record| decode(record.get().as_bytes())).chain(failure)
        }))
    }

    /// What `look` first finds among the records of each log. On disk, the rest is not read.
    pub async fn find_in_logs<T: DeserializeOwned + Send + 'static, U: Send + 'static>(
        &self,
        names: Vec<String>,
        look: impl Fn(T) -> Option<U> + Send + 'static,
    ) -> Vec<Result<Option<U>>> {
        let Place::Disk(disk) = &self.place else {
            let logs: Vec<_> =
                stream::iter(names).then(|name| async move { self.read_log(&name).await }).collect().await;
            return logs.into_iter().map(|log| Ok(log?.into_iter().find_map(&look))).collect();
        };
        let logs = disk.logs.clone();
        unblock(move || names.iter().map(|name| logs.find(name, &look)).collect()).await
    }

    /// Replaces all of a log atomically. No [`Log`] of it may be used afterwards.
    pub async fn replace_log<T: Serialize>(&self, name: &str, records: &[T]) -> Result<()> {
        let json = encode(&records);
        match &self.place {
            Place::Disk(disk) => disk.off_thread(name, move |disk, name| disk.logs.replace(name, &json)).await?,
            Place::Memory(memory) => _ = memory.logs.lock().insert(name.into(), vec![json]),
            Place::Postgres(database) => database.replace_log(name, &json).await?,
        }
        Ok(())
    }

    /// Deletes a log, or a directory of logs.
    pub async fn delete_logs(&self, name: &str) -> Result<()> {
        match &self.place {
            Place::Disk(disk) => {
                disk.off_thread(name, |disk, name| disk.logs.delete(name).map(|paths| disk.records.forget_logs(&paths)))
                    .await?
            }
            Place::Memory(memory) => memory.logs.lock().retain(|log, _| !Path::new(log).starts_with(name)),
            Place::Postgres(database) => database.delete_logs(name).await?,
        }
        Ok(())
    }

    /// Replaces a blob atomically.
    pub async fn put_blob(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        match &self.place {
            Place::Disk(disk) => {
                disk.off_thread(name, move |disk, name| disk.change_blob(name, || disk.blobs.put(name, &bytes))).await?
            }
            Place::Memory(memory) => _ = memory.blobs.lock().insert(name.into(), bytes),
            Place::Postgres(database) => database.put_blob(name, &bytes).await?,
        }
        Ok(())
    }

    pub async fn get_blob(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match &self.place {
            Place::Disk(disk) => disk.off_thread(name, |disk, name| disk.blobs.get(name)).await,
            Place::Memory(memory) => Ok(memory.blobs.lock().get(name).cloned()),
            Place::Postgres(database) => database.get_blob(name).await,
        }
    }

    pub async fn delete_blob(&self, name: &str) -> Result<()> {
        match &self.place {
            Place::Disk(disk) => {
                disk.off_thread(name, |disk, name| disk.change_blob(name, || disk.blobs.delete(name))).await?
            }
            Place::Memory(memory) => _ = memory.blobs.lock().remove(name),
            Place::Postgres(database) => database.delete_blob(name).await?,
        }
        Ok(())
    }
}

/// Stored types are plain data with string keys, which always encode.
fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("stored types encode as JSON")
}

/// JSON that was just within the parser's nesting limit on its way in is beyond it inside a record.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    parser.disable_recursion_limit();
    Ok(T::deserialize(&mut parser)?)
}

#[cfg(test)]
mod tests;
