//! The linear maps that sum or move elements, and what they do to a mask.

use std::sync::Arc;

use eingraph_ir::{
    Combine, Condition, DType, Extent, Function, NodeId, Op, Reducer, Relation, Running, Subscript,
};

use crate::autodiff::tangent::{Access, Flow, Literal, Mask, Scattered, Tangent, marked};
use crate::autodiff::tape::{Built, Tape};

pub fn broadcast(t: Tangent, to: &[Extent]) -> Tangent {
    let added = to.len() - t.shape.len();
    let [mask, _] = t.mask.relabelled(&|axis| Some(axis + added));
    let shape = to.to_vec();
    Tangent { shape, mask, ..t }
}

/// Sums along the axes that a broadcast from `to` would have added or stretched.
pub fn sum(tape: &Tape<'_>, mut t: Tangent, to: &[Extent]) -> Built<Tangent> {
    let added = t.shape.len() - to.len();
    let is_summed = |axis: usize| axis < added || to[axis - added].is_one();
    if t.mask.0.iter().any(|literal| literal.varies(&is_summed)) {
        t = t.settled(tape)?;
    }
    let mut axes: Vec<usize> = (0..t.shape.len()).collect();
    axes.retain(|&axis| is_summed(axis) && !t.shape[axis].is_one());
    if !axes.is_empty() {
        // To multiply by an extent instead would turn an empty sum of infinities into NaN.
        let mut own = tape.padded_shape(t.value, t.shape.len());
        (axes.iter()).for_each(|&axis| own[axis] = t.shape[axis].clone());
        t.value = tape.reduce_keeping(Reducer::Sum, tape.broadcast(t.value, &own)?, &axes)?;
    }
    let leading = tape.shape(t.value).len().saturating_sub(to.len());
    let mask = t.mask.any(tape, &t.shape, &is_summed)?;
    let [mask, _] = mask.relabelled(&|axis| axis.checked_sub(added));
    Ok(Tangent {
        value: tape.remove_axes(t.value, &Vec::from_iter(0..leading))?,
        shape: to.to_vec(),
        mask,
    })
}

pub fn read(tape: &Tape<'_>, t: Tangent, access: &Access) -> Built<Tangent> {
    let value = match access.indices.is_empty() {
        true => access.read_compact(tape, t.value)?,
        // A run checks the indices, whether they matter or not.
        false => access.read(tape, t.value)?,
    };
    Ok(Tangent {
        value,
        shape: access.positions.shape.clone(),
        mask: t.mask.read(tape, access)?,
    })
}

/// Adds each element at its position in a tensor of zeros.
///
/// A view's broadcast is summed. What is left is undone by a view and a reshape if it reads each
/// element once, and only otherwise by a scatter.
pub fn write(tape: &Tape<'_>, values: Tangent, access: &Arc<Access>) -> Built<Flow> {
    if !access.indices.is_empty() {
        let access = Arc::clone(access);
        return Ok(Flow::At(Scattered { access, values }));
    }
    let (mut points, mut subscripts) = (
        access.positions.shape.clone(),
        access.positions.subscripts.clone(),
    );
    let mut uses = vec![0; points.len()];
    for Subscript { steps, .. } in &mut subscripts {
        steps.retain(|(axis, step)| !points[*axis].is_one() && *step != Extent::ZERO);
        steps.iter().for_each(|(axis, _)| uses[*axis] += 1);
    }
    for axis in (0..points.len()).filter(|&axis| uses[axis] == 0) {
        points[axis] = Extent::ONE;
    }
    let values = sum(tape, values, &points)?;

    let parts = subscripts.iter().zip(&access.shape);
    let parts = parts.map(|(at, extent)| split(at, &points, extent, &access.conditions));
    if let Some(parts) = parts.collect::<Option<Vec<_>>>()
        && uses.iter().all(|&uses| uses <= 1)
    {
        let axis = |point| parts.iter().position(|parts| *parts == [(point, false)]);
        let merge = |x| tape.respelt(merged(tape, &points, &parts, x)?, &access.shape);
        return moved(tape, values, &access.shape, &axis, &merge).map(Flow::Whole);
    }
    let access = Arc::new(Access::view(access.shape.clone(), points, subscripts));
    Ok(Flow::At(Scattered { access, values }))
}

/// The transpose of a view with these `outer` subscripts, of a tensor of `shape`, on a scatter.
///
/// A slice of a view, or windows of windows, thus need no zeros for the tensor in between.
pub fn through(shape: Vec<Extent>, outer: &[Subscript], sparse: &Scattered) -> Option<Scattered> {
    let positions = &sparse.access.positions;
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
    let subscripts = outer.iter().map(composed).collect();
    Some(Scattered {
        access: Arc::new(Access::view(shape, positions.shape.clone(), subscripts)),
        values: sparse.values.clone(),
    })
}

