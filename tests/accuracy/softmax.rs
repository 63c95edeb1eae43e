//! Softmax, its logarithm and `logsumexp` at ±10⁴ and with -∞, along either axis and at any length.

use eingraph::{Result, graph};
use ndarray::{Array2, ArrayView1, Axis};

/// The relative error allowed in a result, and beside it in the sum of a long row.
const TOLERANCE: f64 = 5e-7;
const LONG_SUM: f64 = 4e-6;

graph! {
    fn normalised<T: Float, R, N>(x: T[R, N]) -> (T[R, N], T[R, N], T[R]) {
        let p[r, n] = softmax[n](x[r, n]);
        let log_p[r, n] = log_softmax[n](x[r, n]);
        let total[r] = logsumexp[n](x[r, n]);
        (p, log_p, total)
    }

    fn alone<R, N>(x: f32[R, N]) -> f32[R, N] {
        let p[r, n] = softmax[n](x[r, n]);
        p
    }
}

/// Rows around 10⁴ and -10⁴, with both, with most at -∞, and with nothing else.
fn extremes(length: usize) -> Array2<f32> {
    Array2::from_shape_fn((6, length), |(row, n)| {
        let ripple = (n % 7) as f32 * 0.25;
        match row {
            0 => 1e4 + ripple,
            1 => -1e4 + ripple,
            2 => [-1e4, 1e4][n % 2] - ripple,
            3 if n % 3 == 0 => 1e4 - ripple,
            4 if n + 1 == length => -1e4,
            _ => f32::NEG_INFINITY,
        }
    })
}

/// The peak of a row, and the logarithm of its total after that is taken off.
fn reference(row: ArrayView1<'_, f64>) -> (f64, f64) {
    let peak = row.fold(f64::NEG_INFINITY, |peak, &x| peak.max(x));
    (peak, row.mapv(|x| (x - peak).exp()).sum().ln())
}

#[track_caller]
fn assert_near(found: f64, expected: f64, slack: f64, how: &str) {
    let is_near = match expected.is_finite() {
        true => (found - expected).abs() <= TOLERANCE * expected.abs() + slack,
        false => found.to_string() == expected.to_string(),
    };
    assert!(is_near, "{how}: {found}, not {expected}");
}

fn check(x: &Array2<f64>, (p, log_p, total): (Array2<f64>, Array2<f64>, Vec<f64>), how: &str) {
    for (r, row) in x.axis_iter(Axis(0)).enumerate() {
        let (peak, log_sum) = reference(row);
        let of_sum = if row.len() > 1000 {
            LONG_SUM
        } else {
            TOLERANCE
        };
        assert_near(
            total[r],
            if peak.is_finite() {
                peak + log_sum
            } else {
                peak
            },
            of_sum,
            how,
        );
        // A few dozen places tell as much as all.
        for n in (0..row.len()).rev().step_by(row.len() / 40 * 2 + 1) {
            let expected = match peak.is_finite() {
                true => row[n] - peak - log_sum,
                false => peak,
            };
            assert_near(log_p[[r, n]], expected, of_sum, how);
            assert_near(p[[r, n]], expected.exp(), of_sum * expected.exp(), how);
        }
    }
}

#[test]
fn they_hold_at_ten_thousand_and_with_minus_infinity() -> Result<()> {
    // The last is too long to stay in the cache between passes.
    for length in [1, 2, 9, 1000, 140_000] {
        let by_rows = extremes(length);
        let by_columns = by_rows
            .t()
            .as_standard_layout()
            .into_owned()
            .reversed_axes();
        for x in [by_rows, by_columns] {
            let (wide, widen) = (x.mapv(f64::from), |x: Array2<f32>| x.mapv(f64::from));
            let mut configs = crate::configs();
            configs.truncate(if length > 1000 { 1 } else { usize::MAX });
            for (level, config) in configs {
                let how = format!("{length} at strides {:?}, {level}", x.strides());
                let (p, log_p, total) = normalised::prepare(&config)?.run(&x)?;
                let (log_p, total) = (widen(log_p), total.mapv(f64::from).to_vec());
                check(&wide, (widen(p), log_p.clone(), total.clone()), &how);
                check(
                    &wide,
                    (widen(alone::prepare(&config)?.run(&x)?), log_p, total),
                    &how,
                );
                let (p, log_p, total) = normalised::prepare(&config)?.run(&wide)?;
                check(&wide, (p, log_p, total.to_vec()), &how);
            }
        }
    }
    Ok(())
}

