//! Puts independent chains of steps side by side, where each step is too small for several threads.
//!
//! Large steps use every thread by themselves and stay where they are, and so does a step that a
//! control edge leads from. Between those, steps are linked into chains and the chains sorted into
//! waves that depend only on earlier ones. A wave with enough in it becomes a stage.

use std::ops::Range;

use eingraph_ir::sort_by;
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::compile::cost::Nanoseconds;
use crate::exec::schedule::{Schedule, Slot, Stage, Step, Work};

/// The cost above which a kernel's own threads do as well as lanes.
const MAX_STEP: Nanoseconds = 60e3;

/// The least that a stage must save on two threads: what it costs to wake one.
const MIN_SAVING: Nanoseconds = 8e3;

/// The most that one stretch may write, since reordering can keep all of that alive at once.
const MAX_BYTES: usize = 8 << 20;

pub(super) fn arrange(schedule: &mut Schedule) {
    if schedule.cost() < 2.0 * MIN_SAVING {
        return;
    }
    let (steps, mut order) = (&schedule.steps, Vec::new());
    let (mut start, mut bytes) = (0, 0_usize);
    let mut flush =
        |stretch: Range<usize>| reorder(steps, stretch, &mut order, &mut schedule.stages);
    for (position, step) in steps.iter().enumerate() {
        // A loop's steps write its inputs, which the chains know nothing of, and exchanges keep their order.
        // A user's kernel may use threads and locks of its own, so it stays on the caller's thread.
        let is_large = step.summary.cost() > MAX_STEP
            || matches!(
                step.work,
                Work::Control(_) | Work::Exchange(_) | Work::Extern(_)
            );
        bytes = bytes.saturating_add(step.summary.bytes());
        if is_large || bytes > MAX_BYTES {
            flush(start..position);
            start = position;
            bytes = step.summary.bytes();
        }
        if is_large || step.is_barrier {
            flush(start..position + 1);
            start = position + 1;
            bytes = 0;
        }
    }
    flush(start..steps.len());

    let mut steps: Vec<Option<Step>> = schedule.steps.drain(..).map(Some).collect();
    schedule.steps.extend(
        order
            .into_iter()
            .filter_map(|position| steps[position].take()),
    );
}

#[derive(Default)]
struct Chain {
    steps: Vec<usize>,
    wave: usize,
    cost: Nanoseconds,
}

/// Appends the positions of a stretch to `order`, and its stages to `stages`.
fn reorder(steps: &[Step], stretch: Range<usize>, order: &mut Vec<usize>, stages: &mut Vec<Stage>) {
    let mut chains = chains(&steps[stretch.clone()]);
    sort_by(&mut chains, &|a, b| {
        a.wave.cmp(&b.wave).then(b.cost.total_cmp(&a.cost))
    });
    let waves = || chains.chunk_by(|a, b| a.wave == b.wave);
    if !waves().any(pays) {
        return order.extend(stretch);
    }
    for wave in waves() {
        let lanes = wave.iter().map(|chain| {
            order.extend(chain.steps.iter().map(|step| stretch.start + step));
            order.len() - chain.steps.len()..order.len()
        });
        let lanes = lanes.collect();
        if pays(wave) {
            stages.push(lanes);
        }
    }
}

/// Whether a wave, longest chain first, is quicker side by side. One chain must not hold the others
/// up for long, since its kernels give up their own threads.
fn pays(wave: &[Chain]) -> bool {
    let total: f64 = wave.iter().map(|chain| chain.cost).sum();
    let saving = total - wave[0].cost.max(total / 2.0);
    saving >= MIN_SAVING.max(total / 3.0)
}

/// A step continues the chain of the only step that it waits for, if nothing else waits for that.
fn chains(steps: &[Step]) -> Vec<Chain> {
    let waits = dependencies(steps);
    let mut waiters = vec![0_usize; steps.len()];
    waits.iter().flatten().for_each(|&step| waiters[step] += 1);
    let (mut chains, mut chain_of) = (Vec::<Chain>::new(), Vec::<usize>::new());
    for (position, (step, waits)) in steps.iter().zip(&waits).enumerate() {
        let chain = match waits[..] {
            [only] if waiters[only] == 1 => chain_of[only],
            _ => {
                let waves = waits.iter().map(|&step| chains[chain_of[step]].wave + 1);
                chains.push(Chain {
                    wave: waves.max().unwrap_or(0),
                    ..Chain::default()
                });
                chains.len() - 1
            }
        };
        chains[chain].steps.push(position);
        chains[chain].cost += step.summary.cost();
        chain_of.push(chain);
    }
    chains
}

/// For each step, the earlier ones that write what it uses or read what it writes.
fn dependencies(steps: &[Step]) -> Vec<SmallVec<[usize; 2]>> {
    // The last step to write each buffer, and those that have read it since.
    let mut buffers: HashMap<Slot, (Option<usize>, Vec<usize>)> = HashMap::default();
    let waits = |(position, step): (usize, &Step)| {
        let mut waits: SmallVec<[usize; 2]> = SmallVec::new();
        for &input in &step.inputs {
            let (writer, readers) = buffers.entry(input).or_default();
            waits.extend(*writer);
            readers.push(position);
        }
        for output in step.outputs() {
            let before = buffers.insert(output, (Some(position), Vec::new()));
            let (writer, readers) = before.unwrap_or_default();
            waits.extend(readers.into_iter().chain(writer));
        }
        waits.retain(|step| *step != position);
        sort_by(&mut waits, &Ord::cmp);
        waits.dedup();
        waits
    };
    steps.iter().enumerate().map(waits).collect()
}
