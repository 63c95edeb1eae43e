//! Finds the terms whose every element counts: those that reach a result or a target other than
//! through a side of an `if` or the right of `&` or `|`. What goes wrong in any other term is an
//! error only where it is chosen.

use eingraph_ir::Function;
use foldhash::HashMap;

use super::softmax::tests_of_empty_rows;
use crate::compile::term::{Control, Kind, Program, Term, TermId, Unique};
use crate::exec::flow::Flow;

pub(super) struct Demand {
    /// Whether every element of each term counts.
    pub(super) is_total: Vec<bool>,
    /// The same for the bodies of each loop or branch.
    pub(super) bodies: HashMap<TermId, Vec<Demand>>,
}

/// What counts as a choice, besides the user's `if`, `&` and `|`.
#[derive(Clone, Copy)]
pub(super) struct Chooses {
    /// Whether a term that only moves elements chooses among them.
    pub(super) moves: fn(&Term) -> bool,
    /// Whether the selects do by which a `log_softmax` leaves out a row of nothing but `-inf`.
    pub(super) empty_rows: bool,
}

impl Chooses {
    /// The choices that guard a fault.
    pub(super) const OF_FAULTS: Self = Self {
        moves: |_| false,
        empty_rows: false,
    };
}

/// Whether this is an `&` or an `|` in which each side guards the other: `grad` joins masks in any order.
pub(super) fn is_symmetric(term: &Term) -> bool {
    term.is_derived && matches!(term.kind, Kind::Map(Function::And | Function::Or))
}

impl Demand {
    /// `results` says of each result whether all of it counts.
    pub(super) fn new(program: &Program, results: &[bool], chooses: Chooses) -> Self {
        let (mut is_total, mut bodies) = (vec![false; program.terms.len()], HashMap::default());
        let results = program.results.iter().zip(results);
        results.for_each(|(&id, &all)| is_total[id] |= all);
        program.targets.iter().for_each(|&id| is_total[id] = true);
        let ignored = (!chooses.empty_rows).then(|| tests_of_empty_rows(program));
        let is_ignored = |test| ignored.as_ref().is_some_and(|all| all[program.base(test)]);
        // For the copy that a loop or a branch changes, whether all of its last value counts.
        let mut ends_total = is_total.iter().map(|_| false).collect::<Vec<_>>();
        for (id, term) in program.terms.iter().enumerate().rev() {
            let counted = match &term.kind {
                Kind::Control(Unique(control)) => {
                    let carried = &term.inputs[..control.carried()];
                    let finals = carried.iter().map(|&copy| ends_total[copy]).collect();
                    let (own, inputs) =
                        Self::of_bodies(control, finals, term.inputs.len(), chooses);
                    (term.inputs.iter().zip(inputs)).for_each(|(&x, all)| is_total[x] |= all);
                    bodies.insert(id, own);
                    continue;
                }
                _ if !is_total[id] => continue,
                Kind::Final => {
                    ends_total[term.inputs[1]] = true;
                    continue;
                }
                _ if is_symmetric(term) => continue,
                Kind::Map(Function::Select) if is_ignored(term.inputs[0]) => &term.inputs[..],
                Kind::Map(Function::Select | Function::And | Function::Or) => &term.inputs[..1],
                _ if (chooses.moves)(term) => &term.inputs[1..],
                _ => &term.inputs[..],
            };
            counted.iter().for_each(|&input| is_total[input] = true);
        }
        Self { is_total, bodies }
    }

    /// Also says of each of the term's `inputs` whether all of it counts.
    fn of_bodies(
        control: &Control,
        mut results: Vec<bool>,
        inputs: usize,
        chooses: Chooses,
    ) -> (Vec<Self>, Vec<bool>) {
        let test = (control.flow.test(results.len())).filter(|_| results.contains(&true));
        if control.flow == Flow::While && test.is_some() {
            results[0] = true;
        }
        loop {
            let bodies = control.bodies.iter();
            let own: Vec<Self> = bodies.map(|x| Self::new(x, &results, chooses)).collect();
            let mut is_total = vec![true; inputs];
            for (body, demand) in control.bodies.iter().zip(&own) {
                let mut here = vec![false; inputs];
                for (term, &all) in body.terms.iter().zip(&demand.is_total) {
                    if let Kind::Feed(feed @ 1..) = term.kind {
                        here[feed - 1] |= all;
                    }
                }
                (is_total.iter_mut().zip(here)).for_each(|(both, all)| *both &= all);
            }
            test.iter().for_each(|&test| is_total[test] = true);
            // What counts at the start of a step counts at the end of the one before.
            let next = results
                .iter()
                .zip(&is_total)
                .map(|(&end, &start)| end || start);
            let next: Vec<bool> = next.collect();
            if control.flow == Flow::Branch || next == results {
                return (own, is_total);
            }
            results = next;
        }
    }
}
