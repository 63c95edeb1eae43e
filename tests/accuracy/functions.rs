//! Each function, comparison, cast, reducer and product gives NumPy's NaN, infinities and zeros.

use eingraph::{AnyTensor, Result, graph};
use eingraph_ir::Function;
use ndarray::{ArrayD, array};

use crate::recorded::{Report, cases, dtype};

fn function(name: &str, operands: &[AnyTensor]) -> Result<AnyTensor> {
    let (x, y) = (&operands[0], &operands[operands.len() - 1]);
    match name {
        "neg" => -x,
        "abs" => x.abs(),
        "conj" => x.conj(),
        "re" => x.re(),
        "im" => x.im(),
        "sqrt" => x.sqrt(),
        "exp" => x.exp(),
        "log" => x.log(),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tanh" => x.tanh(),
        "erf" => x.erf(),
        "sigmoid" => x.sigmoid(),
        "relu" => x.relu(),
        "floor" => x.floor(),
        "add" => x + y,
        "sub" => x - y,
        "mul" => x * y,
        "div" => x / y,
        "rem" => x % y,
        "pow" => x.pow(y),
        "complex" => x.complex(y),
        "maximum" => x.maximum(y),
        "minimum" => x.minimum(y),
        "equal" => x.equal(y),
        "not_equal" => x.not_equal(y),
        "less" => x.less(y),
        "less_equal" => x.less_equal(y),
        "greater" => x.greater(y),
        "greater_equal" => x.greater_equal(y),
        "clamp" => x.clamp(&operands[1], y),
        "select" => x.select(&operands[1], y),
        _ => panic!("no function `{name}`"),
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
    for function in Function::ALL {
        let is_recorded = cases.iter().any(|case| case.name == function.name());
        let takes_floats = function.takes().contains(&eingraph_ir::DType::F64);
        assert!(is_recorded || !takes_floats, "record.py lacks {function:?}");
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
