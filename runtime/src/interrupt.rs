//! How a run's timeout or cancellation reaches the planning that the run waits for.
//!
//! Planning stays on one thread and calls no user's code, so the thread holds the run's stop
//! meanwhile. Passes [`check`] it. A search that finds it [due](is_due) returns the best that it has,
//! and since a stop stays due, the check that ends planning throws that away.

use std::cell::RefCell;

use eingraph_kernels::Threads;

use crate::error::{Error, Result};

thread_local! {
    static STOPPABLE: RefCell<Option<Threads>> = const { RefCell::new(None) };
}

/// Lets whatever stops `threads` interrupt `planning`.
#[inline]
pub(crate) fn during<R>(threads: &Threads, planning: impl FnOnce() -> R) -> R {
    struct Restore(Option<Threads>);

    impl Drop for Restore {
        fn drop(&mut self) {
            STOPPABLE.set(self.0.take());
        }
    }

    let _restore = (threads.can_stop()).then(|| Restore(STOPPABLE.replace(Some(threads.alone()))));
    planning()
}

/// The calling thread alone, under the stop of the planning that it is in.
pub(crate) fn threads() -> Threads {
    let stoppable = STOPPABLE.try_with(|threads| threads.borrow().clone());
    stoppable.ok().flatten().unwrap_or_else(|| Threads::new(1))
}

pub(crate) fn is_due() -> bool {
    let is_due =
        STOPPABLE.try_with(|threads| threads.borrow().as_ref().is_some_and(Threads::stopped));
    is_due.unwrap_or(false)
}

pub(crate) fn check() -> Result<()> {
    match is_due() {
        true => Err(Error::Cancelled),
        false => Ok(()),
    }
}
