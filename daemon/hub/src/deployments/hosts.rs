//! The runners that host environments: choosing one, and telling it what to serve.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::future::{BoxFuture, join_all};
use roost_gateway::Failure;
use roost_link::wire::{Environments, Lacking, Release};
use roost_proto::{Deployment, Empty};
use roost_store::Batch;
use tokio::{sync::watch, task::JoinHandle, time::Instant};
use tonic::{Code, Status};

use super::{Environment, blob_of, bundle_of};
use crate::{Hub, Result, records::table, relay::Link, runners::Runner};

/// What a hub's own host is called. It is in no organisation, and serves them all.
const OWN: &str = "hub";
/// Somebody is waiting for the answer.
const PATIENCE: Duration = Duration::from_secs(5);
/// The hub's own host may have yet to start.
const OWN_PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_SERVE: Duration = Duration::from_mins(2);
const LOOK_AGAIN: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Hosts {
    is_own_needed: watch::Sender<bool>,
}

pub(super) fn refused(status: Status) -> Failure {
    match status.code() {
        Code::InvalidArgument => Failure::Invalid(status.message().into()),
        _ => Failure::Upstream(format!("the host failed: {:.300}", status.message())),
    }
}

impl Hub {
    /// Resolves once an environment is assigned to this daemon's own host, to a new key for that.
    pub async fn own_host_key(self: &Arc<Self>) -> Result<String> {
        let id = &self.site.settings.own_host;
        if self.record::<Runner>("runner", id).await?.is_none() {
            let _ = self.hosts.is_own_needed.subscribe().wait_for(|is_needed| *is_needed).await;
        }
        self.new_key(&self.runner("", id).await?).await
    }

    async fn own_host(&self) -> Result<String> {
        let id = self.site.settings.own_host.clone();
        if self.site.settings.has_no_own_host {
            return Err(Failure::Conflict("no host of deployments is online; link one with `roost host`".into()));
        }
        let name = match self.site.settings.database {
            Some(_) => format!("{OWN} on {}", rustix::system::uname().nodename().to_string_lossy()),
            None => OWN.into(),
        };
        let slug = id.replace('_', "-");
        let runner = Runner { id: id.clone(), name, org: String::new(), slug, maker: String::new(), last_seen: None };
        self.store.commit(Batch::new().update(table("runner").text(&id), |old| old.or(Some(runner)))).await?;
        self.hosts.is_own_needed.send_replace(true);
        Ok(id)
    }

    /// The organisation's host that is online and has the fewest environments, else the hub's own.
    pub(super) async fn choose_host(self: &Arc<Self>, org: &str) -> Result<String> {
        let (all, mut online) = (self.environments_in(org).await?, Vec::new());
        for runner in self.runners(org).await?.into_iter().filter(|runner| all.iter().all(|one| one.id != runner.id)) {
            online.extend(self.host_link(&runner.id).await?.map(|_| runner.id));
        }
        match online.into_iter().min_by_key(|id| all.iter().filter(|one| one.host == *id).count()) {
            Some(host) => Ok(host),
            None => self.own_host().await,
        }
    }

    /// Each replica has an own host, so one that is `current` and online is not left for this replica's.
    pub(super) async fn host_named(
        self: &Arc<Self>,
        org: &str,
        wanted: &str,
        current: Option<String>,
    ) -> Result<String> {
        let host = match self.runner(org, wanted.trim()).await {
            Err(Failure::NotFound(_)) if wanted.trim() == OWN => {
                return match self.record::<Runner>("runner", &current.unwrap_or_default()).await? {
                    Some(host) if host.org.is_empty() && self.is_online(&host.id) => Ok(host.id),
                    _ => self.own_host().await,
                };
            }
            found => Some(found?)
                .filter(|runner| runner.org == org)
                .ok_or_else(|| crate::records::missing("runner", wanted))?,
        };
        let is_host = self.environment_of(&host.id).await?.is_none() && self.host_link(&host.id).await?.is_some();
        match is_host {
            true => Ok(host.id),
            false => Err(Failure::Conflict(format!("{} is not online as a host; run `roost host` there", host.name))),
        }
    }

    /// It waits for the store as it does for the host, since a link at another replica is found through the store.
    pub(super) async fn host_of(self: &Arc<Self>, environment: &Environment, patience: Duration) -> Result<Arc<Link>> {
        let (began, mut pause, mut outage) = (Instant::now(), LOOK_AGAIN, None);
        while began.elapsed() < patience {
            match self.host_link(&environment.host).await {
                Ok(Some(link)) => return Ok(link),
                unfound => outage = unfound.err(),
            }
            tokio::time::sleep(pause).await;
            pause += LOOK_AGAIN;
        }
        if let Some(why) = outage {
            return Err(why);
        }
        let advice = "start it, or name another with `roost deploy-settings --host`";
        let name = self.record::<Runner>("runner", &environment.host).await?.map_or("removed".into(), |host| host.name);
        Err(Failure::Conflict(format!("the host of {} is offline ({name}); {advice}", environment.name)))
    }

