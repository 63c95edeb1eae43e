//! The rewrites of a program, one to a file. `pipeline.rs` puts them in order.

pub(crate) mod blocks;
pub(crate) mod cse;
mod cut;
#[cfg(feature = "gpu")]
pub(crate) mod devices;
pub(crate) mod fold;
pub(crate) mod identities;
pub(crate) mod logsumexp;
pub(crate) mod masks;
pub(crate) mod merge;
pub(crate) mod pairs;
pub(crate) mod pairwise;
pub(super) mod reorder;
pub(crate) mod reshapes;
pub(crate) mod search;
pub(crate) mod selects;
mod slice;
pub(crate) mod speculate;
pub(crate) mod stages;
mod sweep;
pub(crate) mod tile;
