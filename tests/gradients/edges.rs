//! Where a function has no derivative, or a careless rule would give NaN. The values are PyTorch's,
//! but for `clamp` at its bounds, which is JAX's.

use eingraph::{AnyTensor, Config, DType, Extent, Graph, Result, Session, c64, feeds};
use ndarray::{Array1, array};

use crate::support::{at, is_close, parts, total, value};

const INFINITY: f64 = f64::INFINITY;

#[track_caller]
fn check(x: &[f64], function: impl Fn(&AnyTensor) -> Result<AnyTensor>, expected: &[f64]) {
    let graph = Graph::new();
    let input = graph.input("x", DType::F64, [x.len()]).unwrap();
    let grad = function(&input).and_then(|y| total(&y)?.grad(&input));
    let (grad, x) = (grad.unwrap(), Array1::from(x.to_vec()));
    for optimize in [true, false] {
        let session = Session::with_config(&graph, &Config::default().optimize(optimize));
        let found = parts(&session.run(&grad, feeds![input => &x]).unwrap());
        assert!(is_close(&found, expected, 1e-14), "{found:?}");
    }
}

#[test]
fn ties_share_evenly() {
    check(&[2.0, 1.0, 2.0], |x| x.max(&[0]), &[0.5, 0.0, 0.5]);
    check(&[1.0; 4], |x| x.min(&[0]), &[0.25; 4]);
    check(&[-INFINITY; 2], |x| x.max(&[0]), &[0.5; 2]);
    check(&[0.0, 1.0, 2.0], |x| x.maximum(1.0), &[0.0, 0.5, 1.0]);
    check(&[0.0, 1.0, 2.0], |x| x.minimum(1.0), &[1.0, 0.5, 0.0]);
    check(&[3.0], |x| x.maximum(x), &[1.0]);
    check(&[0.0, 0.5, 1.0], |x| x.clamp(0.0, 1.0), &[0.5, 1.0, 0.5]);
}

#[test]
fn corners_have_no_slope() {
    check(&[-1.0, -0.0, 0.0, 1.0], |x| x.relu(), &[0.0, 0.0, 0.0, 1.0]);
    check(&[-1.0, -0.0, 0.0, 1.0], |x| x.abs(), &[-1.0, 0.0, 0.0, 1.0]);
    check(&[0.0, -2.0], |x| x.complex(0.0)?.abs(), &[0.0, -1.0]);
    check(&[1.0, 1.5], |x| x.floor(), &[0.0; 2]);
}

#[test]
fn functions_with_corners_or_infinite_operands() {
    check(&[0.0, 3.0], |x| x.hypot(0.0), &[0.0, 1.0]);
    check(&[0.0, -3.0], |x| x.copysign(-1.0), &[0.0, 1.0]);
    let ends = [-INFINITY, 0.0, INFINITY];
    check(&ends, |x| x.logaddexp(-INFINITY), &[0.0, 1.0, 1.0]);
    check(&ends, |x| x.logaddexp(INFINITY), &[0.0, 0.0, 0.5]);
    check(&ends, |x| x.softplus(), &[0.0, 0.5, 1.0]);
    check(&ends, |x| x.atan(), &[0.0, 1.0, 0.0]);
    check(&ends, |x| total(&x.asinh()?)?.grad(x), &[0.0; 3]);
}

#[test]
fn products_with_zeros() {
    check(&[2.0, 0.0, 3.0], |x| x.prod(&[0]), &[0.0, 6.0, 0.0]);
    check(&[2.0, 0.0, 0.0], |x| x.prod(&[0]), &[0.0; 3]);
    check(&[0.0], |x| x.prod(&[0]), &[1.0]);
    let rows = array![
        [0.5, 0.0, -1.5, 2.0],
        [0.0, 1.5, 0.0, 0.5],
        [0.0, 0.0, 0.7, 0.0],
        [0.0, 0.0, 0.0, 0.0]
    ];
    at([rows.clone()]).order(4).check(|x| x[0].prod(&[1]));
    at([rows]).symbolic().check(|x| x[0].prod(&[1]));
    at([array![c64::ZERO, c64::I, c64::ZERO, c64::new(1.0, 2.0)]]).check(|x| x[0].prod(&[0]));
}

