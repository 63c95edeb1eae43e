//! The binding rule of index notation: every index is bound once, by the left side or by a
//! reducer around it.
//!
//! An index's extent may come from a subscript far from its first use, so a whole right side is
//! scanned before any of it is lowered. The scan ties each name to its binder and leaves a
//! [`Role`] for the expressions that involve one. It stops at operations on whole tensors, whose
//! arguments get a scope of their own.

use std::collections::HashMap;

use eingraph_ir::{Along, Condition, DType, Extent, Reduction};

use super::Checker;
use super::consts::looks_like_const;
use super::deferred::Deferred;
use super::guards::Guard;
use super::literal::named_number;
use super::subscript::Window;
use super::suggest::{offer, slip_for};
use super::tree::Column;
use super::untyped::Needs;
use super::value::{Value, has_matmul};
use super::windows::Limit;
use crate::ast::{Axis, Binder, Expr, ExprKind, Name};
use crate::errors::{Place, Reported, Result, all};
use crate::print::listed;

/// The name under which `...` is bound.
pub(super) const REST: &str = "...";

/// One axis of a value: a named index, or one of those that `...` stands for. Values keep their
/// axes in this order, which is that of the left side and then of the reducers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Index {
    pub binder: usize,
    pub part: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BoundBy {
    Left,
    Reducer,
    /// The shorthand may sum it; otherwise it is a mistake.
    Nothing,
}

pub(super) struct Binding<'a> {
    pub name: &'a str,
    pub place: Place,
    pub by: BoundBy,
    /// One extent for a name and any number for `...`, or `None` until they are found.
    pub extents: Option<Result<Vec<Extent>>>,
    pub is_stated: bool,
    /// How many subscripts mention it.
    pub uses: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Reducer {
    Dropping(Reduction),
    Keeping(Along),
}

impl Reducer {
    fn all() -> impl Iterator<Item = Self> {
        (Reduction::all().map(Self::Dropping)).chain(Along::ALL.map(Self::Keeping))
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|reducer| reducer.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Dropping(reduction) => reduction.name(),
            Self::Keeping(along) => along.name(),
        }
    }

    pub fn takes(self) -> &'static [DType] {
        match self {
            Self::Dropping(reduction) => reduction.takes(),
            Self::Keeping(along) => along.takes(),
        }
    }

    /// Whether it gives numbers of the type that it is given.
    pub fn keeps_type(self) -> bool {
        let gives_position =
            matches!(self, Self::Dropping(Reduction::Primitive(r)) if r.gives_position());
        !gives_position && self.takes() != [DType::Bool]
    }
}

pub(super) enum Role {
    /// A tensor read at subscripts, by its position in [`Scope::accesses`].
    Access(usize),
    /// An index used as a value.
    Index(usize),
    Reducer(Reducer, Vec<usize>),
    /// In an expression on records, the value for each column, or one value for all.
    Leaves(Vec<Value>),
    Broken(Reported),
}

#[derive(Clone)]
pub(super) struct Access<'a> {
    pub tensor: Result<Value>,
    pub parts: Vec<(Part<'a>, Place)>,
    pub conditions: Vec<Condition>,
    /// What the tensor needs, if it has no element type of its own.
    pub needs: Option<Needs>,
    /// The tests of the `if`s around it.
    pub guards: Vec<Guard<'a>>,
}

/// A subscript, with binders for its names.
#[derive(Clone)]
pub(super) enum Part<'a> {
    Bare(usize),
    Split(Vec<usize>),
    Rest(usize),
    /// Any other, even a fixed position.
    Window(Window<'a>),
}

impl Part<'_> {
    pub fn binders(&self) -> &[usize] {
        match self {
            Self::Bare(binder) | Self::Rest(binder) => std::slice::from_ref(binder),
            Self::Split(binders) => binders,
            Self::Window(_) => &[],
        }
    }

    /// Whether `binder` moves along this axis itself, and not through another tensor.
    pub fn follows(&self, binder: usize) -> bool {
        match self {
            Self::Window(window) => window.steps.iter().any(|(own, _)| *own == binder),
            _ => self.binders().contains(&binder),
        }
    }
}

