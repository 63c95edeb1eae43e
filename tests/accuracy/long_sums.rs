//! Scatters, gradients, slices and large products are as accurate as `sum`.
//!
//! Equal values are the hard case, and broadcast feeds give many of them in no memory.

use eingraph::{Config, DType, Graph, Result, Session, c32, feeds, graph};
use ndarray::{Array1, ArrayView, ArrayView1, Dimension, IntoDimension, ShapeBuilder};

const MANY: usize = 40_000_000;
const TENTH: f64 = 0.1_f32 as f64;

fn repeated<T, D: Dimension>(
    element: &T,
    shape: impl IntoDimension<Dim = D>,
) -> ArrayView<'_, T, D> {
    let shape = shape.into_dimension();
    let strides = D::zeros(shape.ndim());
    ArrayView::from_shape(shape.strides(strides), std::slice::from_ref(element)).unwrap()
}

/// With `--nocapture` it prints the largest error.
#[track_caller]
fn check<'a>(name: &str, found: impl IntoIterator<Item = &'a f32>, exact: f64) {
    let errors = found
        .into_iter()
        .map(|&found| (f64::from(found) / exact - 1.0).abs());
    let error = errors.max_by(f64::total_cmp).unwrap();
    println!("{name}: {error:.1e}");
    assert!(error <= 1e-5, "{name}: {error:.1e}");
}

graph! {
    fn counts<N>(ids: i64[N]) -> f32[2] { let mut t = zeros([2]); t[ids[n]] += 1; t }
    fn added<T: Number, M, N>(mut t: T[M], ids: i64[N], w: T[N]) -> T[M] { t[ids[n]] += w[n]; t }
    fn of_mean<M, N>(w: f32[M], ids: i64[N]) -> f32[M] { grad(mean[n](w[ids[n]]), w) }
    fn of_rows<M, D, N>(w: f32[M, D], ids: i64[N]) -> f32[M, D] { grad(mean[n, d](w[ids[n], d]), w) }
}

#[test]
fn a_scatter_counts_past_the_last_whole_float() -> Result<()> {
    assert_eq!(counts::run(repeated(&1, MANY))?.to_vec(), [0.0, 4e7]);
    Ok(())
}

#[test]
fn scatters_into_small_tables_and_large() -> Result<()> {
    let ids = Array1::from_elem(1_000_000, 1);
    for len in [2, 1_000_001] {
        let sums = added::run(repeated(&0.0_f32, len), &ids, repeated(&0.1, ids.len()))?;
        check(&format!("scatter into {len}"), [&sums[1]], 1e6 * TENTH);
        let sums = added::run(repeated(&0.0_f64, len), &ids, repeated(&0.1, ids.len()))?;
        assert!((sums[1] / 1e5 - 1.0).abs() < 2e-14, "{}", sums[1]);
        let sums = added::run(
            repeated(&c32::ZERO, len),
            &ids,
            repeated(&c32::new(0.1, -0.1), ids.len()),
        )?;
        check(
            &format!("complex scatter into {len}"),
            &[sums[1].re, -sums[1].im],
            1e6 * TENTH,
        );
    }
    Ok(())
}

#[test]
fn a_long_scatter_keeps_infinities_and_signs_of_zero() -> Result<()> {
    let ids = Array1::from_shape_fn(4000, |n| n as i64 % 4);
    let mut w = ids.mapv(|id| [-0.0, 1.0, 1.0, f32::MAX][id as usize]);
    (w[1], w[2], w[3998]) = (f32::INFINITY, f32::INFINITY, f32::NEG_INFINITY);
    for len in [5, 5000] {
        let sums = added::run(repeated(&-0.0, len), &ids, &w)?.to_vec();
        assert_eq!(format!("{:?}", &sums[..5]), "[-0.0, inf, NaN, inf, -0.0]");
    }
    Ok(())
}

#[test]
fn gradients_of_gathers() -> Result<()> {
    for count in [1_000_000, MANY] {
        check(
            "gradient of a gather",
            [&of_mean::run(&[1.0, 2.0], repeated(&1, count))?[1]],
            1.0,
        );
    }
    for rows in [2, 200_000] {
        let slopes = of_rows::run(repeated(&1.0, [rows, 10]), &Array1::from_elem(100_000, 1))?;
        check("gradient of a gather of rows", slopes.row(1), 0.1);
    }
    Ok(())
}

#[test]
fn gradients_of_windows_and_broadcasts() -> Result<()> {
    graph! {
        fn of_windows<N, I, K>(x: f32[N], w: f32[I, K]) -> f32[N] { grad(sum[i, k](w[i, k] * x[i + k]), x) }
        fn of_broadcast<N>(x: f32[], w: f32[N]) -> f32[] { grad(sum[n]((x + 1) * w[n] + x), x) }
    }
    let slopes = of_windows::run(repeated(&1.0, 9999), repeated(&0.1, [5000, 5000]))?;
    check("gradient of windows", [&slopes[4999]], 5000.0 * TENTH);
    check(
        "gradient of a broadcast",
        [&of_broadcast::run(1.0, repeated(&0.1, MANY))?],
        4e7 * (TENTH + 1.0),
    );
    Ok(())
}

