//! Tiles and fused reductions keep NaN and infinities. `tests/accuracy` has the other rewrites.

use eingraph::{Result, graph};
use ndarray::{Array1, Array2};

use crate::support::random;

#[test]
fn tiles_keep_them_in_their_rows() -> Result<()> {
    graph! {
        fn attend<S, D>(q: f32[S, D], k: f32[S, D], bias: f32[S]) -> f32[S, D] {
            let s[i, j] = sum[d](q[i, d] * k[j, d]) + bias[i];
            let p[i, j] = softmax[j](if j <= i { s[i, j] } else { -inf });
            p @ k
        }
    }
    let (mut q, k, mut bias) = (
        random(1, &[700, 8]),
        random(2, &[700, 8]),
        Array1::zeros(700),
    );
    (q[[5, 3]], bias[300], bias[699]) = (f32::NAN, f32::NEG_INFINITY, f32::INFINITY);
    let plan = checked!(attend(&q, &k, &bias));
    assert!(plan.to_string().contains("tiles"), "{plan}");
    let found: Array2<f32> = attend::run(&q, &k, &bias)?;
    let spoilt = (0..700).filter(|&row| !found.row(row).sum().is_finite());
    assert_eq!(Vec::from_iter(spoilt), [5, 699]);
    assert!(found.row(300).iter().all(|&x| x == 0.0));
    Ok(())
}

#[test]
fn min_plus_takes_infinity_for_no_edge() -> Result<()> {
    graph! {
        fn two_hops<N>(a: f32[N, N]) -> f32[N, N] {
            let r[i, j] = min[k](a[i, k] + a[k, j]);
            r
        }
    }
    let up_to = |hops: usize| {
        Array2::from_shape_fn((70, 70), |(i, j)| match i.abs_diff(j) {
            gap if gap <= hops => gap as f32,
            _ => f32::INFINITY,
        })
    };
    assert_eq!(two_hops::run(&up_to(1))?, up_to(2));
    Ok(())
}
