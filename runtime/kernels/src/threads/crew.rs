//! Handing a job from a calling thread to its helpers.
//!
//! Each calling thread has a crew: a board to post jobs on, and a seat for each helper. A helper
//! keeps its seat while it lingers for the next job, so a run of kernels wakes it only once.

#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::mem::transmute;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockWriteGuard};
use std::time::{Duration, Instant};

use super::reserve;
use crate::scratch::{self, Demand, Pool};

/// How long a thread polls before it sleeps or leaves: a few times the cost of waking it again.
const PATIENCE: Duration = Duration::from_micros(200);

thread_local! {
    static CREW: Cell<Option<Crew>> = const { Cell::new(None) };
}

/// Does tasks until none are left. The caller has seat 0, and each helper another.
type Drain<'a> = &'a (dyn Fn(usize) + Sync);

/// Runs `drain` on this thread, and on up to `helpers` others if they come before it returns.
pub(super) fn run(drain: Drain<'_>, helpers: usize) {
    // The crew is out of its place while at work, so a task that calls back here gets another.
    let mut crew = CREW.try_with(Cell::take).ok().flatten().unwrap_or_default();
    crew.run(drain, helpers);
    let _ = CREW.try_with(|place| place.set(Some(crew)));
}

#[derive(Default)]
struct Crew {
    board: Arc<Board>,
    seats: Vec<Arc<Seat>>,
    /// The scratch that `reserve` has been asked to give its threads.
    provided: Demand,
}

#[derive(Default)]
struct Board {
    /// Helpers hold this for reading while they work, so taking it back waits for just those.
    job: RwLock<Option<Job>>,
    /// How many jobs have been posted.
    posted: AtomicUsize,
}

struct Job {
    /// Not truly static: it lives until the job is withdrawn.
    drain: Drain<'static>,
    /// The last seat that may join.
    helpers: usize,
    report: Mutex<Report>,
}

/// What came of the threads' shares of a job.
#[derive(Default)]
struct Report {
    demand: Demand,
    panic: Option<Box<dyn Any + Send>>,
}

pub(super) struct Seat {
    number: usize,
    board: Arc<Board>,
    /// Whether a helper is queued for the seat, working in it or lingering.
    hired: AtomicBool,
}

impl Crew {
    fn run(&mut self, drain: Drain<'_>, helpers: usize) {
        for number in self.seats.len() + 1..=helpers {
            self.seats.push(Arc::new(Seat {
                number,
                board: Arc::clone(&self.board),
                hired: AtomicBool::new(false),
            }));
        }
        // SAFETY: helpers reach `drain` only under the lock, and the job is taken out of the lock
        // below, before this function returns or unwinds.
        let erased = unsafe { transmute::<Drain<'_>, Drain<'static>>(drain) };
        *self.board.lock() = Some(Job {
            drain: erased,
            helpers,
            report: Mutex::default(),
        });
        self.board.posted.fetch_add(1, Ordering::SeqCst);
        let mut report = Report::of(&|| {
            self.hire(helpers);
            drain(0);
        });
        if let Some(job) = self.board.lock().take() {
            report.add(std::mem::take(&mut locked(&job.report)));
        }
        if let Some(payload) = report.panic {
            resume_unwind(payload);
        }
        // Next time any thread may get any task.
        scratch::provide(report.demand);
        if self.provided.max(report.demand) != self.provided {
            self.provided = self.provided.max(report.demand);
            reserve::provide(self.provided);
        }
    }

    fn hire(&self, helpers: usize) {
        let in_pool = rayon_core::current_thread_index().is_some();
        for seat in &self.seats[..helpers] {
            if seat.hired.swap(true, Ordering::SeqCst) {
                continue;
            }
            let seat = Arc::clone(seat);
            if in_pool && seat.number < rayon_core::current_num_threads() {
                rayon_core::spawn(move || seat.help(None));
            } else if let Err(seat) = reserve::hire(seat, helpers) {
                return seat.hired.store(false, Ordering::SeqCst);
            }
        }
    }
}

impl Board {
    fn lock(&self) -> RwLockWriteGuard<'_, Option<Job>> {
        spin(|| self.job.try_write().ok())
            .unwrap_or_else(|| self.job.write().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Report {
    fn of(work: &dyn Fn()) -> Self {
        let (outcome, demand) = scratch::measure(|| catch_unwind(AssertUnwindSafe(work)));
        let panic = outcome.err();
        Self { demand, panic }
    }

    fn add(&mut self, other: Self) {
        self.demand = self.demand.max(other.demand);
        self.panic = self.panic.take().or(other.panic);
    }
}

impl Seat {
    /// Works on the posted job, if there is one. A thread of the reserve brings its `scratch`, and
    /// lingers for jobs that follow closely. Those of a pool have other work to go to.
    pub fn help(&self, scratch: Option<&Mutex<Pool>>) {
        let Board { job, posted } = &*self.board;
        loop {
            let seen = posted.load(Ordering::SeqCst);
            // The lock is busy only while a job is withdrawn, or posted but not yet counted.
            if let Ok(job) = job.try_read()
                && let Some(job) = &*job
                && self.number <= job.helpers
            {
                let share = || Report::of(&|| (job.drain)(self.number));
                let report = scratch.map_or_else(share, |scratch| locked(scratch).serve(share));
                locked(&job.report).add(report);
            }
            let news = || (posted.load(Ordering::SeqCst) != seen).then_some(());
            if scratch.is_some() && spin(news).is_some() {
                continue;
            }
            // A caller that has just counted on this helper has posted its job by now.
            self.hired.store(false, Ordering::SeqCst);
            if news().is_none() || self.hired.swap(true, Ordering::SeqCst) {
                return;
            }
        }
    }
}

/// Tasks' panics are caught, so no lock here guards half-changed data.
pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Polls for at most [`PATIENCE`], giving way to any other thread that wants the core.
fn spin<T>(poll: impl Fn() -> Option<T>) -> Option<T> {
    let mut start = None;
    loop {
        for _ in 0..32 {
            if let Some(found) = poll() {
                return Some(found);
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return None;
        }
        std::thread::yield_now();
    }
}
