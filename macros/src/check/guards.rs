//! Subscripts under an `if`, which may leave their axis where they are not chosen.
//!
//! Such a window becomes a gather whose index is the scalar 0, so that its bounds are left to the
//! planner and the run. It is refused here only if a point is found that shows the mistake.

use std::cmp::Ordering;

use eingraph_ir::{Atom, DType, Extent, Function, Number, SymbolKind};

use super::Checker;
use super::affine::{Affine, Guard, Point, position};
use super::scope::{Access, Role};
use super::value::Value;
use crate::ast::{Expr, ExprKind, Operator};
use crate::errors::{Place, Result};

/// How far from the ends of an index's range a chosen point is looked for.
const MAX_DEPTH: i64 = 8;

impl<'a> Checker<'a, '_> {
    /// The index operand for a subscript of `axis`, if that is guarded and may leave the axis.
    pub(super) fn guarded(
        &mut self,
        access: &Access<'a>,
        affine: Affine<'_>,
        axis: usize,
        place: Place,
    ) -> Result<Option<Value>> {
        if access.guards.is_empty() {
            return Ok(None);
        }
        let tensor = access.tensor.clone()?;
        let extent = self.ty(&tensor).shape[axis].clone();
        for (binder, _) in affine.1 {
            self.scope.extents(*binder)?;
        }
        let [first, last] =
            [false, true].map(|up| position(affine, &self.corner(affine, up, false)));
        if Extent::ZERO.at_most(&first) == Some(true) && is_below(&last, &extent) == Some(true) {
            return Ok(None);
        }
        if let Some(point) = self.chosen_outside(&access.guards, affine, &extent) {
            let (name, at) = (&tensor.label, position(affine, &point));
            let values = affine.1.iter().filter_map(|&(binder, _)| {
                let name = self.scope.bindings[binder].name;
                Some(format!("`{name}` is {}", point[binder].as_ref()?))
            });
            let chosen = match Vec::from_iter(values).join(" and ") {
                values if values.is_empty() => "the `if` chooses it".to_owned(),
                values => format!("the `if` chooses it where {values}"),
            };
            let message = format!(
                "position {at} is out of bounds for axis {axis} of `{name}`, which has extent {extent}\n\
                 {chosen}\n\
                 help: make the test rule out every position outside the axis"
            );
            return self.errors.fail(place, message);
        }
        let node = self.build(&[], place, |b, _| {
            b.scalar(Number::Int(0), DType::I64.into())
        })?;
        Ok(Some(Value {
            node,
            indices: Vec::new(),
            place,
            ..tensor
        }))
    }

    /// The same for a bare index, which can leave its axis only if its extent is stated.
    pub(super) fn guarded_bare(
        &mut self,
        access: &Access<'a>,
        binder: usize,
        axis: usize,
        place: Place,
    ) -> Result<Option<Value>> {
        match self.scope.bindings[binder].is_stated {
            true => self.guarded(
                access,
                (&Extent::ZERO, &[(binder, Extent::ONE)]),
                axis,
                place,
            ),
            false => Ok(None),
        }
    }

    /// Where `affine` is greatest if `up`, and else least. Other indices are at their last value if
    /// `others_last`, and else at 0.
    fn corner(&self, (_, steps): Affine<'_>, up: bool, others_last: bool) -> Point {
        let value = |binder: usize| {
            let step = steps.iter().find(|(own, _)| *own == binder);
            let is_last = step.map_or(others_last, |(_, step)| up != is_negative(step));
            let last = self.scope.known(binder)? - &Extent::ONE;
            Some(if is_last { last } else { Extent::ZERO })
        };
        (0..self.scope.bindings.len()).map(value).collect()
    }

    /// A point at which `affine` is outside its axis and all `guards` hold, for large dimensions.
    fn chosen_outside(
        &self,
        guards: &[Guard<'_>],
        affine: Affine<'_>,
        extent: &Extent,
    ) -> Option<Point> {
        let is_outside = |point: &Point| {
            let at = position(affine, point);
            is_below(&at, &Extent::ZERO) == Some(true) || is_below(&at, extent) == Some(false)
        };
        let exists = |point: &Point| {
            point.iter().enumerate().all(|(binder, value)| {
                value
                    .iter()
                    .zip(self.scope.known(binder))
                    .all(|(value, count)| {
                        sign(value).is_some_and(Ordering::is_ge)
                            && sign(&(count - value)) == Some(Ordering::Greater)
                    })
            })
        };
        let is_chosen = |point: &Point| {
            guards.iter().all(|guard| match *guard {
                Guard::Test(test, truth) => self.truth(test, point) == Some(truth),
                Guard::Outer => false,
            })
        };
        let mut points = Vec::new();
        for (up, others_last) in [(false, false), (false, true), (true, false), (true, true)] {
            let corner = self.corner(affine, up, others_last);
            points.push(corner.clone());
            for (binder, step) in affine.1 {
                let inward = if up == is_negative(step) { 1 } else { -1 };
                points.extend((1..=MAX_DEPTH).map(|depth| {
                    let mut point = corner.clone();
                    point[*binder] = point[*binder]
                        .take()
                        .map(|at| at + Extent::from_i64(inward * depth));
                    point
                }));
            }
        }
        (points.into_iter()).find(|point| is_outside(point) && exists(point) && is_chosen(point))
    }

    /// The truth of a test on indices and dimensions, if it is the same for all large dimensions.
    fn truth(&self, test: &Expr, point: &Point) -> Option<bool> {
        let (first, links) = match &test.kind {
            ExprKind::Unary(Function::Not, inner) => return Some(!self.truth(inner, point)?),
            ExprKind::Chain(first, links) => (first, links),
            _ => return None,
        };
        let holds: fn(Ordering) -> bool = match links[0].operator {
            Operator::Map(function @ (Function::And | Function::Or)) => {
                let decisive = function == Function::Or;
                let parts = test
                    .children()
                    .into_iter()
                    .map(|part| self.truth(part, point));
                return match Vec::from_iter(parts) {
                    parts if parts.contains(&Some(decisive)) => Some(decisive),
                    parts => (!parts.contains(&None)).then_some(!decisive),
                };
            }
            Operator::Map(Function::Eq) => Ordering::is_eq,
            Operator::Map(Function::Ne) => Ordering::is_ne,
            Operator::Map(Function::Lt) => Ordering::is_lt,
            Operator::Map(Function::Le) => Ordering::is_le,
            Operator::Map(Function::Gt) => Ordering::is_gt,
            Operator::Map(Function::Ge) => Ordering::is_ge,
            _ => return None,
        };
        let gap = self.number_at(first, point)? - self.number_at(&links[0].operand, point)?;
        sign(&gap).map(holds)
    }

    fn number_at(&self, expr: &Expr, point: &Point) -> Option<Extent> {
        match (&expr.kind, self.scope.role(expr)) {
            (_, Some(&Role::Index(binder))) => point[binder].clone(),
            (_, Some(_)) => None,
            (ExprKind::Number(Number::Int(value), _), _) => Some(Extent::from_i64(*value)),
            (ExprKind::Name(name), _) if !self.locals.has(&name.text) => self.dimension(&name.text),
            (ExprKind::Unary(Function::Neg, inner), _) => {
                Some(Extent::ZERO - self.number_at(inner, point)?)
            }
            (ExprKind::Chain(first, links), _) => {
                links
                    .iter()
                    .try_fold(self.number_at(first, point)?, |left, link| {
                        let right = self.number_at(&link.operand, point)?;
                        match link.operator {
                            Operator::Map(Function::Add) => Some(left + right),
                            Operator::Map(Function::Sub) => Some(left - right),
                            Operator::Map(Function::Mul) => Some(left * right),
                            _ => None,
                        }
                    })
            }
            _ => None,
        }
    }
}

fn is_negative(step: &Extent) -> bool {
    step.at_most(&Extent::ZERO) == Some(true)
}

fn is_below(position: &Extent, limit: &Extent) -> Option<bool> {
    (position + &Extent::ONE).at_most(limit)
}

/// How `value` compares with 0, if that is the same for all large dimensions.
fn sign(value: &Extent) -> Option<Ordering> {
    if let Some(known) = value.known() {
        return Some(known.cmp(&0));
    }
    let is_dimension =
        |atom: &Atom| matches!(atom, Atom::Symbol(symbol) if symbol.kind == SymbolKind::Dimension);
    let terms = value.terms();
    let mut signs = (terms.iter().filter(|(_, atoms)| !atoms.is_empty()))
        .map(|(factor, atoms)| atoms.iter().all(is_dimension).then(|| factor.cmp(&0)));
    let first = signs.next()??;
    signs.all(|sign| sign == Some(first)).then_some(first)
}
