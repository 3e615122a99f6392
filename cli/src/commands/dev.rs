//! `roost dev`.

use roost_proto::{DevRequest, Home, HubUse, Level, LinkRequest, LogsRequest, Mount, MountRef, Mounted};
use serde::Serialize;
use tonic::Streaming;

use super::{agent::print_problems, logs};
use crate::{
    caller::{self, Signals},
    daemon::{self, Daemon},
    error::{Error, Result},
    hub::{self, gateway::GatewayFlags},
    output::{self, Output, Paint, Stream},
};

#[derive(clap::Args)]
pub struct Args {
    /// The agent directory
    #[arg(default_value = ".")]
    path: String,
    /// Return once the agent is ready, and leave it running
    #[arg(short, long, conflicts_with = "foreground")]
    detach: bool,
    /// Stop the agent when this command ends
    #[arg(long)]
    foreground: bool,
    /// What to call the mount [default: the directory's name]
    #[arg(long)]
    name: Option<String>,
    /// The port; 0 picks a free one [default: the first free one from 3847]
    #[arg(long)]
    port: Option<u16>,
    /// The address to listen on; beyond loopback, requests need the key that is printed [default: 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// Let the pages of this origin call the API; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// The scope of requests that name none [default: local]
    #[arg(long)]
    scope: Option<String>,
    /// Do not reload when files change
    #[arg(long)]
    no_watch: bool,
    /// Open the chat page in a browser
    #[arg(long)]
    open: bool,
    /// Also log each model call, tool call and refused request
    #[arg(short = 'V', long, conflicts_with = "quiet")]
    verbose: bool,
    /// Show errors only
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    hub: HubFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub struct ModelFlags {
    /// The model [default: MODEL, else amodal.json's, else the one that `roost model set` saved]
    #[arg(long)]
    pub model: Option<String>,
    /// anthropic, google, openai, openai-chat, openai-responses or ollama [default: LLM_PROVIDER, else by the model's name]
    #[arg(long)]
    pub provider: Option<String>,
    /// Another endpoint for the model [default: LLM_BASE_URL, else OPENAI_BASE_URL]
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The model to turn to in an outage or at a rate limit [default: ROOST_FALLBACK_MODEL]
    #[arg(long, value_name = "MODEL")]
    pub fallback_model: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Hub")]
struct HubFlags {
    /// Show it through a hub, to the operators of your organisation; a value names the runner to be
    #[arg(long, value_name = "RUNNER", require_equals = true)]
    share: Option<Option<String>>,
    #[command(flatten)]
    address: hub::Address,
    #[command(flatten)]
    gateway: GatewayFlags,
    /// Export traces to the hub [default: on for turns that go through its model gateway]
    #[arg(long, overrides_with = "no_traces")]
    traces: bool,
    /// Export no traces, to a hub or to OTEL_EXPORTER_OTLP_ENDPOINT
    #[arg(long)]
    no_traces: bool,
    /// Copy sessions to the hub [default: on for turns that go through its model gateway]
    #[arg(long, overrides_with = "no_sync_sessions")]
    sync_sessions: bool,
    /// Keep sessions on this machine
    #[arg(long)]
    no_sync_sessions: bool,
    /// Use the OAuth logins of the active agent at the hub, which its deployments use too
    #[arg(long)]
    oauth_cloud: bool,
}

impl HubFlags {
    fn check(&self) -> Result {
        if self.share.is_none() && self.address.tunnel.is_some() {
            return Err(Error::new("--tunnel says where --share links to, and that is not given"));
        }
        Ok(())
    }

    fn hub_use(&self) -> HubUse {
        HubUse {
            hub: Some(self.address.with(None)),
            traces: hub::switch(self.traces, self.no_traces),
            sync_sessions: hub::switch(self.sync_sessions, self.no_sync_sessions),
            oauth_cloud: self.oauth_cloud,
            org: self.gateway.org.clone(),
        }
    }
}

pub async fn run(out: Output, args: Args) -> Result {
    args.hub.check()?;
    let foreground = args.foreground || !args.detach && (caller::has_borrowed_name() || std::process::id() == 1);
    let mut signals = Signals::catch()?;
    let request = DevRequest {
        dir: args.path,
        caller: Some(caller::caller()?),
        name: args.name,
        host: args.host,
        port: args.port.map(u32::from),
        model: args.model.model,
        provider: args.model.provider,
        base_url: args.model.base_url,
        fallback_model: args.model.fallback_model,
        scope: args.scope,
        no_watch: args.no_watch,
        allow_origins: args.allow_origin,
        foreground,
        no_traces: args.hub.no_traces,
        gateway: None,
        hub_use: Some(args.hub.hub_use()),
        link: args.hub.share.map(|runner| {
            let hub = Some(args.hub.address.with(hub::credential().map(|(token, _)| token)));
            LinkRequest { hub, tunnel: args.hub.address.tunnel(), runner, ..LinkRequest::default() }
        }),
    };
    let starting = async {
        let (daemon, child) = daemon::start(&Home::from_env()?, foreground).await?;
        let gateway = args.hub.gateway.resolve(&daemon, &args.hub.address.which).await;
        let mut tie = daemon.mounts().dev(DevRequest { gateway, ..request }).await?.into_inner();
        Result::Ok((tie.message().await?.ok_or(Error::Disconnected)?, tie, daemon, child))
    };
    let (Mounted { mount, tied, key, since, hub_problem }, tie, daemon, child) = tokio::select! {
        started = starting => started?,
        _ = signals.next() => return Err(Error::new("interrupted while the agent was being mounted")),
    };
    let mount = mount.unwrap_or_default();
    announce(out, &mount, key.as_deref(), args.quiet, args.detach)?;
    hub_problem.iter().filter(|_| !args.quiet).for_each(output::warn);
    if !args.quiet {
        crate::upgrade::note_newer(&daemon).await;
    }
    if args.open {
        caller::open_browser(&page_url(&mount, key.as_deref()));
    }
    if args.detach {
        return Ok(());
    }

    // The directory finds the mount whatever it is renamed to meanwhile.
    let which = MountRef { name: None, cwd: mount.dir };
    let level = if args.quiet {
        Level::Error
    } else if args.verbose {
        Level::Debug
    } else {
        Level::Info
    };
    let request =
        LogsRequest { mount: Some(which.clone()), follow: true, lines: u32::MAX, level: level.into(), after: since };
    let following = logs::show(out, daemon.clone(), request);
    if tied {
        let outcome = hold(&daemon, which, tie, following, &mut signals).await;
        daemon::wait_for_own(&daemon, child).await;
        return outcome;
    }
    tokio::select! {
        ended = following => ended,
        _ = signals.next() => {
            if !args.quiet {
                output::note(format_args!("\n{0} is still running; stop it with `roost stop {0}`", mount.name));
            }
            Ok(())
        }
    }
}

/// Keeps a tied mount running until something ends this command, and then waits for it to stop.
pub(super) async fn hold(
    daemon: &Daemon,
    which: MountRef,
    mut tie: Streaming<Mounted>,
    following: impl Future<Output = Result>,
    signals: &mut Signals,
) -> Result {
    let mut following = std::pin::pin!(async {
        following.await?;
        std::future::pending().await
    });
    tokio::select! {
        ended = tie.message() => return Ok(ended.map(drop)?),
        failed = &mut following => return failed,
        _ = signals.next() => {}
    }
    let mut mounts = daemon.mounts();
    let explain = async {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        output::note("Waiting for the running turns to end. Another Ctrl-C leaves that to the daemon.");
        std::future::pending().await
    };
    tokio::select! {
        stopped = mounts.stop(which) => Ok(stopped.map(drop)?),
        never = explain => never,
        failed = following => failed,
        _ = signals.next() => Ok(()),
    }
}

fn page_url(mount: &Mount, key: Option<&str>) -> String {
    format!("{}{}", mount.url(), key.map(|key| format!("/#key={key}")).unwrap_or_default())
}

fn announce(out: Output, mount: &Mount, key: Option<&str>, quiet: bool, detach: bool) -> Result {
    #[derive(Serialize)]
    struct Ready<'a> {
        #[serde(flatten)]
        mount: &'a Mount,
        #[serde(skip_serializing_if = "Option::is_none")]
        key: Option<&'a str>,
    }
    let banner = || {
        // The key is shown this once, so not even --quiet may hide it.
        if quiet {
            return output::fields([("Key", key.map(Into::into))]);
        }
        let collectors: Vec<_> = mount.hub_traces.iter().chain(&mount.traces).cloned().collect();
        let fields = output::fields([
            ("URL", Some(page_url(mount, key))),
            ("Key", key.map(Into::into)),
            ("Shared", mount.hub.as_ref().map(|link| link.url.clone())),
            ("Model", Some(mount.model.clone().unwrap_or_else(|| "none yet".into()))),
            ("Route", mount.route.clone()),
            ("Fallback", mount.fallback_model.clone()),
            ("Scope", Some(mount.scope.clone())),
            ("Traces", (!collectors.is_empty()).then(|| format!("exporting to {}", collectors.join(" and ")))),
            ("Sessions", mount.hub_sessions.as_ref().map(|hub| format!("syncing to {hub}"))),
            ("Reload", Some(if mount.watching { format!("on every save in {}", mount.dir) } else { "off".into() })),
            ("Chat", Some(format!("roost chat --mount {}", mount.name))),
        ]);
        format!("{} is running\n  {}", Stream::Out.paint(Paint::Strong, &mount.name), fields.replace('\n', "\n  "))
    };
    let ready = Ready { mount, key };
    if detach { out.result(&ready, banner) } else { out.item(&ready, banner) }?;
    if !quiet {
        print_problems(&mount.errors, &mount.warnings);
        mount.model_problem.iter().for_each(output::warn);
    }
    Ok(())
}
