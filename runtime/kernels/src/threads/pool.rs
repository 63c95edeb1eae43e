//! Our own thread pool, for callers that are in no rayon pool or in one smaller than their limit.
//!
//! Rayon allocates for each job that it is sent, whereas waking one of these threads allocates
//! nothing. All callers share them. There are as many as the largest job has asked for and the
//! system has granted, and they sleep when there is no work.

use std::collections::VecDeque;
use std::sync::{Arc, Barrier, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::job::{Worker, locked};
use crate::scratch::{Demand, ScratchPool};

/// How long after a refusal the system is asked for a thread again. Asking takes as long as a kernel.
const RETRY: Duration = Duration::from_secs(1);

static POOL: Mutex<ThreadPool> = Mutex::new(ThreadPool {
    queue: VecDeque::new(),
    threads: Vec::new(),
    provided: Demand::NONE,
    refused: None,
});
static QUEUED: Condvar = Condvar::new();

struct ThreadPool {
    queue: VecDeque<Arc<Worker>>,
    /// The scratch memory of each.
    threads: Vec<Arc<Mutex<ScratchPool>>>,
    /// What a new thread starts with.
    provided: Demand,
    refused: Option<Instant>,
}

/// Asks for a thread to run `worker`, on a job that has room for `workers`. If the system grants
/// none at all, the worker comes back, and the caller works alone.
pub(super) fn spawn(worker: Arc<Worker>, workers: usize) -> Result<(), Arc<Worker>> {
    let mut pool = locked(&POOL);
    if pool.threads.len() < workers {
        pool.grow(workers);
    }
    if pool.threads.is_empty() {
        return Err(worker);
    }
    pool.queue.push_back(worker);
    drop(pool);
    QUEUED.notify_one();
    Ok(())
}

/// Gives each idle thread this much scratch, so that one which missed a first run allocates nothing
/// in later ones.
pub(super) fn provide(demand: Demand) {
    let mut pool = locked(&POOL);
    pool.provided = pool.provided.max(demand);
    let idle = pool.threads.iter().flat_map(|scratch| scratch.try_lock());
    idle.for_each(|mut scratch| scratch.provide(demand));
}

impl ThreadPool {
    fn grow(&mut self, threads: usize) {
        if self.refused.is_some_and(|then| then.elapsed() < RETRY) {
            return;
        }
        self.queue.reserve(threads);
        while self.threads.len() < threads {
            let scratch = Arc::<Mutex<ScratchPool>>::default();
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
fn start_thread(scratch: Arc<Mutex<ScratchPool>>) -> std::io::Result<()> {
    let started = Arc::new(Barrier::new(2));
    let signal = Arc::clone(&started);
    let thread = std::thread::Builder::new().name("eingraph".into());
    thread.spawn(move || {
        signal.wait();
        loop {
            next_worker().run(Some(&scratch));
        }
    })?;
    started.wait();
    Ok(())
}

fn next_worker() -> Arc<Worker> {
    let mut pool = locked(&POOL);
    loop {
        match pool.queue.pop_front() {
            Some(worker) => return worker,
            None => pool = QUEUED.wait(pool).unwrap_or_else(PoisonError::into_inner),
        }
    }
}
