//! The traces and transcripts that mounts send. These are stored formats.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use roost_link::rest::{Said, Transcript, Turn};
use roost_proto::{Session, Trace};
use roost_store::{Batch, Range};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Hub, Result,
    accounts::Access,
    agents::Agent,
    records::{expiring, in_order, missing, reprieve, table},
};

const KEPT: SignedDuration = SignedDuration::from_hours(90 * 24);

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[default]
    All,
    Local,
    Deployed,
}

/// Something that was sent, and where it is from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Synced<T> {
    pub source: Source,
    /// The name of the hub's agent.
    pub hub_agent: String,
    /// A member's address, or an environment's name.
    pub from: String,
    pub item: T,
}

/// A session, once anything of it has come. Only its first sender adds to it.
#[derive(Serialize, Deserialize)]
struct Claim {
    holder: String,
    until: Timestamp,
    /// Its id in the list of sessions.
    listed: Option<String>,
}

/// The ids of records here are paths, whose parts hold no `/`.
fn listed_as(org: &str, source: Source, at: Option<roost_proto::Timestamp>, id: &str) -> String {
    format!("{}{}/{id}", list_of(org, source), in_order(time_of(at)))
}

fn list_of(org: &str, source: Source) -> String {
    format!("{org}/{}/", if source == Source::Local { "local" } else { "deployed" })
}

fn time_of(at: Option<roost_proto::Timestamp>) -> Timestamp {
    at.map_or(Timestamp::UNIX_EPOCH, Timestamp::from).max(Timestamp::UNIX_EPOCH)
}

impl Hub {
    pub fn admit_turns(&self, by: &Access, bytes: usize) -> Result<()> {
        self.attempts.of_turns(&by.token.holder, bytes)
    }

    pub async fn keep_turns(&self, by: &Access, agent: &Agent, turns: Vec<Turn>) -> Result<()> {
        let source = if agent.environment.is_some() { Source::Deployed } else { Source::Local };
        let (org, from) = (&agent.org, agent.environment.clone().unwrap_or_else(|| by.name()));
        let mut turns = turns.into_iter().peekable();
        while let Some(session) = turns.peek().map(|turn| turn.session.clone()) {
            let own: Vec<_> = std::iter::from_fn(|| turns.next_if(|turn| turn.session == session)).collect();
            let (id, until) = (format!("{org}/{session}"), Timestamp::now() + KEPT);
            if session.len() > 64 || !session.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                continue;
            }
            let old: Option<Claim> = self.record("synced", &id).await?;
            if old.as_ref().is_some_and(|old| old.holder != by.token.holder) {
                continue;
            }
            let mut batch = Batch::new().expect(table("synced").text(&id), old.as_ref());
            batch = old.iter().fold(batch, |batch, old| batch.and(reprieve("synced", &id, old.until)));
            let mut claim = Claim { holder: by.token.holder.clone(), until, listed: old.and_then(|old| old.listed) };
            let (hub_agent, from) = (agent.name.clone(), from.clone());
            let origin = Synced { source, hub_agent, from, item: () };
            for Turn { number, trace, transcript, .. } in own {
                if let Some(trace) = trace {
                    let trace = Trace { id: format!("{session}-{number}"), session_id: session.clone(), ..trace };
                    let (listed, outline) = (
                        listed_as(org, source, trace.started_at, &trace.id),
                        Trace { spans: Vec::new(), ..trace.clone() },
                    );
                    batch = batch.and(expiring("traces", &listed, until, &origin.of(outline)));
                    batch = batch.and(expiring("trace", &format!("{org}/{}", trace.id), until, &origin.of(&trace)));
                }
                if let Some(Transcript { session: summary, messages }) = transcript {
                    let listed = listed_as(org, source, summary.updated_at, &session);
                    batch = claim
                        .listed
                        .replace(listed.clone())
                        .iter()
                        .fold(batch, |batch, old| batch.delete(table("sessions").text(old)));
                    batch = batch.and(expiring(
                        "sessions",
                        &listed,
                        until,
                        &origin.of(Session { id: session.clone(), ..summary }),
                    ));
                    batch = batch.and(expiring("said", &format!("{id}/{number:020}"), until, &messages));
                }
            }
            self.store.commit(batch.and(expiring("synced", &id, until, &claim))).await?;
        }
        Ok(())
    }

    async fn latest<T: DeserializeOwned>(
        &self,
        (name, org, source, most): (&str, &str, Source, usize),
        time: impl Fn(&T) -> Option<roost_proto::Timestamp>,
    ) -> Result<Vec<Synced<T>>> {
        let mut found: Vec<Synced<T>> = Vec::new();
        for own in [Source::Local, Source::Deployed].into_iter().filter(|own| [Source::All, *own].contains(&source)) {
            let range = Range::new(table(name).text_starting(&list_of(org, own))).reversed().limit(most);
            found.append(&mut self.store.range(&range).await?.items);
        }
        found.sort_by_key(|one| Reverse(time_of(time(&one.item))));
        found.truncate(most);
        Ok(found)
    }

    /// The latest first, without their spans.
    pub async fn traces(&self, org: &str, source: Source, most: usize) -> Result<Vec<Synced<Trace>>> {
        self.latest(("traces", org, source, most), |trace: &Trace| trace.started_at).await
    }

    pub async fn trace(&self, org: &str, id: &str) -> Result<Synced<Trace>> {
        self.record("trace", &format!("{org}/{id:.100}")).await?.ok_or_else(|| missing("trace", id))
    }

    pub async fn sessions(&self, org: &str, source: Source, most: usize) -> Result<Vec<Synced<Session>>> {
        self.latest(("sessions", org, source, most), |session: &Session| session.updated_at).await
    }

    async fn claim(&self, org: &str, id: &str) -> Result<Claim> {
        self.record("synced", &format!("{org}/{id:.100}")).await?.ok_or_else(|| missing("session", id))
    }

    pub async fn transcript(&self, org: &str, id: &str) -> Result<(Synced<Session>, Vec<Said>)> {
        let listed = self.claim(org, id).await?.listed.unwrap_or_default();
        let session = self.record("sessions", &listed).await?.ok_or_else(|| missing("session", id))?;
        let turns: Vec<Vec<Said>> = self.all(table("said").text_starting(&format!("{org}/{id}/"))).await?;
        Ok((session, turns.into_iter().flatten().collect()))
    }

    /// With its traces, whose titles are the starts of its messages.
    pub async fn forget_session(&self, org: &str, id: &str) -> Result<()> {
        let (Claim { listed, .. }, traces) =
            (self.claim(org, id).await?, table("trace").text_starting(&format!("{org}/{id}-")));
        let mut batch = listed.iter().fold(Batch::new(), |batch, listed| batch.delete(table("sessions").text(listed)));
        for Synced { source, item, .. } in self.all::<Synced<Trace>>(traces.clone()).await? {
            batch = batch.delete(table("traces").text(&listed_as(org, source, item.started_at, &item.id)));
        }
        self.store.commit(batch).await?;
        self.store.delete_all(traces).await?;
        self.store.delete_all(table("said").text_starting(&format!("{org}/{id}/"))).await?;
        Ok(self.store.commit(Batch::new().delete(table("synced").text(&format!("{org}/{id}")))).await?)
    }
}

impl Synced<()> {
    fn of<T>(&self, item: T) -> Synced<T> {
        Synced { source: self.source, hub_agent: self.hub_agent.clone(), from: self.from.clone(), item }
    }
}
