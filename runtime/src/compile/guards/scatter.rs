//! The rules for scatters. One that adds skips the points at which an `if` has chosen a literal 0,
//! so that the gradient of a guarded gather is guarded too.

use eingraph_ir::{Combine, DType, Function, Number, Reducer};
use eingraph_kernels::Transfer;

use super::faults::{Faults, Position, State, source};
use super::peel::truth;
use super::prove::may_be_marked;
use super::walk::Scope;
use super::windows::{Padding, borders, crosses, window};
use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::indexed::Indexed;
use crate::compile::term::{Kind, Program, Shape, TermId};

/// Bounds the search for the `if`s that an update comes from.
const MAX_TERMS: usize = 48;

impl Faults {
    pub(super) fn scatter(
        &mut self,
        scope: &mut Scope<'_>,
        state: &State,
        id: TermId,
        at: &Indexed,
    ) {
        let (mut inputs, is_total) = (scope.inputs(id), scope.is_total[id]);
        let mut positions = Position::doubtful(scope, at, &inputs);
        let is_sound = scope.input_marks(id).iter().all(Option::is_none);
        let new = &mut scope.new;
        // A gather that fails for a bad index whatever is chosen leaves nothing to skip or mark.
        let is_checked = |position: &Position<'_>| {
            let own = (source(new, inputs[position.input]), position.index.extent);
            at.map.0[position.index.axis] == Affine::default() && state.checked.contains(&own)
        };
        positions.retain(|position| !is_checked(position));
        let may_skip = at.transfer == Transfer::Scatter(Combine::Add) && !positions.is_empty();
        let mut search = Search {
            budget: MAX_TERMS,
            is_exact: true,
        };
        let support = may_skip.then(|| search.support(new, inputs[1])).flatten();
        if let (Some(support), Some(_), true) = (support, window(scope.old, id), is_sound)
            && let Some(result) = add_to_window(new, at, [inputs[0], inputs[1]], support)
        {
            scope.ids[id] = result;
            return;
        }
        if support.is_none() && is_total {
            positions.clear();
        }
        let mut marks = Vec::new();
        for position in positions {
            let (mut moves, mut fails) = (position.is_outside, position.is_outside);
            if let Some(support) = support {
                let adds = position.anywhere(new, support);
                let skips = new.apply(Function::Not, &[adds]);
                let skips = new.apply(Function::And, &[position.is_outside, skips]);
                fails = new.apply(Function::And, &[position.is_outside, adds]);
                moves = if is_total { skips } else { moves };
                if !search.is_exact {
                    let zero = new.like(inputs[1], 0);
                    inputs[1] = new.select(skips, zero, inputs[1]);
                }
            }
            inputs[position.input] = new.select(moves, position.harmless, inputs[position.input]);
            if !is_total {
                let mark = self.mark(new, &position, fails);
                marks.push(new.join_all(mark, &scope.old[id].shape));
            }
        }
        scope.keep(id, &inputs);
        marks.into_iter().for_each(|mark| scope.add_mark(id, mark));
    }
}

/// The scatter without its indices, if the tests show that it adds nothing outside the table.
fn add_to_window(
    new: &mut Program,
    at: &Indexed,
    [copy, update]: [TermId; 2],
    support: TermId,
) -> Option<TermId> {
    let (table, all) = (new[copy].inputs[0], new[update].shape.clone());
    let (dtype, shape) = (new[table].dtype, new[table].shape.clone());
    let mut ranges = Vec::from_iter(all.iter().map(|&extent| 0..extent as isize));
    for (_, form) in borders(&at.map, &shape, &all) {
        let outside = crosses(new, &form, &all);
        let fails = new.apply(Function::And, &[support, outside]);
        (!may_be_marked(new, fails)).then_some(())?;
        match form.steps[..] {
            [] => return Some(table),
            [(axis, step @ 1..)] => {
                ranges[axis].start = ranges[axis].start.max(-form.offset.div_euclid(step))
            }
            [(axis, step)] => {
                ranges[axis].end = ranges[axis].end.min(form.offset.div_euclid(-step) + 1)
            }
            _ => {}
        }
    }
    let points: Shape = ranges.iter().map(ExactSizeIterator::len).collect();
    if points.contains(&0) {
        return Some(table);
    }
    let along = |axis: usize| Affine::axis(axis, points[axis]).scaled(1, ranges[axis].start);
    let part: IndexMap = (0..points.len()).map(along).collect();
    let (update, map) = (
        decided(new, update, part.clone(), &points),
        part.then(&at.map),
    );
    let scatter = |new: &mut Program, table: TermId, map: IndexMap| {
        let at = Indexed {
            map,
            indices: Vec::new(),
            ..at.clone()
        };
        let (inputs, shape) = ([new.copy(table), update], new[table].shape.clone());
        new.push(Kind::Scatter(Box::new(at)), &inputs, dtype, &shape)
    };
    if borders(&map, &shape, &points).is_empty() {
        return Some(scatter(new, table, map));
    }
    let whole = IndexMap::identity(&shape);
    let padding = Padding::of(&map, &points).cover(&Padding::of(&whole, &shape));
    padding.is_compact(&shape, &points).then_some(())?;
    let zero = new.fill(Number::Int(0), dtype, &[]);
    let padded = padding.pad(new, table, zero);
    let sums = scatter(new, padded, padding.shift(&map));
    Some(new.view(sums, &shape, padding.shift(&whole)))
}

