//! An agent's environments. Each is a runner too, which gives it an origin, a key, variables and connectors.

use std::{collections::BTreeMap, sync::Arc};

use roost_gateway::Failure;
use roost_proto::{DeploySettingsChange, Deployment, PRODUCTION};
use roost_store::{Batch, Key};
use serde::{Deserialize, Serialize};

use super::KEPT;
use crate::{
    Hub, Result,
    agents::Agent,
    records::{missing, table},
    runners::{Runner, check_variable},
};

const MAX_ENVIRONMENTS: usize = 20;

/// A stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Environment {
    /// Its runner's, as the slug is.
    pub id: String,
    pub slug: String,
    pub org: String,
    pub agent: String,
    pub name: String,
    /// The id of the runner that has its data.
    pub host: String,
    /// The id of the deployment that it serves.
    pub active: Option<String>,
}

fn listing(agent: &str, name: &str) -> Key {
    table("environments-of").text(agent).text(&format!("{:.80}", name.trim().to_lowercase()))
}

impl Environment {
    fn save(&self) -> Batch {
        Batch::new().put(table("environment").text(&self.id), self).put(listing(&self.agent, &self.name), &self.id)
    }
}

impl Hub {
    pub(crate) async fn environment_of(&self, runner: &str) -> Result<Option<Environment>> {
        self.record("environment", runner).await
    }

    pub(super) async fn environments(&self, agent: &str) -> Result<Vec<Environment>> {
        self.indexed(table("environments-of").text(agent), "environment").await
    }

    pub(super) async fn environment(&self, agent: &str, name: &str) -> Result<Environment> {
        let id: String = self.store.get(&listing(agent, name)).await?.unwrap_or_default();
        self.environment_of(&id).await?.ok_or_else(|| missing("environment", name))
    }

    pub(super) async fn environment_for(self: &Arc<Self>, agent: &Agent, name: &str) -> Result<Environment> {
        self.environment_on(agent, name, None).await
    }

    /// It is made if there is none of that name, and then `host` counts.
    async fn environment_on(self: &Arc<Self>, agent: &Agent, name: &str, host: Option<String>) -> Result<Environment> {
        let name = name.trim().to_lowercase();
        if !(1..=30).contains(&name.len()) || !name.bytes().all(|byte| byte == b'-' || byte.is_ascii_alphanumeric()) {
            return Err(Failure::Invalid("an environment's name has 1 to 30 letters, digits and `-`".into()));
        }
        let (_lease, all) = (self.store.lease("environments").await?, self.environments(&agent.id).await?);
        if let Some(known) = all.iter().find(|known| known.name == name) {
            return Ok(known.clone());
        } else if all.len() >= MAX_ENVIRONMENTS {
            return Err(Failure::Conflict(format!("an agent has up to {MAX_ENVIRONMENTS} environments")));
        }
        let host = if let Some(host) = host { host } else { self.choose_host(&agent.org).await? };
        let (title, place) = (format!("{:.40} {name}", agent.name), format!("{} {name}", agent.id));
        let Runner { id, slug, .. } = self.create_runner(&agent.org, &title, "", Some(&place)).await?;
        let environment =
            Environment { id, slug, org: agent.org.clone(), agent: agent.id.clone(), name, host, active: None };
        Ok(self.store.commit(environment.save()).await.map(|()| environment)?)
    }

    pub(super) async fn variables_of(&self, environment: &Environment) -> Result<BTreeMap<String, String>> {
        Ok(self.credentials(&self.runner(&environment.org, &environment.id).await?).await?.variables)
    }

    pub(super) async fn describe_environment(&self, environment: Environment) -> Result<roost_proto::Environment> {
        Ok(roost_proto::Environment {
            variables: self.variables_of(&environment).await?.into_keys().collect(),
            host: self.record::<Runner>("runner", &environment.host).await?.map(|host| host.name),
            url: self.site.origin_of(&environment.slug),
            online: self.is_online(&environment.id),
            name: environment.name,
            active: environment.active,
            runner: environment.id,
        })
    }

