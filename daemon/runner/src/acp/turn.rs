//! One prompt to an ACP agent, and what it reports on the way.

use std::{mem::take, pin::pin, time::Duration};

use agent_client_protocol::v1::schema::{
    self as acp, CancelNotification, ContentBlock, EnvVariable, ImageContent, LoadSessionRequest, McpServer,
    McpServerStdio, NewSessionRequest, PermissionOptionKind, PromptRequest, PromptResponse, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome, SessionConfigKind,
    SessionConfigOption, SessionConfigOptionCategory, SessionUpdate, StopReason, TextContent, ToolCallContent,
    ToolCallStatus, ToolCallUpdate,
};
use futures_util::future::select_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use roost_model::{ToolCall, Usage};
use roost_runtime::{
    Error, Result,
    engine::{Asked, Outside, Pieces, Question, Spent},
    sessions::{Ending, Reason},
};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::Instant};

use super::{Acp, Heard, Link, Permitter, explained, withdrawn};

/// How long an agent has to end a prompt that is cancelled.
const CANCELLING: Duration = Duration::from_secs(5);

struct Call {
    known: acp::ToolCall,
    began: Timestamp,
    /// As it is in the log.
    recorded: Option<ToolCall>,
}

struct Waiting {
    asked: Asked,
    request: RequestPermissionRequest,
    /// It cannot be shared between threads as it is.
    responder: Mutex<Permitter>,
}

struct Prompt<'a> {
    turn: &'a Outside<'a>,
    model: String,
    text: String,
    reasoning: String,
    calls: Vec<Call>,
    waiting: Vec<Waiting>,
}

fn model_in(options: Option<Vec<SessionConfigOption>>) -> Option<String> {
    options?.into_iter().find_map(|option| match (option.category, option.kind) {
        (Some(SessionConfigOptionCategory::Model), SessionConfigKind::Select(select)) => {
            Some(select.current_value.0.to_string())
        }
        _ => None,
    })
}

/// Returns the agent's id of the session, and its model.
async fn open(agent: &Acp, link: &Link, turn: &Outside<'_>) -> Result<(String, String)> {
    if let Some(open) = turn.original().and_then(|id| Some((link.sessions.lock().get(&id)?.clone(), id))) {
        return Ok((open.1, open.0));
    }
    let (site, refused) =
        (&agent.site, |why| Error::invalid(format!("the agent cannot open the session: {}", explained(&why))));
    let gateway = |command: &Vec<String>| {
        let variables = site.home.iter().map(|(name, value)| EnvVariable::new(name, value)).collect();
        McpServer::Stdio(McpServerStdio::new("roost", &command[0]).args(command[1..].to_vec()).env(variables))
    };
    let servers: Vec<_> = site.settings.tools.iter().map(gateway).collect();
    let (id, options) = match turn.original() {
        // Its history comes again as updates, to which nothing listens yet.
        Some(id) if link.abilities.load_session => {
            let loading =
                link.connection.send_request(LoadSessionRequest::new(id.clone(), &site.dir).mcp_servers(servers));
            (id, loading.block_task().await.map_err(refused)?.config_options)
        }
        earlier => {
            let made = link
                .connection
                .send_request(NewSessionRequest::new(&site.dir).mcp_servers(servers))
                .block_task()
                .await
                .map_err(refused)?;
            turn.set_original(&made.session_id.0).await?;
            if earlier.is_some() {
                turn.notice(
                    "the agent has restarted and cannot load sessions, so it no longer knows the earlier messages"
                        .into(),
                )
                .await?;
            }
            (made.session_id.0.to_string(), made.config_options)
        }
    };
    let model = model_in(options).unwrap_or_else(|| site.report.borrow().engine.clone());
    let model = if model.contains('/') { model } else { format!("acp/{model}") };
    link.sessions.lock().insert(id.clone(), model.clone());
    Ok((id, model))
}

