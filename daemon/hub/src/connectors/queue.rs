//! The messages that wait for a runner or are being answered, and their conversations. These are stored formats.

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use roost_gateway::{Failure, digest};
use roost_link::wire::Progress;
use roost_store::{Batch, Key, Range};
use serde::{Deserialize, Serialize};

use super::Connector;
use crate::{
    Hub, Result,
    records::{expiring, in_order, missing, of_runner, table},
};

const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_WAITING: i64 = 10_000;
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_PARTS: usize = 10_000;
/// For this long after its reply, a message that comes again is known.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(7 * 24);
/// For this long after its last message, a conversation is known.
const CONVERSATION_KEPT: SignedDuration = SignedDuration::from_hours(90 * 24);
const FORGOTTEN_AT_ONCE: usize = 32;

/// What a connector has heard.
pub(super) struct Heard {
    /// The same each time that it is sent.
    pub key: String,
    pub thread: Thread,
    pub sender: String,
    pub text: String,
    /// The request that its sender has been shown.
    pub answers: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Thread {
    /// Empty for a webhook.
    pub channel: String,
    pub id: String,
}

#[derive(Serialize, Deserialize)]
pub struct Message {
    pub id: String,
    pub conversation: String,
    pub reply: Reply,
    pub(super) connector: String,
    pub(super) runner: String,
    pub(super) thread: Thread,
    pub(super) sender: String,
    pub(super) text: String,
    pub(super) answers: Option<String>,
    pub(super) at: Timestamp,
    /// The mount that may have it.
    pub(super) given_to: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub parts: Vec<String>,
    pub asks: Option<String>,
    pub is_done: bool,
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    pub connector: String,
    /// The start of its first message.
    pub title: String,
    pub updated_at: Timestamp,
    /// How many of its messages have no finished reply.
    pub open: u32,
    pub asking: Option<Asking>,
}

/// A request that a Slack thread shows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Asking {
    pub request: String,
    /// Slack's time of the post. Only what is said after it can be an answer.
    pub(super) since: String,
    /// The message in whose reply it is.
    message: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Queued {
    pub id: String,
    pub conversation: String,
    pub is_answer: bool,
}

pub(super) fn queue_of(runner: &str) -> Key {
    of_runner(runner, "queue")
}

fn conversation_key(runner: &str, id: &str) -> Key {
    of_runner(runner, "conversation").text(id)
}

fn latest_key(runner: &str, at: Timestamp, id: &str) -> Key {
    of_runner(runner, "latest").text(&in_order(at)).text(id)
}

fn id_of(kind: &str, parts: &[&str]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, parts.iter().map(digest).collect::<String>().as_bytes());
    format!("{kind}_{}", hex::encode(&digest.as_ref()[..12]))
}

impl Thread {
    pub fn conversation(&self, connector: &Connector) -> String {
        id_of("conv", &[&connector.id, &self.channel, &self.id])
    }
}

impl Reply {
    pub(super) fn fail(&mut self, why: impl std::fmt::Display) {
        (self.asks, self.is_done, self.error) = (None, true, Some(format!("{why:.1500}")));
    }

    pub(super) fn len(&self) -> usize {
        self.parts.iter().map(String::len).sum()
    }

    /// What a runner sends is not trusted to fit.
    pub(super) fn apply(&mut self, Progress { part, keep, text, asks, is_done, error }: Progress) {
        let place = (part as usize).min(self.parts.len());
        let old = self.parts.get(place).map_or("", String::as_str);
        let kept = old.floor_char_boundary(keep as usize);
        if self.len() - old.len() + kept + text.len() > MAX_REPLY_BYTES || place >= MAX_PARTS {
            return self.fail("the rest is too long to pass on");
        }
        self.parts.resize(self.parts.len().max(place + 1), String::new());
        self.parts[place].replace_range(kept.., &text);
        (self.asks, self.is_done, self.error) = (asks, is_done, error);
    }

