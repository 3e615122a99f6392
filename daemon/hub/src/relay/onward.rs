//! Reaching a runner that is linked to another replica, which passes on whatever it is sent as the runner's link would.

use std::sync::Arc;

use hyper::{Method, Request, Response, StatusCode, body::Incoming};
use jiff::{SignedDuration, Timestamp};
use roost_gateway::{Failure, digest, integrations::web_url};
use roost_link::tunnel;
use roost_model::network::root_cause;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;

use super::Link;
use crate::{Hub, Result, records::expiring, replicas::Presence};

const TICKET_LIFE: SignedDuration = SignedDuration::from_mins(1);

async fn pass_on(link: Arc<Link>, mut request: Request<Incoming>) -> hyper::Result<Response<Incoming>> {
    let near = (request.method() == Method::CONNECT).then(|| hyper::upgrade::on(&mut request));
    let mut response = link.sender.clone().send_request(request.map(Body::new)).await?;
    if let Some(near) = near.filter(|_| response.status() == StatusCode::OK) {
        let splicing = tunnel::splice(near, hyper::upgrade::on(&mut response));
        tokio::spawn(link.ended.clone().run_until_cancelled_owned(splicing));
    }
    Ok(response)
}

impl Hub {
    pub(super) async fn link_elsewhere(self: &Arc<Self>, runner: &str) -> Result<Option<Arc<Link>>> {
        let slot = self.replicas.onward.lock().entry(runner.into()).or_default().clone();
        let mut slot = slot.lock().await;
        let announced = self.replicas.online.read().get(runner).cloned();
        let is_current =
            |link: &&Arc<Link>| !link.ended.is_cancelled() && announced.as_ref().is_none_or(|id| *id == link.id);
        if slot.as_ref().filter(is_current).is_none() {
            let Some(presence) = self.record::<Presence>("online", runner).await? else { return Ok(None) };
            let failed = |why: &Failure| tracing::warn!("the replica at {} is not reached: {why}", presence.address);
            *slot = match self.dial_replica(&presence).await.inspect_err(failed) {
                Err(of_the_store @ Failure::Internal(_)) => return Err(of_the_store),
                dialled => dialled.ok(),
            };
        }
        Ok(slot.clone())
    }

    /// Only a replica can put a ticket into the store, so that is its proof.
    async fn dial_replica(
        self: &Arc<Self>,
        Presence { runner, link: id, address, .. }: &Presence,
    ) -> Result<Arc<Link>> {
        let (ticket, until) = (roost_store::random_id(40), Timestamp::now() + TICKET_LIFE);
        self.store.commit(expiring("onward", &digest(&ticket), until, &(runner, until))).await?;
        let public = web_url(&self.site.url)?;
        let name = public.host_str().unwrap_or_default();
        let url = web_url(&match self.site.settings.tls {
            Some(_) => format!("https://{name}:{}/v1/replicas/link", address.port()),
            None => format!("http://{address}/v1/replicas/link"),
        })?;
        let socket = roost_link::connect(self.site.network(&url).pinned(name, *address), url, Some(&ticket)).await?;
        let ended = CancellationToken::new();
        let handshake = tunnel::hub_side().handshake(roost_link::bytes_of(socket, ended.clone())).await;
        let (sender, driving) = handshake.map_err(|why| Failure::Upstream(root_cause(&why)))?;
        let (link, (heard, is_heard)) =
            (Link::new(id.clone(), runner.clone(), sender, ended), tokio::sync::oneshot::channel());
        let own = link.clone();
        self.spawn(async move {
            let _ended = own.ended.clone().drop_guard();
            let listening = async {
                let listening = own.hear().await.ok()?;
                let _ = heard.send(());
                Some(listening.await)
            };
            tokio::select! { _ = driving => {}, _ = Box::pin(listening) => {} }
        });
        is_heard.await.map(|()| link).map_err(|_| Failure::Upstream("the runner has left it".into()))
    }

    pub async fn accept_replica<B: 'static>(&self, ticket: &str, request: &mut Request<B>) -> Result<Response<()>> {
        let taken = self.take::<(String, Timestamp)>("onward", &digest(ticket)).await?;
        let (runner, _) = taken
            .filter(|(_, until)| *until > Timestamp::now())
            .ok_or_else(|| Failure::NotOwner("this needs a replica's ticket".into()))?;
        let link = self.link_here(&runner).ok_or_else(|| Failure::Upstream("this runner is offline".into()))?;
        let (response, socket) = roost_link::accept(request)?;
        self.spawn(async move {
            let Some(socket) = socket.await else { return };
            let bytes = roost_link::bytes_of(socket, link.ended.clone());
            let service = hyper::service::service_fn(move |request| pass_on(link.clone(), request));
            let _ = tunnel::runner_side().serve_connection(bytes, service).await;
        });
        Ok(response)
    }
}
