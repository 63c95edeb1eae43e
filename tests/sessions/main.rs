//! Graphs and sessions as their users see them: names, scopes, state, threads and run options.

mod control;
mod dot;
#[path = "../common/errors.rs"]
mod errors;
mod graphs;
mod model;
mod names;
mod options;
mod placement;
#[path = "../common/places.rs"]
mod places;
mod running;
mod threads;
mod variables;

use eingraph::{AnyTensor, DType, Graph, Result, Tensor};

use errors::assert_fails;

type Scalar = Tensor<i64, ()>;

#[track_caller]
fn scalar(tensor: Result<AnyTensor>) -> Scalar {
    tensor.unwrap().typed().unwrap()
}

#[track_caller]
fn input(graph: &Graph, name: &str) -> Scalar {
    scalar(graph.input(name, DType::I64, ()))
}

#[track_caller]
fn variable(graph: &Graph, name: &str, initial: i64) -> Scalar {
    scalar(graph.variable(name, &graph.constant(initial).unwrap()))
}

/// Adds one to a variable.
#[track_caller]
fn increment(variable: &AnyTensor) -> Scalar {
    scalar(variable.assign((variable + 1).unwrap()))
}

/// Names that a format could mistake for its own syntax.
const ODD_NAMES: [&str; 7] = [
    "say \"hi\"",
    "back\\slash\\",
    "two\nlines\r\t\0",
    "<b>&amp;</b>",
    "} -> {a|b};",
    "größe 重み 🦀\u{2028}\u{ffff}",
    "\\N\\G\\l",
];
