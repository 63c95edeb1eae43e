//! The run-time builder: the methods and operators of a handle, each of which adds nodes.
//!
//! It has no shape rule of its own. Every method lowers through `eingraph_ir`, as the macro does.

mod axes;
mod build;
mod elementwise;
mod indexing;
mod ops;
mod random;

pub use axes::TensordotAxes;
pub use build::Operand;
