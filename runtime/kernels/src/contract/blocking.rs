//! The decisions behind a blocked product, or GEMM: which axes play which part, how large the blocks are,
//! which operands are packed, and what all that will cost. No table is built here, so several
//! candidates can be compared cheaply.

use eingraph_ir::sort_by_key;

use super::axes::{A, Axis, B, C, Nest, part_of, volume};
use super::block_sizes::BlockSizes;
use super::microkernel::{Kernels, LOW_ROWS};
use super::tiling::Locality;
use crate::cache::{Caches, LINE};

/// The most rows or columns in a block, which bounds the tables.
const MAX_POINTS: usize = 4096;

/// Steps of the sum at most this many bytes apart are close enough for the processor to prefetch.
const CLOSE: usize = 8 * LINE;

/// Rows a multiple of this many bytes apart share their sets in L1, and a tile's rows all but fill
/// a set of eight ways. Packing them gained 5% at 1,024 columns on Zen 3, and lost 4% at 256.
const WAY: isize = 4096;
const CROWDED_COLUMNS: f64 = 512.0;

/// Up to this many tiles of rows, the time goes to reading `b` as much as to multiplying it.
const FEW_TILES: usize = 8;

/// Threads share out whole blocks, so a contraction is cut into this many, as long as each keeps
/// this many vector multiplications. Twice as many blocks cost square products 3%.
const BLOCKS: f64 = 16.0;
const BLOCK_PRODUCTS: f64 = 50_000.0;

/// What the driver spends on each product of the batch, however small.
const PRODUCT_CYCLES: f64 = 120.0;

/// How quickly packing reads an operand that is too large for L2, from profiles on Zen 3.
const FETCHED_BYTES_PER_CYCLE: f64 = 4.0;

/// The cycles to store an element on its own: two loads and a store.
const SCATTER_CYCLES: f64 = 1.5;

/// The axes that play one part in a matrix product, innermost first, and a block of them.
#[derive(Clone, Debug)]
pub(super) struct Group {
    pub axes: Vec<Axis>,
    pub block: Vec<Axis>,
}

impl Group {
    fn new(axes: Vec<Axis>, locality: &Locality, budget: usize, granule: usize) -> Self {
        let block = locality.block(&axes, budget, granule);
        Self { axes, block }
    }

    pub fn block_len(&self) -> usize {
        volume(&self.block) as usize
    }

    pub fn blocks(&self) -> f64 {
        (volume(&self.axes) / volume(&self.block)).ceil()
    }

    /// The stride of the innermost axis.
    pub fn step(&self, operand: usize) -> isize {
        self.axes.first().map_or(0, |axis| axis.strides[operand])
    }

    /// The extent of the innermost axis in a block.
    fn run(&self) -> usize {
        self.block.first().map_or(1, |axis| axis.extent)
    }

    /// The vectors in a block, if each run of the innermost axis starts a new one.
    fn vectors(&self, lanes: usize) -> usize {
        self.block_len() / self.run() * self.run().div_ceil(lanes)
    }

    /// Whether the points of every block are evenly spaced in `operand`.
    fn is_regular(&self, operand: usize) -> bool {
        let (mut next, mut whole) = (self.step(operand) as i128, true);
        for (part, axis) in self.block.iter().zip(&self.axes) {
            if part.extent > 1 && !(whole && part.strides[operand] as i128 == next) {
                return false;
            }
            next *= part.extent as i128;
            whole &= part.extent == axis.extent;
        }
        true
    }
}