/// Term `id` at `map`, past the selects that choose one side at all points of `shape`.
fn decided(new: &mut Program, mut id: TermId, mut map: IndexMap, shape: &[usize]) -> TermId {
    let mut budget = MAX_TERMS;
    loop {
        let term = &new[id];
        let side = match &term.kind {
            Kind::View(view) => {
                map = map.then(view);
                Some(0)
            }
            Kind::Map(Function::Select) => {
                let truth = truth(
                    new,
                    (term.inputs[0], &map, shape),
                    &mut Vec::new(),
                    &mut budget,
                );
                truth.map(|truth| if truth { 1 } else { 2 })
            }
            _ => None,
        };
        match side {
            Some(side) => id = term.inputs[side],
            None => return new.view(id, shape, map),
        }
    }
}

struct Search {
    budget: usize,
    /// Whether the term is 0 outside its support, and no product there could be NaN.
    is_exact: bool,
}

impl Search {
    /// Where term `id` is more than a 0 that an `if` has chosen. `None` if that may be everywhere.
    fn support(&mut self, new: &mut Program, id: TermId) -> Option<TermId> {
        use Function::{Add, And, Conj, Div, Mul, Neg, Select, Sub};
        self.budget = self.budget.checked_sub(1)?;
        let term = new[id].clone();
        let mut part = |new: &mut Program, position: usize| {
            let input = term.inputs[position];
            let value = if new[input].kind == Kind::Copy {
                new[input].inputs[0]
            } else {
                input
            };
            match new.is_zero(value) {
                true => Some(new.clean(DType::Bool, &new[value].shape.clone())),
                false => self.support(new, value),
            }
        };
        match &term.kind {
            Kind::Map(Select) => {
                let sides = [part(new, 1), part(new, 2)];
                let everywhere = new.fill(Number::Bool(true), DType::Bool, &term.shape);
                let [then, otherwise] = sides.map(|side| side.unwrap_or(everywhere));
                (sides != [None; 2]).then(|| new.select(term.inputs[0], then, otherwise))
            }
            Kind::Map(function @ (Mul | Div)) => {
                let factors = if *function == Mul { 0..2 } else { 0..1 };
                let masks = Vec::from_iter(factors.filter_map(|position| part(new, position)));
                self.is_exact &= masks.is_empty();
                masks.into_iter().reduce(|a, b| new.apply(And, &[a, b]))
            }
            Kind::Network(_) => {
                let mut masks = Vec::new();
                for position in 0..term.inputs.len() {
                    let mut alone = vec![None; term.inputs.len()];
                    alone[position] = part(new, position);
                    masks.extend(new.spread(id, &alone));
                }
                self.is_exact &= masks.is_empty();
                masks.into_iter().reduce(|a, b| new.apply(And, &[a, b]))
            }
            Kind::Map(Add | Sub | Neg | Conj)
            | Kind::Cast
            | Kind::View(_)
            | Kind::Reshape
            | Kind::Concat { .. }
            | Kind::Overlay(_)
            | Kind::Reduce {
                reducer: Reducer::Sum,
                ..
            } => {
                let masks = (0..term.inputs.len()).map(|position| part(new, position).map(Some));
                let masks: Vec<_> = masks.collect::<Option<_>>()?;
                new.spread(id, &masks)
            }
            _ => None,
        }
    }
}
