//! Chooses a region's tile and the order of the loops around it, from its strides.
//!
//! A tile spans two axes. Vectors run along its columns, so that is the axis on which the fewest
//! elements must be gathered. Nothing here depends on the thread count.

use eingraph_ir::Reducer;

use super::graph::{Graph, Node, Op};
use crate::cache::LINE;
use crate::tile::{LANES, OUTER_ROWS};

/// The scratch that a tile's live values may fill: half of a 32 KiB L1 cache.
const TILE_BYTES: usize = 16 << 10;
/// The same for a tile that keeps a row between passes or is transposed: under half of Zen 3's L2.
const LARGE_TILE_BYTES: usize = 192 << 10;
/// The most columns in a tile, which leaves at most 256 terms in each lane of an `f32` sum.
const MOST_POINTS: usize = 8192;
/// The most rows that a tile sums one after another.
const MOST_SUMMED_ROWS: usize = 256;
/// Rows that a reduction down a wide tile reads side by side.
const STREAMED_ROWS: usize = 16;
/// The tile of a reduction down wide rows that needs no scratch. From 16 to 256 rows, and from 512
/// to 8,192 columns, all ran at the memory's speed on Zen 5.
const BANDED_ROWS: usize = 64;
const BANDED_COLUMNS: usize = 2048;
/// The points in any other tile that needs no scratch. With 8,192, sums of short rows were a
/// quarter slower, since each tile starts cold.
const UNBUFFERED_POINTS: usize = 8 * MOST_POINTS;
/// The run in which a transposed operand is read or written. With 32 elements a large transpose
/// took half as long again, and with 256 the other side's runs were too short to stream.
const TRANSPOSED_ROWS: usize = 128;
/// The longest row in a tile of an outer reduction, in bytes, so that it has room for a few patches.
const OUTER_ROW_BYTES: usize = 2048;
/// A gathered access whose weight is below this is left to the cache.
const HEAVY: f64 = 0.1;

pub(super) struct Tiling {
    pub rows: Side,
    pub cols: Side,
    /// The loops over kept axes, outermost first. An axis that one tile covers has none.
    pub kept: Vec<usize>,
    /// The loops over reduced axes, which run inside the others.
    pub reduced: Vec<usize>,
}

/// One side of a tile.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub axis: Option<usize>,
    pub len: usize,
}

impl Side {
    /// The set of axes along which the elements on this side differ.
    pub fn set(self) -> u64 {
        self.axis.map_or(0, |axis| 1 << axis)
    }
}

impl Tiling {
    pub fn new(graph: &Graph) -> Self {
        let survey = Survey::new(graph);
        let outer = graph
            .nodes
            .iter()
            .find(|node| matches!(node.op, Op::Outer(..)));
        let (rows, cols, (height, width)) = outer.map_or_else(
            || {
                let cols = survey.cheapest(&|axis| Some(survey.vector_cost(axis)));
                let rows = cols.and_then(|cols| survey.row_axis(cols));
                (
                    rows,
                    cols,
                    cols.map_or((1, 1), |cols| survey.tile(rows, cols)),
                )
            },
            |outer| survey.outer_tile(outer),
        );
        let mut tiling = Self {
            rows: Side {
                axis: rows.filter(|_| height > 1),
                len: height,
            },
            cols: Side {
                axis: cols,
                len: width,
            },
            kept: Vec::new(),
            reduced: Vec::new(),
        };

        let mut left = graph.axes_where(|axis| tiling.step(axis) < graph.axes[axis].extent);
        let outermost =
            cols.filter(|&cols| outer.is_some() || survey.reuses_tile(tiling.rows.set(), cols));
        let depth = |axis| match outermost {
            Some(outermost) if axis == outermost => f64::NEG_INFINITY,
            _ if outer.is_some() && Some(axis) == rows => f64::MAX,
            _ => -survey.distance(axis),
        };
        while let Some(axis) = survey.cheapest(&|axis| (left >> axis & 1 == 1).then(|| depth(axis)))
        {
            left &= !(1 << axis);
            if graph.axes[axis].reduced {
                tiling.reduced.push(axis);
            } else {
                tiling.kept.push(axis);
            }
        }
        tiling
    }

