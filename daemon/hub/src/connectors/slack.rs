//! Slack's events, and its Web API.

use std::{sync::Arc, time::Duration};

use reqwest::{Method, StatusCode};
use roost_gateway::{Failure, rest::Answer};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Connector, Receipt,
    queue::{Heard, Thread},
};
use crate::{Hub, Result, Site};

/// `chat.update` refuses more than 4,000.
const MAX_POST_BYTES: usize = 3900;
const ESCAPES: [(&str, &str); 3] = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Callback {
    challenge: Option<String>,
    team_id: String,
    /// Its fields differ in shape from one type to the next.
    event: Value,
}

#[derive(Deserialize)]
struct Said {
    r#type: String,
    subtype: Option<String>,
    bot_id: Option<String>,
    user: String,
    text: String,
    channel: String,
    channel_type: Option<String>,
    ts: String,
    thread_ts: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Outcome {
    ok: bool,
    error: String,
    ts: String,
    user_id: String,
    pub url: String,
}

pub(super) struct Slack<'a> {
    site: &'a Site,
    token: String,
}

impl Slack<'_> {
    pub async fn call(&self, method: &str, body: Value) -> Result<Outcome> {
        loop {
            let request = self.site.request(Method::POST, self.site.slack(method)?)?.bearer_auth(&self.token);
            let request = request.header("content-type", "application/json; charset=utf-8").body(body.to_string());
            let answer = Answer::up_to(1 << 20, request).await?;
            if answer.status == StatusCode::TOO_MANY_REQUESTS {
                let seconds = answer.header("retry-after").and_then(|seconds| seconds.parse().ok()).unwrap_or(1);
                tokio::time::sleep(Duration::from_secs(u64::clamp(seconds, 1, 300))).await;
                continue;
            }
            return match serde_json::from_slice::<Outcome>(&answer.body) {
                Ok(outcome) if outcome.ok => Ok(outcome),
                Ok(Outcome { error, .. }) if answer.status.is_success() => {
                    Err(Failure::Invalid(format!("Slack refuses {method}: {error:.100}")))
                }
                _ => Err(Failure::Upstream(format!("Slack failed at {method}, with {}", answer.status))),
            };
        }
    }

    pub async fn identify(&self) -> Result<String> {
        Ok(self.call("auth.test", json!({})).await?.user_id)
    }

    /// Slack would fetch the links in it, which a model could use to carry data out.
    pub async fn post(&self, thread: &Thread, text: &str) -> Result<String> {
        let body = json!({
            "channel": thread.channel, "thread_ts": thread.id, "text": text, "unfurl_links": false, "unfurl_media": false,
        });
        Ok(self.call("chat.postMessage", body).await?.ts)
    }

    /// Without a text, the post is deleted. One that somebody has deleted stays so.
    pub async fn edit(&self, thread: &Thread, ts: &str, text: Option<&str>) -> Result<()> {
        let mut body = json!({"channel": thread.channel, "ts": ts});
        text.into_iter().for_each(|text| body["text"] = text.into());
        match self.call(if text.is_some() { "chat.update" } else { "chat.delete" }, body).await {
            Err(Failure::Invalid(why)) if why.ends_with("message_not_found") => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

/// Text that pings nobody, in pieces that Slack takes. A piece ends with a line where it can.
pub(super) fn posts_of(text: &str) -> Vec<String> {
    let escaped = ESCAPES.iter().fold(text.trim().to_owned(), |text, (plain, escape)| text.replace(plain, escape));
    let (mut rest, mut posts) = (&*escaped, Vec::new());
    while !rest.is_empty() {
        let mut post = &rest[..rest.floor_char_boundary(MAX_POST_BYTES)];
        if post.len() < rest.len() {
            let in_escape = post.rfind('&').filter(|start| !post[*start..].contains(';'));
            let line_end = post.rfind('\n').filter(|end| *end > MAX_POST_BYTES / 2).map(|end| end + 1);
            post = &post[..line_end.or(in_escape).unwrap_or(post.len())];
        }
        rest = &rest[post.len()..];
        posts.extend((!post.trim().is_empty()).then(|| post.to_owned()));
    }
    posts
}

/// Seconds and microseconds.
fn time_of(ts: &str) -> Vec<u64> {
    ts.split('.').map(|part| part.parse().unwrap_or(0)).collect()
}

fn unescaped(text: &str) -> String {
    ESCAPES.iter().rev().fold(text.to_owned(), |text, (plain, escape)| text.replace(escape, plain))
}

impl Hub {
    pub(super) fn slack(&self, token: &str) -> Slack<'_> {
        Slack { site: &self.site, token: token.into() }
    }

    /// It is for the runner if it mentions the app, is a direct message, or is in a thread that the app is in.
    pub(super) async fn hear_slack(self: &Arc<Self>, connector: &Connector, callback: Callback) -> Result<Receipt> {
        if let Some(challenge) = callback.challenge {
            return Ok(Receipt::Challenge(challenge));
        }
        let is_typed = |said: &Said| {
            matches!(&*said.r#type, "message" | "app_mention")
                && matches!(said.subtype.as_deref(), None | Some("thread_broadcast" | "file_share"))
                && said.bot_id.is_none()
        };
        let Some(said) = Said::deserialize(&callback.event).ok().filter(is_typed) else {
            return Ok(Receipt::Ignored("it is not a person's new message".into()));
        };
        let mention = format!("<@{}>", connector.bot.as_deref().unwrap_or_default());
        let thread = Thread { channel: said.channel.clone(), id: said.thread_ts.unwrap_or(said.ts.clone()) };
        let is_addressed =
            said.r#type == "app_mention" || said.text.contains(&mention) || said.channel_type.as_deref() == Some("im");
        let known = self.conversation(&connector.runner, &thread.conversation(connector)).await?;
        if !is_addressed && known.is_none() {
            return Ok(Receipt::Ignored("it is not addressed to the app".into()));
        }
        // One mention comes as two events, so their ids cannot tell repeats apart.
        let key = format!("{} {} {}", callback.team_id, said.channel, said.ts);
        let text = unescaped(said.text.replace(&mention, "").trim());
        let asking = known.and_then(|known| known.asking).filter(|asking| time_of(&asking.since) < time_of(&said.ts));
        let heard = Heard { key, thread, sender: said.user, text, answers: asking.map(|asking| asking.request) };
        let (message, is_new) = match self.enqueue(connector, heard).await {
            Err(Failure::Denied(why) | Failure::Invalid(why) | Failure::Conflict(why)) => {
                if is_addressed {
                    self.note_problem(&connector.id, Some(format!("a message was ignored: {why}")));
                }
                return Ok(Receipt::Ignored(why));
            }
            stored => stored?,
        };
        if is_new && !self.is_online(&connector.runner) {
            let (hub, thread, token) = (self.clone(), message.thread.clone(), self.secrets(connector).await?.bot_token);
            let note = "The runner is offline. It gets this message when it is back.";
            self.spawn(async move { _ = hub.slack(&token).post(&thread, note).await });
        }
        Ok(Receipt::Stored { message: message.into(), is_new })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn posts_fit_ping_nobody_and_hold_the_whole_text(text in "x(<!here>|&amp;|é😀|a|;|b\n){0,3000}x") {
            let posts = posts_of(&text);
            prop_assert!(posts.iter().all(|post| post.len() <= MAX_POST_BYTES && !post.contains(['<', '>'])));
            prop_assert_eq!(posts.iter().map(|post| unescaped(post)).collect::<String>(), text);
        }
    }
}
