//! Turns each window that is left into a view of a padded table. Its bounds have been seen to.

use eingraph_ir::{DType, Function, Number};
use foldhash::HashMap;

use super::demand::Chooses;
use super::prove::may_be_marked;
use super::walk::{Rules, Scope, rewrite};
use super::windows::{Padding, borders, crosses, window};
use crate::compile::term::{Kind, Program, TermId};

pub(super) fn pad(program: &Program) -> Program {
    rewrite(&mut Pad, program)
}

struct Pad;

#[derive(Default)]
struct State {
    /// For each old table, a padding for all its windows, if that is smaller than one for each.
    shared: HashMap<TermId, Padding>,
    padded: HashMap<TermId, TermId>,
    /// Where each old window reads padding.
    outside: HashMap<TermId, TermId>,
}

impl Rules for Pad {
    type State = State;

    const CHOOSES: Chooses = Chooses::OF_FAULTS;

    fn stays_marked(_: DType) -> bool {
        false
    }

    fn start(scope: &Scope<'_>) -> State {
        let mut tables: HashMap<TermId, (Padding, usize)> = HashMap::default();
        for (id, term) in scope.old.terms.iter().enumerate() {
            if let (Kind::Gather(_), Some(at), 1..) =
                (&term.kind, window(scope.old, id), scope.readers[id])
            {
                let own = Padding::of(&at.map, &term.shape);
                let (all, apart) = tables.entry(term.inputs[0]).or_insert((own.clone(), 0));
                *apart = apart.saturating_add(own.size());
                *all = all.cover(&own);
            }
        }
        let shared = tables
            .into_iter()
            .filter(|(_, (all, apart))| all.size() <= *apart);
        State {
            shared: shared.map(|(table, (all, _))| (table, all)).collect(),
            ..State::default()
        }
    }

    fn term(&mut self, scope: &mut Scope<'_>, state: &mut State, id: TermId) {
        let replaced = match scope.old[id].kind {
            Kind::Gather(_) => view(scope, state, id),
            Kind::Map(Function::Select) => only_pads(scope, state, id),
            _ => None,
        };
        match replaced {
            Some(new) => scope.ids[id] = new,
            None => scope.keep(id, &scope.inputs(id)),
        }
    }
}

fn view(scope: &mut Scope<'_>, state: &mut State, id: TermId) -> Option<TermId> {
    let (term, at) = (&scope.old[id], window(scope.old, id)?);
    let (table, points, new) = (term.inputs[0], &term.shape, &mut scope.new);
    let crossed = borders(&at.map, &scope.old[table].shape, points);
    let crossings = Vec::from_iter(crossed.iter().map(|(_, form)| crosses(new, form, points)));
    let Some(outside) = new.join(crossings) else {
        return Some(new.view(scope.ids[table], points, at.map.clone()));
    };
    state.outside.insert(id, outside);
    let (own, shared) = (Padding::of(&at.map, points), state.shared.get(&table));
    let padding = shared.unwrap_or(&own);
    let mut pad = || {
        let zero = new.fill(Number::Int(0), term.dtype, &[]);
        padding.pad(new, scope.ids[table], zero)
    };
    let padded = match shared {
        Some(_) => *state.padded.entry(table).or_insert_with(pad),
        None => pad(),
    };
    Some(new.view(padded, points, padding.shift(&at.map)))
}

/// The window that a select comes to, if it chooses 0 only where that reads padding.
fn only_pads(scope: &mut Scope<'_>, state: &State, id: TermId) -> Option<TermId> {
    let (old, inputs) = (scope.old, &scope.old[id].inputs);
    let side = (1..3).find(|&side| old.is_zero(inputs[3 - side]))?;
    let (new, read) = (&mut scope.new, &old[inputs[side]]);
    let mut outside = *state.outside.get(&old.base(inputs[side]))?;
    if let Kind::View(map) = &read.kind {
        outside = new.view(outside, &read.shape, map.clone());
    }
    let mut chooses_zero = scope.ids[inputs[0]];
    if side == 1 {
        chooses_zero = new.apply(Function::Not, &[chooses_zero]);
    }
    let inside = new.apply(Function::Not, &[outside]);
    let differs = new.apply(Function::And, &[chooses_zero, inside]);
    (!may_be_marked(new, differs)).then_some(scope.ids[inputs[side]])
}