    /// How far a loop over `axis` moves in one turn.
    pub fn step(&self, axis: usize) -> usize {
        let mut sides = [self.rows, self.cols].into_iter();
        sides
            .find(|side| side.axis == Some(axis))
            .map_or(1, |side| side.len)
    }
}

struct Survey<'a> {
    graph: &'a Graph,
    variation: Vec<u64>,
    /// Each load and store, with the share of the region's points at which it meets a new element.
    traffic: Vec<(&'a Node, f64)>,
    reductions: usize,
}

impl<'a> Survey<'a> {
    fn new(graph: &'a Graph) -> Self {
        let mut traffic = Vec::new();
        for node in graph.nodes.iter().filter(|node| node.touches_memory()) {
            // A scattered store costs more than a gathered load, since it also reads its line.
            let mut weight = if node.is_store() { 1.5 } else { 1.0 };
            for (axis, &stride) in graph.axes.iter().zip(&node.access.strides) {
                if stride == 0 {
                    weight /= axis.extent as f64;
                }
            }
            traffic.push((node, weight));
        }
        Self {
            graph,
            variation: graph.variation(),
            traffic,
            reductions: graph.nodes.iter().filter(|n| n.is_reduction()).count(),
        }
    }

    fn extent(&self, axis: usize) -> usize {
        self.graph.axes[axis].extent
    }

    fn is_reduced(&self, axis: usize) -> bool {
        self.graph.axes[axis].reduced
    }

    /// The last axis of least cost, among those that have one.
    fn cheapest(&self, cost: &dyn Fn(usize) -> Option<f64>) -> Option<usize> {
        let mut best = (None, f64::INFINITY);
        for axis in 0..self.graph.axes.len() {
            if let Some(cost) = cost(axis).filter(|&cost| cost <= best.1) {
                best = (Some(axis), cost);
            }
        }
        best.0
    }

    /// The mean binary logarithm of the strides along `axis`.
    fn distance(&self, axis: usize) -> f64 {
        let (mut sum, mut total) = (0.0, 0.0);
        for &(node, weight) in &self.traffic {
            if let Some(log) = node.access.strides[axis].unsigned_abs().checked_ilog2() {
                sum += weight * f64::from(log);
                total += weight;
            }
        }
        if total > 0.0 { sum / total } else { 64.0 }
    }

    /// Roughly the cycles for each point that vectors along `axis` waste.
    fn vector_cost(&self, axis: usize) -> f64 {
        let (extent, reductions) = (self.extent(axis) as f64, self.reductions as f64);
        let mut cost = 3.0 / extent + self.distance(axis) / 1024.0;
        for &(node, weight) in &self.traffic {
            if is_gathered(node, axis) {
                cost += weight;
            }
        }
        if self.is_reduced(axis) {
            cost += reductions * 8.0 / extent;
        }
        // Short rows are reduced a lane at a time, and their totals spread out for a second pass.
        if self.extent(axis) < LANES && (!self.is_reduced(axis) || self.has_second_pass()) {
            cost += reductions * 3.0;
        }
        cost
    }

    /// The axis along which the heaviest gathered access is densest, if that is not `cols`.
    fn transposed_axis(&self, cols: usize) -> Option<usize> {
        let mut heaviest = (None, HEAVY);
        for &(node, weight) in &self.traffic {
            let stride = |axis: usize| node.access.strides[axis].unsigned_abs() as f64;
            let densest = self.cheapest(&|axis| Some(stride(axis)).filter(|&s| s > 0.0));
            if is_gathered(node, cols) && densest != Some(cols) && weight > heaviest.1 {
                heaviest = (densest, weight);
            }
        }
        heaviest.0
    }

