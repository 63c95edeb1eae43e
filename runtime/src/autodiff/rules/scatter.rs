//! The rules of a scatter, for the tensor that it writes into and for the values that it writes.

use std::sync::Arc;

use eingraph_ir::{
    Combine, DType, Extent, Function, Node, NodeId, Op, Positions, Subscript, Trips, Type,
    scatter_step,
};

use super::product::ZEROS;
use crate::autodiff::linear::{Linear, Scale, Step, power_of_two};
use crate::autodiff::tangent::Access;
use crate::autodiff::tape::{Built, Tape};
use crate::autodiff::value::Value;

/// So many mantissas between ½ and 2 have a product well within the range of an `f64`.
const FEW_FACTORS: f64 = 256.0;

/// More factors have exponents that are multiples of this, so that their mantissas are nearly 1 and
/// the exponents still add exactly.
const FINE_EXPONENT: f64 = 1.0 / (1 << 22) as f64;

/// The map for the tensor, which is operand 0, or for the values.
pub(super) fn scatter(
    tape: &Tape<'_>,
    node: &Node,
    access: Access,
    combine: Combine,
    operand: usize,
) -> Built<Linear> {
    let (access, points) = (Arc::new(access.clone()), access.positions.shape);
    let [table, values] = [node.inputs[0], node.inputs[1]].map(|id| tape.value(id));
    let shaped = |x| tape.build(|builder| builder.reshape(x, points.clone()));
    if operand == 0 {
        return Ok(match combine {
            Combine::Replace => Linear::of(Step::Clear(access)),
            Combine::Mul | Combine::Div => {
                let (mantissas, powers) = flattened(&access, table.number(1.0), values)?.split()?;
                let exponent = if combine == Combine::Mul {
                    powers.all
                } else {
                    -powers.all
                };
                let power = [shaped(mantissas.result(combine)?.id)?, shaped(exponent.id)?];
                Linear::of(Step::ScaleAt(access, Scale::TimesPower(power)))
            }
            _ => Linear::default(),
        });
    }
    let slopes = |rule: fn(&Flat<'_>) -> Built| -> Built<Value<'_>> {
        Ok(tape.value(shaped(rule(&flattened(&access, table, values)?)?)?))
    };
    let dx = Linear::of(Step::Broadcast(tape.shape(values.id), points.clone()));
    let dx = match combine {
        Combine::Replace if access.positions.may_repeat(&access.index_shapes(tape)) => {
            let varies = |axis| !access.is_uniform(tape, axis, &|_| false);
            let is_row = |axis| access.point_of(axis).is_some() && !varies(axis);
            let kept: Vec<bool> = (0..access.shape.len()).map(|n| !is_row(n)).collect();
            let copied =
                |point| (0..kept.len()).any(|n| !kept[n] && access.point_of(n) == Some(point));
            let [numbers, last] = numbers(tape, &access.narrowed(tape, &kept, &|n| !copied(n)))?;
            dx.chosen(last.with(Function::Eq, numbers), true)
        }
        Combine::Replace | Combine::Add => dx,
        Combine::Mul => dx * slopes(other_factors)?,
        Combine::Div => dx * slopes(divisor_slopes)?,
        Combine::Rem => dx * slopes(negated_quotients)?,
        Combine::And | Combine::Or => unreachable!("`bool` has no tangents"),
    };
    Ok(dx.then(Step::Write(access)))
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

/// The number of each point, and that of the last with its position: each writes its number there,
/// and looks which has stayed.
fn numbers<'a>(tape: &'a Tape<'a>, access: &Access) -> Built<[Value<'a>; 2]> {
    let points = access.positions.shape.clone();
    let (elem, extent) = (DType::I64.into(), Extent::product(&points));
    let numbers = tape.apply(Op::Iota { elem, extent }, &[])?;
    let numbers = tape.build(|builder| builder.reshape(numbers, points))?;
    let blank = tape.fill(false, &Type::new(DType::I64, Vec::new()))?;
    let written = access.write(tape, blank, numbers, Combine::Replace)?;
    Ok([numbers, access.read(tape, written)?].map(|id| tape.value(id)))
}

/// The scatter of `values` into `table` as a [`Flat`] one.
fn flattened<'a>(access: &Access, table: Value<'a>, values: Value<'a>) -> Built<Flat<'a>> {
    let (tape, shape) = (table.sink, &access.positions.shape);
    let len = Extent::product(shape);
    let flat = |x: NodeId| -> Built<Value<'a>> {
        let x = tape.broadcast(x, shape)?;
        Ok(tape.value(tape.build(|builder| builder.reshape(x, vec![len.clone()]))?))
    };
    let [numbers, last] = numbers(tape, access)?;
    Ok(Flat {
        tape,
        len: len.clone(),
        numbers: flat(numbers.id)?,
        slots: flat(last.id)?,
        table: flat(access.read_compact(tape, table.id)?)?,
        values: flat(values.id)?,
    })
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
        let (table, values) = (self.table.widened(), self.values.widened());
        let (of_table, logs) = (table.log4().nearest_whole(), values.log4());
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

/// For each value, the derivative by it of the element over all values at its position.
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
    let nowhere = tape.value(tape.size(flat.len.clone())?);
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
    // The element comes last, so that the slope of a value that is alone at its position is exact.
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
    let results = tape.apply_all(op, &[table.id, values.id, slots.id])?;
    let met = tape.value(results[1]);
    let quotients = (met.with(Function::Rem, values) - met) / values;
    tape.apply(Op::StopGradient, &[quotients.id])
}