pub(super) async fn answer<'a>(agent: &Acp, turn: &'a Outside<'a>) -> Result<(Pieces, Ending)> {
    let interrupted =
        |why: &str| Ending::new(Reason::Interrupted, format!("{why} stopped before this turn was finished"));
    // The protocol cannot tell a repeated prompt from a new one.
    let Some(link) = agent.link.lock().clone().filter(|_| !turn.is_resumed) else {
        return Ok((Pieces::default(), interrupted(if turn.is_resumed { "the daemon" } else { "the agent" })));
    };
    if turn.agent.is_some() {
        return Err(Error::invalid("an ACP agent has no agents to choose from"));
    }
    if !turn.images.is_empty() && !link.abilities.prompt_capabilities.image {
        return Err(Error::invalid("this agent takes no images"));
    }
    let mut opening = pin!(open(agent, &link, turn));
    let (session, model) = tokio::select! {
        opened = &mut opening => opened?,
        () = async { turn.cancelled().await; tokio::time::sleep(CANCELLING).await } => return Ok((Pieces::default(), Ending::CANCELLED)),
    };
    let (listener, mut heard) = mpsc::unbounded_channel();
    link.listeners.lock().insert(session.clone(), listener);
    let images =
        turn.images.iter().map(|image| ContentBlock::Image(ImageContent::new(&image.base64, &image.media_type)));
    let blocks = [ContentBlock::Text(TextContent::new(&turn.text))].into_iter().chain(images).collect();
    let (began, mut answering) = (
        Timestamp::now(),
        pin!(link.connection.send_request(PromptRequest::new(session.clone(), blocks)).block_task()),
    );

    let mut prompt =
        Prompt { turn, model, text: String::new(), reasoning: String::new(), calls: Vec::new(), waiting: Vec::new() };
    let mut deadline = None;
    let answered = loop {
        let decided =
            async { select_all(prompt.waiting.iter().map(|open| Box::pin(turn.decision(&open.asked)))).await };
        tokio::select! {
            // Updates go first, since the answer may overtake the last of them.
            biased;
            () = turn.cancelled(), if deadline.is_none() => {
                deadline = Some(Instant::now() + CANCELLING);
                let _ = link.connection.send_notification(CancelNotification::new(session.clone()));
                take(&mut prompt.waiting).into_iter().for_each(|open| _ = open.responder.into_inner().respond(withdrawn()));
            }
            () = turn.stopping(), if deadline.is_none() && !prompt.waiting.is_empty() => turn.halt(interrupted("the mount")),
            () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => break Err(Ending::CANCELLED),
            next = heard.recv() => match next {
                Some(Heard::Update(update)) => prompt.take(*update).await?,
                Some(Heard::Permission(asked)) => prompt.ask(*asked).await?,
                None => break Err(interrupted("the agent")),
            },
            answered = &mut answering => break answered.map_err(|why| match link.connection.is_incoming_closed() {
                true => interrupted("the agent"),
                false => Ending::new(Reason::Failed, explained(&why)),
            }),
            (decision, place) = async { let (decision, place, _) = decided.await; (decision, place) }, if !prompt.waiting.is_empty() => {
                prompt.reply(place, decision?.is_yes).await?;
            }
        }
    };
    link.listeners.lock().remove(&session);
    take(&mut prompt.waiting).into_iter().for_each(|open| _ = open.responder.into_inner().respond(withdrawn()));
    agent.mark.trim_output();
    Ok(prompt.conclude(answered, began))
}

fn output_of(call: &acp::ToolCall) -> String {
    let text = |content: &ToolCallContent| match content {
        ToolCallContent::Content(acp::Content { content: ContentBlock::Text(text), .. }) => Some(text.text.clone()),
        ToolCallContent::Diff(diff) => Some(format!("changed {}", diff.path.display())),
        _ => None,
    };
    let texts: Vec<_> = call.content.iter().filter_map(text).collect();
    if texts.is_empty() { call.raw_output.as_ref().map(Value::to_string).unwrap_or_default() } else { texts.join("\n") }
}

