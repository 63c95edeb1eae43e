//! `prod` and its gradient stay in range wherever the product in written order does.

use eingraph::{
    AnyArray, AnyTensor, Config, DType, Extent, Graph, Result, Session, c64, feeds, graph,
};
use fastrand::Rng;
use ndarray::{Array1, Array2, ArrayD, Axis, Ix2, arr1};

graph! {
    fn with_slopes<T: Float, N>(x: T[N]) -> (T[], T[N]) {
        let product = prod[i](x[i]);
        (product, grad(product, x))
    }
}

#[test]
fn zeros_and_factors_that_cancel() -> Result<()> {
    let (counting, tens) = (
        Array1::range(0.0_f32, 64.0, 1.0),
        arr1(&[10.0_f32, 0.1].repeat(40)),
    );
    for (how, config) in crate::configs() {
        let run = |x: &Array1<f32>| with_slopes::prepare(&config)?.run(x);
        assert_eq!(
            run(&counting)?,
            (
                0.0,
                counting.mapv(|x| if x == 0.0 { f32::INFINITY } else { 0.0 })
            ),
            "{how}"
        );
        assert_eq!(
            run(&arr1(&[0.0, 1e20, 0.0, 1e20]))?,
            (0.0, Array1::zeros(4)),
            "{how}"
        );
        let (product, slopes) = run(&tens)?;
        assert!(
            (slopes * &tens)
                .iter()
                .chain([&product])
                .all(|x| (x - 1.0).abs() < 1e-5),
            "{how}: {product}"
        );
    }
    Ok(())
}

#[test]
fn a_product_that_is_out_of_range_or_subnormal_rounds_once() -> Result<()> {
    let product = |x: &[f64]| with_slopes::run(x).map(|(product, _)| product);
    let (least, most) = (f64::from_bits(1), f64::MAX);
    assert_eq!(product(&[least, most, 3.0])?, least * most * 3.0);
    assert_eq!(product(&[least, 1.5, 1.0])?, 2.0 * least);
    assert_eq!(product(&[most, 0.5, 2.0])?, most);
    assert_eq!(product(&[-most; 101])?, f64::NEG_INFINITY);
    assert_eq!(product(&[-least; 101])?.to_bits(), (-0.0_f64).to_bits());
    assert!(product(&[0.0, 1.0, f64::INFINITY])?.is_nan());
    Ok(())
}

/// The exponents of factors whose running product wanders over `±range`, and ends within 20.
fn walk(rng: &mut Rng, len: usize, range: i32) -> Vec<i32> {
    let mut level = 0_i32;
    let step = |n| {
        let next = match len - n {
            1 => rng.i32(-20..=20).clamp(level - range, level + range),
            // Alternate factors are all large, or all small.
            _ if n % 2 == 0 => rng.i32(0..=range).min(level + range),
            _ => rng.i32(-range..=0).max(level - range),
        };
        next - std::mem::replace(&mut level, next)
    };
    (0..len).map(step).collect()
}

/// Each type, with a bound on the exponents that keeps a slope in its range too.
const TYPES: [(DType, i32); 4] = [
    (DType::F32, 100),
    (DType::F64, 1000),
    (DType::C32, 100),
    (DType::C64, 1000),
];

/// Rows of powers of two times ±1 or ±i, whose products are exact.
fn rows(rng: &mut Rng, [count, len]: [usize; 2], (dtype, range): (DType, i32)) -> Array2<c64> {
    let units = if matches!(dtype, DType::C32 | DType::C64) {
        4
    } else {
        2
    };
    let exponents = Vec::from_iter((0..count).flat_map(|_| walk(rng, len, range)));
    let factor = |exponent: i32| {
        [c64::ONE, -c64::ONE, c64::I, -c64::I][rng.usize(..units)] * 2_f64.powi(exponent)
    };
    Array2::from_shape_vec([count, len], exponents.into_iter().map(factor).collect()).unwrap()
}

/// In the same layout.
fn narrowed(x: ArrayD<c64>, dtype: DType) -> AnyArray {
    match dtype {
        DType::F32 => x.mapv(|z| z.re as f32).into(),
        DType::F64 => x.mapv(|z| z.re).into(),
        DType::C32 => x
            .mapv(|z| eingraph::c32::new(z.re as f32, z.im as f32))
            .into(),
        _ => x.into(),
    }
}

fn evaluate(
    x: &AnyArray,
    config: &Config,
    is_symbolic: bool,
    function: impl Fn(&AnyTensor) -> Result<AnyTensor>,
) -> Result<ArrayD<c64>> {
    let graph = Graph::new();
    let extent = |&extent: &usize| {
        if is_symbolic {
            Extent::dimension("N")
        } else {
            extent.into()
        }
    };
    let input = graph.input("x", x.dtype(), Vec::from_iter(x.shape().iter().map(extent)))?;
    let y = function(&input)?.cast(DType::C64)?;
    Session::with_config(&graph, config)
        .run(&y, feeds![input => x])?
        .into_array()
}

