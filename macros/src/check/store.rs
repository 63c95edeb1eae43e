//! The rows of the item being checked, and the way to the rules that add them.
//!
//! What a rule can't decide is sorted here: conditions on Rust consts become assertions for rustc,
//! and the rest stay with their row until a call or a run supplies the values.

use eingraph_ir::{Builder, Condition, Conditions, DType, Elem, NodeId, Op, RuleError, Type};

use super::Checker;
use super::rows::{CONVERT, NUMBERS, Ruled, const_sides, implies};
use super::unit::Assertion;
use super::value::Value;
use crate::errors::{Place, Reported, Result};

impl Checker<'_, '_> {
    pub(super) fn ty(&self, value: &Value) -> &Type {
        self.store.ty(value.node)
    }

    /// Runs a rule on `operands`. Its error goes on the operand at fault, or else at `place`.
    pub(super) fn build(
        &mut self,
        operands: &[&Value],
        place: Place,
        rule: impl FnOnce(&mut Builder<'_>, &[NodeId]) -> Ruled<NodeId>,
    ) -> Result<NodeId> {
        let start = self.store.rows.len();
        for operand in operands {
            self.store.labels[operand.node.0] = operand.label.clone();
        }
        let ids: Vec<_> = operands.iter().map(|operand| operand.node).collect();
        let mut builder = Builder::new(&mut self.store);
        let built = rule(&mut builder, &ids).and_then(|node| {
            // A rule with nothing to compute adds no row, but its conditions need one.
            let pending = builder.conditions.take();
            if pending.is_empty() {
                return Ok(node);
            }
            pending
                .into_iter()
                .for_each(|c| builder.conditions.defer(c));
            builder.apply(Op::Ensure(builder.ty(node).shape.clone()), &[node])
        });
        let node = built.map_err(|error| self.refuse(error, operands, place))?;
        for row in start..self.store.rows.len() {
            self.require_whole_rest(NodeId(row), operands, place)?;
            let conditions = std::mem::take(&mut self.store.rows[row].conditions);
            self.store.rows[row].conditions = self.assert_consts(conditions, place);
        }
        operands
            .iter()
            .for_each(|operand| self.inherit(operand.node, node));
        Ok(node)
    }

    /// Notes that `row` has the element type of `source`, if that is undecided.
    pub(super) fn inherit(&mut self, source: NodeId, row: NodeId) {
        if let Some(&name) = self.numbers.undecided.get(&source)
            && self.store.ty(source).elem == self.store.ty(row).elem
        {
            self.numbers.undecided.insert(row, name);
        }
    }

    /// Notes that `row` should hold `elem`. If a `let mut` left that open, it takes this type.
    pub(super) fn infer(&mut self, row: NodeId, elem: &Elem) {
        if let Some(&name) = self.numbers.undecided.get(&row)
            && self.store.ty(row).elem != *elem
            && elem.is_in(NUMBERS)
        {
            self.block
                .inferred
                .entry(name)
                .or_insert_with(|| elem.clone());
        }
    }

    /// Reports a rule's error on the operand at fault, or else at `place`.
    pub(super) fn refuse(
        &mut self,
        mut error: RuleError,
        operands: &[&Value],
        place: Place,
    ) -> Reported {
        let guilty = error.operand.and_then(|position| operands.get(position));
        let place = guilty.map_or(place, |operand| operand.place);
        if error
            .notes
            .last()
            .is_some_and(|note| note.starts_with(CONVERT))
        {
            let mut decided = operands
                .iter()
                .filter(|x| !self.numbers.undecided.contains_key(&x.node))
                .map(|x| &self.ty(x).elem);
            let is_other = |elem: &&Elem| {
                elem.is_in(NUMBERS)
                    && operands.iter().any(|x| {
                        self.numbers.undecided.contains_key(&x.node) && self.ty(x).elem != **elem
                    })
            };
            if let Some(elem) = decided.find(is_other).cloned() {
                operands.iter().for_each(|x| self.infer(x.node, &elem));
            }
        }
        let advice = error.notes.last().filter(|note| note.starts_with(CONVERT));
        let to = advice.and_then(|note| note.trim_end_matches('`').rsplit_once("as "));
        let to = to.filter(|(_, to)| !DType::from_name(to).is_some_and(DType::is_integer));
        if let Some(help) =
            to.and_then(|(_, to)| operands.iter().find_map(|x| self.convert_first(x, to)))
        {
            error.notes.pop();
            error = error.help(help);
        }
        self.report_doubting(place, error)
    }

    /// Checks requirements that belong to no row yet, and returns those that must wait for a run.
    pub(super) fn require(
        &mut self,
        place: Place,
        rule: impl FnOnce(&mut Conditions) -> Ruled<()>,
    ) -> Result<Vec<Condition>> {
        let mut conditions = Conditions::default();
        rule(&mut conditions).map_err(|error| self.refuse(error, &[], place))?;
        Ok(self.assert_consts(conditions.take(), place))
    }

    /// Hands rustc the conditions that depend on consts alone, and returns the others.
    pub(super) fn assert_consts(
        &mut self,
        mut conditions: Vec<Condition>,
        place: Place,
    ) -> Vec<Condition> {
        conditions.retain(|condition| {
            let Some(sides) = const_sides(condition) else {
                return true;
            };
            for (left, right) in sides {
                let condition = Condition {
                    left,
                    right,
                    ..condition.clone()
                };
                let assertions = &mut self.links.assertions;
                if !assertions.iter().any(|a| implies(&a.condition, &condition)) {
                    assertions.retain(|weaker| !implies(&condition, &weaker.condition));
                    assertions.push(Assertion { condition, place });
                }
            }
            false
        });
        conditions
    }
}
