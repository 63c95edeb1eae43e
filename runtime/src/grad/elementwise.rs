//! The derivatives of the elementwise functions.
//!
//! The adjoint of a complex number is `∂loss/∂re + i ∂loss/∂im`, so a holomorphic function
//! multiplies it by the conjugate of its derivative.

use std::f64::consts::FRAC_2_SQRT_PI;

use eingraph_ir::Function::{self, *};
use eingraph_ir::{DType, Node, NodeId, Number, Op};

use super::Built;
use super::tape::{Tape, Value};

pub(super) fn function(
    tape: &Tape<'_>,
    function: Function,
    out: NodeId,
    node: &Node,
    operand: usize,
    grad: NodeId,
) -> Built<Option<NodeId>> {
    // `x` is the operand in question. `y` is the other one of two, or a select's condition.
    let (x, y) = match node.inputs[..] {
        [x, y] if operand == 0 => (x, y),
        _ => (node.inputs[operand], node.inputs[0]),
    };
    let [x, y, out, grad] = [x, y, out, grad].map(|id| tape.value(id));
    let summed = |share: Value<'_>| {
        let sum = tape.unbroadcast(share.id, &node.ty.shape, x.id);
        sum.map(|sum| tape.value(sum))
    };
    let (is_first, is_complex) = (operand == 0, x.dtype().is_complex());
    let number = |number: f64| x.number(number);
    let share = match function {
        Floor | Not | And | Or | Eq | Ne | Lt | Le | Gt | Ge => return Ok(None),
        Im if !is_complex => return Ok(None),

        Neg => -grad,
        Abs if is_complex => {
            grad.cast(x.dtype()) * (x / out.unless(out.equals(0.0), 1.0).cast(x.dtype()))
        }
        Abs => (x.with(Lt, number(0.0))).select(-grad, grad.unless(x.equals(0.0), 0.0)),
        Sqrt => grad / (out + out).conj(),
        Exp => grad * out.conj(),
        Log => grad / x.conj(),
        Sin => grad * x.map(Cos).conj(),
        Cos => -grad * x.map(Sin).conj(),
        Tanh => grad * (number(1.0) - out * out).conj(),
        Erf => grad * number(FRAC_2_SQRT_PI) * (-(x * x)).map(Exp),
        Sigmoid => grad * out * (number(1.0) - out),
        // The next layer keeps `out` anyway, and `x` need never be stored.
        Relu => grad.unless(out.with(Le, number(0.0)), 0.0),
        Conj => grad.conj(),
        Re => grad.cast(x.dtype()),
        Im => grad.number(0.0).with(Complex, grad),

        Add => grad,
        Sub | Rem if is_first => grad,
        Mul => grad * y.conj(),
        Div if is_first => grad / y.conj(),
        // These two sum first, which leaves less to negate and divide.
        Sub => return Ok(Some((-summed(grad)?).id)),
        Div => return Ok(Some((-summed(grad * out.conj())? / x.conj()).id)),
        Rem => {
            let quotient = tape.apply(Op::StopGradient, &[((out - y) / x).id])?;
            grad * tape.value(quotient)
        }
        Pow if is_first => {
            let mut lower = y - number(1.0);
            // Keeps `0 * pow(0, -1)` from being NaN. A plain exponent lets the kernel multiply.
            if constant(tape, y.id, CONSTANT_DEPTH).is_none_or(|exponent| exponent == 0.0) {
                lower = lower.unless(y.equals(0.0).with(And, x.equals(0.0)), 0.0);
            }
            grad * (y * x.with(Pow, lower)).conj()
        }
        Pow => {
            let is_zero = y.equals(0.0);
            grad * (out.unless(is_zero, 0.0) * y.unless(is_zero, 1.0).map(Log)).conj()
        }
        Maximum | Minimum => {
            let loses = x.with(if function == Maximum { Lt } else { Gt }, y);
            (x.with(Eq, y).select(grad * number(0.5), grad)).unless(loses, 0.0)
        }
        Complex => grad.map(if is_first { Re } else { Im }),
        Select if operand == 1 => grad.only(y),
        Select => grad.unless(y, 0.0),
    };
    Ok(Some(summed(share)?.id))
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
