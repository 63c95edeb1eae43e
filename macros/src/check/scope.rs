//! The indices that a statement has bound so far, and how it has used them.

use std::collections::HashMap;
use std::rc::Rc;

use eingraph_ir::{Condition, NodeId};

use super::affine::Guard;
use super::index::{Binding, BoundBy, Limit, Part, Reducer};
use super::numbers::Needs;
use super::tree::Column;
use super::value::Value;
use crate::ast::{Expr, Name};
use crate::errors::{Place, Reported, Result};

/// The most that a side does.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Work {
    /// Views, and arithmetic on small tensors.
    #[default]
    Light,
    /// As little, but it may fail.
    Fallible,
    Elementwise,
    /// A call, a loop, or a product or a reduction of large tensors.
    Heavy,
    Assigns,
}

#[derive(Default)]
pub(super) struct Deferred {
    /// Each from its first row up to its end, in order.
    pub(super) runs: Vec<(usize, usize)>,
    pub work: Work,
    /// How it comes to an `on`, if it does.
    pub place: Option<Rc<str>>,
}

impl Deferred {
    pub fn absorb(&mut self, other: Self) {
        self.runs.extend(other.runs);
        self.runs.sort_unstable();
        self.runs.dedup_by(|later, earlier| {
            let adjoins = earlier.1 == later.0;
            earlier.1 = if adjoins { later.1 } else { earlier.1 };
            adjoins
        });
        self.work = self.work.max(other.work);
        self.place = self.place.take().or(other.place);
    }

    pub fn holds(&self, row: NodeId) -> bool {
        let next = self.runs.partition_point(|&(_, end)| end <= row.0);
        self.runs
            .get(next)
            .is_some_and(|&(start, _)| start <= row.0)
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = NodeId> {
        self.runs
            .iter()
            .flat_map(|&(start, end)| start..end)
            .map(NodeId)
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

#[derive(Default)]
pub(super) struct Scope<'a> {
    pub bindings: Vec<Binding<'a>>,
    pub accesses: Vec<Access<'a>>,
    /// By the address of the expression, which is borrowed for as long as the scope lives.
    pub(super) roles: HashMap<*const Expr, Role>,
    /// The rows so far of each side of an `if`, and of each test after its first.
    pub deferred: HashMap<*const Expr, Deferred>,
    /// The binders around the expression being scanned.
    pub(super) visible: Vec<usize>,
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

    pub(super) fn add(&mut self, name: &'a str, place: Place, by: BoundBy) -> usize {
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

/// What the `on` blocks of an item have done so far.
#[derive(Default)]
pub(super) struct Places {
    /// How each was come to: in the item itself, or through a call.
    pub(super) met: Vec<Rc<str>>,
    /// The axis that those around the statement split, if they do.
    pub(super) split: Option<usize>,
}

impl Places {
    pub fn count(&self) -> usize {
        self.met.len()
    }

    /// How the first was come to, after `count` others.
    pub fn since(&self, count: usize) -> Option<Rc<str>> {
        self.met.get(count).cloned()
    }
}
