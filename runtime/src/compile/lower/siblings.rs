//! Joins a region to the first one that reads it, where both results must be stored.
//!
//! An optimiser's step keeps two moments and the weights, and is one pass over memory this way and
//! not three. The arithmetic stays as it was.

use eingraph_kernels::{Region, Spec, Value};
use foldhash::HashMap;

use crate::exec::schedule::{Slot, Step, Work};

/// A smaller result is still in the cache when its reader comes.
const MIN_BYTES: usize = 128 << 10;

/// Bounds the values of a joined region, and the streams of memory that it walks at once.
const MAX_VALUES: usize = 96;
const MAX_STORES: usize = 4;

/// No step may work in place yet, so that a region can run later than it was to.
pub(super) fn join(steps: &mut Vec<Step>) {
    if !steps.iter().any(|step| plain(step).is_some()) {
        return;
    }
    let mut writes: HashMap<Slot, usize> = HashMap::default();
    (steps.iter()).for_each(|step| *writes.entry(step.output).or_default() += 1);
    // For each buffer that nothing has read yet, the step that wrote it.
    let mut unread: HashMap<Slot, usize> = HashMap::default();
    let mut joined: Vec<Option<Step>> = Vec::with_capacity(steps.len());
    for mut step in steps.drain(..) {
        let is_alone = writes[&step.output] == 1;
        for slot in step.inputs.clone() {
            let Some(writer) = unread.remove(&slot) else {
                continue;
            };
            let Some(earlier) = joined[writer].take_if(|own| is_alone && fits(own, &step)) else {
                // What else it wrote must stay ahead of this reader too.
                (joined[writer].iter().flat_map(Step::outputs)).for_each(|own| {
                    unread.remove(&own);
                });
                continue;
            };
            absorb(&mut step, earlier);
        }
        if is_alone && !step.is_barrier && plain(&step).is_some() {
            unread.extend(step.outputs().map(|slot| (slot, joined.len())));
        } else {
            step.outputs().for_each(|slot| {
                unread.remove(&slot);
            });
        }
        joined.push(Some(step));
    }
    steps.extend(joined.into_iter().flatten());
}

/// The step's region, if that is large, elementwise and cannot fail.
fn plain(step: &Step) -> Option<&Region> {
    let Work::Draft(Spec::Region(region)) = &step.work else {
        return None;
    };
    let is_plain =
        |value: &Value| !matches!(value, Value::Reduce { .. } | Value::Overwritten { .. });
    let computes = |value: &Value| matches!(value, Value::Map { .. } | Value::Cast { .. });
    let is_large = step.summary.bytes() >= MIN_BYTES;
    (is_large
        && step.faults.is_empty()
        && region.values.iter().all(is_plain)
        && region.values.iter().any(computes))
    .then_some(region)
}

/// Whether `later` reads each element that `earlier` writes at the point that writes it.
fn fits(earlier: &Step, later: &Step) -> bool {
    let (Some(first), Some(second)) = (plain(earlier), plain(later)) else {
        return false;
    };
    let is_in_step = |value: &Value| match value {
        Value::Load { input, access, .. } => (earlier.outputs().zip(&first.stores))
            .all(|(slot, store)| slot != later.inputs[*input] || store.access == *access),
        _ => true,
    };
    first.axes == second.axes
        && first.values.len() + second.values.len() <= MAX_VALUES
        && first.stores.len() + second.stores.len() <= MAX_STORES
        && second.values.iter().all(is_in_step)
}

fn absorb(later: &mut Step, earlier: Step) {
    let written: Vec<Slot> = earlier.outputs().collect();
    let (Work::Draft(Spec::Region(mut all)), Work::Draft(Spec::Region(second))) =
        (earlier.work, &mut later.work)
    else {
        unreachable!("only regions fit");
    };
    let (mut inputs, mut places) = (earlier.inputs, Vec::<usize>::new());
    for mut value in second.values.drain(..) {
        match &mut value {
            Value::Load { input, .. } => {
                let slot = later.inputs[*input];
                if let Some(store) = written.iter().position(|&own| own == slot) {
                    places.push(all.stores[store].value);
                    continue;
                }
                if !inputs.contains(&slot) {
                    inputs.push(slot);
                }
                *input = inputs.iter().take_while(|&&own| own != slot).count();
            }
            Value::Map { operands, .. } => (operands.iter_mut()).for_each(|x| *x = places[*x]),
            Value::Cast { operand, .. } => *operand = places[*operand],
            _ => {}
        }
        let known = all.values.iter().position(|other| *other == value);
        places.push(known.unwrap_or_else(|| {
            all.values.push(value);
            all.values.len() - 1
        }));
    }
    (second.stores.iter_mut()).for_each(|store| store.value = places[store.value]);
    second.stores.append(&mut all.stores);
    second.values = all.values;
    later.inputs = inputs;
    later.further_outputs.extend(written);
    later.summary.absorb(earlier.summary);
}
