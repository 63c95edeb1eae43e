//! The traits and types that users' generic code names.

use std::fmt::Debug;

use eingraph::ndarray::{Array1, array};
use eingraph::{
    AnyFeed, AnyTensor, Const, DType, Dependencies, Destination, Dim, Dyn, Element, ExtentType,
    FedBy, Feed, Fetch, Field, Fits, Float, Graph, Integer, IntoShape, Number, Operand, Operations,
    Real, Result, Session, Shape, Tensor, TensordotAxes, feeds, graph,
};

graph! {
    fn negate<T: Number, N>(x: T[N]) -> T[N] { -x }

    graph Batch<B> { input x: f32[B, 2]; }
}

fn negated<T: Number>(x: &Array1<T>) -> Result<Array1<T>> {
    negate::run(x)
}

fn evaluate<T: Element, S: Shape>(tensor: &Tensor<T, S>) -> Result<S::Array<T>> {
    Session::new(tensor.graph()).run(tensor, feeds![])
}

fn run_fed<F: Fetch, A>(
    graph: &Graph,
    fetch: F,
    input: &impl FedBy<A>,
    array: A,
) -> Result<F::Output> {
    Session::new(graph).run(fetch, feeds![*input => array])
}

#[test]
fn helpers_are_generic() -> Result<()> {
    fn build(
        graph: &Graph,
        value: impl AnyFeed,
        shape: impl IntoShape,
        scale: impl Operand,
    ) -> Result<AnyTensor> {
        graph.constant(value)?.broadcast_to(shape)? * scale
    }
    fn dot(x: &AnyTensor, axes: impl TensordotAxes, waits: impl Dependencies) -> Result<AnyTensor> {
        x.graph()
            .control_dependencies(waits, || x.tensordot(x, axes))
    }
    fn group(graph: &Graph, nodes: impl Operations) -> Result<usize> {
        Ok(graph.group("all", nodes)?.control_inputs().len())
    }
    fn width<M, const N: usize>(_: &Tensor<f32, (Dim<M>, Const<N>)>) -> usize {
        N
    }

    assert_eq!(negated(&array![1, -2])?, array![-1, 2]);
    let graph = Graph::new();
    let x = build(&graph, 1.5, [2], 2)?;
    let total: Tensor<f64, ()> = dot(&x, 1, None)?.try_into()?;
    assert_eq!(evaluate(&total)?, 18.0);
    assert_eq!(evaluate(&x.typed::<f64, (Dyn,)>()?)?, array![3.0, 3.0]);
    assert_eq!(group(&graph, (&x, &total))?, 2);
    assert_eq!(AnyTensor::from(total).dtype(), DType::F64);

    let batch = Batch::new_in(&graph)?;
    assert_eq!(width(&batch.x), 2);
    assert_eq!(
        run_fed(&graph, &batch.x, &batch.x, &[[1.0, 2.0]])?,
        array![[1.0, 2.0]]
    );
    Ok(())
}

/// What compiles here is the test.
const _: fn() = || {
    fn shared<T: Clone + Debug + Send + Sync + 'static>() {}
    fn threaded<T: Debug + Send + Sync + 'static>() {}
    fn bounds<A: Float, B: Integer, C: Real, D: Field<Real = f32>>() {}
    fn fits<A: ExtentType + Fits<B>, B>() {}
    fn feeds<A: Feed<f32, 1>, B: Destination<f32, 1>>() {}
    fn error<E: std::error::Error>() {}

    shared::<(
        Graph,
        AnyTensor,
        Tensor<f32, (Dyn,)>,
        eingraph::Operation,
        eingraph::Extent,
    )>();
    shared::<(
        eingraph::Config,
        eingraph::Plan,
        eingraph::Error,
        eingraph::Cancellation,
    )>();
    threaded::<(Session, eingraph::Prepared<negate, f32>)>();
    bounds::<f32, i64, i32, eingraph::c32>();
    fits::<Const<3>, Dyn>();
    feeds::<&[f32], &mut Array1<f32>>();
    error::<eingraph::Error>();
};
