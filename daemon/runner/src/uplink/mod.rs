//! The runner's end of a link: keeping it open, and serving what comes through it.

mod control;
mod credentials;
mod files;
mod host;
mod proxy;
mod replies;

use std::{
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, response::IntoResponse};
use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::future::BoxFuture;
use hyper::{Method, Request, body::Incoming};
use roost_bundle::Variables;
use roost_link::{
    Logins, Socket, tunnel,
    wire::{host_server::HostServer, runner_server::RunnerServer},
};
use roost_model::network::root_cause;
use roost_runtime::{
    Level, Result,
    mounts::{Kind, Link, LinkSettings, Links, Mount},
};
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use self::{control::Control, credentials::Stores, host::Hosting, proxy::Proxy};

/// A link that has lasted this long is opened again at once.
const STEADY: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How long the last replies get to go out.
const GRACE: Duration = Duration::from_secs(1);

pub struct Uplinks {
    /// Makes the routes that a mount shows through a hub, unless it is OpenCode. They stop streaming at the token.
    pub routes: fn(Arc<Mount>, CancellationToken) -> Router,
    pub logins: Arc<Logins>,
}

struct Uplink {
    mount: Arc<Mount>,
    settings: LinkSettings,
    stores: Stores,
    surface: Surface,
    state: watch::Sender<roost_proto::Link>,
    logins: Arc<Logins>,
    /// Another link has taken its place.
    is_displaced: AtomicBool,
    hurry: Notify,
    stop: CancellationToken,
    tasks: TaskTracker,
}

enum Surface {
    Own(Router),
    OpenCode(Box<Proxy>),
    Host(HostServer<Hosting>),
}

impl Links for Uplinks {
    fn prepare<'a>(
        &'a self,
        mount: &'a Arc<Mount>,
        kind: Kind,
        settings: &'a LinkSettings,
        variables: &'a mut Variables,
    ) -> BoxFuture<'a, Result<Arc<dyn Link>>> {
        Box::pin(async move {
            let (stores, stop) = (Stores::new(settings, &mount.record().dir, variables), CancellationToken::new());
            stores.prepare(mount, variables).await?;
            let surface = match kind {
                Kind::OpenCode => Surface::OpenCode(Proxy::new().into()),
                Kind::Host => Surface::Host(
                    HostServer::new(Hosting::new(mount, settings))
                        .max_decoding_message_size(tunnel::MAX_HOST_MESSAGE_BYTES),
                ),
                Kind::Agent | Kind::Acp | Kind::Deployment => Surface::Own((self.routes)(mount.clone(), stop.clone())),
            };
            let (endpoint, runner, url) =
                (settings.hub.endpoint.to_string(), settings.runner.clone(), settings.url.clone());
            let state = watch::Sender::new(roost_proto::Link { endpoint, runner, url, online: false, problem: None });
            let (mount, settings, tasks) = (mount.clone(), settings.clone(), TaskTracker::new());
            let (logins, is_displaced) = (self.logins.clone(), AtomicBool::default());
            Ok(Arc::new(Uplink {
                mount,
                settings,
                stores,
                surface,
                state,
                logins,
                is_displaced,
                hurry: Notify::new(),
                stop,
                tasks,
            }) as Arc<dyn Link>)
        })
    }
}

impl Link for Uplink {
    fn settings(&self) -> &LinkSettings {
        &self.settings
    }

    fn state(&self) -> watch::Receiver<roost_proto::Link> {
        self.state.subscribe()
    }

    fn begin(self: Arc<Self>) {
        let this = self.clone();
        let syncing = async move { this.stores.keep_synced(&this.mount.journal, &this.is_displaced).await };
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(syncing));
        self.tasks.spawn(self.clone().keep_open());
    }

    fn insist(&self) {
        if self.state.send_if_modified(|state| state.problem.take().is_some()) {
            self.is_displaced.store(false, Ordering::Relaxed);
            self.hurry.notify_one();
        }
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.stop.cancel();
            self.tasks.close();
            self.tasks.wait().await;
            self.state
                .send_modify(|state| (state.online, state.problem) = (false, Some("the mount has stopped".into())));
            self.stores.finish(&self.mount.journal, self.is_displaced.load(Ordering::Relaxed)).await;
        })
    }
}

