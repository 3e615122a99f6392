//! The half of `roost.v1.Connections` whose logins are at a hub.

use futures_util::{StreamExt, TryStreamExt, stream};
use roost_gateway::{Failure, Result, connections::Connection};
use roost_link::{HubAgent, rest::CloudConnection};
use roost_proto::{Binding, ConnectionRef};
use tonic::Status;

use super::{Api, Replies, Reply, connections::audience_of, refusal};

impl Api {
    /// The agent whose logins are meant, unless they are this machine's.
    pub(super) async fn cloud_agent(&self, which: &ConnectionRef) -> std::result::Result<Option<HubAgent>, Status> {
        let Some(cloud) = &which.cloud else { return Ok(None) };
        match self.hub_agent(Some(cloud.clone())).await {
            Err(Failure::NotFound(_)) if cloud.agent.is_none() => Ok(None),
            found => found.map(Some).map_err(refusal),
        }
    }

    /// The directory need not be at hand. One that declares the connection must declare it right.
    pub(super) async fn in_cloud(
        &self,
        which: &ConnectionRef,
    ) -> std::result::Result<Option<(HubAgent, CloudConnection)>, Status> {
        let Some(agent) = self.cloud_agent(which).await? else { return Ok(None) };
        let declared = self.declared(which).await?;
        let connection = CloudConnection {
            name: which.name.clone(),
            audience: audience_of(which)?,
            url: declared.as_ref().map(|declared| declared.oauth_url().cloned()).transpose().map_err(refusal)?,
            is_mcp: declared.as_ref().is_some_and(|declared| declared.protocol() == roost_bundle::Protocol::Mcp),
            provider: declared.as_ref().and_then(Connection::provider),
        };
        Ok(Some((agent, connection)))
    }

    pub(super) async fn log_in_at_hub(&self, agent: HubAgent, connection: CloudConnection) -> Reply<Replies<Binding>> {
        let begun: Binding = agent.post("connections/connect", &connection).await.map_err(refusal)?;
        let url = begun.authorization_url.clone();
        let ended = stream::once(async move { outcome(&agent, &connection, url).await });
        let steps = stream::iter([Ok(begun)]).chain(ended).map_err(refusal);
        self.until_closing(steps)
    }
}

async fn outcome(agent: &HubAgent, connection: &CloudConnection, url: Option<String>) -> Result<Binding> {
    loop {
        let now: Binding = agent.post("connections/await", connection).await?;
        match &now.authorization_url {
            None if now.connected => return Ok(now),
            Some(_) if now.authorization_url == url => {}
            _ => {
                return Err(Failure::Conflict(format!(
                    "the login to {} was given up or started again",
                    connection.name
                )));
            }
        }
    }
}
