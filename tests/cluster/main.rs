//! Sessions on real MPI ranks, started by `mpirun`. It needs Open MPI, `unshare` and `ip`.
//!
//! `CLUSTER_ROUNDS=20` in the environment runs twenty times as many random graphs.

mod exact;
mod externs;
mod faults;
#[allow(dead_code, reason = "the planner's tests use the rest")]
#[path = "../planner/generator.rs"]
mod generator;
mod guards;
mod job;
mod places;
mod random;
mod splitting;
mod strict;
#[allow(dead_code, reason = "the runtime's tests use the rest")]
#[path = "../runtime/strided.rs"]
mod strided;
#[allow(dead_code, unused_macros, reason = "the planner's tests use the rest")]
#[path = "../planner/support.rs"]
mod support;
mod variables;
