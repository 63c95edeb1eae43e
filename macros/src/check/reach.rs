//! Mistakes that show only in what depends on what: a gradient by something that the loss never
//! uses, and an `assign` that no output leads to.
//!
//! A broken statement hides its dependencies, so these are looked for once a block has no other.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use eingraph_ir::table::{Effect, Row, Step};
use eingraph_ir::{NodeId, Op};

use super::{Callee, Unit};
use crate::errors::{Errors, Place};

/// A `grad` with respect to one name, or a part of one.
#[derive(Clone)]
pub(super) struct Gradient {
    pub loss: (NodeId, Rc<str>),
    /// The columns of the whole name, since a record may have leaves that are not used.
    pub columns: Vec<NodeId>,
    pub label: Rc<str>,
    pub place: Place,
}

#[derive(Clone)]
pub(super) struct Assign {
    /// The row of each leaf, and the path of its variable.
    pub leaves: Vec<(NodeId, Rc<str>)>,
    /// The name that its statement defines.
    pub statement: Option<Rc<str>>,
    pub place: Place,
}

/// Takes each unit after those that it calls.
pub(super) fn check<'u>(units: impl Iterator<Item = &'u Unit<'u>>, errors: &mut Errors) {
    // For each `fn`, the rows that its results come from. The first rows are its parameters.
    let mut used = HashMap::new();
    for unit in units {
        let reach = Reach::new(unit, &used);
        for gradient in &unit.links.gradients {
            reach.check_gradient(gradient, errors);
        }
        let needed = reach.from(unit.table.outputs.clone(), 0);
        for assign in &unit.links.assigns {
            check_assign(assign, &needed, errors);
        }
        used.entry(&*unit.table.name)
            .or_insert_with(HashSet::new)
            .extend(needed);
    }
}

/// The row that holds the value which `row` renames or picks from.
pub(super) fn origin(rows: &[Row], mut row: NodeId) -> NodeId {
    while rows[row.0].renames || matches!(rows[row.0].step, Step::Pick(_)) {
        row = rows[row.0].inputs[0];
    }
    row
}

fn check_assign(assign: &Assign, needed: &HashSet<NodeId>, errors: &mut Errors) {
    let mut idle = assign
        .leaves
        .iter()
        .filter(|(row, _)| !needed.contains(row));
    let Some((_, first)) = idle.next() else {
        return;
    };
    let what = match 1 + idle.count() == assign.leaves.len() {
        true => "this `assign`".to_owned(),
        false => format!("this `assign` for `{first}`"),
    };
    let name = assign
        .statement
        .as_deref()
        .filter(|name| *name != "_")
        .unwrap_or("update");
    let message = format!(
        "nothing can run {what}, since no `pub let` uses it or waits for it\n\
         help: make it an output to fetch: `pub let {name} = assign(…);`\n\
         help: or have an output wait for it: `after({name}) {{ pub let … }}`"
    );
    errors.report(assign.place, message);
}

struct Reach<'u> {
    unit: &'u Unit<'u>,
    rows: &'u [Row],
    used: &'u HashMap<&'u str, HashSet<NodeId>>,
    /// The innermost `after` around each row, and around each scope, by its position among the scopes.
    around_row: Vec<Option<usize>>,
    around_scope: Vec<Option<usize>>,
    /// Where the outermost loop around each row starts, or else the row itself.
    earliest: Vec<usize>,
}

impl<'u> Reach<'u> {
    fn new(unit: &'u Unit<'u>, used: &'u HashMap<&'u str, HashSet<NodeId>>) -> Self {
        let rows = &unit.table.rows[..];
        let (mut around_row, mut around_scope) = (vec![None; rows.len()], Vec::new());
        for (position, scope) in unit.table.scopes.iter().enumerate() {
            around_scope.push(around_row[scope.start]);
            match scope.effect {
                Effect::After(_) => around_row[scope.start..scope.end].fill(Some(position)),
                Effect::AfterNone => around_row[scope.start..scope.end].fill(None),
                Effect::On(..) => {}
            }
        }
        let mut earliest = Vec::from_iter(0..rows.len());
        for (head, row) in rows.iter().enumerate().rev() {
            if let Step::Loop { end, .. } = row.step {
                earliest[head..end].fill(head);
            }
        }
        Self {
            unit,
            rows,
            used,
            around_row,
            around_scope,
            earliest,
        }
    }

    fn check_gradient(&self, gradient: &Gradient, errors: &mut Errors) {
        let (loss, label) = (&gradient.loss.1, &gradient.label);
        let origins: Vec<_> = gradient
            .columns
            .iter()
            .map(|&row| origin(self.rows, row))
            .collect();
        let first = origins
            .iter()
            .map(|row| self.earliest[row.0])
            .min()
            .unwrap_or(0);
        let reached = self.from(vec![gradient.loss.0], first);
        if !origins.iter().any(|row| reached.contains(row)) {
            let message = format!(
                "nothing in `{loss}` comes from `{label}`, so this gradient would be all zeros\n\
                 help: take it by a value that the loss is computed from, as that was at the time"
            );
            errors.report(gradient.place, message);
        }
    }

    /// The rows from `first` on that the `pending` ones use or wait for, and those themselves.
    fn from(&self, mut pending: Vec<NodeId>, first: usize) -> HashSet<NodeId> {
        let (mut reached, mut scopes) = (HashSet::new(), HashSet::new());
        while let Some(id) = pending.pop() {
            if id.0 < first || !reached.insert(id) {
                continue;
            }
            let row = &self.rows[id.0];
            match &row.step {
                Step::Apply(Op::Input(_) | Op::Variable(_)) => continue,
                Step::Loop { .. } => {}
                Step::Carried => {
                    let (head, Step::Loop { end, .. }) =
                        (row.inputs[0], &self.rows[row.inputs[0].0].step)
                    else {
                        unreachable!("a value is carried by a loop");
                    };
                    pending.extend([row.inputs[1], self.rows[*end].inputs[id.0 - head.0]]);
                }
                Step::Result { position, .. } if self.rows[row.inputs[0].0].step == Step::End => {
                    let head = self.rows[row.inputs[0].0].inputs[0];
                    pending.push(NodeId(head.0 + 1 + position));
                }
                Step::Call { slot, .. } => {
                    let used = match &self.unit.links.calls[*slot] {
                        Callee::Inside(name, _) => self.used.get(&*name.text),
                        Callee::Outside(_) => None,
                    };
                    let is_used = |n: &usize| used.is_none_or(|used| used.contains(&NodeId(*n)));
                    pending.extend((0..row.inputs.len()).filter(is_used).map(|n| row.inputs[n]));
                }
                _ => pending.extend(&row.inputs),
            }
            let mut around = self.around_row[id.0];
            while let Some(scope) = around.filter(|&scope| scopes.insert(scope)) {
                if let Effect::After(awaited) = &self.unit.table.scopes[scope].effect {
                    pending.extend(awaited);
                }
                around = self.around_scope[scope];
            }
        }
        reached
    }
}
