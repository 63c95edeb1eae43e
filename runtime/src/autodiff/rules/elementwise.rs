//! The rules of the elementwise functions: the formulas of their table, and the longer rules that
//! it names.
//!
//! A rule is differentiated in turn, so it keeps its factors bounded where it can. With `x * x` in
//! the slope of `atan`, a higher derivative at a huge `x` would be zero times infinity.

use eingraph_ir::Function::{self, *};
use eingraph_ir::{DType, Node, NodeId, Op, Reducer};

use crate::autodiff::linear::{Linear, Step};
use crate::autodiff::tape::Tape;
use crate::autodiff::value::Value;

/// Above this, the first 15 negative powers of an `f32` are finite.
const SMALL_BASE: f64 = 1.0 / 256.0;

pub(super) fn function(
    tape: &Tape<'_>,
    function: Function,
    out: NodeId,
    node: &Node,
    operand: usize,
) -> Option<Linear> {
    let (x, y) = match node.inputs[..] {
        [x, y] if operand == 0 => (x, y),
        _ => (node.inputs[operand], node.inputs[0]),
    };
    let [x, y, out] = [x, y, out].map(|id| tape.value(id));
    Partial { operand, x, y, out }.of(function)
}

/// The derivative of one node with respect to one operand.
#[derive(Clone, Copy)]
struct Partial<'t> {
    operand: usize,
    /// The operand in question.
    x: Value<'t>,
    /// The other operand of two, or a select's condition.
    y: Value<'t>,
    out: Value<'t>,
}

macro_rules! derivatives {
    (@rule $partial:ident { $formula:expr }) => { Some($formula) };
    (@rule $partial:ident $rule:ident) => { $partial.$rule().into() };
    ([$x:ident, $y:ident, $out:ident, $dx:ident] $(
        $(#[$doc:meta])*
        $function:ident: $kind:ident $name:ident $operands:tt $(as $spelling:literal)?,
        $takes:ident => $gives:ident, $cost:ident, $graphdef:tt, $derivative:tt;
    )*) => {
        fn of(self, function: Function) -> Option<Linear> {
            let ($x, $y, $out, $dx) = (self.x, self.y, self.out, self.dx());
            match function { $($function => derivatives!(@rule self $derivative),)* }
        }
    };
}

impl Partial<'_> {
    eingraph_ir::with_functions!(derivatives);

    /// The operand's tangent, broadcast to the shape of the result.
    fn dx(self) -> Linear {
        let [own, result] = [self.x, self.out].map(|x| x.sink.shape(x.id));
        match own == result {
            true => Linear::default(),
            false => Linear::of(Step::Broadcast(own, result)),
        }
    }

    fn flat(self) -> Option<Linear> {
        None
    }

    fn magnitude(self) -> Linear {
        let (x, dx) = (self.x, self.dx());
        if x.dtype().is_complex() {
            let [re, im] = unit_vector(x.map(Re), x.map(Im));
            return (dx * re.with(Complex, -im)).cast(x, self.out);
        }
        let sign = (x.with(Lt, x.number(0.0))).select(x.number(-1.0), x.number(1.0));
        dx.then(Step::Flatten(x.eq(0.0).id)) * sign
    }

    fn hypotenuse(self) -> Linear {
        self.dx() * unit_vector(self.x, self.y)[0]
    }

    /// Only a step at right angles to a complex number turns it.
    fn direction(self) -> Linear {
        let size = self.x.map(Abs);
        let across = (self.dx() * self.out.conj()).then(Step::Im);
        (across / size.unless(size.eq(0.0), 1.0)).then(Step::TimesI) * self.out
    }

    fn tangent(self) -> Linear {
        let Self { x, out, .. } = self;
        match x.dtype().is_complex() {
            true => self.dx() * x.times_i().map(SechSquared),
            false => self.dx() * (out * out).plus(1.0),
        }
    }

    fn inverse_tangent(self) -> Linear {
        let x = self.x;
        if x.dtype().is_complex() {
            return self.dx().times_atanh_slope(x.times_i());
        }
        let root = x.with(Hypot, x.number(1.0));
        self.dx() / root / root
    }

    fn inverse_sinh(self) -> Linear {
        let x = self.x;
        match x.dtype().is_complex() {
            true => self.dx().times_asin_slope(x.times_i()),
            false => self.dx() / x.with(Hypot, x.number(1.0)),
        }
    }

    fn angle(self) -> Linear {
        let [u, v, size] = scaled(self.x, self.y);
        let dx = if self.operand == 0 {
            self.dx()
        } else {
            -self.dx()
        };
        dx * (v / (u * u + v * v) / size)
    }

    /// The softmax weight of `x` beside `y`. That of `-inf` is 0, and two of `inf` share evenly.
    fn weight(self) -> Linear {
        let Self { x, y, .. } = self;
        let are_infinite = x.eq(f64::INFINITY).with(And, y.eq(f64::INFINITY));
        let lead = (x - y).unless(are_infinite, 0.0);
        let lead = lead.unless(x.eq(f64::NEG_INFINITY), f64::NEG_INFINITY);
        self.dx() * lead.map(Sigmoid)
    }

    fn imaginary(self) -> Option<Linear> {
        (self.x.dtype().is_complex()).then(|| self.dx().then(Step::Im))
    }

    /// This and `quotient` broadcast late, which leaves less to negate and divide in either mode.
    fn difference(self) -> Linear {
        match self.operand {
            0 => self.dx(),
            _ => Linear::of(Step::Neg).followed_by(self.dx()),
        }
    }

    fn quotient(self) -> Linear {
        match self.operand {
            0 => self.dx() / self.y,
            _ => (-(Linear::default() / self.x)).followed_by(self.dx()) * self.out,
        }
    }

    fn remainder(self) -> Linear {
        match self.operand {
            0 => self.dx(),
            _ => self.dx() * ((self.out - self.y) / self.x).stop_gradient(),
        }
    }

    fn floored_remainder(self) -> Linear {
        match self.operand {
            0 => self.dx(),
            _ => -(self.dx() * self.y.with(FloorDivide, self.x)),
        }
    }

    fn power(self) -> Linear {
        let Self { x, y, out, .. } = self;
        if self.operand == 1 {
            let is_zero = y.eq(0.0);
            return self.dx() * (out.unless(is_zero, 0.0) * y.unless(is_zero, 1.0).map(Log));
        }
        let mut base = x;
        if y.constant().is_none_or(|exponent| exponent == 0.0) {
            // Where `y` is 0 the slope is `0 * pow(x, -1)`. Near 0 that power overflows, and its
            // derivatives sooner, so there it is held constant. The derivative by `y` still needs it.
            let (size, is_flat) = (x.map(Abs), y.eq(0.0));
            let is_below = |limit| is_flat.with(And, size.with(Lt, size.number(limit)));
            let least = match size.dtype() {
                DType::F32 => f32::MIN_POSITIVE.into(),
                _ => f64::MIN_POSITIVE,
            };
            base = is_below(SMALL_BASE).select(x.unless(is_below(least), 1.0).stop_gradient(), x);
        }
        self.dx() * (y * base.with(Pow, y - x.number(1.0)))
    }

    fn part(self) -> Linear {
        match self.operand {
            0 => self.dx().cast(self.x, self.out),
            _ => self.dx().then(Step::TimesI),
        }
    }

    fn choice(self) -> Linear {
        let (tape, dx) = (self.y.sink, self.dx());
        let test = tape.node(self.y.id);
        let tested = test.inputs.first().map(|&id| tape.node(id));
        match (
            self.operand,
            &test.op,
            tested.as_deref().map(|node| &node.op),
        ) {
            // In the derivative of a `relu`, it stands for the same choice as that does.
            (2, Op::Map(Le), Some(Op::Map(Relu))) => dx.unless_lost(self.y, &[]),
            _ if self.spares_an_empty_row() => dx.then(Step::Flatten(self.y.id)),
            _ => dx.chosen(self.y, self.operand == 1),
        }
    }

    /// Whether this is a select of `log_softmax` for a row of nothing but `-inf`. That row is still in
    /// the result, with slopes of 0, and a mask of rows would have every product before it guarded.
    fn spares_an_empty_row(self) -> bool {
        let tape = self.y.sink;
        let is_bottom = |id| tape.value(id).constant() == Some(f64::NEG_INFINITY);
        let (test, select) = (tape.node(self.y.id), tape.node(self.out.id));
        if self.operand != 2 || test.op != Op::Map(Eq) || !is_bottom(test.inputs[1]) {
            return false;
        }
        let is_peak = |&id: &NodeId| {
            matches!(
                tape.node(id).op,
                Op::Reduce {
                    reducer: Reducer::Max,
                    ..
                }
            )
        };
        tape.node(test.inputs[0])
            .inputs
            .first()
            .is_some_and(is_peak)
            && (is_bottom(select.inputs[1]) || self.x.id == test.inputs[0])
    }
}

