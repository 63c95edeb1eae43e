//! TensorFlow's ops that read or write at positions from a tensor of indices.

use eingraph_ir::{
    Combine, Extent, Function, NodeId, Positions, RuleError, Subscript, Type, resolve_axis,
};

use super::call::{Built, Call, Rule};
use super::layout::new_axis;
use super::slices::Span;

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        "Gather" | "GatherV2" | "ResourceGather" => gather,
        "GatherNd" | "ResourceGatherNd" => |call| {
            let x = table(call)?;
            let places = tuples(call, x, 1)?;
            call.gather(x, places)
        },
        "ScatterNd" => |call| {
            let (update, shape) = (call.x(1)?, call.extents(2)?);
            let zeros = call.zeros_for(update, shape)?;
            let places = tuples(call, zeros, 0)?;
            call.scatter(zeros, places, update, Combine::Add)
        },
        "TensorScatterUpdate" | "TensorScatterAdd" | "TensorScatterSub" => |call| {
            let x = call.x(0)?;
            written(call, x)
        },
        "UnsortedSegmentSum" => segment_sum,
        "OneHot" => one_hot,
        _ => match op.strip_prefix("Resource").unwrap_or(op) {
            "ScatterUpdate" | "ScatterAdd" | "ScatterSub" | "ScatterNdUpdate" | "ScatterNdAdd"
            | "ScatterNdSub" => |call| {
                let old = call.read(0)?;
                let new = written(call, old)?;
                call.assign(0, new)
            },
            _ => return None,
        },
    })
}

/// Positions in a tensor, with their index tensors.
pub(super) type Places = (Positions, Vec<NodeId>);

impl Call<'_, '_, '_> {
    /// The slices of `x` along `axis` at `index`, which shares the first `batch` axes with it.
    pub(super) fn along(
        &mut self,
        x: NodeId,
        index: NodeId,
        axis: usize,
        batch: usize,
    ) -> Built<Places> {
        let own = self.shape(index).split_off(batch);
        let index = self.ensure(index, [&self.shape(x)[..batch], &own].concat())?;
        let index = self.insert_axes(index, &Vec::from_iter(batch..axis))?;
        self.places(x, axis, own, &[index])
    }

    /// Positions in `x` with `own` in the place of one axis for each index, from `axis` on. The last
    /// axes of an index are `own`.
    fn places(
        &mut self,
        x: NodeId,
        axis: usize,
        own: Vec<Extent>,
        indices: &[NodeId],
    ) -> Built<Places> {
        let (mut shape, indexed) = (self.shape(x), axis..axis + indices.len());
        let later = axis + own.len();
        shape.splice(indexed.clone(), own);
        let mut subscripts = Vec::from_iter((0..axis).map(Subscript::axis));
        subscripts.resize(indexed.end, Subscript::fixed(Extent::ZERO));
        subscripts.extend((later..shape.len()).map(Subscript::axis));
        let aligned = |&index: &NodeId| {
            let added = (self.rank(index)..).take(shape.len() - later);
            self.insert_axes(index, &Vec::from_iter(added))
        };
        let indices = indices.iter().map(aligned).collect::<Built<_>>()?;
        let positions = Positions {
            shape,
            subscripts,
            indexed: indexed.collect(),
        };
        Ok((positions, indices))
    }

    pub(super) fn gather(&mut self, x: NodeId, (positions, indices): Places) -> Built {
        self.build(|builder| builder.gather(x, positions, &indices))
    }

    pub(super) fn scatter(
        &mut self,
        x: NodeId,
        (positions, indices): Places,
        update: NodeId,
        combine: Combine,
    ) -> Built {
        let update = self.broadcast_to(update, &positions.shape)?;
        self.build(|builder| builder.scatter(x, positions, &indices, update, combine))
    }

    /// Zeros to write `update` into.
    pub(super) fn zeros_for(&mut self, update: NodeId, shape: Vec<Extent>) -> Built {
        let ty = Type::new(self.dtype(update), shape);
        self.build(|builder| builder.fill(false, &ty))
    }
}

/// What a gather reads.
fn table(call: &mut Call<'_, '_, '_>) -> Built {
    match call.def.op.starts_with("Resource") {
        true => call.read(0),
        false => call.x(0),
    }
}

