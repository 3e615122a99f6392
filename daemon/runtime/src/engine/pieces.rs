//! What an outside agent has done, on its way into a session's log.

use jiff::Timestamp;
use roost_model::{Answer, Cost, ToolCall, Usage};

use crate::{
    sessions::{Kind, ToolResult},
    spend::{Charge, Tariff},
    traces::{Purpose, Timeline, Work},
};

/// Each piece has a key, by which it is known to be in the log already.
#[derive(Default)]
pub struct Pieces {
    pub(crate) kinds: Vec<Kind>,
    keys: Vec<String>,
    calls: Vec<(Timestamp, Work, u64, Option<String>)>,
    pub(crate) spent: Vec<(String, Spent)>,
}

/// One call to a model.
pub struct Spent {
    /// As `provider/model`.
    pub model: String,
    pub usage: Option<Usage>,
    /// What the agent says that it cost, if more than nothing.
    pub usd: Option<f64>,
    pub began: Timestamp,
    pub ended: Timestamp,
}

impl Pieces {
    pub fn said(
        &mut self,
        keys: impl IntoIterator<Item = String>,
        model: &str,
        text: String,
        reasoning: String,
        calls: Vec<ToolCall>,
    ) {
        let mut answer = Answer::partial(text, reasoning, model.into());
        (answer.tool_calls, answer.usage) = (calls, Some(Usage::default()));
        self.kinds.push(Kind::Assistant { answer, partial: false, looks: Default::default() });
        self.keys.extend(keys);
    }

    pub fn result(
        &mut self,
        key: String,
        call: &ToolCall,
        output: Result<String, String>,
        began: Timestamp,
        ended: Timestamp,
    ) {
        let micros = ended.duration_since(began).as_micros().try_into().unwrap_or(0);
        let work = Work::Tool { name: call.name.clone(), call: Some(call.id.clone()), is_known: true };
        self.calls.push((began, work, micros, output.as_ref().err().cloned()));
        let (ok, text) = (output.is_ok(), output.unwrap_or_else(|why| why));
        self.kinds.push(Kind::ToolResult(ToolResult {
            ok,
            duration_ms: micros / 1000,
            ..ToolResult::without_output(call, &text)
        }));
        self.keys.push(key);
    }

    /// It goes on the latest answer here that has no usage yet, or else on a blank one. No other call of the session
    /// may have its key.
    pub fn spent(&mut self, key: String, spent: Spent) {
        if self.unspent(&spent.model).is_none() {
            self.said([], &spent.model, String::new(), String::new(), Vec::new());
        }
        if let Some(answer) = self.unspent(&spent.model) {
            answer.usage = spent.usage;
        }
        self.spent.push((key.clone(), spent));
        self.keys.push(key);
    }

    fn unspent(&mut self, model: &str) -> Option<&mut Answer> {
        let latest = self
            .kinds
            .iter_mut()
            .rev()
            .find_map(|kind| if let Kind::Assistant { answer, .. } = kind { Some(answer) } else { None });
        latest.filter(|answer| answer.model == model && answer.usage == Some(Usage::default()))
    }

    /// Returns the events, and leaves what goes with them in the timeline.
    pub(crate) fn into_kinds(self, timeline: &Timeline, agent: &str, tariff: impl Fn() -> Tariff) -> Vec<Kind> {
        for (key, Spent { model, usage, usd, began, ended }) in self.spent {
            timeline.name_step(key);
            let charge = match usage.zip(usd) {
                Some((usage, usd)) => Charge::of_priced_call(agent, model.clone(), usage, Cost::of_usd(usd)),
                None => Charge::of_call(agent, model.clone(), usage.ok_or(Usage::default()), &tariff()),
            };
            let micros = ended.duration_since(began).as_micros().try_into().unwrap_or(0);
            timeline.add(
                began,
                Work::Model { model, purpose: Purpose::Answer, charge: Some(charge.into()) },
                micros,
                None,
            );
        }
        self.calls.into_iter().for_each(|(began, work, micros, error)| timeline.add(began, work, micros, error));
        timeline.mirror(self.keys);
        self.kinds
    }
}
