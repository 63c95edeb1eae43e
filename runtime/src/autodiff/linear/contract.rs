//! The contraction of a tangent with factors that are fixed, and its guard.
//!
//! A zero in the tangent would not keep a NaN of a factor out of the sum. So each factor is zeroed
//! where it meets no element that counts. That is one pass over it, and is needed only if the mask
//! varies along an index that is summed. Otherwise it is enough to mask the result.

use eingraph_ir::{Extent, Function, NodeId, Op};

use crate::autodiff::tangent::{Mask, Tangent};
use crate::autodiff::tape::{Built, Tape};

/// How many elementwise steps before an operand are searched for a pole.
const POLE_DEPTH: usize = 6;

/// A node with a label for each axis.
#[derive(Clone)]
pub struct Factor {
    pub id: NodeId,
    pub labels: Vec<usize>,
}

#[derive(Clone)]
pub struct Contraction {
    /// The operand that the map takes the tangent of, with its distinct labels and their extents.
    pub operand: NodeId,
    pub labels: Vec<usize>,
    pub shape: Vec<Extent>,
    pub others: Vec<Factor>,
    pub output: Vec<usize>,
    pub output_shape: Vec<Extent>,
}

impl Contraction {
    pub fn apply(&self, tape: &Tape<'_>, t: Tangent, is_transposed: bool) -> Built<Tangent> {
        let (from, to, shape) = match is_transposed {
            false => (&self.labels, &self.output, &self.output_shape),
            true => (&self.output, &self.labels, &self.shape),
        };
        let mut t = t.settled(tape)?;
        if is_transposed && t.mask.has_weak() && self.mixes_units(tape) {
            t.mask = t.mask.strong();
        }
        let is_summed = |axis: usize| !to.contains(&from[axis]);
        let mut factors = Vec::new();
        for factor in &self.others {
            factors.push(guarded(tape, factor, &t, from, &is_summed)?);
        }
        let are_guarded = (factors.iter().zip(&self.others)).all(|(new, old)| new.id != old.id);

        // The tangent is conjugated before and after, which spares conjugating every factor.
        let conj = |x: NodeId| match is_transposed {
            true => tape.value(x).conj().id,
            false => x,
        };
        if factors.is_empty() || tape.one.get() != Some(t.value) {
            let is_known = |label| to.contains(label) || has(&factors, label);
            let mut own = tape.padded_shape(t.value, from.len());
            for axis in (0..from.len()).filter(|&axis| !is_known(&from[axis])) {
                own[axis] = t.shape[axis].clone();
            }
            let (dropped, kept): (Vec<_>, Vec<_>) = (0..own.len()).partition(|&n| own[n].is_one());
            let value = match kept.is_empty() {
                true => tape.build(|builder| builder.reshape(t.value, Vec::new()))?,
                false => tape.remove_axes(tape.broadcast(t.value, &own)?, &dropped)?,
            };
            let labels = kept.into_iter().map(|axis| from[axis]).collect();
            factors.insert(
                0,
                Factor {
                    id: conj(value),
                    labels,
                },
            );
        }
        // The result lacks the labels that it does not vary along.
        let (present, absent): (Vec<_>, Vec<_>) =
            (0..to.len()).partition(|&n| has(&factors, &to[n]));
        let labels = present.iter().map(|&axis| to[axis]).collect();
        let mut value = conj(product(tape, factors, labels)?.id);
        if !present.is_empty() {
            value = tape.insert_axes(value, &absent)?;
        }

        let mask = t.mask.any(tape, &t.shape, &is_summed)?;
        let [mut mask, _] = mask.relabelled(&|axis| to.iter().position(|&l| l == from[axis]));
        for literal in &mut mask.0 {
            literal.is_pending = !are_guarded || literal.varies(&|_| true) || t.mask.has(literal);
        }
        let shape = shape.clone();
        Ok(Tangent { value, shape, mask })
    }

