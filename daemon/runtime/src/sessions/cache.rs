//! The sessions in memory: those in use, and the last few that were.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Weak},
};

use super::Session;

const KEPT_SESSIONS: usize = 64;
/// The logs of the kept sessions may be this large together; their encodings take up to as much again. The latest one is
/// kept whatever its size.
const KEPT_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub(super) struct Cache {
    /// A session has one writer because it is in memory once.
    by_id: HashMap<String, Weak<Session>>,
    kept: VecDeque<Arc<Session>>,
}

impl Cache {
    pub fn get(&self, id: &str) -> Option<Arc<Session>> {
        self.by_id.get(id)?.upgrade()
    }

    pub fn get_or(&mut self, id: &str, make: impl FnOnce() -> Session) -> Arc<Session> {
        if let Some(session) = self.get(id) {
            return session;
        }
        if self.by_id.len() == self.by_id.capacity() {
            self.by_id.retain(|_, session| session.strong_count() > 0);
        }
        let session = Arc::new(make());
        self.by_id.insert(id.to_owned(), Arc::downgrade(&session));
        session
    }

    /// Holds on to a session that is likely to be used again.
    pub fn keep(&mut self, session: &Arc<Session>) {
        self.kept.retain(|kept| !Arc::ptr_eq(kept, session));
        let mut bytes = 0;
        let fitting = self.kept.iter().take(KEPT_SESSIONS - 1).take_while(|kept| {
            bytes += kept.view(|view| view.bytes);
            bytes <= KEPT_BYTES
        });
        self.kept.truncate(fitting.count());
        self.kept.push_front(session.clone());
    }
}
