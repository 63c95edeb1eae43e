//! Common patterns run with no large temporary, however they are spelt.

use eingraph::{Plan, graph};

use crate::support::{assert_all, plain, random, steps};

/// Room for the tiles of a loop, and for a value for each row.
const TILES: usize = 1 << 20;

fn is_one_pass(result: usize) -> impl Fn(&Plan) -> bool {
    move |plan| steps(plan) == 1 && plan.peak_bytes() == 4 * result
}

graph! {
    fn softmax_named<N, D>(x: f32[N, D]) -> f32[N, D] {
        let p[i, j] = softmax[j](x[i, j]);
        p
    }
    fn softmax_by_lets<N, D>(x: f32[N, D]) -> f32[N, D] {
        let m[i] = max[j](x[i, j]);
        let e[i, j] = exp(x[i, j] - m[i]);
        let z[i] = sum[j](e[i, j]);
        let p[i, j] = e[i, j] / z[i];
        p
    }
    fn softmax_repeated<N, D>(x: f32[N, D]) -> f32[N, D] {
        let p[i, j] = exp(x[i, j] - max[k](x[i, k])) / sum[l](exp(x[i, l] - max[k](x[i, k])));
        p
    }
    fn softmax_by_reciprocal<N, D>(x: f32[N, D]) -> f32[N, D] {
        let e[i, j] = exp(x[i, j] - max[k](x[i, k]));
        let r[i] = 1 / sum[j](e[i, j]);
        let p[i, j] = e[i, j] * r[i];
        p
    }
    fn softmax_by_logsumexp<N, D>(x: f32[N, D]) -> f32[N, D] {
        let p[i, j] = exp(x[i, j] - logsumexp[k](x[i, k]));
        p
    }
    fn softmax_by_log<N, D>(x: f32[N, D]) -> f32[N, D] {
        let p[i, j] = exp(log_softmax[j](x[i, j]));
        p
    }
    fn softmax_by_broadcasts<N, D>(x: f32[N, D]) -> f32[N, D] {
        let m[i] = max[j](x[i, j]);
        let e = exp(x - reshape(m, [N, 1]));
        e / reshape(einsum("ij->i", e), [N, 1])
    }
    fn softmax_transposed<N, D>(x: f32[N, D]) -> f32[N, D] {
        let t = transpose(x);
        let p[j, i] = softmax[j](t[j, i]);
        transpose(p)
    }
    fn softmax_of_columns<N, D>(x: f32[N, D]) -> f32[N, D] {
        let p[i, j] = softmax[i](x[i, j] / 0.7);
        p
    }
    fn softmax_of_groups<N>(x: f32[N, 96]) -> f32[N, 96] {
        let g[i, h: 4, d] = x[i, (h, d)];
        let p[i, (h, d)] = softmax[d](g[i, h, d]);
        p
    }
}

#[test]
fn softmax_is_one_pass() {
    let x = random(1, &[300, 96]);
    let plans = spellings!(
        softmax_named, softmax_by_lets, softmax_repeated, softmax_by_reciprocal,
        softmax_by_logsumexp, softmax_by_log, softmax_by_broadcasts, softmax_transposed,
        softmax_of_columns, softmax_of_groups => (&x)
    );
    assert_all(&plans, is_one_pass(x.len()));
}

