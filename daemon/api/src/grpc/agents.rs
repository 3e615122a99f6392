//! `roost.v1.Automations` and `roost.v1.Corpus`.

use futures_util::stream;
use jiff::Timestamp;
use roost_proto::{
    Automation, AutomationList, IndexRequest, IndexStep, MountRef, RunAutomationRequest, Update,
    automations_server::Automations, corpus_server::Corpus,
};
use roost_runtime::{
    Error,
    automations::Start,
    corpus::{Indexed, Indexer},
};
use tonic::{Request, Response};

use super::{Api, Replies, Reply, status};
use crate::wire;

#[tonic::async_trait]
impl Automations for Api {
    type RunStream = Replies<Update>;

    async fn list(&self, request: Request<MountRef>) -> Reply<AutomationList> {
        let (mount, mut automations) = (self.mount(Some(request.into_inner()))?, Vec::new());
        for (name, automation) in &mount.version().await.map_err(status)?.bundle.automations {
            let (history, schedule) = (mount.history_of(name).await.map_err(status)?, automation.schedule.as_ref());
            automations.push(Automation {
                name: name.clone(),
                title: automation.title.clone(),
                trigger: schedule
                    .map_or(if automation.takes_webhooks { "webhook" } else { "manual" }, |_| "cron")
                    .into(),
                schedule: schedule.map(|schedule| schedule.text.clone()),
                next_run: schedule
                    .filter(|_| mount.status().serving.is_some())
                    .and_then(|schedule| schedule.after(Timestamp::now()))
                    .map(Into::into),
                last_run: history.started_at.map(Into::into),
                last_session: history.session,
                last_error: history.error,
            });
        }
        Ok(Response::new(AutomationList { automations }))
    }

    async fn run(&self, request: Request<RunAutomationRequest>) -> Reply<Self::RunStream> {
        let RunAutomationRequest { mount, name } = request.into_inner();
        self.stream(wire::exchanged(self.mount(mount)?.run_automation(&name, Start::Asked).await.map_err(status)?))
    }
}

#[tonic::async_trait]
impl Corpus for Api {
    type IndexStream = Replies<IndexStep>;

    async fn index(&self, request: Request<IndexRequest>) -> Reply<Self::IndexStream> {
        let IndexRequest { agent, app } = request.into_inner();
        let (dir, loaded) = self.load(agent, true).await?;
        if let Some(problem) = loaded.errors.first() {
            return Err(status(Error::invalid(problem.to_string()).hint("`roost check` lists all that is wrong")));
        }
        let (indexer, (steps, mut sent)) =
            (Indexer::new(&self.runtime, dir, loaded, app), tokio::sync::mpsc::unbounded_channel());
        // On a task of its own, so that what was embedded is saved even if the caller goes away.
        tokio::spawn(async move {
            for corpus in indexer.loaded.bundle.corpora.keys() {
                let step = |status: &str, chunks: usize, embedded: usize| IndexStep {
                    corpus: corpus.clone(),
                    status: status.into(),
                    chunks: chunks as u64,
                    embedded: embedded as u64,
                    ..IndexStep::default()
                };
                let outcome = match indexer.index(corpus, |done, of| steps.send(Ok(step("", of, done))).is_ok()).await {
                    Ok(Indexed::Done { passages, embedded, in_database }) => IndexStep {
                        cached: (passages - embedded) as u64,
                        store: Some(if in_database { "postgres" } else { "embedded" }.into()),
                        ..step("indexed", passages, embedded)
                    },
                    Ok(Indexed::Skipped(why)) => IndexStep { reason: Some(why.into()), ..step("skipped", 0, 0) },
                    Err(why) => IndexStep { reason: Some(why.message), ..step("failed", 0, 0) },
                };
                let _ = steps.send(Ok(outcome));
            }
        });
        self.stream(stream::poll_fn(move |context| sent.poll_recv(context)))
    }
}
