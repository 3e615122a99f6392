//! What each kind of tool in the toolbox does.

use roost_gateway::{Arguments, Failure, Lane, Plan, Result, tape::taped};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Frame, call::parsed, toolbox::Action};
use crate::{
    error::listed,
    sessions::{Aside, Choice, Kind, ToolResult},
    stores::tools::Operation,
    turn::SHOWN_CHARS,
};

/// Leaves room for the fields around the text, and for its escapes.
const PAGE_CHARS: usize = SHOWN_CHARS * 3 / 4;
const MAX_OPTIONS: usize = 50;

/// Whether the model is not to be asked again after this.
pub(crate) fn ends_turn(result: &ToolResult) -> bool {
    result.ok && ["ask_choice", "stop_execution"].contains(&result.name.as_str())
}

#[derive(Deserialize)]
struct Page {
    id: Value,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct Search {
    query: String,
    corpus: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct Delegation {
    #[serde(alias = "agent", alias = "id", alias = "name")]
    subagent: String,
    task: String,
    input: Option<Value>,
}

#[derive(Deserialize)]
struct Batch {
    items: Vec<Arguments>,
}

fn at_once<'a>(value: Value) -> Plan<'a> {
    Plan::of(std::future::ready(Ok(value)))
}

impl<'a> Frame<'a> {
    pub(super) fn plan(self, name: &'a str, action: &'a Action, arguments: &'a Arguments) -> Result<Plan<'a>> {
        let setting = self.run.setting();
        let (bundle, agent) = (&setting.version.bundle, &self.run.profile.agent);
        let rows = |store: &str| setting.mount.rows(setting.version, store, setting.scope);
        Ok(match action {
            Action::Script => return self.plan_script(&bundle.tools[name], arguments),
            Action::Request => return self.plan_request(arguments),
            Action::Discover { connection } => {
                Plan::of(self.discover(&self.run.turn.connections[connection], arguments))
            }
            Action::Gmail { connection, tool } => {
                let connection = &self.run.turn.connections[connection];
                let question = connection.gmail_question(*tool, self.lane == Lane::Model)?;
                Plan { question, ..Plan::of(connection.gmail(*tool, arguments)) }
            }
            Action::Store { store, operation }
                if self.lane == Lane::Model && !operation.is_read_only() && bundle.stores[store].shared =>
            {
                return Err(Failure::Denied(format!(
                    "the store `{store}` is shared by all scopes, so it is read-only"
                )));
            }
            Action::Store { store, operation } => Plan::of(operation.run(rows(store)?, arguments.clone())),
            Action::OldWrite { store, is_batch: false } => {
                Plan::of(self.as_call_of(Operation::Set.tool_name(rows(store)?.def), value_of(arguments.clone())))
            }
            Action::OldWrite { store, is_batch: true } => {
                let (rows, Batch { items }, mut keys) = (rows(store)?, parsed(arguments)?, Vec::new());
                items
                    .iter()
                    .try_for_each(|item| rows.def.validate(item).and(rows.def.key_of(item)).map(drop))
                    .map_err(Failure::Invalid)?;
                Plan::of(async move {
                    for item in items {
                        keys.push(
                            self.as_call_of(Operation::Set.tool_name(rows.def), value_of(item)).await?["key"].take(),
                        );
                    }
                    Ok(json!({"stored": keys.len(), "keys": keys}))
                })
            }
            Action::OldQuery => {
                let mut rest = arguments.clone();
                let store = rest.shift_remove("store").unwrap_or_default();
                let store = store.as_str().filter(|store| self.needs_no_grant || agent.stores.contains_key(*store));
                let store = store.ok_or_else(|| {
                    Failure::Denied(format!("`store` must be one of {}", listed(agent.stores.keys())))
                })?;
                let operation = if rest.contains_key("key") { Operation::Get } else { Operation::Query };
                Plan::of(self.as_call_of(operation.tool_name(rows(store)?.def), rest))
            }
            Action::LoadKnowledge => {
                let name = arguments.get("name").and_then(Value::as_str).unwrap_or_default().trim_end_matches(".md");
                let unknown = || Failure::Invalid(format!("`name` must be one of {}", listed(bundle.knowledge.keys())));
                let document = bundle.knowledge.get(name).ok_or_else(unknown)?;
                at_once(json!({"name": name, "title": document.title, "content": document.content}))
            }
            Action::SearchCorpus => {
                let Search { query, corpus, limit } = parsed(arguments)?;
                Plan::of(async move {
                    let live = async {
                        Ok(json!(setting.mount.search_corpus(setting.version, &query, corpus.as_deref(), limit).await?))
                    };
                    // A search by meaning needs an endpoint and an index, and one by keywords only the files.
                    let tape = setting
                        .version
                        .tape
                        .as_deref()
                        .filter(|_| setting.version.environment.get("CORPUS_EMBEDDING_URL").is_some());
                    Box::pin(taped(tape, || ("the corpus".into(), json!(arguments)), live)).await
                })
            }
            Action::Memory => Plan::of(setting.remember(parsed(arguments)?)),
            Action::CallSubagent => {
                let Delegation { subagent, task, input } = parsed(arguments)?;
                if !agent.subagents.contains(&subagent) {
                    return Err(Failure::Denied(format!("`subagent` must be one of {}", listed(&agent.subagents))));
                }
                Plan::of(async move {
                    Ok(json!({"result": self.delegate(&subagent, task, input).await?, "subagent": subagent}))
                })
            }
            Action::ReadSpilled => at_once(self.page(parsed(arguments)?)?),
            Action::AskChoice => {
                let choice: Choice = parsed(arguments)?;
                if !(1..=MAX_OPTIONS).contains(&choice.options.len()) {
                    return Err(Failure::Invalid(format!("there must be 1 to {MAX_OPTIONS} options")));
                }
                Plan::of(async move {
                    self.aside(Aside::Choice(choice));
                    Ok(json!({"asked": true, "note": "The user's next message is the answer."}))
                })
            }
            Action::Stop => at_once(json!({"stopped": true})),
        })
    }

    /// A spilled result's id is the number of its event.
    fn page(&self, Page { id, offset, limit }: Page) -> Result<Value> {
        let seq = id.as_u64().or_else(|| id.as_str()?.trim().parse().ok()).unwrap_or_default() as usize;
        let event = self.run.events(|events| events.get(seq.wrapping_sub(1)).cloned());
        let Some(Kind::ToolResult(result)) = event.as_ref().map(|event| &event.kind) else {
            return Err(Failure::NotFound(format!("there is no spilled result {id}")));
        };
        let (text, mut room) = (result.for_model(), SHOWN_CHARS - 500);
        let fits = |c: &char| {
            let escaped = if matches!(c, '"' | '\\' | '\n' | '\t' | '\r') {
                2
            } else if c.is_control() {
                6
            } else {
                1
            };
            room.checked_sub(escaped).map(|left| room = left).is_some()
        };
        let content: String = text.chars().skip(offset).take(limit.unwrap_or(PAGE_CHARS)).take_while(fits).collect();
        let (total, end) = (text.chars().count(), offset.saturating_add(content.chars().count()));
        Ok(
            json!({"id": seq.to_string(), "offset": offset, "total": total, "next_offset": (end < total).then_some(end), "content": content}),
        )
    }
}

pub(super) fn value_of(row: Arguments) -> Arguments {
    Arguments::from_iter([("value".into(), row.into())])
}
