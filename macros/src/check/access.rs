//! Scanning a tensor with its subscripts.

use eingraph_ir::DType;

use super::Checker;
use super::index::{BoundBy, Part, REST};
use super::numbers::Needs;
use super::scope::{Access, Role};
use super::tree::Wants;
use super::value::Value;
use super::vocabulary::looks_like_const;
use crate::ast::{Expr, ExprKind, Name, Operator};
use crate::errors::{Place, Result, all};
use crate::print::{brief, counted};

impl<'a> Checker<'a, '_> {
    /// Scans the left side of a scatter, which binds every index in its subscripts.
    pub(super) fn scan_left(&mut self, target: &'a Expr) {
        for subscript in target.children() {
            if let ExprKind::Stated(name, extent) = &subscript.kind
                && let Err(reported) = self.bind_index(name, Some(extent), BoundBy::Left)
            {
                self.scope.broken = Some(reported);
            }
        }
        self.scan(target, true);
        self.scope.bind_the_rest();
        if let Some(&Role::Access(access)) = self.scope.role(target) {
            self.scope.target = Some(access);
        }
    }

    /// Refuses `x[pos] = …` where `x[pos[]] = …` was meant. The left side would bind `pos` as an
    /// index, and write every position.
    pub(super) fn refuse_tensors_as_indices(&mut self, right: &Expr) {
        let Some(target) = self.scope.target else {
            return;
        };
        for binder in 0..self.scope.bindings.len() {
            let (scope, binding) = (&self.scope, &self.scope.bindings[binder]);
            let (name, parts) = (binding.name, &scope.accesses[target].parts);
            if binding.is_stated
                || !parts.iter().any(|(part, _)| part.follows(binder))
                || scope.mentions(right, &|own| own == binder)
            {
                continue;
            }
            let is_mask = |row| self.store.ty(row).elem == DType::Bool.into();
            let help = match self.as_position(name) {
                Some(read) => format!("to read the tensor `{name}`, write `{read}`"),
                None if self.locals.tensor(name).is_some_and(is_mask) => masked(name),
                None => continue,
            };
            let message = format!(
                "in a subscript a bare name is an index, so this would write at every `{name}`\n\
                 help: {help}\n\
                 help: if it is an index, give it another name"
            );
            let reported = self.errors.report(binding.place, message);
            self.scope.bindings[binder].extents = Some(Err(reported));
            self.scope.broken = Some(reported);
        }
    }

    pub(super) fn scan_access(&mut self, expr: &'a Expr, tensor: &'a Expr, subscripts: &'a [Expr]) {
        let needs = self.needs(tensor);
        let value = match &tensor.kind {
            ExprKind::Name(name) => self.local(name, tensor).and_then(|tree| self.tensor(tree)),
            ExprKind::Subscripted(base, _) if !self.is_part(tensor) => {
                self.tree(base, &Wants::default()).and_then(|_| {
                    let message = "subscripts go in one pair of brackets\nhelp: write `x[i, j]`";
                    self.errors.fail(expr.place.last, message)
                })
            }
            _ => self.whole(tensor, &Needs::want(needs)),
        };
        let parts: Vec<_> = subscripts
            .iter()
            .map(|s| Ok((self.part(s)?, s.place)))
            .collect();
        let tensor = all(parts.iter().cloned()).and(value);
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        let tensor = tensor.and_then(|tensor| self.check_rank(tensor, &parts, expr));
        if let Err(reported) = tensor {
            self.scope.broken = Some(reported);
        }
        self.scope
            .assign(expr, Role::Access(self.scope.accesses.len()));
        self.scope.accesses.push(Access {
            tensor,
            parts,
            conditions: Vec::new(),
            needs,
            guards: self.scope.guards.clone(),
        });
    }

    fn check_rank(
        &mut self,
        tensor: Value,
        parts: &[(Part<'_>, Place)],
        expr: &Expr,
    ) -> Result<Value> {
        let mut rests = parts
            .iter()
            .filter(|(part, _)| matches!(part, Part::Rest(_)));
        let has_rest = rests.next().is_some();
        if let Some((_, place)) = rests.next() {
            return self
                .errors
                .fail(*place, "`...` may occur once in a list of subscripts");
        }
        let (ty, given) = (self.ty(&tensor), parts.len() - usize::from(has_rest));
        if ty.rank() == given || (has_rest && ty.rank() > given) {
            return self.require_axes_for(tensor, parts);
        }
        let (name, axes) = (&tensor.label, counted(ty.rank(), "axis", "axes"));
        let help = if !matches!(expr.kind, ExprKind::Subscripted(..)) || self.is_part(expr) {
            "\nhelp: in index notation every axis needs one, and only a scalar may go without"
        } else if given < ty.rank() {
            "\nhelp: give each axis a subscript, or let `...` stand for several"
        } else {
            ""
        };
        let given = counted(given, "subscript", "subscripts");
        let message = format!("`{name}` has {axes} but is given {given}\n`{name}` is {ty}{help}");
        self.errors.fail(expr.place, message)
    }

    /// Refuses a subscript that falls on a `...` of the tensor's type.
    fn require_axes_for(&mut self, tensor: Value, parts: &[(Part<'_>, Place)]) -> Result<Value> {
        let (ty, mut axis) = (self.ty(&tensor), 0);
        for (part, place) in parts {
            if !matches!(part, Part::Rest(_)) && ty.shape[axis].as_rest().is_some() {
                let message = format!(
                    "`{}` is {ty}, and may have no axis for this subscript\n\
                     help: subscript the `...` of its type with `...`, or name more axes in that type",
                    tensor.label
                );
                return self.errors.fail(*place, message);
            }
            axis += part.width(ty.rank(), parts.len());
        }
        Ok(tensor)
    }

    fn part(&mut self, subscript: &'a Expr) -> Result<Part<'a>> {
        if let Some(binder) = self.subscript_index(subscript) {
            return Ok(Part::Bare(binder));
        }
        match &subscript.kind {
            ExprKind::Rest => Ok(Part::Rest(self.scope.mention(REST, subscript.place))),
            ExprKind::Tuple(factors) => {
                let binders = factors.iter().map(|factor| {
                    self.subscript_index(factor).ok_or_else(|| {
                        let message = format!(
                            "an axis splits into indices, and `{}` is not one",
                            brief(factor)
                        );
                        self.errors.report(factor.place, message)
                    })
                });
                all(binders).map(Part::Split)
            }
            ExprKind::Chain(_, links) if links[0].operator.precedence() == Operator::COMPARISON => {
                let test = brief(subscript);
                let message = format!(
                    "a subscript is an integer, but `{test}` is a test\nhelp: {}",
                    masked(&test)
                );
                self.errors.fail(subscript.place, message)
            }
            _ => {
                let outer = std::mem::replace(&mut self.scope.in_subscript, true);
                self.scan(subscript, true);
                self.scope.in_subscript = outer;
                self.window(subscript).map(Part::Window)
            }
        }
    }

    fn subscript_index(&mut self, expr: &'a Expr) -> Option<usize> {
        let (ExprKind::Name(name) | ExprKind::Stated(name, _)) = &expr.kind else {
            return None;
        };
        let is_number = self.dimension(&name.text).is_some() || self.is_counter(name);
        (self.scope.find(&name.text).is_some() || !is_number)
            .then(|| self.scope.mention(&name.text, expr.place))
    }

    /// A name inside a subscript that is more than that name.
    pub(super) fn scan_position(&mut self, expr: &'a Expr, name: &'a Name) {
        let is_bound = self.scope.find(&name.text).is_some()
            || self.dimension(&name.text).is_some()
            || self.is_counter(name);
        if looks_like_const(name) && !is_bound {
            let message = format!(
                "in a subscript a bare name is an index or a dimension\n\
                 help: write `{{{name}}}` for a Rust const"
            );
            let reported = self.errors.report(expr.place, message);
            self.scope.assign(expr, Role::Broken(reported));
        } else if let Some(binder) = self.subscript_index(expr) {
            self.scope.assign(expr, Role::Index(binder));
        }
    }
}

fn masked(test: &str) -> String {
    format!("to select by a mask, write `if {test} {{ … }} else {{ … }}`")
}
