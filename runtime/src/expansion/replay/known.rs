//! The tests and the ends of ranges that are known when an item is built: those made of numbers,
//! consts, `dim`s and the variables of unrolled loops.

use eingraph_ir::table::{Row, Step};
use eingraph_ir::{DType, Function, NodeId, Number, Op};

use super::Replay;

/// Anything deeper is left for the run.
const MAX_DEPTH: usize = 32;

impl Replay<'_> {
    /// The value of a row that is a whole number or a truth, which counts as 0 or 1.
    pub(super) fn known(&self, row: NodeId) -> Option<i64> {
        self.known_within(row, MAX_DEPTH)
    }

    fn known_within(&self, id: NodeId, depth: usize) -> Option<i64> {
        let (row, depth) = (&self.table.rows[id.0], depth.checked_sub(1)?);
        let operand = |position: usize| self.known_within(row.inputs[position], depth);
        let whole = |number| match number {
            Number::Bool(truth) => Some(i64::from(truth)),
            Number::Int(value) => Some(value).filter(|_| row.is_open()),
            Number::Float(_) => None,
        };
        match &row.step {
            Step::Loop { symbol, .. } => self.value(symbol)?.known(),
            // A run may feed what has a name.
            _ if row.name.is_some() || !row.conditions.is_empty() => None,
            Step::Result { position, ty } if ty.elem == DType::Bool.into() => {
                let Row { step, inputs, .. } = &self.table.rows[row.inputs[0].0];
                let Step::Branch(branch) = step else {
                    return None;
                };
                let side = usize::from(self.known_within(inputs[0], depth)? == 0);
                let given = branch.given(inputs, side)[*position];
                // The test itself is asked for only once, or a chain would double the work at each link.
                match given == inputs[0] {
                    _ if branch.has_assigns(inputs) => None,
                    true => Some(i64::from(side == 0)),
                    false => self.known_within(given, depth),
                }
            }
            Step::Const { slot } => {
                let value = self.definition.values[*slot];
                whole(value.re).filter(|_| value.im.is_none())
            }
            Step::Apply(Op::Literal { shape, numbers, .. }) if shape.is_empty() => {
                whole(numbers[0])
            }
            Step::Apply(Op::Size { extent, .. }) if row.is_open() => self.extent(extent).known(),
            Step::Apply(Op::Ensure(_)) if row.is_open() => operand(0),
            Step::Apply(Op::Map(Function::Not)) => Some(1 - operand(0)?),
            Step::Apply(Op::Map(Function::Neg)) if row.is_open() => operand(0)?.checked_neg(),
            Step::Apply(Op::Map(function @ (Function::And | Function::Or))) => {
                let decides = i64::from(*function == Function::Or);
                match [operand(0), operand(1)] {
                    either if either.contains(&Some(decides)) => Some(decides),
                    [a, b] => a.and(b),
                }
            }
            Step::Apply(Op::Map(function)) if function.arity() == 2 => {
                let is_exact = row.is_open() || row.converts();
                apply(*function, operand(0)?, operand(1)?).filter(|_| is_exact)
            }
            _ => None,
        }
    }
}

fn apply(function: Function, a: i64, b: i64) -> Option<i64> {
    let truth = match function {
        Function::Add => return a.checked_add(b),
        Function::Sub => return a.checked_sub(b),
        Function::Mul => return a.checked_mul(b),
        Function::Rem if b > 0 => return Some(a.rem_euclid(b)),
        Function::Eq => a == b,
        Function::Ne => a != b,
        Function::Lt => a < b,
        Function::Le => a <= b,
        Function::Gt => a > b,
        Function::Ge => a >= b,
        _ => return None,
    };
    Some(truth.into())
}
