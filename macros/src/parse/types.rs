//! Types: tensors, records, arrays and `usize`.

use eingraph_ir::DType;
use proc_macro2::Delimiter;

use super::cursor::Cursor;
use crate::ast::{Annotation, Operator, Parameter, Term, TypeArgument, TypeExpr, TypeKind};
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
            default: None,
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
        if self.word(0).is_none() && !self.sees("::") {
            return self.expected("a tensor type such as `f32[N, 3]`");
        }
        let is_real = self.word(3) == Some("Real") && !self.sees_at(4, "<");
        if self.sees("::") || (self.sees_at(1, "::") && !is_real) {
            return Ok(TypeKind::Record(self.path()?, self.type_arguments()?));
        }
        let elem = self.elem()?;
        if let Some(brackets) = self.eat_group(Delimiter::Bracket) {
            let extents = self.list(&brackets, |inner| inner.rest_or_expr())?;
            return Ok(TypeKind::Tensor(elem, extents));
        }
        if elem.real || DType::from_name(&elem.name.text).is_some() {
            return self.errors.fail(start, needs_brackets(&elem));
        }
        if elem.name.text == "usize" {
            return Ok(TypeKind::Size);
        }
        let name = (&elem.name).into();
        Ok(TypeKind::Record(name, self.type_arguments()?))
    }

    fn type_arguments(&mut self) -> Result<Vec<TypeArgument>> {
        let mut arguments = Vec::new();
        if !self.eat("<") {
            return Ok(arguments);
        }
        while !self.eat(">") {
            let name = (self.sees_at(1, "=").then(|| self.name("a name"))).transpose()?;
            self.advance(name.is_some().into());
            let value = match self.sees_type() {
                true => Term::Type(self.deeper(Self::ty)?),
                false => Term::Expr(self.operators_from(Operator::COMPARISON + 1)?),
            };
            arguments.push(TypeArgument { name, value });
            if !self.eat(",") && !self.sees(">") {
                return self.expected("`,` or `>`");
            }
        }
        Ok(arguments)
    }

    /// Whether brackets of either kind come next, or after a path.
    fn sees_type(&self) -> bool {
        let mut ahead = 0;
        while self.word(ahead).is_some() || self.sees_at(ahead, ":") {
            ahead += 1;
        }
        self.sees_group(ahead, Delimiter::Bracket) || (ahead > 0 && self.sees_at(ahead, "<"))
    }
}
