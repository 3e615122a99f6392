//! What model calls have cost, and the caps on that.
//!
//! The ledger has a row for each day, mount, agent and model. It is apart from the sessions, so deleting those
//! resets no cap, and reading it takes no longer however many there are.

mod caps;
mod metering;
mod prices;
mod tally;

use std::{sync::Arc, time::Duration};

use futures_util::{TryStreamExt, future};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use roost_store::{Batch, Key, Range, Store};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub(crate) use self::metering::Asker;
pub use self::{
    caps::{Cap, Limit, Period},
    prices::{PriceFile, Tariff},
    tally::{Charge, Charges, Total},
};
use crate::{Result, traces::Span};

const RETRY: Duration = Duration::from_secs(1);

/// A stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// In the daemon's time zone.
    pub day: Date,
    /// The mount's id, and the name that it had.
    pub mount: String,
    pub mount_name: String,
    #[serde(flatten)]
    pub charge: Charge,
}

impl Entry {
    /// One for each model call, on the day that it began.
    pub(crate) fn of<'a>(mount: &str, mount_name: &str, spans: impl IntoIterator<Item = &'a Span>) -> Vec<Self> {
        let entry = |span: &Span| {
            let charge = span.charge()?.clone();
            Some(Self { day: day_of(span.began), mount: mount.into(), mount_name: mount_name.into(), charge })
        };
        spans.into_iter().filter_map(entry).collect()
    }

    /// The writes that book them.
    pub(crate) fn additions(entries: &[Self]) -> Batch {
        entries.iter().cloned().fold(Batch::new(), |batch, mut entry| {
            let Charge { agent, model, .. } = &entry.charge;
            let key = table().text(&entry.day.to_string()).text(&entry.mount).text(agent).text(model);
            batch.update(key, |earlier: Option<Self>| {
                earlier.inspect(|earlier| entry.charge.add(&earlier.charge));
                Some(entry)
            })
        })
    }
}

pub struct Ledger {
    pub(crate) store: Store,
    pub prices: PriceFile,
    caps: watch::Sender<Arc<[Cap]>>,
    /// Held while the caps are saved.
    changing: tokio::sync::Mutex<()>,
}

pub fn today() -> Date {
    day_of(Timestamp::now())
}

fn day_of(time: Timestamp) -> Date {
    TimeZone::system().to_datetime(time).date()
}

fn table() -> Key {
    Key::new("spend")
}

/// For calls that no stored session has.
pub(crate) async fn book(store: &Store, entries: Vec<Entry>) {
    if entries.is_empty() {
        return;
    }
    let store = store.clone();
    let offer = move || {
        let (store, additions) = (store.clone(), Entry::additions(&entries));
        async move { store.commit(additions).await.is_ok() }
    };
    if !offer().await {
        keep_offering(offer);
    }
}

/// Repeats an attempt to book charges that the store has refused, until it says that they are in.
pub(crate) fn keep_offering<F: Future<Output = bool> + Send>(offer: impl Fn() -> F + Send + 'static) {
    tracing::warn!("a model call is missing from the usage until the store takes writes again");
    tokio::spawn(async move {
        while !offer().await {
            tokio::time::sleep(RETRY).await;
        }
    });
}

impl Ledger {
    pub(crate) async fn open(store: Store, prices: PriceFile) -> Result<Self> {
        let caps = watch::Sender::new(store.get(&caps::key()).await?.unwrap_or_default());
        Ok(Self { store, prices, caps, changing: Default::default() })
    }

    /// The entries from a day on, latest first.
    pub async fn since(&self, first: Date) -> Result<Vec<Entry>> {
        let entries = self.store.scan(Range::new(table()).limit(32).reversed());
        Ok(entries.try_take_while(|entry: &Entry| future::ok(entry.day >= first)).try_collect().await?)
    }
}
