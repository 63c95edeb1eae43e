//! `graph` items: inputs, variables, order and names.

use eingraph::ndarray::array;
use eingraph::{Graph, Result, Session, default_graph, feeds, graph};

graph! {
    /// Least squares, by steps of descent.
    pub graph Regression<B> {
        dim Features;
        input x: f64[B, Features];
        input y: f64[B];
        var w: f64[Features] = zeros();
        var ramp[i]: f64[Features] = i;
        var rate: f64[];
        var steps: i64[] = 0;

        let error = x @ w - y;
        pub let mut loss = sum[n](pow(error[n], 2));
        loss /= B;
        after(assign(w, w - rate * error @ x / B)) {
            pub let step = assign(steps, steps + 1);
        }
    }

    graph Counter {
        var n: i64[] = 0;
        let old = n;
        after(assign(n, n + 1)) {
            pub let new = n;
            pub let still_old = old;
            after(None) { pub let start = n; }
        }
    }
}

#[test]
fn a_model_is_fed_fetched_and_trained() -> Result<()> {
    let graph = Graph::new();
    let model = Regression::new_in(&graph, 2)?;
    let session = Session::new(&graph);
    session.set(&model.rate, 1.0)?;
    let feeds = feeds![model.x => &[[1.0, 0.0], [0.0, 1.0]], model.y => &[2.0, 4.0]];
    assert_eq!(
        session.run((&model.loss, &model.step), feeds.clone())?,
        (10.0, 1)
    );
    assert_eq!(
        session.get((&model.w, &model.ramp))?,
        (array![1.0, 2.0], array![0.0, 1.0])
    );
    assert_eq!(
        session.run("error:0", feeds)?.into_array::<f64>()?.sum(),
        -3.0
    );
    assert_eq!(session.run(&model.loss, feeds!["error" => &[3.0]])?, 9.0);
    Ok(())
}

#[test]
fn reads_are_ordered_by_after() -> Result<()> {
    let counter = Counter::new()?;
    let session = Session::new(&default_graph());
    assert_eq!(
        session.run([&counter.new, &counter.still_old], feeds![])?,
        [1, 0]
    );
    assert_eq!(session.run(&counter.start, feeds![])?, 1);
    assert_eq!(session.get(&counter.n)?, 1);
    Ok(())
}

/// Checkpoints use these names as their keys.
#[test]
fn instances_have_names_of_their_own() -> Result<()> {
    let graph = Graph::new();
    graph.as_default(Counter::new)?;
    Counter::new_in(&graph)?;
    graph.name_scope("critic", || Counter::new_in(&graph))?;
    let variables = graph.variables();
    let names: Vec<&str> = variables.iter().map(eingraph::AnyTensor::name).collect();
    assert_eq!(names, ["n", "n_1", "critic/n"]);
    Ok(())
}
