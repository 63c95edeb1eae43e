//! The one description of a kernel. The CPU's, a GPU's and a user's own are all planned from it.

use std::error::Error;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use eingraph_ir::{DType, Extern, Routine};

use crate::contract::ContractAxis;
use crate::indexed::{Indexing, Transfer};
use crate::operand::{Input, Output};
use crate::random::Uniform;
use crate::region::{Access, Region};
use crate::threads::Threads;

/// What a kernel computes, and where in their buffers its operands lie.
#[derive(Clone, Debug)]
pub enum Spec {
    Region(Region),
    Contraction(ContractionSpec),
    /// The inputs are what it reads from, the indices, and on the CPU its workspace.
    Indexed(Box<Indexing>, Transfer),
    Uniform(Uniform),
    Opaque(Box<OpaqueSpec>),
}

/// A product of two operands: a batched GEMM with any strides.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ContractionSpec {
    pub dtype: DType,
    pub axes: Vec<ContractAxis>,
    /// Those of the operands and the result.
    pub offsets: [isize; 3],
    /// Whether each operand stays the same from run to run, so that it may be packed once.
    pub is_invariant: [bool; 2],
}

/// A call on whole tensors. No output overlaps another, or an input.
#[derive(Clone, Debug)]
pub struct OpaqueSpec {
    pub code: Code,
    pub inputs: Vec<Strided>,
    pub outputs: Vec<Strided>,
}

/// Whose kernel an opaque call runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Code {
    Routine(Routine),
    Extern(Arc<Extern>),
}

/// A tensor in a buffer. It may be empty.
#[derive(Clone, Debug)]
pub struct Strided {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub access: Access,
}

/// An [`OpaqueSpec`] as planned for the CPU.
pub trait OpaqueKernel: Debug + Send + Sync {
    /// Writes every element of the outputs, which are uninitialised, unless it fails or `threads`
    /// have stopped.
    ///
    /// # Panics
    ///
    /// If an operand has another element type, or does not cover its access.
    fn run(
        &self,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        threads: &Threads,
    ) -> Result<(), Box<dyn Error + Send + Sync>>;
}

impl Code {
    pub fn name(&self) -> &str {
        match self {
            Self::Routine(routine) => routine.name(),
            Self::Extern(external) => &external.name,
        }
    }
}

impl Eq for Code {}

impl Hash for Code {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}
