//! The executor: a schedule of kernel calls, the memory that it needs, and its runs.

pub(crate) mod block;
pub(crate) mod context;
mod control;
pub(crate) mod display;
pub(crate) mod exchange;
mod frame;
mod gpu;
mod lockstep;
mod repeat;
pub(crate) mod schedule;
pub(crate) mod workspaces;
