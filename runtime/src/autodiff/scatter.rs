//! The shares of the tensor that a scatter writes into, and of the values that it writes.

use std::sync::Arc;

use eingraph_ir::{
    Combine, DType, Extent, Function, Node, NodeId, Op, Positions, Subscript, Trips, Type,
    scatter_step,
};

use super::Built;
use super::product::{ZEROS, power_of_two};
use super::tape::{Tape, Value};

/// So many mantissas between ½ and 2 have a product well within the range of an `f64`.
const FEW_FACTORS: f64 = 256.0;

/// More factors have exponents that are multiples of this, so that their mantissas are nearly 1 and
/// the exponents still add exactly.
const FINE_EXPONENT: f64 = 1.0 / (1 << 22) as f64;

/// The share of the tensor, which is operand 0, or of the values. `grad` is the adjoint of `node`.
pub(super) fn share(tape: &Tape<'_>, node: &Node, operand: usize, grad: NodeId) -> Built {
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
    let [table, values] = [node.inputs[0], node.inputs[1]].map(|id| tape.value(id));
    let grad = tape.value(tape.broadcast(grad, target)?);
    if operand == 0 {
        let update = match combine {
            Combine::Replace => grad.number(0.0),
            Combine::Mul => scatter.flattened(grad, values.conj(), products)?,
            _ => scatter.flattened(grad, values.conj(), quotients)?,
        };
        return Ok(scatter.write(grad, update)?.id);
    }
    let mut share = scatter.read(grad)?;
    match combine {
        Combine::Replace if positions.may_repeat(&scatter.index_shapes()) => {
            let [numbers, last] = scatter.numbers(scatter.without_rows())?;
            share = share.only(last.with(Function::Eq, numbers));
        }
        Combine::Replace | Combine::Add => {}
        Combine::Mul => share = share * scatter.flattened(table, values, other_factors)?.conj(),
        Combine::Div => share = share * scatter.flattened(table, values, divisor_slopes)?.conj(),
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

    fn write(self, x: Value<'_>, update: Value<'_>) -> Built<Value<'a>> {
        let Self {
            tape,
            positions,
            indices,
            ..
        } = self;
        let written = tape.build(|builder| {
            builder.scatter(
                x.id,
                positions.clone(),
                indices,
                update.id,
                Combine::Replace,
            )
        });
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

    /// For each point, the sum of `terms` over the points with its slot.
    fn totals(&self, terms: Value<'_>) -> Built<Value<'a>> {
        let zeros = (self.tape).broadcast(terms.number(0.0).id, std::slice::from_ref(&self.len))?;
        self.after(zeros, self.slots, terms, Combine::Add)
    }

    /// The same scatter of mantissas in double precision, whose products stay in range.
    fn split(&self) -> Built<(Self, Exponents<'a>)> {
        let (tape, table, values) = (self.tape, self.table.widened(), self.values.widened());
        let (of_table, logs) = (table.log4(tape)?.nearest_whole(), values.log4(tape)?);
        let (counts, fine) = (self.totals(logs.number(1.0))?, logs.number(FINE_EXPONENT));
        let unit = fine.unless(counts.with(Function::Le, counts.number(FEW_FACTORS)), 1.0);
        let own = (logs / unit).nearest_whole() * unit;
        let mantissas = Self {
            len: self.len.clone(),
            table: table.twice(power_of_two(-of_table)),
            values: values.twice(power_of_two(-own)),
            ..*self
        };
        let exponents = Exponents {
            table: of_table,
            own,
            all: self.totals(own)?,
        };
        Ok((mantissas, exponents))
    }

    /// Undoes a [`split`](Self::split).
    fn join(&self, mantissa: Value<'_>, exponent: Value<'_>) -> Built {
        Ok(mantissa
            .times_power_of_four(exponent)
            .cast(self.table.dtype())
            .id)
    }

    /// For each point, what the scatter leaves at its position.
    fn result(&self, combine: Combine) -> Built<Value<'a>> {
        self.after(self.table.id, self.slots, self.values, combine)
    }
}

/// For each point the constant powers of 4 in its element, its value and all values at its position.
struct Exponents<'a> {
    table: Value<'a>,
    own: Value<'a>,
    all: Value<'a>,
}

/// For each value, the element times all values at its position.
fn products(flat: &Flat<'_>) -> Built {
    let (mantissas, powers) = flat.split()?;
    flat.join(mantissas.result(Combine::Mul)?, powers.table + powers.all)
}

/// For each value, the element over all values at its position.
fn quotients(flat: &Flat<'_>) -> Built {
    let (mantissas, powers) = flat.split()?;
    flat.join(mantissas.result(Combine::Div)?, powers.table - powers.all)
}

/// For each value, the derivative by it of its element of [`quotients`].
fn divisor_slopes(flat: &Flat<'_>) -> Built {
    let (mantissas, powers) = flat.split()?;
    let slopes = -(mantissas.result(Combine::Div)? / mantissas.values);
    flat.join(slopes, powers.table - powers.all - powers.own)
}

/// For each value, the product of the element and the other values at its position.
///
/// That is the whole product over the value, once the last [`ZEROS`] values at each position that
/// are zero or not finite have been taken out of it. Those come back for every value but themselves.
fn other_factors(whole: &Flat<'_>) -> Built {
    let (flat, powers) = whole.split()?;
    let Flat {
        tape,
        numbers,
        slots,
        table,
        values,
        ..
    } = flat;
    // One more slot takes what is to be ignored, and one more value, 1, stands for no zero.
    let (elem, extent) = (DType::I64.into(), flat.len.clone());
    let nowhere = tape.value(tape.apply(Op::Size { elem, extent }, &[])?);
    let blank = tape.broadcast(nowhere.id, &[&flat.len + &Extent::ONE])?;
    let one = values.number(1.0);
    let padded =
        tape.build(|builder| builder.pad(values.id, &[(Extent::ZERO, Extent::ONE)], Some(one.id)))?;

    let (mut is_left, mut rest, mut zeros) = (values.cannot_divide(), values, one);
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
    // The element comes last, so that the share of a value that is alone at its position is exact.
    let ones = tape.broadcast(one.id, std::slice::from_ref(&flat.len))?;
    let others = flat.after(ones, slots, rest, Combine::Mul)? / rest.unless(is_left, 1.0);
    whole.join(
        table * zeros * others,
        powers.table + powers.all - powers.own,
    )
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
        trips: Trips::Count(flat.len.clone()),
    };
    let results = tape.build(|builder| builder.apply_all(op, &[table.id, values.id, slots.id]))?;
    let met = tape.value(results[1]);
    let quotients = (met.with(Function::Rem, values) - met) / values;
    tape.apply(Op::StopGradient, &[quotients.id])
}
