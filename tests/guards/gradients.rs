//! Guarded gradients beside the guards of values: under `check_finite`, nothing in them is a NaN.

use eingraph::{AnyTensor, Graph, Result, RunOptions, Session, feeds, graph};
use ndarray::{Array1, array};

graph! {
    graph Slopes {
        input x: f64[3];
        let soft = sum[i](if x[i] > 20 { x[i] } else { log(1 + exp(x[i])) });
        pub let softplus = grad(soft, x);
        pub let softplus_again = grad(sum[i](softplus[i]), x);
        let entropy = sum[i](if x[i] > 0 { x[i] * log(x[i]) } else { 0 });
        pub let by_entropy = grad(entropy, x);
        pub let entropy_again = grad(sum[i](by_entropy[i]), x);
        let energy = sum[i, j](if i < j { 1 / sqrt(pow(x[i] - x[j], 2)) } else { 0 });
        pub let forces = grad(energy, x);
        let z = complex(x, x);
        pub let complex_log = grad(sum[i](re(if x[i] > 0 { log(z[i]) } else { 0 })), x);
        let mut h = x;
        for t in 0..2 { h = if h > 0 { sqrt(h) } else { h }; }
        pub let looped = grad(sum[i](h[i]), x);
        let s[i, j] = if j <= i & j > 0 { x[i] * x[j] / 1e6 } else { -inf };
        let p[i, j] = softmax[j](s[i, j]);
        pub let attention = grad(sum[i, j](if i > 0 { p[i, j] } else { 0 }), x);
        let mut total: f64[] = 0;
        for t in 0..3 { total += if t > 0 { x[t - 1] * x[t] } else { 0 }; }
        pub let neighbours = grad(total, x);
    }
}

#[test]
fn they_are_right_and_pass_the_check() -> Result<()> {
    let slopes = Slopes::new_in(&Graph::new())?;
    let (e, far, near) = (1_f64.exp(), 1e-6, 999_f64.powi(-2));
    let cases: [(&AnyTensor, Array1<f64>); 9] = [
        (&slopes.softplus, array![0.5, e / (1.0 + e), 1.0]),
        (
            &slopes.softplus_again,
            array![0.25, e / (1.0 + e).powi(2), 0.0],
        ),
        (&slopes.by_entropy, array![0.0, 1.0, 1.0 + 1e3_f64.ln()]),
        (&slopes.entropy_again, array![0.0, 1.0, 1e-3]),
        (&slopes.forces, array![1.0 + far, near - 1.0, -far - near]),
        (&slopes.complex_log, array![0.0, 1.0, 1e-3]),
        (
            &slopes.looped,
            array![1.0, 0.25, 0.25 * 1e3_f64.powf(-0.75)],
        ),
        (&slopes.attention, array![0.0, 0.0, 0.0]),
        (&slopes.neighbours, array![1.0, 1e3, 1.0]),
    ];
    let session = Session::new(slopes.x.graph());
    for check in [false, true] {
        let options = RunOptions::default().check_finite(check);
        for (y, expected) in &cases {
            let (found, _) =
                session.run_with(*y, feeds![slopes.x => &[0.0, 1.0, 1e3]], &options)?;
            let found = found.into_array::<f64>()?;
            let is_near = found
                .iter()
                .zip(expected)
                .all(|(a, b)| (a - b).abs() < 1e-12);
            assert!(is_near, "`{}` is {found}, not {expected}", y.name());
        }
    }
    Ok(())
}

#[test]
fn what_does_not_reach_the_loss_makes_no_nan_in_its_gradient() -> Result<()> {
    graph! {
        graph Masked {
            input a: f64[3, 2];
            input known: bool[3];
            let w: f64[2] = [1.0, 2.0];
            let fit[] = sum[n](if known[n] { pow(sum[k](a[n, k] * w[k]) - 1, 2) } else { 0 });
            pub let slopes = grad(fit, w);
            pub let curvature = grad(slopes[0], w);
            let r: f64[2, 2] = [[0.0, 0.0], [3.0, 4.0]];
            let energy[] = sum[i, j](if i < j { 1 / sqrt(sum[k](pow(r[i, k] - r[j, k], 2))) } else { 0 });
            let forces = grad(energy, r);
            pub let force[k] = forces[0, k] * 125;
            let x: f64[2] = [1.0, 0.0];
            let logs = log(x * w);
            pub let first = grad(logs[0], w);
        }
    }
    let own = Masked::new_in(&Graph::new())?;
    let a = [[1.0, 1.0], [f64::NAN, f64::INFINITY], [0.0, 1.0]];
    let all = [&own.slopes, &own.curvature, &own.force, &own.first];
    let (session, options) = (
        Session::new(own.a.graph()),
        RunOptions::default().check_finite(true),
    );
    let (found, _) = session.run_with(
        all,
        feeds![own.a => &a, own.known => &[true, false, true]],
        &options,
    )?;
    for (found, expected) in found
        .iter()
        .zip([[4.0, 6.0], [2.0, 2.0], [3.0, 4.0], [1.0, 0.0]])
    {
        assert!(
            found
                .iter()
                .zip(expected)
                .all(|(a, b)| (a - b).abs() < 1e-12),
            "{found}, not {expected:?}"
        );
    }
    Ok(())
}
