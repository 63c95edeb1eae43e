//! Mistakes in feeds, fetches and equations, and the message that each gets.

use eingraph::{AnyTensor, Config, DType, Error, Extent, Graph, Result, Session, feeds};
use ndarray::{Array1, Array2, ArrayD, array};

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T>, message: &str) {
    assert_eq!(outcome.unwrap_err().to_string(), message);
}

/// `y = x @ w + b`, with `x: [B, 3]`, `w: [3, O]` and `b: [O]`.
fn dense() -> Result<(Session, [AnyTensor; 4])> {
    let graph = Graph::new();
    let outputs = Extent::dimension("O");
    let x = graph.input("x", DType::F32, (Extent::dimension("B"), 3))?;
    let w = graph.input("w", DType::F32, (3, &outputs))?;
    let b = graph.input("b", DType::F32, [outputs])?;
    let y = (x.matmul(&w)? + &b)?;
    Ok((Session::new(&graph), [x, w, b, y]))
}

fn zeros(shape: &[usize]) -> ArrayD<f32> {
    ArrayD::zeros(shape)
}

#[test]
fn feeds_of_the_wrong_shape_or_type() -> Result<()> {
    let (session, [x, w, b, y]) = dense()?;
    let run = |shapes: [&[usize]; 3]| {
        session.run(
            &y,
            feeds![x => &zeros(shapes[0]), w => &zeros(shapes[1]), b => &zeros(shapes[2])],
        )
    };
    assert_eq!(run([&[2, 3], &[3, 5], &[5]])?.shape(), [2, 5]);
    refused(
        run([&[2, 4], &[3, 5], &[5]]),
        "axis 1 of `x` must have extent 3, but its feed has 4",
    );
    refused(
        run([&[2, 3], &[3, 5], &[1]]),
        "dimension `O` is 5 in `w` (axis 1) but 1 in `b` (axis 0)",
    );
    refused(
        run([&[6], &[3, 5], &[5]]),
        "`x` has 2 axes, but the array for it has 1: [6]",
    );
    refused(
        session.run(&x, feeds![x => &Array2::<f64>::zeros((2, 3))]),
        "`x` holds f32, but the array for it holds f64",
    );
    // A feed that the fetches do not need is still checked.
    refused(
        session.run(&b, feeds![b => &zeros(&[5]), x => &zeros(&[2, 4])]),
        "axis 1 of `x` must have extent 3, but its feed has 4",
    );
    let Err(Error::DimensionConflict { extents, .. }) = run([&[2, 3], &[3, 5], &[4]]) else {
        panic!()
    };
    assert_eq!(extents, [5, 4]);
    Ok(())
}

#[test]
fn missing_repeated_and_foreign_tensors() -> Result<()> {
    let (session, [x, _, _, y]) = dense()?;
    let (_, [other_x, _, _, other_y]) = dense()?;
    let array = zeros(&[2, 3]);
    refused(
        session.run(&y, feeds![x => &array]),
        "the fetches need a feed for `w`, `b`",
    );
    refused(
        session.run(&x, feeds![x => &array, x => &array]),
        "`x` is fed more than once",
    );
    refused(
        session.run(&other_y, feeds![]),
        "`add` belongs to another graph",
    );
    refused(
        session.run(&x, feeds![other_x => &array]),
        "`x` belongs to another graph",
    );
    refused(&x + &other_x, "`x` belongs to another graph");
    Ok(())
}

#[test]
fn extents_with_arithmetic() -> Result<()> {
    let graph = Graph::new();
    let [h, d, n] = ["H", "D", "N"].map(Extent::dimension);
    let heads = graph.input("heads", DType::F32, [&h])?;
    let x = graph.input("x", DType::F32, [&h * &d])?;
    let doubled = graph.input("doubled", DType::F32, [&h * 2])?;
    let padded = graph.input("padded", DType::F32, [&n + 2])?;
    let split = x.reshape([&h, &d])?;
    let session = Session::new(&graph);
    let [one, three, ten, twelve] = [1, 3, 10, 12].map(|len| zeros(&[len]));

    assert_eq!(
        session
            .run(&split, feeds![heads => &three, x => &twelve])?
            .shape(),
        [3, 4]
    );
    refused(
        session.run(&split, feeds![heads => &three, x => &ten]),
        "axis 0 of `x` must have extent H * D (`H` is 3 in `heads`, `D` is a whole number), but its feed has 10",
    );
    refused(
        session.run(&doubled, feeds![doubled => &ten, heads => &three]),
        "axis 0 of `doubled` must have extent 2 * H = 6 (`H` is 3 in `heads`), but its feed has 10",
    );
    refused(
        session.run(&padded, feeds![padded => &one]),
        "axis 0 of `padded` must have extent N + 2 (`N` is a whole number), but its feed has 1",
    );
    refused(
        session.run(&split, feeds![x => &twelve]),
        "`reshape` needs dimension `H`, but no feed gives its value",
    );
    Ok(())
}

