//! Users' kernels in the builder: what they are given, when they run, and what a failure leaves.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use eingraph::{AnyTensor, Config, DType, Error, Extent, Graph, Kernel, Result, Session, feeds};
use ndarray::{Array1, Array2, array, s};
use rayon::prelude::*;

/// `kernel` on `x`, with a result of the same type.
pub fn apply(kernel: &Kernel, x: &AnyTensor) -> Result<AnyTensor> {
    let results = [(x.dtype(), x.shape())];
    Ok(x.graph().call_kernel(kernel, &[x], &results)?.remove(0))
}

/// A kernel that adds twice its input to its output, and the number of its calls.
fn doubling() -> (Kernel, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let kernel = Kernel::new("double", move |call| {
        counter.fetch_add(1, SeqCst);
        let (x, mut y) = (call.input::<f64>(0)?, call.output::<f64>(0)?);
        let x = x.as_slice().ok_or("the input is not in C order")?;
        let y = y.as_slice_mut().ok_or("the output is not in C order")?;
        y.iter_mut().zip(x).for_each(|(y, x)| *y += 2.0 * x);
        Ok(())
    });
    (kernel, calls)
}

/// Copies its input, but fails on a 1 and panics on a 2.
fn fussy() -> Kernel {
    Kernel::new("fussy", |call| {
        let x = call.input::<f64>(0)?;
        call.output::<f64>(0)?.assign(&x);
        assert!(x.iter().all(|&x| x != 2.0), "a two");
        if x.iter().any(|&x| x == 1.0) {
            "one".parse::<u8>()?;
        }
        Ok(())
    })
}

fn vector(graph: &Graph) -> Result<AnyTensor> {
    graph.input("x", DType::F64, [Extent::dimension("N")])
}

fn values(session: &Session, y: &AnyTensor, x: &[f64]) -> Result<Vec<f64>> {
    let y = session.run(y, feeds!["x" => x])?.into_array::<f64>()?;
    Ok(y.iter().copied().collect())
}

#[test]
fn arrays_are_in_c_order_and_results_start_as_zeros() -> Result<()> {
    let (graph, (kernel, _)) = (Graph::new(), doubling());
    let x = graph.input("x", DType::F64, [40, 40])?;
    let once = apply(&kernel, &x)?;
    let twice = apply(&kernel, &(apply(&kernel, &once.transpose(&[1, 0])?)? + 1)?)?;
    let all = Array2::from_shape_fn((80, 40), |(i, j)| (40 * i + j) as f64);
    let session = Session::new(&graph);
    for given in [all.slice(s![3..43, ..]), all.slice(s![..;-2, ..])].repeat(2) {
        let found = session.run(&twice, feeds![x => given])?;
        assert_eq!(
            found.into_array::<f64>()?,
            (&given.t() * 8.0 + 2.0).into_dyn()
        );
    }
    Ok(())
}

#[test]
fn a_kernel_takes_and_gives_arrays_of_any_type_and_size() -> Result<()> {
    let summary = Kernel::new("summary", |call| {
        assert!(call.input_dtypes().eq([DType::F64, DType::I32]));
        assert_eq!(call.output_dtypes().len(), 3);
        let (x, bias) = (call.input::<f64>(0)?, call.input::<i32>(1)?);
        call.output::<bool>(0)?.assign(&x.mapv(|x| x > 0.0));
        call.output::<i32>(1)?.fill(x.len() as i32 + bias.sum());
        Ok(())
    });
    let graph = Graph::new();
    let (x, bias) = (vector(&graph)?, graph.constant(10_i32)?);
    let types = [
        (DType::Bool, x.shape()),
        (DType::I32, vec![]),
        (DType::C64, vec![2.into()]),
    ];
    let results = graph.call_kernel(&summary, &[&x, &bias], &types)?;
    let session = Session::new(&graph);
    for given in [&[1.0, -1.0][..], &[]] {
        let found = session.run(&results, feeds![x => given])?;
        let signs = Array1::from_iter(given.iter().map(|&x| x > 0.0));
        assert_eq!(found[0], signs.into());
        assert_eq!(found[1], ndarray::arr0(10 + given.len() as i32).into());
        assert_eq!(found[2], Array1::<eingraph::c64>::zeros(2).into());
    }
    Ok(())
}

#[test]
fn equal_calls_are_merged_and_those_that_nothing_needs_never_run() -> Result<()> {
    let (graph, (kernel, calls)) = (Graph::new(), doubling());
    let (x, one) = (vector(&graph)?, graph.constant(&[1.0])?);
    let session = Session::new(&graph);
    let count = |y: &AnyTensor, expected: f64| {
        session.plan(y, feeds![x => &[3.0]])?;
        assert_eq!(calls.load(SeqCst), 0, "planning runs no kernel");
        assert_eq!(values(&session, y, &[3.0])?, [expected]);
        Ok::<_, Error>(calls.swap(0, SeqCst))
    };
    assert_eq!(
        count(&(apply(&kernel, &x)? + apply(&kernel, &x)?)?, 12.0)?,
        1
    );
    assert_eq!(count(&(apply(&kernel, &one)? + x.sum(&[0])?)?, 5.0)?, 1);

    let repeat = |steps: usize, is_invariant: bool| {
        let last = graph.repeat(steps, &[&x], |_, y| {
            let operand = if is_invariant { &x } else { &y[0] };
            Ok(vec![(apply(&kernel, operand)? + &y[0])?])
        });
        Ok::<_, Error>(last?.remove(0))
    };
    assert_eq!(count(&repeat(3, false)?, 81.0)?, 3);
    assert_eq!(count(&repeat(3, true)?, 21.0)?, 1);
    assert_eq!(count(&repeat(0, true)?, 3.0)?, 0);
    Ok(())
}

