//! One mount, as requests see it.

use std::{sync::Arc, time::Instant};

use roost_bundle::{Agent, Problem, Tier};
use roost_gateway::{Caller, Lane, digest};
use roost_model::{Choice, Route, Unusable};
use roost_store::Store;
use tokio::sync::{Mutex, RwLock, watch};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{Link, Record, Version, lifecycle::Control};
use crate::{
    Error, ErrorKind, Journal, Result, Services,
    corpus::Library,
    engine::Running,
    sessions::{Options, Sessions},
    telemetry::{Collector, Exporter},
};

const MAX_SCOPE_BYTES: usize = 512;

pub struct Mount {
    pub id: String,
    pub journal: Arc<Journal>,
    pub(crate) services: Arc<Services>,
    pub(super) status: watch::Sender<Status>,
    /// Held by whatever starts, stops or reloads the mount.
    pub(super) control: Mutex<Control>,
    /// Held alone while a store's index is built, and shared by those who use one.
    pub(crate) indexing: RwLock<()>,
    /// Held from looking whether a hub's message has come before to storing it.
    pub(crate) delivering: Mutex<()>,
    pub(crate) library: Arc<Library>,
    pub(crate) exporter: Exporter,
}

#[derive(Clone)]
pub struct Status {
    pub record: Arc<Record>,
    pub serving: Option<Serving>,
    /// Why it did not start, or why the files on disk are not the version that is serving.
    pub errors: Vec<Problem>,
}

#[derive(Clone)]
pub struct Serving {
    pub version: Arc<Version>,
    /// Counts the versions since the mount started.
    pub number: u64,
    pub url: String,
    pub since: Instant,
    pub engine: Option<Arc<Running>>,
    pub link: Option<Arc<dyn Link>>,
    /// Closed once the mount takes no new turns.
    pub(super) turns: TaskTracker,
    /// Cancelled at that moment too.
    pub(super) stopping: CancellationToken,
    pub(super) interrupt: CancellationToken,
}

impl Serving {
    pub(super) fn new(version: Arc<Version>, url: String) -> Self {
        let (turns, stopping, interrupt) = Default::default();
        Self { version, number: 1, url, since: Instant::now(), engine: None, link: None, turns, stopping, interrupt }
    }

    pub fn running_turns(&self) -> usize {
        self.turns.len()
    }
}

/// Leave to run one turn. A stop waits for it to be dropped.
pub(crate) struct Permit {
    pub version: Arc<Version>,
    pub stopping: CancellationToken,
    pub interrupt: CancellationToken,
    pub engine: Option<Arc<Running>>,
    _counted: TaskTrackerToken,
}

impl Mount {
    pub(super) fn new(services: Arc<Services>, record: Record) -> Arc<Self> {
        let journal = Journal::new(services.config.logs.join(format!("mount-{}.log", record.id)));
        Self::of(services, record, journal).into()
    }

    fn of(services: Arc<Services>, record: Record, journal: Journal) -> Self {
        Self {
            id: record.id.clone(),
            journal: journal.into(),
            services,
            status: watch::Sender::new(Status { record: record.into(), serving: None, errors: Vec::new() }),
            control: Mutex::default(),
            indexing: RwLock::default(),
            delivering: Mutex::default(),
            library: Arc::default(),
            exporter: Exporter::default(),
        }
    }

    /// A mount that is in no list and has no port, and whose data is in memory. The guard interrupts its turns.
    pub(crate) fn temporary(
        lasting: &Services,
        record: Record,
        version: Version,
        library: Arc<Library>,
    ) -> (Arc<Self>, DropGuard) {
        let (store, gateway) = (Store::in_memory(), lasting.gateway.unattended());
        let services = Services {
            config: lasting.config.clone(),
            vault: lasting.vault.clone(),
            default_model: lasting.default_model.clone(),
            ledger: lasting.ledger.clone(),
            corpora: lasting.corpora.clone(),
            observers: None,
            mounts: Default::default(),
            sessions: Sessions::new(store.clone(), gateway.clone()),
            gateway,
            store,
        };
        let (mount, serving) =
            (Self::of(services.into(), record, Journal::silent()), Serving::new(version.into(), String::new()));
        let guard = serving.interrupt.clone().drop_guard();
        mount.status.send_modify(|status| status.serving = Some(serving));
        (Self { library, ..mount }.into(), guard)
    }

    /// Waits for the turns that are running, and for what follows them up.
    pub(crate) async fn settle(&self) {
        if let Some(Serving { turns, .. }) = self.status().serving {
            turns.close();
            turns.wait().await;
        }
    }

