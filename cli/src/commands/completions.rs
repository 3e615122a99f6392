//! `roost completions`, and the answers that its scripts ask for.

use std::{env, time::Duration};

use clap::{Arg, Command, ValueEnum, ValueHint};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell, env::Shells};
use roost_proto::{
    Empty, Home, ListApprovalsRequest, ListSessionsRequest, ListToolsRequest, ListTracesRequest, StoreScope,
};

use crate::{
    caller,
    daemon::Daemon,
    error::{Error, Result},
    gateway::approvals,
    grammar::Cli,
    manual,
    output::{self, Stream},
    settings::Settings,
};

/// It is set, to the shell's name, when a shell asks.
const VARIABLE: &str = "ROOST_COMPLETE";
const PATIENCE: Duration = Duration::from_secs(1);
const LATEST_TRACES: u32 = 50;

#[derive(Clone, Copy)]
enum Names {
    Mounts,
    Agents,
    Sessions,
    Installed,
    Catalog,
    Tools,
    Approvals,
    Stores,
    Traces,
}

pub fn run(shell: Shell) -> Result {
    let (mut script, name) = (Vec::new(), shell.to_possible_value().map(|value| value.get_name().to_owned()));
    let shells = Shells::builtins();
    let completer = shells.completer(&name.unwrap_or_default()).ok_or_else(|| Error::new("that shell is not known"))?;
    completer.write_registration(VARIABLE, "roost", "roost", "roost", &mut script)?;
    Stream::Out.write(&String::from_utf8_lossy(&script))
}

/// Ends the process if a shell is asking.
pub fn answer_shell() {
    let knowing = |command: Command, path: &str| {
        command.mut_args(|argument| match Names::of(path, &argument) {
            Some(names) => argument.add(ArgValueCandidates::new(move || names.candidates())),
            None if takes_a_path(&argument) => argument.value_hint(ValueHint::AnyPath),
            None => argument,
        })
    };
    CompleteEnv::with_factory(|| with_topics(manual::for_each_below(Cli::grammar(), &knowing)))
        .var(VARIABLE)
        .complete();
}

/// clap lists what may follow `help` before the groups have their members.
fn with_topics(root: Command) -> Command {
    let groups = root.clone();
    root.mut_subcommand("help", |help| {
        help.mut_subcommands(|topic| {
            let members = groups.find_subcommand(topic.get_name()).into_iter().flat_map(Command::get_subcommands);
            topic.subcommands(members.filter(|member| member.get_name() != "help").cloned())
        })
    })
}

fn takes_a_path(argument: &Arg) -> bool {
    argument.get_value_names().unwrap_or_default().iter().any(|name| ["DIR", "FILE", "PATH"].contains(&name.as_str()))
}

/// The value of a flag on the line that is being completed.
fn typed(flag: &str) -> Option<String> {
    let words: Vec<_> = env::args_os().filter_map(|word| word.into_string().ok()).collect();
    let joined = || words.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('='));
    words
        .iter()
        .skip_while(|word| *word != flag)
        .map(String::as_str)
        .filter(|word| *word != "=")
        .nth(1)
        .or_else(joined)
        .map(Into::into)
}

impl Names {
    fn of(path: &str, argument: &Arg) -> Option<Self> {
        let (group, verb) = path.split_once(' ').unwrap_or((path, ""));
        Some(match (group, verb, argument.get_long(), argument.get_id().as_str()) {
            (.., Some("mount"), _) | ("start" | "stop" | "restart" | "rm" | "logs", _, None, _) => Self::Mounts,
            ("chat" | "caps", _, Some("agent"), _) => Self::Agents,
            ("sessions", "search", None, _) => return None,
            (.., Some("session"), _) | ("sessions" | "attach", _, None, _) => Self::Sessions,
            ("integrations", "add", None, "integration") => Self::Catalog,
            (.., Some("integration" | "integrations"), _) | ("integrations", "remove" | "reauth", None, _) => {
                Self::Installed
            }
            (.., Some("tool"), _) => Self::Tools,
            (.., Some("request-id"), _) | ("approvals", _, None, _) => Self::Approvals,
            ("stores", _, None, "store") => Self::Stores,
            ("traces", _, None, _) => Self::Traces,
            _ => return None,
        })
    }

    /// A daemon that is down or slow gives none, and is not started.
    fn candidates(self) -> Vec<CompletionCandidate> {
        let asking =
            async { self.ask(Daemon::if_running(&Home::from_env()?).await?.ok_or(Error::Disconnected)?).await };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok();
        let found = runtime
            .and_then(|runtime| runtime.block_on(async { tokio::time::timeout(PATIENCE, asking).await }).ok()?.ok());
        let candidate = |(name, about): (String, String)| {
            let about = output::harmless(&output::clipped(about.lines().next().unwrap_or_default(), 60)).into_owned();
            CompletionCandidate::new(&*output::harmless(&name)).help(Some(about.into()))
        };
        found.into_iter().flatten().map(candidate).collect()
    }

    /// Each name, with a few words about it.
    async fn ask(self, daemon: Daemon) -> Result<Vec<(String, String)>> {
        let mount = caller::mount_ref(typed("--mount"));
        Ok(match self {
            Self::Mounts => {
                let mounts = daemon.mounts().list(Empty {}).await?.into_inner().mounts;
                mounts.into_iter().map(|mount| (mount.name, mount.dir)).collect()
            }
            Self::Agents => {
                let agents = daemon.mounts().get(mount).await?.into_inner().agents;
                agents.into_iter().map(|id| (id, String::new())).collect()
            }
            Self::Sessions => {
                let request = ListSessionsRequest { mount: Some(mount), ..Default::default() };
                let sessions = daemon.sessions().list(request).await?.into_inner().sessions;
                sessions.into_iter().map(|session| (session.id, session.title)).collect()
            }
            Self::Installed | Self::Catalog => {
                let all = daemon.integrations().list(Settings::instance()?).await?.into_inner().integrations;
                let fitting = all.into_iter().filter(|one| one.installed == matches!(self, Self::Installed));
                fitting.map(|one| (one.id, one.description)).collect()
            }
            Self::Tools => {
                let (instance, integration) = (Some(Settings::instance()?), typed("--integration"));
                let request = ListToolsRequest { instance, integration, ..Default::default() };
                let (mut pages, mut found) = (daemon.tools().list(request).await?.into_inner(), Vec::new());
                while let Some(page) = pages.message().await? {
                    found.extend(page.tools().map(|(name, about, _)| (name.into(), about.into())));
                }
                found
            }
            Self::Approvals => {
                let pending =
                    daemon.approvals().list(ListApprovalsRequest { all: false }).await?.into_inner().approvals;
                pending.iter().map(|one| (one.id.clone(), approvals::subject(one))).collect()
            }
            Self::Stores => {
                let within = StoreScope { mount: Some(mount), scope: typed("--scope") };
                let stores = daemon.stores().list(within).await?.into_inner().stores;
                stores.into_iter().map(|store| (store.name, output::count(store.documents, "row"))).collect()
            }
            Self::Traces => {
                let request = ListTracesRequest { mount: Some(mount), session: None, limit: LATEST_TRACES };
                let traces = daemon.traces().list(request).await?.into_inner().traces;
                traces.into_iter().map(|trace| (trace.id, trace.title)).collect()
            }
        })
    }
}
