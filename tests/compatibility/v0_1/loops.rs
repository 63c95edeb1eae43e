//! Assignment, scatter and loops.

use eingraph::ndarray::array;
use eingraph::{Result, graph};

graph! {
    fn compound(mut x: i64[2, 2], mut flag: bool[]) -> (i64[2, 2], bool[]) {
        x += 5;
        x -= 1;
        x *= 3;
        x /= 2;
        x %= 10;
        x @= x;
        flag |= x[0, 0] > 0;
        flag &= x[1, 1] > 0;
        (x, flag)
    }

    fn tally<N>(ids: i64[N], weights: f32[N]) -> f32[4] {
        let mut totals: f32[4] = zeros();
        totals[ids[n]] += weights[n];
        totals[2 * i + 1] = -1;
        totals[0] *= 10;
        totals
    }

    fn fibonacci(Steps: usize) -> i64[] {
        let (mut a, mut b) = (0_i64, 1_i64);
        for _ in 0..Steps { (a, b) = (b, a + b); }
        a
    }

    fn horner<T>(coefficients: f64[T], x: f64[]) -> (f64[], f64[], f64[]) {
        let mut value = 0.0;
        for t in 0..T { value = value * x + coefficients[t]; }
        let mut count = 0.0;
        for i in 1..=3 { for j in 0..2 { count += i * j; } }
        (value, grad(value, x), count)
    }
}

#[test]
fn values_are_replaced_whole_or_in_part() -> Result<()> {
    assert_eq!(
        compound::run(&[[1, 2], [3, 4]], false)?,
        (array![[49, 81], [0, 4]], true)
    );
    assert_eq!(
        tally::run(&[2, 0, 2], &[1.0, 2.0, 4.0])?,
        array![20.0, -1.0, 5.0, -1.0]
    );
    Ok(())
}

#[test]
fn loops_carry_values() -> Result<()> {
    assert_eq!(fibonacci::run(50)?, 12_586_269_025);
    assert_eq!(horner::run(&[1.0, 2.0, 3.0], 10.0)?, (123.0, 22.0, 6.0));
    Ok(())
}
