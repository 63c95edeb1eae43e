//! Choosing the driver that should be quickest, and how many tasks its work is worth.

#![allow(unsafe_code)]

use eingraph_ir::DType;

use super::axes::{A, Axis, C, Nest, Pointers, volume};
use super::blocked::Blocked;
use super::blocking::Blocking;
use super::direct::{Boxes, Direct};
use super::microkernel::{Kernels, MAX_RUN};
use super::prepack::Prepacker;
use super::streamed::{Direction, Streamed};
use crate::cache::BYTES_PER_CYCLE;
use crate::{Level, Threads};

/// The fewest cycles worth handing to another thread: a few times the cost of waking it.
const TASK_CYCLES: f64 = 25_000.0;

/// The most tasks for each thread. More would even out the load no further.
const TASKS_PER_THREAD: usize = 8;

/// What the streamed driver spends on finding its first block.
const CALL_CYCLES: f64 = 40.0;

/// With this many rows or columns, threads share a product without cutting its sum.
const LONG_SIDE: f64 = 512.0;

/// A way to run a nest, whose tables are not built yet.
#[derive(Debug)]
pub(super) struct Choice {
    way: Way,
    kernels: &'static Kernels,
    level: Level,
    /// A rough count, good for comparing choices and for sizing tasks.
    pub cycles: f64,
}

#[derive(Debug)]
enum Way {
    Direct(Boxes),
    Blocked(Blocking),
    Streamed(Direction),
}

impl Choice {
    pub fn new(nest: &Nest, dtype: DType, level: Level) -> Self {
        let kernels = Kernels::new(dtype, level);
        let (direction, cycles) = Direction::choose(nest, kernels);
        let (mut way, mut cycles) = (Way::Streamed(direction), cycles + CALL_CYCLES);
        for (nest, swap) in [(nest, false), (&nest.swapped(), true)] {
            let blocking = Blocking::new(nest, swap, kernels, level.caches(), None);
            if blocking.total_cycles() < cycles {
                (cycles, way) = (blocking.total_cycles(), Way::Blocked(blocking));
            }
            if let Some(boxes) = Boxes::new(nest, swap, kernels)
                && boxes.cycles < cycles
            {
                (cycles, way) = (boxes.cycles, Way::Direct(boxes));
            }
        }
        Self {
            way,
            kernels,
            level,
            cycles: cycles + nest.footprints().iter().sum::<f64>() / BYTES_PER_CYCLE,
        }
    }

    /// The fewest terms that hide the cost of adding up the parts of a split sum. `None` if the
    /// result offers threads enough to share as it is.
    pub fn shortest_part(&self, nest: &Nest) -> Option<f64> {
        let long = |axes: &[Axis]| volume(axes) >= LONG_SIDE;
        match &self.way {
            Way::Blocked(plan) if long(&plan.rows.axes) || long(&plan.columns.axes) => None,
            Way::Streamed(Direction::Summed(_)) if long(&nest.kept) => None,
            // The result is only a few runs, which are slow to read if they are cut.
            Way::Streamed(Direction::Kept(_)) if nest.footprints()[C] <= (4 * MAX_RUN) as f64 => {
                Some(128.0)
            }
            _ => Some(1024.0),
        }
    }

    /// About how many blocks of the sum are added to the result, one after another.
    pub fn blocks_of_sum(&self, nest: &Nest) -> f64 {
        match &self.way {
            Way::Direct(_) => 1.0,
            Way::Blocked(plan) => plan.depth.blocks(),
            Way::Streamed(direction) => {
                volume(&nest.summed) / direction.most_terms(self.kernels) as f64
            }
        }
    }

    pub fn build(&self, nest: &Nest) -> Path {
        let driver = match &self.way {
            Way::Direct(boxes) => Driver::Direct(Direct::new(boxes, self.kernels, self.level)),
            Way::Blocked(blocking) => Driver::Blocked(Box::new(Blocked::new(blocking))),
            Way::Streamed(direction) => {
                Driver::Streamed(Streamed::new(nest, *direction, self.kernels))
            }
        };
        let tasks = (self.cycles / TASK_CYCLES) as usize;
        Path { driver, tasks }
    }

    /// Builds the same sums in the same order with `operand` packed beforehand, if that is quicker,
    /// and counts their cycles. The operand starts `start` bytes into its buffer.
    pub fn build_prepacked(
        &self,
        nest: &Nest,
        operand: usize,
        start: isize,
    ) -> Option<(Path, Prepacker, f64)> {
        let Way::Blocked(unpacked) = &self.way else {
            return None;
        };
        let (mut depth, swap) = (unpacked.depth.clone(), operand == A);
        if swap != unpacked.swap {
            depth
                .axes
                .iter_mut()
                .chain(&mut depth.block)
                .for_each(Axis::swap);
        }
        let nest = if swap { &nest.swapped() } else { nest };
        let mut blocking =
            Blocking::new(nest, swap, self.kernels, self.level.caches(), Some(depth));
        let saved = unpacked.total_cycles() - blocking.total_cycles();
        if saved <= 0.0 {
            return None;
        }
        let prepacker = Prepacker::new(&mut blocking, start)?;
        let driver = Driver::Blocked(Box::new(Blocked::new(&blocking).reading(&prepacker)));
        let cycles = self.cycles - saved;
        let tasks = (cycles / TASK_CYCLES) as usize;
        Some((Path { driver, tasks }, prepacker, cycles))
    }
}

#[derive(Debug)]
enum Driver {
    Direct(Direct),
    Blocked(Box<Blocked>),
    Streamed(Streamed),
}

/// A nest that is ready to run.
#[derive(Debug)]
pub(super) struct Path {
    driver: Driver,
    tasks: usize,
}

impl Path {
    pub fn new(nest: &Nest, dtype: DType, level: Level) -> Self {
        Choice::new(nest, dtype, level).build(nest)
    }

    /// Writes zero at every point along `nest.kept`.
    pub fn empty_sum(nest: &Nest, kernels: &Kernels) -> Self {
        Self {
            driver: Driver::Streamed(Streamed::empty_sum(nest, kernels)),
            tasks: (volume(&nest.kept) / TASK_CYCLES) as usize,
        }
    }

    /// # Safety
    ///
    /// The planned offsets from `at` must land on elements of the operands.
    #[inline]
    pub unsafe fn run(&self, at: Pointers, threads: &Threads) {
        // Small work does not so much as ask for the size of the pool.
        let tasks = match (self.tasks > 1).then(|| threads.count()) {
            None | Some(1) => 1,
            Some(count) => self.tasks.min(count.saturating_mul(TASKS_PER_THREAD)),
        };
        // SAFETY: the caller vouches for the operands.
        unsafe {
            match &self.driver {
                Driver::Direct(driver) => driver.run(at, threads, tasks),
                Driver::Blocked(driver) => driver.run(at, threads, tasks),
                Driver::Streamed(driver) => driver.run(at, threads, tasks),
            }
        }
    }
}
