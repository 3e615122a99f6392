//! Keeping a connection's task on its thread.
//!
//! hyper hands a request's body to its handler through a channel with both ends in one task, which so wakes itself.
//! Tokio takes that for a yield, and wakes a second thread to share the work. That costs more than the request does.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures_util::task::AtomicWaker;

/// After this many, other tasks get their turn.
const POLLS_ON_END: usize = 4;
const RESTING: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct Alarm {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, SeqCst) == RESTING {
            self.task.wake();
        }
    }
}

/// Polls `work` again at once if it was woken while it ran.
pub(super) async fn staying<T>(work: impl Future<Output = T>) -> T {
    let (mut work, alarm) = (pin!(work), Arc::new(Alarm::default()));
    let waker = Waker::from(alarm.clone());
    poll_fn(|task| {
        alarm.task.register(task.waker());
        for _ in 0..POLLS_ON_END {
            alarm.state.store(POLLING, SeqCst);
            let polled = work.as_mut().poll(&mut Context::from_waker(&waker));
            if polled.is_ready() || alarm.state.compare_exchange(POLLING, RESTING, SeqCst, SeqCst).is_ok() {
                return polled;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}
