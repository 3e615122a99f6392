//! The commands of the tool gateway.

pub mod approvals;
pub mod audit;
pub mod auth;
mod call;
mod clients;
mod import;
pub mod integrations;
pub mod keys;
pub mod login;
pub mod mcp;
pub mod owner;
mod policy;
pub mod tools;
mod watch;

use std::time::Duration;

/// Seconds, or a number with a unit.
fn seconds(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))
}

/// A request's id, out of its URL if that is what was given.
fn request_id(given: &str) -> String {
    let path = given.trim().split(['?', '#']).next().unwrap_or_default();
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned()
}

/// `NAME=VALUE`.
fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}
