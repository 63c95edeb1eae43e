//! A value over all pairs is never stored, whichever reducers and gradients read it.

use eingraph::{Config, DType, Graph, Plan, Session, feeds, graph};
use ndarray::{Array1, ArrayD};

use crate::support::{assert_all, plain, random};

graph! {
    use eingraph::nn;

    fn nearest<N, K, D>(a: f32[N, D], b: f32[K, D]) -> f32[2, N] {
        let d[n, k] = sum[j](pow(a[n, j] - b[k, j], 2));
        let (index, distance) = (argmin_of(d), min_of(d));
        [index as f32, distance]
    }
    fn argmin_of<N, K>(d: f32[N, K]) -> i64[N] { let y[n] = argmin[k](d[n, k]); y }
    fn min_of<N, K>(d: f32[N, K]) -> f32[N] { let y[n] = min[k](d[n, k]); y }

    fn chamfer<N, K, D>(a: f32[N, D], b: f32[K, D]) -> f32[2] {
        let d[n, k] = sum[j](pow(a[n, j] - b[k, j], 2));
        [mean[n](min[k](d[n, k])), mean[k](min[n](d[n, k]))]
    }
    fn gaussian<N, K, D>(a: f32[N, D], b: f32[K, D]) -> f32[N + K, D] {
        let (da, db) = grad(sum[n, k](exp(-sum[j](pow(a[n, j] - b[k, j], 2)))), (a, b));
        concat([da, db], 0)
    }
    fn forces<N, K, D>(a: f32[N, D], b: f32[K, D]) -> f32[N, D] {
        let r[n, k] = sum[j](pow(a[n, j] - a[k, j], 2)) + 1;
        grad(sum[n, k](if n != k { pow(r[n, k], -6) - pow(r[n, k], -3) } else { 0 }), a)
    }
    fn contrastive<N, K, D>(a: f32[N, D], b: f32[K, D]) -> f32[N, D] {
        let s[n, k] = a[n, j] * b[k, j];
        grad(sum[n](logsumexp[k](s[n, k])) + sum[k](logsumexp[n](s[n, k])), a)
    }
    fn after_a_total<N, K, D>(a: f32[N, D], b: f32[K, D]) -> f32[K, D] {
        let s[n, k] = a[n, j] * b[k, j];
        grad(N * log(sum[n, k](exp(s[n, k]))), b)
    }
    fn classes<N, K, D>(a: f32[N, D], b: f32[K, D]) -> f32[K, D] {
        let (s, labels) = (a @ transpose(b), arange(N) % K);
        grad(N * nn::cross_entropy(s, labels), b)
    }
    fn picked<N, K, D>(a: f32[N, D], b: f32[K, D]) -> f32[K, D] {
        let (s, labels) = (a @ transpose(b), arange(N) % K);
        let logs[n, k] = log_softmax[k](s[n, k]);
        grad(sum[n](logs[n, labels[n]]), b)
    }
    fn bins<N, K, D>(a: f32[N, D], b: f32[K, D]) -> f32[K, D] {
        let ids[n] = (abs(a[n, 0]) * K) as i64;
        let y[k: K, j] = sum[n](((ids[n] == k) as f32) * a[n, j]);
        y
    }

    fn attention<H, S, D>(q: f32[H, S, D], k: f32[H, S, D], v: f32[H, S, D]) -> f32[3, H, S, D] {
        let s[h, i, j] = q[h, i, d] * k[h, j, d] / sqrt(D);
        let p[h, i, j] = softmax[j](if j <= i { s[h, i, j] } else { -inf });
        let (dq, dk, dv) = grad(sum[...](square((p @ v)[...])), (q, k, v));
        [dq, dk, dv]
    }
    fn of_nn<H, S, D>(q: f32[H, S, D], k: f32[H, S, D], v: f32[H, S, D]) -> f32[3, H, S, D] {
        let y = nn::attention(q, k, v, causal = true);
        let (dq, dk, dv) = grad(sqrt(sum[...](square(y[...]))) * S, (q, k, v));
        [dq, dk, dv]
    }
}

