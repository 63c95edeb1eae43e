//! Turns a kernel's faults into errors in the user's names, whichever device it ran on.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use eingraph_ir::Function;
use eingraph_kernels::{Fault, OutOfBounds};

use crate::error::Error;

/// The names for what may go wrong in one step.
#[derive(Clone, Debug, Default)]
pub(crate) struct Faults {
    /// Each value of a region that may fault: its position, its function and the tensor that it is for.
    pub(crate) functions: Vec<(usize, Function, Arc<str>)>,
    /// Those of a gather or a scatter.
    pub(crate) indices: Vec<Index>,
}

impl Faults {
    pub(crate) fn is_empty(&self) -> bool {
        self.functions.is_empty() && self.indices.is_empty()
    }

    #[cold]
    pub(super) fn arithmetic(&self, fault: Fault) -> Error {
        let found = self
            .functions
            .iter()
            .find(|(value, ..)| *value == fault.value);
        let (_, function, tensor) = found.expect("only integer division and powers fault");
        Error::arithmetic(tensor.to_string(), *function == Function::Pow)
    }

    pub(super) fn out_of_bounds(&self, fault: OutOfBounds) -> Error {
        self.indices[fault.index].error(fault)
    }
}

/// An input whose values are added to the position along an axis. Names make no difference to
/// equality.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Index {
    pub(crate) axis: usize,
    /// That of the axis. It may be 0, although no term that is read is empty.
    pub(crate) extent: usize,
    pub(crate) name: Arc<str>,
    pub(crate) table: Arc<str>,
}

impl Index {
    #[cold]
    pub(crate) fn error(&self, fault: OutOfBounds) -> Error {
        Error::OutOfBounds {
            index: self.name.to_string(),
            value: fault.value,
            position: fault.position,
            tensor: self.table.to_string(),
            axis: self.axis,
            extent: self.extent,
            worker: None,
        }
    }
}

impl PartialEq for Index {
    fn eq(&self, other: &Self) -> bool {
        (self.axis, self.extent) == (other.axis, other.extent)
    }
}

impl Eq for Index {}

impl Hash for Index {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.axis.hash(state);
    }
}
