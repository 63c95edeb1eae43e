//! Has steps write over values that nothing reads later.
//!
//! An intermediate then lives in the output of the region that is the last to read it, and needs no
//! memory of its own. A scatter and a loop work on copies, which vanish here when the original is
//! dead.

use eingraph_kernels::{Region, Spec, Transfer, Value};

use super::Boundary;
use crate::array::contiguous_strides;
use crate::compile::term::size;
use crate::exec::schedule::{Schedule, Slot, Step, Work};
use crate::place::Device;

/// A variable is patched if at most this fraction of it changes. Each change is made twice.
const MAX_PATCHED: f64 = 0.25;

/// With `in_results`, an intermediate may also live in a result.
pub(super) fn reuse(schedule: &mut Schedule, boundary: &Boundary, in_results: bool) {
    let Schedule {
        steps,
        temporaries,
        results,
        ..
    } = schedule;
    // Temporaries, then results.
    let number = |slot: Slot| match slot {
        Slot::Temporary(temporary) => Some(temporary),
        Slot::Result(result) => Some(temporaries.len() + result),
        Slot::Feed(_) | Slot::Constant(_) => None,
    };
    let mut uses: Vec<Option<(usize, usize)>> = vec![None; temporaries.len() + results.len()];
    for (position, step) in steps.iter().enumerate() {
        for number in step.slots().filter_map(number) {
            uses[number].get_or_insert((position, position)).1 = position;
        }
    }
    // The type and length of a buffer that has no gaps.
    let dense = |slot: Slot| match slot {
        Slot::Temporary(temporary) => {
            Some((temporaries[temporary].dtype, temporaries[temporary].len))
        }
        Slot::Result(result) if in_results => {
            let (dtype, shape) = &results[result];
            let plain = contiguous_strides(shape);
            let strides = boundary.destinations.get(result).unwrap_or(&plain);
            let is_plain =
                (0..shape.len()).all(|axis| shape[axis] == 1 || strides[axis] == plain[axis]);
            is_plain.then(|| (*dtype, size(shape)))
        }
        _ => None,
    };

    let mut homes: Vec<Slot> = (0..temporaries.len()).map(Slot::Temporary).collect();
    for (position, step) in steps.iter_mut().enumerate().rev() {
        let (output, span) = (step.output, |slot: Slot| uses[number(slot)?]);
        let home = |slot: Slot| slot.temporary().map_or(slot, |temporary| homes[temporary]);
        let target = home(output);
        if let Work::Draft(Spec::Region(region)) = &mut step.work
            && span(output).is_some_and(|(first, _)| first == position)
            && let Some(input) = (0..step.inputs.len()).find(|&input| {
                let slot = step.inputs[input];
                slot.temporary().is_some()
                    && span(slot).is_some_and(|(_, last)| last == position)
                    && dense(slot) == dense(output)
                    && dense(slot).is_some_and(|(_, len)| reads_as_it_writes(region, input, len))
            })
        {
            overwrite(region, input);
            step.summary.is_in_place = true;
            let dead = step.inputs.remove(input).temporary();
            homes[dead.expect("only a temporary is chosen")] = target;
        }
    }
    for step in steps.iter_mut() {
        let outputs = step.further_outputs.iter_mut().chain([&mut step.output]);
        for slot in step.inputs.iter_mut().chain(outputs) {
            *slot = slot.temporary().map_or(*slot, |temporary| homes[temporary]);
        }
    }
    drop_idle(steps);
}