/// Applies a macro of the tests to each function of two sets of points.
macro_rules! on_points {
    ($apply:ident $arguments:tt, $config:expr) => {
        on_points!($apply $arguments, $config; nearest chamfer gaussian forces contrastive after_a_total classes picked bins)
    };
    ($apply:ident $arguments:tt, $config:expr; $($function:ident)*) => {
        [$((stringify!($function), $apply!($function $arguments, $config))),*]
    };
}

fn is_small(plan: &Plan) -> bool {
    plan.peak_bytes() < 64 << 20
}

#[test]
fn memory_follows_the_points_and_not_the_pairs() {
    let (a, b) = (
        ArrayD::zeros(&[20_000, 8][..]),
        ArrayD::zeros(&[10_000, 8][..]),
    );
    let plans = on_points!(plan(&a, &b), Config::default());
    assert_all(&plans, is_small);
}

#[test]
fn the_gradient_of_attention_is_linear_in_memory() {
    let x = ArrayD::zeros(&[2, 8192, 64][..]);
    let plans = [
        ("by hand", plan!(attention(&x, &x, &x))),
        ("nn", plan!(of_nn(&x, &x, &x))),
    ];
    assert_all(&plans, is_small);
    // Six products if all is stored, and the scores once more after the loss.
    let product = 2.0 * 2.0 * 8192.0 * 8192.0 * 64.0;
    assert_all(&plans, |plan| plan.flops() <= 7.0 * product);
}

#[test]
fn sweeps_give_the_values_of_the_plain_plan() {
    let (a, b) = (random(1, &[2301, 3]), random(2, &[1903, 3]));
    // At this size `chamfer` is quicker with its distances stored than with two sweeps.
    let plans = spellings!(nearest, gaussian, forces, contrastive, after_a_total, classes, picked, bins => (&a, &b));
    assert_all(&plans, |plan| plan.peak_bytes() < 2301 * 1903 * 4);
    let [q, k, v] = [3, 4, 5].map(|seed| random(seed, &[2, 1501, 8]));
    let plans = spellings!(attention, of_nn => (&q, &k, &v));
    assert_all(&plans, |plan| plan.peak_bytes() < 2 * 1501 * 1501 * 4);
}

#[test]
fn a_limit_makes_tiles_as_small_as_it_must() {
    let (a, b) = (random(1, &[701, 3]), random(2, &[333, 3]));
    let limited = || Config::default().memory_limit(100_000);
    assert_all(&on_points!(checked(&a, &b), limited()), |plan| {
        plan.peak_bytes() <= 100_000
    });
    let [q, k, v] = [3, 4, 5].map(|seed| random(seed, &[2, 301, 4]));
    checked!(attention(&q, &k, &v), limited());
    checked!(of_nn(&q, &k, &v), limited());
}

#[test]
fn sweeps_have_the_same_bits_on_any_number_of_threads() {
    let (a, b) = (random(1, &[2301, 3]), random(2, &[1903, 3]));
    let on = |threads| gaussian::prepare(&Config::default().threads(threads)).unwrap();
    assert_eq!(on(1).run(&a, &b).unwrap(), on(3).run(&a, &b).unwrap());
}

#[test]
fn the_peak_does_not_depend_on_the_order_of_building() {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, [100_000]).unwrap();
    let scaled = (1..=100).map(|n| (&x * f64::from(n)).unwrap());
    let sums = Vec::from_iter(scaled.map(|x| x.cumsum(0).unwrap()));
    let most = Vec::from_iter(sums.iter().map(|sum| sum.max(&[0]).unwrap()));
    let data = Array1::<f64>::ones(100_000);
    let [ours, plain] =
        [Config::default(), plain()].map(|config| Session::with_config(&graph, &config));
    let plan = ours.plan(&most, feeds![x => &data]).unwrap();
    assert!(plan.peak_bytes() < 16 << 20, "{plan}");
    assert_eq!(
        ours.run(&most, feeds![x => &data]).unwrap(),
        plain.run(&most, feeds![x => &data]).unwrap()
    );
}

#[test]
fn a_long_sum_over_pairs_is_cut_along_its_length() {
    let (a, b) = (
        ArrayD::zeros(&[1_000_000, 16][..]),
        ArrayD::zeros(&[1000, 16][..]),
    );
    assert_all(&[("bins", plan!(bins(&a, &b)))], is_small);
}
