//! The elementwise functions that TensorFlow lacks, or whose op there has other special values.
//!
//! In the formula for a function, that function itself stands for TensorFlow's op.

use std::cell::RefCell;
use std::f64::consts::{LOG2_E, LOG10_E};

use eingraph_ir::Function::{self, *};
use eingraph_ir::{DType, NodeId};

use super::writer::{Value, Writer};
use crate::formula::{Operation, Sink, Term};

impl Writer<'_> {
    /// `function` of `x`, or of `x` and `y`, unless its op alone gives that.
    pub(super) fn formula(&mut self, function: Function, x: &Value, y: &Value) -> Option<Value> {
        let sink = Exporting {
            function,
            writer: RefCell::new(self),
            values: RefCell::new(vec![x.clone(), y.clone()]),
        };
        let [x, y] = [0, 1].map(|id| Term::new(&sink as &dyn Sink, NodeId(id)));
        let result = formula(function, x, y)?.id;
        Some(sink.values.into_inner().swap_remove(result.0))
    }
}

/// Writes the formula for `function` as TensorFlow's nodes. An id is a position in `values`.
struct Exporting<'s, 'a> {
    function: Function,
    writer: RefCell<&'s mut Writer<'a>>,
    values: RefCell<Vec<Value>>,
}

impl Sink for Exporting<'_, '_> {
    fn dtype(&self, x: NodeId) -> DType {
        self.values.borrow()[x.0].dtype
    }

    fn write(&self, operation: Operation, operands: &[NodeId]) -> Option<NodeId> {
        let (mut writer, mut values) = (self.writer.borrow_mut(), self.values.borrow_mut());
        let operands: Vec<Value> = operands.iter().map(|x| values[x.0].clone()).collect();
        values.push(match operation {
            Operation::Scalar(number, dtype) => writer.number(number, dtype),
            Operation::Map(function) if function == self.function => {
                let (op, _) = function.graphdef_op().expect("the function has an op");
                writer.elementwise(op, &operands, operands[0].dtype)
            }
            Operation::Map(function) => writer.function(function, &operands),
            Operation::Cast(to) => writer.cast(&operands[0], to),
            Operation::Compose(_) | Operation::StopGradient => {
                unreachable!("the formulas below use only primitive functions")
            }
        });
        Some(NodeId(values.len() - 1))
    }
}

fn formula<'t>(function: Function, x: Term<'t>, y: Term<'t>) -> Option<Term<'t>> {
    let dtype = x.dtype();
    Some(match function {
        // TensorFlow's are NaN for a huge `f64`. From 28 on, ours are constant.
        Erf | Erfc => x.max(-28.0).min(28.0).map(function),
        Log2 => scaled_log(x, LOG2_E),
        Log10 => scaled_log(x, LOG10_E),
        SechSquared => sech_squared(x),
        Round if dtype.is_complex() => x.re().round().complex(x.im().round()),
        Hypot => x.complex(y).abs(),
        LogAddExp => {
            let (greater, lesser) = (x.max(y), x.min(y));
            greater + (lesser - greater).unless(x.eq(y), 0.0).exp().log1p()
        }
        Polygamma => polygamma(x, y),
        // The sign of a zero shows in its inverse. That of NaN is taken for positive.
        CopySign => {
            let size = x.abs();
            (y.lt(0.0) | (1.0 / y).lt(0.0)).select(-size, size)
        }
        FloorDivide if !dtype.is_integer() => floor_divide(x, y),
        Remainder if !dtype.is_integer() => x.with(Remainder, y).copysign(y),
        BitwiseAnd if dtype == DType::Bool => x & y,
        BitwiseOr if dtype == DType::Bool => x | y,
        BitwiseXor if dtype == DType::Bool => x.ne(y),
        LeftShift | RightShift => shift(function, x, y),
        _ => return None,
    })
}

/// A complex product would turn an infinite part into NaN.
fn scaled_log(x: Term<'_>, factor: f64) -> Term<'_> {
    let log = x.log();
    match x.dtype().is_complex() {
        true => (log.re() * factor).complex(log.im() * factor),
        false => log * factor,
    }
}

/// `4e / (1 + e)²`, where `e` is the lesser of `exp(2x)` and `exp(-2x)`.
fn sech_squared(x: Term<'_>) -> Term<'_> {
    let left = x.re().lt(0.0).select(x, -x);
    let small = (left + left).exp();
    let sum = small + 1.0;
    small * 4.0 / (sum * sum)
}

/// TensorFlow's is right only for a positive `x`, so the others are reflected as in our kernel.
fn polygamma<'t>(order: Term<'t>, x: Term<'t>) -> Term<'t> {
    let (parity, size) = (order % 2.0, x.abs());
    let sign = parity + parity - 1.0;
    let fractions = [x, -x].map(|x| x - x.floor());
    let [plain, left, right, beyond] =
        [size, fractions[0], fractions[1], size + 1.0].map(|x| order.with(Polygamma, x));
    let reflected = left + sign * right - sign * beyond;

    // Only the pole of `digamma` at 0 has a side, which the sign of the zero gives.
    let of_digamma = (sign / x).unless(x.lt(0.0), f64::NAN);
    let pole = order.eq(0.0).select(of_digamma, sign * f64::INFINITY);
    let reflected = fractions[0].eq(0.0).select(pole, reflected);
    x.le(0.0).select(reflected, plain)
}

/// TensorFlow takes the floor of the rounded quotient.
fn floor_divide<'t>(x: Term<'t>, y: Term<'t>) -> Term<'t> {
    let (quotient, rest) = (x / y, x % y);
    let truncated = ((x - rest) / y).round();
    let is_above = rest.ne(0.0) & rest.lt(0.0).ne(y.lt(0.0));
    let floor = is_above.select(truncated - 1.0, truncated);
    y.eq(0.0).select(quotient, floor.copysign(quotient))
}

/// TensorFlow clamps the count, where we shift every bit out.
fn shift<'t>(function: Function, x: Term<'t>, count: Term<'t>) -> Term<'t> {
    let top = (8 * x.dtype().size() - 1) as f64;
    let is_outside = count.lt(0.0) | count.gt(top);
    let shifted = x.with(function, count.unless(is_outside, top));
    match function {
        LeftShift => shifted.unless(is_outside, 0.0),
        _ => shifted,
    }
}
