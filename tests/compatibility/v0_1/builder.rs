//! The run-time builder.

use eingraph::{AnyTensor, DType, Extent, Graph, Operation, Result, Session, feeds};

use super::assert_close;

#[track_caller]
fn check(tensor: Result<AnyTensor>, expected: &[f64]) {
    let tensor = tensor.and_then(|tensor| tensor.cast(DType::F64)).unwrap();
    let found = Session::new(tensor.graph()).run(&tensor, feeds![]).unwrap();
    assert_close(&found.into_array::<f64>().unwrap(), expected);
}

#[test]
fn sources() -> Result<()> {
    let graph = Graph::default();
    check(graph.zeros(DType::Bool, [2]), &[0.0, 0.0]);
    check(graph.ones(DType::I32, ()), &[1.0]);
    check(graph.arange(DType::I64, 3), &[0.0, 1.0, 2.0]);
    check(graph.eye(DType::F32, 2), &[1.0, 0.0, 0.0, 1.0]);
    check(
        graph.size(DType::F64, (Extent::from(7) * 2 + 1 - 3) / 5),
        &[2.0],
    );
    let seed = graph.constant(7_i64)?;
    check(seed.uniform(DType::F64, [1]), &[0.976_630_262_419_917]);
    check(
        seed.normal(DType::F64, vec![1000])?.slice(0, 0, 1, 1),
        &[0.879_806_861_766_425_9],
    );
    Ok(())
}

#[test]
fn elementwise() -> Result<()> {
    let (x, half) = (Graph::new().constant(0.5)?, 0.5_f64);
    check((-&x)?.abs(), &[half]);
    check(x.sqrt(), &[half.sqrt()]);
    check(x.exp(), &[half.exp()]);
    check(x.log(), &[half.ln()]);
    check(x.sin(), &[half.sin()]);
    check(x.cos(), &[half.cos()]);
    check(x.tanh(), &[half.tanh()]);
    check(x.erf(), &[0.520_499_877_813_046_5]);
    check(x.sigmoid(), &[1.0 / (1.0 + (-half).exp())]);
    check((0 - &x)?.relu(), &[0.0]);
    check(x.floor(), &[0.0]);
    check(x.pow(2), &[0.25]);
    check(x.maximum(1.0), &[1.0]);
    check(x.minimum(&x), &[half]);
    check(x.clamp(0.75, 1), &[0.75]);
    check(x.complex(2.0)?.re(), &[half]);
    check(x.complex(2.0)?.conj()?.im(), &[-2.0]);
    check((((&x + 1)? * &x)? / 0.25)? % 2, &[1.0]);
    check(2.0 / x.clone(), &[4.0]);
    check(x.less(1)? & x.less_equal(0.5)?, &[1.0]);
    check(x.greater(1)? | x.greater_equal(1)?, &[0.0]);
    let is_half = x.equal(0.5)?;
    check(!&is_half, &[0.0]);
    check(x.not_equal(0)?.select(&x, 9), &[half]);
    Ok(())
}

#[test]
fn products_and_reductions() -> Result<()> {
    let a = Graph::new().constant(&[[1.0, 2.0], [3.0, 4.0]])?;
    let (square, labels) = ([7.0, 10.0, 15.0, 22.0], [[0, 1], [1, 2]]);
    check(a.matmul(&a), &square);
    check(a.tensordot(&a, ([1], [0])), &square);
    check(AnyTensor::einsum("ij,jk", &[&a, &a]), &square);
    check(
        AnyTensor::einsum_in_order("ij,jk", &[&a, &a], &[(0, 1)]),
        &square,
    );
    check(
        AnyTensor::contract(&[a.clone(), a.clone()], &labels, &[0, 2]),
        &square,
    );
    check(
        AnyTensor::contract_in_order(&[&a, &a], &labels, &[0, 2], &[(0, 1)]),
        &square,
    );

    check(a.sum(&[0]), &[4.0, 6.0]);
    check(a.prod(&[-1]), &[2.0, 12.0]);
    check(a.max(&[0, 1]), &[4.0]);
    check(a.min(&[1]), &[1.0, 3.0]);
    check(a.mean(&[0]), &[2.0, 3.0]);
    check(a.greater(3)?.any(&[1]), &[0.0, 1.0]);
    check(a.greater(1)?.all(&[1]), &[0.0, 1.0]);
    check(a.log()?.logsumexp(&[0, 1])?.exp(), &[10.0]);
    check(a.argmax(0), &[1.0, 1.0]);
    check(a.argmin(0), &[0.0, 0.0]);
    check(a.log()?.softmax(0), &[0.25, 1.0 / 3.0, 0.75, 2.0 / 3.0]);
    check(
        a.log()?.log_softmax(0)?.exp(),
        &[0.25, 1.0 / 3.0, 0.75, 2.0 / 3.0],
    );
    check(a.cumsum(1), &[1.0, 3.0, 3.0, 7.0]);
    Ok(())
}

