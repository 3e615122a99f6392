//! What a command does at one hub: logging in, choosing an organisation and an agent, and finding a runner.

use std::sync::Arc;

use roost_gateway::{Failure, Result};
use roost_proto::{HubRef, HubRunner, HubUser, Identity, Login, Membership, ModelGateway, Named};

use crate::{
    Client, Endpoint, HubAgent, Logins,
    logins::{Stored, logged_out},
    rest::{DeviceCode, Naming, Ticket, TicketRequest},
};

const DEFAULT_AGENT: &str = "Default Agent";

pub struct Visit {
    logins: Arc<Logins>,
    /// With no credential.
    hub: Client,
    given: Option<String>,
    stored: Option<Stored>,
}

/// By id, or by name in any case.
fn pick<'a, T>(all: &'a [T], what: &str, wanted: &str, names: impl Fn(&T) -> [&String; 2]) -> Result<&'a T> {
    let is_it = |item: &&T| names(item).iter().any(|name| name.to_lowercase() == wanted.trim().to_lowercase());
    let listed = || all.iter().take(20).map(|item| format!("`{}`", names(item)[1])).collect::<Vec<_>>().join(", ");
    match all.iter().filter(is_it).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] if all.is_empty() => Err(Failure::Invalid(format!("you have no {what} `{wanted:.80}`, nor any other"))),
        [] => Err(Failure::Invalid(format!("you have no {what} `{wanted:.80}`, only {}", listed()))),
        _ => Err(Failure::Invalid(format!("more than one {what} is named `{wanted}`; give its id"))),
    }
}

/// The one that is wanted, else the only one.
fn org_of<'a>(orgs: &'a [Membership], wanted: Option<&str>) -> Result<&'a Membership> {
    let none = || Failure::Conflict("no organisation is chosen; choose one with `roost org`".into());
    let wanted = wanted.or(orgs.first().filter(|_| orgs.len() == 1).map(|only| &*only.id)).ok_or_else(none)?;
    pick(orgs, "organisation", wanted, |org| [&org.id, &org.name])
}

fn person(identity: Identity) -> Result<HubUser> {
    let why = format!("this takes a token of the kind cli, and this one is of the kind {}", identity.kind);
    identity.user.filter(|_| identity.kind == "cli").ok_or(Failure::Invalid(why))
}

impl Logins {
    /// The hub that is named, else the last login's, else the one in this daemon. Fails with `NotFound` without any.
    pub async fn visit(
        self: &Arc<Self>,
        HubRef { endpoint, token, env }: HubRef,
        own: Option<String>,
    ) -> Result<Visit> {
        let none =
            || Failure::NotFound("no hub is known; name one with --endpoint, or run one with `roost hub start`".into());
        let endpoint = match (endpoint, self.last_endpoint().await?) {
            (None, Some(last)) => last,
            (named, _) => Endpoint::parse(&named.or(own).ok_or_else(none)?)?,
        };
        let stored = self.get(&endpoint).await?;
        Ok(Visit {
            logins: self.clone(),
            hub: Client::new(endpoint, |name| env.get(name).cloned()),
            given: token,
            stored,
        })
    }
}

impl Visit {
    pub fn endpoint(&self) -> &Endpoint {
        &self.hub.endpoint
    }

    /// With the token that was given, else the stored one. Fails with `NotFound` without either.
    pub fn client(&self) -> Result<Client> {
        let token = self.given.as_ref().or(self.stored.as_ref().map(|stored| &stored.token));
        self.hub.clone().with_token(token.ok_or_else(|| logged_out(self.endpoint()))?)
    }

    /// For a mount to keep. It has no copy of the login, so that logging out ends its link.
    pub fn lasting_client(&self) -> Result<Client> {
        self.client().map(|signed| if self.given.is_some() { signed } else { self.hub.clone() })
    }

