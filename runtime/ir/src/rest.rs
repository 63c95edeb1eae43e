//! Types and ops with a `...` among their axes: which ops mean the same whatever it stands for, and
//! what they become for given axes.

use std::ops::Range;

use crate::extent::{Extent, Symbol};
use crate::op::{Op, Positions, Subscript};
use crate::types::Type;

/// The axes that a `...` stands for, or `None` to leave it.
pub type RestAxes<'a> = dyn Fn(&Symbol) -> Option<&'a [Extent]> + 'a;

/// How the axes of a shape lie opposite those of a pattern that may have a `...`.
#[derive(Clone, Debug)]
pub struct Alignment {
    /// Each other axis of the pattern, with the shape's.
    pub pairs: Vec<(usize, usize)>,
    /// The shape's axes under the `...`.
    pub rest: Option<Range<usize>>,
}

impl Type {
    pub fn has_rest(&self) -> bool {
        self.shape.iter().any(|extent| extent.as_rest().is_some())
    }

    #[must_use]
    pub fn spread(&self, axes: &RestAxes<'_>) -> Self {
        Self::new(self.elem.clone(), spread(&self.shape, axes))
    }

    /// Lays this type over a shape with `rank` axes, if it can have that many. Only a `...` that
    /// `is_open` stretches.
    pub fn align(&self, rank: usize, is_open: &dyn Fn(&Symbol) -> bool) -> Option<Alignment> {
        let mut extents = self.shape.iter();
        let at = extents.position(|extent| extent.as_rest().is_some_and(is_open));
        let width = match at {
            Some(_) => (rank + 1).checked_sub(self.rank())?,
            None => (rank == self.rank()).then_some(1)?,
        };
        let mut pairs = Vec::new();
        for axis in 0..self.rank() {
            match at {
                Some(at) if axis == at => {}
                Some(at) if axis > at => pairs.push((axis, axis + width - 1)),
                _ => pairs.push((axis, axis)),
            }
        }
        let rest = at.map(|at| at..at + width);
        Some(Alignment { pairs, rest })
    }
}

impl Op {
    /// Whether it treats each `...` of its `operands` and its `result` as a whole, and so has a meaning
    /// for any number of axes. Only the macro calls this, so it is inline.
    #[inline]
    pub fn keeps_rest_whole(&self, operands: &[&Type], result: &Type) -> bool {
        let is_rest = |extent: &Extent| extent.as_rest().is_some();
        let computes_with_rest =
            |extent: &Extent| !is_rest(extent) && extent.symbols().iter().any(|x| x.is_rest());
        let agree = |a: &Extent, b: &Extent| a.as_rest() == b.as_rest();
        let broadcast = |operands: &[&Type], shape: &[Extent]| {
            operands.iter().all(|x| {
                let mut pairs = x.shape.iter().rev().zip(shape.iter().rev());
                pairs.all(|(own, wanted)| agree(own, wanted))
            })
        };
        let follows = |shape: &[Extent], subscripts: &[Subscript]| {
            let mut axes = operands[0].shape.iter().zip(subscripts);
            axes.all(|(extent, subscript)| match subscript.as_axis() {
                Some(axis) => agree(extent, &shape[axis]),
                None => !is_rest(extent) && !subscript.steps.iter().any(|x| is_rest(&shape[x.0])),
            })
        };
        let is_whole = match self {
            Self::Iota { extent, .. } => !is_rest(extent),
            Self::Map(_) | Self::Ensure(_) => broadcast(operands, &result.shape),
            Self::Reduce { reducer, axes } => {
                !reducer.gives_position() || !axes.iter().any(|&x| is_rest(&operands[0].shape[x]))
            }
            Self::Routine { routine, .. } => (operands[0].shape.iter().enumerate())
                .all(|(axis, extent)| !is_rest(extent) || routine.is_batch_axis(axis)),
            Self::Concat { axis } => operands.iter().all(|x| !is_rest(&x.shape[*axis])),
            Self::View { shape, subscripts } => follows(shape, subscripts),
            Self::Gather(positions) | Self::Scatter { positions, .. } => {
                let Positions {
                    shape,
                    subscripts,
                    indexed,
                } = positions;
                follows(shape, subscripts)
                    && broadcast(&operands[1..], shape)
                    && !indexed.iter().any(|&x| is_rest(&operands[0].shape[x]))
            }
            _ => true,
        };
        is_whole && !result.shape.iter().any(computes_with_rest)
    }

