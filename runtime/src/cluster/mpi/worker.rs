//! A rank other than the first: it keeps plans and blocks of variables, and obeys the master.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::{Duration, Instant};

use eingraph_ir::DType;
use eingraph_kernels::{Level, Threads};
use foldhash::HashMap;

use super::link::Run;
use super::main_thread;
use super::protocol::{Command, Failure, Order, Reply, Settings};
use super::world::{World, wait};
use crate::array::{AnyArray, AnyFeed, ArrayIn, ArrayOut, Budget, Memory, Packs};
use crate::cluster::sharding::Mesh;
use crate::cluster::team::{Allotment, Location, Relocation, Report, Shards};
use crate::compile::options::{Machine, Options};
use crate::compile::piece::Piece;
use crate::error::Result;
use crate::exec::context::Context;
use crate::exec::schedule::Schedule;
use crate::exec::workspaces::Workspaces;
use crate::interrupt;
use crate::watch::{RunOptions, Watch};

struct Worker {
    rank: usize,
    mesh: Mesh,
    allotment: Allotment,
    plans: HashMap<u64, (Schedule, Threads, Arc<Budget>)>,
    values: Values,
    workspaces: Workspaces,
}

#[derive(Default)]
struct Values(HashMap<u64, Shard>);

/// This worker's block of a value of a variable, in C order.
struct Shard {
    array: AnyArray,
    packs: Packs,
}

impl Shard {
    fn new(array: AnyArray) -> Self {
        let packs = Packs::default();
        Self { array, packs }
    }

    fn feed(&self) -> ArrayIn<'_> {
        let mut feed = (&self.array).erase();
        feed.packs = Some(&self.packs);
        feed
    }

    /// Its elements, which must only be read.
    fn memory(&self) -> Memory {
        let (origin, len) = (self.feed().origin(), self.array.shape().iter().product());
        Memory::dense(origin.cast_mut(), self.array.dtype().to_ir(), len)
    }

    /// Its elements, to be written anew.
    fn destination(&mut self) -> ArrayOut<'_> {
        self.packs = Packs::default();
        self.array.destination()
    }
}

pub(super) fn serve(rank: usize, workers: usize, allotment: Allotment) -> ! {
    let mut worker = Worker {
        rank,
        mesh: Mesh::new(workers),
        allotment,
        plans: HashMap::default(),
        values: Values::default(),
        workspaces: Workspaces::default(),
    };
    loop {
        let (_, (released, command)): (_, Order) = wait(|| World::lock().hear());
        for number in released {
            worker.values.0.remove(&number);
            if worker.plans.remove(&number).is_some() {
                worker.workspaces = Workspaces::default();
            }
        }
        let reply = match command {
            Command::Plan(number, piece, settings) => worker.plan(number, &piece, &settings),
            Command::Run {
                plan,
                shards,
                is_traced,
            } => worker.run(plan, &shards, is_traced),
            Command::Relocate(relocation) => worker.relocate(&relocation),
            Command::Stop => continue,
            Command::Exit => {
                main_thread::finalize();
                std::process::exit(0);
            }
        };
        let reply = reply.unwrap_or_else(|error| Reply::Failed(Failure::new(error)));
        let world = World::lock();
        world.tell(0, &reply);
        world.finish_signals();
    }
}

impl Worker {
    fn plan(&mut self, number: u64, piece: &Piece, settings: &Settings) -> Result<Reply> {
        let mut levels = Level::available().into_iter();
        let options = Options {
            level: (levels.find(|level| level.name() == settings.level))
                .unwrap_or_else(Level::best),
            effort: settings.effort,
            memory_limit: settings.memory_limit,
            machine: Machine {
                memory: settings.machine_memory,
                workers: self.allotment.ranks,
                unset: 0,
            },
            optimize: settings.optimize,
            is_strict: settings.is_strict,
            checks_finite: false,
            gpu: settings.gpu.map(crate::gpu::open).transpose()?,
        };
        let stoppable = Threads::new(1).until(Run::new(&Threads::new(1), false));
        let schedule = interrupt::during(&stoppable, || piece.schedule(&options))?;
        let (report, budget) = (
            Report::new(&schedule, self.rank),
            Budget::new(settings.packing_limit),
        );
        let threads = Threads::new(settings.threads.unwrap_or(self.allotment.threads));
        self.plans.insert(number, (schedule, threads, budget));
        Ok(Reply::Planned(report))
    }

