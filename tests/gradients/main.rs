//! Derivatives: each rule against finite differences in both modes, their guards, and what they cost.

mod contractions;
mod control;
mod cost;
mod edges;
mod elementwise;
#[path = "../common/errors.rs"]
mod errors;
mod graphs;
mod guards;
mod jacobians;
mod layouts;
mod loops;
mod placement;
#[path = "../common/places.rs"]
mod places;
mod programs;
mod scatters;
mod state;
mod subscripts;
mod support;
mod whiles;
