//! Where users' arrays meet the runtime: feeds in, results and destinations out.

mod any;
mod feed;
mod memory;
mod packs;
mod rank;
mod raw;
mod results;
mod shape;

pub use any::AnyArray;
#[cfg(feature = "safetensors")]
pub(crate) use any::with_array;
pub use feed::{AnyFeed, Destination, Feed};
pub(crate) use memory::Memory;
pub(crate) use packs::{Budget, Packs};
pub use rank::{ArrayOf, DestinationOfAnyRank, FeedOfAnyRank, Fewer, More, Rank};
pub use raw::{ArrayIn, ArrayOut};
pub(crate) use raw::{Layout, Strides, contiguous_strides};
pub use results::Results;
pub use shape::{Const, Dim, Dyn, ExtentType, Fits, Shape};

fn out_of_memory(len: usize, dtype: eingraph_ir::DType) -> crate::Error {
    crate::Error::out_of_memory(len.saturating_mul(dtype.size()), None)
}

/// Refuses `bytes` that the system would not give just now. It comes before an allocation that has
/// no way to fail but to abort, as that of an `Arc` has not.
pub(crate) fn check_room(bytes: usize) -> crate::Result<()> {
    let mut room = Vec::<u8>::new();
    let outcome = room.try_reserve_exact(bytes);
    // The optimiser would take an allocation that is never used to succeed.
    std::hint::black_box(&mut room);
    outcome.map_err(|_| crate::Error::out_of_memory(bytes, None))
}
