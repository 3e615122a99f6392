//! The `roost` command: it parses arguments, makes RPCs and prints the answers.
//!
//! Invariants: it opens no store and makes no network request. Results go to stdout and all else to stderr, and only
//! `main` prints an error or picks the exit code.

mod caller;
mod chat;
mod commands;
mod daemon;
mod error;
mod files;
mod gateway;
mod grammar;
mod hub;
mod manual;
mod output;
mod service;
mod settings;
mod upgrade;

use std::process::ExitCode;

use crate::{
    commands::{
        agent, aliases, automations, caps, completions, connections, corpus, daemon as daemon_commands, data, dev,
        doctor, env, eval, logs, model, mounts, retention, run, sessions, stores, traces, usage,
    },
    error::{Error, Result},
    grammar::{Cli, Command},
    output::Output,
    settings::Settings,
};

pub fn main() -> ExitCode {
    completions::answer_shell();
    let cli = match Cli::from_args() {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return ExitCode::from(u8::from(usage.use_stderr()));
        }
    };
    let outcome =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(|runtime| {
            let outcome = runtime.block_on(run(cli));
            runtime.shutdown_background();
            outcome
        });
    outcome.map_or_else(|error| error.report(), |()| ExitCode::SUCCESS)
}

async fn run(cli: Cli) -> Result {
    let asked = cli.output();
    let out = asked.map_or_else(|| Settings::default_format().map(Output), Ok)?;
    match cli.command {
        // Scripts that were written for AgentPort match these commands' errors from the start of the line.
        Command::Auth(command) => gateway::auth::run(out, command).await.map_err(Error::unlabelled),
        Command::Integrations(command) => gateway::integrations::run(out, command).await.map_err(Error::unlabelled),
        Command::Tools(command) => gateway::tools::run(out, command).await.map_err(Error::unlabelled),
        Command::Output { format } => gateway::auth::set_format(asked, format),
        Command::Approvals(command) => gateway::approvals::run(out, command).await,
        Command::Owner(command) => gateway::owner::run(out, command).await,
        Command::Keys(command) => gateway::keys::run(out, command).await,
        Command::Audit(args) => gateway::audit::run(out, args).await,
        Command::Mcp(args) => gateway::mcp::run(out, args).await,
        Command::Login(args) => hub::login::login(out, args).await,
        Command::Logout(args) => hub::login::logout(out, args).await,
        Command::Whoami(hub) => hub::login::whoami(out, hub).await,
        Command::Status(hub) => hub::login::status(out, hub).await,
        Command::Org(args) => hub::select::org(out, args).await,
        Command::Agent(args) => hub::select::agent(out, args).await,
        Command::Gateway(args) => hub::gateway::run(out, args).await,
        Command::Deploy(args) => hub::deploy::deploy(out, args).await,
        Command::DeployStatus(args) => hub::deploy::status(out, args).await,
        Command::Promote(args) => hub::deploy::promote(out, args).await,
        Command::Rollback(args) => hub::deploy::rollback(out, args).await,
        Command::DeploySettings(args) => hub::deploy_settings::run(out, *args).await,
        Command::Host(args) => hub::host::run(out, args).await,
        Command::Hub(command) => hub::admin::run(out, command).await,
        Command::Aliases(command) => aliases::run(out, command),
        Command::Init(args) => agent::init(out, args),
        Command::Check(args) => agent::check(out, args).await,
        Command::Dev(args) => dev::run(out, *args).await,
        Command::Run(args) => run::run(out, *args).await,
        Command::LitestreamConfig(args) => run::litestream_config(out, args),
        Command::Chat(args) => chat::chat(out, args).await,
        Command::Attach(args) => chat::attach(out, args).await,
        Command::Sessions(command) => sessions::run(out, command).await,
        Command::Stores(args) => stores::run(out, args).await,
        Command::Automations(args) => automations::run(out, args).await,
        Command::Connections(args) => connections::run(out, args).await,
        Command::Corpus(command) => corpus::run(out, command).await,
        Command::Eval(args) => eval::run(out, *args).await,
        Command::Traces(args) => traces::run(out, args).await,
        Command::Usage(args) => usage::run(out, args).await,
        Command::Caps(args) => caps::run(out, args).await,
        Command::Retention(args) => retention::run(out, args).await,
        Command::Ps => mounts::ps(out).await,
        Command::Start(name) => mounts::start(out, name).await,
        Command::Stop(name) => mounts::stop(out, name).await,
        Command::Restart(name) => mounts::restart(out, name).await,
        Command::Rm(args) => mounts::remove(out, args).await,
        Command::Logs(args) => logs::run(out, args).await,
        Command::Env(args) => env::run(out, args).await,
        Command::Model(command) => model::run(out, command).await,
        Command::Daemon(command) => daemon_commands::run(out, command).await,
        Command::Doctor => doctor::run(out).await,
        Command::Backup(args) => data::backup(out, args).await,
        Command::Restore(args) => data::restore(out, args).await,
        Command::Console(args) => daemon_commands::console(out, args).await,
        Command::Service(command) => service::run(out, command).await,
        Command::Upgrade(args) => upgrade::run(out, args).await,
        Command::Manual(args) => manual::run(out, args),
        Command::Completions { shell } => completions::run(shell),
    }
}
