//! One call by command to a server that is already running, with roost, mcporter and mcpc.

use std::{env, fs, path::Path, process::Command};

use serde_json::json;

use super::install;
use crate::{
    Result,
    measure::{check, interleaved, median_time, output},
    roost::Roost,
    row::{Row, Target},
};

pub fn measure(installed: &Path, roost: &Roost) -> Result<Vec<Row>> {
    let modules = installed.join("npm/node_modules");
    let server = modules.join("@modelcontextprotocol/server-everything/dist/index.js").display().to_string();
    install(roost, "ev", &["--stdio", "--", "node", &server, "stdio"])?;

    let (home, path) = (tempfile::tempdir()?, env::var("PATH")?);
    let entry = json!({"command": "node", "args": [server, "stdio"], "lifecycle": "keep-alive"});
    fs::write(home.path().join("mcp.json"), json!({"imports": [], "mcpServers": {"ev": entry}}).to_string())?;
    let peer = |program: &str, words: &str| {
        let mut command = Command::new(modules.join(".bin").join(program));
        command.args(words.split(' ')).env_clear().env("PATH", &path).env("HOME", home.path()).current_dir(&home);
        command
    };
    let mcporter = |words| peer("mcporter", &format!("--config mcp.json {words}"));
    let calls = [
        (roost.command(r#"tools call --integration ev --tool echo --args {"message":"hi"} --json"#), 41, "Echo: hi"),
        (mcporter("call ev.echo message=hi --output json"), 3, "Echo: hi"),
        (peer("mcpc", "--json @ev tools-call echo message:=hi"), 3, "Echo: hi"),
        (roost.program("roost-empty"), 41, ""),
    ];
    output(&mut mcporter("daemon start"))?;
    let times = output(&mut peer("mcpc", "connect ./mcp.json:ev @ev")).and_then(|_| {
        interleaved(5, calls, |(call, runs, wanted)| median_time(*runs, || check(&output(call)?, wanted)))
    });
    // The peers' servers are ended whatever has failed.
    let ended = output(&mut mcporter("daemon stop")).and(output(&mut peer("mcpc", "close @ev")));
    let [own, mcporter, mcpc, process] = times?;
    ended?;
    let row = Row::new("warm `tools call`, ms", own).peer(mcporter, "mcporter").peer(mcpc, "mcpc");
    Ok(vec![row.floor(process, "empty process").target(Target::Ahead(100.0))])
}
