//! The mounts of a hub's environments, whose code is not trusted with this machine.

use std::{path::PathBuf, sync::Arc};

use roost_bundle::{Bundle, Problem, Protocol, Variables};
use roost_link::HubAgent;
use roost_model::{Choice, Gateway, Reach};

use super::{Flags, Inputs, Kind, LinkSettings, Mount, Mounts, Record, Version, lifecycle::Candidate};
use crate::{HubUse, Result, detached};

/// What an environment is to serve. Its mount has the id of the runner that it links as.
pub struct Release {
    pub name: String,
    /// Canonical, and never changed.
    pub dir: PathBuf,
    pub variables: Variables,
    pub reach: Reach,
    pub gateway: Gateway,
    pub link: LinkSettings,
}

/// Takes away what would write to this machine, and refuses what would run on it.
pub(super) fn confine(bundle: &mut Bundle) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, connection) in &mut bundle.connections {
        let spec = &mut connection.spec.0;
        spec.dev_sink_dir = None;
        if spec.protocol() == Protocol::Mcp && spec.command.is_some() {
            let why = "a deployed agent cannot run a command; give this MCP server's `url`";
            problems.push(Problem::new(&format!("connections/{name}/spec.json"), why));
        }
    }
    problems
}

fn inputs(dir: PathBuf, mut variables: Variables, reach: &Reach) -> Inputs {
    variables.insert(Reach::VARIABLE.into(), reach.to_string());
    Inputs { cwd: dir, set: variables, is_deployed: true, ..Inputs::default() }
}

impl Mounts {
    /// Loads a directory as a deployment would. Returns its warnings, or else its errors.
    pub async fn validate(
        &self,
        dir: PathBuf,
        variables: Variables,
    ) -> std::result::Result<Vec<Problem>, Vec<Problem>> {
        let reading = Version::read(&self.services, &dir.clone(), inputs(dir, variables, &Reach::default())).await;
        reading.version.map(|version| version.warnings)
    }

    /// The key that an environment's mount has.
    pub async fn deployed_key(&self, id: &str) -> Option<String> {
        Some(self.with_id(id).ok()?.last_good().await.ok()?.inputs.model.gateway?.key)
    }

    /// The hub that an environment's mount is for, whether or not it has started yet.
    pub async fn deployed_for(&self, id: &str) -> Option<roost_link::Endpoint> {
        Some(self.with_id(id).ok()?.last_good().await.ok()?.inputs.link?.hub.endpoint.clone())
    }

    /// As in a reload, turns that are running end on the version before, and nothing changes if this one does not load.
    pub async fn deploy(self: &Arc<Self>, release: Release) -> Result<Arc<Mount>> {
        let (mounts, Release { name, dir, variables, reach, gateway, link }) = (self.clone(), release);
        detached(async move {
            let (id, agent) = (link.runner.clone(), HubAgent::of_environment(link.hub.clone(), &link.runner));
            let inputs = Inputs {
                model: Choice { gateway: Some(gateway.into()), ..Choice::default() },
                hub_use: Some(HubUse { agent, traces: Some(true), sessions: Some(true), oauth: true }.into()),
                link: Some(link.into()),
                ..inputs(dir.clone(), variables, &reach)
            };
            let reading = Version::read(&mounts.services, &dir, inputs).await;
            let _naming = mounts.naming.lock().await;
            let known = mounts.with_id(&id).ok();
            let mount = match known.clone() {
                Some(mount) => mount,
                None => {
                    let flags = Flags { watch: false, ..Flags::default() };
                    Mount::new(
                        mounts.services.clone(),
                        Record::new(id, mounts.name_for(name.as_ref(), None)?, dir.clone(), flags),
                    )
                }
            };
            let version = reading.version.map_err(|problems| mount.record().unloadable(&problems))?;
            let mut control = mount.control.lock().await;
            control.check_open().and(mounts.check_open())?;
            let record = Record { dir, kind: Kind::Deployment, wanted: true, ..Record::clone(&mount.record()) };
            let candidate = Candidate { version, footprint: reading.footprint, errors: Vec::new() };
            mount.serve(&mut control, record, candidate, &[]).await?;
            mounts.list.write().extend(known.is_none().then(|| mount.clone()));
            Ok(mount.clone())
        })
        .await
    }
}
