//! A subagent: a fresh conversation, with its own grants and limits.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use roost_gateway::{Failure, Lane, Result};
use roost_model::{Request, Route, Stop};
use serde_json::Value;

use super::{Frame, Role, Run, ends_turn};
use crate::{
    sessions::{Aside, Event, Kind, SubagentStep, ToolResult, UserMessage},
    spend::Asker,
    traces::{Purpose, Work},
    turn::{Conversation, Unheard},
};

const MAX_TOOL_CALLS: usize = 10;
/// Of a result, in the session's log.
const KEPT_CHARS: usize = 2000;

impl<'a> Frame<'a> {
    /// Its last answer's text, unaltered.
    pub(super) fn delegate<'b>(self, id: &'b str, task: String, input: Option<Value>) -> BoxFuture<'b, Result<String>>
    where
        'a: 'b,
    {
        Box::pin(async move {
            let (setting, depth) = (self.run.setting(), self.run.depth + 1);
            let may_delegate = depth < setting.version.profile(Some(id))?.agent.max_depth.unwrap_or(1);
            let profile = setting.profile(Some(id), Role::Subagent { may_delegate }).await?;
            let (route, limit) =
                (setting.mount.route_for(setting.version, &profile.agent, setting.options)?, profile.agent.timeout());
            let run = Run { turn: self.run.turn, profile, depth, own_events: Some(Default::default()) };
            let context = input.filter(|input| !input.is_null()).map(|input| format!("\n\nContext:\n{input:#}"));
            run.add(Kind::User(UserMessage { text: task + &context.unwrap_or_default(), ..UserMessage::default() }));
            run.add(Kind::TurnStarted { agent: id.into(), through: 1 });

            let mut timer = self.setting().time(Work::Subagent { agent: id.into() });
            let frame = Frame { run: &run, needs_no_grant: false, span: timer.id, ..self.inner(Lane::Model) };
            let outcome = tokio::select! {
                outcome = frame.converse(&route) => outcome,
                () = self.patience.runs_out(limit) => Err(format!("it timed out after {limit:?}")),
            };
            timer.end(outcome.as_ref().err());
            frame.report(
                outcome
                    .clone()
                    .map_or_else(|message| SubagentStep::Failed { message }, |text| SubagentStep::Complete { text }),
            );
            outcome.map_err(|why| Failure::Upstream(format!("the subagent `{id}` failed: {why}")))
        })
    }

    fn report(&self, step: SubagentStep) {
        self.aside(Aside::Subagent { agent: self.run.profile.agent.id.clone(), step });
    }

    async fn converse(self, route: &Route) -> std::result::Result<String, String> {
        let (run, mut calls, mut was_warned) = (self.run, 0, false);
        let most = run.profile.agent.max_tool_calls.unwrap_or(MAX_TOOL_CALLS);
        loop {
            let (events, tools) = (run.events(<[_]>::to_vec), run.offer(calls == 0).await);
            let (messages, cache_key) =
                (&Conversation::of(&events).messages, &format!("{}-{}", run.setting().session, run.profile.agent.id));
            let request = Request { system: &run.profile.system, tools: &tools, earlier: None, messages, cache_key };
            let asker = Asker { setting: self.setting(), route, purpose: Purpose::Answer };
            let (answer, stop) = asker.complete(&request, &Unheard).await.map_err(|error| error.to_string())?;
            let thought = if answer.tool_calls.is_empty() { String::new() } else { answer.text.clone() };
            self.report(SubagentStep::Thought { text: thought, model: answer.model.clone(), usage: answer.usage });
            match stop {
                Stop::OutputLimit => return Err(format!("{} reached its output limit", answer.model)),
                Stop::Refused(why) => return Err(format!("{} refused to go on ({why})", answer.model)),
                Stop::Done if answer.tool_calls.is_empty() => return Ok(answer.text),
                Stop::Done if was_warned => {
                    return Err(format!("it was still calling tools after its limit of {most}"));
                }
                Stop::Done => {
                    run.add(Kind::Assistant { answer: answer.clone(), partial: false, looks: Default::default() })
                }
            }
            for call in &answer.tool_calls {
                calls += 1;
                was_warned = calls > most;
                self.report(SubagentStep::CallStart { tool: call.name.clone(), arguments: call.arguments.clone() });
                let result = match was_warned {
                    true => ToolResult::without_output(
                        call,
                        &format!("the limit of {most} tool calls is reached; answer with what you have"),
                    ),
                    false => self.answer(call, None).await.map_err(|failure| failure.to_string())?,
                };
                self.report(SubagentStep::CallEnd {
                    tool: call.name.clone(),
                    ok: result.ok,
                    result: format!("{:.KEPT_CHARS$}", result.text()),
                });
                if ends_turn(&result) {
                    return Ok(answer.text);
                }
                run.add(Kind::ToolResult(result));
            }
        }
    }
}

impl Run<'_> {
    fn add(&self, kind: Kind) {
        if let Some(mut events) = self.own_events.as_ref().map(|events| events.lock()) {
            let seq = events.len() as u64 + 1;
            events.push(Arc::new(Event::new(seq, Timestamp::now(), kind)));
        }
    }
}
