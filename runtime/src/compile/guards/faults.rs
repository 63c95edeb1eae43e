//! The rules for integer division, integer powers and gathers, whose faults an `if` guards.

use std::sync::Arc;

use eingraph_ir::{DType, Function, Number, Reducer};
use foldhash::{HashMap, HashSet};

use super::causes::{Causes, DETAILS, decode, encode};
use super::chosen::chosen;
use super::demand::Chooses;
use super::prove::may_be_marked;
use super::walk::{Rules, Scope, rewrite};
use super::windows::{Padding, borders, crosses, window};
use crate::compile::index_map::Affine;
use crate::compile::indexed::Indexed;
use crate::compile::term::{Kind, Program, TermId, size};
use crate::error::Error;
use crate::exec::faults::Index;

pub(super) fn guard(program: &Program) -> Program {
    let mut faults = Faults {
        causes: Causes::new(),
        windows: HashMap::default(),
    };
    let program = rewrite(&mut faults, program);
    faults.causes.finish();
    program
}

pub(super) struct Faults {
    causes: Causes<Fault>,
    /// The code for each axis of a window, which all its pieces share, by the names of it and its table.
    windows: HashMap<([Arc<str>; 2], usize, usize), i64>,
}

enum Fault {
    Arithmetic {
        tensor: Arc<str>,
        is_power: bool,
    },
    /// The detail of its code is the position, which exceeds the index's value by this offset.
    OutOfBounds(Index, i64),
}

pub(super) struct State {
    /// The least of the codes that have been chosen, and that no step has checked yet.
    pending: Option<TermId>,
    /// Whether each old term follows from one of those.
    is_doubtful: Vec<bool>,
    /// The indices that a gather has checked at all its points, with the extents of their axes.
    pub(super) checked: HashSet<(TermId, usize)>,
}

impl Rules for Faults {
    type State = State;

    const CHOOSES: Chooses = Chooses::OF_FAULTS;

    fn stays_marked(_: DType) -> bool {
        false
    }

    fn start(scope: &Scope<'_>) -> State {
        State {
            pending: None,
            is_doubtful: vec![false; scope.old.terms.len()],
            checked: HashSet::default(),
        }
    }

    /// A check is a barrier to the optimiser, so it waits until a made-up value could do harm: cause
    /// another error, reach a user's kernel, or keep a loop from ending.
    fn before(&mut self, scope: &mut Scope<'_>, state: &mut State, id: TermId) {
        let term = &scope.old[id];
        let is_doubtful = term.inputs.iter().any(|&input| state.is_doubtful[input]);
        state.is_doubtful[id] = is_doubtful;
        if is_doubtful && (term.may_fault() || matches!(term.kind, Kind::Control(_))) {
            self.finish(scope, state);
        }
    }

    fn term(&mut self, scope: &mut Scope<'_>, state: &mut State, id: TermId) {
        let term = &scope.old[id];
        match &term.kind {
            Kind::Map(function) if term.may_fault() => self.arithmetic(scope, id, *function),
            Kind::Map(Function::Select) if widens_marks(scope, id) => {
                scope.ids[id] = scope.new.keep(term, &scope.inputs(id));
                scope.marks[id] = scope.new.join(scope.input_marks(id).into_iter().flatten());
            }
            Kind::Gather(at) => {
                if self.window(scope, id).is_none() {
                    self.gather(scope, state, id, at);
                }
            }
            Kind::Scatter(at) => self.scatter(scope, state, id, at),
            _ => scope.keep(id, &scope.inputs(id)),
        }
    }

    fn after(&mut self, scope: &mut Scope<'_>, state: &mut State, id: TermId) {
        let mark = scope.marks[id].take_if(|_| scope.is_total[id]);
        if let Some(mark) = mark.filter(|&mark| may_be_marked(&scope.new, mark)) {
            let code = scope.new.join_all(mark, &[]);
            state.pending = scope.new.join(state.pending.into_iter().chain([code]));
            state.is_doubtful[id] = true;
        }
    }

    fn finish(&mut self, scope: &mut Scope<'_>, state: &mut State) {
        if let Some(code) = state.pending.take() {
            (self.causes).check(&mut scope.new, code, &[], |faults, code, _| {
                explain(faults, code)
            });
        }
    }
}

