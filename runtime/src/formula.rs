//! Elementwise formulas in Rust's own notation, for derivatives and for the ops of other formats.
//!
//! Each operation is written to a [`Sink`] as the formula is evaluated. Operators cannot fail, so
//! the sink keeps the first refusal for its owner, and the terms after it mean nothing.

#![cfg_attr(
    not(feature = "graphdef"),
    allow(dead_code, reason = "derivatives use only some of the functions")
)]

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Rem, Sub};

use eingraph_ir::{Builder, Composite, DType, Function, NodeId, Number, Op, RuleError};

/// One step of a formula.
#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Scalar(Number, DType),
    Map(Function),
    Compose(Composite),
    Cast(DType),
    StopGradient,
}

impl Operation {
    pub(crate) fn build(
        self,
        builder: &mut Builder<'_>,
        operands: &[NodeId],
    ) -> Result<NodeId, RuleError> {
        match self {
            Self::Scalar(number, dtype) => builder.scalar(number, dtype.into()),
            Self::Map(function) => builder.map(function, operands),
            Self::Compose(composite) => builder.composite(composite, operands),
            Self::Cast(dtype) => builder.cast(operands[0], dtype.into()),
            Self::StopGradient => builder.apply(Op::StopGradient, operands),
        }
    }
}

/// Where a formula's operations go.
pub(crate) trait Sink {
    fn dtype(&self, x: NodeId) -> DType;

    /// The result, unless the operation is refused.
    fn write(&self, operation: Operation, operands: &[NodeId]) -> Option<NodeId>;
}

/// A value with arithmetic.
pub(crate) struct Term<'s, S: ?Sized = dyn Sink + 's> {
    pub(crate) sink: &'s S,
    pub(crate) id: NodeId,
}

impl<S: ?Sized> Clone for Term<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: ?Sized> Copy for Term<'_, S> {}

/// A term, or a number that takes the element type of the term beside it.
pub(crate) trait Argument<'s, S: ?Sized>: Copy {
    fn beside(self, other: Term<'s, S>) -> Term<'s, S>;

    fn as_term(self) -> Option<Term<'s, S>>;
}

impl<'s, S: Sink + ?Sized> Argument<'s, S> for Term<'s, S> {
    fn beside(self, _: Self) -> Self {
        self
    }

    fn as_term(self) -> Option<Self> {
        Some(self)
    }
}

impl<'s, S: Sink + ?Sized> Argument<'s, S> for f64 {
    fn beside(self, other: Term<'s, S>) -> Term<'s, S> {
        other.number(self)
    }

    fn as_term(self) -> Option<Term<'s, S>> {
        None
    }
}

impl<'s, S: Sink + ?Sized> Term<'s, S> {
    pub(crate) fn new(sink: &'s S, id: NodeId) -> Self {
        Self { sink, id }
    }

    fn write(self, operation: Operation, operands: &[NodeId]) -> Self {
        let id = self.sink.write(operation, operands).unwrap_or(self.id);
        Self { id, ..self }
    }

    pub(crate) fn dtype(self) -> DType {
        self.sink.dtype(self.id)
    }

    /// A scalar of this element type.
    pub(crate) fn number(self, value: f64) -> Self {
        let dtype = self.dtype();
        let number = match dtype.is_integer() && value.fract() == 0.0 {
            true => Number::Int(value as i64),
            false => Number::Float(value),
        };
        self.write(Operation::Scalar(number, dtype), &[])
    }

    pub(crate) fn map(self, function: Function) -> Self {
        self.write(Operation::Map(function), &[self.id])
    }

    #[inline(never)]
    pub(crate) fn with(self, function: Function, other: impl Argument<'s, S>) -> Self {
        self.write(Operation::Map(function), &[self.id, other.beside(self).id])
    }

    /// A composite function of one operand.
    pub(crate) fn compose(self, composite: Composite) -> Self {
        self.write(Operation::Compose(composite), &[self.id])
    }

    pub(crate) fn cast(self, to: DType) -> Self {
        self.write(Operation::Cast(to), &[self.id])
    }

    pub(crate) fn stop_gradient(self) -> Self {
        self.write(Operation::StopGradient, &[self.id])
    }

    pub(crate) fn conj(self) -> Self {
        match self.dtype().is_complex() {
            true => self.map(Function::Conj),
            false => self,
        }
    }

    /// `then` where this is true, and `otherwise` elsewhere. At least one of them is a term.
    pub(crate) fn select(
        self,
        then: impl Argument<'s, S>,
        otherwise: impl Argument<'s, S>,
    ) -> Self {
        let like = then.as_term().or(otherwise.as_term()).unwrap_or(self);
        let operands = [self.id, then.beside(like).id, otherwise.beside(like).id];
        self.write(Operation::Map(Function::Select), &operands)
    }

    /// This where `test` holds, and an exact zero elsewhere.
    pub(crate) fn only(self, test: Self) -> Self {
        test.select(self, 0.0)
    }

    /// Whether every part is finite.
    pub(crate) fn finite(self) -> Self {
        self.with(Function::Sub, self).eq(0.0)
    }

    /// This, but `number` where `test` holds.
    pub(crate) fn unless(self, test: Self, number: f64) -> Self {
        test.select(number, self)
    }
}

macro_rules! methods {
    ($($method:ident $function:ident),*; $($binary:ident $of_two:ident),*) => {
        impl<'s, S: Sink + ?Sized> Term<'s, S> {
            $(pub(crate) fn $method(self) -> Self {
                self.map(Function::$function)
            })*
            $(pub(crate) fn $binary(self, other: impl Argument<'s, S>) -> Self {
                self.with(Function::$of_two, other)
            })*
        }
    };
}

methods!(
    abs Abs, sqrt Sqrt, exp Exp, expm1 Expm1, log Log, log1p Log1p, sigmoid Sigmoid, relu Relu,
    sign Sign, floor Floor, round Round, re Re, im Im;
    max Maximum, min Minimum, floor_divide FloorDivide, pow Pow, atan2 Atan2, copysign CopySign,
    complex Complex, shl LeftShift, shr RightShift, eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge
);

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident),*) => {$(
        impl<'s, S: Sink + ?Sized, A: Argument<'s, S>> $trait<A> for Term<'s, S> {
            type Output = Self;

            fn $method(self, other: A) -> Self {
                self.with(Function::$function, other)
            }
        }

        impl<'s, S: Sink + ?Sized> $trait<Term<'s, S>> for f64 {
            type Output = Term<'s, S>;

            fn $method(self, other: Term<'s, S>) -> Term<'s, S> {
                other.number(self).with(Function::$function, other)
            }
        }
    )*};
}

operators!(
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, BitAnd bitand And,
    BitOr bitor Or
);

impl<S: Sink + ?Sized> Neg for Term<'_, S> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(Function::Neg)
    }
}

impl<S: Sink + ?Sized> Not for Term<'_, S> {
    type Output = Self;

    fn not(self) -> Self {
        self.map(Function::Not)
    }
}
