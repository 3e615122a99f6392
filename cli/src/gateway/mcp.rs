//! `roost mcp`: the gateway as a server on stdin and stdout, and registering that with a client.

use std::{collections::HashMap, env, path::PathBuf};

use futures_util::{
    StreamExt,
    future::{AbortHandle, Abortable},
    stream::FuturesUnordered,
};
use roost_proto::{Home, Json, McpRequest};
use serde_json::{Value, json};

use super::{
    clients::{Client, Config, Entry, OWN_NAME},
    import::same_servers,
};
use crate::{
    caller,
    daemon::Daemon,
    error::{Context, Error, Result},
    output::{self, Output},
    settings::Settings,
};

const SKILL: &str = include_str!("../../../skills/roost/SKILL.md");

#[derive(clap::Args)]
pub struct Args {
    /// List these integrations' tools directly, in place of the few tools that find and call any
    #[arg(long, global = true, value_name = "ID,…", value_delimiter = ',')]
    integrations: Vec<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Register roost in a client's settings, keeping a backup of them
    Install {
        #[command(flatten)]
        which: WhichClient,
        /// Without asking, remove the client's own entries for servers that are installed in roost
        #[arg(long)]
        remove_bypasses: bool,
    },
    /// Take roost out of a client's settings
    Uninstall(WhichClient),
    /// Print the SKILL.md that teaches an agent with a shell to use `roost tools`
    Skill,
}

#[derive(clap::Args)]
struct WhichClient {
    client: Client,
    /// Edit this file, such as a project's [default: the user's settings]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
}

impl WhichClient {
    fn open(&self) -> Result<Config> {
        Config::open(
            self.client,
            &self.file.as_ref().map_or_else(|| self.client.path(), |file| Ok(std::path::absolute(file)?))?,
        )
    }
}

pub async fn run(out: Output, Args { integrations, command }: Args) -> Result {
    match command {
        None => serve(integrations).await,
        Some(Command::Install { which, remove_bypasses }) => install(out, which, integrations, remove_bypasses).await,
        Some(_) if !integrations.is_empty() => {
            Err(Error::new("--integrations goes with `roost mcp` and `roost mcp install`"))
        }
        Some(Command::Skill) => output::Stream::Out.write(SKILL),
        Some(Command::Uninstall(which)) => {
            let mut config = which.open()?;
            config.set(OWN_NAME, None)?;
            let backup = config.save()?;
            let said = format!(
                "roost {} {}",
                if backup.is_some() { "is removed from" } else { "was not in" },
                config.path.display()
            );
            out.result(&json!({"file": config.path, "removed": backup.is_some(), "backup": backup}), || said)
        }
    }
}

/// Each request is an RPC of its own, so the client carries on across restarts of the daemon.
async fn serve(integrations: Vec<String>) -> Result {
    let template = McpRequest { instance: Some(Settings::instance()?), message: None, integrations };
    let (mut lines, mut running, mut cancels) =
        (caller::stdin_lines(), FuturesUnordered::new(), HashMap::<String, AbortHandle>::new());
    let failure = |id: &Value, code: i32, message: String| {
        json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}).to_string()
    };
    // The calls under way are answered even if stdin fails.
    let mut outcome: Result = Ok(());
    loop {
        let line = tokio::select! {
            Some(line) = lines.recv() => match line {
                Ok(line) => line,
                Err(why) => {
                    outcome = Err(why);
                    continue;
                }
            },
            Some(ended) = running.next() => {
                if let Ok((id, answer)) = ended {
                    cancels.remove(&Value::to_string(&id));
                    output::line(&Result::<String>::unwrap_or_else(answer, |why| failure(&id, -32603, why.to_string())))?;
                }
                continue;
            }
            else => return outcome,
        };
        match serde_json::from_str::<Value>(&line) {
            Err(_) if line.trim().is_empty() => {}
            Err(why) => output::line(&failure(&Value::Null, -32700, why.to_string()))?,
            Ok(message) if !message.is_object() => {
                output::line(&failure(&Value::Null, -32600, "a message must be one object".into()))?
            }
            Ok(message) if message["method"] == "notifications/cancelled" => {
                _ = cancels.remove(&message["params"]["requestId"].to_string()).map(|call| call.abort())
            }
            Ok(message) if message["id"].is_null() || message["method"].is_null() => {}
            Ok(mut message) => {
                let (id, request) =
                    (message["id"].take(), McpRequest { message: Some(Json { text: line }), ..template.clone() });
                let (cancel, registration) = AbortHandle::new_pair();
                cancels.insert(id.to_string(), cancel);
                let answer = async { Ok(Daemon::connect().await?.tools().mcp(request).await?.into_inner().text) };
                running.push(Abortable::new(async { (id, answer.await) }, registration));
            }
        }
    }
}

async fn install(out: Output, which: WhichClient, integrations: Vec<String>, remove_bypasses: bool) -> Result {
    let mut config = which.open()?;
    let program = env::current_exe().and_then(|path| path.canonicalize()).cannot("find the roost program")?;
    let mut words = vec![program.to_string_lossy().into(), "mcp".into()];
    words.extend((!integrations.is_empty()).then(|| format!("--integrations={}", integrations.join(","))));
    // Clients start servers with few variables, and this must find the same daemon.
    let variables: Value =
        Home::from_env()?.variables().into_iter().map(|(name, dir)| (name, dir.to_string_lossy())).collect();
    config.set(OWN_NAME, Some(&which.client.entry(&words, variables)))?;

    let (daemon, mut removed, mut bypassing) = (Daemon::connect().await?, Vec::new(), Vec::new());
    let known = daemon.integrations().list(Settings::instance()?).await?.into_inner().integrations;
    if let Some(id) = integrations.iter().find(|id| !known.iter().any(|known| known.installed && known.id == **id)) {
        return Err(Error::new(format!("{id} is not installed")).hint("see `roost integrations list --installed`"));
    }
    for (name, entry) in config.servers()?.into_iter().filter(|(name, _)| name != OWN_NAME) {
        if same_servers(&daemon, which.client, &entry).await?.iter().any(|server| server.connected) {
            removed.push(name);
        } else if !serde_json::from_value(entry).is_ok_and(|entry: Entry| entry.is_off()) {
            bypassing.push(name);
        }
    }
    for name in config.project_servers()? {
        output::warn(format_args!("{name} belongs to one project, where it still bypasses roost"));
    }
    let question = format!(
        "These are in roost too, and would bypass its approvals: {}. Remove them? [Y/n]",
        output::clipped(&removed.join(", "), 500)
    );
    let import = if bypassing.is_empty() {
        String::new()
    } else {
        format!("`roost integrations import {}`, then ", output::name_of(which.client))
    };
    if !(removed.is_empty()
        || remove_bypasses
        || caller::is_attended() && !caller::ask(&question)?.starts_with(['n', 'N']))
    {
        bypassing.append(&mut removed);
    }
    removed.iter().try_for_each(|name| config.set(name, None))?;
    let backup = config.save()?;
    if !bypassing.is_empty() {
        let names = bypassing.join(", ");
        output::warn(format_args!("these still bypass roost: {names}; run {import}this with --remove-bypasses"));
    }
    out.result(&json!({"file": config.path, "backup": backup, "removed": removed, "bypassing": bypassing}), || {
        output::fields([
            ("Registered in", Some(config.path.display().to_string())),
            ("Backup", backup.as_ref().map(|path| path.display().to_string())),
            ("Removed", Some(removed.join(", ")).filter(|names| !names.is_empty())),
        ])
    })
}
