//! OpenCode, in either of its major versions.

mod asking;
mod cleanup;
mod client;
mod events;
mod follow;
mod history;
mod mirror;
mod overlay;
mod prompt;
mod server;
mod v1;
mod v2;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{ExponentialBuilder, Retryable};
use base64::{Engine as _, prelude::BASE64_STANDARD};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use roost_bundle::Variables;
use roost_proto::Runner;
use roost_runtime::{
    Error, Result,
    engine::{self, Engine, Major, Outside, Pieces},
    sessions::Ending,
};
use tokio::sync::{mpsc, watch};

pub(crate) use self::{client::Client, server::Ports};
use self::{events::Signal, mirror::Wanted, prompt::Opening, server::Server};
use crate::{
    litestream::Replica,
    process::{Mark, Role},
    reports,
    site::Site,
};

/// Work that fails only after this long is not done again, since other work waits behind it.
const STALLED: Duration = Duration::from_secs(30);

pub(crate) struct OpenCode {
    site: Arc<Site>,
    options: engine::OpenCode,
    /// A digest of its overlay and tools. A server that was started with others is not taken up again.
    given: String,
    mark: Mark,
    ports: Ports,
    server: Mutex<Option<Server>>,
    replica: Option<Arc<Replica>>,
    /// The turns that are being followed, by OpenCode's session. `None` while there is no event stream.
    followers: Mutex<Option<HashMap<String, mpsc::UnboundedSender<Signal>>>>,
    /// For the latest message that was expected.
    opening: Mutex<Option<Opening>>,
    to_mirror: mpsc::UnboundedSender<Wanted>,
    /// Held while a session is copied or deleted, so that no copy outlives its original.
    mirroring: tokio::sync::Mutex<()>,
    /// The other end, until the mount has begun.
    unmirrored: Mutex<Option<mpsc::UnboundedReceiver<Wanted>>>,
}

impl Site {
    pub(crate) fn database(&self) -> Option<PathBuf> {
        roost_proto::opencode_database(|name| self.variable(name)).map(|path| self.path(path))
    }

    /// With its write-ahead log.
    pub(crate) fn database_bytes(&self) -> Option<u64> {
        let database = self.database()?;
        let log = std::fs::metadata(format!("{}-wal", database.display())).map_or(0, |file| file.len());
        Some(database.metadata().ok()?.len() + log)
    }
}

impl OpenCode {
    pub async fn start(site: Arc<Site>, options: engine::OpenCode, ports: Ports) -> Result<Arc<Self>> {
        site.report.send_modify(|report| report.engine = "OpenCode".into());
        let overlay = options.overlay.as_deref().map(overlay::read).transpose()?;
        let replica = match options.litestream.clone() {
            Some(litestream) => Some(Arc::new(Replica::new(site.clone(), litestream).await?)),
            None => None,
        };
        let ((to_mirror, unmirrored), mark) = (mpsc::unbounded_channel(), Mark::of(&site.mount, Role::Agent));
        let (server, followers, unmirrored) = (Mutex::default(), Mutex::default(), Mutex::new(Some(unmirrored)));
        let (given, mirroring) =
            (roost_gateway::digest(serde_json::json!([overlay, site.settings.tools]).to_string()), Default::default());
        let this = Arc::new(Self {
            site,
            options,
            given,
            mark,
            ports,
            server,
            replica,
            followers,
            opening: Mutex::default(),
            to_mirror,
            mirroring,
            unmirrored,
        });
        let launching = async {
            let found = this.find_server().await?;
            let refusal = match &this.replica {
                Some(replica) => replica.prepare().await?,
                None => None,
            };
            let server = this.launch(found, overlay.as_deref()).await?;
            Result::Ok((server, refusal))
        };
        let (server, refusal) = Box::pin(launching).await.inspect_err(|_| this.release_port())?;
        this.site.spawn(this.clone().supervise(server));
        if let Some(replica) = this.replica.clone() {
            this.site.spawn(replica.keep(refusal));
        }
        this.site.limit_start();
        Ok(this)
    }

    fn client(&self) -> Option<Client> {
        self.server.lock().as_ref().map(|server| server.client.clone())
    }

