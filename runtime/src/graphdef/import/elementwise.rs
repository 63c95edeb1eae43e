//! TensorFlow's elementwise ops, its activations and their gradients.

use eingraph_ir::{DType, Extent, Function, NodeId, RuleError};

use super::call::{Built, Call, Rule};
use super::formula::{Argument, Term};

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

/// The ops that are one of our functions.
fn function(op: &str) -> Option<Function> {
    match op {
        "ComplexAbs" => Some(Function::Abs),
        "Add" => Some(Function::Add),
        "Div" => Some(Function::Div),
        "Mod" => Some(Function::Rem),
        _ => Function::from_graphdef_op(op),
    }
}

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        _ if function(op).is_some() => |call| {
            let function = function(&call.def.op).expect("the op has been matched");
            let operands = call.values(0..function.arity())?;
            call.map(function, &operands)
        },
        "Square" => |call| call.formula(|[x]| x * x),
        "Rsqrt" => |call| call.formula(|[x]| 1.0 / x.sqrt()),
        "Reciprocal" | "Inv" => |call| call.formula(|[x]| 1.0 / x),
        "Expm1" => |call| call.formula(|[x]| expm1(x)),
        "Log1p" => |call| call.formula(|[x]| log1p(x)),
        "Tan" => |call| call.formula(|[x]| x.sin() / x.cos()),
        "Sinh" => |call| call.formula(|[x]| 0.5 * (expm1(x) - expm1(-x))),
        "Cosh" => |call| call.formula(|[x]| 0.5 * (x.exp() + (-x).exp())),
        "Atanh" => |call| call.formula(|[x]| 0.5 * (log1p(x) - log1p(-x))),
        "Asinh" => |call| call.formula(|[x]| x.lt(0.0).pick(-1.0, 1.0) * asinh(x.abs())),
        "Acosh" => |call| call.formula(|[x]| 2.0 * asinh((0.5 * (x - 1.0)).sqrt())),
        "Asin" => |call| call.formula(|[x]| atan2(x, ((1.0 - x) * (1.0 + x)).sqrt())),
        "Acos" => |call| call.formula(|[x]| atan2(((1.0 - x) * (1.0 + x)).sqrt(), x)),
        "Atan" => |call| call.formula(|[x]| atan2(x, 1.0.beside(x))),
        "Atan2" => |call| call.formula(|[y, x]| atan2(y, x)),
        "Angle" => |call| call.formula(|[z]| z.log().im()),
        "Erfc" => |call| call.formula(|[x]| 1.0 - x.erf()),
        "Ceil" => |call| call.formula(|[x]| -(-x).floor()),
        "Round" | "Rint" => |call| call.formula(|[x]| round_to_even(x)),
        "Sign" => |call| call.formula(|[x]| x.gt(0.0).pick(1.0, x.lt(0.0).pick(-1.0, x))),
        "IsNan" => |call| call.formula(|[x]| x.ne(x)),
        "IsInf" => |call| call.formula(|[x]| x.abs().eq(f64::INFINITY)),
        "IsFinite" => |call| call.formula(|[x]| x.abs().lt(f64::INFINITY)),

        "Relu6" => |call| call.formula(|[x]| x.max(0.0).min(6.0)),
        "LeakyRelu" => |call| {
            let alpha = leak(call)?;
            call.formula(|[x]| x.gt(0.0).pick(x, alpha * x))
        },
        "Elu" => |call| call.formula(|[x]| x.lt(0.0).pick(expm1(x), x)),
        "Selu" => |call| call.formula(|[x]| SELU_SCALE * x.lt(0.0).pick(SELU_ALPHA * expm1(x), x)),
        "Softplus" => |call| call.formula(|[x]| x.max(0.0) + log1p((-x.abs()).exp())),
        "Softsign" => |call| call.formula(|[x]| x / (x.abs() + 1.0)),

        "ReluGrad" => |call| call.formula(|[grad, x]| x.gt(0.0).pick(grad, 0.0)),
        "Relu6Grad" => |call| call.formula(|[grad, x]| (x.gt(0.0) & x.lt(6.0)).pick(grad, 0.0)),
        "LeakyReluGrad" => |call| {
            let alpha = leak(call)?;
            call.formula(|[grad, x]| x.gt(0.0).pick(grad, alpha * grad))
        },
        "EluGrad" => |call| call.formula(|[grad, y]| y.lt(0.0).pick(grad * (y + 1.0), grad)),
        "SeluGrad" => |call| {
            call.formula(|[grad, y]| grad * y.lt(0.0).pick(y + SELU_SCALE * SELU_ALPHA, SELU_SCALE))
        },
        "SoftplusGrad" => |call| call.formula(|[grad, x]| grad * x.sigmoid()),
        "SoftsignGrad" => |call| call.formula(|[grad, x]| grad / (x.abs() + 1.0) / (x.abs() + 1.0)),
        "TanhGrad" => |call| call.formula(|[y, grad]| grad * (1.0 - y * y).conj()),
        "SigmoidGrad" => |call| call.formula(|[y, grad]| grad * y * (1.0 - y)),
        "SqrtGrad" => |call| call.formula(|[y, grad]| 0.5 * grad / y.conj()),
        "RsqrtGrad" => |call| call.formula(|[y, grad]| -0.5 * grad * (y * y * y).conj()),
        "ReciprocalGrad" | "InvGrad" => |call| call.formula(|[y, grad]| -grad * (y * y).conj()),

        "SquaredDifference" => |call| {
            call.formula(|[x, y]| {
                let difference = x - y;
                difference.conj() * difference
            })
        },
        "DivNoNan" => |call| call.formula(|[x, y]| y.eq(0.0).pick(0.0, x / y)),
        "MulNoNan" => |call| call.formula(|[x, y]| y.eq(0.0).pick(0.0, x * y)),
        "Xdivy" => |call| call.formula(|[x, y]| x.eq(0.0).pick(0.0, x / y)),
        "Xlogy" => |call| call.formula(|[x, y]| x.eq(0.0).pick(0.0, x * y.log())),
        "Xlog1py" => |call| call.formula(|[x, y]| x.eq(0.0).pick(0.0, x * log1p(y))),
        "TruncateDiv" => |call| match is_integer(call)? {
            true => call.formula(|[x, y]| x / y),
            false => call.formula(|[x, y]| truncate(x / y)),
        },
        "FloorDiv" => |call| match is_integer(call)? {
            true => floored(
                call,
                |[x, y]| is_rounded_up(x % y, y).pick(x / y - 1.0, x / y),
                |x, y| x / y,
            ),
            false => call.formula(|[x, y]| (x / y).floor()),
        },
        "FloorMod" => |call| floored(call, floor_mod, |x, y| x - &(y * &(x / y))),
        "ClipByValue" => |call| call.formula(|[x, low, high]| x.min(high).max(low)),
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
    let is_finite = call.formula_of([x], |[x]| x.abs().lt(f64::INFINITY))?;
    let divisor = call.cast(is_finite, DType::I32)?;
    call.formula_of([x, divisor], |[x, divisor]| {
        (1.0 / divisor).eq(1.0).pick(x, x)
    })
}

