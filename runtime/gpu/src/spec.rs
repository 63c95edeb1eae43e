//! What a kernel is planned from, and the planner that each kind goes to.

use eingraph_ir::DType;
use eingraph_kernels::{Access, ContractAxis, Indexing, Region, Transfer, Uniform};

use crate::kernel::Slot;
use crate::{Gpu, Kernel, Limits, contract, indexed, random, region, scan};

/// What a CPU kernel is planned from. The inputs and outputs are those of its `run`, in order.
#[derive(Clone, Copy, Debug)]
pub enum Spec<'a> {
    Region(&'a Region),
    Contraction {
        dtype: DType,
        axes: &'a [ContractAxis],
        offsets: [isize; 3],
    },
    /// A running sum.
    Scan {
        dtype: DType,
        shape: &'a [usize],
        axis: usize,
        from: &'a Access,
        to: &'a Access,
    },
    /// The inputs are what it reads from, then the indices. It needs no workspace. A scatter
    /// replaces or adds.
    Indexed(&'a Indexing, Transfer),
    Uniform(&'a Uniform),
}

impl Kernel {
    /// Plans a spec that the CPU kernel would accept. One that is too large fails when it is run.
    pub fn new(spec: Spec<'_>, limits: Limits) -> Self {
        let mut kernel = Self {
            limits,
            spans: Vec::new(),
            scratch: Vec::new(),
            passes: Vec::new(),
            record: None,
            refusal: None,
        };
        let planned = match spec {
            Spec::Region(spec) => region::plan(&mut kernel, spec, &Slot::Input),
            Spec::Contraction {
                dtype,
                axes,
                offsets,
            } => contract::plan(&mut kernel, dtype, axes, offsets),
            Spec::Scan {
                dtype,
                shape,
                axis,
                from,
                to,
            } => scan::plan(&mut kernel, dtype, shape, axis, [from, to]),
            Spec::Indexed(indexing, transfer) => indexed::plan(&mut kernel, indexing, transfer),
            Spec::Uniform(uniform) => random::plan(&mut kernel, uniform),
        };
        kernel.refusal = planned.err();
        kernel
    }
}

impl Gpu {
    /// Plans a kernel. Its shaders are compiled when it first runs.
    pub fn kernel(&self, spec: Spec<'_>) -> Kernel {
        Kernel::new(spec, self.limits())
    }
}
