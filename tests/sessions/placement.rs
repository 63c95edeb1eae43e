//! Places in the builder, and how listings and drawings show them.

use eingraph::{AnyTensor, Device, Graph, Place, Result, Session, feeds};

use crate::places::{assert_all_at, assert_places};
use crate::{assert_fails, input, scalar, variable};

#[test]
fn an_inner_scope_keeps_what_it_does_not_name() -> Result<()> {
    let graph = Graph::new();
    let x = input(&graph, "x");
    graph.on(Place::worker(1), || {
        x.named("a")?;
        graph.on(Place::anywhere().device(Device::Cpu), || {
            x.named("b")?;
            graph.on(Place::split(2), || x.named("c"))?;
            graph.on(Place::anywhere(), || x.named("d"))
        })?;
        graph.control_dependencies(None, || graph.name_scope("e", || &x + 1))?;
        Graph::new().on(Place::everywhere(), || x.named("f"))
    })?;
    x.named("g")?;
    let expected = [
        ("a", "worker = 1"),
        ("b", "worker = 1, device = cpu"),
        ("c", "split = 2, device = cpu"),
        ("d", "anywhere"),
        ("f", "worker = 1"),
        ("g", "anywhere"),
    ];
    assert_places(&graph, &expected);
    assert_all_at(&graph, "e/", "worker = 1");
    Ok(())
}

#[test]
fn an_operation_that_does_nothing_still_moves_its_operand() -> Result<()> {
    let graph = Graph::new();
    let x = graph.on(Place::worker(1), || graph.constant(&[1_i64, 2]))?;
    let same = || x.cast(x.dtype());
    assert_eq!(same()?, x);
    assert_eq!(graph.on(Place::worker(1), same)?, x);
    let moved = graph.on(Place::worker(2), same)?;
    assert_eq!(moved.done().place(), Place::worker(2));
    assert_eq!(
        Session::new(&graph).run(&scalar(moved.sum(&[0])), feeds![])?,
        3
    );
    Ok(())
}

#[test]
fn a_loop_runs_as_a_whole_at_one_place() -> Result<()> {
    let graph = Graph::new();
    let start = graph.on(Place::worker(0), || graph.constant(1_i64))?;
    let repeat = |inner: Place| {
        let step = |_: &AnyTensor, x: &[AnyTensor]| {
            graph.on(inner, || Ok(vec![(&x[0] + &start)?.named("next")?]))
        };
        graph.on(Place::worker(1), || graph.repeat(4, &[&start], step))
    };
    let error = "a loop runs as a whole at one place, but it is `on(worker = 1)` and its `next` is";
    assert_fails(
        repeat(Place::worker(2)),
        &format!("{error} `on(worker = 2)`\nhelp:"),
    );
    assert_fails(
        repeat(Place::anywhere()),
        &format!("{error} `on(anywhere)`"),
    );
    assert_eq!(graph.version(), 1);

    let last = repeat(Place::worker(1))?.remove(0);
    assert_eq!(last.done().place(), Place::worker(1));
    assert_eq!(Session::new(&graph).run(&scalar(Ok(last)), feeds![])?, 5);
    Ok(())
}

#[test]
fn listings_and_drawings_show_only_the_places_that_were_given() -> Result<()> {
    let graph = Graph::new();
    let x = input(&graph, "x");
    let count = graph.on(Place::everywhere(), || Ok(variable(&graph, "count", 4)))?;
    let place = Place::worker(2).device(Device::Cpu);
    graph.on(place, || graph.control_dependencies(&count, || -&x))?;
    let listing = "x: i64[] = input\n\
        constant: i64[] = constant(4) on(everywhere)\n\
        count: i64[] = variable(constant) on(everywhere)\n\
        neg: i64[] = neg(x) after count on(worker = 2, device = cpu)\n";
    assert_eq!(graph.to_string(), listing);
    let dot = graph.to_dot();
    assert!(dot.contains(r#""x\ninput\ni64[]""#), "{dot}");
    assert!(
        dot.contains(r#""neg\ni64[]\non(worker = 2, device = cpu)""#),
        "{dot}"
    );
    Ok(())
}
