//! The links of runners, and the requests that pass through them.

mod forward;
mod onward;
mod passes;

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use hyper::{Request, Response, Uri, client::conn::http2::SendRequest};
use jiff::Timestamp;
use parking_lot::Mutex;
use roost_gateway::Failure;
use roost_link::{
    tunnel,
    wire::{Decision, State, host_client::HostClient, runner_client::RunnerClient},
};
use roost_model::network::root_cause;
use roost_proto::Empty;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tonic::{Code, body::Body};

pub use self::passes::Pass;
pub(crate) use self::passes::Passes;
use crate::{
    Hub, Result,
    accounts::{Access, Kind, Need},
    records::new_id,
    runners::Runner,
};

/// How many of a link's streams its surface may take. The rest are for messages and reports.
const SURFACE_STREAMS: usize = tunnel::MAX_STREAMS as usize / 2;
const PATIENCE: Duration = Duration::from_secs(15);
const REPLACED: &str = "a newer one has taken its place";
const RETURN: Duration = Duration::from_secs(60);

pub(crate) type Links = Mutex<HashMap<String, Arc<Link>>>;

pub struct Link {
    pub(crate) id: String,
    pub(crate) runner: String,
    opened: Instant,
    sender: SendRequest<Body>,
    pub(crate) state: watch::Sender<Arc<State>>,
    room: Arc<Semaphore>,
    /// The other replicas have been told of it.
    pub(crate) is_announced: AtomicBool,
    pub(crate) replaced: CancellationToken,
    pub(crate) ended: CancellationToken,
}

type Answer = Response<hyper::body::Incoming>;
type Sending = futures_util::future::BoxFuture<'static, hyper::Result<Answer>>;
type Channel = tower::util::ServiceFn<Box<dyn FnMut(Request<Body>) -> Sending + Send + Sync>>;

impl Link {
    fn new(id: String, runner: String, sender: SendRequest<Body>, ended: CancellationToken) -> Arc<Self> {
        let (state, is_announced, replaced) = Default::default();
        let (opened, room) = (Instant::now(), Semaphore::new(SURFACE_STREAMS).into());
        Self { id, runner, opened, sender, state, room, is_announced, replaced, ended }.into()
    }

    fn channel(&self, authority: &str) -> (Channel, Uri) {
        let mut sender = self.sender.clone();
        let send = move |request| Box::pin(sender.send_request(request)) as Sending;
        (tower::service_fn(Box::new(send) as _), format!("http://{authority}").parse().unwrap_or_default())
    }

    pub(crate) fn control(&self) -> RunnerClient<Channel> {
        let (channel, origin) = self.channel(tunnel::CONTROL);
        RunnerClient::with_origin(channel, origin)
    }

    pub(crate) fn host(&self) -> HostClient<Channel> {
        let (channel, origin) = self.channel(tunnel::HOST);
        HostClient::with_origin(channel, origin).max_decoding_message_size(tunnel::MAX_HOST_MESSAGE_BYTES)
    }

    /// Resolves once the runner has first reported, to what takes its later reports and says why they have ended.
    async fn hear(&self) -> std::result::Result<impl Future<Output = String>, String> {
        let opening = async {
            let mut states = self.control().watch(Empty {}).await?.into_inner();
            let first = states.message().await?.ok_or_else(|| tonic::Status::aborted("it has sent no report"))?;
            self.state.send_replace(first.into());
            Ok::<_, tonic::Status>(states)
        };
        let mut states = (tokio::time::timeout(PATIENCE, opening).await.map_err(|_| "it says nothing")?)
            .map_err(|status| format!("it does not speak as a runner does: {}", root_cause(&status)))?;
        Ok(async move {
            loop {
                match states.message().await {
                    Ok(Some(state)) => _ = self.state.send_replace(state.into()),
                    // It is stopping, and closes the link once its last replies are out.
                    Ok(None) => break tokio::time::sleep(PATIENCE).await,
                    Err(_) => break,
                }
            }
            "its reports have stopped".into()
        })
    }

    pub fn state(&self) -> Arc<State> {
        self.state.borrow().clone()
    }

    /// The runner's refusals are the caller's to read.
    pub async fn decide(&self, decision: Decision) -> Result<()> {
        match tokio::time::timeout(PATIENCE, self.control().decide(decision)).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(status)) if status.code() == Code::InvalidArgument => {
                Err(Failure::Conflict(status.message().into()))
            }
            _ => Err(Failure::Upstream("the runner did not answer; look whether the request is still there".into())),
        }
    }
}

