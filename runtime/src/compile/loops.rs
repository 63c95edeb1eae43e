//! Programs that run many times: a computation piece by piece, and a user's loop or branch.
//!
//! Tiling makes loops over pieces to keep intermediates in the cache, and slicing to keep them
//! under the memory limit.

use std::ops::Range;

use super::term::{Control, Cut, Loop, Program, Shape};
use crate::exec::tiles::LoopAxis;

/// The most axes of a loop whose last piece is shorter. Each doubles the number of bodies.
const MAX_RAGGED: usize = 3;

impl Control {
    pub(crate) fn carried(&self) -> usize {
        self.bodies[0].results.len()
    }

    /// The same with other bodies.
    pub(crate) fn with(&self, bodies: Vec<Program>) -> Self {
        Self {
            bodies,
            refusals: self.refusals.clone(),
            unread: self.unread.clone(),
            ..*self
        }
    }
}

impl Loop {
    /// How each result is cut.
    pub(crate) fn results(&self) -> impl Iterator<Item = &Cut> {
        [&self.result].into_iter().chain(&self.further)
    }

    /// The numbers of the pieces to run, in C order of the axes.
    pub(crate) fn pieces(&self) -> Range<usize> {
        let all = || 0..self.axes.iter().map(|axis| axis.pieces()).product();
        self.shard.clone().unwrap_or_else(all)
    }

    /// The same loop over a block with these `extents`, which starts and ends where pieces do.
    pub(crate) fn over(&self, extents: &[usize]) -> Self {
        let own = |(axis, &extent): (&LoopAxis, &usize)| {
            let chunk = axis.chunk.min(extent);
            LoopAxis { extent, chunk }
        };
        let axes: Vec<LoopAxis> = self.axes.iter().zip(extents).map(own).collect();
        let shapes = chunks(&self.axes);
        let body = |chunks: Vec<usize>| {
            let known = shapes.iter().take_while(|&known| *known != chunks).count();
            self.bodies[known].clone()
        };
        Self {
            bodies: chunks(&axes).into_iter().map(body).collect(),
            axes,
            shard: None,
            inputs: self.inputs.clone(),
            result: self.result.clone(),
            further: self.further.clone(),
        }
    }
}

/// Axis `axis` of `axes` with chunks of about half the length, or `None` if they are 1 already.
pub(crate) fn halved(axes: &[LoopAxis], axis: usize) -> Option<LoopAxis> {
    /// Chunks are multiples of this where they can be, so that they fill vectors and cache lines.
    const GRAIN: usize = 16;
    /// Bounds the search for a divisor.
    const MAX_TRIES: usize = 1 << 12;

    let LoopAxis { extent, chunk } = axes[axis];
    let half = Some(chunk.div_ceil(2)).filter(|&half| half < chunk)?;
    let grain = if half >= 2 * GRAIN { GRAIN } else { 1 };
    let near = (half * 2 / 3).div_ceil(grain).max(1)..=half / grain;
    let divides = |chunk: &usize| extent.is_multiple_of(*chunk);
    let even = near.rev().take(MAX_TRIES).map(|n| n * grain).find(divides);
    let others = axes.iter().enumerate().filter(|&(other, _)| other != axis);
    let chunk = match others.filter(|(_, axis)| axis.is_ragged()).count() < MAX_RAGGED {
        true => even.unwrap_or(half.next_multiple_of(grain)),
        false => (1..=half).rev().take(MAX_TRIES).find(divides).unwrap_or(1),
    };
    Some(LoopAxis { extent, chunk })
}

/// The length along each axis of each shape of piece. Bit `n` of a shape's position says whether
/// it is the last, shorter piece of the `n`th ragged axis.
pub(crate) fn chunks(axes: &[LoopAxis]) -> Vec<Vec<usize>> {
    let mut shapes = vec![axes.iter().map(|axis| axis.chunk).collect::<Vec<_>>()];
    for (position, axis) in axes.iter().enumerate().filter(|(_, axis)| axis.is_ragged()) {
        let mut shorter = shapes.clone();
        for shape in &mut shorter {
            shape[position] = axis.extent % axis.chunk;
        }
        shapes.append(&mut shorter);
    }
    shapes
}

/// How many pieces have each shape in [`chunks`].
pub(crate) fn repeats(axes: &[LoopAxis]) -> Vec<f64> {
    let times = |(axis, &chunk): (&LoopAxis, &usize)| match chunk == axis.chunk {
        true => (axis.extent / axis.chunk) as f64,
        false => 1.0,
    };
    let shapes = chunks(axes).into_iter();
    shapes
        .map(|shape| axes.iter().zip(&shape).map(times).product())
        .collect()
}

/// The shape of a piece of a tensor.
pub(crate) fn piece(shape: &[usize], cut: &Cut, chunks: &[usize]) -> Shape {
    let mut shape = Shape::from_slice(shape);
    for (axis, &chunk) in cut.iter().zip(chunks) {
        axis.iter().for_each(|&axis| shape[axis] = chunk);
    }
    shape
}
