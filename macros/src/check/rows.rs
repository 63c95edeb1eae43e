//! The rows of the table that is being written.

use std::rc::Rc;

use eingraph_ir::table::{RecordParam, Row, Scope, Step, Untyped};
use eingraph_ir::{
    Bound, Condition, DType, Elem, Extent, Node, NodeId, Nodes, Op, Operand, Relation, RuleError,
    Subscript, SymbolKind, Type,
};

pub(super) type Ruled<T> = std::result::Result<T, RuleError>;

pub(super) const NUMBERS: &[DType] = Bound::Number.members();

/// How a rule's advice to convert an operand starts.
pub(super) const CONVERT: &str = "help: convert it";

#[derive(Default)]
pub(super) struct Store {
    pub rows: Vec<Row>,
    pub scopes: Vec<Scope>,
    types: Vec<Type>,
    pub records: Vec<RecordParam>,
    /// What messages call each row. One row can go by several names, so each use sets its own.
    pub(super) labels: Vec<Rc<str>>,
}

impl Store {
    pub fn ty(&self, id: NodeId) -> &Type {
        &self.types[id.0]
    }

    /// A row that has a copy for each of its inputs' copies.
    pub fn add(&mut self, step: Step, inputs: Vec<NodeId>, ty: Type) -> NodeId {
        let each = inputs.iter().map(|input| &self.rows[input.0].each);
        let each = each.max_by_key(|each| each.len()).cloned();
        let mut each = each.unwrap_or_default();
        if each.is_empty() {
            each.extend(self.record_in(&ty).map(|own| own.symbol.clone().into()));
        }
        self.add_each(step, inputs, ty, each)
    }

    /// The record parameter from whose leaves a type may differ, one from another.
    fn record_in(&self, ty: &Type) -> Option<&RecordParam> {
        self.records.iter().find(|own| {
            let varies = match (&own.elem, &ty.elem) {
                (Elem::Param(a), Elem::Param(b) | Elem::RealOf(b)) => a.position == b.position,
                _ => false,
            };
            let mut rests = ty.shape.iter().filter_map(Extent::as_rest);
            (varies && !own.is_uniform) || rests.any(|rest| rest.id == own.symbol.id)
        })
    }

    /// `x`, or a view in which each 1 that lies opposite a `...` of `shape` has become that. A 1 is one
    /// axis, and would not line up with any other number of them. The view has all of `shape`, so that a
    /// gradient takes one sum to undo it.
    fn stretched(&mut self, x: NodeId, shape: &[Extent]) -> NodeId {
        let own = &self.ty(x).shape;
        let added = shape.len().saturating_sub(own.len());
        let pairs = || own.iter().zip(&shape[added..]);
        if !pairs().any(|(own, wanted)| own.is_one() && wanted.as_rest().is_some()) {
            return x;
        }
        let (mut ty, mut subscripts) = (
            Type::new(self.ty(x).elem.clone(), shape.to_vec()),
            Vec::new(),
        );
        for (axis, own) in (added..).zip(own) {
            if own.is_one() {
                subscripts.push(Subscript::fixed(Extent::ZERO));
            } else {
                subscripts.push(Subscript::axis(axis));
                ty.shape[axis] = own.clone();
            }
        }
        let shape = ty.shape.clone();
        let id = self.add(Step::Apply(Op::View { shape, subscripts }), vec![x], ty);
        self.note_untyped(id);
        id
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
        let rest_shape = match ty.has_rest() {
            true => ty.shape.clone(),
            false => Vec::new(),
        };
        self.types.push(ty);
        self.rows.push(Row {
            name: None,
            step,
            inputs,
            each,
            rest_shape,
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

    fn push(&mut self, mut node: Node) -> NodeId {
        let (first, shape) = match &node.op {
            Op::Map(_) => (0, &node.ty.shape[..]),
            Op::Gather(positions) | Op::Scatter { positions, .. } => (1, &positions.shape[..]),
            _ => (0, &[][..]),
        };
        if shape.iter().any(|extent| extent.as_rest().is_some()) {
            for input in &mut node.inputs[first..] {
                *input = self.stretched(*input, shape);
            }
        }
        let id = self.add(Step::Apply(node.op), node.inputs, node.ty);
        self.rows[id.0].conditions = node.conditions;
        self.note_untyped(id);
        id
    }

    fn keeps_literals(&self) -> bool {
        true
    }
}

/// Pairs of extents without dimensions that must all be related for `condition` to hold.
pub(super) fn const_sides(condition: &Condition) -> Option<Vec<(Extent, Extent)>> {
    let Condition { left, right, .. } = condition;
    let is_fixed = |extent: &Extent| !extent.mentions(SymbolKind::Dimension);
    match condition.relation {
        Relation::Never => None,
        _ if is_fixed(left) && is_fixed(right) => Some(vec![(left.clone(), right.clone())]),
        Relation::Equal => left.const_equations(right),
        Relation::AtMost => is_fixed(&(right - left)).then(|| vec![(Extent::ZERO, right - left)]),
    }
}

/// Whether `other` can only fail when `known` does, so that asserting it would repeat an error.
pub(super) fn implies(known: &Condition, other: &Condition) -> bool {
    let (slack, other_slack) = (&known.right - &known.left, &other.right - &other.left);
    let mut gaps = vec![(&other_slack - &slack).known()];
    if known.relation == Relation::Equal {
        gaps.push((other_slack + slack).known());
    }
    gaps.into_iter().flatten().any(|gap| match other.relation {
        Relation::Equal => known.relation == Relation::Equal && gap == 0,
        Relation::AtMost => gap >= 0,
        Relation::Never => false,
    })
}
