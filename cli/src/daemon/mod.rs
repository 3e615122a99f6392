//! Reaching the daemon.

mod start;

use std::{
    fs::TryLockError,
    io,
    os::unix::net::UnixStream,
    sync::Once,
    task::{Context as Task, Poll},
    time::Duration,
};

use futures_util::{TryFutureExt, future::BoxFuture};
use hyper_util::rt::TokioIo;
use roost_proto::{
    DaemonStatus, Empty, Home, PROTOCOL, VERSION, approvals_client::ApprovalsClient, auth_client::AuthClient,
    automations_client::AutomationsClient, connections_client::ConnectionsClient, corpus_client::CorpusClient,
    daemon_client::DaemonClient, data_client::DataClient, deployments_client::DeploymentsClient,
    evals_client::EvalsClient, header, hub_client::HubClient, integrations_client::IntegrationsClient,
    logins_client::LoginsClient, models_client::ModelsClient, mounts_client::MountsClient, owner_client::OwnerClient,
    releases_client::ReleasesClient, retention_client::RetentionClient, sessions_client::SessionsClient,
    spending_client::SpendingClient, stores_client::StoresClient, tools_client::ToolsClient,
    traces_client::TracesClient,
};
use tonic::{
    body::Body,
    metadata::{MetadataMap, MetadataValue},
    transport::{Channel, Endpoint},
};

pub use self::start::{program, program_arguments, start, wait_for_exit, wait_for_own};
use crate::{
    error::{Context, Error, Result},
    output,
};

const RECONNECT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Daemon {
    channel: Channel,
    /// The owner's word, if calls are to carry it.
    owner: MetadataMap,
}

impl Daemon {
    /// Connects, after starting the daemon if need be.
    pub async fn connect() -> Result<Self> {
        let home = Home::from_env()?;
        match Self::dial(&home).await? {
            Some(daemon) => Ok(daemon),
            None => Ok(start(&home, false).await?.0),
        }
    }

    /// Connects without starting anything. The lock is asked first, since systemd answers a knock on the socket
    /// by starting the daemon.
    pub async fn if_running(home: &Home) -> Result<Option<Self>> {
        if is_locked(home)? { Self::dial(home).await } else { Ok(None) }
    }

    /// Waits for something else to start the daemon.
    pub async fn when_back() -> Result<Self> {
        let home = Home::from_env()?;
        loop {
            tokio::time::sleep(RECONNECT_INTERVAL).await;
            if let Ok(Some(daemon)) = Self::if_running(&home).await
                && daemon.status().await.is_ok_and(|status| !status.draining)
            {
                return Ok(daemon);
            }
        }
    }

