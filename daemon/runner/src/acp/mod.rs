//! Any agent that speaks version 1 of the Agent Client Protocol on its stdin and stdout.

mod turn;

use std::{collections::HashMap, io, os::unix::process::ExitStatusExt, path::PathBuf, process::Stdio, sync::Arc};

use agent_client_protocol::{
    Agent, Lines, Responder, V1,
    schema::ProtocolVersion,
    v1::{
        ConnectionTo,
        schema::{
            AgentCapabilities, InitializeRequest, RequestPermissionOutcome, RequestPermissionRequest,
            RequestPermissionResponse, SessionNotification, SessionUpdate,
        },
    },
};
use futures_util::{SinkExt, TryStreamExt, future::BoxFuture};
use parking_lot::Mutex;
use roost_bundle::Variables;
use roost_os::Group;
use roost_proto::Runner;
use roost_runtime::{
    Error, Result,
    engine::{Engine, Outside, Pieces},
    sessions::Ending,
};
use rustix::process::Signal;
use tokio::sync::{mpsc, watch};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};

use crate::{
    process::{Mark, Role},
    reports,
    site::{Restarts, Site},
};

pub(crate) struct Acp {
    site: Arc<Site>,
    mark: Mark,
    program: PathBuf,
    arguments: Vec<String>,
    link: Mutex<Option<Arc<Link>>>,
}

/// One run of the agent's process.
struct Link {
    connection: ConnectionTo<Agent>,
    abilities: AgentCapabilities,
    listeners: Listeners,
    /// The sessions that this process has open, with the model of each.
    sessions: Mutex<HashMap<String, String>>,
}

/// By the agent's id of the session.
type Listeners = Arc<Mutex<HashMap<String, mpsc::UnboundedSender<Heard>>>>;

type Permitter = Responder<RequestPermissionResponse, V1>;

enum Heard {
    Update(Box<SessionUpdate>),
    Permission(Box<(RequestPermissionRequest, Permitter)>),
}

fn withdrawn() -> RequestPermissionResponse {
    RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled)
}

fn explained(error: &agent_client_protocol::Error) -> String {
    let details =
        error.data.as_ref().map(|data| format!(" ({:.300})", data.as_str().map_or(data.to_string(), String::from)));
    format!("{:.600}{}", error.message, details.unwrap_or_default())
}

impl Acp {
    pub fn start(site: Arc<Site>, mut command: Vec<String>) -> Result<Arc<Self>> {
        let name = command.remove(0);
        let program =
            site.find(&name).ok_or_else(|| Error::not_found(format!("`{name:.200}` is not a program on PATH")))?;
        site.report.send_modify(|report| report.engine = name);
        let this = Arc::new(Self {
            mark: Mark::of(&site.mount, Role::Agent),
            site,
            program,
            arguments: command,
            link: Mutex::default(),
        });
        this.site.spawn(this.clone().supervise());
        this.site.limit_start();
        Ok(this)
    }

    async fn supervise(self: Arc<Self>) {
        let mut restarts = Restarts::new();
        loop {
            self.mark.end_all().await;
            let why = Box::pin(self.run()).await.unwrap_or_else(|why| why.message);
            self.link.lock().take().inspect(|link| link.listeners.lock().clear());
            self.site.set_down(format_args!("{why}{}", self.mark.last_words()));
            restarts.pause().await;
        }
    }

    /// Returns why the agent is of no more use.
    async fn run(&self) -> Result<String> {
        let mut command = self.mark.command(&self.site, &self.program)?;
        // `opencode acp` serves its HTTP API too, to anyone on the machine unless it has a password.
        let password = self.site.variable("OPENCODE_SERVER_PASSWORD").unwrap_or_else(|| roost_store::random_id(40));
        command
            .args(&self.arguments)
            .env("OPENCODE_SERVER_PASSWORD", password)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let failed =
            |why: &dyn std::fmt::Display| Error::invalid(format!("cannot start {}: {why}", self.program.display()));
        let (_group, mut child) = Group::spawn(&mut command).await.map_err(|why| failed(&why))?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or_else(|| failed(&"it has no pipes"))?;
        let (pid, listeners) = (child.id(), Listeners::default());
        let (of_updates, of_requests) = (listeners.clone(), listeners.clone());
        let lines = FramedRead::new(stdout, LinesCodec::new_with_max_length(crate::MAX_MESSAGE_BYTES));
        let talking = agent_client_protocol::Client
            .v1()
            .on_receive_notification(
                async move |SessionNotification { session_id, update, .. }: SessionNotification, _| {
                    of_updates.lock().get(&*session_id.0).map(|listener| listener.send(Heard::Update(update.into())));
                    Ok(())
                },
                agent_client_protocol::on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: RequestPermissionRequest, responder, _| {
                    let listener = of_requests
                        .lock()
                        .get(&*request.session_id.0)
                        .filter(|listener| !listener.is_closed())
                        .cloned();
                    match listener {
                        Some(listener) => _ = listener.send(Heard::Permission((request, responder).into())),
                        None => responder.respond(withdrawn())?,
                    }
                    Ok(())
                },
                agent_client_protocol::on_receive_request!(),
            )
            .connect_with(
                Lines::new(
                    SinkExt::<String>::sink_map_err(FramedWrite::new(stdin, LinesCodec::new()), io::Error::other),
                    lines.map_err(io::Error::other),
                ),
                async |connection: ConnectionTo<Agent>| {
                    let hello =
                        connection.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
                    let (abilities, sessions) = (hello.agent_capabilities, Mutex::default());
                    *self.link.lock() =
                        Some(Link { connection: connection.clone(), abilities, listeners, sessions }.into());
                    self.site.set_ready(|report| {
                        report.pid = pid;
                        if let Some(info) = hello.agent_info {
                            (report.engine, report.version) =
                                (format!("{:.60}", info.name), Some(format!("{:.40}", info.version)));
                        }
                    });
                    connection.incoming_closed().await;
                    Ok(())
                },
            );
        let said = tokio::select! {
            talked = talking => talked.err().as_ref().map(explained),
            _ = child.wait() => None,
        };
        self.site.report.send_modify(|report| report.ready = false);
        Ok(match tokio::time::timeout(std::time::Duration::from_millis(500), child.wait()).await {
            // Its output is closed when a line cannot be read, which may be what has ended it.
            Ok(Ok(status)) if status.signal() != Some(Signal::PIPE.as_raw()) || said.is_none() => {
                format!("the agent ended ({status})")
            }
            _ => format!(
                "the agent does not speak the Agent Client Protocol: {}",
                said.unwrap_or("it closed its output".into())
            ),
        })
    }
}

impl Engine for Acp {
    fn report(&self) -> watch::Receiver<Runner> {
        self.site.report.subscribe()
    }

    fn begin(self: Arc<Self>) {
        reports::start(&self.site, || None);
    }

    fn answer<'a>(&'a self, turn: &'a Outside<'a>) -> BoxFuture<'a, Result<Option<(Pieces, Ending)>>> {
        Box::pin(async move { turn::answer(self, turn).await.map(Some) })
    }

    fn interface(&self, _: Option<&str>) -> Result<(Vec<String>, Variables)> {
        Err(Error::invalid("an ACP agent has no terminal interface of its own").hint("leave out --native"))
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.site.end_tasks().await;
            *self.link.lock() = None;
            self.mark.end_all().await;
        })
    }
}
