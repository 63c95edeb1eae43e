//! `for` loops. The body is checked once, and its rows are in the table once.

use std::collections::{BTreeSet, HashSet};

use eingraph_ir::table::{Form, Step};
use eingraph_ir::{DType, Extent, NodeId, RuleError, Symbol, Type};

use super::Checker;
use super::locals::Kind;
use super::tree::Tree;
use crate::ast::{After, Expr, For, ItemKind, Name, On, Statement};
use crate::errors::{Place, Result};

/// A loop whose body is being checked.
pub(super) struct Loop {
    /// The row of its variable.
    head: NodeId,
    symbol: Symbol,
    /// The first and the last value of the variable.
    range: Result<[Extent; 2]>,
    /// Why each step must have nodes of its own, if it must.
    unrolls: Option<&'static str>,
    /// How its body comes to an `on`, if it does. That unrolls it too.
    places: Option<String>,
}

impl<'a> Checker<'a, '_> {
    pub(super) fn repetition(&mut self, repeated: &'a For) {
        let For { variable, body, .. } = repeated;
        let (mistakes, place) = (
            self.errors.list.len(),
            repeated.start.place.to(repeated.end.place),
        );
        let [start, end] = [&repeated.start, &repeated.end].map(|bound| self.extent(bound));
        let bounds = start.and_then(|start| {
            let count = end? + usize::from(repeated.is_inclusive).into() - start.clone();
            match count.is_valid() {
                true => Ok((start, count)),
                false => self.errors.fail(place, "the count of this loop overflows"),
            }
        });
        if self.dimension(&variable.text).is_some() {
            let message =
                format!("`{variable}` is a dimension, so it can't also be the variable of a loop");
            self.errors.report(variable.span(), message);
        }

        let (mut carried, counter) = (BTreeSet::new(), Type::new(DType::I64, Vec::new()));
        let mut inner = HashSet::from([variable.text.as_str()]);
        let assigns = self.assigned(body, &mut inner, &mut carried);
        let initial = self.carried_rows(&carried);
        let head = self
            .store
            .add_each(Step::Carried, initial.clone(), counter.clone(), Vec::new());
        for (&column, &first) in carried.iter().zip(&initial) {
            let row = self.store.add(
                Step::Carried,
                vec![head, first],
                self.store.ty(first).clone(),
            );
            self.rebind(column, row);
        }
        let (outer, symbol) = (self.locals.all.len(), self.new_dimension(variable));
        let tree = Tree {
            form: Form::Tensor,
            columns: vec![head],
            label: variable.text.as_str().into(),
            place: variable.span().into(),
        };
        self.store.rows[head.0].name =
            (variable.text != "_").then(|| variable.text.as_str().into());
        self.store.note_untyped(head);
        self.locals.add(variable, Kind::Counter, Ok(tree));
        let range = bounds
            .clone()
            .map(|(start, count)| [start.clone(), start + count - Extent::ONE]);
        self.loops.push(Loop {
            head,
            symbol,
            range,
            unrolls: None,
            places: None,
        });
        body.iter().for_each(|statement| self.repeated(statement));
        self.locals.truncate(outer);

        let next = [vec![head], self.carried_rows(&carried)].concat();
        let end = self.store.add_each(Step::End, next, counter, Vec::new());
        let Loop {
            symbol,
            unrolls,
            places,
            ..
        } = self.loops.pop().expect("pushed above");
        let unrolls = unrolls.or(self
            .differentiates_steps(head, end)
            .then_some("a loop that takes a gradient through its earlier steps"));
        for (position, (&column, &first)) in carried.iter().zip(&initial).enumerate() {
            let (ty, each) = (
                self.store.ty(first).clone(),
                self.store.rows[first.0].each.clone(),
            );
            let last = self.store.rows[end.0].inputs[1 + position];
            let row = self.store.add_each(
                Step::Result {
                    position,
                    ty: ty.clone(),
                },
                vec![end],
                ty,
                each,
            );
            self.store.rows[row.0].name = self.store.rows[first.0]
                .name
                .clone()
                .or(self.store.rows[last.0].name.clone());
            self.rebind(column, row);
        }
        let Ok((start, count)) = bounds else { return };
        let unrolls = places.as_deref().or(unrolls);
        if let Some(reason) = unrolls {
            let what = format!("the range of {reason}");
            let built = self
                .require_built(&start, &what, place)
                .and_then(|()| self.require_built(&count, &what, place));
            if built.is_err() && places.is_some() {
                self.errors
                    .note("help: or run the whole loop at one place, with the `on` around it");
            }
        }
        if !assigns && self.errors.list.len() == mistakes {
            let message = "this loop assigns to nothing outside it, so it has no effect\n\
                           help: declare a `let mut` before it, and assign to that with no `let`";
            self.errors.report(repeated.keyword, message);
        }
        self.store.rows[head.0].step = Step::Loop {
            symbol,
            start,
            count,
            end: end.0,
            unrolls: unrolls.is_some(),
        };
    }

    /// Adds the columns of each outer `let mut` that `body` assigns to, and tells whether it assigns
    /// to anything outer at all.
    fn assigned(
        &self,
        body: &'a [Statement],
        inner: &mut HashSet<&'a str>,
        carried: &mut BTreeSet<(usize, usize)>,
    ) -> bool {
        let mut assigns = false;
        for statement in body {
            match statement {
                Statement::Assignment(assignment) => {
                    for target in assignment.targets() {
                        let Some(name) = target
                            .root()
                            .filter(|name| !inner.contains(name.text.as_str()))
                        else {
                            continue;
                        };
                        assigns = true;
                        if let Some(local) = self
                            .locals
                            .position(&name.text)
                            .filter(|_| self.locals.is(&name.text, Kind::Mutable))
                        {
                            carried.extend(
                                self.columns_of(target)
                                    .into_iter()
                                    .flatten()
                                    .map(|column| (local, column)),
                            );
                        }
                    }
                }
                Statement::For(nested) => {
                    let mut inner = inner.clone();
                    inner.insert(&nested.variable.text);
                    assigns |= self.assigned(&nested.body, &mut inner, carried);
                }
                Statement::Let(binding) => inner.extend(
                    binding
                        .pattern
                        .names()
                        .iter()
                        .map(|name| name.text.as_str()),
                ),
                Statement::After(After { body, .. }) | Statement::On(On { body, .. }) => {
                    assigns |= self.assigned(body, inner, carried)
                }
                Statement::Broken(..) => assigns = true,
                _ => {}
            }
        }
        assigns
    }

    fn carried_rows(&self, carried: &BTreeSet<(usize, usize)>) -> Vec<NodeId> {
        let row = |&(local, column): &(usize, usize)| {
            Some(self.locals.all[local].value.as_ref().ok()?.columns[column])
        };
        carried.iter().filter_map(row).collect()
    }

    /// A statement in the body of a loop.
    pub(super) fn repeated(&mut self, statement: &'a Statement) {
        let is_graph = matches!(self.item.kind, ItemKind::Graph);
        match statement {
            Statement::Let(binding) if is_graph => {
                if let Some(first) = binding.prefix.visibility.clone().into_iter().next() {
                    let message = "`pub let` can't be in a loop, where it would have a value for each step\n\
                                   help: assign to a `pub let mut` that comes before the loop";
                    self.errors.report(first.span(), message);
                }
                self.binding(binding);
            }
            Statement::Tail(expr) => {
                let message = "a loop has no result\nhelp: assign this to a `let mut` that comes before the loop";
                self.errors.report(expr.place, message);
            }
            _ => self.pure(statement),
        }
    }

    pub(super) fn is_counter(&self, name: &Name) -> bool {
        self.locals.is(&name.text, Kind::Counter)
    }

    /// Notes an `on`. `how` says what each loop around it does to come to it.
    pub(super) fn unroll_for_place(&mut self, how: &str) {
        self.has_places = true;
        for open in &mut self.loops {
            open.places
                .get_or_insert_with(|| format!("a loop that {how}"));
        }
    }

    /// An extent that may use the variables of loops, which are then unrolled.
    pub(super) fn extent_of_counters(&mut self, expr: &Expr) -> Result<Extent> {
        let outer = std::mem::replace(&mut self.takes_counters, true);
        let extent = self.extent(expr);
        self.takes_counters = outer;
        extent
    }

    /// The variable of a loop as an extent, which only a position in an array or a worker may use.
    pub(super) fn counter_extent(&mut self, name: &Name) -> Result<Extent> {
        let head = self.locals.tensor(&name.text);
        let Some(own) = self
            .loops
            .iter_mut()
            .find(|open| Some(open.head) == head)
            .filter(|_| self.takes_counters)
        else {
            let message = format!(
                "`{name}` changes from step to step, so it can't be part of an extent or a range\n\
                 help: cover the whole range, and select with `if j < {name} {{ … }} else {{ … }}`"
            );
            return self.errors.fail(name.span(), message);
        };
        own.unrolls = Some("a loop that picks from an array");
        Ok(own.symbol.clone().into())
    }

    /// What `position` is in the first and the last steps of the loops around it.
    pub(super) fn at_ends_of_loops(&self, position: &Extent) -> Result<Vec<Extent>> {
        let mut ends = vec![position.clone()];
        for Loop { symbol, range, .. } in &self.loops {
            let [first, last] = range.clone()?;
            // A position that is not linear may lie anywhere between, but these two do occur.
            let at = |value: &Extent, end: &Extent| {
                end.substitute(&|own| (own == symbol).then(|| value.clone()))
            };
            ends = match first.at_most(&last) {
                Some(false) => Vec::new(),
                _ if !position.symbols().contains(&symbol) => ends,
                _ => ends
                    .iter()
                    .take(8)
                    .flat_map(|end| [at(&first, end), at(&last, end)])
                    .collect(),
            };
        }
        Ok(ends)
    }

    /// Checks a position in `array` at the ends of the loops' ranges. Building checks every step.
    pub(super) fn check_pick(
        &mut self,
        position: &Extent,
        length: &Extent,
        array: &str,
        place: Place,
    ) -> Result<()> {
        self.require_built(position, "a position in an array", place)?;
        self.at_ends_of_loops(position)?.iter().try_for_each(|end| {
            let mistake = || {
                RuleError::new(format!(
                    "position {end} is out of bounds for `{array}`, whose length is {length}"
                ))
            };
            let checked = self.require(place, |conditions| {
                conditions.at_most(&Extent::ZERO, end, mistake)?;
                conditions.at_most(&(end + &Extent::ONE), length, mistake)
            });
            checked.map(drop)
        })
    }
}
