//! Running many evals: side by side, repeatedly, within a time, and again after each save.

use std::{path::Path, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use roost_bundle::{Footprint, Snapshot, Watcher};
use roost_model::Choice;
use roost_store::unblock;
use tokio::{sync::mpsc, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Listed, Outcome, Pace, Request,
    bench::{Bench, record_for},
    remote::Server,
};
use crate::{
    Error, Result, Runtime, Version,
    mounts::{Flags, Hold, Inputs, agent_dir},
    spend::Total,
};

const MAX_JOBS: usize = 64;
const MAX_REPEAT: u32 = 1000;
const LONGEST_TIMEOUT: Duration = Duration::from_hours(30 * 24);

pub enum Report {
    Began {
        evals: usize,
        runs: usize,
    },
    Ran(Box<Run>),
    Ended(Totals),
    /// While watching: why nothing can run until the next save.
    Stuck(Error),
}

pub struct Run {
    pub id: String,
    /// From 1.
    pub repetition: u32,
    pub outcome: Outcome,
}

#[derive(Default)]
pub struct Totals {
    pub runs: usize,
    pub finished: usize,
    pub passed: usize,
    /// Those that failed by not coming to a verdict.
    pub errors: usize,
    pub timed_out: bool,
    pub duration: Duration,
    /// `None` if a server did not say.
    pub spent: Option<Total>,
}

enum Runner {
    Here(Box<Bench>),
    There(Box<Server>),
}

/// Its reader may have gone, which ends the whole task.
type Reports = mpsc::UnboundedSender<Result<Report>>;

impl Runtime {
    /// Dropping the stream cancels the evals.
    pub fn evaluate(&self, request: Request) -> impl Stream<Item = Result<Report>> + Send + use<> {
        let ((reports, mut sent), runtime, hold) = (mpsc::unbounded_channel(), self.clone(), Hold::new(&self.mounts));
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            if let Err(error) = Box::pin(runtime.keep_evaluating(request, &reports)).await {
                let _ = reports.send(Err(error));
            }
        }));
        stream::poll_fn(move |context| {
            let _owned = (&task, &hold);
            sent.poll_recv(context)
        })
    }

    async fn keep_evaluating(&self, request: Request, reports: &Reports) -> Result<()> {
        let Pace { jobs, repeat, .. } = request.pace;
        if !(1..=MAX_JOBS).contains(&jobs) || !(1..=MAX_REPEAT).contains(&repeat) {
            return Err(Error::invalid(format!("--jobs is 1 to {MAX_JOBS}, and --repeat 1 to {MAX_REPEAT}")));
        }
        request.model.validate().map_err(|why| Error::invalid(why.to_string()))?;
        if let Some(url) = &request.url {
            let server = Server::new(url, &request.env, request.model.clone())?;
            let listed = match server.list().await? {
                Some(listed) => listed,
                None => Listed::all(
                    &self.mounts.inspect(request.cwd.clone(), &request.dir, request.env.clone(), false).await?.1.bundle,
                ),
            };
            run_all(Runner::There(server.into()), request.selection.of(listed).await?, request.pace, reports).await;
            return Ok(());
        }
        let dir = agent_dir(&request.cwd, &request.dir)?;
        let (mut watcher, mut last, mut touched) = (None::<Watcher>, None, String::new());
        loop {
            let (bench, footprint, snapshot) = self.read(&dir, &request).await?;
            if request.watch && !watcher.as_ref().is_some_and(|watcher| watcher.covers(&footprint)) {
                let watching = unblock(move || Watcher::new(footprint)).await;
                watcher = Some(watching.map_err(|why| Error::invalid(format!("edits cannot be watched for: {why}")))?);
                // What changed while nothing was watching is read now.
                continue;
            }
            let mut state = (snapshot, bench.live.as_ref().err().cloned(), bench.bundle.evals.len());
            if last.as_ref().is_none_or(|(snapshot, error, count): &(Snapshot, _, _)| {
                !state.0.changes_since(snapshot).is_empty() || (error, count) != (&state.1, &state.2)
            }) {
                let selected = match &bench.live {
                    Err(why) if bench.cassettes.is_none() || bench.bundle.evals.is_empty() => Err(Error::invalid(why)),
                    _ => request.selection.of(Listed::all(&bench.bundle)).await,
                };
                match selected {
                    Ok(ids) => run_all(Runner::Here(bench.into()), ids, request.pace, reports).await,
                    Err(why) if request.watch => _ = reports.send(Ok(Report::Stuck(why))),
                    Err(why) => return Err(why),
                }
                if request.watch {
                    let (.., after) = self.read(&dir, &request).await?;
                    let files = Vec::from_iter(after.changes_since(&state.0)).join(", ");
                    // Otherwise a tool that writes into the agent's directory would keep them running.
                    if std::mem::replace(&mut touched, files) == touched && !touched.is_empty() {
                        let why = format!("{touched:.200} changed during two rounds in a row, which starts no third");
                        let _ = reports.send(Ok(Report::Stuck(Error::invalid(why))));
                        state.0 = after;
                    }
                }
            }
            last = Some(state);
            let Some(watcher) = &watcher else { return Ok(()) };
            watcher.changed().await;
        }
    }

    /// What a mounted directory was given counts too, below what the caller gives now.
    async fn read(&self, dir: &Path, request: &Request) -> Result<(Bench, Footprint, Snapshot)> {
        let shell = request.env.clone().into_iter().filter(|(_, value)| !value.is_empty()).collect();
        let mut inputs = Inputs { cwd: request.cwd.clone(), model: request.model.clone(), shell, ..Inputs::default() };
        let (mut name, mut scope) =
            (dir.file_name().unwrap_or_default().to_string_lossy().into_owned(), Flags::default().scope);
        if let Some(mount) = self.mounts.of_dir(dir) {
            let saved = mount.last_good().await?.inputs;
            let names_model =
                ["MODEL", "LLM_PROVIDER", "LLM_BASE_URL"].iter().any(|name| inputs.shell.contains_key(*name));
            if (Choice { gateway: None, ..inputs.model.clone() }) == Choice::default() && !names_model {
                inputs.model = Choice { gateway: inputs.model.gateway, ..saved.model.clone() };
            }
            inputs.shell = saved.saved().into_iter().chain(inputs.shell).collect();
            (inputs.is_deployed, inputs.hub_use) = (saved.is_deployed, saved.hub_use);
            (name, scope) = (mount.record().name.clone(), mount.record().flags.scope.clone());
        }
        let (services, record) = (self.services.clone(), record_for(dir, &name, scope));
        let (judge_model, cassettes) = (request.judge_model.clone(), request.cassettes.clone());
        let read = move || {
            let load = || inputs.load(&record.dir);
            let loaded = load();
            let (footprint, snapshot) = (loaded.footprint.clone(), loaded.snapshot.clone());
            let live = Version::build(&services, &record.dir, loaded, inputs.clone());
            let bundle = live.as_ref().map_or_else(|_| load().bundle.into(), |version| version.bundle.clone());
            let live = live.map(Arc::new).map_err(|problems| record.unloadable(&problems).message);
            let (model, replays, library, engine) = Default::default();
            (
                Bench {
                    services,
                    record,
                    bundle,
                    live,
                    inputs,
                    model,
                    judge_model,
                    cassettes,
                    replays,
                    library,
                    engine,
                },
                footprint,
                snapshot,
            )
        };
        Ok(unblock(read).await)
    }
}

