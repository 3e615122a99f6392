//! Unattended runs: on a schedule, from a webhook, or when the user asks.

use std::{sync::Arc, time::Duration};

use futures_util::future::{OptionFuture, join_all};
use jiff::Timestamp;
use roost_bundle::{Automation, Recipient, Schedule, Work};
use roost_gateway::{integrations::web_url, rest::Answer};
use roost_model::network::Network;
use roost_store::{Batch, Key};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Error, Input, Level, Result, Target, Version, data_of, detached,
    error::listed,
    filled,
    mounts::Mount,
    sessions::{Exchange, Fired, Options, Source, State},
    turn::sleep_until,
};

const DELIVERY_TIME: Duration = Duration::from_secs(15);
/// A webhook is refused while its mount runs this many turns.
const MAX_RUNNING: usize = 256;

/// Up to when a schedule has been served. A stored format.
#[derive(Serialize, Deserialize)]
struct Served {
    schedule: String,
    until: Timestamp,
}

/// A stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    pub started_at: Option<Timestamp>,
    pub session: Option<String>,
    pub error: Option<String>,
    /// In a row.
    failures: u32,
    alerted_at: Option<Timestamp>,
}

pub enum Start {
    Asked,
    /// With the payload.
    Webhook(Value),
}

impl Mount {
    fn automation_key(&self, table: &str, name: &str) -> Key {
        data_of(&self.id).text(table).text(name)
    }

    pub async fn history_of(&self, name: &str) -> Result<History> {
        Ok(self.services.store.get(&self.automation_key("automation", name)).await?.unwrap_or_default())
    }

    async fn change_history<T>(&self, name: &str, change: impl Fn(&mut History) -> T) -> Result<T> {
        let key = self.automation_key("automation", name);
        loop {
            let old: Option<History> = self.services.store.get(&key).await?;
            let mut new = old.clone().unwrap_or_default();
            let outcome = change(&mut new);
            match self
                .services
                .store
                .commit(Batch::new().expect(key.clone(), old.as_ref()).put(key.clone(), &new))
                .await
            {
                Err(roost_store::Error::Conflict) => {}
                committed => return Ok(committed.map(|()| outcome)?),
            }
        }
    }

    /// Starts it in a fresh session.
    pub async fn run_automation(self: &Arc<Self>, name: &str, start: Start) -> Result<Exchange> {
        let (mount, name) = (self.clone(), name.to_owned());
        detached(async move { mount.start_run(&name, start).await }).await
    }

    /// The future must be run to its end, or a run is left out of the history.
    async fn start_run(self: &Arc<Self>, name: &str, start: Start) -> Result<Exchange> {
        let version = self.admit()?.version;
        let all = &version.bundle.automations;
        let automation = match (&start, all.get(name)) {
            (Start::Asked, None) => {
                return Err(Error::not_found(format!(
                    "there is no automation `{name:.80}`; the agent has {}",
                    listed(all.keys())
                )));
            }
            (Start::Asked, Some(automation)) => automation,
            (Start::Webhook(_), Some(automation)) if automation.takes_webhooks => automation,
            (Start::Webhook(_), _) => {
                return Err(Error::not_found(format!("no automation `{name:.80}` has a webhook trigger")));
            }
        };
        if self.status().serving.is_some_and(|serving| serving.running_turns() > MAX_RUNNING) {
            return Err(Error::conflict(format!("{MAX_RUNNING} turns are running already")));
        }
        let (source, event) = match start {
            Start::Asked => (Source::Automation, String::new()),
            Start::Webhook(payload) => (Source::Webhook, payload.to_string()),
        };
        let (text, fired) = match &automation.work {
            Work::Tool { name, input } => (format!("Run {name}"), Some(Fired::alone(name, input.clone()))),
            Work::Prompt(prompt) if prompt.contains("{{event}}") => (prompt.replace("{{event}}", &event), None),
            Work::Prompt(prompt) => (format!("{prompt}\n\n{event}").trim().to_owned(), None),
        };
        let options = Options { source, fired, automation: Some(name.to_owned()), ..Options::default() };
        let sent =
            self.send(Target::New { scope: self.scope(None)? }, Input { text, images: Vec::new(), options }).await;
        let (now, session) =
            (Some(Timestamp::now()), sent.as_ref().ok().map(|sent| sent.exchange.session_id().to_owned()));
        self.change_history(name, |history| (history.started_at, history.session) = (now, session.clone())).await?;
        match (&sent, &session) {
            (Err(error), _) => self.conclude(&version, name, Err(error.message.clone())).await,
            (_, Some(id)) => self.sessions().label(id, Some(format!("{:.200}", automation.title)), None).await?,
            _ => {}
        }
        Ok(sent?.exchange)
    }

