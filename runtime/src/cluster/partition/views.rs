//! The terms that have no place of their own: views, reshapes, copies and what needs no operand.
//!
//! Each worker makes the block of one that it needs, from a block of the term beneath.

use std::ops::Range;

use crate::compile::block::Block;
use crate::compile::index_map::Affine;
use crate::compile::term::{Kind, Program, Term, TermId};

#[inline]
pub(super) fn is_placeless(term: &Term) -> bool {
    use Kind::{Constant, Copy, Empty, Iota, Reshape, Uniform, View};
    matches!(
        term.kind,
        Empty | Constant(_) | Iota | Uniform { .. } | Copy | View(_) | Reshape
    )
}

/// The placeless terms from `id` down, and then the first that has a place, if there is one.
#[inline]
pub(super) fn chain(program: &Program, id: TermId) -> impl Iterator<Item = TermId> {
    std::iter::successors(Some(id), |&id| {
        let term = &program[id];
        term.inputs.first().copied().filter(|_| is_placeless(term))
    })
}

/// The term with a place that `id` is made from.
#[inline]
pub(super) fn source(program: &Program, id: TermId) -> Option<TermId> {
    (chain(program, id).last()).filter(|&id| !is_placeless(&program[id]))
}

/// The block of its [`source`] that `block` of a term is made from.
#[inline]
pub(super) fn source_block(program: &Program, id: TermId, block: Block) -> Block {
    let terms = chain(program, id).map(|id| &program[id]);
    (terms.filter(|term| is_placeless(term) && !term.inputs.is_empty()))
        .fold(block, |block, term| input_block(program, term, &block))
}

/// The block of a placeless term's input that `block` of it is made from.
#[inline]
pub(super) fn input_block(program: &Program, term: &Term, block: &Block) -> Block {
    let from = &program[term.inputs[0]].shape;
    match &term.kind {
        Kind::View(map) => map.0.iter().map(|affine| block.image(affine)).collect(),
        Kind::Copy => block.clone(),
        Kind::Reshape => {
            let mut needed = Block::whole(from);
            for (inner, outer) in groups(from, &term.shape) {
                let flat = block.image(&flattened(&term.shape, outer));
                let (mut first, mut last) = (flat.start, flat.end - 1);
                let mut stride: usize = from[inner.clone()].iter().product();
                // Down to the first axis along which the two ends differ.
                for axis in inner {
                    stride /= from[axis];
                    needed.0[axis] = first / stride..last / stride + 1;
                    if needed.0[axis].len() > 1 {
                        break;
                    }
                    first %= stride;
                    last %= stride;
                }
            }
            needed
        }
        _ => Block::whole(from),
    }
}

/// The shortest runs of axes that have as many elements before a reshape as after it.
#[inline]
pub(super) fn groups(from: &[usize], to: &[usize]) -> Vec<(Range<usize>, Range<usize>)> {
    let (mut groups, mut i, mut j) = (Vec::new(), 0, 0);
    loop {
        i += from[i..].iter().take_while(|&&extent| extent == 1).count();
        j += to[j..].iter().take_while(|&&extent| extent == 1).count();
        if i == from.len() {
            return groups;
        }
        let (starts, mut sizes) = ((i, j), (1, 1));
        while sizes.0 != sizes.1 || i == starts.0 {
            match sizes.0 <= sizes.1 {
                true => (sizes.0, i) = (sizes.0 * from[i], i + 1),
                false => (sizes.1, j) = (sizes.1 * to[j], j + 1),
            }
        }
        groups.push((starts.0..i, starts.1..j));
    }
}

/// The position in C order within some adjacent axes.
#[inline]
pub(super) fn flattened(shape: &[usize], axes: Range<usize>) -> Affine {
    let (mut affine, mut stride) = (Affine::default(), 1);
    for axis in axes.rev().filter(|&axis| shape[axis] > 1) {
        affine.add_step(axis, stride);
        stride *= shape[axis] as isize;
    }
    affine
}

/// The axis that moves a position furthest.
#[inline]
pub(super) fn leading_axis(affine: &Affine, extent: impl Fn(usize) -> usize) -> Option<usize> {
    let reach = |&&(axis, step): &&(usize, isize)| step.unsigned_abs() * (extent(axis) - 1);
    affine.steps.iter().max_by_key(reach).map(|&(axis, _)| axis)
}

/// Takes something that is known of each axis of a term to the axes of its [`source`] that
/// correspond, so that cutting the one cuts the other.
#[inline]
pub(super) fn source_axes(
    program: &Program,
    id: TermId,
    mut axes: Vec<Option<usize>>,
) -> Vec<Option<usize>> {
    for term in chain(program, id).map(|id| &program[id]) {
        axes = match &term.kind {
            Kind::View(map) => (map.0.iter())
                .map(|affine| axes[leading_axis(affine, |axis| term.shape[axis])?])
                .collect(),
            Kind::Reshape => {
                let from = &program[term.inputs[0]].shape;
                let mut inner = vec![None; from.len()];
                for (before, after) in groups(from, &term.shape) {
                    inner[before.start] = axes[after.start];
                }
                inner
            }
            Kind::Uniform { .. } => Vec::new(),
            _ => axes,
        };
    }
    axes
}
