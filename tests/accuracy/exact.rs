//! Values and derivatives against mpmath's, from `tests/data/exact_values.jsonl`.

use eingraph::{AnyTensor, DType, Result, c64, graph};
use ndarray::Array1;
use serde_json::Value;

use crate::functions::function;

const ORDERS: usize = 5;

/// The documented bound in ULP of double precision. Single precision is rounded from that.
fn bound(name: &str, is_complex: bool) -> f64 {
    match name {
        _ if is_complex => 4.0,
        "tan" | "asin" | "acos" | "atan" | "log2" | "log10" | "hypot" => 1.0,
        "sinh" | "cosh" | "asinh" | "acosh" | "atanh" | "atan2" => 2.0,
        "logaddexp" => 4.0,
        "lgamma" | "digamma" => 6.0,
        "polygamma" => 16.0,
        _ => panic!("no bound for `{name}`"),
    }
}

struct Case {
    name: String,
    is_complex: bool,
    /// The one that the derivatives are by.
    operand: usize,
    rows: Vec<Vec<c64>>,
}

fn cases(group: &str) -> Vec<Case> {
    let lines = include_str!("../data/exact_values.jsonl").lines();
    let all = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let row = |text: &Value| {
        let words = text.as_str().unwrap().split(' ');
        let parts = Vec::from_iter(words.map(|word| word.parse::<f64>().unwrap()));
        let number = |z: &[f64]| c64::new(z[0], z.get(1).copied().unwrap_or(0.0));
        parts.chunks(2).map(number).collect()
    };
    let case = |case: Value| Case {
        name: case["name"].as_str().unwrap().into(),
        is_complex: case["complex"] == true,
        operand: case["operand"].as_u64().unwrap_or(0) as usize,
        rows: case["rows"].as_array().unwrap().iter().map(row).collect(),
    };
    let cases = Vec::from_iter(all.filter(|case| case["group"] == group).map(case));
    assert!(!cases.is_empty());
    cases
}

#[derive(Clone, Copy)]
struct Precision {
    dtype: DType,
    is_single: bool,
    epsilon: f64,
    least_normal: f64,
    greatest: f64,
}

impl Precision {
    fn both(is_complex: bool) -> [Self; 2] {
        let single = Self {
            dtype: if is_complex { DType::C32 } else { DType::F32 },
            is_single: true,
            epsilon: f32::EPSILON.into(),
            least_normal: f32::MIN_POSITIVE.into(),
            greatest: f32::MAX.into(),
        };
        let double = Self {
            dtype: if is_complex { DType::C64 } else { DType::F64 },
            is_single: false,
            epsilon: f64::EPSILON,
            least_normal: f64::MIN_POSITIVE,
            greatest: f64::MAX,
        };
        [single, double]
    }

    fn holds(self, z: c64) -> bool {
        !self.is_single || [z.re, z.im].iter().all(|&x| f64::from(x as f32) == x)
    }

    fn ulp(self, size: f64) -> f64 {
        let binade = f64::from_bits(size.to_bits() & f64::INFINITY.to_bits());
        binade.max(self.least_normal) * self.epsilon
    }
}

impl Case {
    /// The rows whose first `arity` numbers this precision holds, each with the results of `build`.
    fn run(
        &self,
        precision: Precision,
        arity: usize,
        build: impl Fn(&[AnyTensor]) -> Result<Vec<AnyTensor>>,
    ) -> Result<Vec<(&[c64], Vec<c64>)>> {
        let is_held = |row: &&Vec<c64>| row[..arity].iter().all(|&z| precision.holds(z));
        let rows = Vec::from_iter(self.rows.iter().filter(is_held));
        assert!(rows.len() > 4, "too few rows of `{}`", self.name);
        let column = |n: usize| Array1::from_iter(rows.iter().map(|row| row[n]));
        let columns = Vec::from_iter((0..arity).map(column));
        let results = crate::columns::run(precision.dtype, &columns, build)?;
        let at = |n: usize| results.iter().map(|y| y[n]).collect();
        Ok((0..rows.len()).map(|n| (&rows[n][..], at(n))).collect())
    }
}

