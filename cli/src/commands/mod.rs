//! The commands that are one or two RPCs and their rendering.

pub mod agent;
pub mod aliases;
pub mod automations;
pub mod caps;
pub mod completions;
pub mod connections;
pub mod corpus;
pub mod daemon;
pub mod data;
pub mod dev;
pub mod doctor;
pub mod env;
pub mod eval;
pub mod logs;
pub mod model;
pub mod mounts;
pub mod retention;
pub mod run;
pub mod sessions;
pub mod stores;
pub mod traces;
pub mod usage;

/// Whether a duration such as `1h 30m` has this unit, in this case.
fn has_unit(duration: &str, unit: &str) -> bool {
    duration.split(|c: char| !c.is_alphabetic()).any(|written| written == unit)
}
