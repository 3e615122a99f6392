//! Whether time and memory grow faster than an input does, and whether they follow the size of the history.

use std::fs;

use reqwest::blocking::Client;
use roost_mocks::MockModel;
use serde_json::json;

use crate::{
    Result,
    agents::Agent,
    measure::{check, check_echo, interleaved, median_time, milliseconds, output},
    roost::Roost,
    row::{Row, Target},
    subject::{Server, Subject, client},
};

const USUAL_BYTES: usize = 100_000;
const RUNS: usize = 21;
const MEASURES: [&str; 6] = [
    "a message of 1 MB, ms",
    "a row of 1 MB, written and read, ms",
    "1 MB through a script, ms",
    "1 MB from a connection, ms",
    "checking 1,000 files of 10 KB, ms",
    "the daemon's peak memory after those, MB",
];

fn words(bytes: usize) -> String {
    "word ".repeat(bytes / 5)
}

fn figures(model: &MockModel, bytes: usize) -> Result<[f64; 6]> {
    let (roost, http, text) = (Roost::new(model)?, client()?, words(bytes));
    let (server, agent) = (Server::start(&roost, &http)?, Agent::new(&roost, "sized")?);
    agent.tool("echo", "echo", "return { text: input.text };")?;
    agent.tool(
        "get",
        "echo",
        "return { end: (await ctx.request('own', 'api/stores/notes/a')).document.payload.text.slice(-5) };",
    )?;
    agent.write("connections/own/spec.json", json!({"baseUrl": roost.url}))?;
    agent.write("tools/get/tool.json", json!({"description": "get", "execution": "durable", "triggers": [{"kind": "invoke"}], "uses": {"connections": ["own"]}}))?;
    agent.mount()?;
    let message =
        median_time(RUNS, || check(&roost.post(&http, "/chat/sync", &json!({"message": text}))?.to_string(), "pong"))?;
    let row = median_time(RUNS, || {
        roost.post(&http, "/api/stores/notes", &json!({"slug": "a", "text": text}))?;
        check_echo(&roost.get(&http, "/api/stores/notes/a")?, &text)
    })?;
    let invoke = |tool: &str, input: serde_json::Value, field: &str, wanted: &str| {
        median_time(RUNS, || check_echo(agent.invoke(tool, input.clone())?[field].as_str().unwrap_or_default(), wanted))
    };
    let script = invoke("echo", json!({"text": text}), "text", &text)?;
    let connection = invoke("get", json!({}), "end", "word ")?;
    let files = Agent::new(&roost, "files")?;
    (0..bytes / 1000).try_for_each(|number| files.write(&format!("knowledge/{number}.md"), words(10_000)))?;
    let checking = median_time(RUNS, || output(&mut roost.command("check files")))?;
    Ok([message, row, script, connection, checking, server.peak_megabytes()?])
}

/// Memory after a turn and a list of sessions.
fn at_rest(roost: &Roost, http: &Client) -> Result<f64> {
    let server = Server::start(roost, http)?;
    roost.turn(http, &mut None)?;
    check(&output(&mut roost.command("sessions list"))?, "ping")?;
    server.megabytes()
}

/// A home of 10,000 sessions, each with a message of that size.
fn lived_in(model: &MockModel, http: &Client, bytes: usize) -> Result<Roost> {
    let (roost, message) = (Roost::new(model)?, json!({"message": words(bytes)}));
    let server = Server::start(&roost, http)?;
    (0..10_000).try_for_each(|_| roost.post(http, "/chat/sync", &message).map(drop))?;
    drop(server);
    Ok(roost)
}

fn history(model: &MockModel) -> Result<[Row; 3]> {
    let http = client()?;
    let homes = [lived_in(model, &http, USUAL_BYTES)?, lived_in(model, &http, 100)?, Roost::new(model)?];
    let mounts = fs::read_dir(homes[0].dir.path().join("home/store/logs/sessions"))?.flatten();
    let logs = mounts.flat_map(|mount| fs::read_dir(mount.path())).flatten().flatten();
    if logs.flat_map(|log| log.metadata()).map(|log| log.len()).sum::<u64>() < 1_000_000_000 {
        return Err("the history is under a gigabyte".into());
    }
    let [full, short, empty] = interleaved(31, homes.each_ref(), |home| milliseconds(|| Server::start(*home, &http)))?;
    let row = |measure, own, floor, name| Row::new(measure, own).floor(floor, name).target(Target::Times(1.5));
    Ok([
        row("start-up with 1 GB of history, ms", full, empty, "no history"),
        row("the same, beside as many short sessions, ms", full, short, "1 MB of messages"),
        row("memory with 1 GB of history, MB", at_rest(&homes[0], &http)?, at_rest(&homes[2], &http)?, "no history"),
    ])
}

pub fn compare(model: &MockModel) -> Result<Vec<Row>> {
    let (usual, large) = (figures(model, USUAL_BYTES)?, figures(model, 10 * USUAL_BYTES)?);
    let row =
        |(measure, (own, other))| Row::new(measure, own).floor(other, "a tenth of it").target(Target::Times(10.0));
    Ok(MEASURES.into_iter().zip(large.into_iter().zip(usual)).map(row).chain(history(model)?).collect())
}
