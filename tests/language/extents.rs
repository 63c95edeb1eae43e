//! Dimensions, Rust consts and arithmetic as extents.

use eingraph::graph;
use ndarray::{Array1, Array2, array};

use crate::{assert_fails, check};

const TWO: usize = 2;

mod sizes {
    pub const SIX: usize = 6;
}

#[test]
fn consts_may_be_local_paths_or_lower_case() {
    const THREE: usize = 3;
    #[allow(non_upper_case_globals)]
    const one: usize = 1;
    check!([] (x: i32[sizes::SIX] = &[0, 1, 2, 3, 4, 5]) -> i32[THREE, self::TWO] {
        reshape(x, [sizes::SIX / TWO, {one} + 1])
    } == array![[0, 1], [2, 3], [4, 5]]);
    check!([] (x: i32[TWO] = &[1, 2], y: i32[2] = &[3, 4]) -> i32[] { let t[] = x[i] * y[i]; t } == 11);
    check!([B] (x: i32[B, TWO] = &[[1, 2]]) -> i32[2 * B] { reshape(x, [-1]) } == array![1, 2]);
    check!([] () -> i32[sizes::SIX % 4] { ones() } == array![1, 1]);
}

#[test]
fn dimensions_are_solved_one_at_a_time() {
    check!([H, D] (x: i32[H * D] = &[1, 2, 3, 4, 5, 6], w: i32[H + 1] = &[0; 3]) -> i32[H, D] {
        reshape(x, [H, D])
    } == array![[1, 2, 3], [4, 5, 6]]);
    check!([N, K] (x: bool[N] = &[true; 8], k: bool[K] = &[true; 3]) -> i64[(N - K) / 2 + 1] {
        arange((N - K) / 2 + 1)
    } == array![0, 1, 2]);
}

#[test]
fn what_depends_on_a_dimension_is_checked_at_each_run() {
    graph! {
        fn pairs<N>(x: i32[N]) -> i32[N / 2] { let y[i] = sum[j: 2](x[(i, j)]); y }
        fn head<N>(x: i32[N]) -> i32[2] { let y[i: 2] = x[i]; y }
        fn rest<N>(x: i32[N]) -> i32[N - 2] { zeros() }
    }
    assert_eq!(pairs::run(&[1, 2, 3, 4]).unwrap(), array![3, 7]);
    assert_fails(pairs::run(&[1, 2, 3]), "does not split into");
    assert_eq!(head::run(&[1, 2, 3]).unwrap(), array![1, 2]);
    assert_fails(head::run(&[1]), "index `i` has the stated extent 2");
    assert_eq!(rest::run(&[1, 2, 3]).unwrap(), array![0]);
    assert_fails(rest::run(&[1]), "negative");
}

#[test]
fn a_dimension_of_one_does_not_stretch() {
    graph! {
        fn add<N>(x: i32[N], y: i32[N]) -> i32[N] { x + y }
    }
    assert_fails(
        add::run(&array![1, 2], &array![1]),
        "`N` is 2 in `x` (axis 0) but 1 in `y`",
    );
}

#[test]
fn empty_axes_are_ordinary() {
    let empty = Array2::<f32>::zeros((2, 0));
    check!([N, K] (x: f32[N, K] = &empty) -> f32[N, N] { let y[i, j] = x[i, k] * x[j, k]; y } == Array2::<f32>::zeros((2, 2)));
    check!([] (x: f32[2, 0] = &empty) -> f32[0] { let y[(i, j)] = x[i, j]; y } == Array1::<f32>::zeros(0));
    check!([N] (x: f32[N] = &[0.0; 0]) -> f32[N / 2] { let y[i] = sum[j: 2](x[(j, i)]); y } == Array1::<f32>::zeros(0));
    check!([] () -> bool[0] { [] } == Array1::<bool>::default(0));
}

#[test]
fn a_dimension_that_is_only_multiplied_by_zero_is_not_guessed() {
    eingraph::graph! {
        fn rows<N, K>(x: f32[N * K], k: f32[K]) -> i64[] { N }
        fn passes<M, K>(x: f32[M], k: f32[K]) -> i64[] { rows(x, k) }
    }
    let none: &[f32] = &[];
    assert_eq!(rows::run(&[0.0; 6], &[0.0; 2]).unwrap(), 3);
    crate::assert_fails(rows::run(none, none), "needs dimension `N`");
    assert!(passes::run(none, none).is_err());
}
