//! `roost logs`.

use futures_util::{StreamExt, TryStreamExt};
use roost_proto::{Level, LogLine, LogsRequest};

use crate::{
    caller::{self, WhichMount},
    daemon::Daemon,
    error::{Error, Result},
    output::{self, Output, Paint, Stream},
};

const LINES_AT_ONCE: usize = 1024;

#[derive(clap::Args)]
pub struct Args {
    /// The mount [default: the working directory's, else the only one]
    #[arg(conflicts_with_all = ["mount", "daemon"])]
    name: Option<String>,
    #[command(flatten)]
    which: WhichMount,
    /// The daemon's own log
    #[arg(long, conflicts_with = "mount")]
    daemon: bool,
    /// Keep printing new lines
    #[arg(short, long)]
    follow: bool,
    /// How many past lines to show
    #[arg(short = 'n', long, default_value_t = 100)]
    lines: u32,
    /// Also show each model call, tool call and refused request
    #[arg(short = 'V', long)]
    verbose: bool,
}

pub async fn run(out: Output, args: Args) -> Result {
    let mount = (!args.daemon).then(|| caller::mount_ref(args.name.or(args.which.mount)));
    let level = if args.verbose { Level::Debug } else { Level::Info };
    let request = LogsRequest { mount, follow: args.follow, lines: args.lines, level: level.into(), after: None };
    show(out, Daemon::connect().await?, request).await
}

/// When following, this outlasts the daemon and picks up where it was.
pub async fn show(out: Output, mut daemon: Daemon, mut request: LogsRequest) -> Result {
    loop {
        let began = jiff::Timestamp::now();
        match print_lines(out, &daemon, &mut request).await {
            Ok(()) | Err(Error::Disconnected) if request.follow => {
                if daemon.status().await.is_err() {
                    output::note("[the daemon went away; this goes on when it is back]");
                }
                daemon = Daemon::when_back().await?;
            }
            ended => return ended,
        }
        request.lines = u32::MAX;
        request.after.get_or_insert(began.into());
    }
}

pub async fn print_lines(out: Output, daemon: &Daemon, request: &mut LogsRequest) -> Result {
    let mut batches = daemon.mounts().logs(request.clone()).await?.into_inner().try_ready_chunks(LINES_AT_ONCE);
    while let Some(batch) = batches.next().await {
        let (lines, failure) = batch.map_or_else(|broken| (broken.0, Some(broken.1)), |lines| (lines, None));
        request.after = lines.last().map_or(request.after, |line| line.at);
        out.items(&lines, human)?;
        failure.map_or(Ok(()), Err)?;
    }
    Ok(())
}

fn human(line: &LogLine) -> String {
    let label = match line.level() {
        Level::Error => Stream::Out.paint(Paint::Bad, "error: "),
        Level::Warn => Stream::Out.paint(Paint::Warning, "warning: "),
        Level::Info | Level::Debug => String::new(),
    };
    format!(
        "{} {label}{}",
        Stream::Out.paint(Paint::Faint, &output::local_time(line.at)),
        output::harmless(&line.message)
    )
}
