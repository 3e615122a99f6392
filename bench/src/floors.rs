//! roost's other paths, each beside the least that its job can cost, on a home that holds thousands of sessions.

use std::{
    fs::{self, File},
    io::Write,
    process::Command,
};

use comfy_table::Table;
use roost_mocks::MockModel;
use serde_json::json;

use crate::{
    Result,
    measure::{check, median_time, number, output, table},
    roost::Roost,
    subject::{Server, Subject, client},
};

const ROWS: usize = 5000;
const LONG_SESSION_TURNS: usize = 1000;

pub fn compare(model: &MockModel, roost: &Roost) -> Result<Table> {
    let http = client()?;
    let _server = Server::start(roost, &http)?;
    let mut file = File::create(roost.dir.path().join("flushed"))?;
    let flush = median_time(201, || Ok(file.write_all(&[0; 200]).and_then(|()| file.sync_data())?))?;
    let call =
        |body: &str| Result::Ok(http.post(model.url() + "/chat/completions").body(body.to_owned()).send()?.text()?);
    let hop = median_time(201, || call("{}"))?;
    let process = median_time(101, || output(&mut Command::new("/bin/true")))?;

    let mut rows = Vec::new();
    let mut row = |name: &str, took: f64, floor: f64, of: &str| {
        rows.push([name.into(), number(took), number(floor), of.into(), format!("{}x", number(took / floor))]);
    };
    let mut session = None;
    let took = median_time(101, || roost.turn(&http, &mut session))?;
    row("HTTP: turn", took, 2.0 * (flush + hop), "2 flushes, 2 hops");
    (101..LONG_SESSION_TURNS).try_for_each(|_| roost.turn(&http, &mut session))?;
    let took = median_time(101, || roost.turn(&http, &mut session))?;
    row("HTTP: turn after 1,000 others", took, 2.0 * (flush + hop), "2 flushes, 2 hops");

    let mut slugs = 0..;
    let took = median_time(ROWS, || {
        roost.post(&http, "/api/stores/notes", &json!({"slug": format!("{:?}", slugs.next()), "text": "x"}))
    })?;
    row("HTTP: write a row", took, flush + hop, "flush, hop");
    for (name, path, wanted) in [
        ("HTTP: 20 rows of 5,000", "/api/stores/notes", "\"total\":5000"),
        ("HTTP: filter 5,000 rows", "/api/stores/notes?filter={\"slug\":\"Some(7)\"}", "\"total\":1,"),
        ("HTTP: 30 latest sessions", "/sessions/history?limit=30", "ping"),
    ] {
        row(name, median_time(51, || check(&roost.get(&http, path)?, wanted))?, hop, "hop");
    }

    let show = format!("sessions show {}", session.unwrap_or_default());
    for (name, words, wanted) in [
        ("roost ps", "ps", "running"),
        ("roost sessions list", "sessions list", "ping"),
        ("roost sessions show, 2,200 messages", &show, "pong"),
        ("roost stores query", "stores query notes", "Some(4999)"),
        ("roost check", "check agent", "0 errors"),
    ] {
        row(name, median_time(51, || check(&output(&mut roost.command(words))?, wanted))?, process, "empty process");
    }
    let took = median_time(51, || check(&output(&mut roost.one_shot())?, "pong"))?;
    row("roost chat", took, process + 2.0 * flush + hop, "process, 2 flushes, hop");

    let mut versions = 0..;
    let took = median_time(21, || {
        let name = format!("version-{:?}", versions.next());
        fs::write(roost.dir.path().join("agent/amodal.json"), json!({"name": name, "version": "1"}).to_string())?;
        while !roost.get(&http, "/api/agent")?.contains(&name) {}
        Ok(())
    })?;
    row("file saved to new version serving", took, 100.0, "the target");
    Ok(table(["Path", "ms", "Floor, ms", "The floor is", "Over the floor"], rows))
}
