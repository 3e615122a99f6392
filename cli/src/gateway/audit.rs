//! `roost audit`.

use roost_proto::{AuditRequest, AuditRow};

use crate::{
    daemon::Daemon,
    error::Result,
    output::{self, Output},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only this integration's
    #[arg(long, value_name = "ID")]
    integration: Option<String>,
    /// Only this tool's
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// How many of the latest rows to show
    #[arg(short = 'n', long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

pub async fn run(out: Output, Args { integration, tool, limit }: Args) -> Result {
    let rows =
        Daemon::connect().await?.tools().audit(AuditRequest { integration, tool, limit }).await?.into_inner().rows;
    let row = |row: &AuditRow| {
        let what: Vec<_> =
            row.integration.iter().chain([&row.tool]).map(String::as_str).filter(|part| !part.is_empty()).collect();
        let detail = row.detail.as_ref().or(row.args.as_ref()).map(|text| output::clipped(text, 60));
        [
            output::local_time(row.at),
            row.outcome.replace('_', " "),
            what.join(" "),
            row.caller.clone(),
            detail.unwrap_or_default(),
        ]
    };
    out.list(&rows, ["TIME", "OUTCOME", "TOOL", "BY", "DETAIL"], row, "Nothing has been called or decided yet.")
}
