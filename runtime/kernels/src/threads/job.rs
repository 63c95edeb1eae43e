//! A job that a calling thread has posted, and the workers that join it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockWriteGuard};
use std::time::{Duration, Instant};

use crate::scratch::{self, Demand, ScratchPool};

/// How long a thread polls before it sleeps or leaves: a few times the cost of waking it again.
const SPIN_TIME: Duration = Duration::from_micros(200);

/// Does tasks until none are left. It takes a worker's index, or 0 on the calling thread.
pub(super) type Drain<'a> = &'a (dyn Fn(usize) + Sync);

/// Where one calling thread posts its jobs.
#[derive(Default)]
pub(super) struct JobSlot {
    /// Workers hold this for reading while they work, so taking it back waits for just those.
    job: RwLock<Option<Job>>,
    /// How many jobs have been posted.
    posted: AtomicUsize,
}

struct Job {
    /// Not truly static: it lives until the job is withdrawn.
    drain: Drain<'static>,
    /// The highest index of a worker that may join.
    workers: usize,
    report: Mutex<Report>,
}

/// What came of the threads' parts of a job.
#[derive(Default)]
pub(super) struct Report {
    pub demand: Demand,
    pub panic: Option<Box<dyn Any + Send>>,
}

/// A place for one thread in the jobs of a slot. Any thread of a pool may run it.
pub(super) struct Worker {
    pub index: usize,
    slot: Arc<JobSlot>,
    /// Whether it is queued in a pool, working or polling.
    scheduled: AtomicBool,
}

impl JobSlot {
    pub fn post(&self, drain: Drain<'static>, workers: usize) {
        *self.lock() = Some(Job {
            drain,
            workers,
            report: Mutex::default(),
        });
        self.posted.fetch_add(1, Ordering::SeqCst);
    }

    /// Waits for the workers that are in the job, and lets no other join it.
    pub fn withdraw(&self) -> Report {
        let job = self.lock().take();
        job.map_or_else(Report::default, |job| {
            std::mem::take(&mut locked(&job.report))
        })
    }

    fn lock(&self) -> RwLockWriteGuard<'_, Option<Job>> {
        spin(|| self.job.try_write().ok())
            .unwrap_or_else(|| self.job.write().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Report {
    pub fn of(work: &dyn Fn()) -> Self {
        let (outcome, demand) = scratch::measure(|| catch_unwind(AssertUnwindSafe(work)));
        let panic = outcome.err();
        Self { demand, panic }
    }

    pub fn add(&mut self, other: Self) {
        self.demand = self.demand.max(other.demand);
        self.panic = self.panic.take().or(other.panic);
    }
}

impl Worker {
    pub fn new(index: usize, slot: Arc<JobSlot>) -> Self {
        Self {
            index,
            slot,
            scheduled: AtomicBool::new(false),
        }
    }

    /// Says whether it was idle, in which case a thread must now [`run`](Self::run) it.
    pub fn mark_scheduled(&self) -> bool {
        !self.scheduled.swap(true, Ordering::SeqCst)
    }

    pub fn mark_idle(&self) {
        self.scheduled.store(false, Ordering::SeqCst);
    }

    /// Works on the posted job, if there is one. A thread of our own pool brings its `scratch`, and
    /// polls for jobs that follow closely. Those of a rayon pool have other work to go to.
    pub fn run(&self, scratch: Option<&Mutex<ScratchPool>>) {
        let JobSlot { job, posted } = &*self.slot;
        loop {
            let seen = posted.load(Ordering::SeqCst);
            // The lock is busy only while a job is withdrawn, or posted but not yet counted.
            if let Ok(job) = job.try_read()
                && let Some(job) = &*job
                && self.index <= job.workers
            {
                let work = || Report::of(&|| (job.drain)(self.index));
                let report = scratch.map_or_else(work, |scratch| locked(scratch).serve(work));
                locked(&job.report).add(report);
            }
            let news = || (posted.load(Ordering::SeqCst) != seen).then_some(());
            if scratch.is_some() && spin(news).is_some() {
                continue;
            }
            // A caller that has just counted on this worker has posted its job by now.
            self.mark_idle();
            if news().is_none() || !self.mark_scheduled() {
                return;
            }
        }
    }
}

/// Tasks' panics are caught, so no lock here guards half-changed data.
pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Polls for at most [`SPIN_TIME`], giving way to any other thread that wants the core.
fn spin<T>(poll: impl Fn() -> Option<T>) -> Option<T> {
    let mut start = None;
    loop {
        for _ in 0..32 {
            if let Some(found) = poll() {
                return Some(found);
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN_TIME {
            return None;
        }
        std::thread::yield_now();
    }
}
