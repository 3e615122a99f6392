//! `roost.link.v1.Host`: building deployments, and mounting those that are active.

mod bundles;
mod git;

use std::{path::PathBuf, sync::Arc};

use roost_gateway::{Secrets, digest};
use roost_link::wire::{Built, Environments, Lacking, Release, Source, host_server::Host};
use roost_model::{Gateway, Reach};
use roost_proto::Empty;
use roost_runtime::{
    Level,
    mounts::{self, Kind, LinkSettings, Mount, Mounts},
};
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};

use self::{bundles::Bundles, git::Checkout};
use super::control::{Reply, later, refusal};

const BUILDS_AT_ONCE: usize = 2;
const MAX_LOG_LINES: usize = 100;

pub(super) struct Hosting {
    mount: Arc<Mount>,
    link: LinkSettings,
    reach: Reach,
    bundles: Bundles,
    building: Semaphore,
}

/// It becomes the name of a file.
fn checked_id(id: &str) -> Result<&str, Status> {
    let is_plain = (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte == b'_' || byte.is_ascii_alphanumeric());
    is_plain.then_some(id).ok_or_else(|| refusal("an id has letters, digits and `_`"))
}

impl Hosting {
    pub fn new(mount: &Arc<Mount>, link: &LinkSettings) -> Self {
        Self {
            reach: Reach::of(|_| link.hosting.clone()).unwrap_or_default(),
            bundles: Bundles::in_dir(&mount.record().dir),
            mount: mount.clone(),
            link: link.clone(),
            building: Semaphore::new(BUILDS_AT_ONCE),
        }
    }

    fn mounts(&self) -> Result<Arc<Mounts>, Status> {
        self.mount.mounts().ok_or_else(|| later("the daemon is stopping"))
    }

    /// A hub is shown no mount of this daemon but these.
    fn deployed(&self) -> Result<Vec<Arc<Mount>>, Status> {
        let mut all = self.mounts()?.all();
        all.retain(|mount| mount.record().kind == Kind::Deployment);
        Ok(all)
    }

    async fn is_another_hubs(&self, environment: &str) -> Result<bool, Status> {
        Ok(self.mounts()?.deployed_for(environment).await.is_some_and(|hub| hub != self.link.hub.endpoint))
    }

    fn in_use(&self) -> Vec<PathBuf> {
        self.deployed().unwrap_or_default().iter().map(|mount| mount.record().dir.clone()).collect()
    }

    async fn make(&self, source: &Source, built: &mut Built) -> Result<(), String> {
        let scratch = self.bundles.scratch().await?;
        built.log.push(format!("fetching {} of {}", source.branch, source.repository));
        let checkout = Checkout::fetch(scratch.path(), source, &self.reach).await?;
        built.log.push(format!("checked out {:.12}: {}", checkout.commit, checkout.subject));
        (built.commit, built.subject) = (Some(checkout.commit.clone()), Some(checkout.subject.clone()));
        let archive = checkout.archive(&source.directory).await?;
        let (dir, archive) = self.bundles.unpack(&source.bundle_id, archive, self.in_use()).await?;
        let variables = source.variables.clone().into_iter().collect();
        let outcome = self.mounts().map_err(|why| why.message().to_owned())?.validate(dir.clone(), variables).await;
        let (Ok(problems) | Err(problems)) = &outcome;
        let (label, inside) = (if outcome.is_ok() { "warning" } else { "error" }, dir.display().to_string());
        let lines: Vec<_> =
            problems.iter().map(|problem| problem.to_string().replace(&inside, "the agent's directory")).collect();
        built.log.extend(lines.iter().take(MAX_LOG_LINES).map(|line| format!("{label}: {line}")));
        if outcome.is_err() {
            self.bundles.discard(dir).await;
            return Err(format!("the agent does not load: {}", lines.first().map_or("", String::as_str)));
        }
        built.log.push(format!("bundled {} KiB", archive.len() >> 10));
        built.bundle = archive;
        Ok(())
    }
}

#[tonic::async_trait]
impl Host for Hosting {
    async fn build(&self, request: Request<Source>) -> Reply<Built> {
        let (source, mut built, _turn) = (request.into_inner(), Built::default(), self.building.acquire().await);
        checked_id(&source.bundle_id)?;
        built.error = Box::pin(self.make(&source, &mut built)).await.err();
        let secrets: Secrets = source.variables.values().chain(&source.token).collect();
        built.log.iter_mut().chain(&mut built.error).for_each(|line| *line = secrets.clip(line));
        let outcome = built.error.as_deref().unwrap_or("it is built");
        self.mount.journal.write(Level::Info, format_args!("{}: {outcome}", source.bundle_id));
        Ok(Response::new(built))
    }

    async fn serve(&self, request: Request<Release>) -> Reply<Lacking> {
        let Release { runner, name, url, bundle_id, bundle, key_digest, key, variables, gateway } =
            request.into_inner();
        let (mounts, bundle_id) = (self.mounts()?, checked_id(&bundle_id)?);
        // No other mount's id starts so.
        checked_id(&runner)?.strip_prefix("runner_").ok_or_else(|| refusal("that is not a runner's id"))?;
        if self.is_another_hubs(&runner).await? {
            return Err(refusal("that environment is another hub's"));
        }
        let dir = match bundle {
            Some(archive) => Some(self.bundles.unpack(bundle_id, archive, self.in_use()).await.map_err(refusal)?.0),
            None => self.bundles.get(bundle_id),
        };
        let key = key.or(mounts.deployed_key(&runner).await.filter(|kept| digest(kept) == key_digest));
        let lacking = Lacking { bundle: dir.is_none(), key: key.is_none() };
        let (Some(dir), Some(key)) = (dir, key) else { return Ok(Response::new(lacking)) };

        let (hub, offered) = (self.link.hub.clone().with_token(&key).map_err(refusal)?, gateway.unwrap_or_default());
        let gateway = Gateway {
            url: format!("{}/gateway", hub.endpoint),
            key,
            default_model: offered.default_model,
            openai_responses: offered.openai_responses,
            is_forced: true,
            network: Some(hub.network.clone()),
        };
        let (link, reach) = (LinkSettings::new(hub, self.link.tunnel.clone(), runner, url), self.reach.clone());
        let release = mounts::Release { name, dir, variables: variables.into_iter().collect(), reach, gateway, link };
        mounts.deploy(release).await.map_err(refusal)?.link_tried().await;
        Ok(Response::new(lacking))
    }

    async fn retire(&self, request: Request<Environments>) -> Reply<Empty> {
        let mounts = self.mounts()?;
        for mount in self.deployed()?.into_iter().filter(|mount| request.get_ref().runners.contains(&mount.id)) {
            if !self.is_another_hubs(&mount.id).await? {
                mounts.stop(mount).await.map_err(later)?;
            }
        }
        Ok(Response::new(Empty {}))
    }

    async fn list(&self, _: Request<Empty>) -> Reply<Environments> {
        let mut runners = Vec::new();
        // Those that are still starting count too, or one that has moved away would never be retired.
        for mount in self.deployed()?.into_iter().filter(|mount| mount.record().wanted) {
            if !self.is_another_hubs(&mount.id).await? {
                runners.push(mount.id.clone());
            }
        }
        Ok(Response::new(Environments { runners }))
    }
}
