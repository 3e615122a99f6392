//! The tool gateway, with policy and audit on.

mod command;
mod doors;
mod listing;

use std::{fs::File, io::Write, path::Path};

use comfy_table::Table;

use crate::{
    Result,
    measure::{number, output, table},
    roost::Roost,
    subject::{Server, client},
};

/// One time or rate of roost's, beside the one that it is judged against.
struct Row {
    measure: &'static str,
    own: f64,
    other: f64,
    against: &'static str,
    target: &'static str,
}

pub fn compare(installed: &Path, roost: &Roost) -> Result<Table> {
    let _server = Server::start(roost, &client()?)?;
    as_owner(roost, "owner set")?;
    let rows = [command::measure(installed, roost)?, listing::measure(roost)?, doors::measure(installed, roost)?];
    let cells = |Row { measure, own, other, against, target }| {
        let ratio = format!("{}x", number(own / other));
        [measure.into(), number(own), number(other), against.into(), ratio, target.into()]
    };
    Ok(table(
        ["Measure", "roost", "Other", "The other is", "roost ÷ other", "Target"],
        rows.into_iter().flatten().map(cells).collect(),
    ))
}

/// Installs an integration, and allows its tools.
fn install(roost: &Roost, name: &str, source: &[&str]) -> Result {
    let path = std::env::var("PATH")?;
    output(roost.command("integrations add").arg(name).args(source).env("PATH", path))?;
    as_owner(roost, &format!("tools allow --integration {name}")).map(drop)
}

fn as_owner(roost: &Roost, words: &str) -> Result<String> {
    let passphrase = roost.dir.path().join("passphrase");
    File::create(&passphrase)?.write_all(b"a passphrase for the benchmark\n")?;
    output(roost.command(words).arg("--passphrase-stdin").stdin(File::open(passphrase)?))
}
