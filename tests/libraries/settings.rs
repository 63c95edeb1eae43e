//! Defaults that are formulas, and `ensure`, with which a library refuses its callers' settings.

use eingraph::{Config, Graph, ImportOptions, Session, feeds, graph};
use ndarray::array;

use crate::assert_fails;

mod library {
    eingraph::graph! {
        pub fn scaled<T: Float, D>(x: T[..., D], by: T[D] = 1 / D) -> T[..., D] { x * by }

        pub fn front<N>(x: f32[N], count: usize) -> f32[count] {
            let x = ensure(x, count > 0 & count % 2 == 0, "`count` must be even, and not 0");
            let y[i: count] = x[i];
            y
        }

        pub fn root(x: f64[]) -> f64[] { sqrt(ensure(x, x >= 0, "a root needs a number that is not negative")) }
    }
}

graph! {
    use library::{front, root, scaled};

    fn shares<N>(x: f32[2 * N]) -> f32[2 * N] { scaled(x) }
    fn all_but_one<N>(x: f32[N + 1]) -> f32[N] { front(x, N) }
    fn slope(x: f64[]) -> f64[] { grad(root(x), x) }
    fn by_constant(x: f64[]) -> f64[] { x * root(4) }
    fn when_asked<N>(x: f32[N], is_asked: bool[]) -> f32[N] {
        if is_asked { ensure(x, N > 1, "one is too few") } else { x }
    }

    graph Root {
        input x: f64[];
        pub let y = root(x);
    }
}

#[test]
fn a_default_is_computed_from_the_extents_of_its_call() {
    assert_eq!(shares::run(&[4.0; 4]).unwrap(), array![1.0, 1.0, 1.0, 1.0]);
    assert_eq!(shares::run(&[4.0; 2]).unwrap(), array![2.0, 2.0]);
}

#[test]
fn a_test_of_extents_is_checked_before_the_run() {
    assert_eq!(
        all_but_one::run(&[1.0, 2.0, 3.0]).unwrap(),
        array![1.0, 2.0]
    );
    assert_fails(
        all_but_one::run(&[1.0, 2.0]),
        "`count` must be even, and not 0",
    );
    assert_fails(all_but_one::run(&[1.0]), "`count` must be even, and not 0");
}

#[test]
fn a_test_in_a_side_counts_only_when_that_side_runs() {
    assert_eq!(when_asked::run(&[3.0], false).unwrap(), array![3.0]);
    assert_fails(when_asked::run(&[3.0], true), "one is too few");
}

#[test]
fn a_test_of_values_is_checked_by_the_run_unless_it_is_constant() {
    assert_eq!(slope::run(4.0).unwrap(), 0.25);
    assert_fails(
        slope::run(-4.0),
        "a root needs a number that is not negative",
    );
    let plan = by_constant::prepare(&Config::default())
        .unwrap()
        .plan(1.0)
        .unwrap();
    assert!(!plan.to_string().contains("branch"), "{plan}");
}

#[test]
fn a_stored_graph_keeps_its_tests() {
    let (original, graph) = (Graph::new(), Graph::new());
    Root::new_in(&original).unwrap();
    let stored = original.as_graph_def(&Default::default()).unwrap();
    graph
        .import_graph_def(&stored, &ImportOptions::default().prefix(""))
        .unwrap();
    let run = |x: f64| Session::new(&graph).run("y", feeds!["x" => x]);
    assert_eq!(run(9.0).unwrap(), ndarray::arr0(3.0).into());
    assert_fails(run(-9.0), "a root needs a number that is not negative");
}
