//! OpenCode's permission requests and questions, as requests in roost's list of approvals.

use futures_util::future::select_all;
use roost_model::ToolCall;
use roost_runtime::{
    ErrorKind,
    engine::{Asked, Decision, Outside, Question},
};
use serde_json::{Value, json};

use super::client::{Client, Result, is_outage};

const MAX_NESTING: usize = 16;

pub(super) struct Request {
    pub id: String,
    pub session: String,
    pub call: String,
    pub wish: Wish,
}

pub(super) enum Wish {
    Permission { action: String, subjects: Vec<String>, details: Value },
    Questions(Vec<Field>),
}

pub(super) struct Field {
    pub key: String,
    pub text: String,
    /// Labels with their values.
    pub options: Vec<(String, String)>,
    pub takes_several: bool,
    pub takes_json: bool,
}

pub(super) enum Reply {
    Permission { is_yes: bool, reason: Option<String> },
    Answers(Vec<(String, Value)>),
    Declined,
}

impl Field {
    fn question(&self) -> String {
        let listed = self
            .options
            .iter()
            .zip(1..)
            .map(|((label, _), number)| format!("{number}) {label}"))
            .collect::<Vec<_>>()
            .join("  ");
        let how = if self.takes_several {
            "labels or numbers with commas between"
        } else {
            "a label, a number or your own words"
        };
        if listed.is_empty() {
            self.text.clone()
        } else {
            format!("{}\n{listed}\nAnswer with {how}; a bare approval picks the first.", self.text)
        }
    }

    fn option(&self, words: &str) -> Option<&String> {
        let by_label = self.options.iter().find(|(label, _)| label.to_lowercase() == words.trim().to_lowercase());
        by_label
            .or_else(|| self.options.get(words.trim().parse::<usize>().ok()?.checked_sub(1)?))
            .map(|(_, value)| value)
    }

    /// `None` declines. A no is an answer only where it is one of the options.
    fn answer(&self, Decision { is_yes, words }: Decision) -> Option<Value> {
        let words = match words {
            Some(words) if is_yes || self.option(&words).is_some() => words,
            None if is_yes => self.options.first().map_or("yes".into(), |(label, _)| label.clone()),
            _ => return None,
        };
        let one = |words: &str| Value::from(self.option(words).map_or(words.trim(), String::as_str));
        Some(match (self.takes_several, self.takes_json) {
            (true, _) if self.option(&words).is_none() && words.split(',').all(|part| self.option(part).is_some()) => {
                words.split(',').map(one).collect()
            }
            (true, _) => json!([one(&words)]),
            (_, true) => serde_json::from_str(&words).unwrap_or(words.eq_ignore_ascii_case("yes").into()),
            _ => one(&words),
        })
    }
}

struct Open {
    request: Request,
    /// Its questions are asked one after another.
    answers: Vec<(String, Value)>,
    asked: Asked,
}

/// What one turn is waiting on.
#[derive(Default)]
pub(super) struct Desk(Vec<Open>);

async fn ask(turn: &Outside<'_>, request: Request, answers: Vec<(String, Value)>) -> Result<Open> {
    let (name, arguments, text) = match &request.wish {
        Wish::Permission { action, subjects, details } => {
            // The subjects of a command leave out parts of it, such as a `cd`.
            let command = turn
                .arguments_of(&request.call)
                .filter(|input| input["command"].is_string() && turn.original().as_ref() == Some(&request.session));
            (action.as_str(), command.unwrap_or(details.clone()), format!("Allow {action}: {}?", subjects.join(", ")))
        }
        Wish::Questions(fields) => {
            let field = fields.get(answers.len());
            (
                "question",
                json!({"question": field.map(|field| &field.text)}),
                field.map(Field::question).unwrap_or_default(),
            )
        }
    };
    let (key, takes_words) = (format!("{}/{}", request.id, answers.len()), matches!(request.wish, Wish::Questions(_)));
    let call = ToolCall { id: request.call.clone(), name: name.into(), arguments };
    Ok(Open { asked: turn.ask(Question { key, call, text, takes_words }).await?, request, answers })
}

async fn root_of(client: &Client, session: &str) -> Result<String> {
    let mut id = session.to_owned();
    for _ in 0..MAX_NESTING {
        let Some(parent) = client.session(&id).await?.parent else { break };
        id = parent;
    }
    Ok(id)
}

/// A session that cannot be read is another's. Only a lost request leaves that open.
async fn is_within(client: &Client, session: &str, root: &str) -> Result<bool> {
    match root_of(client, session).await {
        Err(why) if is_outage(&why) => Err(why),
        found => Ok(found.is_ok_and(|found| found == root)),
    }
}

impl Desk {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Asks what is new for a session and its subagents, and lets go of what has been answered elsewhere.
    pub async fn update(&mut self, client: &Client, session: &str, turn: &Outside<'_>) -> Result<()> {
        let requests = client.requests().await?;
        for gone in self
            .0
            .extract_if(.., |open| requests.iter().all(|request| request.id != open.request.id))
            .collect::<Vec<_>>()
        {
            turn.close(gone.asked).await?;
        }
        for request in requests {
            if self.0.iter().all(|open| open.request.id != request.id)
                && is_within(client, &request.session, session).await?
            {
                self.0.push(ask(turn, request, Vec::new()).await?);
            }
        }
        Ok(())
    }

    /// The next decision, with the place of its request. There must be one that is open.
    pub async fn decided(&self, turn: &Outside<'_>) -> Result<(usize, Decision)> {
        let (decision, place, _) = select_all(self.0.iter().map(|open| Box::pin(turn.decision(&open.asked)))).await;
        Ok((place, decision?))
    }

    pub async fn pass_on(
        &mut self,
        client: &Client,
        turn: &Outside<'_>,
        (place, decision): (usize, Decision),
    ) -> Result<()> {
        let Open { request, mut answers, asked } = self.0.remove(place);
        turn.close(asked).await?;
        let reply = match &request.wish {
            Wish::Permission { .. } => {
                Reply::Permission { is_yes: decision.is_yes, reason: decision.words.filter(|_| !decision.is_yes) }
            }
            Wish::Questions(fields) => {
                match fields.get(answers.len()).and_then(|field| Some((field.key.clone(), field.answer(decision)?))) {
                    None => Reply::Declined,
                    Some(answer) => {
                        answers.push(answer);
                        if answers.len() < fields.len() {
                            self.0.push(ask(turn, request, answers).await?);
                            return Ok(());
                        }
                        Reply::Answers(answers)
                    }
                }
            }
        };
        match client.reply(&request, reply).await {
            Err(why) if matches!(why.kind, ErrorKind::NotFound) => Ok(()),
            Err(why) if matches!(why.kind, ErrorKind::Invalid) && matches!(request.wish, Wish::Questions(_)) => {
                turn.notice(why.message).await?;
                client.reply(&request, Reply::Declined).await
            }
            replied => replied,
        }
    }
}