#[test]
fn checks_that_wait_for_the_feeds() -> Result<()> {
    let graph = Graph::new();
    let n = Extent::dimension("N");
    let x = graph.input("x", DType::F32, [&n])?;
    let session = Session::new(&graph);
    let run =
        |fetch: Result<AnyTensor>, len: usize| session.run(&fetch?, feeds![x => &zeros(&[len])]);
    assert_eq!(run(x.reshape((&n / 2, 2)), 6)?.shape(), [3, 2]);
    refused(
        run(x.reshape((&n / 2, 2)), 7),
        "cannot reshape the N elements of `x` to [N / 2, 2], which holds 2 * (N / 2)\nhere that is 7 against 6",
    );
    refused(
        run(x.max(&[0]), 0),
        "`max` needs at least one element, but reduces `x` along an axis of extent N\nhere that needs 1 to be at most 0",
    );
    refused(
        run(graph.zeros(DType::F32, [&n - 3]), 2),
        "axis 0 of [-1] has the negative extent -1\n`zeros` is f32[N - 3], where N is 2",
    );
    refused(
        run(x.ensure_shape([4]), 5),
        "expected f32[4], but `x` is f32[N]\nhere that is 4 against 5",
    );
    assert!(
        run(graph.zeros(DType::F32, [Extent::from(6) / &n]), 0)
            .unwrap_err()
            .to_string()
            .contains("divides by zero")
    );
    Ok(())
}

#[test]
fn malformed_equations() {
    let (a, b) = (zeros(&[2, 3]), zeros(&[4, 5]));
    let einsum = |equation: &str| eingraph::einsum(equation, &[a.view(), b.view()]);
    refused(
        einsum("ij,jk->ik"),
        "index `j` has extent 3 in `operands[0]` (axis 1) but 4 in `operands[1]` (axis 0)\n\
         in \"ij,jk->ik\"\n       ^\n\
         `operands[0]` is f32[2, 3] and `operands[1]` is f32[4, 5]",
    );
    refused(
        einsum("ij,kl->ix"),
        "index `x` is in the output but in no operand\nin \"ij,kl->ix\"\n            ^",
    );
    refused(
        einsum("ij,k1"),
        "'1' is not an index: use the letters a to z and A to Z\nin \"ij,k1\"\n        ^",
    );
    refused(
        einsum("ij"),
        "the equation \"ij\" has 1 input term but is given 2 operands",
    );
    refused(
        eingraph::contract(&[a.view()], &[[0, 1]], &[1, 1]),
        "index `1` occurs twice in the output",
    );
    refused(
        eingraph::contraction_order(&[[0, 5]], &[], &[2, 2], &Config::default()),
        "index `5` has no extent: `extents` has length 2",
    );
    refused(
        eingraph::tensordot(&a, &b, [2]),
        "axis 2 is out of range for `x`, which has 2 axes\n`x` is f32[2, 3]",
    );
}

#[test]
fn integer_faults_name_the_tensor_and_leave_the_session_usable() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::I32, [2])?;
    let (quotient, power) = ((6 / &x)?, x.pow(&x)?);
    let session = Session::new(&graph);
    refused(
        session.run(&quotient, feeds![x => &[1, 0]]),
        "integer division by zero in `div`",
    );
    refused(
        session.run(&power, feeds![x => &[1, -2]]),
        "a negative power of an integer in `pow`",
    );
    assert_eq!(
        session.run(&quotient, feeds![x => &[-4, 2]])?,
        array![-1, 3].into()
    );
    Ok(())
}

#[test]
fn results_too_large_to_hold() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, [Extent::dimension("N")])?;
    let (square, cube) = (
        AnyTensor::einsum("i,j", &[&x, &x])?,
        AnyTensor::einsum("i,j,k", &[&x, &x, &x])?,
    );
    let one = Array1::<f64>::ones(1);
    let long = one.broadcast(1 << 28).unwrap();
    let session = Session::new(&graph);
    assert!(matches!(
        session.run(&square, feeds![x => long]),
        Err(Error::OutOfMemory { limit: Some(_), .. })
    ));
    let unlimited = Session::with_config(&graph, &Config::default().memory_limit(usize::MAX));
    assert!(matches!(
        unlimited.run(&square, feeds![x => long]),
        Err(Error::OutOfMemory { limit: None, .. })
    ));
    assert!(matches!(
        session.run(&cube, feeds![x => long]),
        Err(Error::TooLarge { .. })
    ));

    let limited = Session::with_config(&graph, &Config::default().memory_limit(799));
    refused(
        limited.run(&square, feeds![x => &[1.0; 10]]),
        "the run needs 800 bytes, but the memory limit is 799",
    );
    assert_eq!(
        limited.run(&square, feeds![x => &[1.0; 9]])?.shape(),
        [9, 9]
    );
    Ok(())
}

#[test]
fn two_dimensions_of_one_name_are_told_apart() -> Result<()> {
    let graph = Graph::new();
    let [a, b] = ["a", "b"].map(|name| graph.input(name, DType::F32, [Extent::dimension("B")]));
    let message = (a? + b?).unwrap_err().to_string();
    assert!(
        message.contains("different dimensions with one name"),
        "{message}"
    );
    Ok(())
}
