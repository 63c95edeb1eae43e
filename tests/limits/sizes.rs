//! Tensors too large to allocate or to address, and extents that overflow.

use eingraph::{AnyTensor, Config, DType, Error, Extent, Graph, Result, Session, feeds, graph};
use ndarray::{Array1, arr0};

use crate::{CAP, assert_fails, assert_usable, confined, export};

#[track_caller]
fn assert_out_of_memory<T>(outcome: Result<T>, least: usize) {
    match outcome.map(drop) {
        Err(Error::OutOfMemory { bytes, .. }) => assert!(bytes >= least, "{bytes}"),
        other => panic!("{other:?}"),
    }
}

type Formula = fn(&AnyTensor) -> Result<AnyTensor>;

/// Each needs as much memory as the vector that it is given, or more.
const HUNGRY: [Formula; 11] = [
    |x| Ok(x.clone()),
    |x| x.exp(),
    |x| x.cumsum(0)?.sum(&[0]),
    |x| AnyTensor::concat(&[x, x], 0)?.cumsum(0)?.max(&[0]),
    |x| x.pad(&[(1, 1)], 0.0),
    |x| x.gather(&x.cast(DType::I64)?, 0)?.sum(&[0]),
    |x| x.scatter_add(&x.cast(DType::I64)?, 0, 1.0)?.sum(&[0]),
    |x| x.graph().constant(1_i64)?.uniform(DType::F64, x.shape()),
    |x| x.softmax(0)?.prod(&[0])?.grad(x),
    |x| {
        x.graph()
            .repeat(2, &[x], |_, x| Ok(vec![x[0].cumsum(0)?]))?[0]
            .sum(&[0])
    },
    |x| {
        // The gradient keeps what each step carried.
        let (graph, start) = (x.graph(), x.graph().constant(0.5)?);
        let last = graph.repeat(&x.shape()[0], &[&start], |_, y| Ok(vec![y[0].sin()?]))?;
        last[0].grad(&start)
    },
];

#[test]
fn results_and_intermediates_that_do_not_fit_are_errors() {
    confined(|| {
        let (graph, zero) = (Graph::new(), arr0(0.0));
        let x = graph.input("x", DType::F64, [Extent::dimension("N")])?;
        let configs = [true, false].map(|optimize| Config::default().optimize(optimize));
        let sessions = configs.map(|config| Session::with_config(&graph, &config));
        for (formula, session) in HUNGRY
            .iter()
            .flat_map(|f| sessions.iter().map(move |s| (f, s)))
        {
            let y = formula(&x)?;
            let run = |len: usize| session.run(&y, feeds![x => zero.broadcast(len).unwrap()]);
            assert_out_of_memory(run(CAP / 8), CAP);
            for len in [1 << 40, (1 << 60) + 1, 1 << 62, isize::MAX as usize] {
                use Error::{Invalid, OutOfMemory, TooLarge};
                let error = run(len).unwrap_err();
                let overflows =
                    matches!(&error, Invalid { message, .. } if message.contains("overflows"));
                assert!(
                    overflows || matches!(error, OutOfMemory { .. } | TooLarge { .. }),
                    "{error}"
                );
            }
            run(5)?;
        }
        Ok(())
    });
}

#[test]
fn products_that_do_not_fit_are_errors() {
    confined(|| {
        let one = arr0(1.0_f32);
        for side in [1 << 15, 1 << 31] {
            let [tall, wide] =
                [[side, 2], [2, side]].map(|shape| one.broadcast(&shape[..]).unwrap());
            assert_out_of_memory(
                eingraph::einsum("ij,jk", &[tall.clone(), wide.clone()]),
                CAP,
            );
            assert_out_of_memory(eingraph::tensordot(&tall, &wide, 1), CAP);
        }
        let long = one.broadcast(&[1 << 32][..]).unwrap();
        let square = eingraph::einsum("i,j", &[long.clone(), long]);
        assert_fails(
            square,
            "[4294967296, 4294967296], which is too large to address",
        );
        Ok(())
    });
}

