//! Scatters where positions repeat: chiefly those that multiply, divide or take remainders.

use eingraph::{AnyTensor, Config, DType, Dyn, Graph, Result, Session, c64, feeds, graph};
use ndarray::{Array1, Array2, arr1, array};

use crate::support::{at, between, complex, real, total};

graph! {
    fn multiplied<T: Number, M, N>(mut t: T[M], ids: i64[N], w: T[N]) -> T[M] { t[ids[n]] *= w[n]; t }
    fn divided<T: Number, M, N>(mut t: T[M], ids: i64[N], w: T[N]) -> T[M] { t[ids[n]] /= w[n]; t }
    fn reduced<T: Float, M, N>(mut t: T[M], ids: i64[N], w: T[N]) -> T[M] { t[ids[n]] %= w[n]; t }

    fn by_rows_and_windows<M, D, I, K>(mut t: f64[M, D], w: f64[I, K]) -> f64[M, D] {
        let ids[i: I] = i % 2;
        t[i + k, 1] *= w[i, k];
        t[ids[i], d] *= w[i, 0];
        t[0, i + k] /= w[i, k] + 2;
        t
    }

    fn slopes<N>(mut t: f32[1], w: f32[N]) -> f32[N] {
        let ids: i64[N] = zeros();
        t[ids[n]] *= w[n];
        grad(t[0], w)
    }
}

/// One of the functions above, of a tensor and of values, at these positions.
macro_rules! scattered {
    ($function:ident, $element:ty, $ids:expr) => {
        |x: &[AnyTensor]| {
            let [t, w] = [&x[0], &x[1]].map(AnyTensor::typed::<$element, (Dyn,)>);
            let ids = x[0]
                .graph()
                .constant(&arr1::<i64>(&$ids))?
                .typed::<i64, (Dyn,)>()?;
            Ok($function(&t?, &ids, &w?)?.into())
        }
    };
}

#[test]
fn products_and_quotients() {
    let (shapes, ids): ([&[usize]; 2], _) = ([&[3], &[4]], [0, 2, 0, 0]);
    real(&shapes)
        .order(3)
        .check(scattered!(multiplied, f64, ids));
    between(0.7..1.5, &shapes)
        .order(3)
        .check(scattered!(divided, f64, ids));
    complex(&shapes).check(scattered!(multiplied, c64, ids));
    complex(&shapes).check(scattered!(divided, c64, ids));
    real(&[&[2], &[0]]).check(scattered!(multiplied, f64, []));
    for case in [
        real(&[&[4, 5], &[3, 2]]),
        real(&[&[4, 5], &[3, 2]]).symbolic(),
    ] {
        case.check(|x| {
            let [t, w] = [&x[0], &x[1]].map(AnyTensor::typed::<f64, (Dyn, Dyn)>);
            Ok(by_rows_and_windows(&t?, &w?)?.into())
        });
    }
}

#[test]
fn zeros_among_the_factors() {
    let ids = [0, 1, 2, 0, 1, 2, 2, 3, 2];
    let w = array![0.0, 0.0, 0.0, 1.5, 0.0, 0.0, -0.5, 0.7, 0.0];
    at([array![0.5, -1.0, 2.0, 0.0], w]).check(scattered!(multiplied, f64, ids));
}

#[test]
fn higher_derivatives_at_every_pattern_of_zeros() -> Result<()> {
    // Position `p` has the zeros of its bits. Powers of two keep the quotients exact.
    let factors = [2.0, -0.5, 4.0, 1.0, -2.0, 0.25];
    let all = Array2::from_shape_fn((6, 64), |(n, p)| factors[n] * (p >> n & 1) as f64);
    let graph = Graph::new();
    let (t, w) = (
        graph.ones(DType::F64, [64])?,
        graph.input("w", DType::F64, [6 * 64])?,
    );
    let ids = graph.constant(&Array1::from_iter((0..6 * 64).map(|n: i64| n % 64)))?;
    let products = multiplied(
        &t.typed::<f64, (Dyn,)>()?,
        &ids.typed::<i64, (Dyn,)>()?,
        &w.typed::<f64, (Dyn,)>()?,
    )?;
    let (mut picked, mut by) = (AnyTensor::from(products), Vec::new());
    for next in [0, 5, 2, 1] {
        let slopes = total(&picked)?.grad(&w)?.reshape([6, 64])?;
        let found = Session::new(&graph).run(&slopes, feeds![w => all.as_slice().unwrap()])?;
        let expected = Array2::from_shape_fn((6, 64), |(n, p)| {
            let others = (0..6).filter(|other| *other != n && !by.contains(other));
            others.map(|other| all[[other, p]]).product::<f64>() * f64::from(!by.contains(&n))
        });
        assert_eq!(found.into_array::<f64>()?, expected.into_dyn(), "by {by:?}");
        by.push(next);
        picked = slopes.slice(0, next, 1, 1)?;
    }
    Ok(())
}

