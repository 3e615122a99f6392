//! One message and its answer.

use roost_proto::{ApprovalRequested, EndReason, SendRequest, SessionRef, TurnEnded, Update, Usage, update::Kind};
use serde::Serialize;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Transcript, ending,
    record::{Call, messages},
    with_model,
};
use crate::{
    caller,
    daemon::Daemon,
    error::{Error, Result},
    output::{self, Output, Stream},
};

#[derive(Serialize)]
struct Reply<'a> {
    session_id: &'a str,
    text: String,
    #[serde(flatten)]
    ended: &'a TurnEnded,
    tool_calls: Vec<Call>,
    /// Null if a provider did not report it.
    usage: Option<Usage>,
}

pub async fn run(out: Output, request: SendRequest, waits: bool) -> Result {
    let daemon = Daemon::connect().await?;
    let stream = with_model(&daemon, async || daemon.sessions().chat(request.clone()).await).await?.into_inner();
    follow_turn(out, &daemon, stream, waits).await
}

pub async fn follow_turn(out: Output, daemon: &Daemon, mut stream: tonic::Streaming<Update>, waits: bool) -> Result {
    let mut ctrl_c = signal(SignalKind::interrupt())?;
    let (mut transcript, mut events, mut id) = (Transcript::answers(), Vec::new(), String::new());
    let (mut has_turn, mut is_asking, mut is_paused, mut typed) = (false, false, false, None);
    let mut takes_words = false;
    let ended = loop {
        let update = tokio::select! {
            update = stream.message() => update.map_err(Error::from).and_then(|update| update.ok_or(Error::Disconnected)),
            Some(line) = async { typed.get_or_insert_with(caller::stdin_lines).recv().await }, if is_asking => {
                let line = line?;
                is_asking = false;
                let text = if takes_words && !line.trim().is_empty() {
                    line
                } else if ["y", "yes"].contains(&line.trim().to_lowercase().as_str()) {
                    "yes".into()
                } else {
                    refusal(&line)
                };
                let session = Some(SessionRef { id: Some(id.clone()), ..Default::default() });
                daemon.sessions().send(SendRequest { session, text, ..Default::default() }).await?;
                continue;
            }
            _ = ctrl_c.recv(), if !id.is_empty() => {
                // The turn that is running may be somebody else's.
                if !has_turn {
                    return Err(Error::new(format!("stopped waiting; the message stays queued in session {id}")));
                }
                daemon.sessions().cancel(SessionRef { id: Some(id.clone()), ..Default::default() }).await?;
                continue;
            }
        };
        let update = match update {
            Err(Error::Disconnected) if !id.is_empty() => {
                transcript.end_line()?;
                let follow =
                    format!("the tool goes on when it is back; follow it with `roost attach {id} --until-idle`");
                let hint = if is_paused { follow } else { resume(&id) };
                return Err(Error::new("the daemon went away before the answer was finished").hint(hint));
            }
            update => update?,
        };
        id.clone_from(&update.session_id);
        has_turn |= !matches!(update.kind, Some(Kind::User(_)));
        is_paused = matches!(update.kind, Some(Kind::Paused(_) | Kind::ApprovalRequested(_)));
        // It was answered from somewhere else.
        if matches!(update.kind, Some(Kind::Resumed(_) | Kind::ToolResult(_))) && std::mem::take(&mut is_asking) {
            Stream::Err.write("\n")?;
        }
        if out.is_human() {
            transcript.show(&update)?;
        }
        match update.kind {
            Some(Kind::TurnEnded(ended)) => break ended,
            Some(Kind::ApprovalRequested(ApprovalRequested {
                question: Some(question), takes_words: is_open, ..
            })) if caller::is_attended() => {
                takes_words = is_open;
                transcript.end_line()?;
                Stream::Err.write(&format!(
                    "{}{}",
                    output::harmless(&question),
                    if is_open { "\n> " } else { " [y/n] " }
                ))?;
                is_asking = true;
            }
            Some(Kind::ApprovalRequested(request)) if waits => {
                Stream::Err.write(&format!("Approval required: {}\n", request.url))?
            }
            Some(Kind::ApprovalRequested(ApprovalRequested { approval_id, url, question, takes_words, .. })) => {
                out.result(
                    &json!({"session_id": id, "text": "", "approval_request_id": approval_id, "approval_url": url, "question": question}),
                    String::new,
                )?;
                let next = match question {
                    Some(question) if takes_words => {
                        format!("{question}\nSend it with `roost chat --session {id} ANSWER`.")
                    }
                    Some(question) => format!("{question} Answer with `roost chat --session {id} yes`, or `no`."),
                    None => {
                        format!("The turn goes on once it is decided; follow it with `roost attach {id} --until-idle`.")
                    }
                };
                return Err(Error::NeedsApproval(format!("Approval required: {url}\n{next}")));
            }
            Some(Kind::Assistant(_) | Kind::ToolResult(_) | Kind::Subagent(_)) if !out.is_human() => {
                events.push(update)
            }
            _ => {}
        }
    };
    out.result(&reply(&id, &ended, events), String::new)?;
    match ending(&ended) {
        Some(why) if ended.reason() == EndReason::Cancelled => {
            Err(Error::new(format!("the turn was {why}")).hint(resume(&id)))
        }
        Some(why) => Err(Error::new(why).hint(resume(&id))),
        None if out.is_human() && Stream::Err.is_terminal() => {
            output::note(format_args!("session {id}"));
            Ok(())
        }
        None => Ok(()),
    }
}

/// Whatever is not a yes is a no, and more words are its reason.
fn refusal(line: &str) -> String {
    format!("no {}", if ["n", "no"].contains(&line.trim().to_lowercase().as_str()) { "" } else { line })
}

fn resume(id: &str) -> String {
    format!("the history is kept; go on with `roost chat --session {id}`")
}

fn reply<'a>(session_id: &'a str, ended: &'a TurnEnded, events: Vec<Update>) -> Reply<'a> {
    let mut used = events.iter().filter_map(|event| match &event.kind {
        Some(Kind::Assistant(answer)) => Some(answer.usage),
        Some(Kind::Subagent(step)) if step.step == "thought" => Some(step.usage),
        _ => None,
    });
    let usage = used.try_fold(Usage::default(), |sum, more| {
        let more = more?;
        Some(Usage {
            input_tokens: sum.input_tokens + more.input_tokens,
            cache_read_tokens: sum.cache_read_tokens + more.cache_read_tokens,
            cache_write_tokens: sum.cache_write_tokens + more.cache_write_tokens,
            output_tokens: sum.output_tokens + more.output_tokens,
        })
    });
    let answers = messages(events);
    let texts: Vec<_> = answers.iter().map(|answer| answer.text.as_str()).filter(|text| !text.is_empty()).collect();
    Reply {
        session_id,
        text: texts.join("\n\n"),
        ended,
        usage,
        tool_calls: answers.into_iter().flat_map(|answer| answer.tool_calls).collect(),
    }
}
