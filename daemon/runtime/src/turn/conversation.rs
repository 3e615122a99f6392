//! From a session's events to the messages that a model is given.

use std::{borrow::Cow, collections::VecDeque, sync::Arc};

use roost_model::{Earlier, Encoding, Message, ToolOutput};

use crate::sessions::{Event, Kind, Reason, ToolResult, open_turn, waiting};

/// A longer result spills: the model sees its start, and reads on from the log if it wants to.
pub(crate) const SHOWN_CHARS: usize = 20_000;
const PREVIEW_CHARS: usize = 4000;

#[derive(Default)]
pub(crate) struct Conversation<'a> {
    pub messages: Vec<Message<'a>>,
    /// For each message, the event by which the model had been given it. A summary comes first, with 0.
    pub placed: Vec<u64>,
}

/// The size of the context after the latest answer, if that is known and still holds.
pub(super) fn context_tokens(events: &[Arc<Event>]) -> Option<u64> {
    events.iter().rev().find_map(|event| match &event.kind {
        Kind::Assistant { answer, .. } if !answer.is_blank() => Some(answer.usage.map(|usage| usage.total())),
        Kind::Compacted { .. } => Some(None),
        _ => None,
    })?
}

/// The events before a seam.
pub(super) struct Past<'a> {
    events: &'a [Arc<Event>],
    encoding: &'a Encoding,
}

impl Earlier for Past<'_> {
    fn seam(&self) -> usize {
        self.events.len()
    }

    fn since(&self, seam: usize) -> Option<Vec<Message<'_>>> {
        let added = Conversation::of(&self.events[seam..]);
        (seam == 0 || !added.has_summary()).then_some(added.messages)
    }

    fn encoding(&self) -> &Encoding {
        self.encoding
    }
}

/// Whether the event at `place` is a message that found the session at rest, after a plain answer.
fn is_seam(events: &[Arc<Event>], place: usize) -> bool {
    let before = &events[..place];
    let is_answered = || {
        before.iter().rev().find_map(|event| match &event.kind {
            Kind::Assistant { answer, .. } => Some(!answer.is_blank() && answer.tool_calls.is_empty()),
            Kind::TurnEnded(_) | Kind::FollowedUp { .. } => None,
            _ => Some(false),
        })
    };
    matches!(&events[place].kind, Kind::User(message) if !message.text.trim().is_empty())
        && is_answered() == Some(true)
        && open_turn(before).is_none()
        && waiting(before).next().is_none()
}

impl<'a> Conversation<'a> {
    pub fn of(events: &'a [Arc<Event>]) -> Self {
        let mut conversation = Self::default();
        let mut waiting = VecDeque::new();
        for event in events {
            match &event.kind {
                Kind::User(message) => waiting.push_back((event.seq, message)),
                Kind::TurnStarted { through, .. } | Kind::Joined { through } => {
                    while let Some((_, message)) = waiting.pop_front_if(|(seq, _)| *seq <= *through) {
                        conversation
                            .push(event.seq, Message::User { text: Cow::from(&message.text), images: &message.images });
                    }
                }
                Kind::Assistant { answer, .. } if !answer.is_blank() => {
                    let outputs =
                        answer.tool_calls.iter().map(|_| ToolOutput { ok: false, text: String::new() }).collect();
                    conversation.push(event.seq, Message::Assistant { answer, outputs });
                }
                Kind::ToolResult(result) => {
                    // A call that waited for approval may end after a later one.
                    if let Some(Message::Assistant { answer, outputs }) = conversation.messages.last_mut()
                        && let Some(index) = answer.tool_calls.iter().position(|call| call.id == result.call_id)
                    {
                        outputs[index] = output_of(result, event.seq);
                    }
                }
                Kind::Compacted { summary, covers, .. } => conversation.replace_start(*covers, summary),
                Kind::TurnEnded(ending) if ending.reason == Reason::Failed => conversation.drop_unanswered_images(),
                Kind::Assistant { .. } | Kind::ApprovalRequested { .. } | Kind::Notice { .. } | Kind::TurnEnded(_) => {}
                Kind::Aside { .. } | Kind::Paused { .. } | Kind::Resumed { .. } | Kind::FollowedUp { .. } => {}
                Kind::Held { .. } | Kind::Released => {}
            }
        }
        conversation
    }

    /// What follows the latest seam, and what came before it. A summary stands for all that is before a seam.
    pub(super) fn latest_of(events: &'a [Arc<Event>], encoding: &'a Encoding) -> (Option<Past<'a>>, Self) {
        let seam = (0..events.len()).rfind(|place| is_seam(events, *place));
        let latest = Self::of(&events[seam.unwrap_or(0)..]);
        (seam.filter(|_| !latest.has_summary()).map(|seam| Past { events: &events[..seam], encoding }), latest)
    }

    pub fn has_summary(&self) -> bool {
        self.placed.first() == Some(&0)
    }

    fn push(&mut self, placed: u64, message: Message<'a>) {
        self.messages.push(message);
        self.placed.push(placed);
    }

    fn replace_start(&mut self, covers: u64, summary: &str) {
        let covered = self.placed.partition_point(|placed| *placed <= covers);
        let text = format!("This summary stands for the conversation so far. Carry on from it.\n\n{summary}");
        self.messages.splice(..covered, [Message::User { text: text.into(), images: &[] }]);
        self.placed.splice(..covered, [0]);
    }