    async fn dial(home: &Home) -> Result<Option<Self>> {
        let stream = match home.with_socket_path(|path| UnixStream::connect(path)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                return Ok(None);
            }
            stream => stream.cannot(format_args!("reach the daemon at {}", home.socket().display()))?,
        };
        stream.set_nonblocking(true)?;
        let mut stream = Some(TokioIo::new(tokio::net::UnixStream::from_std(stream)?));
        let once = tower::service_fn(move |_| {
            std::future::ready(stream.take().ok_or(io::Error::from(io::ErrorKind::NotConnected)))
        });
        Ok(Endpoint::from_static("http://roostd")
            .max_frame_size(64 << 10)
            .connect_with_connector(once)
            .await
            .ok()
            .map(|channel| Self { channel, owner: MetadataMap::new() }))
    }

    pub async fn status(&self) -> Result<DaemonStatus> {
        Ok(self.itself().status(Empty {}).await?.into_inner())
    }

    pub fn with_passphrase(&self, passphrase: &str, code: Option<&str>) -> Result<Self> {
        let mut owner = MetadataMap::new();
        owner.insert_bin(header::PASSPHRASE, MetadataValue::from_bytes(passphrase.as_bytes()));
        if let Some(code) = code {
            owner.insert(header::CODE, code.parse().cannot("use the code")?);
        }
        Ok(Self { owner, ..self.clone() })
    }

    pub fn with_sign_in(mut self, token: &str) -> Result<Self> {
        self.owner.insert(header::SIGN_IN, token.parse().cannot("use the sign-in")?);
        Ok(self)
    }

    pub fn hub(&self) -> HubClient<Self> {
        HubClient::new(self.clone())
    }

    pub fn deployments(&self) -> DeploymentsClient<Self> {
        DeploymentsClient::new(self.clone())
    }

    pub fn data(&self) -> DataClient<Self> {
        DataClient::new(self.clone())
    }

    pub fn releases(&self) -> ReleasesClient<Self> {
        ReleasesClient::new(self.clone())
    }

    pub fn logins(&self) -> LoginsClient<Self> {
        LoginsClient::new(self.clone())
    }

    pub fn integrations(&self) -> IntegrationsClient<Self> {
        IntegrationsClient::new(self.clone())
    }

    pub fn tools(&self) -> ToolsClient<Self> {
        ToolsClient::new(self.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn approvals(&self) -> ApprovalsClient<Self> {
        ApprovalsClient::new(self.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn automations(&self) -> AutomationsClient<Self> {
        AutomationsClient::new(self.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn connections(&self) -> ConnectionsClient<Self> {
        ConnectionsClient::new(self.clone())
    }

    pub fn corpus(&self) -> CorpusClient<Self> {
        CorpusClient::new(self.clone())
    }

    pub fn evals(&self) -> EvalsClient<Self> {
        EvalsClient::new(self.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn spending(&self) -> SpendingClient<Self> {
        SpendingClient::new(self.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn traces(&self) -> TracesClient<Self> {
        TracesClient::new(self.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn retention(&self) -> RetentionClient<Self> {
        RetentionClient::new(self.clone())
    }

    pub fn owner(&self) -> OwnerClient<Self> {
        OwnerClient::new(self.clone())
    }

    pub fn auth(&self) -> AuthClient<Self> {
        AuthClient::new(self.clone())
    }

    pub fn itself(&self) -> DaemonClient<Self> {
        DaemonClient::new(self.clone())
    }

    pub fn mounts(&self) -> MountsClient<Self> {
        MountsClient::new(self.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn models(&self) -> ModelsClient<Self> {
        ModelsClient::new(self.clone())
    }

    pub fn sessions(&self) -> SessionsClient<Self> {
        SessionsClient::new(self.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn stores(&self) -> StoresClient<Self> {
        StoresClient::new(self.clone()).max_decoding_message_size(usize::MAX)
    }
}

/// Whether a daemon lives in this home.
pub fn is_locked(home: &Home) -> Result<bool> {
    match home.daemon_lock().map_err(TryLockError::Error).and_then(|lock| lock.try_lock_shared()) {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(TryLockError::Error(error)) => Err(Error::new(format!("cannot use {}: {error}", home.state.display()))),
    }
}

/// Every call states the protocol, and every reply the daemon's version.
impl tower::Service<http::Request<Body>> for Daemon {
    type Response = http::Response<Body>;
    type Error = tonic::transport::Error;
    type Future = BoxFuture<'static, std::result::Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, task: &mut Task) -> Poll<std::result::Result<(), Self::Error>> {
        self.channel.poll_ready(task)
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        request.headers_mut().extend(self.owner.clone().into_headers());
        request.headers_mut().insert(header::PROTOCOL, PROTOCOL.into());
        Box::pin(self.channel.call(request).inspect_ok(|response| {
            static WARNED: Once = Once::new();
            if let Some(other) = response.headers().get(header::VERSION).filter(|version| *version != VERSION) {
                let other = other.to_str().unwrap_or_default();
                WARNED.call_once(|| {
                    output::warn(format_args!(
                        "roost is {VERSION} and the daemon {other}; `roost daemon restart` updates it"
                    ))
                });
            }
        }))
    }
}
