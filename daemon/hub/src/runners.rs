//! The records of runners, their keys, and the credentials that are kept for them.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use roost_gateway::Failure;
use roost_link::rest::{CredentialStore, Credentials, StoreCopy};
use roost_proto::HubRunner;
use roost_store::Batch;
use serde::{Deserialize, Serialize};

use crate::{
    Hub, Result,
    accounts::{Kind, Token},
    records::{checked_name, missing, new_id, table},
};

const MAX_SLUG_BYTES: usize = 50;
const MAX_VARIABLES: usize = 200;

/// A stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Runner {
    pub id: String,
    pub name: String,
    pub org: String,
    /// The first label of its host. It is never given out again, since browsers keep data and workers by origin.
    pub slug: String,
    /// The id of the user who made it. Empty for the hub's owner.
    pub(crate) maker: String,
    /// When its link last closed.
    pub last_seen: Option<Timestamp>,
}

impl Runner {
    fn secret_name(&self) -> String {
        format!("hub/{}", self.id)
    }
}

fn slug_of(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let slug = format!("{:.MAX_SLUG_BYTES$}", words.join("-").to_ascii_lowercase());
    if slug.is_empty() { "runner".into() } else { slug.trim_end_matches('-').into() }
}

pub(crate) fn check_variable(name: &str, value: Option<&str>) -> Result<()> {
    let is_name =
        (1..=200).contains(&name.len()) && name.bytes().all(|byte| byte == b'_' || byte.is_ascii_alphanumeric());
    (is_name && value.is_none_or(|value| !value.contains('\0'))).then_some(()).ok_or_else(|| {
        Failure::Invalid("a variable's name has letters, digits and `_`, and its value no zero byte".into())
    })
}

impl Hub {
    pub fn describe(&self, Runner { id, name, org, slug, .. }: &Runner) -> HubRunner {
        let (url, online) = (self.site.origin_of(slug), self.is_online(id));
        HubRunner { id: id.clone(), name: name.clone(), org: org.clone(), url, online, key: None }
    }

    /// In order of name.
    pub async fn runners(&self, org: &str) -> Result<Vec<Runner>> {
        self.indexed(table("runners-of").text(org), "runner").await
    }

    async fn runner_named(&self, org: &str, name: &str) -> Result<Option<String>> {
        Ok(self.store.get(&table("runners-of").text(org).text(&name.to_lowercase())).await?)
    }

    /// By its id, or by its name in an organisation.
    pub async fn runner(&self, org: &str, wanted: &str) -> Result<Runner> {
        let id = self.runner_named(org, wanted).await?.unwrap_or(wanted.into());
        self.record("runner", &id).await?.ok_or_else(|| missing("runner", wanted))
    }

    /// With a place, this returns the runner that was made for it, and a name that is taken gets a number.
    pub async fn create_runner(&self, org: &str, name: &str, maker: &str, place: Option<&str>) -> Result<Runner> {
        let (stem, _changing) = (checked_name(name)?, self.changing().await?);
        let place = place.map(|place| table("place").text(org).text(maker).text(&roost_gateway::digest(place)));
        if let Some(place) = &place
            && let Some(id) = self.store.get::<String>(place).await?
            && let Some(known) = self.record("runner", &id).await?
        {
            return Ok(known);
        }
        let (mut name, mut slug, mut number) = (stem.clone(), slug_of(&stem), 1);
        while self.runner_named(org, &name).await?.is_some() {
            place.as_ref().ok_or_else(|| Failure::Conflict(format!("there is a runner named `{name}` already")))?;
            number += 1;
            name = format!("{stem}-{number}");
        }
        while self.record::<String>("slug", &slug).await?.is_some() {
            slug = format!("{}-{}", slug_of(&stem), roost_store::random_id(4));
        }
        let runner = Runner { id: new_id("runner"), name, org: org.into(), slug, maker: maker.into(), last_seen: None };
        let indexes =
            [table("slug").text(&runner.slug), table("runners-of").text(org).text(&runner.name.to_lowercase())];
        let batch = indexes.into_iter().chain(place).fold(Batch::new(), |batch, key| batch.put(key, &runner.id));
        self.store.commit(batch.put(table("runner").text(&runner.id), &runner)).await?;
        Ok(runner)
    }