impl Faults {
    fn arithmetic(&mut self, scope: &mut Scope<'_>, id: TermId, function: Function) {
        let (mut inputs, is_power) = (scope.inputs(id), !function.divides());
        let (operand, bounds) = (inputs[1], scope.new.bounds(inputs[1], scope.steps));
        let is_safe = if is_power {
            *bounds.start() >= 0
        } else {
            !bounds.contains(&0)
        };
        if is_safe || scope.is_total[id] {
            return scope.keep(id, &inputs);
        }
        let one = scope.new.like(operand, 1);
        if let Some(mask) = unmarked_choice(scope, id) {
            inputs[1] = scope.new.select(mask, operand, one);
            return scope.keep(id, &inputs);
        }
        let test = if is_power { Function::Lt } else { Function::Eq };
        let fails = scope.new.apply_to(test, operand, 0);
        inputs[1] = scope.new.select(fails, one, operand);
        scope.keep(id, &inputs);
        let (term, new) = (&scope.old[id], &mut scope.new);
        let tensor = Arc::clone(&term.name);
        let code = self.causes.add(Fault::Arithmetic { tensor, is_power });
        let code = new.fill(Number::Int(code), DType::I64, &term.shape);
        let mark = new.mark_where(fails, code);
        scope.add_mark(id, mark);
    }

    /// A window stays for later passes to pad, unless that would take far more than it reads.
    fn window(&mut self, scope: &mut Scope<'_>, id: TermId) -> Option<()> {
        let (term, at, inputs) = (&scope.old[id], window(scope.old, id)?, scope.inputs(id));
        let (table, points, new) = (term.inputs[0], &term.shape, &mut scope.new);
        let (extents, padding) = (&scope.old[table].shape, Padding::of(&at.map, points));
        padding.is_compact(extents, points).then_some(())?;
        scope.ids[id] = new.keep(term, &inputs);

        let mut marks = Vec::from_iter(scope.marks[table].map(|mark| {
            let clean = new.clean(DType::I64, &[]);
            let padded = padding.pad(new, mark, clean);
            new.view(padded, points, padding.shift(&at.map))
        }));
        let statement = term.name.strip_suffix("/gather").unwrap_or(&term.name);
        for (axis, form) in borders(&at.map, extents, points) {
            let index = Index {
                axis,
                extent: extents[axis],
                name: format!("{statement}/subscript").into(),
                table: Arc::clone(&at.indices[0].table),
            };
            let key = (
                [&index.name, &index.table].map(Arc::clone),
                axis,
                index.extent,
            );
            let add = || self.causes.add(Fault::OutOfBounds(index, 0));
            let code = *self.windows.entry(key).or_insert_with(add);
            let position = new.tabulate(&at.map.0[axis], points);
            let outside = crosses(new, &form, points);
            marks.push(out_of_bounds(new, code, position, outside));
        }
        scope.marks[id] = new.join(marks);
        Some(())
    }

    fn gather(&mut self, scope: &mut Scope<'_>, state: &mut State, id: TermId, at: &Indexed) {
        let (term, mut inputs) = (&scope.old[id], scope.inputs(id));
        if scope.is_total[id] && window(scope.old, id).is_none() {
            let new = &scope.new;
            for (&values, index) in inputs[1..].iter().zip(&at.indices) {
                let all = source(new, values);
                let reads_all = size(&new.narrow_shape(&[values])) == new[all].size();
                if reads_all && at.map.0[index.axis] == Affine::default() {
                    state.checked.insert((all, index.extent));
                }
            }
            return scope.keep(id, &inputs);
        }
        let is_empty = at.indices.iter().any(|index| index.extent == 0);
        let positions = Position::doubtful(scope, at, &inputs);
        let may_choose = !is_empty && !positions.is_empty();
        let mask = may_choose.then(|| unmarked_choice(scope, id)).flatten();
        let (new, mut marks) = (&mut scope.new, Vec::new());
        for position in positions {
            let keeps = match mask {
                Some(mask) => position.anywhere(new, mask),
                None => {
                    marks.push(self.mark(new, &position, position.is_outside));
                    new.apply(Function::Not, &[position.is_outside])
                }
            };
            inputs[position.input] = new.select(keeps, inputs[position.input], position.harmless);
        }
        if is_empty {
            scope.ids[id] = new.fill(Number::Int(0), term.dtype, &term.shape);
            marks.extend(scope.input_marks(id)[1..].iter().flatten());
        } else {
            scope.keep(id, &inputs);
        }
        marks.into_iter().for_each(|mark| scope.add_mark(id, mark));
    }

    /// The mark of the points at which an index `fails`.
    pub(super) fn mark(
        &mut self,
        new: &mut Program,
        position: &Position<'_>,
        fails: TermId,
    ) -> TermId {
        let (mut index, mut offset) = (position.index.clone(), position.affine.offset as i64);
        if !position.affine.steps.is_empty() {
            (index.name, offset) = (format!("{} + …", index.name).into(), 0);
        }
        let code = self.causes.add(Fault::OutOfBounds(index, offset));
        out_of_bounds(new, code, position.value, fails)
    }
}