fn gather(call: &mut Call<'_, '_, '_>) -> Built {
    let (x, index) = (table(call)?, call.x(1)?);
    let stated: i64 = call.def.or_default("batch_dims")?;
    let from = if stated < 0 { call.rank(index) } else { 0 };
    let batch = from.checked_add_signed(stated as isize);
    // The others have no axis, and take the first after the batch.
    let axis = match call.def.op == "GatherV2" {
        true => call.axis(2, x)?,
        false => resolve_axis(batch.unwrap_or(0) as isize, call.operand(x))?,
    };
    let batch = batch.filter(|&batch| batch <= axis.min(call.rank(index)));
    let out_of_range = || RuleError::new(format!("its `batch_dims` of {stated} is out of range"));
    let places = call.along(x, index, axis, batch.ok_or_else(out_of_range)?)?;
    call.gather(x, places)
}

/// The places in `x` whose first subscripts lie along the last axis of an input.
fn tuples(call: &mut Call<'_, '_, '_>, x: NodeId, input: usize) -> Built<Places> {
    let tuples = call.x(input)?;
    let mut own = call.shape(tuples);
    let depth = own.pop().and_then(|depth| depth.known());
    let Some(depth) = (0..=call.rank(x)).find(|&axes| depth == Some(axes as i64)) else {
        let [x, tuples] = [x, tuples].map(|x| call.operand(x).typed());
        let message = "the last axis of its indices must have at most one item for each axis";
        return Err(RuleError::new(message).note(format!("{x} and {tuples}")));
    };
    let index = |axis: usize| call.slice_along(tuples, own.len(), Span::At(axis.into()));
    let indices: Vec<NodeId> = (0..depth).map(index).collect::<Built<_>>()?;
    call.places(x, 0, own, &indices)
}

/// The places of the rows of `x` at `index`.
fn rows(call: &mut Call<'_, '_, '_>, x: NodeId, index: NodeId) -> Built<Places> {
    let axis = resolve_axis(0, call.operand(x))?;
    call.along(x, index, axis, 0)
}

/// `x` with the third input written, added or subtracted at the second, as the op's name says.
fn written(call: &mut Call<'_, '_, '_>, x: NodeId) -> Built {
    let op = &call.def.op;
    let places = match op.starts_with("Tensor") || op.contains("Nd") {
        true => tuples(call, x, 1)?,
        false => call.x(1).and_then(|index| rows(call, x, index))?,
    };
    let mut update = call.x(2)?;
    if op.ends_with("Sub") {
        update = call.map(Function::Neg, &[update])?;
    }
    let combine = if op.ends_with("Update") {
        Combine::Replace
    } else {
        Combine::Add
    };
    call.scatter(x, places, update, combine)
}

/// A slice with a negative segment is left out: it adds zeros to the first.
fn segment_sum(call: &mut Call<'_, '_, '_>) -> Built {
    let ([x, segments], count) = (call.first()?, call.extents(2)?);
    let (mut shape, leading) = (call.shape(x), call.rank(segments));
    if leading > shape.len() {
        call.check_per_axis(leading, x)?;
    }
    let own = shape.splice(..leading, [call.one(2, count)?]).collect();
    let segments = call.ensure(segments, own)?;
    let zeros = call.zeros_for(x, shape)?;
    let is_left_out = call.formula_of([segments], |[segment]| segment.lt(0.0))?;
    let is_left_out = call.insert_axes(is_left_out, &Vec::from_iter(leading..call.rank(x)))?;
    let x = call.formula_of([is_left_out, x], |[is_left_out, x]| {
        is_left_out.select(0.0, x)
    })?;
    let segments = call.formula_of([segments], |[segment]| segment.max(0.0))?;
    let places = rows(call, zeros, segments)?;
    call.scatter(zeros, places, x, Combine::Add)
}

/// An index that is out of bounds is no error, and hits nothing.
fn one_hot(call: &mut Call<'_, '_, '_>) -> Built {
    let ([indices, _, on, off], depth) = (call.first()?, call.extents(1)?);
    let axis = call.def.optional("axis")?.unwrap_or(-1_i64) as isize;
    let (axis, depth) = (new_axis(call, axis, indices)?, call.one(1, depth)?);
    let positions = call.iota(depth, call.dtype(indices))?;
    let positions = call.insert_axes(positions, &Vec::from_iter(1..=call.rank(indices) - axis))?;
    let indices = call.insert_axes(indices, &[axis])?;
    let hits = call.map(Function::Eq, &[indices, positions])?;
    call.map(Function::Select, &[hits, on, off])
}
