//! The values and slopes of imported ops at zero, tiny, huge and tied arguments, against those that
//! `scripts/extremes.py` recorded from TensorFlow.

use eingraph::{AnyArray, DType, Result, RunOptions, Session};

use crate::case::{floats, read_index};
use crate::{import, path};

/// Relative to the largest element, so that a tiny result must be right too.
fn agree(found: &AnyArray, expected: &AnyArray) -> bool {
    let Some((ours, theirs)) = floats(found).zip(floats(expected)) else {
        return found == expected;
    };
    let tolerance = if expected.dtype() == DType::F32 {
        1e-5
    } else {
        1e-13
    };
    let finite = theirs.iter().filter(|x| x.is_finite());
    let bound = tolerance * finite.fold(0.0, |largest, x| x.abs().max(largest));
    let is_close =
        |(a, b): (f64, f64)| a == b || (a - b).abs() <= bound || a.is_nan() && b.is_nan();
    found.shape() == expected.shape() && ours.into_iter().zip(theirs).all(is_close)
}

#[test]
fn values_and_slopes_are_those_of_tensorflow() -> Result<()> {
    let mut differences = Vec::new();
    for case in read_index(&path("data/graphdef/extremes")) {
        let graph = import(&case.graph_def)?;
        for (name, _) in &case.runs[case.runs.len() - 1].fetches {
            let name = name.trim_end_matches(":0");
            if let Some((op, by)) = name.split_once(".by.") {
                let loss = graph.tensor(&format!("{op}.loss"))?;
                loss.grad(&graph.tensor(by)?)?.named(name)?;
            }
        }
        let session = Session::new(&graph);
        for (number, run) in case.runs.iter().enumerate() {
            let results = run.in_session(&session, &RunOptions::default())?;
            for (found, (name, expected)) in results.iter().zip(&run.fetches) {
                if !agree(found, expected) {
                    let (ours, theirs) = (floats(found), floats(expected));
                    differences.push(format!(
                        "{}, run {number}, {name}: {ours:?} for {theirs:?}",
                        case.name
                    ));
                }
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}
