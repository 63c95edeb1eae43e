//! Every function and cast of every type, on special values and on random ones of every size.

use eingraph_gpu::Fault;
use eingraph_ir::{DType, Function, Number, Values};
use eingraph_kernels::{Region, RegionAxis, Spec, Store, Value};
use fastrand::Rng;

use crate::support::{Array, check, dense, gpu, held, on_cpu, on_gpu, pick};

const LEN: usize = 20_000;

/// How far a result may be from the CPU's, in units of the type's epsilon times the result's size.
fn tolerance(function: Function, dtype: DType) -> f64 {
    use Function::*;
    match function {
        _ if dtype.is_integer() => 0.0,
        Pow => 6.0,
        Erfc | SechSquared => 6.0,
        Expm1 | Softplus | LogAddExp => 3.0,
        Tanh | Sigmoid | Sin | Cos | Div | Sqrt | Exp => 3.0,
        Log | Log1p | Erf => 2.0,
        Abs if dtype.is_complex() => 2.0,
        _ => 0.0,
    }
}

fn operand(rng: &mut Rng, dtype: DType) -> Array {
    let (largest, least) = match dtype.real() {
        DType::F32 => (f32::MAX.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::MAX, f64::MIN_POSITIVE),
    };
    let (half, range) = (std::f64::consts::FRAC_PI_2, largest.log2() - 3.0);
    let (int, long) = (2_f64.powi(31), 2_f64.powi(63));
    let special = [0., 0.5, 1., 2., 3., half, 88.5, 100., 1e10, int, long];
    let special = [&special[..], &[least, largest, f64::INFINITY, f64::NAN]].concat();
    Array::from_fn(dtype, LEN, || {
        let size = match rng.u8(..7) {
            0 | 1 => pick(rng, &special),
            2 => (range * (2.0 * rng.f64() - 1.0)).exp2(),
            3 => (64.0 * rng.f64()).exp2(),
            4 => 100.0 * rng.f64(),
            5 => 2.0 * rng.f64(),
            _ => rng.u8(..40).into(),
        };
        if rng.bool() { size } else { -size }
    })
}

/// Stores the last of `values`, which follow a load of each input.
fn elementwise(inputs: &[Array], values: Vec<Value>) -> Region {
    let (extent, reduced) = (inputs[0].len, false);
    let loads = inputs.iter().enumerate().map(|(input, array)| Value::Load {
        input,
        dtype: array.dtype,
        access: dense(&[extent]),
    });
    let values: Vec<_> = loads.chain(values).collect();
    Region {
        axes: vec![RegionAxis { extent, reduced }],
        stores: vec![Store {
            value: values.len() - 1,
            access: dense(&[extent]),
            per_row: false,
        }],
        values,
    }
}

