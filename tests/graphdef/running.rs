//! Imported products, running products and cross entropies at the ends of their range.

use eingraph::{AnyTensor, Graph, Result, Session, feeds};
use ndarray::{Array1, Array2, ArrayD, ArrayViewD, array};

use crate::import;
use crate::proto::{FLOAT, GraphDef, INT32, integers, node, placeholder};

fn along_first_axis(op: &str, sizes: &[i64]) -> Result<(Graph, AnyTensor, AnyTensor)> {
    let nodes = [
        placeholder("x", FLOAT, sizes),
        integers("axis", &[], &[0]),
        node("y", op, &["x", "axis"]),
    ];
    let graph = import(&GraphDef::of(nodes).bytes())?;
    let (x, y) = (graph.tensor("x")?, graph.tensor("y")?);
    Ok((graph, x, y))
}

fn value(graph: &Graph, y: &AnyTensor, x: ArrayViewD<'_, f32>) -> Result<ArrayD<f32>> {
    Session::new(graph).run(y, feeds!["x" => x])?.into_array()
}

#[test]
fn a_zero_settles_a_product_whose_other_factors_overflow() -> Result<()> {
    let counting = Array1::range(0.0, 100.0, 1.0).into_dyn();
    for op in ["Prod", "Cumprod"] {
        let (graph, x, y) = along_first_axis(op, &[-1])?;
        assert!(
            value(&graph, &y, counting.view())?
                .iter()
                .all(|&y| y == 0.0)
        );
        let slopes = y.sum(&Vec::from_iter(0..y.rank() as isize))?.grad(&x)?;
        let slopes = value(&graph, &slopes, counting.view())?;
        // The first is at least 99 factorial.
        assert!(
            slopes[0] == f32::INFINITY && slopes.iter().skip(1).all(|&slope| slope == 0.0),
            "{slopes}"
        );
    }
    Ok(())
}

#[test]
fn a_long_running_product_stays_in_range_in_every_piece() -> Result<()> {
    let (graph, _, y) = along_first_axis("Cumprod", &[-1])?;
    // The threads' pieces start in the middle of a fall or a rise, which alone would overflow.
    let steps = [-100, 100, 100, -100].map(|exponent| 2_f32.powi(exponent));
    let x = Array1::from_shape_fn(1_000_003, |n| steps[n % 4]).into_dyn();
    let expected = x.iter().scan(1.0, |product, x| {
        *product *= x;
        Some(*product)
    });
    assert!(value(&graph, &y, x.view())?.into_iter().eq(expected));
    Ok(())
}

#[test]
fn a_running_product_has_its_slopes_where_it_is_out_of_range() -> Result<()> {
    let (graph, x, y) = along_first_axis("Cumprod", &[2, -1])?;
    let slopes = y.slice(0, 1, 1, 1)?.sum(&[0, 1])?.grad(&x)?;
    let (first, second) = ([1e-20, 1e30, f32::INFINITY], [1e-30, 1e20, 2.0]);
    let found = value(
        &graph,
        &slopes,
        ndarray::arr2(&[first, second]).view().into_dyn(),
    )?;
    assert_eq!(found, ndarray::arr2(&[second, first]).into_dyn());
    Ok(())
}

/// The derivative of the sum of a running product by the distinct elements `by`.
fn derivative(x: &[f32], by: &[usize]) -> f32 {
    let ends = (0..x.len()).filter(|end| by.iter().all(|by| by <= end));
    ends.map(|end| {
        (0..=end)
            .filter(|n| !by.contains(n))
            .map(|n| x[n])
            .product::<f32>()
    })
    .sum()
}

#[test]
fn a_running_product_has_its_derivatives_at_zeros() -> Result<()> {
    let (graph, x, y) = along_first_axis("Cumprod", &[5, -1])?;
    // Each column has other zeros. Powers of two keep the quotients exact.
    let factors = [2.0, -0.5, 4.0, 1.0, -2.0];
    let all = Array2::from_shape_fn((5, 32), |(n, zeros)| factors[n] * (zeros >> n & 1) as f32);
    let (mut picked, mut by) = (y, Vec::new());
    for next in [3, 0, 2] {
        let slopes = picked.sum(&[0, 1])?.grad(&x)?;
        for ((n, column), &found) in value(&graph, &slopes, all.view().into_dyn())?
            .into_dimensionality::<ndarray::Ix2>()
            .unwrap()
            .indexed_iter()
        {
            let expected = match by.contains(&n) {
                true => 0.0,
                false => derivative(&all.column(column).to_vec(), &[&by[..], &[n]].concat()),
            };
            assert_eq!(
                found,
                expected,
                "by {by:?} and {n} at {}",
                all.column(column)
            );
        }
        by.push(next);
        picked = slopes.slice(0, next, 1, 1)?;
    }
    Ok(())
}

#[test]
fn cross_entropies_hold_at_large_logits_and_small_losses() -> Result<()> {
    let def = GraphDef::of([
        placeholder("x", FLOAT, &[2, 3]),
        placeholder("ids", INT32, &[2]),
        placeholder("labels", FLOAT, &[2, 3]),
        node("logs", "LogSoftmax", &["x"]),
        node(
            "sparse",
            "SparseSoftmaxCrossEntropyWithLogits",
            &["x", "ids"],
        ),
        node("dense", "SoftmaxCrossEntropyWithLogits", &["x", "labels"]),
    ]);
    let session = Session::new(&import(&def.bytes())?);
    let (x, labels) = (
        array![[1e8, 1e8, 1e8], [20.0_f32, 0.0, -99.0]],
        array![[0.0, 1.0, 0.0], [1.0_f32, 0.0, 0.0]],
    );
    let (third, tiny) = (3_f32.ln(), (-20_f32).exp());
    let (losses, slopes) = (
        [third, tiny],
        [1.0 / 3.0, -2.0 / 3.0, 1.0 / 3.0, -tiny, tiny, 0.0],
    );
    let logs = [-third, -third, -third, -tiny, -20.0, -119.0];
    for (name, expected) in [
        ("logs", &logs[..]),
        ("sparse", &losses),
        ("dense", &losses),
        ("sparse:1", &slopes),
        ("dense:1", &slopes),
    ] {
        let feeds = feeds!["x" => &x, "ids" => &[1, 0], "labels" => &labels];
        let found = session.run(name, feeds)?.into_array::<f32>()?;
        let is_near =
            |(found, expected): (&f32, &f32)| (found - expected).abs() <= 1e-6 * expected.abs();
        assert!(found.iter().zip(expected).all(is_near), "{name}: {found}");
    }
    Ok(())
}
