//! A function that is called again is stored once, and means and plans what it would written out.

use std::cell::Cell;

use eingraph::{DType, Dyn, Extent, Graph, Place, Result, Session, Tensor, feeds, graph};
use ndarray::array;

use crate::assert_fails;

type Vector = Tensor<f64, (Dyn,)>;

graph! {
    fn step<N>(x: f64[N]) -> f64[N] { sin(x) * 0.9 + 0.1 }
    fn small<N>(x: f64[N]) -> f64[N] { let y = step(step(step(step(step(x))))); y }
    fn large<N>(x: f64[N]) -> f64[N] { let inner = small(x); small(inner) }
    fn huge<N>(x: f64[N]) -> f64[N] { large(large(large(large(large(large(x)))))) }

    fn cell<N>(x: f64[N], other: f64[N]) -> (f64[N], f64[], f64[N], f64[N]) {
        let h = small(small(x));
        let y = small(small(h));
        (h, sum[i](y[i]), x, small(small(other)))
    }
}

fn vector(graph: &Graph, name: &str) -> Result<Vector> {
    graph
        .input(name, DType::F64, [Extent::dimension("N")])?
        .typed()
}

fn calls(graph: &Graph) -> usize {
    let operations = graph.operations();
    operations.iter().filter(|op| op.kind() == "call").count()
}

/// The first and the third result of `call`, of which only the first is written out.
fn first_and_later<R>(graph: &Graph, call: impl Fn() -> Result<R>) -> Result<[R; 2]> {
    let (first, _) = (call()?, call()?);
    let (before, later) = (calls(graph), call()?);
    assert!(calls(graph) > before);
    Ok([first, later])
}

#[test]
fn a_thousand_calls_make_a_small_graph() -> Result<()> {
    let graph = Graph::new();
    let x = vector(&graph, "x")?;
    let y = (0..1000).try_fold(x.clone(), |y, _| huge(&y))?;
    assert!(graph.version() < 3000, "{}", graph.version());
    let expected = (0..60_000).fold(2.0_f64, |x, _| x.sin() * 0.9 + 0.1);
    let found = Session::new(&graph).run(&y, feeds![x => &[2.0]])?;
    assert!((found[0] - expected).abs() < 1e-12);

    let (bytes, imported) = (graph.as_graph_def(&Default::default())?, Graph::new());
    assert!(bytes.len() < 3 << 19, "{}", bytes.len());
    imported.import_graph_def(&bytes, &Default::default())?;
    assert!(imported.version() < 3000, "{}", imported.version());
    Ok(())
}

#[test]
fn a_later_call_has_the_plan_and_the_bits_of_the_first() -> Result<()> {
    let graph = Graph::new();
    let (x, session) = (vector(&graph, "x")?, Session::new(&graph));
    let looped = || {
        let last = graph.repeat(3, &[&x], |_, y| Ok(vec![(&y[0] + large(&x)?)?]))?;
        last[0].typed()
    };
    let (first_loop, later_loop): (Vector, _) = (looped()?, looped()?);
    let graph_of_calls = Graph::new();
    let z = vector(&graph_of_calls, "x")?;
    let pairs = [
        (session, [first_loop, later_loop]),
        (
            Session::new(&graph_of_calls),
            first_and_later(&graph_of_calls, || large(&z))?,
        ),
    ];
    for (session, both) in pairs {
        let feeds = || feeds!["x" => &[0.3, -2.0]];
        let steps = |y: &Vector| {
            let plan = session.plan(y, feeds())?.to_string();
            let work = |row: &str| row.rsplit("  ").next().map(str::to_owned);
            Ok::<_, eingraph::Error>(Vec::from_iter(plan.lines().map(work)))
        };
        assert_eq!(steps(&both[0])?, steps(&both[1])?);
        assert_eq!(
            session.run(&both[0], feeds())?,
            session.run(&both[1], feeds())?
        );
    }
    Ok(())
}

#[test]
fn results_keep_what_they_depend_on() -> Result<()> {
    let graph = Graph::new();
    let x = vector(&graph, "x")?;
    let other = graph
        .input("other", DType::F64, x.shape())?
        .typed::<f64, (Dyn,)>()?;
    let both = first_and_later(&graph, || cell(&x, &other))?;
    let session = Session::new(&graph);
    let [first, later] = both.map(|(h, loss, same, _)| {
        assert_eq!(*same, *x);
        let slopes = loss.grads(&[&h, &x])?;
        let slopes = session.run(&slopes, feeds![x => &[0.5]])?;
        let fed = session.run(&loss, feeds![h => &[3.0]])?;
        Ok::<_, eingraph::Error>((slopes, fed))
    });
    let first = first?;
    assert!(first.0[0].clone().into_array::<f64>()?.sum() > 0.0);
    assert_eq!(first, later?);
    Ok(())
}

