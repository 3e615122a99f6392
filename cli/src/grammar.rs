//! The commands, and the first page of help.

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};

use crate::{
    chat,
    commands::{
        agent, aliases, automations, caps, connections, corpus, daemon, data, dev, env, eval, logs, model, mounts,
        retention, run, sessions, stores, traces, usage,
    },
    gateway, hub, manual,
    output::{Format, Output},
    service, upgrade,
};

const HELP: &str = "\
{about}

{usage-heading} {usage}

Start here:
  roost init my-agent      write a starter agent
  roost dev my-agent -d    serve it, and reload it on every save
  roost chat               talk to it
  roost attach             pick the session up in another terminal

Commands:
  Agents      init, check, dev, model, connections, corpus
  Runners     run, litestream-config
  Talking     chat, attach, sessions, stores, automations
  Insight     eval, traces, usage, caps, retention
  Mounts      ps, start, stop, restart, rm, logs, env
  Tools       integrations, tools, mcp, auth
  Your say    approvals, owner, keys, audit
  Hubs        login, logout, whoami, status, org, agent, gateway, hub
  Deploying   deploy, deploy-status, promote, rollback, deploy-settings, host
  The daemon  daemon, console, service, doctor, backup, restore, upgrade
  Your shell  output, aliases, completions, manual

Options:
{options}

`roost COMMAND --help` explains a command.
";

/// Keeps AI agents and their sessions alive across terminals
#[derive(Parser)]
#[command(name = "roost", version, arg_required_else_help = true)]
pub struct Cli {
    /// How to print results
    #[arg(short, long, global = true, value_name = "FORMAT", display_order = 100)]
    output: Option<Format>,
    /// Short for `-o json`
    #[arg(long, global = true, display_order = 101)]
    json: bool,
    /// Scripts that were written for Evident give these two in front of the command.
    #[arg(long, hide = true)]
    endpoint: Option<String>,
    #[arg(long, hide = true)]
    tunnel: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Write a starter agent
    Init(agent::Dir),
    /// Load and validate an agent directory, without mounting it
    Check(agent::Dir),
    /// Mount an agent directory: serve its API and chat page, and reload it on every save
    Dev(Box<dev::Args>),
    /// Keep OpenCode, or any ACP agent, running in this directory
    Run(Box<run::Args>),
    /// Print the Litestream config that replicates OpenCode's sessions
    LitestreamConfig(run::ConfigArgs),
    /// Choose the model for mounts that name none
    Model(Group<model::Command>),
    /// Send a message and print the answer, or open a prompt
    Chat(chat::ChatArgs),
    /// Replay a session, follow it, and type into it
    Attach(chat::AttachArgs),
    /// List, read, fork and delete conversations
    Sessions(Group<sessions::Command>),
    /// Read the rows of an agent's stores
    Stores(stores::Args),
    /// List an agent's unattended runs, or start one
    Automations(automations::Args),
    /// Declare an agent's outside services, and log in to them
    Connections(connections::Args),
    /// Index an agent's reference knowledge
    Corpus(Group<corpus::Command>),
    /// Run an agent's evals on data that is thrown away; exits 1 if any fails, or none runs
    Eval(Box<eval::Args>),
    /// List the latest turns, or draw one as a tree of its calls
    Traces(traces::Args),
    /// Show the tokens that models have used, and their cost
    Usage(usage::Args),
    /// Limit what agents may spend
    Caps(caps::Args),
    /// Choose how long sessions, traces and audit rows are kept
    Retention(retention::Args),
    /// List the mounts and their health
    Ps,
    /// Start a stopped mount
    Start(mounts::Name),
    /// Stop a mount once its running turns have ended; its data stays
    Stop(mounts::Name),
    /// Stop a mount and start it again
    Restart(mounts::Name),
    /// Delete a mount with its sessions, stores and variables; its directory stays
    Rm(mounts::Remove),
    /// Show a mount's log, or the daemon's
    Logs(logs::Args),
    /// List and change a mount's saved variables
    Env(env::Args),
    /// Start, stop and ask after the daemon
    Daemon(Group<daemon::Command>),
    /// Check the store, the disk, the backups and what is running; exits 1 if something is wrong
    Doctor,
    /// Copy all of roost's data to a file, while the daemon works
    Backup(data::BackupArgs),
    /// Check a backup, and put it in the place of all of roost's data
    Restore(data::RestoreArgs),
    /// Open the console in a browser
    Console(daemon::Console),
    /// Install and remove the servers and APIs that tools come from
    Integrations(Group<gateway::integrations::Command>),
    /// Find and call tools, and say which may run without asking
    Tools(Group<gateway::tools::Command>),
    /// Serve the tools over MCP on stdin and stdout, or register that with a client
    Mcp(gateway::mcp::Args),
    /// Choose which gateway the tool commands reach, and with which key
    Auth(Group<gateway::auth::Command>),
    /// Decide on the calls that wait for you
    Approvals(Group<gateway::approvals::Command>),
    /// Set the passphrase that approves calls
    Owner(Group<gateway::owner::Command>),
    /// Make and revoke the keys of the gateway's MCP and REST doors
    Keys(Group<gateway::keys::Command>),
    /// Show the latest tool calls and decisions
    Audit(gateway::audit::Args),
    /// Log in to a hub
    Login(hub::login::LoginArgs),
    /// Forget a hub's login
    Logout(hub::login::LogoutArgs),
    /// Show who is logged in to a hub
    Whoami(hub::Address),
    /// Check the credentials that `run` would use; exits 1 if they are missing or rejected, and 75 if the hub is down
    Status(hub::Address),
    /// Choose the active organisation
    Org(hub::select::Args),
    /// Choose or make the active agent at a hub
    Agent(hub::select::AgentArgs),
    /// Show the key and the addresses of the hub's model gateway
    Gateway(hub::gateway::Args),
    /// Build the active agent's Git source at the hub, and serve it
    Deploy(hub::deploy::DeployArgs),
    /// Show a deployment and its log, or list them; exits 1 if it has failed
    DeployStatus(hub::deploy::StatusArgs),
    /// Serve one environment's active deployment in another
    Promote(hub::deploy::PromoteArgs),
    /// Serve an earlier deployment
    Rollback(hub::deploy::RollbackArgs),
    /// Show or change an agent's source, and its environments' variables and hosts
    DeploySettings(Box<hub::deploy_settings::Args>),
    /// Offer this machine to a hub, to build and serve its deployments
    Host(hub::host::Args),
    /// Run a hub in this daemon, and look after its users and runners
    Hub(Group<hub::admin::Command>),
    /// Choose the format that commands print in by default
    Output { format: Format },
    /// Let scripts call roost by the names of the tools that it replaces
    Aliases(Group<aliases::Command>),
    /// Have systemd or launchd run the daemon
    Service(Group<service::Command>),
    /// Install a newer release, and restart the daemon on it
    Upgrade(upgrade::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the reference of all commands, as Markdown
    Manual(manual::Args),
}

// clap puts off building a command's arguments until it is named, but not the members of a plain group.
#[derive(Args)]
pub struct Group<Member: Subcommand> {
    #[command(subcommand)]
    pub member: Member,
}

impl Cli {
    pub fn grammar() -> clap::Command {
        Self::command().help_template(HELP)
    }