    fn row_axis(&self, cols: usize) -> Option<usize> {
        // A tile that a reduction reads spans a reduced axis, so partial results are vectors.
        let must_reduce = self.reductions > 0 && !self.is_reduced(cols);
        let transposed = self.transposed_axis(cols);
        self.cheapest(&|axis| {
            let points = self.extent(axis) as f64 * self.extent(cols) as f64;
            let distance = if Some(axis) == transposed {
                -8.0
            } else {
                self.distance(axis)
            };
            let allowed = axis != cols && (self.is_reduced(axis) || !must_reduce);
            // Each tile has a fixed cost, which outweighs locality below about a hundred points.
            allowed.then_some(distance + 1024.0 / points)
        })
    }

    /// The axes and the sides of a tile in which one operand of `outer` varies along the rows, and
    /// the other along the columns.
    fn outer_tile(&self, outer: &Node) -> (Option<usize>, Option<usize>, (usize, usize)) {
        let [a, b] = [0, 1].map(|operand| self.variation[outer.operands[operand]]);
        let cols =
            self.cheapest(&|axis| ((a ^ b) >> axis & 1 == 1).then(|| self.vector_cost(axis)));
        let others = if cols.is_some_and(|cols| a >> cols & 1 == 1) {
            b & !a
        } else {
            a & !b
        };
        let rows =
            self.cheapest(&|axis| (others >> axis & 1 == 1).then(|| -(self.extent(axis) as f64)));
        let [height, width] = [rows, cols].map(|axis| axis.map_or(1, |axis| self.extent(axis)));
        // Whole patches of any level, with the panel in the L1 cache if it can be.
        let (size, patch) = (outer.dtype.size(), 4 * LINE / outer.dtype.size());
        let most = (2 * TILE_BYTES / size / self.graph.depth).min(OUTER_ROW_BYTES / size);
        let width = width.min((most / patch).max(1) * patch);
        let most = (TILE_BYTES / size / width).next_multiple_of(OUTER_ROWS);
        (rows, cols, (height.min(most), width))
    }

    /// The rows and columns of a tile.
    fn tile(&self, rows: Option<usize>, cols: usize) -> (usize, usize) {
        let (height, width) = (rows.map_or(1, |axis| self.extent(axis)), self.extent(cols));
        let live = self.live_bytes(cols);
        let bytes = live.max(1);
        let sums_rows = self.reductions > 0 && rows.is_some_and(|axis| self.is_reduced(axis));
        let sums_columns = self.reductions > 0 && self.is_reduced(cols);
        let in_l1 = (TILE_BYTES / bytes).clamp(8 * LANES, MOST_POINTS);
        let in_l2 = (LARGE_TILE_BYTES / bytes).clamp(8 * LANES, 4 * MOST_POINTS);
        let second_pass = self.has_second_pass();

        // The tile's size, and the rows that it must have even if that makes them short.
        let (points, least_rows) = if sums_rows && !sums_columns {
            let streams = self.traffic.iter().any(|&(_, weight)| weight > HEAVY);
            if second_pass && height <= MOST_SUMMED_ROWS && height * 4 * LANES <= in_l2 {
                (in_l1, height)
            } else if streams && live == 0 {
                (BANDED_ROWS * BANDED_COLUMNS, BANDED_ROWS)
            } else if !streams {
                (in_l1, 4 * STREAMED_ROWS)
            } else {
                (in_l1.max(in_l2.min(MOST_POINTS / 2)), STREAMED_ROWS)
            }
        } else if rows.is_some() && rows == self.transposed_axis(cols) {
            let points = if width > LANES && height > LANES {
                in_l2
            } else {
                in_l1
            };
            (points, TRANSPOSED_ROWS)
        } else if sums_columns && second_pass && width <= in_l2 {
            (in_l1.max(width), 1)
        } else if live == 0 {
            (UNBUFFERED_POINTS, 1)
        } else {
            (in_l1, 1)
        };
        let least_rows = least_rows.min(height);
        let is_complex_sum =
            |node: &Node| matches!(node.op, Op::Reduce(Reducer::Sum, _)) && node.dtype.is_complex();
        // Vectors of complex numbers have fewer lanes to share the terms.
        let most_columns = match sums_columns && self.graph.nodes.iter().any(is_complex_sum) {
            true => MOST_POINTS / 4,
            false => MOST_POINTS,
        };
        let width = even_share(width, (points / least_rows).clamp(4 * LANES, most_columns));
        let most_rows = if sums_rows {
            MOST_SUMMED_ROWS
        } else {
            MOST_POINTS
        };
        let rows = (points / width).clamp(least_rows, most_rows);
        (even_share(height, rows), width)
    }