#[test]
fn a_zero_keeps_an_overflow_of_the_other_factors_out() -> Result<()> {
    assert_eq!(
        slopes::run(&[1.0], &[0.0, 1e20, 0.0, 1e20])?,
        Array1::<f32>::zeros(4)
    );
    assert_eq!(
        slopes::run(&[1.0], &[0.0, 1e20, 1e20])?,
        array![f32::INFINITY, 0.0, 0.0]
    );
    assert_eq!(
        slopes::run(&[2.0], &[3.0, 0.0, 5.0])?,
        array![0.0, 30.0, 0.0]
    );
    Ok(())
}

#[test]
fn remainders() {
    let (t, w) = (array![9.7, 1.0, -5.2], array![2.6, 1.5, 0.8, 5.0, 0.11]);
    at([t, w]).check(scattered!(reduced, f64, [0, 2, 0, 0, 0]));
}

graph! {
    fn of_products<T: Float, M, N>(t: T[M], ids: i64[N], w: T[N]) -> (T[M], T[N]) {
        let y: T[M] = multiplied(t, ids, w);
        let loss = sum[m](y[m]);
        (grad(loss, t), grad(loss, w))
    }
    fn of_quotients<T: Float, M, N>(t: T[M], ids: i64[N], w: T[N]) -> (T[M], T[N]) {
        let y: T[M] = divided(t, ids, w);
        let loss = sum[m](y[m]);
        (grad(loss, t), grad(loss, w))
    }
}

#[test]
fn a_share_is_right_where_the_whole_product_is_out_of_range() -> Result<()> {
    let (t, w) = (array![1e-20_f32, 1e-22], array![1e-30_f32, 1e-22]);
    assert_eq!(of_products::run(&t, &[0, 1], &w)?, (w, t));
    let (t, w) = (array![1e-200, -1e300], array![1e-300, 3e100]);
    assert_eq!(of_products::run(&t, &[0, 1], &w)?, (w, t));

    let (ones, inf) = ([1.0_f32; 2], f32::INFINITY);
    let w = array![1e-30, 1e-30, 1e30, 1e30];
    assert_eq!(of_products::run(&ones, &[0, 0, 1, 1], &w)?.1, w);
    assert_eq!(
        of_products::run(&ones, &[0, 1], &[inf, 2.0])?.1,
        array![1.0, 1.0]
    );
    assert_eq!(
        of_products::run(&ones, &[0; 3], &[3.0, -inf, 2.0])?.1,
        array![-inf, 6.0, -inf]
    );

    let power = |exponent| 2_f64.powi(exponent);
    let w = [-900, -900, 1000].map(power);
    let found = of_products::run(&[power(800)], &[0; 3], &w)?;
    assert_eq!(
        found,
        (
            array![power(-800)],
            array![power(900), power(900), power(-1000)]
        )
    );
    let found = of_quotients::run(&[power(300)], &[0; 3], &w)?;
    let slopes = array![-f64::INFINITY, -f64::INFINITY, -power(100)];
    assert_eq!(found, (array![power(800)], slopes));
    Ok(())
}

#[test]
fn thousands_of_factors_at_one_position_keep_their_shares() -> Result<()> {
    // Split by whole powers, their mantissas would have a product of 4 to the 2,000th.
    let w = arr1(&[1.6_f64, 1.6, 0.390625].repeat(2000));
    let (of_table, of_values) = of_products::run(&[1.0], &Array1::zeros(w.len()), &w)?;
    let products = of_values * w;
    assert!(
        (products.iter().chain(&of_table)).all(|x| (x - 1.0).abs() < 1e-11),
        "{products}"
    );
    Ok(())
}

/// Threads share such a scatter by the rows of the table. One id in two may be the same, as padding is.
#[test]
fn the_gradient_of_an_embedding_has_the_same_bits_on_any_threads() -> Result<()> {
    graph! {
        fn slopes<V, D, N>(w: f32[V, D], ids: i64[N], g: f32[N, D]) -> f32[V, D] {
            grad(sum[n, d](w[ids[n], d] * g[n, d]), w)
        }
    }
    let w = Array2::zeros([300, 200]);
    let g = Array2::from_shape_fn([600, 200], |(n, d)| 1.0 / (1 + n + d) as f32);
    for period in [1, 2] {
        let ids =
            Array1::from_shape_fn(600, |n| (n * n * usize::from(n % period == 0) % 293) as i64);
        let on = |threads| slopes::prepare(&Config::default().threads(threads))?.run(&w, &ids, &g);
        let alone = on(1)?;
        let mut errors = alone.clone();
        for (&id, row) in ids.iter().zip(g.rows()) {
            errors.row_mut(id as usize).scaled_add(-1.0, &row);
        }
        assert!(errors.iter().all(|error| error.abs() < 1e-4));
        assert!(on(2)? == alone && on(3)? == alone);
    }
    Ok(())
}
