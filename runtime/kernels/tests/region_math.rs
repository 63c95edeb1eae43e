//! The accuracy of the elementwise functions, and their special values.

mod region_support;

use eingraph_ir::{DType, Function, Number};
use eingraph_kernels::{Input, Level, RegionKernel, Stored};
use fastrand::Rng;
use num_complex::{Complex32, Complex64};
use region_support::{Array, Builder, apply, strides};

/// Each function, a reference within about 1 ULP in `f64`, and the documented bound in ULP.
const BOUNDS: &[(Function, Reference, f64)] = &[
    (Function::Sqrt, f64::sqrt, 0.5),
    (Function::Exp, f64::exp, 1.5),
    (Function::Log, f64::ln, 1.0),
    (Function::Sin, f64::sin, 2.5),
    (Function::Cos, f64::cos, 2.5),
    (Function::Tanh, f64::tanh, 3.0),
    (Function::Sigmoid, sigmoid, 3.0),
    (Function::Erf, erf, 2.0),
    (Function::Erfc, libm::erfc, 5.0),
    (Function::Expm1, f64::exp_m1, 2.5),
    (Function::Log1p, f64::ln_1p, 1.5),
    (Function::Softplus, softplus, 3.0),
    (Function::SechSquared, sech_squared, 6.0),
    (Function::Round, f64::round_ties_even, 0.0),
    (
        Function::Sign,
        |x| if x == 0.0 { 0.0 } else { x.signum() },
        0.0,
    ),
    (Function::Floor, f64::floor, 0.0),
    (Function::Abs, f64::abs, 0.0),
    (Function::Neg, |x| -x, 0.0),
];

type Reference = fn(f64) -> f64;

const SPECIAL: &[f64] = &[
    0.0,
    0.5,
    1.0,
    2.0,
    3.0,
    20.0,
    88.72,
    88.73,
    103.9,
    104.0,
    709.78,
    709.79,
    745.1,
    745.2,
    1e-20,
    1e20,
    1e-40,
    1.4e-45,
    3.4e38,
    1e-160,
    1e160,
    1e-310,
    5e-324,
    1_048_576.0,
    f64::MAX,
    f64::MIN_POSITIVE,
    f64::INFINITY,
    f64::NAN,
];

