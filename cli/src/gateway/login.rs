//! Seeing an OAuth login through.

use std::time::Duration;

use roost_proto::{FinishLoginRequest, Installed, IntegrationRef};

use super::seconds;
use crate::{
    caller,
    daemon::Daemon,
    error::{Error, Result},
    output::{self, Output, Stream},
};

#[derive(Clone, Copy, clap::Args)]
pub struct Login {
    /// Only print the login's URL
    #[arg(long, help_heading = "OAuth")]
    no_open: bool,
    /// How long to wait for the login
    #[arg(long, value_name = "SECONDS", default_value = "180", value_parser = seconds, help_heading = "OAuth")]
    timeout: Duration,
}

impl Login {
    /// Waits for the login if one has begun, and prints how things stand.
    pub async fn finish(self, out: Output, daemon: &Daemon, which: IntegrationRef, mut installed: Installed) -> Result {
        let id = which.id.clone();
        if let Some(url) = &installed.authorization_url {
            let is_local = which.instance.as_ref().is_none_or(|instance| instance.url.is_none());
            invite(&id, url, self.no_open, is_local)?;
            let mut integrations = daemon.integrations();
            installed = tokio::select! {
                ended = integrations.await_login(which) => ended?.into_inner(),
                failed = take_pastes(async |callback_url| daemon.integrations().finish_login(FinishLoginRequest { callback_url }).await), if is_local => return failed,
                () = tokio::time::sleep(self.timeout) => {
                    let why = format!("The login to {id} was not finished within {}.", humantime::format_duration(self.timeout));
                    return Err(Error::new(why).hint(format!("try again with `roost integrations reauth {id}`")));
                }
            };
        }
        installed.warnings.iter().for_each(output::warn);
        out.result(&installed, || match installed.tools {
            Some(count) => format!(
                "{id} is connected, with {}. See them with `roost tools list --integration {id}`.",
                output::count(count, "tool")
            ),
            None => format!("{id} is connected."),
        })
    }
}

pub fn invite(name: &str, url: &str, no_open: bool, takes_pastes: bool) -> Result {
    let verb = if !no_open && caller::open_browser(url) { "Opened" } else { "Open" };
    let paste =
        if takes_pastes { " If the browser is on another machine, paste the address that it ends up at." } else { "" };
    Stream::Err.write(&format!(
        "{verb} this URL to complete OAuth for {name}:\n{}\nWaiting for the login.{paste}\n",
        output::harmless(url)
    ))
}

/// Hands over each address on stdin. It ends only by failing, since the wait for the login tells of success.
pub async fn take_pastes<T>(finish: impl AsyncFn(String) -> std::result::Result<T, tonic::Status>) -> Result {
    let mut lines = caller::stdin_lines();
    while let Some(line) = lines.recv().await.transpose()? {
        if line.contains("://")
            && let Err(refusal) = finish(line).await
        {
            output::warn(refusal.message());
        }
    }
    std::future::pending().await
}
