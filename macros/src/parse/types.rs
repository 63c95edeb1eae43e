//! Types: tensors, records, arrays and `usize`.

use eingraph_ir::DType;
use proc_macro2::Delimiter;

use super::cursor::Cursor;
use crate::ast::{Annotation, Operator, Parameter, TypeExpr, TypeKind};
use crate::errors::Result;
use crate::print::needs_brackets;

impl Cursor<'_> {
    /// `x: f32[B, 784]`.
    pub(super) fn parameter(&mut self) -> Result<Parameter> {
        let name = self.name("a name")?;
        let ty = if self.eat(":") {
            self.ty()
        } else {
            self.expected(&format!("`:` and a type, as in `{name}: f32[N]`"))
        };
        Ok(Parameter {
            name,
            is_mutable: false,
            ty,
        })
    }

    pub(super) fn annotation(&mut self) -> Result<Annotation> {
        let start = self.span();
        let (types, is_tuple) = match self.eat_group(Delimiter::Parenthesis) {
            Some(parentheses) => {
                let mut is_tuple = false;
                let types = self.list(&parentheses, |inner| {
                    let ty = inner.ty();
                    is_tuple |= inner.sees(",");
                    ty
                })?;
                if types.is_empty() {
                    return self.errors.fail(start, "expected at least one tensor type");
                }
                (types, is_tuple)
            }
            None => (vec![self.ty()?], false),
        };
        Ok(Annotation {
            types,
            is_tuple,
            place: self.place_from(start),
        })
    }

    fn ty(&mut self) -> Result<TypeExpr> {
        let start = self.span();
        let kind = self.type_kind()?;
        Ok(TypeExpr {
            kind,
            place: self.place_from(start),
        })
    }

    fn type_kind(&mut self) -> Result<TypeKind> {
        let start = self.span();
        if let Some(brackets) = self.eat_group(Delimiter::Bracket) {
            return self.inside(&brackets, |inner| {
                let entry = inner.ty()?;
                if !inner.eat(";") {
                    return inner.expected("`;` and the length of the array");
                }
                Ok(TypeKind::Array(entry.into(), inner.expr()?))
            });
        }
        if self.word(0).is_none() {
            return self.expected("a tensor type such as `f32[N, 3]`");
        }
        if self.sees_at(1, "::") && self.word(3) != Some("Real") {
            let message = "a type can't be a path, as a block knows only its own records\n\
                           help: move the `struct` into this block, or pass its tensors one by one";
            return self.errors.fail(start, message);
        }
        let elem = self.elem()?;
        if let Some(brackets) = self.eat_group(Delimiter::Bracket) {
            return Ok(TypeKind::Tensor(
                elem,
                self.list(&brackets, |inner| inner.expr())?,
            ));
        }
        if elem.real || DType::from_name(&elem.name.text).is_some() {
            return self.errors.fail(start, needs_brackets(&elem));
        }
        if elem.name.text == "usize" {
            return Ok(TypeKind::Size);
        }
        let mut arguments = Vec::new();
        if self.eat("<") {
            while !self.eat(">") {
                arguments.push(self.operators_from(Operator::COMPARISON + 1)?);
                if !self.eat(",") && !self.sees(">") {
                    return self.expected("`,` or `>`");
                }
            }
        }
        Ok(TypeKind::Record(elem.name, arguments))
    }
}