    pub fn from_args() -> Result<Self, clap::Error> {
        // Adding the examples builds every command, which only a page of help is worth.
        let mut matches = Self::grammar().try_get_matches().or_else(|usage| match usage.kind() {
            ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                manual::with_examples(Self::grammar()).try_get_matches()
            }
            _ => Err(usage),
        })?;
        let mut cli = Self::from_arg_matches_mut(&mut matches)?;
        let outer = hub::Address { which: hub::WhichHub { endpoint: cli.endpoint.take() }, tunnel: cli.tunnel.take() };
        match &mut cli.command {
            _ if outer.which.endpoint.is_none() && outer.tunnel.is_none() => {}
            Command::Login(args) => args.hub.inherit(outer),
            Command::Logout(args) => args.hub.inherit(outer),
            Command::Whoami(hub) | Command::Status(hub) => hub.inherit(outer),
            Command::Org(args) | Command::Agent(hub::select::AgentArgs { choice: args, .. }) => args.hub.inherit(outer),
            Command::Gateway(args) => args.hub.inherit(outer),
            Command::Run(args) => args.hub.address.inherit(outer),
            _ => {
                let why =
                    "--endpoint and --tunnel go in front of login, logout, whoami, status, org, agent, gateway or run";
                return Err(Self::command().error(ErrorKind::ArgumentConflict, why));
            }
        }
        Ok(cli)
    }

    /// The format that was asked for, if one was.
    pub fn output(&self) -> Option<Output> {
        self.json.then_some(Format::Json).or(self.output).map(Output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_page_of_help_names_every_command() {
        Cli::command().debug_assert();
        let groups = HELP.split("Commands:").nth(1).and_then(|rest| rest.split("\n\n").next()).unwrap();
        for command in Cli::command().get_subcommands() {
            assert!(groups.split([' ', ',', '\n']).any(|word| word == command.get_name()), "{command} is missing");
        }
    }
}
