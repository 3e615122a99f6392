//! The model gateway: members call models with an organisation's keys, which they never hold.

mod ledger;
mod meter;
mod proxy;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::RwLock;
use roost_gateway::Failure;
use roost_model::{Cost, Provider, Usage};
use roost_proto::ModelGateway;
use serde::{Deserialize, Serialize};

pub use self::{
    ledger::{Row, Tally},
    proxy::Refusal,
};
use crate::{
    Hub, Result,
    accounts::{Access, Kind, Token},
};

const MAX_PATTERNS: usize = 200;

/// What a call to `provider/model` costs, if that is known.
pub type Pricing = Arc<dyn Fn(&str, Usage) -> Option<Cost> + Send + Sync>;

/// A stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// Each is `provider/model`, in which `*` stands for any text. None allows every model.
    pub allowed: Vec<String>,
    pub default: Option<String>,
    /// Each is for a calendar month in UTC.
    pub org_tokens: Option<u64>,
    pub org_usd: Option<f64>,
    pub member_tokens: Option<u64>,
    pub member_usd: Option<f64>,
}

/// A stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Setup {
    pub rules: Rules,
    /// By provider.
    keys: BTreeMap<String, String>,
}

type ByOrg = RwLock<HashMap<String, Arc<Setup>>>;

#[derive(Default)]
pub(crate) struct Models {
    setups: RwLock<Arc<ByOrg>>,
    ledger: ledger::Ledger,
}

fn hosted(name: &str) -> Result<Provider> {
    let unknown = || Failure::Invalid(format!("`{name:.40}` is not one of anthropic, google and openai"));
    name.parse().ok().filter(|provider| Provider::HOSTED.contains(provider)).ok_or_else(unknown)
}

/// With its provider in front, which a bare name implies.
fn qualified(model: &str) -> Result<String> {
    match model.trim().split_once('/') {
        _ if model.len() > 200 => Err(Failure::Invalid("a model's name has up to 200 bytes".into())),
        Some((provider, name)) => Ok(format!("{}/{name}", hosted(provider)?)),
        None => Ok(format!("{}/{}", Provider::of_model(model.trim()), model.trim())),
    }
}

impl Rules {
    fn allows(&self, model: &str) -> bool {
        self.allowed.is_empty() || self.allowed.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(model))
    }

    fn checked(self) -> Result<Self> {
        let entries = self.allowed.iter().flat_map(|entry| entry.split([',', ' ', '\n', '\r', '\t']));
        let pattern = |entry: &str| if entry == "*" { Ok(entry.into()) } else { qualified(entry) };
        let allowed = entries.filter(|entry| !entry.is_empty()).map(pattern).collect::<Result<_>>()?;
        let rules = Self { allowed, default: self.default.as_deref().map(qualified).transpose()?, ..self };
        let why = match &rules.default {
            _ if rules.allowed.len() > MAX_PATTERNS => {
                format!("up to {MAX_PATTERNS} models or patterns can be allowed")
            }
            _ if [rules.org_usd, rules.member_usd].iter().flatten().any(|usd| *usd < 0.0) => {
                "a quota cannot be negative".into()
            }
            Some(model) if model.contains('*') || !rules.allows(model) => {
                format!("the default, {model}, is not one of the allowed models")
            }
            _ => return Ok(rules),
        };
        Err(Failure::Invalid(why))
    }
}

impl Setup {
    pub fn providers(&self) -> Vec<String> {
        self.keys.keys().cloned().collect()
    }
}

fn secret_name(org: &str) -> String {
    format!("hub/{org}-models")
}

impl Hub {
    pub async fn model_setup(&self, org: &str) -> Result<Arc<Setup>> {
        let known = self.models.setups.read().clone();
        if let Some(setup) = known.read().get(org) {
            return Ok(setup.clone());
        }
        let stored: Setup = self.vault.get(&secret_name(org)).await?.unwrap_or_default();
        Ok(known.write().entry(org.into()).or_insert(stored.into()).clone())
    }

    /// The map is replaced, so that a read which is under way cannot put an old one back.
    pub(crate) fn forget_setups(&self) {
        *self.models.setups.write() = Arc::default();
    }

    async fn change_setup(self: &Arc<Self>, org: &str, change: impl FnOnce(&mut Setup)) -> Result<()> {
        let changing = self.changing().await?;
        let mut setup: Setup = self.vault.get(&secret_name(org)).await?.unwrap_or_default();
        change(&mut setup);
        self.vault.put(&secret_name(org), &setup).await?;
        self.forget_setups();
        self.store.commit(roost_store::Batch::new().add(crate::replicas::rights(), 1)).await?;
        drop(changing);
        self.refresh_environments(self.environments_in(org).await?).await;
        Ok(())
    }

    pub async fn set_model_rules(self: &Arc<Self>, org: &str, rules: Rules) -> Result<()> {
        let rules = rules.checked()?;
        self.change_setup(org, |setup| setup.rules = rules).await
    }

    /// Without a key, the provider is removed.
    pub async fn set_provider_key(self: &Arc<Self>, org: &str, provider: &str, key: Option<&str>) -> Result<()> {
        let (provider, key) = (hosted(provider)?.to_string(), key.map(str::trim));
        if key.is_some_and(|key| !roost_model::network::is_usable_key(key)) {
            return Err(Failure::Invalid("the key is empty, or has a space or a character that is not ASCII".into()));
        }
        let change = |setup: &mut Setup| {
            setup.keys.remove(&provider);
            setup.keys.extend(key.map(|key| (provider, key.into())));
        };
        self.change_setup(org, change).await
    }

    /// Without the key that it is reached with.
    pub async fn describe_gateway(&self, org: &str) -> Result<ModelGateway> {
        let setup = self.model_setup(org).await?;
        let usual = Provider::HOSTED.into_iter().filter(|provider| setup.keys.contains_key(&provider.to_string()));
        let mut usual = usual.filter_map(|provider| Some(format!("{provider}/{}", provider.default_model()?)));
        Ok(ModelGateway {
            url: format!("{}/gateway", self.site.url),
            org: self.org(Some(org)).await?.name,
            providers: setup.providers(),
            default_model: setup.rules.default.clone().or_else(|| usual.find(|model| setup.rules.allows(model))),
            openai_responses: self.site.provider_url(Provider::OpenAi) == Provider::OpenAi.base_url(),
            ..ModelGateway::default()
        })
    }

    /// It opens one organisation's gateway and nothing else. One that a token has made goes when that token does.
    pub async fn new_gateway_key(&self, by: &Access, org: &str) -> Result<String> {
        let parent = (by.token.kind != Kind::Session).then(|| by.token.hash.clone());
        let name = Some(&*by.token.name).filter(|name| !name.is_empty()).unwrap_or("Made in a browser");
        let token: Token = by.user()?.token(Kind::Gateway, name);
        Ok(self.issue(Token { org: Some(org.into()), parent, ..token }).await?.1)
    }
}
