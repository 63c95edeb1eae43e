//! A scatter as a loop that applies one row at each step.
//!
//! This is for a format that lacks the scatter, and for a gradient that needs the values in between.

use super::{BodyNodes, Builder};
use crate::element::DType;
use crate::error::RuleError;
use crate::extent::Extent;
use crate::function::Function;
use crate::op::{Body, Combine, Op, Positions};
use crate::types::Type;

/// The body that does `table[rows[n]] = function(table[rows[n]], values[n])` at step `n`.
///
/// It carries the `table`, and then the `count` values, each of which it replaces by the row that
/// the value met. Its last input is `rows`, an `i64[count]`.
pub fn scatter_step(function: Function, table: &Type, count: &Extent) -> Result<Body, RuleError> {
    let (row, mut nodes) = (&table.shape[1..], BodyNodes::default());
    let count = vec![count.clone()];
    let mut builder = Builder::new(&mut nodes);
    let mut input = |ty: Type| builder.apply(Op::Input(ty), &[]);
    let counter = input(Type::new(DType::I64, Vec::new()))?;
    let whole = input(table.clone())?;
    let values = input(Type::new(table.elem.clone(), [&count, row].concat()))?;
    let rows = input(Type::new(DType::I64, count))?;

    let position = builder.gather(rows, Positions::row(&[]), &[counter])?;
    let value = builder.gather(values, Positions::row(row), &[counter])?;
    let old = builder.gather(whole, Positions::row(row), &[position])?;
    let new = builder.map(function, &[old, value])?;
    let mut write =
        |x, at, update| builder.scatter(x, Positions::row(row), &[at], update, Combine::Replace);
    let results = vec![write(whole, position, new)?, write(values, counter, old)?];
    Body::new(nodes.0, results)
}
