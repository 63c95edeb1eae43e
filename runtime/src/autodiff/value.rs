//! [Formulas](crate::formula) on a tape, and what can be seen of a value without a run.

use eingraph_ir::{DType, Function, NodeId, Number, Op};

use super::tape::Tape;
use crate::formula::{Operation, Sink, Term};

/// Each derivative of a power subtracts from its exponent once more.
const CONSTANT_DEPTH: usize = 6;

/// A node of a tape, with arithmetic.
pub(super) type Value<'a> = Term<'a, Tape<'a>>;

impl Tape<'_> {
    pub(super) fn value(&self, id: NodeId) -> Value<'_> {
        Term::new(self, id)
    }
}

/// A refusal fails the whole tape when it is finished.
impl Sink for Tape<'_> {
    fn dtype(&self, x: NodeId) -> DType {
        Tape::dtype(self, x)
    }

    fn write(&self, operation: Operation, operands: &[NodeId]) -> Option<NodeId> {
        let is_conjugate = |x| self.is_new(x) && self.node(x).op == Op::Map(Function::Conj);
        match (operation, operands) {
            (Operation::Map(Function::Mul), &[x, y]) if self.one.get() == Some(x) => Some(y),
            (Operation::Map(Function::Conj), &[x]) if is_conjugate(x) => {
                Some(self.node(x).inputs[0])
            }
            _ => (self.build(|builder| operation.build(builder, operands)))
                .map_err(|error| self.fail(error))
                .ok(),
        }
    }
}

impl Value<'_> {
    /// The number everywhere in this value, if it is a few simple steps from constants.
    pub(super) fn constant(self) -> Option<f64> {
        self.constant_within(CONSTANT_DEPTH)
    }

    fn constant_within(self, depth: usize) -> Option<f64> {
        let (node, depth) = (self.sink.node(self.id), depth.checked_sub(1)?);
        let operand = |n: usize| self.sink.value(node.inputs[n]).constant_within(depth);
        match &node.op {
            Op::Constant { values, .. } if values.len() == 1 => match values.number(0)? {
                Number::Float(number) => Some(number),
                Number::Int(_) | Number::Bool(_) => None,
            },
            Op::Ensure(_) | Op::View { .. } => operand(0),
            Op::Map(Function::Neg) => Some(-operand(0)?),
            Op::Map(Function::Sub) => Some(operand(0)? - operand(1)?),
            _ => None,
        }
    }

    /// Whether it is plain from its formula that every element is finite.
    pub(super) fn is_surely_finite(self) -> bool {
        let is_finite = |id| self.sink.value(id).constant().is_some_and(f64::is_finite);
        let node = self.sink.node(self.id);
        match node.op {
            Op::Size { .. } | Op::Iota { .. } | Op::Uniform { .. } => true,
            Op::Cast(_) => !self.sink.ty(node.inputs[0]).is_continuous(),
            Op::Map(Function::Select) => node.inputs[1..].iter().copied().all(is_finite),
            _ => is_finite(self.id),
        }
    }
}