graph! {
    fn norm_by_means<B, T, D>(x: f32[B, T, D], g: f32[D], b: f32[D]) -> f32[B, T, D] {
        let mu[n, t] = mean[d](x[n, t, d]);
        let spread[n, t] = mean[d](pow(x[n, t, d] - mu[n, t], 2));
        let y[n, t, d] = (x[n, t, d] - mu[n, t]) / sqrt(spread[n, t] + 1e-5) * g[d] + b[d];
        y
    }
    fn norm_by_products<B, T, D>(x: f32[B, T, D], g: f32[D], b: f32[D]) -> f32[B, T, D] {
        let c[n, t, d] = x[n, t, d] - sum[e](x[n, t, e]) / D;
        let spread[n, t] = c[n, t, d] * c[n, t, d] / D;
        let r = 1 / sqrt(spread + 1e-5);
        let y[n, t, d] = c[n, t, d] * r[n, t] * g[d];
        y + b
    }
    fn norm_by_moments<B, T, D>(x: f32[B, T, D], g: f32[D], b: f32[D]) -> f32[B, T, D] {
        let mu[...] = mean[d](x[..., d]);
        let square[...] = mean[d](x[..., d] * x[..., d]);
        let r = pow(square - mu * mu + 1e-5, -0.5);
        let y[..., d] = g[d] * r[...] * (x[..., d] - mu[...]) + b[d];
        y
    }
    fn norm_by_einsum<B, T, D>(x: f32[B, T, D], g: f32[D], b: f32[D]) -> f32[B, T, D] {
        let c = x - reshape(einsum("btd->bt", x) / D, [B, T, 1]);
        let r = 1 / sqrt(einsum("btd,btd->bt", c, c) / D + 1e-5);
        einsum("btd,bt,d->btd", c, r, g) + b
    }
    fn norm_of_rows<B, T, D>(x: f32[B, T, D], g: f32[D], b: f32[D]) -> f32[B, T, D] {
        let rows = reshape(x, [B * T, D]);
        let c[n, d] = rows[n, d] - mean[e](rows[n, e]);
        let y[n, d] = c[n, d] / sqrt(mean[e](c[n, e] * c[n, e]) + 1e-5);
        reshape(y * g + b, [B, T, D])
    }
    fn norm_of_rows_then_scaled<B, T, D>(x: f32[B, T, D], g: f32[D], b: f32[D]) -> f32[B, T, D] {
        let rows = reshape(x, [B * T, D]);
        let c[n, d] = rows[n, d] - mean[e](rows[n, e]);
        let y[n, d] = c[n, d] / sqrt(mean[e](c[n, e] * c[n, e]) + 1e-5);
        reshape(y, [B, T, D]) * g + b
    }
    fn norm_by_scale_and_shift<B, T, D>(x: f32[B, T, D], g: f32[D], b: f32[D]) -> f32[B, T, D] {
        let mu[n, t] = mean[d](x[n, t, d]);
        let spread[n, t] = mean[d](pow(x[n, t, d] - mu[n, t], 2));
        let scale[n, t, d] = g[d] / sqrt(spread[n, t] + 1e-5);
        let y[n, t, d] = x[n, t, d] * scale[n, t, d] + (b[d] - mu[n, t] * scale[n, t, d]);
        y
    }
    fn norm_by_rms<B, T, D>(x: f32[B, T, D], g: f32[D], b: f32[D]) -> f32[B, T, D] {
        let h = x + b;
        let y[n, t, d] = h[n, t, d] * g[d] / sqrt(mean[e](h[n, t, e] * h[n, t, e]) + 1e-5);
        y
    }
}

#[test]
fn layer_norm_is_one_pass() {
    let [x, g, b] = [random(1, &[4, 75, 96]), random(2, &[96]), random(3, &[96])];
    let plans = spellings!(
        norm_by_means, norm_by_products, norm_by_moments, norm_by_einsum, norm_of_rows,
        norm_of_rows_then_scaled, norm_by_scale_and_shift, norm_by_rms => (&x, &g, &b)
    );
    assert_all(&plans, is_one_pass(x.len()));
}

graph! {
    fn dense_whole<N, I, O>(x: f32[N, I], w: f32[I, O], b: f32[O]) -> f32[N, O] {
        relu(x @ w + b)
    }
    fn dense_indexed<N, I, O>(x: f32[N, I], w: f32[I, O], b: f32[O]) -> f32[N, O] {
        let y[n, o] = tanh(b[o] + sum[i](w[i, o] * x[n, i]));
        y
    }
    fn dense_gelu<N, I, O>(x: f32[N, I], w: f32[I, O], b: f32[O]) -> f32[N, O] {
        let h = einsum("ni,io->no", x, w) + b;
        0.5 * h * (1 + erf(h / sqrt(2)))
    }
    fn dense_transposed<N, I, O>(x: f32[N, I], w: f32[I, O], b: f32[O]) -> f32[N, O] {
        let h = transpose(transpose(w) @ transpose(x)) + b;
        h * sigmoid(h)
    }
    fn dense_by_broadcast<N, I, O>(x: f32[N, I], w: f32[I, O], b: f32[O]) -> f32[N, O] {
        let terms = reshape(x, [N, I, 1]) * w;
        let h[n, o] = sum[i](terms[n, i, o]) + b[o];
        if h > 0 { h } else { 0.01 * h }
    }
    fn dense_softmax<N, I, O>(x: f32[N, I], w: f32[I, O], b: f32[O]) -> f32[N, O] {
        let h = tensordot(x, w, axes = 1) + b;
        let p[n, o] = softmax[o](h[n, o]);
        p
    }
}

