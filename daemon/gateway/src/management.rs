//! Installing and removing integrations as calls that an agent makes and the owner approves.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Caller, Failure, Gateway, Result,
    integrations::{AuthMethod, Install},
};

#[derive(Deserialize)]
#[serde(tag = "tool", content = "arguments", deny_unknown_fields)]
pub enum Management {
    #[serde(rename = "install_integration")]
    Install { integration_id: String, auth_method: AuthMethod, token: Option<String> },
    #[serde(rename = "uninstall_integration")]
    Uninstall { integration_id: String },
}

impl Management {
    /// What approvals and the audit log show as the integration. None can be installed under this name.
    pub const ID: &str = "roost";

    /// Refuses what could not be done, before anyone is asked.
    pub(crate) fn read(gateway: &Gateway, tool: &str, arguments: &Value) -> Result<Self> {
        let change = Self::deserialize(json!({"tool": tool, "arguments": arguments}))
            .map_err(|why| Failure::Invalid(why.to_string()))?;
        match &change {
            Self::Install { integration_id, auth_method, token } => {
                gateway.integrations.check(&Install::of_catalog(integration_id, Some(*auth_method), token.clone())?)?;
            }
            Self::Uninstall { integration_id } => _ = gateway.integrations.get(integration_id)?,
        }
        Ok(change)
    }

    /// The installation that an approval is bound to, if there is one.
    pub(crate) fn subject(&self, gateway: &Gateway) -> String {
        let (Self::Install { integration_id, .. } | Self::Uninstall { integration_id }) = self;
        gateway
            .integrations
            .get(integration_id)
            .map(|installation| installation.listing.uid.clone())
            .unwrap_or_default()
    }

    pub(crate) fn describe(&self) -> &'static str {
        match self {
            Self::Install { .. } => "Installs an integration from the catalog.",
            Self::Uninstall { .. } => "Removes an integration with its credentials and policy.",
        }
    }

    pub(crate) async fn apply(self, gateway: &Arc<Gateway>, by: Caller) -> Result<Value> {
        let outcome = match self {
            Self::Install { integration_id, auth_method, token } => {
                let added =
                    gateway.install(Install::of_catalog(&integration_id, Some(auth_method), token)?, by).await?;
                let connected = added.installation.is_connected();
                let message =
                    if connected { "Installed." } else { "Installed. Have the user open authorization_url to log in." };
                let mut outcome = json!({"installed": true, "connected": connected, "integration_id": integration_id, "message": message});
                if let Some(url) = added.authorization_url {
                    outcome["authorization_url"] = url.into();
                }
                format!("{outcome:#}")
            }
            Self::Uninstall { integration_id } => {
                gateway.uninstall(&integration_id, by).await?;
                format!("Removed {integration_id}.")
            }
        };
        Ok(json!({"content": [{"type": "text", "text": outcome}], "isError": false}))
    }
}
