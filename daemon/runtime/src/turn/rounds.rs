//! One turn: asking the model and running its tools, round by round, until it has answered.

use roost_model::{Answer, ErrorKind, Progress, Request, Stop, ToolSpec};

use super::{Turn, compaction::compact, conversation::Conversation};
use crate::{
    Error, Level, detached,
    sessions::{Draft, Ending, Kind, Reason, open_calls},
};

const MAX_ROUNDS: usize = 50;
/// First what came before the turn, then the turn itself.
const MAX_COMPACTIONS: usize = 2;
/// How full a context of known size gets before it is compacted.
const FULL_PERCENT: u64 = 80;

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        Self::new(Reason::Failed, error)
    }
}

impl Turn {
    /// Returns the last answer, which is stored together with the turn's end.
    pub(super) async fn rounds(&self) -> (Option<Kind>, Ending) {
        match self.until_answered().await {
            Ok((answer, stop)) => {
                let partial = stop != Stop::Done;
                let ending = match stop {
                    Stop::Done => Ending::COMPLETED,
                    Stop::OutputLimit => {
                        Ending::new(Reason::OutputLimit, format!("{} reached its output limit", answer.model))
                    }
                    Stop::Refused(why) => {
                        Ending::new(Reason::Failed, format!("{} refused to go on ({why})", answer.model))
                    }
                };
                (Some(Kind::Assistant { answer, partial }), ending)
            }
            Err(ending) => {
                let Draft { text, reasoning } = self.session.view(|view| view.draft.clone());
                let answer = Answer::partial(text, reasoning, self.route.first().to_string());
                ((!answer.is_blank()).then_some(Kind::Assistant { answer, partial: true }), ending)
            }
        }
    }

    async fn until_answered(&self) -> Result<(Answer, Stop), Ending> {
        let offer = self.offer().await;
        // A turn that is taken up again begins with the calls that it was waiting on.
        let has_called = self.session.view(|view| !open_calls(&view.events).is_empty());
        self.run_calls(&offer).await?;
        for round in 0..MAX_ROUNDS {
            let spent = self.session.view(|view| view.summary.activity.reported.total());
            if let Some(budget) = self.options.max_session_tokens.filter(|budget| spent >= *budget) {
                return Err(Ending::new(
                    Reason::BudgetExceeded,
                    format!("the session has used {spent} of its {budget} tokens"),
                ));
            }
            let (answer, stop) = self.ask(&offer.specs).await?;
            // After its tools have run, a model may have nothing to add.
            if answer.is_blank() && stop == Stop::Done && round == 0 && !has_called {
                return Err(Ending::new(Reason::Failed, format!("{} gave an empty answer", answer.model)));
            }
            if answer.tool_calls.is_empty() {
                return Ok((answer, stop));
            }
            self.record(vec![Kind::Assistant { answer, partial: false }]).await?;
            self.run_calls(&offer).await?;
            self.take_waiting().await?;
        }
        Err(Ending::new(Reason::MaxRounds, format!("the model was still calling tools after {MAX_ROUNDS} rounds")))
    }

    pub(super) async fn record(&self, kinds: Vec<Kind>) -> Result<(), Error> {
        self.session.lock().await?.record(kinds).await
    }

    pub(super) async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T, Ending> {
        self.cancel.run_until_cancelled(work).await.ok_or_else(|| self.cancelled())
    }

    pub(super) fn cancelled(&self) -> Ending {
        match self.permit.interrupt.is_cancelled() {
            true => Ending::new(Reason::Interrupted, "the mount stopped before this turn was finished"),
            false => Ending::CANCELLED,
        }
    }

    /// One answer, after making room for it if need be.
    async fn ask(&self, tools: &[ToolSpec]) -> Result<(Answer, Stop), Ending> {
        let mut compactions = 0;
        loop {
            let events = self.session.view(|view| view.events.clone());
            let conversation = Conversation::of(&events);
            let fill = conversation.tokens.zip(self.route.context_tokens);
            let mut overflow = None;
            if compactions > 0 || fill.is_none_or(|(used, size)| used < size.saturating_mul(FULL_PERCENT) / 100) {
                let (system, cache_key) = (&self.profile.system, &self.session.id);
                let request = Request { system, tools, messages: &conversation.messages, cache_key };
                self.log(
                    Level::Debug,
                    format_args!("asking {} with {} messages", self.route.first(), request.messages.len()),
                );
                match self.unless_cancelled(self.route.complete(&request, self)).await? {
                    Ok(answer) => return Ok(answer),
                    Err(error)
                        if error.kind == ErrorKind::Overflow && compactions < MAX_COMPACTIONS && !self.has_spoken() =>
                    {
                        overflow = Some(error);
                    }
                    Err(error) => return Err(Ending::new(Reason::Failed, error)),
                }
            }
            compactions += 1;
            self.starting_over("the context is full; summarising the older messages".into()).await;
            match (self.unless_cancelled(compact(&self.route, &conversation, &self.session.id)).await?, overflow) {
                (Ok(compacted), _) => self.record(vec![compacted]).await?,
                (Err(why), Some(error)) => {
                    return Err(Ending::new(Reason::Failed, format!("the context is full, and {why} ({error})")));
                }
                (Err(why), None) => self.log(Level::Warn, format_args!("going on without a summary: {why}")),
            }
        }
    }

    fn has_spoken(&self) -> bool {
        self.session.view(|view| !view.draft.text.is_empty())
    }

    /// Lets in the waiting messages that ask for what this turn is doing.
    async fn take_waiting(&self) -> Result<(), Error> {
        match self.next_waiting(None).filter(|(_, options)| *options == self.options && !self.cancel.is_cancelled()) {
            Some((through, _)) => self.record(vec![Kind::Joined { through }]).await,
            None => Ok(()),
        }
    }
}

impl Progress for Turn {
    fn delta(&self, text: &str, reasoning: &str) {
        self.session.stream(text, reasoning);
    }

    async fn starting_over(&self, message: String) {
        self.log(Level::Warn, &message);
        let Ok(mut writer) = self.session.lock().await else { return };
        // A cancel may drop this future, and must not cut the write short.
        if let Err(error) = detached(async move { writer.record(vec![Kind::Notice { message }]).await }).await {
            self.log(Level::Error, error);
        }
    }
}
