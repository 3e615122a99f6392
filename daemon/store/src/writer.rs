//! Group commit: one thread takes every waiting batch, and syncs once for all of them.

use std::{
    collections::BTreeMap,
    io, iter,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
};

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::{Batch, Error, Key, Result, append::Append, batch::Change, records::Records};

const LARGEST_GROUP: usize = 1024;

type Request = (Batch, Option<Append>, oneshot::Sender<Result<()>>);
pub(crate) type Writes = BTreeMap<Key, Option<Vec<u8>>>;
type Watcher = (Key, watch::Sender<()>);

#[derive(Clone, Default)]
pub(crate) struct Watchers(Arc<Mutex<Vec<Watcher>>>);

pub(crate) struct Writer {
    queue: mpsc::Sender<Request>,
    pub watchers: Watchers,
    // Declared last: the thread ends when `queue` is dropped.
    _thread: JoinOnDrop,
}

impl Writer {
    pub fn spawn(records: Arc<Records>) -> io::Result<Self> {
        let (queue, requests) = mpsc::channel();
        let watchers = Watchers::default();
        let to_signal = watchers.clone();
        let thread = thread::Builder::new().name("store-writer".into()).spawn(move || {
            loop {
                match requests.recv_timeout(records.patience()) {
                    Ok(first) => {
                        commit_group(
                            &records,
                            &to_signal,
                            iter::once(first).chain(requests.try_iter()).take(LARGEST_GROUP),
                        );
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return records.tidy(true),
                }
                records.tidy(false);
            }
        })?;
        Ok(Self { queue, watchers, _thread: JoinOnDrop(Some(thread)) })
    }

    pub async fn commit(&self, batch: Batch, append: Option<Append>) -> Result<()> {
        let stopped = || io::Error::other("the store's writer has stopped");
        let (done, result) = oneshot::channel();
        self.queue.send((batch, append, done)).map_err(|_| stopped())?;
        result.await.map_err(|_| stopped())?
    }
}

impl Watchers {
    pub fn signal(&self, writes: &Writes) {
        for (prefix, sender) in self.0.lock().iter() {
            if writes.range(prefix..).next().is_some_and(|(key, _)| key.as_bytes().starts_with(prefix.as_bytes())) {
                sender.send_replace(());
            }
        }
    }

    pub fn signal_all(&self) {
        self.0.lock().iter().for_each(|(_, sender)| sender.send_replace(()));
    }

    pub fn watch(&self, prefix: Key) -> watch::Receiver<()> {
        let (sender, receiver) = watch::channel(());
        let mut watchers = self.0.lock();
        watchers.retain(|(_, sender)| !sender.is_closed());
        watchers.push((prefix, sender));
        receiver
    }
}

fn commit_group(records: &Records, watchers: &Watchers, requests: impl Iterator<Item = Request>) {
    let (mut writes, mut appends, volume) = (Writes::new(), Vec::new(), &*records.volume);
    let mut take = |batch, append: Option<Append>| {
        append.iter().try_for_each(|append| append.write_unsynced(volume))?;
        stage(|key| records.get(key), &mut writes, batch)
            .inspect_err(|_| append.iter().for_each(|append| append.take_back(volume)))?;
        appends.extend(append);
        Ok(())
    };
    let outcomes: Vec<(Result<()>, _)> = requests.map(|(batch, append, done)| (take(batch, append), done)).collect();
    let written = if writes.is_empty() { Ok(()) } else { records.write(&writes, &appends) };
    if written.is_err() {
        appends.iter().for_each(|append| append.take_back(volume));
    }
    for (outcome, done) in outcomes {
        let failure = written.as_ref().err().map(Error::copied);
        // The caller may have gone; its write stands all the same.
        let _ = done.send(failure.map_or(outcome, Err));
    }
    watchers.signal(&writes);
}

/// Adds a batch to the group's writes, if its expectations hold once the earlier batches are counted.
pub(crate) fn stage(stored: impl Fn(&Key) -> Result<Option<Vec<u8>>>, group: &mut Writes, batch: Batch) -> Result<()> {
    let current = |own: &Writes, key: &Key| match own.get(key).or_else(|| group.get(key)) {
        Some(value) => Ok(value.clone()),
        None => stored(key),
    };
    let mut own = Writes::new();
    for (key, expected) in &batch.expectations {
        if current(&own, key)? != *expected {
            return Err(Error::Conflict);
        }
    }
    for (key, change) in batch.changes {
        let value = match change {
            Change::Put(value) => Some(value),
            Change::Delete => None,
            Change::Update(update) => update(current(&own, &key)?)?,
        };
        own.insert(key, value);
    }
    group.extend(own);
    Ok(())
}

struct JoinOnDrop(Option<thread::JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if self.0.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the store's writer panicked");
        }
    }
}