fn sigmoid(x: f64) -> f64 {
    x.min(0.0).exp() / (1.0 + (-x.abs()).exp())
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn sech_squared(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    match small * small {
        square @ 1e-20.. => 4.0 * square / square.mul_add(square + 2.0, 1.0),
        _ => 4.0 * small * small,
    }
}

/// The Maclaurin series, summed in pairs of `f64` because its terms cancel.
fn erf(x: f64) -> f64 {
    type Pair = (f64, f64);
    fn add((a, b): Pair, (c, d): Pair) -> Pair {
        let sum = a + c;
        let low = (a - (sum - (sum - a))) + (c - (sum - a)) + b + d;
        (sum + low, low - ((sum + low) - sum))
    }
    fn mul((a, b): Pair, (c, d): Pair) -> Pair {
        add((a * c, 0.0), (a.mul_add(c, -(a * c)) + a * d + b * c, 0.0))
    }
    let inverse = |n: f64| (1.0 / n, (1.0 / n).mul_add(-n, 1.0) / n);
    if x.abs() >= 5.93 || x.is_nan() {
        return x.signum();
    }
    let (square, mut term, mut sum) = (mul((-x, 0.0), (x, 0.0)), (1.0, 0.0), (1.0, 0.0));
    for n in (1..30 + (4.0 * x * x) as u32).map(f64::from) {
        term = mul(mul(term, square), inverse(n));
        sum = add(sum, mul(term, inverse(2.0 * n + 1.0)));
    }
    let (high, low) = mul(
        sum,
        (std::f64::consts::FRAC_2_SQRT_PI, 1.533545961316588e-17),
    );
    high.mul_add(x, low * x).copysign(x)
}

trait Float: Stored + Default + Into<f64> {
    const DIGITS: i32;
    const LEAST: f64;
    /// How far the reference itself may be out, in ULP of this type.
    const SLACK: f64;
    fn of(x: f64) -> Self;
}

impl Float for f32 {
    const DIGITS: i32 = 24;
    const LEAST: f64 = f32::from_bits(1) as f64;
    const SLACK: f64 = 0.0;
    fn of(x: f64) -> Self {
        x as f32
    }
}

impl Float for f64 {
    const DIGITS: i32 = 53;
    const LEAST: f64 = f64::from_bits(1);
    const SLACK: f64 = 1.0;
    fn of(x: f64) -> Self {
        x
    }
}

/// The error in ULP. NaN, infinities and the sign of an exact zero must match.
fn error<T: Float>(result: T, exact: f64) -> f64 {
    let (result, rounded): (f64, f64) = (result.into(), T::of(exact).into());
    if !rounded.is_finite() || !result.is_finite() || (exact == 0.0 && result == 0.0) {
        let same = result.to_bits() == rounded.to_bits() || (result.is_nan() && exact.is_nan());
        return if same { 0.0 } else { f64::INFINITY };
    }
    let binade = f64::from_bits(exact.to_bits() & f64::INFINITY.to_bits());
    (result - exact).abs() / (binade * 2_f64.powi(1 - T::DIGITS)).max(T::LEAST)
}

fn arguments<T: Float>(count: usize) -> Vec<T> {
    let mut rng = Rng::with_seed(1);
    let mut sizes = SPECIAL.to_vec();
    for _ in 0..count {
        sizes.extend([1.0, 6.0, 110.0, 750.0, 2e6].map(|scale| scale * rng.f64()));
        sizes.push(f64::from_bits(rng.u64(..)));
        sizes.push(f32::from_bits(rng.u32(..)).into());
        sizes.push(f64::from(rng.u32(..600_000)) * std::f64::consts::FRAC_PI_2);
    }
    sizes.iter().flat_map(|&x| [T::of(x), T::of(-x)]).collect()
}

fn check_bounds<T: Float>() {
    let xs = arguments::<T>(10_000);
    for &(function, reference, bound) in BOUNDS {
        let exact: Vec<f64> = xs.iter().map(|&x| reference(x.into())).collect();
        for level in Level::available() {
            let results: Vec<T> = apply(level, function, &[&xs]).unwrap();
            for ((&x, &result), &exact) in xs.iter().zip(&results).zip(&exact) {
                let (error, x): (f64, f64) = (error(result, exact), x.into());
                assert!(
                    error <= bound + T::SLACK,
                    "{function:?}({x:e}) on {level}: {error} ULP"
                );
            }
            // A short row takes another path, which must round in the same way.
            let short: Vec<T> = apply(level, function, &[&xs[..11]]).unwrap();
            let bits = |values: &[T]| {
                values
                    .iter()
                    .map(|&x| x.into().to_bits())
                    .collect::<Vec<_>>()
            };
            assert_eq!(bits(&short), bits(&results[..11]));
        }
    }
}

#[test]
fn functions_keep_their_bounds() {
    check_bounds::<f32>();
    check_bounds::<f64>();
}

fn check_constant_powers<T: Float>() {
    let xs = arguments::<T>(300);
    for exponent in (-10..=10).map(|halves| f64::from(halves) / 2.0) {
        let mut builder = Builder::new(&[xs.len()], &[]);
        let base = builder.load(T::DTYPE, strides(&[1]));
        let scalar = builder.scalar(T::DTYPE, Number::Float(exponent));
        let power = builder.map(Function::Pow, &[base, scalar]);
        builder.store(power, strides(&[1]), false);
        let results: Vec<T> = builder
            .run(Level::best(), &[Input::from_slice(&xs)], xs.len())
            .unwrap();
        for (&x, &result) in xs.iter().zip(&results) {
            let x: f64 = x.into();
            let error = error(result, x.powf(exponent));
            assert!(
                error <= 3.0 + T::SLACK,
                "{x:e} to the {exponent}: {error} ULP"
            );
        }
    }
}

#[test]
fn constant_powers_keep_their_special_values() {
    check_constant_powers::<f32>();
    check_constant_powers::<f64>();
}

fn check_binary<T: Float>() {
    type Binary = fn(f64, f64) -> f64;
    let table: &[(Function, Binary, f64)] = &[
        (Function::Add, |a, b| a + b, 0.5),
        (Function::Sub, |a, b| a - b, 0.5),
        (Function::Mul, |a, b| a * b, 0.5),
        (Function::Div, |a, b| a / b, 0.5),
        (Function::Rem, |a, b| a % b, 0.0),
        (Function::Pow, f64::powf, 1.0),
        (
            Function::Maximum,
            |a, b| if a > b || a.is_nan() { a } else { b },
            0.0,
        ),
        (
            Function::Minimum,
            |a, b| if a < b || a.is_nan() { a } else { b },
            0.0,
        ),
    ];
    type Comparison = fn(&f64, &f64) -> bool;
    let comparisons: [(Function, Comparison); 6] = [
        (Function::Eq, f64::eq),
        (Function::Ne, f64::ne),
        (Function::Lt, f64::lt),
        (Function::Le, f64::le),
        (Function::Gt, f64::gt),
        (Function::Ge, f64::ge),
    ];
    let xs = arguments::<T>(2);
    let pairs = xs.iter().flat_map(|&a| xs.iter().map(move |&b| (a, b)));
    let (left, right): (Vec<T>, Vec<T>) = pairs.clone().unzip();
    let pairs: Vec<(f64, f64)> = pairs.map(|(a, b)| (a.into(), b.into())).collect();
    for level in Level::available() {
        for &(function, reference, bound) in table {
            let results: Vec<T> = apply(level, function, &[&left, &right]).unwrap();
            for (&(a, b), &result) in pairs.iter().zip(&results) {
                assert!(
                    error(result, reference(a, b)) <= bound,
                    "{function:?}({a:e}, {b:e})"
                );
            }
        }
        for (function, reference) in comparisons {
            let expected = pairs
                .iter()
                .map(|(a, b)| reference(a, b))
                .collect::<Vec<_>>();
            assert!(
                apply(level, function, &[&left, &right]) == Ok(expected),
                "{function:?}"
            );
        }
    }
}

#[test]
fn binary_functions_follow_ieee() {
    check_binary::<f32>();
    check_binary::<f64>();
}

#[test]
fn complex_functions_agree_with_numpy() {
    let mut wrong = Vec::new();
    for line in include_str!("region_support/complex.txt").lines().skip(1) {
        let (name, numbers) = line.split_once(' ').unwrap();
        let function = *Function::ALL.iter().find(|f| f.name() == name).unwrap();
        let parts: Vec<f64> = numbers.split(' ').map(|x| x.parse().unwrap()).collect();
        let mut values: Vec<_> = parts
            .chunks(2)
            .map(|z| Complex64::new(z[0], z[1]))
            .collect();
        let expected = values.pop().unwrap();
        let operands: Vec<_> = values.chunks(1).collect();
        let result: Complex64 = apply(Level::best(), function, &operands).unwrap()[0];

        // The standard leaves signs open where an operand is not finite.
        let signs_count = values.iter().all(|z| z.is_finite()) && function.arity() == 1;
        let floor = if function == Function::Pow {
            1e-15 * expected.norm()
        } else {
            1e-323
        };
        let agrees = |a: f64, b: f64| {
            let (a, b) = if signs_count || !expected.is_nan() {
                (a, b)
            } else {
                (a.abs(), b.abs())
            };
            let close = a == b || (b.is_finite() && (a - b).abs() <= 1e-15 * b.abs() + floor);
            let same_sign = !signs_count || a.is_sign_negative() == b.is_sign_negative();
            (close && same_sign) || (a.is_nan() && b.is_nan())
        };
        if !(agrees(result.re, expected.re) && agrees(result.im, expected.im)) {
            wrong.push(format!("{line} but {result:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn complex_sizes_and_quotients_do_not_overflow() {
    let level = Level::best();
    let wide = [1e307, 1e-320].map(|x| Complex64::new(3.0 * x, -4.0 * x));
    assert_eq!(
        apply(level, Function::Abs, &[&wide]),
        Ok(wide.map(|z| z.norm()).to_vec())
    );
    let huge = [Complex64::new(f64::MAX, f64::MAX)];
    assert_eq!(
        apply(level, Function::Div, &[&huge, &huge]),
        Ok(vec![Complex64::ONE])
    );
    let narrow = [Complex32::new(3e37, 4e37)];
    assert_eq!(
        apply(level, Function::Abs, &[&narrow]),
        Ok(vec![narrow[0].norm()])
    );
    assert_eq!(
        apply(level, Function::Div, &[&narrow, &narrow]),
        Ok(vec![Complex32::ONE])
    );
}

#[test]
fn every_function_runs_on_every_type_that_it_takes() {
    for (&function, dtype) in Function::ALL
        .iter()
        .flat_map(|f| DType::ALL.map(|t| (f, t)))
    {
        let Some(result) = function.result(&dtype.into()).and_then(|elem| elem.known()) else {
            continue;
        };
        // Whole blocks on each level must agree with one element on the portable level.
        let run = |level, len| {
            let mut builder = Builder::new(&[len], &[]);
            let is_bounded = matches!(function, Function::Asin | Function::Acos | Function::Atanh);
            let input = Array::from_fn(dtype, len, || if is_bounded { 0.5 } else { 2.0 }.into());
            let mut operands = vec![builder.load(dtype, strides(&[1])); function.arity()];
            if function == Function::Select {
                operands[0] = builder.scalar(DType::Bool, Number::Bool(true));
            }
            let value = builder.map(function, &operands);
            builder.store(value, strides(&[1]), false);
            let mut output = Array::guarded(result, len);
            let kernel = RegionKernel::new(&builder.region, level);
            kernel
                .run(
                    &[input.input()],
                    &mut [output.output()],
                    &Default::default(),
                )
                .unwrap();
            output.get(len - 1)
        };
        let expected = run(Level::available()[0], 1);
        for level in Level::available() {
            assert!(
                (run(level, 37) - expected).norm() < 1e-5,
                "{function:?} of {dtype}"
            );
        }
    }
}
