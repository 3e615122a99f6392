//! OpenCode's event stream, handed out to the turns that follow its sessions.
//!
//! Nothing is replayed after a break. So an event mostly says when to look, and what counts is read from the API. The
//! exception is a last step that has been seen from its start, since asking for it would slow every turn by a fifth.

use std::{
    collections::HashMap,
    io,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use reqwest::{Method, StatusCode};
use roost_model::{bounded_events, network::root_cause};
use roost_runtime::{engine::Major, sessions::Ending};

use tokio::{sync::mpsc, time::timeout};

use super::{Client, OpenCode, follow::is_from_roost, history::Message, mirror::Wanted, v1, v2};

/// Several of its heartbeats.
const SILENCE: Duration = Duration::from_secs(40);
const TRIM_EVERY: Duration = Duration::from_secs(5);
/// Opening a directory for the first time can install its plugins.
const OPENING: Duration = Duration::from_secs(180);

pub(super) enum News {
    Connected,
    /// A permission request or a question has come or gone.
    Requests,
    /// A user's message is stored.
    Said {
        session: String,
        message: String,
    },
    Of(String, Signal),
    Nothing,
}

pub(super) enum Signal {
    /// A step has begun, so all of its text is yet to come.
    Opened(String),
    Delta {
        message: String,
        text: String,
        is_reasoning: bool,
    },
    /// Some text is whole.
    Written,
    Changed,
    /// A step without calls has ended in good order.
    Answered(Answered),
    Requests,
    Retrying(String),
    Failed(Ending),
    Idle,
}

pub(super) struct Answered {
    /// The id of the user's message.
    pub asked: String,
    pub step: Box<Message>,
}

impl OpenCode {
    /// The signals of a session, until the stream breaks.
    pub(super) async fn subscribe(&self, session: &str) -> (Client, mpsc::UnboundedReceiver<Signal>) {
        loop {
            self.site.ready().await;
            if let Some((followers, client)) = self.followers.lock().as_mut().zip(self.client()) {
                let (sender, signals) = mpsc::unbounded_channel();
                followers.retain(|_, follower| !follower.is_closed());
                followers.insert(session.into(), sender);
                return (client, signals);
            }
            tokio::task::yield_now().await;
        }
    }

    /// Returns why the stream ended, or `None` if the server is still starting.
    pub(super) async fn pump(&self, client: &Client, version: String) -> Option<String> {
        let response = match timeout(OPENING, client.request(Method::GET, "/event", &[]).send()).await {
            Ok(Ok(response)) if response.status().is_success() => response,
            Ok(Ok(response)) if response.status() == StatusCode::SERVICE_UNAVAILABLE => return None,
            Ok(Ok(response)) => {
                let status = response.status();
                return Some(format!("it answered {status}: {:.500}", response.text().await.unwrap_or_default()));
            }
            Ok(Err(why)) => return Some(root_cause(&why.without_url())),
            Err(_) => return Some(format!("it did not answer within {OPENING:?}")),
        };
        let chunks = stream::try_unfold((response, Instant::now()), |(mut response, mut trimmed)| async move {
            if trimmed.elapsed() > TRIM_EVERY {
                self.mark.trim_output();
                trimmed = Instant::now();
            }
            let chunk =
                timeout(SILENCE, response.chunk()).await.map_err(io::Error::other)?.map_err(io::Error::other)?;
            io::Result::Ok(chunk.map(|chunk| (chunk, (response, trimmed))))
        });
        let mut events = Box::pin(bounded_events(chunks, crate::MAX_MESSAGE_BYTES));
        let (mut first, mut second) = (v1::Decoder::default(), v2::Decoder::default());
        while let Some(event) = events.next().await {
            let data = event.data.unwrap_or_default();
            let news = if client.major == Major::V1 { first.read(&data) } else { second.read(&data) };
            let followers = &mut *self.followers.lock();
            match news.unwrap_or(News::Nothing) {
                News::Connected => {
                    followers.get_or_insert_with(HashMap::new);
                    self.site.set_ready(|report| report.version = Some(version.clone()));
                    let _ = self.to_mirror.send(Wanted::All);
                }
                News::Said { session, message } if !is_from_roost(&message) => {
                    _ = self.to_mirror.send(Wanted::One(session))
                }
                // A subagent's request is in a session of its own, and is for the turn that started it.
                News::Requests => {
                    followers.iter().flat_map(HashMap::values).for_each(|follower| _ = follower.send(Signal::Requests))
                }
                News::Of(session, signal) => {
                    _ = followers.as_ref().and_then(|all| all.get(&session)).map(|follower| follower.send(signal))
                }
                News::Said { .. } | News::Nothing => {}
            }
        }
        self.site.report.send_modify(|report| report.ready = false);
        *self.followers.lock() = None;
        Some("the connection ended or fell silent".into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Step {
        Begins,
        Writes,
        Calls,
        Ends,
    }

    /// The event in the words of v1, and of v2.
    fn told(step: Step, session: &str) -> [String; 2] {
        let id = format!("step of {session}");
        let of_message = |time: Value, finish: Value| {
            ("message.updated", "info", json!({"id": id, "role": "assistant", "time": time, "finish": finish}))
        };
        let of_part = |kind: &str| {
            let part = json!({"id": "p", "messageID": id, "type": kind, "callID": "c", "time": {"start": 1}, "state": {"status": "running"}});
            ("message.part.updated", "part", part)
        };
        let ((first, field, value), second) = match step {
            Step::Begins => (of_message(json!({"created": 1}), Value::Null), "session.step.started"),
            Step::Writes => (of_part("text"), "session.text.ended"),
            Step::Calls => (of_part("tool"), "session.tool.called"),
            Step::Ends => (of_message(json!({"completed": 2}), "stop".into()), "session.step.ended"),
        };
        let data = json!({"sessionID": session, "assistantMessageID": id, "finish": "stop"});
        [
            json!({"type": first, "properties": {"sessionID": session, field: value}}),
            json!({"type": second, "created": 1, "data": data}),
        ]
        .map(|event| event.to_string())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_step_is_an_answer_only_if_it_was_seen_from_its_start_and_made_no_call(
            events in prop::collection::vec(
                (prop::sample::select(&[Step::Begins, Step::Writes, Step::Calls, Step::Ends]), "[ab]", any::<prop::sample::Index>()),
                0..40,
            ),
        ) {
            let (mut first, mut second, mut whole) = (v1::Decoder::default(), v2::Decoder::default(), HashMap::new());
            for session in ["a", "b"] {
                second.read(&json!({"type": "session.inbox.delivered", "created": 1, "data": {"sessionID": session}}).to_string());
            }
            for (step, session, cut) in events {
                let [one, two] = told(step, &session);
                prop_assert!(first.read(&one[..cut.index(one.len())]).or(second.read(&two[..cut.index(two.len())])).is_none());
                let was_whole = step != Step::Writes && whole.insert(session.clone(), step == Step::Begins) == Some(true);
                let is_answer = |news| matches!(news, Some(News::Of(of, Signal::Answered(_))) if of == session);
                prop_assert_eq!([first.read(&one), second.read(&two)].map(is_answer), [step == Step::Ends && was_whole; 2]);
            }
        }
    }
}
