//! The driver for contractions that reuse too little to repay packing: matrix-vector and dot
//! products, elementwise products, and batches that lie innermost in memory.

#![allow(unsafe_code)]

use eingraph_ir::sort_by_key;

use super::axes::{A, Axis, B, C, Nest, Offsets, Pointers, points, volume};
use super::microkernel::{Kernels, MAX_RUN, Products, ProductsFn, WriteRunFn};
use super::tiling::{Locality, Tiling};
use crate::threads::{Threads, part_range};

/// The most terms that one accumulator sums before they are added to the result.
const TERMS: usize = 128;

/// About how many products make a block: enough to hide the call, few enough to share out.
const PRODUCTS: usize = 1 << 16;

/// The most points in a table of results.
const RESULTS: usize = 512;

/// Which axis the vectors run along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    None,
    /// This position in [`Nest::kept`].
    Kept(usize),
    /// This position in [`Nest::summed`].
    Summed(usize),
}

impl Direction {
    /// The best direction for `nest`, and a rough count of the cycles that it takes.
    pub fn choose(nest: &Nest, kernels: &Kernels) -> (Self, f64) {
        let (results, terms) = (volume(&nest.kept), volume(&nest.summed));
        let (lanes, parts) = (kernels.lanes(), kernels.parts() as f64);
        let mut best = (Self::None, results * (2.0 + 1.5 * parts * parts * terms));
        let mut offer = |direction, cycles| {
            if cycles < best.1 {
                best = (direction, cycles);
            }
        };
        for (position, axis) in nest.summed.iter().enumerate() {
            if nest.is_unit(axis, A) && nest.is_unit(axis, B) {
                let run = 1.5 * parts * axis.extent.div_ceil(lanes) as f64
                    + if axis.extent % lanes == 0 { 1.0 } else { 4.0 };
                offer(
                    Self::Summed(position),
                    results * (4.5 + run * terms / axis.extent as f64),
                );
            }
        }
        for (position, axis) in nest.kept.iter().enumerate() {
            let is_dense_or_constant =
                |operand| nest.is_unit(axis, operand) || axis.strides[operand] == 0;
            if is_dense_or_constant(A)
                && is_dense_or_constant(B)
                && axis.strides[A] + axis.strides[B] != 0
            {
                let (extent, vectors) = (axis.extent as f64, axis.extent.div_ceil(lanes) as f64);
                let term = 1.5 * parts * vectors + 4.0;
                let store = if nest.is_unit(axis, C) {
                    2.0 * vectors
                } else {
                    2.0 * extent
                };
                offer(
                    Self::Kept(position),
                    results / extent * (40.0 + store + term * terms),
                );
            }
        }
        best
    }

    /// The most terms of one result in a block.
    pub fn most_terms(self, kernels: &Kernels) -> usize {
        match self {
            Self::Summed(_) => 4 * TERMS * kernels.lanes(),
            Self::None | Self::Kept(_) => TERMS,
        }
    }
}

/// The points of a block, apart from the vectorised axis, and that axis's extent.
#[derive(Debug)]
struct Table {
    points: Vec<Offsets>,
    run: usize,
}

#[derive(Debug)]
pub(super) struct Streamed {
    kernel: ProductsFn,
    write_run: WriteRunFn,
    swap: bool,
    results: Tiling<Table>,
    terms: Tiling<Table>,
    c_step: isize,
}

impl Streamed {
    pub fn new(nest: &Nest, direction: Direction, kernels: &Kernels) -> Self {
        let footprints = nest.footprints();
        let swap = match direction {
            Direction::Kept(position) => nest.kept[position].strides[B] == 0,
            _ => footprints[A] < footprints[B],
        };
        let mut nest = if swap { nest.swapped() } else { nest.clone() };
        let locality = Locality::new(nest.footprints(), nest.size).with_reuse();
        let (mut kept_run, mut summed_run) = (None, None);
        let kernel = match direction {
            Direction::None => kernels.one_by_one,
            Direction::Kept(position) => {
                let axis = *kept_run.insert(nest.kept.remove(position));
                kernels.along_result[usize::from(axis.strides[A] != 0)]
            }
            Direction::Summed(position) => {
                summed_run = Some(nest.summed.remove(position));
                kernels.along_sum
            }
        };
        let lanes = kernels.lanes();
        let cut = |axes, run, longest, budget: &dyn Fn(usize) -> usize| {
            tables(axes, run, &locality, [longest, lanes], budget)
        };
        let most_terms = direction.most_terms(kernels);
        let terms = cut(nest.summed, summed_run, most_terms, &|run| most_terms / run);
        let (_, first) = terms.block(0);
        let per_result = first.points.len() * first.run;
        let results = cut(nest.kept, kept_run, MAX_RUN / nest.size, &|run| {
            if summed_run.is_some() && terms.len() > 1 {
                // Each block then reads on where the last one ended, which gained 10%.
                return 4;
            }
            (PRODUCTS / (per_result * run)).clamp(if run == 1 { 8 } else { 1 }, RESULTS)
        });
        Self {
            kernel,
            write_run: kernels.write_run,
            swap,
            results,
            terms,
            c_step: kept_run.map_or(0, |axis| axis.strides[C]),
        }
    }

    /// Writes zero, the sum of no terms, at every point along `nest.kept`.
    pub fn empty_sum(nest: &Nest, kernels: &Kernels) -> Self {
        let (points, run) = (Vec::new(), 1);
        Self {
            terms: Tiling::new(&[], &[], |_| Table {
                points: points.clone(),
                run,
            }),
            ..Self::new(nest, Direction::None, kernels)
        }
    }

    /// # Safety
    ///
    /// The planned offsets from `at` must land on elements of the operands.
    pub unsafe fn run(&self, at: Pointers, threads: &Threads, tasks: usize) {
        let (at, tasks) = (at.swapped_if(self.swap), tasks.min(self.results.len()));
        threads.for_each(tasks, &|task| {
            for index in part_range(self.results.len(), tasks, task) {
                let (corner, results) = self.results.block(index);
                for index in 0..self.terms.len() {
                    if threads.stopped() {
                        return;
                    }
                    let (start, terms) = self.terms.block(index);
                    let block = Products {
                        at: at + corner + start,
                        results: &results.points,
                        terms: &terms.points,
                        run: results.run * terms.run,
                        c_step: self.c_step,
                        accumulate: index > 0,
                        write_run: self.write_run,
                    };
                    // SAFETY: the caller vouches for the operands. No other task has these results,
                    // and the first block of terms has written them before any other adds to them.
                    unsafe { (self.kernel)(&block) };
                }
            }
        });
    }
}

/// Cuts `run`, if there is one, into lengths of at most `longest` that are multiples of `lanes`,
/// and `axes` into as many points as `budget` allows for that length.
fn tables(
    mut axes: Vec<Axis>,
    run: Option<Axis>,
    locality: &Locality,
    [longest, lanes]: [usize; 2],
    budget: &dyn Fn(usize) -> usize,
) -> Tiling<Table> {
    let run = run.unwrap_or(Axis {
        extent: 1,
        strides: [0; 3],
    });
    sort_by_key(&mut axes, |axis| locality.distance(axis));
    let mut block = locality.block(&[run], longest, lanes);
    block.extend(locality.block(&axes, budget(block[0].extent), 4));
    axes.insert(0, run);
    Tiling::new(&axes, &block, |shape| Table {
        points: points(&shape[1..]),
        run: shape[0].extent,
    })
}