#[test]
fn an_error_or_a_panic_fails_the_run_and_leaves_the_session_whole() -> Result<()> {
    let graph = Graph::new();
    let (x, kernel) = (vector(&graph)?, fussy());
    let total = graph.variable("total", &graph.constant(0.0)?)?;
    let looped = graph.repeat(2, &[&x], |_, y| Ok(vec![apply(&kernel, &y[0])?]))?;
    let direct = graph.name_scope("own", || apply(&kernel, &x))?;
    let session = Session::with_config(&graph, &Config::default().threads(2));
    for (y, before) in [(&direct, 0.0), (&looped[0], 7.0)] {
        let add = total.assign((&total + y.sum(&[0])?)?)?;
        let error = values(&session, &add, &[5.0, 1.0]).unwrap_err();
        assert!(error.source().unwrap().is::<std::num::ParseIntError>());
        let Error::Kernel { kernel, reason, .. } = values(&session, &add, &[2.0, 5.0]).unwrap_err()
        else {
            panic!("it is another error");
        };
        assert_eq!([kernel, reason], ["fussy", "it panicked: a two"]);
        assert_eq!(values(&session, &add, &[3.0, 4.0])?, [before + 7.0]);
    }

    assert_eq!(
        values(&session, &direct, &[1.0]).unwrap_err().to_string(),
        "the kernel `fussy` failed in `own/extern`: invalid digit found in string"
    );
    Ok(())
}

#[test]
fn a_kernel_that_asks_for_the_wrong_array_fails() -> Result<()> {
    let graph = Graph::new();
    let (x, session) = (vector(&graph)?, Session::new(&graph));
    let reason = |ask: fn(&eingraph::KernelCall<'_>) -> Result<()>| {
        let y = apply(&Kernel::new("k", move |call| Ok(ask(call)?)), &x).unwrap();
        match values(&session, &y, &[1.0]) {
            Err(Error::Kernel { reason, .. }) => reason,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(
        reason(|call| call.input::<f32>(0).map(drop)),
        "input 0 holds f64, not f32"
    );
    assert_eq!(
        reason(|call| call.output::<f64>(1).map(drop)),
        "there is no output 1, since the call has 1 output"
    );
    assert_eq!(
        reason(|call| call.output::<f64>(0).and(call.output::<f64>(0)).map(drop)),
        "output 0 has been taken already"
    );
    let version = graph.version();
    assert!(graph.call_kernel(&fussy(), &[&x], &[]).is_err());
    assert!(
        Graph::new()
            .call_kernel(&fussy(), &[&x], &[(DType::F64, vec![])])
            .is_err()
    );
    assert_eq!(graph.version(), version);
    Ok(())
}

#[test]
fn a_kernel_may_use_rayon_and_run_other_graphs() -> Result<()> {
    let squares = Kernel::new("squares", |call| {
        let (x, mut y) = (call.input::<f64>(0)?, call.output::<f64>(0)?);
        let pairs = y.as_slice_mut().unwrap().par_iter_mut();
        (pairs.zip(x.as_slice().unwrap())).try_for_each(|(y, &x)| {
            let x = array![x].into_dyn();
            *y = eingraph::einsum("i,i->", &[x.view(), x.view()])?.sum();
            Ok(())
        })
    });
    let graph = Graph::new();
    let x = vector(&graph)?;
    // Chains that are long enough to run side by side.
    let chain = |n: i32| apply(&squares, &(0..9).try_fold((&x + n)?, |y, _| y.cumsum(0))?);
    let y = (chain(0)? + chain(1)?)?;
    let session = Session::with_config(&graph, &Config::default().threads(2));
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(2)
        .build()
        .unwrap();
    let expected = [1.0 + 4.0, 81.0 + 361.0];
    assert_eq!(values(&session, &y, &[1.0, 0.0])?, expected);
    assert_eq!(
        pool.install(|| values(&session, &y, &[1.0, 0.0]))?,
        expected
    );
    Ok(())
}

#[test]
fn what_holds_a_kernel_may_cross_threads_and_panics() {
    fn is_safe<T: Send + Sync + std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    is_safe::<(Kernel, Error, AnyTensor, Graph)>();
    let kernel = fussy();
    assert_eq!(kernel, kernel.clone());
    assert_ne!(kernel, kernel.renamed("fussy"));
    assert_eq!(kernel.renamed("other").name(), "other");
}
