//! An array that a plan holds.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use eingraph_ir::Values;

use crate::array::{Memory, Packs};

/// Elements in C order. Two constants are equal if they share memory, or are one number, bit for bit.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Constant {
    #[cfg_attr(feature = "mpi", serde(with = "crate::wire::Elements"))]
    pub(crate) values: Values,
    #[cfg_attr(feature = "mpi", serde(skip))]
    pub(crate) packs: Arc<Packs>,
}

impl Constant {
    pub(crate) fn new(values: Values) -> Self {
        Self {
            values,
            packs: Arc::default(),
        }
    }

    fn identity(&self) -> (usize, [u64; 2]) {
        match self.values.len() {
            1 => (1, self.values.bits(0)),
            len => (
                len,
                [Memory::of_values(&self.values).origin.addr() as u64, 0],
            ),
        }
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.values.dtype() == other.values.dtype() && self.identity() == other.identity()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
