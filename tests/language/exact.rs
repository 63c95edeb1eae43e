//! Numbers without a type are exact until they meet a tensor or a stated type, in a `let` as inline.

use eingraph::{Graph, Session, c32, c64, feeds, graph};
use ndarray::{Array1, arr0, array};

use crate::{assert_fails, check};

const ONES: &[f32; 4] = &[1.0; 4];

#[test]
fn a_quotient_beside_floats_is_a_fraction() {
    let quarters = array![0.0, 0.25, 0.5, 0.75];
    check!([N] (x: f32[N] = ONES) -> f32[N] { let y[i] = x[i] * (i / N); y } == quarters);
    check!([N] (x: f32[N] = ONES) -> f32[N] { let y[i] = i / N * x[i]; y } == quarters);
    check!([N] (x: f32[N] = ONES) -> f32[N] { let t[i: N] = i / N; x * t } == quarters);
    check!([N] (x: f32[N] = ONES) -> f32[N] { let t[i: N] = i / N; t } == quarters);
    check!([N] (x: f32[N] = ONES) -> f32[N] { let n = N; let t = arange(N); let u = t / n; x * u } == quarters);
    check!([N] (x: f32[N] = ONES) -> f32[N] { let y[i] = x[i] * (arange(N) / N)[i]; y } == quarters);
    check!([T: Float, N] (x: T[N] = ONES) -> T[N] { let t[i: N] = i / N; x * t } == quarters);
    check!([N] (x: f32[N] = ONES) -> f32[] { let h = 1 / (N + 1); x[0] * h } == 0.2);
    check!([N] (x: f32[N] = &[1.0, -1.0]) -> f32[] {
        let count = sum[n](if x[n] > 0 { 1 } else { 0 });
        count / N
    } == 0.5);
    check!([] (x: f32[] = 0.0) -> f32[] {
        let mut total = x;
        for step in 0..4 { let part = step / 4; total += part; }
        total
    } == 1.5);
    check!([N] (x: f32[N] = ONES) -> f32[N] { let y[i] = if i / N > 0.5 { x[i] } else { 0 }; y } == array![0.0, 0.0, 0.0, 1.0]);
}

#[test]
fn a_quotient_is_rounded_where_an_integer_is_needed() {
    check!([N] (x: f32[N] = &[1.0, 2.0, 3.0]) -> f32[N] { let at[i: N] = i / 2; let y[i] = x[at[i]]; y } == array![1.0, 1.0, 2.0]);
    check!([N] (ids: i32[N] = &[0, 1, 2]) -> i32[N] { let half = N / 2; ids + half } == array![1, 2, 3]);
    check!([] () -> i64[] { let q = -7 / 2; q * 2 } == -6);
    check!([] () -> i32[] { (7 / 2 * 2) as i32 } == 6);
    check!([N] (x: f32[N] = &[1.0, 2.0, 3.0]) -> f32[] { let half = N / 2; x[half[]] * half } == 3.0);
    check!([N] (x: f32[N] = &[1.0, 2.0, 3.0]) -> f32[] { let mut at = N / 2; at += 1; x[at[]] } == 3.0);

    graph! {
        fn halves<T: Real, N>(x: T[N]) -> T[] { let half = N / 2; x[0] * half }
        fn next(n: i64[]) -> i64[] { n + 1 }
        fn passes() -> i64[] { next(sum[i: 4](i / 2)) }
    }
    assert_eq!(halves::run(&[1_i32; 3]).unwrap(), 1);
    assert_eq!(halves::run(&[1_f64; 3]).unwrap(), 1.5);
    assert_eq!(passes::run().unwrap(), 3);
}

#[test]
fn a_quotient_in_an_exponent_is_a_fraction() {
    let powers = array![1.0, 10.0, 100.0, 1000.0];
    check!([D] (x: f32[D] = ONES) -> f32[D] { let y[i] = x[i] * pow(10000, i / D); y } == powers);
    check!([D] (x: f32[D] = ONES) -> f32[D] { let f[i: D] = pow(10000, i / D); x * (f as f32) } == powers);
    check!([D] (x: f32[D] = ONES) -> f32[D] { let y[i] = x[i] * (pow(10000, i / D) as f32); y } == powers);
    check!([] (x: f64[] = 1.0) -> f64[] { let small = pow(2, -3); x * small + pow(2, -3) as f64 } == 0.25);
    check!([] (n: i64[] = 1) -> i64[] { let big = pow(2, 7 / 2); n * big } == 8);
}

