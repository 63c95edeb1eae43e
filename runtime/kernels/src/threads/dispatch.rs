//! Handing a job from a calling thread to the workers of a thread pool.
//!
//! Each calling thread has a dispatcher: a slot to post jobs in, and a [`Worker`] for each thread
//! that may join. A worker stays scheduled while it polls for the next job, so a run of kernels
//! wakes its thread only once.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::transmute;
use std::panic::resume_unwind;
use std::sync::Arc;

use super::job::{Drain, JobSlot, Report, Worker};
use super::pool;
use crate::scratch::{self, Demand};

thread_local! {
    static DISPATCHER: Cell<Option<Dispatcher>> = const { Cell::new(None) };
}

/// Runs `drain` on this thread, and on up to `workers` others if they come before it returns.
pub(super) fn run(drain: Drain<'_>, workers: usize) {
    // The dispatcher is out of its place while at work, so a task that calls back here gets another.
    let mut dispatcher = DISPATCHER
        .try_with(Cell::take)
        .ok()
        .flatten()
        .unwrap_or_default();
    dispatcher.run(drain, workers);
    let _ = DISPATCHER.try_with(|place| place.set(Some(dispatcher)));
}

#[derive(Default)]
struct Dispatcher {
    slot: Arc<JobSlot>,
    workers: Vec<Arc<Worker>>,
    /// The scratch that [`pool`] has been asked to give its threads.
    provided: Demand,
}

impl Dispatcher {
    fn run(&mut self, drain: Drain<'_>, workers: usize) {
        for index in self.workers.len() + 1..=workers {
            self.workers
                .push(Arc::new(Worker::new(index, Arc::clone(&self.slot))));
        }
        // SAFETY: workers reach `drain` only under the slot's lock, and the job is withdrawn below,
        // before this function returns or unwinds.
        let erased = unsafe { transmute::<Drain<'_>, Drain<'static>>(drain) };
        self.slot.post(erased, workers);
        let mut report = Report::of(&|| {
            self.schedule(workers);
            drain(0);
        });
        report.add(self.slot.withdraw());
        if let Some(payload) = report.panic {
            resume_unwind(payload);
        }
        // Next time any thread may get any task.
        scratch::provide(report.demand);
        if self.provided.max(report.demand) != self.provided {
            self.provided = self.provided.max(report.demand);
            pool::provide(self.provided);
        }
    }

    fn schedule(&self, workers: usize) {
        let in_rayon = rayon_core::current_thread_index().is_some();
        for worker in &self.workers[..workers] {
            if !worker.mark_scheduled() {
                continue;
            }
            let worker = Arc::clone(worker);
            if in_rayon && worker.index < rayon_core::current_num_threads() {
                rayon_core::spawn(move || worker.run(None));
            } else if let Err(worker) = pool::spawn(worker, workers) {
                return worker.mark_idle();
            }
        }
    }
}
