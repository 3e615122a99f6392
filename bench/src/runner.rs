//! OpenCode behind `roost run`, beside others of the same version that are asked directly.

use std::{io::Read, path::Path, sync::Arc, thread, time::Duration};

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
const TURNS: usize = 31;
const IDLE: Duration = Duration::from_secs(60);

pub fn compare(installed: &Path, model: &MockModel) -> Result<Vec<Row>> {
    let (mut rows, mut idle) = (Vec::new(), 0.0);
    for (version, measure) in [(Version::One, "a turn of OpenCode v1, ms"), (Version::Two, "a turn of OpenCode v2, ms")]
    {
        let mut times = [const { Vec::new() }; 2];
        for number in 1..=PAIRS {
            let [one, other] = [OpenCode::new(installed, version, model)?, OpenCode::new(installed, version, model)?];
            let _servers = [Server::start(&one, &client()?)?, Server::start(&other, &client()?)?];
            take_turns(model, &one, &other, &mut times)?;
            let runner = take_turns(model, &other, &one, &mut times)?;
            let (daemon, _) = &runner;
            if matches!(version, Version::Two) && number == PAIRS {
                let before = daemon.processor_time()?;
                thread::sleep(IDLE);
                idle = daemon.processor_time()?.saturating_sub(before).div_duration_f64(IDLE) * 100.0;
            }
        }
        let [own, heard] = times.map(|times| quantile(times, 0.5));
        rows.push(Row::new(measure, own).floor(heard, "sent directly").target(Target::Times(1.05)));
    }
    rows.push(Row::under("at rest with a runner, % of a core", idle, 0.1));
    Ok(rows)
}

/// Adds the times through roost, and directly with a reader of the events, as any interface has.
fn take_turns(
    model: &MockModel,
    behind: &OpenCode,
    heard: &OpenCode,
    times: &mut [Vec<f64>; 2],
) -> Result<(Server, Roost)> {
    let (client, mut roost, listening) = (client()?, Roost::new(model)?, Arc::new(()));
    let (daemon, mut events) = (Server::start(&roost, &client)?, heard.events(&client)?);
    let is_wanted = Arc::downgrade(&listening);
    thread::spawn(
        move || while is_wanted.strong_count() > 0 && events.read(&mut [0; 8192]).is_ok_and(|read| read > 0) {},
    );
    let mount: Value = serde_json::from_str(&output(behind.attach(&mut roost.command("run -d --json")))?)?;
    roost.url = mount["url"].as_str().ok_or("the runner has no URL")?.into();

    let mut sessions = [const { None }; 2];
    for turn in 0..WARM_UP + TURNS {
        for ((subject, session), times) in [&roost as &dyn Subject, heard].iter().zip(&mut sessions).zip(&mut *times) {
            let took = milliseconds(|| subject.turn(&client, session))?;
            times.extend((turn >= WARM_UP).then_some(took));
            subject.verify(&client, session.as_deref().unwrap_or_default())?;
            // Each server works on after its answer, which would be charged to the next.
            thread::sleep(Duration::from_millis(100));
        }
    }
    Ok((daemon, roost))
}
