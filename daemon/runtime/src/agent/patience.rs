//! Deadlines that do not count the time spent waiting for a person.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

/// Shared by a call and all that it calls.
pub(crate) struct Patience(watch::Sender<Clock>);

struct Clock {
    waiting: usize,
    /// The time that had run when it last stopped or started.
    spent: Duration,
    since: Instant,
}

impl Clock {
    fn read(&self) -> Duration {
        self.spent + if self.waiting == 0 { self.since.elapsed() } else { Duration::ZERO }
    }

    fn count(&mut self, change: isize) {
        *self = Self { spent: self.read(), since: Instant::now(), waiting: self.waiting.saturating_add_signed(change) };
    }
}

pub(super) struct Standstill<'a>(&'a Patience);

impl Drop for Standstill<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|clock| clock.count(-1));
    }
}

impl Patience {
    pub fn new() -> Self {
        Self(watch::Sender::new(Clock { waiting: 0, spent: Duration::ZERO, since: Instant::now() }))
    }

    pub(super) fn stand_still(&self) -> Standstill<'_> {
        self.0.send_modify(|clock| clock.count(1));
        Standstill(self)
    }

    /// Resolves once the clock has run for `limit`.
    pub(super) async fn runs_out(&self, limit: Duration) {
        let mut clock = self.0.subscribe();
        let end = clock.borrow().read() + limit;
        loop {
            let left = {
                let clock = clock.borrow_and_update();
                if clock.waiting == 0 { end.saturating_sub(clock.read()) } else { Duration::MAX }
            };
            if tokio::time::timeout(left, clock.changed()).await.is_err() {
                return;
            }
        }
    }
}
