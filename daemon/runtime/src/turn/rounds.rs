//! One turn: asking the model and running its tools, round by round, until it has answered.

use roost_bundle::Point;
use roost_model::{Answer, Earlier, ErrorKind, Progress, Request, Route, Stop, ToolSpec};

use super::{
    Turn,
    compaction::compact,
    conversation::{Conversation, context_tokens},
};
use crate::{
    Error, Level,
    agent::{Role, Run, ends_turn},
    detached,
    sessions::{Draft, Ending, Kind, Reason, latest_results, open_calls},
    spend::Asker,
    traces::Purpose,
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

/// A turn with the models that answer it.
struct Asking<'a> {
    turn: &'a Turn,
    route: Route,
    /// A hook sees the text before anyone else, so none of it is streamed.
    is_held: bool,
}

impl Turn {
    /// Returns the last answer, which is stored together with the turn's end.
    pub(super) async fn rounds(&self) -> (Option<Kind>, Ending) {
        debug_assert!(self.permit.version.environment.get("ROOST_TEST_PANIC").is_none(), "a test has asked for this");
        let mut model = String::new();
        match self.until_answered(&mut model).await {
            Ok(None) => (None, Ending::COMPLETED),
            Ok(Some((answer, stop))) => {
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
                (Some(self.said(answer, partial)), ending)
            }
            Err(ending) => {
                let Draft { text, reasoning } = self.session.view(|view| view.draft.clone());
                let answer = Answer::partial(text, reasoning, model);
                ((!answer.is_blank()).then(|| self.said(answer, true)), ending)
            }
        }
    }

    /// There is no last answer if a tool ends the turn. `model` is set once one is chosen.
    async fn until_answered(&self, model: &mut String) -> Result<Option<(Answer, Stop)>, Ending> {
        let setting = self.setting();
        let run = Run::root(self, setting.profile(self.options.agent.as_deref(), Role::Root).await?);
        // A turn begins with calls if a trigger fired it, or if it is taken up again.
        let has_called = self.session.view(|view| !open_calls(&view.events).is_empty());
        self.run_calls(&run).await?;
        let route = self.mount.route_for(setting.version, &run.profile.agent, &self.options);
        if self.options.fired.as_ref().is_some_and(|fired| !fired.continues || route.is_err()) {
            return Ok(Some((self.vetted(self.report_of_trigger()?).await?, Stop::Done)));
        }
        let asking = Asking { turn: self, route: route?, is_held: setting.has_hooks(Point::PreOutput) };
        *model = asking.route.first().to_string();
        let system = run.system().await?;
        for round in 0..MAX_ROUNDS {
            if self.session.view(|view| latest_results(&view.events).any(ends_turn)) {
                return Ok(None);
            }
            if round > 0 {
                self.take_waiting().await?;
            }
            self.check_budget()?;
            let (answer, stop) = asking.ask(&system, &self.unless_cancelled(run.offer(round == 0)).await?).await?;
            // After its tools have run, a model may have nothing to add.
            if answer.is_blank() && stop == Stop::Done && round == 0 && !has_called {
                return Err(Ending::new(Reason::Failed, format!("{} gave an empty answer", answer.model)));
            }
            let answer = self.vetted(answer).await?;
            if answer.tool_calls.is_empty() {
                return Ok(Some((answer, stop)));
            }
            self.record(vec![self.said(answer, false)]).await?;
            self.run_calls(&run).await?;
        }
        Err(Ending::new(Reason::MaxRounds, format!("the model was still calling tools after {MAX_ROUNDS} rounds")))
    }

    pub(super) fn check_budget(&self) -> Result<(), Ending> {
        let spent = self.session.view(|view| view.summary.activity.reported.total());
        if let Some(budget) = self.options.max_session_tokens.filter(|budget| spent >= *budget) {
            return Err(Ending::new(
                Reason::BudgetExceeded,
                format!("the session has used {spent} of its {budget} tokens"),
            ));
        }
        Ok(())
    }

    /// What a trigger's tool gave, for when no model is to put it in words.
    fn report_of_trigger(&self) -> Result<Answer, Ending> {
        let result = self.session.view(|view| {
            latest_results(&view.events).next().map(|result| match result.output["message"].as_str() {
                _ if !result.ok => Err(result.text()),
                Some(message) => Ok(message.to_owned()),
                None => Ok(result.text()),
            })
        });
        let text = result.transpose().map_err(|why| Ending::new(Reason::Failed, why))?;
        Ok(Answer::of_no_model(text.unwrap_or_default(), Vec::new()))
    }

