//! `roost tools call` and `roost tools await-approval`.

use std::time::{Duration, Instant};

use roost_proto::{
    ApprovalRequired, AwaitRequest, CallRequest, Decision, Instance, Json, call_outcome::Kind, text_of_result,
};
use serde_json::Value;

use super::{request_id, seconds, tools::WhichTool};
use crate::{
    caller,
    daemon::Daemon,
    error::{Error, Result},
    output::{self, Output, Stream},
    settings::Settings,
};

#[derive(clap::Args)]
pub struct Call {
    #[command(flatten)]
    which: WhichTool,
    /// The arguments, as a JSON object; `-` reads it from stdin
    #[arg(long, value_name = "JSON", default_value = "{}")]
    args: String,
    /// Why, for whoever approves the call; the tool never sees it
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    info: Option<String>,
    /// If it needs approval, wait for the decision and then run it
    #[arg(long)]
    wait: bool,
    /// How long --wait waits; 0 is until the request expires
    #[arg(long, value_name = "SECONDS", value_parser = seconds, requires = "wait")]
    wait_timeout: Option<Duration>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("request").required(true))]
pub struct Await {
    /// The request's id
    #[arg(long, value_name = "ID", group = "request")]
    request_id: Option<String>,
    /// The URL that the call printed
    #[arg(long, value_name = "URL", group = "request")]
    approval_url: Option<String>,
    /// How long to wait; 0 is until the request expires
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = seconds)]
    timeout: Duration,
}

pub async fn call(out: Output, args: Call) -> Result {
    let text = if args.args == "-" { caller::read_stdin()? } else { args.args };
    serde_json::from_str::<serde::de::IgnoredAny>(&text)
        .map_err(|why| Error::new(format!("Invalid JSON in --args: {}\n{why}", output::clipped(&text, 500))))?;
    let request = CallRequest { tool: Some(args.which.reference()?), arguments: Some(Json { text }), info: args.info };
    let mut daemon = Daemon::connect().await?;
    let mut outcome = send(&daemon, request.clone()).await?;
    if let (Kind::ApprovalRequired(ApprovalRequired { id, url }), true) = (&outcome, args.wait) {
        Stream::Err
            .write(&format!("Approval required: {}\nWaiting for a human decision...\n", output::harmless(url)))?;
        let instance = request.tool.as_ref().and_then(|tool| tool.instance.clone());
        let decision = wait(&mut daemon, instance, id, args.wait_timeout.unwrap_or_default()).await?;
        outcome = match decision.status.as_str() {
            "approved" => send(&daemon, request).await?,
            "pending" => return Err(Error::NeedsApproval(format!("Approval still pending: {url}"))),
            "denied" => Kind::Denied(decision.message),
            _ => return Err(Error::new(decision.message)),
        };
    }
    match outcome {
        Kind::ApprovalRequired(required) => Err(Error::NeedsApproval(format!("Approval required: {}", required.url))),
        Kind::Denied(why) => Err(Error::new(format!("Denied: {why}"))),
        Kind::Result(result) => match result.value().unwrap_or(Value::Null) {
            result if result["isError"] == true => Err(Error::new(
                Some(text_of_result(&result)).filter(|why| !why.is_empty()).unwrap_or("The tool failed.".into()),
            )),
            result => out.result(&result, || Stream::Out.guard(&text_of_result(&result)).into()),
        },
    }
}

async fn send(daemon: &Daemon, request: CallRequest) -> Result<Kind> {
    match daemon.tools().call(request).await.map_err(Error::from) {
        Err(Error::Disconnected) => {
            Err(Error::new("The daemon went away, so the call's outcome is unknown. It was not sent again."))
        }
        answer => answer?.into_inner().kind.ok_or_else(|| Error::new("the daemon's answer is of a newer kind")),
    }
}

/// A request outlives the daemon, and so does this.
async fn wait(daemon: &mut Daemon, instance: Option<Instance>, id: &str, patience: Duration) -> Result<Decision> {
    let began = Instant::now();
    loop {
        let left = (!patience.is_zero()).then(|| patience.saturating_sub(began.elapsed()));
        let timeout_seconds = left.map(|left| (left.as_secs_f64().ceil() as u32).max(1));
        match daemon
            .tools()
            .r#await(AwaitRequest { instance: instance.clone(), id: id.into(), timeout_seconds })
            .await
            .map_err(Error::from)
        {
            Err(Error::Disconnected) => {
                let back = tokio::time::timeout(left.unwrap_or(Duration::MAX), Daemon::when_back()).await;
                *daemon = back.map_err(|_| Error::Disconnected)??;
            }
            Ok(answer)
                if answer.get_ref().status == "pending" && (patience.is_zero() || began.elapsed() < patience) => {}
            answer => return Ok(answer?.into_inner()),
        }
    }
}

pub async fn await_approval(out: Output, args: Await) -> Result {
    let id = args.request_id.or(args.approval_url.as_deref().map(request_id)).unwrap_or_default();
    let decision = wait(&mut Daemon::connect().await?, Some(Settings::instance()?), id.trim(), args.timeout).await?;
    out.result(&decision, || output::harmless(&format!("{}: {}", decision.status, decision.message)).into())?;
    match decision.status.as_str() {
        "approved" => Ok(()),
        "pending" => Err(Error::NeedsApproval(format!("Approval still pending: {}", args.approval_url.unwrap_or(id)))),
        _ => Err(Error::Reported),
    }
}
