//! Where users' arrays meet the runtime: feeds in, results and destinations out.

mod any;
mod feed;
mod memory;
mod raw;
mod results;

pub use any::AnyArray;
pub(crate) use any::with_array;
pub use feed::{AnyFeed, Destination, Feed};
pub(crate) use memory::Memory;
pub use raw::{ArrayIn, ArrayOut};
pub(crate) use raw::{Layout, Strides, contiguous_strides};
pub use results::Results;

fn out_of_memory(len: usize, dtype: eingraph_ir::DType) -> crate::Error {
    crate::Error::out_of_memory(len.saturating_mul(dtype.size()), None)
}
