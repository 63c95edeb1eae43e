//! Turns a scheduled graph into kernel calls and chains.
//!
//! A value takes only the room that its variation within a tile needs: a scalar, a row, a column
//! or a whole tile. Loads are read where they lie when their rows are contiguous, and a value that
//! is only stored is computed straight into its output.

mod chains;
mod reductions;

use eingraph_ir::DType;

use super::draft::{Draft, DraftWork, REGISTER};
use super::graph::{Constant, Graph, Op};
use super::place::{Place, Shape, Streams, WHOLE};
use super::program::{CONSTANTS, Loop, Pass, Program, Span, Total};
use super::registers::Registers;
use super::schedule::Schedule;
use super::tiling::Tiling;
use super::traffic;
use crate::Level;
use crate::cache::LINE;
use crate::tile::{self, Action, Kernel, LANES, Strides, Tile};

/// The points times nodes between two looks at the stop: 20 µs of the quickest functions, and
/// 30 ms of the slowest.
const POLLED_WORK: usize = 1 << 19;

pub(super) fn compile(graph: &Graph, level: Level) -> Program {
    let (tiling, variation) = (Tiling::new(graph), graph.variation());
    let schedule = Schedule::new(graph, &tiling, &variation);
    let streams = Streams::new(graph);
    let loops = tiling.kept.iter().chain(&tiling.reduced);
    let loops: Vec<Loop> = loops.map(|&axis| streams.walk(&tiling, axis)).collect();
    let row_tiles: usize = loops[tiling.kept.len()..].iter().map(|l| l.trips).product();
    let mut compiler = Compiler {
        graph,
        tiling: &tiling,
        schedule: &schedule,
        streams: &streams,
        level,
        levels: row_tiles.ilog2() as usize + 1,
        whole_rows: (tiling.cols.axis)
            .is_none_or(|axis| graph.axes[axis].extent == tiling.cols.len),
        uses: Vec::new(),
        variation,
        values: vec![Held::default(); graph.nodes.len()],
        segment: 0,
        segments: schedule.segments.iter().map(|_| Vec::new()).collect(),
        totals: (0..schedule.passes()).map(|_| Vec::new()).collect(),
        constants: Vec::new(),
        registers: Registers::default(),
        partial_bytes: 0,
        streams_stores: false,
    };
    for segment in 0..schedule.segments.len() {
        compiler.compile_segment(segment);
    }

    traffic::add_prefetches(graph, &tiling, &schedule, &streams, &mut compiler.segments);
    let (rows, cols) = (tiling.rows.len, tiling.cols.len);
    let spans = [rows, cols, rows * cols, rows, 1, graph.depth];
    let scratch_bytes = compiler.registers.assign(&mut compiler.segments);
    let (mut steps, mut entries) = (Vec::new(), vec![0]);
    for segment in compiler.segments {
        steps.extend(segment.into_iter().map(|draft| draft.finish(&spans, level)));
        entries.push(steps.len());
    }
    let mut passes = Vec::new();
    for (pass, totals) in compiler.totals.into_iter().enumerate() {
        let at = &entries[schedule.body(pass)..];
        passes.push(Pass {
            body: at[0]..at[1],
            totals,
            after: at[1]..at[2],
        });
    }
    entries.truncate(schedule.body(0) + 1);
    Program {
        constants: compiler.constants,
        partial_bytes: compiler.partial_bytes,
        streams_stores: compiler.streams_stores,
        streams: streams.describe(),
        loops,
        kept_loops: tiling.kept.len(),
        spans,
        steps,
        entries,
        poll_interval: POLLED_WORK / (rows * cols * (graph.nodes.len() + graph.depth)) + 1,
        passes,
        scratch_bytes,
    }
}

/// What is known of a node that has been computed.
#[derive(Clone, Copy, Default)]
struct Held {
    place: Option<Place>,
    /// A copy that fills a whole tile without gaps.
    dense: Option<Place>,
    segment: usize,
}

struct Compiler<'a> {
    graph: &'a Graph,
    tiling: &'a Tiling,
    schedule: &'a Schedule,
    streams: &'a Streams<'a>,
    level: Level,
    /// The depth of the pairwise merge of a row's tiles.
    levels: usize,
    /// Whether a tile covers all of its column axis, so that its width never changes.
    whole_rows: bool,
    /// How often each node of the current segment is used while it holds its value.
    uses: Vec<usize>,
    variation: Vec<u64>,
    values: Vec<Held>,
    /// The segment that steps are added to.
    segment: usize,
    segments: Vec<Vec<Draft>>,
    totals: Vec<Vec<Total>>,
    constants: Vec<Constant>,
    registers: Registers,
    partial_bytes: usize,
    streams_stores: bool,
}

