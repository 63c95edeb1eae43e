//! What an operation does not choose gets a gradient of zero, even beside NaN or an infinity,
//! and derivatives hold at the ends of the range.

use eingraph::{Result, graph};
use ndarray::array;

const INF: f64 = f64::INFINITY;

#[test]
fn an_infinite_gradient_reaches_only_what_was_chosen() -> Result<()> {
    graph! {
        fn slopes(x: f64[2], scale: f64[], at: i64[]) -> f64[7, 2] {
            let selected = sum[i](if x[i] > 0 { x[i] } else { 0 });
            let mut written = x;
            written[0] = 1;
            [
                grad(selected * scale, x),
                grad(sum[i](relu(x[i])) * scale, x),
                grad(sum[i](maximum(x[i], 0)) * scale, x),
                grad(max[i](x[i]) * scale, x),
                grad(-min[i](-x[i]) * scale, x),
                grad(x[at[]] * scale, x),
                grad(sum[i](written[i]) * scale, x),
            ]
        }
    }
    for (how, config) in crate::configs() {
        for (first, scale) in [(-1.0, INF), (-INF, 3.0), (-1.0, f64::NAN)] {
            let found = slopes::prepare(&config)?.run(&[first, 2.0], scale, 1)? + 0.0;
            for row in found.rows() {
                let (row, expected) =
                    (format!("{:?}", row.to_vec()), format!("{:?}", [0.0, scale]));
                assert_eq!(row, expected, "{how}:\n{found}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_select_keeps_its_other_side_out_of_the_value_and_the_gradient() -> Result<()> {
    graph! {
        fn masked(x: f64[3], junk: f64[3], keeps: bool[3]) -> (f64[], f64[3], f64[3]) {
            let loss = sum[i](pow(if keeps[i] { x[i] } else { junk[i] }, 2));
            (loss, grad(loss, x), grad(loss, junk))
        }
    }
    let (x, junk) = ([1.0, f64::NAN, 2.0], [INF, 3.0, f64::NAN]);
    for (how, config) in crate::configs() {
        let found = masked::prepare(&config)?.run(&x, &junk, &[true, false, true])?;
        assert_eq!(
            found,
            (14.0, array![2.0, 0.0, 4.0], array![0.0, 6.0, 0.0]),
            "{how}"
        );
    }
    Ok(())
}

#[test]
fn softmax_has_a_gradient_at_its_extremes() -> Result<()> {
    graph! {
        fn slopes(x: f64[4]) -> f64[3, 4] {
            let p[i] = softmax[i](x[i]);
            let log_p[i] = log_softmax[i](x[i]);
            [grad(logsumexp[i](x[i]), x), grad(p[0], x), grad(log_p[0], x)]
        }
    }
    let expected = array![
        [0.5, 0.0, 0.5, 0.0],
        [0.25, 0.0, -0.25, 0.0],
        [0.5, 0.0, -0.5, 0.0]
    ];
    for (how, config) in crate::configs() {
        for x in [[1e4, -1e4, 1e4, -INF], [-1e4, -INF, -1e4, -INF]] {
            let found = slopes::prepare(&config)?.run(&x)?;
            assert!(
                (&found - &expected).iter().all(|gap| gap.abs() < 1e-12),
                "{how}:\n{found}"
            );
        }
    }
    Ok(())
}

#[test]
fn lengths_and_angles_have_their_derivatives_at_the_ends_of_the_range() -> Result<()> {
    graph! {
        fn of_length<T: Float>(x: T[], y: T[]) -> T[3] {
            let slope = grad(hypot(x, y), x);
            let curvature = grad(slope, x);
            [slope, curvature, grad(curvature, x)]
        }
        fn of_angle<T: Float>(x: T[], y: T[]) -> T[2] {
            let slope = grad(atan2(x, y), x);
            [slope, grad(slope, x)]
        }
        fn of_size(x: f32[], y: f32[]) -> f32[] { grad(abs(complex(x, y)), x) }
        fn of_inverses(x: f64[]) -> f64[2] { [grad(grad(atan(x), x), x), grad(grad(asinh(x), x), x)] }
    }
    assert_eq!(of_angle::run(0.0, 1e-20_f32)?, array![1.0 / 1e-20, 0.0]);
    assert_eq!(of_angle::run(0.0, 1e-200)?, array![1.0 / 1e-200, 0.0]);
    assert_eq!(of_angle::run(1.0, -INF)?, array![0.0, 0.0]);
    assert_eq!(
        of_length::run(0.0, 1e-20_f32)?,
        array![0.0, 1.0 / 1e-20, 0.0]
    );
    assert_eq!(of_length::run(1e-22_f32, 0.0)?, array![1.0, 0.0, 0.0]);
    assert_eq!(of_length::run(-INF, 1.0)?, array![-1.0, 0.0, 0.0]);
    assert_eq!(of_inverses::run(INF)?, array![0.0, 0.0]);
    let (inf, diagonal) = (f32::INFINITY, 0.5_f32.sqrt());
    for [x, y, slope] in [
        [3e38, 3e38, diagonal],
        [inf, 1.0, 1.0],
        [1.0, inf, 0.0],
        [0.0; 3],
    ] {
        for found in [of_length::run(x, y)?[0], of_size::run(x, y)?] {
            assert!((found - slope).abs() <= 2e-7 * slope, "{found} at {x}, {y}");
        }
    }
    Ok(())
}
