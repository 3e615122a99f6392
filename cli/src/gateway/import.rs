//! `roost integrations import`.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use roost_proto::{AddRequest, Effect, Empty, Installed, Instance, Rule, add_request::Origin};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    clients::{Client, Config, Entry, OWN_NAME},
    owner,
};
use crate::{
    caller,
    daemon::Daemon,
    error::{Error, Result},
    output::{self, Output},
};

#[derive(clap::Args)]
pub struct Args {
    /// Whose settings to read [default: all]
    #[arg(value_name = "CLIENT")]
    clients: Vec<Client>,
    /// Read this file, such as a project's, in the one named client's format
    #[arg(long, value_name = "PATH", requires = "clients")]
    file: Option<PathBuf>,
    /// Only say what would be installed; nothing is started
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Imported {
    client: Client,
    name: String,
    integration_id: String,
    status: Status,
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Installed,
    NeedsLogin,
    WouldInstall,
    Skipped,
    Failed,
}

/// A server's name as an integration's id.
fn id_of(name: &str) -> String {
    let name = name.to_ascii_lowercase().replace("__", "-");
    let words: Vec<_> = name
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .map(|word| word.trim_matches('_'))
        .filter(|word| !word.is_empty())
        .collect();
    format!("{:.40}", words.join("-")).trim_end_matches('_').into()
}

pub async fn run(out: Output, daemon: &Daemon, instance: Instance, Args { clients, file, dry_run }: Args) -> Result {
    if let Some(url) = &instance.url {
        return Err(Error::new(format!("Importing goes into this machine's gateway, but tool calls go to {url}.")));
    }
    if file.is_some() && clients.len() > 1 {
        return Err(Error::new("--file goes with one client."));
    }
    if let Some(missing) = file.as_ref().filter(|file| !file.exists()) {
        return Err(Error::new(format!("{} does not exist", missing.display())));
    }
    if !dry_run && !daemon.owner().status(Empty {}).await?.into_inner().owner_set && caller::is_attended() {
        owner::set(daemon, &Default::default()).await?;
    }
    let installed = daemon.integrations().list(instance).await?.into_inner().integrations;
    let mut taken: Vec<_> =
        installed.into_iter().filter(|integration| integration.installed).map(|integration| integration.id).collect();
    taken.extend(["roost", "store", "agentport"].map(String::from));
    let mut results = Vec::new();
    for &client in if clients.is_empty() { Client::value_variants() } else { &clients } {
        let servers = file.clone().map_or_else(|| client.path(), Ok).and_then(|path| {
            let config = Config::open(client, &path)?;
            for name in config.project_servers()? {
                output::warn(format_args!(
                    "{name} belongs to one project, and is not imported; add it with `roost integrations add`"
                ));
            }
            config.servers()
        });
        let servers = servers.unwrap_or_else(|why| {
            results.push(Imported {
                client,
                name: String::new(),
                integration_id: String::new(),
                status: Status::Failed,
                detail: why.to_string(),
            });
            Default::default()
        });
        for (name, entry) in servers.into_iter().filter(|(name, _)| name != OWN_NAME) {
            let stem = id_of(&name);
            let same = same_servers(daemon, client, &entry)
                .await?
                .into_iter()
                .map(|server| server.integration_id)
                .find(|id| id.starts_with(&stem));
            let mut ids = (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem:.36}-{number}") });
            let id = same.clone().or_else(|| ids.find(|id| !taken.contains(id))).unwrap_or_default();
            let (status, detail) = match same {
                Some(_) => (Status::Skipped, "it is installed already".into()),
                None => import(daemon, client, &id, entry, dry_run)
                    .await
                    .unwrap_or_else(|why| (Status::Failed, why.to_string())),
            };
            taken.extend((!matches!(status, Status::Failed | Status::Skipped)).then(|| id.clone()));
            results.push(Imported { client, name, integration_id: id, status, detail });
        }
    }
    let row = |one: &Imported| {
        [
            output::name_of(one.client),
            one.integration_id.clone(),
            output::name_of(one.status).replace('_', " "),
            one.detail.clone(),
        ]
    };
    out.list(&results, ["FROM", "ID", "STATUS", "DETAIL"], row, "No MCP servers were found.")?;
    if results.iter().any(|one| one.status == Status::Failed) { Err(Error::Reported) } else { Ok(()) }
}

/// The integrations that are the server of a client's entry.
pub(super) async fn same_servers(daemon: &Daemon, client: Client, entry: &Value) -> Result<Vec<Installed>> {
    let Some((request, _)) = Entry::deserialize(entry).ok().and_then(|entry| entry.into_request(client).ok()) else {
        return Ok(Vec::new());
    };
    Ok(daemon.integrations().same(request).await?.into_inner().servers)
}

async fn import(daemon: &Daemon, client: Client, id: &str, entry: Value, dry_run: bool) -> Result<(Status, String)> {
    let entry: Entry =
        serde_json::from_value(entry).map_err(|_| Error::new("its entry has a field of the wrong type"))?;
    if entry.is_off() {
        return Ok((Status::Skipped, "it is turned off".into()));
    }
    let blocked = entry.disabled_tools.clone();
    let (request, cwd) = entry.into_request(client).map_err(Error::new)?;
    if dry_run {
        // Arguments and paths may hold secrets.
        return Ok((
            Status::WouldInstall,
            match request.origin {
                Some(Origin::Command(command)) => format!("runs {}", command.words.first().map_or("", String::as_str)),
                _ => "a remote server".into(),
            },
        ));
    }
    let mut caller = caller::caller()?;
    caller.cwd = Path::new(&caller.cwd).join(cwd.unwrap_or_default()).to_string_lossy().into();
    let installed = daemon
        .integrations()
        .add(AddRequest { id: id.into(), caller: Some(caller), import: true, ..request })
        .await?
        .into_inner();
    for tool in blocked {
        let rule = Rule { integration: id.into(), tool: tool.clone(), effect: Effect::Deny.into(), ..Rule::default() };
        if let Err(refusal) = daemon.tools().add_rule(rule).await {
            output::warn(format_args!("{tool} of {id} is not blocked, and will ask: {}", refusal.message()));
        }
    }
    Ok(match installed.connected {
        true => (Status::Installed, output::count(installed.tools(), "tool")),
        false => (Status::NeedsLogin, format!("run `roost integrations reauth {id}`")),
    })
}