#[test]
fn places_and_reads_are_those_of_the_call() -> Result<()> {
    graph! {
        fn apart<N>(x: f64[N]) -> (f64[N], f64[N]) {
            on(worker = 1) { let a: f64[N] = large(x); }
            let b: f64[N] = large(-x);
            (a, b)
        }
    }
    let graph = Graph::new();
    let w = graph
        .variable("w", &graph.constant(&[1.0])?)?
        .typed::<f64, (Dyn,)>()?;
    let update = w.assign((&w + 1)?)?;
    let call = || {
        graph.on(Place::worker(2), || {
            graph.control_dependencies(&update, || apart(&w))
        })
    };
    for (a, b) in first_and_later(&graph, call)? {
        assert_eq!(
            [a.done().place(), b.done().place()],
            [1, 2].map(Place::worker)
        );
        assert_eq!(Session::new(&graph).run(&a, feeds![])?, large::run(&[2.0])?);
    }
    Ok(())
}

#[test]
fn errors_name_the_node_in_the_call_that_failed() -> Result<()> {
    graph! {
        fn pick<N>(x: f64[N], at: i64[]) -> f64[] {
            let table: f64[N] = large(x);
            let mut y = 0.0;
            for t in 0..2 { let position = at + t; y += table[position[]]; }
            y + x[2]
        }
        fn thrice<N>(x: f64[N], at: i64[]) -> f64[] {
            let a = pick(x, 0);
            let b = pick(x, 0);
            let c = pick(x, at);
            a + b + c
        }
    }
    assert_fails(thrice::run(&[0.0; 3], 2), "`c/pick/");
    assert_fails(thrice::run(&[0.0; 2][..], 0), "position 2 is out of bounds");
    Ok(())
}

#[test]
fn the_nodes_of_a_first_or_a_small_call_and_all_results_have_names() -> Result<()> {
    graph! {
        fn named<N>(x: f64[N]) -> f64[N] { let inner: f64[N] = large(x); let y = -inner; y }
    }
    let graph = Graph::new();
    let x = vector(&graph, "x")?;
    for _ in 0..3 {
        small(&x)?;
        named(&x)?;
    }
    for name in ["named/inner", "named_2/y"] {
        graph.tensor(name)?;
    }
    assert!(
        graph
            .operations()
            .iter()
            .any(|op| op.name().starts_with("small_2/y/step"))
    );
    let other = Graph::new();
    let x = vector(&other, "x")?;
    first_and_later(&other, || large(&x))?;
    assert_fails(other.tensor("large_2/inner"), "return it from `large`");
    Ok(())
}

#[test]
fn plain_rust_runs_for_every_call() -> Result<()> {
    thread_local! {
        static CALLS: Cell<i32> = const { Cell::new(0) };
    }
    fn counted(x: &Tensor<f64, ()>) -> Result<Tensor<f64, ()>> {
        let count = x
            .graph()
            .constant(f64::from(CALLS.replace(CALLS.get() + 1)))?;
        (x + x.graph().variable("count", &count)?)?.typed()
    }
    fn chosen(x: &Tensor<f64, ()>) -> Result<Tensor<f64, ()>> {
        if CALLS.get() < 4 { keep(x) } else { negate(x) }
    }
    graph! {
        fn keep(x: f64[]) -> f64[] { x * 1 }
        fn negate(x: f64[]) -> f64[] { -x }
        fn add(x: f64[]) -> f64[] { counted(x) }
        fn outer(x: f64[]) -> f64[] { add(x) }
        fn choose(x: f64[]) -> f64[] { chosen(x) }
    }
    let graph = Graph::new();
    let zero = graph.constant(0.0)?.typed::<f64, ()>()?;
    let all = (0..5)
        .map(|_| choose(&outer(&zero)?))
        .collect::<Result<Vec<_>>>()?;
    assert_eq!(
        Session::new(&graph).run(&all, feeds![])?,
        [0.0, 1.0, 2.0, -3.0, -4.0]
    );
    Ok(())
}

#[test]
fn a_build_that_fails_leaves_no_trace() -> Result<()> {
    graph! {
        graph Refused {
            dim K;
            input x: f64[2];
            let y: f64[2] = large(x);
            let z: f64[2] = large(y);
            pub let last = z[K];
        }
    }
    let (graph, fresh) = (Graph::new(), Graph::new());
    assert!(Refused::new_in(&graph, 2).is_err());
    for graph in [&graph, &fresh] {
        Refused::new_in(graph, 1)?;
    }
    assert_eq!(graph.to_string(), fresh.to_string());
    Ok(())
}

#[test]
fn threads_may_call_one_function_in_one_graph() -> Result<()> {
    let graph = Graph::new();
    let x = vector(&graph, "x")?;
    let build = || (0..5).try_fold(x.clone(), |y, _| large(&y));
    let built = std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(build)).map(|x| x.join()));
    let expected = (0..5).try_fold(array![1.0], |y, _| large::run(&y))?;
    for y in built {
        assert_eq!(
            Session::new(&graph).run(&y.unwrap()?, feeds![x => &[1.0]])?,
            expected
        );
    }
    Ok(())
}
