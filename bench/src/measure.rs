//! Timing, and checking what was timed.

use std::{
    process::Command,
    thread,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;

use crate::Result;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn milliseconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let began = Instant::now();
    let outcome = work()?;
    let took = began.elapsed().as_secs_f64() * 1000.0;
    drop(outcome);
    Ok(took)
}

/// The sample below which that share of them lies.
pub fn quantile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() as f64 * share) as usize]
}

/// The median of each subject's samples, which are taken in turn so that all meet the machine in the same moods.
pub fn interleaved<S, const N: usize>(
    runs: usize,
    mut subjects: [S; N],
    mut sample: impl FnMut(&mut S) -> Result<f64>,
) -> Result<[f64; N]> {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..runs {
        for (subject, samples) in subjects.iter_mut().zip(&mut samples) {
            samples.push(sample(subject)?);
        }
    }
    Ok(samples.map(|samples| quantile(samples, 0.5)))
}

pub type Work<'a> = &'a mut dyn FnMut() -> Result;

/// In five rounds, within which each work runs on end so that it is warm.
pub fn interleaved_times<const N: usize>(runs: usize, works: [Work; N]) -> Result<[f64; N]> {
    interleaved(5, works, |work| median_time(runs.div_ceil(5), work))
}

pub fn median(runs: usize, mut sample: impl FnMut() -> Result<f64>) -> Result<f64> {
    Ok(interleaved(runs, [()], |()| sample())?[0])
}

/// Runs the work on that many threads at once.
pub fn together(threads: usize, work: impl Fn() -> Result + Sync) -> Result {
    thread::scope(|scope| {
        let all: Vec<_> = (0..threads).map(|_| scope.spawn(&work)).collect();
        all.into_iter().try_for_each(|one| one.join().map_err(|_| "a client panicked")?)
    })
}

/// Every client calls again and again, all on one thread, until the round is over.
pub async fn calls_a_second<C>(
    round: Duration,
    clients: &mut [C],
    call: impl AsyncFn(&mut C) -> Result,
) -> Result<f64> {
    let (began, call) = (Instant::now(), &call);
    let all = clients.iter_mut().map(|client| async move {
        let mut calls = 0_u32;
        while began.elapsed() < round {
            call(&mut *client).await?;
            calls += 1;
        }
        Result::Ok(calls)
    });
    let calls: u32 = try_join_all(all).await?.into_iter().sum();
    Ok(f64::from(calls) / began.elapsed().as_secs_f64())
}

pub fn median_time<T>(runs: usize, mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    median(runs, || milliseconds(&mut work))
}

pub fn check(text: &str, wanted: &str) -> Result {
    if text.contains(wanted) { Ok(()) } else { Err(format!("`{wanted}` is not in: {text:.500}").into()) }
}

/// For an answer that repeats a long text. To compare all of it would add to the time.
pub fn check_echo(answer: &str, sent: &str) -> Result {
    if answer.len() < sent.len() {
        return Err(format!("{} bytes were sent, and {} came back: {answer:.500}", sent.len(), answer.len()).into());
    }
    check(answer, &format!("{sent:.20}"))
}

/// Reads without a pause, until the text holds `wanted`.
pub fn read_until(wanted: &str, mut read: impl FnMut() -> Result<String>) -> Result {
    let began = Instant::now();
    loop {
        let text = read()?;
        if text.contains(wanted) || began.elapsed() > PATIENCE {
            return check(&text, wanted);
        }
    }
}

/// The stdout of a program that succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout)?),
        false => Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}