#[test]
fn rounding_a_quotient_is_exact() {
    check!([] () -> f32[3] { let y[i: 3] = floor((i - 1) / 2) as f32; y } == array![-1.0, 0.0, 0.0]);
    check!([] () -> i64[4] { [floor(-7 / 2), ceil(7 / 2), trunc(-7 / 2), round(7 / 2)] } == array![-4, 4, -3, 4]);
    check!([] () -> i64[] { floor(9007199254740995 / 3) } == 3_002_399_751_580_331);
    check!([] () -> bool[2, 3] { let same[i: 2, j: 3] = floor(i / 2) == floor(j / 2); same } == array![[true, true, false], [true, true, false]]);
    check!([N] (x: f64[N] = &[1.0; 3]) -> f64[] { let big = floor(N * N * N / 2 + 1 / 3); x[0] * big } == 13.0);
    // In floats, 29 / 100 * 100 is below 29.
    let all = Array1::from_iter(0..100);
    check!([] () -> i64[100] { let y[i: 100] = floor(i / 100 * 100); y } == all);
    check!([] () -> i64[100] { let t[i: 100] = i / 100; let y[i] = ceil(t[99 - i] * -100 + 99); y } == all);
    check!([] () -> i64[100] { let y[i: 100] = floor(i / 3 + i / 6 + i / 2); y } == all);
}

#[test]
fn a_fraction_stays_exact_through_what_picks_or_wraps_it() {
    let all = Array1::from_iter(0..49);
    check!([] () -> i64[49] { let y[i: 49] = floor_divide(i / 49, 1 / 49); y } == all);
    check!([] () -> i64[49] { let y[i: 49] = floor((i / 49 - 3) % 1 * 49); y } == all);
    check!([] () -> i64[49] { let y[i: 49] = floor(clamp(abs(-i / 49), 0, 1) * 49); y } == all);
    check!([] () -> i64[49] { let y[i: 49] = floor((if i > 0 { concat([arange(49) / 49, [1]], 0)[i + 0] } else { 0 }) * 49); y } == all);
    check!([] () -> i64[49] { let y[i: 49] = ceil(pow(i / 10, 2) * 100); y } == &all * &all);
    check!([] () -> f64[49] { let y[i: 49] = i / 49 * 49 % 1; y } == Array1::from_elem(49, 0.0));
}

#[test]
fn a_zero_divisor_beside_floats_is_no_error() {
    const X: &[f32; 4] = &[1.0, 2.0, 3.0, 4.0];
    check!([N] (x: f32[N] = X) -> f32[N] { let y[i] = if i > 0 { x[i] * floor(N / i) } else { 0 }; y } == array![0.0, 8.0, 6.0, 4.0]);
    check!([N] (x: f32[N] = X) -> f32[N] { let r[i: N] = N % i; let y[i] = if i > 0 { x[i] * r[i] } else { 0 }; y } == array![0.0, 0.0, 0.0, 4.0]);
}

#[test]
fn whole_numbers_past_i64_compare_rightly_and_leave_remainders_in_range() {
    const SEED: u64 = u64::MAX;
    check!([] () -> bool[3] { [pow(10, 19) > 1, pow(2, 64) == 0, pow(3, 39) + 1 > pow(3, 39)] } == array![true, false, true]);
    check!([] () -> bool[] { all[i: 9](i * 6364136223846793005 % 3 >= 0) } == true);
    check!([] (x: f64[] = 1.0) -> f64[] { x * (SEED + 1) } == 2_f64.powi(64));
    graph! {
        fn digit(x: f64[]) -> f64[] { x * (SEED % 10) }
    }
    assert_fails(digit::run(1.0), "is not a value of i64");
}

#[test]
fn whole_numbers_are_neither_rounded_nor_wrapped_on_their_way_to_a_float() {
    const START: i64 = 1_700_000_000_000_000_000;
    const END: i64 = START + 3;
    check!([] (x: f32[] = 1.0) -> f32[] { x * (END - START) } == 3.0);
    check!([] (x: f32[] = 1.0) -> f32[] { let end = END; let span = end - START; x * span } == 3.0);
    check!([] (x: f32[] = 1.0) -> f32[] { x * (16777217 - 16777216) + 9007199254740993 % 2 } == 2.0);
    check!([] (x: f64[] = 1.0) -> f64[] { x * (5 * 9007199254740993) } == 45_035_996_273_704_965_i64 as f64);

    graph! {
        fn powers(x: f64[], N: usize) -> (f64[], f64[], f64[], f64[]) {
            let fourth = N * N * N * N;
            (x * (N * N * N * N - 1), x * fourth, fourth as f64, x * (N * N * N - (N * N * N - 1)))
        }
        fn odd<N>(x: f32[N]) -> f32[] { sum[i](x[i] * (i % 2)) }
    }
    assert_eq!(
        powers::run(1.0, 1_000_000).unwrap(),
        (1e24, 1e24, 1e24, 1.0)
    );
    check!([] (x: f64[] = 1.0) -> f64[] { x * pow(10, 20) / prod[k: 20](10) } == 1.0);
    let one = arr0(1.0);
    assert_eq!(odd::run(one.broadcast(40_000_000).unwrap()).unwrap(), 2e7);
}