    /// The caller holds the environment's lease. `new` stands for its active deployment, if that is not stored yet.
    pub(super) async fn serve(self: &Arc<Self>, environment: &Environment, new: Option<&Deployment>) -> Result<()> {
        let bundle_id = match (new, &environment.active) {
            (Some(new), _) => bundle_of(new).to_owned(),
            (None, Some(id)) => bundle_of(&self.stored_deployment(&environment.org, id).await?).into(),
            (None, None) => return Ok(()),
        };
        let patience = if environment.host == self.site.settings.own_host { OWN_PATIENCE } else { PATIENCE };
        let (link, runner) =
            (self.host_of(environment, patience).await?, self.runner(&environment.org, &environment.id).await?);
        let mut release = Release {
            runner: runner.id.clone(),
            name: runner.slug.clone(),
            url: self.site.origin_of(&runner.slug),
            key_digest: self.tokens_of(&runner.id).await?.pop().map(|key| key.hash).unwrap_or_default(),
            variables: self.credentials(&runner).await?.variables.into_iter().collect(),
            gateway: Some(self.describe_gateway(&environment.org).await?),
            bundle_id,
            ..Release::default()
        };
        let send = async |release: Release| {
            let late = |_| Failure::Upstream(format!("the host did not answer within {LONGEST_SERVE:?}"));
            let answer = tokio::time::timeout(LONGEST_SERVE, link.host().serve(release)).await.map_err(late)?;
            Result::Ok(answer.map_err(refused)?.into_inner())
        };
        let lacking = send(release.clone()).await?;
        if lacking == Lacking::default() {
            return Ok(());
        }
        if lacking.bundle {
            release.bundle = self.store.get_blob(&blob_of(&release.bundle_id)).await?;
        }
        if lacking.key {
            release.key = Some(self.new_key(&runner).await?);
        }
        (send(release).await? == Lacking::default())
            .then_some(())
            .ok_or_else(|| Failure::Conflict("the files of that deployment are gone; deploy it again".into()))
    }

    /// Makes a host serve what the records say, and nothing else.
    pub(crate) async fn settle_host(self: Arc<Self>, link: Arc<Link>) {
        let settle = async |id: String| {
            let _lease = self.store.lease(&id).await?;
            match self.environment_of(&id).await?.filter(|one| one.host == link.runner && one.active.is_some()) {
                Some(environment) => self.serve(&environment, None).await,
                None => link.host().retire(Environments { runners: vec![id] }).await.map(drop).map_err(refused),
            }
        };
        let settling = async {
            let running = link.host().list(Empty {}).await.map_err(refused)?.into_inner().runners;
            let assigned = self.environments_where(|one| one.host == link.runner).await?.into_iter().map(|one| one.id);
            let is_id = |id: &String| id.starts_with("runner_") && id.len() < 64;
            let mut outcome = Ok(());
            for id in assigned.chain(running.into_iter().filter(is_id)).collect::<BTreeSet<_>>() {
                outcome = Box::pin(settle(id)).await.and(outcome);
            }
            outcome
        };
        match Box::pin(settling).await {
            Ok(()) => {}
            Err(why @ Failure::Internal(_)) if !link.ended.is_cancelled() => {
                tracing::warn!("the host {} is not up to date yet: {why}", link.runner);
                tokio::time::sleep(PATIENCE).await;
                self.resettle(&link.runner);
            }
            Err(why) => tracing::warn!("the host {} is not up to date: {why}", link.runner),
        }
    }

    /// Removes the keys that a host was given for its environments. It gets new ones if it links again.
    pub(crate) async fn without_hosted_keys(&self, runner: &Runner) -> Result<Batch> {
        let mut batch = Batch::new();
        // The hub's own host is given a new key at each start.
        for environment in self.environments_where(|one| one.host == runner.id && !runner.org.is_empty()).await? {
            batch = batch.and(self.without_tokens(&environment.id).await?);
        }
        Ok(batch)
    }

    /// Gives their hosts what has changed around some environments, such as the default model. The next request then
    /// meets the change, unless a host is offline or slow: that one gets it later.
    pub(crate) async fn refresh_environments(self: &Arc<Self>, changed: impl IntoIterator<Item = Environment>) {
        let hosts: BTreeSet<_> = changed.into_iter().map(|one| one.host).collect();
        let settled: Vec<_> = hosts.iter().map(|host| self.resettle(host)).collect();
        let _ = tokio::time::timeout(PATIENCE, join_all(settled)).await;
    }

    pub(crate) async fn environments_in(&self, org: &str) -> Result<Vec<Environment>> {
        self.environments_where(|one| one.org == org).await
    }

    async fn environments_where(&self, is_wanted: impl Fn(&Environment) -> bool) -> Result<Vec<Environment>> {
        Ok(self.all(table("environment")).await?.into_iter().filter(is_wanted).collect())
    }

    /// One that is offline is settled when it links. While the store is down, this waits for it.
    pub(super) fn resettle(self: &Arc<Self>, host: &str) -> JoinHandle<Option<()>> {
        let (hub, host) = (self.clone(), host.to_owned());
        let settling: BoxFuture<'static, ()> = Box::pin(async move {
            let found = loop {
                if let Ok(found) = hub.host_link(&host).await {
                    break found;
                }
                tokio::time::sleep(PATIENCE).await;
            };
            if let Some(link) = found {
                hub.settle_host(link).await;
            }
        });
        self.spawn(settling)
    }
}
