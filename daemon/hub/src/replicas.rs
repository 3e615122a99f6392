//! Being one of several replicas on one database: saying which runners are linked here, and hearing of the others' changes.
//!
//! A replica holds a lease on its own id. Whoever is next given that lease knows that it has died, and tidies up.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::{Mutex, RwLock};
use roost_gateway::Failure;
use roost_store::{Batch, Key};
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

use crate::{
    Hub, Result,
    records::{new_id, table},
    relay::Link,
};

const RETRY: Duration = Duration::from_millis(500);
/// When many runners link at once, the list of them is read no more often than this.
const PACE: Duration = Duration::from_millis(20);

/// Where a runner is linked. A stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Presence {
    pub runner: String,
    pub link: String,
    replica: String,
    pub address: SocketAddr,
}

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Link>>>>;

#[derive(Default)]
pub(crate) struct Replicas {
    /// This one's id and address.
    own: RwLock<Option<(String, SocketAddr)>>,
    /// The id of each runner's link, at any replica.
    pub online: RwLock<HashMap<String, String>>,
    pub onward: Mutex<HashMap<String, Slot>>,
}

/// It changes with whatever replicas may have decided before, and keep in memory.
pub(crate) fn rights() -> Key {
    table("rights")
}

fn key_of(runner: &str) -> Key {
    table("online").text(runner)
}

/// Deletes a runner's presence if it still is what `is_it` looks for.
fn withdrawal(runner: &str, is_it: impl FnOnce(&Presence) -> bool + Send + 'static) -> Batch {
    Batch::new().update(key_of(runner), |old: Option<Presence>| old.filter(|old| !is_it(old)))
}

impl Hub {
    pub(crate) async fn join_replicas(self: &Arc<Self>) -> Result<()> {
        let (settings, (joined, has_joined)) = (&self.site.settings, oneshot::channel());
        let ip = match settings.listen.ip() {
            ip if ip.is_unspecified() => self.store.own_address().await?,
            ip => Some(ip),
        };
        let unknown = || Failure::Invalid("--replica-address must say where other replicas reach this one".into());
        let address =
            settings.replica_address.or(ip.map(|ip| (ip, settings.listen.port()).into())).ok_or_else(unknown)?;
        let hub = self.clone();
        self.spawn(async move {
            let mut joined = Some(joined);
            loop {
                if let Err(why) = Box::pin(hub.take_part(address, joined.take())).await {
                    tracing::debug!("this replica is out of touch with the others: {why}");
                }
                tokio::time::sleep(RETRY).await;
            }
        });
        let hub = self.clone();
        self.on_change(rights(), move || {
            let hub = hub.clone();
            async move {
                hub.forget_setups();
                hub.review_passes().await;
            }
        });
        let hub = self.clone();
        self.on_change(table("usage"), move || {
            let hub = hub.clone();
            async move { hub.reload_sums().await }
        });
        let _ = has_joined.await;
        Ok(())
    }

    fn on_change<F: Future<Output = ()> + Send>(&self, prefix: Key, react: impl Fn() -> F + Send + 'static) {
        let mut changes: watch::Receiver<()> = self.store.watch(prefix);
        self.spawn(async move {
            while changes.changed().await.is_ok() {
                react().await;
            }
        });
    }

    /// Under a new id each time, since the others may have tidied up after the last.
    async fn take_part(self: &Arc<Self>, address: SocketAddr, mut joined: Option<oneshot::Sender<()>>) -> Result<()> {
        let id = new_id("replica");
        let (mut online, mut replicas) = (self.store.watch(table("online")), self.store.watch(table("replica")));
        let lease = self.store.lease(&id).await?;
        self.store.commit(Batch::new().put(table("replica").text(&id), &id)).await?;
        *self.replicas.own.write() = Some((id.clone(), address));
        let (mut known, mut others) = (HashSet::from([id.clone()]), FuturesUnordered::new());
        loop {
            let all = self.all::<String>(table("replica")).await?;
            others.extend(all.into_iter().filter(|other| known.insert(other.clone())).map(|other| self.outlive(other)));
            self.compare_presence(&id).await?;
            drop(joined.take());
            tokio::select! {
                _ = online.changed() => tokio::time::sleep(PACE).await,
                _ = replicas.changed() => {}
                Some(tidied) = others.next() => tidied?,
                () = lease.lost() => return Ok(()),
            }
        }
    }

    async fn outlive(self: &Arc<Self>, other: String) -> Result<()> {
        let _lease = self.store.lease(&other).await?;
        let mut batch = Batch::new().delete(table("replica").text(&other));
        for left in self.all::<Presence>(table("online")).await?.into_iter().filter(|one| one.replica == other) {
            batch = batch.and(withdrawal(&left.runner, move |now| now.replica == left.replica));
        }
        self.store.commit(batch).await?;
        self.open_outbox().await
    }

    fn presence_of(&self, link: &Link) -> Option<Presence> {
        let (replica, address) = self.replicas.own.read().clone()?;
        Some(Presence { runner: link.runner.clone(), link: link.id.clone(), replica, address })
    }

    /// Ends the links here that newer ones have replaced, and puts right what the store says of the rest.
    async fn compare_presence(&self, own: &str) -> Result<()> {
        let is_announced = |link: &&Arc<Link>| link.is_announced.load(Ordering::SeqCst);
        let here: Vec<_> = self.links.lock().values().filter(is_announced).cloned().collect();
        let all: Vec<Presence> = self.all(table("online")).await?;
        let all: HashMap<_, _> = all.into_iter().map(|one| (one.runner.clone(), one)).collect();
        let mut batch = Batch::new();
        for link in here.iter().filter(|link| !link.ended.is_cancelled()) {
            match (all.get(&link.runner), self.presence_of(link)) {
                (Some(stored), _) if stored.link != link.id => link.replaced.cancel(),
                (Some(stored), _) if stored.replica == own => {}
                (_, mine) => {
                    let id = link.id.clone();
                    let again = move |old: Option<Presence>| old.filter(|old| old.link != id).or(mine);
                    batch = batch.update(key_of(&link.runner), again);
                }
            }
        }
        for stale in all.values().filter(|one| one.replica == own && self.link_here(&one.runner).is_none()) {
            let id = stale.link.clone();
            batch = batch.and(withdrawal(&stale.runner, move |now| now.link == id));
        }
        self.replicas.onward.lock().retain(|runner, _| all.contains_key(runner));
        *self.replicas.online.write() = all.into_iter().map(|(runner, one)| (runner, one.link)).collect();
        if !batch.is_empty() {
            self.store.commit(batch).await?;
        }
        Ok(())
    }

    pub(crate) async fn announce(&self, link: &Link) -> Result<()> {
        if let Some(presence) = self.presence_of(link) {
            self.store.commit(Batch::new().put(key_of(&link.runner), &presence)).await?;
        }
        link.is_announced.store(true, Ordering::SeqCst);
        Ok(())
    }

    pub(crate) async fn withdraw_link(&self, link: &Link) -> Result<()> {
        if self.store.is_shared() {
            let id = link.id.clone();
            self.store.commit(withdrawal(&link.runner, move |now| now.link == id)).await?;
        }
        Ok(())
    }
}
