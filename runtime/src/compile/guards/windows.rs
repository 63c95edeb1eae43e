//! Windows that leave their axis: gathers and scatters whose indices are all the constant 0.
//!
//! A block writes one for a subscript under an `if`. Once faults are guarded, one that is left reads
//! zeros outside its table.

use std::ops::Range;

use eingraph_ir::{DType, Function};

use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::indexed::Indexed;
use crate::compile::linear::is_exact;
use crate::compile::term::{Kind, Program, Shape, TermId, size};

/// A padded table may have this many elements more than the table and the window together.
const MAX_WASTE: usize = 4096;

/// What a gather or a scatter does, if it is a window.
pub(super) fn window(program: &Program, id: TermId) -> Option<&Indexed> {
    let term = &program[id];
    let (at, points) = match &term.kind {
        Kind::Gather(at) => (at, &term.shape),
        Kind::Scatter(at) => (at, &program[term.inputs[1]].shape),
        _ => return None,
    };
    let indices = &term.inputs[term.inputs.len() - at.indices.len()..];
    // A gradient may mask the index of its scatter.
    let is_zero = |index: TermId| match &program[program.base(index)] {
        select if select.kind == Kind::Map(Function::Select) => {
            select.inputs[1..].iter().all(|&side| program.is_zero(side))
        }
        _ => program.is_zero(index),
    };
    let is_window = !indices.is_empty()
        && indices.iter().all(|&index| is_zero(index))
        && at.indices.iter().all(|index| index.extent > 0)
        && (at.map.0.iter()).all(|affine| is_exact(&affine.bounds(points), DType::I64));
    is_window.then_some(at)
}

/// The forms that are at least 0 just where `map` is inside a `table` of this shape, without those
/// that are so at all `points`. Each comes with its axis of the table.
pub(super) fn borders(map: &IndexMap, table: &[usize], points: &[usize]) -> Vec<(usize, Affine)> {
    let axes = map.0.iter().zip(table).enumerate();
    let forms = axes.flat_map(|(axis, (affine, &extent))| {
        [affine.clone(), affine.scaled(-1, extent as isize - 1)].map(|form| (axis, form))
    });
    forms
        .filter(|(_, form)| *form.bounds(points).start() < 0)
        .collect()
}

/// Where `form` is negative.
pub(super) fn crosses(program: &mut Program, form: &Affine, points: &[usize]) -> TermId {
    let values = program.tabulate(form, points);
    program.apply_to(Function::Lt, values, 0)
}

/// A range of positions along each axis of a table, which may reach past it on either side.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Padding(Vec<Range<isize>>);

impl Padding {
    /// The least that holds all that a window reads.
    pub(super) fn of(map: &IndexMap, points: &[usize]) -> Self {
        let bounds = map.0.iter().map(|affine| affine.bounds(points));
        Self(
            bounds
                .map(|x| *x.start() as isize..*x.end() as isize + 1)
                .collect(),
        )
    }

    /// The least that holds both.
    pub(super) fn cover(&self, other: &Self) -> Self {
        let axes = self.0.iter().zip(&other.0);
        Self(
            axes.map(|(a, b)| a.start.min(b.start)..a.end.max(b.end))
                .collect(),
        )
    }

    pub(super) fn size(&self) -> usize {
        self.0.iter().map(Range::len).fold(1, usize::saturating_mul)
    }

    /// Whether it takes no more memory than a gather would.
    pub(super) fn is_compact(&self, table: &[usize], points: &[usize]) -> bool {
        self.size()
            <= size(table)
                .saturating_add(size(points))
                .saturating_add(MAX_WASTE)
    }

    /// A map onto the table, as one onto the padded table.
    pub(super) fn shift(&self, map: &IndexMap) -> IndexMap {
        let axes = map.0.iter().zip(&self.0);
        axes.map(|(affine, range)| affine.scaled(1, -range.start))
            .collect()
    }

    /// The padded table, with the scalar `filler` outside the table itself.
    pub(super) fn pad(&self, program: &mut Program, table: TermId, filler: TermId) -> TermId {
        let shape: Shape = self.0.iter().map(Range::len).collect();
        let border = program.broadcast(filler, &shape);
        let (mut shared, mut map) = (Shape::new(), IndexMap::default());
        for (axis, (range, &extent)) in self.0.iter().zip(&program[table].shape).enumerate() {
            let inside = range.start.max(0)..range.end.min(extent as isize);
            shared.push(inside.len());
            (map.0).push(Affine::axis(axis, inside.len()).scaled(1, inside.start));
        }
        if shared.contains(&0) {
            return border;
        }
        let place = Kind::Overlay(self.shift(&map));
        let inside = program.view(table, &shared, map);
        let copies = [program.copy(border), program.copy(inside)];
        program.push(place, &copies, program[table].dtype, &shape)
    }
}
