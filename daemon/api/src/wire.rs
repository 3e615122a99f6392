//! The runtime's types as `roost.v1` messages, which both doors send.

use std::sync::Arc;

use futures_util::{Stream, TryStreamExt, stream};
use roost_gateway::{
    Gateway,
    approvals::{self, Approval},
};
use roost_proto::{self as proto, EndReason, Json, MountState, update::Kind as Wire};
use roost_runtime::{
    Level, Result,
    mounts::{self, Mount},
    sessions::{Aside, Event, Exchange, Kind, Reader, Reason, SubagentStep, Update},
};

pub use roost_proto::name_of;
pub use roost_runtime::report::{session, usage};

pub fn problems(problems: &[roost_bundle::Problem]) -> Vec<proto::Problem> {
    let convert = |problem: &roost_bundle::Problem| proto::Problem {
        file: problem.file.clone(),
        line: problem.line,
        message: problem.message.clone(),
    };
    problems.iter().map(convert).collect()
}

pub fn mount(mount: &Mount) -> proto::Mount {
    let status = mount.status();
    let mut message = proto::Mount {
        name: status.record.name.clone(),
        dir: status.record.dir.display().to_string(),
        scope: status.record.flags.scope.clone(),
        kind: match status.record.kind {
            mounts::Kind::Agent => proto::MountKind::Agent,
            mounts::Kind::OpenCode => proto::MountKind::Opencode,
            mounts::Kind::Acp => proto::MountKind::Acp,
            mounts::Kind::Host => proto::MountKind::Host,
            mounts::Kind::Deployment => proto::MountKind::Deployment,
        }
        .into(),
        errors: problems(&status.errors),
        state: if status.errors.is_empty() { MountState::Stopped } else { MountState::Failed }.into(),
        ..Default::default()
    };
    let Some(serving) = status.serving else { return message };
    message.set_state(MountState::Running);
    message.version = serving.number;
    message.traces = mount.traces_go_to(&serving.version);
    if let Some((hub, shares)) = mount.shares(&serving.version) {
        let address = |is_on: bool| is_on.then(|| hub.agent.hub.endpoint.to_string());
        (message.hub_traces, message.hub_sessions) = (address(shares.traces), address(shares.sessions));
    }
    message.watching = status.record.flags.watch;
    message.running_turns = serving.running_turns() as u32;
    message.warnings = problems(&serving.version.warnings);
    message.hub = serving.link.as_ref().map(|link| link.state().borrow().clone());
    if let Some(why) = message.hub.as_ref().and_then(|link| link.problem.as_ref()) {
        message.errors.push(proto::Problem { message: format!("not linked to the hub: {why}"), ..Default::default() });
        message.set_state(MountState::Unhealthy);
    }
    if let Some(runner) = serving.engine.as_ref().map(|engine| engine.report().borrow().clone()) {
        let problem = |message: &String| proto::Problem { message: message.clone(), ..Default::default() };
        message.errors.extend(runner.problems.values().map(problem));
        message.warnings.extend(runner.warnings.values().map(problem));
        if !message.errors.is_empty() || !runner.ready {
            message.set_state(if runner.starting && message.errors.is_empty() {
                MountState::Starting
            } else {
                MountState::Unhealthy
            });
        }
        return proto::Mount { url: Some(serving.url), runner: Some(runner), ..message };
    }
    message.agents = serving.version.bundle.agents.keys().cloned().collect();
    if status.record.kind == mounts::Kind::Host {
        return message;
    }
    match mount.route(&serving.version) {
        Ok(route) => {
            message.model = Some(route.first().to_string());
            message.route = Some(route.first().describe_route());
            message.fallback_model = route.fallbacks().first().map(ToString::to_string);
            let unusable = route.unusable_fallbacks.iter().map(|why| format!("a fallback model is unusable: {why}"));
            message.warnings.extend(unusable.map(|message| proto::Problem { message, ..Default::default() }));
        }
        Err(why) if serving.version.bundle.tools.values().any(roost_bundle::Tool::answers_messages) => {
            message.model_problem = Some(format!("only messages that match a trigger are answered, since {why}"));
        }
        Err(why) => message.model_problem = Some(why.to_string()),
    }
    proto::Mount { url: Some(serving.url), ..message }
}

pub fn tool_call(roost_model::ToolCall { id, name, arguments }: &roost_model::ToolCall) -> proto::ToolCall {
    proto::ToolCall { id: id.clone(), name: name.clone(), arguments: Some(Json::of(arguments)), ..Default::default() }
}

