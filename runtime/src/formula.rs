//! Elementwise formulas in Rust's own notation, for derivatives and for the ops of other formats.
//!
//! Each operation is written to a [`Sink`] as the formula is evaluated. Operators cannot fail, so
//! the sink keeps the first refusal for its owner, and the terms after it mean nothing.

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
#[derive(Clone, Copy)]
pub(crate) struct Term<'s> {
    sink: &'s dyn Sink,
    pub(crate) id: NodeId,
}

/// A term, or a number that takes the element type of the term beside it.
pub(crate) trait Argument<'s>: Copy {
    fn beside(self, other: Term<'s>) -> Term<'s>;

    fn as_term(self) -> Option<Term<'s>>;
}

impl<'s> Argument<'s> for Term<'s> {
    fn beside(self, _: Self) -> Self {
        self
    }

    fn as_term(self) -> Option<Self> {
        Some(self)
    }
}

impl<'s> Argument<'s> for f64 {
    fn beside(self, other: Term<'s>) -> Term<'s> {
        other.number(self)
    }

    fn as_term(self) -> Option<Term<'s>> {
        None
    }
}

impl<'s> Term<'s> {
    pub(crate) fn new(sink: &'s dyn Sink, id: NodeId) -> Self {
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

    pub(crate) fn with(self, function: Function, other: impl Argument<'s>) -> Self {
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
    pub(crate) fn select(self, then: impl Argument<'s>, otherwise: impl Argument<'s>) -> Self {
        let like = then.as_term().or(otherwise.as_term()).unwrap_or(self);
        let operands = [self.id, then.beside(like).id, otherwise.beside(like).id];
        self.write(Operation::Map(Function::Select), &operands)
    }

    /// This, but `number` where `test` holds.
    pub(crate) fn unless(self, test: Self, number: f64) -> Self {
        test.select(number, self)
    }
}

macro_rules! methods {
    ($($method:ident $function:ident),*; $($binary:ident $of_two:ident),*) => {
        #[allow(dead_code, reason = "which of these are used depends on the features")]
        impl<'s> Term<'s> {
            $(pub(crate) fn $method(self) -> Self {
                self.map(Function::$function)
            })*
            $(pub(crate) fn $binary(self, other: impl Argument<'s>) -> Self {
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
        impl<'s, A: Argument<'s>> $trait<A> for Term<'s> {
            type Output = Self;

            fn $method(self, other: A) -> Self {
                self.with(Function::$function, other)
            }
        }

        impl<'s> $trait<Term<'s>> for f64 {
            type Output = Term<'s>;

            fn $method(self, other: Term<'s>) -> Term<'s> {
                other.number(self).with(Function::$function, other)
            }
        }
    )*};
}

operators!(
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, BitAnd bitand And,
    BitOr bitor Or
);

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(Function::Neg)
    }
}

impl Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.map(Function::Not)
    }
}