    /// A login with a token needs no code.
    pub async fn begin_login(&self, name: String) -> Result<Option<DeviceCode>> {
        if self.given.is_some() { Ok(None) } else { self.hub.begin_login(name).await.map(Some) }
    }

    /// What was chosen before stays chosen, as far as it still can be.
    pub async fn finish_login(mut self, code: Option<DeviceCode>) -> Result<Login> {
        let is_own = code.is_some();
        if let Some(code) = code {
            self.given = Some(self.hub.finish_login(code).await?);
        }
        let login = self.login().await?;
        let stored = Stored {
            token: self.given.unwrap_or_default(),
            is_own,
            org: login.org.clone(),
            agent: login.agent.clone(),
            gateway_keys: Default::default(),
        };
        self.logins.add(&self.hub, stored).await.map(|()| login)
    }

    pub async fn login(&self) -> Result<Login> {
        let user = person(self.client()?.me().await?)?;
        let (org, agent) = self.stored.clone().map(|stored| (stored.org, stored.agent)).unwrap_or_default();
        let org = org.filter(|org| user.orgs.iter().any(|own| own.id == org.id));
        Ok(Login {
            endpoint: self.endpoint().to_string(),
            agent: org.as_ref().and(agent),
            org,
            user: Some(user),
            agents: Vec::new(),
        })
    }

    /// With neither named this only lists. Otherwise an agent is chosen too if there is just one, or none and one can be made.
    pub async fn select(&self, org: Option<&str>, agent: Option<&str>, creates: bool) -> Result<Login> {
        let (client, mut login) = (self.client()?, self.login().await?);
        let orgs = login.user.clone().unwrap_or_default().orgs;
        let Membership { id, name, role } = org_of(&orgs, org.or(login.org.as_ref().map(|org| &*org.id)))?.clone();
        let route = ["orgs", &id, "agents"];
        let mut agents: Vec<Named> = client.get(&route).await?;
        let is_choosing = org.is_some() || agent.is_some();
        let first = (is_choosing && agent.is_none() && agents.is_empty() && role != "viewer").then_some(DEFAULT_AGENT);
        if let Some(name) = agent.filter(|_| creates).or(first) {
            let made: Named = client.post(&route, &Naming { name: name.into(), place: None }).await?;
            agents.extend((!agents.contains(&made)).then_some(made));
        }
        login.agent = match agent {
            Some(wanted) => Some(pick(&agents, "agent", wanted, |agent| [&agent.id, &agent.name])?.clone()),
            None => {
                let only = agents.first().filter(|_| is_choosing && agents.len() == 1).cloned();
                login.agent.filter(|chosen| agents.contains(chosen)).or(only)
            }
        };
        (login.org, login.agents) = (Some(Named { id, name }), agents);
        if is_choosing {
            self.logins.select(self.endpoint(), login.org.clone(), login.agent.clone()).await?;
        }
        Ok(login)
    }

    /// Of the organisation that is named, else of the active one. Fails with `NotFound` without a login.
    pub async fn gateway(&self, org: Option<&str>, refreshes: bool) -> Result<ModelGateway> {
        // The login's key and organisation are not for someone else's token.
        let is_given = |stored: &&Stored| self.given.as_ref().is_none_or(|given| *given == stored.token);
        let (client, stored) = (self.client()?, self.stored.as_ref().filter(is_given));
        let org = match stored.and_then(|stored| stored.org.as_ref()).filter(|_| org.is_none()) {
            Some(active) => active.id.clone(),
            None => org_of(&person(client.me().await?)?.orgs, org)?.id.clone(),
        };
        // The hub may be known here by another address than its public one.
        let url = format!("{}/gateway", self.endpoint());
        if let Some((_, key)) =
            stored.and_then(|stored| stored.gateway_keys.iter().rfind(|(own, _)| *own == org)).filter(|_| !refreshes)
        {
            match self.hub.clone().with_token(key)?.get(&["gateway"]).await {
                Err(Failure::Denied(_)) => {}
                known => return Ok(ModelGateway { key: key.clone(), url, ..known? }),
            }
        }
        let made: ModelGateway = client.post(&["orgs", &org, "gateway-keys"], &()).await?;
        if stored.is_some() {
            self.logins.keep_gateway_key(self.endpoint(), org, made.key.clone()).await?;
        }
        Ok(ModelGateway { url, ..made })
    }

