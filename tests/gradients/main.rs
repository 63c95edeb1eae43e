//! Gradients: each rule against finite differences, and what the backward pass costs.

mod contractions;
mod cost;
mod edges;
mod elementwise;
#[path = "../common/errors.rs"]
mod errors;
mod graphs;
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
