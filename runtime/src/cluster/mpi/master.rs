//! Rank 0's side: it gives all workers one command at a time, and waits for their replies.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use eingraph_kernels::Threads;

use super::link::Run;
use super::main_thread;
use super::protocol::{Command, Reply, Settings, verdict};
use super::world::World;
use crate::array::Memory;
use crate::cluster::team::{Relocation, Remote, Report, Resources, Shards};
use crate::compile::options::Options;
use crate::compile::piece::Piece;
use crate::error::{Error, Result};
use crate::exec::context::Context;
use crate::interrupt;
use crate::lock::ReentrantLock;
use crate::metadata::StepMetadata;

// All sessions of the process share the workers.
static TURN: LazyLock<ReentrantLock> = LazyLock::new(ReentrantLock::default);
static NUMBERS: AtomicU64 = AtomicU64::new(0);
static RELEASED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

static PHASE: AtomicU8 = AtomicU8::new(IDLE);
const IDLE: u8 = 0;
const BUSY: u8 = 1;
const OVER: u8 = 2;

#[derive(Debug)]
pub(crate) struct Master {
    workers: usize,
    resources: Resources,
}

impl Master {
    pub(crate) fn remote(workers: usize, resources: Resources) -> Arc<dyn Remote> {
        Arc::new(Self { workers, resources })
    }

    /// Sends each worker its command, and does the master's part, which must hear all the replies.
    fn command<R>(
        &self,
        threads: &Threads,
        command: &dyn Fn(usize) -> Command,
        own: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        /// The workers would wait for ever for a master that has unwound.
        struct Busy {
            /// A destructor may save a checkpoint while its thread unwinds.
            was_panicking: bool,
        }

        impl Drop for Busy {
            fn drop(&mut self) {
                if std::thread::panicking() && !self.was_panicking {
                    World::abort();
                }
                PHASE.store(IDLE, Ordering::SeqCst);
            }
        }

        let turn = TURN
            .lock_unless(Some(&|| threads.stopped()))
            .ok_or(Error::Cancelled)?;
        if !turn.is_outermost() {
            return Err(Error::invalid(
                "cannot use the cluster from the progress callback of a run that is on it",
            ));
        } else if (PHASE.compare_exchange(IDLE, BUSY, Ordering::SeqCst, Ordering::SeqCst)).is_err()
        {
            return Err(Error::invalid(
                "the workers have left, because the program is ending",
            ));
        }
        let was_panicking = std::thread::panicking();
        let _busy = Busy { was_panicking };
        let released =
            std::mem::take(&mut *RELEASED.lock().unwrap_or_else(PoisonError::into_inner));
        (1..self.workers).for_each(|rank| {
            let order = (&released, command(rank));
            World::lock().tell(rank, &order);
        });
        own()
    }
}

/// Sends the workers home as the program ends, or ends them if it does so in the middle of a run.
pub(super) extern "C" fn dismiss() {
    if PHASE.swap(OVER, Ordering::SeqCst) == BUSY {
        eprintln!("eingraph: rank 0 is exiting in the middle of a run, which ends the job");
        World::abort();
    }
    let world = World::lock();
    (1..world.size()).for_each(|rank| world.tell(rank, &(Vec::<u64>::new(), Command::Exit)));
    drop(world);
    main_thread::finalize();
}

impl Remote for Master {
    fn claim(&self) -> u64 {
        NUMBERS.fetch_add(1, Ordering::Relaxed)
    }

    /// Word goes out with the next command, so this never waits.
    fn release(&self, number: u64) {
        RELEASED
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(number);
    }

    fn ship(
        &self,
        plan: u64,
        piece: &dyn Fn(usize) -> Piece,
        options: &Options,
    ) -> Result<Vec<Report>> {
        let settings = Settings {
            level: options.level.name().into(),
            effort: options.effort,
            optimize: options.optimize,
            is_strict: options.is_strict,
            gpu: options.gpu.map(|_| self.resources.gpu),
            memory_limit: options.memory_limit,
            machine_memory: options.machine.memory,
            packing_limit: self.resources.packing_limit,
            threads: self.resources.threads,
        };
        let (command, threads) = (
            |rank| Command::Plan(plan, Box::new(piece(rank)), settings.clone()),
            interrupt::threads(),
        );
        let replies = self.command(&threads, &command, || {
            verdict(Ok(()), Run::new(&threads, false).replies())
        })?;
        let report = |reply| match reply {
            Reply::Planned(report) => report,
            _ => unreachable!("a worker plans or fails"),
        };
        Ok(replies.into_iter().map(report).collect())
    }

    fn run(
        &self,
        plan: u64,
        shards: Option<&Shards>,
        context: &Context<'_>,
        own: &mut dyn FnMut(&Context<'_>) -> Result<()>,
    ) -> Result<()> {
        let observer = context.observer.filter(|observer| observer.is_traced());
        let command = |_| Command::Run {
            plan,
            shards: shards.cloned().unwrap_or_default(),
            is_traced: observer.is_some(),
        };
        self.command(context.threads, &command, || {
            let run = Run::new(context.threads, observer.is_some());
            let start = run.perform(|threads| {
                own(&Context {
                    threads,
                    link: Some(&*run),
                    ..*context
                })
            });
            let replies = verdict(start.clone().map(drop), run.replies())?;
            for (rank, reply) in (1..).zip(replies) {
                if let (Reply::Done(steps, lead), Some(observer), Ok(start)) =
                    (reply, observer, &start)
                {
                    let steps = steps.into_iter().map(StepMetadata).collect();
                    observer.heard(rank, start.checked_sub(lead).unwrap_or(*start), steps);
                }
            }
            Ok(())
        })
    }

    unsafe fn relocate(
        &self,
        relocation: &Relocation,
        input: Memory,
        output: Memory,
    ) -> Result<()> {
        let threads = Threads::new(1);
        self.command(&threads, &|_| Command::Relocate(relocation.clone()), || {
            let run = Run::new(&threads, false);
            // SAFETY: the caller's promise.
            let own = run.perform(|_| unsafe { run.relocate(relocation, input, output) });
            verdict(own.map(drop), run.replies()).map(drop)
        })
    }
}
