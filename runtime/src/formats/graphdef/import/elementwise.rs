//! TensorFlow's elementwise ops, its activations and their gradients.
//!
//! Each has TensorFlow's slope at a corner or a tie. A choice passes a gradient of 0 to the side
//! that it does not take, so that side is given operands at which its own slope is finite.

use eingraph_ir::{Composite, DType, Function, NodeId, Op, RuleError};

use super::call::{Built, Call, Rule};
use crate::formula::Term;

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

/// The ops that are one of our functions.
fn function(op: &str) -> Option<Function> {
    match op {
        "ComplexAbs" => Some(Function::Abs),
        "Add" => Some(Function::Add),
        "Div" => Some(Function::Div),
        "Mod" => Some(Function::Rem),
        "Rint" => Some(Function::Round),
        _ => Function::from_graphdef_op(op),
    }
}

/// The ops of one operand that are one of our composite functions.
fn composite(op: &str) -> Option<Composite> {
    Some(match op {
        "Square" => Composite::Square,
        "Reciprocal" | "Inv" => Composite::Reciprocal,
        "Ceil" => Composite::Ceil,
        "IsNan" => Composite::IsNan,
        "IsInf" => Composite::IsInf,
        "IsFinite" => Composite::IsFinite,
        "Invert" => Composite::BitwiseInvert,
        "Digamma" => Composite::Digamma,
        _ => return None,
    })
}

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        // These differ from our functions with the same op, in a value or in a slope.
        "Maximum" => |call| {
            let operands = call.first()?;
            extreme(call, Function::Maximum, operands)
        },
        "Minimum" => |call| {
            let operands = call.first()?;
            extreme(call, Function::Minimum, operands)
        },
        "Pow" => power,
        "Sign" => |call| match dtype(call)?.is_complex() {
            true => call.formula(|[x]| x.sign().stop_gradient()),
            false => call.formula(|[x]| x.sign()),
        },
        "Sigmoid" => |call| match dtype(call)?.is_complex() {
            true => call.formula(|[x]| complex_sigmoid(x)),
            false => call.formula(|[x]| x.sigmoid()),
        },
        "FloorDiv" => |call| match is_integer(call)? {
            true => call.formula(|[x, y]| x.floor_divide(y)),
            false => call.formula(|[x, y]| (x / y).floor()),
        },
        "LeftShift" => |call| {
            let top = top_bit(call)?;
            call.formula(|[x, count]| x.shl(count.max(0.0).min(top)))
        },
        "RightShift" => |call| {
            let top = top_bit(call)?;
            call.formula(|[x, count]| x.shr(count.max(0.0).min(top)))
        },

        _ if function(op).is_some() => |call| {
            let function = function(&call.def.op).expect("the op has been matched");
            let operands = call.values(0..function.arity())?;
            call.map(function, &operands)
        },
        _ if composite(op).is_some() => |call| {
            let composite = composite(&call.def.op).expect("the op has been matched");
            call.formula(|[x]| x.compose(composite))
        },
        "Rsqrt" => |call| call.formula(|[x]| 1.0 / x.sqrt()),
        "Angle" => |call| call.formula(|[z]| z.im().atan2(z.re())),

        "Relu6" => |call| call.formula(|[x]| x.relu().unless(x.ge(6.0), 6.0)),
        "LeakyRelu" => |call| {
            let alpha = leak(call)?;
            call.formula(|[x]| x.gt(0.0).select(x, alpha * x))
        },
        "Elu" => |call| call.formula(|[x]| elu(x, |below| below)),
        "Selu" => |call| call.formula(|[x]| SELU_SCALE * elu(x, |below| SELU_ALPHA * below)),
        "Softsign" => |call| call.formula(|[x]| softsign(x)),

        "ReluGrad" => |call| call.formula(|[grad, x]| x.gt(0.0).select(grad, 0.0)),
        "Relu6Grad" => |call| call.formula(|[grad, x]| (x.gt(0.0) & x.lt(6.0)).select(grad, 0.0)),
        "LeakyReluGrad" => |call| {
            let alpha = leak(call)?;
            call.formula(|[grad, x]| x.gt(0.0).select(grad, alpha * grad))
        },
        "EluGrad" => |call| call.formula(|[grad, y]| y.lt(0.0).select(grad * (y + 1.0), grad)),
        "SeluGrad" => |call| {
            call.formula(|[grad, y]| {
                grad * y.lt(0.0).select(y + SELU_SCALE * SELU_ALPHA, SELU_SCALE)
            })
        },
        "SoftplusGrad" => |call| call.formula(|[grad, x]| grad * x.sigmoid()),
        "SoftsignGrad" => |call| call.formula(|[grad, x]| grad / (x.abs() + 1.0) / (x.abs() + 1.0)),
        "TanhGrad" => |call| call.formula(|[y, grad]| grad * (1.0 - y * y)),
        "SigmoidGrad" => |call| call.formula(|[y, grad]| grad * y * (1.0 - y)),
        "SqrtGrad" => {
            |call| call.formula(|[y, grad]| guarded(grad, 1.0 / y, y, |y| 0.5 * grad / y.conj()))
        }
        "RsqrtGrad" => {
            |call| call.formula(|[y, grad]| guarded(grad, y, y.conj(), |y| -0.5 * grad * y * y * y))
        }
        "ReciprocalGrad" | "InvGrad" => {
            |call| call.formula(|[y, grad]| guarded(grad, y, y.conj(), |y| -grad * y * y))
        }

        "SquaredDifference" => |call| {
            call.formula(|[x, y]| {
                let difference = x - y;
                difference.conj() * difference
            })
        },
        "DivNoNan" => |call| call.formula(|[x, y]| quotient_unless(y.eq(0.0), x, y)),
        "Xdivy" => |call| call.formula(|[x, y]| quotient_unless(x.eq(0.0), x, y)),
        "MulNoNan" => |call| call.formula(|[x, y]| guarded(y, x, x, |x| x * y)),
        "Xlogy" => |call| call.formula(|[x, y]| guarded(x, y.log(), y, |y| x * y.log())),
        "Xlog1py" => |call| call.formula(|[x, y]| guarded(x, y.log1p(), y, |y| x * y.log1p())),
        "TruncateDiv" => |call| match is_integer(call)? {
            true => call.formula(|[x, y]| x / y),
            false => call.formula(|[x, y]| (x / y).compose(Composite::Trunc)),
        },
        "ClipByValue" => |call| {
            let [x, low, high] = call.first()?;
            let lowered = extreme(call, Function::Minimum, [x, high])?;
            extreme(call, Function::Maximum, [lowered, low])
        },
        "AddN" => |call| {
            let terms = call.all()?;
            let add = |sum, &term| call.map(Function::Add, &[sum, term]);
            terms[1..].iter().try_fold(terms[0], add)
        },
        "BiasAdd" | "BiasAddV1" => bias_add,
        "Select" => select,
        "CheckNumerics" => check_numerics,
        "Cast" => |call| {
            let (mut x, to): (_, DType) = (call.x(0)?, call.def.get("DstT")?);
            if call.dtype(x).is_complex() && !to.is_complex() {
                x = call.map(Function::Re, &[x])?;
            }
            call.cast(x, to)
        },
        _ => return None,
    })
}

