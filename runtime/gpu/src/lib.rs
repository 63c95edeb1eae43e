//! The kernels of `eingraph-kernels` for GPUs, as WGSL that wgpu runs.
//!
//! A [`Kernel`] is planned once from the description that its CPU counterpart takes, and a
//! [`Batch`] runs it on any number of buffers. Strides and offsets count elements. The same plan
//! and inputs give the same bits on every run on one adapter.
//! This crate is an implementation detail of `eingraph` and promises no stable interface.

mod adapter;
mod axes;
mod batch;
mod contract;
mod device;
mod error;
mod indexed;
mod kernel;
mod library;
mod random;
mod region;
mod scan;
mod sentinels;
mod shader;
mod spec;
mod submit;

pub use adapter::{Adapter, adapters};
pub use batch::{Batch, Operand};
pub use device::{Buffer, Counts, Gpu};
pub use error::{Error, Fault};
pub use kernel::{Kernel, Limits, element_bytes};