/// Near 0, where `exp(x) - 1` would cancel, this goes through `tanh`.
fn expm1(x: Term<'_>) -> Term<'_> {
    let half = (0.5 * x).tanh();
    x.abs()
        .lt(1.0)
        .pick(2.0 * half / (1.0 - half), x.exp() - 1.0)
}

/// Near 0 this makes up for the rounding of `1 + x`.
fn log1p(x: Term<'_>) -> Term<'_> {
    let sum = 1.0 + x;
    let (log, rounded) = (sum.log(), sum - 1.0);
    let corrected = x.abs().lt(0.5).pick(log * (x / rounded), log);
    sum.eq(1.0).pick(x, corrected)
}

/// For `x` of at least 0. Beyond 10⁸ the 1 under the root is lost anyway, and the square may overflow.
fn asinh(x: Term<'_>) -> Term<'_> {
    let square = x * x;
    let near = log1p(x + square / (1.0 + (1.0 + square).sqrt()));
    x.gt(1e8).pick(x.log() + std::f64::consts::LN_2, near)
}

fn atan2<'t>(y: Term<'t>, x: Term<'t>) -> Term<'t> {
    x.complex(y).log().im()
}

fn round_to_even(x: Term<'_>) -> Term<'_> {
    let below = x.floor();
    let twice_rest = 2.0 * (x - below);
    let is_up = twice_rest.gt(1.0) | (twice_rest.eq(1.0) & (below % 2.0).ne(0.0));
    is_up.pick(below + 1.0, below)
}

fn truncate(x: Term<'_>) -> Term<'_> {
    x.lt(0.0).pick(-(-x).floor(), x.floor())
}

/// Whether a division that went toward zero and left `rest` came out above its floor.
fn is_rounded_up<'t>(rest: Term<'t>, divisor: Term<'t>) -> Term<'t> {
    rest.ne(0.0) & rest.le(0.0).ne(divisor.le(0.0))
}

fn floor_mod([x, y]: [Term<'_>; 2]) -> Term<'_> {
    let rest = x % y;
    is_rounded_up(rest, y).pick(rest + y, rest)
}

fn is_integer(call: &mut Call<'_, '_, '_>) -> Built<bool> {
    let x = call.input(0)?.node;
    Ok(call.dtype(x).is_integer())
}

/// An op that rounds down. Extents do too, so `on_extents` gives its elements where the signs that
/// the formula asks about are not known.
fn floored(
    call: &mut Call<'_, '_, '_>,
    formula: for<'t> fn([Term<'t>; 2]) -> Term<'t>,
    on_extents: fn(&Extent, &Extent) -> Extent,
) -> Built {
    let [x, y] = call.first()?;
    let result = call.formula_of([x, y], formula)?;
    if call.dtype(result).is_integer()
        && call.rank(result) <= 1
        && let Some((x, y)) = call.known(x).and_then(|x| Some((x, call.known(y)?)))
    {
        let len = if x.len() == 1 { y.len() } else { x.len() };
        let pairs = x.iter().cycle().zip(y.iter().cycle()).take(len);
        let elements: std::rc::Rc<[Extent]> = pairs.map(|(x, y)| on_extents(x, y)).collect();
        let elements = Some(elements).filter(|elements| elements.iter().all(Extent::is_valid));
        call.importer.statics.set(result, elements);
    }
    Ok(result)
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
