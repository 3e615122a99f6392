//! `roost gateway`, and the flags that send a run's model calls through a hub.

use roost_proto::{GatewayRequest, ModelGateway};
use tonic::Code;

use super::{Address, WhichHub};
use crate::{
    daemon::Daemon,
    error::Result,
    output::{self, Output},
};

#[derive(clap::Args)]
pub struct Args {
    /// Make a new key, in place of the one that is kept
    #[arg(long)]
    refresh: bool,
    /// The organisation, by name or id [default: the active one]
    #[arg(long)]
    org: Option<String>,
    #[command(flatten)]
    pub hub: Address,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Hub")]
pub struct GatewayFlags {
    /// Call models through the hub's gateway, whatever keys and base URLs are set here
    #[arg(long, overrides_with = "no_gateway")]
    gateway: bool,
    /// Call models with local credentials only
    #[arg(long)]
    no_gateway: bool,
    /// The organisation for gateway calls [default: the active one]
    #[arg(long, conflicts_with = "no_gateway")]
    pub org: Option<String>,
}

pub async fn run(out: Output, Args { refresh, org, hub }: Args) -> Result {
    let request = GatewayRequest { hub: Some(hub.with(super::token())), org, refresh };
    let gateway = Daemon::connect().await?.logins().gateway(request).await?.into_inner();
    if gateway.providers.is_empty() {
        output::warn(no_providers(&gateway));
    }
    out.result(&gateway, || {
        let base_url = |provider: &str, rest| {
            gateway.providers.iter().any(|own| own == provider).then(|| format!("{}/{provider}{rest}", gateway.url))
        };
        output::fields([
            ("Organisation", Some(gateway.org.clone())),
            ("Key", Some(gateway.key.clone())),
            ("Default model", gateway.default_model.clone()),
            ("OpenAI base URL", base_url("openai", "/v1")),
            ("Anthropic base URL", base_url("anthropic", "")),
            ("Gemini base URL", base_url("google", "")),
        ])
    })
}

fn no_providers(gateway: &ModelGateway) -> String {
    format!("{} has no provider keys yet; an admin adds them on its Models page", gateway.org)
}

impl GatewayFlags {
    /// The gateway that a run may use. If there is none, the run goes on with what is set here.
    pub async fn resolve(&self, daemon: &Daemon, hub: &WhichHub) -> Option<ModelGateway> {
        if self.no_gateway {
            return None;
        }
        let request = GatewayRequest { hub: Some(hub.with(None)), org: self.org.clone(), refresh: false };
        let is_asked = self.gateway || self.org.is_some();
        let why = match daemon.logins().gateway(request).await.map(tonic::Response::into_inner) {
            Ok(gateway) if !gateway.providers.is_empty() => {
                return Some(ModelGateway { forced: self.gateway, ..gateway });
            }
            Ok(gateway) => is_asked.then(|| no_providers(&gateway))?,
            Err(status) => (is_asked || status.code() != Code::NotFound).then(|| status.message().to_owned())?,
        };
        output::warn(format_args!("the hub's model gateway is not used, and local settings are tried: {why}"));
        None
    }
}
