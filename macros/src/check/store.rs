//! The rows of the item being checked, and the way to the rules that add them.
//!
//! What a rule can't decide is sorted here: conditions on Rust consts become assertions for rustc,
//! and the rest stay with their row until a call or a run supplies the values.

use std::rc::Rc;

use eingraph_ir::table::{Row, Scope, Step, Untyped};
use eingraph_ir::{
    Bound, Builder, Condition, Conditions, DType, Elem, Extent, Node, NodeId, Nodes, Op, Operand,
    Relation, RuleError, SymbolKind, Type,
};

use super::value::Value;
use super::{Assertion, Checker};
use crate::errors::{Place, Reported, Result};

pub(super) type Ruled<T> = std::result::Result<T, RuleError>;

const NUMBERS: &[DType] = Bound::Number.members();

/// How a rule's advice to convert an operand starts.
const CONVERT: &str = "help: convert it";

#[derive(Default)]
pub(super) struct Store {
    pub rows: Vec<Row>,
    pub scopes: Vec<Scope>,
    types: Vec<Type>,
    /// What messages call each row. One row can go by several names, so each use sets its own.
    labels: Vec<Rc<str>>,
}

impl Store {
    pub fn ty(&self, id: NodeId) -> &Type {
        &self.types[id.0]
    }

    /// A row that has a copy for each of its inputs' copies.
    pub fn add(&mut self, step: Step, inputs: Vec<NodeId>, ty: Type) -> NodeId {
        let each = inputs.iter().map(|input| &self.rows[input.0].each);
        let each = each.max_by_key(|each| each.len()).cloned();
        self.add_each(step, inputs, ty, each.unwrap_or_default())
    }

    /// `row`, or a row that repeats it if `each` has more arrays than it is in.
    pub fn repeated(&mut self, row: NodeId, each: &[Extent]) -> NodeId {
        if self.rows[row.0].each.len() == each.len() {
            return row;
        }
        let ty = self.ty(row).clone();
        self.add_each(
            Step::Apply(Op::Ensure(ty.shape.clone())),
            vec![row],
            ty,
            each.to_vec(),
        )
    }

    /// Marks a new row as untyped if all the numbers that it computes with are.
    pub fn note_untyped(&mut self, id: NodeId) {
        let (row, elem) = (&self.rows[id.0], self.ty(id).elem.clone());
        let numbers = &row.inputs[row.numbers()];
        if numbers.iter().all(|x| self.rows[x.0].is_open())
            && (!numbers.is_empty() || elem != DType::Bool.into())
        {
            let is_open = !row.converts();
            self.rows[id.0].untyped = Some(Untyped { elem, is_open });
        }
    }

    /// A row for the same numbers as the open row `x`, which typed rows read as `elem`.
    pub fn retyped(&mut self, x: NodeId, elem: Elem) -> NodeId {
        let shape = self.ty(x).shape.clone();
        let id = self.add(
            Step::Apply(Op::Ensure(shape.clone())),
            vec![x],
            Type::new(elem, shape),
        );
        self.note_untyped(id);
        id
    }

    /// `x`, or a row like it if others may read it, with its element type for good.
    pub fn closed(&mut self, x: NodeId) -> NodeId {
        let row = &self.rows[x.0];
        let is_shared =
            row.name.is_some() || !matches!(row.step, Step::Apply(_) | Step::Const { .. });
        let id = match row.is_open() && is_shared {
            true => self.retyped(x, self.ty(x).elem.clone()),
            false => x,
        };
        self.set_open(id, false);
        id
    }

    pub fn set_open(&mut self, id: NodeId, is_open: bool) {
        if let Some(untyped) = &mut self.rows[id.0].untyped {
            untyped.is_open = is_open;
        }
    }

    /// Removes the rows from `start` on, and returns their conditions.
    pub fn take_back(&mut self, start: usize) -> Vec<Condition> {
        self.types.truncate(start);
        self.labels.truncate(start);
        self.rows
            .drain(start..)
            .flat_map(|row| row.conditions)
            .collect()
    }

    pub fn add_each(
        &mut self,
        step: Step,
        inputs: Vec<NodeId>,
        ty: Type,
        each: Vec<Extent>,
    ) -> NodeId {
        let label = inputs.first().map(|first| self.labels[first.0].clone());
        self.labels.push(label.unwrap_or_default());
        self.types.push(ty);
        self.rows.push(Row {
            name: None,
            step,
            inputs,
            each,
            is_target: false,
            renames: false,
            untyped: None,
            conditions: Vec::new(),
        });
        NodeId(self.rows.len() - 1)
    }
}

impl Nodes for Store {
    fn operand(&self, id: NodeId) -> Operand<'_> {
        Operand {
            name: &self.labels[id.0],
            ty: self.ty(id),
        }
    }

    fn push(&mut self, node: Node) -> NodeId {
        let id = self.add(Step::Apply(node.op), node.inputs, node.ty);
        self.rows[id.0].conditions = node.conditions;
        self.note_untyped(id);
        id
    }

    fn keeps_literals(&self) -> bool {
        true
    }
}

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

/// Pairs of extents without dimensions that must all be related for `condition` to hold.
fn const_sides(condition: &Condition) -> Option<Vec<(Extent, Extent)>> {
    let Condition { left, right, .. } = condition;
    let is_fixed = |extent: &Extent| !extent.mentions(SymbolKind::Dimension);
    match condition.relation {
        _ if is_fixed(left) && is_fixed(right) => Some(vec![(left.clone(), right.clone())]),
        Relation::Equal => left.const_equations(right),
        Relation::AtMost => is_fixed(&(right - left)).then(|| vec![(Extent::ZERO, right - left)]),
    }
}

/// Whether `other` can only fail when `known` does, so that asserting it would repeat an error.
fn implies(known: &Condition, other: &Condition) -> bool {
    let (slack, other_slack) = (&known.right - &known.left, &other.right - &other.left);
    let mut gaps = vec![(&other_slack - &slack).known()];
    if known.relation == Relation::Equal {
        gaps.push((other_slack + slack).known());
    }
    gaps.into_iter().flatten().any(|gap| match other.relation {
        Relation::Equal => known.relation == Relation::Equal && gap == 0,
        Relation::AtMost => gap >= 0,
    })
}
