//! The table of elementwise functions. A new one needs a row here, and its kernels.

/// Calls the macro `$reader` with the table. A row holds, in order:
///
/// - The variant of [`Function`](crate::Function).
/// - `method` if the builder has one of this name, or `operator`. The operands after the first
///   follow, and then what a block writes if that is not the name.
/// - The element types that it takes, and what it gives.
/// - Its cost.
/// - Its op in a GraphDef, and the name of that op's output.
/// - The share of the gradient `grad` that goes to the operand `x`, where `out` is the result and
///   `y` the other operand. That is a formula, or the name of a rule in the runtime's `grad`.
#[macro_export]
macro_rules! with_functions {
    ($reader:ident) => {
        $reader! {
            [x, y, out, grad]

            /// The negative.
            Neg: operator neg() as "-", NUMBER => Same, Quick, "Neg" "y", { -grad };
            /// The absolute value, which is real for a complex number.
            Abs: method abs(), NUMBER => Real, Quick, "Abs" "y", magnitude;
            /// The square root.
            Sqrt: method sqrt(), FIELD => Same, Quick, "Sqrt" "y", { grad / (out + out).conj() };
            /// e to the power of this.
            Exp: method exp(), FIELD => Same, Slow, "Exp" "y", { grad * out.conj() };
            /// The natural logarithm.
            Log: method log(), FIELD => Same, Slow, "Log" "y", { grad / x.conj() };
            /// The sine.
            Sin: method sin(), FIELD => Same, Slow, "Sin" "y", { grad * x.map(Cos).conj() };
            /// The cosine.
            Cos: method cos(), FIELD => Same, Slow, "Cos" "y", { -grad * x.map(Sin).conj() };
            /// The hyperbolic tangent.
            Tanh: method tanh(), FIELD => Same, Slow, "Tanh" "y",
                { grad * (x.number(1.0) - out * out).conj() };
            /// The error function.
            Erf: method erf(), FLOAT => Same, Slow, "Erf" "y",
                { grad * x.number(std::f64::consts::FRAC_2_SQRT_PI) * (-(x * x)).map(Exp) };
            /// `1 / (1 + exp(-x))`.
            Sigmoid: method sigmoid(), FLOAT => Same, Slow, "Sigmoid" "y",
                { grad * out * (x.number(1.0) - out) };
            /// `maximum(x, 0)`, so NaN stays NaN.
            // The next layer keeps `out` anyway, and `x` need never be stored.
            Relu: method relu(), REAL => Same, Quick, "Relu" "activations",
                { grad.unless(out.with(Le, x.number(0.0)), 0.0) };
            /// The greatest whole number that is not above this.
            Floor: method floor(), REAL => Same, Quick, "Floor" "y", flat;
            /// The complex conjugate.
            Conj: method conj(), NUMBER => Same, Quick, "Conj" "output", { grad.conj() };
            /// The real part.
            Re: method re(), NUMBER => Real, Quick, "Real" "output", { grad.cast(x.dtype()) };
            /// The imaginary part.
            Im: method im(), NUMBER => Real, Quick, "Imag" "output", imaginary;
            /// Logical not.
            Not: operator not() as "!", BOOL => Same, Quick, "LogicalNot" "y", flat;
            /// The sum.
            Add: operator add(other) as "+", NUMBER => Same, Quick, "AddV2" "z", { grad };
            /// The difference.
            Sub: operator sub(other) as "-", NUMBER => Same, Quick, "Sub" "z", difference;
            /// The product.
            Mul: operator mul(other) as "*", NUMBER => Same, Quick, "Mul" "z", { grad * y.conj() };
            /// Integers round toward zero as in Rust, and division by zero is an error.
            Div: operator div(other) as "/", NUMBER => Same, Quick, "RealDiv" "z", quotient;
            /// Takes the sign of the dividend as in Rust. An integer divisor of zero is an error.
            Rem: operator rem(other) as "%", REAL => Same, Quick, "TruncateMod" "z", remainder;
            /// This to the power of `exponent`. An integer to a negative power fails the run.
            Pow: method pow(exponent), NUMBER => Same, Slow, "Pow" "z", power;
            /// The greater of the two, or NaN if either is.
            Maximum: method maximum(other), REAL => Same, Quick, "Maximum" "z",
                { grad.unless_beaten(x, Lt, y) };
            /// The lesser of the two, or NaN if either is.
            Minimum: method minimum(other), REAL => Same, Quick, "Minimum" "z",
                { grad.unless_beaten(x, Gt, y) };
            /// The complex number with this real part.
            Complex: method complex(imaginary), FLOAT => Complex, Quick, "Complex" "out", part;
            /// Logical and.
            And: operator and(other) as "&", BOOL => Same, Quick, "LogicalAnd" "z", flat;
            /// Logical or.
            Or: operator or(other) as "|", BOOL => Same, Quick, "LogicalOr" "z", flat;
            /// `self == other`.
            Eq: method equal(other) as "==", ANY => Bool, Quick, "Equal" "z", flat;
            /// `self != other`.
            Ne: method not_equal(other) as "!=", ANY => Bool, Quick, "NotEqual" "z", flat;
            /// `self < other`.
            Lt: method less(other) as "<", REAL => Bool, Quick, "Less" "z", flat;
            /// `self <= other`.
            Le: method less_equal(other) as "<=", REAL => Bool, Quick, "LessEqual" "z", flat;
            /// `self > other`.
            Gt: method greater(other) as ">", REAL => Bool, Quick, "Greater" "z", flat;
            /// `self >= other`.
            Ge: method greater_equal(other) as ">=", REAL => Bool, Quick, "GreaterEqual" "z", flat;
            /// `if self { then } else { otherwise }`. Both choices are computed.
            Select: method select(then, otherwise) as "if", ANY => Same, Quick, "SelectV2" "output",
                choice;
        }
    };
}