    /// Has a host serve the environment with a new deployment or on a new host, and only then records that, together with `more`.
    async fn alter(
        self: &Arc<Self>,
        id: &str,
        new: Option<&Deployment>,
        host: Option<String>,
        more: Batch,
    ) -> Result<Environment> {
        let _lease = self.store.lease(id).await?;
        let old = self.environment_of(id).await?.ok_or_else(|| missing("environment", id))?;
        let active = new.map(|deployment| deployment.id.clone()).or(old.active.clone());
        let altered = Environment { active, host: host.unwrap_or(old.host.clone()), ..old.clone() };
        let unchanged = Batch::new().expect(table("environment").text(id), Some(&old));
        let changing = async {
            self.serve(&altered, new).await?;
            Ok(self.store.commit(unchanged.and(altered.save()).and(more)).await?)
        };
        let outcome: Result<()> = Box::pin(changing).await;
        if outcome.is_err() || altered.host != old.host {
            // Whatever was begun, or has been left behind, is brought into line with the record.
            [&old.host, &altered.host].into_iter().for_each(|host| drop(self.resettle(host)));
        }
        outcome.map(|()| altered)
    }

    pub(super) async fn make_active(
        self: &Arc<Self>,
        id: &str,
        deployment: Deployment,
        more: Batch,
    ) -> Result<Deployment> {
        let environment = self.environment_of(id).await?.ok_or_else(|| missing("environment", id))?;
        let environment = self.alter(id, Some(&deployment), None, environment.saving(&deployment).and(more)).await?;
        let (hub, pruned) = (self.clone(), environment.clone());
        self.spawn(async move { _ = hub.prune(&pruned, KEPT).await });
        Ok(self.shown(&environment, deployment))
    }

    pub(super) async fn change_environment(
        self: &Arc<Self>,
        agent: &Agent,
        change: DeploySettingsChange,
    ) -> Result<()> {
        let DeploySettingsChange { environment, host, set, unset, .. } = change;
        set.iter().try_for_each(|(name, value)| check_variable(name, Some(value)))?;
        let name = environment.as_deref().unwrap_or(PRODUCTION);
        let known = match self.environment(&agent.id, name).await {
            Err(Failure::NotFound(_)) if unset.is_empty() => None,
            known => Some(known?),
        };
        let host = match host {
            Some(wanted) => Some(self.host_named(&agent.org, &wanted, known.map(|known| known.host)).await?),
            None => None,
        };
        let environment = self.environment_on(agent, name, host.clone()).await?;
        let (runner, before) =
            (self.runner(&agent.org, &environment.id).await?, self.variables_of(&environment).await?);
        if let Some(name) = unset.iter().find(|name| !before.contains_key(*name)) {
            return Err(missing("variable", name));
        }
        let changes: Vec<_> = unset
            .into_iter()
            .map(|name| (name, None))
            .chain(set.into_iter().map(|(name, value)| (name, Some(value))))
            .collect();
        let undo = changes.iter().map(|(name, _)| (name.clone(), before.get(name).cloned())).collect();
        self.store_variables(&runner, changes).await?;
        let outcome = self.alter(&environment.id, None, host, Batch::new()).await.map(drop);
        if outcome.is_err() {
            self.store_variables(&runner, undo).await?;
            // The host may have been settled while the new values were still stored.
            self.resettle(&environment.host);
        }
        outcome
    }

    /// If the runner is an environment's. Its data stays on its host.
    pub(crate) async fn remove_environment(self: &Arc<Self>, runner: &str) -> Result<()> {
        let _lease = self.store.lease(runner).await?;
        let Some(environment) = self.environment_of(runner).await? else { return Ok(()) };
        self.prune(&environment, 0).await?;
        let batch = Batch::new().delete(listing(&environment.agent, &environment.name));
        self.store.commit(batch.delete(table("environment").text(runner))).await?;
        self.resettle(&environment.host);
        Ok(())
    }
}
