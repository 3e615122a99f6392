//! One installed integration: reaching it, knowing its tools, and running one.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use roost_store::unblock;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    AuthMethod, Listing, Registry, Shared, ToolDef, ToolList,
    credentials::{Credential, Held},
    definition::{Definition, Endpoint},
};
use crate::{
    Arguments, Failure, Result, detached,
    mcp::{Connector, Link},
    policy::{Mode, Policy},
    rest::Answer,
};

/// A command may have to be downloaded first.
const CONNECT_DEADLINE: Duration = Duration::from_secs(90);

pub struct Installation {
    pub listing: Listing,
    pub(super) definition: Definition,
    pub(super) shared: Arc<Shared>,
    pub(super) credential: watch::Sender<Arc<Held>>,
    pub(super) policy: RwLock<Arc<Policy>>,
    /// Held while anything of it is saved or erased.
    pub(super) changing: tokio::sync::Mutex<()>,
    pub(super) closed: CancellationToken,
    /// The server's last word on what credentials it wants.
    pub(super) challenge: Mutex<Option<String>>,
    /// `None` until it is first needed.
    tools: RwLock<Option<Arc<ToolList>>>,
    /// What was last worked out from the tools and the policy.
    modes: Mutex<Option<Modes>>,
    /// Why it could not be reached the last time.
    problem: Mutex<Option<String>>,
    connector: Connector,
}

struct Modes {
    tools: Weak<ToolList>,
    policy: Weak<Policy>,
    each: Arc<[Mode]>,
}

/// A way to the server that is ready for a call.
pub(crate) struct Connection {
    token: Option<String>,
    /// `None` for a REST API.
    link: Option<Arc<Link>>,
}

impl Installation {
    pub(super) fn new(
        shared: Arc<Shared>,
        listing: Listing,
        definition: Definition,
        credential: Credential,
        policy: Policy,
    ) -> Arc<Self> {
        Arc::new(Self {
            listing,
            credential: watch::Sender::new(Held::new(credential, definition.secrets())),
            definition,
            shared,
            policy: RwLock::new(policy.into()),
            changing: Default::default(),
            closed: CancellationToken::new(),
            challenge: Mutex::default(),
            tools: RwLock::default(),
            modes: Mutex::default(),
            problem: Mutex::default(),
            connector: Connector::default(),
        })
    }

    pub(super) fn secret_name(&self, part: &str) -> String {
        format!("integrations/{}-{part}", self.listing.uid)
    }

    pub(super) fn tools_blob(&self) -> String {
        format!("tools/{}", self.listing.uid)
    }

    pub(super) fn check_open(&self) -> Result<()> {
        match self.closed.is_cancelled() {
            true => Err(Failure::Conflict(format!("{} has been removed, or the daemon is stopping", self.listing.id))),
            false => Ok(()),
        }
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.definition
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.read().clone()
    }

    /// The mode of each of the tools, for lists. A call is decided afresh.
    pub fn modes(&self, tools: &Arc<ToolList>) -> Arc<[Mode]> {
        let (policy, mut known) = (self.policy(), self.modes.lock());
        known.take_if(|known| {
            known.tools.as_ptr() != Arc::as_ptr(tools) || known.policy.as_ptr() != Arc::as_ptr(&policy)
        });
        let modes = known.get_or_insert_with(|| Modes {
            each: tools.tools.iter().map(|tool| policy.mode(tool)).collect(),
            tools: Arc::downgrade(tools),
            policy: Arc::downgrade(&policy),
        });
        modes.each.clone()
    }

    pub fn problem(&self) -> Option<String> {
        match self.is_connected() {
            true => self.problem.lock().clone(),
            false => Some(self.log_in_again("it is not logged in").to_string()),
        }
    }

    pub(crate) fn call_timeout(&self) -> Duration {
        self.definition.call_timeout
    }

    /// The tools as they were last seen. The server is asked only if they never were.
    pub async fn tools(self: &Arc<Self>) -> Result<Arc<ToolList>> {
        match self.known_tools().await? {
            Some(tools) => Ok(tools),
            None => self.refresh().await,
        }
    }

    /// The tools as they were last seen, if they ever were.
    pub async fn known_tools(&self) -> Result<Option<Arc<ToolList>>> {
        if let Some(tools) = self.tools.read().clone() {
            return Ok(Some(tools));
        }
        let Some(bytes) = self.shared.store.get_blob(&self.tools_blob()).await? else { return Ok(None) };
        let stored = unblock(move || roost_store::decode(&bytes)).await?;
        Ok(Some(self.tools.write().get_or_insert(stored).clone()))
    }

    /// Asks the server for its tools.
    pub async fn refresh(self: &Arc<Self>) -> Result<Arc<ToolList>> {
        self.connector.forget_tools();
        self.connect().await?;
        Ok(self.known_tools().await?.unwrap_or_default())
    }

    pub(super) async fn keep_tools(&self, tools: ToolList) -> Result<()> {
        let _changing = self.changing.lock().await;
        self.check_open()?;
        let bytes = serde_json::to_vec(&tools).map_err(|error| Failure::Internal(error.to_string()))?;
        *self.tools.write() = Some(tools.into());
        // Nothing would delete the list of a connection that is redefined.
        if self.shared.registry == Registry::Accounts {
            return Ok(());
        }
        Ok(self.shared.store.put_blob(&self.tools_blob(), bytes).await?)
    }

