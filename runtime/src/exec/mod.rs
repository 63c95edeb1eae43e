//! The executor: a schedule of kernel calls, the memory that it needs, and its runs.
//!
//! It knows nothing of graphs or of how a schedule is made. A GPU is behind `queue::Queue`, and
//! other workers are behind `exchange::Link`.

pub(crate) mod constant;
pub(crate) mod context;
mod control;
mod display;
pub(crate) mod exchange;
mod external;
pub(crate) mod faults;
pub(crate) mod flow;
mod frame;
#[cfg(feature = "gpu")]
mod gpu;
pub(crate) mod kernel;
mod lockstep;
mod operand;
mod queue;
mod repeat;
pub(crate) mod schedule;
pub(crate) mod shape;
pub(crate) mod summary;
mod tasks;
pub(crate) mod tiles;
pub(crate) mod workspaces;
