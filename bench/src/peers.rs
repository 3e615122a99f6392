//! The same jobs for roost and its peers, one server at a time.

use std::{
    thread,
    time::{Duration, Instant},
};

use comfy_table::Table;
use roost_mocks::MockModel;

use crate::{
    Result,
    measure::{median_time, number, output, table},
    subject::{Server, Subject, client},
};

const SESSIONS: usize = 16;
const TURNS_EACH: usize = 10;

/// With the target, as a multiple of the better peer, and whether more is better.
const MEASURES: [(&str, u32, bool); 6] = [
    ("exec to healthy, ms", 10, false),
    ("warm turn, ms", 10, false),
    ("turns a second, 16 sessions", 20, true),
    ("one-shot command, ms", 20, false),
    ("memory with 1 session, MB", 10, false),
    ("memory with 100 sessions, MB", 10, false),
];

pub fn compare(model: &MockModel, subjects: [&dyn Subject; 3]) -> Result<Table> {
    let [roost, v1, v2] = subjects.map(|subject| measure(model, subject));
    let (roost, v1, v2) = (roost?, v1?, v2?);
    let rows = MEASURES.iter().enumerate().map(|(index, (name, target, more_is_better))| {
        let (own, v1, v2) = (roost[index], v1[index], v2[index]);
        let ratio = if *more_is_better { own / v1.max(v2) } else { v1.min(v2) / own };
        [name.to_string(), number(own), number(v1), number(v2), format!("{}x", number(ratio)), format!("{target}x")]
    });
    Ok(table(["Measure", "roost", "OpenCode v1", "OpenCode v2", "Ahead by", "Target"], rows.collect()))
}

fn measure(model: &MockModel, subject: &dyn Subject) -> Result<[f64; 6]> {
    // The first start sets up its files, and is not counted.
    let http = client()?;
    drop(Server::start(subject, &http)?);
    let start = median_time(7, || Server::start(subject, &http))?;

    let server = Server::start(subject, &http)?;
    subject.turn(&http, &mut None)?;
    let memory_of_one = server.megabytes()?;
    (1..100).try_for_each(|_| subject.turn(&http, &mut None))?;
    let memory_of_hundred = server.megabytes()?;

    let answered = model.answered();
    let mut session = None;
    let turn = median_time(51, || subject.turn(&http, &mut session))?;
    subject.verify(&http, &session.unwrap_or_default())?;
    let one_shot = median_time(11, || output(&mut subject.one_shot()))?;

    let (began, mut turns) = (Instant::now(), 0);
    while began.elapsed() < Duration::from_secs(3) {
        let converse = || {
            let mut session = None;
            (0..TURNS_EACH).try_for_each(|_| subject.turn(&http, &mut session))
        };
        thread::scope(|scope| {
            [(); SESSIONS]
                .map(|()| scope.spawn(converse))
                .into_iter()
                .try_for_each(|done| done.join().expect("no panic"))
        })?;
        turns += SESSIONS * TURNS_EACH;
    }
    let rate = turns as f64 / began.elapsed().as_secs_f64();
    if model.answered() - answered != 51 + 11 + turns {
        return Err(format!("{:?} did not call the model once a turn", subject.server()).into());
    }
    Ok([start, turn, rate, one_shot, memory_of_one, memory_of_hundred])
}
