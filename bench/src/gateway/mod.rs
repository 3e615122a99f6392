//! The tool gateway, with policy and audit on.

mod command;
mod doors;
mod listing;

use std::{fs::File, io::Write, path::Path};

use roost_mocks::MockModel;

pub use self::listing::tool;
use crate::{
    Result,
    measure::output,
    roost::Roost,
    row::Row,
    subject::{Server, client},
};

pub fn compare(installed: &Path, model: &MockModel) -> Result<Vec<Row>> {
    let roost = &Roost::new(model)?;
    let _server = Server::start(roost, &client()?)?;
    as_owner(roost, "owner set")?;
    let rows = [command::measure(installed, roost)?, listing::measure(roost)?, doors::measure(installed, roost)?];
    Ok(rows.into_iter().flatten().collect())
}

/// Installs an integration, and allows its tools.
pub fn install(roost: &Roost, name: &str, source: &[&str]) -> Result {
    let path = std::env::var("PATH")?;
    output(roost.command("integrations add").arg(name).args(source).env("PATH", path))?;
    as_owner(roost, &format!("tools allow --integration {name}")).map(drop)
}

pub fn as_owner(roost: &Roost, words: &str) -> Result<String> {
    let passphrase = roost.dir.path().join("passphrase");
    File::create(&passphrase)?.write_all(b"a passphrase for the benchmark\n")?;
    output(roost.command(words).arg("--passphrase-stdin").stdin(File::open(passphrase)?))
}