/// A contraction seen as a batch of matrix products, vectorised along the columns.
#[derive(Debug)]
pub(super) struct Blocking {
    pub kernels: &'static Kernels,
    pub caches: Caches,
    /// Whether the nest was made by exchanging the operands.
    pub swap: bool,
    pub batch: Vec<Axis>,
    pub rows: Group,
    pub columns: Group,
    pub depth: Group,
    pub pack_a: bool,
    pub pack_b: bool,
    /// Whether all of `b` is packed before the run.
    pub prepacked: bool,
    /// The most vectors in a panel.
    pub panel_vectors: usize,
    /// Whether each run of the innermost columns starts a new vector. That wastes lanes, but lets
    /// every vector be stored whole.
    pub padded: bool,
    /// Whether a panel meets every row of a block before the next panel starts.
    pub rows_inside: bool,
    pub footprints: [f64; 3],
    pub locality: Locality,
}

/// The rows, the columns and the batch axes of `nest`.
fn classify(nest: &Nest) -> [Vec<Axis>; 3] {
    let mut groups = [Vec::new(), Vec::new(), Vec::new()];
    for &axis in &nest.kept {
        groups[part_of(&axis) as usize].push(axis);
    }
    groups
}

/// Puts the axis that is contiguous in the result first, unless padding its runs to whole vectors
/// would cost more than scattering each tile. Says whether it did.
fn pad_columns(columns: &mut [Axis], nest: &Nest, lanes: usize) -> bool {
    let Some(position) = columns.iter().position(|axis| nest.is_unit(axis, C)) else {
        return columns.is_empty();
    };
    let extent = columns[position].extent;
    let waste = extent.next_multiple_of(lanes) as f64 / extent as f64 - 1.0;
    let wasted_cycles = waste * volume(&nest.summed).min(256.0) / (2 * lanes) as f64;
    let padded = columns.len() == 1 || wasted_cycles < SCATTER_CYCLES && waste <= 3.0;
    if padded {
        columns[..=position].rotate_right(1);
    }
    padded
}

/// A sum of more terms than this has blocks of 512 at most, which lose under 8e-6 in `f32`.
const LONG_SUM: usize = 16_384;

/// `KC`: the most steps of the sum in a block of `m` rows.
fn depth_budget(
    nest: &Nest,
    m: f64,
    columns: &[Axis],
    summed: &[Axis],
    few_rows: bool,
    blocks: &BlockSizes,
    Caches { l1, l2 }: Caches,
) -> usize {
    let longest = (l2 / 256 / nest.size).clamp(blocks.kc[0], blocks.kc[1]);
    let longest = match summed {
        [axis] if nest.is_unit(axis, A) && axis.extent <= LONG_SUM => longest,
        // Packed, longer blocks of `a` would make the bands too low. In a long sum they would leave
        // no rounding to spare for adding them up.
        _ => longest.min(512),
    };
    let Some(run) = columns
        .first()
        .filter(|axis| few_rows && nest.is_unit(axis, B))
    else {
        return longest;
    };
    let in_l1 = (l1 * 2 / 3) as f64 / ((m + volume(columns)) * nest.size as f64);
    let interleaved = summed.first().is_some_and(|axis| !nest.is_unit(axis, A));
    if interleaved && in_l1 >= 32.0 && nest.footprints()[B] > l2 as f64 {
        // Both operands are narrow and every tile reads a part of each line, so keep them in L1.
        (in_l1 as usize).clamp(48, longest)
    } else if volume(summed) > 256.0 {
        // The time goes to reading `b`, which is quickest in whole runs.
        (l2 / 8 / nest.size / run.extent).clamp(128, longest)
    } else {
        longest
    }
}

