//! The functions that every block knows: how each reads its arguments, and which rule it runs.

use eingraph_ir::{Axes, DType, Function, NodeId, Op};

use super::Checker;
use super::value::{Value, Want};
use super::vocabulary::{Builtin, COMPOSED};
use crate::ast::{Call, Expr, ExprKind};
use crate::errors::{Result, all};
use crate::print::{brief, counted};

impl<'a> Checker<'a, '_> {
    pub(super) fn builtin(&self, call: &Call) -> Option<Builtin> {
        let name = &call.callee.text;
        let own = Builtin::called(call).filter(|_| self.block.function(name, self.item).is_none());
        own.or_else(|| self.extreme_function(call).map(Builtin::Map))
    }

    pub(super) fn call_builtin(
        &mut self,
        builtin: Builtin,
        call: &'a Call,
        expr: &'a Expr,
        want: &Want,
    ) -> Result<Value> {
        let arguments = self.arguments(builtin, call)?;
        let place = call.callee.place;
        let elem_only = Want::elem(want.elem.clone());
        let node = match builtin {
            Builtin::Map(Function::Complex) => {
                let parts = want.elem.as_ref().map(|elem| elem.real());
                return self.function_of(Function::Complex, &arguments, &Want::elem(parts), place);
            }
            Builtin::Map(function) => return self.function_of(function, &arguments, want, place),
            Builtin::Composite(composite) => {
                let want = match composite.is_test() {
                    true => want.with(None),
                    false => want.clone(),
                };
                return self.in_domain(composite.takes(), &arguments, &want, |checker, want| {
                    let values = checker.operands(&arguments, want)?;
                    checker.elementwise(&values, place, |b, x| b.composite(composite, x))
                });
            }
            Builtin::Einsum => self.einsum(call, &elem_only),
            Builtin::Tensordot => self.tensordot(&arguments, expr, &elem_only),
            Builtin::Reshape => {
                let x = self.whole(arguments[0], &elem_only);
                let extents = self.entries(arguments[1], "a shape such as `[B, H * D]`")?;
                let shape = self.with_rest(extents, Self::extent)?;
                self.build(&[&x?], arguments[1].place, |b, x| b.reshape(x[0], shape))
            }
            Builtin::Transpose => {
                let x = self.whole(arguments[0], &elem_only);
                let order = arguments
                    .get(1)
                    .map(|order| self.integers(order))
                    .transpose()?;
                let x = x.map(|x| blame(x, arguments.get(1)))?;
                self.require_named_axes(&x, 0..usize::MAX, "`transpose`")?;
                self.build(&[&x], place, |b, x| b.transpose(x[0], order.as_deref()))
            }
            Builtin::Concat => {
                let axis = arguments.get(1).map_or(Ok(0), |axis| self.integer(axis));
                let parts = self.entries(arguments[0], "a list of tensors such as `[a, b]`")?;
                let parts: Vec<_> = parts.iter().collect();
                let (parts, axis) = (self.operands_by(&parts, &elem_only, Self::whole)?, axis?);
                for part in &parts {
                    let counted = match usize::try_from(axis) {
                        Ok(axis) => 0..axis + 1,
                        Err(_) => self.ty(part).rank().saturating_add_signed(axis)..usize::MAX,
                    };
                    self.require_named_axes(part, counted, "`concat`")?;
                }
                self.build(&parts.iter().collect::<Vec<_>>(), place, |b, x| {
                    b.concat(x, axis)
                })
            }
            Builtin::Fill(one) => self.fill(one, arguments.first().copied(), expr, want),
            Builtin::Random(is_normal) => self.random(is_normal, &arguments, expr, want),
            Builtin::FoldIn => {
                let want = Want::elem(Some(DType::I64.into()));
                let values = self.operands(&arguments, &want)?;
                return self.folded(values, place);
            }
            Builtin::Ensure => self.ensure(&arguments, want),
            Builtin::Pad => self.pad(&arguments, &elem_only),
            Builtin::StopGradient => {
                let x = self.value(arguments[0], want)?;
                return self.elementwise(&[x], place, |b, x| b.apply(Op::StopGradient, x));
            }
            Builtin::Assign | Builtin::Derive(_) => {
                let result = self.single_result(call, expr, &want.clone().into())?;
                return self.tensor(result);
            }
            Builtin::Arange => {
                let (extent, elem) = (self.length(arguments[0])?, want.number_or(DType::I64));
                self.build(&[], place, |b, _| b.apply(Op::Iota { elem, extent }, &[]))
            }
            Builtin::Eye => {
                let extent = self.length(arguments[0])?;
                let elem = want.elem.clone().unwrap_or(DType::F64.into());
                self.build(&[], place, |builder, _| builder.eye(extent, elem))
            }
        };
        Ok(Value::of(expr, node?))
    }

    /// The arguments in order, with a named one last.
    pub(super) fn arguments(&mut self, builtin: Builtin, call: &'a Call) -> Result<Vec<&'a Expr>> {
        let (name, (fewest, most)) = (&call.callee.text, builtin.arity());
        let example = COMPOSED.iter().find(|(known, ..)| known == name);
        let help = example.map_or(String::new(), |(.., example)| {
            format!("\nhelp: call it as in `{example}`")
        });
        let mut arguments: Vec<_> = call.arguments.iter().collect();
        let mut fewest = fewest;
        for (position, (keyword, value)) in call.keywords.iter().enumerate() {
            if builtin.keyword() != Some(&keyword.text) || position > 0 {
                let message = format!("`{name}` has no argument called `{keyword}`{help}");
                return self.errors.fail(keyword.span(), message);
            }
            // Among any number of operands, an order can't be told by its position.
            if !matches!(builtin, Builtin::Einsum) {
                arguments.push(value);
                fewest = most;
            }
        }
        if (fewest..=most).contains(&arguments.len()) {
            return Ok(arguments);
        }
        let takes = match most - fewest {
            0 => counted(most, "argument", "arguments"),
            1 => format!("{fewest} or {most} arguments"),
            _ if matches!(builtin, Builtin::FoldIn) => "a seed and some numbers".to_owned(),
            _ => "an equation and its operands".to_owned(),
        };
        let message = format!(
            "`{name}` takes {takes} but is given {}{help}",
            arguments.len()
        );
        self.errors.fail(call.callee.place, message)
    }

    fn tensordot(&mut self, arguments: &[&'a Expr], expr: &Expr, want: &Want) -> Result<NodeId> {
        let values = self.operands_by(&arguments[..2], want, Self::whole);
        let axes = arguments.get(2).map(|axes| self.axes(axes)).transpose()?;
        let (values, axes) = (values?, axes.unwrap_or_default());
        for value in &values {
            self.require_named_axes(value, 0..usize::MAX, "`tensordot`")?;
        }
        let rule = |builder: &mut eingraph_ir::Builder<'_>, x: &[NodeId]| {
            builder.tensordot(x[0], x[1], &axes)
        };
        let place = arguments.get(2).map_or(expr.place, |axes| axes.place);
        self.build(&[&values[0], &values[1]], place, rule)
    }

    fn axes(&mut self, expr: &'a Expr) -> Result<Axes> {
        let (ExprKind::List(entries) | ExprKind::Tuple(entries)) = &expr.kind else {
            return self.integer(expr).map(Axes::Count);
        };
        Ok(Axes::Lists(if entries.iter().any(Expr::is_list) {
            all(entries.iter().take(2).map(|entry| self.integers(entry)))?
        } else {
            vec![self.integers(expr)?]
        }))
    }

    fn integers(&mut self, list: &'a Expr) -> Result<Vec<isize>> {
        let entries = self.entries(list, "a list of axes such as `[1, 0]`")?;
        all(entries.iter().map(|entry| self.integer(entry)))
    }

    /// The entries of a list. A tuple serves as one.
    pub(super) fn entries(&mut self, list: &'a Expr, expected: &str) -> Result<&'a [Expr]> {
        match &list.kind {
            ExprKind::List(entries) | ExprKind::Tuple(entries) => Ok(entries),
            _ => {
                let message = format!("expected {expected}, found `{}`", brief(list));
                self.errors.fail(list.place, message)
            }
        }
    }
}

/// Moves errors about `value` to the argument that names its axes, if there is one.
fn blame(value: Value, axes: Option<&&Expr>) -> Value {
    Value {
        place: axes.map_or(value.place, |axes| axes.place),
        ..value
    }
}