#[test]
fn complex_sums_and_running_sums_of_doubles() -> Result<()> {
    graph! {
        fn total<N>(z: c32[N]) -> c32[] { sum[n](z[n]) }
        fn dot<N>(z: c32[N], ones: c32[N, 2]) -> c32[2] { z @ ones }
        fn last<N>(x: f64[N]) -> f64[] { let sums[n] = cumsum[n](x[n]); sums[N - 1] }
    }
    let z = Array1::from_elem(1 << 22, c32::new(0.1, 0.1));
    for (how, config) in crate::configs() {
        let total = total::prepare(&config)?.run(&z)?;
        check(
            &format!("complex sum, {how}"),
            &[total.re, total.im],
            z.len() as f64 * TENTH,
        );
        let dot = dot::prepare(&config)?.run(&z, repeated(&c32::ONE, [z.len(), 2]))?[0];
        check(
            &format!("complex product, {how}"),
            &[dot.re, dot.im],
            z.len() as f64 * TENTH,
        );
    }
    assert_eq!(last::run(repeated(&0.1, 1_000_000))?, 1e5);
    Ok(())
}

#[test]
fn slices_and_tiles_under_a_memory_limit() -> Result<()> {
    graph! {
        fn tiled<N, H>(x: f32[N, 2], w: f32[2, H]) -> f32[] { sum[n, h](abs(x @ w)[n, h]) }
        fn sliced<N, H>(x: f32[N, 2], w: f32[2, H], u: f32[N, H]) -> f32[] {
            einsum("nd,dh,nh->", x, w, u, order = [(0, 1), (0, 1)])
        }
    }
    let (rows, columns) = (20_011, 100);
    let (x, w, u) = (
        repeated(&0.05, [rows, 2]),
        repeated(&1.0, [2, columns]),
        repeated(&1.0, [rows, columns]),
    );
    let (config, exact) = (
        Config::default().memory_limit(1500),
        (rows * columns) as f64 * TENTH,
    );
    check("tiles", [&tiled::prepare(&config)?.run(x, w)?], exact);
    check("slices", [&sliced::prepare(&config)?.run(x, w, u)?], exact);
    Ok(())
}

#[test]
fn products_with_large_results() -> Result<()> {
    graph! {
        fn filtered<K, N>(v: f32[K], x: f32[N]) -> f32[N - K + 1] { let y[i] = v[k] * x[i + k]; y }
        fn product<M, K, N>(a: f32[M, K], b: f32[K, N]) -> f32[M, N] { a @ b }
    }
    let found = product::run(
        repeated(&0.1, [370, 140_003]),
        repeated(&1.0, [140_003, 370]),
    )?;
    check("a product with a large result", &found, 140_003.0 * TENTH);
    // Beside the first term, no block of the others counts by itself.
    let mut v = Array1::ones(50_001);
    v[0] = 2_f32.powi(31);
    let found = filtered::run(&v, &Array1::ones(140_000 + 50_000))?;
    check("a long filter", &found, 2_f64.powi(31) + 50_000.0);
    Ok(())
}

#[test]
fn gradients_over_the_steps_of_a_loop() -> Result<()> {
    graph! {
        fn slopes<T>(w: f32[2], table: f32[3], x: f32[T], ids: i64[T]) -> (f32[2], f32[3]) {
            let mut total = 0.0;
            for t in 0..T {
                total += sum[i](w[i] * x[t]) + (table[ids[t]] + table[2]) * x[t];
            }
            (grad(total, w), grad(total, table))
        }
    }
    let steps = 20_000;
    let run =
        |x: ArrayView1<'_, f32>| slopes::run(&[1.0, 2.0], &[1.0, 2.0, 3.0], x, repeated(&1, steps));
    let (whole, gathered) = run(repeated(&0.1, steps))?;
    check(
        "gradient over a loop",
        whole.iter().chain(gathered.iter().skip(1)),
        steps as f64 * TENTH,
    );
    let mut x = Array1::ones(steps);
    x[steps / 2] = f32::INFINITY;
    let (whole, gathered) = run(x.view())?;
    assert_eq!(
        [whole[0], gathered[0], gathered[1]],
        [f32::INFINITY, 0.0, f32::INFINITY]
    );
    Ok(())
}

#[test]
fn the_gradient_of_a_value_with_thousands_of_uses() -> Result<()> {
    let graph = Graph::new();
    let (x, scale) = (
        graph.input("x", DType::F32, ())?,
        graph.input("scale", DType::F32, ())?,
    );
    let total = (1..3000).try_fold(x.clone(), |total, _| total + &x)?;
    let slope = Session::new(&graph).run(
        &(total * &scale)?.grad(&x)?,
        feeds![x => 1.0_f32, scale => 0.1_f32],
    )?;
    check(
        "gradient of many uses",
        &slope.into_array::<f32>()?,
        3000.0 * TENTH,
    );
    Ok(())
}

#[test]
fn a_record_of_thousands_of_leaves_is_summed_pairwise() -> Result<()> {
    graph! {
        fn total(x: f32[]) -> f32[] {
            let leaves: [f32[]; 4000] = [x; 4000];
            sum(leaves)
        }
    }
    let error = f64::from(total::run(0.1)?) / (4000.0 * TENTH) - 1.0;
    assert!(error.abs() < 1e-6, "{error}");
    Ok(())
}
