//! Element types for expressions that have none of their own.
//!
//! Literals, consts, dimensions and indices are untyped, and so is whatever is computed from them
//! alone. Such an operand takes the type of the operands beside it, or else the type that the
//! surroundings want, or else `i64`, or `f64` if it needs a float.
//!
//! A `let` of untyped floats is computed as `f64` and stays untyped: each use converts it. One of
//! integers is `i64` for good, since it may have rounded a quotient that floats would not.

use eingraph_ir::{Bound, DType, Elem, Function, Number, Type};

use super::Checker;
use super::binding::Role;
use super::builtin::Builtin;
use super::consts::looks_like_const;
use super::literal::named_number;
use super::value::{Value, Want};
use crate::ast::{Call, Expr, ExprKind, Name, Operator};
use crate::errors::{Result, all};

/// The kind of number that an untyped expression needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Needs {
    Integer,
    Float,
    Complex,
}

impl Needs {
    fn of(takes: &[DType]) -> Self {
        if takes.contains(&DType::I64) {
            Self::Integer
        } else {
            Self::Float
        }
    }

    fn dtype(self) -> DType {
        match self {
            Self::Integer => DType::I64,
            Self::Float => DType::F64,
            Self::Complex => DType::C64,
        }
    }
}

impl<'a> Checker<'a, '_> {
    /// The values of expressions that should share an element type.
    pub(super) fn operands(&mut self, exprs: &[&'a Expr], want: &Want) -> Result<Vec<Value>> {
        self.operands_by(exprs, want, Self::value)
    }

    /// As [`operands`](Self::operands), with `evaluate` for each expression.
    pub(super) fn operands_by(
        &mut self,
        exprs: &[&'a Expr],
        want: &Want,
        evaluate: fn(&mut Self, &'a Expr, &Want) -> Result<Value>,
    ) -> Result<Vec<Value>> {
        let typed = all(exprs.iter().map(|expr| match self.needs(expr) {
            Some(_) => Ok(None),
            None => evaluate(self, expr, want).map(Some),
        }))?;
        let beside = typed.iter().flatten().next();
        let elem = beside.map(|value| self.ty(value).elem.clone());
        let want = Want {
            elem: elem
                .or(want.elem.clone())
                .or_else(|| self.default_elem(exprs)),
            shape: want.shape.clone(),
        };
        let pairs = exprs.iter().zip(typed);
        all(pairs.map(|(expr, typed)| typed.map_or_else(|| evaluate(self, expr, &want), Ok)))
    }

    /// Runs `evaluate` for an operation that only `takes` some types. If its operands are untyped
    /// and the wanted type is not among those, it works in one that is: `z * floor(i / 2)` is
    /// computed with real numbers and then made complex.
    pub(super) fn in_domain(
        &mut self,
        takes: &[DType],
        exprs: &[&'a Expr],
        want: &Want,
        evaluate: impl FnOnce(&mut Self, &Want) -> Result<Value>,
    ) -> Result<Value> {
        if want.elem.as_ref().is_some_and(|elem| elem.is_in(takes)) {
            return evaluate(self, want);
        }
        let Some(needs) = self.all_need(exprs.iter().copied()) else {
            return evaluate(self, want);
        };
        let complex = want.elem.clone().filter(|elem| elem.real().is_in(takes));
        let own = match takes {
            [DType::Bool] => DType::Bool,
            _ => needs.max(Needs::of(takes)).dtype(),
        };
        let want = Want {
            elem: Some(complex.as_ref().map_or(own.into(), Elem::real)),
            shape: want.shape.clone(),
        };
        let value = evaluate(self, &want)?;
        match complex {
            Some(elem) => self.converted(value, elem),
            None => Ok(value),
        }
    }

    pub(super) fn is_untyped(&self, expr: &Expr) -> bool {
        self.needs(expr).is_some()
    }

    pub(super) fn is_default_float(&self, value: &Value) -> bool {
        self.ty(value).elem == Needs::Float.dtype().into()
    }

    /// Whether `name` is that of a `let` of untyped floats.
    pub(super) fn is_adaptable(&self, name: &Name) -> bool {
        self.locals
            .tensor(&name.text)
            .is_some_and(|row| self.adaptable.contains(&row))
    }

    /// Untyped floats under the wanted element type, if that can hold them.
    pub(super) fn adapted(&mut self, value: Value, want: &Want) -> Result<Value> {
        match &want.elem {
            Some(elem) if elem.is_in(Bound::Field.members()) => self.converted(value, elem.clone()),
            _ => Ok(value),
        }
    }

    /// The arguments of a call whose parameters the block can't see. An untyped one takes the
    /// first element type that can hold it, among the other arguments and then the `results`.
    pub(super) fn guessed(&mut self, exprs: &'a [Expr], results: &[Type]) -> Result<Vec<Value>> {
        let typed = all(exprs.iter().map(|expr| match self.is_untyped(expr) {
            true => Ok(None),
            false => self.whole(expr, &Want::default()).map(Some),
        }))?;
        let given = typed.iter().flatten().map(|value| self.ty(value));
        let elems: Vec<_> = given.chain(results).map(|ty| ty.elem.clone()).collect();
        all(exprs.iter().zip(typed).map(|(expr, typed)| {
            let holders = match self.needs(expr) {
                Some(Needs::Integer) => Bound::Number,
                _ => Bound::Field,
            };
            // A const may be of any type, `bool` too.
            let fitting = elems.iter().find(|elem| elem.is_in(holders.members()));
            let elem = fitting.or(elems.first().filter(|_| self.is_const(expr)));
            let want = Want::elem(elem.cloned().or_else(|| self.default_elem(&[expr])));
            typed.map_or_else(|| self.whole(expr, &want), Ok)
        }))
    }

    /// Whether `expr` is no more than a Rust const.
    pub(super) fn is_const(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Path(_) | ExprKind::Const(_) => true,
            ExprKind::Name(name) => {
                looks_like_const(name)
                    && self.scope.role(expr).is_none()
                    && self.dimension(&name.text).is_none()
                    && !self.locals.has(&name.text)
            }
            _ => false,
        }
    }

    fn default_elem(&self, exprs: &[&Expr]) -> Option<Elem> {
        Some(self.all_need(exprs.iter().copied())?.dtype().into())
    }

    fn all_need<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<Needs> {
        let widen = |needs: Needs, expr| Some(needs.max(self.needs(expr)?));
        exprs.into_iter().try_fold(Needs::Integer, widen)
    }

    /// `None` if the expression has a type of its own.
    fn needs(&self, expr: &Expr) -> Option<Needs> {
        match (&expr.kind, self.scope.role(expr)) {
            (_, Some(Role::Index(_))) => Some(Needs::Integer),
            (ExprKind::Reduce(_, _, body), Some(Role::Reducer(reducer, _))) => {
                let takes = reducer.keeps_type().then(|| reducer.takes())?;
                Some(self.needs(body)?.max(Needs::of(takes)))
            }
            (_, Some(&Role::Access(access))) => {
                self.scope.accesses[access].adapts.then_some(Needs::Float)
            }
            (_, Some(_)) => None,
            (ExprKind::Subscripted(tensor, _), _) => {
                self.needs(tensor).filter(|needs| *needs == Needs::Float)
            }
            (ExprKind::Name(name), _) if self.is_adaptable(name) => Some(Needs::Float),
            (
                ExprKind::Number(Number::Int(_), None) | ExprKind::Path(_) | ExprKind::Const(_),
                _,
            ) => Some(Needs::Integer),
            (ExprKind::Number(Number::Float(_), None), _) => Some(Needs::Float),
            (ExprKind::Name(name), _) if self.is_counter(name) => Some(Needs::Integer),
            (ExprKind::Name(name), _) if !self.locals.has(&name.text) => {
                let counts = self.dimension(&name.text).is_some() || looks_like_const(name);
                let float = named_number(name).map(|_| Needs::Float);
                counts.then_some(Needs::Integer).or(float)
            }
            (ExprKind::List(items), _) => self.all_need(items),
            (ExprKind::Unary(Function::Neg, inner), _) => self.needs(inner),
            (ExprKind::Chain(_, links), _)
                if links[0].operator.precedence() > Operator::COMPARISON =>
            {
                self.all_need(expr.children())
            }
            (ExprKind::If(arms, otherwise), _) => {
                self.all_need(arms.iter().map(|(_, value)| value).chain([&**otherwise]))
            }
            (ExprKind::Call(call), _) => self.call_needs(call),
            _ => None,
        }
    }

    fn call_needs(&self, call: &Call) -> Option<Needs> {
        let arguments = call.arguments.iter();
        match self.builtin(call)? {
            Builtin::Map(Function::Complex) => self.all_need(arguments).map(|_| Needs::Complex),
            Builtin::Map(function) => {
                Some(self.all_need(arguments)?.max(Needs::of(function.takes())))
            }
            Builtin::Composite(composite) if composite.is_test() => None,
            Builtin::Composite(composite) => {
                Some(self.all_need(arguments)?.max(Needs::of(composite.takes())))
            }
            Builtin::StopGradient => self.all_need(arguments),
            Builtin::Einsum => self.all_need(arguments.skip(1)),
            Builtin::Tensordot => self.all_need(arguments.take(2)),
            Builtin::Reshape | Builtin::Transpose | Builtin::Concat => {
                self.all_need(arguments.take(1))
            }
            Builtin::Pad => self.all_need(
                arguments
                    .step_by(2)
                    .chain(call.keyword.iter().map(|(_, value)| &**value)),
            ),
            Builtin::Assign | Builtin::Grad => None,
            Builtin::Arange => Some(Needs::Integer),
            Builtin::Eye | Builtin::Fill(_) | Builtin::Random(_) => Some(Needs::Float),
        }
    }
}
