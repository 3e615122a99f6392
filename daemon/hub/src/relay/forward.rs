//! Passing a request to a runner's web surface, and its answer back, a chunk at a time.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use hyper::{
    Method, Request, Response, StatusCode, Uri, Version,
    body::{Body as HttpBody, Frame, Incoming, SizeHint},
    ext::Protocol,
    header::{CONNECTION, HOST, HeaderValue, UPGRADE},
};
use roost_gateway::Failure;
use roost_link::tunnel;
use roost_model::network::root_cause;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::WaitForCancellationFutureOwned;
use tonic::body::Body;

use super::{Pass, SURFACE_STREAMS};
use crate::{Hub, Result};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A body that breaks off when its pass is revoked, so that a part of it cannot be taken for the whole.
struct Guarded {
    body: Incoming,
    revoked: Pin<Box<WaitForCancellationFutureOwned>>,
    _held: (Arc<Pass>, Option<OwnedSemaphorePermit>),
}

fn guarded(body: Incoming, pass: &Arc<Pass>, room: Option<OwnedSemaphorePermit>) -> Body {
    match body.is_end_stream() {
        true => Body::empty(),
        false => Body::new(Guarded {
            body,
            revoked: Box::pin(pass.revoked.clone().cancelled_owned()),
            _held: (pass.clone(), room),
        }),
    }
}

impl HttpBody for Guarded {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<std::result::Result<Frame<Bytes>, BoxError>>> {
        match self.revoked.as_mut().poll(task) {
            Poll::Ready(()) => Poll::Ready(Some(Err("access was revoked".into()))),
            Poll::Pending => Pin::new(&mut self.body).poll_frame(task).map_err(Into::into),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Hub {
    /// The caller has taken the hub's credentials off the request.
    pub async fn forward(self: &Arc<Self>, pass: Arc<Pass>, mut request: Request<Incoming>) -> Result<Response<Body>> {
        let link = self.link(&pass.runner).await?.ok_or_else(|| Failure::Upstream("this runner is offline".into()))?;
        let busy = |_| Failure::Throttled(format!("this runner has {SURFACE_STREAMS} requests open already"));
        let room = link.room.clone().try_acquire_owned().map_err(busy)?;
        let browser = roost_link::is_upgrade(request.headers()).then(|| hyper::upgrade::on(&mut request));
        let (mut head, body) = request.into_parts();
        let path = head.uri.path_and_query().filter(|_| head.method != Method::CONNECT).cloned();
        let uri = path.and_then(|path| {
            Uri::builder().scheme("http").authority(tunnel::SURFACE).path_and_query(path).build().ok()
        });
        (head.uri, head.version) =
            (uri.ok_or_else(|| Failure::Invalid("the request has no path".into()))?, Version::HTTP_2);
        head.extensions.clear();
        head.headers.remove(HOST);
        head.headers.insert(tunnel::MEMBER, pass.member.clone().unwrap_or(HeaderValue::from_static("")));
        if browser.is_some() {
            head.method = Method::CONNECT;
            head.extensions.insert(Protocol::from_static("websocket"));
        }
        let sending = link.sender.clone().send_request(Request::from_parts(head, guarded(body, &pass, None)));
        let mut response = (pass.revoked.run_until_cancelled(sending).await)
            .ok_or_else(|| Failure::Denied("access was revoked".into()))?
            .map_err(|why| Failure::Upstream(format!("the runner did not answer: {}", root_cause(&why))))?;
        *response.version_mut() = Version::HTTP_11;
        let Some(browser) = browser.filter(|_| response.status() == StatusCode::OK) else {
            return Ok(response.map(|body| guarded(body, &pass, Some(room))));
        };
        let runner = hyper::upgrade::on(&mut response);
        self.spawn(async move {
            let splicing = link.ended.run_until_cancelled(tunnel::splice(browser, runner));
            pass.revoked.run_until_cancelled(splicing).await;
            drop(room);
        });
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        let upgrade = [(CONNECTION, "upgrade"), (UPGRADE, "websocket")];
        response.headers_mut().extend(upgrade.map(|(name, value)| (name, HeaderValue::from_static(value))));
        Ok(response.map(|_| Body::empty()))
    }
}
