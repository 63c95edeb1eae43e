//! The shares of the tensor that a scatter writes into, and of the values that it writes.

use std::sync::Arc;

use eingraph_ir::{
    Combine, DType, Extent, Function, Node, NodeId, Op, Positions, Subscript, Type, scatter_step,
};

use super::Built;
use super::product::ZEROS;
use super::tape::{Tape, Value};

/// The share of the tensor, which is operand 0, or of the values. `grad` is the adjoint of `out`.
pub(super) fn share(
    tape: &Tape<'_>,
    out: NodeId,
    node: &Node,
    operand: usize,
    grad: NodeId,
) -> Built {
    let Op::Scatter { positions, combine } = &node.op else {
        unreachable!("the caller has matched a scatter");
    };
    if operand == 0 && matches!(combine, Combine::Add | Combine::Rem) {
        return Ok(grad);
    }
    let (indices, target) = (&node.inputs[2..], &node.ty.shape[..]);
    let scatter = Scatter {
        tape,
        positions,
        indices,
        target,
    };
    let [table, values, out] = [node.inputs[0], node.inputs[1], out].map(|id| tape.value(id));
    let grad = tape.value(tape.broadcast(grad, target)?);
    if operand == 0 {
        let update = match combine {
            Combine::Replace => grad.number(0.0),
            _ => values.conj(),
        };
        return Ok(scatter.write(grad, update, *combine)?.id);
    }
    let mut share = scatter.read(grad)?;
    match combine {
        Combine::Replace if positions.may_repeat(&scatter.index_shapes()) => {
            let [numbers, last] = scatter.numbers(scatter.without_rows())?;
            share = share.only(last.with(Function::Eq, numbers));
        }
        Combine::Replace | Combine::Add => {}
        Combine::Mul => share = share * scatter.flattened(table, values, other_factors)?.conj(),
        Combine::Div => share = -(share * scatter.read(out)?.conj() / values.conj()),
        Combine::Rem => share = share * scatter.flattened(table, values, negated_quotients)?,
        Combine::And | Combine::Or => unreachable!("no gradient flows to `bool`"),
    }
    tape.unbroadcast(share.id, &positions.shape, values.id)
}

#[derive(Clone, Copy)]
struct Scatter<'a> {
    tape: &'a Tape<'a>,
    positions: &'a Positions,
    indices: &'a [NodeId],
    /// The shape of the tensor.
    target: &'a [Extent],
}

/// A scatter of a vector into another of its length, which has a slot for each position in use.
struct Flat<'a> {
    tape: &'a Tape<'a>,
    len: Extent,
    /// For each point its own number, and its slot.
    numbers: Value<'a>,
    slots: Value<'a>,
    table: Value<'a>,
    values: Value<'a>,
}

impl<'a> Scatter<'a> {
    fn read(self, x: Value<'_>) -> Built<Value<'a>> {
        let read =
            (self.tape).build(|builder| builder.gather(x.id, self.positions.clone(), self.indices));
        Ok(self.tape.value(read?))
    }

    fn write(self, x: Value<'_>, update: Value<'_>, combine: Combine) -> Built<Value<'a>> {
        let Self {
            tape,
            positions,
            indices,
            ..
        } = self;
        let written = tape
            .build(|builder| builder.scatter(x.id, positions.clone(), indices, update.id, combine));
        Ok(tape.value(written?))
    }

    fn index_shapes(self) -> Vec<Vec<Extent>> {
        let shape = |&index: &NodeId| self.tape.padded_shape(index, self.positions.shape.len());
        self.indices.iter().map(shape).collect()
    }

    /// The positions and the tensor's shape, with extent 1 for each axis that is only copied across.
    fn without_rows(self) -> (Positions, Vec<Extent>) {
        let (mut positions, mut target) = (self.positions.clone(), self.target.to_vec());
        let shapes = self.index_shapes();
        for (place, extent) in target.iter_mut().enumerate() {
            let steps = positions.subscripts.iter().flat_map(|other| &other.steps);
            if let Some(axis) = positions.subscripts[place].as_axis()
                && steps.filter(|step| step.0 == axis).count() == 1
                && !positions.indexed.contains(&place)
                && shapes.iter().all(|shape| shape[axis].is_one())
            {
                (positions.shape[axis], *extent) = (Extent::ONE, Extent::ONE);
            }
        }
        (positions, target)
    }