async fn run_all(runner: Runner, ids: Vec<String>, Pace { jobs, repeat, timeout }: Pace, reports: &Reports) {
    let (runner, began) = (Arc::new(runner), Instant::now());
    let deadline = began + timeout.min(LONGEST_TIMEOUT);
    let mut totals = Totals { runs: ids.len() * repeat as usize, spent: Some(Total::default()), ..Totals::default() };
    let _ = reports.send(Ok(Report::Began { evals: ids.len(), runs: totals.runs }));
    let start = |(id, repetition): (String, u32)| {
        let (runner, name) = (runner.clone(), id.clone());
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            match &*runner {
                Runner::Here(bench) => bench.run(&name, repetition, deadline.duration_since(Instant::now())).await,
                Runner::There(server) => server.run(&name).await.unwrap_or_else(Outcome::of_error),
            }
        }));
        async move {
            Run {
                id,
                repetition,
                outcome: task.await.unwrap_or_else(|why| Outcome::of_error(format!("roost failed: {why}"))),
            }
        }
    };
    let planned = ids.into_iter().flat_map(|id| (1..=repeat).map(move |repetition| (id.clone(), repetition)));
    let mut runs = stream::iter(planned)
        .map(start)
        .buffer_unordered(jobs)
        .take_until(Box::pin(tokio::time::sleep_until(deadline)))
        .boxed();
    while let Some(run) = runs.next().await {
        let Outcome { passed, error, spent, .. } = &run.outcome;
        totals.finished += 1;
        totals.passed += usize::from(*passed);
        totals.errors += usize::from(error.is_some());
        match (&mut totals.spent, spent) {
            (Some(sum), Some(spent)) => *sum += *spent,
            (sum, None) if error.is_none() => *sum = None,
            _ => {}
        }
        let _ = reports.send(Ok(Report::Ran(run.into())));
    }
    drop(runs);
    (totals.timed_out, totals.duration) = (totals.finished < totals.runs, began.elapsed());
    let _ = reports.send(Ok(Report::Ended(totals)));
}
