//! Element types for expressions that have none of their own.
//!
//! Literals, consts, dimensions and indices are untyped, and so is whatever is computed from them
//! alone, in a `let` as inline. Such an operand is checked in the type of the operands beside it, or
//! else the type that the surroundings want, or else `i64`, or `f64` if it has fractions. Its rows
//! are [marked](eingraph_ir::table::Untyped), and the runtime converts only their result.

use eingraph_ir::{Bound, Composite, DType, Elem, Function, Number, Type};

use super::Checker;
use super::index::Reducer;
use super::numbers::Needs;
use super::scope::Role;
use super::value::{Value, Want};
use super::vocabulary::{Builtin, looks_like_const, named_number};
use crate::ast::{Axis, Call, Expr, ExprKind, Name, Operator};
use crate::errors::{Result, all};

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
        evaluate: impl Fn(&mut Self, &'a Expr, &Want) -> Result<Value>,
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
        let needs = match takes.contains(&DType::F64) {
            true => needs.max(Needs::of(takes)),
            false => Needs::Integer,
        };
        let own = match takes {
            [DType::Bool] => DType::Bool,
            _ => needs.dtype(),
        };
        let value = evaluate(self, &want.with(Some(own.into())))?;
        if needs == Needs::Quotient && want.elem.is_none() {
            self.refuse_rounding(&value, None)?;
        }
        self.adapted(value, needs, want)
    }

    /// The value of an expression that may be whole, where nothing gives it a type. It may be about
    /// to be converted `to` one.
    pub(super) fn by_default(
        &mut self,
        expr: &'a Expr,
        want: &Want,
        to: Option<&Elem>,
    ) -> Result<Value> {
        let needs = self.needs(expr);
        let value = self.value(expr, &want.with(Needs::want(needs).elem))?;
        if needs == Some(Needs::Quotient) {
            self.refuse_rounding(&value, to)?;
        }
        Ok(value)
    }

    pub(super) fn is_untyped(&self, expr: &Expr) -> bool {
        self.needs(expr).is_some()
    }

    /// What the `let` called `name` needs, if it has no type.
    fn let_needs(&self, name: &Name) -> Option<Needs> {
        self.numbers
            .adaptable
            .get(&self.locals.tensor(&name.text)?)
            .copied()
    }

    /// Untyped numbers under the wanted element type, if that can hold them.
    pub(super) fn adapted(&mut self, value: Value, needs: Needs, want: &Want) -> Result<Value> {
        let own = &self.ty(&value).elem;
        let holders = match own.known() {
            Some(DType::Bool) => &[],
            Some(own) if own.is_complex() => &[DType::C32, DType::C64][..],
            _ if needs.may_be_whole() => Bound::Number.members(),
            _ => Bound::Field.members(),
        };
        match want
            .elem
            .clone()
            .filter(|elem| elem != own && elem.is_in(holders))
        {
            Some(elem) if self.store.rows[value.node.0].is_open() => {
                let node = self.store.retyped(value.node, elem);
                Ok(Value { node, ..value })
            }
            Some(elem) => self.converted(value, elem),
            None => Ok(value),
        }
    }

    /// The arguments of a call whose parameters the block can't see. An untyped one takes the
    /// first element type that can hold it, among the other arguments and then the `results`, but
    /// a `let` of whole numbers is `i64`.
    pub(super) fn guessed(&mut self, exprs: &'a [Expr], results: &[Type]) -> Result<Vec<Value>> {
        let typed = all(exprs.iter().map(|expr| match self.needs(expr) {
            Some(Needs::Integer | Needs::Quotient) if self.reads_a_let(expr) => self
                .whole(expr, &Needs::want(Some(Needs::Integer)))
                .map(Some),
            Some(_) => Ok(None),
            None => self.whole(expr, &Want::default()).map(Some),
        }))?;
        let given = typed.iter().flatten().map(|value| self.ty(value));
        let elems: Vec<_> = given.chain(results).map(|ty| ty.elem.clone()).collect();
        all(exprs.iter().zip(typed).map(|(expr, typed)| {
            let holders = match self.needs(expr) {
                Some(needs) if needs.may_be_whole() => Bound::Number,
                _ => Bound::Field,
            };
            // A const may be of any type, `bool` too.
            let fitting = elems.iter().find(|elem| elem.is_in(holders.members()));
            let elem = fitting.or(elems.first().filter(|_| self.is_const(expr)));
            let default = || {
                self.default_elem(&[expr])
                    .filter(|_| holders == Bound::Field)
            };
            let want = Want::elem(elem.cloned().or_else(default));
            typed.map_or_else(|| self.whole(expr, &want), Ok)
        }))
    }

    fn reads_a_let(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Name(name) => self.let_needs(name).is_some(),
            _ => expr.children().iter().any(|child| self.reads_a_let(child)),
        }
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
        Survey {
            checker: self,
            indices: &[],
        }
        .all_need(exprs)
    }

    /// `None` if the expression has a type of its own.
    pub(super) fn needs(&self, expr: &Expr) -> Option<Needs> {
        Survey {
            checker: self,
            indices: &[],
        }
        .needs(expr)
    }
}