/// `MC` and `NC`: the most rows and columns in a block, given its steps.
fn area_budget(
    [m, n]: [f64; 2],
    steps: usize,
    few_rows: bool,
    blocks: f64,
    kernels: &Kernels,
    caches: Caches,
) -> [usize; 2] {
    let (lanes, tile_rows) = (kernels.lanes(), kernels.tile_rows());
    let panel = lanes * kernels.blocks.nr;
    let BlockSizes {
        mc,
        nc,
        nc_few_rows,
        ..
    } = *kernels.blocks;
    let nc = if few_rows { nc_few_rows } else { nc };
    let sixteenth = caches.l2 / 16 / (steps * kernels.size);
    let height = (mc * sixteenth).clamp(4 * tile_rows, MAX_POINTS / 4);
    let width = (nc * sixteenth).clamp(panel, MAX_POINTS);
    let (mut height, mut width) = (height.min(m as usize), width.min(n as usize));
    while (m / height as f64) * (n / width as f64) < blocks {
        if width >= 4 * panel && width >= 2 * height {
            width = width.div_ceil(2).next_multiple_of(lanes);
        } else if height >= 4 * tile_rows {
            height = height.div_ceil(2).next_multiple_of(tile_rows);
        } else {
            break;
        }
    }
    [height, width]
}

impl Blocking {
    /// A `given` blocking of the sum says that `b` is packed beforehand.
    pub fn new(
        nest: &Nest,
        swap: bool,
        kernels: &'static Kernels,
        caches: Caches,
        given: Option<Group>,
    ) -> Self {
        let prepacked = given.is_some();
        let (size, lanes, tile_rows) = (nest.size, kernels.lanes(), kernels.tile_rows());
        let panel = lanes * kernels.blocks.nr;
        let footprints = nest.footprints();
        let locality = Locality::new(footprints, size);
        let [mut rows, mut columns, batch] = classify(nest);
        let mut summed = nest.summed.clone();
        let (m, n, k) = (volume(&rows), volume(&columns), volume(&summed));
        for axes in [&mut rows, &mut columns, &mut summed] {
            sort_by_key(axes, |axis| locality.distance(axis));
        }
        let padded = pad_columns(&mut columns, nest, lanes);

        let few_rows = m <= (FEW_TILES * tile_rows) as f64;
        let steps = depth_budget(nest, m, &columns, &summed, few_rows, kernels.blocks, caches);
        let depth = given.unwrap_or_else(|| Group::new(summed, &locality, steps, LINE / size));
        let vector_products = m * n * k * kernels.parts() as f64 / lanes as f64;
        let blocks = (vector_products / BLOCK_PRODUCTS).min(BLOCKS / volume(&batch));
        let [height, width] =
            area_budget([m, n], depth.block_len(), few_rows, blocks, kernels, caches);
        let rows = Group::new(rows, &locality, height, tile_rows);
        // Blocks of whole panels give plans with different rows the same packed operand.
        let seamless = columns.len() == 1;
        let columns = Group::new(
            columns,
            &locality,
            width,
            if seamless { panel } else { lanes },
        );
        let vectors = match padded {
            true => columns.vectors(lanes),
            false => columns.block_len().div_ceil(lanes),
        };
        let panel_vectors = match vectors {
            _ if seamless && columns.block != columns.axes => kernels.blocks.nr,
            // Two panels of two are quicker than one of three and one of one.
            4 => 2,
            vectors => vectors.min(kernels.blocks.nr),
        };

        let close = |operand| depth.step(operand).unsigned_abs() <= CLOSE;
        let a_is_small = m * k * size as f64 <= (caches.l1 / 2) as f64;
        // Steps of a multiple of 1024 bytes would all fall in a few cache sets.
        let a_is_read_once = n <= panel as f64 && depth.step(A) % 1024 != 0;
        let a_is_usable = depth.is_regular(A) && (close(A) || a_is_small || a_is_read_once);
        let a_is_crowded = rows.step(A) % WAY == 0 && caches.l1 <= 8 * WAY as usize;
        let pack_a = !a_is_usable || a_is_crowded && !few_rows && n >= CROWDED_COLUMNS;

        let b_has_vectors = n == 1.0 || padded && columns.step(B) == size as isize;
        let b_is_reused_little = few_rows && close(B) || m <= tile_rows as f64;
        // In place, the end of each run takes a slow tile of its own.
        let ragged = |axis: &Axis| axis.extent > lanes && !axis.extent.is_multiple_of(lanes);
        let b_is_ragged = columns.axes.first().is_some_and(ragged);
        let b_is_usable = depth.is_regular(B) && b_has_vectors && !b_is_ragged;
        let pack_b = prepacked || !(b_is_usable && b_is_reused_little);

        let rows_continue_c =
            |next: &Axis| columns.run() <= panel && next.strides[C] > rows.step(C);
        let rows_inside = (!pack_b || prepacked && few_rows)
            && columns.block_len() > rows.block_len()
            || columns.axes.get(1).is_some_and(rows_continue_c);
        Self {
            kernels,
            caches,
            swap,
            batch,
            rows,
            columns,
            depth,
            pack_a,
            pack_b,
            prepacked,
            panel_vectors,
            padded,
            rows_inside,
            footprints,
            locality,
        }
    }