    pub(crate) fn collector<'a>(&self, version: &'a Version) -> Option<&'a Arc<Collector>> {
        version.collector.as_ref().filter(|_| !self.record().flags.no_traces)
    }

    /// Where its traces are exported to.
    pub fn traces_go_to(&self, version: &Version) -> Option<String> {
        self.collector(version).map(|collector| collector.address())
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub fn record(&self) -> Arc<Record> {
        self.status.borrow().record.clone()
    }

    pub fn gateway(&self) -> &Arc<roost_gateway::Gateway> {
        &self.services.gateway
    }

    /// The list that it is in.
    pub fn mounts(&self) -> Option<Arc<super::Mounts>> {
        self.services.mounts.get()?.upgrade()
    }

    pub fn sessions(&self) -> &Sessions {
        &self.services.sessions
    }

    /// Yields whenever the status, the model or the list of sessions may have changed.
    pub fn changes(&self) -> impl futures_util::Stream<Item = ()> + Send + use<> {
        let receivers =
            (self.status.subscribe(), self.services.default_model.subscribe(), self.sessions().watch(&self.id));
        futures_util::stream::unfold(receivers, |(mut status, mut model, mut sessions)| async move {
            tokio::select! {
                changed = status.changed() => changed.ok()?,
                changed = model.changed() => changed.ok()?,
                changed = sessions.changed() => changed.ok()?,
            }
            Some(((), (status, model, sessions)))
        })
    }

    /// The version that is serving or, for a stopped mount, the one that was last.
    pub async fn version(&self) -> Result<Arc<Version>> {
        if let Some(serving) = self.status().serving {
            return Ok(serving.version);
        }
        let restored = Version::restore(&self.services, &self.record().dir, self.last_good().await?).await;
        restored.map(Arc::new).map_err(|problems| self.record().unloadable(&problems))
    }

    /// The models that the default agent calls.
    pub fn route(&self, version: &Version) -> std::result::Result<Route, Unusable> {
        let tier = version.bundle.default_agent().map_or(Tier::Default, |agent| agent.model_tier);
        version.route(&self.services.default_model.get(), tier, None)
    }

    /// The models that an agent calls for one message.
    pub(crate) fn route_for(&self, version: &Version, agent: &Agent, options: &Options) -> Result<Route> {
        let requested =
            options.model.clone().map(|model| Choice { provider: options.provider.clone(), ..Choice::of_model(model) });
        version.route(&self.services.default_model.get(), agent.model_tier, requested.as_ref()).map_err(|why| {
            let message = why.to_string();
            Error::new(ErrorKind::NoModel { mount: self.record().name.clone(), why: why.into() }, message)
        })
    }

    pub(crate) fn changed(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    /// The scope that a request names, or else the mount's own.
    pub fn scope(&self, named: Option<&str>) -> Result<String> {
        match named.filter(|scope| !scope.is_empty()) {
            Some(scope) => check_scope(scope).map(|()| scope.to_owned()),
            None => Ok(self.record().flags.scope.clone()),
        }
    }

    pub(crate) fn caller(&self, lane: Lane) -> Caller {
        Caller { mount: Some(self.record().name.clone()), mount_id: self.id.clone(), ..Caller::new(lane, None) }
    }

    pub fn accepts_key(&self, key: &str) -> bool {
        // Hashes are compared, so the time that it takes says nothing about a key.
        self.record().key_hashes.contains(&digest(key))
    }

    pub(crate) fn admit(&self) -> Result<Permit> {
        let status = self.status.borrow();
        let name = &status.record.name;
        let stopped = |state| Error::new(ErrorKind::Stopped, format!("{name} is {state}"));
        let Some(serving) = &status.serving else {
            return Err(match status.errors.first() {
                Some(why) => stopped(format!("not running: {why}"))
                    .hint(format!("put that right, then run `roost start {name}`")),
                None => stopped("stopped".into()).hint(format!("start it with `roost start {name}`")),
            });
        };
        // Counted before the check, so that a stop either waits for this turn or is seen by it.
        let counted = serving.turns.token();
        if serving.turns.is_closed() {
            return Err(stopped("stopping, and takes no new messages".into())
                .hint("send it again once `roost ps` shows it running"));
        }
        let Serving { version, stopping, interrupt, engine, .. } = serving.clone();
        Ok(Permit { version, stopping, interrupt, engine, _counted: counted })
    }
}

pub fn check_scope(scope: &str) -> Result<()> {
    match scope.len() {
        1..=MAX_SCOPE_BYTES => Ok(()),
        _ => Err(Error::invalid(format!("a scope must be 1 to {MAX_SCOPE_BYTES} bytes long"))),
    }
}
