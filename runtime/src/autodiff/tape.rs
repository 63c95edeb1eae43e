//! Where rules write their nodes: after those of a graph, or in a loop's body by themselves.
//!
//! Each node is checked by its shape rule, and is named and placed after the forward node that it
//! is for.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::Arc;

use eingraph_ir::{
    Builder, DType, Extent, Function, Node, NodeId, Nodes, Number, Op, Operand, Reducer, RuleError,
    Type,
};

use super::{Built, Named};
use crate::graph::{Entry, Store};
use crate::place::Place;

pub(super) struct Tape<'a> {
    /// `None` in a loop's body.
    store: Option<&'a Store>,
    old: &'a [Arc<Entry>],
    new: RefCell<Vec<Named>>,
    prefix: RefCell<String>,
    /// For each run of new nodes, where it starts and the place of its forward node.
    places: RefCell<Vec<(usize, Place)>>,
    /// The adjoint of the loss, which no product needs to include.
    pub(super) one: Cell<Option<NodeId>>,
    /// The first refusal in [`Value`]'s arithmetic, which has no other way to report it.
    failure: RefCell<Option<RuleError>>,
}

impl<'a> Tape<'a> {
    pub(super) fn new(store: Option<&'a Store>) -> Self {
        Self {
            store,
            old: store.map_or(&[], Store::entries),
            new: RefCell::default(),
            prefix: RefCell::default(),
            places: RefCell::default(),
            one: Cell::new(None),
            failure: RefCell::new(None),
        }
    }

    pub(super) fn finish(self) -> Built<Vec<Named>> {
        (self.failure.into_inner()).map_or(Ok(self.new.into_inner()), Err)
    }

    /// For each new node, the place of the forward node that it is for.
    pub(super) fn forward_places(&self) -> Vec<Place> {
        let (mut all, mut last) = (Vec::new(), Place::anywhere());
        for &(start, place) in self.places.borrow().iter() {
            all.resize(start, std::mem::replace(&mut last, place));
        }
        all.resize(self.new.borrow().len(), last);
        all
    }

    /// Has the next nodes be for `forward`, and calls them `grad/forward/…`.
    pub(super) fn write_for(&self, forward: NodeId) {
        self.name_within(&self.name(forward));
        self.place_beside(forward);
    }

    /// Has the next nodes take the place of `forward`.
    pub(super) fn place_beside(&self, forward: NodeId) {
        if let Some(entry) = self.old.get(forward.0) {
            (self.places.borrow_mut()).push((self.new.borrow().len(), entry.place));
        }
    }

    pub(super) fn name_within(&self, forward: &str) {
        self.prefix.replace(format!("grad/{forward}/"));
    }

    pub(super) fn rename_last(&self, name: Arc<str>) {
        self.new.borrow_mut().last_mut().expect("just added").0 = name;
    }

    /// Has a new node be no more than the earlier `x`, which has its type.
    pub(super) fn alias(&self, id: NodeId, x: NodeId) {
        let node = &mut self.new.borrow_mut()[id.0 - self.old.len()].1;
        (node.op, node.inputs) = (Op::Ensure(node.ty.shape.clone()), vec![x]);
    }

    /// Adds a node that has been checked elsewhere.
    pub(super) fn push(&self, name: Arc<str>, node: Node) -> NodeId {
        let mut new = self.new.borrow_mut();
        new.push((name, node));
        NodeId(self.old.len() + new.len() - 1)
    }

    pub(super) fn build<R>(&self, build: impl FnOnce(&mut Builder<'_>) -> R) -> R {
        build(&mut Builder::new(&mut Writer {
            old: self.old,
            new: &mut self.new.borrow_mut(),
            prefix: &self.prefix.borrow(),
        }))
    }

    pub(super) fn apply(&self, op: Op, inputs: &[NodeId]) -> Built {
        self.build(|builder| builder.apply(op, inputs))
    }

    pub(super) fn node(&self, id: NodeId) -> Cow<'a, Node> {
        match self.old.get(id.0) {
            Some(entry) => Cow::Borrowed(&entry.node),
            None => Cow::Owned(self.new.borrow()[id.0 - self.old.len()].1.clone()),
        }
    }

    /// The assign or the variable whose value a read has.
    pub(super) fn read_by(&self, read: NodeId) -> NodeId {
        self.store.expect("a body has no reads").read_by(read)
    }

    pub(super) fn name(&self, id: NodeId) -> Arc<str> {
        self.build(|builder| builder.operand(id).name.into())
    }

    pub(super) fn ty(&self, id: NodeId) -> Type {
        self.build(|builder| builder.ty(id).clone())
    }

    pub(super) fn shape(&self, id: NodeId) -> Vec<Extent> {
        self.ty(id).shape
    }

    pub(super) fn dtype(&self, id: NodeId) -> DType {
        let known = self.build(|builder| builder.ty(id).elem.known());
        known.expect("a graph has no element parameters")
    }

