//! TensorFlow's reductions, running sums, softmaxes and losses.

use eingraph_ir::{
    Along, Combine, DType, Extent, Function, NodeId, Op, Reducer, Reduction, Running, Type,
    resolve_axis,
};

use super::call::{Built, Call, Rule};
use super::elementwise::channel_axis;
use super::slices::Span;

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        "Sum" => |call| reduction(call, |call, x, axes| call.reduce(Reducer::Sum, x, axes)),
        "Prod" => |call| reduction(call, |call, x, axes| call.reduce(Reducer::Prod, x, axes)),
        "Max" => |call| reduction(call, |call, x, axes| call.reduce(Reducer::Max, x, axes)),
        "Min" => |call| reduction(call, |call, x, axes| call.reduce(Reducer::Min, x, axes)),
        "Any" => |call| reduction(call, |call, x, axes| call.reduce(Reducer::Any, x, axes)),
        "All" => |call| reduction(call, |call, x, axes| call.reduce(Reducer::All, x, axes)),
        "Mean" => |call| reduction(call, mean),
        "EuclideanNorm" => |call| {
            reduction(call, |call, x, axes| {
                let total = sum_of_squares(call, x, axes)?;
                // As in TensorFlow, the slope at the origin is 0. The root must not see that point.
                call.formula_of([total], |[total]| {
                    let is_zero = total.eq(0.0);
                    is_zero.select(0.0, is_zero.select(1.0, total).sqrt())
                })
            })
        },
        "L2Loss" => |call| {
            let x = call.x(0)?;
            let total = sum_of_squares(call, x, &Vec::from_iter(0..call.rank(x)))?;
            call.formula_of([total], |[total]| 0.5 * total)
        },
        "BiasAddGrad" => |call| {
            let x = call.x(0)?;
            let channels = channel_axis(call, x)?;
            let others = (0..call.rank(x)).filter(|&axis| axis != channels);
            call.reduce(Reducer::Sum, x, &Vec::from_iter(others))
        },
        "ArgMax" => |call| position(call, Reducer::ArgMax, f64::NEG_INFINITY),
        "ArgMin" => |call| position(call, Reducer::ArgMin, f64::INFINITY),
        "Cumsum" => |call| scan(call, Running::Sum),
        "Cumprod" => |call| scan(call, Running::Prod),
        "Softmax" => |call| along_last(call, Along::Softmax),
        "LogSoftmax" => |call| along_last(call, Along::LogSoftmax),
        "SoftmaxCrossEntropyWithLogits" => cross_entropy,
        "SparseSoftmaxCrossEntropyWithLogits" => sparse_cross_entropy,
        _ => return None,
    })
}

impl Call<'_, '_, '_> {
    /// As in TensorFlow, the greatest or least of nothing is no error.
    pub(super) fn reduce(&mut self, reducer: Reducer, x: NodeId, axes: &[usize]) -> Built {
        let axes = axes.to_vec();
        self.apply(Op::Reduce { reducer, axes }, &[x])
    }
}

