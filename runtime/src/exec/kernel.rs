//! A planned kernel, for whichever device. Each is made from a [`Spec`](eingraph_kernels::Spec).

use std::sync::Arc;

use eingraph_kernels::{Contraction, Indexed, OpaqueKernel, RegionKernel, Uniform};

#[derive(Debug)]
pub(crate) enum Kernel {
    Region(Arc<RegionKernel>),
    Product(Arc<Product>),
    Indexed(Box<Indexed>),
    Uniform(Uniform),
    /// A routine's.
    Opaque(Box<dyn OpaqueKernel>),
    #[cfg(feature = "gpu")]
    Gpu(Box<eingraph_gpu::Kernel>),
}

/// A GEMM.
#[derive(Debug)]
pub(crate) struct Product {
    pub(crate) plain: Contraction,
    /// The same for when there is a packed copy of the operand at this position.
    pub(crate) packed: Option<(Contraction, usize)>,
}
