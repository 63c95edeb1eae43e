//! Running a kernel's tasks on the calling thread and the workers of a thread pool.
//!
//! Waking a thread takes as long as a mid-sized kernel. So the caller starts on the tasks at once,
//! and in the end waits only for workers that are in the middle of one, never for a worker to turn
//! up. It runs nothing but its own tasks meanwhile. `dispatch` hands a `job` to the workers, which
//! run on the caller's rayon pool if it is in one, and otherwise on our own `pool`.

#![allow(unsafe_code)]

mod dispatch;
#[forbid(unsafe_code)]
mod job;
#[forbid(unsafe_code)]
mod pool;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

/// The most queues that a job's tasks are cut into. Further threads share them.
const MAX_QUEUES: usize = 16;

/// The highest limit. A mistaken one should not exhaust the system's threads.
const MAX_THREADS: usize = 1024;

/// How many threads a kernel may use.
#[derive(Clone, Debug, Default)]
pub struct Threads {
    /// `None` is the [default](default_count).
    limit: Option<usize>,
    stop: Option<Arc<dyn Stop>>,
}

/// Says when a run is to be given up.
///
/// # Safety
///
/// Once `is_due` has been true, it must be true in every later call, on any thread. That is how a
/// reader learns that an output was left uninitialised.
pub unsafe trait Stop: std::fmt::Debug + Send + Sync {
    /// It is called often, from any thread.
    fn is_due(&self) -> bool;
}

impl Threads {
    /// At most `count` threads, the caller's included.
    pub fn new(count: usize) -> Self {
        Self {
            limit: Some(count.clamp(1, MAX_THREADS)),
            stop: None,
        }
    }

    /// The same threads, on which kernels return early once `stop` is due.
    ///
    /// An output is then only partly written, so check [`stopped`](Self::stopped) before reading it.
    #[must_use]
    pub fn until(&self, stop: Arc<dyn Stop>) -> Self {
        Self {
            stop: Some(stop),
            ..self.clone()
        }
    }

    /// The calling thread alone, under the same stop.
    #[must_use]
    pub fn alone(&self) -> Self {
        Self {
            limit: Some(1),
            stop: self.stop.clone(),
        }
    }

    pub fn can_stop(&self) -> bool {
        self.stop.is_some()
    }

    #[inline]
    pub fn stopped(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.is_due())
    }

    pub fn count(&self) -> usize {
        self.limit.unwrap_or_else(default_count)
    }

    /// Calls `work` once with each number below `tasks`, and returns when all are done.
    ///
    /// The caller works too, so a short job does not wait for a sleeping pool to start it. `work`
    /// may call this again, but must not otherwise wait for the pool. Once the threads have
    /// [`stopped`](Self::stopped), no further task starts.
    pub fn for_each(&self, tasks: usize, work: &(dyn Fn(usize) + Sync)) {
        let going = |_: &usize| !self.stopped();
        if tasks <= 1 || self.count() == 1 {
            return (0..tasks).take_while(going).for_each(work);
        }
        // Each thread starts on a queue of its own, so that from one call to the next it finds
        // the same data in its cache, and then steals from the other queues.
        let threads = self.count().min(tasks);
        let queues = threads.min(MAX_QUEUES);
        let claimed = [const { AtomicUsize::new(0) }; MAX_QUEUES];
        let drain = |worker: usize| {
            for queue in (worker..worker + queues).map(|queue| queue % queues) {
                let range = part_range(tasks, queues, queue);
                let claim = || {
                    range
                        .clone()
                        .nth(claimed[queue].fetch_add(1, Ordering::Relaxed))
                };
                std::iter::from_fn(claim).take_while(going).for_each(work);
            }
        };
        dispatch::run(&drain, threads - 1);
    }
}

/// The size of the caller's rayon pool, or else what rayon would choose. The global pool is not
/// asked, since that would start it: the program could then no longer configure it, and where the
/// system refuses threads it would panic at every later use.
fn default_count() -> usize {
    static OUTSIDE_A_POOL: LazyLock<usize> = LazyLock::new(|| {
        let stated = std::env::var("RAYON_NUM_THREADS").ok();
        let stated = stated.and_then(|count| count.parse().ok());
        let count = stated.or_else(|| std::thread::available_parallelism().ok());
        count.map_or(1, usize::from).min(MAX_THREADS)
    });
    match rayon_core::current_thread_index() {
        Some(_) => rayon_core::current_num_threads(),
        None => *OUTSIDE_A_POOL,
    }
}

/// Part number `part` of `0..len` cut evenly into `parts`.
pub(crate) fn part_range(len: usize, parts: usize, part: usize) -> Range<usize> {
    let start = |part: usize| len / parts * part + part.min(len % parts);
    start(part)..start(part + 1)
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    fn each_task_runs_once_even_when_nested() {
        for threads in [1, 2, 3, 20].map(Threads::new) {
            for tasks in (0..40).cycle().take(400) {
                let runs: Vec<_> = (0..tasks * 3).map(|_| AtomicUsize::new(0)).collect();
                threads.for_each(tasks, &|outer| {
                    threads.for_each(3, &|inner| {
                        runs[outer * 3 + inner].fetch_add(1, Ordering::Relaxed);
                    });
                });
                assert!(runs.iter().all(|runs| runs.load(Ordering::Relaxed) == 1));
            }
        }
    }

    #[test]
    fn a_panic_on_either_side_reaches_the_caller() {
        let (threads, both_started) = (Threads::new(2), std::sync::Barrier::new(2));
        for failing in [0, 1] {
            let work = |task: usize| {
                both_started.wait();
                assert!(task != failing);
            };
            assert!(catch_unwind(AssertUnwindSafe(|| threads.for_each(2, &work))).is_err());
        }
    }

    #[test]
    fn a_caller_in_a_pool_is_helped_by_that_pool() {
        let pool = rayon_core::ThreadPoolBuilder::new().num_threads(3);
        let (pool, all_started) = (pool.build().unwrap(), std::sync::Barrier::new(3));
        pool.install(|| {
            Threads::default().for_each(3, &|_| {
                all_started.wait();
                assert!(pool.current_thread_index().is_some());
            });
        });
    }
}
