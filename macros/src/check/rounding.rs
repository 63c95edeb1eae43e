//! Quotients of whole numbers that a reader could take for fractions or for rounded ones.
//!
//! Where a tensor or a stated type decides, nothing here applies. Elsewhere the program is refused,
//! with both spellings.

use std::collections::HashSet;
use std::fmt::Display;

use eingraph_ir::table::Step;
use eingraph_ir::{Bound, DType, Elem, NodeId, Op};

use super::Checker;
use super::numbers::Division;
use super::unit::Ambiguity;
use super::value::Value;
use crate::ast::Name;
use crate::errors::Result;

impl<'a> Checker<'a, '_> {
    pub(super) fn note_division(&mut self, quotient: NodeId, operands: &[Value]) {
        let side = |x: &Value| (x.label.clone(), !self.store.rows[x.node.0].is_open());
        let sides = [side(&operands[0]), side(&operands[1])];
        self.numbers.divisions.insert(quotient, Division { sides });
    }

    /// `start` and the rows that its numbers come from, as far as they pass `test` and are not
    /// rounded on the way.
    fn arithmetic_under(&self, start: NodeId, test: &dyn Fn(NodeId) -> bool) -> Vec<NodeId> {
        let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![start]);
        while let Some(id) = pending.pop() {
            let row = &self.store.rows[id.0];
            if !row.rounds() && seen.insert(id) {
                found.push(id);
                pending.extend(row.inputs[row.numbers()].iter().rev().filter(|&&x| test(x)));
            }
        }
        found
    }

    /// The first to be computed.
    fn division_among(&self, rows: &[NodeId]) -> Option<&Division> {
        let quotients = rows
            .iter()
            .filter(|row| self.numbers.divisions.contains_key(row));
        self.numbers.divisions.get(quotients.min()?)
    }

    /// Refuses `value`, which is or compares a quotient of whole numbers, unless rustc finds a const
    /// in it to be a float. `to` is the type that it is converted to.
    pub(super) fn refuse_rounding(&mut self, value: &Value, to: Option<&Elem>) -> Result<()> {
        let rows = self.arithmetic_under(value.node, &|x| self.store.rows[x.0].is_open());
        let Some(division) = self.division_among(&rows) else {
            return Ok(());
        };
        let (written, default) = (division.written(), DType::F32.into());
        let float = to
            .filter(|to| to.is_in(Bound::Field.members()))
            .unwrap_or(&default);
        let message = format!(
            "`{written}` could be a fraction or a whole number, as it meets no tensor or stated type\n\
             help: to round down, write `floor({written})`\n\
             help: for the fraction, write `{}`",
            division.converted(float)
        );
        let consts = rows
            .iter()
            .filter_map(|row| match self.store.rows[row.0].step {
                Step::Const { slot } => Some(self.links.values[slot].name.clone()),
                _ => None,
            });
        let (consts, place): (Vec<_>, _) = (consts.collect(), value.place);
        if consts.is_empty() {
            return self.errors.fail(place, message);
        }
        self.links.ambiguities.push(Ambiguity {
            consts,
            message,
            place,
        });
        Ok(())
    }

    /// What to write in place of converting `value` to `to`, if that would come after a rounding.
    pub(super) fn convert_first(&self, value: &Value, to: impl Display) -> Option<String> {
        let is_integer = |x| self.store.ty(x).elem.is_in(Bound::Integer.members());
        let rows = self.arithmetic_under(value.node, &is_integer);
        let division = self
            .division_among(&rows)
            .filter(|_| is_integer(value.node))?;
        Some(format!(
            "`{}` rounds toward zero, so convert before dividing: `{}`",
            division.written(),
            division.converted(to)
        ))
    }

    /// Refuses each `let mut` that is an integer only by default, and is divided.
    pub(super) fn refuse_undecided_rounding(&mut self, results: &[NodeId]) {
        let (rows, name_of) = (&self.store.rows, |row: &NodeId| {
            self.numbers.undecided.get(row).copied()
        });
        let mut decided: HashSet<*const Name> = results
            .iter()
            .filter_map(name_of)
            .map(std::ptr::from_ref)
            .collect();
        let mut divided: Vec<(&Name, NodeId)> = Vec::new();
        for (position, row) in rows.iter().enumerate() {
            let (id, numbers) = (NodeId(position), &row.inputs[row.numbers()]);
            let is_typed = |x: &NodeId| !rows[x.0].is_open() && name_of(x).is_none();
            let decides = match row.step {
                Step::Apply(Op::Cast(_)) => self.store.ty(id).elem.is_in(Bound::Integer.members()),
                Step::Apply(_) => numbers.iter().any(is_typed),
                Step::Call(_) | Step::Random { .. } => true,
                _ => continue,
            };
            let deciding = row
                .inputs
                .iter()
                .filter(|x| decides || !numbers.contains(x));
            decided.extend(deciding.filter_map(name_of).map(std::ptr::from_ref));
            if let Some(name) = name_of(&id).filter(|_| self.store.ty(id).elem == DType::I64.into())
            {
                let own = self.arithmetic_under(id, &|x| rows[x.0].is_open());
                let quotient = own
                    .into_iter()
                    .find(|x| self.numbers.divisions.contains_key(x));
                divided.extend(quotient.map(|quotient| (name, quotient)));
            }
        }
        for (name, quotient) in divided {
            if let Some(division) = self.numbers.divisions.get(&quotient)
                && decided.insert(name)
            {
                let message = format!(
                    "nothing gives `{name}` an element type, so `{}` could be a fraction or a whole number\n\
                     help: to round toward zero, state `{name}: i64[…]`\n\
                     help: for the fraction, state `{name}: f32[…]`",
                    division.written()
                );
                self.errors.report(name.span(), message);
            }
        }
    }
}
