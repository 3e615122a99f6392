//! Asking a person in the middle of a turn, and taking a message for their answer.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use roost_gateway::{
    Arguments, Call, Caller, Failure, Gateway, Lane, Plan, Source, Target,
    approvals::{Approval, State, Verdict},
};
use roost_model::ToolCall;
use serde_json::Value;

use super::Turn;
use crate::{
    Level, Result,
    mounts::Mount,
    sessions::{Exchange, Kind, Session, open_turn},
};

/// Stands for a durable tool in the request that carries its question.
struct Question;

impl Source for Question {
    fn plan<'a>(&'a self, _: &'a Arguments) -> BoxFuture<'a, roost_gateway::Result<Plan<'a>>> {
        Box::pin(std::future::ready(Err(Failure::Invalid("a question is not run".into()))))
    }
}

/// A request that lapses when its caller stops waiting for it.
pub(crate) struct Open(Arc<Gateway>, String);

impl Drop for Open {
    fn drop(&mut self) {
        let (gateway, id) = (self.0.clone(), std::mem::take(&mut self.1));
        tokio::spawn(async move {
            let is_pending = gateway.approvals.get(&id).await?.state() == State::Pending;
            if is_pending { gateway.approvals.withdraw(&id).await } else { Ok(()) }
        });
    }
}

impl Turn {
    pub(crate) async fn ask(&self, tool: &str, arguments: &Value, question: &str) -> roost_gateway::Result<Approval> {
        let caller = &self.setting().caller(Lane::Script);
        let call = Call { caller, target: Target::Own(&Question), tool, arguments, info: None, approval: None };
        self.mount.services.gateway.approvals.ask(call, question).await
    }

    /// The event that tells the session's readers.
    pub(crate) fn asked(&self, call_id: &str, request: &Approval, is_inner: bool, about: Option<ToolCall>) -> Kind {
        let url = self.mount.services.gateway.approvals.url(&request.id);
        self.log(Level::Info, format_args!("{} waits for approval at {url}", request.tool));
        let question = request.is_confirmation().then(|| request.description.clone());
        Kind::ApprovalRequested {
            call_id: call_id.to_owned(),
            approval_id: request.id.clone(),
            url,
            question,
            is_inner,
            about,
            takes_words: false,
        }
    }

    pub(crate) async fn withdraw(&self, id: &str) {
        if let Err(error) = self.mount.sessions().withdraw(id).await {
            self.log(Level::Warn, format_args!("request {id} could not be withdrawn: {error}"));
        }
    }

    pub(crate) fn withdraw_on_drop(&self, id: &str) -> Open {
        Open(self.mount.services.gateway.clone(), id.to_owned())
    }
}

/// Only a bare yes agrees, since more words may set a condition. A no may give its reason.
pub(crate) fn verdict_of(text: &str) -> Option<Verdict> {
    let text = text.trim();
    let (first, rest) = text.split_once(|c: char| c.is_whitespace() || ",.!:;".contains(c)).unwrap_or((text, ""));
    let rest = Some(rest.trim()).filter(|rest| !rest.is_empty()).map(String::from);
    match first.to_lowercase().as_str() {
        "y" | "yes" | "approve" | "confirm" if rest.is_none() => Some(Verdict::Confirm(None)),
        "n" | "no" | "deny" => Some(Verdict::Deny(rest)),
        _ => None,
    }
}

/// Of a question that takes words, a bare no declines, and whatever else is said is the answer.
pub(super) fn verdict_for(text: &str, takes_words: bool) -> Option<Verdict> {
    match verdict_of(text) {
        Some(Verdict::Deny(None)) if takes_words => Some(Verdict::Deny(Some(text.into()))),
        _ if takes_words => Some(Verdict::Confirm(Some(text.into()))),
        verdict => verdict,
    }
}

impl Mount {
    /// Takes a yes or a no for the answer to the session's oldest open question, and follows the turn from there.
    pub(super) async fn answer(&self, session: &Arc<Session>, text: &str, lane: Lane) -> Result<Option<Exchange>> {
        if verdict_of(text).is_none() && self.engine().is_none() {
            return Ok(None);
        }
        drop(session.lock().await?);
        let (asked, last) = session.view(|view| {
            let asked = open_turn(&view.events).unwrap_or_default().iter().filter_map(|event| match &event.kind {
                Kind::ApprovalRequested { approval_id, question: Some(_), takes_words, .. } => {
                    Some((approval_id.clone(), verdict_for(text, *takes_words)?))
                }
                _ => None,
            });
            (asked.collect::<Vec<_>>(), view.events.len() as u64)
        });
        let gateway = &self.services.gateway;
        for (id, verdict) in asked {
            if gateway.approvals.get(&id).await.is_ok_and(|request| request.state() == State::Pending) {
                gateway.decide(&id, verdict, Caller { session: Some(session.id.clone()), ..self.caller(lane) }).await?;
                return Exchange::under_way(session.clone(), last).map(Some);
            }
        }
        Ok(None)
    }
}