    /// An answer as the hooks leave it. One that is blocked gives way to the reason, and makes no call.
    async fn vetted(&self, answer: Answer) -> Result<Answer, Ending> {
        let setting = self.setting();
        if answer.text.trim().is_empty() || !setting.has_hooks(Point::PreOutput) {
            return Ok(answer);
        }
        Ok(match self.unless_cancelled(setting.hooked_text(Point::PreOutput, &answer.text)).await? {
            Ok(text) if text == answer.text => answer,
            Ok(text) => answer.reworded(text, true),
            Err(reason) => answer.reworded(format!("[The answer is withheld: {reason}]"), false),
        })
    }

    pub(super) async fn record(&self, kinds: Vec<Kind>) -> Result<(), Error> {
        if kinds.is_empty() {
            Ok(())
        } else {
            self.mount.write(&mut self.session.lock().await?, kinds, &self.timeline).await
        }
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

    /// Lets in the waiting messages that ask for what this turn is doing.
    async fn take_waiting(&self) -> Result<(), Error> {
        match super::next_waiting(&self.session, None)
            .filter(|(_, options)| *options == self.options && options.fired.is_none() && !self.cancel.is_cancelled())
        {
            Some((through, _)) => self.record(vec![Kind::Joined { through }]).await,
            None => Ok(()),
        }
    }
}

impl Asking<'_> {
    /// One answer, after making room for it if need be.
    async fn ask(&self, system: &str, tools: &[ToolSpec]) -> Result<(Answer, Stop), Ending> {
        let mut compactions = 0;
        loop {
            let events = self.turn.session.view(|view| view.events.clone());
            let fill = context_tokens(&events).zip(self.route.context_tokens);
            let mut overflow = None;
            if compactions > 0 || fill.is_none_or(|(used, size)| used < size.saturating_mul(FULL_PERCENT) / 100) {
                let (past, latest) = Conversation::latest_of(&events, &self.turn.session.encoding);
                let (earlier, cache_key) = (past.as_ref().map(|past| past as &dyn Earlier), &self.turn.session.id);
                let request = Request { system, tools, earlier, messages: &latest.messages, cache_key };
                self.turn.log(Level::Debug, format_args!("asking {}", self.route.first()));
                match self.turn.unless_cancelled(self.asker(Purpose::Answer).complete(&request, self)).await? {
                    Ok(answer) => return Ok(answer),
                    Err(error)
                        if error.kind == ErrorKind::Overflow && compactions < MAX_COMPACTIONS && !self.has_spoken() =>
                    {
                        overflow = Some(error);
                    }
                    Err(error) if error.kind == ErrorKind::Capped => {
                        return Err(Ending::new(Reason::BudgetExceeded, error));
                    }
                    Err(error) => return Err(Ending::new(Reason::Failed, error)),
                }
            }
            compactions += 1;
            self.starting_over("the context is full; summarising the older messages".into()).await;
            let conversation = Conversation::of(&events);
            match (
                self.turn
                    .unless_cancelled(compact(self.asker(Purpose::Summary), &conversation, &self.turn.session.id))
                    .await?,
                overflow,
            ) {
                (Ok(compacted), _) => self.turn.record(vec![compacted]).await?,
                (Err(why), Some(error)) => {
                    return Err(Ending::new(Reason::Failed, format!("the context is full, and {why} ({error})")));
                }
                (Err(why), None) => self.turn.log(Level::Warn, format_args!("going on without a summary: {why}")),
            }
        }
    }

    fn asker(&self, purpose: Purpose) -> Asker<'_> {
        Asker { setting: self.turn.setting(), route: &self.route, purpose }
    }

    fn has_spoken(&self) -> bool {
        self.turn.session.view(|view| !view.draft.text.is_empty())
    }
}

impl Progress for Asking<'_> {
    fn delta(&self, text: &str, reasoning: &str) {
        if !self.is_held {
            self.turn.session.stream(text, reasoning);
        }
    }

    async fn starting_over(&self, message: String) {
        self.turn.log(Level::Warn, &message);
        let Ok(mut writer) = self.turn.session.lock().await else { return };
        // A cancel may drop this future, and must not cut the write short.
        if let Err(error) = detached(async move { writer.record(vec![Kind::Notice { message }]).await }).await {
            self.turn.log(Level::Error, error);
        }
    }
}
