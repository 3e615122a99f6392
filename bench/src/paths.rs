//! Turns, rows and reloads, each beside the least that its job can cost.

use roost_mocks::MockModel;
use serde_json::json;

use crate::{
    Result, floors,
    measure::{check, interleaved_times, median_time, output, read_until},
    roost::Roost,
    row::{Row, Target},
    subject::{Server, Subject, client},
};

const ROWS: usize = 5000;
const LONG_SESSION_TURNS: usize = 1000;

pub fn compare(model: &MockModel) -> Result<Vec<Row>> {
    let (http, roost) = (client()?, &Roost::new(model)?);
    let _server = Server::start(roost, &http)?;
    let (mut early, mut late) = (None, None);
    (0..LONG_SESSION_TURNS).try_for_each(|_| roost.turn(&http, &mut late))?;
    let exchange = r#"{"role":"user","content":"ping"},{"role":"assistant","content":"pong"},"#;
    let history = exchange.repeat(LONG_SESSION_TURNS + 50);
    let [early, late, command, flush, hop, long_hop, process] = interleaved_times(
        101,
        [
            &mut || roost.turn(&http, &mut early),
            &mut || roost.turn(&http, &mut late),
            &mut || check(&output(&mut roost.one_shot())?, "pong"),
            &mut floors::flush(roost)?,
            &mut || floors::hop(&http, model, "{}"),
            &mut || floors::hop(&http, model, &history),
            &mut || floors::process(roost),
        ],
    )?;
    let mut rows = vec![
        Row::new("a turn over HTTP, ms", early).floor(2.0 * flush, "2 flushes").target(Target::Plus(0.5)),
        Row::new("a turn after 1,000 others, ms", late)
            .floor(early + long_hop - hop, "an early one and the bytes")
            .target(Target::Times(1.1)),
        Row::new("`roost chat`, ms", command).floor(process + 2.0 * flush + hop, "process, 2 flushes, hop"),
    ];

    let mut slugs = 0..;
    let write = &mut || {
        let slug = format!("note-{}", slugs.next().unwrap_or(0));
        roost.post(&http, "/api/stores/notes", &json!({"slug": slug, "text": "x"})).map(drop)
    };
    let [took, flush, hop] =
        interleaved_times(ROWS, [write, &mut floors::flush(roost)?, &mut || floors::hop(&http, model, "{}")])?;
    check(&roost.get(&http, "/api/stores/notes")?, &format!("\"total\":{ROWS},"))?;
    rows.push(Row::new("writing a row, ms", took).floor(flush + hop, "flush, hop"));
    let filter = r#"/api/stores/notes?filter={"slug":"note-7"}"#;
    let [took, hop] = interleaved_times(
        51,
        [&mut || check(&roost.get(&http, filter)?, r#""total":1,"#), &mut || floors::hop(&http, model, "{}")],
    )?;
    rows.push(Row::new("filtering 5,000 rows with no index, ms", took).floor(hop, "hop"));

    let mut version = 0;
    let took = median_time(21, || {
        version += 1;
        let name = format!("version-{version:02}");
        roost.write("agent/amodal.json", json!({"name": name, "version": "1"}))?;
        read_until(&name, || roost.get(&http, "/api/agent"))
    })?;
    rows.push(Row::under("a saved file to its version serving, ms", took, 100.0));
    Ok(rows)
}
