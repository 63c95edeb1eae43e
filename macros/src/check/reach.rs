//! Mistakes that show only in what depends on what: a gradient by something that the loss never
//! uses, and an `assign` that no output leads to.
//!
//! A broken statement hides its dependencies, so these are looked for once a block has no other.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use eingraph_ir::table::{Effect, Row, Step};
use eingraph_ir::{Derivation, NodeId, Op};

use super::unit::{Assign, Callee, Gradient, Unit};
use crate::errors::Errors;

/// For each column of a `fn`'s results, the rows that it comes from. The first are the parameters.
pub(super) type Sources = Vec<Rc<HashSet<NodeId>>>;

/// The results of a `fn` are told apart up to this many columns, as each takes a search.
const MAX_COLUMNS: usize = 16;

/// Takes each unit after those that it calls, and adds its sources to those that are `used`.
pub(super) fn check<'u>(
    units: impl Iterator<Item = &'u Unit<'u>>,
    used: &mut HashMap<String, Sources>,
    errors: &mut Errors,
) {
    for unit in units {
        let reach = Reach::new(unit, used);
        for gradient in &unit.links.gradients {
            reach.check_gradient(gradient, errors);
        }
        let needed = reach.from(unit.table.outputs.clone(), 0);
        for assign in &unit.links.assigns {
            check_assign(assign, &needed, errors);
        }
        // Of two items with one name, `#[cfg]` may choose either.
        let name = &*unit.table.name;
        // A rule may give a gradient for a parameter that the body never uses.
        let is_known = !used.contains_key(name) && unit.links.rule.is_none();
        let own = is_known.then(|| reach.sources(needed));
        used.insert(name.to_owned(), own.unwrap_or_default());
    }
}

/// The rows that hold the values which `columns` rename or rearrange.
pub(super) fn origins(rows: &[Row], columns: &[NodeId]) -> Vec<NodeId> {
    let (mut origins, mut pending) = (Vec::new(), columns.to_vec());
    let mut seen = HashSet::new();
    while let Some(id) = pending.pop() {
        match &rows[id.0] {
            _ if !seen.insert(id) => {}
            row if row.renames || matches!(row.step, Step::Pick(_) | Step::Put(_)) => {
                pending.extend(&row.inputs)
            }
            row if row.carries_entries(rows) => pending.push(row.inputs[1]),
            _ => origins.push(id),
        }
    }
    origins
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
    let message = match assign.is_conditional {
        true => format!(
            "nothing can run {what}, since no `pub let` uses what its `if` gives or assigns\n\
             help: make it an output to fetch: `pub let {name} = if … {{ assign({0}, …) }} else {{ {0} }};`",
            assign.variable
        ),
        false => format!(
            "nothing can run {what}, since no `pub let` uses it or waits for it\n\
             help: make it an output to fetch: `pub let {name} = assign(…);`\n\
             help: or have an output wait for it: `after({name}) {{ pub let … }}`"
        ),
    };
    errors.report(assign.place, message);
}

struct Reach<'u> {
    unit: &'u Unit<'u>,
    rows: &'u [Row],
    used: &'u HashMap<String, Sources>,
    /// The innermost `after` around each row, and around each scope, by its position among the scopes.
    around_row: Vec<Option<usize>>,
    around_scope: Vec<Option<usize>>,
    /// Where the outermost loop around each row starts, or else the row itself.
    earliest: Vec<usize>,
}

impl<'u> Reach<'u> {
    fn new(unit: &'u Unit<'u>, used: &'u HashMap<String, Sources>) -> Self {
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
        let (loss, label) = (&gradient.source, &gradient.label);
        let is_newer = |row: &NodeId| gradient.values.iter().all(|value| row > value);
        let origins = match origins(self.rows, &gradient.columns) {
            own if own.iter().all(is_newer) => own,
            _ => origins(self.rows, &gradient.whole),
        };
        let first = origins
            .iter()
            .map(|row| self.earliest[row.0])
            .min()
            .unwrap_or(0);
        let reached = self.from(gradient.values.clone(), first);
        if !origins.iter().any(|row| reached.contains(row)) {
            let (what, source) = match gradient.kind {
                Derivation::Grad => ("gradient", "the loss".to_owned()),
                _ => ("derivative", format!("`{loss}`")),
            };
            let message = format!(
                "nothing in `{loss}` comes from `{label}`, so this {what} would be all zeros\n\
                 help: take it by a value that {source} is computed from, as that was at the time"
            );
            errors.report(gradient.place, message);
            let call_of = |row: &NodeId| match &self.rows[row.0].step {
                Step::Result { .. } => Some(self.rows[row.0].inputs[0]),
                _ => None,
            };
            let is_call = |row: &NodeId| matches!(self.rows[row.0].step, Step::Call(_));
            let made_by = |rows: &mut dyn Iterator<Item = &NodeId>| -> Vec<NodeId> {
                let under = |row: &NodeId| self.rows[row.0].inputs.first().and_then(call_of);
                rows.filter_map(|row| call_of(row).or(under(row)))
                    .filter(is_call)
                    .collect()
            };
            let own = made_by(&mut origins.iter());
            if made_by(&mut reached.iter())
                .iter()
                .any(|call| own.contains(call))
            {
                errors.note("the results of one call don't count as computed from each other, so take it inside that function");
            }
        }
    }

    /// Takes the rows that any output comes from.
    fn sources(&self, all: HashSet<NodeId>) -> Sources {
        let (outputs, all) = (&self.unit.table.outputs, Rc::new(all));
        let sources = |&output: &NodeId| match outputs.len() {
            2..=MAX_COLUMNS => Rc::new(self.from(vec![output], 0)),
            _ => Rc::clone(&all),
        };
        outputs.iter().map(sources).collect()
    }

    /// The inputs of a call, a gradient or a branch that its result at `position` may come from.
    fn under_result(&self, step: NodeId, position: usize) -> impl Iterator<Item = NodeId> {
        let row = &self.rows[step.0];
        let used = match row.step {
            // The columns of a record parameter are not those of its argument.
            Step::Call(ref call) if call.records.is_empty() => {
                match &self.unit.links.calls[call.slot] {
                    Callee::Inside(callee) => {
                        (self.used.get(&callee.item.name.text)).and_then(|all| all.get(position))
                    }
                    Callee::Outside(_) => None,
                }
            }
            _ => None,
        };
        let is_used = move |n: &usize| match &row.step {
            Step::Branch(branch) => branch.leads_to(*n, position),
            _ => used.is_none_or(|used| used.contains(&NodeId(*n))),
        };
        (0..row.inputs.len()).filter(is_used).map(|n| row.inputs[n])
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
                Step::Loop { end, .. } => {
                    let carried = row.carried().len();
                    pending.extend(&row.inputs[carried..]);
                    pending.extend(self.rows[*end].inputs.get(1 + carried));
                }
                Step::Carried => {
                    let (head, Step::Loop { end, .. }) =
                        (row.inputs[0], &self.rows[row.inputs[0].0].step)
                    else {
                        unreachable!("a value is carried by a loop");
                    };
                    let next = self.rows[*end].inputs[id.0 - head.0];
                    pending.extend([head, row.inputs[1], next]);
                }
                Step::Result { position, .. } if self.rows[row.inputs[0].0].step == Step::End => {
                    let head = self.rows[row.inputs[0].0].inputs[0];
                    pending.push(NodeId(head.0 + 1 + position));
                }
                Step::Result { position, .. } => {
                    pending.extend(self.under_result(row.inputs[0], *position))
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
