//! A reentrant lock, for work that may call back into the library, with a wait that can be given up.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

/// How often a thread that may give up looks whether it should.
const POLL: Duration = Duration::from_millis(1);

/// It guards no data, so a panic leaves none broken.
#[derive(Debug, Default)]
pub(crate) struct ReentrantLock(AssertUnwindSafe<ReentrantMutex<()>>);

pub(crate) struct Guard<'a> {
    is_outermost: bool,
    _held: ReentrantMutexGuard<'a, ()>,
}

impl ReentrantLock {
    pub(crate) fn lock(&self) -> Guard<'_> {
        Guard {
            is_outermost: !self.0.is_owned_by_current_thread(),
            _held: self.0.lock(),
        }
    }

    /// Waits for the lock, unless `give_up` turns true first.
    pub(crate) fn lock_unless(&self, give_up: Option<&dyn Fn() -> bool>) -> Option<Guard<'_>> {
        let Some(give_up) = give_up else {
            return Some(self.lock());
        };
        let is_outermost = !self.0.is_owned_by_current_thread();
        let mut held = self.0.try_lock();
        while held.is_none() && !give_up() {
            held = self.0.try_lock_for(POLL);
        }
        held.map(|_held| Guard {
            is_outermost,
            _held,
        })
    }
}

impl Guard<'_> {
    /// Whether the thread did not hold the lock already.
    pub(crate) fn is_outermost(&self) -> bool {
        self.is_outermost
    }
}
