//! Common subexpression elimination: computes each once. This does not change rounding.

use std::borrow::Cow;

use eingraph_ir::{Function, sort_by};
use foldhash::{HashMap, HashMapExt};

use crate::compile::network::Labels;
use crate::compile::term::{Control, Inputs, Kind, Program, Term, TermId, Unique};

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
    // For each term the first that is equal to it. A copy has one too, though it is never merged: it
    // is there to have memory of its own. It only goes with the term that writes into it.
    let mut firsts = vec![0; terms.len()];
    for (id, term) in terms.iter().enumerate().filter(|&(id, _)| readers[id] > 0) {
        let takes_copies = matches!(
            term.kind,
            Kind::Concat { .. } | Kind::Overlay(_) | Kind::Scatter(_) | Kind::Control(_)
        );
        let number = |&input: &TermId| ids[if takes_copies { firsts[input] } else { input }];
        let inputs: Inputs = term.inputs.iter().map(number).collect();
        let (kind, operands) = canonical(&term.kind, &inputs);
        let key = (kind, operands, term.dtype, &term.shape, term.site);
        let first = *known.entry(key).or_insert(id);
        firsts[id] = if is_same(&terms[first].kind, &term.kind) {
            first
        } else {
            id
        };
        is_kept[id] = firsts[id] == id || matches!(term.kind, Kind::Copy | Kind::Loop(_));
        ids[id] = if is_kept[id] { kept } else { ids[first] };
        if takes_copies && !is_kept[id] {
            for (&own, &other) in term.inputs.iter().zip(&terms[first].inputs) {
                ids[own] = ids[other];
            }
        }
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
        // Those with equal inputs are told apart by [`is_same`].
        Kind::Control(_) => return (Cow::Owned(Kind::Empty), sorted),
        _ => {}
    }
    (Cow::Borrowed(kind), sorted)
}

/// Whether terms with the same canonical form are equal. Loops and branches must have equal bodies,
/// as when a gradient repeats a function that holds one.
fn is_same(first: &Kind, second: &Kind) -> bool {
    match (first, second) {
        (Kind::Control(Unique(a)), Kind::Control(Unique(b))) => does_the_same(a, b),
        _ => true,
    }
}

fn does_the_same(a: &Control, b: &Control) -> bool {
    let terms_agree = |(a, b): (&Term, &Term)| {
        (&a.inputs, a.dtype, &a.shape, a.site) == (&b.inputs, b.dtype, &b.shape, b.site)
            && match (&a.kind, &b.kind) {
                (Kind::Control(Unique(a)), Kind::Control(Unique(b))) => does_the_same(a, b),
                (a, b) => a == b,
            }
    };
    let bodies_agree = |(a, b): (&Program, &Program)| {
        (a.terms.len(), &a.results, &a.targets) == (b.terms.len(), &b.results, &b.targets)
            && a.terms.iter().zip(&b.terms).all(terms_agree)
    };
    (a.flow, a.is_distributed, &a.refusals, &a.unread)
        == (b.flow, b.is_distributed, &b.refusals, &b.unread)
        && a.bodies.iter().zip(&b.bodies).all(bodies_agree)
}

fn commutes(function: Function) -> bool {
    use Function::{Add, And, Eq, Mul, Ne, Or};
    matches!(function, Add | Mul | And | Or | Eq | Ne)
}