    /// Does some work once the server is ready, and again if one of its requests is lost.
    async fn persist<T, F: Future<Output = Result<T>>>(&self, work: impl Fn(Client) -> F) -> Result<T> {
        let attempt = || async {
            self.site.ready().await;
            let (client, began) =
                (self.client().ok_or_else(|| Error::conflict("OpenCode is not running yet"))?, Instant::now());
            match work(client).await {
                Err(why) if client::is_outage(&why) && began.elapsed() < STALLED => Err(why),
                settled => Ok(settled),
            }
        };
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(6);
        attempt.retry(pauses).sleep(tokio::time::sleep).when(client::is_outage).await?
    }

    async fn check_conversation(self: Arc<Self>) {
        let Some(id) = self.site.settings.conversation.as_ref().filter(|id| id.starts_with("ses_")) else { return };
        if let Err(why) = self.persist(async |client| client.session(id).await).await {
            self.site
                .problem("conversation", Some(format!("--conversation names no session, so all messages wait: {why}")));
        }
    }

    /// Whether the server stays up when the mount stops.
    fn outlives_mount(&self) -> bool {
        self.options.pid_file.is_some() || self.server.lock().as_ref().is_some_and(|server| server.pid.is_none())
    }

    /// v2 has both names, and v1 only the second.
    fn program(&self) -> Result<PathBuf> {
        let (names, package): (&[_], _) = match self.options.major {
            Major::V1 => (&["opencode"], "opencode-ai"),
            Major::V2 => (&["opencode2", "opencode"], "@opencode/cli"),
        };
        let missing = || {
            Error::not_found(format!("`{}` is not on PATH", names[0]))
                .hint(format!("install it with `npm install -g {package}`"))
        };
        names.iter().find_map(|name| self.site.find(name)).ok_or_else(missing)
    }
}

impl Engine for OpenCode {
    fn report(&self) -> watch::Receiver<Runner> {
        self.site.report.subscribe()
    }

    fn begin(self: Arc<Self>) {
        if let Some(wanted) = self.unmirrored.lock().take() {
            self.site.spawn(self.clone().keep_mirroring(wanted));
        }
        self.site.spawn(self.clone().keep_cleaning());
        self.site.spawn(self.clone().check_conversation());
        let this = self.clone();
        reports::start(&self.site, move || this.client().filter(|client| client.major == Major::V2));
    }

    fn expect(&self, session: &str) {
        let client = self.client().filter(|_| self.site.report.borrow().ready);
        *self.opening.lock() = client.map(|client| client.open_prompt(session));
    }

    fn answer<'a>(&'a self, turn: &'a Outside<'a>) -> BoxFuture<'a, Result<Option<(Pieces, Ending)>>> {
        Box::pin(follow::answer(self, turn))
    }

    fn interface(&self, session: Option<&str>) -> Result<(Vec<String>, Variables)> {
        let client = self.client().ok_or_else(|| Error::conflict("OpenCode is not running yet"))?;
        let (program, dir) = (self.program()?.display().to_string(), self.site.dir.display().to_string());
        let mut command = match client.major {
            Major::V1 => vec![program, "attach".into(), client.url.clone(), "--dir".into(), dir],
            Major::V2 => vec![program, "--server".into(), client.url.clone()],
        };
        command.extend(session.into_iter().flat_map(|id| ["--session".into(), id.into()]));
        let login = client.login.iter().flat_map(|login| {
            [("OPENCODE_SERVER_USERNAME", &login.user), ("OPENCODE_SERVER_PASSWORD", &login.password)]
        });
        Ok((command, login.map(|(name, value)| (name.into(), value.clone())).collect()))
    }

    fn server(&self) -> Option<engine::Server> {
        let Client { url, login, .. } = self.client().filter(|_| self.site.report.borrow().ready)?;
        let basic = |login: client::Login| {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", login.user, login.password)))
        };
        Some(engine::Server { url, authorization: login.map(basic) })
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.site.end_tasks().await;
            if !self.outlives_mount() {
                self.mark.end_all().await;
            }
            // After OpenCode, so that its last writes are replicated.
            if let Some(replica) = &self.replica {
                replica.stop().await;
            }
            self.release_port();
        })
    }
}
