//! `roost connections`.

mod declare;

use std::{path::PathBuf, time::Duration};

use roost_proto::{
    AgentDir, Callback, ConfigureRequest, ConnectRequest, ConnectionRef, HubAgentRef, Json, configure_request::With,
};
use serde::Serialize;
use serde_json::json;

use crate::{
    caller,
    daemon::Daemon,
    error::{Error, Result},
    files,
    gateway::login::{invite, take_pastes},
    hub::WhichHub,
    output::Output,
};

/// How long a browser has to come back.
const LOGIN_TIME: Duration = Duration::from_secs(900);

#[derive(clap::Args)]
#[command(mut_arg("endpoint", |flag| flag.global(true).conflicts_with("local")))]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The agent directory
    #[arg(long, global = true, value_name = "DIR", default_value = ".")]
    path: String,
    /// Keep logins on this machine, as is the default unless you are logged in to a hub; with `remove`, delete its bindings too
    #[arg(long, global = true)]
    local: bool,
    /// The agent at the hub whose bindings are meant [default: the active one]
    #[arg(long, global = true, value_name = "ID", conflicts_with = "local")]
    agent: Option<String>,
    #[command(flatten)]
    hub: WhichHub,
}

#[derive(clap::Args)]
struct Name {
    /// The connection's directory name
    name: String,
    /// The scope whose login is meant [default: the one that requests without a scope get]
    #[arg(long)]
    scope: Option<String>,
    /// The login that serves every scope without one of its own
    #[arg(long, conflicts_with = "scope")]
    all_scopes: bool,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Action {
    /// Declare a connection: write its spec.json and policy.json
    Add(declare::Args),
    /// Delete a connection's directory
    Remove {
        /// The connection's directory name
        name: String,
    },
    /// List the OAuth bindings and accounts
    List,
    /// Give a connection an OAuth application, or bind it to an account
    #[command(group = clap::ArgGroup::new("with").required(true))]
    Configure {
        #[command(flatten)]
        which: Name,
        /// JSON with clientId, authorizeUrl, tokenUrl and scopes, and no secret
        #[arg(long, value_name = "FILE", group = "with")]
        config: Option<PathBuf>,
        /// An account that is logged in already
        #[arg(long, value_name = "ID", group = "with")]
        grant: Option<String>,
        /// An application that a hub manages
        #[arg(long, value_name = "ID", group = "with")]
        managed: Option<String>,
        /// Read the client secret from stdin
        #[arg(long, requires = "config", conflicts_with_all = ["grant", "managed"])]
        secret_stdin: bool,
    },
    /// Log in through a browser
    Connect {
        #[command(flatten)]
        which: Name,
        /// For a login on this machine, the browser comes back to http://127.0.0.1:PORT/callback [default: 8788]
        #[arg(long, value_name = "PORT")]
        callback_port: Option<u16>,
        /// Only print the login's URL
        #[arg(long)]
        no_open: bool,
    },
    /// Say whether a connection is logged in
    Status(Name),
    /// Run a connection's declared test; exits 1 if that fails
    Test(Name),
    /// Log its account out for every binding that shares it, and have the provider revoke the login
    Disconnect(Name),
}

/// These commands print JSON to people too, indented.
fn print(out: Output, value: &impl Serialize) -> Result {
    out.item(value, || serde_json::to_string_pretty(value).unwrap_or_default())
}

pub async fn run(out: Output, Args { action, path, local, agent, hub }: Args) -> Result {
    if local && matches!(action, Action::Configure { managed: Some(_), .. }) {
        return Err(Error::new("--managed does not go with --local"));
    }
    let cloud = (!local).then(|| HubAgentRef { hub: Some(hub.with(None)), agent });
    let whole = ConnectionRef {
        agent: Some(AgentDir { dir: path.clone(), caller: Some(caller::caller()?) }),
        cloud,
        ..Default::default()
    };
    let of = |Name { name, scope, all_scopes }| ConnectionRef { name, scope, all_scopes, ..whole.clone() };
    let daemon = async || Result::Ok(Daemon::connect().await?.connections());
    match action {
        Action::Add(args) => print(out, &declare::add(path.as_ref(), args)?),
        Action::Remove { name } => {
            let found = declare::find(path.as_ref(), &name)?;
            let which = Name { name: name.clone(), scope: None, all_scopes: false };
            let was_bound = local && daemon().await?.unbind(of(which)).await?.into_inner().existed;
            if found.is_empty() && !was_bound {
                return Err(Error::new(format!("the agent has no connection `{name}`")));
            }
            found.iter().try_for_each(std::fs::remove_dir_all)?;
            print(out, &json!({"connection": name, "removed": found, "binding_removed": was_bound}))
        }
        Action::List => print(out, daemon().await?.list(whole.clone()).await?.get_ref()),
        Action::Configure { which, config, grant, secret_stdin, managed } => {
            let config =
                config.map(|file| files::read_text(&file)).transpose()?.map(|text| With::Config(Json { text }));
            let secret = secret_stdin.then(caller::read_client_secret).transpose()?;
            let request = ConfigureRequest {
                connection: Some(of(which)),
                with: config.or(grant.map(With::Grant)).or(managed.map(With::Managed)),
                secret,
            };
            print(out, daemon().await?.configure(request).await?.get_ref())
        }
        Action::Connect { which, callback_port, no_open } => {
            let (name, daemon) = (which.name.clone(), Daemon::connect().await?);
            let request = ConnectRequest { connection: Some(of(which)), callback_port: callback_port.map(Into::into) };
            let mut steps = daemon.connections().log_in(request).await?.into_inner();
            let begun = steps.message().await?.ok_or(Error::Disconnected)?;
            invite(&name, begun.authorization_url(), no_open, !begun.at_hub)?;
            tokio::select! {
                ended = steps.message() => print(out, &ended?.ok_or(Error::Disconnected)?),
                failed = take_pastes(async |url| daemon.connections().finish_login(Callback { url }).await) => failed,
                () = tokio::time::sleep(LOGIN_TIME) => Err(Error::new(format!("the login to {name} was not finished in time"))),
            }
        }
        Action::Status(which) => print(out, daemon().await?.status(of(which)).await?.get_ref()),
        Action::Test(which) => {
            let tested = daemon().await?.test(of(which)).await?.into_inner();
            print(out, &tested)?;
            if tested.ok { Ok(()) } else { Err(Error::new(tested.detail)) }
        }
        Action::Disconnect(which) => print(out, daemon().await?.disconnect(of(which)).await?.get_ref()),
    }
}
