//! A sum over a product, lowered to one contraction so that the planner chooses the order.
//!
//! A product in parentheses is a contraction of its own. Only the shorthand applies the factors that
//! lack the summed indices to the result.

use eingraph_ir::{Bound, Function, Op, atom};

use super::Checker;
use super::index::{Index, Reducer, SUM, positions, sorted};
use super::value::{Value, Want, union};
use crate::ast::{Expr, ExprKind, Link, Operator};
use crate::errors::Result;
use crate::print::brief;

const TIMES: Operator = Operator::Map(Function::Mul);
const OVER: Operator = Operator::Map(Function::Div);

pub(super) struct Factor<'a> {
    pub expr: &'a Expr,
    pub divides: bool,
}

fn is_product(expr: &Expr) -> bool {
    let multiplies = |link: &Link| [TIMES, OVER].contains(&link.operator);
    matches!(&expr.kind, ExprKind::Chain(_, links) if links.iter().all(multiplies))
}

/// The factors of `expr`, and whether their product is negated. The first never divides. `opens`
/// tells whether to look inside a nested product.
pub(super) fn factors<'a>(
    expr: &'a Expr,
    opens: &dyn Fn(&Expr) -> bool,
) -> (Vec<Factor<'a>>, bool) {
    let (mut factors, mut negated, mut is_nested) = (Vec::new(), false, false);
    let mut pending = vec![Factor {
        expr,
        divides: false,
    }];
    while let Some(factor) = pending.pop() {
        match &factor.expr.kind {
            _ if factor.divides => factors.push(factor),
            ExprKind::Unary(Function::Neg, expr) => {
                negated = !negated;
                pending.push(Factor { expr, ..factor });
            }
            ExprKind::Chain(first, links)
                if is_product(factor.expr) && (!is_nested || opens(factor.expr)) =>
            {
                is_nested = true;
                pending.extend(links.iter().rev().map(|link| Factor {
                    expr: &link.operand,
                    divides: link.operator == OVER,
                }));
                pending.push(Factor {
                    expr: first,
                    ..factor
                });
            }
            _ => factors.push(factor),
        }
    }
    (factors, negated)
}

/// A factor's value, and whether it divides.
type Term = (Value, bool);