fn leak(call: &Call<'_, '_, '_>) -> Built<f64> {
    Ok(call.def.optional("alpha")?.unwrap_or(0.2_f32).into())
}

/// The input, in a node that fails the run with a division by zero unless all of it is finite.
fn check_numerics(call: &mut Call<'_, '_, '_>) -> Built {
    let x = call.x(0)?;
    let is_finite = call.formula_of([x], |[x]| x.compose(Composite::IsFinite))?;
    let divisor = call.cast(is_finite, DType::I32)?;
    call.formula_of([x, divisor], |[x, divisor]| {
        (1.0 / divisor).eq(1.0).select(x, x)
    })
}

/// The maximum or the minimum. At a tie, all of the gradient goes to `x`.
fn extreme(call: &mut Call<'_, '_, '_>, function: Function, [x, y]: [NodeId; 2]) -> Built {
    let plain = call.map(function, &[x, y])?;
    if call.dtype(plain).is_integer() {
        return Ok(plain);
    }
    let is_tie = call.map(Function::Eq, &[x, y])?;
    let result = call.map(Function::Select, &[is_tie, x, plain])?;
    // Extents have a greater and a lesser even where it is not known whether they tie.
    let elements = call.known(plain);
    call.importer.statics.set(result, elements);
    Ok(result)
}

/// TensorFlow gives the exponent of a negative real base the slope 0.
fn power(call: &mut Call<'_, '_, '_>) -> Built {
    let [base, exponent] = call.first()?;
    // A scalar is left in plain sight, so that the kernel can multiply the power out.
    let is_plain = call.rank(exponent) == 0 && is_constant(call, exponent);
    match call.dtype(base) {
        DType::F32 | DType::F64 if !is_plain => {
            call.formula(|[x, y]| x.pow(x.lt(0.0).select(y.stop_gradient(), y)))
        }
        _ => call.formula(|[x, y]| x.pow(y)),
    }
}