impl Uplink {
    fn set_problem(&self, problem: Option<String>) {
        let is_news = self.state.send_if_modified(|state| {
            let before = (state.online, std::mem::replace(&mut state.problem, problem.clone()));
            state.online = problem.is_none();
            before != (state.online, problem.clone())
        });
        match problem {
            _ if !is_news => {}
            Some(why) => self.mount.journal.write(Level::Warn, format_args!("not linked to the hub: {why}")),
            None => self.mount.journal.write(Level::Info, format_args!("linked, and reached at {}", self.settings.url)),
        }
    }

    async fn keep_open(self: Arc<Self>) {
        let pauses =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(LONGEST_PAUSE / 2);
        let pauses = pauses.with_jitter().without_max_times();
        let mut rest = pauses.build();
        while !self.stop.is_cancelled() {
            let began = Instant::now();
            let why = Box::pin(self.open()).await.unwrap_or_else(|why| why.to_string());
            if began.elapsed() > STEADY {
                rest = pauses.build();
            }
            if !self.stop.is_cancelled() {
                self.set_problem(Some(why));
            }
            let pause = tokio::time::timeout(rest.next().unwrap_or(LONGEST_PAUSE), self.hurry.notified());
            self.stop.run_until_cancelled(pause).await;
        }
    }

    /// Serves one link, and returns why it ended.
    async fn open(self: &Arc<Self>) -> roost_gateway::Result<String> {
        let LinkSettings { hub, tunnel, runner, .. } = &self.settings;
        let signed = self.logins.signed(hub).await?;
        let socket = loop {
            let yields = self.is_displaced.load(Ordering::Relaxed);
            match self.stop.run_until_cancelled(signed.link(runner, tunnel.as_ref(), yields)).await {
                None => return Ok(String::new()),
                // It has been told to insist meanwhile, so this is not the try that its caller waits for.
                Some(Err(_)) if yields && !self.is_displaced.load(Ordering::Relaxed) => {}
                Some(opened) => break opened?,
            }
        };
        self.is_displaced.store(false, Ordering::Relaxed);
        Ok(tokio::select! {
            why = self.serve(socket) => why,
            () = self.logins.outdated(hub, &signed) => "the login has changed".into(),
        })
    }

    async fn serve(self: &Arc<Self>, socket: Socket) -> String {
        let (this, control) = (self.clone(), RunnerServer::new(Control(self.clone())));
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let (this, control) = (this.clone(), control.clone());
            async move {
                Ok::<_, Infallible>(match request.uri().host() {
                    Some(tunnel::CONTROL) => control.oneshot(request).await.into_response(),
                    _ => this.show(request).await,
                })
            }
        });
        let mut serving = pin!(
            tunnel::runner_side().serve_connection(roost_link::bytes_of(socket, CancellationToken::new()), service)
        );
        match self.stop.run_until_cancelled(serving.as_mut()).await {
            Some(Err(why)) => format!("the link broke: {}", root_cause(&why)),
            Some(Ok(())) => "the hub closed the link".into(),
            None => {
                serving.as_mut().graceful_shutdown();
                let _ = tokio::time::timeout(GRACE, serving).await;
                String::new()
            }
        }
    }

    async fn show(&self, mut request: Request<Incoming>) -> axum::response::Response {
        let member = request.headers_mut().remove(tunnel::MEMBER).filter(|_| request.method() != Method::GET);
        if let Some(member) = member.as_ref().and_then(|member| member.to_str().ok()) {
            let (method, path) = (request.method(), request.uri().path());
            self.mount.journal.write(Level::Debug, format_args!("{member}, through the hub: {method} {path:.200}"));
        }
        match &self.surface {
            Surface::Host(host) if request.uri().host() == Some(tunnel::HOST) => {
                host.clone().oneshot(request).await.into_response()
            }
            _ if request.uri().host() != Some(tunnel::SURFACE) => hyper::StatusCode::NOT_FOUND.into_response(),
            Surface::Host(_) => {
                (hyper::StatusCode::NOT_FOUND, "This runner hosts deployments, which have addresses of their own.\n")
                    .into_response()
            }
            Surface::Own(routes) => routes.clone().oneshot(request).await.into_response(),
            Surface::OpenCode(proxy) => {
                proxy.pass(self.mount.engine().and_then(|engine| engine.server()), request).await
            }
        }
    }
}
