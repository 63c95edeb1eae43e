//! Element types, extents, ops and their shape rules.
//!
//! The macro and the run-time builder both check programs here, so each rule has one source. This
//! crate is an implementation detail of `eingraph` and promises no stable interface.

#![forbid(unsafe_code)]

mod axes;
mod builder;
mod checks;
mod condition;
mod element;
mod equation;
mod error;
mod extent;
mod function;
mod infer;
pub mod limits;
mod op;
mod reducer;
mod rest;
mod routine;
mod signature;
mod solve;
mod sort;
pub mod table;
mod text;
mod types;
mod values;

pub use axes::Axes;
pub use builder::{Along, BodyNodes, Builder, Nodes, Reduction, scatter_step};
pub use checks::{check_shape, resolve_axes, resolve_axis};
pub use condition::{Condition, Conditions, Relation};
pub use element::{Bound, DType, Elem, Param};
pub use error::{Operand, RuleError};
pub use extent::{Atom, Extent, Extreme, Symbol, SymbolKind};
pub use function::{Composite, Function};
pub use infer::{
    Derivation, LabelUse, broadcast, check_carried, check_output, check_random, check_test,
    order_steps,
};
pub use op::{
    Body, Callee, Combine, Derivative, Extern, Liveness, Node, NodeId, Op, Positions, Subscript,
    Trips,
};
pub use reducer::{Reducer, Running};
pub use rest::{Alignment, RestAxes};
pub use routine::Routine;
pub use signature::{Instance, Signature};
pub use solve::{Solution, solve, unsolvable};
pub use sort::{sort_by, sort_by_key};
pub use text::{atom, count, list};
pub use types::Type;
pub use values::{Number, Values};
