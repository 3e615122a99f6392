//! Timing, and tables.

use std::{process::Command, time::Instant};

use comfy_table::{Table, presets};

use crate::Result;

pub fn milliseconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let began = Instant::now();
    let outcome = work()?;
    let took = began.elapsed().as_secs_f64() * 1000.0;
    drop(outcome);
    Ok(took)
}

pub fn median(runs: usize, mut sample: impl FnMut() -> Result<f64>) -> Result<f64> {
    let mut samples = (0..runs).map(|_| sample()).collect::<Result<Vec<_>>>()?;
    samples.sort_by(f64::total_cmp);
    Ok(samples[runs / 2])
}

pub fn median_time<T>(runs: usize, mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    median(runs, || milliseconds(&mut work))
}

pub fn check(text: &str, wanted: &str) -> Result {
    if text.contains(wanted) { Ok(()) } else { Err(format!("`{wanted}` is not in: {text:.500}").into()) }
}

/// The stdout of a program that succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout)?),
        false => Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}

/// To three figures.
pub fn number(value: f64) -> String {
    format!(
        "{value:.*}",
        if value >= 100.0 {
            0
        } else if value >= 10.0 {
            1
        } else {
            2
        }
    )
}

pub fn table<const N: usize>(headings: [&str; N], rows: Vec<[String; N]>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(headings).add_rows(rows);
    table
}

/// One figure of roost's, beside the one that it is judged against.
pub struct Row {
    pub measure: &'static str,
    pub own: f64,
    pub other: f64,
    pub against: &'static str,
    pub target: &'static str,
}

impl Row {
    pub fn table(rows: impl Iterator<Item = Self>) -> Table {
        let cells = |Self { measure, own, other, against, target }| {
            let ratio = format!("{}x", number(own / other));
            [measure.into(), number(own), number(other), against.into(), ratio, target.into()]
        };
        table(["Measure", "roost", "Other", "The other is", "roost ÷ other", "Target"], rows.map(cells).collect())
    }

    /// Against a limit.
    pub fn under(measure: &'static str, own: f64, limit: f64) -> Self {
        Self { measure, own, other: limit, against: "the limit", target: "under 1x" }
    }
}
