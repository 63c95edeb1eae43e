//! Where views, gathers and scatters read and write.

use crate::extent::Extent;

/// The position `offset + Σ step · index[axis]`, in terms of a view's own indices.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subscript {
    pub offset: Extent,
    /// `(axis, step)` pairs. A step that is not a known number must not be negative.
    pub steps: Vec<(usize, Extent)>,
}

/// A position in a tensor for each point of `shape`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Positions {
    pub shape: Vec<Extent>,
    /// One for each axis of the tensor.
    pub subscripts: Vec<Subscript>,
    /// The axes, in increasing order, along which an operand's value is added to the subscript.
    /// These operands come last, broadcast to `shape`, and are checked by each run.
    pub indexed: Vec<usize>,
}

impl Subscript {
    /// The view's index along `axis`.
    pub fn axis(axis: usize) -> Self {
        Self {
            offset: Extent::ZERO,
            steps: vec![(axis, Extent::ONE)],
        }
    }

    pub fn fixed(position: Extent) -> Self {
        Self {
            offset: position,
            steps: Vec::new(),
        }
    }

    /// The axis, if this is no more than the view's index along it.
    pub fn as_axis(&self) -> Option<usize> {
        match &self.steps[..] {
            [(axis, step)] if step.is_one() && self.offset == Extent::ZERO => Some(*axis),
            _ => None,
        }
    }

    /// The absolute value of a step.
    pub fn distance(step: &Extent) -> Extent {
        match step.known() {
            Some(..0) => &Extent::ZERO - step,
            _ => step.clone(),
        }
    }
}

impl Positions {
    /// The slice, of shape `row`, that a scalar picks along a first axis.
    pub fn row(row: &[Extent]) -> Self {
        let first = [Subscript::fixed(Extent::ZERO)].into_iter();
        Self {
            shape: row.to_vec(),
            subscripts: first.chain((0..row.len()).map(Subscript::axis)).collect(),
            indexed: vec![0],
        }
    }

    /// Whether two points might have one position, given the shapes of the index tensors.
    ///
    /// They cannot if the position gives each coordinate away. A subscript does so for a step that
    /// is longer than all that the coordinates which are still unknown can add.
    pub fn may_repeat(&self, indices: &[Vec<Extent>]) -> bool {
        let (shape, size) = (&self.shape, Subscript::distance);
        let mut unknown: Vec<bool> = shape.iter().map(|extent| !extent.is_one()).collect();
        loop {
            let before = unknown.clone();
            for (place, Subscript { steps, .. }) in self.subscripts.iter().enumerate() {
                let index = self.indexed.binary_search(&place).ok();
                let varies = |own: &Vec<Extent>| {
                    let mut axes = own.iter().rev().zip(unknown.iter().rev());
                    axes.any(|(extent, &is_unknown)| is_unknown && !extent.is_one())
                };
                if index.is_some_and(|index| varies(&indices[index])) {
                    continue;
                }
                let span =
                    |(axis, step): &(usize, Extent)| size(step) * (&shape[*axis] - &Extent::ONE);
                let open = || steps.iter().filter(|(axis, _)| before[*axis]);
                let reach = open().map(span).fold(Extent::ONE, |sum, span| sum + span);
                for step in open() {
                    unknown[step.0] &= (&reach - &span(step)).at_most(&size(&step.1)) != Some(true);
                }
            }
            if unknown == before {
                return unknown.contains(&true);
            }
        }
    }
}
