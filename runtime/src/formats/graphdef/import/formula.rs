//! Elementwise formulas in Rust's own notation, for the ops that are not one of our functions.
//!
//! A formula is recorded as steps and then added to the graph, so writing one cannot fail.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Sub};

use eingraph_ir::{Composite, Function, NodeId, Number, Op};

use super::call::{Built, Call};

enum Step {
    Node(NodeId),
    /// Of the element type of the formula's last operand.
    Number(f64),
    Apply(Function, Vec<usize>),
    Compose(Composite, usize),
    StopGradient(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Term<'t> {
    steps: &'t RefCell<Vec<Step>>,
    position: usize,
}

/// A term or a number.
pub(super) trait Argument<'t> {
    fn beside(self, other: Term<'t>) -> Term<'t>;
}

impl<'t> Argument<'t> for Term<'t> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'t> Argument<'t> for f64 {
    fn beside(self, other: Term<'t>) -> Term<'t> {
        Term::push(other.steps, Step::Number(self))
    }
}

impl<'t> Term<'t> {
    fn push(steps: &'t RefCell<Vec<Step>>, step: Step) -> Self {
        let position = steps.borrow().len();
        steps.borrow_mut().push(step);
        Self { steps, position }
    }

    fn apply(self, function: Function, rest: &[Self]) -> Self {
        let operands = [self].into_iter().chain(rest.iter().copied());
        let operands = operands.map(|term| term.position).collect();
        Self::push(self.steps, Step::Apply(function, operands))
    }

    /// A composite function of one operand.
    pub(super) fn compose(self, composite: Composite) -> Self {
        Self::push(self.steps, Step::Compose(composite, self.position))
    }

    pub(super) fn stop_gradient(self) -> Self {
        Self::push(self.steps, Step::StopGradient(self.position))
    }

    /// This, but `number` where `test` holds. No gradient passes there, not even NaN.
    pub(super) fn unless(self, test: Self, number: f64) -> Self {
        test.pick(number, self)
    }

    /// `then` where this is true, and `otherwise` elsewhere.
    pub(super) fn pick(self, then: impl Argument<'t>, otherwise: impl Argument<'t>) -> Self {
        self.apply(
            Function::Select,
            &[then.beside(self), otherwise.beside(self)],
        )
    }
}

macro_rules! methods {
    ($($method:ident $function:ident $($other:ident)?),*) => {
        impl<'t> Term<'t> {$(
            pub(super) fn $method(self $(, $other: impl Argument<'t>)?) -> Self {
                self.apply(Function::$function, &[$($other.beside(self))?])
            }
        )*}
    };
}

methods!(
    abs Abs, sqrt Sqrt, exp Exp, expm1 Expm1, log Log, log1p Log1p, sigmoid Sigmoid, relu Relu,
    sign Sign, floor Floor, conj Conj, re Re, im Im, not Not, max Maximum other, min Minimum other,
    floor_divide FloorDivide other, pow Pow other, atan2 Atan2 other, shl LeftShift other,
    shr RightShift other, eq Eq other, ne Ne other, lt Lt other, le Le other, gt Gt other,
    ge Ge other
);

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident),*) => {$(
        impl<'t, A: Argument<'t>> $trait<A> for Term<'t> {
            type Output = Self;

            fn $method(self, other: A) -> Self {
                self.apply(Function::$function, &[other.beside(self)])
            }
        }

        impl<'t> $trait<Term<'t>> for f64 {
            type Output = Term<'t>;

            fn $method(self, other: Term<'t>) -> Term<'t> {
                self.beside(other).apply(Function::$function, &[other])
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Function::Neg, &[])
    }
}

impl Call<'_, '_, '_> {
    /// A formula of the first `N` inputs.
    pub(super) fn formula<const N: usize>(
        &mut self,
        formula: impl for<'t> FnOnce([Term<'t>; N]) -> Term<'t>,
    ) -> Built {
        let operands = self.first()?;
        self.formula_of(operands, formula)
    }

    pub(super) fn formula_of<const N: usize>(
        &mut self,
        operands: [NodeId; N],
        formula: impl for<'t> FnOnce([Term<'t>; N]) -> Term<'t>,
    ) -> Built {
        let (steps, dtype) = (RefCell::default(), self.dtype(operands[N - 1]));
        let result = formula(operands.map(|x| Term::push(&steps, Step::Node(x)))).position;
        let mut nodes: Vec<NodeId> = Vec::new();
        for step in steps.into_inner() {
            nodes.push(match step {
                Step::Node(x) => x,
                Step::Number(value) => {
                    let number = match value.fract() == 0.0 {
                        true => Number::Int(value as i64),
                        false => Number::Float(value),
                    };
                    self.build(|builder| builder.scalar(number, dtype.into()))?
                }
                Step::Apply(function, operands) => {
                    let operands: Vec<NodeId> = operands.iter().map(|&n| nodes[n]).collect();
                    self.map(function, &operands)?
                }
                Step::Compose(composite, x) => {
                    self.build(|builder| builder.composite(composite, &[nodes[x]]))?
                }
                Step::StopGradient(x) => self.apply(Op::StopGradient, &[nodes[x]])?,
            });
        }
        Ok(nodes[result])
    }
}
