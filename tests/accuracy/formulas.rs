//! No rewrite applies an identity that fails at NaN, an infinity, an overflow or a zero's sign.
//!
//! `record.py` reads the formulas from this file, a line each, and runs them in NumPy.

use eingraph::{AnyTensor, DType, Dyn, Result, graph};

use crate::recorded::{Report, cases};

type Formula = (&'static str, fn(&[AnyTensor]) -> Result<AnyTensor>);

/// Formulas of these parameters, with their text.
macro_rules! formulas {
    ($parameters:tt -> $shape:tt, $arguments:tt: $([$($formula:tt)*])*) => {
        [$({
            graph! { fn formula<T: Float, N> $parameters -> T $shape { $($formula)* } }
            let build = |operands: &[AnyTensor]| match operands[0].dtype() {
                DType::F32 => formulas!(@call formula f32 operands $arguments),
                _ => formulas!(@call formula f64 operands $arguments),
            };
            (stringify!($($formula)*), build as _)
        }),*]
    };
    (@call $formula:ident $element:ident $operands:ident ($($position:literal $shape:ty),*)) => {
        Ok($formula($(&$operands[$position].typed::<$element, $shape>()?),*)?.into())
    };
}

fn check(formulas: &[Formula]) {
    let (cases, mut report) = (cases("formula"), Report::default());
    for (text, build) in formulas {
        let name = String::from_iter(text.split_whitespace());
        let own = Vec::from_iter(cases.iter().filter(|case| case.name == name));
        assert_eq!(own.len(), 2, "record `{text}`");
        own.iter().for_each(|case| report.check(case, build));
    }
    report.assert_empty();
}

#[test]
fn of_one_tensor() {
    check(&formulas! {
        (x: T[N]) -> [N], (0 (Dyn,)):
        [x * 0]
        [x * -0.0]
        [x - x]
        [x / x]
        [x + 0]
        [x - 0]
        [0 - x]
        [0 / x]
        [x * 1 / -1]
        [x * 4 / 4]
        [x / 2 * 2]
        [x / 3]
        [x / inf]
        [1 / (x * 0)]
        [1 / (1 / x)]
        [x + inf - inf]
        [exp(log(x))]
        [log(exp(x * 2000))]
        [sqrt(x * x)]
        [sqrt(x) * sqrt(x)]
        [1 / sqrt(x)]
        [abs(-x) * x]
        [pow(x, 0)]
        [pow(x, 1)]
        [pow(x, 2)]
        [pow(x, 3)]
        [pow(x, 4)]
        [pow(x, -1)]
        [pow(x, -2)]
        [pow(x, 0.5)]
        [pow(x, -0.5)]
        [pow(x, 1.5)]
        [maximum(x, -inf)]
        [minimum(nan, x)]
        [clamp(x, -inf, inf)]
        [x * sigmoid(x)]
        [if x == x { x } else { 7 }]
        [if x > 0 { x } else { 0 }]
        [if x < inf { 0 } else { x * 0 }]
    });
}

#[test]
fn of_two_tensors() {
    check(&formulas! {
        (x: T[N, 1], y: T[N]) -> [N, N], (0 (Dyn, Dyn), 1 (Dyn,)):
        [x + y - y]
        [x * y / y]
        [x * y + x]
        [x - x * y]
        [x * y - x * y]
        [-(x - y)]
        [x * (1 / y)]
        [if !(x < y) { x } else { y }]
        [if x > y { x } else { y }]
        [if x != y { x } else { y }]
    });
}

/// The elements with their signs, and all NaNs alike.
fn text<'a>(elements: impl IntoIterator<Item = &'a f32>) -> String {
    format!("{:?}", Vec::from_iter(elements))
}

const SPECIALS: [f32; 4] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0];

#[test]
fn moving_elements_computes_nothing() -> Result<()> {
    graph! {
        fn moved(x: f32[4], ids: i64[2]) -> (f32[6], f32[6], f32[2], f32[4], f32[4]) {
            let gathered[n] = x[ids[n]];
            let mut written = x;
            written[ids[n]] = 5;
            let diagonal[i] = [x, x, x, x][i, i];
            (pad(x, [[1, 1]]), pad(-x, [[2, 0]], -0.0), gathered, written, diagonal)
        }
    }
    for (how, config) in crate::configs() {
        let (a, b, c, d, e) = moved::prepare(&config)?.run(&SPECIALS, &[3, 1])?;
        let expected = [
            "[0.0, NaN, inf, -inf, -0.0, 0.0]",
            "[-0.0, -0.0, NaN, -inf, inf, 0.0]",
            "[-0.0, inf]",
            "[NaN, 5.0, -inf, 5.0]",
            "[NaN, inf, -inf, -0.0]",
        ];
        assert_eq!([&a, &b, &c, &d, &e].map(text), expected, "{how}");
    }
    Ok(())
}

#[test]
fn a_constant_zero_does_not_hide_an_infinity_in_a_product() -> Result<()> {
    graph! {
        fn products(x: f32[2], w: f32[2]) -> (f32[2], f32[2], f32[3], f32[2]) {
            let convolved[i] = w[k] * pad(x, [[1, 1]])[i + k];
            let masked[i] = sum[j](w[j] * (j < i) as f32 * x[i]);
            (w @ eye(2), w @ zeros([2, 2]), convolved, masked)
        }
    }
    for (how, config) in crate::configs() {
        let (a, b, c, d) = products::prepare(&config)?.run(&[1.0, 2.0], &[f32::INFINITY, 3.0])?;
        let expected = ["[inf, NaN]", "[NaN, NaN]", "[NaN, inf, inf]", "[NaN, inf]"];
        assert_eq!([&a, &b, &c, &d].map(text), expected, "{how}");
    }
    Ok(())
}
