//! Helpers for callers that are in no rayon pool, or in one smaller than their limit.
//!
//! Rayon allocates for each job that it is sent, whereas waking one of these threads allocates
//! nothing. All callers share them. There are as many as the largest job has asked for and the
//! system has granted, and they sleep when there is no work.

use std::collections::VecDeque;
use std::sync::{Arc, Barrier, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::crew::{Seat, locked};
use crate::scratch::{Demand, Pool};

/// How long after a refusal the system is asked for a thread again. Asking takes as long as a kernel.
const RETRY: Duration = Duration::from_secs(1);

static RESERVE: Mutex<Reserve> = Mutex::new(Reserve {
    vacant: VecDeque::new(),
    threads: Vec::new(),
    provided: Demand::NONE,
    refused: None,
});
static VACANCY: Condvar = Condvar::new();

struct Reserve {
    vacant: VecDeque<Arc<Seat>>,
    /// The scratch memory of each.
    threads: Vec<Arc<Mutex<Pool>>>,
    /// What a new thread starts with.
    provided: Demand,
    refused: Option<Instant>,
}

/// Asks for a thread to take `seat`, on a job that has room for `helpers`. If the system grants
/// none at all, the seat comes back, and the caller works alone.
pub(super) fn hire(seat: Arc<Seat>, helpers: usize) -> Result<(), Arc<Seat>> {
    let mut reserve = locked(&RESERVE);
    if reserve.threads.len() < helpers {
        reserve.grow(helpers);
    }
    if reserve.threads.is_empty() {
        return Err(seat);
    }
    reserve.vacant.push_back(seat);
    drop(reserve);
    VACANCY.notify_one();
    Ok(())
}

/// Gives each idle thread this much scratch, so that one which missed a first run allocates nothing
/// in later ones.
pub(super) fn provide(demand: Demand) {
    let mut reserve = locked(&RESERVE);
    reserve.provided = reserve.provided.max(demand);
    let idle = reserve
        .threads
        .iter()
        .flat_map(|scratch| scratch.try_lock());
    idle.for_each(|mut scratch| scratch.provide(demand));
}

impl Reserve {
    fn grow(&mut self, threads: usize) {
        if self.refused.is_some_and(|then| then.elapsed() < RETRY) {
            return;
        }
        self.vacant.reserve(threads);
        while self.threads.len() < threads {
            let scratch = Arc::<Mutex<Pool>>::default();
            if start_thread(Arc::clone(&scratch)).is_err() {
                self.refused = Some(Instant::now());
                return;
            }
            locked(&scratch).provide(self.provided);
            self.threads.push(scratch);
        }
    }
}

/// Waits until the thread runs, so that whatever it allocates to start falls within this run.
fn start_thread(scratch: Arc<Mutex<Pool>>) -> std::io::Result<()> {
    let started = Arc::new(Barrier::new(2));
    let signal = Arc::clone(&started);
    let thread = std::thread::Builder::new().name("eingraph".into());
    thread.spawn(move || {
        signal.wait();
        loop {
            next_vacancy().help(Some(&scratch));
        }
    })?;
    started.wait();
    Ok(())
}

fn next_vacancy() -> Arc<Seat> {
    let mut reserve = locked(&RESERVE);
    loop {
        match reserve.vacant.pop_front() {
            Some(seat) => return seat,
            None => {
                reserve = VACANCY
                    .wait(reserve)
                    .unwrap_or_else(PoisonError::into_inner)
            }
        }
    }
}
