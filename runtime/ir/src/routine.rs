//! The primitives that take whole tensors, and that the compiler does not look into.
//!
//! All that the macro, the planner, the executor and the file formats know of one is here.

use crate::checks::{accept, check_axis};
use crate::condition::Conditions;
use crate::element::Bound;
use crate::error::{Operand, RuleError};
use crate::reducer::Running;
use crate::text::count;
use crate::types::Type;

/// A primitive with a kernel of its own, and one or more results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// At each position along an axis, the reduction of the elements up to and including it.
    Scan { running: Running, axis: usize },
}

/// What each routine owes.
impl Routine {
    /// Stored graphs know it by this, so it never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scan { running, .. } => running.name(),
        }
    }

    /// What is stored or sent besides its name, each with a word for listings.
    pub fn attributes(self) -> Vec<(&'static str, usize)> {
        match self {
            Self::Scan { axis, .. } => vec![("axis", axis)],
        }
    }

    /// The inverse of [`name`](Self::name) and [`attributes`](Self::attributes).
    pub fn from_parts(name: &str, attributes: &[usize]) -> Option<Self> {
        let scan = |running, axis| Self::Scan { running, axis };
        Some(match (name, attributes) {
            ("cumsum", &[axis]) => scan(Running::Sum, axis),
            ("cumprod", &[axis]) => scan(Running::Prod, axis),
            _ => return None,
        })
    }

    /// The shape rule: the type of each result. What cannot be decided yet is a condition.
    pub fn infer(
        self,
        operands: &[Operand<'_>],
        _: &mut Conditions,
    ) -> Result<Vec<Type>, RuleError> {
        match self {
            Self::Scan { axis, .. } => {
                let [x] = self.operands(operands)?;
                accept(self.name(), Bound::Number.members(), x)?;
                check_axis(axis, x)?;
                Ok(vec![x.ty.clone()])
            }
        }
    }

    /// The same routine for tensors with more or fewer of the axes that it does not work along.
    /// `position` gives the new place of each axis.
    pub fn moved(self, position: &dyn Fn(usize) -> usize) -> Self {
        match self {
            Self::Scan { running, axis } => Self::Scan {
                running,
                axis: position(axis),
            },
        }
    }

    /// The routine that does the same for each position of some `leading` axes, which every operand
    /// and result has in front.
    pub fn batched(self, leading: usize) -> Self {
        self.moved(&|axis| leading + axis)
    }

    fn operands<'a, const N: usize>(
        self,
        all: &[Operand<'a>],
    ) -> Result<[Operand<'a>; N], RuleError> {
        all.try_into().map_err(|_| {
            let given = count(all.len(), "operand", "operands");
            RuleError::new(format!("`{}` cannot take {given}", self.name()))
        })
    }
}

/// What a routine may promise, for the sake of speed. Each is sound when it is `false`.
impl Routine {
    /// Whether its kernel never ends in an error. It may then be folded, or moved out of a loop.
    pub fn is_infallible(self) -> bool {
        matches!(self, Self::Scan { .. })
    }

    /// Whether its kernel takes tensors with any strides, and not only those in C order.
    pub fn takes_strides(self) -> bool {
        matches!(self, Self::Scan { .. })
    }

    /// Whether it has one result, whose slices along `axis` each come from the like slices of the
    /// operands. It may then be tiled and sharded along that axis.
    pub fn is_batch_axis(self, axis: usize) -> bool {
        matches!(self, Self::Scan { axis: along, .. } if axis != along)
    }

    /// Whether it has one operand, and gives all zeros for all zeros.
    pub fn keeps_zeros(self) -> bool {
        matches!(self, Self::Scan { .. })
    }
}
