//! Loops, `break` and `continue`, and `if` as a statement and as an expression.

use proc_macro2::{Delimiter, Span, TokenTree};

use super::cursor::Cursor;
use crate::ast::{Expr, ExprKind, Head, Jump, Loop, Range, Statement};
use crate::errors::{Reported, Result, all};

/// An `if` that may yet turn out to be a statement or an expression.
struct Conditional {
    keyword: Span,
    arms: Vec<(Expr, Expr)>,
    otherwise: Option<Expr>,
}

impl Conditional {
    fn sides(&self) -> impl Iterator<Item = &Expr> {
        let sides = self.arms.iter().map(|(_, side)| side);
        sides.chain(&self.otherwise)
    }
}

impl Cursor<'_> {
    pub(super) fn sees_loop(&self) -> bool {
        let label = if self.sees("'") { 3 } else { 0 };
        matches!(self.word(label), Some("for" | "while" | "loop"))
    }

    /// Takes the whole loop, even if its head is wrong.
    pub(super) fn repetition(&mut self) -> Result<Loop> {
        let keyword = self.span();
        let head = self.loop_head();
        while head.is_err() && !self.is_done() && !self.sees_group(0, Delimiter::Brace) {
            self.advance(1);
        }
        let braces = self.eat_group(Delimiter::Brace);
        let (head, Some(braces)) = (head?, braces) else {
            return self.expected("`{`");
        };
        Ok(Loop {
            keyword,
            head,
            body: self.inside(&braces, |inner| Ok(inner.statements()))?,
        })
    }

    fn loop_head(&mut self) -> Result<Head> {
        self.refuse_label()?;
        let head = if self.eat_word("for") {
            Head::For(self.range()?.into())
        } else if self.eat_word("while") {
            Head::While(self.head()?)
        } else {
            self.advance(1);
            Head::Loop
        };
        match self.sees_group(0, Delimiter::Brace) {
            true => Ok(head),
            false => self.expected("`{`"),
        }
    }

    fn refuse_label(&mut self) -> Result<()> {
        if !self.sees("'") {
            return Ok(());
        }
        let message = "a loop has no label here, and `break` and `continue` apply to the innermost\n\
                       help: set a `let mut` in the inner loop, and test it in the outer one";
        self.errors.fail(self.span(), message)
    }

    fn range(&mut self) -> Result<Range> {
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
            let message = "a loop runs over a range\nhelp: write it as in `for i in 0..N { … }`";
            return self.errors.fail(start.place, message);
        }
        let is_inclusive = self.eat("=");
        if self.sees_group(0, Delimiter::Brace) && !self.sees_const_end() {
            let message = "this range has no end\n\
                           help: write `loop { … }`, and count in a `let mut` that comes before it";
            return self
                .errors
                .fail(self.place_from(start.place.first), message);
        }
        Ok(Range {
            variable,
            start,
            is_inclusive,
            end: self.head()?,
        })
    }

    /// Whether the braces that come next hold a Rust const, as in `0..{n} { … }`, and are no body.
    fn sees_const_end(&self) -> bool {
        self.sees_group(1, Delimiter::Brace)
            || self.word(1) == Some("as")
            || ["+", "-", "*", "/", "%"].iter().any(|x| self.sees_at(1, x))
    }

    /// Refuses what gives a value in Rust and none here, and takes its braces.
    pub(super) fn refuse_construct<T>(&mut self) -> Result<T> {
        let message = match self.word(0) {
            Some("match") => {
                "there is no `match`\nhelp: write `if k == 0 { … } else if k == 1 { … } else { … }`"
            }
            _ => "a loop has no result\nhelp: assign to a `let mut` that comes before the loop",
        };
        let refusal = self.errors.fail(self.span(), message);
        while !self.is_done() && !self.sees(";") && self.eat_group(Delimiter::Brace).is_none() {
            self.advance(1);
        }
        refusal
    }

    pub(super) fn jump(&mut self) -> Result<Jump> {
        let (keyword, breaks) = (self.span(), self.word(0) == Some("break"));
        self.advance(1);
        self.refuse_label()?;
        if breaks && !self.is_done() && !self.sees(";") && !self.sees_statement() {
            let message = "a loop has no result, so `break` takes no value\n\
                           help: assign it to a `let mut` that comes before the loop";
            return self.errors.fail(self.span(), message);
        }
        Ok(Jump { keyword, breaks })
    }

    /// An `if` at the start of a statement, which is an expression if a side has a value.
    pub(super) fn if_statement(&mut self, out: &mut Vec<Statement>) -> Result<()> {
        let keyword = self.span();
        let conditional = match self.deeper(Self::conditional) {
            Ok(conditional) => conditional,
            Err(reported) => {
                self.skip_sides();
                out.push(Statement::Broken(Vec::new(), reported));
                return Ok(());
            }
        };
        if conditional.sides().any(has_value) {
            match self.with_values(conditional) {
                Ok(kind) => {
                    let first = self.suffixes(self.finish(keyword, kind), |x| x.subscript())?;
                    let value = self.operators_after(first, 0)?;
                    out.push(self.alone(value)?);
                }
                Err(reported) => out.push(Statement::Broken(Vec::new(), reported)),
            }
            return Ok(());
        }
        // A side that is cut short may have been meant to give the result of a `fn`.
        let doubt = conditional.sides().find_map(broken_end);
        let nothing = || self.finish(keyword, ExprKind::Block([].into()));
        let otherwise = conditional.otherwise.unwrap_or_else(nothing);
        let kind = ExprKind::If(conditional.arms, otherwise.into());
        out.push(Statement::If(self.finish(keyword, kind)));
        out.extend(doubt.map(|reported| Statement::Broken(Vec::new(), reported)));
        Ok(())
    }

    /// Takes what is left of an `if` that has a mistake.
    fn skip_sides(&mut self) {
        while !self.is_done() && !self.sees(";") && !self.sees_statement() {
            let is_side = self.sees_group(0, Delimiter::Brace);
            self.advance(1);
            // The mistake may be in an `if` inside the test, whose sides then come first.
            let goes_on = match self.peek(0) {
                Some(TokenTree::Ident(word)) => word == "else" || word == "as",
                _ => !self.sees_group(0, Delimiter::Parenthesis),
            };
            if is_side && !goes_on {
                break;
            }
        }
    }

    pub(super) fn value_of_if(&mut self) -> Result<ExprKind> {
        let conditional = self.conditional()?;
        self.with_values(conditional)
    }

    fn with_values(&mut self, conditional: Conditional) -> Result<ExprKind> {
        if let Some(reported) = conditional.sides().find_map(broken_end) {
            return Err(reported);
        }
        if conditional.otherwise.is_none() {
            let message = "this `if` has no `else`\n\
                           an `if` that gives a value needs one for each outcome of its test";
            return self.errors.fail(conditional.keyword, message);
        }
        all(conditional.sides().map(|side| self.require_value(side)))?;
        let otherwise = conditional.otherwise.expect("checked above");
        Ok(ExprKind::If(conditional.arms, otherwise.into()))
    }

    fn require_value(&mut self, side: &Expr) -> Result<()> {
        let help = match side.parts_of_side() {
            (_, Some(_)) => return Ok(()),
            ([.., Statement::Jump(jump)], _) => {
                format!("put the `{jump}` in an `if` of its own, before this statement")
            }
            _ => "end it with an expression that has no `;`".to_owned(),
        };
        let message = format!("this side gives no value, and its `if` needs one\nhelp: {help}");
        self.errors.fail(side.place, message)
    }

    fn conditional(&mut self) -> Result<Conditional> {
        let (keyword, mut arms, mut has_else) = (self.span(), Vec::new(), true);
        while has_else && self.eat_word("if") {
            arms.push((self.head()?, self.side()?));
            has_else = self.eat_word("else");
        }
        Ok(Conditional {
            keyword,
            arms,
            otherwise: has_else.then(|| self.side()).transpose()?,
        })
    }

    fn side(&mut self) -> Result<Expr> {
        let braces = self.group(Delimiter::Brace, "`{`")?;
        let mut statements = self.inside(&braces, |inner| Ok(inner.statements()))?;
        if let [Statement::Tail(_)] = &statements[..]
            && let Some(Statement::Tail(value)) = statements.pop()
        {
            return Ok(value);
        }
        Ok(self.finish(braces.span(), ExprKind::Block(statements.into())))
    }
}

fn has_value(side: &Expr) -> bool {
    side.parts_of_side().1.is_some()
}

fn broken_end(side: &Expr) -> Option<Reported> {
    match side.parts_of_side() {
        ([.., Statement::Broken(_, reported)], None) => Some(*reported),
        _ => None,
    }
}
