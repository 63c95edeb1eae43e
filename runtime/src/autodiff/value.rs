//! Arithmetic on the nodes of a tape.

use std::ops::{Add, Div, Mul, Neg, Sub};

use eingraph_ir::{DType, Function, NodeId, Number, Op};

use super::tape::{Built, Tape};

/// Each derivative of a power subtracts from its exponent once more.
const CONSTANT_DEPTH: usize = 6;

impl Tape<'_> {
    pub(super) fn value(&self, id: NodeId) -> Value<'_> {
        Value { tape: self, id }
    }
}

/// A node with arithmetic, so that a rule reads as its formula.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub(super) tape: &'a Tape<'a>,
    pub(super) id: NodeId,
}

impl Value<'_> {
    /// A refusal leaves the value as it is, and fails the whole tape when it is finished.
    fn then(self, built: Built) -> Self {
        let id = built.unwrap_or_else(|error| {
            self.tape.fail(error);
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
        if !self.dtype().is_complex() {
            return self;
        }
        let node = self.tape.node(self.id);
        match node.op == Op::Map(Function::Conj) && self.tape.is_new(self.id) {
            true => self.tape.value(node.inputs[0]),
            false => self.map(Function::Conj),
        }
    }

    /// The same number, which a derivative takes for a constant.
    pub(super) fn held(self) -> Self {
        self.then(self.tape.apply(Op::StopGradient, &[self.id]))
    }

    /// The number everywhere in this value, if it is a few simple steps from constants.
    pub(super) fn constant(self) -> Option<f64> {
        self.constant_within(CONSTANT_DEPTH)
    }

    fn constant_within(self, depth: usize) -> Option<f64> {
        let (node, depth) = (self.tape.node(self.id), depth.checked_sub(1)?);
        let operand = |n: usize| self.tape.value(node.inputs[n]).constant_within(depth);
        match &node.op {
            Op::Constant { values, .. } if values.len() == 1 => match values.number(0)? {
                Number::Float(number) => Some(number),
                Number::Int(_) | Number::Bool(_) => None,
            },
            Op::Ensure(_) | Op::View { .. } => operand(0),
            Op::Map(Function::Neg) => Some(-operand(0)?),
            Op::Map(Function::Sub) => Some(operand(0)? - operand(1)?),
            _ => None,
        }
    }

    /// Whether it is plain from its formula that every element is finite.
    pub(super) fn is_surely_finite(self) -> bool {
        let is_finite = |id| self.tape.value(id).constant().is_some_and(f64::is_finite);
        let node = self.tape.node(self.id);
        match node.op {
            Op::Size { .. } | Op::Iota { .. } | Op::Uniform { .. } => true,
            Op::Cast(_) => !self.tape.ty(node.inputs[0]).is_continuous(),
            Op::Map(Function::Select) => node.inputs[1..].iter().copied().all(is_finite),
            _ => is_finite(self.id),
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
