//! The compiler: from the nodes that a run needs to a schedule of kernel calls.
//!
//! `prune` finds those nodes, and `bind` turns them into terms, in which every extent is a number.
//! The passes of the `pipeline` make those cheaper, `lower` fuses them into steps, and `fit` repeats
//! the last two until the memory suffices. `piece` drives all this. It knows nothing of clusters,
//! but that a term may be an exchange.

mod bind;
pub(crate) mod block;
mod checks;
pub(crate) mod cost;
pub(crate) mod exchange;
pub(crate) mod fit;
mod guards;
pub(crate) mod index_map;
pub(crate) mod indexed;
mod linear;
pub(crate) mod loops;
pub(crate) mod lower;
pub(crate) mod network;
pub(crate) mod opaque;
pub(crate) mod options;
pub(crate) mod order;
pub(crate) mod passes;
pub(crate) mod piece;
pub(crate) mod pipeline;
mod program;
pub(crate) mod prune;
pub(crate) mod term;
mod verify;