pub const LEVELS: [(Level, proto::Level); 4] = [
    (Level::Debug, proto::Level::Debug),
    (Level::Info, proto::Level::Info),
    (Level::Warn, proto::Level::Warn),
    (Level::Error, proto::Level::Error),
];

pub fn followed(reader: Reader) -> impl Stream<Item = Result<proto::Update>> + Send {
    stream::unfold(reader, |mut reader| async {
        Some((reader.next().await?.map(|next| update(reader.session_id(), next)), reader))
    })
}

pub fn exchanged(exchange: Exchange) -> impl Stream<Item = Result<proto::Update>> + Send {
    stream::unfold(exchange, |mut exchange| async {
        Some((exchange.next().await?.map(|next| update(exchange.session_id(), next)), exchange))
    })
}

pub fn update(session_id: &str, update: Update) -> proto::Update {
    let (seq, at, kind) = match update {
        Update::Event(event) => (Some(event.seq), Some(event.at.into()), kind(&event)),
        Update::Delta(draft) => {
            (None, None, Wire::Delta(proto::Delta { text: draft.text, reasoning: draft.reasoning }))
        }
        Update::CaughtUp { running } => (None, None, Wire::CaughtUp(proto::CaughtUp { running })),
    };
    proto::Update { session_id: session_id.to_owned(), seq, at, kind: Some(kind) }
}

fn kind(event: &Event) -> Wire {
    match &event.kind {
        Kind::User(message) => {
            let summarise = |image: &roost_model::Image| proto::ImageSummary {
                media_type: image.media_type.clone(),
                bytes: image.base64.trim_end_matches('=').len() as u64 * 3 / 4,
            };
            let images = message.images.iter().map(summarise).collect();
            Wire::User(proto::UserMessage { text: message.text.clone(), images, queued: message.queued })
        }
        Kind::TurnStarted { agent, through } => {
            Wire::TurnStarted(proto::TurnStarted { agent: agent.clone(), through: *through })
        }
        Kind::Joined { through } => Wire::Joined(proto::Joined { through: *through }),
        Kind::Assistant { answer, partial, looks } => {
            let call = |call: &roost_model::ToolCall| proto::ToolCall {
                running_label: looks.get(&call.id).and_then(|look| look.running.clone()),
                completed_label: looks.get(&call.id).and_then(|look| look.completed.clone()),
                internal: looks.get(&call.id).is_some_and(|look| look.is_internal),
                ..tool_call(call)
            };
            Wire::Assistant(proto::AssistantMessage {
                text: answer.text.clone(),
                reasoning: answer.reasoning.clone(),
                tool_calls: answer.tool_calls.iter().map(call).collect(),
                partial: *partial,
                model: answer.model.clone(),
                usage: answer.usage.map(usage),
            })
        }
        Kind::ToolResult(result) => Wire::ToolResult(proto::ToolResult {
            call_id: result.call_id.clone(),
            name: result.name.clone(),
            ok: result.ok,
            output: Some(Json::of(&result.output)),
            duration_ms: result.duration_ms,
        }),
        Kind::Paused { call_id, until, .. } => {
            Wire::Paused(proto::Paused { call_id: call_id.clone(), until: until.map(|(_, time)| time.into()) })
        }
        Kind::Resumed { call_id, .. } => Wire::Resumed(proto::Resumed { call_id: call_id.clone() }),
        Kind::Aside { call_id, aside } => self::aside(call_id.clone(), aside),
        Kind::ApprovalRequested { call_id, approval_id, url, question, about, takes_words, .. } => {
            Wire::ApprovalRequested(proto::ApprovalRequested {
                question: question.clone(),
                takes_words: *takes_words,
                about: about.as_ref().map(tool_call),
                call_id: call_id.clone(),
                approval_id: approval_id.clone(),
                url: url.clone(),
            })
        }
        Kind::FollowedUp { turn } => Wire::FollowedUp(proto::FollowedUp { turn: *turn }),
        Kind::Released => Wire::Resumed(proto::Resumed::default()),
        Kind::Notice { message } | Kind::Held { reason: message } => {
            Wire::Notice(proto::Notice { message: message.clone() })
        }
        Kind::Compacted { summary, .. } => Wire::Compacted(proto::Compacted { summary: summary.clone() }),
        Kind::TurnEnded(ending) => Wire::TurnEnded(proto::TurnEnded {
            reason: match ending.reason {
                Reason::Completed => EndReason::Completed,
                Reason::Cancelled => EndReason::Cancelled,
                Reason::Interrupted => EndReason::Interrupted,
                Reason::Failed => EndReason::Failed,
                Reason::MaxRounds => EndReason::MaxRounds,
                Reason::OutputLimit => EndReason::OutputLimit,
                Reason::BudgetExceeded => EndReason::BudgetExceeded,
            }
            .into(),
            error: ending.error.clone(),
        }),
    }
}

