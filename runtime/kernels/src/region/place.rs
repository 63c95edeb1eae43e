//! Where the elements of a tile lie, and how those of loads and stores move with the loops.

use eingraph_ir::DType;

use super::graph::{Graph, Op, Source};
use super::program::{FIRST_STREAM, Loop, Stream};
use super::tiling::{Side, Tiling};
use crate::Reach;
use crate::tile::{Strides, Tile};

/// The nodes that move with the loops: loads, stores and indices.
pub(super) struct Streams<'a> {
    graph: &'a Graph,
    nodes: Vec<usize>,
}

impl<'a> Streams<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let moves = |&id: &usize| graph.nodes[id].touches_memory() || graph.nodes[id].counts();
        let nodes = (0..graph.nodes.len()).filter(moves).collect();
        Self { graph, nodes }
    }

    /// Converts elements of node `id` to bytes. If that wraps, `run` refuses every operand.
    pub fn bytes(&self, id: usize, elements: isize) -> isize {
        let node = &self.graph.nodes[id];
        let size = if node.counts() { 1 } else { node.dtype.size() };
        elements.wrapping_mul(size as isize)
    }

    pub fn stride(&self, id: usize, axis: usize) -> isize {
        self.bytes(id, self.graph.nodes[id].access.strides[axis])
    }

    /// The current tile of node `id`.
    pub fn place(&self, id: usize, tiling: &Tiling) -> Place {
        let stride = |side: Side| side.axis.map_or(0, |axis| self.stride(id, axis));
        Place {
            base: FIRST_STREAM + self.nodes.partition_point(|&other| other < id),
            offset: 0,
            strides: Strides {
                row: stride(tiling.rows),
                col: stride(tiling.cols),
            },
            dtype: self.graph.nodes[id].dtype,
        }
    }

    pub fn walk(&self, tiling: &Tiling, axis: usize) -> Loop {
        let (extent, step) = (self.graph.axes[axis].extent, tiling.step(axis));
        let side = [tiling.rows, tiling.cols]
            .iter()
            .position(|s| s.axis == Some(axis));
        let moves = |&id: &usize| self.stride(id, axis).wrapping_mul(step as isize);
        Loop {
            trips: extent.div_ceil(step),
            moves: self.nodes.iter().map(moves).collect(),
            edge: side.map(|side| (side, (extent - 1) % step + 1)),
        }
    }

    pub fn describe(&self) -> Vec<Stream> {
        let describe = |&id: &usize| {
            let node = &self.graph.nodes[id];
            let extents = self.graph.axes.iter().map(|axis| axis.extent);
            let axes = extents.zip(node.access.strides.iter().copied());
            let axes = axes.chain(node.depth_stride.map(|stride| (self.graph.depth, stride)));
            Stream {
                source: match node.op {
                    Op::Load(source) => source,
                    Op::Store(output) => Source::Output(output),
                    _ => Source::Position,
                },
                dtype: node.dtype,
                reach: Reach::new(node.access.offset, axes),
                offset: self.bytes(id, node.access.offset),
            }
        };
        self.nodes.iter().map(describe).collect()
    }
}

/// Whether a value differs between the rows of a tile, and between its columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    pub rows: bool,
    pub cols: bool,
}

pub(super) const WHOLE: Shape = Shape {
    rows: true,
    cols: true,
};

/// Where a tile's elements lie.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    pub base: usize,
    pub offset: usize,
    pub strides: Strides,
    pub dtype: DType,
}

impl Place {
    pub fn tile(self) -> Tile {
        Tile {
            base: self.base,
            offset: self.offset,
            strides: self.strides,
        }
    }

    pub fn with_strides(self, row: isize, col: isize) -> Self {
        let strides = Strides { row, col };
        Self { strides, ..self }
    }

    pub fn size(self) -> isize {
        self.dtype.size() as isize
    }

    /// Whether the vectors of a value of this shape are contiguous here.
    pub fn is_contiguous(self, shape: Shape) -> bool {
        match (shape.rows, shape.cols) {
            (_, true) => self.strides.col == self.size(),
            (true, false) => self.strides.row == self.size(),
            (false, false) => true,
        }
    }
}
