//! How one run is watched and cut short: timeout, cancellation, tracing and progress.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use eingraph_ir::sort_by_key;
use eingraph_kernels::Stop;
use smallvec::SmallVec;

use crate::error::Error;
use crate::exec::context::Observer;
use crate::exec::schedule::Schedule;
use crate::exec::summary::Summary;
use crate::metadata::{RunMetadata, StepMetadata, Traced};

type Callback<'a> = Arc<dyn Fn(Progress<'_>) + Send + Sync + 'a>;

/// Options for [`Session::run_with`](crate::Session::run_with).
///
/// ```
/// use std::time::Duration;
/// use eingraph::{Cancellation, RunOptions};
///
/// let cancellation = Cancellation::new();
/// let options = RunOptions::default()
///     .timeout(Duration::from_secs(60))
///     .cancellation(&cancellation)
///     .trace(true)
///     .progress(|progress| eprintln!("{:.0}%", 100.0 * progress.fraction()));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct RunOptions<'a> {
    timeout: Option<Duration>,
    cancellation: Option<Cancellation>,
    trace: bool,
    pub(crate) checks_finite: bool,
    progress: Option<Callback<'a>>,
}

impl<'a> RunOptions<'a> {
    /// Fails the run with [`Error::TimedOut`] once it has taken this long.
    ///
    /// Kernels stop within a fraction of a second. Planning counts and is interrupted too, so the next
    /// run plans again.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Fails the run with [`Error::Cancelled`] once `cancellation` is cancelled.
    pub fn cancellation(mut self, cancellation: &Cancellation) -> Self {
        self.cancellation = Some(cancellation.clone());
        self
    }

    /// Records each step in the run's [`RunMetadata`].
    pub fn trace(mut self, trace: bool) -> Self {
        self.trace = trace;
        self
    }

    /// Fails the run with [`Error::Nan`] at the first node that makes a NaN from finite operands,
    /// or from an infinity that the program itself made.
    ///
    /// A NaN in a side that an `if` does not choose is no error, and nor is what follows from a NaN
    /// or an infinity in a feed, a variable or an array constant. Such a run has a plan of its own,
    /// which stores and checks every node, so it is many times slower.
    ///
    /// ```
    /// use eingraph::{DType, Error, Graph, RunOptions, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x", DType::F32, [2])?;
    /// let total = x.sqrt()?.sum(&[0])?;
    /// let options = RunOptions::default().check_finite(true);
    /// match Session::new(&graph).run_with(&total, feeds![x => &[4.0_f32, -1.0]], &options) {
    ///     Err(Error::Nan { tensor, position, .. }) => assert_eq!((&*tensor, position), ("sqrt", vec![1])),
    ///     other => panic!("{other:?}"),
    /// }
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    pub fn check_finite(mut self, check: bool) -> Self {
        self.checks_finite = check;
        self
    }

    /// Calls `callback`, on the thread that started the run, as steps and slices of them finish.
    ///
    /// The last call comes before the assigns commit.
    pub fn progress(mut self, callback: impl Fn(Progress<'_>) + Send + Sync + 'a) -> Self {
        self.progress = Some(Arc::new(callback));
        self
    }

    /// What stops a run that began at `start`, if anything can.
    pub(crate) fn stop(&self, start: Instant) -> Option<Arc<dyn Stop>> {
        let stop = Deadline {
            at: self.timeout.and_then(|timeout| start.checked_add(timeout)),
            cancellation: self.cancellation.clone(),
            has_passed: AtomicBool::new(false),
        };
        (stop.at.is_some() || stop.cancellation.is_some()).then(|| Arc::new(stop) as _)
    }

    /// The executor knows only that it was stopped. This says why.
    pub(crate) fn explain(&self, error: Error) -> Error {
        let cancelled = self
            .cancellation
            .as_ref()
            .is_some_and(Cancellation::is_cancelled);
        match (error, self.timeout) {
            (Error::Cancelled, Some(timeout)) if !cancelled => Error::TimedOut { timeout },
            (error, _) => error,
        }
    }
}

impl fmt::Debug for RunOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunOptions")
            .field("timeout", &self.timeout)
            .field("cancellation", &self.cancellation)
            .field("trace", &self.trace)
            .field("check_finite", &self.checks_finite)
            .finish_non_exhaustive()
    }
}

/// A switch that stops runs from any thread. Clones refer to the same switch.
///
/// ```
/// use eingraph::{Cancellation, DType, Error, Graph, RunOptions, Session, feeds};
///
/// let graph = Graph::new();
/// let total = graph.arange(DType::F64, 1000)?.sum(&[0])?;
/// let cancellation = Cancellation::new();
/// let options = RunOptions::default().cancellation(&cancellation);
/// cancellation.cancel();
/// let outcome = Session::new(&graph).run_with(&total, feeds![], &options);
/// assert!(matches!(outcome, Err(Error::Cancelled)));
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// A switch that has not been thrown.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops every run, now or later, whose [`RunOptions`] hold this.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

