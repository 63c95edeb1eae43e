//! The element types that literals, consts, dimensions and indices take.

use eingraph::{c32, c64, graph};
use ndarray::array;

use crate::{assert_fails, check};

#[test]
fn untyped_values_take_the_type_beside_them() {
    check!([D] (x: f32[D] = &[2.0; 4]) -> f32[D] { 1 + 2 - x / sqrt(D) * (1 / 2) } == array![2.5, 2.5, 2.5, 2.5]);
    check!([] (x: i32[] = 7) -> i32[] { x * (3 / 2) + 7 % 4 } == 10);
    check!([] (x: f32[2] = &[1.0, -1.0]) -> f32[2] { x * if x > 0 { 1 } else { 0.5 } } == array![1.0, -0.5]);
    check!([] (x: f32[3] = &[1.0; 3]) -> f32[3] { x * arange(3) + [1, 0, 0] @ eye(3) } == array![1.0, 1.0, 2.0]);
    check!([] (x: f32[] = 1.0) -> f32[] { x * sum[i: 4](i / 2) } == 3.0);
    check!([T: Float] (x: T[] = 3.0_f32) -> T[] { clamp(x, 0, 2.5) } == 2.5);
}

#[test]
fn otherwise_they_take_the_stated_type_or_the_widest() {
    check!([] () -> f32[] { 1 / 2 } == 0.5);
    check!([] () -> i64[] { let half = 1 / 2; half } == 0);
    check!([] () -> f64[] { let half = 1 / 2.0; let root = sqrt(4); half * root } == 1.0);
    check!([] () -> f32[] { floor(3 / 2) as f32 + 0.25_f32 + 1f32 } == 2.25);
    check!([] () -> i64[2] { [-9223372036854775808, 0xff] } == array![i64::MIN, 255]);
    check!([] () -> bool[3] { [nan != nan, -inf < -1e308, floor(1 / 2) == 0] } == array![true, true, true]);
}

#[test]
fn a_let_of_untyped_floats_takes_the_type_around_each_use() {
    check!([T: Float, D] (x: T[D] = &[2.0_f32; 4]) -> T[D] { let scale = 1 / sqrt(D); x * scale } == array![1.0, 1.0, 1.0, 1.0]);
    check!([] (x: f32[2] = &[1.0, 2.0]) -> f32[2] { let m = [[1.0, 2.0], [3.0, 4.0]]; m @ x } == array![5.0, 11.0]);
    check!([] (x: c32[2] = &[c32::I; 2]) -> c32[] {
        let half = 0.5;
        let y[] = half * eye(2)[i, j] * [1.0, 3.0][i] * x[j];
        y
    } == 2.0 * c32::I);
    check!([N] (s: f32[N, N] = &[[1.0; 2]; 2]) -> f32[N, N] {
        let mask[i: N, j: N] = if j <= i { 0 } else { -inf };
        let y[i, j] = softmax[j](s[i, j] + mask[i, j]);
        y
    } == array![[1.0, 0.0], [0.5, 0.5]]);
    check!([] (labels: i64[1] = &[1]) -> f32[1, 2] {
        let hot[n, c: 2] = if labels[n] == c { 1.0 } else { 0.0 };
        hot
    } == array![[0.0, 1.0]]);

    graph! {
        fn less<T: Float>(x: T[], y: T[]) -> T[] { x - y }
        fn both(x: f32[], y: f64[]) -> (f32[], f64[]) {
            let steps = [0.1, 0.2];
            let total = sum[i](steps[i]);
            let same = total;
            (less(x, same) + less(x, steps[0]), y + same)
        }
    }
    assert_eq!(both::run(0.0, 0.0).unwrap(), (-0.3 - 0.1, 0.1 + 0.2));
}

#[test]
fn real_functions_of_untyped_values_work_beside_complex_ones() {
    check!([] (z: c32[2] = &[c32::new(1.0, 1.0); 2]) -> c32[2] {
        let y[i] = z[i] * abs(i - 2) * (3 % 2) * complex(0, 1);
        y
    } == array![c32::new(-2.0, 2.0), c32::new(-1.0, 1.0)]);
}

#[test]
fn consts_are_values() {
    const EPS: f32 = 0.25;
    const COUNT: usize = 3;
    const FLIP: bool = true;
    const I: c64 = c64::new(0.0, 1.0);
    check!([T: Float] (x: T[] = 1.0_f64) -> T[] { x * COUNT + EPS / 2 } == 3.125);
    check!([] () -> i32[] { if FLIP { -COUNT } else { i32::MAX } } == -3);
    check!([] () -> f32[] { let eps = EPS as f32; eps + std::f32::consts::PI * 0 } == 0.25);
    check!([] (z: c32[] = c32::new(1.0, 2.0)) -> c32[] { z * I } == c32::new(-2.0, 1.0));

    graph! {
        fn overflows(x: i32[]) -> i32[] { x + i64::MAX }
    }
    assert_fails(overflows::run(0), "is not a value of i32");
}

#[test]
fn all_seven_element_types_pass_through_a_generic_function() {
    graph! {
        fn lower<T: Element, N>(x: T[N]) -> T[N, N] {
            let y[i, j: N] = if j <= i && x[i] == x[i] { x[i] } else { zeros() };
            y
        }
    }
    macro_rules! check_each {
        ($($x:expr),*) => {$(
            let (x, zero) = ($x, Default::default());
            assert_eq!(lower::run(&[x, x]).unwrap(), array![[x, zero], [x, x]]);
        )*};
    }
    check_each!(1.5_f32, 2.5_f64, 3_i32, 4_i64, true, c32::I, c64::I);
}

#[test]
fn casts_convert() {
    check!([] (x: f32[3] = &[-1.5, 0.0, 2.5]) -> i64[3] { x as i32 as i64 + (x as bool) as i64 } == array![0, 0, 3]);
    check!([] (x: i32[] = 2) -> c64[] { -x as c64 } == c64::new(-2.0, 0.0));
}

#[test]
fn let_shadows() {
    check!([] (x: i32[] = 1) -> f64[] { let x = x + 1; let y = x; let x = x as f64 / 4; x + y as f64 } == 2.5);
}
