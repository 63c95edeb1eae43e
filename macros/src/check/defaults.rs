//! What a call passes for a parameter that it leaves out: an extent, a literal, or a formula of the
//! callee's dimensions.

use eingraph_ir::table::{Form, Step};
use eingraph_ir::{Bound, DType, Elem, NodeId, Op, Type};

use super::Checker;
use super::callable::Callable;
use super::clues::{Clues, value_in};
use super::unit::{DefaultValue, Formula, Port};
use super::value::Want;
use super::vocabulary::{Builtin, named_number};
use crate::ast::{Expr, ExprKind, ItemKind, Name};
use crate::errors::{Result, all};
use crate::print::brief;

impl<'a> Checker<'a, '_> {
    /// What a call of a `fn` may leave out. The values of a `struct`'s fields are for `init`.
    pub(super) fn defaults(
        &mut self,
        parameters: &[(&Name, Port)],
    ) -> Result<Vec<Option<DefaultValue>>> {
        let is_fn = matches!(self.item.kind, ItemKind::Fn { .. });
        let written = self.item.parameters().into_iter().zip(parameters);
        all(written.map(|(parameter, (name, port))| {
            let default = parameter.default.as_ref().filter(|_| is_fn);
            (default.map(|expr| self.default_value(name, port, expr))).transpose()
        }))
    }

    fn default_value(&mut self, name: &Name, port: &Port, expr: &'a Expr) -> Result<DefaultValue> {
        let Port::Value(ty) = port else {
            return self.length(expr).map(DefaultValue::Size);
        };
        let elem = &ty.columns[0].elem;
        let is_float =
            elem.is_in(Bound::Field.members()) && self.generics.record_of(elem).is_none();
        let message = match self.plain_number(expr) {
            _ if !matches!(ty.form, Form::Tensor | Form::Leaves(_)) => {
                format!("`{name}` is {ty}, and only a tensor or a `usize` may have a default")
            }
            Some(number) if elem.always(|dtype| number.fits(dtype)) => {
                return Ok(DefaultValue::Number(number));
            }
            Some(_) => format!("`{name}` holds {elem}, so `{expr}` cannot be its default"),
            None if is_float && self.is_formula(expr) => return self.formula(name, elem, expr),
            None => format!(
                "the default of a tensor is a literal, which fills it, and `{}` is not one\n\
                 for floats it may also be a formula of literals and dimensions, such as `1 / sqrt(D)`",
                brief(expr)
            ),
        };
        self.errors.fail(expr.place, message)
    }

    /// Whether `expr` means the same in every block.
    fn is_formula(&self, expr: &Expr) -> bool {
        let is_allowed = match &expr.kind {
            ExprKind::Number(..)
            | ExprKind::Unary(..)
            | ExprKind::Chain(..)
            | ExprKind::Cast(..) => true,
            ExprKind::Name(name) => {
                self.dimension(&name.text).is_some() || named_number(name).is_some()
            }
            ExprKind::Call(call) => matches!(
                self.builtin(call),
                Some(Builtin::Map(_) | Builtin::Composite(_))
            ),
            _ => false,
        };
        is_allowed && expr.children().iter().all(|child| self.is_formula(child))
    }

    fn formula(&mut self, name: &Name, elem: &Elem, expr: &'a Expr) -> Result<DefaultValue> {
        let start = self.store.rows.len();
        let value = self.whole(expr, &Want::elem(Some(elem.clone())))?;
        if self.ty(&value).elem != *elem {
            let message = format!("`{name}` holds {elem}, so `{expr}` cannot be its default");
            return self.errors.fail(expr.place, message);
        }
        let rows = (start..=value.node.0).map(|row| {
            let Step::Apply(op) = &self.store.rows[row].step else {
                unreachable!("a formula holds only elementwise operations");
            };
            let inputs = self.store.rows[row].inputs.iter().map(|x| x.0 - start);
            (
                op.clone(),
                inputs.collect(),
                self.store.ty(NodeId(row)).elem.clone(),
            )
        });
        Ok(DefaultValue::Formula(rows.collect()))
    }

    /// Adds the rows of a default, and gives the last. `None` if the `clues` lack one of its dimensions.
    pub(super) fn add_formula(
        &mut self,
        formula: &Formula,
        callable: &Callable<'a>,
        clues: &Clues,
    ) -> Option<NodeId> {
        let elems = clues
            .elems
            .iter()
            .map(|elem| elem.clone().unwrap_or(DType::F64.into()));
        let (elems, start) = (Vec::from_iter(elems), self.store.rows.len());
        let mut last = None;
        for (op, inputs, elem) in formula {
            let op = op.substitute(&value_in(&clues.dimensions), &elems);
            if let Op::Size { extent, .. } = &op
                && (extent.symbols().iter()).any(|symbol| callable.generics.declares(symbol))
            {
                return None;
            }
            let inputs = inputs.iter().map(|input| NodeId(start + input)).collect();
            let ty = Type::new(elem.substitute(&elems), Vec::new());
            let row = self.store.add(Step::Apply(op), inputs, ty);
            self.store.note_untyped(row);
            last = Some(row);
        }
        last
    }
}
