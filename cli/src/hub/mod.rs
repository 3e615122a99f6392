//! Hubs: logging in to one, and running one.

pub mod admin;
pub mod deploy;
pub mod deploy_settings;
pub mod gateway;
pub mod host;
pub mod login;
pub mod select;
mod start;

use roost_proto::HubRef;

use crate::{caller, output};

#[derive(Clone, Default, clap::Args)]
pub struct WhichHub {
    /// The hub [default: EVIDENT_API_URL, else the last login's, else the one in this daemon]
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<String>,
}

#[derive(Clone, Default, clap::Args)]
pub struct Address {
    #[command(flatten)]
    pub which: WhichHub,
    /// Where a runner's link goes, if not to the hub's own address [default: EVIDENT_TUNNEL_URL]
    #[arg(long, value_name = "URL")]
    pub tunnel: Option<String>,
}

/// The value of `ROOST_NAME` or else of `EVIDENT_NAME`, with the one that it is.
pub fn variable(name: &str) -> Option<(String, String)> {
    ["ROOST", "EVIDENT"]
        .iter()
        .map(|prefix| format!("{prefix}_{name}"))
        .find_map(|name| Some((caller::variable(&name)?, name)))
}

/// The user's token that a script gives in place of a login.
fn token() -> Option<String> {
    variable("TOKEN").map(|(token, _)| token)
}

/// A runner's key, else a user's token, with the variable that it is in.
pub fn credential() -> Option<(String, String)> {
    if let Some((_, name)) = variable("AGENT_KEY") {
        output::warn(format_args!("{name} is deprecated; use {}", name.replace("AGENT", "RUNNER")));
    }
    ["RUNNER_KEY", "AGENT_KEY", "TOKEN"].into_iter().find_map(variable)
}

/// What a flag and its `--no-` opposite come to.
pub fn switch(on: bool, off: bool) -> Option<bool> {
    (on || off).then_some(on)
}

impl WhichHub {
    pub fn with(&self, token: Option<String>) -> HubRef {
        let endpoint = self.endpoint.clone().or(variable("API_URL").map(|(url, _)| url));
        HubRef { endpoint, token, env: caller::variables() }
    }
}

impl Address {
    /// Takes what was given in front of the command, unless it was given after it too.
    pub fn inherit(&mut self, outer: Self) {
        self.which.endpoint = self.which.endpoint.take().or(outer.which.endpoint);
        self.tunnel = self.tunnel.take().or(outer.tunnel);
    }

    pub fn tunnel(&self) -> Option<String> {
        self.tunnel.clone().or(variable("TUNNEL_URL").map(|(url, _)| url))
    }

    pub fn with(&self, token: Option<String>) -> HubRef {
        self.which.with(token)
    }
}