/// `x` and `y` over the greater of their sizes, and that size, which is a constant. The squares of
/// the quotients are in range, and a derivative divides by the size only after it has summed.
fn scaled<'t>(x: Value<'t>, y: Value<'t>) -> [Value<'t>; 3] {
    let size = x.map(Abs).with(Maximum, y.map(Abs)).stop_gradient();
    let divisor = size.unless(size.eq(0.0), 1.0);
    let over_size = |x: Value<'t>| (x.map(Abs).eq(f64::INFINITY)).select(x.map(Sign), x / divisor);
    [over_size(x), over_size(y), size]
}

/// The direction of `(x, y)`, or zeros at the origin.
fn unit_vector<'t>(x: Value<'t>, y: Value<'t>) -> [Value<'t>; 2] {
    let [u, v, size] = scaled(x, y);
    let length = (u * u + v * v).unless(size.eq(0.0), 1.0).map(Sqrt);
    [u / length, v / length]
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
}

impl Linear {
    /// From the element type of `from` to that of `to`.
    fn cast(self, from: Value<'_>, to: Value<'_>) -> Self {
        self.then(Step::Cast(from.dtype(), to.dtype()))
    }

    fn conj(self) -> Self {
        self.then(Step::Conj)
    }

    fn times_asin_slope(self, x: Value<'_>) -> Self {
        match x.dtype().is_complex() {
            true => self / x.plus(1.0).map(Sqrt) / (-x.plus(-1.0)).map(Sqrt),
            false => self / x.one_minus_square().map(Sqrt),
        }
    }

    fn times_atanh_slope(self, x: Value<'_>) -> Self {
        match x.dtype().is_complex() {
            true => -(self / x.plus(1.0) / x.plus(-1.0)),
            false => self / x.one_minus_square(),
        }
    }

    fn times_erf_slope(self, x: Value<'_>) -> Self {
        // Past 28 the slope is 0 in any type.
        let x = (x.with(Maximum, x.number(-28.0))).with(Minimum, x.number(28.0));
        self * (-(x * x)).map(Exp) * x.number(std::f64::consts::FRAC_2_SQRT_PI)
    }

    /// Nothing where `x` `loses` to `y`, and half at a tie.
    fn unless_beaten(self, x: Value<'_>, loses: Function, y: Value<'_>) -> Self {
        self.unless_lost(x.with(loses, y), &[]) * x.with(Eq, y).select(x.number(0.5), x.number(1.0))
    }
}