#[test]
fn what_is_small_beside_the_greatest_is_not_rounded_away() -> Result<()> {
    graph! {
        fn cross_entropy<N>(x: f32[N], id: i64[]) -> (f32[], f32[N], f32[], f32[N]) {
            let logs[k] = log_softmax[k](x[k]);
            let (loss, total) = (-logs[id[]], logsumexp[k](x[k]));
            (loss, grad(loss, x), total, grad(total, x))
        }
    }
    let (tiny, third) = ((-20_f64).exp(), 1.0 / 3.0);
    // The logits, and then the results for the first class.
    let cases: [(&[f32], &[f64]); 5] = [
        (&[20.0, 0.0], &[tiny, -tiny, tiny, 20.0, 1.0, tiny]),
        (&[0.0, -20.0], &[tiny, -tiny, tiny, tiny, 1.0, tiny]),
        (&[-20.0, 0.0], &[20.0, -1.0, 1.0, tiny, tiny, 1.0]),
        (
            &[1e8; 3],
            &[
                3_f64.ln(),
                third - 1.0,
                third,
                third,
                1e8,
                third,
                third,
                third,
            ],
        ),
        (
            &[0.0, 0.0, -20.0],
            &[
                2_f64.ln(),
                -0.5,
                0.5,
                tiny / 2.0,
                2_f64.ln(),
                0.5,
                0.5,
                tiny / 2.0,
            ],
        ),
    ];
    for (how, config) in crate::configs() {
        for (x, expected) in cases {
            let (loss, slopes, total, weights) = cross_entropy::prepare(&config)?.run(x, 0)?;
            let found = [vec![loss], slopes.to_vec(), vec![total], weights.to_vec()].concat();
            for (&found, &expected) in found.iter().zip(expected) {
                assert_near(found.into(), expected, 0.0, &format!("{x:?}, {how}"));
            }
        }
    }
    Ok(())
}

#[test]
fn a_logsumexp_less_one_of_its_elements_keeps_the_logarithm() -> eingraph::Result<()> {
    eingraph::graph! {
        fn spellings<N, K>(a: f32[N, K], ids: i64[N]) -> (f32[7, N], f32[N]) {
            let direct[n] = logsumexp[k](a[n, k]) - a[n, ids[n]];
            let total[n] = logsumexp[k](a[n, k]);
            let logs[n, k] = a[n, k] - total[n];
            let (picked, first) = (total, transpose(a));
            let by_logs[n] = -logs[n, ids[n]];
            let by_position[n] = picked[n] - first[0, n];
            let negated[n] = -a[n, ids[n]] + logsumexp[k](a[n, k]);
            let reversed[n, k] = -total[n] + a[n, k];
            let by_reversed[n] = -reversed[n, ids[n]];
            let (doubled, halved) = (a * 2, a / 2);
            let cooled[n] = logsumexp[k](doubled[n, k] / 2) - doubled[n, ids[n]] / 2;
            let heated[n] = logsumexp[k](2 * halved[n, k]) - 2 * halved[n, ids[n]];
            let all = [direct, by_logs, by_position, negated, by_reversed, cooled, heated];
            (all, abs(total - picked) + abs(-total + picked))
        }
    }
    let logits = [[1e8; 3], [20.0, 0.0, f32::NEG_INFINITY]];
    let (entropies, nothing) = spellings::run(&logits, &[1, 0])?;
    for row in entropies.rows() {
        let errors =
            [row[0] / 3_f32.ln(), row[1] / 2.061_153_6e-9].map(|ratio| (ratio - 1.0).abs());
        assert!(errors.iter().all(|&error| error < 1e-6), "{entropies}");
    }
    assert_eq!(nothing.to_vec(), [0.0; 2]);
    Ok(())
}

#[test]
fn a_row_of_minus_infinity_has_no_weights_and_no_slopes() -> Result<()> {
    graph! {
        fn slopes(x: f64[2, 2], w: f64[2, 2]) -> f64[5, 2, 2] {
            let p[i, j] = softmax[j](x[i, j]);
            let logs[i, j] = log_softmax[j](x[i, j]);
            let by_p = grad(sum[i, j](p[i, j] * w[i, j]), x);
            let by_logs = grad(sum[i, j](logs[i, j] * w[i, j]), x);
            let by_total = grad(logsumexp[i](logsumexp[j](x[i, j])), x);
            [p, by_p, by_logs, by_total, grad(sum[i, j](by_total[i, j] * w[i, j]), x)]
        }
    }
    let p = 1.0 / (1.0 + 1_f64.exp());
    let (q, slope) = (1.0 - p, p * (1.0 - p));
    let expected = [[p, q], [slope, -slope], [q, -q], [p, q], [slope, -slope]];
    for (how, config) in crate::configs() {
        let x = [[f64::NEG_INFINITY; 2], [0.0, 1.0]];
        let found = slopes::prepare(&config)?.run(&x, &[[2.0, 3.0], [1.0, 0.0]])?;
        for (found, expected) in found.outer_iter().zip(expected) {
            assert_eq!(found.row(0).to_vec(), [0.0; 2], "{how}");
            (0..2).for_each(|j| assert_near(found[[1, j]], expected[j], 0.0, how));
        }
    }
    Ok(())
}

#[test]
fn the_guard_of_a_log_softmax_does_no_work_for_each_element() -> Result<()> {
    graph! {
        fn logs<R, N>(x: f32[R, N]) -> f32[R, N] {
            let y[r, n] = log_softmax[n](x[r, n]);
            y
        }
    }
    let plan = logs::prepare(&eingraph::Config::default())?.plan(&extremes(100))?;
    assert!(plan.to_string().contains("log1p, sub\n1 step"), "{plan}");
    Ok(())
}
