//! The builder's spelling of each function and operator of one or two operands.

use eingraph::{AnyTensor, Operand, Result};

/// One of a single operand leaves `y` alone.
pub fn function(name: &str, x: &AnyTensor, y: impl Operand) -> Result<AnyTensor> {
    macro_rules! methods {
        ($operands:tt $($method:ident)*) => {$(
            if name == stringify!($method) {
                return x.$method $operands;
            }
        )*};
    }
    methods!(() abs conj re im sqrt exp expm1 log log1p log2 log10 square reciprocal);
    methods!(() sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh);
    methods!(() erf erfc lgamma digamma sigmoid softplus relu floor ceil trunc round sign);
    methods!(() isnan isinf isfinite signbit bitwise_invert);
    methods!((y) pow complex maximum minimum floor_divide remainder atan2 hypot logaddexp);
    methods!((y) copysign nextafter polygamma logical_xor);
    methods!((y) bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift);
    methods!((y) equal not_equal less less_equal greater greater_equal);
    match name {
        "+" | "add" => x + y,
        "-" | "sub" => x - y,
        "*" | "mul" => x * y,
        "/" | "div" => x / y,
        "%" | "rem" => x % y,
        "&" => x & y,
        "|" => x | y,
        "==" => x.equal(y),
        "!=" => x.not_equal(y),
        "<" => x.less(y),
        "<=" => x.less_equal(y),
        ">" => x.greater(y),
        ">=" => x.greater_equal(y),
        "neg" => -x,
        "!" => !x,
        _ => unreachable!("no function `{name}`"),
    }
}
