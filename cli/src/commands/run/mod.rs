//! `roost run`.

mod settings;

use std::path::PathBuf;

use roost_proto::{Home, Level, LogsRequest, Mount, MountRef, Mounted};
use serde_json::json;

use super::{agent::print_problems, dev::hold, logs};
use crate::{
    caller::{self, Signals},
    daemon,
    error::{Context, Error, Result},
    files,
    output::{self, Output, Paint, Stream},
};

#[derive(clap::Args)]
pub struct Args {
    /// Return once the agent is ready, and leave it running
    #[arg(short, long, conflicts_with = "foreground")]
    detach: bool,
    /// Stop the agent when this command ends
    #[arg(long)]
    foreground: bool,
    /// What to call the mount [default: the directory's name]
    #[arg(long)]
    name: Option<String>,
    /// Run the command after `--` as an Agent Client Protocol agent, in place of OpenCode
    #[arg(long, requires = "command", conflicts_with = "OpenCodeFlags")]
    acp: bool,
    #[arg(last = true, requires = "acp", value_name = "CMD")]
    command: Vec<String>,
    /// Give the agent the gateway's tools
    #[arg(long)]
    tools: bool,
    /// Deliver only the messages of this session, or of this conversation of a hub; the others wait
    #[arg(short, long, value_name = "ID")]
    conversation: Option<String>,
    /// Stop once there has been no work for this long
    #[arg(long, value_name = "SECONDS")]
    idle_timeout: Option<String>,
    /// How many sessions may work at once; new work waits [default: EVIDENT_MAX_ACTIVE_SESSIONS, else no limit]
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    max_active_sessions: Option<String>,
    /// How long to wait for the agent before going on without it [default: EVIDENT_OPENCODE_START_TIMEOUT, else 180]
    #[arg(long, value_name = "SECONDS", allow_hyphen_values = true)]
    opencode_start_timeout: Option<String>,
    /// debug, info, warn or error [default: EVIDENT_LOG_LEVEL, else info]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<String>,
    /// Short for `--log-level debug`
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    opencode: OpenCodeFlags,
    #[command(flatten)]
    reports: ReportFlags,
    #[command(flatten)]
    pub hub: HubFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "OpenCode")]
