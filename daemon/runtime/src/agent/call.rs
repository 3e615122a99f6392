//! One call of a tool by a model, a trigger or a script, on its way through the gateway.

use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use roost_bundle::Point;
use roost_gateway::{Arguments, Call, Failure, Lane, Plan, Result, Source, Target, approvals::Approval, tape::taped};
use roost_model::ToolCall;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Patience, Replay, Run, Setting, offer::Located, toolbox::Action};
use crate::{
    Level,
    sessions::{Aside, Kind, ToolResult},
    traces::Work,
};

/// Tools that call tools and subagents, which call more.
const MAX_NESTING: usize = 8;

/// Where a call stands.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub run: &'a Run<'a>,
    pub lane: Lane,
    /// The id of the call in the session's log that this one is, or is part of.
    pub call_id: &'a str,
    pub patience: &'a Patience,
    /// Set for a call that is in the log itself, and so can be put down and taken up again.
    pub replay: Option<&'a Replay>,
    pub nesting: usize,
    /// The span that this call is part of.
    pub span: u32,
    /// What a script's `uses` lists is all that it needs, since no agent is chatting.
    pub needs_no_grant: bool,
    /// Why, for whoever approves.
    pub info: Option<&'a str>,
}

struct Bound<'a> {
    frame: Frame<'a>,
    name: &'a str,
    located: &'a Located<'a>,
}

pub(super) fn parsed<T: DeserializeOwned>(arguments: &Arguments) -> Result<T> {
    T::deserialize(arguments).map_err(|why| Failure::Invalid(format!("bad arguments: {why}")))
}

impl Source for Bound<'_> {
    fn plan<'a>(&'a self, arguments: &'a Arguments) -> BoxFuture<'a, Result<Plan<'a>>> {
        let Self { frame, name, located } = *self;
        let profile = &frame.run.profile;
        let is_granted = frame.needs_no_grant || profile.granted.contains(name);
        Box::pin(std::future::ready(match located {
            _ if frame.nesting > MAX_NESTING => Err(Failure::Invalid(format!("calls may nest {MAX_NESTING} deep"))),
            Located::Own(tool)
                if is_granted || frame.lane == Lane::Script && matches!(tool.action, Action::Gmail { .. }) =>
            {
                frame.plan(name, &tool.action, arguments)
            }
            Located::Connected(connection, tool) if is_granted || profile.connections.contains(&connection.name) => {
                frame.plan_connected(connection, tool, arguments)
            }
            Located::Missing(why) => Err(Failure::NotFound(why.clone())),
            _ => Err(Failure::Denied(format!("this agent is not granted `{name}`"))),
        }))
    }
}

impl<'a> Frame<'a> {
    /// For what this call calls in turn.
    pub(super) fn inner(self, lane: Lane) -> Self {
        Self { lane, replay: None, nesting: self.nesting + 1, ..self }
    }

