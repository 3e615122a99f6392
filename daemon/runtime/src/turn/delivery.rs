//! Messages that a hub delivers. Each may come more than once, and takes effect once.

use std::sync::Arc;

use roost_gateway::approvals::{State, Verdict};
use roost_store::Batch;
use serde::{Deserialize, Serialize};

use super::{
    Turn,
    admission::checked,
    next_waiting,
    questions::{verdict_for, verdict_of},
};
use crate::{
    Error, ErrorKind, Input, Result, detached, history_of,
    mounts::Mount,
    sessions::{Event, Exchange, Kind, Options, Session, UserMessage, open_turn},
    traces::Timeline,
};

/// A stored format.
#[derive(Debug, Serialize, Deserialize)]
pub struct Delivered {
    pub id: String,
    pub sender: String,
}

pub struct Delivery {
    pub delivered: Delivered,
    pub conversation: String,
    pub text: String,
    /// The request that its sender was shown.
    pub answers: Option<String>,
}

pub enum Taken {
    /// With the number of its event.
    Message(u64, Exchange),
    /// It is a yes or a no to this request, which is the caller's to decide.
    Answer(String, Verdict),
    /// It has decided its request already.
    Settled,
}

fn delivery_of(event: &Event) -> Option<&Delivered> {
    if let Kind::User(message) = &event.kind { message.delivered.as_ref() } else { None }
}

impl Mount {
    async fn session_of(&self, conversation: &str) -> Result<Arc<Session>> {
        let (store, key) = (&self.services.store, history_of(&self.id).text("conversation").text(conversation));
        let known: String = store.get(&key).await?.unwrap_or_default();
        match self.sessions().get(&known, &self.id, None).await {
            Ok(summary) => Ok(self.sessions().session(&summary.id)),
            Err(error) if matches!(error.kind, ErrorKind::NotFound) => {
                let session = self.sessions().create(&self.id, &self.record().flags.scope);
                Ok(store.commit(Batch::new().put(key, &session.id)).await.map(|()| session)?)
            }
            Err(error) => Err(error),
        }
    }

    /// A message that waited behind a turn which died is otherwise left for the next one to take along.
    async fn start_waiting(self: &Arc<Self>, session: &Arc<Session>) -> Result<()> {
        let mut writer = session.lock().await?;
        let is_idle = writer.turn().is_none() && session.view(|view| open_turn(&view.events).is_none());
        let Some((through, options)) = next_waiting(session, None).filter(|_| is_idle) else { return Ok(()) };
        let turn = Turn::plan(self, session, options)?;
        self.write(&mut writer, turn.opening(through).collect(), &Timeline::default()).await?;
        *writer.turn() = Some(turn.cancel.clone());
        tokio::spawn(turn.run());
        Ok(())
    }

    /// `None` for a message that is no answer. A bare yes or no that misses its request is not passed to the agent.
    async fn as_answer(
        &self,
        session: &Session,
        Delivery { delivered, text, answers, .. }: &Delivery,
    ) -> Result<Option<Taken>> {
        let requests: Vec<_> = session.view(|view| {
            let turn = open_turn(&view.events).unwrap_or_default();
            let asked = |event: &Arc<Event>| match &event.kind {
                Kind::ApprovalRequested { approval_id, takes_words, .. } => Some((approval_id.clone(), *takes_words)),
                _ => None,
            };
            turn.iter().filter_map(asked).collect()
        });
        let (store, mut is_any_pending) = (&self.services.store, false);
        let key = history_of(&self.id).text("answered").text(answers.as_deref().unwrap_or_default());
        for (id, takes_words) in requests {
            let is_pending =
                self.gateway().approvals.get(&id).await.is_ok_and(|request| request.state() == State::Pending);
            if let Some(verdict) =
                verdict_for(text, takes_words).filter(|_| is_pending && answers.as_ref() == Some(&id))
            {
                store.commit(Batch::new().put(key, &delivered.id)).await?;
                return Ok(Some(Taken::Answer(id, verdict)));
            }
            is_any_pending |= is_pending;
        }
        match verdict_of(text) {
            _ if store.get(&key).await? == Some(delivered.id.clone()) => Ok(Some(Taken::Settled)),
            Some(Verdict::Confirm(None) | Verdict::Deny(None)) if answers.is_some() || is_any_pending => Err(
                Error::invalid("this decided nothing, since it was not said in answer to a request that is still open"),
            ),
            _ => Ok(None),
        }
    }

    pub async fn receive(self: &Arc<Self>, delivery: Delivery) -> Result<Taken> {
        let mount = self.clone();
        detached(async move {
            let _one_at_a_time = mount.delivering.lock().await;
            let session = mount.session_of(&delivery.conversation).await?;
            drop(session.lock().await?);
            let is_it = |event: &&Arc<Event>| delivery_of(event).is_some_and(|known| known.id == delivery.delivered.id);
            let seq = if let Some(seq) = session.view(|view| view.events.iter().rfind(is_it).map(|event| event.seq)) {
                mount.start_waiting(&session).await.map(|()| seq)?
            } else if let Some(answer) = mount.as_answer(&session, &delivery).await? {
                return Ok(answer);
            } else {
                let message = checked(Input { text: delivery.text, images: Vec::new(), options: Options::default() })?;
                mount.take_in(&session, UserMessage { delivered: Some(delivery.delivered), ..message }).await?
            };
            Ok(Taken::Message(seq, Exchange::new(session, seq)?))
        })
        .await
    }

    /// Whether the turn that has taken a message also answers one that was delivered before it.
    pub async fn shares_turn(&self, session: &str, message: u64, taken_at: u64) -> Result<bool> {
        let events = self.sessions().events(session).await?;
        let so_far = events.get(..taken_at as usize).unwrap_or_default();
        let start = so_far.iter().rposition(|event| matches!(event.kind, Kind::TurnStarted { .. })).unwrap_or(0);
        let taken_before = so_far[..start].iter().rev().find_map(|event| event.kind.takes()).unwrap_or(0);
        let others = so_far.get(taken_before as usize..message as usize - 1).unwrap_or_default();
        Ok(others.iter().any(|event| delivery_of(event).is_some()))
    }
}