#[derive(Default)]
pub(super) struct Scope<'a> {
    pub bindings: Vec<Binding<'a>>,
    pub accesses: Vec<Access<'a>>,
    /// By the address of the expression, which is borrowed for as long as the scope lives.
    roles: HashMap<*const Expr, Role>,
    /// The rows so far of each side of an `if`, and of each test after its first.
    pub deferred: HashMap<*const Expr, Deferred>,
    /// The binders around the expression being scanned.
    visible: Vec<usize>,
    /// What the affine subscripts ask of the indices, once their extents are being found.
    pub limits: Vec<Limit<'a>>,
    /// In a scatter, the position of the left side among the accesses.
    pub target: Option<usize>,
    /// Names that mean nothing so far, but may turn out to be unbound indices.
    pub unknown: Vec<(&'a Expr, &'a Name)>,
    /// The indices of enclosing scopes, which can't reach into this one.
    pub outer: Vec<&'a str>,
    /// Set once the scan has met a mistake, after which an index may lack an extent innocently.
    pub broken: Option<Reported>,
    /// The tests under which the expression being scanned is chosen.
    pub guards: Vec<Guard<'a>>,
    /// Whether a subscript is being scanned, in which a bare name is never a tensor.
    pub in_subscript: bool,
    /// In an expression on records, the column that is being checked.
    pub column: Option<(usize, Column)>,
}

impl<'a> Scope<'a> {
    pub fn role(&self, expr: &Expr) -> Option<&Role> {
        self.roles.get(&std::ptr::from_ref(expr))
    }

    pub fn assign(&mut self, expr: &'a Expr, role: Role) {
        if let Role::Broken(reported) = role {
            self.broken = Some(reported);
        }
        self.roles.insert(expr, role);
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let mut visible = self.visible.iter().copied();
        visible.find(|&binder| self.bindings[binder].name == name)
    }

    fn add(&mut self, name: &'a str, place: Place, by: BoundBy) -> usize {
        self.bindings.push(Binding {
            name,
            place,
            by,
            extents: None,
            is_stated: false,
            uses: 0,
        });
        self.bindings.len() - 1
    }

    pub fn unbound(&self, name: &str) -> Option<usize> {
        let mut bindings = self.bindings.iter();
        bindings.position(|binding| binding.by == BoundBy::Nothing && binding.name == name)
    }

    /// The binder of a name in a subscript.
    pub fn mention(&mut self, name: &'a str, place: Place) -> usize {
        let known = self.find(name).or_else(|| self.unbound(name));
        let binder = known.unwrap_or_else(|| self.add(name, place, BoundBy::Nothing));
        self.bindings[binder].uses += 1;
        binder
    }

    /// Has the left side bind every index that nothing else does.
    pub fn bind_the_rest(&mut self) {
        for (binder, binding) in self.bindings.iter_mut().enumerate() {
            if binding.by == BoundBy::Nothing {
                binding.by = BoundBy::Left;
                self.visible.push(binder);
            }
        }
    }

    /// Whether any subscript or index within `expr` has a binder that passes `test`.
    pub fn mentions(&self, expr: &Expr, test: &dyn Fn(usize) -> bool) -> bool {
        match self.role(expr) {
            Some(&Role::Access(access)) => {
                let parts = self.accesses[access].parts.iter();
                parts.map(|(part, _)| part).any(|part| match part {
                    Part::Window(window) => self.mentions(window.expr, test),
                    _ => part.binders().iter().any(|&binder| test(binder)),
                })
            }
            Some(&Role::Index(binder)) => test(binder),
            _ => expr
                .children()
                .iter()
                .any(|child| self.mentions(child, test)),
        }
    }
}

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
            match expr.kind {
                ExprKind::If(..) if position > 0 => self.in_part(child, |x| visit(x, child)),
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