fn out_of_bounds(new: &mut Program, code: i64, position: TermId, fails: TermId) -> TermId {
    let position = new.apply_to(Function::Maximum, position, -DETAILS / 2);
    let position = new.apply_to(Function::Minimum, position, DETAILS / 2);
    let detail = new.apply_to(Function::Add, position, DETAILS / 2);
    let code = encode(new, code, detail);
    new.mark_where(fails, code)
}

/// Whether a select that `grad` wrote, as for a `relu`, would give a mark to each element of a row
/// whose test has one mark. The row then keeps that mark, joined with those of both sides.
fn widens_marks(scope: &Scope<'_>, id: TermId) -> bool {
    let (term, new) = (&scope.old[id], &scope.new);
    let marks = Vec::from_iter(scope.input_marks(id).into_iter().flatten());
    let with_test = [&marks[..], &[scope.ids[term.inputs[0]]]].concat();
    term.is_derived
        && scope.marks[term.inputs[0]].is_some()
        && new.narrow_shape(&marks) != new.narrow_shape(&with_test)
}

/// The elements of an op that are chosen, if they are known and its operands are sound.
fn unmarked_choice(scope: &mut Scope<'_>, id: TermId) -> Option<TermId> {
    let is_sound = scope.input_marks(id).iter().all(Option::is_none);
    is_sound.then(|| chosen(scope, id))?
}

/// The term that an index is a view or a cast of.
pub(super) fn source(program: &Program, index: TermId) -> TermId {
    match &program[program.base(index)] {
        cast if cast.kind == Kind::Cast => program.base(cast.inputs[0]),
        _ => program.base(index),
    }
}

/// The position that an index gives at each point of a gather or a scatter.
pub(super) struct Position<'a> {
    /// The place of the index among the inputs.
    pub(super) input: usize,
    pub(super) index: &'a Index,
    affine: &'a Affine,
    value: TermId,
    pub(super) is_outside: TermId,
    /// The index that gives position 0.
    pub(super) harmless: TermId,
}

impl<'a> Position<'a> {
    /// Those that may be outside their axes.
    pub(super) fn doubtful(scope: &mut Scope<'_>, at: &'a Indexed, inputs: &[TermId]) -> Vec<Self> {
        let (new, mut positions) = (&mut scope.new, Vec::new());
        for (input, index) in (inputs.len() - at.indices.len()..).zip(&at.indices) {
            let (affine, points) = (&at.map.0[index.axis], new[inputs[input]].shape.clone());
            let (own, added) = (
                new.bounds(inputs[input], scope.steps),
                affine.bounds(&points),
            );
            let [least, greatest] = [
                own.start().saturating_add(*added.start()),
                own.end().saturating_add(*added.end()),
            ];
            if least >= 0 && greatest < index.extent as i128 {
                continue;
            }
            let (mut value, mut harmless) = (inputs[input], new.tabulate(affine, &points));
            if !new.is_zero(harmless) {
                value = new.apply(Function::Add, &[value, harmless]);
                harmless = new.apply(Function::Neg, &[harmless]);
            }
            let sides = [
                new.apply_to(Function::Lt, value, 0),
                new.apply_to(Function::Ge, value, index.extent as i64),
            ];
            positions.push(Self {
                input,
                index,
                affine,
                value,
                is_outside: new.apply(Function::Or, &sides),
                harmless,
            });
        }
        positions
    }

    /// Whether `mask` holds at any of the points that share each position.
    pub(super) fn anywhere(&self, new: &mut Program, mask: TermId) -> TermId {
        let (shape, varying) = (new[mask].shape.clone(), new.narrow_shape(&[self.value]));
        let shared = Vec::from_iter((0..shape.len()).filter(|&axis| varying[axis] == 1));
        let any = new.collapse(Reducer::Any, mask, &shared);
        new.broadcast(any, &shape)
    }
}

fn explain(faults: &[Fault], code: i64) -> Error {
    let (fault, detail) = decode(code);
    match &faults[fault] {
        Fault::Arithmetic { tensor, is_power } => Error::arithmetic(tensor.to_string(), *is_power),
        Fault::OutOfBounds(index, offset) => {
            // A code has no room for a position past ±2³⁹, so the extremes stand for those.
            let position = match detail {
                0 => i64::MIN,
                _ if detail == DETAILS - 1 => i64::MAX,
                _ => detail - DETAILS / 2,
            };
            index.error(eingraph_kernels::OutOfBounds {
                index: 0,
                value: position.saturating_sub(*offset),
                position,
            })
        }
    }
}
