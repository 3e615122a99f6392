//! `roost integrations`.

use std::{path::Path, time::Duration};

use roost_proto::{AddRequest, Integration, IntegrationRef, ReauthRequest, add_request::Origin, header};
use serde_json::json;
use tonic::Status;

use super::{import, login::Login, owner, seconds};
use crate::{
    caller,
    daemon::Daemon,
    error::{Error, Result},
    files,
    output::{self, Output},
    settings::Settings,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the installed integrations and the catalog
    List {
        /// Only the installed ones
        #[arg(long, conflicts_with = "available")]
        installed: bool,
        /// Only those that are not installed
        #[arg(long)]
        available: bool,
    },
    /// Install one from the catalog, or any MCP server or OpenAPI document under a name of your own
    Add(Box<Add>),
    /// Uninstall one, with its credentials, rules and approvals
    Remove { integration: String },
    /// Log in again, or give a new token; the rules stay
    Reauth {
        integration: String,
        #[command(flatten)]
        token: Token,
        #[command(flatten)]
        login: Login,
    },
    /// Install the MCP servers that your editors and agents are set up with
    Import(import::Args),
}

#[derive(clap::Args)]
pub struct Token {
    /// The token; a terminal is asked for one that is missing
    #[arg(long)]
    token: Option<String>,
    /// Read the token from stdin
    #[arg(long, conflicts_with = "token")]
    token_stdin: bool,
}

#[derive(clap::Args)]
pub struct Add {
    /// Its id in the catalog, or the name to give it
    integration: String,
    /// How to log in [default: by --token, the catalog, or what the server asks for]
    #[arg(long, value_parser = ["token", "oauth", "none"])]
    auth: Option<String>,
    #[command(flatten)]
    token: Token,
    #[command(flatten)]
    login: Login,
    /// An MCP server's address
    #[arg(long, value_name = "URL", group = "origin", help_heading = "Beyond the catalog")]
    mcp: Option<String>,
    /// An OpenAPI 3 document, in JSON or YAML
    #[arg(long, value_name = "URL_OR_FILE", group = "origin", help_heading = "Beyond the catalog")]
    openapi: Option<String>,
    /// An MCP server that runs as the command after `--`
    #[arg(long, group = "origin", requires = "command", help_heading = "Beyond the catalog")]
    stdio: bool,
    /// The command of --stdio, and its arguments
    #[arg(last = true, requires = "stdio")]
    command: Vec<String>,
    /// A variable for the command; a bare NAME takes this shell's value; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]", requires = "stdio", help_heading = "Beyond the catalog")]
    env: Vec<String>,
    /// A header for every request; may be repeated
    #[arg(long, value_name = "NAME: VALUE", conflicts_with = "stdio", help_heading = "Beyond the catalog")]
    header: Vec<String>,
    /// The header that carries the token, in place of `Authorization: Bearer`
    #[arg(long, value_name = "NAME", conflicts_with = "stdio", help_heading = "Beyond the catalog")]
    token_header: Option<String>,
    /// Another address than the document's or the catalog's
    #[arg(long, value_name = "URL", help_heading = "Beyond the catalog")]
    base_url: Option<String>,
    /// What lists say of it
    #[arg(long, help_heading = "Beyond the catalog")]
    description: Option<String>,
    /// How long a call may take [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = seconds, help_heading = "Beyond the catalog")]
    call_timeout: Option<Duration>,
    /// How long its server stays up unused [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = seconds, help_heading = "Beyond the catalog")]
    idle_timeout: Option<Duration>,
    /// A client that you registered, or the URL of a client metadata document [default: roost registers itself]
    #[arg(long, value_name = "ID", help_heading = "OAuth")]
    client_id: Option<String>,
    /// That client's secret; `-` reads it from stdin
    #[arg(long, value_name = "SECRET", requires = "client_id", group = "proof", help_heading = "OAuth")]
    client_secret: Option<String>,
    /// That client's private key (PEM; P-256 or RSA), to sign its logins with in place of a secret
    #[arg(long, value_name = "FILE", requires_all = ["client_id", "client_credentials"], group = "proof", help_heading = "OAuth")]
    client_key: Option<std::path::PathBuf>,
    /// Log in as that client itself, with no browser
    #[arg(long, requires = "proof", help_heading = "OAuth")]
    client_credentials: bool,
    /// A scope to ask for; may be repeated [default: those that the server names]
    #[arg(long, help_heading = "OAuth")]
    scope: Vec<String>,
}

impl Token {
    fn read(self) -> Result<Option<String>> {
        if self.token_stdin { caller::read_secret("Token").map(Some) } else { Ok(self.token) }
    }
}

/// Whether a terminal can be asked for `what`, and that is what the daemon lacks.
pub(super) fn can_supply(out: Output, status: &Status, what: &str) -> bool {
    out.is_human()
        && caller::is_attended()
        && status.metadata().get(header::LACKING).is_some_and(|lacking| lacking == what)
}

