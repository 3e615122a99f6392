//! Limits on rates: of guesses at passwords and codes, and of synced turns.

use std::{
    collections::HashMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use roost_gateway::Failure;

use crate::Result;

/// So much in so long.
type Limit = (u32, Duration);

const AN_ADDRESS: Limit = (30, Duration::from_mins(1));
const AN_ACCOUNT_FROM_AN_ADDRESS: Limit = (5, Duration::from_mins(1));
/// Higher, so that one stranger cannot lock a user out.
const AN_ACCOUNT: Limit = (30, Duration::from_mins(1));
/// Only somebody who knows the password gets to try these.
const CODES: Limit = (10, Duration::from_hours(1));
const KIBIBYTES_OF_TURNS: Limit = (2 << 20, Duration::from_hours(24));

/// The count of each key, and when it starts again.
#[derive(Default)]
pub(crate) struct Attempts(Mutex<HashMap<String, (Instant, u32)>>);

/// One IPv6 machine has a whole /64.
fn machine(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("{:x}", address.to_bits() >> 64),
    }
}

impl Attempts {
    fn count(&self, key: String, limit: Limit) -> Result<()> {
        self.add(key, 1, limit).map_err(|wait| Failure::Throttled(format!("too many tries; wait {wait} s")))
    }

    /// Fails with the seconds to wait.
    fn add(&self, key: String, amount: u32, (most, window): Limit) -> std::result::Result<(), u64> {
        let (mut counts, now) = (self.0.lock(), Instant::now());
        if counts.len() == counts.capacity() {
            counts.retain(|_, (until, _)| *until > now);
        }
        let (until, count) = counts.entry(key).or_insert((now, 0));
        if *until <= now {
            (*until, *count) = (now + window, 0);
        }
        *count = count.saturating_add(amount);
        (*count <= most).then_some(()).ok_or((*until - now).as_secs() + 1)
    }

    pub(crate) fn of_turns(&self, sender: &str, bytes: usize) -> Result<()> {
        let refusal = |wait| Failure::Throttled(format!("one sender may sync 2 GiB of turns a day; wait {wait} s"));
        self.add(format!("{sender} turns"), bytes.div_ceil(1 << 10) as u32, KIBIBYTES_OF_TURNS).map_err(refusal)
    }

    pub(super) fn by_address(&self, address: IpAddr) -> Result<()> {
        self.count(machine(address), AN_ADDRESS)
    }

    /// Counted before the try, so that hanging up does not make it free.
    pub(super) fn at_account(&self, email: &str, from: IpAddr) -> Result<()> {
        self.by_address(from)?;
        self.count(format!("{email} {}", machine(from)), AN_ACCOUNT_FROM_AN_ADDRESS)?;
        self.count(email.into(), AN_ACCOUNT)
    }

    pub(super) fn at_code(&self, email: &str) -> Result<()> {
        self.count(format!("{email} code"), CODES)
    }

    pub(super) fn forgive(&self, email: &str) {
        self.0.lock().retain(|key, _| key.split(' ').next() != Some(email));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_sender_has_its_own_allowance_of_turns() {
        let attempts = super::Attempts::default();
        assert_eq!((0..100).take_while(|_| attempts.of_turns("a", 32 << 20).is_ok()).count(), 64);
        assert!(attempts.of_turns("a", 1).is_err() && attempts.of_turns("b", 1).is_ok());
    }
}
