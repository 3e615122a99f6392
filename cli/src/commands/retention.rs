//! `roost retention`.

use std::time::Duration;

use roost_proto::{Empty, History, Kept};
use serde_json::{Value, json};

use crate::{
    daemon::Daemon,
    error::Result,
    gateway::owner::Proof,
    output::{self, Output},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show the limits; this is the default
    Show,
    /// Replace both limits, and delete at once what is past either. A running session is never deleted
    #[command(group = clap::ArgGroup::new("limit").required(true).multiple(true))]
    Set {
        what: What,
        /// Delete what is older than this, such as 30d
        #[arg(long, group = "limit", value_name = "DURATION", value_parser = age)]
        max_age: Option<Duration>,
        /// Keep only this many of the newest; sessions and traces are counted for each mount
        #[arg(long, group = "limit", value_name = "COUNT")]
        max_count: Option<u64>,
        #[command(flatten)]
        proof: Proof,
    },
    /// Keep all of it
    Off {
        what: What,
        #[command(flatten)]
        proof: Proof,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum What {
    Sessions,
    Traces,
    /// Needs the owner, if there is one
    Audit,
}

/// A month that is taken for a minute would cost all of the history.
pub(super) fn age(text: &str) -> std::result::Result<Duration, String> {
    if super::has_unit(text, "m") {
        return Err("`m` could be minutes or months; write `min` or `months`".into());
    }
    humantime::parse_duration(text).map_err(|why| why.to_string())
}

pub async fn run(out: Output, args: Args) -> Result {
    let daemon = Daemon::connect().await?;
    let set = async |what, max_age: Option<Duration>, max_count, proof: Proof| {
        let what = match what {
            What::Sessions => History::Sessions,
            What::Traces => History::Traces,
            What::Audit => History::Audit,
        };
        let kept = Kept { what: what.into(), max_age: max_age.map(Into::into), max_count };
        proof.when_needed(&daemon, async |daemon| daemon.retention().set(kept).await).await
    };
    let listed = match args.command.unwrap_or(Command::Show) {
        Command::Show => daemon.retention().get(Empty {}).await?.into_inner(),
        Command::Set { what, max_age, max_count, proof } => set(what, max_age, max_count, proof).await?,
        Command::Off { what, proof } => set(what, None, None, proof).await?,
    };
    let limits = |kept: &Kept| {
        (
            output::name_of(kept.what()),
            json!({"max_age_seconds": kept.max_age.map(|age| age.seconds), "max_count": kept.max_count}),
        )
    };
    let row = |kept: &Kept| {
        let age = kept.max_age.map(|age| match (age.seconds / 86_400, age.seconds % 86_400) {
            (days, 0) => output::count(days, "day"),
            _ => humantime::format_duration(age.into()).to_string(),
        });
        let [age, count] =
            [age, kept.max_count.map(roost_proto::thousands)].map(|limit| limit.unwrap_or("no limit".into()));
        [output::name_of(kept.what()), age, count]
    };
    let rows = [["WHAT", "MAX AGE", "MAX COUNT"].map(String::from)].into_iter().chain(listed.kept.iter().map(row));
    out.result(&listed.kept.iter().map(limits).collect::<Value>(), || output::table(rows))
}