fn reduction(
    call: &mut Call<'_, '_, '_>,
    reduce: fn(&mut Call<'_, '_, '_>, NodeId, &[usize]) -> Built,
) -> Built {
    let x = call.x(0)?;
    let axes = call.axes(1, x)?;
    let reduced = reduce(call, x, &axes)?;
    match call.def.or_default("keep_dims")? {
        true => call.insert_axes(reduced, &axes),
        false => Ok(reduced),
    }
}

/// That of integers is summed as `i64`, rounds toward zero, and is 0 if there are none.
fn mean(call: &mut Call<'_, '_, '_>, x: NodeId, axes: &[usize]) -> Built {
    let dtype = call.dtype(x);
    let x = match dtype {
        DType::I32 => call.cast(x, DType::I64)?,
        _ => x,
    };
    let (shape, total) = (call.shape(x), call.reduce(Reducer::Sum, x, axes)?);
    let count = Extent::product(axes.iter().map(|&axis| &shape[axis]));
    let count = call.size(count, call.dtype(x))?;
    if !dtype.is_integer() {
        return call.formula_of([total, count], |[total, count]| total / count);
    }
    let mean = call.formula_of([total, count], |[total, count]| total / count.max(1.0))?;
    call.cast(mean, dtype)
}

fn sum_of_squares(call: &mut Call<'_, '_, '_>, x: NodeId, axes: &[usize]) -> Built {
    let squares = call.formula_of([x], |[x]| x * x.conj())?;
    call.reduce(Reducer::Sum, squares, axes)
}

/// TensorFlow passes over NaN, as if it were `worst`.
fn position(call: &mut Call<'_, '_, '_>, reducer: Reducer, worst: f64) -> Built {
    let x = call.x(0)?;
    let axis = call.axis(1, x)?;
    let x = match call.dtype(x) {
        DType::Bool => call.cast(x, DType::I32)?,
        DType::F32 | DType::F64 => call.formula_of([x], |[x]| x.ne(x).select(worst, x))?,
        _ => x,
    };
    let position =
        call.build(|builder| builder.reduce(Reduction::Primitive(reducer), x, &[axis]))?;
    call.cast(
        position,
        call.def.optional("output_type")?.unwrap_or(DType::I64),
    )
}

fn scan(call: &mut Call<'_, '_, '_>, running: Running) -> Built {
    let mut x = call.x(0)?;
    let axis = call.axis(1, x)?;
    let reversed = Vec::from_iter(call.def.or_default::<bool>("reverse")?.then_some(axis));
    x = call.reverse(x, &reversed)?;
    if call.def.or_default("exclusive")? {
        let extent = call.shape(x)[axis].clone();
        let mut widths = vec![(Extent::ZERO, Extent::ZERO); call.rank(x)];
        widths[axis].0 = Extent::ONE;
        let ty = Type::new(call.dtype(x), Vec::new());
        let identity = call.build(|builder| builder.fill(running == Running::Prod, &ty))?;
        let shifted = call.pad(x, &widths, Some(identity))?;
        x = call.slice_along(shifted, axis, Span::forward(Extent::ZERO, extent))?;
    }
    let totals = call.apply(Op::scan(running, axis), &[x])?;
    call.reverse(totals, &reversed)
}

fn along_last(call: &mut Call<'_, '_, '_>, along: Along) -> Built {
    let x = call.x(0)?;
    let axis = resolve_axis(-1, call.operand(x))?;
    call.build(|builder| builder.along_unguarded(along, x, &[axis]))
}

/// The loss of each row, and its gradient.
fn cross_entropy(call: &mut Call<'_, '_, '_>) -> Built {
    let (labels, logs) = (call.x(1)?, along_last(call, Along::LogSoftmax)?);
    let terms = call.formula_of([labels, logs], |[labels, logs]| labels * -logs)?;
    let loss = call.reduce(Reducer::Sum, terms, &[1])?;
    let gradient = call.formula_of([labels, logs], |[labels, logs]| logs.exp() - labels)?;
    // Near a probability of 1, that difference cancels.
    let less_one = call.map(Function::Expm1, &[logs])?;
    let gradient = call.formula_of(
        [labels, less_one, gradient],
        |[labels, less_one, gradient]| {
            less_one
                .lt(-0.5)
                .select(gradient, less_one + (1.0 - labels))
        },
    )?;
    call.outputs(vec![loss, gradient])
}

/// The same, with the position of one class for each row.
fn sparse_cross_entropy(call: &mut Call<'_, '_, '_>) -> Built {
    let (labels, logs) = (call.x(1)?, along_last(call, Along::LogSoftmax)?);
    call.check_per_axis(1, labels)?;
    call.check_per_axis(2, logs)?;
    let places = call.along(logs, labels, 1, 1)?;
    let picked = call.gather(logs, places.clone())?;
    let loss = call.map(Function::Neg, &[picked])?;
    let less_one = call.map(Function::Expm1, &[picked])?;
    let probabilities = call.map(Function::Exp, &[logs])?;
    let gradient = call.scatter(probabilities, places, less_one, Combine::Replace)?;
    call.outputs(vec![loss, gradient])
}