    /// Whether this is a product of matrices with no pole before it, where weak masks end.
    ///
    /// They hide no NaN, and an infinity only if all the results that it adds to lose. To follow them
    /// further would cost each layer of a network with `relu` four more passes.
    fn mixes_units(&self, tape: &Tape<'_>) -> bool {
        let others = || self.others.iter().map(|factor| &factor.labels);
        let all = || others().chain([&self.labels, &self.output]);
        let has_all = |own: &Vec<usize>| all().flatten().all(|label| own.contains(label));
        let mut operands = self.others.iter().map(|x| x.id).chain([self.operand]);
        !all().any(has_all) && !operands.any(|id| has_pole(tape, id, POLE_DEPTH))
    }
}

fn has(factors: &[Factor], label: &usize) -> bool {
    factors.iter().any(|factor| factor.labels.contains(label))
}

/// The factor, with zeros where it meets no element that counts in `t`, whose axes are `from`.
fn guarded(
    tape: &Tape<'_>,
    factor: &Factor,
    t: &Tangent,
    from: &[usize],
    is_summed: &dyn Fn(usize) -> bool,
) -> Built<Factor> {
    let own = |axis: usize| factor.labels.iter().position(|&label| label == from[axis]);
    let matters = |mask: &Mask| mask.filter(&|x| x.varies(&|n| is_summed(n) && own(n).is_some()));
    if matters(&t.mask).is_full() || tape.value(factor.id).is_surely_finite() {
        return Ok(factor.clone());
    }
    let mask = t.mask.any(tape, &t.shape, &|axis| own(axis).is_none())?;
    let [mask, _] = matters(&mask).relabelled(&own);
    Ok(Factor {
        id: mask.select(tape, &tape.shape(factor.id), factor.id)?,
        labels: factor.labels.clone(),
    })
}

/// The product of the factors, summed over each label that is not among `labels`.
pub fn product(tape: &Tape<'_>, mut factors: Vec<Factor>, labels: Vec<usize>) -> Built<Factor> {
    if factors.len() == 1 && factors[0].labels == labels {
        return Ok(factors.remove(0));
    }
    let (inputs, operands): (Vec<_>, _) = factors.into_iter().map(|x| (x.id, x.labels)).unzip();
    let (output, order) = (labels.clone(), Vec::new());
    let op = Op::Contract {
        operands,
        output,
        order,
    };
    let id = tape.apply(op, &inputs)?;
    Ok(Factor { id, labels })
}

/// Whether the last `depth` elementwise steps to `id` have a function that is infinite, or has an
/// infinite slope, at some finite number that it may be given.
fn has_pole(tape: &Tape<'_>, id: NodeId, depth: usize) -> bool {
    use Function::*;
    let node = tape.node(id);
    let may_be_zero = |operand: usize| !avoids_zero(tape, node.inputs[operand], depth);
    let is_one = match node.op {
        Op::Map(Sqrt | Log | Log2 | Log10) => may_be_zero(0),
        Op::Map(Div) => may_be_zero(1),
        Op::Map(Pow) => {
            may_be_zero(0) && (tape.value(node.inputs[1]).constant()).is_none_or(|n| n < 1.0)
        }
        Op::Map(Log1p | Asin | Acos | Acosh | Atanh | Lgamma | Polygamma) => true,
        Op::Map(_) | Op::Cast(_) | Op::View { .. } | Op::Reshape(_) | Op::Ensure(_) => false,
        _ => return false,
    };
    is_one || depth > 0 && node.inputs.iter().any(|&x| has_pole(tape, x, depth - 1))
}

/// Whether `id` looks like a divisor that is kept from zero: a scalar, a sum with one, such as a
/// variance and its epsilon, or a sum of exponentials.
fn avoids_zero(tape: &Tape<'_>, id: NodeId, depth: usize) -> bool {
    let node = tape.node(id);
    let follows = |&x: &NodeId| depth > 0 && avoids_zero(tape, x, depth - 1);
    match node.op {
        _ if node.ty.shape.is_empty() => true,
        Op::Map(Function::Exp) => true,
        Op::Map(Function::Add | Function::Sqrt)
        | Op::Reduce { .. }
        | Op::View { .. }
        | Op::Reshape(_)
        | Op::Ensure(_) => node.inputs.iter().any(follows),
        _ => false,
    }
}