    /// Makes a key, which is shown this once, and revokes the one before it.
    pub async fn rekey(self: &Arc<Self>, runner: &Runner) -> Result<HubRunner> {
        let environment = self.environment_of(&runner.id).await?;
        let key = Some(self.new_key(runner).await?);
        self.refresh_environments(environment).await;
        Ok(HubRunner { key, ..self.describe(runner) })
    }

    pub(crate) async fn new_key(&self, runner: &Runner) -> Result<String> {
        let _changing = self.changing().await?;
        self.revoke_key(runner).await?;
        // An environment's key also opens its organisation's model gateway.
        let org = self.environment_of(&runner.id).await?.map(|_| runner.org.clone());
        Ok(self.issue(Token { org, ..Token::new(Kind::Runner, &runner.id, &runner.name) }).await?.1)
    }

    pub async fn revoke_key(&self, runner: &Runner) -> Result<()> {
        let (own, hosted) = (self.without_tokens(&runner.id).await?, self.without_hosted_keys(runner).await?);
        self.revoke(own.and(hosted)).await
    }

    /// Its own record goes last, so that a removal which fails can be run again.
    pub async fn remove_runner(self: &Arc<Self>, runner: &Runner) -> Result<()> {
        Box::pin(self.remove_environment(&runner.id)).await?;
        self.revoke_key(runner).await?;
        for connector in self.connectors(&runner.id).await? {
            self.remove_connector(&connector).await?;
        }
        for file in self.files(&runner.id).await? {
            self.vault.delete(&file.secret_name()).await?;
        }
        self.vault.delete(&runner.secret_name()).await?;
        self.drop_queue(&runner.id).await?;
        self.store.delete_all(table("of").text(&runner.id)).await?;
        let listing = table("runners-of").text(&runner.org).text(&runner.name.to_lowercase());
        self.revoke(Batch::new().delete(listing).delete(table("runner").text(&runner.id))).await
    }

    pub(crate) async fn note_seen(&self, runner: &str) -> Result<()> {
        let seen = |runner: Option<Runner>| Some(Runner { last_seen: Some(Timestamp::now()), ..runner? });
        Ok(self.store.commit(Batch::new().update(table("runner").text(runner), seen)).await?)
    }

    pub async fn credentials(&self, runner: &Runner) -> Result<Credentials> {
        Ok(self.vault.get(&runner.secret_name()).await?.unwrap_or_default())
    }

    /// The newer copy of each stays, so a runner that started from an old one cannot bring a spent token back.
    pub async fn keep_stores(&self, runner: &Runner, stores: BTreeMap<CredentialStore, StoreCopy>) -> Result<()> {
        let _changing = self.changing().await?;
        let mut kept = self.credentials(runner).await?;
        for (name, copy) in stores {
            if kept.stores.get(&name).is_none_or(|old| old.modified <= copy.modified) {
                kept.stores.insert(name, copy);
            }
        }
        Ok(self.vault.put(&runner.secret_name(), &kept).await?)
    }

    /// Without a value, the variable is removed.
    pub async fn set_variable(self: &Arc<Self>, runner: &Runner, name: &str, value: Option<String>) -> Result<()> {
        check_variable(name, value.as_deref())?;
        let environment = self.environment_of(&runner.id).await?;
        self.store_variables(runner, vec![(name.into(), value)]).await?;
        self.refresh_environments(environment).await;
        Ok(())
    }

    /// Makes all of the changes in one write, and tells no host.
    pub(crate) async fn store_variables(&self, runner: &Runner, changes: Vec<(String, Option<String>)>) -> Result<()> {
        let _changing = self.changing().await?;
        let mut kept = self.credentials(runner).await?;
        for (name, value) in changes {
            kept.variables.remove(&name);
            kept.variables.extend(value.map(|value| (name, value)));
        }
        if kept.variables.len() > MAX_VARIABLES {
            return Err(Failure::Conflict(format!("a runner has up to {MAX_VARIABLES} variables")));
        }
        Ok(self.vault.put(&runner.secret_name(), &kept).await?)
    }
}
