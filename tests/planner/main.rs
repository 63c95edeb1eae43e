//! The optimiser as users see it: the same values as without it, from plans of the right shape.

#[macro_use]
mod support;

mod attention;
mod cluster;
mod control;
mod fusion;
mod generator;
mod indexing;
mod limits;
mod loops;
mod packing;
mod pairs;
#[path = "../common/processors.rs"]
mod processors;
mod properties;
mod regrouping;
mod simplifying;
mod special_values;
#[allow(dead_code, reason = "the runtime's tests use the rest")]
#[path = "../runtime/strided.rs"]
mod strided;
mod views;