impl Prompt<'_> {
    async fn take(&mut self, update: SessionUpdate) -> Result<()> {
        match update {
            SessionUpdate::AgentMessageChunk(acp::ContentChunk { content: ContentBlock::Text(more), .. }) => {
                self.turn.stream(&more.text, "");
                self.text += &more.text;
            }
            SessionUpdate::AgentThoughtChunk(acp::ContentChunk { content: ContentBlock::Text(more), .. }) => {
                self.turn.stream("", &more.text);
                self.reasoning += &more.text;
            }
            SessionUpdate::ToolCall(call) => self.update_call(call.into(), false).await.map(drop)?,
            SessionUpdate::ToolCallUpdate(update) => self.update_call(update, false).await.map(drop)?,
            SessionUpdate::ConfigOptionUpdate(update) => {
                self.model = model_in(Some(update.config_options))
                    .filter(|model| model.contains('/'))
                    .unwrap_or(take(&mut self.model));
            }
            _ => {}
        }
        Ok(())
    }

    /// A call goes into the log once it runs or asks, since its arguments may not be known before.
    async fn update_call(
        &mut self,
        ToolCallUpdate { tool_call_id, fields, .. }: ToolCallUpdate,
        is_asking: bool,
    ) -> Result<Option<ToolCall>> {
        let place = self.calls.iter().position(|call| call.known.tool_call_id == tool_call_id).unwrap_or_else(|| {
            // Its first title names it best; later ones describe its arguments.
            let mut known = acp::ToolCall::new(tool_call_id.clone(), "");
            known.name = fields.name.clone().or(fields.title.clone());
            self.calls.push(Call { known, began: Timestamp::now(), recorded: None });
            self.calls.len() - 1
        });
        let (Call { known, began, recorded }, mut pieces) = (&mut self.calls[place], Pieces::default());
        known.update(fields);
        if recorded.is_none() && (is_asking || known.status != ToolCallStatus::Pending) {
            let (name, arguments) = (
                format!("{:.80}", known.name.as_deref().unwrap_or("tool")),
                known.raw_input.clone().unwrap_or(json!({})),
            );
            let call = recorded.insert(ToolCall { id: tool_call_id.0.to_string(), name, arguments });
            pieces.said([], &self.model, take(&mut self.text), take(&mut self.reasoning), vec![call.clone()]);
        }
        let call = recorded.clone();
        if let Some(call) =
            call.as_ref().filter(|_| matches!(known.status, ToolCallStatus::Completed | ToolCallStatus::Failed))
        {
            let output =
                if known.status == ToolCallStatus::Completed { Ok(output_of(known)) } else { Err(output_of(known)) };
            pieces.result(call.id.clone(), call, output, *began, Timestamp::now());
            self.calls.remove(place);
        }
        self.turn.record(pieces).await.map(|()| call)
    }

    async fn ask(&mut self, (request, responder): (RequestPermissionRequest, Permitter)) -> Result<()> {
        let fields = &request.tool_call.fields;
        let Some(mut call) = self.update_call(request.tool_call.clone(), true).await? else { return Ok(()) };
        call.arguments = fields.raw_input.clone().unwrap_or(call.arguments);
        let text = format!(
            "Allow {}?",
            fields
                .title
                .as_ref()
                .filter(|title| **title != call.name)
                .map_or(call.name.clone(), |title| format!("{}: {title}", call.name))
        );
        let asked = self.turn.ask(Question { key: roost_store::random_id(12), call, text, takes_words: false }).await?;
        self.waiting.push(Waiting { asked, request, responder: Mutex::new(responder) });
        Ok(())
    }

    /// A yes is for this once, so an option that would last is never picked.
    async fn reply(&mut self, place: usize, is_yes: bool) -> Result<()> {
        let Waiting { asked, request, responder } = self.waiting.remove(place);
        self.turn.close(asked).await?;
        let wanted = if is_yes { PermissionOptionKind::AllowOnce } else { PermissionOptionKind::RejectOnce };
        let picked = request.options.into_iter().find(|option| option.kind == wanted);
        let picked =
            picked.map(|option| RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id)));
        let _ = responder.into_inner().respond(picked.map_or_else(withdrawn, RequestPermissionResponse::new));
        Ok(())
    }

    fn conclude(self, answered: std::result::Result<PromptResponse, Ending>, began: Timestamp) -> (Pieces, Ending) {
        let (mut pieces, has_spoken) = (Pieces::default(), !self.text.is_empty() || !self.reasoning.is_empty());
        if has_spoken {
            pieces.said([], &self.model, self.text, self.reasoning, Vec::new());
        }
        let usage = answered.as_ref().ok().and_then(|answer| answer.usage.as_ref()).map(|usage| Usage {
            input: usage.input_tokens,
            cache_read: usage.cached_read_tokens.unwrap_or(0),
            cache_write: usage.cached_write_tokens.unwrap_or(0),
            output: usage.output_tokens.saturating_add(usage.thought_tokens.unwrap_or(0)),
        });
        if answered.is_ok() || has_spoken {
            pieces.spent(
                format!("usage {began}"),
                Spent { model: self.model, usage, usd: None, began, ended: Timestamp::now() },
            );
        }
        let ending = answered.map(|answer| match answer.stop_reason {
            StopReason::Cancelled => Ending::CANCELLED,
            StopReason::MaxTokens => Ending::new(Reason::OutputLimit, "the agent reached its output limit"),
            StopReason::MaxTurnRequests => {
                Ending::new(Reason::MaxRounds, "the agent reached its limit of requests for one turn")
            }
            StopReason::Refusal => Ending::new(Reason::Failed, "the agent refused to go on"),
            _ => Ending::COMPLETED,
        });
        (pieces, ending.unwrap_or_else(|ending| ending))
    }
}