#[test]
fn a_bias_and_an_activation_are_the_epilogue_of_their_product() {
    let [x, w, b] = [
        random(1, &[1000, 4]),
        random(2, &[4, 400]),
        random(3, &[400]),
    ];
    let plans = spellings!(
        dense_whole, dense_indexed, dense_gelu, dense_transposed, dense_by_broadcast,
        dense_softmax => (&x, &w, &b)
    );
    assert_all(&plans, |plan| {
        let is_product = plan.flops() == 2.0 * 1000.0 * 4.0 * 400.0;
        is_product && steps(plan) == 1 && plan.peak_bytes() <= 4 * 1000 * 400 + TILES / 2
    });
}

#[test]
fn a_small_layer_works_in_its_result() {
    let [x, w, b] = [random(1, &[50, 20]), random(2, &[20, 30]), random(3, &[30])];
    let plans = spellings!(
        dense_whole, dense_indexed, dense_gelu, dense_by_broadcast, dense_softmax => (&x, &w, &b)
    );
    assert_all(&plans, |plan| {
        steps(plan) == 2 && plan.peak_bytes() == 4 * 50 * 30
    });
}

graph! {
    fn distance_by_power<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let d[i, j] = sum[k](pow(x[i, k] - y[j, k], 2));
        d
    }
    fn distance_by_product<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let d[i, j] = sqrt(sum[k]((x[i, k] - y[j, k]) * (x[i, k] - y[j, k])));
        d
    }
    fn distance_by_shorthand<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let gap[k, j, i] = x[i, k] - y[j, k];
        let d[i, j] = gap[k, j, i] * gap[k, j, i];
        d
    }
    fn distance_by_einsum<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let gap = reshape(x, [N, 1, D]) - y;
        einsum("ijk,ijk->ij", gap, gap)
    }
    fn manhattan<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        einsum("ijk->ij", abs(reshape(x, [N, 1, D]) - reshape(y, [1, M, D])))
    }
    fn gaussian<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let d[i, j] = exp(-mean[k](pow(x[i, k] - y[j, k], 2)));
        d
    }
    fn min_plus<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let r[i, j] = min[k](x[i, k] + y[j, k]);
        r
    }
    fn min_plus_by_broadcast<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let paths = reshape(x, [N, D, 1]) + transpose(y);
        let r[i, j] = min[k](paths[i, k, j]);
        r
    }
    fn log_plus<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let r[i, j] = logsumexp[k](x[i, k] + y[j, k]);
        r
    }

    fn weighted_distance<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let w[k] = abs(y[0, k]);
        let d[i, j] = sum[k](w[k] * pow(x[i, k] - y[j, k], 2));
        d
    }
    fn weighted_by_shorthand<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let gap[i, j, k] = x[i, k] - y[j, k];
        let d[i, j] = gap[i, j, k] * y[0, k] * gap[i, j, k];
        d
    }
    fn two_distances<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let gap[i, j, k] = abs(x[i, k] - y[j, k]);
        let d[i, j] = sum[k](gap[i, j, k]) + max[k](gap[i, j, k]);
        d
    }
    fn distance_by_flat_pairs<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N, M] {
        let gap = reshape(reshape(x, [N, 1, D]) - y, [N * M, D]);
        reshape(einsum("pk,pk->p", gap, gap), [N, M])
    }
    fn nearest<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N] {
        let d[i] = min[j](sum[k](pow(x[i, k] - y[j, k], 2)));
        d
    }
    fn chamfer<N, M, D>(x: f32[N, D], y: f32[M, D]) -> f32[N] {
        let d[i, j] = sum[k](pow(x[i, k] - y[j, k], 2));
        let c[i] = min[j](d[i, j]) + mean[j](min[l](d[l, j]));
        c
    }
}

