//! Making room in a full context, by having the model summarise the older messages.
//!
//! They are flattened to text and summarised in pieces that halve until one fits, so a history of any size will do.

use std::fmt::Write;

use roost_model::{ErrorKind, Message, Progress, Request, Usage};

use super::conversation::Conversation;
use crate::{sessions::Kind, spend::Asker};

const LARGEST_PIECE: usize = 400_000;
const SMALLEST_PIECE: usize = 400;
const MAX_CALLS: usize = 100;

const INSTRUCTIONS: &str = "You write the summary from which an assistant will carry on a conversation that it can \
    no longer see. Keep the user's goals and preferences, the decisions made, names, numbers and keys, what tools \
    have done, and what is still to do. Answer with the summary alone, and keep it short.";

/// The `Compacted` event that makes the conversation smaller, or why there is none.
pub(super) async fn compact(
    asker: Asker<'_>,
    conversation: &Conversation<'_>,
    cache_key: &str,
) -> Result<Kind, String> {
    let count = covered(conversation).ok_or("the latest message is too long by itself")?;
    let text = flatten(&conversation.messages[..count]);
    let (mut rest, mut piece) = (text.as_str(), LARGEST_PIECE.min(text.len()));
    let (mut summary, mut usage) = (String::new(), Some(Usage::default()));
    for _ in 0..MAX_CALLS {
        let (now, later) = rest.split_at(rest.floor_char_boundary(piece));
        let earlier = &summary[..summary.floor_char_boundary(piece)];
        let task = match earlier {
            "" => format!("Summarise this conversation:\n\n{now}"),
            _ => format!("The summary so far:\n\n{earlier}\n\nRewrite it to cover what came next:\n\n{now}"),
        };
        let messages = [Message::User { text: task.into(), images: &[] }];
        match asker
            .complete(
                &Request { system: INSTRUCTIONS, tools: &[], earlier: None, messages: &messages, cache_key },
                &Unheard,
            )
            .await
        {
            Ok((answer, _)) if answer.text.trim().is_empty() => return Err("the model wrote no summary".into()),
            Ok((answer, _)) => (summary, usage, rest) = (answer.text, Usage::sum(usage, answer.usage), later),
            Err(error) if error.kind == ErrorKind::Overflow && piece / 2 >= SMALLEST_PIECE => piece /= 2,
            Err(error) => return Err(format!("summarising failed: {error}")),
        }
        if rest.is_empty() {
            let has_images = |message: &Message| matches!(message, Message::User { images: [_, ..], .. });
            return match summary.len() < text.len() || conversation.messages[..count].iter().any(has_images) {
                true => Ok(Kind::Compacted { summary, covers: conversation.placed[count - 1], usage }),
                false => Err("the latest message leaves no room: a summary of the older ones is no shorter".into()),
            };
        }
    }
    Err(format!("the history is too long to summarise in {MAX_CALLS} requests"))
}

/// How many messages to summarise: those before the user's latest or, if there are none, the running turn as well.
/// A call and its results are one message, so they stay together.
fn covered(conversation: &Conversation) -> Option<usize> {
    let Conversation { messages, placed } = conversation;
    let latest = messages.iter().rposition(|message| matches!(message, Message::User { .. }))?;
    let before_latest = placed.partition_point(|seq| *seq < placed[latest]);
    let summaries = usize::from(conversation.has_summary());
    [(before_latest, summaries), (messages.len(), latest + 1)]
        .into_iter()
        .find(|(count, kept)| count > kept)
        .map(|(count, _)| count)
}

fn flatten(messages: &[Message]) -> String {
    let mut flat = String::new();
    for message in messages {
        let _ = match message {
            Message::User { text, images } => writeln!(flat, "User: {text}{}", " [image]".repeat(images.len())),
            Message::Assistant { answer, outputs } => writeln!(flat, "Assistant: {}", answer.text).and_then(|()| {
                let mut calls = answer.tool_calls.iter().zip(outputs);
                calls.try_for_each(|(call, output)| {
                    writeln!(flat, "Tool {}({}) gave: {}", call.name, call.arguments, output.text)
                })
            }),
        };
    }
    flat
}

/// For what is not part of the answer, so that nobody follows its writing.
pub(crate) struct Unheard;

impl Progress for Unheard {
    fn delta(&self, _: &str, _: &str) {}

    async fn starting_over(&self, _: String) {}
}
