//! Names that a scan could not bind: the shorthand sums them, or they get an error with its fix.

use eingraph_ir::{Bound, Function};

use super::Checker;
use super::index::{BoundBy, REST};
use super::product::factors;
use super::scope::Role;
use super::suggest::did_you_mean;
use crate::ast::{Axis, Expr, ExprKind, Name, Operator};
use crate::errors::Reported;
use crate::print::{brief, commas, listed};

/// The left side of index notation.
#[derive(Clone, Copy)]
pub(super) enum Left<'a> {
    Let(&'a Name, &'a [Axis]),
    /// That of a scatter.
    Positions,
}

impl<'a> Checker<'a, '_> {
    /// Settles every unbound name in the scanned `expr`, and returns the binders to sum.
    pub(super) fn settle(&mut self, expr: &'a Expr, left: Option<Left<'_>>) -> Vec<usize> {
        for (expr, name) in std::mem::take(&mut self.scope.unknown) {
            let role = match self.scope.unbound(&name.text) {
                Some(binder) => Role::Index(binder),
                None => Role::Broken(self.unknown_name(name)),
            };
            self.scope.assign(expr, role);
        }
        let bindings = &self.scope.bindings;
        let unbound = (0..bindings.len()).filter(|&binder| bindings[binder].by == BoundBy::Nothing);
        let mut unbound: Vec<_> = unbound.collect();
        if unbound.is_empty() {
            return unbound;
        }
        let is_product = left.is_some() && self.is_shorthand(expr);
        let summed = unbound
            .extract_if(.., |binder| is_product && bindings[*binder].uses > 1)
            .collect();
        if let Some(&first) = unbound.first() {
            // A subscript that failed may have hidden the other use that the shorthand needs.
            let hidden = self.scope.broken.filter(|_| is_product);
            let reported = hidden.unwrap_or_else(|| {
                let message = self.explain(&unbound, expr, left, is_product);
                self.errors
                    .report(self.scope.bindings[first].place, message)
            });
            self.scope.broken = Some(reported);
            for binder in unbound {
                self.scope.bindings[binder].extents = Some(Err(reported));
            }
        }
        summed
    }

    /// Whether `expr` is a product of indexed tensors, times or over index-free scalars.
    fn is_shorthand(&self, expr: &'a Expr) -> bool {
        let is_free = |binder: usize| self.scope.bindings[binder].by != BoundBy::Reducer;
        let has_index = |expr: &Expr| self.scope.mentions(expr, &is_free);
        let (factors, _) = factors(expr, &has_index);
        (factors.iter()).all(|factor| {
            !has_index(factor.expr) || (!factor.divides && self.is_tensor(factor.expr))
        })
    }

    /// Whether `expr` is an indexed tensor, perhaps negated, cast or conjugated.
    fn is_tensor(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Unary(Function::Neg, inner) | ExprKind::Cast(inner, _) => {
                self.is_tensor(inner)
            }
            ExprKind::Call(call) if call.callee.text == Function::Conj.name() => call
                .arguments
                .iter()
                .all(|argument| self.is_tensor(argument)),
            kind => matches!(kind, ExprKind::Subscripted(..)),
        }
    }

    fn explain(
        &self,
        unbound: &[usize],
        expr: &'a Expr,
        left: Option<Left<'_>>,
        is_product: bool,
    ) -> String {
        let bindings = &self.scope.bindings;
        let names: Vec<_> = unbound
            .iter()
            .map(|&binder| bindings[binder].name)
            .collect();
        if let Some(name) = names.iter().find(|name| self.scope.outer.contains(name)) {
            return out_of_reach(name);
        }
        let (all, indices) = (listed(&names), commas(&names));
        let mut message = match (&names[..], is_product) {
            ([_], true) => format!("index {all} occurs once and is not on the left side"),
            (_, true) => format!("{all} each occur once and are not on the left side"),
            ([_], false) => format!("index {all} is not bound"),
            (_, false) => format!("indices {all} are not bound"),
        };
        let unused = bindings
            .iter()
            .find(|b| b.by == BoundBy::Left && b.uses == 0 && !b.is_stated);
        let is_along = |expr: &Expr| self.kept_by(expr, unbound);
        let name = names[0];
        let help = if name.starts_with(char::is_uppercase) && bindings[unbound[0]].uses == 1 {
            format!("if `{name}` is a Rust const, write `{{{name}}}`")
        } else if let Some(read) = self
            .as_position(name)
            .filter(|_| bindings[unbound[0]].uses == 1 || !is_product)
        {
            format!(
                "in a subscript a bare name is an index; to read the tensor `{name}`, write `{read}`"
            )
        } else if let (Some(unused), [_]) = (unused.filter(|b| b.name != REST), &names[..]) {
            format!(
                "did you mean `{}`, which the right side never uses?",
                unused.name
            )
        } else {
            let kept = match left {
                Some(Left::Positions) => format!(
                    "{}[…, {indices}]",
                    self.defining.map_or("y", |name| &name.text)
                ),
                Some(Left::Let(name, [])) => format!("let {name}[{indices}] = …"),
                Some(Left::Let(name, axes)) => {
                    format!("let {name}[{}, {indices}] = …", commas(axes))
                }
                None => {
                    let name = self.defining.map_or("y", |name| &name.text);
                    format!("let {name}[{indices}] = …")
                }
            };
            let them = if names.len() == 1 { "it" } else { "them" };
            let keep = format!("to keep {them}, write `{kept}`");
            if is_along(expr) {
                keep
            } else {
                if is_product && names.len() == 2 {
                    message += "\nhelp: to contract them with each other, give both one name";
                } else if left.is_some() && !is_product {
                    message += "\nonly a right side that is one product sums an index by itself";
                } else if left.is_none()
                    && unbound.iter().all(|&binder| bindings[binder].uses > 1)
                    && self.is_shorthand(expr)
                {
                    message += "\na product sums an index by itself only under a left side with brackets, as in `let y[] = …`";
                }
                let (term, smallest) = (
                    self.term_with(expr, unbound),
                    self.smallest_with(expr, unbound),
                );
                let sum = |part| format!("`sum[{indices}]({})`", brief(part));
                // A sum goes inside `relu(w[i] * x[i])` but around `abs(x[i] * w[i])`, so both are shown.
                let inner = match std::ptr::eq(term, smallest) {
                    true => String::new(),
                    false => format!(", or for only a part of that, {}", sum(smallest)),
                };
                format!(
                    "to sum over {them}, write {}{inner}\nhelp: {keep}",
                    sum(term)
                )
            }
        };
        format!("{message}\nhelp: {help}")
    }

    /// How to read the tensor `name`, if there is one that could be meant as a position.
    pub(super) fn as_position(&self, name: &str) -> Option<String> {
        let row = self.locals.tensor(name)?;
        let (ty, needs) = (self.store.ty(row), self.numbers.adaptable.get(&row));
        let indices = commas(["i", "j", "k", "…"].iter().take(ty.rank()));
        (ty.elem.is_in(Bound::Integer.members()) || needs.is_some_and(|needs| needs.may_be_whole()))
            .then(|| format!("{name}[{indices}]"))
    }

    /// Whether `softmax` or its kin works along one of `binders`, which a sum would not be meant for.
    fn kept_by(&self, expr: &Expr, binders: &[usize]) -> bool {
        matches!(self.scope.role(expr), Some(Role::Reducer(_, own)) if own.iter().any(|b| binders.contains(b)))
            || expr
                .children()
                .iter()
                .any(|child| self.kept_by(child, binders))
    }

    /// The smallest part of `expr` that holds every use of `binders`.
    fn smallest_with<'e>(&self, expr: &'e Expr, binders: &[usize]) -> &'e Expr {
        self.part_with(expr, binders, &|part| {
            !matches!(self.scope.role(part), Some(Role::Access(_)))
        })
    }

    /// The same among the terms that `expr` adds up.
    fn term_with<'e>(&self, expr: &'e Expr, binders: &[usize]) -> &'e Expr {
        let adds = Operator::Map(Function::Add).precedence();
        let is_sum = |part: &Expr| matches!(&part.kind, ExprKind::Chain(_, links) if links[0].operator.precedence() == adds);
        self.part_with(expr, binders, &is_sum)
    }

    fn part_with<'e>(
        &self,
        expr: &'e Expr,
        binders: &[usize],
        opens: &dyn Fn(&Expr) -> bool,
    ) -> &'e Expr {
        let mut children = expr.children();
        children.retain(|child| {
            self.scope
                .mentions(child, &|binder| binders.contains(&binder))
        });
        match children[..] {
            [only] if opens(expr) => self.part_with(only, binders, opens),
            _ => expr,
        }
    }

    pub(super) fn unknown_name(&mut self, name: &Name) -> Reported {
        let text = name.text.as_str();
        let message = if self.scope.outer.contains(&text) {
            out_of_reach(text)
        } else if self.block.functions.contains_key(text)
            || super::vocabulary::Builtin::named(text).is_some()
        {
            format!("`{name}` is a function, not a tensor\nhelp: call it, as in `{name}(x)`")
        } else if self.block.record(text).is_some() {
            format!("`{name}` is the type of a record, not a value")
        } else if self.dimension(text).is_some() {
            format!("`{name}` is a dimension, not a tensor")
        } else {
            let known = self
                .locals
                .names()
                .chain(self.dimension_names())
                .chain(["inf", "nan"]);
            format!("cannot find tensor `{name}`{}", did_you_mean(text, known))
        };
        self.errors.report(name.span(), message)
    }
}

fn out_of_reach(index: &str) -> String {
    format!(
        "index `{index}` can't be used here, in an operation on whole tensors\n\
         help: subscript the result instead, as in `f(x)[{index}]` or `(a @ b)[{index}]`"
    )
}
