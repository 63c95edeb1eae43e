//! The derivatives of the elementwise functions: the formulas of their table, and the longer rules
//! that it names.
//!
//! The adjoint of a complex number is `∂loss/∂re + i ∂loss/∂im`, so a holomorphic function
//! multiplies it by the conjugate of its derivative.
//!
//! A rule is differentiated in turn, so it keeps its factors bounded where it can. With `x * x` in
//! the slope of `atan`, a higher derivative at a huge `x` would be zero times infinity.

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
        $takes:ident => $gives:ident, $cost:ident, $graphdef:tt, $derivative:tt;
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
        let Self { x, grad, .. } = self;
        self.share(if x.dtype().is_complex() {
            let [re, im] = self.unit_vector(x.map(Re), x.map(Im))?;
            (grad * re).with(Complex, grad * im)
        } else {
            (x.with(Lt, x.number(0.0))).select(-grad, grad.unless(x.equals(0.0), 0.0))
        })
    }

    fn hypotenuse(self) -> Share {
        self.share(self.grad * self.unit_vector(self.x, self.y)?[0])
    }

    /// `x` and `y` over the greater of their sizes, and that size, which is a constant. The squares
    /// of the quotients are in range, and a derivative divides by the size only after it has summed.
    fn scaled(self, x: Value<'t>, y: Value<'t>) -> Built<[Value<'t>; 3]> {
        let size = x.map(Abs).with(Maximum, y.map(Abs));
        let size = self
            .tape
            .value(self.tape.apply(Op::StopGradient, &[size.id])?);
        let divisor = size.unless(size.equals(0.0), 1.0);
        let over_size =
            |x: Value<'t>| (x.map(Abs).equals(f64::INFINITY)).select(x.map(Sign), x / divisor);
        Ok([over_size(x), over_size(y), size])
    }

    /// The direction of `(x, y)`, or zeros at the origin.
    fn unit_vector(self, x: Value<'t>, y: Value<'t>) -> Built<[Value<'t>; 2]> {
        let [u, v, size] = self.scaled(x, y)?;
        let length = (u * u + v * v).unless(size.equals(0.0), 1.0).map(Sqrt);
        Ok([u / length, v / length])
    }

    /// Only a step at right angles to a complex number turns it.
    fn direction(self) -> Share {
        let Self { x, out, grad, .. } = self;
        let size = x.map(Abs);
        let turn = (grad * out.conj()).map(Im) / size.unless(size.equals(0.0), 1.0);
        self.share(turn.cast(x.dtype()) * out.times_i())
    }

    fn tangent(self) -> Share {
        let Self { x, out, grad, .. } = self;
        self.share(match x.dtype().is_complex() {
            true => grad * x.times_i().map(SechSquared).conj(),
            false => grad * (out * out).plus(1.0),
        })
    }

    fn inverse_tangent(self) -> Share {
        let Self { x, grad, .. } = self;
        if x.dtype().is_complex() {
            return self.share(grad.times_atanh_slope(x.times_i()));
        }
        let root = x.with(Hypot, x.number(1.0));
        self.share(grad / root / root)
    }

    fn inverse_sinh(self) -> Share {
        let Self { x, grad, .. } = self;
        self.share(match x.dtype().is_complex() {
            true => grad.times_asin_slope(x.times_i()),
            false => grad / x.with(Hypot, x.number(1.0)),
        })
    }

    fn angle(self) -> Share {
        let Self { x, y, grad, .. } = self;
        let [u, v, size] = self.scaled(x, y)?;
        let share = grad * (v / (u * u + v * v) / size);
        self.share(if self.operand == 0 { share } else { -share })
    }

    /// The softmax weight of `x` beside `y`. That of `-inf` is 0, and two of `inf` share evenly.
    fn weight(self) -> Share {
        let Self { x, y, grad, .. } = self;
        let are_infinite = x.equals(f64::INFINITY).with(And, y.equals(f64::INFINITY));
        let lead = (x - y).unless(are_infinite, 0.0);
        let lead = lead.unless(x.equals(f64::NEG_INFINITY), f64::NEG_INFINITY);
        self.share(grad * lead.map(Sigmoid))
    }

    fn signed_magnitude(self) -> Share {
        let Self { x, out, grad, .. } = self;
        self.share(grad * (x.map(Sign) * out.map(Sign)))
    }

    /// For a function whose other operand no gradient flows to.
    fn first(self) -> Share {
        self.share(self.grad)
    }

    fn next_order(self) -> Share {
        let Self { x, y, grad, .. } = self;
        self.share(grad * y.plus(1.0).with(Polygamma, x))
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

    fn floored_remainder(self) -> Share {
        let Self { x, y, grad, .. } = self;
        self.share(match self.operand {
            0 => grad,
            _ => -grad * y.with(FloorDivide, x),
        })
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
        let mut base = x;
        if constant(self.tape, y.id, CONSTANT_DEPTH).is_none_or(|exponent| exponent == 0.0) {
            // Where `y` is 0 the slope is `0 * pow(x, -1)`. Near 0 that power overflows, and its
            // derivatives sooner, so there it is held constant. The derivative by `y` still needs it.
            let (size, is_flat) = (x.map(Abs), y.equals(0.0));
            let is_below = |limit| is_flat.with(And, size.with(Lt, size.number(limit)));
            let least = match size.dtype() {
                DType::F32 => f32::MIN_POSITIVE.into(),
                _ => f64::MIN_POSITIVE,
            };
            let held = (self.tape).apply(Op::StopGradient, &[x.unless(is_below(least), 1.0).id])?;
            base = is_below(SMALL_BASE).select(self.tape.value(held), x);
        }
        self.share(grad * (y * base.with(Pow, y - x.number(1.0))).conj())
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
    /// Unlike an addition, this keeps the sign of a zero imaginary part, which picks a branch.
    fn plus(self, number: f64) -> Self {
        self - self.number(-number)
    }

    fn times_i(self) -> Self {
        (-self.map(Im)).with(Complex, self.map(Re))
    }

    /// `1 - x²` of a real number. It cancels near ±1, and the slope of its factored form near 0.
    fn one_minus_square(self) -> Self {
        let is_small = self.map(Abs).with(Lt, self.number(0.5));
        let one = self.number(1.0);
        is_small.select(one - self * self, (one - self) * (one + self))
    }

    fn times_asin_slope(self, x: Self) -> Self {
        match x.dtype().is_complex() {
            true => self / (-x.plus(-1.0)).map(Sqrt).conj() / x.plus(1.0).map(Sqrt).conj(),
            false => self / x.one_minus_square().map(Sqrt),
        }
    }

    fn times_atanh_slope(self, x: Self) -> Self {
        match x.dtype().is_complex() {
            true => -self / x.plus(-1.0).conj() / x.plus(1.0).conj(),
            false => self / x.one_minus_square(),
        }
    }

    fn times_erf_slope(self, x: Self) -> Self {
        // Past 28 the slope is 0 in any type.
        let x = (x.with(Maximum, x.number(-28.0))).with(Minimum, x.number(28.0));
        self * x.number(std::f64::consts::FRAC_2_SQRT_PI) * (-(x * x)).map(Exp)
    }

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

/// Above this, the first 15 negative powers of an `f32` are finite.
const SMALL_BASE: f64 = 1.0 / 256.0;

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
