//! Common subexpression elimination: computes each once. This does not change rounding.

use std::borrow::Cow;

use eingraph_ir::{Function, sort_by};
use foldhash::{HashMap, HashMapExt};

use crate::compile::network::Labels;
use crate::compile::term::{Inputs, Kind, Program, TermId};

/// Also drops the terms that nothing reads.
pub(crate) fn eliminate(program: &mut Program) {
    let (terms, readers) = (&program.terms, program.readers());
    let mut is_target = vec![false; terms.len()];
    (program.targets.iter()).for_each(|&target| is_target[target] = true);
    #[allow(
        clippy::mutable_key_type,
        reason = "a constant's packed copies are not hashed"
    )]
    let mut known: HashMap<_, TermId> = HashMap::with_capacity(terms.len());
    let (mut ids, mut is_kept, mut kept) = (vec![0; terms.len()], vec![false; terms.len()], 0);
    // What the user wrote keeps its grouping, even where `grad` has written the same before.
    let mut written = Vec::new();
    for (id, term) in terms.iter().enumerate().filter(|&(id, _)| readers[id] > 0) {
        let inputs: Inputs = term.inputs.iter().map(|&input| ids[input]).collect();
        let (kind, operands) = canonical(&term.kind, &inputs);
        ids[id] = match term.kind {
            // A copy is there to have memory of its own.
            Kind::Copy | Kind::Loop(_) => kept,
            _ => *known
                .entry((kind, operands, term.dtype, &term.shape, term.site))
                .or_insert(kept),
        };
        is_kept[id] = ids[id] == kept;
        written.extend((!is_kept[id] && !term.is_derived).then_some(ids[id]));
        kept += usize::from(is_kept[id]);
        // What comes later may be ordered after this, and so cannot be something earlier.
        if is_target[id] {
            known = HashMap::new();
        }
    }
    drop(known);

    let mut is_kept = is_kept.into_iter();
    program.terms.retain(|_| is_kept.next() == Some(true));
    for id in written {
        program.terms[id].is_derived = false;
    }
    let inputs = program.terms.iter_mut().flat_map(|term| &mut term.inputs);
    for id in inputs
        .chain(&mut program.results)
        .chain(&mut program.targets)
    {
        *id = ids[*id];
    }
}

/// One form for the spellings that differ only in the order of operands or the numbers of labels.
fn canonical<'a>(kind: &'a Kind, inputs: &[TermId]) -> (Cow<'a, Kind>, Inputs) {
    let mut sorted = Inputs::from_slice(inputs);
    match kind {
        Kind::Map(function) if commutes(*function) => sort_by(&mut sorted, &Ord::cmp),
        Kind::Product { operands, output } => {
            sort_by(&mut sorted, &Ord::cmp);
            let first = usize::from(sorted[0] != inputs[0]);
            let [a, b] = [&operands[first], &operands[1 - first]];
            let place = |label: &usize| {
                a.iter()
                    .chain(b)
                    .take_while(|&other| other != label)
                    .count()
            };
            let renumber = |labels: &Labels| labels.iter().map(place).collect();
            let (operands, output) = ([a, b].map(renumber), renumber(output));
            return (Cow::Owned(Kind::Product { operands, output }), sorted);
        }
        _ => {}
    }
    (Cow::Borrowed(kind), sorted)
}

fn commutes(function: Function) -> bool {
    use Function::{Add, And, Eq, Mul, Ne, Or};
    matches!(function, Add | Mul | And | Or | Eq | Ne)
}
