//! SIMD kernels over strided buffers.
//!
//! A kernel is planned once from extents and strides, then run on any number of buffers. Strides
//! and offsets count elements. The same plan and inputs give the same bits on any thread count.
//! This crate is an implementation detail of `eingraph` and promises no stable interface.

mod buffer;
mod cache;
mod contract;
mod float;
mod indexed;
mod level;
mod machine;
mod math;
mod operand;
mod random;
mod region;
mod routine;
mod scan;
mod scratch;
mod simd;
mod spec;
mod threads;
mod tile;

pub use buffer::{Buffer, prefer_huge_pages};
pub use contract::{ContractAxis, Contraction, PackedLayout, Side};
pub use indexed::{Indexed, Indexing, OutOfBounds, Row, Subscript, Transfer};
pub use level::{Level, Simd};
pub use machine::{machine_memory, resident_memory};
pub use operand::{Input, Output, Reach, Stored};
pub use random::Uniform;
pub use region::{Access, Fault, Region, RegionAxis, RegionKernel, Store, Value};
pub use routine::plan_routine;
pub use scan::Scan;
pub use scratch::with_scratch;
pub use spec::{Code, ContractionSpec, OpaqueKernel, OpaqueSpec, Spec, Strided};
pub use threads::{Stop, Threads};