#[test]
fn a_reduction_over_a_broadcast_is_one_pass() {
    let [x, y] = [random(1, &[70, 24]), random(2, &[50, 24])];
    let plans = spellings!(
        distance_by_power, distance_by_product, distance_by_shorthand, distance_by_einsum,
        manhattan, gaussian, min_plus, min_plus_by_broadcast, log_plus, two_distances => (&x, &y)
    );
    assert_all(&plans, is_one_pass(70 * 50));
}

#[test]
fn what_is_built_on_distances_holds_no_array_of_differences() {
    let [x, y] = [random(1, &[200, 64]), random(2, &[150, 64])];
    let plans = spellings!(
        weighted_distance, weighted_by_shorthand, distance_by_flat_pairs, nearest, chamfer
        => (&x, &y)
    );
    assert_all(&plans, |plan| plan.peak_bytes() <= 4 * 200 * 150 + TILES);
}

#[test]
fn a_nearest_neighbour_search_holds_no_array_of_distances() {
    let [x, y] = [random(1, &[4000, 3]), random(2, &[3000, 3])];
    let plan = plan!(nearest(&x, &y));
    assert!(plan.peak_bytes() <= 2 * TILES, "{plan}");
}

#[test]
fn an_elementwise_chain_with_broadcasts_is_one_pass() {
    graph! {
        fn chain<N, D>(x: f32[N, D], row: f32[D], column: f32[N, 1]) -> f32[D, N] {
            let h = sigmoid(x * row - column);
            transpose(clamp(h * h + (x > 0) as f32, 0.1, 1.2))
        }
    }
    let [x, row, column] = [
        random(1, &[300, 96]),
        random(2, &[96]),
        random(3, &[300, 1]),
    ];
    assert_all(
        &spellings!(chain => (&x, &row, &column)),
        is_one_pass(x.len()),
    );
}

#[test]
fn results_that_feed_each_other_are_stored_in_one_pass() {
    graph! {
        fn adam<N, D>(w: f32[N, D], g: f32[N, D]) -> (f32[N, D], f32[N, D], f32[N, D]) {
            let m = 0.9 * w + 0.1 * g;
            let v = 0.999 * abs(w) + 0.001 * g * g;
            (m, v, w - m / (sqrt(v) + 1))
        }
        /// The second reads the first at other points, and the third must wait for both.
        fn crossed<N>(w: f32[N, N], g: f32[N, N]) -> (f32[N, N], f32[N, N], f32[N, N]) {
            let m = w + g;
            let v = transpose(m) * m;
            (m, v, (v @ m) - v * m)
        }
    }
    let [w, g] = [random(1, &[200, 200]), random(2, &[200, 200])];
    let plan = plan!(adam(&w, &g));
    assert!(is_one_pass(3 * w.len())(&plan), "{plan}");
    let expected = adam::prepare(&plain()).unwrap().run(&w, &g).unwrap();
    assert_eq!(adam::run(&w, &g).unwrap(), expected);
    let expected = crossed::prepare(&plain()).unwrap().run(&w, &g).unwrap();
    assert_eq!(crossed::run(&w, &g).unwrap(), expected);
}

#[test]
fn no_tile_takes_single_elements_out_of_the_cache_lines_of_a_large_operand() {
    graph! {
        fn modes(x: f64[96, 96, 48, 12], e: f64[60, 96], f: f64[96, 16], g: f64[48, 5]) -> f64[5, 12, 60, 16] {
            einsum("abcd,ea,bf,cg->gdef", x, e, f, g)
        }
    }
    let zeros = |shape: &[usize]| ndarray::ArrayD::<f64>::zeros(shape);
    let (x, e, f, g) = (
        zeros(&[96, 96, 48, 12]),
        zeros(&[60, 96]),
        zeros(&[96, 16]),
        zeros(&[48, 5]),
    );
    let plan = plan!(modes(&x, &e, &f, &g)).to_string();
    assert!(plan.contains("48, 12] with"), "{plan}");
}
