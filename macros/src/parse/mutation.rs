//! Assignments: to a name, to a part of one or to positions, and plain or compound.

use eingraph_ir::Function;
use proc_macro2::Delimiter;

use super::cursor::Cursor;
use crate::ast::{Assignment, Expr, ExprKind, Link, Operator};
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
}
