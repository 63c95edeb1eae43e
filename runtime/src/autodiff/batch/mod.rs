//! Batching, as by JAX's `vmap`: from a body that takes one tangent to one that takes many at once.
//!
//! The batch may have several axes, which go before those of each value that varies with it. What
//! does not vary is computed once.
//!
//! A Jacobian's batch starts as an identity matrix, and much that follows from it is still zero off
//! a diagonal. Such a value is stored as that diagonal, so its zeros cost nothing and never meet an
//! infinity. The Jacobian of `tanh(a @ x)` thus takes no product, and that of a function of each
//! row of `x` does the work of each row once.

mod control;
mod convert;
mod pass;
mod rules;
mod value;

use eingraph_ir::{Body, NodeId};

use super::tape::Built;
use pass::{Batch, Pass};
use value::{Layout, Value, ids};

/// `body` for each position in its first input, a `bool` that is true at that position alone.
///
/// The new body takes the other inputs. Each of its results has the axes of that first input, and
/// then its own.
pub(super) fn over_positions(body: &Body) -> Built<Body> {
    let mask = body.ty(NodeId(0));
    let batch = Batch::new(mask.shape.clone());
    let mut pass = Pass::new(&batch, body);
    let others = pass.inputs(1, &vec![Layout::Shared; body.inputs() - 1])?;

    let diagonals = mask.shape.iter().enumerate();
    let diagonals = diagonals.map(|(axis, extent)| (!extent.is_one()).then_some(axis));
    let layout = Layout::Batched(diagonals.collect());
    pass.tape.name_within(&body.nodes()[0].0);
    let id = pass.tape.fill(true, &batch.stored(mask, &layout))?;

    let inputs = ids(&others);
    let results = pass.run([vec![Value { id, layout }], others].concat())?;
    let dense = vec![Layout::Batched(batch.dense()); results.len()];
    pass.finish(&inputs, &results, &dense)
}