    /// Rough cycles for one product of the batch: to multiply, to pack `a` once, and `b` once.
    pub fn cycles(&self) -> [f64; 3] {
        let kernels = self.kernels;
        let [m, n, k] = [&self.rows, &self.columns, &self.depth].map(|group| volume(&group.axes));
        let (lanes, run) = (kernels.lanes() as f64, self.columns.run() as f64);
        let vectors = match self.padded {
            true => n / run * (run / lanes).ceil(),
            false => (n / lanes).ceil(),
        };
        let real_rows = (m * kernels.parts() as f64).max(LOW_ROWS as f64);
        let down = (real_rows / kernels.blocks.mr as f64).ceil();
        let across = (vectors / kernels.blocks.nr as f64).ceil();
        // Two multiply-adds or loads start in a cycle, and a multiply-add takes four.
        let (height, width) = (real_rows / down, vectors / across);
        let step = (height * width).max(height + width).max(8.0) / 2.0;
        let scatter = if self.padded {
            0.0
        } else {
            SCATTER_CYCLES * m * n
        };
        let stores = down * across * (15.0 + height * width) + scatter;
        let pack = |packed: bool, group: &Group, operand: usize, len: f64| {
            let unit = |axis: &Axis| axis.strides[operand] == kernels.size as isize;
            let per_element = if group.axes.first().is_some_and(unit) {
                2.0 / lanes.min(group.run() as f64)
            } else if group.axes.iter().chain(&self.depth.axes).any(unit) {
                kernels.size as f64 / 16.0
            } else {
                1.5
            };
            let strided = self.depth.step(operand).unsigned_abs() > CLOSE;
            match packed {
                true if operand == B && self.prepacked => 0.0,
                true => 80.0 + len.max(lanes) * k * per_element,
                // Each step of the microkernel then waits for a new cache line.
                false if strided && operand == A => 0.5 * len * k,
                false if strided => len * k / lanes,
                false => 0.0,
            }
        };
        [
            PRODUCT_CYCLES + down * across * step * k + stores * self.depth.blocks(),
            pack(self.pack_a, &self.rows, A, m),
            pack(self.pack_b, &self.columns, B, n),
        ]
    }

    /// As [`cycles`](Self::cycles), for tasks that each pack the same parts of the operands, and so
    /// fetch a large one again.
    pub fn cycles_in_tasks(&self) -> [f64; 3] {
        let fetch = |packed: bool, group: &Group| {
            let bytes = volume(&group.axes) * volume(&self.depth.axes) * self.kernels.size as f64;
            match packed && self.caches.is_far(bytes) {
                true => bytes / FETCHED_BYTES_PER_CYCLE,
                false => 0.0,
            }
        };
        let [multiply, pack_a, pack_b] = self.cycles();
        [
            multiply,
            pack_a + fetch(self.pack_a, &self.rows),
            pack_b + fetch(self.pack_b && !self.prepacked, &self.columns),
        ]
    }

    pub fn total_cycles(&self) -> f64 {
        self.cycles().iter().sum::<f64>() * volume(&self.batch)
    }
}
