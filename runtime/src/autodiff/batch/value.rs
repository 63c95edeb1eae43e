//! How a value of a batched body is stored, and where it is known to be zero.

use eingraph_ir::{Combine, Function, NodeId, Op, Reducer};

/// For each axis of the batch, the axis of a value that it forms a diagonal with, if any.
///
/// The value is zero, or `false`, wherever the two positions differ. The two axes have one extent,
/// which is no literal 1, and no axis is named twice. The batch's axis is stored with extent 1.
pub(super) type Diagonals = Vec<Option<usize>>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Layout {
    /// Zeros that are known without a run.
    Zero,
    /// The same throughout the batch.
    Shared,
    /// The axes of the batch come first.
    Batched(Diagonals),
}

#[derive(Clone)]
pub(super) struct Value {
    pub(super) id: NodeId,
    pub(super) layout: Layout,
}

impl Layout {
    pub(super) fn diagonals(&self) -> Option<&[Option<usize>]> {
        match self {
            Self::Batched(diagonals) => Some(diagonals),
            Self::Zero | Self::Shared => None,
        }
    }

    /// The smallest layout that can hold a value of either.
    pub(super) fn join(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Zero, either) | (either, Self::Zero) => either.clone(),
            (Self::Shared, Self::Shared) => Self::Shared,
            (Self::Shared, Self::Batched(own)) | (Self::Batched(own), Self::Shared) => {
                Self::Batched(vec![None; own.len()])
            }
            (Self::Batched(a), Self::Batched(b)) => {
                Self::Batched(a.iter().zip(b).map(|(a, b)| a.filter(|_| a == b)).collect())
            }
        }
    }
}

impl Value {
    pub(super) fn batched(id: NodeId, diagonals: Diagonals) -> Self {
        let layout = Layout::Batched(diagonals);
        Self { id, layout }
    }

    /// The axis that forms a diagonal with the batch's axis `along`.
    pub(super) fn diagonal(&self, along: usize) -> Option<usize> {
        self.layout.diagonals()?[along]
    }

    /// Whether it is zero off the diagonal of the batch's axis `along` and its own `axis`.
    pub(super) fn is_zero_off(&self, along: usize, axis: usize) -> bool {
        self.layout == Layout::Zero || self.diagonal(along) == Some(axis)
    }
}

pub(super) fn values(ids: Vec<NodeId>, layouts: Vec<Layout>) -> Vec<Value> {
    let pairs = ids.into_iter().zip(layouts);
    pairs.map(|(id, layout)| Value { id, layout }).collect()
}

pub(super) fn ids(values: &[Value]) -> Vec<NodeId> {
    values.iter().map(|x| x.id).collect()
}

pub(super) fn layouts(values: &[Value]) -> Vec<Layout> {
    values.iter().map(|x| x.layout.clone()).collect()
}

/// Whether `function` is zero wherever the operands for which `is_zero` holds are. Such a zero
/// stands for no term at all, so it stays one beside an infinity.
pub(super) fn vanishes(function: Function, is_zero: &dyn Fn(usize) -> bool) -> bool {
    use Function::{Add, And, Complex, Conj, Div, Im, Mul, Neg, Or, Re, Select, Sub};
    match function {
        Neg | Conj | Re | Im | Div => is_zero(0),
        Mul | And => is_zero(0) || is_zero(1),
        Add | Sub | Or | Complex => is_zero(0) && is_zero(1),
        Select => is_zero(2) && (is_zero(0) || is_zero(1)),
        _ => false,
    }
}

/// Whether zeros that are scattered into zeros leave zeros.
pub(super) fn keeps_zeros(combine: Combine) -> bool {
    matches!(combine, Combine::Replace | Combine::Add | Combine::Or)
}

/// Whether `op` gives zeros on these operands, none of which is batched.
pub(super) fn is_zero(op: &Op, operands: &[Value]) -> bool {
    let is_zero = |n: usize| operands[n].layout == Layout::Zero;
    match op {
        Op::Constant { values, .. } => values.len() == 1 && values.bits(0) == [0; 2],
        Op::Map(function) => vanishes(*function, &is_zero),
        Op::Contract { .. } => (0..operands.len()).any(is_zero),
        Op::Concat { .. } => (0..operands.len()).all(is_zero),
        Op::Routine { routine, .. } => routine.keeps_zeros() && is_zero(0),
        Op::Scatter { combine, .. } => keeps_zeros(*combine) && is_zero(0) && is_zero(1),
        Op::Reduce {
            reducer: Reducer::Sum | Reducer::Any,
            ..
        }
        | Op::Cast(_)
        | Op::View { .. }
        | Op::Gather(_)
        | Op::Reshape(_)
        | Op::Ensure(_)
        | Op::StopGradient => is_zero(0),
        _ => false,
    }
}