#[test]
fn shapes_and_positions() -> Result<()> {
    let graph = Graph::new();
    let (x, ids) = (graph.constant(&[1, 2, 3, 4])?, graph.constant(&[3_i64, 3])?);
    check(x.reshape([2, 2])?.transpose(&[1, 0]), &[1.0, 3.0, 2.0, 4.0]);
    check(ids.broadcast_to((2, 2))?.ensure_shape([2, 2]), &[3.0; 4]);
    check(AnyTensor::concat(&[&ids, &ids], 0), &[3.0; 4]);
    check(x.gather(&ids, 0), &[4.0, 4.0]);
    check(x.scatter(&ids, 0, 9), &[1.0, 2.0, 3.0, 9.0]);
    check(x.scatter_add(&ids, 0, 9), &[1.0, 2.0, 3.0, 22.0]);
    check(x.slice(0, 3, 2, -2), &[4.0, 2.0]);
    check(x.windows(0, 3, 1), &[1.0, 2.0, 3.0, 2.0, 3.0, 4.0]);
    check(ids.pad(&[(1, 0)], -1), &[-1.0, 3.0, 3.0]);
    Ok(())
}

#[test]
fn gradients_and_loops() -> Result<()> {
    let graph = Graph::new();
    let (x, y) = (graph.constant(2.0)?, graph.constant(5.0)?);
    let powers = graph.repeat(3, &[&y], |_step, values| Ok(vec![(&values[0] * &x)?]))?;
    check(powers[0].grad(&x), &[60.0]);
    check(Ok(powers[0].grads(&[&x, &y])?.remove(1)), &[8.0]);
    check((&x * x.stop_gradient()?)?.grad(&x), &[2.0]);
    Ok(())
}

#[test]
fn state_order_and_inspection() -> Result<()> {
    let graph = Graph::new();
    let count = graph.variable("count", &graph.constant(0_i64)?)?;
    let last = graph.unset_variable("last", DType::I64, ())?;
    let step = graph.group("step", [count.assign((&count + 1)?)?, last.assign(9)?])?;
    let after = graph.control_dependencies(&step, || (&count + &last)?.named("after"))?;
    let free = graph.control_dependencies(&step, || {
        graph.control_dependencies(None, || count.named("free"))
    })?;
    check(Ok(after.clone()), &[10.0]);
    check(Ok(free), &[0.0]);

    let operation: Operation = graph.operation("after")?;
    assert_eq!((operation.name(), operation.graph()), ("after", &graph));
    assert_eq!((operation.output(), step.output()), (Some(after), None));
    assert_eq!(
        (operation.inputs().len(), step.control_inputs().len()),
        (1, 2)
    );
    assert_eq!(count.done().kind(), "variable");
    assert_eq!(graph.operations().len(), graph.version());
    assert!(graph.to_dot().starts_with("digraph") && graph.to_string().contains("after"));

    let x = graph.input("x", DType::C32, (Extent::dimension("B"), 3))?;
    assert_eq!((x.dtype(), x.rank()), (DType::C32, 2));
    assert_eq!(
        x.shape().iter().map(Extent::value).collect::<Vec<_>>(),
        [None, Some(3)]
    );
    graph.finalize();
    assert!(graph.finalized());
    Ok(())
}
