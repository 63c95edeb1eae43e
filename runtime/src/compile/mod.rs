//! The compiler: from the nodes that a run needs to a schedule of kernel calls.

pub(crate) mod bind;
pub(crate) mod cost;
pub(crate) mod fit;
pub(crate) mod index_map;
pub(crate) mod indexed;
mod linear;
pub(crate) mod loops;
pub(crate) mod lower;
pub(crate) mod network;
pub(crate) mod order;
pub(crate) mod passes;
pub(crate) mod piece;
pub(crate) mod pipeline;
pub(crate) mod prune;
pub(crate) mod term;