/// A look at an expression, which may not have been scanned yet.
#[derive(Clone, Copy)]
struct Survey<'s, 'a, 'b> {
    checker: &'s Checker<'a, 'b>,
    /// The indices of the reducers around it that have not been scanned.
    indices: &'s [&'s str],
}

impl Survey<'_, '_, '_> {
    fn all_need<'e>(self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<Needs> {
        let widen = |needs: Needs, expr| Some(needs.max(self.needs(expr)?));
        exprs.into_iter().try_fold(Needs::Integer, widen)
    }

    fn needs(self, expr: &Expr) -> Option<Needs> {
        let checker = self.checker;
        match (&expr.kind, checker.scope.role(expr)) {
            (_, Some(Role::Index(_))) => Some(Needs::Integer),
            (ExprKind::Reduce(name, axes, body), None | Some(Role::Reducer(..))) => {
                let reducer = Reducer::named(&name.text).filter(|own| own.keeps_type())?;
                let binders = axes
                    .iter()
                    .flat_map(Axis::binders)
                    .map(|binder| &*binder.name.text);
                let indices = &self
                    .indices
                    .iter()
                    .copied()
                    .chain(binders)
                    .collect::<Vec<_>>();
                let body = Survey { checker, indices }.needs(body)?;
                Some(body.max(Needs::of(reducer.takes())))
            }
            (_, Some(&Role::Access(access))) => checker.scope.accesses[access].needs,
            (_, Some(_)) => None,
            (ExprKind::Subscripted(tensor, _), _) => Survey {
                checker,
                indices: &[],
            }
            .needs(tensor),
            (ExprKind::Name(name), _) if self.indices.contains(&&*name.text) => {
                Some(Needs::Integer)
            }
            (
                ExprKind::Number(Number::Int(_), None) | ExprKind::Path(_) | ExprKind::Const(_),
                _,
            ) => Some(Needs::Integer),
            (ExprKind::Number(Number::Float(_), None), _) => Some(Needs::Float),
            (ExprKind::Name(name), _) if checker.is_counter(name) => Some(Needs::Integer),
            (ExprKind::Name(name), _) if checker.locals.has(&name.text) => checker.let_needs(name),
            (ExprKind::Name(name), _) if checker.flag(&name.text).is_some() => None,
            (ExprKind::Name(name), _) => {
                let counts = checker.dimension(&name.text).is_some() || looks_like_const(name);
                let float = named_number(name).map(|_| Needs::Float);
                counts.then_some(Needs::Integer).or(float)
            }
            (ExprKind::List(items), _) => self.all_need(items),
            (ExprKind::Unary(Function::Neg, inner), _) => self.needs(inner),
            (ExprKind::Chain(_, links), _)
                if links[0].operator.precedence() > Operator::COMPARISON =>
            {
                let divides = links
                    .iter()
                    .any(|link| link.operator == Operator::Map(Function::Div));
                let own = if divides {
                    Needs::Quotient
                } else {
                    Needs::Integer
                };
                Some(self.all_need(expr.children())?.max(own))
            }
            (ExprKind::If(arms, otherwise), _) => {
                self.all_need(arms.iter().map(|(_, value)| value).chain([&**otherwise]))
            }
            (ExprKind::Call(call), _) => self.call_needs(call),
            _ => None,
        }
    }

    fn call_needs(self, call: &Call) -> Option<Needs> {
        let arguments = call.arguments.iter();
        match self.checker.builtin(call)? {
            Builtin::Map(Function::Complex) => self.all_need(arguments).map(|_| Needs::Complex),
            Builtin::Map(Function::Abs | Function::Re | Function::Im) => {
                Some(self.all_need(arguments)?.min(Needs::Float))
            }
            Builtin::Map(Function::Floor | Function::FloorDivide | Function::Round)
            | Builtin::Composite(Composite::Ceil | Composite::Trunc) => {
                self.all_need(arguments).map(Needs::rounded)
            }
            Builtin::Map(Function::Pow) => {
                let exponent = match self.all_need(arguments.clone().skip(1))? {
                    Needs::Quotient => Needs::Root,
                    other => other,
                };
                Some(self.all_need(arguments.take(1))?.max(exponent))
            }
            Builtin::Map(function) if !function.takes().contains(&DType::F64) => {
                self.all_need(arguments).map(Needs::rounded)
            }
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
                    .chain(call.keywords.iter().map(|(_, value)| value)),
            ),
            Builtin::Assign | Builtin::Derive(_) | Builtin::FoldIn | Builtin::Ensure => None,
            Builtin::Arange => Some(Needs::Integer),
            Builtin::Eye | Builtin::Fill(_) | Builtin::Random(_) => Some(Needs::Float),
        }
    }
}
