//! Chooses the order in memory of an intermediate's axes, for what writes it and what reads it.

use std::cmp::Reverse;

use eingraph_ir::{sort_by, sort_by_key};
use eingraph_kernels::{ContractAxis, Contraction, Level, Region, Value};
use foldhash::HashMap;

use super::placement::Placement;
use crate::array::{Strides, contiguous_strides};
use crate::compile::index_map::Affine;
use crate::compile::network::Labels;
use crate::compile::term::{Kind, Program, Shape, Term, TermId};

/// Weighing layouts takes some tens of microseconds, which a smaller pair of products never repays.
const MIN_POINTS: f64 = 16384.0;

/// The strides of a dense array of `shape` whose axes lie in `order`, outermost first.
fn dense(shape: &[usize], order: &[usize]) -> Strides {
    let ordered: Shape = order.iter().map(|&axis| shape[axis]).collect();
    let mut strides = Strides::from_elem(0, shape.len());
    for (&axis, stride) in order.iter().zip(contiguous_strides(&ordered)) {
        strides[axis] = stride;
    }
    strides
}

/// The order of the first operand that varies along every axis, so that nothing is transposed.
pub(super) fn like_loads(shape: &[usize], region: &Region) -> Option<Strides> {
    let mut loads = region.values.iter().filter_map(|value| match value {
        Value::Load { access, .. } => Some(&access.strides),
        _ => None,
    });
    let is_full = |strides: &&Vec<isize>| {
        shape
            .iter()
            .zip(*strides)
            .all(|(&extent, &stride)| extent == 1 || stride != 0)
    };
    let strides = loads.find(is_full)?;
    let mut order: Vec<usize> = (0..shape.len()).collect();
    sort_by_key(&mut order, |&axis| Reverse(strides[axis].unsigned_abs()));
    Some(dense(shape, &order))
}

/// For each product that elementwise terms read only through one transpose, that view.
pub(super) fn transposed_products(program: &Program) -> HashMap<TermId, TermId> {
    let (mut found, readers) = (HashMap::default(), program.readers());
    let is_transposed_product = |view: &Term| {
        let (Kind::View(map), &[id]) = (&view.kind, &view.inputs[..]) else {
            return false;
        };
        let is_axis = |affine: &Affine| affine.as_axis().is_some() || affine.steps.is_empty();
        matches!(program[id].kind, Kind::Product { .. })
            && readers[id] == 1
            && program[id].size() == view.size()
            && map.0.iter().all(is_axis)
    };
    for (term, _) in (program.terms.iter().zip(&readers)).filter(|(_, readers)| **readers > 0) {
        if matches!(term.kind, Kind::Map(_)) {
            let views = term
                .inputs
                .iter()
                .filter(|&&x| is_transposed_product(&program[x]));
            found.extend(views.map(|&view| (program[view].inputs[0], view)));
        }
    }
    found
}

/// The strides for the input of a transpose at which the transpose itself is in C order.
pub(super) fn under_transpose(program: &Program, view: &Term) -> Option<Strides> {
    let Kind::View(map) = &view.kind else {
        return None;
    };
    let mut order: Vec<usize> = (0..map.0.len()).collect();
    sort_by_key(&mut order, |&axis| map.0[axis].as_axis());
    Some(dense(&program[view.inputs[0]].shape, &order))
}

fn labels(product: &Term) -> [&Labels; 3] {
    match &product.kind {
        Kind::Product {
            operands: [a, b],
            output,
        } => [a, b, output],
        _ => unreachable!("only products have labels"),
    }
}

/// A product's indices, given the strides of its operands and its result.
pub(super) fn product_axes(
    program: &Program,
    product: &Term,
    strides: [&[isize]; 3],
) -> Vec<ContractAxis> {
    let labels = labels(product);
    let mut axes = Vec::new();
    for side in [0, 1] {
        for (label, &extent) in labels[side]
            .iter()
            .zip(&program[product.inputs[side]].shape)
        {
            let [a, b, c] = [0, 1, 2].map(|side| {
                let axis = labels[side].iter().position(|other| other == label)?;
                Some(strides[side][axis])
            });
            if side == 0 || a.is_none() {
                let (summed, [a, b, c]) = (c.is_none(), [a, b, c].map(Option::unwrap_or_default));
                axes.push(ContractAxis {
                    extent,
                    summed,
                    a,
                    b,
                    c,
                });
            }
        }
    }
    axes
}

