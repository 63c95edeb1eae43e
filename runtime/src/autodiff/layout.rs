//! The adjoints of the ops that only move elements: each element goes back where it came from.

use eingraph_ir::{Condition, Extent, Node, NodeId, Op, Positions, Relation, Subscript};

use super::Built;
use super::pass::{Share, Shares};
use super::tape::Tape;

/// The share of `x` in its view, which runs only if `conditions` hold.
///
/// A broadcast is summed. What is left is undone by a view and a reshape if it reads each element
/// once, and only otherwise by a scatter.
pub(super) fn view(
    tape: &Tape<'_>,
    shape: &[Extent],
    subscripts: &[Subscript],
    conditions: &[Condition],
    x: NodeId,
    grad: NodeId,
) -> Built<Share> {
    let (mut subscripts, mut uses) = (subscripts.to_vec(), vec![0; shape.len()]);
    for Subscript { steps, .. } in &mut subscripts {
        steps.retain(|(axis, step)| !shape[*axis].is_one() && *step != Extent::ZERO);
        steps.iter().for_each(|(axis, _)| uses[*axis] += 1);
    }
    let repeated = (0..shape.len()).filter(|&axis| uses[axis] == 0 && !shape[axis].is_one());
    let repeated: Vec<usize> = repeated.collect();
    let grad = tape.sum_along(grad, shape, &repeated)?;

    let parts = subscripts.iter().zip(tape.shape(x));
    let parts = parts.map(|(subscript, extent)| split(subscript, shape, &extent, conditions));
    if let Some(parts) = parts.collect::<Option<Vec<_>>>()
        && uses.iter().all(|&uses| uses <= 1)
    {
        return merged(tape, shape, &parts, grad).map(Share::Whole);
    }
    let mut shape = shape.to_vec();
    repeated.iter().for_each(|&axis| shape[axis] = Extent::ONE);
    Ok(Share::At {
        positions: Positions {
            shape,
            subscripts,
            indexed: Vec::new(),
        },
        indices: Vec::new(),
        values: grad,
    })
}

/// The share of the operand of `op`, if that only moves elements and its whole adjoint is `sparse`.
///
/// A slice of a view, or windows of windows, thus need no zeros for the tensor in between.
pub(super) fn through(op: &Op, sparse: &Share) -> Option<Share> {
    let mut share = sparse.clone();
    let (outer, positions) = match (op, &mut share) {
        (Op::Ensure(_) | Op::Read, _) => return Some(share),
        (Op::View { subscripts, .. }, Share::At { positions, .. }) => (subscripts, positions),
        _ => return None,
    };
    // Without a step backwards, what was within both bounds is within those of the two together.
    let mut steps = (outer.iter().chain(&positions.subscripts)).flat_map(|each| &each.steps);
    if !positions.indexed.is_empty() || steps.any(|(_, step)| Subscript::distance(step) != *step) {
        return None;
    }
    let composed = |outer: &Subscript| {
        let mut both = Subscript::fixed(outer.offset.clone());
        for (axis, scale) in &outer.steps {
            let inner = &positions.subscripts[*axis];
            both.offset = &both.offset + &(scale * &inner.offset);
            (both.steps).extend(inner.steps.iter().map(|(axis, step)| (*axis, scale * step)));
        }
        both
    };
    positions.subscripts = outer.iter().map(composed).collect();
    Some(share)
}

/// An axis of a view, and whether it runs backwards.
type Part = (usize, bool);

/// The parts that an axis of `extent` is split into, outermost first, if `subscript` does just that.
fn split(
    subscript: &Subscript,
    shape: &[Extent],
    extent: &Extent,
    conditions: &[Condition],
) -> Option<Vec<Part>> {
    let (mut left, mut parts, mut covered) = (subscript.steps.clone(), Vec::new(), Extent::ONE);
    while !left.is_empty() {
        let next = left
            .iter()
            .position(|(_, step)| Subscript::distance(step) == covered)?;
        let (axis, step) = left.swap_remove(next);
        parts.insert(0, (axis, step != covered));
        covered = &covered * &shape[axis];
    }
    let equates = |condition: &Condition| {
        let sides = [&condition.left, &condition.right];
        condition.relation == Relation::Equal
            && (sides == [&covered, extent] || sides == [extent, &covered])
    };
    (covered == *extent || conditions.iter().any(equates)).then_some(parts)
}

/// `grad`, which broadcasts to `shape`, with an axis for each list of `parts`.
fn merged(tape: &Tape<'_>, shape: &[Extent], parts: &[Vec<Part>], grad: NodeId) -> Built {
    let (own, rank) = (tape.padded_shape(grad, shape.len()), tape.shape(grad).len());
    if rank == 0 {
        return Ok(grad);
    }
    let mut subscripts = vec![Subscript::fixed(Extent::ZERO); shape.len()];
    let (mut apart, mut together) = (Vec::new(), Vec::new());
    for parts in parts {
        let start = apart.len();
        if parts.iter().all(|&(axis, _)| own[axis].is_one()) {
            apart.push(Extent::ONE);
        } else {
            for &(axis, is_reversed) in parts {
                if !own[axis].is_one() {
                    subscripts[axis] = Subscript::axis(apart.len());
                    if is_reversed {
                        subscripts[axis].offset = &shape[axis] - &Extent::ONE;
                        subscripts[axis].steps[0].1 = Extent::from_i64(-1);
                    }
                }
                apart.push(shape[axis].clone());
            }
        }
        together.push(Extent::product(&apart[start..]));
    }
    subscripts.drain(..shape.len() - rank);
    tape.build(|builder| {
        let apart = builder.view(grad, apart, subscripts)?;
        builder.reshape(apart, together)
    })
}

pub(super) fn reshape(tape: &Tape<'_>, shape: &[Extent], x: NodeId, grad: NodeId) -> Built {
    let (own, before) = (tape.shape(grad), tape.shape(x));
    let (grad, shape) = match own.iter().all(Extent::is_one) {
        true => (grad, Vec::new()),
        false => (tape.broadcast(grad, shape)?, before),
    };
    tape.build(|builder| builder.reshape(grad, shape))
}

pub(super) fn concat(tape: &Tape<'_>, node: &Node, axis: usize, grad: NodeId) -> Built<Shares> {
    let own = tape.padded_shape(grad, node.ty.rank());
    if own[axis].is_one() {
        return Ok(vec![Some(Share::Whole(grad)); node.inputs.len()]);
    }
    let (grad, mut end) = (tape.broadcast(grad, &own)?, Extent::ZERO);
    let piece = |&x: &NodeId| {
        let (start, length) = (end.clone(), tape.shape(x).swap_remove(axis));
        end = &start + &length;
        let piece = tape.build(|builder| builder.slice(grad, axis, start, length, Extent::ONE))?;
        Ok(Some(Share::Whole(piece)))
    };
    node.inputs.iter().map(piece).collect()
}