struct OpenCodeFlags {
    /// Its port; one that serves there already is attached to [default: 4096, or a free one if that is taken]
    #[arg(short, long)]
    port: Option<u16>,
    /// v1 or v2 [default: EVIDENT_OPENCODE_VERSION, else v1]
    #[arg(long, value_name = "VERSION")]
    opencode_version: Option<String>,
    /// Put this config in the place of opencode.jsonc or opencode.json, which is backed up
    #[arg(long, value_name = "FILE")]
    opencode_config_overlay: Option<String>,
    /// Write its pid here, and leave it running when the mount stops
    #[arg(long, value_name = "FILE")]
    opencode_pid_file: Option<String>,
    /// Delete its sessions, of any directory, once idle for this long, such as 7d [default: EVIDENT_SESSION_CLEANUP_MAX_AGE]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    session_cleanup_max_age: Option<String>,
    /// Delete all but this many of its latest sessions [default: EVIDENT_SESSION_CLEANUP_MAX_COUNT]
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    session_cleanup_max_count: Option<String>,
    /// How often to look for those [default: EVIDENT_SESSION_CLEANUP_INTERVAL, else 1h]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    session_cleanup_interval: Option<String>,
    /// Replicate its database with Litestream; `roost litestream-config` writes the file
    #[arg(long, value_name = "FILE")]
    litestream_config: Option<String>,
    /// Write Litestream's pid here, and leave it running when the mount stops
    #[arg(long, value_name = "FILE")]
    litestream_pid_file: Option<String>,
    /// Replicate nothing while this file exists; a failed restore writes it
    #[arg(long, value_name = "FILE")]
    session_db_no_replicate_marker: Option<String>,
    /// Restore the database from its replica first, unless it exists
    #[arg(long, requires_all = ["litestream_config", "session_db_no_replicate_marker"])]
    restore_session_db: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Usage reports")]
struct ReportFlags {
    /// Read Claude Code's login for its plan's limits: auto, on or off [default: EVIDENT_CLAUDE_USAGE_REPORTING, else auto]
    #[arg(long, value_name = "MODE")]
    claude_usage_reporting: Option<String>,
    /// The same for OpenCode's ChatGPT login [default: EVIDENT_OPENAI_USAGE_REPORTING, else auto]
    #[arg(long, value_name = "MODE")]
    openai_usage_reporting: Option<String>,
    /// Do not measure this machine's processor, memory and disk [or EVIDENT_RESOURCE_USAGE_REPORTING=off]
    #[arg(long)]
    no_resource_usage_reporting: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Hub")]
pub struct HubFlags {
    /// Link to a hub as this runner, by id or name; with no value, as the key's own or as one for this directory
    #[arg(long, value_name = "ID")]
    runner: Option<Option<String>>,
    /// Deprecated name of --runner
    #[arg(short, long, value_name = "ID")]
    agent: Option<Option<String>>,
    #[command(flatten)]
    pub address: crate::hub::Address,
    /// Restore the credentials that a hub keeps for this runner
    #[arg(long)]
    restore_runner_credentials: bool,
    /// Keep those credentials synced, and write this file after the last sync
    #[arg(long, value_name = "FILE")]
    credential_sync_marker: Option<String>,
    /// Let a hub write files into this directory; may be repeated
    #[arg(long, value_name = "DIR")]
    enable_file_sync_to: Vec<String>,
}

pub async fn run(out: Output, args: Args) -> Result {
    let (detach, level, mut signals) = (args.detach, args.level(), Signals::catch()?);
    let request = args.into_request(level)?;
    let starting = async {
        let (daemon, child) = daemon::start(&Home::from_env()?, request.foreground).await?;
        let mut tie = daemon.mounts().run(request).await?.into_inner();
        Result::Ok((tie.message().await?.ok_or(Error::Disconnected)?, tie, daemon, child))
    };
    let (Mounted { mount, tied, since, .. }, mut tie, daemon, child) = tokio::select! {
        started = starting => started?,
        () = signals.next() => return Err(Error::new("interrupted while the agent was starting")),
    };
    let mount = mount.unwrap_or_default();
    let is_quiet = matches!(level, Level::Warn | Level::Error);
    let banner = || if is_quiet { String::new() } else { banner(&mount) };
    if detach {
        print_problems(&[], &[&mount.errors[..], &mount.warnings].concat());
        return out.result(&mount, banner);
    }
    out.item(&mount, banner)?;

    let which = MountRef { name: None, cwd: mount.dir };
    let request =
        LogsRequest { mount: Some(which.clone()), follow: true, lines: u32::MAX, level: level.into(), after: since };
    let following = logs::show(out, daemon.clone(), request);
    if tied {
        let outcome = hold(&daemon, which, tie, following, &mut signals).await;
        daemon::wait_for_own(&daemon, child).await;
        return outcome;
    }
    // The stream also ends when the daemon does, after which the mount comes back.
    let stopped = async {
        if tie.message().await.is_err() || !daemon.status().await.is_ok_and(|status| !status.draining) {
            std::future::pending().await
        }
    };
    tokio::select! {
        ended = following => return ended,
        () = stopped => output::note(format_args!("{} has stopped", mount.name)),
        () = signals.next() => output::note(format_args!("\n{0} is still running; stop it with `roost stop {0}`", mount.name)),
    }
    Ok(())
}

fn banner(mount: &Mount) -> String {
    let runner = mount.runner.clone().unwrap_or_default();
    let place = runner.url.as_ref().map(|url| format!(" at {url}{}", if runner.attached { ", attached" } else { "" }));
    let fields = output::fields([
        (
            "Agent",
            Some(format!(
                "{} {}{}",
                runner.engine,
                runner.version.as_deref().unwrap_or("(not ready)"),
                place.unwrap_or_default()
            )),
        ),
        ("Hub", mount.hub.as_ref().map(|link| link.url.clone())),
        ("URL", mount.url.clone()),
        ("Chat", Some(format!("roost chat --mount {}", mount.name))),
        ("Native", runner.url.map(|_| format!("roost attach --native --mount {}", mount.name))),
    ]);
    format!(
        "{} is running{}\n  {}",
        Stream::Out.paint(Paint::Strong, &mount.name),
        mount.hub.as_ref().map_or(" locally, with no hub".into(), |link| format!(" as a runner of {}", link.endpoint)),
        fields.replace('\n', "\n  ")
    )
}

#[derive(clap::Args)]
pub struct ConfigArgs {
    /// Where the replica goes: a directory, or a URL such as s3://bucket/prefix
    replica: String,
    /// Write it here, and not to stdout
    #[arg(long, value_name = "FILE")]
    to: Option<PathBuf>,
}

pub fn litestream_config(out: Output, ConfigArgs { replica, to }: ConfigArgs) -> Result {
    let absolute = |path: PathBuf| {
        std::path::absolute(path).cannot("find the working directory").map(|path| path.display().to_string())
    };
    let database = roost_proto::opencode_database(caller::variable)
        .ok_or_else(|| Error::new("HOME is not set, so OpenCode's database cannot be found"))?;
    let (field, replica) = if replica.contains("://") { ("url", replica) } else { ("path", absolute(replica.into())?) };
    let database = absolute(database)?;
    if let Some(path) = [&database, &replica].into_iter().find(|path| path.contains('$')) {
        return Err(Error::new(format!("Litestream would take the `$` in {path} for a variable")));
    }
    // A string in JSON is one in YAML too.
    let config = format!("dbs:\n  - path: {}\n    replica:\n      {field}: {}", json!(database), json!(replica));
    to.as_deref().map(|file| files::overwrite(file, &format!("{config}\n"))).transpose()?;
    let shown = || to.as_ref().map_or(config.clone(), |file| format!("Wrote {}", file.display()));
    out.result(&json!({"database": database, "replica": replica, "config": config}), shown)
}
