//! Functions with `...` in their types, against the same bodies at a stated rank.

use eingraph::{Config, Const, DType, Dyn, Graph, Session, Tensor, feeds, graph};
use ndarray::{Array2, Array3, ArrayD, IxDyn, array};

use crate::{assert_fails, sample};

/// Defines a function of any rank, and compares it with its body at each of four ranks.
macro_rules! check {
    ($test:ident: |$x:ident| -> [$($before:tt)*] [$($after:tt)*] $body:tt) => {
        #[test]
        fn $test() {
            graph! {
                fn any<C, D>($x: f32[C, ..., D]) -> f32[$($before)* ..., $($after)*] $body
                fn none<C, D>($x: f32[C, D]) -> f32[$($before)* $($after)*] $body
                fn one<C, D, A>($x: f32[C, A, D]) -> f32[$($before)* A, $($after)*] $body
                fn two<C, D, A, B>($x: f32[C, A, B, D]) -> f32[$($before)* A, B, $($after)*] $body
                fn units<C, D>($x: f32[C, 1, 2, 1, D]) -> f32[$($before)* 1, 2, 1, $($after)*] $body
                fn called<C, D>($x: f32[C, 1, 2, 1, D]) -> f32[$($before)* 1, 2, 1, $($after)*] { any($x) }
            }
            let x = sample((3, 4), 1);
            assert_eq!(any::run(&x).unwrap(), none::run(&x).unwrap());
            let x = sample((3, 3, 4), 2);
            assert_eq!(any::run(&x).unwrap(), one::run(&x).unwrap());
            let x = sample((4, 2, 3, 4), 3);
            assert_eq!(any::run(&x).unwrap(), two::run(&x).unwrap());
            let x = sample((2, 1, 2, 1, 2), 4);
            assert_eq!(called::run(&x).unwrap(), units::run(&x).unwrap());
        }
    };
}

check!(operators_broadcast: |x| -> [C,] [D] { x * arange(D) + 1 });
check!(an_index_before_the_rest_lines_up: |x| -> [C,] [D] {
    let most[c, d] = max[...](x[c, ..., d]);
    let y[c, ..., d] = x[c, ..., d] * c + most[c, d] - d;
    y
});
check!(axes_move_past_the_rest: |x| -> [D,] [C] { let y[d, ..., c] = x[c, ..., d]; y });
check!(products_keep_and_sum_the_rest: |x| -> [] [C, C] {
    let gram[c, e] = x[c, ..., d] * x[e, ..., d];
    let y[..., c, e] = gram[c, e] * x[c, ..., d] * x[e, ..., d];
    y + einsum("c...d,e...d->...ce", x, x)
});
check!(reducers_take_the_rest: |x| -> [C,] [] {
    let centre[c] = mean[..., d](x[c, ..., d]);
    let y[c, ...] = softmax[...](x[c, ..., 0]) + centre[c] + logsumexp[d](x[c, ..., d]);
    y
});
check!(scans_windows_and_splits_follow: |x| -> [C,] [D - 1] {
    let sums[c, ..., d] = cumsum[d](x[c, ..., d]) + cumsum[c](x[c, ..., d]);
    let halves[c, ..., h: 2, k] = sums[c, ..., (h, k)];
    let y[c, ..., i: D - 1] = sums[c, ..., i + 1] - halves[c, ..., 1, 0] + if i > 0 { x[c, ..., i - 1] } else { 0 };
    y
});
check!(gathers_and_scatters_follow: |x| -> [C,] [D] {
    let best[c, ...] = argmax[d](x[c, ..., d]);
    let first[c: C] = (c + 1) % C;
    let mut y = x;
    y[c, ..., best[c, ...]] += x[first[c], ..., best[c, ...]];
    y[0, ..., d] = d;
    y
});
check!(padding_and_joining_count_from_either_end: |x| -> [2 * C + 1,] [2 * D + 2] {
    let wide = concat([x, -x], -1);
    pad(concat([wide, wide], 0), [[1, 0], ..., [0, 2]], 7)
});
check!(loops_branches_and_derivatives_carry_it: |x| -> [C,] [D] {
    let mut y = x;
    for _ in 0..2 { if sum[...](y[...]) > 0 { y = y * x; } else { y -= x; } }
    grad(sum[...](y[...] * x[...]), x) + jvp(y, x, ones())
});

graph! {
    fn dense<I, O>(x: f32[..., I], w: f32[I, O]) -> f32[..., O] { x @ w }
    fn totals<T: Number, D>(x: T[..., D]) -> T[...] { let y[...] = sum[d](x[..., d]); y }
    fn distance(a: f32[...], b: f32[...]) -> f32[] { sum[...](abs(a[...] - b[...])) }
    fn numbered<D>(x: f32[..., D]) -> f32[..., D] {
        let rows[n, d] = reshape(x, [-1, D])[n, d] + n;
        reshape(rows, [..., D])
    }
    fn noise(x: f32[...]) -> f32[...] { x + uniform(3, [...]) }
    fn stated_noise() -> f32[2, 3] { uniform(3) }
    fn nested<S, D>(x: f32[..., S, D], w: f32[D, 1]) -> f32[..., S] { totals(dense(x, w)) }
}

