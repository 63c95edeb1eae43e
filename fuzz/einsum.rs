//! Takes any text for an einsum equation. `einsum` and the builder must accept what NumPy's rules
//! accept and nothing else, and must give the naive evaluator's result.
//!
//! The first line of an input is the equation. The other bytes choose the operands' shapes.

#![no_main]

#[path = "../tests/runtime/naive.rs"]
mod naive;

use eingraph::{AnyTensor, Config, DType, Extent, Feeds, Graph, Result, Session};
use libfuzzer_sys::fuzz_target;
use ndarray::{ArrayD, Axis};

/// Letters are labelled by their codes, and the axes under `...` from here up, from the right.
const ELLIPSIS: usize = 128;
/// The most points in the space of all indices, and the most elements of an operand.
const MAX_SIZE: usize = 256;

fuzz_target!(|data: &[u8]| {
    let mut lines = data.splitn(2, |&byte| byte == b'\n');
    let equation = String::from_utf8_lossy(lines.next().unwrap_or_default());
    let mut choices = lines.next().unwrap_or_default().iter().copied();
    let mut choose = || usize::from(choices.next().unwrap_or(0));
    let is_built = choose() % 2 == 1;
    let operands = operands(&equation, &mut choose);

    let found = match is_built {
        true => built(&equation, &operands),
        false => {
            let views = Vec::from_iter(operands.iter().map(|operand| operand.view()));
            eingraph::einsum(&equation, &views)
        }
    };
    match (found, expected(&equation, &operands)) {
        (Ok(found), expected) => assert_eq!(Some(found), expected),
        (Err(error), expected) => assert!(expected.is_none(), "{error}"),
    }
});

/// Operands that mostly fit the equation, with elements from -1 to 1.
fn operands(equation: &str, choose: &mut impl FnMut() -> usize) -> Vec<ArrayD<i64>> {
    let (mut extents, mut space) = ([None; 2 * ELLIPSIS], 1);
    let mut random = fastrand::Rng::with_seed(1);
    let inputs = equation.split("->").next().unwrap_or_default();
    let operand = |term: &str| {
        let labels = labels(term, (choose() + 1) % 4).unwrap_or_default();
        let mut size = 1;
        let extent = |&label: &usize| {
            let usual = *extents[label].get_or_insert_with(|| {
                let extent = [2, 3, 2, 3, 1, 5, 17, 0][choose() % 8];
                take(extent, &mut space)
            });
            let extent = match choose() % 32 {
                30 => 1,
                31 => usual + 1,
                _ => usual,
            };
            take(extent, &mut size)
        };
        let mut shape = Vec::from_iter(labels.iter().map(extent));
        if choose() == 255 && shape.pop().is_none() {
            shape.push(1);
        }
        let mut array = ArrayD::from_shape_simple_fn(shape, || random.i64(-1..=1));
        if array.ndim() > 0 && choose() % 2 == 1 {
            array.invert_axis(Axis(choose() % array.ndim()));
        }
        array
    };
    inputs.split(',').map(operand).collect()
}

/// `extent` if `size` has room to grow by that factor, or else 1.
fn take(extent: usize, size: &mut usize) -> usize {
    let extent = if *size * extent <= MAX_SIZE {
        extent
    } else {
        1
    };
    *size *= extent.max(1);
    extent
}

/// The labels of a well-formed term whose `...` covers `covered` axes.
fn labels(term: &str, covered: usize) -> Option<Vec<usize>> {
    let letters = |text: &str| -> Option<Vec<usize>> {
        let label = |letter: char| letter.is_ascii_alphabetic().then_some(letter as usize);
        text.chars().filter(|&c| c != ' ').map(label).collect()
    };
    let Some((before, after)) = term.split_once("...") else {
        return letters(term);
    };
    let unnamed = (ELLIPSIS..ELLIPSIS + covered).rev().collect();
    Some([letters(before)?, unnamed, letters(after)?].concat())
}

/// What NumPy gives, if it accepts the equation.
fn expected(equation: &str, operands: &[ArrayD<i64>]) -> Option<ArrayD<i64>> {
    let (inputs, output) = match equation.split_once("->") {
        Some((inputs, output)) => (inputs, Some(output)),
        None => (equation, None),
    };
    let (mut all, mut extents) = (Vec::new(), vec![1; 2 * ELLIPSIS]);
    for (term, array) in inputs.split(',').zip(operands) {
        let covered = array.ndim().checked_sub(labels(term, 0)?.len())?;
        let labels = labels(term, covered).filter(|labels| labels.len() == array.ndim())?;
        let axes = || labels.iter().copied().zip(array.shape().iter().copied());
        for (label, extent) in axes() {
            let is_square = axes().all(|other| other.0 != label || other.1 == extent);
            match (extents[label], extent) {
                _ if !is_square => return None,
                (1, _) => extents[label] = extent,
                (known, _) if extent == 1 || extent == known => {}
                _ => return None,
            }
        }
        all.push(labels);
    }
    let uses = |label: usize| all.iter().flatten().filter(|&&x| x == label).count();
    let unnamed = Vec::from_iter((ELLIPSIS..2 * ELLIPSIS).rev().filter(|&x| uses(x) > 0));
    let output = match output {
        Some(term) if unnamed.is_empty() || term.contains("...") => labels(term, unnamed.len())?,
        Some(_) => return None,
        None => [unnamed, (0..ELLIPSIS).filter(|&x| uses(x) == 1).collect()].concat(),
    };
    let is_new = |(at, &label): (usize, &usize)| uses(label) > 0 && !output[..at].contains(&label);
    if !output.iter().enumerate().all(is_new) {
        return None;
    }

    // The evaluator walks every label, so those in use are numbered from 0.
    let used = Vec::from_iter((0..extents.len()).filter(|&label| uses(label) > 0));
    let shape = |labels: &[usize]| Vec::from_iter(labels.iter().map(|&label| extents[label]));
    let dense =
        |labels: &[usize]| Vec::from_iter(labels.iter().flat_map(|x| used.binary_search(x)));
    let stretched = operands.iter().zip(&all).map(|(operand, labels)| {
        let view = operand.broadcast(shape(labels));
        view.expect("each extent is equal or 1").to_owned()
    });
    Some(naive::contract(
        &Vec::from_iter(stretched),
        &Vec::from_iter(all.iter().map(|labels| dense(labels))),
        &dense(&output),
        &shape(&used),
        (i64::wrapping_add, i64::wrapping_mul),
    ))
}

/// The result through the builder, in `f32`, with a dimension for each extent of 3.
fn built(equation: &str, operands: &[ArrayD<i64>]) -> Result<ArrayD<i64>> {
    let (graph, three) = (Graph::new(), Extent::dimension("N"));
    let (mut inputs, mut arrays) = (Vec::new(), Vec::new());
    for array in operands {
        let extent = |&extent: &usize| {
            if extent == 3 {
                three.clone()
            } else {
                extent.into()
            }
        };
        let shape = Vec::from_iter(array.shape().iter().map(extent));
        inputs.push(graph.input("x", DType::F32, shape)?);
        arrays.push(array.mapv(|x| x as f32));
    }
    let result = AnyTensor::einsum(equation, &inputs)?;
    let pairs = inputs.iter().zip(&arrays);
    let feeds = pairs.fold(Feeds::new(), |feeds, (input, array)| {
        feeds.with(input, array)
    });
    let session = Session::with_config(&graph, &Config::default().threads(1));
    let result = session.run(&result, feeds)?.into_array::<f32>()?;
    Ok(result.mapv(|x| x as i64))
}
