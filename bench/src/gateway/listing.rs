//! Listing and searching 5,000 tools, beside doing so with 10.

use std::{fs, process::Command};

use roost_mocks::Upstream;
use serde_json::{Value, json};

use super::install;
use crate::{
    Result,
    measure::{check, check_echo, median_time, output},
    roost::Roost,
    row::{Row, Target},
};

const VERBS: [&str; 5] = ["create", "list", "update", "delete", "archive"];

pub fn measure(roost: &Roost) -> Result<Vec<Row>> {
    let (few, many) = (time(roost, 10)?, time(roost, 5000)?);
    let measures = ["tools list of 5,000, ms", "tools list --json of 5,000, ms", "tools search of 5,000, ms"];
    let row = |(measure, (own, other))| Row::new(measure, own).floor(other, "10 tools").target(Target::Times(3.0));
    Ok(measures.into_iter().zip(many.into_iter().zip(few)).map(row).collect())
}

pub fn tool(number: usize) -> Value {
    let (verb, thing) = (VERBS[number % VERBS.len()], number / VERBS.len());
    json!({
        "name": format!("{verb}_record_{thing}"),
        "description": format!("Will {verb} a record of kind {thing} in the workspace, and return it with its fields."),
        "inputSchema": {"type": "object", "properties": {"id": {"type": "string"}, "limit": {"type": "integer"}}},
    })
}

/// Each time is less what it takes `cat` to print the same text.
fn time(roost: &Roost, count: usize) -> Result<[f64; 3]> {
    let upstream = Upstream::start();
    upstream.state().tools = (0..count).map(tool).collect();
    install(roost, "many", &["--mcp", &format!("{}/mcp", upstream.url)])?;
    let printed = roost.dir.path().join("printed");
    let cat = |text: &str| {
        fs::write(&printed, text)?;
        median_time(51, || output(Command::new("cat").arg(&printed)))
    };
    let beyond_printing = |words: &str| {
        let mut command = roost.command(words);
        let text = output(command.args(["--integration", "many"]))?;
        check(&text, "archive_record_1")?;
        let took = median_time(51, || check_echo(&output(&mut command)?, &text))?;
        Result::Ok(took - (cat(&text)? - cat("")?))
    };
    let [list, json, search] = ["tools list", "tools list --json", "tools search archive record"].map(beyond_printing);
    Ok([list?, json?, search?])
}
