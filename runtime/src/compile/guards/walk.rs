//! Rewrites a program term by term, with a [mark](super::marks) beside each, and carries the marks
//! into, round and out of loops and branches.

use std::sync::Arc;

use eingraph_ir::{DType, Function};
use foldhash::HashMap;

use super::demand::{Chooses, Demand, is_symmetric};
use crate::compile::term::{Control, Inputs, Kind, Program, TermId, Unique};
use crate::exec::flow::Flow;
use crate::place::Workers;

/// What makes marks, and what becomes of them.
pub(super) trait Rules {
    /// What they keep while one program is rewritten.
    type State;

    const CHOOSES: Chooses;

    /// Whether a term of this type may have a mark even after it has been checked.
    fn stays_marked(dtype: DType) -> bool;

    fn start(scope: &Scope<'_>) -> Self::State;

    /// Runs ahead of every term.
    fn before(&mut self, _: &mut Scope<'_>, _: &mut Self::State, _: TermId) {}

    /// Adds term `id` and its mark, unless it is a feed, a loop, a branch or one of their results.
    fn term(&mut self, scope: &mut Scope<'_>, state: &mut Self::State, id: TermId);

    /// Runs after every term.
    fn after(&mut self, _: &mut Scope<'_>, _: &mut Self::State, _: TermId) {}

    fn finish(&mut self, _: &mut Scope<'_>, _: &mut Self::State) {}
}

/// One program as it is being rewritten.
pub(super) struct Scope<'a> {
    pub(super) old: &'a Program,
    /// Whether every element of each old term counts.
    pub(super) is_total: &'a [bool],
    pub(super) readers: Vec<u8>,
    /// For each old term with one reader, that reader.
    pub(super) reader: Vec<Option<TermId>>,
    pub(super) new: Program,
    /// For each old term so far, the new one and its mark.
    pub(super) ids: Vec<TermId>,
    pub(super) marks: Vec<Option<TermId>>,
    /// The count, if this is the body of a loop that has one.
    pub(super) steps: Option<usize>,
    /// The number of the step in the innermost loop, if this is in one.
    pub(super) step: Option<TermId>,
}

/// How a body's feeds change.
#[derive(Default)]
struct Feeds {
    /// The carried values, and how many marks now follow them.
    carried: usize,
    added: usize,
    /// By its old number, the feed that is each one's mark.
    marks: HashMap<usize, usize>,
    step: Option<usize>,
    steps: Option<usize>,
}

pub(super) fn rewrite<R: Rules>(rules: &mut R, program: &Program) -> Program {
    let demand = Demand::new(program, &vec![true; program.results.len()], R::CHOOSES);
    walk(rules, program, &demand, &Feeds::default()).new
}

fn walk<'a, R: Rules>(
    rules: &mut R,
    old: &'a Program,
    demand: &'a Demand,
    feeds: &Feeds,
) -> Scope<'a> {
    let mut scope = Scope::new(old, demand, feeds.steps);
    let mut state = R::start(&scope);
    // A body has each feed once, however many of its terms stood for it.
    let mut fed = HashMap::default();
    let mut feed = |new: &mut Program, number: usize, dtype: DType, shape: &[usize]| {
        *fed.entry(number)
            .or_insert_with(|| new.push(Kind::Feed(number), &[], dtype, shape))
    };
    if let Some(first) = old.terms.first() {
        (scope.new.name, scope.new.site) = (Arc::clone(&first.name), first.site);
    }
    scope.step = feeds
        .step
        .map(|number| feed(&mut scope.new, number, DType::I64, &[]));
    for (id, term) in old.terms.iter().enumerate() {
        if scope.readers[id] == 0 {
            continue;
        }
        let first = scope.new.terms.len();
        (scope.new.name, scope.new.site) = (Arc::clone(&term.name), term.site);
        rules.before(&mut scope, &mut state, id);
        match &term.kind {
            Kind::Feed(number) => {
                let moved = number + usize::from(*number > feeds.carried) * feeds.added;
                scope.ids[id] = feed(&mut scope.new, moved, term.dtype, &term.shape);
                let mark = feeds.marks.get(number);
                scope.marks[id] = mark.map(|&x| feed(&mut scope.new, x, DType::I64, &term.shape));
            }
            Kind::Control(Unique(own)) => control(rules, &mut scope, id, own, &demand.bodies[&id]),
            Kind::Final => {
                scope.ids[id] = scope.new.keep(term, &scope.inputs(id));
                scope.marks[id] = scope.marks[term.inputs[1]];
            }
            _ => rules.term(&mut scope, &mut state, id),
        }
        rules.after(&mut scope, &mut state, id);
        for (other, added) in scope.new.terms.iter_mut().enumerate().skip(first) {
            added.is_derived = term.is_derived;
            // The axis to split is one of the term's own.
            if other != scope.ids[id] && matches!(added.site.workers, Workers::Split(_)) {
                added.site.workers = Workers::Any;
            }
        }
    }
    scope.new.site.workers = Workers::Any;
    rules.finish(&mut scope, &mut state);
    // Sites count the targets that they wait for, so the checks come last in the list.
    let targets = old.targets.iter().map(|&id| scope.ids[id]);
    scope.new.targets.splice(..0, targets);
    scope.new.results = old.results.iter().map(|&id| scope.ids[id]).collect();
    scope
}

fn control<R: Rules>(
    rules: &mut R,
    scope: &mut Scope<'_>,
    id: TermId,
    old: &Control,
    demands: &[Demand],
) {
    let (term, carried) = (&scope.old[id], old.carried());
    let (mut inputs, marks) = (scope.inputs(id), scope.input_marks(id));
    let may_be_marked = |&n: &usize| {
        let is_partial = |(body, own): (&Program, &Demand)| !own.is_total[body.results[n]];
        marks[n].is_some()
            || R::stays_marked(scope.old[term.inputs[n]].dtype)
            || old.bodies.iter().zip(demands).any(is_partial)
    };
    let candidates: Vec<usize> = (0..carried).filter(may_be_marked).collect();
    let is_certain = marks.iter().any(Option::is_some) || R::stays_marked(DType::F32);
    let mut marked = if is_certain { &candidates[..] } else { &[] };
    let invariant = Vec::from_iter((carried..inputs.len()).filter(|&n| marks[n].is_some()));
    let outer_step = scope
        .step
        .filter(|_| old.flow == Flow::Branch && R::stays_marked(DType::F32));

    let bodies = loop {
        let last = inputs.len() + marked.len();
        let numbers = (marked.iter().zip(carried..)).chain(invariant.iter().zip(last..));
        let feeds = Feeds {
            carried,
            added: marked.len(),
            marks: numbers.map(|(value, mark)| (value + 1, mark + 1)).collect(),
            step: match old.flow {
                Flow::Branch => outer_step.map(|_| last + invariant.len() + 1),
                Flow::Count(_) | Flow::While => Some(0),
            },
            steps: match old.flow {
                Flow::Count(count) => Some(count),
                Flow::While | Flow::Branch => None,
            },
        };
        let sides = old.bodies.iter().zip(demands);
        let sides: Vec<_> = sides
            .map(|(body, own)| walk(rules, body, own, &feeds))
            .collect();
        let has_mark = |side: &Scope<'_>| side.old.results.iter().any(|&x| side.marks[x].is_some());
        if marked.len() == candidates.len() || !sides.iter().any(has_mark) {
            break Vec::from_iter(
                sides
                    .into_iter()
                    .map(|side| side.into_body(old.flow, marked)),
            );
        }
        marked = &candidates;
    };

    let new = &mut scope.new;
    if let (Flow::While, Some(&Some(mark))) = (old.flow, marks.first()) {
        let test = unless_fatal(new, new[inputs[0]].inputs[0], mark);
        inputs[0] = new.copy(test);
        scope.ids[term.inputs[0]] = inputs[0];
    }
    let first_mark = |&n: &usize| {
        let mark =
            marks[n].unwrap_or_else(|| new.clean(DType::I64, &scope.old[term.inputs[n]].shape));
        new.copy(mark)
    };
    let copies: Inputs = marked.iter().map(first_mark).collect();
    inputs.insert_from_slice(carried, &copies);
    inputs.extend(invariant.iter().filter_map(|&n| marks[n]).chain(outer_step));
    let kind = Kind::Control(Unique(Arc::new(old.with(bodies))));
    scope.ids[id] = new.push(kind, &inputs, term.dtype, &term.shape);

    let mut last = vec![None; carried];
    for (&n, &copy) in marked.iter().zip(&copies) {
        let shape = new[copy].shape.clone();
        last[n] = Some(new.push(Kind::Final, &[scope.ids[id], copy], DType::I64, &shape));
    }
    // A marked test leaves every result in doubt.
    let test = match old.flow {
        Flow::Count(_) => None,
        Flow::While => last[0],
        Flow::Branch => marks[carried],
    };
    for (&copy, own) in term.inputs.iter().zip(last) {
        let test = test.map(|test| new.broadcast(test, &scope.old[copy].shape));
        scope.marks[copy] = new.join(own.into_iter().chain(test));
    }
}

/// A loop must end once its test is marked, as it might never do so with such values.
fn unless_fatal(program: &mut Program, test: TermId, mark: TermId) -> TermId {
    let is_fatal = program.is_fatal(mark);
    let is_sound = program.apply(Function::Not, &[is_fatal]);
    program.apply(Function::And, &[test, is_sound])
}

impl<'a> Scope<'a> {
    fn new(old: &'a Program, demand: &'a Demand, steps: Option<usize>) -> Self {
        let (readers, mut reader) = (old.readers(), vec![None; old.terms.len()]);
        for (id, term) in old
            .terms
            .iter()
            .enumerate()
            .filter(|&(id, _)| readers[id] > 0)
        {
            let sole = term.inputs.iter().filter(|&&input| readers[input] == 1);
            sole.for_each(|&input| reader[input] = Some(id));
        }
        Self {
            old,
            is_total: &demand.is_total,
            readers,
            reader,
            new: Program::default(),
            ids: vec![0; old.terms.len()],
            marks: vec![None; old.terms.len()],
            steps,
            step: None,
        }
    }

    /// The new inputs of an old term.
    pub(super) fn inputs(&self, id: TermId) -> Inputs {
        self.old[id]
            .inputs
            .iter()
            .map(|&input| self.ids[input])
            .collect()
    }

    pub(super) fn input_marks(&self, id: TermId) -> Vec<Option<TermId>> {
        self.old[id]
            .inputs
            .iter()
            .map(|&input| self.marks[input])
            .collect()
    }

    /// Adds an old term on these inputs, with the mark that spreads from its own.
    pub(super) fn keep(&mut self, id: TermId, inputs: &[TermId]) {
        let (term, marks) = (&self.old[id], self.input_marks(id));
        self.ids[id] = self.new.keep(term, inputs);
        self.marks[id] = match (&term.kind, marks.first()) {
            (Kind::View(map), Some(mark)) => {
                mark.map(|x| self.new.view(x, &term.shape, map.clone()))
            }
            (_, Some(&Some(left))) if is_symmetric(term) => {
                let (new, right) = (&mut self.new, marks[1]);
                let swapped = new.keep(term, &[inputs[1], inputs[0]]);
                let parts = [
                    new.spread(self.ids[id], &[None, right]),
                    new.spread(swapped, &[None, Some(left)]),
                    // Where both are marked, neither can be trusted to decide.
                    right.map(|right| new.apply(Function::Maximum, &[left, right])),
                ];
                new.join(parts.into_iter().flatten())
            }
            _ => self.new.spread(self.ids[id], &marks),
        };
    }

    pub(super) fn add_mark(&mut self, id: TermId, mark: TermId) {
        self.marks[id] = self.new.join(self.marks[id].into_iter().chain([mark]));
    }

    /// The new body, whose results go on with the marks of those that are `marked`.
    fn into_body(mut self, flow: Flow, marked: &[usize]) -> Program {
        for &result in marked.iter().map(|&n| &self.old.results[n]) {
            let clean = || self.new.clean(DType::I64, &self.old[result].shape);
            let mark = self.marks[result].unwrap_or_else(clean);
            self.new.results.push(mark);
        }
        if flow == Flow::While
            && let Some(mark) = self.marks[self.old.results[0]]
        {
            let test = self.new.results[0];
            self.new.results[0] = unless_fatal(&mut self.new, test, mark);
        }
        self.new
    }
}