#[test]
fn a_remainder_has_the_sign_of_its_divisor() {
    check!([N] (x: f32[N] = &[1.0, 2.0, 3.0]) -> f32[N] { let y[i: N] = x[(i - 1) % N]; y } == array![3.0, 1.0, 2.0]);
    check!([N] (x: f32[N] = &[1.0, 2.0, 3.0]) -> f32[N] { let y[i: N] = x[-i % N]; y } == array![1.0, 3.0, 2.0]);
    check!([] () -> f32[3] { let k = -1; [k % 3, 1 % -3, -0.5 % 2] } == array![2.0, -2.0, 1.5]);
    check!([] (x: f32[2] = &[1.0, 10.0]) -> f32[] {
        let mut total = 0.0;
        for t in 0..3 { total += x[(t - 1) % 2]; }
        total
    } == 21.0);
    // A tensor keeps Rust's rule.
    check!([] (n: i32[] = -1) -> i32[] { let stated: i32[] = -1; n % 3 + stated % 3 + -1_i32 % 3 } == -3);
}

#[test]
fn consts_of_any_type_join_in() {
    const L: f64 = 2.0;
    const K: usize = 5;
    const I: c64 = c64::new(0.0, 1.0);
    check!([N] (x: f32[N] = ONES) -> f32[] { let dx = L / N; x[0] * dx } == 0.5);
    check!([N] (x: f32[N] = ONES) -> f32[] { (L / N) as f32 + (2 * L) as f32 + (K * 3) as f32 } == 19.5);
    check!([N] (x: f32[N] = ONES) -> f32[N] { let y[i] = if i < L * 3 / N { x[i] } else { 0 }; y } == array![1.0, 1.0, 0.0, 0.0]);
    check!([] (n: i32[] = 1, x: f32[] = 1.0) -> f32[] { let half = K / 2; (n * half) as f32 + x * half } == 4.5);
    check!([] (x: f32[3] = &[1.0, 2.0, 3.0]) -> f32[] { let at = floor(L / 3 * 2); x[at[]] } == 2.0);
    check!([] (z: c32[] = c32::I) -> c32[] { let turn = 2 * I; z * turn } == c32::new(-2.0, 0.0));
}

#[test]
fn a_let_changes_no_bit() {
    graph! {
        fn both<N>(x: f32[N], z: c32[]) -> (f32[N], f32[N], c32[], c32[]) {
            let inline[i] = x[i] * sin(i * 1234.567 / sqrt(N));
            let angle[i: N] = i * 1234.567 / sqrt(N);
            let root = sqrt(-4);
            (inline, x * sin(angle), z * sqrt(-4), z * root)
        }
    }
    let (inline, named, root, named_root) = both::run(&[1.0; 7], c32::ONE).unwrap();
    let on_paper = |i| (i as f64 * 1234.567 / 7_f64.sqrt()).sin() as f32;
    assert_eq!(
        (&inline, &named),
        (&named, &Array1::from_shape_fn(7, on_paper))
    );
    assert_eq!((root, named_root), (2.0 * c32::I, 2.0 * c32::I));
}

#[test]
fn a_number_that_does_not_fit_is_refused_through_a_let() {
    graph! {
        fn add(n: i32[]) -> i32[] { let big = 3000000000; n + big }
    }
    assert_fails(add::run(0), "is not a value of i32");
}

#[test]
fn a_let_without_a_type_is_still_a_node() {
    graph! {
        graph Scaled<N> {
            input x: f32[N];
            let (count, scale) = (N + 1, 0.5);
            pub let y = x * count * scale;
            pub let half = floor(N / 2);
            let third = N / 3;
            pub let twice = x[third[]] * third;
        }
    }
    let graph = Graph::new();
    let (model, session) = (Scaled::new_in(&graph).unwrap(), Session::new(&graph));
    let found = session.run((&model.y, &model.half), feeds![model.x => &[1.0; 3]]);
    assert_eq!(found.unwrap(), (array![2.0, 2.0, 2.0], 1_i64));
    let fed = feeds![model.x => &[1.0], "count" => 10_i64, "scale" => 3.0_f64];
    assert_eq!(session.run(&model.y, fed).unwrap(), array![30.0]);
    assert_fails(
        session.run(&model.twice, feeds![model.x => &[1.0], "third" => 2.0]),
        "no node called `third`",
    );
}
