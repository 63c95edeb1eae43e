//! `ensure(x, test, "message")`, which is `x` if the test holds and otherwise an error.
//!
//! Comparisons of extents become conditions, which are decided as soon as their numbers are known. Any
//! other test is left to the planner or the run.

use eingraph_ir::table::Step;
use eingraph_ir::{DType, Extent, Function, NodeId, Number, RuleError, Type};

use super::Checker;
use super::value::Want;
use crate::ast::{Expr, ExprKind, Operator};
use crate::errors::Result;

/// Two extents, and how they must compare.
type Comparison<'e> = (&'e Expr, Function, &'e Expr);

impl<'a> Checker<'a, '_> {
    pub(super) fn ensure(&mut self, arguments: &[&'a Expr], want: &Want) -> Result<NodeId> {
        let (test, ExprKind::Text(message)) = (arguments[1], &arguments[2].kind) else {
            unreachable!("without a message the name is not built in");
        };
        let mut x = self.whole(arguments[0], want)?;
        x.node = self.store.closed(x.node);
        // Callers check conditions whether or not the side of an `if` that holds them runs.
        let comparisons = self.comparisons(test).filter(|_| !self.flow.is_guarded());
        let Some(comparisons) = comparisons else {
            let test = self.whole(test, &Want::default())?;
            if *self.ty(&test) != Type::new(DType::Bool, Vec::new()) {
                let message = format!(
                    "the test of `ensure` is one `bool[]`, but `{}` is {}\n\
                     help: to test each element, write `all[i](…)`",
                    test.label,
                    self.ty(&test)
                );
                return self.errors.fail(test.place, message);
            }
            let (step, ty) = (Step::Ensure(message.as_str().into()), self.ty(&x).clone());
            return Ok(self.store.add(step, vec![x.node, test.node], ty));
        };
        let mut sides = Vec::new();
        for (left, function, right) in comparisons {
            sides.push((self.extent(left)?, function, self.extent(right)?));
        }
        self.build(&[&x], test.place, |builder, x| {
            for (left, function, right) in sides {
                let (conditions, mistake) = (&mut builder.conditions, || RuleError::new(message));
                match function {
                    Function::Eq => conditions.equal(&left, &right, mistake),
                    Function::Le => conditions.at_most(&left, &right, mistake),
                    Function::Lt => conditions.at_most(&(left + Extent::ONE), &right, mistake),
                    Function::Ge => conditions.at_most(&right, &left, mistake),
                    _ => conditions.at_most(&(right + Extent::ONE), &left, mistake),
                }?;
            }
            Ok(x[0])
        })
    }

    /// The parts of `test`, if it is nothing but comparisons of extents that are joined by `&`.
    fn comparisons<'e>(&self, test: &'e Expr) -> Option<Vec<Comparison<'e>>> {
        use Function::{And, Eq, Ge, Gt, Le, Lt};
        let ExprKind::Chain(first, links) = &test.kind else {
            return None;
        };
        match (links[0].operator, &links[0].operand) {
            (Operator::Map(And), _) => {
                let parts = test
                    .children()
                    .into_iter()
                    .map(|part| self.comparisons(part));
                Some(parts.collect::<Option<Vec<_>>>()?.concat())
            }
            (Operator::Map(function @ (Eq | Le | Lt | Ge | Gt)), second)
                if self.is_whole_extent(first) && self.is_whole_extent(second) =>
            {
                Some(vec![(&**first, function, second)])
            }
            _ => None,
        }
    }

    /// Whether `expr` has the same value as an extent and as a number. A `/` would round in only one.
    fn is_whole_extent(&self, expr: &Expr) -> bool {
        use Function::{Add, Mul, Rem, Sub};
        let is_allowed = match &expr.kind {
            ExprKind::Number(Number::Int(_), None) => true,
            ExprKind::Name(name) => {
                self.dimension(&name.text).is_some() && !self.locals.has(&name.text)
            }
            ExprKind::Chain(_, links) => (links.iter())
                .all(|link| matches!(link.operator, Operator::Map(Add | Sub | Mul | Rem))),
            ExprKind::Call(call) => self.extreme(call).is_some(),
            _ => false,
        };
        is_allowed && expr.children().iter().all(|x| self.is_whole_extent(x))
    }
}
