//! OpenCode behind `roost run`, beside others of the same version that are asked directly.

use std::{
    io::Read,
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use roost_mocks::MockModel;
use serde_json::Value;

use crate::{
    Result,
    measure::{milliseconds, output, quantile},
    opencode::{OpenCode, Version},
    roost::Roost,
    row::{Row, Target},
    subject::{Server, Subject, client},
};

/// Two servers of one version can differ by a tenth. So each of a pair has both parts, and several pairs are pooled.
const PAIRS: usize = 3;
const WARM_UP: usize = 10;
const SESSIONS: usize = 3;
const TURNS: usize = 30;
/// Each server works on after its answer, which must not be charged to the next turn. At this pace, roost's upkeep a
/// quarter of a second after a turn's start falls between two turns.
const PACE: Duration = Duration::from_millis(150);
const IDLE: Duration = Duration::from_secs(60);

pub fn compare(installed: &Path, model: &MockModel) -> Result<Vec<Row>> {
    let (mut rows, mut idle) = (Vec::new(), 0.0);
    for (version, measure) in [(Version::One, "a turn of OpenCode v1, ms"), (Version::Two, "a turn of OpenCode v2, ms")]
    {
        let mut parts = Vec::new();
        for number in 1..=PAIRS {
            let [one, other] = [OpenCode::new(installed, version, model)?, OpenCode::new(installed, version, model)?];
            let _servers = [Server::start(&one, &client()?)?, Server::start(&other, &client()?)?];
            take_turns(model, &one, &other, &mut parts)?;
            let runner = take_turns(model, &other, &one, &mut parts)?;
            let (daemon, _) = &runner;
            if matches!(version, Version::Two) && number == PAIRS {
                let before = daemon.processor_time()?;
                thread::sleep(IDLE);
                idle = daemon.processor_time()?.saturating_sub(before).div_duration_f64(IDLE) * 100.0;
            }
        }
        let heard = quantile(parts.iter().flatten().map(|[_, heard]| *heard).collect(), 0.5);
        rows.push(Row::new(measure, heard * ratio(&parts)).floor(heard, "sent directly").target(Target::Times(1.05)));
    }
    rows.push(Row::under("at rest with a runner, % of a core", idle, 0.1));
    Ok(rows)
}

/// A turn's time through roost, and that of the direct one right after it.
type Times = [f64; 2];

/// Turns vary by a fifth with the machine's mood and the session's length, so each is set against its neighbour. In the
/// geometric mean of the parts' medians, what one server has over the other cancels.
fn ratio(parts: &[Vec<Times>]) -> f64 {
    let of_part = |part: &Vec<Times>| quantile(part.iter().map(|[own, heard]| own / heard).collect(), 0.5);
    let ratios: Vec<_> = parts.iter().map(of_part).collect();
    eprintln!("through roost, by part: {ratios:.3?}");
    ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64)
}

/// Adds the times through roost, and directly with a reader of the events, as any interface has.
fn take_turns(
    model: &MockModel,
    behind: &OpenCode,
    heard: &OpenCode,
    parts: &mut Vec<Vec<Times>>,
) -> Result<(Server, Roost)> {
    let (client, mut roost, listening) = (client()?, Roost::new(model)?, Arc::new(()));
    let (daemon, mut events) = (Server::start(&roost, &client)?, heard.events(&client)?);
    let is_wanted = Arc::downgrade(&listening);
    thread::spawn(
        move || while is_wanted.strong_count() > 0 && events.read(&mut [0; 8192]).is_ok_and(|read| read > 0) {},
    );
    let mount: Value = serde_json::from_str(&output(behind.attach(&mut roost.command("run -d --json")))?)?;
    roost.url = mount["url"].as_str().ok_or("the runner has no URL")?.into();

    let time = |subject: &dyn Subject, session: &mut Option<String>| {
        let next = Instant::now() + PACE;
        let took = milliseconds(|| subject.turn(&client, session))?;
        subject.verify(&client, session.as_deref().unwrap_or_default())?;
        thread::sleep(next.saturating_duration_since(Instant::now()).max(PACE / 3));
        Result::Ok(took)
    };
    let converse = |turns: usize| {
        let (mut own, mut direct) = (None, None);
        (0..turns).map(|_| Ok([time(&roost, &mut own)?, time(heard, &mut direct)?])).collect::<Result<Vec<_>>>()
    };
    converse(WARM_UP)?;
    let sessions: Vec<_> = (0..SESSIONS).map(|_| converse(TURNS)).collect::<Result<_>>()?;
    parts.push(sessions.concat());
    Ok((daemon, roost))
}
