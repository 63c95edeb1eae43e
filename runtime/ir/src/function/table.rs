//! The table of elementwise functions. A new one needs a row here, and its kernels.

/// Calls the macro `$reader` with the table. A row holds, in order:
///
/// - The variant of [`Function`](crate::Function).
/// - `method` if the builder has one of this name, `operator`, or `internal` if only derivatives
///   use it. The operands after the first follow, and then what a block writes if that is not the
///   name.
/// - The element types that it takes, and what it gives.
/// - Its cost.
/// - Its op in a GraphDef and the name of that op's output, unless the export writes a formula.
/// - Its forward rule: what the tangent `dx` of the operand `x` adds to that of the result `out`,
///   where `y` is the other operand. That is a formula which is linear in `dx`, or the name of a
///   rule in the runtime's `autodiff`. Reverse mode transposes it.
#[macro_export]
macro_rules! with_functions {
    ($reader:ident) => {
        $reader! {
            [x, y, out, dx]

            /// The negative.
            Neg: operator neg() as "-", NUMBER => Same, Quick, ["Neg" "y"], { -dx };
            /// The absolute value, which is real for a complex number.
            Abs: method abs(), NUMBER => Real, Quick, ["Abs" "y"], magnitude;
            /// The square root.
            Sqrt: method sqrt(), FIELD => Same, Quick, ["Sqrt" "y"], { dx / (out + out) };
            /// e to the power of this.
            Exp: method exp(), FIELD => Same, Slow, ["Exp" "y"], { dx * out };
            /// The natural logarithm.
            Log: method log(), FIELD => Same, Slow, ["Log" "y"], { dx / x };
            /// The sine.
            Sin: method sin(), FIELD => Same, Slow, ["Sin" "y"], { dx * x.map(Cos) };
            /// The cosine.
            Cos: method cos(), FIELD => Same, Slow, ["Cos" "y"], { -(dx * x.map(Sin)) };
            /// The tangent.
            Tan: method tan(), FIELD => Same, Slow, ["Tan" "y"], tangent;
            /// The inverse sine.
            Asin: method asin(), FIELD => Same, Slow, ["Asin" "y"], { dx.times_asin_slope(x) };
            /// The inverse cosine.
            Acos: method acos(), FIELD => Same, Slow, ["Acos" "y"], { -dx.times_asin_slope(x) };
            /// The inverse tangent.
            Atan: method atan(), FIELD => Same, Slow, ["Atan" "y"], inverse_tangent;
            /// The hyperbolic sine.
            Sinh: method sinh(), FIELD => Same, Slow, ["Sinh" "y"], { dx * x.map(Cosh) };
            /// The hyperbolic cosine.
            Cosh: method cosh(), FIELD => Same, Slow, ["Cosh" "y"], { dx * x.map(Sinh) };
            /// The hyperbolic tangent.
            Tanh: method tanh(), FIELD => Same, Slow, ["Tanh" "y"],
                { dx * x.map(SechSquared) };
            /// The slope of `tanh`. As `1 - tanh(x)²` it would cancel in both tails.
            SechSquared: internal sech_squared() as "sech²", FIELD => Same, Slow, [],
                { dx * (x.number(-2.0) * x.map(Tanh) * out) };
            /// The inverse hyperbolic sine.
            Asinh: method asinh(), FIELD => Same, Slow, ["Asinh" "y"], inverse_sinh;
            /// The inverse hyperbolic cosine.
            Acosh: method acosh(), FIELD => Same, Slow, ["Acosh" "y"],
                { dx / x.plus(1.0).map(Sqrt) / x.plus(-1.0).map(Sqrt) };
            /// The inverse hyperbolic tangent.
            Atanh: method atanh(), FIELD => Same, Slow, ["Atanh" "y"],
                { dx.times_atanh_slope(x) };
            /// `exp(x) - 1`, which is accurate near 0.
            Expm1: method expm1(), FIELD => Same, Slow, ["Expm1" "y"], { dx * x.map(Exp) };
            /// `log(1 + x)`, which is accurate near 0.
            Log1p: method log1p(), FIELD => Same, Slow, ["Log1p" "y"],
                { dx / x.plus(1.0) };
            /// The logarithm to base 2.
            Log2: method log2(), FIELD => Same, Slow, [],
                { dx / x * x.number(std::f64::consts::LOG2_E) };
            /// The logarithm to base 10.
            Log10: method log10(), FIELD => Same, Slow, [],
                { dx / x * x.number(std::f64::consts::LOG10_E) };
            /// The error function.
            Erf: method erf(), FLOAT => Same, Slow, ["Erf" "y"], { dx.times_erf_slope(x) };
            /// `1 - erf(x)`, which is accurate for a large `x`.
            Erfc: method erfc(), FLOAT => Same, Slow, ["Erfc" "y"], { -dx.times_erf_slope(x) };
            /// The natural logarithm of the absolute value of the gamma function.
            Lgamma: method lgamma(), FLOAT => Same, Slow, ["Lgamma" "y"],
                { dx * x.number(0.0).with(Polygamma, x) };
            /// `1 / (1 + exp(-x))`.
            Sigmoid: method sigmoid(), FLOAT => Same, Slow, ["Sigmoid" "y"],
                { dx * (x.number(0.25) * (x.number(0.5) * x).map(SechSquared)) };
            /// `log(1 + exp(x))`, which neither overflows nor cancels.
            Softplus: method softplus(), FLOAT => Same, Slow, ["Softplus" "activations"],
                { dx * x.map(Sigmoid) };
            /// `maximum(x, 0)`, so NaN stays NaN.
            // The next layer keeps `out` anyway, and `x` need never be stored.
            Relu: method relu(), REAL => Same, Quick, ["Relu" "activations"],
                { dx.unless_lost(out.with(Le, x.number(0.0)), &[]) };
            /// The greatest whole number that is not above this.
            Floor: method floor(), REAL => Same, Quick, ["Floor" "y"], flat;
            /// The nearest whole number, and the even one of two. Each part of a complex number.
            Round: method round(), NUMBER => Same, Quick, ["Round" "y"], flat;
            /// -1, 0 or 1, and NaN for NaN. For a complex number other than 0, `x / abs(x)`.
            Sign: method sign(), NUMBER => Same, Quick, ["Sign" "y"], direction;
            /// The complex conjugate.
            Conj: method conj(), NUMBER => Same, Quick, ["Conj" "output"], { dx.conj() };
            /// The real part.
            Re: method re(), NUMBER => Real, Quick, ["Real" "output"], { dx.cast(x, out) };
            /// The imaginary part.
            Im: method im(), NUMBER => Real, Quick, ["Imag" "output"], imaginary;
            /// Logical not.
            Not: operator not() as "!", BOOL => Same, Quick, ["LogicalNot" "y"], flat;
            /// The sum.
            Add: operator add(other) as "+", NUMBER => Same, Quick, ["AddV2" "z"], { dx };
            /// The difference.
            Sub: operator sub(other) as "-", NUMBER => Same, Quick, ["Sub" "z"], difference;
            /// The product.
            Mul: operator mul(other) as "*", NUMBER => Same, Quick, ["Mul" "z"], { dx * y };
            /// Integers round toward zero as in Rust, and division by zero is an error.
            Div: operator div(other) as "/", NUMBER => Same, Quick, ["RealDiv" "z"], quotient;
            /// Takes the sign of the dividend as in Rust. An integer divisor of zero is an error.
            Rem: operator rem(other) as "%", REAL => Same, Quick, ["TruncateMod" "z"], remainder;
            /// The quotient, rounded down as by Python's `//`. An integer divisor of zero is an error.
            FloorDivide: method floor_divide(divisor), REAL => Same, Slow, ["FloorDiv" "z"], flat;
            /// What `floor_divide` leaves, which has the sign of the divisor as Python's `%` has.
            Remainder: method remainder(divisor), REAL => Same, Slow, ["FloorMod" "z"],
                floored_remainder;
            /// This to the power of `exponent`. An integer to a negative power fails the run.
            Pow: method pow(exponent), NUMBER => Same, Slow, ["Pow" "z"], power;
            /// The greater of the two, or NaN if either is.
            Maximum: method maximum(other), REAL => Same, Quick, ["Maximum" "z"],
                { dx.unless_beaten(x, Lt, y) };
            /// The lesser of the two, or NaN if either is.
            Minimum: method minimum(other), REAL => Same, Quick, ["Minimum" "z"],
                { dx.unless_beaten(x, Gt, y) };
            /// The angle from -π to π of the point that has this as its second coordinate.
            Atan2: method atan2(x), FLOAT => Same, Slow, ["Atan2" "z"], angle;
            /// `sqrt(self² + other²)`, without overflow or underflow on the way.
            Hypot: method hypot(other), FLOAT => Same, Slow, [], hypotenuse;
            /// `log(exp(self) + exp(other))`, without overflow or underflow on the way.
            LogAddExp: method logaddexp(other), FLOAT => Same, Slow, [], weight;
            /// The absolute value of this, with the sign bit of `sign`.
            CopySign: method copysign(sign), FLOAT => Same, Quick, [],
                { dx * (x.map(Sign) * out.map(Sign)) };
            /// The next float after this in the direction of `toward`.
            NextAfter: method nextafter(toward), FLOAT => Same, Slow, ["NextAfter" "output"], { dx };
            /// The derivative of `digamma` at `x` whose order is this, or NaN unless this is one of
            /// 0, 1, 2 and so on.
            Polygamma: method polygamma(x), FLOAT => Same, Slow, ["Polygamma" "z"],
                { dx * y.plus(1.0).with(Polygamma, x) };
            /// The bits that are set in both.
            BitwiseAnd: method bitwise_and(other), BITS => Same, Quick, ["BitwiseAnd" "z"], flat;
            /// The bits that are set in either.
            BitwiseOr: method bitwise_or(other), BITS => Same, Quick, ["BitwiseOr" "z"], flat;
            /// The bits that are set in just one.
            BitwiseXor: method bitwise_xor(other), BITS => Same, Quick, ["BitwiseXor" "z"], flat;
            /// This times 2 to the power of `count`. A negative count shifts every bit out.
            LeftShift: method bitwise_left_shift(count), INTEGER => Same, Quick,
                ["LeftShift" "z"], flat;
            /// This over 2 to the power of `count`, rounded down. A negative count shifts every bit
            /// out.
            RightShift: method bitwise_right_shift(count), INTEGER => Same, Quick,
                ["RightShift" "z"], flat;
            /// The complex number with this real part.
            Complex: method complex(imaginary), FLOAT => Complex, Quick, ["Complex" "out"], part;
            /// Logical and.
            And: operator and(other) as "&", BOOL => Same, Quick, ["LogicalAnd" "z"], flat;
            /// Logical or.
            Or: operator or(other) as "|", BOOL => Same, Quick, ["LogicalOr" "z"], flat;
            /// `self == other`.
            Eq: method equal(other) as "==", ANY => Bool, Quick, ["Equal" "z"], flat;
            /// `self != other`.
            Ne: method not_equal(other) as "!=", ANY => Bool, Quick, ["NotEqual" "z"], flat;
            /// `self < other`.
            Lt: method less(other) as "<", REAL => Bool, Quick, ["Less" "z"], flat;
            /// `self <= other`.
            Le: method less_equal(other) as "<=", REAL => Bool, Quick, ["LessEqual" "z"], flat;
            /// `self > other`.
            Gt: method greater(other) as ">", REAL => Bool, Quick, ["Greater" "z"], flat;
            /// `self >= other`.
            Ge: method greater_equal(other) as ">=", REAL => Bool, Quick, ["GreaterEqual" "z"], flat;
            /// `if self { then } else { otherwise }`. Both choices are computed.
            Select: method select(then, otherwise) as "if", ANY => Same, Quick, ["SelectV2" "output"],
                choice;
        }
    };
}
