//! Handing a message to OpenCode.
//!
//! OpenCode takes about as long to route a request as the disk takes to flush the message. So the request's head can go
//! out during that flush. Its body, without which OpenCode does nothing, follows once the message is stored.

use std::{io, time::Duration};

use futures_util::stream;
use reqwest::{Body, Method, header::CONTENT_TYPE};
use roost_gateway::rest::Answer;
use roost_runtime::{
    Error, ErrorKind,
    engine::{Major, Outside},
};
use serde_json::{Value, json};
use tokio::{sync::oneshot, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    client::{Client, DEADLINE, Result, read, without_nulls},
    events::Answered,
    v1,
};

/// A request that has had no message by then, as when that waits for a slot, ends empty and is refused.
const LAPSE: Duration = Duration::from_secs(1);

/// A request whose body is yet to come.
pub(super) struct Opening {
    pub session: String,
    body: oneshot::Sender<Vec<u8>>,
    reply: AbortOnDropHandle<Result<Answer>>,
}

impl Opening {
    /// Gives the message back if the request has ended without it.
    fn finish(self, message: Vec<u8>) -> std::result::Result<AbortOnDropHandle<Result<Answer>>, Vec<u8>> {
        self.body.send(message).map(|()| self.reply)
    }
}

impl Client {
    pub(super) fn open_prompt(&self, session: &str) -> Opening {
        let (body, mut coming) = oneshot::channel();
        let awaited = async move {
            let in_time = timeout(LAPSE, &mut coming).await.ok().and_then(std::result::Result::ok);
            coming.close();
            io::Result::Ok(in_time.or_else(|| coming.try_recv().ok()).unwrap_or_default())
        };
        let request = match self.major {
            Major::V1 => self.request(Method::POST, &format!("/session/{session}/message"), &[]),
            Major::V2 => self.request(Method::POST, &format!("/session/{session}/prompt"), &[]).timeout(DEADLINE),
        };
        let request = request.header(CONTENT_TYPE, "application/json").body(Body::wrap_stream(stream::once(awaited)));
        Opening {
            session: session.into(),
            body,
            reply: AbortOnDropHandle::new(tokio::spawn(Self::send_patiently(request))),
        }
    }

    /// With its ids fixed, a message that is sent twice is taken once. v2 replies once it has the message. v1 replies
    /// with the turn's last step, sooner than its events tell of that, and goes on if the request is dropped.
    pub(super) async fn prompt(
        &self,
        session: &str,
        id: &str,
        turn: &Outside<'_>,
        mut opened: Option<Opening>,
    ) -> Result<Option<Answered>> {
        if let (Major::V2, Some(agent)) = (self.major, turn.agent) {
            opened = None;
            self.post(&format!("/session/{session}/agent"), json!({ "agent": agent })).await?;
        }
        let message = without_nulls(self.message(id, turn)).to_string().into_bytes();
        let reply = match opened {
            Some(opening) => opening.finish(message),
            None => Err(message),
        };
        let unreached = || Error::new(ErrorKind::Stopped, "OpenCode is not reached");
        let reply = reply.or_else(|message| self.open_prompt(session).finish(message)).map_err(|_| unreached())?;
        let answer = reply.await.map_err(|_| unreached())??;
        Ok((self.major == Major::V1).then(|| read::<v1::Message>(&answer).ok()).flatten().map(Into::into))
    }

    fn message(&self, id: &str, turn: &Outside<'_>) -> Value {
        let urls = turn
            .images
            .iter()
            .map(|image| (&image.media_type, format!("data:{};base64,{}", image.media_type, image.base64)));
        match self.major {
            Major::V1 => {
                let part = |number: usize| format!("prt{}{number:02}", &id[3..]);
                let files = urls
                    .zip(1..)
                    .map(|((mime, url), number)| json!({"id": part(number), "type": "file", "mime": mime, "url": url}));
                let parts: Value =
                    [json!({"id": part(0), "type": "text", "text": turn.text})].into_iter().chain(files).collect();
                json!({"messageID": id, "agent": turn.agent, "parts": parts})
            }
            Major::V2 => {
                let files: Value = urls.map(|(_, uri)| json!({ "uri": uri })).collect();
                json!({"id": id, "text": turn.text, "files": files, "delivery": "queue"})
            }
        }
    }
}
