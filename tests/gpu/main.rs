//! Sessions on the first GPU of the machine, against the CPU. With no adapter these fail.
//!
//! Mesa's software driver will do. `GPU_ROUNDS=20` in the environment runs twenty times as many
//! random graphs.

mod conformance;
mod device;
#[path = "../cluster/exact.rs"]
mod exact;
#[path = "../cluster/externs.rs"]
mod externs;
mod faults;
#[allow(dead_code, reason = "the planner's tests use the rest")]
#[path = "../planner/generator.rs"]
mod generator;
mod products;
mod random;
mod residence;
#[allow(dead_code, reason = "the runtime's tests use the rest")]
#[path = "../runtime/strided.rs"]
mod strided;
#[allow(dead_code, unused_macros, reason = "the planner's tests use the rest")]
#[path = "../planner/support.rs"]
mod support;