/// The axes of a product's result that come from both operands, from the first and from the second,
/// each in the order that they have there.
fn roles(product: &Term, strides: [&[isize]; 2]) -> [Vec<usize>; 3] {
    let [a, b, output] = labels(product);
    let mut roles = [const { Vec::new() }; 3];
    for (axis, label) in output.iter().enumerate() {
        let stride = |side: usize| {
            Some(strides[side][[a, b][side].iter().position(|other| other == label)?])
        };
        let (role, stride) = match (stride(0), stride(1)) {
            (Some(stride), Some(_)) => (0, stride),
            (Some(stride), None) => (1, stride),
            (None, stride) => (2, stride.unwrap_or_default()),
        };
        roles[role].push((Reverse(stride.unsigned_abs()), axis));
    }
    roles.map(|mut role| {
        sort_by(&mut role, &Ord::cmp);
        role.into_iter().map(|(_, axis)| axis).collect()
    })
}

/// The strides for the result of product `id` at which it and `consumer` take least time together,
/// by the kernel's own estimate.
pub(super) fn between_products(
    program: &Program,
    placements: &[Option<Placement>],
    id: TermId,
    consumer: TermId,
    level: Level,
) -> Option<Strides> {
    let (term, next) = (&program[id], &program[consumer]);
    if program.points(term) + program.points(next) < MIN_POINTS || crate::interrupt::is_due() {
        return None;
    }
    let known = |id: TermId| {
        placements[id]
            .as_ref()
            .map(|placement| placement.strides.clone())
    };
    let guessed = |id: TermId| known(id).unwrap_or_else(|| contiguous_strides(&program[id].shape));
    let operands = [guessed(term.inputs[0]), guessed(term.inputs[1])];
    let cycles = |product: &Term, strides: [&[isize]; 3]| {
        Contraction::estimate(
            product.dtype,
            &product_axes(program, product, strides),
            level,
        )
    };
    let total = |strides: &Strides| {
        let [a, b] = [0, 1].map(|side| match next.inputs[side] == id {
            true => strides.clone(),
            false => guessed(next.inputs[side]),
        });
        let results = match known(consumer) {
            Some(result) => vec![result],
            None => plain_orders(&roles(next, [&a, &b]))
                .map(|order| dense(&next.shape, &order.concat()))
                .into(),
        };
        let reading = results.iter().map(|result| cycles(next, [&a, &b, result]));
        cycles(term, [&operands[0], &operands[1], strides]) + reading.fold(f64::INFINITY, f64::min)
    };

    let side = usize::from(next.inputs[0] != id);
    let [as_operand, kept] = [labels(next)[side], labels(next)[2]];
    let is_summed = |axis: usize| !kept.contains(&as_operand[axis]);
    let mut orders: Vec<Vec<usize>> = Vec::new();
    for groups in plain_orders(&roles(term, [&operands[0], &operands[1]])) {
        orders.push(groups.concat());
        // Bring together what the consumer sums, inside each group or over them all.
        for summed_last in [true, false] {
            let gathered = |mut axes: Vec<usize>| {
                sort_by_key(&mut axes, |&axis| is_summed(axis) == summed_last);
                axes
            };
            orders.push(groups.clone().map(gathered).concat());
            orders.push(gathered(groups.concat()));
        }
    }
    let is_new = |&(position, order): &(usize, &Vec<usize>)| !orders[..position].contains(order);
    let candidates = orders
        .iter()
        .enumerate()
        .filter(is_new)
        .map(|(_, order)| dense(&term.shape, order));
    let best = candidates
        .map(|strides| (total(&strides), strides))
        .min_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, strides)| strides)
}

/// The two orders in which a product's result is a batch of plain matrices.
fn plain_orders([batch, a, b]: &[Vec<usize>; 3]) -> [[Vec<usize>; 3]; 2] {
    [[batch, a, b], [batch, b, a]].map(|groups| groups.map(Vec::clone))
}