/// Describes the elements that are not the CPU's, within `tolerance` as above.
fn differences(inputs: &[Array], values: Vec<Value>, to: DType, tolerance: f64) -> Vec<String> {
    let (region, outputs) = (elementwise(inputs, values), [Array::zeros(to, LEN)]);
    let spec = &Spec::Region(region.clone());
    let expected = &on_cpu(spec, inputs, &outputs).unwrap()[0];
    let actual = &on_gpu(spec, gpu().limits(), inputs, &outputs).unwrap()[0];
    let (epsilon, least) = match to.real() {
        DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    // A part of a quotient that underflows is a zero of either sign.
    let last = region.values.last();
    let is_quotient = matches!(
        last,
        Some(Value::Map {
            function: Function::Div,
            ..
        })
    );
    let signs_zeros = !(is_quotient && to == DType::C32);
    // The greater operand of `logaddexp` may cancel what is added to it.
    let may_cancel = matches!(
        last,
        Some(Value::Map {
            function: Function::LogAddExp,
            ..
        })
    );
    let is_wrong = |&n: &usize| {
        let (a, b) = (actual.get(n), expected.get(n));
        let size = b
            .iter()
            .filter(|b| b.is_finite())
            .fold(0.0, |m, b| b.abs().max(m));
        let size = match may_cancel {
            true => size.max(
                inputs[0].get(n)[0]
                    .max(inputs[1].get(n)[0])
                    .clamp(-1.0, 0.0)
                    .abs(),
            ),
            false => size,
        };
        let is_near = |(a, b): (f64, f64)| {
            // A GPU may flush subnormal numbers to zero.
            let error = (a - b).abs();
            let is_close = error <= tolerance * epsilon * size || error <= 2.0 * least;
            let is_same = a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            is_same || is_close && (a != b || !signs_zeros)
        };
        !actual.is_same(expected, n) && (to.is_integer() || !a.into_iter().zip(b).all(is_near))
    };
    let describe = |n| {
        let operands: Vec<_> = inputs.iter().map(|input| input.get(n)).collect();
        let (value, a, b) = (region.values.last(), actual.get(n), expected.get(n));
        let from = inputs[inputs.len() - 1].dtype;
        format!("{value:?} of {from} {operands:?} is {a:?} and not {b:?}\n")
    };
    (0..LEN).filter(is_wrong).take(6).map(describe).collect()
}

#[test]
fn functions_agree_with_the_cpu() {
    let (rng, mut wrong) = (&mut Rng::with_seed(1), Vec::new());
    for &function in Function::ALL {
        for dtype in held(function.takes()) {
            if !gpu().computes(function, dtype) {
                continue;
            }
            let mut inputs = Vec::from_iter((0..function.arity()).map(|_| operand(rng, dtype)));
            let mend = |array: &Array, f: fn(f64) -> f64| {
                Array::of(dtype, (0..LEN).map(|n| f(array.get(n)[0])))
            };
            match function {
                Function::Select => inputs[0] = operand(rng, DType::Bool),
                _ if function.divides() && dtype.is_integer() => {
                    inputs[1] = mend(&inputs[1], |x| if x == 0.0 { -1.0 } else { x });
                }
                Function::Pow if dtype.is_integer() => inputs[1] = mend(&inputs[1], f64::abs),
                _ => {}
            }
            let to = function.result(&dtype.into()).unwrap().known().unwrap();
            let operands = (0..inputs.len()).collect();
            let values = vec![Value::Map { function, operands }];
            wrong.extend(differences(&inputs, values, to, tolerance(function, dtype)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.concat());
}

#[test]
fn only_rare_functions_and_transcendental_ones_of_wide_types_are_left_to_the_cpu() {
    use Function::*;
    for &function in Function::ALL {
        for dtype in held(function.takes()) {
            let is_hard = matches!(function, Exp | Log | Sin | Cos | Tanh | Erf | Sigmoid | Pow)
                || matches!(
                    function,
                    Expm1 | Log1p | SechSquared | Erfc | Softplus | LogAddExp
                );
            let is_rare = match function {
                Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Asinh | Acosh | Atanh => true,
                Log2 | Log10 | Hypot | Lgamma | Polygamma => true,
                FloorDivide => !dtype.is_integer(),
                Sign => dtype.is_complex(),
                _ => false,
            };
            let is_wide = matches!(dtype, DType::F64 | DType::C32 | DType::C64);
            let is_left = is_rare || is_hard && is_wide && (function, dtype) != (Exp, DType::C32);
            assert_eq!(gpu().computes(function, dtype), !is_left, "{function:?}");
        }
    }
}

#[test]
fn casts_agree_with_the_cpu() {
    let (rng, mut wrong) = (&mut Rng::with_seed(2), Vec::new());
    for from in held(&DType::ALL) {
        for to in held(&DType::ALL) {
            if !from.is_complex() || to.is_complex() || to == DType::Bool {
                let cast = vec![Value::Cast { to, operand: 0 }];
                wrong.extend(differences(&[operand(rng, from)], cast, to, 0.0));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.concat());
}

#[test]
fn constant_powers_agree_with_the_cpu() {
    let (rng, mut wrong) = (&mut Rng::with_seed(3), Vec::new());
    for exponent in [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, -1.0, 0.5, -0.5, 1.5] {
        let exponent = Value::Scalar(Values::from_numbers(DType::F32, &[Number::Float(exponent)]));
        let (function, operands) = (Function::Pow, vec![0, 1]);
        let values = vec![exponent, Value::Map { function, operands }];
        let base = operand(rng, DType::F32);
        wrong.extend(differences(&[base], values, DType::F32, 3.0));
    }
    assert!(wrong.is_empty(), "{}", wrong.concat());
}

#[test]
fn a_driver_cannot_simplify_away_nan_or_rounding() {
    use Function::{Add, Div, Mul, Ne, Sub};
    let rng = &mut Rng::with_seed(4);
    let inputs = [0, 1].map(|_| operand(rng, DType::F32));
    let map = |function, operands: [usize; 2]| Value::Map {
        function,
        operands: operands.into(),
    };
    let cases = [
        (vec![map(Sub, [0, 0])], DType::F32),
        (vec![map(Div, [0, 0])], DType::F32),
        (vec![map(Ne, [0, 0])], DType::Bool),
        (vec![map(Add, [0, 1]), map(Sub, [2, 1])], DType::F32),
        (vec![map(Mul, [0, 1]), map(Add, [2, 0])], DType::F32),
    ];
    for (values, to) in cases {
        assert_eq!(differences(&inputs, values, to, 0.0).concat(), "");
    }
}

#[test]
fn the_first_value_at_fault_is_reported() {
    for dtype in held(&[DType::I32, DType::I64]) {
        let map = |function, operands: [usize; 2]| Value::Map {
            function,
            operands: operands.into(),
        };
        let values = [
            map(Function::Div, [0, 0]),
            map(Function::Pow, [0, 1]),
            map(Function::Rem, [3, 1]),
        ];
        let (outputs, limits) = ([Array::zeros(dtype, 3)], gpu().limits());
        for (b, value) in [([0., 1., -1.], 3), ([1., 1., 0.], 4)] {
            let inputs = [Array::of(dtype, [0., 2., 3.]), Array::of(dtype, b)];
            let region = elementwise(&inputs, values.to_vec());
            let fault = on_gpu(&Spec::Region(region.clone()), limits, &inputs, &outputs).err();
            let expected = eingraph_kernels::Fault { value };
            assert_eq!(fault, Some(Fault::Arithmetic(expected)));
            assert!(!check(
                &Spec::Region(region.clone()),
                limits,
                &inputs,
                &outputs,
                0.0
            ));
        }
    }
}
