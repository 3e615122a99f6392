//! Every command and route that reads, on an empty home and on a heavy one; and starting and resting on the heavy one.

mod home;

use std::{fs, thread, time::Duration};

use roost_mocks::MockModel;

use self::home::{EMPTY, HEAVY, Home};
use crate::{
    Result, floors,
    measure::{check, interleaved, interleaved_times, milliseconds, output},
    roost::Roost,
    row::{Row, Target},
    subject::{Server, client},
};

const RUNS: usize = 51;
/// Longer than idle threads and connections are kept. A pool looks every 90 s for those that have been idle that long.
const SETTLING: Duration = Duration::from_secs(200);
const REST: Duration = Duration::from_secs(30);

/// Into a pipe it prints everything, and the target is for a first page. That of a terminal is `--last 20`.
const UNPAGED: &str = "sessions show ID";

/// Each with a part of its answer. `ID` is the longest session.
const COMMANDS: [(&str, &str); 28] = [
    ("ps", "running"),
    ("daemon status", "running"),
    ("logs agent", "answered"),
    ("env list --mount agent --json", "["),
    ("model show --json", "{"),
    ("sessions list --mount agent", "ping"),
    (UNPAGED, "pong"),
    ("sessions show ID --last 20", "pong"),
    ("sessions search ping --mount agent", "ping"),
    ("traces --mount agent", "ping"),
    ("traces show --mount agent", "openai/m"),
    ("usage", "Total"),
    ("usage --by session", "ping"),
    ("caps --json", "["),
    ("retention", "audit"),
    ("stores list --mount agent", "notes"),
    ("stores query notes --mount agent", "first"),
    ("stores get notes first --mount agent", "first"),
    ("automations list --mount agent --json", "["),
    ("integrations list", "up-0"),
    ("tools list --integration up-0", "list_record_1"),
    ("tools search archive record", "archive_record_"),
    ("tools describe --integration up-0 --tool list_record_1", "limit"),
    ("tools rules", "allow"),
    ("approvals list --json", "["),
    ("keys list", "bench"),
    ("audit", "list_record_0"),
    ("owner status --json", "true"),
];

/// Those that begin with `:` are the console's.
const ROUTES: [(&str, &str); 15] = [
    ("/", "<html"),
    ("/api/agent", "agent"),
    ("/sessions/history?limit=30", "ping"),
    ("/sessions/history/ID", "pong"),
    ("/api/stores", "notes"),
    ("/api/stores/notes", "first"),
    ("/metrics", "roost_"),
    (":/", "agent"),
    (":/traces", "ping"),
    (":/usage", "agent"),
    (":/metrics", "roost_"),
    (":/api/installed", "up-0"),
    (":/api/integrations", "github"),
    (":/api/tools/up-0", "list_record_1"),
    (":/api/tools", "list_record_1"),
];

fn reads(roost: &Roost, model: &MockModel, home: &Home, which: &str) -> Result<Vec<Row>> {
    let (http, console) = (client()?, roost.console()?);
    let command = |(words, wanted): (&str, &str)| {
        let mut command = roost.command(&words.replace("ID", &home.session));
        let read = &mut || check(&output(&mut command)?, wanted);
        let [own, empty] = interleaved_times(RUNS, [read, &mut || floors::process(roost)])?;
        let row = Row::new(format!("{which}: `{}`, ms", words.split(" --mount").next().unwrap_or_default()), own);
        let row = row.floor(empty * floors::MINIMAL_CLIENT, "a minimal client");
        Ok(if words == UNPAGED { row } else { row.target(Target::Plus(1.0)) })
    };
    let route = |(path, wanted): (&str, &str)| {
        let url = path.strip_prefix(':').map_or(format!("{}{path}", roost.url), |path| format!("{console}{path}"));
        let request = || {
            let request = http.get(url.replace("ID", &home.session));
            if path.starts_with(":/api") { request.header("x-api-key", &home.key) } else { request }
        };
        let read = &mut || check(&request().send()?.error_for_status()?.text()?, wanted);
        let [own, hop] = interleaved_times(RUNS, [read, &mut || floors::hop(&http, model, "{}")])?;
        Ok(Row::new(format!("{which}: `GET {}`, ms", path.replace(':', "CONSOLE")), own).floor(hop, "hop"))
    };
    let commands = COMMANDS.into_iter().map(command).collect::<Result<_>>()?;
    Ok([commands, ROUTES.into_iter().map(route).collect::<Result<_>>()?].into_iter().flat_map(telling).collect())
}

/// The median and the slowest three. All are shown on stderr.
fn telling(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by(|one, other| one.own.total_cmp(&other.own));
    let parts = [("Every read", rows)];
    eprintln!("{}", crate::row::table(&parts));
    let [(_, rows)] = parts;
    let count = rows.len();
    rows.into_iter().zip(0..).filter(|(_, rank)| *rank == count / 2 || rank + 3 >= count).map(|(row, _)| row).collect()
}

fn opening_of_sled(roost: &Roost) -> Result<f64> {
    let store = roost.dir.path().join("home/store");
    let records = store.join(fs::read_to_string(store.join("CURRENT")).unwrap_or("records".into()).trim());
    let open = |name| sled::Config::new().path(records.join(name)).cache_capacity(8 << 20).open();
    milliseconds(|| Ok((open("state")?, open("history")?)))
}

pub fn compare(model: &MockModel) -> Result<Vec<Row>> {
    let (http, empty, roost) = (client()?, Roost::new(model)?, Roost::new(model)?);
    let server = Server::start(&empty, &http)?;
    let mut rows = reads(&empty, model, &home::fill(&empty, model, &EMPTY)?, "empty")?;
    drop(server);

    let server = Server::start(&roost, &http)?;
    let home = home::fill(&roost, model, &HEAVY)?;
    rows.extend(reads(&roost, model, &home, "heavy")?);
    thread::sleep(SETTLING);
    let before = server.sleeps()?;
    thread::sleep(REST);
    let wakes = server.sleeps()?.saturating_sub(before);
    rows.push(Row::under("heavy: wake-ups in 30 s of rest, besides sled's", wakes as f64, 0.0));
    drop(server);

    let listing = || {
        let server = Server::start(&roost, &http)?;
        check(&roost.get(&http, "/sessions/history?limit=30")?, "ping").map(|()| server)
    };
    let ways: [&dyn Fn() -> Result<f64>; 3] =
        [&|| milliseconds(|| Server::start(&roost, &http)), &|| milliseconds(listing), &|| opening_of_sled(&roost)];
    let [answer, list, sled] = interleaved(5, ways, |time| time())?;
    let row = |measure, own| Row::new(measure, own).floor(sled, "opening sled");
    rows.extend([
        row("heavy: exec to first answer, ms", answer).target(Target::Plus(10.0)),
        row("heavy: exec to a list of sessions, ms", list),
    ]);
    Ok(rows)
}
