//! Following a session. A reader is only a position, so a slow one holds up nobody and misses nothing.

use std::sync::Arc;

use tokio::sync::watch;

use super::{Draft, Event, Kind, Session, State, session::View};
use crate::{Error, ErrorKind, Result};

pub enum Update {
    Event(Arc<Event>),
    /// A reader that is sent any of an answer this way is sent all of it before the answer's event.
    Delta(Draft),
    CaughtUp {
        running: bool,
    },
}

pub struct Reader {
    session: Arc<Session>,
    changed: watch::Receiver<()>,
    position: Position,
    /// The loss that had happened before this reader came, which is not news to it.
    known_loss: Option<Arc<str>>,
}

#[derive(Default)]
struct Position {
    events: usize,
    /// How many bytes of the draft's text and reasoning have been sent.
    sent: (usize, usize),
    caught_up: bool,
}

impl Position {
    fn advance(&mut self, view: &View) -> Option<Update> {
        let Some(event) = view.events.get(self.events) else {
            return self.rest_of(&view.draft.text, &view.draft.reasoning).or_else(|| {
                let running = view.summary.activity.state == State::Running;
                (!std::mem::replace(&mut self.caught_up, true)).then_some(Update::CaughtUp { running })
            });
        };
        if let Kind::Assistant { answer, .. } = &event.kind
            && self.sent != (0, 0)
            && let Some(rest) = self.rest_of(&answer.text, &answer.reasoning)
        {
            return Some(rest);
        }
        if event.kind.ends_draft() {
            self.sent = (0, 0);
        }
        self.events += 1;
        Some(Update::Event(event.clone()))
    }

    fn rest_of(&mut self, text: &str, reasoning: &str) -> Option<Update> {
        let rest = |whole: &str, sent: usize| whole.get(sent..).unwrap_or_default().to_owned();
        let delta = Draft { text: rest(text, self.sent.0), reasoning: rest(reasoning, self.sent.1) };
        self.sent = (self.sent.0 + delta.text.len(), self.sent.1 + delta.reasoning.len());
        (!delta.text.is_empty() || !delta.reasoning.is_empty()).then_some(Update::Delta(delta))
    }
}

impl Reader {
    pub(crate) fn new(session: Arc<Session>, after: u64) -> Result<Self> {
        let (last, known_loss) = session.view(|view| (view.events.len(), view.lost.clone()));
        if after > last as u64 {
            return Err(Error::invalid(format!("session {} has no event {after}; its last is {last}", session.id)));
        }
        let position = Position { events: after as usize, ..Position::default() };
        Ok(Self { changed: session.changed.subscribe(), session, position, known_loss })
    }

    pub fn session_id(&self) -> &str {
        &self.session.id
    }

    /// Waits for the next update. There is none once the session is removed.
    pub async fn next(&mut self) -> Option<Result<Update>> {
        self.next_while(|_| true).await
    }

    async fn next_while(&mut self, may_wait: impl Fn(&View) -> bool) -> Option<Result<Update>> {
        loop {
            {
                let view = self.session.view.lock();
                if let Some(update) = self.position.advance(&view).filter(|_| !view.removed) {
                    return Some(Ok(update));
                }
                if let Some(why) = view
                    .lost
                    .as_ref()
                    .filter(|why| !self.known_loss.as_ref().is_some_and(|known| Arc::ptr_eq(known, why)))
                {
                    self.known_loss = Some(why.clone());
                    return Some(Err(Error::new(ErrorKind::Internal, why.to_string())));
                }
                if view.removed || !may_wait(&view) {
                    return None;
                }
            }
            self.changed.changed().await.ok()?;
        }
    }
}

/// One message, and then the turn that answers it from where it takes the message.
pub struct Exchange {
    reader: Reader,
    message: u64,
    stage: Stage,
}

#[derive(PartialEq)]
enum Stage {
    Waiting,
    Answering,
    Over,
}

impl Exchange {
    pub(crate) fn new(session: Arc<Session>, message: u64) -> Result<Self> {
        Ok(Self { reader: Reader::new(session, message - 1)?, message, stage: Stage::Waiting })
    }

    /// The rest of the turn that is running, after the event `after`.
    pub(crate) fn under_way(session: Arc<Session>, after: u64) -> Result<Self> {
        Ok(Self { reader: Reader::new(session, after)?, message: after, stage: Stage::Answering })
    }

    pub fn session_id(&self) -> &str {
        self.reader.session_id()
    }

    pub async fn next(&mut self) -> Option<Result<Update>> {
        while self.stage != Stage::Over {
            let update = self.reader.next_while(|view| view.summary.activity.state == State::Running).await;
            match update.unwrap_or_else(|| Err(self.unanswered())) {
                Ok(Update::Event(event)) => {
                    match (&self.stage, &event.kind) {
                        (Stage::Answering, Kind::TurnEnded(_)) => self.stage = Stage::Over,
                        (Stage::Waiting, kind) if kind.takes() >= Some(self.message) => self.stage = Stage::Answering,
                        (Stage::Waiting, _) if event.seq != self.message => continue,
                        _ => {}
                    }
                    return Some(Ok(Update::Event(event)));
                }
                Ok(delta @ Update::Delta(_)) if self.stage == Stage::Answering => return Some(Ok(delta)),
                Ok(_) => {}
                Err(error) => {
                    self.stage = Stage::Over;
                    return Some(Err(error));
                }
            }
        }
        None
    }

    fn unanswered(&self) -> Error {
        let hint = format!("the next message to session {} takes it along", self.session_id());
        Error::new(ErrorKind::Stopped, "the message is stored, but the mount stopped before it was answered").hint(hint)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use roost_model::Answer;

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        Stream(String),
        Finish,
        Read,
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn however_slowly_it_reads_a_reader_gets_each_answer_once(
            steps in prop::collection::vec(prop_oneof!["[a-cé😀]{1,3}".prop_map(Step::Stream), Just(Step::Finish), Just(Step::Read)], 0..60)
        ) {
            let (mut view, mut position) = (View::default(), Position::default());
            let (mut written, mut seen, mut streamed) = (Vec::new(), Vec::new(), String::new());
            for step in steps.into_iter().chain([Step::Finish]).chain(vec![Step::Read; 130]) {
                match step {
                    Step::Stream(text) => view.draft.text += &text,
                    Step::Finish => {
                        let text = std::mem::take(&mut view.draft.text);
                        written.push(text.clone());
                        let kind = Kind::Assistant { answer: Answer::partial(text, String::new(), String::new()), partial: false, looks: Default::default() };
                        Arc::make_mut(&mut view.events).push(Arc::new(Event::new(written.len() as u64, jiff::Timestamp::UNIX_EPOCH, kind)));
                    }
                    Step::Read => match position.advance(&view) {
                        Some(Update::Delta(delta)) => streamed += &delta.text,
                        Some(Update::Event(event)) => {
                            let Kind::Assistant { answer, .. } = &event.kind else { unreachable!() };
                            seen.push(if streamed.is_empty() { answer.text.clone() } else { std::mem::take(&mut streamed) });
                        }
                        _ => {}
                    },
                }
            }
            prop_assert_eq!(seen, written);
        }
    }
}
