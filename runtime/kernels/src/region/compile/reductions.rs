//! The steps of reductions: within a tile, over the tiles of a pass, or shaped like a product.

use eingraph_ir::{Reducer, sort_by_key};

use super::super::draft::REGISTER;
use super::super::place::{Place, Shape};
use super::super::program::{SCRATCH, Span, Total};
use super::super::registers::ALIGN;
use super::Compiler;
use crate::cache::LINE;
use crate::tile::{self, Direction, Kernel, Term};

impl Compiler<'_> {
    /// Reduces one tile of the operands of node `id` into `to`.
    pub(super) fn fold(&mut self, id: usize, reducer: Reducer, term: Term, to: Place) -> Place {
        let (node, shape) = (&self.graph.nodes[id], self.shape(id));
        let reduced = self.graph.reduced_axes();
        let across = self.tiling.cols.set() & reduced != 0;
        let down = self.tiling.rows.set() & reduced != 0;
        let spans = [
            if down || shape.rows {
                Span::Rows
            } else {
                Span::One
            },
            if across || shape.cols {
                Span::Cols
            } else {
                Span::One
            },
        ];

        // Terms are symmetric, so an operand that is constant along the columns can go last.
        let mut places: Vec<Place> = node.operands.iter().map(|&n| self.place(n)).collect();
        if places[0].strides.col == 0 {
            places.reverse();
        }
        let mut direction = if across {
            Direction::Across
        } else {
            Direction::Down
        };
        for (position, place) in places.iter_mut().enumerate() {
            if place.strides.col != 0 || spans[1] == Span::One {
                continue;
            }
            if position == 1 && !across {
                direction = Direction::DownWithColumn;
            } else {
                let rows = place.strides.row != 0;
                let spread = self.register(Shape { rows, cols: true }, place.dtype);
                *place = self.copy(id, Shape { rows, cols: true }, spread, *place);
            }
        }

        let vector = |place: Place| place.with_strides(0, node.size() as isize);
        let level = self.level;
        let first_kernel = |direction| match node.is_scaled() {
            true => tile::product(node.dtype, direction, level),
            false => tile::fold(reducer, term, node.dtype, direction, level),
        };
        if reducer.gives_position() {
            let kernel = tile::locate(reducer, places[0].dtype, direction, self.level);
            let start = self.streams.place(id, self.tiling);
            self.push(id, kernel, spans, &[vector(to), places[0], start]);
            return to;
        }
        if !(across && down) {
            places.insert(0, vector(to));
            self.push(id, first_kernel(direction), spans, &places);
            return to;
        }
        // Both sides are reduced, the longer one first.
        let rows = self.tiling.cols.len > self.tiling.rows.len;
        let line =
            vector(self.sized_register(Shape { rows, cols: !rows }, node.dtype, node.size()));
        let first = if rows {
            Direction::Across
        } else {
            Direction::Down
        };
        places.insert(0, line);
        self.push(id, first_kernel(first), spans, &places);
        let kernel = self.merge(id, reducer, direction);
        let len = spans[usize::from(!rows)];
        self.push(id, kernel, [Span::One, len], &[vector(to), line]);
        to
    }

    /// The kernel that reduces partial results of node `id`.
    fn merge(&self, id: usize, reducer: Reducer, direction: Direction) -> Kernel {
        let node = &self.graph.nodes[id];
        if reducer.gives_position() {
            tile::merge_located(reducer)
        } else if node.is_scaled() {
            tile::merge_products(node.dtype, direction)
        } else {
            tile::fold(reducer, Term::Plain, node.dtype, direction, self.level)
        }
    }

    /// Reduces node `id` over all the tiles of a pass.
    pub(super) fn total(&mut self, id: usize, reducer: Reducer, term: Term, pass: usize) -> Place {
        let (dtype, shape) = (self.graph.nodes[id].dtype, self.shape(id));
        let element_bytes = self.graph.nodes[id].size();
        let (strides, bytes) = self.packed(shape, element_bytes);
        let slot_bytes = bytes.next_multiple_of(ALIGN);
        let slots = self
            .registers
            .reserve((Total::LEVELS + self.levels) * slot_bytes);
        let slot = |slot: usize| Place {
            base: SCRATCH,
            offset: slots + slot * slot_bytes,
            strides,
            dtype,
        };
        self.fold(id, reducer, term, slot(Total::PARTIAL));
        let merge = self.merge(id, reducer, Direction::Down);
        let len = self.orient(shape, &[]).0[1];
        self.totals[pass].push(Total {
            merge,
            len,
            element_bytes,
            slot_bytes,
            slots,
            shared: self.partial_bytes,
        });
        self.partial_bytes += slot_bytes;
        slot(Total::RESULT)
    }

    /// Readies an operand of an outer reduction. The one that varies along the columns is packed,
    /// with a row for each term. The other is read where it lies, with a column for each.
    pub(super) fn panel(&mut self, id: usize) -> Place {
        let (from, node) = (self.streams.place(id, self.tiling), &self.graph.nodes[id]);
        let depth = self.streams.bytes(id, node.depth_stride.unwrap_or(0));
        if !self.shape(id).cols {
            return from.with_strides(from.strides.row, depth);
        }
        // An odd number of lines spreads a column over all the cache's sets.
        let row_bytes = ((self.tiling.cols.len * node.dtype.size()).div_ceil(LINE) | 1) * LINE;
        let to = Place {
            base: REGISTER,
            offset: self.registers.create(row_bytes * self.graph.depth),
            ..from.with_strides(row_bytes as isize, from.size())
        };
        let from = from.with_strides(depth, from.strides.col);
        self.push_copy(id, [Span::Depth, Span::Cols], to, from);
        to
    }

    pub(super) fn outer(&mut self, id: usize, reducer: Reducer, term: Term) -> Place {
        let (to, node) = (self.destination(id), &self.graph.nodes[id]);
        let mut operands = [node.operands[0], node.operands[1]];
        sort_by_key(&mut operands, |&operand| self.shape(operand).cols);
        let [a, b] = operands.map(|operand| self.place(operand));
        let kernel = tile::outer(reducer, term, node.dtype, self.level);
        self.push(id, kernel, [Span::Rows, Span::Cols], &[to, a, b]);
        to
    }
}