impl Compiler<'_> {
    fn node(&mut self, id: usize) {
        let (node, shape) = (&self.graph.nodes[id], self.shape(id));
        let mut segment = self.segment;
        let place = match node.op {
            Op::Constant(constant) => {
                self.constants.push(constant);
                Place {
                    base: CONSTANTS,
                    offset: (self.constants.len() - 1) * size_of::<Constant>(),
                    strides: Strides::default(),
                    dtype: node.dtype,
                }
            }
            Op::Load(_) if node.depth_stride.is_some() => self.panel(id),
            Op::Outer(reducer, term) => self.outer(id, reducer, term),
            Op::Load(_) => {
                let from = self.streams.place(id, self.tiling);
                if from.is_contiguous(shape) {
                    from
                } else {
                    let to = self.destination(id);
                    self.copy(id, shape, to, from)
                }
            }
            Op::Store(_) => self.store(id),
            Op::Index => {
                let places = [self.destination(id), self.streams.place(id, self.tiling)];
                let (spans, oriented) = self.orient(shape, &places);
                self.push(
                    id,
                    tile::positions(node.dtype, self.level),
                    spans,
                    &oriented,
                );
                places[0]
            }
            Op::Map(function) => {
                let dtype = self.graph.nodes[node.operands[node.operands.len() - 1]].dtype;
                self.map(id, tile::function(function, dtype, self.level))
            }
            Op::Cast => {
                let from = self.graph.nodes[node.operands[0]].dtype;
                self.map(id, tile::cast(from, node.dtype, self.level))
            }
            Op::Unscale => self.map(id, tile::unscale(node.dtype)),
            Op::Reduce(reducer, term) => match self.schedule.pass_of(segment) {
                Some(pass) => {
                    segment += 1;
                    self.total(id, reducer, term, pass)
                }
                None => {
                    let to = self.destination(id);
                    self.fold(id, reducer, term, to)
                }
            },
        };
        self.hold(id, place);
        self.values[id].segment = segment;
    }

    fn hold(&mut self, id: usize, place: Place) {
        self.values[id] = Held {
            place: Some(place),
            dense: None,
            segment: self.segment,
        };
    }

    fn shape(&self, id: usize) -> Shape {
        Shape {
            rows: self.variation[id] & self.tiling.rows.set() != 0,
            cols: self.variation[id] & self.tiling.cols.set() != 0,
        }
    }

    fn place(&self, id: usize) -> Place {
        self.values[id].place.expect("operands are scheduled first")
    }

    /// Whether rows are too short for a block, so that whole tiles must be walked as one vector.
    fn flattens(&self, shape: Shape) -> bool {
        shape == WHOLE && self.whole_rows && self.tiling.cols.len < LANES
    }

    /// Whether a whole tile here can be walked as one vector.
    fn is_flat(&self, place: Place) -> bool {
        let Strides { row, col } = place.strides;
        let is_dense = self.whole_rows && row == col.wrapping_mul(self.tiling.cols.len as isize);
        is_dense || place.strides == Strides::SPILLED
    }

    /// The layout in scratch of a value of this shape with elements of `size` bytes, and its own size.
    fn packed(&self, shape: Shape, size: usize) -> (Strides, usize) {
        let mut row_bytes = size * if shape.cols { self.tiling.cols.len } else { 1 };
        if shape == WHOLE && !self.whole_rows && row_bytes.is_multiple_of(2 * LINE) {
            // An odd number of lines spreads a column over all the cache's sets.
            row_bytes += LINE;
        }
        let strides = Strides {
            row: if shape.rows { row_bytes as isize } else { 0 },
            col: if shape.cols { size as isize } else { 0 },
        };
        (
            strides,
            row_bytes * if shape.rows { self.tiling.rows.len } else { 1 },
        )
    }

    fn register(&mut self, shape: Shape, dtype: DType) -> Place {
        self.sized_register(shape, dtype, dtype.size())
    }

    fn sized_register(&mut self, shape: Shape, dtype: DType, size: usize) -> Place {
        let (strides, bytes) = self.packed(shape, size);
        Place {
            base: REGISTER,
            offset: self.registers.create(bytes),
            strides,
            dtype,
        }
    }

    /// Where to compute node `id`: its output if nothing else needs it, or else a register.
    fn destination(&mut self, id: usize) -> Place {
        let shape = self.shape(id);
        if let Some(next) = self.graph.nodes.get(id + 1)
            && next.is_store()
            && next.operands == [id]
            && self.uses[id] == 1
            && self.schedule.segments[self.segment].contains(&(id + 1))
            && !self.graph.is_in_place()
            && self.streaming_kernel(id + 1).is_none()
            && self.variation[id + 1] == self.variation[id]
        {
            let output = self.streams.place(id + 1, self.tiling);
            if output.is_contiguous(shape) && (self.is_flat(output) || !self.flattens(shape)) {
                return output;
            }
        }
        let node = &self.graph.nodes[id];
        self.sized_register(shape, node.dtype, node.size())
    }

    fn streaming_kernel(&self, store: usize) -> Option<Kernel> {
        traffic::streaming_kernel(self.graph, self.tiling, store, self.level)
    }

    fn map(&mut self, id: usize, kernel: Kernel) -> Place {
        let shape = self.shape(id);
        let mut places = vec![self.destination(id)];
        for &operand in &self.graph.nodes[id].operands {
            let place = self.place(operand);
            let spread = self.flattens(shape) && !self.is_flat(place);
            places.push(if spread { self.dense(operand) } else { place });
        }
        let (spans, oriented) = self.orient(shape, &places);
        self.push(id, kernel, spans, &oriented);
        places[0]
    }

    /// Spreads node `id` over a whole tile, as seldom as the node itself is computed.
    fn dense(&mut self, id: usize) -> Place {
        if let Some(dense) = self.values[id].dense {
            return dense;
        }
        let (from, to) = (
            self.place(id),
            self.register(WHOLE, self.graph.nodes[id].dtype),
        );
        let rows = if self.shape(id).rows {
            Span::Rows
        } else {
            Span::AllRows
        };
        let current = std::mem::replace(&mut self.segment, self.values[id].segment);
        self.push_copy(id, [rows, Span::Cols], to, from);
        self.segment = current;
        self.values[id].dense = Some(to);
        to
    }

    fn store(&mut self, id: usize) -> Place {
        let (to, shape) = (self.streams.place(id, self.tiling), self.shape(id));
        let from = self.place(self.graph.nodes[id].operands[0]);
        if from.is_contiguous(shape)
            && let Some(kernel) = self.streaming_kernel(id)
        {
            let (spans, places) = self.orient(shape, &[to, from]);
            self.push(id, kernel, spans, &places);
            self.streams_stores = true;
        } else if to != from {
            self.copy(id, shape, to, from);
        }
        to
    }

    fn copy(&mut self, id: usize, shape: Shape, to: Place, from: Place) -> Place {
        let (spans, places) = self.orient(shape, &[to, from]);
        self.push_copy(id, spans, places[0], places[1]);
        to
    }

    fn push_copy(&mut self, id: usize, spans: [Span; 2], to: Place, from: Place) {
        let is_float = matches!(to.dtype, DType::F32 | DType::F64);
        if is_float && to.strides.col == to.size() && [0, to.size()].contains(&from.strides.col) {
            let links = [(Action::Load, from), (Action::Store, to)];
            let links = links.map(|(action, place)| (action, [place.tile(), Tile::default()]));
            self.push_draft(id, DraftWork::Chain(to.dtype, links.to_vec()), spans);
        } else {
            let kernel = tile::copy(to.dtype, to.strides, from.strides, self.level);
            self.push(id, kernel, spans, &[to, from]);
        }
    }

    /// How a kernel walks a value of this shape, with the longest vectors that `places` allow.
    fn orient(&self, shape: Shape, places: &[Place]) -> ([Span; 2], Vec<Place>) {
        let mut places = places.to_vec();
        let cols = match (shape.rows, shape.cols) {
            (false, false) => Span::One,
            (false, true) => Span::Cols,
            (true, false) => {
                for place in &mut places {
                    place.strides.col = place.strides.row;
                }
                Span::Rows
            }
            (true, true) if places.iter().all(|&place| self.is_flat(place)) => Span::Area,
            (true, true) => return ([Span::Rows, Span::Cols], places),
        };
        ([Span::One, cols], places)
    }

    fn push(&mut self, id: usize, kernel: Kernel, shape: [Span; 2], places: &[Place]) {
        let mut tiles = [Tile::default(); 4];
        for (tile, place) in tiles.iter_mut().zip(places) {
            *tile = place.tile();
        }
        self.push_draft(id, DraftWork::Kernel(kernel, tiles), shape);
    }

    fn push_draft(&mut self, id: usize, work: DraftWork, shape: [Span; 2]) {
        let origin = self.graph.nodes[id].origin;
        self.segments[self.segment].push(Draft {
            work,
            shape,
            origin,
        });
    }
}
