//! The same jobs for roost and for both versions of OpenCode, in turn.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use reqwest::blocking::Client;
use roost_mocks::MockModel;

use crate::{
    Result,
    measure::{check, interleaved, median_time, milliseconds, output, together},
    opencode::{OpenCode, Version},
    roost::Roost,
    row::{Row, Target},
    subject::{Server, Subject, client},
};

const SESSIONS: usize = 16;
const TURNS_EACH: usize = 10;
const ROUNDS: usize = 5;
const RUNS: usize = 11;
/// A server works on after its last answer, which would be charged to the next.
const PAUSE: Duration = Duration::from_millis(500);
/// roost opens its index of sessions a moment after the first turn, and its memory is to include that.
const SETTLING: Duration = Duration::from_secs(2);

/// It gives its figure, and how many turns it took.
type Round<'a> = &'a dyn Fn(&dyn Subject) -> Result<(f64, usize)>;

pub fn compare(installed: &Path, model: &MockModel) -> Result<Vec<Row>> {
    let (http, roost) = (client()?, Roost::new(model)?);
    let (v1, v2) = (OpenCode::new(installed, Version::One, model)?, OpenCode::new(installed, Version::Two, model)?);
    let subjects: [&dyn Subject; 3] = [&roost, &v1, &v2];
    // The first start sets up its files, and is not counted.
    let start = |runs| interleaved(runs, subjects, |subject| milliseconds(|| Server::start(*subject, &http)));
    let start = start(1).and(start(7))?;

    let servers = subjects.iter().map(|subject| Server::start(*subject, &http)).collect::<Result<Vec<_>>>()?;
    let memory_after = |sessions| {
        interleaved(1, [0, 1, 2], |at| {
            (0..sessions).try_for_each(|_| subjects[*at].turn(&http, &mut None))?;
            thread::sleep(SETTLING);
            servers[*at].megabytes()
        })
    };
    let of_one = memory_after(1)?;
    let anonymous = interleaved(1, [0, 1, 2], |at| servers[*at].anonymous_megabytes())?;
    let of_hundred = memory_after(99)?;

    let rounds = |round: Round| {
        interleaved(ROUNDS, subjects, |subject| {
            thread::sleep(PAUSE);
            let (before, (figure, turns)) = (model.answered(), round(*subject)?);
            let is_right = model.answered() - before == turns;
            is_right
                .then_some(figure)
                .ok_or_else(|| format!("{:?} did not call the model once a turn", subject.server()).into())
        })
    };
    let turn = rounds(&|subject| {
        let mut session = None;
        let took = median_time(RUNS, || subject.turn(&http, &mut session))?;
        subject.verify(&http, &session.unwrap_or_default()).map(|()| (took, RUNS))
    })?;
    let one_shot = rounds(&|subject| {
        let took = median_time(3, || check(&output(&mut subject.one_shot())?, subject.one_shot_answer()))?;
        Ok((took, 3))
    })?;
    let rate = rounds(&|subject| turns_a_second(subject, &http))?;

    let beside = |row: fn(&'static str, f64) -> Row, measure, [own, v1, v2]: [f64; 3], target| {
        row(measure, own).peer(v1, "OpenCode v1").peer(v2, "OpenCode v2").target(target)
    };
    Ok(vec![
        beside(Row::new, "exec to first answer, ms", start, Target::Ahead(20.0)),
        beside(Row::new, "warm turn, ms", turn, Target::Ahead(20.0)),
        beside(Row::rate, "turns a second, 16 sessions", rate, Target::Ahead(40.0)),
        beside(Row::new, "one-shot command, ms", one_shot, Target::Ahead(20.0)),
        beside(Row::new, "memory with 1 session, MB", of_one, Target::Under(14.0)),
        beside(Row::new, "of that, not pages of files, MB", anonymous, Target::Ahead(10.0)),
        beside(Row::new, "memory with 100 sessions, MB", of_hundred, Target::Under(30.0)),
    ])
}

fn turns_a_second(subject: &dyn Subject, http: &Client) -> Result<(f64, usize)> {
    let (began, mut turns) = (Instant::now(), 0);
    while began.elapsed() < Duration::from_secs(1) {
        together(SESSIONS, || {
            let mut session = None;
            (0..TURNS_EACH).try_for_each(|_| subject.turn(http, &mut session))
        })?;
        turns += SESSIONS * TURNS_EACH;
    }
    Ok((turns as f64 / began.elapsed().as_secs_f64(), turns))
}