#[test]
fn rust_gets_results_of_the_right_rank() {
    let (x, w) = (sample((2, 3, 4), 1), sample((4, 5), 2));
    let y: Array3<f32> = dense::run(&x, &w).unwrap();
    assert_eq!(
        y.index_axis(ndarray::Axis(0), 1),
        x.index_axis(ndarray::Axis(0), 1).dot(&w)
    );
    let dynamic: ArrayD<f32> = dense::run(&x.view().into_dyn(), &w).unwrap();
    assert_eq!(dynamic, y.view().into_dyn());
    let mut into = Array3::zeros((2, 3, 5));
    dense::run_into(&x, &w, &mut into).unwrap();
    assert_eq!(into, y);
    assert_eq!(
        dense::prepare(&Config::default(), 2)
            .unwrap()
            .run(&x, &w)
            .unwrap(),
        y
    );
    assert_eq!(totals::run(&[1, 2, 3]).unwrap(), 6);
    assert_eq!(distance::run(2.0, 5.0).unwrap(), 3.0);
    let many = ArrayD::<f64>::ones(IxDyn(&[2; 9]));
    assert_eq!(totals::run(&many).unwrap().shape(), [2; 8]);
}

#[test]
fn the_rest_may_be_merged_drawn_and_passed_on() {
    let numbers = numbered::run(&Array3::zeros((2, 2, 1))).unwrap();
    assert_eq!(numbers, array![[[0.0], [1.0]], [[2.0], [3.0]]]);
    assert_eq!(
        noise::run(&Array2::zeros((2, 3))).unwrap(),
        stated_noise::run().unwrap()
    );
    let x = array![[[1.0, 2.0], [3.0, 4.0]]];
    assert_eq!(
        nested::run(&x, &[[1.0], [10.0]]).unwrap(),
        array![[21.0, 43.0]]
    );
}

#[test]
fn handles_of_any_rank_are_taken() {
    let graph = Graph::new();
    let x: Tensor<f32, (Const<2>, Dyn, Const<1>)> = graph
        .input("x", DType::F32, [2, 1, 1])
        .unwrap()
        .typed()
        .unwrap();
    let y: Tensor<f32, (Dyn, Dyn)> = totals(&x).unwrap();
    let fed = array![[[1.0],], [[2.0]]];
    assert_eq!(
        Session::new(&graph).run(&y, feeds![x => &fed]).unwrap(),
        array![[1.0], [2.0]]
    );
    assert_fails(distance(&x, &y), "is f32[2, 1, 1], but");
}

#[test]
fn arrays_whose_leading_axes_differ_are_refused() {
    assert_fails(
        distance::run(&sample((2, 3), 1), &sample((3, 2), 1)),
        "is 2 in `a` (axis 0) but 3 in `b`",
    );
    assert_fails(distance::run(&sample((2, 3), 1), &sample(3, 1)), "`b`");
    assert_fails(
        totals::run(1.0),
        "parameter `x` of `totals` is T[..., D], but is given a tensor with 0 axes",
    );
}

#[test]
fn padded_and_strided_stages_need_no_restating() {
    graph! {
        use eingraph::nn::{self, Conv1d};

        fn same<N, K>(x: f32[N], w: f32[K]) -> f32[N] {
            let y[i] = w[k] * pad(x, [[(K - 1) / 2, K / 2]])[i + k];
            x + y
        }
        fn stages<N>(x: f32[1, 4 * N], p: Conv1d<f32, 1, 1, 3>) -> f32[1, N] {
            let y = nn::conv1d(x, p, stride = 2, padding = 1);
            nn::conv1d(y, p, stride = 2, padding = 1) + nn::max_pool1d(x, 4)
        }
    }
    assert_eq!(
        same::run(&[1.0, 2.0, 3.0], &[1.0, 10.0]).unwrap(),
        array![22.0, 34.0, 6.0]
    );
    let pick = eingraph::nn::Conv1d {
        weight: [[[0.0, 1.0, 0.0]]],
        bias: [0.0],
    };
    assert_eq!(
        stages::run(&[[1.0, 2.0, 3.0, 4.0]], &pick).unwrap(),
        array![[5.0]]
    );
}

graph! {
    fn decayed(x: f32[...]) -> f32[...] { if rank(x) > 1 { x / 2 } else { x } }
    fn ranks<D>(x: f32[..., D]) -> i64[3] { [rank(x), rank(zeros([2, ..., D])), rank(1)] }
    fn by_row<N>(x: f32[N, ...], shift: f32[N, 1]) -> f32[N, ...] { x + shift }
}

#[test]
fn a_function_of_any_rank_can_ask_for_one() {
    assert_eq!(decayed::run(&[4.0]).unwrap()[0], 4.0);
    assert_eq!(decayed::run(&[[4.0]]).unwrap()[(0, 0)], 2.0);
    assert_eq!(ranks::run(&[[1.0]]).unwrap().to_vec(), [2, 3, 0]);
}

#[test]
fn a_literal_one_stretches_over_all_the_axes_opposite_it() {
    let shift = [[10.0], [20.0]];
    assert_eq!(
        by_row::run(&[1.0, 2.0], &shift).unwrap().to_vec(),
        [11.0, 22.0]
    );
    let cube = by_row::run(&[[[0.0]; 2]; 2], &shift).unwrap();
    assert_eq!(Vec::from_iter(cube), [10.0, 10.0, 20.0, 20.0]);
}
