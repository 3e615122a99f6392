//! The queue of builds. Whichever replica holds an environment's lease on building takes its builds in order.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use roost_gateway::Failure;
use roost_link::wire;
use roost_proto::{BuildStatus, Deploy, Deployment, PRODUCTION};
use roost_store::{Batch, Key};
use serde::{Deserialize, Serialize};

use super::{Environment, KEPT, blob_of, hosts::refused, key_of, source::checked_branch};
use crate::{
    Hub, Result,
    agents::Agent,
    records::{in_order, new_id, table},
};

const MAX_WAITING: usize = 20;
const RETRY: Duration = Duration::from_secs(1);
const LONGEST_BUILD: Duration = Duration::from_mins(15);
/// How long a build waits for a host that is offline.
const HOST_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Queued {
    environment: String,
    deployment: String,
    at: Timestamp,
}

fn queue_of(environment: &str) -> Key {
    table("build").text(environment)
}

impl Queued {
    fn key(&self) -> Key {
        queue_of(&self.environment).text(&in_order(self.at)).text(&self.deployment)
    }
}

impl Hub {
    pub async fn deploy(
        self: &Arc<Self>,
        agent: &Agent,
        Deploy { branch, environment }: Deploy,
        by: String,
    ) -> Result<Deployment> {
        let branch = checked_branch(&branch.unwrap_or(self.source(&agent.id).await?.production_branch))?;
        self.queue_build(agent, new_id("dep"), (branch, environment.as_deref().unwrap_or(PRODUCTION)), by).await
    }

    pub(super) async fn queue_build(
        self: &Arc<Self>,
        agent: &Agent,
        id: String,
        (branch, to): (String, &str),
        by: String,
    ) -> Result<Deployment> {
        if self.source(&agent.id).await?.repository.is_none() {
            return Err(Failure::Conflict(format!(
                "{} has no source; connect one with `roost deploy-settings --repository URL`",
                agent.name
            )));
        }
        let (environment, at) = (self.environment_for(agent, to).await?, Timestamp::now());
        if self.all::<Queued>(queue_of(&environment.id)).await?.len() >= MAX_WAITING {
            return Err(Failure::Throttled(format!("{MAX_WAITING} builds are waiting for {}", environment.name)));
        }
        let queued = Queued { environment: environment.id.clone(), deployment: id.clone(), at };
        let deployment = Deployment {
            id: id.clone(),
            agent: agent.id.clone(),
            environment: environment.name.clone(),
            branch,
            created_by: by,
            created_at: Some(at.into()),
            ..Deployment::default()
        };
        let batch = environment.saving(&deployment).expect::<Deployment>(key_of(&agent.org, &id), None);
        match self.store.commit(batch.put(queued.key(), &queued)).await {
            Err(roost_store::Error::Conflict) => self.deployment(&agent.org, &id, false).await,
            stored => Ok(stored.map(|()| self.shown(&environment, deployment))?),
        }
    }

    pub(crate) async fn keep_building(self: Arc<Self>) {
        let (mut changes, mut busy, mut workers) =
            (self.store.watch(table("build")), HashSet::new(), FuturesUnordered::new());
        loop {
            let queued = self.all::<Queued>(table("build")).await;
            for id in queued.iter().flatten().map(|one| one.environment.clone()).filter(|id| busy.insert(id.clone())) {
                let hub = self.clone();
                workers.push(self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(async move {
                    if let Err(why) = Box::pin(hub.build_all(&id)).await {
                        tracing::warn!("the builds of {id} have to wait: {why}");
                        tokio::time::sleep(RETRY).await;
                    }
                    id
                })));
            }
            tokio::select! {
                _ = changes.changed() => {}
                Some(Ok(Some(id))) = workers.next() => drop(busy.take(&id)),
                () = tokio::time::sleep(RETRY), if queued.is_err() => {}
            }
        }
    }

    async fn build_all(self: &Arc<Self>, id: &str) -> Result<()> {
        let lease = self.store.lease(&format!("building {id}")).await?;
        for queued in self.all::<Queued>(queue_of(id)).await? {
            tokio::select! {
                taken = self.take_build(&queued) => taken?,
                () = lease.lost() => break,
            }
        }
        Ok(())
    }

    /// It fails only if the store does, and is then tried again.
    async fn take_build(self: &Arc<Self>, queued: &Queued) -> Result<()> {
        let done = || Batch::new().expect(queued.key(), Some(queued)).delete(queued.key());
        let Some(environment) = self.environment_of(&queued.environment).await? else {
            return Ok(self.store.commit(done()).await?);
        };
        let mut deployment = self.stored_deployment(&environment.org, &queued.deployment).await?;
        deployment.set_status(BuildStatus::Building);
        self.store.commit(environment.saving(&deployment).expect(queued.key(), Some(queued))).await?;
        let built = Box::pin(self.build(&environment, &mut deployment)).await;
        deployment.finished_at = Some(Timestamp::now().into());
        deployment.set_status(BuildStatus::Ready);
        let outcome = match built {
            Ok(true) => self.make_active(&environment.id, deployment.clone(), done()).await.map(drop),
            Ok(false) => Ok(self.store.commit(environment.saving(&deployment).and(done())).await?),
            Err(why) => Err(why),
        };
        match outcome {
            Ok(()) => {}
            Err(why @ Failure::Internal(_)) => return Err(why),
            Err(why) => {
                deployment.set_status(BuildStatus::Failed);
                deployment.error = Some(why.to_string());
                self.store.commit(environment.saving(&deployment).and(done())).await?;
            }
        }
        // An environment that was removed meanwhile keeps nothing of this build.
        let (current, keep) = match self.environment_of(&environment.id).await? {
            Some(current) => (current, KEPT),
            None => (environment, 0),
        };
        self.prune(&current, keep).await
    }

    /// Stores its bundle, and returns whether that is to serve at once.
    async fn build(self: &Arc<Self>, environment: &Environment, deployment: &mut Deployment) -> Result<bool> {
        let source = self.source(&environment.agent).await?;
        let request = wire::Source {
            repository: source.repository.map(String::from).unwrap_or_default(),
            token: source.token,
            branch: deployment.branch.clone(),
            directory: source.directory,
            variables: self.variables_of(environment).await?.into_iter().collect(),
            bundle_id: deployment.id.clone(),
        };
        let building = async {
            loop {
                // A build changes nothing, so one whose link broke is just begun again.
                match self.host_of(environment, HOST_PATIENCE).await?.host().build(request.clone()).await {
                    Err(status) if status.code() != tonic::Code::InvalidArgument => tokio::time::sleep(RETRY).await,
                    built => return built.map_err(refused),
                }
            }
        };
        let late = |_| Failure::Upstream(format!("the build took over {LONGEST_BUILD:?}"));
        let wire::Built { commit, subject, log, error, bundle } =
            tokio::time::timeout(LONGEST_BUILD, building).await.map_err(late)??.into_inner();
        let short = |text: String| format!("{text:.2100}");
        (deployment.commit, deployment.subject) = (commit.map(short), subject.map(short));
        deployment.log = log.into_iter().take(200).map(short).collect();
        error.map_or(Ok(()), |why| Err(Failure::Invalid(short(why))))?;
        self.store.put_blob(&blob_of(&deployment.id), bundle).await?;
        Ok(environment.name != PRODUCTION || self.source(&environment.agent).await?.auto_promote_production)
    }
}
