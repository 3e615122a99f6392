//! The `roost.v1` services, with gRPC health and reflection.

mod agents;
mod cloud;
mod connections;
mod daemon;
mod data;
mod deployments;
mod doctor;
mod evals;
mod guard;
mod hub;
mod integrations;
mod linking;
mod logins;
mod models;
mod mounts;
mod owner;
mod reflection;
mod releases;
mod run;
mod sessions;
mod stores;
mod tools;
mod usage;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, Stream, StreamExt, stream::BoxStream};
use prost::Message;
use roost_bundle::Loaded;
use roost_gateway::{Failure, Gateway};
use roost_model::Unusable;
use roost_proto::{
    self as proto, MAX_REQUEST_BYTES, approvals_server::ApprovalsServer, auth_server::AuthServer,
    automations_server::AutomationsServer, connections_server::ConnectionsServer, corpus_server::CorpusServer,
    daemon_server::DaemonServer, data_server::DataServer, deployments_server::DeploymentsServer,
    evals_server::EvalsServer, header, hub_server::HubServer, integrations_server::IntegrationsServer,
    logins_server::LoginsServer, models_server::ModelsServer, mounts_server::MountsServer, owner_server::OwnerServer,
    releases_server::ReleasesServer, retention_server::RetentionServer, sessions_server::SessionsServer,
    spending_server::SpendingServer, stores_server::StoresServer, tools_server::ToolsServer,
    traces_server::TracesServer,
};
use roost_runtime::{Error, ErrorKind, Journal, Runtime, mounts::Mount};
use tokio::net::UnixListener;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Response, Status, metadata::MetadataValue, service::Routes, transport::Server};
use tonic_health::ServingStatus;

pub use self::{daemon::Daemon, guard::RPCS};

/// An error's text travels in a header, and clients refuse large ones.
const MAX_STATUS_BYTES: usize = 4000;

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
struct Api {
    runtime: Runtime,
    remote: Arc<crate::http::RemoteConsole>,
    hub: Arc<crate::http::HubHost>,
    logins: Arc<roost_link::Logins>,
    journal: Arc<Journal>,
    home: proto::Home,
    closing: CancellationToken,
}

/// Answers until `closing` is cancelled and the open calls have ended.
pub async fn serve(
    listener: UnixListener,
    daemon: Daemon,
    closing: CancellationToken,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let (health, health_service) = tonic_health::server::health_reporter();
    let daemon = Arc::new(daemon);
    let mut routes = Routes::new(DaemonServer::from_arc(daemon.clone()))
        .add_service(DataServer::from_arc(daemon.clone()))
        .add_service(ReleasesServer::from_arc(daemon.clone()))
        .add_service(health_service);
    if let Some(api) = Api::of(&daemon, closing.clone()) {
        routes = routes
            .add_service(MountsServer::new(api.clone()))
            .add_service(ModelsServer::new(api.clone()))
            .add_service(SessionsServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES))
            .add_service(IntegrationsServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES))
            .add_service(ToolsServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES))
            .add_service(AutomationsServer::new(api.clone()))
            .add_service(ConnectionsServer::new(api.clone()))
            .add_service(CorpusServer::new(api.clone()))
            .add_service(EvalsServer::new(api.clone()))
            .add_service(SpendingServer::new(api.clone()))
            .add_service(TracesServer::new(api.clone()))
            .add_service(RetentionServer::new(api.clone()))
            .add_service(AuthServer::new(api.clone()))
            .add_service(OwnerServer::new(api.clone()))
            .add_service(ApprovalsServer::new(api.clone()))
            .add_service(HubServer::new(api.clone()))
            .add_service(DeploymentsServer::new(api.clone()))
            .add_service(LoginsServer::new(api.clone()))
            .add_service(StoresServer::new(api));
    }
    let (is_broken, stop) = (daemon.runtime.is_err(), daemon.stop.clone());
    tokio::spawn(async move {
        if !is_broken {
            stop.cancelled().await;
        }
        health.set_service_status("", ServingStatus::NotServing).await;
    });

    let router = routes.into_axum_router();
    let router = reflection::add_to(router).layer(axum::middleware::from_fn_with_state(daemon, guard::check));
    let connections = futures_util::stream::unfold(listener, |listener| async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => return Some((std::io::Result::Ok(stream), listener)),
                // Out of descriptors, most likely; trying again at once would spin.
                Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    });
    Ok(Server::builder()
        .add_routes(router.into())
        .serve_with_incoming_shutdown(connections, closing.cancelled())
        .await?)
}

/// Does what `Mounts.Host` does, for a daemon that a hub has started.
pub async fn host(daemon: &Daemon, request: proto::HostRequest) -> Result<(), Failure> {
    let api = Api::of(daemon, CancellationToken::new())
        .ok_or_else(|| Failure::Internal("the store cannot be opened".into()))?;
    Box::pin(api.mount_host(request)).await.map(drop)
}

