//! The planner's order for one product keeps which results are finite and where an operand's NaN
//! goes. What the program groups, or writes inside a sum, is computed as it is written.

use eingraph::{Result, graph};
use fastrand::Rng;
use ndarray::{Array1, Array2};

const N: usize = 12;

graph! {
    fn chain<N>(a: f64[N, N], b: f64[N, N], v: f64[N]) -> f64[N] { a @ b @ v }

    fn grouped<N>(a: f64[N, N], b: f64[N, N], v: f64[N]) -> f64[N] { (a @ b) @ v }

    fn pinned<N>(a: f64[N, N], b: f64[N, N], v: f64[N]) -> f64[N] {
        einsum("ij,jk,k->i", a, b, v, order = [(0, 1), (0, 1)])
    }

    fn scaled<N>(a: f64[N, N], b: f64[N, N], v: f64[N]) -> f64[N] {
        let terms[i, j, k] = a[i, j] * b[j, k] * v[k];
        let y[i] = sum[j, k](terms[i, j, k]);
        y
    }

    fn factored<N, K>(a: f64[N, K], v: f64[N]) -> f64[N] {
        let y[i] = sum[k](a[i, k] * v[i]);
        y
    }
}

/// Small integers, zero among them, with one of `specials` in a few arrays.
fn elements(rng: &mut Rng, count: usize, specials: &[f64]) -> Vec<f64> {
    let mut all = Vec::from_iter((0..count).map(|_| f64::from(rng.i8(-1..6))));
    if rng.u8(..3) == 0 {
        all[rng.usize(..count)] = specials[rng.usize(..specials.len())];
    }
    all
}

fn each(term: impl Fn(usize) -> f64) -> Array1<f64> {
    Array1::from_shape_fn(N, term)
}

fn text(x: &Array1<f64>) -> String {
    format!("{:?}", x.mapv(|x| x + 0.0).to_vec())
}

/// Calls `check` with each result, and with what the written order gives.
fn compare(specials: &[f64], check: impl Fn(Array1<f64>, &Array1<f64>)) -> Result<()> {
    let (mut rng, mut spoilt) = (Rng::with_seed(1), 0);
    for _ in 0..200 {
        let mut matrix =
            || Array2::from_shape_vec((N, N), elements(&mut rng, N * N, specials)).unwrap();
        let (a, b, v) = (
            matrix(),
            matrix(),
            Array1::from(elements(&mut rng, N, specials)),
        );
        let written = each(|i| each(|k| each(|j| a[[i, j]] * b[[j, k]]).sum() * v[k]).sum());
        assert_eq!(text(&grouped::run(&a, &b, &v)?), text(&written));
        assert_eq!(text(&pinned::run(&a, &b, &v)?), text(&written));
        check(chain::run(&a, &b, &v)?, &written);

        let written = each(|i| each(|k| each(|j| a[[i, j]] * b[[j, k]] * v[k]).sum()).sum());
        assert_eq!(text(&scaled::run(&a, &b, &v)?), text(&written));
        spoilt += usize::from(!written.sum().is_finite());

        let written = each(|i| each(|k| a[[i, k]] * v[i]).sum());
        assert_eq!(text(&factored::run(&a, &v)?), text(&written));
    }
    assert!((50..190).contains(&spoilt), "{spoilt}");
    Ok(())
}

#[test]
fn nan_reaches_the_same_results() -> Result<()> {
    compare(&[f64::NAN], |found, written| {
        assert_eq!(text(&found), text(written))
    })
}

#[test]
fn infinities_leave_the_same_results_finite() -> Result<()> {
    let finite = |x: &Array1<f64>| x.mapv(|x| x.is_finite().then_some(x));
    compare(&[f64::INFINITY, f64::NEG_INFINITY], |found, written| {
        assert_eq!(finite(&found), finite(written));
    })
}

#[test]
fn a_let_or_parentheses_keep_a_partial_product_in_range() -> Result<()> {
    graph! {
        fn spellings<N>(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[3, N] {
            let ab = a @ b;
            let indexed[i] = (a[i, j] * b[j, k]) * v[k];
            [ab @ v, (b @ a) @ v, indexed]
        }
    }
    let (big, small) = (Array2::eye(64) * 1e30, Array2::eye(64) * 1e-30);
    let found = spellings::run(&big, &small, &[1e-20; 64])?;
    assert_eq!(found, Array2::from_elem((3, 64), 1e30_f32 * 1e-30 * 1e-20));
    Ok(())
}

#[test]
fn a_factor_inside_a_sum_applies_to_each_term() -> Result<()> {
    graph! {
        fn spellings<K>(a: f32[K], ones: f32[2, K], c: f32[]) -> f32[6] {
            let by_rows[i] = sum[k](ones[i, k] * a[k] / c);
            let by_reciprocal[i] = sum[k](1 / c * ones[i, k] * a[k]);
            let by_factor[i] = sum[k](ones[i, k] * a[k] * (1 / c));
            let grouped = sum[k]((ones[0, k] * a[k]) * (1 / c));
            let averaged = mean[k](ones[0, k] * a[k] / c) * K;
            let averaged = if K == 0 { 0 } else { averaged };
            [sum[k](a[k] / c), by_rows[0], by_reciprocal[0], by_factor[0], grouped, averaged]
        }
    }
    let found = spellings::run(&[3e38; 2], &[[1.0; 2]; 2], 4.0)?;
    assert_eq!(found, Array1::from_elem(6, 1.5e38));
    let found = spellings::run(&Array1::zeros(0), &Array2::zeros((2, 0)), 0.0)?;
    assert_eq!(found, Array1::from_elem(6, 0.0));
    Ok(())
}
