//! Proving that tests on positions rule each other out, so that no run need check a stencil.
//!
//! The search follows each way in which a mark could be set, and collects the affine inequalities on
//! the way. A test on data may go either way.

use eingraph_ir::{DType, Function, Number, Reducer};

use super::marks::CLEAN;
use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::term::{Kind, Program, TermId};

/// The most terms to visit. A stencil takes some tens for each of its windows.
const MAX_VISITS: usize = 1 << 14;

/// How often bounds are tightened. Each round follows one more link in a chain of inequalities.
const ROUNDS: usize = 4;

/// Whether any element of `mark` may be marked.
pub(super) fn may_be_marked(program: &Program, mark: TermId) -> bool {
    let shape = &program[mark].shape;
    let mut cases = vec![Case {
        goals: vec![(mark, IndexMap::identity(shape), true)],
        facts: Vec::new(),
        extents: shape.to_vec(),
    }];
    for _ in 0..MAX_VISITS {
        let Some(mut case) = cases.pop() else {
            return false;
        };
        let Some(goal) = case.goals.pop() else {
            return true;
        };
        case.expand(program, goal, &mut cases);
    }
    true
}

/// A term, where it is read, and whether it is to be true or marked there.
type Goal = (TermId, IndexMap, bool);

/// One way for a mark to be set.
#[derive(Clone)]
struct Case {
    goals: Vec<Goal>,
    /// Each is at least 0.
    facts: Vec<Affine>,
    /// Of the axes of the mark, and then of those that were reduced on the way to it.
    extents: Vec<usize>,
}

impl Case {
    /// Adds to `cases` the ways in which this one can meet a goal.
    fn expand(mut self, program: &Program, (id, map, truth): Goal, cases: &mut Vec<Self>) {
        use Function::{And, Minimum, Not, Or, Select};
        let term = &program[id];
        let with = |case: &Self, goals: &[(usize, bool)]| {
            let mut case = case.clone();
            let goal = |&(input, truth): &(usize, bool)| (term.inputs[input], map.clone(), truth);
            case.goals.extend(goals.iter().map(goal));
            case
        };
        match (&term.kind, truth) {
            (Kind::View(view), _) => self.goals.push((term.inputs[0], map.then(view), truth)),
            (Kind::Constant(_), _) => match program.scalar(id) {
                Some(Number::Bool(value)) if value != truth => return,
                Some(Number::Int(CLEAN)) => return,
                _ => {}
            },
            (Kind::Map(Not), _) => self = with(&self, &[(0, !truth)]),
            (Kind::Map(And), true) | (Kind::Map(Or), false) => {
                self = with(&self, &[(0, truth), (1, truth)]);
            }
            (Kind::Map(And | Or | Minimum), _) => {
                return cases.extend([0, 1].map(|side| with(&self, &[(side, truth)])));
            }
            (Kind::Map(Select), _) => {
                let sides = [1, 2].map(|side| with(&self, &[(0, side == 1), (side, truth)]));
                return cases.extend(sides);
            }
            (Kind::Reduce { reducer, axes }, true)
                if [Reducer::Any, Reducer::Min].contains(reducer) =>
            {
                let (mut map, from) = (map.0.clone(), &program[term.inputs[0]].shape);
                for &axis in axes {
                    map.insert(axis, Affine::axis(self.extents.len(), from[axis]));
                    self.extents.push(from[axis]);
                }
                self.goals.push((term.inputs[0], IndexMap(map), true));
            }
            _ if term.dtype == DType::Bool => {
                if let Some(comparison) = program.comparison(id) {
                    let forms = comparison.forms.iter().map(|form| form.at(&map));
                    if truth == comparison.is_negated {
                        let fails = |form: Affine| self.clone().given([form.scaled(-1, -1)]);
                        return cases.extend(forms.filter_map(fails));
                    }
                    return cases.extend(self.given(forms));
                }
            }
            _ => {}
        }
        cases.push(self);
    }

    /// This case with more facts, unless they contradict each other.
    fn given(mut self, facts: impl IntoIterator<Item = Affine>) -> Option<Self> {
        self.facts.extend(facts);
        let mut all = self.facts.clone();
        for (position, fact) in self.facts.iter().enumerate() {
            all.extend(
                self.facts[..position]
                    .iter()
                    .map(|other| fact.plus(1, other)),
            );
        }
        let mut ranges = Vec::from_iter(self.extents.iter().map(|&n| (0, n as i128 - 1)));
        for fact in std::iter::repeat_n(&all, ROUNDS).flatten() {
            let most = |&(axis, step): &(usize, isize)| {
                let (low, high): (i128, i128) = ranges[axis];
                (low * step as i128).max(high * step as i128)
            };
            let slack = fact.offset as i128 + fact.steps.iter().map(most).sum::<i128>();
            if slack < 0 {
                return None;
            }
            for &(axis, step) in &fact.steps {
                let ((low, high), room) = (&mut ranges[axis], slack / step.abs() as i128);
                match step > 0 {
                    true => *low = (*low).max(*high - room),
                    false => *high = (*high).min(*low + room),
                }
            }
        }
        Some(self)
    }
}
