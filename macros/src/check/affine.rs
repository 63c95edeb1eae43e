//! Tests of indices, as affine functions of them.

use eingraph_ir::{Extent, Function};

use crate::ast::{Expr, ExprKind, Operator};

/// A condition for an expression to be chosen.
#[derive(Clone, Copy)]
pub(super) enum Guard<'a> {
    /// The test has this truth.
    Test(&'a Expr, bool),
    /// One in an enclosing scope, of which nothing is known.
    Outer,
}

impl<'a> Guard<'a> {
    /// What `expr` asks for its child at `position` to be chosen.
    pub fn around(expr: &'a Expr, position: usize) -> Vec<Self> {
        match &expr.kind {
            // The children of an `if` are tests and values in turn, and then a last value.
            ExprKind::If(arms, ..) => {
                let earlier = arms.iter().take(position.div_ceil(2)).enumerate();
                let guard = |(arm, (test, _)): (usize, &'a (Expr, _))| {
                    Self::Test(test, position == 2 * arm + 1)
                };
                earlier.map(guard).collect()
            }
            ExprKind::Chain(_, links) => match links[0].operator {
                Operator::Map(function @ (Function::And | Function::Or)) => {
                    let earlier = expr.children().into_iter().take(position);
                    earlier
                        .map(|test| Self::Test(test, function == Function::And))
                        .collect()
                }
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }
}

/// `offset + Σ step · index`, with each index as its binder.
pub(super) type Affine<'w> = (&'w Extent, &'w [(usize, Extent)]);

/// A value for each binder that has an extent.
pub(super) type Point = Vec<Option<Extent>>;

pub(super) fn position((offset, steps): Affine<'_>, point: &Point) -> Extent {
    let terms = (steps.iter()).filter_map(|(binder, step)| Some(step * point[*binder].as_ref()?));
    terms.fold(offset.clone(), |sum, term| sum + term)
}
