//! Numbers and bracketed lists as tensors.

use eingraph_ir::{DType, Function, NodeId, Number, Op};

use super::Checker;
use super::value::Want;
use super::vocabulary::named_number;
use crate::ast::{Expr, ExprKind};
use crate::errors::{Place, Result};
use crate::print::brief;

fn own_type(numbers: &[Number]) -> DType {
    if numbers
        .iter()
        .any(|number| matches!(number, Number::Float(_)))
    {
        DType::F64
    } else {
        DType::I64
    }
}

impl<'a> Checker<'a, '_> {
    pub(super) fn number(
        &mut self,
        number: Number,
        suffix: Option<DType>,
        want: &Want,
        place: Place,
    ) -> Result<NodeId> {
        let elem = suffix.map_or_else(|| want.number_or(own_type(&[number])), Into::into);
        let node = self.build(&[], place, |builder, _| builder.scalar(number, elem))?;
        Ok(suffix.map_or(node, |_| self.store.closed(node)))
    }

    /// `[a, b, …]` stacks tensors of one type along a new first axis.
    pub(super) fn list(
        &mut self,
        items: &'a [Expr],
        expr: &'a Expr,
        want: &Want,
    ) -> Result<NodeId> {
        let mut numbers = Vec::new();
        if let Some(shape) = self.flatten(expr, &mut numbers) {
            let is_bool = |number: &Number| matches!(number, Number::Bool(_));
            let elem = match (numbers.first(), &want.elem) {
                (Some(first), _) if is_bool(first) => DType::Bool.into(),
                (None, Some(elem)) => elem.clone(),
                _ => want.number_or(own_type(&numbers)),
            };
            let numbers = numbers.into();
            let op = Op::Literal {
                elem,
                shape,
                numbers,
            };
            return self.build(&[], expr.place, |builder, _| builder.apply(op, &[]));
        }
        let exprs: Vec<_> = items.iter().collect();
        let rows = self.operands_by(&exprs, &Want::elem(want.elem.clone()), Self::whole)?;
        let rows: Vec<_> = rows.iter().collect();
        self.build(&rows, expr.place, |builder, rows| {
            let (operands, conditions) = builder.inspect(rows);
            for (position, row) in operands.iter().enumerate() {
                let first = operands[0];
                let mistake = || {
                    let message = format!(
                        "the entries of a list need one type, but {} and {}",
                        first.typed(),
                        row.typed()
                    );
                    eingraph_ir::RuleError::new(message).at(position)
                };
                if (&row.ty.elem, row.ty.rank()) != (&first.ty.elem, first.ty.rank()) {
                    return Err(mistake());
                }
                let mut extents = first.ty.shape.iter().zip(&row.ty.shape);
                extents.try_for_each(|(a, b)| conditions.equal(a, b, mistake))?;
            }
            let raised = rows.iter().map(|&row| builder.insert_axes(row, &[0]));
            let raised = raised.collect::<std::result::Result<Vec<_>, _>>()?;
            builder.concat(&raised, 0)
        })
    }

    /// Appends the numbers of a regular nest of plain literals, and returns its shape.
    fn flatten(&self, expr: &Expr, numbers: &mut Vec<Number>) -> Option<Vec<usize>> {
        let ExprKind::List(items) = &expr.kind else {
            numbers.push(self.plain_number(expr)?);
            return Some(Vec::new());
        };
        let mut inner = None;
        for item in items {
            let shape = self.flatten(item, numbers)?;
            if *inner.get_or_insert_with(|| shape.clone()) != shape {
                return None;
            }
        }
        Some([vec![items.len()], inner.unwrap_or_default()].concat())
    }

    pub(super) fn plain_number(&self, expr: &Expr) -> Option<Number> {
        match &expr.kind {
            ExprKind::Number(number, None | Some(DType::Bool)) => Some(*number),
            ExprKind::Name(name) if self.is_untyped(expr) => named_number(name),
            ExprKind::Unary(Function::Neg, inner) => match self.plain_number(inner)? {
                Number::Float(value) => Some(Number::Float(-value)),
                Number::Int(_) | Number::Bool(_) => None,
            },
            _ => None,
        }
    }

    /// An integer that the macro itself must know, such as an axis.
    pub(super) fn integer(&mut self, expr: &Expr) -> Result<isize> {
        if let ExprKind::Number(Number::Int(value), _) = expr.kind
            && let Ok(value) = isize::try_from(value)
        {
            return Ok(value);
        }
        let message = format!(
            "expected an integer literal, found `{}`\n\
             axes decide the shape of the result, so the macro must see them",
            brief(expr)
        );
        self.errors.fail(expr.place, message)
    }
}
