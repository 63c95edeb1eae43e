//! Index notation: subscripts, windows, gathers and reducers.

use eingraph::ndarray::array;
use eingraph::{Result, graph};

use super::assert_close;

const LAST: usize = 1;

graph! {
    fn products<N>(a: f64[N, N]) -> (f64[N, N], f64[], f64[N], f64[N, N], f64[N, N], f64[]) {
        let square[i, j] = a[i, k] * a[k, j];
        let trace[] = a[i, i];
        let diagonal[i] = a[i, i];
        let shortest[i, j] = min[k](a[i, k] + a[k, j]);
        let masked[i, j] = if j <= i { a[i, j] } else { -inf };
        (square, trace, diagonal, shortest, masked, a[0, N - 1] + (a @ a)[{LAST}, 0])
    }

    fn axes<T>(x: i32[T, 4]) -> (i32[T, 2], i32[2, T, T], i32[T, 4]) {
        let front[t, c: 2] = x[t, c];
        let heads[h: 2, t, d] = x[t, (h, d)];
        let gram[..., i, j] = heads[..., i, d] * heads[..., j, d];
        let merged[t, (d, h)] = heads[h, t, d];
        (front, gram, merged)
    }

    fn windows<N, K>(x: i64[N], w: i64[K]) -> (i64[N], i64[N - 1], i64[(N - K) / 2 + 1], i64[]) {
        let reversed[i] = x[N - 1 - i];
        let slope[i: N - 1] = x[i + 1] - x[i];
        let strided[i] = w[k] * x[2 * i + k];
        let pooled[i] = max[k: 2](x[2 * i + k]);
        (reversed, slope, strided, sum[...](pooled[...]))
    }

    fn gathers<V, T>(table: f32[V], ids: i32[T], pos: i64[]) -> (f32[T], f32[T], f32[V]) {
        let picked[t] = table[ids[t]];
        let shifted[t: T] = table[pos[] + t];
        let rolled[v: V] = table[(v + 1) % V];
        (picked, shifted, rolled)
    }

    fn reducers<N>(x: f64[N]) -> (f64[6], i64[2], bool[2]) {
        (
            [sum[i](x[i]), prod[i](x[i]), mean[i](x[i]), max[i](x[i]), min[i](x[i]), logsumexp[i](log(x[i]))],
            [argmax[i](x[i]), argmin[i](x[i])],
            [any[i](x[i] > 4), all[i](x[i] > 4)],
        )
    }

    fn along<N>(x: f64[N]) -> (f64[N], f64[N], f64[N]) {
        let weights[i] = softmax[i](log(x[i]));
        let logs[i] = log_softmax[i](log(x[i]));
        let running[i] = cumsum[i](x[i] * i);
        (weights, exp(logs), running)
    }
}

#[test]
fn indices_bind_and_sum() -> Result<()> {
    let (square, trace, diagonal, shortest, masked, corners) =
        products::run(&[[1.0, 2.0], [3.0, 4.0]])?;
    assert_eq!(square, array![[7.0, 10.0], [15.0, 22.0]]);
    assert_eq!((trace, diagonal, corners), (5.0, array![1.0, 4.0], 17.0));
    assert_eq!(shortest, array![[2.0, 3.0], [4.0, 5.0]]);
    assert_eq!(masked, array![[1.0, f64::NEG_INFINITY], [3.0, 4.0]]);
    Ok(())
}

#[test]
fn axes_split_and_merge() -> Result<()> {
    let expected = (array![[1, 2]], array![[[5]], [[25]]], array![[1, 3, 2, 4]]);
    assert_eq!(axes::run(&[[1, 2, 3, 4]])?, expected);
    Ok(())
}

#[test]
fn subscripts_compute_positions() -> Result<()> {
    let expected = (array![8, 4, 2, 1], array![1, 2, 4], array![12, 48], 10);
    assert_eq!(windows::run(&[1, 2, 4, 8], &[10, 1])?, expected);
    let expected = (array![3.0, 1.0], array![2.0, 3.0], array![2.0, 3.0, 1.0]);
    assert_eq!(gathers::run(&[1.0, 2.0, 3.0], &[2, 0], 1)?, expected);
    Ok(())
}

#[test]
fn reducers_drop_or_keep_an_index() -> Result<()> {
    let x = [2.0, 5.0, 1.0, 2.0];
    let (numbers, positions, tests) = reducers::run(&x)?;
    assert_close(&numbers, &[10.0, 20.0, 2.5, 5.0, 1.0, 10.0_f64.ln()]);
    assert_eq!((positions, tests), (array![1, 2], array![true, false]));
    let (weights, again, running) = along::run(&x)?;
    assert_close(&weights, &[0.2, 0.5, 0.1, 0.2]);
    assert_close(&again, &[0.2, 0.5, 0.1, 0.2]);
    assert_eq!(running, array![0.0, 5.0, 7.0, 13.0]);
    Ok(())
}
