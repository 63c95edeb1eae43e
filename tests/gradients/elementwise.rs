//! Functions, casts and reductions.

use eingraph::{AnyTensor, DType, Graph, Result};

use crate::support::{between, complex, real, total, value};

type Unary = fn(&AnyTensor) -> Result<AnyTensor>;
type Binary = fn(&AnyTensor, &AnyTensor) -> Result<AnyTensor>;

const SMOOTH: [Unary; 11] = [
    |x| -x,
    AnyTensor::abs,
    AnyTensor::sqrt,
    AnyTensor::exp,
    AnyTensor::log,
    AnyTensor::sin,
    AnyTensor::cos,
    AnyTensor::tanh,
    AnyTensor::conj,
    AnyTensor::re,
    AnyTensor::im,
];

const ARITHMETIC: [Binary; 5] = [
    |x, y| x + y,
    |x, y| x - y,
    |x, y| x * y,
    |x, y| x / y,
    |x, y| x.pow(y),
];

#[test]
fn functions_of_one_operand() {
    for function in SMOOTH {
        (between(0.5..2.0, &[&[5]]).order(3)).check(|x| function(&x[0]));
        complex(&[&[4]]).check(|x| function(&x[0]));
    }
    let of_reals = [
        AnyTensor::abs,
        AnyTensor::erf,
        AnyTensor::sigmoid,
        AnyTensor::relu,
        AnyTensor::floor,
    ];
    for function in of_reals {
        (between(-2.0..2.0, &[&[2, 4]]).order(3)).check(|x| function(&x[0]));
    }
}

#[test]
fn inverse_hyperbolic_and_special_functions() {
    let analytic = [
        AnyTensor::tan,
        AnyTensor::asin,
        AnyTensor::acos,
        AnyTensor::atan,
        AnyTensor::sinh,
        AnyTensor::cosh,
        AnyTensor::asinh,
        AnyTensor::atanh,
        AnyTensor::expm1,
        AnyTensor::log1p,
        AnyTensor::log2,
        AnyTensor::log10,
        AnyTensor::square,
        AnyTensor::reciprocal,
    ];
    for function in analytic
        .into_iter()
        .chain([AnyTensor::sign, AnyTensor::round])
    {
        between(0.3..0.8, &[&[4]]).check(|x| function(&x[0]));
        complex(&[&[4]]).check(|x| function(&x[0]));
    }
    between(1.5..4.0, &[&[4]]).check(|x| x[0].acosh());
    complex(&[&[4]]).check(|x| x[0].acosh());
    let of_reals: [Unary; 7] = [
        AnyTensor::erfc,
        AnyTensor::softplus,
        AnyTensor::lgamma,
        AnyTensor::digamma,
        AnyTensor::ceil,
        AnyTensor::trunc,
        |x| x.graph().constant(2.0)?.polygamma(x),
    ];
    for function in of_reals {
        between(1.0..3.0, &[&[4]]).check(|x| function(&x[0]));
    }
}

#[test]
fn functions_of_two_reals_of_either_sign() {
    let functions: [Binary; 6] = [
        |x, y| x.atan2(y),
        |x, y| x.hypot(y),
        |x, y| x.logaddexp(y),
        |x, y| x.copysign(y),
        |x, y| x.remainder(y),
        |x, y| x.floor_divide(y),
    ];
    for function in functions {
        between(-3.0..3.0, &[&[3, 1], &[4]]).check(|x| function(&x[0], &x[1]));
    }
    real(&[&[3], &[3]]).check(|x| x[0].nextafter(&x[1]));
}

#[test]
fn functions_of_two_operands() {
    let ordered: [Binary; 4] = [
        |x, y| x % y,
        |x, y| x.maximum(y),
        |x, y| x.minimum(y),
        |x, y| x.complex(y),
    ];
    let shapes: [[&[usize]; 2]; 4] = [
        [&[3], &[3]],
        [&[2, 1], &[3]],
        [&[], &[2, 2]],
        [&[2, 3], &[1, 1, 1]],
    ];
    for shapes in &shapes {
        for function in ARITHMETIC.iter().chain(&ordered) {
            between(0.5..2.0, shapes).check(|x| function(&x[0], &x[1]));
        }
    }
    for function in ARITHMETIC {
        complex(&[&[2, 1], &[3]]).check(|x| function(&x[0], &x[1]));
        between(0.5..2.0, &[&[3]]).check(|x| function(&x[0], &x[0]));
    }
    between(-3.0..3.0, &[&[8], &[8]]).check(|x| &x[0] % &x[1]);
}

#[test]
fn powers_with_a_constant() {
    for exponent in [-2.0, 0.0, 1.0, 2.0, 3.0] {
        (between(-2.0..-0.8, &[&[3]]).order(3)).check(|x| x[0].pow(exponent));
    }
    between(0.5..2.0, &[&[3]]).check(|x| x[0].pow(0.3));
    real(&[&[3]]).check(|x| x[0].graph().constant(2.0)?.pow(&x[0]));
}