    pub fn text(&self) -> String {
        self.parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}

impl Message {
    fn place(&self) -> Key {
        queue_of(&self.runner).text(&in_order(self.at)).text(&self.id)
    }

    fn queued(&self) -> Queued {
        Queued { id: self.id.clone(), conversation: self.conversation.clone(), is_answer: self.answers.is_some() }
    }

    /// From a post on, a yes or a no in the thread is about this request.
    pub(super) fn asking(&self, request: Option<(String, String)>) -> Batch {
        let message = self.id.clone();
        Batch::new().update(conversation_key(&self.runner, &self.conversation), move |old: Option<Conversation>| {
            let old = old?;
            let others = old.asking.clone().filter(|asking| asking.message != message);
            Some(Conversation {
                asking: request.map(|(request, since)| Asking { request, since, message }).or(others),
                ..old
            })
        })
    }

    /// One whose reply is done leaves the queue, and cannot be saved again.
    pub(super) fn save(&self) -> Batch {
        let waiting = Batch::new().expect(self.place(), Some(&self.queued()));
        if !self.reply.is_done {
            return waiting.put(table("message").text(&self.id), self);
        }
        let answered =
            |old: Option<Conversation>| old.map(|old| Conversation { open: old.open.saturating_sub(1), ..old });
        (waiting.and(expiring("message", &self.id, Timestamp::now() + REMEMBERED, self)).delete(self.place()))
            .add(of_runner(&self.runner, "waiting"), -1)
            .update(conversation_key(&self.runner, &self.conversation), answered)
    }
}

impl Hub {
    pub async fn conversation(&self, runner: &str, id: &str) -> Result<Option<Conversation>> {
        Ok(self.store.get(&conversation_key(runner, id)).await?)
    }

    /// The latest ones first.
    pub async fn conversations(&self, runner: &str, most: usize) -> Result<Vec<Conversation>> {
        let ids = self.store.scan::<String>(Range::new(of_runner(runner, "latest")).reversed().limit(most)).take(most);
        ids.err_into().try_filter_map(|id| async move { self.conversation(runner, &id).await }).try_collect().await
    }

    /// Deletes the oldest few that are past their time and have no message open. Each new conversation does this.
    async fn forget_conversations(&self, runner: &str) -> Result<Batch> {
        let (oldest, horizon) =
            (Range::new(of_runner(runner, "latest")).limit(FORGOTTEN_AT_ONCE), Timestamp::now() - CONVERSATION_KEPT);
        let mut batch = Batch::new();
        for id in self.store.range::<String>(&oldest).await?.items {
            let Some(old) = self.conversation(runner, &id).await?.filter(|old| old.updated_at < horizon) else { break };
            if old.open == 0 {
                let key = conversation_key(runner, &id);
                batch =
                    batch.expect(key.clone(), Some(&old)).delete(key).delete(latest_key(runner, old.updated_at, &id));
            }
        }
        Ok(batch)
    }

    pub(super) async fn message(&self, id: &str) -> Result<Message> {
        self.record("message", id).await?.ok_or_else(|| missing("message", id))
    }

    pub(crate) async fn drop_queue(&self, runner: &str) -> Result<()> {
        let waiting: Vec<Queued> = self.all(queue_of(runner)).await?;
        Ok(self
            .store
            .commit(waiting.iter().fold(Batch::new(), |batch, queued| batch.delete(table("message").text(&queued.id))))
            .await?)
    }

