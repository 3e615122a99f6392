//! `roost sessions`.

use futures_util::TryStreamExt;
use roost_proto::{
    AttachRequest, ForkRequest, ListSessionsRequest, MountRef, PruneRequest, SearchHit, SearchRequest, Session,
    SessionRef, Update, update::Kind,
};

use crate::{
    caller::WhichMount,
    chat::{Record, Transcript},
    daemon::Daemon,
    error::Result,
    output::{self, Output},
};

/// How many of the user's messages `show` begins with on a terminal.
const PAGE: u32 = 20;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List sessions, newest first
    List {
        #[command(flatten)]
        among: Among,
        /// Only this scope's
        #[arg(long)]
        scope: Option<String>,
        /// How many to show
        #[arg(short = 'n', long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Print a session's messages
    Show {
        #[command(flatten)]
        which: WhichSession,
        /// Only this many of your latest messages, and what followed them [default: 20 on a terminal, else all]
        #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
        last: Option<u32>,
    },
    /// End the turn that is running
    Cancel(WhichSession),
    /// Start a new session from a copy of one
    Fork {
        #[command(flatten)]
        which: WhichSession,
        /// Copy up to the event with this `seq` [default: the end of the last finished turn]
        #[arg(long, value_name = "SEQ")]
        at: Option<u64>,
    },
    /// Find the sessions that have a message with all of the words
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        among: Among,
        /// How many to show
        #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Print a session as Markdown or, with --json, as one event a line
    Export {
        #[command(flatten)]
        which: WhichSession,
        /// Print it as an eval, which expects the same calls and an answer to the same effect
        #[arg(long)]
        as_eval: bool,
    },
    /// Delete sessions
    Rm {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Delete old sessions, sparing those that are running
    #[command(group = clap::ArgGroup::new("rule").required(true).multiple(true))]
    Prune {
        /// Those last used longer ago than this, such as 30d
        #[arg(long, group = "rule", value_name = "DURATION", value_parser = super::retention::age)]
        older_than: Option<std::time::Duration>,
        /// All but this many of each mount's newest
        #[arg(long, group = "rule", value_name = "COUNT")]
        keep: Option<u32>,
        /// Only say which would go
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        among: Among,
    },
}

#[derive(clap::Args)]
pub struct Among {
    #[command(flatten)]
    which: WhichMount,
    /// Those of every mount
    #[arg(short, long, global = true, conflicts_with = "mount")]
    all: bool,
}

impl Among {
    pub fn mount(&self) -> Option<MountRef> {
        (!self.all).then(|| self.which.reference())
    }
}

#[derive(clap::Args)]
pub struct WhichSession {
    /// The session's id, or the start of it [default: the mount's latest]
    id: Option<String>,
    #[command(flatten)]
    which: WhichMount,
}

impl From<WhichSession> for SessionRef {
    fn from(given: WhichSession) -> Self {
        Self { id: given.id, mount: Some(given.which.reference()), scope: None }
    }
}

pub async fn run(out: Output, command: Command) -> Result {
    let daemon = Daemon::connect().await?;
    let mut sessions = daemon.sessions();
    match command {
        Command::List { among, scope, limit } => {
            let request = ListSessionsRequest { mount: among.mount(), scope, limit: limit.saturating_add(1) };
            let mut found = sessions.list(request).await?.into_inner().sessions;
            if found.drain(found.len().min(limit as usize)..).count() > 0 {
                output::note(format_args!("These are the latest {limit}; -n shows more."));
            }
            let row = |session: &Session| {
                let (state, updated) = (output::name_of(session.state()), output::ago(session.updated_at));
                [
                    session.id.clone(),
                    session.mount.clone(),
                    session.scope.clone(),
                    state,
                    updated,
                    output::clipped(&session.title, 60),
                ]
            };
            out.list(
                &found,
                ["ID", "MOUNT", "SCOPE", "STATE", "UPDATED", "TITLE"],
                row,
                "No sessions yet. Start one with `roost chat`.",
            )
        }
        Command::Show { which, last } => {
            let page = (last.is_none() && out.is_human() && output::Stream::Out.is_terminal()).then_some(PAGE);
            let (session, updates) = read(&daemon, which, last.or(page)).await?;
            if !out.is_human() {
                return out.result(&Record::of(session, updates), String::new);
            }
            output::note(describe(&session));
            if page.is_some() && updates.first().is_some_and(|update| update.seq > Some(1)) {
                output::note(format_args!("These are your latest {PAGE} messages; -n shows more."));
            }
            output::Stream::Out.write(&Transcript::text_of(&updates)?)
        }
        Command::Export { which, as_eval } => match read(&daemon, which, None).await? {
            (session, updates) if as_eval => {
                let eval = super::eval::of_session(&daemon, &session, &updates).await?;
                out.result(&serde_json::json!({"id": session.id, "eval": eval}), || eval.clone())
            }
            (session, updates) if out.is_human() => {
                output::line(&output::Stream::Out.guard(&markdown(&session, &updates)))
            }
            (_, updates) => out.items(&updates, |_| String::new()),
        },
        Command::Cancel(which) => {
            let outcome = sessions.cancel(SessionRef::from(which)).await?.into_inner();
            out.result(&outcome, || {
                format!(
                    "{} in session {}",
                    if outcome.cancelled { "Cancelled the turn" } else { "No turn was running" },
                    outcome.id
                )
            })
        }
        Command::Fork { which, at } => {
            let fork = sessions.fork(ForkRequest { session: Some(which.into()), at }).await?.into_inner();
            out.result(&fork, || fork.id.clone())
        }
        Command::Search { words, among, limit } => {
            let hits = sessions.search(SearchRequest { mount: among.mount(), words, limit }).await?.into_inner().hits;
            let row = |hit: &SearchHit| {
                let session = hit.session.clone().unwrap_or_default();
                [session.id, session.mount, output::ago(session.updated_at), hit.excerpt.clone()]
            };
            out.list(
                &hits,
                ["ID", "MOUNT", "UPDATED", "MATCH"],
                row,
                "No session has a message with all of those words.",
            )
        }
        Command::Rm { ids } => {
            // One wrong id stops it before anything is deleted.
            let mut removed = Vec::new();
            for id in ids {
                let session = sessions.get(SessionRef { id: Some(id), ..Default::default() }).await?.into_inner();
                removed.extend((!removed.contains(&session.id)).then_some(session.id));
            }
            for id in &removed {
                sessions.remove(SessionRef { id: Some(id.clone()), ..Default::default() }).await?;
            }
            out.result(&serde_json::json!({ "removed": removed }), || {
                format!("Deleted {}", output::count(removed.len(), "session"))
            })
        }
        Command::Prune { older_than, keep, dry_run, among } => {
            let older_than = older_than.map(Into::into);
            let pruned =
                sessions.prune(PruneRequest { mount: among.mount(), older_than, keep, dry_run }).await?.into_inner();
            out.result(&pruned, || match (output::count(pruned.removed.len(), "session"), dry_run) {
                (count, true) => {
                    pruned.removed.iter().fold(format!("Would delete {count}"), |text, id| text + "\n  " + id)
                }
                (count, false) => format!("Deleted {count}"),
            })
        }
    }
}

async fn read(daemon: &Daemon, which: WhichSession, last: Option<u32>) -> Result<(Session, Vec<Update>)> {
    let session = daemon.sessions().get(SessionRef::from(which)).await?.into_inner();
    let updates =
        daemon.sessions().attach(AttachRequest { id: session.id.clone(), after: 0, no_follow: true, last }).await?;
    Ok((session, updates.into_inner().try_collect().await?))
}

fn describe(session: &Session) -> String {
    let tokens = session
        .usage
        .map(|usage| usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens + usage.output_tokens);
    let tokens = tokens.map_or("tokens unknown".into(), |tokens| output::count(tokens, "token"));
    format!("Session {} of {}: {}, {tokens}", session.id, session.mount, output::name_of(session.state()))
}

fn markdown(session: &Session, updates: &[Update]) -> String {
    // Compact JSON is one line, so as an indented block it cannot break out.
    let block = |label: String, json: &Option<roost_proto::Json>| {
        format!("{label}\n\n    {}", json.as_ref().map_or("", |json| &json.text))
    };
    let mut parts = vec![format!("# {}", session.title), describe(session)];
    for kind in updates.iter().filter_map(|update| update.kind.as_ref()) {
        match kind {
            Kind::User(message) => parts.extend(["## User".into(), message.text.clone()]),
            Kind::Assistant(answer) => {
                parts.extend(["## Assistant".into(), answer.text.clone()]);
                parts.extend(
                    answer.tool_calls.iter().map(|call| block(format!("Calls `{}`:", call.name), &call.arguments)),
                );
            }
            Kind::ToolResult(result) => parts.push(block(
                format!("`{}` {}:", result.name, if result.ok { "gave" } else { "failed" }),
                &result.output,
            )),
            Kind::TurnEnded(ended) => parts.extend(crate::chat::ending(ended).map(|why| format!("*{why}*"))),
            _ => {}
        }
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}
