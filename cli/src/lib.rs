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

use std::{future::ready, process::ExitCode};

use futures_util::{FutureExt, TryFutureExt, future::LocalBoxFuture};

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
            let outcome = runtime.block_on(async { start(cli)?.await });
            runtime.shutdown_background();
            outcome
        });
    outcome.map_or_else(|error| error.report(), |()| ExitCode::SUCCESS)
}

/// Each is boxed by itself, or every command would touch as much stack as the largest needs.
fn start(cli: Cli) -> Result<LocalBoxFuture<'static, Result>> {
    let asked = cli.output();
    let out = asked.map_or_else(|| Settings::default_format().map(Output), Ok)?;
    Ok(match cli.command {
        // Scripts that were written for AgentPort match these commands' errors from the start of the line.
        Command::Auth(group) => gateway::auth::run(out, group.member).map_err(Error::unlabelled).boxed_local(),
        Command::Integrations(group) => {
            gateway::integrations::run(out, group.member).map_err(Error::unlabelled).boxed_local()
        }
        Command::Tools(group) => gateway::tools::run(out, group.member).map_err(Error::unlabelled).boxed_local(),
        Command::Output { format } => ready(gateway::auth::set_format(asked, format)).boxed_local(),
        Command::Approvals(group) => gateway::approvals::run(out, group.member).boxed_local(),
        Command::Owner(group) => gateway::owner::run(out, group.member).boxed_local(),
        Command::Keys(group) => gateway::keys::run(out, group.member).boxed_local(),
        Command::Audit(args) => gateway::audit::run(out, args).boxed_local(),
        Command::Mcp(args) => gateway::mcp::run(out, args).boxed_local(),
        Command::Login(args) => hub::login::login(out, args).boxed_local(),
        Command::Logout(args) => hub::login::logout(out, args).boxed_local(),
        Command::Whoami(hub) => hub::login::whoami(out, hub).boxed_local(),
        Command::Status(hub) => hub::login::status(out, hub).boxed_local(),
        Command::Org(args) => hub::select::org(out, args).boxed_local(),
        Command::Agent(args) => hub::select::agent(out, args).boxed_local(),
        Command::Gateway(args) => hub::gateway::run(out, args).boxed_local(),
        Command::Deploy(args) => hub::deploy::deploy(out, args).boxed_local(),
        Command::DeployStatus(args) => hub::deploy::status(out, args).boxed_local(),
        Command::Promote(args) => hub::deploy::promote(out, args).boxed_local(),
        Command::Rollback(args) => hub::deploy::rollback(out, args).boxed_local(),
        Command::DeploySettings(args) => hub::deploy_settings::run(out, *args).boxed_local(),
        Command::Host(args) => hub::host::run(out, args).boxed_local(),
        Command::Hub(group) => hub::admin::run(out, group.member).boxed_local(),
        Command::Aliases(group) => ready(aliases::run(out, group.member)).boxed_local(),
        Command::Init(args) => ready(agent::init(out, args)).boxed_local(),
        Command::Check(args) => agent::check(out, args).boxed_local(),
        Command::Dev(args) => dev::run(out, *args).boxed_local(),
        Command::Run(args) => run::run(out, *args).boxed_local(),
        Command::LitestreamConfig(args) => ready(run::litestream_config(out, args)).boxed_local(),
        Command::Chat(args) => chat::chat(out, args).boxed_local(),
        Command::Attach(args) => chat::attach(out, args).boxed_local(),
        Command::Sessions(group) => sessions::run(out, group.member).boxed_local(),
        Command::Stores(args) => stores::run(out, args).boxed_local(),
        Command::Automations(args) => automations::run(out, args).boxed_local(),
        Command::Connections(args) => connections::run(out, args).boxed_local(),
        Command::Corpus(group) => corpus::run(out, group.member).boxed_local(),
        Command::Eval(args) => eval::run(out, *args).boxed_local(),
        Command::Traces(args) => traces::run(out, args).boxed_local(),
        Command::Usage(args) => usage::run(out, args).boxed_local(),
        Command::Caps(args) => caps::run(out, args).boxed_local(),
        Command::Retention(args) => retention::run(out, args).boxed_local(),
        Command::Ps => mounts::ps(out).boxed_local(),
        Command::Start(name) => mounts::start(out, name).boxed_local(),
        Command::Stop(name) => mounts::stop(out, name).boxed_local(),
        Command::Restart(name) => mounts::restart(out, name).boxed_local(),
        Command::Rm(args) => mounts::remove(out, args).boxed_local(),
        Command::Logs(args) => logs::run(out, args).boxed_local(),
        Command::Env(args) => env::run(out, args).boxed_local(),
        Command::Model(group) => model::run(out, group.member).boxed_local(),
        Command::Daemon(group) => daemon_commands::run(out, group.member).boxed_local(),
        Command::Doctor => doctor::run(out).boxed_local(),
        Command::Backup(args) => data::backup(out, args).boxed_local(),
        Command::Restore(args) => data::restore(out, args).boxed_local(),
        Command::Console(args) => daemon_commands::console(out, args).boxed_local(),
        Command::Service(group) => service::run(out, group.member).boxed_local(),
        Command::Upgrade(args) => upgrade::run(out, args).boxed_local(),
        Command::Manual(args) => ready(manual::run(out, args)).boxed_local(),
        Command::Completions { shell } => ready(completions::run(shell)).boxed_local(),
    })
}