#[test]
fn along_any_axes_and_strides_on_any_threads() -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for ty @ (dtype, _) in TYPES {
        for [count, outer, inner] in [[50, 2, 3], [19, 37, 5], [3, 3, 300], [1, 700, 601]] {
            let x = rows(rng, [count, outer * inner], ty);
            let expected = x
                .map_axis(Axis(1), |row| row.iter().product::<c64>())
                .into_dyn();
            let x = x.into_shape_with_order(vec![count, outer, inner]).unwrap();
            let transposed = x.t().as_standard_layout().into_owned().reversed_axes();
            let mut configs = crate::configs();
            configs.push(("three threads", Config::default().threads(3)));
            for x in [x, transposed].map(|x| narrowed(x, dtype)) {
                for (how, config) in &configs {
                    let fused = |x: &AnyTensor| -x.conj()?.prod(&[1, 2])?.conj()?;
                    let found = evaluate(&x, config, false, fused)?;
                    assert_eq!(-found, expected, "{dtype} {:?}, {how}", x.shape());
                }
            }
        }
    }
    Ok(())
}

#[test]
fn slopes_are_the_products_of_the_others() -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    for ty @ (dtype, _) in TYPES {
        for (shape, is_symbolic) in [([3, 7], false), ([2, 1500], false), ([2, 9001], true)] {
            let mut x = rows(rng, shape, ty);
            let mut expected = x.clone();
            for mut row in expected.rows_mut() {
                let product: c64 = row.iter().product();
                row.mapv_inplace(|z| (product * (z / z.l1_norm()).conj() / z.l1_norm()).conj());
            }
            x[[0, 4]] = c64::ZERO;
            expected
                .row_mut(0)
                .indexed_iter_mut()
                .for_each(|(n, z)| *z *= f64::from(n == 4));
            let slopes = |x: &AnyTensor| x.prod(&[1])?.re()?.sum(&[0])?.grad(x);
            let found = evaluate(
                &narrowed(x.into_dyn(), dtype),
                &Config::default(),
                is_symbolic,
                slopes,
            )?;
            assert!(
                found.into_dimensionality::<Ix2>().unwrap() == expected,
                "{dtype} {shape:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_slope_of_a_logarithm_and_a_curvature() -> Result<()> {
    graph! {
        fn of_log<N>(x: f32[N]) -> f32[N] { grad(log(prod[i](x[i])), x) }
        fn curvature<N>(x: f32[N]) -> f32[N] { let slopes = grad(prod[i](x[i]), x); grad(slopes[0], x) }
    }
    let x = arr1(&[-30, 60, 60, 30].map(|exponent| 2_f32.powi(exponent)));
    assert_eq!(of_log::run(&x)?, 1.0 / &x);
    let x = arr1(&[16.0, 0.0625].repeat(100));
    let mut expected = x.mapv(|x: f32| 1.0 / (16.0 * x));
    expected[0] = 0.0;
    assert_eq!(curvature::run(&x)?, expected);
    Ok(())
}

#[test]
fn a_product_of_a_matrix_product_is_cut_only_along_the_axes_that_it_keeps() -> Result<()> {
    graph! {
        fn products<N, D, H>(x: f32[N, D], w: f32[D, H]) -> f32[N] { let y[n] = prod[h]((x @ w)[n, h]); y }
    }
    let (x, w) = (
        Array2::ones([300, 2]),
        Array2::from_shape_fn([2, 200], |(_, h)| [512.0, 1.0 / 2048.0][h % 2]),
    );
    assert_eq!(
        products::prepare(&Config::default().memory_limit(20_000))?.run(&x, &w)?,
        Array1::<f32>::ones(300)
    );
    Ok(())
}

#[test]
fn a_product_of_a_record_stays_in_range_between_its_leaves() -> Result<()> {
    graph! {
        struct Parts<M, N> { a: f32[M], b: f32[1, N] }
        fn whole<M, N>(a: f32[M], b: f32[1, N]) -> (f32[], f32[M]) {
            let product = prod(Parts { a, b });
            (product, grad(product, a))
        }
    }
    let counting = Array1::range(1.0, 64.0, 1.0).insert_axis(Axis(0));
    assert_eq!(whole::run(&[0.0], &counting)?.0, 0.0);
    let [tiny, small, large, huge] = [-100, 30, 60, 100].map(|exponent| 2_f32.powi(exponent));
    let found = whole::run(&[tiny, small], &[[huge, large]])?;
    assert_eq!(found, (small * large, arr1(&[f32::INFINITY, large])));
    assert_eq!(whole::run(&Array1::zeros(0), &[[2.0, 3.0]])?.0, 6.0);
    Ok(())
}