#[test]
fn selects_and_clamps() {
    real(&[&[2, 3], &[3], &[2, 1]]).check(|x| x[0].greater(0.0)?.select(&x[1], &x[2]));
    real(&[&[8], &[]]).check(|x| x[0].clamp(-0.5, &x[1].abs()?));
    complex(&[&[4], &[4]]).check(|x| x[0].im()?.less(0.0)?.select(&x[0], &x[1]));
}

#[test]
fn casts() -> Result<()> {
    real(&[&[3]]).check(|x| (x[0].cast(DType::C64)? * x[0].cos()?.complex(&x[0])?)?.exp());
    between(0.0..9.0, &[&[4]]).check(|x| x[0].cast(DType::I32)?.cast(DType::F64)? * &x[0]);

    let graph = Graph::new();
    let (narrow, wide) = (
        graph.constant(&[1.5_f32, 2.0])?,
        graph.constant(&[3.0, 4.0])?,
    );
    let product = (narrow.cast(DType::C64)? * wide.cast(DType::C32)?.cast(DType::C64)?)?;
    let loss = total(&product.re()?)?.cast(DType::F32)?;
    assert_eq!(loss.grad(&narrow)?.dtype(), DType::F32);
    assert_eq!(value(loss.grad(&narrow)), [3.0, 4.0]);
    assert_eq!(value(loss.grad(&wide)), [1.5, 2.0]);
    Ok(())
}

#[test]
fn reductions() {
    let reducers = [
        AnyTensor::sum,
        AnyTensor::mean,
        AnyTensor::prod,
        AnyTensor::max,
        AnyTensor::min,
        AnyTensor::logsumexp,
    ];
    for axes in [&[][..], &[0], &[1], &[0, 2], &[0, 1, 2]] {
        for reducer in reducers {
            real(&[&[2, 3, 2]]).check(|x| reducer(&x[0], axes));
        }
    }
    for reducer in reducers {
        (real(&[&[3, 1, 2]]).symbolic()).check(|x| reducer(&x[0], &[0, 1]));
    }
    for reducer in &reducers[..3] {
        complex(&[&[2, 3]]).check(|x| reducer(&x[0], &[1]));
    }
    real(&[&[2, 3]]).check(|x| x[0].argmax(0)?.cast(DType::F64)? * &x[0]);
}

#[test]
fn functions_along_an_axis() {
    for along in [
        AnyTensor::softmax,
        AnyTensor::log_softmax,
        AnyTensor::cumsum,
    ] {
        for axis in [0, 1] {
            (real(&[&[2, 3]]).order(3)).check(|x| along(&x[0], axis));
            (real(&[&[3, 1]]).symbolic()).check(|x| along(&x[0], axis));
        }
    }
    complex(&[&[4]]).check(|x| x[0].cumsum(0));
}

#[test]
fn what_only_looks_like_a_softmax() {
    let normalised = |e: &AnyTensor| e / e.sum(&[1])?.reshape([3, 1])?;
    real(&[&[3, 3]]).check(|x| normalised(&x[0].exp()?));
    real(&[&[3, 3]]).check(|x| {
        let e = x[0].exp()?;
        (&e / e.sum(&[1])?.broadcast_to([1, 3])?)? + (&e / e.sum(&[0])?)?
    });
    // Each part of a softmax in turn gets another use.
    for part in 0..3 {
        real(&[&[3, 3]]).check(|x| {
            let e = x[0].exp()?;
            let sum = e.sum(&[0])?;
            let kept = sum.broadcast_to([1, 3])?;
            (&e / &kept)? * [&e, &sum, &kept][part]
        });
    }
    for axis in [0, 1] {
        complex(&[&[2, 2]]).check(|x| {
            let e = x[0].exp()?;
            &e / e.sum(&[axis])?.broadcast_to([1, 2])?
        });
    }
}

#[test]
fn empty_tensors() {
    for case in [real(&[&[0, 3], &[3]]), real(&[&[0, 3], &[3]]).symbolic()] {
        case.check(|x| (&x[0] * &x[1])?.tanh());
        case.check(|x| (&x[0] + &x[1])?.prod(&[0])? * &x[1]);
        case.check(|x| (&x[0] + &x[1])?.softmax(1)?.cumsum(0));
        case.check(|x| x[0].matmul(&x[1]));
        case.check(|x| AnyTensor::concat(&[&x[0], &x[1].reshape((1, &x[1].shape()[0]))?], 0));
    }
}

#[test]
fn noise_is_a_constant() {
    real(&[&[3], &[3]]).check(|x| {
        let seed = x[0].graph().constant(7_i64)?;
        (seed.normal(DType::F64, [3])? * &x[0])? + (seed.uniform(DType::F64, [3])? * &x[1])?
    });
}