fn aside(call_id: String, aside: &Aside) -> Wire {
    match aside {
        Aside::Log { tool, message } => {
            Wire::ToolLog(proto::ToolLog { call_id, tool: tool.clone(), message: message.clone() })
        }
        Aside::Reasoning { text } => Wire::ToolReasoning(proto::ToolReasoning { call_id, text: text.clone() }),
        Aside::Emitted { event } => Wire::Emitted(proto::Emitted { call_id, event: Some(Json::of(event)) }),
        Aside::Label { running, completed } => {
            Wire::Label(proto::Label { call_id, running: running.clone(), completed: completed.clone() })
        }
        Aside::Choice(choice) => {
            let options = choice
                .options
                .iter()
                .map(|option| proto::ChoiceOption { label: option.label.clone(), value: option.value.clone() });
            Wire::Choice(proto::Choice {
                call_id,
                question: choice.question.clone(),
                options: options.collect(),
                multi: choice.multi,
            })
        }
        Aside::Subagent { agent, step } => Wire::Subagent(subagent_step(call_id, agent, step)),
    }
}

pub fn subagent_step(call_id: String, agent: &str, step: &SubagentStep) -> proto::SubagentStep {
    let (name, tool, text) = match step {
        SubagentStep::Thought { text, .. } => ("thought", None, text.clone()),
        SubagentStep::CallStart { tool, arguments } => ("tool_call_start", Some(tool), arguments.to_string()),
        SubagentStep::CallEnd { tool, result, .. } => ("tool_call_end", Some(tool), result.clone()),
        SubagentStep::Complete { text } => ("complete", None, text.clone()),
        SubagentStep::Failed { message } => ("error", None, message.clone()),
    };
    let used = if let SubagentStep::Thought { usage, .. } = step { *usage } else { None };
    proto::SubagentStep {
        call_id,
        agent: agent.into(),
        step: name.into(),
        tool: tool.cloned(),
        text,
        usage: used.map(usage),
    }
}

/// UTC without its suffix, as AgentPort writes times.
pub fn zoneless(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S%.6f").to_string()
}

pub async fn approval(gateway: &Gateway, approval: Approval) -> roost_gateway::Result<proto::Approval> {
    Ok(proto::Approval {
        args: Some(Json::of(&gateway.approvals.shown_arguments(&approval).await?)),
        state: match approval.state() {
            approvals::State::Pending => proto::ApprovalState::Pending,
            approvals::State::Approved => proto::ApprovalState::Approved,
            approvals::State::Denied => proto::ApprovalState::Denied,
            approvals::State::Expired => proto::ApprovalState::Expired,
            approvals::State::Consumed => proto::ApprovalState::Consumed,
        }
        .into(),
        can_always: approval.can_always(),
        confirmation: approval.is_confirmation(),
        url: gateway.approvals.url(&approval.id),
        id: approval.id,
        integration: approval.integration,
        tool: approval.tool,
        info: approval.info,
        caller: approval.caller.to_string(),
        description: approval.description,
        always: approval.always,
        reason: approval.reason,
        requested_at: Some(approval.requested_at.into()),
        expires_at: Some(approval.expires_at.into()),
    })
}

pub async fn approvals(gateway: &Gateway, list: Vec<Approval>) -> roost_gateway::Result<proto::ApprovalList> {
    let approvals = futures_util::future::try_join_all(list.into_iter().map(|one| approval(gateway, one))).await?;
    Ok(proto::ApprovalList { approvals })
}

pub fn pending(gateway: Arc<Gateway>) -> impl Stream<Item = roost_gateway::Result<proto::ApprovalList>> + Send {
    gateway.approvals.clone().watch().and_then(move |list| {
        let gateway = gateway.clone();
        async move { approvals(&gateway, list).await }
    })
}