pub async fn run(out: Output, command: Command) -> Result {
    let (daemon, instance) = (Daemon::connect().await?, Settings::instance()?);
    let reference = |id: &str| IntegrationRef { instance: Some(instance.clone()), id: id.to_owned() };
    match command {
        Command::List { installed, available } => {
            let mut all = daemon.integrations().list(instance.clone()).await?.into_inner().integrations;
            all.retain(|integration| if integration.installed { !available } else { !installed });
            let row = |integration: &Integration| {
                let state = match (integration.installed, integration.connected, &integration.problem) {
                    (false, ..) => "",
                    (_, false, _) => "needs login",
                    (_, _, Some(_)) => "failing",
                    _ => "connected",
                };
                [
                    integration.id.clone(),
                    state.into(),
                    integration.auth_methods.join(", "),
                    output::clipped(&integration.description, 70),
                ]
            };
            out.list(
                &all,
                ["ID", "STATE", "AUTH", "DESCRIPTION"],
                row,
                "None. Install one with `roost integrations add`.",
            )?;
            all.iter().filter_map(|integration| integration.problem.as_ref()).for_each(output::warn);
            Ok(())
        }
        Command::Add(args) => {
            let (login, mut request) =
                (args.login, AddRequest { instance: Some(instance.clone()), ..args.into_request()? });
            let installed = loop {
                match daemon.integrations().add(request.clone()).await {
                    Err(status) if can_supply(out, &status, header::NO_OWNER) => {
                        owner::set(&daemon, &Default::default()).await?
                    }
                    Err(status) if can_supply(out, &status, header::NEEDS_TOKEN) => {
                        request.token = Some(caller::ask_secret(&format!("Token for {}", request.id))?)
                    }
                    added => break added?.into_inner(),
                }
            };
            login.finish(out, &daemon, reference(&request.id), installed).await
        }
        Command::Reauth { integration, token, login } => {
            let mut request = ReauthRequest { integration: Some(reference(&integration)), token: token.read()? };
            let installed = loop {
                match daemon.integrations().reauth(request.clone()).await {
                    Err(status) if can_supply(out, &status, header::NEEDS_TOKEN) => {
                        request.token = Some(caller::ask_secret(&format!("Token for {integration}"))?)
                    }
                    started => break started?.into_inner(),
                }
            };
            login.finish(out, &daemon, reference(&integration), installed).await
        }
        Command::Remove { integration } => {
            daemon.integrations().remove(reference(&integration)).await?;
            out.result(&json!({"integration_id": integration, "removed": true}), || format!("Removed {integration}"))
        }
        Command::Import(args) => import::run(out, &daemon, instance, args).await,
    }
}

impl Add {
    fn into_request(self) -> Result<AddRequest> {
        let variable = |given: &String| {
            let value = given
                .split_once('=')
                .map(|(name, value)| (name.into(), value.into()))
                .or_else(|| Some((given.clone(), caller::variable(given)?)));
            value.ok_or_else(|| Error::new("a bare --env NAME is not set in this shell; write NAME=VALUE"))
        };
        let header = |given: &String| {
            let pair = given.split_once(':').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
            pair.ok_or_else(|| Error::new("write a header as 'Name: value'"))
        };
        let origin = match (self.mcp, self.openapi) {
            (Some(url), _) => Some(Origin::McpUrl(url)),
            (_, Some(url)) if url.starts_with("http://") || url.starts_with("https://") => Some(Origin::Openapi(url)),
            (_, Some(path)) => Some(Origin::Openapi(files::read_text(Path::new(&path))? + "\n")),
            _ if self.stdio => Some(Origin::Command(roost_proto::Command {
                words: self.command,
                env: self.env.iter().map(variable).collect::<Result<_>>()?,
            })),
            _ => None,
        };
        let secret = |secret: String| {
            if secret == "-" { caller::read_client_secret() } else { Ok(secret) }
        };
        Ok(AddRequest {
            id: self.integration,
            caller: Some(caller::caller()?),
            origin,
            base_url: self.base_url,
            auth_method: self.auth.or(self.token_header.as_ref().map(|_| "token".into())),
            token: self.token.read()?,
            token_header: self.token_header,
            headers: self.header.iter().map(header).collect::<Result<_>>()?,
            client_id: self.client_id,
            client_secret: self.client_secret.map(secret).transpose()?,
            client_key: self.client_key.as_deref().map(crate::files::read_text).transpose()?,
            scopes: self.scope,
            client_credentials: self.client_credentials,
            description: self.description,
            call_timeout: self.call_timeout.map(Into::into),
            idle_timeout: self.idle_timeout.map(Into::into),
            ..Default::default()
        })
    }
}
