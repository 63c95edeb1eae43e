//! The elementwise functions that TensorFlow lacks, or whose op there has other special values.

use std::f64::consts::{LOG2_E, LOG10_E};

use eingraph_ir::Function::{self, *};
use eingraph_ir::{DType, Number};

use super::writer::{Value, Writer};

impl Writer<'_> {
    /// `function` of `x`, or of `x` and `y`, unless its op alone gives that.
    pub(super) fn formula(&mut self, function: Function, x: &Value, y: &Value) -> Option<Value> {
        let dtype = x.dtype;
        Some(match function {
            // TensorFlow's are NaN for a huge `f64`. From 28 on, ours are constant.
            Erf | Erfc => {
                let raised = self.with_float(Maximum, x, -28.0);
                let clamped = self.with_float(Minimum, &raised, 28.0);
                self.op_of(function, &[clamped])
            }
            Log2 => self.scaled_log(x, LOG2_E),
            Log10 => self.scaled_log(x, LOG10_E),
            SechSquared => self.sech_squared(x),
            Round if dtype.is_complex() => {
                let parts = self.parts(x).map(|part| self.unary(Round, &part));
                self.function(Complex, &parts)
            }
            Hypot => {
                let point = self.binary(Complex, x, y);
                self.unary(Abs, &point)
            }
            LogAddExp => self.logaddexp(x, y),
            Polygamma => self.polygamma(x, y),
            CopySign => self.copysign(x, y),
            FloorDivide if !dtype.is_integer() => self.floor_divide(x, y),
            Remainder if !dtype.is_integer() => {
                let rest = self.op_of(function, &[x.clone(), y.clone()]);
                self.copysign(&rest, y)
            }
            BitwiseAnd if dtype == DType::Bool => self.binary(And, x, y),
            BitwiseOr if dtype == DType::Bool => self.binary(Or, x, y),
            BitwiseXor if dtype == DType::Bool => self.binary(Ne, x, y),
            LeftShift | RightShift => self.shift(function, x, y),
            _ => return None,
        })
    }

    /// The table's op, for a function whose result has the type of its operands.
    fn op_of(&mut self, function: Function, operands: &[Value]) -> Value {
        let (op, _) = function.graphdef_op().expect("the function has an op");
        self.elementwise(op, operands, operands[0].dtype)
    }

    fn unary(&mut self, function: Function, x: &Value) -> Value {
        self.function(function, std::slice::from_ref(x))
    }

    fn binary(&mut self, function: Function, x: &Value, y: &Value) -> Value {
        self.function(function, &[x.clone(), y.clone()])
    }

    fn with_float(&mut self, function: Function, x: &Value, number: f64) -> Value {
        self.with_number(function, x, Number::Float(number))
    }

    fn parts(&mut self, x: &Value) -> [Value; 2] {
        [Re, Im].map(|part| self.unary(part, x))
    }

    /// A complex product would turn an infinite part into NaN.
    fn scaled_log(&mut self, x: &Value, factor: f64) -> Value {
        let log = self.unary(Log, x);
        if !x.dtype.is_complex() {
            return self.with_float(Mul, &log, factor);
        }
        let parts = self
            .parts(&log)
            .map(|part| self.with_float(Mul, &part, factor));
        self.function(Complex, &parts)
    }

    /// `4e / (1 + e)²`, where `e` is the lesser of `exp(2x)` and `exp(-2x)`.
    fn sech_squared(&mut self, x: &Value) -> Value {
        let re = self.unary(Re, x);
        let choices = [self.with_float(Lt, &re, 0.0), x.clone(), self.unary(Neg, x)];
        let left = self.function(Select, &choices);
        let twice = self.binary(Add, &left, &left);
        let small = self.unary(Exp, &twice);
        let sum = self.with_float(Add, &small, 1.0);
        let (above, below) = (
            self.with_float(Mul, &small, 4.0),
            self.binary(Mul, &sum, &sum),
        );
        self.binary(Div, &above, &below)
    }

    fn logaddexp(&mut self, x: &Value, y: &Value) -> Value {
        let (greater, lesser) = (self.binary(Maximum, x, y), self.binary(Minimum, x, y));
        let (is_tie, gap) = (self.binary(Eq, x, y), self.binary(Sub, &lesser, &greater));
        let gap = self.replace(&is_tie, Number::Int(0), gap);
        let ratio = self.unary(Exp, &gap);
        let excess = self.unary(Log1p, &ratio);
        self.binary(Add, &greater, &excess)
    }

    /// TensorFlow's is right only for a positive `x`, so the others are reflected as in our kernel.
    fn polygamma(&mut self, order: &Value, x: &Value) -> Value {
        let parity = self.with_float(Rem, order, 2.0);
        let twice = self.binary(Add, &parity, &parity);
        let sign = self.with_float(Sub, &twice, 1.0);
        let (is_left, negative) = (self.with_float(Le, x, 0.0), self.unary(Neg, x));
        let fractions = [x, &negative].map(|x| {
            let floor = self.unary(Floor, x);
            self.binary(Sub, x, &floor)
        });
        let size = self.unary(Abs, x);
        let beyond = self.with_float(Add, &size, 1.0);
        let [plain, left, right, beyond] = [&size, &fractions[0], &fractions[1], &beyond]
            .map(|x| self.op_of(Polygamma, &[order.clone(), x.clone()]));
        let [right, beyond] = [right, beyond].map(|term| self.binary(Mul, &sign, &term));
        let both = self.binary(Add, &left, &right);
        let reflected = self.binary(Sub, &both, &beyond);

        // Only the pole of `digamma` at 0 has a side, which the sign of the zero gives.
        let slope = self.binary(Div, &sign, x);
        let is_negative = self.with_float(Lt, x, 0.0);
        let choices = [
            self.with_float(Eq, order, 0.0),
            self.replace(&is_negative, Number::Float(f64::NAN), slope),
            self.with_float(Mul, &sign, f64::INFINITY),
        ];
        let pole = self.function(Select, &choices);
        let is_whole = self.with_float(Eq, &fractions[0], 0.0);
        let reflected = self.function(Select, &[is_whole, pole, reflected]);
        self.function(Select, &[is_left, reflected, plain])
    }

    /// The sign of a zero shows in its inverse. That of NaN is taken for positive.
    fn copysign(&mut self, x: &Value, y: &Value) -> Value {
        let one = self.number(Number::Int(1), y.dtype);
        let inverse = self.binary(Div, &one, y);
        let tests = [y, &inverse].map(|y| self.with_float(Lt, y, 0.0));
        let size = self.unary(Abs, x);
        let choices = [self.function(Or, &tests), self.unary(Neg, &size), size];
        self.function(Select, &choices)
    }

    /// TensorFlow takes the floor of the rounded quotient.
    fn floor_divide(&mut self, x: &Value, y: &Value) -> Value {
        let (quotient, rest) = (self.binary(Div, x, y), self.binary(Rem, x, y));
        let multiple = self.binary(Sub, x, &rest);
        let nearly_whole = self.binary(Div, &multiple, y);
        let truncated = self.unary(Round, &nearly_whole);
        let signs = [&rest, y].map(|x| self.with_float(Lt, x, 0.0));
        let tests = [self.with_float(Ne, &rest, 0.0), self.function(Ne, &signs)];
        let choices = [
            self.function(And, &tests),
            self.with_float(Sub, &truncated, 1.0),
            truncated,
        ];
        let floor = self.function(Select, &choices);
        let choices = [
            self.with_float(Eq, y, 0.0),
            quotient.clone(),
            self.copysign(&floor, &quotient),
        ];
        self.function(Select, &choices)
    }

    /// TensorFlow clamps the count, where we shift every bit out.
    fn shift(&mut self, function: Function, x: &Value, count: &Value) -> Value {
        let top = Number::Int(8 * x.dtype.size() as i64 - 1);
        let tests = [
            self.with_number(Lt, count, Number::Int(0)),
            self.with_number(Gt, count, top),
        ];
        let is_outside = self.function(Or, &tests);
        let count = self.replace(&is_outside, top, count.clone());
        let shifted = self.op_of(function, &[x.clone(), count]);
        match function {
            LeftShift => self.replace(&is_outside, Number::Int(0), shifted),
            _ => shifted,
        }
    }
}
