//! The derivatives of the elementwise functions: the formulas of their table, and the longer rules
//! that it names.
//!
//! The adjoint of a complex number is `∂loss/∂re + i ∂loss/∂im`, so a holomorphic function
//! multiplies it by the conjugate of its derivative.

use eingraph_ir::Function::{self, *};
use eingraph_ir::{DType, Node, NodeId, Number, Op};

use super::Built;
use super::tape::{Tape, Value};

/// An operand's share of the gradient, if it has one.
type Share = Built<Option<NodeId>>;

pub(super) fn function(
    tape: &Tape<'_>,
    function: Function,
    out: NodeId,
    node: &Node,
    operand: usize,
    grad: NodeId,
) -> Share {
    let (x, y) = match node.inputs[..] {
        [x, y] if operand == 0 => (x, y),
        _ => (node.inputs[operand], node.inputs[0]),
    };
    let [x, y, out, grad] = [x, y, out, grad].map(|id| tape.value(id));
    let partial = Partial {
        tape,
        node,
        operand,
        x,
        y,
        out,
        grad,
    };
    partial.of(function)
}

/// The derivative of one node with respect to one operand.
#[derive(Clone, Copy)]
struct Partial<'a, 't> {
    tape: &'t Tape<'a>,
    node: &'t Node,
    operand: usize,
    /// The operand in question.
    x: Value<'t>,
    /// The other operand of two, or a select's condition.
    y: Value<'t>,
    out: Value<'t>,
    grad: Value<'t>,
}

macro_rules! derivatives {
    (@rule $partial:ident { $formula:expr }) => { $partial.share($formula) };
    (@rule $partial:ident $rule:ident) => { $partial.$rule() };
    ([$($value:ident),*] $(
        $(#[$doc:meta])*
        $function:ident: $kind:ident $name:ident $operands:tt $(as $spelling:literal)?,
        $takes:ident => $gives:ident, $cost:ident, $op:literal $output:literal, $derivative:tt;
    )*) => {
        fn of(self, function: Function) -> Share {
            let Self { $($value,)* .. } = self;
            match function { $($function => derivatives!(@rule self $derivative),)* }
        }
    };
}

impl<'t> Partial<'_, 't> {
    eingraph_ir::with_functions!(derivatives);

    /// Sums over the axes along which the operand was broadcast.
    fn summed(self, share: Value<'_>) -> Built<Value<'t>> {
        let sum = (self.tape).unbroadcast(share.id, &self.node.ty.shape, self.x.id)?;
        Ok(self.tape.value(sum))
    }

    fn share(self, share: Value<'_>) -> Share {
        Ok(Some(self.summed(share)?.id))
    }

    fn flat(self) -> Share {
        Ok(None)
    }

    fn magnitude(self) -> Share {
        let Self { x, out, grad, .. } = self;
        self.share(if x.dtype().is_complex() {
            grad.cast(x.dtype()) * (x / out.unless(out.equals(0.0), 1.0).cast(x.dtype()))
        } else {
            (x.with(Lt, x.number(0.0))).select(-grad, grad.unless(x.equals(0.0), 0.0))
        })
    }

    fn imaginary(self) -> Share {
        match self.x.dtype().is_complex() {
            true => self.share(self.grad.number(0.0).with(Complex, self.grad)),
            false => self.flat(),
        }
    }

    /// This and `quotient` sum first, which leaves less to negate and divide.
    fn difference(self) -> Share {
        match self.operand {
            0 => self.share(self.grad),
            _ => Ok(Some((-self.summed(self.grad)?).id)),
        }
    }

    fn quotient(self) -> Share {
        let Self {
            x, y, out, grad, ..
        } = self;
        match self.operand {
            0 => self.share(grad / y.conj()),
            _ => Ok(Some((-self.summed(grad * out.conj())? / x.conj()).id)),
        }
    }

    fn remainder(self) -> Share {
        let Self {
            x, y, out, grad, ..
        } = self;
        if self.operand == 0 {
            return self.share(grad);
        }
        let quotient = self.tape.apply(Op::StopGradient, &[((out - y) / x).id])?;
        self.share(grad * self.tape.value(quotient))
    }

    fn power(self) -> Share {
        let Self {
            x, y, out, grad, ..
        } = self;
        if self.operand == 1 {
            let is_zero = y.equals(0.0);
            let slope = out.unless(is_zero, 0.0) * y.unless(is_zero, 1.0).map(Log);
            return self.share(grad * slope.conj());
        }
        let mut lower = y - x.number(1.0);
        // Keeps `0 * pow(0, -1)` from being NaN. A plain exponent lets the kernel multiply.
        if constant(self.tape, y.id, CONSTANT_DEPTH).is_none_or(|exponent| exponent == 0.0) {
            lower = lower.unless(y.equals(0.0).with(And, x.equals(0.0)), 0.0);
        }
        self.share(grad * (y * x.with(Pow, lower)).conj())
    }

    fn part(self) -> Share {
        self.share(self.grad.map(if self.operand == 0 { Re } else { Im }))
    }

    fn choice(self) -> Share {
        match self.operand {
            1 => self.share(self.grad.only(self.y)),
            _ => self.share(self.grad.unless(self.y, 0.0)),
        }
    }
}

impl Value<'_> {
    /// Nothing where `x` `loses` to `y`, and half at a tie.
    fn unless_beaten(self, x: Self, loses: Function, y: Self) -> Self {
        let loses = x.with(loses, y);
        (x.with(Eq, y).select(self * x.number(0.5), self)).unless(loses, 0.0)
    }
}

/// The share of an operand of type `from`.
pub(super) fn cast(grad: Value<'_>, from: DType) -> Value<'_> {
    match grad.dtype().is_complex() && !from.is_complex() {
        true => grad.map(Re).cast(from),
        false => grad.cast(from),
    }
}

/// Each derivative of a power subtracts from its exponent once more.
const CONSTANT_DEPTH: usize = 6;

/// The value of a scalar that is at most `depth` simple steps from constants.
fn constant(tape: &Tape<'_>, id: NodeId, depth: usize) -> Option<f64> {
    let (node, depth) = (tape.node(id), depth.checked_sub(1)?);
    let operand = |operand: usize| constant(tape, node.inputs[operand], depth);
    match &node.op {
        Op::Constant { values, .. } if values.len() == 1 => match values.number(0)? {
            Number::Float(number) => Some(number),
            Number::Int(_) | Number::Bool(_) => None,
        },
        Op::Ensure(_) | Op::View { .. } => operand(0),
        Op::Map(Neg) => Some(-operand(0)?),
        Op::Map(Sub) => Some(operand(0)? - operand(1)?),
        _ => None,
    }
}