/// Whether `x` is a constant, or a few steps of one operand from it.
fn is_constant(call: &Call<'_, '_, '_>, x: NodeId) -> bool {
    const MAX_STEPS: usize = 8;
    let node = |id: NodeId| call.importer.draft.get(id);
    let steps = std::iter::successors(Some(node(x)), |step| match step.inputs[..] {
        [operand] => Some(node(operand)),
        _ => None,
    });
    (steps.take(MAX_STEPS)).any(|step| matches!(step.op, Op::Constant { .. }))
}

/// `x` from 0 on, and `below` of `expm1(x)` before it.
fn elu<'t>(x: Term<'t>, below: impl FnOnce(Term<'t>) -> Term<'t>) -> Term<'t> {
    let is_negative = x.lt(0.0);
    is_negative.select(below(is_negative.select(x, 0.0).expm1()), x)
}

/// Away from 0, the slope of `x / (|x| + 1)` would cancel.
fn softsign(x: Term<'_>) -> Term<'_> {
    let below = x.abs() + 1.0;
    let is_far = below.gt(2.0) & below.lt(f64::INFINITY);
    is_far.select(x.sign() * (1.0 - 1.0 / below), x / below)
}

/// Takes the exponential that does not overflow.
fn complex_sigmoid(x: Term<'_>) -> Term<'_> {
    let is_left = x.re().lt(0.0);
    let small = is_left.select(x, -x).exp();
    is_left.select(small, 1.0) / (1.0 + small)
}

/// `product` of `x`, but 0 with no slope where its `factor` is 0 and its `other` one is not finite.
fn guarded<'t>(
    factor: Term<'t>,
    other: Term<'t>,
    x: Term<'t>,
    product: impl FnOnce(Term<'t>) -> Term<'t>,
) -> Term<'t> {
    let is_undefined = factor.eq(0.0) & !other.compose(Composite::IsFinite);
    product(x.unless(is_undefined, 1.0)).unless(is_undefined, 0.0)
}

/// `x / y`, but 0 with no slope where `test` holds.
fn quotient_unless<'t>(test: Term<'t>, x: Term<'t>, y: Term<'t>) -> Term<'t> {
    x.unless(test, 0.0) / y.unless(test, 1.0)
}

/// The element type of the first input.
fn dtype(call: &mut Call<'_, '_, '_>) -> Built<DType> {
    let x = call.input(0)?.node;
    Ok(call.dtype(x))
}

fn is_integer(call: &mut Call<'_, '_, '_>) -> Built<bool> {
    Ok(dtype(call)?.is_integer())
}

/// The greatest count that TensorFlow shifts by.
fn top_bit(call: &mut Call<'_, '_, '_>) -> Built<f64> {
    Ok((8 * dtype(call)?.size() - 1) as f64)
}

/// The axis of `x` that holds the channels.
pub(super) fn channel_axis(call: &Call<'_, '_, '_>, x: NodeId) -> Built<usize> {
    match (call.def.optional("data_format")?, call.rank(x)) {
        (_, 0) => Err(RuleError::new(format!(
            "{} has no channels",
            call.operand(x)
        ))),
        (Some("NCHW"), 2..) => Ok(1),
        (_, rank) => Ok(rank - 1),
    }
}

/// `x` with axes of extent 1 after its only one, up to `rank` in all.
fn column(call: &mut Call<'_, '_, '_>, x: NodeId, rank: usize) -> Built {
    call.insert_axes(x, &Vec::from_iter(1..rank))
}

fn bias_add(call: &mut Call<'_, '_, '_>) -> Built {
    let [x, bias] = call.first()?;
    if call.rank(bias) != 1 {
        let bias = call.operand(bias).typed();
        return Err(RuleError::new(format!("a bias has one axis, but {bias}")));
    }
    let bias = column(call, bias, call.rank(x) - channel_axis(call, x)?)?;
    call.map(Function::Add, &[x, bias])
}

/// In the older `Select`, a vector of tests picks whole rows.
fn select(call: &mut Call<'_, '_, '_>) -> Built {
    let [mut test, then, otherwise] = call.first()?;
    if call.rank(test) == 1 {
        test = column(call, test, call.rank(then))?;
    }
    call.map(Function::Select, &[test, then, otherwise])
}
