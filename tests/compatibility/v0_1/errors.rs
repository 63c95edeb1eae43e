//! Which error each mistake gives, and its fields.

use std::time::Duration;

use eingraph::ndarray::{Array1, ArrayD};
use eingraph::{Config, DType, Error, Extent, Graph, Result, RunOptions, Session, feeds, graph};

graph! {
    graph Model<N> {
        input x: i64[N];
        input y: i64[N];
        input pair: i64[2];
        var w: i64[];
        pub let ratio = x / y;
        pub let picked[n] = pair[x[n]];
        pub let one = assign(w, 1);
        pub let two = assign(w, 2);
    }

    fn outer<N>(x: f32[N]) -> f32[N, N] { tensordot(x, x, axes = 0) }
}

macro_rules! fails {
    ($outcome:expr, $pattern:pat $(if $guard:expr)?) => {
        match $outcome.map(drop) {
            Err($pattern) $(if $guard)? => {}
            other => panic!("{other:?}"),
        }
    };
}

#[test]
fn building() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, [2])?;
    fails!(x.sum(&[1]), Error::Invalid { message, .. } if !message.is_empty());
    fails!(Session::new(&Graph::new()).run(&x, feeds![]), Error::OtherGraph { tensor, .. } if tensor == "x");
    fails!(graph.tensor("X"), Error::UnknownName { name, similar: Some(similar), .. } if name == "X" && similar == "x");
    let size = graph.size(DType::I64, Extent::dimension("M"))?;
    fails!(Session::new(&graph).run(&size, feeds![]), Error::UnknownDimension { dimension, .. } if dimension == "M");
    graph.finalize();
    fails!(x.exp(), Error::Finalized { tensor, .. } if tensor == "exp");
    Ok(())
}

#[test]
fn feeding() -> Result<()> {
    let graph = Graph::new();
    let (model, session) = (Model::new_in(&graph)?, Session::new(&graph));
    let run = |feeds| session.run(&model.ratio, feeds);
    let (x, y, matrix) = (&model.x, &model.y, ArrayD::<i64>::zeros(vec![1, 1]));
    fails!(run(feeds![*x => &[1]]), Error::MissingFeeds { tensors, .. } if tensors == ["y"]);
    fails!(run(feeds![*x => &[1], *x => &[1]]), Error::RepeatedFeed { tensor, .. } if tensor == "x");
    fails!(
        run(feeds!["x" => &[1.0], *y => &[1]]),
        Error::WrongElements {
            expected: DType::I64,
            found: DType::F64,
            ..
        }
    );
    fails!(run(feeds![*x => &matrix, *y => &[1]]), Error::WrongRank { expected: 1, found, .. } if found == [1, 1]);
    fails!(
        run(feeds![*x => &[1], *y => &[1, 2]]),
        Error::DimensionConflict {
            axes: [0, 0],
            extents: [1, 2],
            ..
        }
    );
    fails!(
        session.run(&model.pair, feeds![model.pair => &[1][..]]),
        Error::WrongExtent {
            axis: 0,
            found: 1,
            ..
        }
    );
    let mut small = eingraph::ndarray::Array2::zeros((1, 1));
    fails!(outer::run_into(&[1.0, 2.0], &mut small), Error::WrongDestination { expected, .. } if expected == [2, 2]);
    Ok(())
}

#[test]
fn running() -> Result<()> {
    let graph = Graph::new();
    let (model, session) = (Model::new_in(&graph)?, Session::new(&graph));
    let feeds = feeds![model.x => &[5], model.y => &[0], model.pair => &[1, 2]];
    fails!(session.get(&model.w), Error::Unset { variables, .. } if variables == ["w"]);
    fails!(session.run([&model.one, &model.two], feeds![]), Error::UnorderedAssigns { variable, .. } if variable == "w");
    fails!(session.run(&model.ratio, feeds.clone()), Error::Arithmetic { tensor, worker: None, .. } if tensor == "ratio");
    fails!(
        session.run(&model.picked, feeds.clone()),
        Error::OutOfBounds {
            value: 5,
            position: 5,
            axis: 0,
            extent: 2,
            ..
        }
    );
    let options = RunOptions::default().timeout(Duration::ZERO);
    fails!(
        session.run_with(&model.ratio, feeds, &options),
        Error::TimedOut {
            timeout: Duration::ZERO,
            ..
        }
    );

    let limited = outer::prepare(&Config::default().memory_limit(1000))?;
    let error = limited.run(&Array1::ones(1000)).unwrap_err();
    assert!(matches!(
        error,
        Error::OutOfMemory {
            limit: Some(1000),
            ..
        }
    ));
    assert_eq!(error.worker(), None);
    Ok(())
}