    pub(super) fn setting(&self) -> Setting<'a> {
        Setting { span: self.span, ..self.run.setting() }
    }

    pub(super) fn aside(&self, aside: Aside) {
        self.run.turn.note(Kind::Aside { call_id: self.call_id.to_owned(), aside });
    }

    /// A model's or a trigger's call, with the hooks around the model's. It fails only by needing approval.
    pub async fn answer(self, call: &ToolCall, approval: Option<&str>) -> Result<ToolResult> {
        let (setting, began) = (self.setting(), Instant::now());
        let is_hooked = |point| self.lane == Lane::Model && setting.has_hooks(point);
        let arguments = self.replay.and_then(Replay::arguments).unwrap_or(&call.arguments);
        let mut payload = json!({"toolName": call.name, "args": arguments});
        if is_hooked(Point::PreToolUse) && !self.replay.is_some_and(Replay::is_resuming) {
            match setting.hooks(Point::PreToolUse, payload).await {
                Ok(allowed) => payload = allowed,
                Err(reason) => {
                    futures_util::future::OptionFuture::from(approval.map(|id| self.run.turn.withdraw(id))).await;
                    return Ok(ToolResult::without_output(call, &reason));
                }
            }
            if let Some(replay) = self.replay
                && payload["args"] != call.arguments
            {
                replay.keep_arguments(payload["args"].clone());
            }
        }
        let mut result = match self.call(&call.name, &payload["args"], approval).await {
            Err(asking @ Failure::NeedsApproval { .. }) => return Err(asking),
            Err(failure @ Failure::Conflict(_)) if approval.is_some() => {
                ToolResult::without_output(call, &format!("its outcome is unknown: {failure}"))
            }
            Err(failure) => ToolResult::without_output(call, &failure.to_string()),
            Ok((output, is_mcp)) => ToolResult { ok: true, output, is_mcp, ..ToolResult::without_output(call, "") },
        };
        if result.is_mcp && result.output["isError"] == true {
            result = ToolResult::without_output(call, &result.for_model());
        }
        if is_hooked(Point::PostToolUse) && !self.replay.is_some_and(Replay::is_paused) {
            payload["result"] = if result.ok { result.output.clone() } else { json!({"error": result.output}) };
            match setting.hooks(Point::PostToolUse, payload.clone()).await {
                Ok(after) if after["result"] == payload["result"] => {}
                Ok(mut after) => (result.output, result.is_mcp) = (after["result"].take(), false),
                Err(reason) => {
                    result =
                        ToolResult::without_output(call, &format!("the tool ran, but its result is withheld: {reason}"))
                }
            }
        }
        result.duration_ms = began.elapsed().as_millis() as u64;
        let outcome = if result.ok { "ran" } else { "failed" };
        setting.log(Level::Debug, format_args!("{} {outcome} in {} ms", call.name, result.duration_ms));
        Ok(result)
    }

    /// For a tool that is another name for `name`, which is the one that hooks look for.
    pub(super) fn as_call_of(self, name: String, arguments: Arguments) -> BoxFuture<'a, Result<Value>> {
        Box::pin(async move {
            let call = ToolCall { id: self.call_id.to_owned(), name, arguments: arguments.into() };
            let result = self.inner(self.lane).answer(&call, None).await?;
            if result.ok { Ok(result.output) } else { Err(Failure::Invalid(result.text())) }
        })
    }

    /// Also says whether the result is MCP's.
    pub(super) fn call<'b>(
        self,
        name: &'b str,
        arguments: &'b Value,
        approval: Option<&'b str>,
    ) -> BoxFuture<'b, Result<(Value, bool)>>
    where
        'a: 'b,
    {
        Box::pin(async move {
            let located = &self.run.locate(name).await;
            let call = self.replay.map(|_| self.call_id.to_owned());
            let is_known = !matches!(located, Located::Missing(_));
            let mut timer = self.setting().time(Work::Tool { name: format!("{name:.80}"), call, is_known });
            let frame = Frame { span: timer.id, ..self };
            let bound = Bound { frame, name, located };
            let (target, tool) = match located {
                Located::Installed(id, tool) => (Target::Installed(id), tool.name()),
                _ => (Target::Own(&bound), name),
            };
            let is_mcp = matches!(located, Located::Installed(..));
            let tape = self.setting().version.tape.as_deref().filter(|_| is_mcp);
            let asked = || ("an integration".into(), json!({"tool": name, "arguments": arguments}));
            let outcome = taped(tape, asked, frame.through_gateway(target, tool, arguments, approval)).await;
            match &outcome {
                Err(Failure::NeedsApproval { .. }) => timer.discard(),
                Ok(result) if is_mcp && result["isError"] == true => {
                    timer.end(Some(roost_proto::text_of_result(result)))
                }
                outcome => timer.end(outcome.as_ref().err()),
            }
            Ok((outcome?, is_mcp))
        })
    }

    /// An inner call waits here for its approval. One that is in the log leaves that to the turn.
    pub(super) async fn through_gateway(
        self,
        target: Target<'_>,
        tool: &str,
        arguments: &Value,
        approval: Option<&str>,
    ) -> Result<Value> {
        let setting = self.run.setting();
        let (gateway, caller) = (&setting.mount.services.gateway, &setting.caller(self.lane));
        let mut approval = approval.map(String::from);
        loop {
            let call = Call { caller, target, tool, arguments, info: self.info, approval: approval.as_deref() };
            match Box::pin(gateway.call(call)).await {
                Err(Failure::NeedsApproval { id, .. }) if self.replay.is_none() => {
                    self.wait_in_place(&gateway.approvals.get(&id).await?).await?;
                    approval = Some(id);
                }
                outcome => return outcome,
            }
        }
    }

    /// Returns the request as it is once it is decided. The clocks of the calls around this one stand still meanwhile.
    pub(super) async fn wait_in_place(&self, request: &Approval) -> Result<Approval> {
        let turn = self.run.turn;
        let _open = turn.withdraw_on_drop(&request.id);
        let approvals = &turn.setting().mount.services.gateway.approvals;
        let arguments = approvals.shown_arguments(request).await?;
        let about = ToolCall { id: request.id.clone(), name: request.tool.clone(), arguments };
        turn.note(turn.asked(self.call_id, request, true, Some(about)));
        let decided = self.waiting(approvals.wait(&request.id, Duration::MAX)).await?;
        turn.note(Kind::Resumed { call_id: self.call_id.to_owned(), step: None });
        decided
    }

    pub(super) async fn waiting<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        let _waiting = self.patience.stand_still();
        let stopped = || Failure::Upstream("the mount stopped while this call was waiting".into());
        self.run.turn.permit.stopping.run_until_cancelled(wait).await.ok_or_else(stopped)
    }
}
