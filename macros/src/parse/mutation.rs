//! Assignments, and the loops that repeat them.

use eingraph_ir::Function;
use proc_macro2::Delimiter;

use super::cursor::Cursor;
use crate::ast::{Assignment, Expr, ExprKind, For, Link, Operator};
use crate::errors::Result;

const COMPOUND: &[(&str, Operator)] = &[
    ("+=", Operator::Map(Function::Add)),
    ("-=", Operator::Map(Function::Sub)),
    ("*=", Operator::Map(Function::Mul)),
    ("/=", Operator::Map(Function::Div)),
    ("%=", Operator::Map(Function::Rem)),
    ("&=", Operator::Map(Function::And)),
    ("|=", Operator::Map(Function::Or)),
    ("@=", Operator::Matmul),
];

impl Cursor<'_> {
    pub(super) fn sees_assignment(&self) -> bool {
        let mut ahead = 1;
        loop {
            if self.sees_group(ahead, Delimiter::Bracket) {
                ahead += 1;
            } else if self.sees_at(ahead, ".") && self.word(ahead + 1).is_some() {
                ahead += 2;
            } else {
                break;
            }
        }
        let mut symbols = COMPOUND
            .iter()
            .map(|(symbol, _)| *symbol)
            .chain(["=", ":="]);
        symbols.any(|symbol| self.sees_at(ahead, symbol)) && !self.sees_at(ahead, "==")
    }

    pub(super) fn assignment(&mut self) -> Result<Assignment> {
        let start = self.span();
        let target = match self.eat_group(Delimiter::Parenthesis) {
            Some(parentheses) => {
                let targets = self.list(&parentheses, |inner| inner.target())?;
                self.finish(start, ExprKind::Tuple(targets))
            }
            None => self.target()?,
        };
        let (first, is_tuple) = (self.span(), matches!(target.kind, ExprKind::Tuple(_)));
        let compound = COMPOUND
            .iter()
            .find(|(symbol, _)| !is_tuple && self.eat(symbol));
        if compound.is_none() && !self.eat("=") {
            return self.expected("`=`");
        }
        let place = self.place_from(first);
        let mut value = self.deeper(Self::expr)?;
        if let Some(&(_, operator)) = compound {
            let link = Link {
                operator,
                place,
                operand: value,
            };
            value = self.finish(start, ExprKind::Chain(target.clone().into(), vec![link]));
        }
        Ok(Assignment {
            target,
            value,
            is_compound: compound.is_some(),
        })
    }

    fn target(&mut self) -> Result<Expr> {
        let start = self.span();
        let name = self.name("the name of a `let mut`")?;
        let name = self.finish(start, ExprKind::Name(name));
        self.suffixes(name, |inner| {
            let start = inner.span();
            if inner.word(0).is_none() || !inner.sees_at(1, ":") || inner.sees_at(1, "::") {
                return inner.subscript();
            }
            let name = inner.name("the name of an index")?;
            inner.advance(1);
            let extent = inner.expr()?;
            Ok(inner.finish(start, ExprKind::Stated(name, extent.into())))
        })
    }

    /// Takes the whole loop, even if its head is wrong.
    pub(super) fn repetition(&mut self) -> Result<For> {
        let head = self.range();
        while head.is_err() && !self.is_done() && !self.sees_group(0, Delimiter::Brace) {
            self.advance(1);
        }
        let braces = self.eat_group(Delimiter::Brace);
        let (head, Some(braces)) = (head?, braces) else {
            return self.expected("`{`");
        };
        let body = self.inside(&braces, |inner| Ok(inner.statements()))?;
        Ok(For { body, ..head })
    }

    fn range(&mut self) -> Result<For> {
        const EXAMPLE: &str = "help: write it as in `for i in 0..N { … }`";
        let keyword = self.span();
        if !self.eat_word("for") {
            let message = format!("a loop has a count that is known before it starts\n{EXAMPLE}");
            return self.errors.fail(keyword, message);
        }
        let variable = self.name("the name of the loop's variable")?;
        if !self.eat_word("in") {
            return self.expected("`in`");
        }
        if self.sees_group(0, Delimiter::Parenthesis)
            && self.sees_at(1, ".")
            && !self.sees_at(1, "..")
        {
            let message = "a range has no methods here, and counts up by one\n\
                           help: compute from the variable, as in `N - 1 - i` or `2 * i`";
            return self.errors.fail(self.span(), message);
        }
        let start = self.head()?;
        if !self.eat("..") {
            return self
                .errors
                .fail(start.place, format!("a loop runs over a range\n{EXAMPLE}"));
        }
        let is_inclusive = self.eat("=");
        let end = self.head()?;
        if !self.sees_group(0, Delimiter::Brace) {
            return self.expected("`{`");
        }
        Ok(For {
            keyword,
            variable,
            start,
            end,
            is_inclusive,
            body: Vec::new(),
        })
    }
}
