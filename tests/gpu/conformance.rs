//! The reference cases of NumPy and Paddle, under strict placement.

use eingraph::{AnyTensor, DType, Element, Feeds, Graph, Result, Session, c32};
use eingraph_conformance::cases::{self, Call, Case};
use eingraph_conformance::{arrays, expected};
use serde_json::from_value;

use crate::device::{is_all_on_gpu, on_gpu, turn};

fn build(call: &Call, x: &[AnyTensor]) -> Result<AnyTensor> {
    match call {
        Call::Einsum(equation) => AnyTensor::einsum(equation, x),
        Call::Operator(symbol) => match symbol.as_str() {
            "+" => &x[0] + &x[1],
            "-" => &x[0] - &x[1],
            "*" => &x[0] * &x[1],
            _ => &x[0] / &x[1],
        },
        Call::Tensordot(axes) if axes.is_null() => x[0].tensordot(&x[1], 2),
        Call::Tensordot(axes) => match (
            from_value::<isize>(axes.clone()),
            from_value::<Vec<isize>>(axes.clone()),
        ) {
            (Ok(count), _) => x[0].tensordot(&x[1], count),
            (_, Ok(list)) => x[0].tensordot(&x[1], list),
            _ => x[0].tensordot(&x[1], from_value::<Vec<Vec<isize>>>(axes.clone()).unwrap()),
        },
    }
}

/// Checks every `step`th case that applies and has a result.
fn check<T: Element>(convert: fn(f64) -> T, applies: fn(&Case) -> bool, step: usize) -> Result<()> {
    let (turn, mut computed) = (turn(), 0);
    for case in cases::all().into_iter().filter(applies).step_by(step) {
        let Some(expected) = expected(&case, convert) else {
            continue;
        };
        let (graph, x) = (Graph::new(), arrays(&case, convert));
        let inputs = x
            .iter()
            .map(|x| graph.input("x", DType::of::<T>(), x.shape()));
        let inputs: Vec<AnyTensor> = inputs.collect::<Result<_>>()?;
        let feeds =
            || (inputs.iter().zip(&x)).fold(Feeds::new(), |feeds, (input, x)| feeds.with(input, x));
        let (y, session) = (
            build(&case.call, &inputs)?,
            Session::with_config(&graph, &on_gpu().strict_placement(true)),
        );
        let plan = session.plan(&y, feeds())?;
        let (found, counts) = turn.count(|| session.run(&y, feeds()));
        assert_eq!(found?.into_array::<T>()?, expected, "{}\n{plan}", case.id);
        assert!(is_all_on_gpu(&plan), "{}\n{plan}", case.id);
        computed += usize::from(counts.dispatches > 0);
    }
    assert!(
        computed * step > 350,
        "the GPU has computed only {computed} cases"
    );
    Ok(())
}

/// A GPU's quotients need not be rounded as the reference's are.
fn is_exact(case: &Case) -> bool {
    case.exact_in_f32 && !matches!(&case.call, Call::Operator(symbol) if symbol == "/")
}

#[test]
fn f32_matches() -> Result<()> {
    check(|x| x as f32, is_exact, 1)
}

#[test]
fn f64_matches() -> Result<()> {
    check(|x| x, |_| true, 1)
}

#[test]
fn integers_and_complex_numbers_match() -> Result<()> {
    check(|x| x as i32, is_exact, 5)?;
    check(|x| x as i64, is_exact, 7)?;
    check(|x| c32::from(x as f32), is_exact, 5)
}