/// Takes a link off the list when its task ends, however it ends.
struct Listed<'a>(&'a Hub, Arc<Link>);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        let mut links = self.0.links.lock();
        if links.get(&self.1.runner).is_some_and(|listed| Arc::ptr_eq(listed, &self.1)) {
            links.remove(&self.1.runner);
        }
    }
}

impl Hub {
    /// At this replica or through another.
    pub async fn link(self: &Arc<Self>, runner: &str) -> Result<Option<Arc<Link>>> {
        match self.link_here(runner) {
            None if self.store.is_shared() => Box::pin(self.link_elsewhere(runner)).await,
            here => Ok(here),
        }
    }

    /// The same, if that runner hosts deployments.
    pub(crate) async fn host_link(self: &Arc<Self>, runner: &str) -> Result<Option<Arc<Link>>> {
        Ok(self.link(runner).await?.filter(|link| link.state().hosts))
    }

    pub(crate) fn link_here(&self, runner: &str) -> Option<Arc<Link>> {
        self.links.lock().get(runner).cloned()
    }

    pub(crate) fn is_online(&self, runner: &str) -> bool {
        self.link_here(runner).is_some() || self.replicas.online.read().contains_key(runner)
    }

    /// Whether its last link has had time to come back, and has not.
    pub fn is_vacant(&self, runner: &Runner) -> bool {
        let since = runner.last_seen.unwrap_or_default().max(self.opened_at);
        !self.is_online(&runner.id) && since + RETURN < Timestamp::now()
    }

    pub fn runners_online(&self) -> usize {
        self.links.lock().len().max(self.replicas.online.read().len())
    }

    /// Stands for the caller's credential once, for a minute, at the runner's tunnel or origin.
    pub async fn ticket(&self, access: &Access) -> Result<String> {
        self.derive(Kind::Ticket, &access.token.hash, &access.runner()?.id).await
    }

    pub async fn accept_link<B>(self: &Arc<Self>, ticket: &str, request: &mut Request<B>) -> Result<Response<()>>
    where
        B: 'static,
    {
        let (parent, runner) = self.redeem(ticket).await?;
        let (pass, hub) = (self.pass(parent, runner, Need::Linker).await?, self.clone());
        let (response, socket) = roost_link::accept(request)?;
        self.spawn(async move {
            let (Some(socket), ended) = (socket.await, CancellationToken::new()) else { return };
            let _ended = ended.clone().drop_guard();
            let Ok((sender, driving)) = tunnel::hub_side().handshake(roost_link::bytes_of(socket, ended.clone())).await
            else {
                return;
            };
            let link = Link::new(new_id("link"), pass.runner.clone(), sender, ended);
            let why = tokio::select! {
                ended = driving => ended.map_or_else(|why| root_cause(&why), |()| "it was closed".into()),
                why = Box::pin(hub.attend(&link)) => why,
                () = pass.revoked.cancelled() => "its credential no longer lets it in".into(),
            };
            tracing::info!("the link of {} has ended: {why:.300}", link.runner);
            link.ended.cancel();
            let _ = hub.withdraw_link(&link).await;
            let _ = hub.note_seen(&link.runner).await;
        });
        Ok(response)
    }

    /// The newest link of a runner replaces the one before it, which may be dead, whichever has reported first.
    fn list(&self, link: &Arc<Link>) -> Option<Listed<'_>> {
        let mut links = self.links.lock();
        links.get(&link.runner).is_none_or(|listed| listed.opened <= link.opened).then(|| {
            links.insert(link.runner.clone(), link.clone()).inspect(|earlier| earlier.replaced.cancel());
            Listed(self, link.clone())
        })
    }

    /// Returns why the link is to end.
    async fn attend(self: &Arc<Self>, link: &Arc<Link>) -> String {
        let listening = match link.hear().await {
            Ok(listening) => listening,
            Err(why) => return why,
        };
        let Some(_listed) = self.list(link) else { return REPLACED.into() };
        if let Err(why) = self.announce(link).await {
            return why.to_string();
        }
        let mut control = link.control();
        self.spawn(async move { _ = control.welcome(Empty {}).await });

        if link.state().hosts {
            self.spawn(self.clone().settle_host(link.clone()));
        }
        tokio::select! {
            why = listening => why,
            never = self.carry(link) => match never {},
            () = link.replaced.cancelled() => {
                let _ = tokio::time::timeout(PATIENCE, link.control().dismiss(Empty {})).await;
                REPLACED.into()
            }
        }
    }
}