    /// An image that a provider refuses would fail every later turn too.
    fn drop_unanswered_images(&mut self) {
        for message in self.messages.iter_mut().rev() {
            let Message::User { text, images } = message else { break };
            if !std::mem::take(images).is_empty() {
                text.to_mut().push_str("\n[The images of this message could not be delivered.]");
            }
        }
    }
}

fn output_of(result: &ToolResult, seq: u64) -> ToolOutput {
    let mut text = result.for_model();
    if text.len() > SHOWN_CHARS
        && let total = text.chars().count()
        && total > SHOWN_CHARS
    {
        let note = format!(
            "This is the start of {total} characters. Read on with read_spilled_result, from the offset {PREVIEW_CHARS}."
        );
        let preview = format!("{text:.PREVIEW_CHARS$}");
        text = serde_json::json!({"spilled": true, "id": seq.to_string(), "total": total, "note": note, "preview": preview}).to_string();
    }
    ToolOutput { ok: result.ok, text }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use roost_model::{Answer, ToolCall};

    use super::*;
    use crate::sessions::{Ending, UserMessage, closing};

    /// The log of turns whose rounds make the given numbers of calls.
    fn log(turns: &[Vec<usize>]) -> Vec<Kind> {
        let mut kinds = Vec::new();
        for rounds in turns {
            kinds.push(Kind::User(UserMessage { text: "go".into(), ..UserMessage::default() }));
            kinds.push(Kind::TurnStarted { agent: String::new(), through: kinds.len() as u64 });
            for &count in rounds {
                let call = |index| ToolCall { id: format!("c{index}"), name: "t".into(), arguments: ().into() };
                let mut answer = Answer::default();
                answer.tool_calls = (0..count).map(call).collect();
                kinds.push(Kind::Assistant { answer, partial: false, looks: Default::default() });
                kinds.push(Kind::User(UserMessage { text: "and".into(), queued: true, ..UserMessage::default() }));
                let through = kinds.len() as u64;
                kinds.extend((0..count).map(|index| Kind::ToolResult(ToolResult::without_output(&call(index), "no"))));
                kinds.push(Kind::Joined { through });
            }
            kinds.push(Kind::TurnEnded(Ending::COMPLETED));
        }
        kinds
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_stretches_between_seams_add_up_to_the_conversation(turns in prop::collection::vec(0..6u8, 1..12)) {
            let (encoding, mut events, mut kept, mut seam) = (Encoding::default(), Vec::new(), Vec::new(), 0);
            let texts = |messages: Vec<Message>| Vec::from_iter(messages.iter().map(|message| match message {
                Message::User { text, .. } => text.to_string(),
                Message::Assistant { answer, .. } => answer.text.clone(),
            }));
            let add = |events: &mut Vec<_>, kind| {
                events.push(Arc::new(Event::new(events.len() as u64 + 1, jiff::Timestamp::UNIX_EPOCH, kind)));
            };
            for (way, number) in turns.into_iter().zip(0..) {
                let user = |queued| Kind::User(UserMessage { text: format!("ask {number}"), queued, ..UserMessage::default() });
                add(&mut events, user(false));
                let through = events.len() as u64;
                add(&mut events, Kind::TurnStarted { agent: String::new(), through });
                match way {
                    0 => add(&mut events, Kind::Compacted { summary: format!("{number}"), covers: through - 1, usage: None }),
                    1 => add(&mut events, user(true)),
                    _ => {}
                }
                let (past, latest) = Conversation::latest_of(&events, &encoding);
                let mut sent = Vec::new();
                if let Some(past) = past {
                    match past.since(seam) {
                        Some(added) => kept.extend(texts(added)),
                        None => kept = texts(past.since(0).unwrap()),
                    }
                    (seam, sent) = (past.seam(), kept.clone());
                }
                sent.extend(texts(latest.messages));
                prop_assert_eq!(sent, texts(Conversation::of(&events).messages));
                if way != 2 {
                    let answer = Answer::of_no_model(format!("answer {number}"), Vec::new());
                    add(&mut events, Kind::Assistant { answer, partial: false, looks: Default::default() });
                }
                add(&mut events, Kind::TurnEnded(Ending::COMPLETED));
            }
        }

        #[test]
        fn a_log_that_is_cut_anywhere_closes_into_a_history_that_providers_accept(
            turns in prop::collection::vec(prop::collection::vec(0..4usize, 0..4), 1..4),
            cut in any::<prop::sample::Index>(),
        ) {
            let event = |(seq, kind)| Arc::new(Event::new(seq, jiff::Timestamp::UNIX_EPOCH, kind));
            let mut events: Vec<_> = (1..).zip(log(&turns)).map(event).collect();
            events.truncate(cut.index(events.len() + 1));
            events.extend((events.len() as u64 + 1..).zip(closing(&events, Ending::CANCELLED)).map(event));

            prop_assert!(closing(&events, Ending::CANCELLED).is_empty());
            for message in Conversation::of(&events).messages {
                if let Message::Assistant { answer, outputs } = message {
                    prop_assert!(!answer.is_blank());
                    prop_assert!(outputs.iter().all(|output| !output.text.is_empty()));
                }
            }
        }
    }
}
