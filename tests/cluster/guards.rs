//! An `if` guards faults, and `check_finite` finds a NaN, however the work is shared.

use eingraph::{Error, Graph, RunOptions, Session, feeds, graph};
use ndarray::Array1;

use crate::job::{Over, eager, on};

graph! {
    graph Guarded<N> {
        input x: f64[N];
        input ids: i64[N];
        on(worker = 1) { let named = 100 / ids; }
        pub let shares = if ids > 0 { named * named } else { 0 };
        pub let picked[n] = if ids[n] >= 0 { x[ids[n]] } else { 0 };
        pub let shifted[n: N] = if n > 0 { x[n - 1] } else { 0 };
        pub let slopes = grad(sum[n](picked[n] * shifted[n]), x);
        let mut root = x;
        for _ in 0..2 { root = sqrt(root) - 1; }
        pub let roots = if ids > 0 { root } else { 0 };
    }
}

#[test]
fn guards_and_checks_hold_on_several_ranks() {
    on(&[(3, Over::Shared)], |cluster| {
        let graph = Graph::new();
        let own = Guarded::new_in(&graph)?;
        let (alone, shared) = (
            Session::new(&graph),
            Session::with_config(&graph, &eager(cluster)),
        );
        let mut x = Array1::from_shape_fn(6000, |n| (n % 9) as f64);
        let mut ids = Array1::from_shape_fn(6000, |n| n as i64 % 9 - 1);
        let all = (
            &own.shares,
            &own.picked,
            &own.shifted,
            &own.slopes,
            &own.roots,
        );
        let checked = RunOptions::default().check_finite(true);
        let expected = alone.run(all, feeds![own.x => &x, own.ids => &ids])?;
        assert_eq!(
            shared.run(all, feeds![own.x => &x, own.ids => &ids])?,
            expected
        );
        assert_eq!(
            shared
                .run_with(all, feeds![own.x => &x, own.ids => &ids], &checked)?
                .0,
            expected
        );

        (x[5000], ids[5000]) = (0.0, 6000);
        let outcome = shared.run(all, feeds![own.x => &x, own.ids => &ids]);
        assert!(matches!(
            outcome,
            Err(Error::OutOfBounds { value: 6000, .. })
        ));
        match shared.run_with(&own.roots, feeds![own.x => &x, own.ids => &ids], &checked) {
            Err(Error::Nan { position, step, .. }) => {
                assert_eq!((position, step), (vec![5000], Some(1)))
            }
            other => panic!("{other:?}"),
        }
        Ok(())
    });
}