    /// Starts the server if need be, and brings the list of tools up to date.
    pub(crate) async fn connect(self: &Arc<Self>) -> Result<Connection> {
        let token = self.token(None).await?;
        let connected = match self.connect_with(token.clone()).await {
            Err(refusal) if self.may_renew_after(&refusal) => {
                self.connect_with(self.token(token.as_deref()).await?).await
            }
            connected => connected,
        };
        let connected = connected.map_err(|failure| self.explain(failure));
        *self.problem.lock() = connected.as_ref().err().map(ToString::to_string);
        connected
    }

    pub(crate) async fn connect_with(self: &Arc<Self>, token: Option<String>) -> Result<Connection> {
        self.check_open()?;
        if matches!(self.definition.endpoint, Endpoint::Rest(_)) {
            return Ok(Connection { token, link: None });
        }
        if let Some(link) = self.connector.ready(token.as_deref()) {
            return Ok(Connection { token, link: Some(link) });
        }
        // The start is shared by all who wait for it, so it does not end with the first of them.
        let this = self.clone();
        let deadline = CONNECT_DEADLINE.min(self.definition.call_timeout);
        let connecting = async move {
            let link = this.connector.connect(&this.definition, token.as_deref()).await?;
            if let Some((listed, fresh)) = link.list_if_stale().await? {
                let (known, secrets) = (this.known_tools().await?, this.secrets());
                let changed = unblock(move || {
                    let tools = listed.into_iter().map(|mut tool| {
                        tool.description = tool.description.map(|text| secrets.hide(&text).into());
                        ToolDef::new(tool, None)
                    });
                    Some(ToolList::new(tools, known.as_deref()))
                        .filter(|list| known.is_none_or(|known| !known.is_same_as(list)))
                });
                if let Some(list) = changed.await {
                    this.keep_tools(list).await?;
                }
                fresh.confirm();
            }
            Ok(Connection { token, link: Some(link) })
        };
        let late = move |_| Err(Failure::Upstream(format!("the server was not ready within {deadline:?}")));
        detached(async move { tokio::time::timeout(deadline, connecting).await.unwrap_or_else(late) }).await
    }

    /// A server that says 401 has done nothing, so it may be asked again with a new token.
    fn may_renew_after(&self, failure: &Failure) -> bool {
        let Failure::Refused { challenge, .. } = failure else { return false };
        if challenge.is_some() {
            self.challenge.lock().clone_from(challenge);
        }
        self.listing.auth_method == AuthMethod::Oauth
            && !challenge.as_ref().is_some_and(|header| header.contains("insufficient_scope"))
    }

    pub(crate) async fn run(
        self: &Arc<Self>,
        connection: Connection,
        tool: &ToolDef,
        arguments: &Arguments,
    ) -> Result<Value> {
        let mut outcome = self.run_on(&connection, tool, arguments).await;
        if outcome.as_ref().is_err_and(|refusal| self.may_renew_after(refusal)) {
            let token = self.token(connection.token.as_deref()).await?;
            outcome = async { self.run_on(&self.connect_with(token).await?, tool, arguments).await }.await;
        }
        let mut result = outcome.map_err(|failure| self.explain(failure))?;
        self.secrets().hide_in(&mut result);
        Ok(result)
    }

    pub(crate) async fn run_on(&self, connection: &Connection, tool: &ToolDef, arguments: &Arguments) -> Result<Value> {
        match (&connection.link, &tool.operation) {
            (Some(link), _) => link.call(tool.name(), arguments).await,
            (None, Some(operation)) => {
                let request = operation.request(&self.definition, connection.token.as_deref(), arguments)?;
                Ok(Answer::to(request).await?.unless_refused()?.into_mcp())
            }
            (None, None) => Err(Failure::Internal("the tool has no operation".into())),
        }
    }

    /// Names the integration, says what to do, and hides what the server may have echoed.
    pub(crate) fn explain(&self, failure: Failure) -> Failure {
        let hide =
            |text: &str| {
                let url = self.definition.url();
                self.secrets().clip(&url.map_or_else(
                    || text.to_owned(),
                    |url| text.replace(url.as_str(), &url.origin().ascii_serialization()),
                ))
            };
        let id = &self.listing.id;
        match failure {
            Failure::Upstream(why) => Failure::Upstream(format!("{id}: {}", hide(&why))),
            Failure::Refused { message, .. } if self.listing.auth_method == AuthMethod::None => {
                let advice = if self.shared.registry == Registry::Accounts {
                    "see `auth` in its spec.json"
                } else {
                    "add it again with --auth"
                };
                Failure::Upstream(format!("{id}: {}; {advice}", hide(&message)))
            }
            Failure::Refused { message, .. } => self.log_in_again(&hide(&message)),
            other => other,
        }
    }

    /// Stops its server, and lets a renewal that is under way be saved.
    pub(crate) async fn close(&self) {
        let _changing = self.changing.lock().await;
        self.closed.cancel();
        self.connector.close();
    }
}
