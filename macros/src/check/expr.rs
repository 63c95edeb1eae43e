//! Checks an expression, by its form.

use eingraph_ir::{Builder, DType, Elem, Function, NodeId, Number, Op};

use super::Checker;
use super::numbers::Needs;
use super::rows::Ruled;
use super::scope::Role;
use super::tree::Wants;
use super::value::{Value, Want, has_matmul};
use super::vocabulary::Builtin;
use crate::ast::{Call, ElemExpr, Expr, ExprKind, Link, Name, Operator, Path};
use crate::errors::{Place, Result, all};
use crate::print::{Operand, brief};

/// The most operands of a chain of `@` that are one product, which bounds the search for its order.
const MAX_CHAIN: usize = 256;

impl<'a> Checker<'a, '_> {
    /// The value of an expression whose indices the current scope has bound.
    pub(super) fn value(&mut self, expr: &'a Expr, want: &Want) -> Result<Value> {
        if want.elem.is_none() && self.needs(expr).is_some_and(Needs::may_be_whole) {
            return self.by_default(expr, want, None);
        }
        match self.scope.role(expr) {
            Some(Role::Broken(reported)) => Err(*reported),
            Some(&Role::Access(access)) => self.access(access, expr, want),
            Some(&Role::Index(binder)) => self.index_value(binder, expr, want),
            Some(Role::Leaves(values)) => {
                let column = self.scope.column.as_ref().map_or(0, |(column, _)| *column);
                Ok(values[column % values.len()].clone())
            }
            Some(Role::Reducer(..)) => self.reducer(expr, want),
            None => self.unindexed(expr, want).map(|value| value.called(expr)),
        }
    }

    fn unindexed(&mut self, expr: &'a Expr, want: &Want) -> Result<Value> {
        let node = match &expr.kind {
            ExprKind::Unary(function, inner) => {
                return self.function_of(*function, &[inner], want, expr.place);
            }
            ExprKind::Chain(first, links) => return self.chain(first, links, want),
            ExprKind::Cast(inner, to) => return self.cast(inner, to, want),
            ExprKind::If(..) if expr.has_statements() => {
                let outcome = self.outcome(expr, &want.clone().into())?;
                return self.tensor(outcome);
            }
            ExprKind::If(arms, _) => return self.select(expr, arms, want),
            ExprKind::Call(call) if self.property_of(call).is_some() => {
                return self.property(call, expr).and_then(|tree| self.tensor(tree));
            }
            ExprKind::Call(call) => return self.call(call, expr, want),
            ExprKind::Number(number, suffix) => self.number(*number, *suffix, want, expr.place)?,
            ExprKind::Name(name) if self.locals.has(&name.text) => {
                let value = self.local(name, expr).and_then(|tree| self.tensor(tree))?;
                return match self.needs(expr) {
                    Some(needs) => self.adapted(value, needs, want),
                    None => Ok(value),
                };
            }
            ExprKind::Field(..)
            | ExprKind::Subscripted(..)
            | ExprKind::Record(_)
            | ExprKind::Repeat(..) => {
                return self
                    .tree(expr, &Wants::default())
                    .and_then(|tree| self.tensor(tree));
            }
            ExprKind::Name(name) => self.name(name, want)?,
            ExprKind::Path(path) | ExprKind::Const(path) => self.const_value(path, want),
            ExprKind::List(items) => self.list(items, expr, want)?,
            ExprKind::Tuple(_) => {
                let message = "expected one tensor, found a tuple\n\
                               help: name each part, as in `let (a, b) = …;`";
                return self.errors.fail(expr.place, message);
            }
            _ => {
                let message = format!("expected a tensor, found `{}`", brief(expr));
                return self.errors.fail(expr.place, message);
            }
        };
        Ok(Value::of(expr, node))
    }

    fn name(&mut self, name: &Name, want: &Want) -> Result<NodeId> {
        let place = name.span().into();
        if let Some(extent) = self.flag(&name.text) {
            let elem = Elem::from(DType::I64);
            self.build(&[], place, |builder, _| {
                let zero = builder.scalar(Number::Int(0), elem.clone())?;
                let count = builder.apply(Op::Size { elem, extent }, &[])?;
                builder.map(Function::Ne, &[count, zero])
            })
        } else if let Some(extent) = self.dimension(&name.text) {
            let elem = want.number_or(DType::I64);
            self.build(&[], place, |builder, _| {
                builder.apply(Op::Size { elem, extent }, &[])
            })
        } else if let Some(number) = super::vocabulary::named_number(name) {
            self.number(number, None, want, place)
        } else {
            self.refuse_misspelt(name, true)?;
            Ok(self.const_value(&Path::from(name), want))
        }
    }

    fn chain(&mut self, first: &'a Expr, links: &'a [Link], want: &Want) -> Result<Value> {
        let operands = links.iter().map(|link| &link.operand);
        let exprs: Vec<_> = std::iter::once(first).chain(operands).collect();
        let want = match links[0].operator {
            Operator::Map(Function::And | Function::Or) => want.with(Some(DType::Bool.into())),
            operator if operator.precedence() == Operator::COMPARISON => want.with(None),
            _ if has_matmul(links) => Want::elem(want.elem.clone()),
            _ => want.clone(),
        };
        let has_remainder = links
            .iter()
            .any(|link| link.operator == Operator::Map(Function::Rem));
        let needs = if has_remainder {
            Function::Rem
        } else {
            Function::Select
        };
        self.in_domain(needs.takes(), &exprs, &want, |checker, want| {
            let values =
                checker.operands_by(&exprs, want, |checker, expr, want| {
                    match !std::ptr::eq(expr, first) && checker.may_skip(links, expr) {
                        true => checker.in_part(expr, |checker| checker.value(expr, want)),
                        false => checker.value(expr, want),
                    }
                });
            let mut values = values?.into_iter();
            let mut left = values.next().expect("a chain has a first operand");
            left.label = brief(Operand(first, links[0].operator.precedence())).into();
            // The operands of the `@`s in a row so far, and the first row that those have added.
            let (mut matrices, mut start) = (Vec::new(), 0);
            for (n, (link, right)) in links.iter().zip(values).enumerate() {
                let (symbol, precedence) = (link.operator.spelling(), link.operator.precedence());
                let source = Operand(&link.operand, precedence + 1);
                let label = brief(format!("{} {symbol} {source}", left.label)).into();
                let (place, both) = (left.place.to(right.place), [left, right]);
                let mut result = match link.operator {
                    Operator::Map(function @ (Function::And | Function::Or)) => {
                        checker.short_circuit(function, both, link)?
                    }
                    Operator::Map(function) => checker.map(function, &both, link.place)?,
                    Operator::Matmul => {
                        checker.require_matrices(&both)?;
                        if matrices.is_empty() {
                            matrices.push(both[0].clone());
                            start = checker.store.rows.len();
                        }
                        matrices.push(both[1].clone());
                        checker.elementwise(&both, link.place, |b, x| b.matmul(x[0], x[1]))?
                    }
                };
                let goes_on = links
                    .get(n + 1)
                    .is_some_and(|next| next.operator == Operator::Matmul);
                if !goes_on || matrices.len() == MAX_CHAIN {
                    if matrices.len() > 2 {
                        result.node = checker.one_product(&matrices, start, place)?;
                    }
                    matrices.clear();
                }
                left = Value {
                    label,
                    place,
                    ..result
                };
            }
            Ok(left)
        })
    }

    /// Replaces the rows from `start` on, which multiply `matrices` from the left, by one product.
    fn one_product(&mut self, matrices: &[Value], start: usize, place: Place) -> Result<NodeId> {
        let conditions = self.store.take_back(start);
        self.build(&Vec::from_iter(matrices), place, |builder, x| {
            conditions
                .into_iter()
                .for_each(|condition| builder.conditions.defer(condition));
            builder.matmul_chain(x)
        })
    }

    fn cast(&mut self, inner: &'a Expr, to: &ElemExpr, want: &Want) -> Result<Value> {
        let to = self.elem(to);
        // Only rustc knows whether a const is an integer, and `EPS as f32` must work either way.
        let takes_target = match &inner.kind {
            ExprKind::Call(call) => matches!(self.builtin(call), Some(Builtin::Fill(_))),
            _ => self.is_const(inner),
        };
        if takes_target {
            let value = self.value(inner, &want.with(Some(to?)))?;
            let node = self.store.closed(value.node);
            return Ok(Value { node, ..value });
        }
        let value = match self.needs(inner).filter(|needs| needs.may_be_whole()) {
            Some(_) if to.as_ref().is_ok_and(|to| to.always(DType::is_integer)) => {
                self.value(inner, &want.with(Some(DType::I64.into())))
            }
            Some(_) => self.by_default(inner, want, to.as_ref().ok()),
            None => self.value(inner, &want.with(None)),
        };
        self.converted(value?, to?)
    }

    pub(super) fn converted(&mut self, value: Value, to: Elem) -> Result<Value> {
        // An untyped value may not be computed in the type that it has here.
        let is_open = self.store.rows[value.node.0].is_open();
        let node = self.build(&[&value], value.place, |builder, x| match is_open {
            true => builder.apply(Op::Cast(to), x),
            false => builder.cast(x[0], to),
        })?;
        Ok(Value { node, ..value })
    }

    fn call(&mut self, call: &'a Call, expr: &'a Expr, want: &Want) -> Result<Value> {
        if let Some(builtin) = self.builtin(call) {
            return self.call_builtin(builtin, call, expr, want);
        }
        if let Some(total) = self.total(call, expr) {
            return total;
        }
        let result = self.single_result(call, expr, &want.clone().into())?;
        self.tensor(result)
    }

    /// Applies an elementwise function to expressions.
    pub(super) fn function_of(
        &mut self,
        function: Function,
        exprs: &[&'a Expr],
        want: &Want,
        place: Place,
    ) -> Result<Value> {
        let takes = match function {
            // These give a real result, so literals under them start out real.
            Function::Abs | Function::Re | Function::Im => Function::Floor.takes(),
            _ => function.takes(),
        };
        self.in_domain(takes, exprs, want, |checker, want| {
            let values = checker.operands(exprs, want)?;
            checker.map(function, &values, place)
        })
    }

    pub(super) fn map(
        &mut self,
        function: Function,
        values: &[Value],
        place: Place,
    ) -> Result<Value> {
        let result = self.elementwise(values, place, |builder, x| builder.map(function, x))?;
        if function == Function::Div {
            self.note_division(result.node, values);
        }
        Ok(result)
    }

    /// Runs a rule that broadcasts, after lining up the axes of `values` by their indices.
    pub(super) fn elementwise(
        &mut self,
        values: &[Value],
        place: Place,
        rule: impl FnOnce(&mut Builder<'_>, &[NodeId]) -> Ruled<NodeId>,
    ) -> Result<Value> {
        let indices = super::value::union(values);
        let aligned = all(values.iter().map(|value| self.aligned(value, &indices)))?;
        let node = self.build(&aligned.iter().collect::<Vec<_>>(), place, rule)?;
        Ok(Value {
            node,
            indices,
            ..values[0].clone()
        })
    }
}
