//! Showing stored replies in their Slack threads. It goes on whether or not the runner is still there.

use std::{pin::pin, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::StreamExt;
use jiff::Timestamp;
use roost_gateway::{Failure, digest};
use roost_store::{Batch, Key};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Message, slack::posts_of};
use crate::{
    Hub, Result,
    records::{in_order, table},
};

/// Slack takes about 50 edits a minute.
const PACE: Duration = Duration::from_millis(1200);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const GIVE_UP_AFTER: Duration = Duration::from_hours(24);

/// How much of a reply its thread shows. A stored format.
#[derive(Default, Serialize, Deserialize)]
struct Shown {
    message: String,
    /// Slack's time of each post, which is its id, and the digest of its text.
    posts: Vec<(String, String)>,
    asks: Option<String>,
}

fn outbox_of(conversation: &str) -> Key {
    table("outbox").text(conversation)
}

fn key_of(message: &Message) -> Key {
    outbox_of(&message.conversation).text(&in_order(message.at)).text(&message.id)
}

impl Hub {
    pub(crate) async fn open_outbox(self: &Arc<Self>) -> Result<()> {
        for shown in self.all::<Shown>(table("outbox")).await? {
            self.record("message", &shown.message).await?.iter().for_each(|message| self.keep_showing(message));
        }
        Ok(())
    }

    pub(super) async fn save_reply(self: &Arc<Self>, message: &Message) -> Result<()> {
        if message.thread.channel.is_empty() {
            return Ok(self.store.commit(message.save()).await?);
        }
        let new = Shown { message: message.id.clone(), ..Shown::default() };
        self.store.commit(message.save().update(key_of(message), |old| old.or(Some(new)))).await?;
        self.keep_showing(message);
        Ok(())
    }

    fn keep_showing(self: &Arc<Self>, message: &Message) {
        let (id, key) = (message.id.clone(), key_of(message));
        if !self.connectors.showing.lock().insert(id.clone()) {
            return;
        }
        let hub = self.clone();
        self.spawn(async move {
            let pauses = ExponentialBuilder::new().with_max_delay(LONGEST_PAUSE).with_jitter().without_max_times();
            let (mut pauses, mut failing_since) = (pauses.build(), None);
            while let Err(why) = Box::pin(hub.show(&id, &mut failing_since)).await {
                let is_hopeless = failing_since.get_or_insert_with(Instant::now).elapsed() > GIVE_UP_AFTER;
                if is_hopeless || matches!(why, Failure::NotFound(_)) {
                    tracing::warn!("the reply to {id} is not posted: {why}");
                    let _ = hub.store.commit(Batch::new().delete(key)).await;
                    break;
                }
                sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
            }
            hub.connectors.showing.lock().remove(&id);
        });
    }

    /// After an outage, the replies that are done go out in order.
    async fn wait_for_earlier(&self, message: &Message) -> Result<()> {
        let mut changes = self.store.watch(outbox_of(&message.conversation));
        for earlier in self
            .all::<Shown>(outbox_of(&message.conversation))
            .await?
            .iter()
            .take_while(|other| other.message != message.id)
        {
            let Some(earlier) =
                self.record("message", &earlier.message).await?.filter(|earlier: &Message| earlier.reply.is_done)
            else {
                continue;
            };
            while self.store.get::<Shown>(&key_of(&earlier)).await?.is_some() && changes.changed().await.is_ok() {}
        }
        Ok(())
    }

    async fn show(self: &Arc<Self>, id: &str, failing_since: &mut Option<Instant>) -> Result<()> {
        let lease = self.store.lease(id).await?;
        tokio::select! {
            shown = self.show_alone(id, failing_since) => shown,
            () = lease.lost() => Err(Failure::Internal("the database is out of reach".into())),
        }
    }

    async fn show_alone(self: &Arc<Self>, id: &str, failing_since: &mut Option<Instant>) -> Result<()> {
        let message = self.message(id).await?;
        let Some(mut shown) = self.store.get(&key_of(&message)).await? else { return Ok(()) };
        self.wait_for_earlier(&message).await?;
        let mut changes = pin!(self.clone().follow_message(id.into()));
        while let Some(message) = changes.next().await {
            let outcome = self.catch_up(&message, &mut shown).await;
            self.note_problem(
                &message.connector,
                outcome.as_ref().err().map(|why| format!("a reply is not posted yet: {why}")),
            );
            *failing_since = outcome.map(|()| None)?;
            if message.reply.is_done {
                return Ok(self.store.commit(Batch::new().delete(key_of(&message))).await?);
            }
            sleep(PACE).await;
        }
        Err(Failure::Internal("the message cannot be read".into()))
    }

    /// Each post is noted at once, so that it is edited and not repeated.
    async fn catch_up(&self, message: &Message, shown: &mut Shown) -> Result<()> {
        let (Message { reply, thread, .. }, key) = (message, key_of(message));
        let connector = self.connector(&message.runner, &message.connector).await?;
        let slack = self.slack(&self.secrets(&connector).await?.bot_token);
        let failure = reply.error.iter().map(|why| format!(":warning: {why}"));
        let posts: Vec<_> = reply.parts.iter().cloned().chain(failure).flat_map(|part| posts_of(&part)).collect();
        let is_edited = shown.posts.len() >= posts.len();
        for (place, text) in posts.iter().enumerate() {
            match shown.posts.get_mut(place) {
                Some((_, old)) if *old == digest(text) => {}
                Some((ts, old)) => *old = slack.edit(thread, ts, Some(text)).await.map(|()| digest(text))?,
                None => {
                    shown.posts.push((slack.post(thread, text).await?, digest(text)));
                    self.store.commit(Batch::new().put(key.clone(), shown)).await?;
                }
            }
        }
        // Text that a model began and then took back.
        while let Some((ts, _)) = shown.posts.get(posts.len()).filter(|_| reply.is_done) {
            slack.edit(thread, ts, None).await?;
            shown.posts.remove(posts.len());
        }
        if shown.asks != reply.asks {
            // A question that has taken the place of other text is younger than its post.
            let now = || format!("{}.{:06}", Timestamp::now().as_second(), Timestamp::now().subsec_microsecond());
            let since = shown.posts.last().map(|(ts, _)| if is_edited { now() } else { ts.clone() });
            shown.asks.clone_from(&reply.asks);
            self.store.commit(message.asking(reply.asks.clone().zip(since)).put(key, shown)).await?;
        }
        Ok(())
    }
}
