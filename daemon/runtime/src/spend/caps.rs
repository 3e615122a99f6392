//! Limits on what agents may spend.

use std::{fmt, sync::Arc};

use jiff::civil::Date;
use roost_model::Cost;
use roost_store::{Batch, Key};
use serde::{Deserialize, Serialize};

use super::{Charge, Entry, Ledger, Total, today};
use crate::{Result, detached};

/// A stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cap {
    /// A mount's id. Without one it covers all of them together, and evals.
    pub mount: Option<String>,
    /// One agent of that mount.
    pub agent: Option<String>,
    pub period: Period,
    pub limit: Limit,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Session,
    Day,
    Month,
    Total,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Cost(Cost),
    Tokens(u64),
}

pub(super) fn key() -> Key {
    Key::new("caps")
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cost(cost) => f.write_str(&roost_proto::dollars(cost.usd())),
            Self::Tokens(count) => write!(f, "{count} tokens"),
        }
    }
}

impl Period {
    fn first_day(self) -> Option<Date> {
        match self {
            Self::Session => None,
            Self::Day => Some(today()),
            Self::Month => Some(today().first_of_month()),
            Self::Total => Some(Date::MIN),
        }
    }
}

impl Cap {
    pub(super) fn covers(&self, mount: &str, agent: &str) -> bool {
        self.mount.as_ref().is_none_or(|own| own == mount) && self.agent.as_ref().is_none_or(|own| own == agent)
    }

    /// Whether the one takes the other's place.
    fn replaces(&self, other: &Self) -> bool {
        let kind = |cap: &Self| std::mem::discriminant(&cap.limit);
        (&self.mount, &self.agent, self.period, kind(self)) == (&other.mount, &other.agent, other.period, kind(other))
    }

    pub(super) fn refusal(&self, used: Limit, mount_name: &str) -> String {
        let whose = match (&self.mount, &self.agent) {
            (None, _) => "all mounts".into(),
            (Some(_), None) => mount_name.to_owned(),
            (Some(_), Some(agent)) => format!("the agent `{agent}` of {mount_name}"),
        };
        let (period, way_on) = match self.period {
            Period::Session => ("a session", "start another session, or "),
            Period::Day => ("a day", "wait until tomorrow, or "),
            Period::Month => ("a month", "wait until next month, or "),
            Period::Total => ("in total", ""),
        };
        format!(
            "the cap of {} {period} for {whose} is reached ({used} used); {way_on}raise it with `roost caps set`",
            self.limit
        )
    }
}

impl Ledger {
    pub fn caps(&self) -> Arc<[Cap]> {
        self.caps.borrow().clone()
    }

    pub async fn set_caps(self: &Arc<Self>, new: Vec<Cap>) -> Result<()> {
        self.change_caps(|caps| {
            caps.retain(|old| !new.iter().any(|new| new.replaces(old)));
            caps.extend(new);
        })
        .await
    }

    pub async fn remove_caps(self: &Arc<Self>, goes: impl Fn(&Cap) -> bool + Send + 'static) -> Result<usize> {
        self.change_caps(move |caps| caps.extract_if(.., |cap| goes(cap)).count()).await
    }

    async fn change_caps<T: Send + 'static>(
        self: &Arc<Self>,
        edit: impl FnOnce(&mut Vec<Cap>) -> T + Send + 'static,
    ) -> Result<T> {
        let ledger = self.clone();
        detached(async move {
            let _changing = ledger.changing.lock().await;
            let mut caps = ledger.caps().to_vec();
            let outcome = edit(&mut caps);
            ledger.store.commit(Batch::new().put(key(), &caps)).await?;
            ledger.caps.send_replace(caps.into());
            Ok(outcome)
        })
        .await
    }

    /// How much of a cap is used, counting `more` besides what the ledger has for its period.
    pub async fn used(&self, cap: &Cap, more: &[&Charge]) -> Result<Limit> {
        let entries = match cap.period.first_day() {
            Some(first) => self.since(first).await?,
            None => Vec::new(),
        };
        let booked = entries.iter().filter(|Entry { mount, charge, .. }| cap.covers(mount, &charge.agent));
        let more = more.iter().copied().filter(|charge| cap.agent.as_ref().is_none_or(|agent| *agent == charge.agent));
        let Total { reported, mut known_cost, guessed, .. } =
            Total::of(booked.map(|entry| &entry.charge).chain(more), &self.prices.current());
        known_cost += guessed.1;
        Ok(match cap.limit {
            Limit::Cost(_) => Limit::Cost(known_cost),
            Limit::Tokens(_) => Limit::Tokens(reported.total().saturating_add(guessed.0)),
        })
    }
}
