//! The HTTP+SSE transport of revision 2024-11-05: replies come on one stream, whose first event says where to post.

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::{Client, RequestBuilder, Response, StatusCode, header::HeaderMap};
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use roost_model::{bounded_events, network::root_cause};
use sse_stream::Sse;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::link::MAX_MESSAGE_BYTES;
use crate::{Failure, Result};

pub(super) struct SseTransport {
    client: Client,
    headers: HeaderMap,
    endpoint: Url,
    events: BoxStream<'static, Sse>,
    /// Cancelled when the stream ends, though a post may still hang.
    ended: CancellationToken,
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(|error| Failure::Upstream(root_cause(&error.without_url())))?;
    match response.status() {
        StatusCode::UNAUTHORIZED => {
            Err(Failure::refused(response.headers().get("www-authenticate").and_then(|value| value.to_str().ok())))
        }
        status if status.is_success() => Ok(response),
        status => Err(Failure::Upstream(format!("HTTP {status}"))),
    }
}

impl SseTransport {
    pub async fn open(client: Client, url: &Url, headers: HeaderMap, ended: CancellationToken) -> Result<Self> {
        let response =
            send(client.get(url.clone()).headers(headers.clone()).header("accept", "text/event-stream")).await?;
        let mut events =
            bounded_events(response.bytes_stream().map_err(std::io::Error::other), MAX_MESSAGE_BYTES).boxed();
        let named = loop {
            match events.next().await {
                Some(event) if event.event.as_deref() == Some("endpoint") => break event.data,
                Some(event) if event.data.is_none() => {}
                _ => break None,
            }
        };
        // The credentials go with every post, so they may not be led elsewhere.
        let endpoint =
            named.and_then(|named| url.join(named.trim()).ok()).filter(|endpoint| endpoint.origin() == url.origin());
        let endpoint =
            endpoint.ok_or_else(|| Failure::Upstream("the event stream names no endpoint on its own origin".into()))?;
        Ok(Self { client, headers, endpoint, events, ended })
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = Failure;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<()>> + Send + 'static {
        let request = self.client.post(self.endpoint.clone()).headers(self.headers.clone()).json(&message);
        async move {
            // Its one word is read, so that the connection can be used again.
            send(request).await?.chunk().await.map(drop).or(Ok(()))
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while let Some(event) = self.events.next().await {
            if let Some(message) = event.data.and_then(|data| serde_json::from_str(&data).ok()) {
                return Some(message);
            }
        }
        self.ended.cancel();
        None
    }

    async fn close(&mut self) -> Result<()> {
        self.events = futures_util::stream::empty().boxed();
        Ok(())
    }
}
