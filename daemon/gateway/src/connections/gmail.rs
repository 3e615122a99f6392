//! The driver for `"protocol": "gmail"`. Without a token it reads nothing, and sends to a directory if it has one.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use percent_encoding::utf8_percent_encode;
use roost_bundle::connections::Ruling;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Checked, Connection, Outgoing};
use crate::{Arguments, Failure, Result, openapi::RESERVED};

const MOST_MESSAGES: u32 = 100;

#[derive(Clone, Copy)]
pub enum Gmail {
    Read,
    Send,
}

#[derive(Deserialize)]
struct Search {
    query: Option<String>,
    limit: Option<u32>,
}

#[derive(Deserialize)]
struct Letter {
    to: Addresses,
    subject: String,
    body: String,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`to` must be a list of addresses")]
enum Addresses {
    One(String),
    All(Vec<String>),
}

impl Gmail {
    pub const ALL: [Self; 2] = [Self::Read, Self::Send];

    /// The name, the description and the schema of the arguments.
    pub fn describe(self) -> (&'static str, &'static str, Value) {
        let text = json!({"type": "string"});
        match self {
            Self::Read => {
                let properties = json!({"query": text, "limit": {"type": "integer"}});
                (
                    "read_messages",
                    "Reads the latest mail that matches a Gmail search.",
                    json!({"type": "object", "properties": properties}),
                )
            }
            Self::Send => {
                let properties = json!({"to": {"type": "array", "items": text}, "subject": text, "body": text});
                (
                    "send_message",
                    "Sends a plain-text mail.",
                    json!({"type": "object", "properties": properties, "required": ["to", "subject", "body"]}),
                )
            }
        }
    }
}

impl Connection {
    pub async fn gmail(&self, tool: Gmail, arguments: &Arguments) -> Result<Value> {
        let bad = |why| Failure::Invalid(format!("bad arguments: {why}"));
        let sink = self.spec.dev_sink_dir.as_ref().filter(|dir| !dir.is_empty());
        match (tool, self.is_online(), sink) {
            (Gmail::Read, true, _) => self.read_mail(Search::deserialize(arguments).map_err(bad)?).await,
            (Gmail::Send, true, _) => {
                let raw = BASE64_URL_SAFE_NO_PAD.encode(self.mime(Letter::deserialize(arguments).map_err(bad)?)?);
                Ok(
                    json!({"message_id": self.ask_gmail("/send", &Arguments::new(), Some(json!({ "raw": raw }))).await?["id"]}),
                )
            }
            (Gmail::Send, false, Some(sink)) => {
                let (id, text) = (
                    format!("dev-{}", roost_store::random_id(12)),
                    self.mime(Letter::deserialize(arguments).map_err(bad)?)?,
                );
                let (dir, file) = (self.dir.join(sink), format!("{id}.eml"));
                let written = roost_store::unblock(move || {
                    std::fs::create_dir_all(&dir).and_then(|()| std::fs::write(dir.join(file), text))
                });
                written.await.map_err(|why| Failure::Upstream(format!("cannot write to {sink}: {why}")))?;
                Ok(json!({ "message_id": id }))
            }
            _ => Ok(
                json!({"error": format!("the connection `{}` has no access token", self.name), "code": "no_access_token"}),
            ),
        }
    }

    fn is_online(&self) -> bool {
        self.uses_oauth() || self.spec.access_token.as_ref().is_some_and(|token| !token.is_empty())
    }

    /// What to ask before a mail goes out. A script is held only to what the policy lists.
    pub fn gmail_question(&self, tool: Gmail, is_by_model: bool) -> Result<Option<String>> {
        if !(matches!(tool, Gmail::Send) && self.is_online()) {
            return Ok(None);
        }
        let checked = self.check_gmail("/send", &Arguments::new(), Some(json!({})))?;
        Ok(checked.question().filter(|_| is_by_model || checked.ruling != Ruling::Unlisted))
    }

    fn check_gmail(&self, path: &str, params: &Arguments, body: Option<Value>) -> Result<Checked<'_>> {
        let user =
            utf8_percent_encode(self.spec.user_id.as_deref().filter(|id| !id.is_empty()).unwrap_or("me"), RESERVED);
        let get = Outgoing::get(format!("users/{user}/messages{path}")).with_params(params);
        self.check(if body.is_some() { Outgoing { method: "POST".into(), body, ..get } } else { get }, None)
    }

    async fn ask_gmail(&self, path: &str, params: &Arguments, body: Option<Value>) -> Result<Value> {
        let answer = self.check_gmail(path, params, body)?.send(true).await?;
        match answer.status {
            200..300 => Ok(answer.data),
            status => Err(Failure::Upstream(format!("Gmail answered {status}: {:.300}", answer.text()))),
        }
    }

    async fn read_mail(&self, Search { query, limit }: Search) -> Result<Value> {
        let params = Arguments::from_iter([
            ("q".into(), query.into()),
            ("maxResults".into(), limit.unwrap_or(10).min(MOST_MESSAGES).into()),
        ]);
        let listed = self.ask_gmail("", &params, None).await?;
        let ids: Vec<String> = listed["messages"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|it| Some(it["id"].as_str()?.into()))
            .collect();
        let read = |id: String| async move {
            let message = self.ask_gmail(&format!("/{id}"), &Arguments::new(), None).await?;
            let header = |name: &str| {
                let mut headers = message["payload"]["headers"].as_array().into_iter().flatten();
                headers
                    .find(|header| header["name"].as_str().is_some_and(|found| found.eq_ignore_ascii_case(name)))
                    .map(|header| &header["value"])
            };
            let text = plain_part(&message["payload"]).map_or_else(|| message["snippet"].clone(), Value::from);
            Result::Ok(
                json!({"message_id": id, "from": header("from"), "subject": header("subject"), "date": header("date"), "text_body": text}),
            )
        };
        let messages: Vec<_> = stream::iter(ids).map(read).buffered(8).try_collect().await?;
        Ok(json!({"total": messages.len(), "messages": messages}))
    }

    fn mime(&self, Letter { to, subject, body }: Letter) -> Result<String> {
        let to = match to {
            Addresses::One(address) => address,
            Addresses::All(addresses) => addresses.join(", "),
        };
        if to.trim().is_empty() || [&to, &subject].iter().any(|text| text.contains(char::is_control)) {
            return Err(Failure::Invalid(
                "a mail needs a recipient, and neither that nor the subject may have a line break".into(),
            ));
        }
        let subject =
            if subject.is_ascii() { subject } else { format!("=?UTF-8?B?{}?=", BASE64_STANDARD.encode(subject)) };
        let from =
            self.spec.from_address.as_ref().filter(|from| !from.is_empty()).map(|from| format!("From: {from}\r\n"));
        let kind = "MIME-Version: 1.0\r\nContent-Type: text/plain; charset=UTF-8\r\nContent-Transfer-Encoding: 8bit";
        Ok(format!("{}To: {to}\r\nSubject: {subject}\r\n{kind}\r\n\r\n{body}", from.unwrap_or_default()))
    }
}

fn plain_part(part: &Value) -> Option<String> {
    let data = part["body"]["data"].as_str().filter(|_| part["mimeType"] == "text/plain");
    let own = data.and_then(|data| BASE64_URL_SAFE_NO_PAD.decode(data.trim_end_matches('=')).ok());
    own.map(|bytes| String::from_utf8_lossy(&bytes).into())
        .or_else(|| part["parts"].as_array()?.iter().find_map(plain_part))
}
