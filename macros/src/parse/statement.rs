//! The statements of a body. After a mistake, parsing resumes at the next statement.

use proc_macro2::{Delimiter, TokenTree};

use super::cursor::Cursor;
use crate::ast::{
    After, Annotation, Dim, Expr, ExprKind, Let, Name, On, Parameter, Pattern, Prefix, Setting,
    Statement,
};
use crate::errors::Result;

impl Cursor<'_> {
    pub(super) fn statements(&mut self) -> Vec<Statement> {
        let mut statements = Vec::new();
        while !self.is_done() {
            if self.eat(";") {
                continue;
            }
            let start = self.position();
            let mut names = Vec::new();
            if let Err(reported) = self.statement(&mut names, &mut statements) {
                statements.push(Statement::Broken(names, reported));
                self.advance((self.position() == start).into());
                while !self.is_done() && !self.sees_statement() && !self.eat(";") {
                    self.advance(1);
                }
            }
        }
        statements
    }

    pub(super) fn sees_statement(&self) -> bool {
        matches!(self.word(0), Some("let" | "pub" | "break" | "continue"))
            || self.sees_loop()
            || ["input", "var", "dim"]
                .iter()
                .any(|word| self.declares(word))
            || self.sees_after()
            || (self.sees_on() && self.sees_group(1, Delimiter::Parenthesis))
    }

    /// `on` is a keyword only where it could not start an assignment or a result, so a tensor or a
    /// function may be called `on`.
    fn sees_on(&self) -> bool {
        let has_body = |ahead| self.sees_group(ahead, Delimiter::Brace);
        let has_arguments = self.sees_group(1, Delimiter::Parenthesis);
        self.declares("on")
            || (self.word(0) == Some("on") && has_body(1 + usize::from(has_arguments)))
    }

    fn sees_after(&self) -> bool {
        let has_body = |ahead| self.sees_group(ahead, Delimiter::Brace);
        self.word(0) == Some("after") && (has_body(1) || has_body(2))
    }

    /// `input`, `var` and `dim` are keywords only before a name, so a tensor may be called `input`.
    fn declares(&self, keyword: &str) -> bool {
        self.word(0) == Some(keyword) && self.word(1).is_some_and(|next| next != "as")
    }

    /// Adds one statement to `out`, and notes in `names` what it defines in case it then fails.
    fn statement(&mut self, names: &mut Vec<Name>, out: &mut Vec<Statement>) -> Result<()> {
        let prefix = self.prefix()?;
        let start = self.span();
        if prefix
            .attributes
            .iter()
            .any(|attribute| attribute.word == "cfg")
        {
            let message = "`#[cfg]` applies to whole items, not to their statements";
            self.errors.report(start, message);
        }
        if self.eat_word("let") {
            out.push(Statement::Let(self.binding(prefix, names)?));
        } else if self.declares("input") {
            self.advance(1);
            let input = self.declaration(names)?;
            if self.sees("=") {
                let message = "an `input` gets its value from each run\n\
                               help: for a value that the session keeps, write `var`";
                return self.errors.fail(self.span(), message);
            }
            out.push(Statement::Input(prefix, input));
        } else if self.declares("var") {
            self.advance(1);
            if self.eat_word("mut") {
                let message = "a `var` needs no `mut`, and changes by `assign`";
                self.errors.report(self.previous(), message);
            }
            out.push(self.variable(prefix, names)?);
        } else if self.declares("dim") {
            self.advance(1);
            return self.dim(prefix, out);
        } else if self.sees_after() {
            return self.after().map(|after| out.push(Statement::After(after)));
        } else if self.sees_on() {
            return self.on().map(|on| out.push(Statement::On(on)));
        } else if self.sees_loop() {
            let broken = |reported| Statement::Broken(Vec::new(), reported);
            out.push(self.repetition().map_or_else(broken, Statement::Loop));
            return Ok(());
        } else if self.word(0) == Some("if") {
            return self.if_statement(out);
        } else if matches!(self.word(0), Some("break" | "continue")) {
            out.push(Statement::Jump(self.jump()?));
            if self.is_done() {
                return Ok(());
            }
        } else if self.sees_assignment() {
            out.push(Statement::Assignment(self.assignment()?));
            if self.is_done() {
                return Ok(());
            }
        } else {
            out.push(self.tail()?);
            return Ok(());
        }
        // A value that was cut short would only mislead the checker.
        self.end("an operator or `;`")
            .inspect_err(|_| drop(out.pop()))
    }

    /// Takes the `;` of a statement. One that is merely missing is reported and forgiven.
    fn end(&mut self, expected: &str) -> Result<()> {
        if self.eat(";") {
            return Ok(());
        }
        if self.is_done() || self.sees_statement() {
            self.errors
                .report(self.previous(), "expected `;` after this");
            return Ok(());
        }
        self.expected(expected)
    }

    /// A name with its type, which must parse.
    fn declaration(&mut self, names: &mut Vec<Name>) -> Result<Parameter> {
        let declared = self.parameter()?;
        names.push(declared.name.clone());
        declared.ty.as_ref().map_err(|reported| *reported)?;
        Ok(declared)
    }

    fn variable(&mut self, prefix: Prefix, names: &mut Vec<Name>) -> Result<Statement> {
        if self.sees_at(1, "=") || self.sees_group(1, Delimiter::Bracket) {
            return self.binding(prefix, names).map(Statement::Var);
        }
        let declared = self.declaration(names)?;
        if !self.eat("=") {
            return Ok(Statement::UnsetVar(prefix, declared));
        }
        let ty = declared.ty?;
        Ok(Statement::Var(Let {
            prefix,
            pattern: Pattern::Name(declared.name),
            mutable: vec![false],
            annotation: Some(Annotation {
                place: ty.place,
                types: vec![ty],
                is_tuple: false,
            }),
            value: self.expr()?,
        }))
    }

    /// The names count even if what follows them is wrong, or each use would be an error too.
    fn dim(&mut self, prefix: Prefix, out: &mut Vec<Statement>) -> Result<()> {
        let first = self.name("the name of a dimension")?;
        let mut dims = vec![self.dim_named(first)];
        while self.eat(",") {
            dims.extend(self.eat_name().map(|name| self.dim_named(name)));
        }
        out.push(Statement::Dim(prefix, dims));
        if self.sees("=") || self.sees(":") {
            let message = "a `dim` is a bare name, and the constructor takes its value\n\
                           help: for a fixed extent, use a Rust const";
            return self.errors.fail(self.span(), message);
        }
        self.end("`,` or `;`")
    }

    fn dim_named(&mut self, name: Name) -> Dim {
        let sees_bool = matches!(self.peek(1), Some(TokenTree::Ident(word)) if word == "bool");
        let is_flag = sees_bool && self.eat(":") && self.eat_word("bool");
        Dim { name, is_flag }
    }

    fn after(&mut self) -> Result<After> {
        let keyword = self.span();
        self.advance(1);
        let operands = self.group(Delimiter::Parenthesis, "`(` and the tensors to wait for");
        let operands = operands.and_then(|group| self.list(&group, |inner| inner.expr()));
        self.advance((!self.sees_group(0, Delimiter::Brace)).into());
        let braces = self.group(Delimiter::Brace, "`{`")?;
        let is_none =
            |expr: &Expr| matches!(&expr.kind, ExprKind::Name(name) if name.text == "None");
        let operands = operands.and_then(|operands| match operands.iter().find(|x| is_none(x)) {
            None => Ok(Some(operands)),
            Some(_) if operands.len() == 1 => Ok(None),
            Some(none) => {
                let message = "`None` stands alone in an `after`\n\
                               help: to wait for the others only, put their `after` inside `after(None)`";
                self.errors.fail(none.place, message)
            }
        });
        Ok(After {
            keyword,
            operands,
            body: self.inside(&braces, |inner| Ok(inner.statements()))?,
        })
    }

    /// Takes the whole block, even if its head is wrong.
    fn on(&mut self) -> Result<On> {
        let keyword = self.span();
        self.advance(1);
        let settings = self.group(
            Delimiter::Parenthesis,
            "`(` and a place, as in `on(worker = 1)`",
        );
        let settings = settings.and_then(|group| self.list(&group, |inner| inner.setting()));
        while !self.is_done() && !self.sees(";") && !self.sees_group(0, Delimiter::Brace) {
            self.advance(1);
        }
        let body = match self.eat_group(Delimiter::Brace) {
            Some(braces) => self.inside(&braces, |inner| Ok(inner.statements()))?,
            None => return settings.and_then(|_| self.expected("`{`")),
        };
        Ok(On {
            keyword,
            settings,
            body,
        })
    }

    fn setting(&mut self) -> Result<Setting> {
        let name = self.name("a place, such as `worker = 1`")?;
        if self.sees(":") || self.sees("==") {
            return self.expected("`=`");
        }
        let value = self.eat("=").then(|| self.expr()).transpose()?;
        Ok(Setting { name, value })
    }

    fn tail(&mut self) -> Result<Statement> {
        let start = self.span();
        if self.word(0) == Some("return") {
            let message = "the result of a `fn` is its last expression\n\
                           help: at its end remove `return` and the `;`, and before that write `if test { early } else { … }`";
            return self.errors.fail(start, message);
        }
        if self.word(0) == Some("on")
            && self.sees_group(1, Delimiter::Parenthesis)
            && self.sees_at(2, ";")
        {
            let message = "`on` needs a block\nhelp: put the statements to place in `{ … }`";
            return self.errors.fail(start, message);
        }
        let value = self.expr()?;
        self.alone(value)
    }

    /// An expression that stands where a statement would.
    pub(super) fn alone(&mut self, value: Expr) -> Result<Statement> {
        if self.sees(";") {
            let message = match &value.kind {
                ExprKind::Call(call) if call.callee.text == "assign" => {
                    return Ok(Statement::Assign(value));
                }
                ExprKind::Call(call) if call.callee.text == "after" => {
                    "`after` needs a block\nhelp: put the statements that wait in `{ … }`"
                }
                _ => {
                    "this value is never used\n\
                      help: name it with `let`, or remove the `;` to make it the result"
                }
            };
            return self.errors.fail(value.place, message);
        }
        if !self.is_done() {
            return self.expected("an operator or `}`");
        }
        Ok(Statement::Tail(value))
    }

    fn binding(&mut self, prefix: Prefix, names: &mut Vec<Name>) -> Result<Let> {
        let mut mutable = Vec::new();
        let pattern = self.pattern(names, &mut mutable)?;
        let annotation = self.eat(":").then(|| self.annotation()).transpose()?;
        if self.sees(";") {
            let message = "this name needs a value at once\n\
                           help: write `= if test { a } else { b }`, or start a `let mut` as `zeros()`";
            return self.errors.fail(self.span(), message);
        } else if !self.eat("=") {
            return self.expected("`=`");
        }
        Ok(Let {
            prefix,
            pattern,
            mutable,
            annotation,
            value: self.expr()?,
        })
    }

    fn pattern(&mut self, names: &mut Vec<Name>, mutable: &mut Vec<bool>) -> Result<Pattern> {
        if let Some(parentheses) = self.eat_group(Delimiter::Parenthesis) {
            self.list(&parentheses, |inner| {
                mutable.push(inner.eat_word("mut"));
                names.push(inner.name("a name")?);
                Ok(())
            })?;
            return Ok(Pattern::Tuple(names.clone(), parentheses.span()));
        }
        mutable.push(self.eat_word("mut"));
        let name = self.name("a name")?;
        names.push(name.clone());
        Ok(match self.eat_group(Delimiter::Bracket) {
            Some(brackets) => Pattern::Indexed(name, self.list(&brackets, |inner| inner.axis())?),
            None => Pattern::Name(name),
        })
    }
}
