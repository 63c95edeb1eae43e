//! Checking feeds against their tensors, and reading the values of dimensions off them.

use std::sync::Arc;

use eingraph_ir::{Extent, Solution, list, solve};

use crate::array::Layout;
use crate::element::DType;
use crate::error::{Error, Result};
use crate::graph::Entry;

/// One axis of one feed.
struct Place<'a> {
    tensor: &'a str,
    axis: usize,
    declared: &'a Extent,
    found: usize,
}

/// `defaults` has the values of dimensions that the feeds need not give.
pub(super) fn bind(
    tensors: &[Arc<Entry>],
    feeds: &[Layout<'_>],
    defaults: &[(Extent, Extent)],
) -> Result<Solution> {
    let mut places = Vec::new();
    for (entry, feed) in tensors.iter().zip(feeds) {
        let (tensor, ty) = (&*entry.name, &entry.node.ty);
        if feed.dtype != entry.dtype() {
            let [expected, found] = [entry.dtype(), feed.dtype].map(DType::from_ir);
            return Err(Error::WrongElements {
                tensor: tensor.into(),
                expected,
                found,
            });
        }
        if feed.shape.len() != ty.rank() {
            return Err(Error::WrongRank {
                tensor: tensor.into(),
                expected: ty.rank(),
                found: feed.shape.to_vec(),
            });
        }
        let axes = ty.shape.iter().zip(feed.shape).enumerate();
        places.extend(axes.map(|(axis, (declared, &found))| Place {
            tensor,
            axis,
            declared,
            found,
        }));
    }

    let found: Vec<Extent> = places.iter().map(|place| place.found.into()).collect();
    let equations: Vec<_> = places
        .iter()
        .map(|place| place.declared)
        .zip(&found)
        .collect();
    let solution = solve(&equations, &|_| true);
    for (position, (declared, found)) in equations.into_iter().enumerate() {
        let expected = solution.apply(declared);
        let negative = declared.symbols().into_iter().any(|symbol| {
            solution.value(symbol).and_then(|value| value.known()) < Some(0)
                && solution.source(symbol) == Some(position)
        });
        // An extent whose dimensions no feed gives cannot be checked. Planning refuses it if needed.
        if negative || (expected != *found && expected.symbols().is_empty()) {
            return Err(mismatch(position, &places, &solution));
        }
    }
    Ok(solution.or_defaults(defaults))
}

fn mismatch(position: usize, places: &[Place<'_>], solution: &Solution) -> Error {
    let place = &places[position];
    let declared = place.declared;
    if let Some(source) = declared
        .as_symbol()
        .and_then(|symbol| solution.source(symbol))
    {
        let both = [&places[source], place];
        return Error::DimensionConflict {
            dimension: declared.to_string(),
            tensors: both.map(|place| place.tensor.into()),
            axes: both.map(|place| place.axis),
            extents: both.map(|place| place.found),
        };
    }
    let (mut facts, mut settled) = (Vec::new(), true);
    for symbol in declared.symbols() {
        match solution.source(symbol).zip(solution.value(symbol)) {
            Some((source, value)) if source != position => {
                facts.push(format!(
                    "`{}` is {value} in `{}`",
                    symbol.name, places[source].tensor
                ));
            }
            _ => {
                settled = false;
                facts.push(format!("`{}` is a whole number", symbol.name));
            }
        }
    }
    let expected = match (&facts[..], settled) {
        ([], _) => declared.to_string(),
        (_, true) => format!(
            "{declared} = {} ({})",
            solution.apply(declared),
            list(facts)
        ),
        (_, false) => format!("{declared} ({})", list(facts)),
    };
    Error::WrongExtent {
        tensor: place.tensor.into(),
        axis: place.axis,
        expected,
        found: place.found,
    }
}