    /// The most bytes for each point that wait in the cache between two steps.
    fn live_bytes(&self, cols: usize) -> usize {
        let (graph, nodes, mut uses) = (self.graph, &self.graph.nodes, self.graph.uses());
        let (reduced, second_pass) = (graph.reduced_axes(), self.has_second_pass());
        // Whether each value is needed outside a chain.
        let mut escapes: Vec<bool> = (0..nodes.len()).map(|id| !graph.has_link(id)).collect();
        for (id, node) in nodes.iter().enumerate() {
            let in_chain = graph.has_link(id) || (node.is_store() && !is_gathered(node, cols));
            for &operand in &node.operands {
                escapes[operand] |= !in_chain;
            }
        }
        let mut sizes = vec![0; nodes.len()];
        let (mut live, mut most) = (0, 0);
        for (id, node) in nodes.iter().enumerate() {
            let varies = self.variation[id];
            let is_tile = varies >> cols & 1 == 1 && (reduced == 0 || varies & reduced != 0);
            let waits = match node.op {
                Op::Load(_) => second_pass || is_gathered(node, cols),
                Op::Store(_) => false,
                _ => escapes[id],
            };
            if is_tile && waits {
                sizes[id] = node.dtype.size();
            }
            live += sizes[id];
            most = live.max(most);
            for &operand in &node.operands {
                uses[operand] -= 1;
                live -= if uses[operand] == 0 {
                    sizes[operand]
                } else {
                    0
                };
            }
        }
        most
    }

    /// Whether some point needs a reduction of its own row.
    fn has_second_pass(&self) -> bool {
        let reduced = self.graph.reduced_axes();
        let mut needed: Vec<bool> = self
            .variation
            .iter()
            .map(|set| set & reduced != 0)
            .collect();
        self.graph.mark_sources(&mut needed, &|_| true);
        let mut nodes = self.graph.nodes.iter().zip(needed);
        nodes.any(|(node, needed)| needed && node.is_reduction())
    }

    /// Whether a whole tile of some load stays the same along a kept axis, as in a distance matrix.
    fn reuses_tile(&self, rows: u64, cols: usize) -> bool {
        let (tile, kept) = (
            rows | 1 << cols,
            self.graph.axes_where(|a| !self.is_reduced(a)),
        );
        let mut nodes = self.graph.nodes.iter().zip(&self.variation);
        let reused = |varies: u64| varies & tile == tile && varies & kept != kept;
        rows != 0 && nodes.any(|(node, &varies)| node.touches_memory() && reused(varies))
    }
}

fn is_gathered(node: &Node, cols: usize) -> bool {
    !matches!(node.access.strides[cols], 0 | 1)
}

/// A length of at most `limit` that cuts `extent` into near-equal parts, in whole blocks if it can.
fn even_share(extent: usize, limit: usize) -> usize {
    if extent <= limit {
        return extent;
    }
    let unit = if limit >= LANES { LANES } else { 1 };
    let parts = extent.div_ceil(limit / unit * unit);
    extent.div_ceil(parts).next_multiple_of(unit)
}