impl Api {
    fn of(daemon: &Daemon, closing: CancellationToken) -> Option<Self> {
        let (runtime, remote, (hub, logins)) =
            (daemon.runtime.clone().ok()?, daemon.remote.clone()?, daemon.hubs.clone()?);
        Some(Self { runtime, remote, hub, logins, journal: daemon.journal.clone(), home: daemon.home.clone(), closing })
    }

    fn gateway(&self) -> &Arc<Gateway> {
        self.runtime.gateway()
    }

    fn mount(&self, which: Option<proto::MountRef>) -> Result<Arc<Mount>, Status> {
        let which = which.unwrap_or_default();
        self.runtime.mounts().pick(which.name.as_deref(), Path::new(&which.cwd)).map_err(status)
    }

    async fn load(&self, which: Option<proto::AgentDir>, as_served: bool) -> Result<(PathBuf, Loaded), Status> {
        let proto::AgentDir { dir, caller } = which.unwrap_or_default();
        let proto::Caller { cwd, env } = caller.unwrap_or_default();
        self.runtime
            .mounts()
            .inspect(cwd.into(), dir.as_ref(), env.into_iter().collect(), as_served)
            .await
            .map_err(status)
    }

    /// The named mount, else the one that holds the working directory, else all of them.
    fn mounts(&self, which: Option<proto::MountRef>) -> Result<Vec<Arc<Mount>>, Status> {
        let (mounts, which) = (self.runtime.mounts(), which.unwrap_or_default());
        Ok(match which.name {
            Some(name) => vec![mounts.named(&name).map_err(status)?],
            None => mounts.around(Path::new(&which.cwd)).map_or_else(|| mounts.all(), |mount| vec![mount]),
        })
    }

    fn stream<T: Send + 'static>(
        &self,
        items: impl Stream<Item = Result<T, Error>> + Send + 'static,
    ) -> Reply<Replies<T>> {
        self.until_closing(items.map(|item| item.map_err(status)))
    }

    fn until_closing<T: Send + 'static>(
        &self,
        items: impl Stream<Item = Result<T, Status>> + Send + 'static,
    ) -> Reply<Replies<T>> {
        Ok(Response::new(crate::until(items, self.closing.clone()).boxed()))
    }
}

fn shortened(mut message: String) -> String {
    if message.len() > MAX_STATUS_BYTES {
        message.replace_range(message.floor_char_boundary(MAX_STATUS_BYTES).., "…");
    }
    message
}

fn reply<T>(work: impl Future<Output = Result<T, Failure>>) -> impl Future<Output = Reply<T>> {
    work.map(|outcome| outcome.map(Response::new).map_err(refusal))
}

fn refusal(failure: Failure) -> Status {
    let (code, lacking) = match failure {
        Failure::NotFound(_) => (Code::NotFound, None),
        Failure::Invalid(_) => (Code::InvalidArgument, None),
        Failure::NeedsToken(_) => (Code::InvalidArgument, Some(header::NEEDS_TOKEN)),
        Failure::NoOwner => (Code::FailedPrecondition, Some(header::NO_OWNER)),
        Failure::Conflict(_) | Failure::Refused { .. } => (Code::FailedPrecondition, None),
        Failure::Denied(_) | Failure::NeedsApproval { .. } => (Code::PermissionDenied, None),
        Failure::NotOwner(_) => (Code::Unauthenticated, None),
        Failure::Throttled(_) => (Code::ResourceExhausted, None),
        Failure::TimedOut(_) => (Code::DeadlineExceeded, None),
        Failure::Upstream(_) => (Code::Aborted, None),
        Failure::Internal(_) => (Code::Internal, None),
    };
    let mut status = Status::new(code, shortened(failure.to_string()));
    lacking.map(|what| status.metadata_mut().insert(header::LACKING, MetadataValue::from_static(what)));
    status
}

fn status(Error { kind, message, hint }: Error) -> Status {
    let message = shortened(message);
    let mut status = match kind {
        ErrorKind::Invalid => Status::invalid_argument(message),
        ErrorKind::NotFound => Status::not_found(message),
        ErrorKind::Blocked => Status::permission_denied(message),
        ErrorKind::Conflict | ErrorKind::Stopped => Status::failed_precondition(message),
        ErrorKind::Internal => Status::internal(message),
        ErrorKind::NoModel { mount, why } => {
            let details = match *why {
                Unusable::Invalid(_) => return Status::failed_precondition(message),
                Unusable::NothingChosen => proto::NoModel { mount, ..Default::default() },
                Unusable::NoKey { provider, model } => proto::NoModel {
                    provider: Some(provider.to_string()),
                    model: Some(model),
                    key_variable: provider.key_variables().first().map(ToString::to_string),
                    mount,
                },
            };
            Status::with_details(Code::FailedPrecondition, message, details.encode_to_vec().into())
        }
    };
    if let Some(hint) = hint {
        status.metadata_mut().insert_bin(header::HINT, MetadataValue::from_bytes(hint.as_bytes()));
    }
    status
}

fn not_owner() -> Failure {
    Failure::NotOwner("this needs the owner's passphrase".into())
}

/// A limit of 0 is one that was not given.
fn limit_or(limit: u32, default: usize) -> usize {
    if limit == 0 { default } else { limit as usize }
}
