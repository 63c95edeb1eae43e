//! Random integer programs under an `if`, against arrays in which a fault is a missing value.

use eingraph::{AnyTensor, DType, Error, Graph, Result, Session, feeds};
use fastrand::Rng;
use ndarray::{Array2, Axis, concatenate, s};

const SIDE: usize = 3;

type Values = Array2<Option<i64>>;

/// A tensor and what it must hold.
type Known = (AnyTensor, Values);

fn table(element: impl Fn(usize, usize) -> Option<i64>) -> Values {
    Array2::from_shape_fn((SIDE, SIDE), |(i, j)| element(i, j))
}

fn total(mut terms: impl Iterator<Item = Option<i64>>) -> Option<i64> {
    terms.try_fold(0_i64, |sum, term| Some(sum.wrapping_add(term?)))
}

fn choose(test: &Values, then: &Values, otherwise: &Values) -> Values {
    table(|i, j| if test[[i, j]]? > 0 { then } else { otherwise }[[i, j]])
}

fn quotient(x: &Values, y: &Values) -> Values {
    table(|i, j| x[[i, j]]?.checked_div(y[[i, j]]?))
}

fn product(x: &Values, y: &Values) -> Values {
    table(|i, j| total((0..SIDE).map(|k| Some(x[[i, k]]?.wrapping_mul(y[[k, j]]?)))))
}

fn grow(graph: &Graph, rng: &mut Rng, known: &[Known]) -> Result<Known> {
    let mut pick = || &known[known.len() - 1 - rng.usize(..known.len().min(4))];
    let ((a, x), (b, y), (c, z)) = (pick(), pick(), pick());
    let first_column = |x: &AnyTensor| x.slice(1, 0, 1, 1)?.reshape([SIDE]);
    Ok(match rng.u8(..14) {
        0..=1 => ((a / b)?, quotient(x, y)),
        2..=4 => (a.greater(0)?.select(b, c)?, choose(x, y, z)),
        5 => {
            let row = |i: usize| usize::try_from(y[[i, 0]]?).ok();
            (
                a.gather(&first_column(b)?, 0)?,
                table(|i, j| *x.get([row(i)?, j])?),
            )
        }
        6 => (a.transpose(&[1, 0])?, x.t().to_owned()),
        7 => (a.matmul(b)?, product(x, y)),
        8 => {
            let sums = table(|i, j| total(x.column(j).iter().copied().chain([y[[i, j]]])));
            ((a.sum(&[0])? + b)?, sums)
        }
        9 => (
            a.cumsum(1)?,
            table(|i, j| total((0..=j).map(|k| x[[i, k]]))),
        ),
        10 => {
            let pieces = [&a.slice(0, 1, 2, 1)?, &b.slice(0, 0, 1, 1)?];
            let joined = concatenate![Axis(0), x.slice(s![1.., ..]), y.slice(s![..1, ..])];
            (AnyTensor::concat(&pieces, 0)?, joined)
        }
        11 => {
            let rows = graph.constant(&[2_i64, 0, 2])?;
            let added = |i: usize, j| {
                (0..SIDE)
                    .filter(move |&n| [2, 0, 2][n] == i)
                    .map(move |n| y[[n, j]])
            };
            (
                a.scatter_add(&rows, 0, b)?,
                table(|i, j| total(added(i, j).chain([x[[i, j]]]))),
            )
        }
        12 => {
            let step = |_: &AnyTensor, h: &[AnyTensor]| Ok(vec![(h[0].transpose(&[1, 0])? / b)?]);
            let twice = (0..2).fold(x.clone(), |h, _| quotient(&h.t().to_owned(), y));
            (graph.repeat(2, &[a], step)?.remove(0), twice)
        }
        _ => {
            let test = a
                .slice(0, 0, 1, 1)?
                .slice(1, 0, 1, 1)?
                .reshape(())?
                .greater(0)?;
            let mut sides = graph.cond(&test, || Ok(vec![(b / c)?]), || Ok(vec![c.clone()]))?;
            (
                sides.remove(0),
                choose(&table(|_, _| x[[0, 0]]), &quotient(y, z), z),
            )
        }
    })
}

#[test]
fn a_run_fails_just_if_a_fault_is_chosen() -> Result<()> {
    let (mut failed, mut guarded) = (0, 0);
    for seed in 0..if cfg!(feature = "gpu") { 40 } else { 150 } {
        let (graph, mut rng) = (Graph::new(), Rng::with_seed(seed));
        let arrays =
            [(); 3].map(|()| Array2::from_shape_simple_fn((SIDE, SIDE), || rng.i64(-1..=3)));
        let mut known = Vec::new();
        for (name, array) in ["a", "b", "c"].into_iter().zip(&arrays) {
            known.push((
                graph.input(name, DType::I64, [SIDE, SIDE])?,
                array.mapv(Some),
            ));
        }
        for _ in 0..rng.usize(2..9) {
            known.push(grow(&graph, &mut rng, &known)?);
        }
        let (last, values) = known.last().unwrap();
        let mask = graph.input("mask", DType::Bool, [SIDE, SIDE])?;
        let y = mask.select(last, 0)?;
        // All that can be had, and then one element more.
        let mut masks = vec![values.mapv(|value| value.is_some())];
        let missing = values.indexed_iter().filter(|(_, value)| value.is_none());
        for (at, _) in missing {
            masks.push(masks[0].clone());
            masks.last_mut().unwrap()[at] = true;
        }
        guarded += usize::from(masks.len() > 1 && masks[0].iter().any(|&x| x));
        for config in crate::configs() {
            let session = Session::with_config(&graph, &config);
            for (number, chosen) in masks.iter().enumerate() {
                let [a, b, c] = &arrays;
                let feeds = feeds!["a" => a, "b" => b, "c" => c, mask => chosen];
                match (number, session.run(&y, feeds)) {
                    (0, Ok(found)) => {
                        let expected = values.mapv(Option::unwrap_or_default).into_dyn();
                        assert_eq!(found.into_array::<i64>()?, expected, "seed {seed}");
                    }
                    (1.., Err(Error::Arithmetic { .. } | Error::OutOfBounds { .. })) => failed += 1,
                    (_, other) => panic!("seed {seed}, mask {number}: {other:?}\n{graph}"),
                }
            }
        }
    }
    assert!(failed > 100 && guarded > 10, "{failed} and {guarded}");
    Ok(())
}
