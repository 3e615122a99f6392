//! One call by command to a server that is already running, with roost, mcporter and mcpc.

use std::{env, fs, path::Path, process::Command};

use serde_json::json;

use super::{Row, install};
use crate::{
    Result,
    measure::{check, median_time, output},
    roost::Roost,
};

pub fn measure(installed: &Path, roost: &Roost) -> Result<Vec<Row>> {
    let modules = installed.join("npm/node_modules");
    let server = modules.join("@modelcontextprotocol/server-everything/dist/index.js").display().to_string();
    install(roost, "ev", &["--stdio", "--", "node", &server, "stdio"])?;
    let own = time(201, roost.command(r#"tools call --integration ev --tool echo --args {"message":"hi"} --json"#))?;

    let (home, path) = (tempfile::tempdir()?, env::var("PATH")?);
    let entry = json!({"command": "node", "args": [server, "stdio"], "lifecycle": "keep-alive"});
    fs::write(home.path().join("mcp.json"), json!({"imports": [], "mcpServers": {"ev": entry}}).to_string())?;
    let peer = |program: &str, words: &str| {
        let mut command = Command::new(modules.join(".bin").join(program));
        command.args(words.split(' ')).env_clear().env("PATH", &path).env("HOME", home.path()).current_dir(&home);
        command
    };
    let warm = |program: &str, [start, call, stop]: [&str; 3]| {
        output(&mut peer(program, start))?;
        let took = time(11, peer(program, call));
        output(&mut peer(program, stop)).and(took)
    };
    let mcporter = ["daemon start", "call ev.echo message=hi --output json", "daemon stop"]
        .map(|words| format!("--config mcp.json {words}"));
    let mcporter = warm("mcporter", mcporter.each_ref().map(String::as_str))?;
    let mcpc = warm("mcpc", ["connect ./mcp.json:ev @ev", "--json @ev tools-call echo message:=hi", "close @ev"])?;
    let row = |other: f64, against| Row {
        measure: "warm `tools call` commands a second",
        own: 1000.0 / own,
        other: 1000.0 / other,
        against,
        target: "80x",
    };
    Ok(vec![row(mcporter, "mcporter"), row(mcpc, "mcpc")])
}

fn time(runs: usize, mut command: Command) -> Result<f64> {
    let mut call = || check(&output(&mut command)?, "Echo: hi");
    call()?;
    median_time(runs, call)
}
