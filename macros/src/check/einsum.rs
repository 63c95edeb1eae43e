//! A call of `einsum`: its equation, and the order that it may pin.

use eingraph_ir::{NodeId, Number, order_steps};

use super::Checker;
use super::value::Want;
use crate::ast::{Call, Expr, ExprKind};
use crate::errors::{Result, all};
use crate::print::brief;

impl<'a> Checker<'a, '_> {
    /// `call` has at least one argument, and names none but `order`.
    pub(super) fn einsum(&mut self, call: &'a Call, want: &Want) -> Result<NodeId> {
        let equation = &call.arguments[0];
        let ExprKind::Text(text) = &equation.kind else {
            let message = format!(
                "expected an equation such as \"ij,jk->ik\", found `{}`\n\
                 the macro checks the equation, so it must be a string literal",
                brief(equation)
            );
            return self.errors.fail(equation.place, message);
        };
        let operands: Vec<_> = call.arguments[1..].iter().collect();
        let values = self.operands_by(&operands, want, Self::whole);
        let order = match call.keywords.first() {
            Some((_, order)) if !operands.is_empty() => self.order(order, operands.len()),
            _ => Ok(Vec::new()),
        };
        let values = values?;
        self.require_letters(text, &values)?;
        let values: Vec<_> = values.iter().collect();
        // A wrong order leaves the type known, so what uses the result is still checked.
        let order = order.unwrap_or_default();
        self.build(&values, equation.place, |builder, x| {
            builder.einsum_in_order(text, x, &order)
        })
    }

    fn order(&mut self, list: &'a Expr, operands: usize) -> Result<Vec<(usize, usize)>> {
        let entries = self.entries(list, "a list of pairs such as `[(1, 2), (0, 1)]`")?;
        let order = all(entries.iter().map(|entry| self.pair(entry)))?;
        let Err(error) = order_steps(&order, operands) else {
            return Ok(order);
        };
        // The rule stops at the first pair that does not fit the operands left.
        let mut steps = order.iter().zip((0..=operands).rev());
        let guilty = steps.position(|(&(a, b), left)| a == b || a.max(b) >= left);
        let guilty = guilty.filter(|_| order.len() + 1 == operands);
        let place = guilty.map_or(list.place, |step| entries[step].place);
        Err(self.refuse(error, &[], place))
    }

    fn pair(&mut self, pair: &Expr) -> Result<(usize, usize)> {
        let position = |expr: &Expr| match expr.kind {
            ExprKind::Number(Number::Int(value), _) => usize::try_from(value).ok(),
            _ => None,
        };
        if let ExprKind::List(entries) | ExprKind::Tuple(entries) = &pair.kind
            && let [a, b] = &entries[..]
            && let (Some(a), Some(b)) = (position(a), position(b))
        {
            return Ok((a, b));
        }
        let message = format!(
            "expected a pair of positions such as `(0, 1)`, found `{}`\n\
             an order is a list of pairs of integer literals, which count operands from 0",
            brief(pair)
        );
        self.errors.fail(pair.place, message)
    }
}
