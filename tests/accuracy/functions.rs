//! Each function, comparison, cast, reducer and product gives NumPy's NaN, infinities and zeros.

use eingraph::{AnyTensor, Result, c64, graph};
use eingraph_ir::{Composite, Function};
use ndarray::{ArrayD, array};

use crate::recorded::{Report, cases, dtype};

/// The builder's spelling of a function.
pub fn function(name: &str, operands: &[AnyTensor]) -> Result<AnyTensor> {
    let (x, y) = (&operands[0], &operands[operands.len() - 1]);
    match name {
        "clamp" => x.clamp(&operands[1], y),
        "select" => x.select(&operands[1], y),
        _ => crate::by_name::function(name, x, y),
    }
}

fn reducer(name: &str, x: &AnyTensor) -> Result<AnyTensor> {
    match name {
        "sum" => x.sum(&[-1]),
        "prod" => x.prod(&[-1]),
        "mean" => x.mean(&[-1]),
        "max" => x.max(&[-1]),
        "min" => x.min(&[-1]),
        "logsumexp" => x.logsumexp(&[-1]),
        "argmax" => x.argmax(-1),
        "argmin" => x.argmin(-1),
        "softmax" => x.softmax(-1),
        "log_softmax" => x.log_softmax(-1),
        "cumsum" => x.cumsum(-1),
        _ => panic!("no reducer `{name}`"),
    }
}

#[test]
fn functions_and_comparisons() {
    let (cases, mut report) = (cases("function"), Report::default());
    for case in &cases {
        report.check(case, &|x| function(&case.name, x));
        report.check_with_scalars(case, &|x| function(&case.name, x));
    }
    report.assert_empty();
    // No block can write `SechSquared`. It is checked as the slope of `tanh`.
    let primitives = Function::ALL.iter().filter(|&&function| {
        function.takes() != [eingraph_ir::DType::Bool] && function != Function::SechSquared
    });
    let composites = Composite::ALL.iter().map(|composite| composite.name());
    for name in primitives.map(|function| function.name()).chain(composites) {
        assert!(
            cases.iter().any(|case| case.name == name),
            "record.py lacks {name}"
        );
    }
}

#[test]
fn casts() {
    let mut report = Report::default();
    for case in cases("cast") {
        report.check(&case, &|x| x[0].cast(dtype(&case.name)));
    }
    report.assert_empty();
}

#[test]
fn a_cast_to_an_integer_saturates_where_numpy_is_undefined() -> Result<()> {
    graph! {
        fn whole<T: Float>(x: T[4]) -> (i32[4], i64[4]) { (x as i32, x as i64) }
    }
    let x = array![f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e30];
    let expected = (
        array![0, i32::MAX, i32::MIN, i32::MAX],
        array![0, i64::MAX, i64::MIN, i64::MAX],
    );
    assert_eq!(whole::run(&x)?, expected);
    assert_eq!(whole::run(&x.mapv(f64::from))?, expected);
    Ok(())
}

#[test]
fn reducers() {
    let (mut all, mut report) = (cases("reducer"), Report::default());
    // Each element 37 times over, which fills vectors and leaves a tail.
    for mut case in cases("long reducer") {
        let x = &mut case.operands[0].array;
        *x = ArrayD::from_shape_fn(vec![x.shape()[0], 37 * x.shape()[1]], |at| {
            x[[at[0], at[1] / 37]]
        });
        all.push(case);
    }
    for case in all {
        report.check(&case, &|x| reducer(&case.name, &x[0]));
    }
    report.assert_empty();
}

#[test]
fn products() {
    let mut report = Report::default();
    for case in cases("einsum") {
        report.check(&case, &|x| AnyTensor::einsum(&case.name, x));
    }
    report.assert_empty();
}

#[test]
fn a_block_calls_them_on_generic_elements_and_on_plain_numbers() -> Result<()> {
    graph! {
        fn tests<T: Number>(x: T[2]) -> bool[3, 2] { [isnan(x), isinf(x), isfinite(x)] }
        fn whole<T: Real>(x: T[2]) -> T[4, 2] { [ceil(x), trunc(x), round(x), remainder(x, 2)] }
        fn bits<T: Integer>(x: T[2]) -> T[2] { bitwise_invert(bitwise_left_shift(x, 1)) }
        fn plain(x: f32[2]) -> f32[2] {
            let y[i] = if isnan(1.5) | signbit(-0.0) { x[i] * hypot(3, 4) + square(i) } else { 0 };
            y
        }
    }
    let found = tests::run(&array![c64::new(f64::NAN, f64::INFINITY), c64::I])?;
    assert_eq!(found, array![[true, false], [true, false], [false, true]]);
    let found = tests::run(&array![i32::MIN, 0])?;
    assert_eq!(found, array![[false; 2], [false; 2], [true; 2]]);
    let expected = array![[-2.0, 2.0], [-2.0, 1.0], [-2.0, 2.0], [1.5, 1.5]];
    assert_eq!(whole::run(&array![-2.5_f32, 1.5])?, expected);
    let expected = array![[i64::MIN, -3], [i64::MIN, -3], [i64::MIN, -3], [0, 1]];
    assert_eq!(whole::run(&array![i64::MIN, -3])?, expected);
    assert_eq!(bits::run(&array![1_i32, -1])?, array![-3, 1]);
    assert_eq!(plain::run(&array![1.0, 2.0])?, array![5.0, 11.0]);
    Ok(())
}

#[test]
fn floored_division_of_integers_wraps_and_refuses_zero() -> Result<()> {
    graph! {
        fn quotient(a: i64[], b: i64[]) -> i64[] { floor_divide(a, b) }
        fn rest(a: i64[], b: i64[]) -> i64[] { remainder(a, b) }
    }
    assert_eq!(
        (quotient::run(i64::MIN, -1)?, rest::run(i64::MIN, -1)?),
        (i64::MIN, 0)
    );
    assert_eq!(
        (quotient::run(i64::MAX, -2)?, rest::run(i64::MAX, -2)?),
        (i64::MIN / 2, -1)
    );
    for error in [quotient::run(1, 0), rest::run(1, 0)].map(Result::unwrap_err) {
        assert!(error.to_string().contains("by zero"), "{error}");
    }
    Ok(())
}