    /// The op for the `axes` of one call. `operands` has the shape of each operand that has a `...`,
    /// and nothing for any other.
    #[must_use]
    pub fn spread(&self, operands: &[&[Extent]], axes: &RestAxes<'_>) -> Self {
        let first = |axis| span(operands[0], axis, axes);
        let mut op = self.clone();
        match &mut op {
            Self::Input(ty) | Self::Uniform { ty, .. } => *ty = ty.spread(axes),
            Self::Reshape(shape) | Self::Ensure(shape) => *shape = spread(shape, axes),
            Self::Reduce { axes: reduced, .. } => {
                for axis in std::mem::take(reduced) {
                    reduced.extend(first(axis));
                }
            }
            Self::Routine { routine, .. } => *routine = routine.moved(&|axis| first(axis).start),
            Self::Concat { axis } => *axis = first(*axis).start,
            Self::Contract {
                operands: labels,
                output,
                ..
            } => spread_labels(labels, output, operands, axes),
            Self::View { shape, subscripts } => spread_view(shape, subscripts, axes),
            Self::Gather(positions) | Self::Scatter { positions, .. } => {
                spread_view(&mut positions.shape, &mut positions.subscripts, axes);
                (positions.indexed.iter_mut()).for_each(|axis| *axis = first(*axis).start);
            }
            _ => {}
        }
        op
    }
}

fn spread(shape: &[Extent], axes: &RestAxes<'_>) -> Vec<Extent> {
    let mut all = Vec::new();
    for extent in shape {
        let own = extent.as_rest().and_then(axes);
        all.extend_from_slice(own.unwrap_or(std::slice::from_ref(extent)));
    }
    all
}

/// The axes that one of `shape` becomes.
fn span(shape: &[Extent], axis: usize, axes: &RestAxes<'_>) -> Range<usize> {
    let width = |axis: usize| {
        let own = shape.get(axis).and_then(Extent::as_rest).and_then(axes);
        own.map_or(1, <[_]>::len)
    };
    let start = (0..axis).map(width).sum();
    start..start + width(axis)
}

fn spread_view(shape: &mut Vec<Extent>, subscripts: &mut Vec<Subscript>, axes: &RestAxes<'_>) {
    for mut subscript in std::mem::take(subscripts) {
        if let Some(axis) = subscript.as_axis() {
            subscripts.extend(span(shape, axis, axes).map(Subscript::axis));
            continue;
        }
        for (axis, _) in &mut subscript.steps {
            *axis = span(shape, *axis, axes).start;
        }
        subscripts.push(subscript);
    }
    *shape = spread(shape, axes);
}

/// Gives each label as many new ones as it has axes, in the order of the old ones.
fn spread_labels(
    labels: &mut [Vec<usize>],
    output: &mut Vec<usize>,
    operands: &[&[Extent]],
    axes: &RestAxes<'_>,
) {
    let count = labels.iter().flatten().max().map_or(0, |last| last + 1);
    let mut extents = vec![Extent::ONE; count];
    for (labels, shape) in labels.iter().zip(operands) {
        for (&label, extent) in labels.iter().zip(*shape) {
            extents[label] = extent.clone();
        }
    }
    for list in labels.iter_mut().chain([output]) {
        for label in std::mem::take(list) {
            list.extend(span(&extents, label, axes));
        }
    }
}