    /// Notes how a run ended, and tells those who are to be told.
    pub(crate) async fn conclude(&self, version: &Version, name: &str, outcome: std::result::Result<String, String>) {
        let Some(Automation { delivery, alert, .. }) = version.bundle.automations.get(name) else { return };
        let now = Timestamp::now();
        let note = |history: &mut History| {
            history.error = outcome.clone().err();
            history.failures = if outcome.is_ok() { 0 } else { history.failures + 1 };
            let is_due = history.failures >= alert.after.max(1)
                && history.alerted_at.is_none_or(|at| at.checked_add(alert.cooldown()).is_ok_and(|calm| calm <= now));
            history.alerted_at = if is_due { Some(now) } else { history.alerted_at };
            is_due.then_some(history.failures)
        };
        let alarm = self.change_history(name, note).await.inspect_err(|error| self.journal.write(Level::Error, error));
        let mut notice = json!({"automation": name, "status": if outcome.is_ok() { "success" } else { "failure" }, "timestamp": now});
        let targets = match (outcome, alarm) {
            (Ok(text), _) => {
                let fields = serde_json::from_str::<Value>(&text).unwrap_or_default();
                let value = |field: &str| match notice.get(field).or(fields.get(field)) {
                    _ if field == "result" => text.clone(),
                    Some(value) => value.as_str().map_or_else(|| value.to_string(), String::from),
                    None => String::new(),
                };
                if let Some(message) = delivery.template.as_deref().map(|template| filled(template, value)) {
                    notice["message"] = message.into();
                }
                if delivery.include_result != Some(false) {
                    notice["result"] = text.into();
                }
                &delivery.targets
            }
            (Err(why), Ok(Some(failures))) => {
                (notice["error"], notice["consecutiveFailures"]) = (why.into(), failures.into());
                &alert.targets
            }
            (Err(_), _) => return,
        };
        for why in join_all(targets.iter().map(|target| self.deliver(version, target, &notice)))
            .await
            .into_iter()
            .filter_map(|sent| sent.err())
        {
            self.journal.write(Level::Error, format_args!("the outcome of {name} was not delivered: {why}"));
        }
    }

    async fn deliver(&self, version: &Version, target: &Recipient, notice: &Value) -> roost_gateway::Result<()> {
        let Recipient::Webhook { url, unset } = target else {
            self.journal.write(Level::Info, notice);
            return Ok(());
        };
        if let Some(name) = unset {
            return Err(roost_gateway::Failure::Invalid(format!("{name} is not set")));
        }
        let url = web_url(&url.0)?;
        let client = Network::to(&url, |name| version.environment.get(name).map(Into::into)).client();
        let answer =
            Answer::to(client.map_err(roost_gateway::Failure::Invalid)?.post(url).timeout(DELIVERY_TIME).json(notice))
                .await?;
        answer
            .status
            .is_success()
            .then_some(())
            .ok_or_else(|| roost_gateway::Failure::Upstream(format!("HTTP {}", answer.status)))
    }

    /// Keeps the schedules of whichever version is serving, until the guard is dropped.
    pub(crate) fn keep_schedules(self: &Arc<Self>) -> DropGuard {
        let (mount, stop) = (self.clone(), CancellationToken::new());
        let guard = stop.clone().drop_guard();
        tokio::spawn(async move {
            let mut changes = mount.changed();
            while let Some(version) =
                mount.status().serving.map(|serving| serving.version).filter(|_| !stop.is_cancelled())
            {
                let mut earliest = None;
                for (name, schedule) in
                    version.bundle.automations.iter().filter_map(|(name, it)| Some((name, it.schedule.as_ref()?)))
                {
                    let next = mount.serve_schedule(name, schedule).await.unwrap_or_else(|error| {
                        mount.journal.write(Level::Error, format_args!("{name} did not start: {error}"));
                        schedule.after(Timestamp::now())
                    });
                    earliest = earliest.into_iter().chain(next).min();
                }
                drop(version);
                tokio::select! {
                    () = stop.cancelled() => {}
                    _ = changes.changed() => {}
                    Some(()) = OptionFuture::from(earliest.map(sleep_until)) => {}
                }
            }
        });
        guard
    }

    /// Runs it once if it is due, however many times were missed, and returns when it is next.
    async fn serve_schedule(self: &Arc<Self>, name: &str, schedule: &Schedule) -> Result<Option<Timestamp>> {
        let (key, now) = (self.automation_key("schedule", name), Timestamp::now());
        let served: Option<Served> = self.services.store.get(&key).await?;
        let due = served.filter(|served| served.schedule == schedule.text).map(|served| schedule.after(served.until));
        if let Some(later) = due.filter(|due| due.is_none_or(|due| due > now)) {
            return Ok(later);
        }
        // Noted first, so that a crash loses a run and never repeats one.
        let _admitted = self.admit()?;
        self.services
            .store
            .commit(Batch::new().put(key, &Served { schedule: schedule.text.clone(), until: now }))
            .await?;
        if due.is_some() {
            let last = OptionFuture::from(
                self.history_of(name).await?.session.as_ref().map(|id| self.sessions().get(id, &self.id, None)),
            )
            .await;
            match last.and_then(|last| last.ok()).filter(|last| last.activity.state == State::Running) {
                Some(last) => self.journal.write(
                    Level::Warn,
                    format_args!("{name} is skipped: its last run, session {}, is not over", last.id),
                ),
                None => drop(self.run_automation(name, Start::Asked).await?),
            }
        }
        Ok(schedule.after(now))
    }
}
