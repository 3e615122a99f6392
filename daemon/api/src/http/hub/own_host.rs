//! The daemon that a hub starts to host deployments. It has a home of its own and none of this one's environment.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use prost::Message;
use roost_hub::Hub;
use roost_os::Group;
use roost_proto::{HostRequest, HubRef, LinkRequest};
use rustix::process::{Pid, Signal};
use tokio::{io::AsyncWriteExt, process::Command, task::JoinHandle};
use tokio_util::sync::CancellationToken;

const PAUSE: Duration = Duration::from_millis(500);
/// For its running turns, which need the hub's model gateway to the end.
const DRAIN: Duration = Duration::from_secs(20);

pub(super) struct OwnHost {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

fn request(hub: &Hub, key: String) -> HostRequest {
    let settings = &hub.site.settings;
    let endpoint = match settings.listen.ip() {
        _ if settings.tls.is_some() => hub.site.url.clone(),
        ip if ip.is_loopback() => format!("http://{}", settings.listen),
        ip if ip.is_unspecified() => {
            format!("http://{}", SocketAddr::from((Ipv4Addr::LOCALHOST, settings.listen.port())))
        }
        _ => hub.site.url.clone(),
    };
    let hub =
        HubRef { endpoint: Some(endpoint), token: Some(key), env: settings.variables.clone().into_iter().collect() };
    let link = Some(LinkRequest { hub: Some(hub), ..LinkRequest::default() });
    HostRequest { link, allow_private: settings.allow_private.clone(), ..HostRequest::default() }
}

async fn run(
    hub: &Arc<Hub>,
    (program, home): (&Path, &Path),
    stop: &CancellationToken,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let Some(key) = stop.run_until_cancelled(hub.own_host_key()).await.transpose()? else { return Ok(()) };
    let mut command = Command::new(program);
    command
        .args(["--host-from-stdin", "--console-port", "0", "--drain-timeout", "15s"])
        .env_clear()
        .env("ROOST_HOME", home);
    let (_group, mut child) =
        Group::spawn(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null())).await?;
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(&request(hub, key).encode_to_vec()).await?;
    }
    if let Some(status) = stop.run_until_cancelled(child.wait()).await {
        return Err(format!("it ended with {}; its log is in {}", status?, home.join("logs").display()).into());
    }
    if let Some(pid) = child.id().and_then(|pid| Pid::from_raw(pid.cast_signed())) {
        rustix::process::kill_process(pid, Signal::TERM)?;
        tokio::time::timeout(DRAIN, child.wait()).await??;
    }
    Ok(())
}

impl OwnHost {
    /// It is started once an environment is assigned to it, and again whenever it ends.
    pub fn keep(hub: Arc<Hub>, home: PathBuf) -> std::io::Result<Self> {
        let (stop, program) = (CancellationToken::new(), std::env::current_exe()?);
        let stopping = stop.clone();
        let task = tokio::spawn(async move {
            let mut pause = PAUSE;
            while !stopping.is_cancelled() {
                let began = tokio::time::Instant::now();
                if let Err(why) = Box::pin(run(&hub, (&program, &home), &stopping)).await {
                    tracing::warn!("the hub's own host of deployments is not running: {why}");
                }
                pause = if began.elapsed() > DRAIN { PAUSE } else { (pause + PAUSE).min(DRAIN) };
                stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
            }
        });
        Ok(Self { stop, task })
    }

    pub async fn close(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}