    /// Stores a message unless it has come before, and says whether it is new.
    pub(super) async fn enqueue(&self, connector: &Connector, heard: Heard) -> Result<(Message, bool)> {
        let (Heard { key, thread, sender, text, answers }, runner) = (heard, &connector.runner);
        if !connector.allow.contains(&sender) {
            return Err(Failure::Denied(format!("`{sender:.80}` is not on this connector's allow-list")));
        }
        if text.trim().is_empty() || text.len() > MAX_TEXT_BYTES {
            return Err(Failure::Invalid(format!("a message has some text, and at most {} KiB", MAX_TEXT_BYTES >> 10)));
        }
        let (id, conversation) = (id_of("msg", &[&connector.id, &key]), thread.conversation(connector));
        loop {
            if let Some(known) = self.record::<Message>("message", &id).await? {
                return match (&known.text, &known.conversation, &known.sender) == (&text, &conversation, &sender) {
                    true => Ok((known, false)),
                    false => Err(Failure::Conflict("another message has come with this id".into())),
                };
            }
            if self.store.get(&of_runner(runner, "waiting")).await? >= Some(MAX_WAITING) {
                return Err(Failure::Throttled(format!("{MAX_WAITING} messages are waiting for this runner")));
            }
            let (old, at) = (self.conversation(runner, &conversation).await?, Timestamp::now());
            let latest = |at| latest_key(runner, at, &conversation);
            let (key, title) = (conversation_key(runner, &conversation), format!("{:.80}", text.trim()));
            let batch =
                Batch::new().expect::<Message>(table("message").text(&id), None).expect(key.clone(), old.as_ref());
            let batch = match &old {
                Some(old) => batch.delete(latest(old.updated_at)),
                None => batch.and(Box::pin(self.forget_conversations(runner)).await?),
            };
            let now = match old {
                Some(old) => Conversation { updated_at: at, open: old.open + 1, ..old },
                None => Conversation {
                    id: conversation.clone(),
                    connector: connector.name.clone(),
                    title,
                    updated_at: at,
                    open: 1,
                    asking: None,
                },
            };
            let message = Message {
                id: id.clone(),
                conversation: conversation.clone(),
                reply: Reply::default(),
                connector: connector.id.clone(),
                runner: runner.clone(),
                thread: thread.clone(),
                sender: sender.clone(),
                text: text.clone(),
                answers: answers.clone(),
                at,
                given_to: None,
            };
            let batch = (batch.put(key, &now).put(latest(at), &conversation).add(of_runner(runner, "waiting"), 1))
                .put(message.place(), &message.queued());
            match self.store.commit(batch.put(table("message").text(&id), &message)).await {
                Err(roost_store::Error::Conflict) => {}
                stored => return Ok(stored.map(|()| (message, true))?),
            }
        }
    }

    /// A message as it is now and after each change, until its reply is done.
    pub fn follow_message(self: Arc<Self>, id: String) -> impl Stream<Item = Message> + Send {
        let start = (self.store.watch(table("message").text(&id)), self, id, Duration::ZERO);
        stream::unfold(Some(start), |state| async {
            let (mut changes, hub, id, patience) = state?;
            let _ = tokio::time::timeout(patience, changes.changed()).await;
            let message = hub.message(&id).await.ok()?;
            let rest = (!message.reply.is_done).then_some((changes, hub, id, Duration::MAX));
            Some((message, rest))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn text_that_is_replaced_does_not_count_towards_the_limit() {
        let (mut reply, whole) =
            (Reply::default(), Progress { text: "a".repeat(MAX_REPLY_BYTES), ..Progress::default() });
        reply.apply(whole.clone());
        reply.apply(whole);
        assert!(reply.error.is_none());
        reply.apply(Progress { part: 1, text: "a".into(), ..Progress::default() });
        assert!(reply.error.is_some());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn whatever_a_runner_sends_a_reply_grows_by_no_more_than_that(
            steps in prop::collection::vec((prop_oneof![0..4_u32, any::<u32>()], 0..12_u32, "[aé😀]{0,4}"), 0..40)
        ) {
            let mut reply = Reply::default();
            for (part, keep, text) in steps {
                let (parts, bytes) = (reply.parts.len(), reply.len());
                reply.apply(Progress { part, keep, text: text.clone(), ..Progress::default() });
                prop_assert!(reply.parts.len() <= parts + 1 && reply.len() <= bytes + text.len());
                prop_assert!(reply.parts[(part as usize).min(parts)].ends_with(&text));
            }
        }
    }
}
