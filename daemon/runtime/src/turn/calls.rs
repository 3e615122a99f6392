//! Running the calls of an answer, and waiting where one needs approval or has paused.
//!
//! While a call waits, no other is running. So a turn that waits can be put down and taken up again from its log,
//! as it is when the mount or the daemon stops.

use std::{sync::atomic::Ordering, time::Duration};

use futures_util::future::{OptionFuture, join_all};
use jiff::Timestamp;
use roost_gateway::{Failure, Lane};
use roost_model::ToolCall;

use super::Turn;
use crate::{
    agent::{Frame, Leg, Patience, Replay, Run},
    sessions::{self, Ending, Kind, OpenCall, ToolResult, Wait, open_calls},
};

/// Timers stand still while a laptop sleeps, so a long wait looks at the clock this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub(crate) async fn sleep_until(time: Timestamp) {
    while let Ok(left) = Duration::try_from(time.duration_since(Timestamp::now())) {
        tokio::time::sleep(left.min(LONGEST_SLEEP)).await;
    }
}

impl Turn {
    /// Calls that only read run side by side; the others run in the model's order.
    pub(super) async fn run_calls(&self, run: &Run<'_>) -> Result<(), Ending> {
        loop {
            let open = self.session.view(|view| open_calls(&view.events));
            if self.cancel.is_cancelled() {
                return Err(self.give_up(&open).await?);
            }
            let next = match open.iter().find_map(|call| Some((call, call.wait.as_ref()?))) {
                _ if open.is_empty() => return Ok(()),
                Some((waiting, wait)) if !self.wait(&waiting.call.id, wait).await? => continue,
                Some((waiting, _)) => std::slice::from_ref(waiting),
                None => {
                    &open
                        [..run.side_by_side(&open.iter().map(|open| open.call.name.as_str()).collect::<Vec<_>>()).await]
                }
            };
            let running = join_all(next.iter().map(|open| self.run_call(run, open)));
            let (outcomes, notes) = self.recording(running).await?;
            let is_cut_off = outcomes.is_none();
            self.record(notes.into_iter().chain(outcomes.into_iter().flatten().flatten()).collect()).await?;
            if is_cut_off {
                return Err(self.cancelled());
            }
        }
    }

    async fn give_up(&self, open: &[OpenCall]) -> Result<Ending, Ending> {
        let mut results = Vec::new();
        for OpenCall { call, wait } in open {
            OptionFuture::from(wait.as_ref().and_then(Wait::approval).map(|id| self.withdraw(id))).await;
            let why = if matches!(wait, Some(Wait::Pause { .. })) {
                "it was paused, and will not go on"
            } else {
                "this call was not run"
            };
            results.push(Kind::ToolResult(ToolResult::without_output(call, &format!("interrupted: {why}"))));
        }
        self.record(results).await?;
        Ok(self.cancelled())
    }

    /// False if the turn was cancelled first.
    async fn wait(&self, call_id: &str, wait: &Wait) -> Result<bool, Ending> {
        let approvals = &self.mount.services.gateway.approvals;
        let (until, question) = match wait {
            Wait::Pause { until, question } => (*until, question.as_ref()),
            Wait::Approval(_) => (None, None),
        };
        let decision = OptionFuture::from(wait.approval().map(|id| approvals.wait(id, Duration::MAX)));
        let resumed = |step| Kind::Resumed { call_id: call_id.to_owned(), step };
        let step = tokio::select! {
            biased;
            () = self.cancel.cancelled() => return Ok(false),
            () = self.permit.stopping.cancelled() => {
                self.is_put_down.store(true, Ordering::Relaxed);
                return Err(Ending::CANCELLED);
            }
            Some(decided) = decision => match question {
                Some((number, _)) => Replay::waking(*number, Some(&decided.map_err(crate::Error::from)?)),
                // Whatever became of the request, the call finds out.
                None => return Ok(self.record(vec![resumed(None)]).await.map(|_| true)?),
            },
            Some(()) = OptionFuture::from(until.map(|(_, time)| sleep_until(time))) => Replay::waking(until.map_or(0, |(number, _)| number), None),
        };
        self.record(vec![resumed(Some(step))]).await?;
        OptionFuture::from(wait.approval().map(|id| self.withdraw(id))).await;
        Ok(true)
    }

    /// The events that say what came of it.
    async fn run_call(&self, run: &Run<'_>, OpenCall { call, wait }: &OpenCall) -> Vec<Kind> {
        let (replay, (is_fired, said)) = self.session.view(|view| {
            let answer = sessions::latest_answer(&view.events)
                .map(|answer| (answer.model.is_empty(), answer.text.trim().to_owned()));
            (Replay::of(&view.events, &call.id), answer.unwrap_or_default())
        });
        let frame = Frame {
            run,
            lane: if is_fired { Lane::Trigger } else { Lane::Model },
            call_id: &call.id,
            patience: &Patience::new(),
            replay: Some(&replay),
            nesting: 0,
            span: 0,
            needs_no_grant: is_fired && self.options.fired.as_ref().is_some_and(|fired| fired.needs_no_grant),
            info: Some(said.as_str()).filter(|said| !said.is_empty()),
        };
        let approval = if let Some(Wait::Approval(id)) = wait { Some(id.as_str()) } else { None };
        let outcome = Box::pin(frame.answer(call, approval)).await;
        let changed = replay.changed_arguments().map(|arguments| ToolCall { arguments, ..call.clone() });
        let kinds = async {
            match (outcome, replay.into_pause()) {
                (Err(Failure::NeedsApproval { id, .. }), _) => {
                    let request = self.mount.services.gateway.approvals.get(&id).await?;
                    Ok(vec![self.asked(&call.id, &request, false, changed.filter(|_| request.is_confirmation()))])
                }
                (_, Some(leg)) => self.paused(call, changed, leg).await,
                (outcome, None) => outcome.map(|result| vec![Kind::ToolResult(result)]),
            }
        };
        kinds
            .await
            .unwrap_or_else(|failure| vec![Kind::ToolResult(ToolResult::without_output(call, &failure.to_string()))])
    }

    /// `changed` is the call as hooks have left it, which is what a yes lets go on.
    async fn paused(&self, call: &ToolCall, changed: Option<ToolCall>, leg: Leg) -> Result<Vec<Kind>, Failure> {
        let (mut question, mut asked) = (None, None);
        if let Some((number, prompt)) = leg.question {
            let request = self.ask(&call.name, &changed.as_ref().unwrap_or(call).arguments, &prompt).await?;
            (asked, question) = (Some(self.asked(&call.id, &request, true, changed)), Some((number, request.id)));
        }
        let paused =
            Kind::Paused { call_id: call.id.clone(), steps: leg.steps, draws: leg.draws, until: leg.until, question };
        Ok([paused].into_iter().chain(asked).collect())
    }
}
