//! Scheduling for memory: runs each term only when the next result needs it, where the order in which
//! the nodes were built would hold far more at once. No value changes.

use crate::compile::lower::stored_terms;
use crate::compile::term::{Program, TermId};

/// A lower peak than this is not worth a change of order.
const MIN_BYTES: f64 = (16 << 20) as f64;

/// The share of the peak that a new order must get under, since the old one may suit the caches better.
const MAX_SHARE: f64 = 0.75;

pub(crate) fn reorder(program: Program, cap: Option<usize>) -> Program {
    let least = cap.map_or(MIN_BYTES, |cap| MIN_BYTES.min(cap as f64));
    let computed = program.terms.iter().filter(|term| term.is_computed());
    if computed.map(|term| term.bytes() as f64).sum::<f64>() <= least {
        return program;
    }
    let (readers, stored) = (program.readers(), stored_terms(&program, false));
    let built = Vec::from_iter((0..readers.len()).filter(|&id| readers[id] > 0));
    let before = peak(&program, &stored, &built);
    if before <= least {
        return program;
    }
    let lazy = on_demand(&program, &built);
    match peak(&program, &stored, &lazy) < MAX_SHARE * before {
        true => program.in_order(&lazy),
        false => program,
    }
}

/// The terms depth first. None crosses a target.
fn on_demand(program: &Program, built: &[TermId]) -> Vec<TermId> {
    let count = program.terms.len();
    let (mut last_reader, mut is_target) = (vec![0; count], vec![false; count]);
    for &id in built {
        program[id]
            .inputs
            .iter()
            .for_each(|&input| last_reader[input] = id);
    }
    program.roots().for_each(|root| last_reader[root] = count);
    program.targets.iter().for_each(|&id| is_target[id] = true);

    let (mut order, mut is_seen) = (Vec::with_capacity(built.len()), vec![false; count]);
    for stretch in built.split_inclusive(|&id| is_target[id]) {
        let end = stretch[stretch.len() - 1];
        for &wanted in stretch.iter().filter(|&&id| last_reader[id] > end) {
            let mut path = vec![(wanted, 0)];
            while let Some((id, done)) = path.pop() {
                if done == 0 && std::mem::replace(&mut is_seen[id], true) {
                    continue;
                }
                match program[id].inputs.get(done) {
                    Some(&input) => path.extend([(id, done + 1), (input, 0)]),
                    None => order.push(id),
                }
            }
        }
    }
    order
}

/// The most bytes of stored terms that are alive at once.
fn peak(program: &Program, stored: &[bool], order: &[TermId]) -> f64 {
    // A term that is not stored is computed by its reader, so its inputs live as long as it does.
    let has_memory = |id: TermId| stored[id] && program[id].is_computed();
    let mut ends = vec![0; stored.len()];
    program.roots().for_each(|root| ends[root] = order.len());
    let mut changes = vec![0.0; order.len() + 2];
    for (position, &id) in order.iter().enumerate().rev() {
        let reads = if has_memory(id) { position } else { ends[id] };
        for &input in &program[id].inputs {
            ends[input] = ends[input].max(reads);
        }
        if has_memory(id) {
            changes[position] += program[id].bytes() as f64;
            changes[ends[id].max(position) + 1] -= program[id].bytes() as f64;
        }
    }
    let sums = changes.into_iter().scan(0.0, |alive, change| {
        *alive += change;
        Some(*alive)
    });
    sums.fold(0.0, f64::max)
}
