//! `min(M, N)` and `max(M, N)`, which are extents, and so numbers without a type too.
//!
//! Of tensors, these names are the reducers `min[i](…)` and `max[i](…)`.

use eingraph_ir::{Extent, Extreme, Function, Number};

use super::Checker;
use super::vocabulary::looks_like_const;
use crate::ast::{Call, Expr, ExprKind, Operator};
use crate::errors::{Result, all};

impl Checker<'_, '_> {
    /// A call of either name where an extent is expected.
    pub(super) fn extreme_extent(&mut self, call: &Call) -> Result<Extent> {
        let (name, place) = (&call.callee.text, call.callee.place);
        let fits = call.arguments.len() >= 2 && call.keywords.is_empty();
        let Some(extreme) = Extreme::from_name(name).filter(|_| fits) else {
            let message = format!("`{name}` takes two or more extents, as in `{name}(M, N)`");
            return self.errors.fail(place, message);
        };
        let extent = extreme.of(all(call.arguments.iter().map(|x| self.extent(x)))?);
        match extent.is_valid() {
            true => Ok(extent),
            false => self.errors.fail(place, "this extent has too many terms"),
        }
    }

    /// Which of the two a call among values is, if it is written as an extent would be.
    pub(super) fn extreme(&self, call: &Call) -> Option<Extreme> {
        let name = &call.callee.text;
        Extreme::from_name(name).filter(|_| {
            (call.arguments.len() >= 2 && call.keywords.is_empty())
                && self.block.function(name, self.item).is_none()
                && call.arguments.iter().all(|x| self.reads_as_extent(x))
        })
    }

    /// The elementwise function that such a call is as a value.
    pub(super) fn extreme_function(&self, call: &Call) -> Option<Function> {
        self.extreme(call).map(|extreme| match extreme {
            Extreme::Min => Function::Minimum,
            Extreme::Max => Function::Maximum,
        })
    }

    fn reads_as_extent(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Number(Number::Int(_), _) | ExprKind::Path(_) | ExprKind::Const(_) => true,
            ExprKind::Name(name) if self.locals.has(&name.text) => self.is_counter(name),
            ExprKind::Name(name) => self.dimension(&name.text).is_some() || looks_like_const(name),
            ExprKind::Unary(Function::Neg, inner) => self.reads_as_extent(inner),
            ExprKind::Chain(_, links) => {
                links[0].operator.precedence() > Operator::COMPARISON
                    && expr.children().iter().all(|x| self.reads_as_extent(x))
            }
            ExprKind::Call(call) => self.extreme(call).is_some(),
            _ => false,
        }
    }
}