#[test]
fn a_product_that_underflows_or_is_long() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, [Extent::dimension("N")])?;
    let (grad, session) = (x.prod(&[0])?.grad(&x)?, Session::new(&graph));
    let at = |values: Array1<f64>| session.run(&grad, feeds![x => &values]).map(|x| parts(&x));
    assert_eq!(at(array![1e-200, 1e-300])?, [1e-300, 1e-200]);
    assert_eq!(at(array![INFINITY, 2.0, 3.0])?, [6.0, INFINITY, INFINITY]);
    let long = Array1::from_shape_fn(10_002, |n| [2.0, 0.5][n % 2]);
    assert_eq!(at(long.clone())?, (1.0 / long).to_vec());
    Ok(())
}

#[test]
fn powers_at_zero_and_below() {
    check(&[0.0, -3.0], |x| x.pow(0.0), &[0.0, 0.0]);
    check(&[0.0, -3.0], |x| x.pow(1.0), &[1.0, 1.0]);
    check(&[0.0, -3.0], |x| x.pow(2.0), &[0.0, -6.0]);
    check(&[0.0, -3.0], |x| total(&x.pow(1.0)?)?.grad(x), &[0.0, 0.0]);
    check(&[0.0, -3.0], |x| total(&x.pow(2.0)?)?.grad(x), &[2.0, 2.0]);
    check(
        &[0.0; 3],
        |x| x.pow(x.graph().arange(DType::F64, 3)?),
        &[0.0, 1.0, 0.0],
    );
    check(
        &[0.0, 2.0],
        |x| x.graph().constant(0.0)?.pow(x),
        &[0.0, 0.0],
    );
    at([array![0.5, 2.0], array![0.0, 0.0]]).check(|x| x[0].pow(&x[1]));
}

#[test]
fn masks_give_exact_zeros() {
    let weights = |x: &AnyTensor| x.graph().constant(&[4.0, 0.0, 9.0]);
    let masked = |x: &AnyTensor| x.less(5.0)?.select(x, -INFINITY);
    let x = [1.0, 1.0, 7.0];
    check(
        &x,
        |x| masked(x)?.softmax(0)? * weights(x)?,
        &[1.0, -1.0, 0.0],
    );
    check(
        &[1.0, 1.0, -INFINITY],
        |x| x.softmax(0)? * weights(x)?,
        &[1.0, -1.0, 0.0],
    );
    check(
        &[1.0, 1.0, -INFINITY],
        |x| x.logsumexp(&[0]),
        &[0.5, 0.5, 0.0],
    );
    check(
        &x,
        |x| masked(x)?.log_softmax(0)?.slice(0, 0, 1, 1),
        &[0.5, -0.5, 0.0],
    );
    // The square root's slope at 0 is infinite, and must not reach what was not chosen.
    check(
        &[-1.0, 4.0],
        |x| x.greater(0.0)?.select(x, 0.0)?.sqrt(),
        &[0.0, 0.25],
    );
    check(&[-1.0, 4.0], |x| x.relu()?.sqrt(), &[0.0, 0.25]);
}

#[test]
fn saturated_functions_are_flat() {
    for function in [AnyTensor::sigmoid, AnyTensor::tanh, AnyTensor::erf] {
        check(&[-1e3, 1e3, -INFINITY, INFINITY], function, &[0.0; 4]);
    }
    check(&[1e3, 1e3], |x| x.logsumexp(&[0]), &[0.5; 2]);
}

#[test]
fn the_mean_of_no_rows_leaves_a_bias_alone() {
    check(
        &[1.0],
        |x| (x.graph().zeros(DType::F64, [0, 1])? + x)?.mean(&[0]),
        &[0.0],
    );
}

#[test]
fn a_complex_gradient_points_uphill() -> Result<()> {
    let z = Graph::new().constant(c64::new(3.0, 4.0))?;
    assert_eq!(value(z.abs()?.grad(&z)), [0.6, 0.8]);
    assert_eq!(value(z.im()?.grad(&z)), [0.0, 1.0]);
    assert_eq!(value((&z * &z)?.re()?.grad(&z)), [6.0, -8.0]);
    Ok(())
}