    /// The number of each point, and that of the last with its position: each writes its number
    /// there, and looks which has stayed.
    fn numbers(self, (positions, target): (Positions, Vec<Extent>)) -> Built<[Value<'a>; 2]> {
        let ids = self.tape.build(|builder| -> Built<_> {
            let (elem, extent) = (DType::I64.into(), Extent::product(&positions.shape));
            let numbers = builder.apply(Op::Iota { elem, extent }, &[])?;
            let numbers = builder.reshape(numbers, positions.shape.clone())?;
            let blank = builder.fill(false, &Type::new(DType::I64, target))?;
            let written = builder.scatter(
                blank,
                positions.clone(),
                self.indices,
                numbers,
                Combine::Replace,
            )?;
            Ok([numbers, builder.gather(written, positions, self.indices)?])
        });
        Ok(ids?.map(|id| self.tape.value(id)))
    }

    /// What `rule` gives for each point of the scatter as a [`Flat`] one, in the points' shape.
    fn flattened(
        self,
        table: Value<'_>,
        values: Value<'_>,
        rule: fn(&Flat<'a>) -> Built,
    ) -> Built<Value<'a>> {
        let (tape, shape) = (self.tape, &self.positions.shape);
        let len = Extent::product(shape);
        let flat = |x: Value<'_>| -> Built<Value<'a>> {
            let x = tape.broadcast(x.id, shape)?;
            Ok(tape.value(tape.build(|builder| builder.reshape(x, vec![len.clone()]))?))
        };
        let [numbers, last] = self.numbers((self.positions.clone(), self.target.to_vec()))?;
        let each = rule(&Flat {
            tape,
            len: len.clone(),
            numbers: flat(numbers)?,
            slots: flat(last)?,
            table: flat(self.read(table)?)?,
            values: flat(values)?,
        })?;
        Ok(tape.value(tape.build(|builder| builder.reshape(each, shape.clone()))?))
    }
}

impl<'a> Flat<'a> {
    fn positions(&self) -> Positions {
        Positions {
            shape: vec![self.len.clone()],
            subscripts: vec![Subscript::fixed(Extent::ZERO)],
            indexed: vec![0],
        }
    }

    fn read(&self, x: NodeId, at: Value<'_>) -> Built<Value<'a>> {
        let read = (self.tape).build(|builder| builder.gather(x, self.positions(), &[at.id]));
        Ok(self.tape.value(read?))
    }

    /// For each point, what its slot of `x` holds after a scatter.
    fn after(
        &self,
        x: NodeId,
        at: Value<'_>,
        update: Value<'_>,
        combine: Combine,
    ) -> Built<Value<'a>> {
        let written = (self.tape)
            .build(|builder| builder.scatter(x, self.positions(), &[at.id], update.id, combine));
        self.read(written?, self.slots)
    }
}

/// For each value, the product of the element and the other values at its position.
///
/// That is the whole product over the value, once the last [`ZEROS`] zeros at each position have
/// been taken out of it. Those come back as factors for every value but themselves.
fn other_factors(flat: &Flat<'_>) -> Built {
    let Flat {
        tape,
        numbers,
        slots,
        table,
        values,
        ..
    } = *flat;
    // One more slot takes what is to be ignored, and one more value, 1, stands for no zero.
    let (elem, extent) = (DType::I64.into(), flat.len.clone());
    let nowhere = tape.value(tape.apply(Op::Size { elem, extent }, &[])?);
    let blank = tape.broadcast(nowhere.id, &[&flat.len + &Extent::ONE])?;
    let one = values.number(1.0);
    let padded =
        tape.build(|builder| builder.pad(values.id, &[(Extent::ZERO, Extent::ONE)], Some(one.id)))?;

    let (mut is_left, mut rest, mut zeros) = (values.equals(0.0), values, one);
    for _ in 0..ZEROS {
        let last = flat.after(
            blank,
            is_left.select(slots, nowhere),
            numbers,
            Combine::Replace,
        )?;
        let is_last = last.with(Function::Eq, numbers);
        zeros = zeros * flat.read(padded, is_last.select(nowhere, last))?;
        rest = rest.unless(is_last, 1.0);
        is_left = is_left.with(Function::And, is_last.map(Function::Not));
    }
    let others = flat.after(table.id, slots, rest, Combine::Mul)? / rest.unless(is_left, 1.0);
    let is_zero = flat
        .after(table.id, slots, values, Combine::Mul)?
        .equals(0.0);
    Ok(is_zero
        .select(zeros.times_overflowed(others), zeros * others)
        .id)
}

/// For each divisor, minus the whole number of times that it was taken from what it met.
fn negated_quotients(flat: &Flat<'_>) -> Built {
    let Flat {
        tape,
        slots,
        table,
        values,
        ..
    } = *flat;
    let op = Op::Loop {
        body: Arc::new(scatter_step(Function::Rem, &tape.ty(table.id), &flat.len)?),
        count: flat.len.clone(),
        result: 1,
    };
    let met = tape.value(tape.apply(op, &[table.id, values.id, slots.id])?);
    let quotients = (met.with(Function::Rem, values) - met) / values;
    tape.apply(Op::StopGradient, &[quotients.id])
}