impl<'a> Checker<'a, '_> {
    /// The sum of `expr` over `binders`. In the shorthand a factor without them applies to the whole
    /// sum, as it does on paper; under `sum[…]` it applies to each term, as it is written.
    pub(super) fn sum_of_products(
        &mut self,
        expr: &'a Expr,
        binders: &[usize],
        want: &Want,
        is_shorthand: bool,
    ) -> Result<Value> {
        let (factors, negated) = factors(expr, &|_| false);
        let exprs: Vec<_> = factors.iter().map(|factor| factor.expr).collect();
        let groups = self.parenthesised(&factors, binders, is_shorthand);
        let values = self.operands_by(&exprs, want, |checker, expr, want| {
            match groups.iter().find(|(group, _)| std::ptr::eq(*group, expr)) {
                Some((_, own)) => checker.sum_of_products(expr, own, want, is_shorthand),
                None => checker.value(expr, want),
            }
        })?;
        let mut binders = binders.to_vec();
        binders.retain(|binder| groups.iter().all(|(_, own)| !own.contains(binder)));
        let terms = (values.into_iter()).zip(factors.iter().map(|factor| factor.divides));
        let mut sum = self.summed(
            terms.collect(),
            &self.indices_of(&binders)?,
            is_shorthand,
            expr,
        )?;
        if negated {
            sum = self.map(Function::Neg, &[sum], expr.place)?;
        }
        Ok(sum.called(expr))
    }

    /// The products in parentheses that are sums of their own, each with the binders that only it has.
    fn parenthesised(
        &self,
        factors: &[Factor<'a>],
        binders: &[usize],
        is_shorthand: bool,
    ) -> Vec<(&'a Expr, Vec<usize>)> {
        let has = |factor: &Factor<'_>, test: &dyn Fn(usize) -> bool| {
            self.scope.mentions(factor.expr, test)
        };
        let nested = factors
            .iter()
            .filter(|x| is_product(x.expr) && !self.is_untyped(x.expr));
        let groups = nested.filter_map(|group| {
            let is_own = |binder: &usize| {
                (factors.iter()).all(|x| has(x, &|own| own == *binder) == std::ptr::eq(x, group))
            };
            let own: Vec<_> = binders.iter().copied().filter(is_own).collect();
            (!own.is_empty()).then_some((group.expr, own))
        });
        let groups: Vec<_> = groups.collect();
        let takes_all = groups.iter().map(|(_, own)| own.len()).sum::<usize>() == binders.len();
        let would_leave = |factor: &Factor<'_>| {
            factor.divides || (takes_all && !has(factor, &|own| binders.contains(&own)))
        };
        match !is_shorthand && factors.iter().any(would_leave) {
            true => Vec::new(),
            false => groups,
        }
    }

    fn summed(
        &mut self,
        terms: Vec<Term>,
        summed: &[Index],
        is_shorthand: bool,
        expr: &Expr,
    ) -> Result<Value> {
        let elem = self.ty(&terms[0].0).elem.clone();
        let is_inner = |(value, _): &Term| value.indices.iter().any(|index| summed.contains(index));
        // Mixed or unfit element types take the elementwise path, whose errors name the operator.
        let is_sound = elem.is_in(Function::Mul.takes())
            && terms.iter().all(|(value, _)| self.ty(value).elem == elem);
        let may_round = !elem.is_in(Bound::Field.members());
        let rounds = !is_shorthand && may_round && terms.iter().any(|(_, divides)| *divides);
        // Integers come to the same wherever a factor is applied.
        let keeps_outer =
            !is_shorthand && !elem.is_in(Bound::Integer.members()) && !terms.iter().all(is_inner);
        let mut spans = terms
            .iter()
            .filter(|term| is_inner(term))
            .map(|(value, _)| &value.indices);
        let first = spans.next();
        if !is_sound || rounds || (keeps_outer && spans.all(|span| Some(span) == first)) {
            let product = self.product(terms)?;
            return self.reduced(Reducer::Dropping(SUM), product, summed);
        }

        let (mut inner, mut outer): (Vec<Term>, Vec<Term>) = terms.into_iter().partition(is_inner);
        if inner.first().is_none_or(|(_, divides)| *divides) {
            inner.insert(0, outer.remove(0));
        }
        // A contraction can't divide, so all up to the last divisor becomes one operand.
        let last_divisor = inner.iter().rposition(|(_, divides)| *divides);
        let rest = inner.split_off(last_divisor.unwrap_or(0) + 1);
        let mut operands = vec![self.product(inner)?];
        operands.extend(rest.into_iter().map(|(value, _)| value));
        if keeps_outer {
            for term in std::mem::take(&mut outer) {
                self.keep_inside(term, &mut operands, summed)?;
            }
        }
        let (mut sum, mut remaining) = (operands[0].clone(), summed.to_vec());
        if operands.len() > 1 {
            let present = union(&operands);
            remaining.retain(|index| !present.contains(index));
            sum = self.contract(&operands, summed, expr)?;
        }
        if !remaining.is_empty() {
            sum = self.reduced(Reducer::Dropping(SUM), sum, &remaining)?;
        }
        outer.sort_by_key(|(_, divides)| *divides && may_round);
        outer.insert(0, (sum, false));
        self.product(outer)
    }

    /// Puts a factor that has no summed index among the operands, so that it applies before the sum.
    fn keep_inside(
        &mut self,
        (value, divides): Term,
        operands: &mut Vec<Value>,
        summed: &[Index],
    ) -> Result<()> {
        let growth = |host: &Value| {
            let joint = union([host, &value]).len();
            (joint - host.indices.len(), joint)
        };
        let host = (0..operands.len()).min_by_key(|&host| growth(&operands[host]));
        let host = host.expect("a sum has an operand");
        if divides {
            operands[host] = self.product(vec![(operands[host].clone(), false), (value, true)])?;
            return Ok(());
        }
        // Along a summed index it is one more operand, which the planner applies where that is cheapest.
        let along = operands[host]
            .indices
            .iter()
            .find(|index| summed.contains(index));
        let indices = sorted(value.indices.iter().chain(along).copied());
        operands.push(self.spread(value, indices)?);
        Ok(())
    }

    /// The terms from left to right. The first does not divide.
    fn product(&mut self, terms: Vec<Term>) -> Result<Value> {
        let mut terms = terms.into_iter();
        let (first, _) = terms.next().expect("a product has a factor");
        terms.try_fold(first, |product, (value, divides)| {
            let function = if divides {
                Function::Div
            } else {
                Function::Mul
            };
            let label = brief(format!(
                "{} {} {}",
                product.label,
                function.spelling(),
                atom(&value.label)
            ));
            let place = value.place;
            let product = self.map(function, &[product, value], place)?;
            Ok(Value {
                label: label.into(),
                ..product
            })
        })
    }

    fn contract(&mut self, values: &[Value], summed: &[Index], expr: &Expr) -> Result<Value> {
        let all = union(values);
        let mut indices = all.clone();
        indices.retain(|index| !summed.contains(index));
        let op = Op::Contract {
            order: Vec::new(),
            operands: values
                .iter()
                .map(|value| positions(&value.indices, &all))
                .collect(),
            output: positions(&indices, &all),
        };
        let operands: Vec<_> = values.iter().collect();
        let node = self.build(&operands, expr.place, |builder, x| builder.apply(op, x))?;
        Ok(Value {
            indices,
            ..Value::of(expr, node)
        })
    }
}
