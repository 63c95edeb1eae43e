//! The primitives that take whole tensors, and that the compiler does not look into.

use crate::reducer::Running;

/// A primitive with a kernel of its own. Unless a method here says otherwise, it is not fused,
/// tiled or split among workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// At each position along an axis, the reduction of the elements up to and including it.
    Scan { running: Running, axis: usize },
}

impl Routine {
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

    /// The routine that has this name and these attributes.
    pub fn from_parts(name: &str, attributes: &[usize]) -> Option<Self> {
        match (name, attributes) {
            ("cumsum" | "cumprod", &[axis]) => {
                Running::from_name(name).map(|running| Self::Scan { running, axis })
            }
            _ => None,
        }
    }

    /// Whether its kernel may end in an error, as an iteration that does not converge does.
    pub fn may_fail(self) -> bool {
        !matches!(self, Self::Scan { .. })
    }

    /// Whether it has one result, whose slices along `axis` each come from the like slices of the
    /// operands. It may then be tiled and split along that axis.
    pub fn is_batch_axis(self, axis: usize) -> bool {
        matches!(self, Self::Scan { axis: along, .. } if axis != along)
    }
}