/// Has the elements at the positions of `access` be zero, and no longer count.
pub fn clear(tape: &Tape<'_>, mut t: Tangent, access: &Arc<Access>) -> Built<Tangent> {
    let zero = tape.value(t.value).number(0.0).id;
    t.value = access.write(tape, t.value, zero, Combine::Replace)?;
    let varies = |axis| !access.is_uniform(tape, axis, &|_| false);
    let kept: Vec<bool> = (0..t.shape.len()).map(varies).collect();
    let all = Mask::default();
    let written = marked(tape, None, access, &kept, &all, &all)?;
    (t.mask).and(tape, &t.shape, Literal::outside(tape, written, access))?;
    Ok(t)
}

/// A tangent of `shape` with the elements of `t`, each once. `axis` says which axes stay as they are.
fn moved(
    tape: &Tape<'_>,
    mut t: Tangent,
    shape: &[Extent],
    axis: &dyn Fn(usize) -> Option<usize>,
    moves: &dyn Fn(NodeId) -> Built,
) -> Built<Tangent> {
    // A reshape is the end of a fused region, so a later select would need the mask in memory.
    t.settle(tape, &|literal| literal.varies(&|own| axis(own).is_none()))?;
    let [mut mask, left] = t.mask.relabelled(axis);
    for literal in left.0 {
        (mask.0).push(literal.moved(tape, &t.shape, shape.len(), moves)?);
    }
    let (value, shape) = (moves(t.value)?, shape.to_vec());
    Ok(Tangent { value, shape, mask })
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

/// `x`, which broadcasts to `shape`, with an axis for each list of `parts`.
fn merged(tape: &Tape<'_>, shape: &[Extent], parts: &[Vec<Part>], x: NodeId) -> Built {
    let (own, rank) = (tape.padded_shape(x, shape.len()), tape.shape(x).len());
    if rank == 0 {
        return Ok(x);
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
        let apart = builder.view(x, apart, subscripts)?;
        builder.reshape(apart, together)
    })
}

pub fn reshape(tape: &Tape<'_>, t: Tangent, to: &[Extent]) -> Built<Tangent> {
    let from = t.shape.clone();
    // The ends of the shortest runs of axes that have as many elements before as after.
    let mut ends = vec![(0, 0)];
    for end in 1..from.len() {
        let (start, other) = ends[ends.len() - 1];
        let size = Extent::product(&from[start..end]);
        let fits =
            |&last: &usize| size != Extent::ZERO && Extent::product(&to[other..last]) == size;
        ends.extend((other..to.len()).find(fits).map(|last| (end, last)));
    }
    ends.push((from.len(), to.len()));
    let runs = || ends.windows(2).map(|x| (x[0].0..x[1].0, x[0].1..x[1].1));
    let axis = |own: usize| {
        let (old, new) = runs().find(|(old, _)| old.contains(&own))?;
        let mut long = new.filter(|&axis| !to[axis].is_one());
        let is_alone = old.filter(|&axis| !from[axis].is_one()).eq([own]);
        long.next().filter(|_| is_alone && long.next().is_none())
    };
    // What does not vary within a run need not be spread along it.
    let reshaped = |x: NodeId| {
        let (mut own, mut new) = (tape.padded_shape(x, from.len()), to.to_vec());
        if own.iter().all(Extent::is_one) {
            return tape.build(|builder| builder.reshape(x, Vec::new()));
        }
        for (old, run) in runs() {
            match own[old.clone()].iter().all(Extent::is_one) {
                true => new[run].fill(Extent::ONE),
                false => own[old.clone()].clone_from_slice(&from[old]),
            }
        }
        let x = tape.broadcast(x, &own)?;
        tape.build(|builder| builder.reshape(x, new))
    };
    moved(tape, t, to, &axis, &reshaped)
}

/// The running sum along `axis`, from its far end if `is_reversed`.
pub fn cumsum(tape: &Tape<'_>, mut t: Tangent, axis: usize, is_reversed: bool) -> Built<Tangent> {
    let is_along = |literal: &Literal| literal.varies(&|own| own == axis);
    t.settle(tape, &is_along)?;
    let (shape, running) = (&t.shape, Running::Sum);
    let turned = |x: NodeId| {
        let (last, back) = (&shape[axis] - &Extent::ONE, Extent::from_i64(-1));
        match is_reversed {
            true => tape.build(|builder| builder.slice(x, axis, last, shape[axis].clone(), back)),
            false => Ok(x),
        }
    };
    let sums = |x: NodeId| {
        let mut own = tape.padded_shape(x, shape.len());
        own[axis] = shape[axis].clone();
        let x = turned(tape.broadcast(x, &own)?)?;
        turned(tape.apply(Op::scan(running, axis), &[x])?)
    };
    let reached = t.mask.filter(&is_along).layered(&|mask| {
        let ones = tape.value(mask.node(tape, shape)?).cast(DType::F32);
        let counts = tape.value(sums(ones.id)?);
        let test = counts.with(Function::Gt, counts.number(0.0));
        Ok(Some(Literal::new(tape, test.id, true, shape.len())))
    })?;
    t.value = sums(t.value)?;
    t.mask.0.retain(|literal| !is_along(literal));
    t.mask.0.extend(reached.0);
    Ok(t)
}