    /// The active organisation and agent, without asking the hub. Fails with `NotFound` without them.
    pub fn active_agent(&self) -> Result<(&Named, HubAgent)> {
        let hub = self.lasting_client()?;
        let chosen = self.stored.as_ref().and_then(|stored| stored.org.as_ref().zip(stored.agent.as_ref()));
        let (org, agent) =
            chosen.ok_or_else(|| Failure::NotFound("no agent is chosen; choose one with `roost agent`".into()))?;
        Ok((org, HubAgent::new(hub, &org.id, &agent.id)))
    }

    /// The ids of the organisations that the credential is for, the active one first.
    pub async fn orgs(&self) -> Result<Vec<String>> {
        let active = self.stored.as_ref().and_then(|stored| stored.org.as_ref()).map(|org| &org.id);
        let user =
            self.client()?.me().await?.user.ok_or_else(|| Failure::Invalid("a runner's key cannot do this".into()))?;
        let mut ids: Vec<_> = user.orgs.into_iter().map(|org| org.id).collect();
        ids.sort_by_key(|id| Some(id) != active);
        Ok(ids)
    }

    /// The one that is wanted, else the active one. A name is looked for in the active organisation first.
    pub async fn agent(&self, wanted: Option<&str>) -> Result<HubAgent> {
        let Some(wanted) = wanted else { return self.active_agent()?.1.signed(&self.logins).await };
        let client = self.client()?;
        for org in self.orgs().await? {
            let agents: Vec<Named> = client.get(&["orgs", &org, "agents"]).await?;
            if let Ok(agent) = pick(&agents, "agent", wanted, |agent| [&agent.id, &agent.name]) {
                return Ok(HubAgent::new(client, &org, &agent.id));
            }
        }
        Err(Failure::Invalid(format!("you have no agent `{wanted:.80}`; `roost agent --list` shows them")))
    }

    /// The key's own runner, the one that is wanted, or else the one for a place. Also says whether it is by a key.
    pub async fn runner(&self, wanted: Option<&str>, here: Naming) -> Result<(HubRunner, bool)> {
        let client = self.client()?;
        let identity = client.me().await?;
        if let Some(own) = identity.runner {
            let other = |_| {
                Failure::Invalid(format!(
                    "the runner key is that of {} ({}), and --runner names another",
                    own.name, own.id
                ))
            };
            pick(std::slice::from_ref(&own), "runner", wanted.unwrap_or(&own.id), |own| [&own.id, &own.name])
                .map_err(other)?;
            return Ok((own, true));
        }
        let (orgs, chosen) = (person(identity)?.orgs, self.stored.as_ref().and_then(|stored| stored.org.as_ref()));
        let chosen = orgs.iter().find(|org| orgs.len() == 1 || chosen.is_some_and(|chosen| chosen.id == org.id));
        let runner = match (wanted, chosen) {
            (Some(wanted), _) => {
                let mut all = Vec::new();
                for org in &orgs {
                    all.append(&mut client.get::<Vec<HubRunner>>(&["orgs", &org.id, "runners"]).await?);
                }
                pick(&all, "runner", wanted, |runner| [&runner.id, &runner.name])?.clone()
            }
            (None, Some(org)) => client.post(&["orgs", &org.id, "runners"], &here).await?,
            (None, None) => {
                return Err(Failure::Conflict("choose an organisation with `roost org`, or name a runner".into()));
            }
        };
        client
            .post::<Ticket>(&["runners", &runner.id, "tickets"], &TicketRequest::default())
            .await
            .map(|_| (runner, false))
    }
}
