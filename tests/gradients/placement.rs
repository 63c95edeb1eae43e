//! Where the nodes of a gradient go.

use eingraph::{AnyTensor, DType, Device, Graph, Place, Result, Session, feeds};
use ndarray::array;

use crate::places::{assert_all_at, assert_places};

const CPU: Device = Device::Cpu;

/// `x` and a loss, with `sin`, `exp` and `tanh` between them at these places.
fn chain(graph: &Graph, places: [Place; 3]) -> Result<(AnyTensor, AnyTensor)> {
    let x = graph.input("x", DType::F64, [2])?;
    let y = graph.on(places[0], || x.sin())?;
    let y = graph.on(places[1], || y.exp())?;
    let y = graph.on(places[2], || y.tanh())?;
    Ok((x, y.sum(&[0])?))
}

#[test]
fn rules_take_the_place_of_their_forward_node_but_for_a_split() -> Result<()> {
    let cases = [
        (Place::worker(1), "worker = 1"),
        (Place::worker(1).device(CPU), "worker = 1, device = cpu"),
        (Place::everywhere(), "everywhere"),
        (Place::anywhere().device(CPU), "device = cpu"),
        (Place::split(0), "anywhere"),
        (Place::split(0).device(CPU), "device = cpu"),
    ];
    let run =
        |slope: &AnyTensor| Session::new(slope.graph()).run(slope, feeds!["x" => &[0.5, -1.0]]);
    let (x, loss) = chain(&Graph::new(), [Place::anywhere(); 3])?;
    let unplaced = run(&loss.grad(&x)?)?;
    for (forward, backward) in cases {
        for around in [Place::anywhere(), Place::worker(9)] {
            let graph = Graph::new();
            let (x, loss) = chain(&graph, [Place::worker(4), forward, Place::anywhere()])?;
            let slope = graph.on(around, || loss.grad(&x))?;
            assert_all_at(&graph, "grad/sin/", "worker = 4");
            assert_all_at(&graph, "grad/exp/", backward);
            assert_all_at(&graph, "grad/tanh/", &around.to_string());
            assert_eq!(slope.done().place(), around);
            assert_eq!(run(&slope)?, unplaced);
        }
    }
    Ok(())
}

#[test]
fn a_gradient_is_beside_its_variable_unless_it_is_asked_for_elsewhere() -> Result<()> {
    let graph = Graph::new();
    let w = graph.on(Place::worker(1), || {
        graph.variable("w", &graph.constant(3.0)?)
    })?;
    let loss = graph.on(Place::worker(2), || w.pow(3))?;
    let slope = loss.grad(&w)?;
    assert_eq!(slope.done().place(), Place::worker(1));
    let moved = graph.on(Place::worker(3), || loss.grad(&w))?;
    assert_eq!(moved.done().place(), Place::worker(3));
    assert_eq!(moved.done().inputs(), std::slice::from_ref(&slope));

    let curvature = slope.grad(&w)?.typed::<f64, ()>()?;
    assert_all_at(&graph, "grad/pow/", "worker = 2");
    assert_all_at(&graph, "grad/grad/pow/", "worker = 2");
    assert_eq!(Session::new(&graph).run(&curvature, feeds![])?, 18.0);
    Ok(())
}

#[test]
fn the_loops_of_a_gradient_go_where_the_forward_loop_is() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, ())?;
    let square = |_: &AnyTensor, y: &[AnyTensor]| Ok(vec![(&y[0] * &y[0])?]);
    let y = graph.on(Place::worker(1), || graph.repeat(2, &[&x], square))?;
    let slope = y[0].grad(&x)?.typed::<f64, ()>()?;
    assert_places(
        &graph,
        &[
            ("grad/loop/loop", "worker = 1"),
            ("grad/loop/loop_1", "worker = 1"),
        ],
    );
    assert_eq!(Session::new(&graph).run(&slope, feeds![x => 2.0])?, 32.0);
    Ok(())
}

#[test]
fn a_gradient_in_a_step_stays_in_its_loop() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, [2])?;
    let loss = graph.on(Place::worker(1), || (&x * &x)?.sum(&[0]))?;
    let step = |_: &AnyTensor, y: &[AnyTensor]| Ok(vec![(&y[0] + loss.grad(&x)?)?]);
    let y = graph.on(Place::worker(2), || graph.repeat(2, &[&x], step))?;
    let y = Session::new(&graph).run(&y[0], feeds![&x => &[1.0, 2.0]])?;
    assert_eq!(y, array![5.0, 10.0].into());

    loss.grad(&x)?;
    assert_all_at(&graph, "grad/mul/", "worker = 1");
    Ok(())
}