/// In the body of a loop, keeps each value in one buffer if it is dead before its next is begun.
pub(super) fn carry(schedule: &mut Schedule, boundary: &Boundary) {
    if !boundary.is_carried {
        return;
    }
    let Schedule { steps, results, .. } = schedule;
    // For each value, the last step to read it and the first to write its next.
    let mut spans = vec![(None, usize::MAX); results.len()];
    for (position, step) in steps.iter().enumerate() {
        for slot in step.slots() {
            match slot {
                Slot::Feed(feed @ 1..) if feed <= spans.len() => spans[feed - 1].0 = Some(position),
                Slot::Result(value) => spans[value].1 = position.min(spans[value].1),
                _ => {}
            }
        }
    }
    let mut is_in_place = Vec::with_capacity(spans.len());
    for (value, (read, written)) in spans.into_iter().enumerate() {
        let step = &mut steps[written];
        let input = (step.inputs.iter()).position(|&slot| slot == Slot::Feed(value + 1));
        is_in_place.push(match (&mut step.work, input) {
            (Work::Draft(Spec::Region(region)), Some(input))
                if read == Some(written)
                    && reads_as_it_writes(region, input, size(&results[value].1)) =>
            {
                overwrite(region, input);
                step.summary.is_in_place = true;
                step.inputs.remove(input);
                true
            }
            _ => read < Some(written),
        });
    }
    for slot in steps.iter_mut().flat_map(|step| &mut step.inputs) {
        if let Slot::Feed(feed @ 1..) = *slot
            && is_in_place.get(feed - 1) == Some(&true)
        {
            *slot = Slot::Result(feed - 1);
        }
    }
    drop_idle(steps);
}

/// Finds the variables whose next value is their present one with a few elements scattered in,
/// such as a KV cache.
/// The session has the previous value at hand, and can bring that up to date without a whole copy.
pub(super) fn patch(schedule: &mut Schedule, boundary: &Boundary) {
    let Schedule {
        steps,
        results,
        patched,
        ..
    } = schedule;
    if boundary.updates.is_empty() {
        return;
    }
    let mut writers = vec![Vec::new(); results.len()];
    for (position, step) in steps.iter().enumerate() {
        let carried = match &step.work {
            Work::Control(control) => &step.inputs[..control.carried()],
            _ => &[],
        };
        for slot in carried.iter().copied().chain(step.outputs()) {
            if let Slot::Result(result) = slot {
                writers[result].push(position);
            }
        }
    }
    for &(result, feed) in &boundary.updates {
        let Some((&first, later)) = writers[result].split_first() else {
            continue;
        };
        let scattered = later.iter().map(|&step| match &steps[step].work {
            Work::Draft(Spec::Indexed(indexing, Transfer::Scatter(_))) => {
                size(&indexing.shape) as f64
            }
            _ => f64::INFINITY,
        });
        let (len, scattered) = (size(&results[result].1), scattered.sum::<f64>());
        let Step {
            work,
            inputs,
            summary,
            ..
        } = &mut steps[first];
        if let Work::Draft(Spec::Region(region)) = work
            && summary.device == Device::Cpu
            && scattered <= MAX_PATCHED * len as f64
            && inputs[..] == [Slot::Feed(feed)]
            && region.values.len() == 1
            && reads_as_it_writes(region, 0, len)
        {
            overwrite(region, 0);
            patched.push((result, feed));
        }
    }
    drop_idle(steps);
}

/// Removes the copies of a buffer onto itself.
fn drop_idle(steps: &mut Vec<Step>) {
    let is_idle = |step: &Step| match &step.work {
        Work::Draft(Spec::Region(region)) => {
            matches!(region.values[..], [Value::Overwritten { .. }])
        }
        _ => false,
    };
    for position in (1..steps.len()).rev() {
        steps[position - 1].is_barrier |= steps[position].is_barrier && is_idle(&steps[position]);
    }
    steps.retain(|step| !is_idle(step));
}

/// Whether the region writes `len` elements, and reads `input` only where it is about to write.
fn reads_as_it_writes(region: &Region, input: usize, len: usize) -> bool {
    let [store] = &region.stores[..] else {
        return false;
    };
    let written = region
        .axes
        .iter()
        .filter(|axis| !(store.per_row && axis.reduced));
    written.map(|axis| axis.extent).product::<usize>() == len
        && region.values.iter().all(|value| match value {
            Value::Load {
                input: other,
                access,
                ..
            } if *other == input => *access == store.access,
            Value::Overwritten { .. } => false,
            _ => true,
        })
}

/// Has the region find `input` in its output, and renumbers the later inputs.
fn overwrite(region: &mut Region, input: usize) {
    for value in &mut region.values {
        match value {
            Value::Load {
                input: other,
                dtype,
                ..
            } if *other == input => *value = Value::Overwritten { dtype: *dtype },
            Value::Load { input: other, .. } if *other > input => *other -= 1,
            _ => {}
        }
    }
}