#[test]
fn functions_keep_their_bounds() -> Result<()> {
    let mut wrong = Vec::new();
    for case in cases("value") {
        let (name, arity) = (&case.name, case.rows[0].len() - 3);
        for precision in Precision::both(case.is_complex) {
            let bound = match precision.is_single && name != "logaddexp" {
                true => 1.0,
                false => bound(name, case.is_complex),
            };
            let mut worst = 0.0_f64;
            for (row, found) in case.run(precision, arity, |x| Ok(vec![function(name, x)?]))? {
                let [rounded, rest, size] = [0, 1, 2].map(|n| row[arity + n]);
                let error = (found[0] - rounded - rest).norm() / precision.ulp(size.re);
                if rounded.norm() < precision.greatest {
                    worst = worst.max(error);
                    if error > bound || error.is_nan() {
                        let (x, dtype) = (&row[..arity], precision.dtype);
                        wrong.push(format!("{name} of {dtype} {x:?}: {error} ULP"));
                    }
                }
            }
            println!("{name} of {}: {worst:.2} ULP", precision.dtype);
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    Ok(())
}

/// The derivatives of `y` by `x`, element by element. A complex gradient is the conjugate of one.
fn derivatives(mut y: AnyTensor, x: &AnyTensor) -> Result<Vec<AnyTensor>> {
    let next = |_| {
        y = y.re()?.sum(&[0])?.grad(x)?.conj()?;
        Ok(y.clone())
    };
    (0..ORDERS).map(next).collect()
}

/// A slope is accurate. A higher derivative is a sum of terms about as large as the derivatives
/// before it, which may cancel.
#[test]
fn derivatives_are_right_at_zero_and_at_tiny_and_huge_arguments() -> Result<()> {
    let mut wrong = Vec::new();
    for case in cases("slope") {
        let (name, arity) = (&case.name, case.rows[0].len() - ORDERS);
        for precision in Precision::both(case.is_complex) {
            let build = |x: &[AnyTensor]| derivatives(function(name, x)?, &x[case.operand]);
            for (row, found) in case.run(precision, arity, build)? {
                let (x, exact) = row.split_at(arity);
                let mut size = 0.0_f64;
                for (order, (found, exact)) in (1..).zip(found.iter().zip(exact)) {
                    size = size.max(exact.norm());
                    if size > precision.greatest / 16.0 {
                        break;
                    }
                    let roundings = f64::from(16 * order * order);
                    let allowed = roundings * precision.epsilon * size + precision.least_normal;
                    if (found - exact).norm() > allowed || found.is_nan() {
                        let dtype = precision.dtype;
                        wrong.push(format!(
                            "{name} of {dtype} {x:?}, order {order}: {found:e}, not {exact:e}"
                        ));
                    }
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    Ok(())
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    let error = (found - expected).abs();
    assert!(
        error <= tolerance * expected.abs(),
        "{found:e} is not {expected:e}"
    );
}

#[test]
fn log1p_and_erfc_keep_what_their_formulas_cancel() -> Result<()> {
    graph! {
        fn tails(x: f64[], y: f64[]) -> (f64[], f64[]) { (log1p(x), erfc(y)) }
    }
    let (log, tail) = tails::run(1e-17, 6.0)?;
    assert_eq!(log, 1e-17);
    assert_close(tail, 2.1519736712498913e-17, 1e-15);
    Ok(())
}

#[test]
fn a_logistic_loss_has_its_slope_and_curvature() -> Result<()> {
    graph! {
        fn logistic(logit: f32[]) -> (f32[], f32[]) {
            let slope = grad(softplus(logit), logit);
            (slope, grad(slope, logit))
        }
    }
    assert_eq!(logistic::run(0.0)?, (0.5, 0.25));
    for (logit, slope) in [(20.0, 1.0), (-20.0, 2.0611536e-9)] {
        let found = logistic::run(logit)?;
        assert_close(found.0.into(), slope, 1e-6);
        assert_close(found.1.into(), 2.0611536e-9, 1e-6);
    }
    Ok(())
}
