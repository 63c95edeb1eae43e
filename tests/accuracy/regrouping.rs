//! Regrouping a product, or taking a factor out of a sum, keeps which results are finite and where
//! an operand's NaN goes. In the written order, NaN and infinity are also told apart as in NumPy.

use eingraph::{Config, Result, graph};
use fastrand::Rng;
use ndarray::{Array1, Array2};

const N: usize = 12;

graph! {
    fn chain<N>(a: f64[N, N], b: f64[N, N], v: f64[N]) -> f64[N] { a @ b @ v }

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
    let (free, plain) = (Config::default(), Config::default().optimize(false));
    let chains = [chain::prepare(&free)?, chain::prepare(&plain)?];
    let sums = [scaled::prepare(&free)?, scaled::prepare(&plain)?];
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
        assert_eq!(text(&chains[1].run(&a, &b, &v)?), text(&written));
        assert_eq!(text(&pinned::run(&a, &b, &v)?), text(&written));
        assert!(chains[0].plan(&a, &b, &v)?.flops() < chains[1].plan(&a, &b, &v)?.flops());
        check(chains[0].run(&a, &b, &v)?, &written);

        let written = each(|i| each(|k| each(|j| a[[i, j]] * b[[j, k]] * v[k]).sum()).sum());
        assert_eq!(text(&sums[1].run(&a, &b, &v)?), text(&written));
        check(sums[0].run(&a, &b, &v)?, &written);
        spoilt += usize::from(!written.sum().is_finite());

        check(
            factored::run(&a, &v)?,
            &each(|i| each(|k| a[[i, k]] * v[i]).sum()),
        );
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
