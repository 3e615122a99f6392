//! `roost eval`.

mod export;
mod junit;
mod records;
mod report;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use roost_proto::{AgentDir, EvalRequest, EvalResult, EvalStep, EvalTotals, Home, eval_step::Kind};
use tonic::Streaming;

pub use self::export::of_session;
use super::dev::ModelFlags;
use crate::{
    caller::{self, Signals},
    daemon,
    error::{Error, Result},
    files,
    hub::{WhichHub, gateway::GatewayFlags},
    output::{self, Output},
};

#[derive(clap::Args)]
pub struct Args {
    /// Part of an eval's id, a directory as in `journeys/`, or a pattern as in `/^l[23]/`
    filter: Option<String>,
    /// Only the evals with this tag; may be repeated, for any of them
    #[arg(long)]
    tag: Vec<String>,
    /// The agent directory
    #[arg(long, value_name = "DIR", default_value = ".")]
    path: String,
    /// Have the server at this address run its evals
    #[arg(long, conflicts_with_all = ["cassette", "watch", "judge_model", "base_url", "fallback_model"])]
    url: Option<String>,
    /// How long all of them may take together: milliseconds, or with a unit [default: 5m]
    #[arg(long, value_name = "MS", value_parser = milliseconds)]
    timeout: Option<Duration>,
    /// How many to run at a time
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    jobs: u32,
    /// Run each this many times, and show its pass rate
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Run them again whenever the agent's files change
    #[arg(short, long)]
    watch: bool,
    /// Replay the traffic of models and connections from here, and record the evals that have no recording
    #[arg(long, value_name = "DIR")]
    cassette: Option<String>,
    /// Record anew the evals that have a recording too
    #[arg(long, requires = "cassette")]
    rerecord: bool,
    /// Write each eval's messages and results to a JSONL file here
    #[arg(long, value_name = "DIR")]
    record_dir: Option<PathBuf>,
    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// The model that judges sentences [default: the agent's]
    #[arg(long, value_name = "MODEL", help_heading = "Model")]
    judge_model: Option<String>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    gateway: GatewayFlags,
    #[command(flatten)]
    hub: WhichHub,
}

pub fn milliseconds(text: &str) -> std::result::Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(text))
}

/// Where results go besides the terminal.
struct Files {
    records: Option<PathBuf>,
    junit: Option<PathBuf>,
}

/// If this run breaks off, no earlier report may pass for its own. A link, such as /dev/stdout, is not deleted.
fn discard_report(file: &Path) -> Result {
    let remains = file.is_file() && (file.is_symlink() || fs::remove_file(file).is_err());
    if remains { files::overwrite(file, "") } else { Ok(()) }
}

pub async fn run(out: Output, args: Args) -> Result {
    let (files, mut signals) = (Files { records: args.record_dir, junit: args.junit }, Signals::catch()?);
    files.records.as_deref().map(records::prepare).transpose()?;
    files.junit.as_deref().map(discard_report).transpose()?;
    let request = EvalRequest {
        agent: Some(AgentDir { dir: args.path, caller: Some(caller::caller()?) }),
        filter: args.filter,
        tags: args.tag,
        url: args.url,
        model: args.model.model,
        provider: args.model.provider,
        base_url: args.model.base_url,
        fallback_model: args.model.fallback_model,
        judge_model: args.judge_model,
        jobs: args.jobs,
        repeat: args.repeat,
        timeout: args.timeout.map(Into::into),
        cassette_dir: args.cassette,
        rerecord: args.rerecord,
        watch: args.watch,
        gateway: None,
    };
    let (daemon, child) = daemon::start(&Home::from_env()?, true).await?;
    let request = EvalRequest { gateway: args.gateway.resolve(&daemon, &args.hub).await, ..request };
    let following =
        async { follow(out, daemon.evals().run(request).await?.into_inner(), &files, args.repeat, args.watch).await };
    let outcome = tokio::select! {
        outcome = following => outcome,
        () = signals.next() => if args.watch { Ok(()) } else { Err(Error::new("interrupted; the running evals are cancelled")) },
    };
    daemon::wait_for_own(&daemon, child).await;
    // A verdict must not turn into a success because its reader stopped early.
    outcome.map_err(|error| if matches!(error, Error::PipeClosed) { Error::Reported } else { error })
}

async fn follow(out: Output, mut steps: Streaming<EvalStep>, files: &Files, repeat: u32, is_watching: bool) -> Result {
    let (mut results, mut written) = (Vec::<EvalResult>::new(), records::Written::default());
    while let Some(step) = steps.message().await? {
        match step.kind {
            Some(Kind::Began(began)) if out.is_human() => {
                let times = if repeat > 1 { format!(", {repeat} times each") } else { String::new() };
                output::note(format_args!("Running {}{times}", output::count(began.evals, "eval")));
            }
            Some(Kind::Result(mut result)) => {
                files.records.as_deref().map(|dir| written.add(dir, &result)).transpose()?;
                if out.is_human() {
                    output::line(&report::result(&result, repeat))?;
                }
                result.messages.clear();
                results.push(result);
            }
            Some(Kind::Ended(totals)) => {
                conclude(out, &totals, std::mem::take(&mut results), files, repeat, is_watching)?;
                if !is_watching {
                    return if totals.ok { Ok(()) } else { Err(Error::Reported) };
                }
                written = records::Written::default();
                output::note("Waiting for a change; Ctrl-C ends this.\n");
            }
            Some(Kind::Stuck(why)) => Error::new(why).hint("waiting for a change").print(),
            Some(Kind::Began(_)) | None => {}
        }
    }
    Err(Error::Disconnected)
}

fn conclude(
    out: Output,
    totals: &EvalTotals,
    mut results: Vec<EvalResult>,
    files: &Files,
    repeat: u32,
    is_one_of_many: bool,
) -> Result {
    results.sort_by(|a, b| (&a.id, a.run).cmp(&(&b.id, b.run)));
    files.junit.as_deref().map(|file| junit::write(file, totals, &results, repeat)).transpose()?;
    let whole = report::Whole::new(totals, &results);
    if is_one_of_many {
        out.item(&whole, || whole.summary(repeat))
    } else {
        out.result(&whole, || whole.summary(repeat))
    }?;
    if totals.timed_out {
        let message = format!("the suite timed out; {} of {} evals finished", totals.finished, totals.total);
        Error::new(message).hint("allow more time with --timeout, or run more at once with --jobs").print();
    }
    Ok(())
}
