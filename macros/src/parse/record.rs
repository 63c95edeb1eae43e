//! The fields of a `struct` item, and of a literal of one.

use proc_macro2::{Delimiter, Group, TokenTree};

use super::cursor::Cursor;
use crate::ast::{Attribute, Expr, ExprKind, Literal, Member, Path, TypeExpr, TypeKind};
use crate::errors::Result;

impl Cursor<'_> {
    pub(super) fn member(&mut self) -> Result<Member> {
        let (start, mut key, mut is_frozen) = (self.span(), None, false);
        let mut prefix = self.prefix()?;
        for attribute in std::mem::take(&mut prefix.attributes) {
            match attribute.word.as_str() {
                "name" if key.is_none() => key = self.key(&attribute).ok(),
                "name" => drop(self.errors.report(start, "this field has two `#[name]`s")),
                "frozen" if attribute.tokens.to_string().contains(['(', '=']) => {
                    self.errors.report(start, "`#[frozen]` takes nothing");
                }
                "frozen" => is_frozen = true,
                "cfg" => {
                    let message = "`#[cfg]` applies to whole items, not to their fields";
                    self.errors.report(start, message);
                }
                _ => prefix.attributes.push(attribute),
            }
        }
        let mut declared = self.parameter()?;
        declared.ty = declared.ty.and_then(|ty| self.with_flag(ty));
        let declared = self.with_default(declared)?;
        if declared.name.text == "_" {
            return self
                .errors
                .fail(declared.name.span(), "expected a name, found `_`");
        }
        Ok(Member {
            prefix,
            key,
            is_frozen,
            declared,
        })
    }

    /// `ty`, and the `if Bias` that may follow it.
    fn with_flag(&mut self, ty: TypeExpr) -> Result<TypeExpr> {
        if !self.eat_word("if") {
            return Ok(ty);
        }
        let flag = self.expr()?;
        Ok(TypeExpr {
            place: ty.place.to(flag.place),
            kind: TypeKind::Optional(ty.into(), flag),
        })
    }

    fn key(&mut self, attribute: &Attribute) -> Result<String> {
        let mut tokens = Cursor::new(attribute.tokens.clone(), self.span(), self.errors);
        tokens.advance(1);
        let brackets = tokens.group(Delimiter::Bracket, "`[`")?;
        tokens.inside(&brackets, |inner| {
            inner.advance(1);
            if let (true, Some(TokenTree::Literal(literal))) = (inner.eat("="), inner.peek(0))
                && let syn::Lit::Str(text) = syn::Lit::new(literal.clone())
            {
                inner.advance(1);
                return Ok(text.value());
            }
            let message =
                "`name` takes a string\nhelp: write it as in `#[name = \"encoder.layer\"]`";
            inner.errors.fail(brackets.span(), message)
        })
    }

    pub(super) fn record(&mut self, name: Path, braces: &Group) -> Result<ExprKind> {
        let (mut fields, mut base) = (Vec::new(), None);
        self.list(braces, |inner| {
            if base.is_some() {
                return inner.expected("`}`");
            }
            if inner.eat("..") {
                base = Some(Box::new(inner.expr()?));
                return Ok(());
            }
            let field = inner.name("the name of a field")?;
            let value = match inner.eat(":") {
                true => inner.expr()?,
                false => Expr {
                    kind: ExprKind::Name(field.clone()),
                    place: field.span().into(),
                },
            };
            fields.push((field, value));
            Ok(())
        })?;
        Ok(ExprKind::Record(Literal { name, fields, base }))
    }
}