    pub(super) fn value(&self, id: NodeId) -> Value<'_> {
        Value { tape: self, id }
    }

    pub(super) fn broadcast(&self, x: NodeId, shape: &[Extent]) -> Built {
        self.build(|builder| builder.broadcast_to(x, shape))
    }

    /// An adjoint with every element of `ty`. Without one, that is zeros.
    pub(super) fn whole(&self, adjoint: Option<NodeId>, ty: &Type) -> Built {
        match adjoint {
            Some(adjoint) => self.broadcast(adjoint, &ty.shape),
            None => self.build(|builder| builder.fill(false, ty)),
        }
    }

    /// The shape of `x` with as many leading 1s as make it `rank` long.
    pub(super) fn padded_shape(&self, x: NodeId, rank: usize) -> Vec<Extent> {
        let shape = self.shape(x);
        [vec![Extent::ONE; rank - shape.len()], shape].concat()
    }

    /// Reduces increasing `axes` to extent 1.
    pub(super) fn reduce_keeping(&self, reducer: Reducer, x: NodeId, axes: &[usize]) -> Built {
        self.build(|builder| builder.reduce_keeping(reducer, x, axes))
    }

    /// Sums `x`, which broadcasts to `shape`, along increasing `axes` of that, and keeps them.
    pub(super) fn sum_along(&self, x: NodeId, shape: &[Extent], axes: &[usize]) -> Built {
        if axes.is_empty() {
            return Ok(x);
        }
        // To multiply by an extent instead would turn an empty sum of infinities into NaN.
        let mut own = self.padded_shape(x, shape.len());
        axes.iter()
            .for_each(|&axis| own[axis] = shape[axis].clone());
        self.reduce_keeping(Reducer::Sum, self.broadcast(x, &own)?, axes)
    }

    /// The adjoint of an operand that was broadcast to `shape`, given that of the broadcast.
    pub(super) fn unbroadcast(&self, x: NodeId, shape: &[Extent], operand: NodeId) -> Built {
        let own = self.padded_shape(operand, shape.len());
        let stretched =
            (0..shape.len()).filter(|&axis| own[axis].is_one() && !shape[axis].is_one());
        let sum = self.sum_along(x, shape, &stretched.collect::<Vec<_>>())?;
        self.build(|builder| {
            let added = (builder.ty(sum).rank()).saturating_sub(builder.ty(operand).rank());
            builder.remove_axes(sum, &(0..added).collect::<Vec<_>>())
        })
    }
}

struct Writer<'a> {
    old: &'a [Arc<Entry>],
    new: &'a mut Vec<Named>,
    prefix: &'a str,
}

impl Nodes for Writer<'_> {
    fn operand(&self, id: NodeId) -> Operand<'_> {
        let Some(position) = id.0.checked_sub(self.old.len()) else {
            return self.old[id.0].operand();
        };
        let (name, node) = &self.new[position];
        Operand { name, ty: &node.ty }
    }

    fn push(&mut self, node: Node) -> NodeId {
        let name = format!("{}{}", self.prefix, node.op.name());
        self.new.push((name.into(), node));
        NodeId(self.old.len() + self.new.len() - 1)
    }
}

/// A node with arithmetic, so that a rule reads as its formula.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    tape: &'a Tape<'a>,
    pub(super) id: NodeId,
}

impl Value<'_> {
    /// A refusal leaves the value as it is, and fails the whole tape when it is finished.
    fn then(self, built: Built) -> Self {
        let id = built.unwrap_or_else(|error| {
            self.tape.failure.borrow_mut().get_or_insert(error);
            self.id
        });
        Self { id, ..self }
    }

    pub(super) fn dtype(self) -> DType {
        self.tape.dtype(self.id)
    }

    /// A scalar of this element type.
    pub(super) fn number(self, number: f64) -> Self {
        let (number, elem) = (Number::Float(number), self.dtype().into());
        self.then(self.tape.build(|builder| builder.scalar(number, elem)))
    }

    pub(super) fn map(self, function: Function) -> Self {
        self.then(self.tape.apply(Op::Map(function), &[self.id]))
    }

    pub(super) fn with(self, function: Function, other: Self) -> Self {
        self.then(self.tape.apply(Op::Map(function), &[self.id, other.id]))
    }

    pub(super) fn equals(self, number: f64) -> Self {
        self.with(Function::Eq, self.number(number))
    }

    /// Whether every part is finite.
    pub(super) fn finite(self) -> Self {
        self.with(Function::Sub, self).equals(0.0)
    }

    pub(super) fn select(self, then: Self, otherwise: Self) -> Self {
        let operands = [self.id, then.id, otherwise.id];
        self.then(self.tape.apply(Op::Map(Function::Select), &operands))
    }

    /// This value, but `number` where `test` holds.
    pub(super) fn unless(self, test: Self, number: f64) -> Self {
        test.select(self.number(number), self)
    }

    /// This value where `test` holds, and an exact zero elsewhere.
    pub(super) fn only(self, test: Self) -> Self {
        test.select(self, self.number(0.0))
    }

    pub(super) fn cast(self, to: DType) -> Self {
        self.then(self.tape.build(|builder| builder.cast(self.id, to.into())))
    }

    pub(super) fn conj(self) -> Self {
        match self.dtype().is_complex() {
            true => self.map(Function::Conj),
            false => self,
        }
    }
}

impl Mul for Value<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        match self.tape.one.get() {
            Some(one) if one == self.id => other,
            _ => self.with(Function::Mul, other),
        }
    }
}

impl Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(Function::Neg)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl $trait for Value<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with(Function::$trait, other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Div div);