#[test]
fn constants_and_variables_that_do_not_fit_are_errors() {
    confined(|| {
        let (graph, one) = (Graph::new(), arr0(1.0));
        let session = Session::new(&graph);
        for len in [CAP / 8, 1 << 62] {
            let feed = one.broadcast(len).unwrap();
            assert_out_of_memory(graph.constant(feed), CAP);

            // The planner would like to fold this, since no feed bears on it.
            let x = graph.input("x", DType::F64, ())?;
            let y = (graph.arange(DType::F64, len)?.cumsum(0)?.max(&[0])? + &x)?;
            assert_out_of_memory(session.run(&y, feeds![x => 1.0]), CAP);

            let ones = graph.ones(DType::F64, [len])?;
            let initialised = graph.variable("v", &ones)?;
            let unset = graph.unset_variable("w", DType::F64, [len])?;
            assert_out_of_memory(session.run(initialised.slice(0, 0, 1, 1)?, feeds![]), CAP);
            assert_out_of_memory(session.set(&unset, feed), CAP);
            assert_out_of_memory(session.run(unset.assign(&ones)?.done(), feeds![]), CAP);
            assert_usable(&session);
        }
        let huge = graph.unset_variable("v", DType::F64, [1 << 32, 0, 1 << 32]);
        assert_fails(huge, "too large to address");
        Ok(())
    });
}

/// There is room for the array and one copy.
#[test]
fn a_constant_is_copied_once_and_saving_it_can_fail() {
    confined(|| {
        let (graph, bytes) = (Graph::new(), CAP / 8 * 3);
        let zeros = Array1::<f64>::zeros(bytes / 8);
        graph.constant(&zeros)?;
        assert_out_of_memory(graph.constant(&zeros), bytes);
        assert_out_of_memory(export(&graph), bytes);
        assert_usable(&Session::new(&graph));
        Ok(())
    });
}

type Sized = fn(&AnyTensor, Extent) -> Result<AnyTensor>;

/// Each overflows when the extent, which is also the length of the vector, is 2⁶².
const OVERFLOWING: [Sized; 12] = [
    |x, n| x.graph().zeros(DType::F64, [&n * 2]),
    |x, n| x.graph().size(DType::I64, &n * &n),
    |x, n| x.graph().eye(DType::F64, n),
    |x, _| AnyTensor::einsum("i,j", &[x, x]),
    |x, _| AnyTensor::concat(&[x, x], 0),
    |x, n| x.pad(&[(&n, &n)], 0.0),
    |x, n| x.windows(0, &n / 2, 1),
    |x, n| x.slice(0, &n - 1, 3, isize::MAX),
    |x, n| x.reshape([&n, &n]),
    |x, n| x.broadcast_to([Extent::from(4), n])?.sum(&[0, 1]),
    |x, n| x.graph().constant(1_i64)?.normal(DType::F64, [&n, &n]),
    |x, n| {
        Ok(x.graph()
            .repeat(&n * 2, &[x], |_, x| Ok(x.to_vec()))?
            .remove(0))
    },
];

#[test]
fn extents_that_overflow_are_errors_when_they_are_known() {
    confined(|| {
        let (graph, zero, len) = (Graph::new(), arr0(0.0), 1_usize << 62);
        let session = Session::new(&graph);
        for extent in [Extent::from(len), Extent::dimension("N")] {
            let x = graph.input("x", DType::F64, [&extent])?;
            for (position, formula) in OVERFLOWING.iter().enumerate() {
                let feeds = feeds![x => zero.broadcast(len).unwrap()];
                let outcome = formula(&x, extent.clone()).and_then(|y| session.plan(&y, feeds));
                let message = outcome.map(drop).expect_err("it is planned").to_string();
                let is_clear = ["overflows", "too large to address", "cannot reshape"]
                    .iter()
                    .any(|reason| message.contains(reason));
                assert!(is_clear, "formula {position} on {extent}: {message}");
            }
        }
        assert_fails(graph.input("x", DType::F64, [usize::MAX]), "overflows");
        let squares = (0..64).fold(Extent::dimension("N") + 1, |n, _| &n * &n);
        assert_fails(graph.input("x", DType::F64, [squares]), "512 terms");
        assert_usable(&session);
        Ok(())
    });
}

#[test]
fn a_block_refuses_them_too() {
    graph! {
        fn cube<N>(x: f32[N]) -> f32[N * N * N] { reshape(einsum("i,j,k", x, x, x), [-1]) }
        fn count<N>(x: f32[N]) -> f32[] {
            let mut total = 0.0;
            for _ in 0..N * N * N { total += x[0]; }
            total
        }
    }
    confined(|| {
        let one = arr0(1.0_f32);
        let ones = |len: usize| one.broadcast(len).unwrap();
        assert_out_of_memory(cube::run(ones(1 << 10)), 4 * CAP);
        assert_fails(cube::run(ones(1 << 21)), "too large to address");
        assert_fails(count::run(ones(1 << 21)), "overflows");
        assert_eq!(cube::run(ones(2))?.len(), 8);
        assert_eq!(count::run(ones(2))?, 8.0);
        Ok(())
    });
}
