//! What only a `fn` may have: `#[grad]` or `#[recompute]`, and a Rust function for a body.

use proc_macro2::{Delimiter, Span, TokenTree};

use super::cursor::Cursor;
use crate::ast::{Attribute, Derivative, ExprKind, Path, Prefix};
use crate::errors::Result;

impl Cursor<'_> {
    /// Takes the attributes that are ours out of the prefix of an item with this `keyword`.
    pub(super) fn derivative(&mut self, prefix: &mut Prefix, keyword: &str) -> Option<Derivative> {
        let is_ours = |attribute: &mut Attribute| matches!(&*attribute.word, "grad" | "recompute");
        let mut found = None;
        for attribute in prefix.attributes.extract_if(.., is_ours) {
            let Ok((derivative, span)) = self.own_attribute(&attribute) else {
                continue;
            };
            let word = &attribute.word;
            let message = match (keyword, &derivative) {
                ("graph" | "struct", _) => {
                    format!("`#[{word}]` belongs on a `fn`, not on a `{keyword}`")
                }
                ("extern", Derivative::Recompute) => {
                    "an `extern fn` has no body for a gradient to compute again\n\
                     help: give it a rule, as in `#[grad = rule]`"
                        .to_owned()
                }
                _ if found.is_some() => {
                    "a `fn` has one `#[grad]` or one `#[recompute]`, not more".to_owned()
                }
                _ => {
                    found = Some(derivative);
                    continue;
                }
            };
            self.errors.report(span, message);
        }
        found
    }

    fn own_attribute(&mut self, attribute: &Attribute) -> Result<(Derivative, Span)> {
        let mut tokens = Cursor::new(attribute.tokens.clone(), self.span(), self.errors);
        tokens.advance(1);
        let brackets = tokens.group(Delimiter::Bracket, "`[`")?;
        let derivative = tokens.inside(&brackets, |inner| {
            inner.advance(1);
            if attribute.word == "recompute" {
                return match inner.is_done() {
                    true => Ok(Derivative::Recompute),
                    false => inner.errors.fail(brackets.span(), "`#[recompute]` takes nothing"),
                };
            }
            let rule = inner.eat("=").then(|| inner.expr()).transpose()?;
            match rule.map(|rule| rule.kind) {
                Some(ExprKind::Name(name)) => Ok(Derivative::Rule(Path::from(&name))),
                Some(ExprKind::Path(path)) => Ok(Derivative::Rule(path)),
                _ => inner.errors.fail(
                    brackets.span(),
                    "`grad` names the function that gives the gradient\nhelp: write it as in `#[grad = rule]`",
                ),
            }
        });
        Ok((derivative?, brackets.span()))
    }

    /// The `= my::function;` that ends an `extern fn`. `header` tells whether all has parsed so far.
    pub(super) fn kernel(&mut self, header: Result<()>) -> Result<Path> {
        let path = header.and_then(|()| {
            if !self.eat("=") {
                let message = "an `extern fn` ends with the Rust function that computes it\n\
                               help: write it as in `extern fn f(x: f64[]) -> f64[] = my::f;`";
                return self.errors.fail(self.span(), message);
            }
            let path = self.rust_path()?;
            match self.sees(";") {
                true => Ok(path),
                false => self.expected("`;`"),
            }
        });
        while !(self.is_done() || self.sees_item() || self.eat(";")) {
            self.advance(1);
        }
        path
    }

    /// A path with any generic arguments, which is for rustc to make sense of.
    fn rust_path(&mut self) -> Result<Path> {
        let (start, first, mut angles) = (self.position(), self.span(), 0_usize);
        let mut follows_name = false;
        while let Some(token) = self.peek(0) {
            let is_name = matches!(token, TokenTree::Ident(_));
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ';' => break,
                TokenTree::Punct(mark) if mark.as_char() == '<' => angles += 1,
                TokenTree::Punct(mark) if mark.as_char() == '>' && angles > 0 => angles -= 1,
                TokenTree::Punct(mark) if mark.as_char() == ':' => {}
                _ if angles > 0 || (is_name && !follows_name) => {}
                _ => break,
            }
            follows_name = is_name;
            self.advance(1);
        }
        if self.position() == start {
            return self.expected("the path of a Rust function");
        }
        let tokens = self.since(start);
        Ok(Path {
            text: tokens.to_string().replace(' ', ""),
            tokens,
            place: self.place_from(first),
        })
    }
}