#[derive(Debug)]
struct Deadline {
    at: Option<Instant>,
    cancellation: Option<Cancellation>,
    /// The clocks of a virtual machine's cores can disagree, so the first to see the time tells all.
    has_passed: AtomicBool,
}

// SAFETY: the answer is one of two flags, and neither is ever cleared.
#[allow(unsafe_code)]
unsafe impl Stop for Deadline {
    fn is_due(&self) -> bool {
        if self.at.is_some_and(|at| Instant::now() >= at) {
            self.has_passed.store(true, Ordering::SeqCst);
        }
        self.has_passed.load(Ordering::SeqCst)
            || (self.cancellation.as_ref()).is_some_and(Cancellation::is_cancelled)
    }
}

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    step: &'a str,
    fraction: f64,
}

impl Progress<'_> {
    /// The name of the tensor that has just been computed, wholly or in part.
    pub fn step(&self) -> &str {
        self.step
    }

    /// The fraction of the run's estimated work that is done. It never falls, and ends at 1.
    pub fn fraction(&self) -> f64 {
        self.fraction
    }
}

/// Follows one run on behalf of its options.
pub(crate) struct Watch<'a> {
    options: &'a RunOptions<'a>,
    schedule: &'a Schedule,
    start: Instant,
    caller: ThreadId,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    cost: f64,
    /// The fraction last reported.
    reported: f64,
    steps: Vec<StepMetadata>,
    /// The threads other than the caller, in the order that they were first seen.
    helpers: Vec<ThreadId>,
}

impl<'a> Watch<'a> {
    pub(crate) fn new(options: &'a RunOptions<'a>, schedule: &'a Schedule, start: Instant) -> Self {
        Self {
            options,
            schedule,
            start,
            caller: thread::current().id(),
            seen: Mutex::default(),
        }
    }

    pub(crate) fn observer(&self) -> Option<&dyn Observer> {
        (self.options.trace || self.options.progress.is_some()).then_some(self)
    }

    /// Ends a run that succeeded. `loads` has the peak bytes and the bytes sent of each worker.
    pub(crate) fn finish(self, loads: SmallVec<[(usize, usize); 1]>) -> RunMetadata {
        let mut seen = self
            .seen
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        sort_by_key(&mut seen.steps, StepMetadata::start);
        RunMetadata {
            duration: self.start.elapsed(),
            loads,
            steps: seen.steps,
        }
    }

    fn seen(&self) -> std::sync::MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Watch<'_> {
    fn advanced(&self, step: &Summary, part: f64) {
        let Some(callback) = &self.options.progress else {
            return;
        };
        let mut seen = self.seen();
        seen.cost += step.cost() * part;
        if thread::current().id() == self.caller {
            let fraction = (seen.cost / self.schedule.cost()).min(1.0);
            seen.reported = fraction;
            drop(seen);
            callback(Progress {
                step: step.name(),
                fraction,
            });
        }
    }

    #[cfg(feature = "mpi")]
    fn is_traced(&self) -> bool {
        self.options.trace
    }

    #[cfg(feature = "mpi")]
    fn heard(&self, worker: usize, start: Instant, steps: Vec<StepMetadata>) {
        let shifted = steps.into_iter().map(|StepMetadata(step)| {
            let start = step.start + (start - self.start);
            StepMetadata(Traced {
                worker,
                start,
                ..step
            })
        });
        self.seen().steps.extend(shifted);
    }

    fn ended(&self) {
        let is_reported = self.seen().reported == 1.0;
        if let Some(callback) = self.options.progress.as_ref().filter(|_| !is_reported) {
            callback(Progress {
                step: self.schedule.last_name(),
                fraction: 1.0,
            });
        }
    }

    fn finished(&self, step: &Summary, started: Instant) {
        if !self.options.trace {
            return;
        }
        let (duration, us) = (started.elapsed(), thread::current().id());
        let mut seen = self.seen();
        if us != self.caller && !seen.helpers.contains(&us) {
            seen.helpers.push(us);
        }
        let helper = seen.helpers.iter().position(|&helper| helper == us);
        seen.steps.push(StepMetadata(Traced {
            worker: 0,
            device: step.device,
            sent: step.sent,
            name: step.name().into(),
            work: step.work(),
            thread: helper.map_or(0, |helper| helper + 1),
            start: started - self.start,
            duration,
            bytes: step.bytes(),
        }));
    }
}
