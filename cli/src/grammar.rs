//! The commands, and the first page of help.

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    chat,
    commands::{agent, daemon, dev, env, logs, model, mounts, sessions, stores},
    output::{Format, Output},
    service,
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
  Agents      init, check, dev, model
  Talking     chat, attach, sessions, stores
  Mounts      ps, start, stop, restart, rm, logs, env
  The daemon  daemon, console, service, completions

Options:
{options}

`roost COMMAND --help` explains a command.
";

/// Keeps AI agents and their sessions alive across terminals
#[derive(Parser)]
#[command(name = "roost", version, arg_required_else_help = true)]
pub struct Cli {
    /// How to print results
    #[arg(
        short,
        long,
        global = true,
        value_name = "FORMAT",
        hide_default_value = true,
        default_value = "human",
        display_order = 100
    )]
    output: Format,
    /// Short for `-o json`
    #[arg(long, global = true, display_order = 101)]
    json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a starter agent
    Init(agent::Dir),
    /// Load and validate an agent directory, without mounting it
    Check(agent::Dir),
    /// Mount an agent directory: serve its API and chat page, and reload it on every save
    Dev(Box<dev::Args>),
    /// Choose the model for mounts that name none
    #[command(subcommand)]
    Model(model::Command),
    /// Send a message and print the answer, or open a prompt
    Chat(chat::ChatArgs),
    /// Replay a session, follow it, and type into it
    Attach(chat::AttachArgs),
    /// List, read, fork and delete conversations
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// Read the rows of an agent's stores
    Stores(stores::Args),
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
    #[command(subcommand)]
    Daemon(daemon::Command),
    /// Open the console in a browser
    Console {
        /// Only print its URL
        #[arg(long)]
        no_open: bool,
    },
    /// Have systemd or launchd run the daemon
    #[command(subcommand)]
    Service(service::Command),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub fn from_args() -> Result<Self, clap::Error> {
        Self::from_arg_matches_mut(&mut Self::command().help_template(HELP).try_get_matches()?)
    }

    pub fn output(&self) -> Output {
        Output(if self.json { Format::Json } else { self.output })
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