    fn run(&mut self, plan: u64, shards: &Shards, is_traced: bool) -> Result<Reply> {
        let (schedule, threads, budget) = &self.plans[&plan];
        let (options, begun) = (RunOptions::default().trace(is_traced), Instant::now());
        let (watch, run) = (
            Watch::new(&options, schedule, begun),
            Run::new(threads, is_traced),
        );
        let start = run.perform(|threads| {
            let types = &schedule.results[schedule.results.len() - shards.assigned.len()..];
            let blank = |(&number, (dtype, shape)): (_, &(DType, crate::compile::term::Shape))| {
                self.values.take(number, *dtype, shape)
            };
            let mut blanks: Vec<Shard> = shards
                .assigned
                .iter()
                .zip(types)
                .map(blank)
                .collect::<Result<_>>()?;
            let feed = |number: &Option<u64>| number.and_then(|number| self.values.0.get(&number));
            let feeds = shards
                .read
                .iter()
                .map(|number| feed(number).map_or(ArrayIn::empty(0), Shard::feed));
            let feeds: Vec<ArrayIn<'_>> = feeds.collect();
            budget.cover(schedule.constant_bytes() + schedule.checked_bytes(&feeds));
            let mut destinations: Vec<_> =
                blanks.iter_mut().map(|blank| blank.destination()).collect();
            let context = Context {
                observer: watch.observer(),
                link: Some(&*run),
                ..Context::new(threads, &self.workspaces, budget)
            };
            // SAFETY: the feeds have just been checked, and the blanks have the results' types.
            unsafe { schedule.run(&feeds, &mut destinations, &context) }?;
            drop(destinations);
            (shards.assigned.iter().zip(blanks))
                .for_each(|(&number, value)| self.values.keep(number, value));
            Ok(())
        })?;
        let steps = watch
            .finish(Default::default())
            .steps
            .into_iter()
            .map(|step| step.0);
        Ok(Reply::Done(steps.collect(), start - begun))
    }

    fn relocate(&mut self, relocation: &Relocation) -> Result<Reply> {
        let run = Run::new(&Threads::new(1), false);
        run.perform(|_| {
            let [from, to] = [&relocation.from, &relocation.to].map(|location| {
                let block = relocation.block(location, &self.mesh, self.rank);
                match (location, block) {
                    (&Location::Workers(number, _), Some(block)) => (Some(number), block.shape()),
                    _ => (None, [0][..].into()),
                }
            });
            let mut output = self.values.take(to.0, relocation.dtype, &to.1)?;
            let input = match from.0 {
                Some(number) => &self.values.0[&number],
                None => &Shard::new(AnyArray::zeros(relocation.dtype, &[0])?),
            };
            assert_eq!(*input.array.shape(), *from.1);
            // SAFETY: the two values have the shapes of the blocks, and `output` is ours alone.
            unsafe { run.relocate(relocation, input.memory(), output.destination().memory()) }?;
            self.values.keep(to.0, output);
            Ok(())
        })?;
        Ok(Reply::Done(Vec::new(), Duration::ZERO))
    }
}

impl Values {
    /// A value to be written: the one under that number, or else zeros.
    fn take(&mut self, number: Option<u64>, dtype: DType, shape: &[usize]) -> Result<Shard> {
        let known = number.and_then(|number| self.0.remove(&number));
        let fits =
            |value: &Shard| value.array.dtype().to_ir() == dtype && value.array.shape() == shape;
        known
            .filter(fits)
            .map_or_else(|| AnyArray::zeros(dtype, shape).map(Shard::new), Ok)
    }

    fn keep(&mut self, number: Option<u64>, value: Shard) {
        self.0.extend(number.map(|number| (number, value)));
    }
}
