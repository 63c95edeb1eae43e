//! The binding rule of index notation: every index is bound once, by the left side or by a
//! reducer around it.
//!
//! An index's extent may come from a subscript far from its first use, so a whole right side is
//! scanned before any of it is lowered. The scan ties each name to its binder and leaves a
//! [`Role`] for the expressions that involve one. It stops at operations on whole tensors, whose
//! arguments get a scope of their own.

use super::Checker;
use super::affine::Guard;
use super::index::{BoundBy, REST, Reducer};
use super::scope::{Role, Scope};
use super::suggest::{offer, slip_for};
use super::value::has_matmul;
use super::vocabulary::{looks_like_const, named_number};
use crate::ast::{Axis, Binder, Expr, ExprKind, Name};
use crate::errors::{Place, Result, all};
use crate::print::listed;

impl<'a> Checker<'a, '_> {
    /// Runs `check` in a new scope.
    pub(super) fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let mut other = self.inner_scope();
        std::mem::swap(&mut self.scope, &mut other);
        let checked = check(self);
        std::mem::swap(&mut self.scope, &mut other);
        checked
    }

    /// Boxed, since each level of an expression holds one on the stack.
    fn inner_scope(&self) -> Box<Scope<'a>> {
        let scope = &self.scope;
        let visible = scope
            .visible
            .iter()
            .map(|&binder| scope.bindings[binder].name);
        let is_guarded = self.flow.is_guarded() || !scope.guards.is_empty();
        Box::new(Scope {
            guards: Vec::from_iter(is_guarded.then_some(Guard::Outer)),
            outer: visible.chain(scope.outer.iter().copied()).collect(),
            ..Scope::default()
        })
    }

    /// Binds the indices of a left side or a reducer, and returns those of each entry.
    pub(super) fn bind(&mut self, axes: &'a [Axis], by: BoundBy) -> Result<Vec<Vec<usize>>> {
        let bound = all(axes.iter().map(|axis| match axis {
            Axis::Index(binder) => Ok(vec![self.binder(binder, by)?]),
            Axis::Merged(binders) => all(binders.iter().map(|binder| self.binder(binder, by))),
            Axis::Rest(place) => Ok(vec![self.bind_name(REST, *place, by)?]),
        }));
        bound.inspect_err(|reported| self.scope.broken = Some(*reported))
    }

    fn binder(&mut self, Binder { name, extent }: &'a Binder, by: BoundBy) -> Result<usize> {
        self.bind_index(name, extent.as_ref(), by)
    }

    pub(super) fn bind_index(
        &mut self,
        name: &'a Name,
        extent: Option<&Expr>,
        by: BoundBy,
    ) -> Result<usize> {
        let binder = self.bind_name(&name.text, name.span().into(), by)?;
        let extent = match extent {
            _ if self.dimension(&name.text).is_some() => {
                let message = format!(
                    "`{name}` is a dimension, so it can't also be an index\n\
                     help: for an index that runs over it, write `i: {name}`"
                );
                self.errors.fail(name.span(), message)
            }
            _ if self.is_counter(name) => {
                let message = format!(
                    "`{name}` is the variable of a loop, so it can't also be an index\n\
                     help: give this index another name"
                );
                self.errors.fail(name.span(), message)
            }
            Some(extent) => self.length(extent),
            None => return Ok(binder),
        };
        let binding = &mut self.scope.bindings[binder];
        binding.is_stated = true;
        binding.extents = Some(extent.map(|extent| vec![extent]));
        Ok(binder)
    }

    fn bind_name(&mut self, name: &'a str, place: Place, by: BoundBy) -> Result<usize> {
        let Some(earlier) = self.scope.find(name) else {
            let binder = self.scope.add(name, place, by);
            self.scope.visible.push(binder);
            return Ok(binder);
        };
        let message = match (self.scope.bindings[earlier].by, by) {
            (BoundBy::Left, BoundBy::Left) => format!(
                "`{name}` occurs twice on the left side\n\
                 help: to fill a diagonal, use two indices and `if i == j {{ … }} else {{ 0 }}`"
            ),
            (BoundBy::Left, _) => format!(
                "`{name}` is already bound by the left side\n\
                 help: take it off the left side to reduce over it, or give this index another name"
            ),
            _ => format!(
                "`{name}` is already bound by a reducer\nhelp: give this index another name"
            ),
        };
        self.errors.fail(place, message)
    }

    /// Finds the roles in `expr`. Under a left side or a reducer it `is_indexed`, and every
    /// operand there must be one number for each value of the indices.
    pub(super) fn scan(&mut self, expr: &'a Expr, is_indexed: bool) {
        let is_whole = match &expr.kind {
            ExprKind::Subscripted(tensor, subscripts) if !self.is_part(expr) => {
                return self.scan_access(expr, tensor, subscripts);
            }
            ExprKind::Reduce(name, axes, body) => return self.scan_reducer(expr, name, axes, body),
            ExprKind::Name(name) => match self.scope.find(&name.text) {
                _ if self.scope.in_subscript => return self.scan_position(expr, name),
                Some(binder) => return self.scope.assign(expr, Role::Index(binder)),
                None if self.is_counter(name) => return,
                None if self.locals.has(&name.text) => true,
                None => {
                    let is_value = looks_like_const(name) || named_number(name).is_some();
                    if !is_value && self.dimension(&name.text).is_none() {
                        self.scope.unknown.push((expr, name));
                    }
                    return;
                }
            },
            ExprKind::Call(call) => !self.builtin(call).is_some_and(|f| f.is_elementwise(call)),
            ExprKind::Chain(_, links) => is_indexed && has_matmul(links),
            ExprKind::If(..) => expr.has_statements(),
            ExprKind::List(_)
            | ExprKind::Tuple(_)
            | ExprKind::Subscripted(..)
            | ExprKind::Field(..)
            | ExprKind::Record(_)
            | ExprKind::Repeat(..) => true,
            _ => false,
        };
        if !is_whole {
            self.each_child(expr, &mut |checker, child| checker.scan(child, is_indexed));
        } else if is_indexed {
            self.scan_access(expr, expr, &[]);
        }
    }

    /// Visits the children of `expr`, minding which of them only a test of an `if` leads to.
    pub(super) fn each_child(
        &mut self,
        expr: &'a Expr,
        visit: &mut dyn FnMut(&mut Self, &'a Expr),
    ) {
        for (position, child) in expr.children().into_iter().enumerate() {
            let depth = self.scope.guards.len();
            self.scope.guards.extend(Guard::around(expr, position));
            match &expr.kind {
                ExprKind::If(..) if position > 0 => self.in_part(child, |x| visit(x, child)),
                ExprKind::Chain(_, links) if position > 0 && self.may_skip(links, child) => {
                    self.in_part(child, |x| visit(x, child));
                }
                _ => visit(self, child),
            }
            self.scope.guards.truncate(depth);
        }
    }

    fn scan_reducer(&mut self, expr: &'a Expr, name: &Name, axes: &'a [Axis], body: &'a Expr) {
        let depth = self.scope.visible.len();
        let reducer = Reducer::named(&name.text).ok_or_else(|| {
            let mut help = offer(slip_for(&name.text, Reducer::all().map(Reducer::name)));
            if help.is_empty() {
                help = format!(
                    "\nthe reducers are {}",
                    listed(Reducer::all().map(Reducer::name))
                );
            }
            self.errors
                .report(name.span(), format!("`{name}` is not a reducer{help}"))
        });
        let binders = match reducer {
            Ok(Reducer::Dropping(_)) => self
                .bind(axes, BoundBy::Reducer)
                .map(|bound| bound.concat()),
            Ok(Reducer::Keeping(_)) => all(axes.iter().map(|axis| self.along(name, axis))),
            Err(reported) => {
                // It may have been meant to bind its indices, or to work along bound ones.
                for axis in axes {
                    if self.scope.find(&axis.to_string()).is_none() {
                        self.bind(std::slice::from_ref(axis), BoundBy::Reducer).ok();
                    }
                }
                Err(reported)
            }
        };
        let in_subscript = std::mem::take(&mut self.scope.in_subscript);
        self.scan(body, true);
        self.scope.in_subscript = in_subscript;
        self.scope.visible.truncate(depth);
        let role = match (reducer, binders) {
            (Ok(_), Ok(binders)) if binders.is_empty() => {
                let message = format!(
                    "`{name}` names no index\nhelp: write `{name}[i](x[i])`, or `{name}[...](x[...])` for all axes"
                );
                Role::Broken(self.errors.report(name.span(), message))
            }
            (Ok(reducer), Ok(binders)) => Role::Reducer(reducer, binders),
            (Err(reported), _) | (_, Err(reported)) => Role::Broken(reported),
        };
        self.scope.assign(expr, role);
    }

    /// An index of `softmax` or its kin, which something else must have bound.
    fn along(&mut self, function: &Name, axis: &'a Axis) -> Result<usize> {
        let (name, place) = match axis {
            Axis::Index(Binder { name, extent: None }) => (name.text.as_str(), name.span().into()),
            Axis::Rest(place) => (REST, *place),
            Axis::Index(_) | Axis::Merged(..) => {
                let message = format!(
                    "`{function}` works along indices that are bound elsewhere, so it takes only their names"
                );
                return self.errors.fail(function.span(), message);
            }
        };
        Ok(self.scope.mention(name, place))
    }
}
