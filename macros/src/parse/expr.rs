//! Expressions, by precedence climbing. `syn::Expr` would refuse `a @ b`, `q[b, i]` and `t[]`.

use eingraph_ir::{DType, Function, Number};
use proc_macro2::{Delimiter, Group, Literal, Span, TokenTree};

use super::cursor::Cursor;
use crate::ast::{Axis, Binder, Call, ElemExpr, Expr, ExprKind, Link, Operator, Path};
use crate::errors::{Place, Result};

/// Longer spellings come before their prefixes.
const OPERATORS: &[(&str, Operator)] = &[
    ("+", Operator::Map(Function::Add)),
    ("*", Operator::Map(Function::Mul)),
    ("-", Operator::Map(Function::Sub)),
    ("/", Operator::Map(Function::Div)),
    ("%", Operator::Map(Function::Rem)),
    ("@", Operator::Matmul),
    ("==", Operator::Map(Function::Eq)),
    ("!=", Operator::Map(Function::Ne)),
    ("<=", Operator::Map(Function::Le)),
    (">=", Operator::Map(Function::Ge)),
    ("<", Operator::Map(Function::Lt)),
    (">", Operator::Map(Function::Gt)),
    ("&&", Operator::Map(Function::And)),
    ("&", Operator::Map(Function::And)),
    ("||", Operator::Map(Function::Or)),
    ("|", Operator::Map(Function::Or)),
];

const BRACES: &str = "braces hold the name of one Rust const\n\
                      help: put arithmetic outside them, as in `{N} + 1`, and group with parentheses";

impl Cursor<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.operators_from(0)
    }

    /// The expression before the block of an `if` or a loop.
    pub(super) fn head(&mut self) -> Result<Expr> {
        let outer = std::mem::replace(&mut self.is_head, true);
        let expr = self.expr();
        self.is_head = outer;
        expr
    }

    pub(super) fn operators_from(&mut self, lowest: u8) -> Result<Expr> {
        let first = self.unary()?;
        self.operators_after(first, lowest)
    }

    /// The expression whose first operand has been taken.
    pub(super) fn operators_after(&mut self, first: Expr, lowest: u8) -> Result<Expr> {
        let start = first.place.first;
        let mut left = self.casts(first)?;
        while let Some((_, operator)) = self.operator()? {
            let precedence = operator.precedence();
            if precedence < lowest {
                break;
            }
            let links = self.links(precedence)?;
            left = self.finish(start, ExprKind::Chain(Box::new(left), links));
        }
        Ok(left)
    }

    fn links(&mut self, precedence: u8) -> Result<Vec<Link>> {
        let mut links = Vec::new();
        while let Some((symbol, operator)) = self.operator()? {
            if operator.precedence() != precedence {
                break;
            }
            let first = self.span();
            self.advance(symbol.len());
            let place = self.place_from(first);
            if precedence == Operator::COMPARISON && !links.is_empty() {
                let message = "comparisons can't be chained\nhelp: write `a < b && b < c`";
                return self.errors.fail(place, message);
            }
            links.push(Link {
                operator,
                place,
                operand: self.deeper(|cursor| cursor.operators_from(precedence + 1))?,
            });
        }
        Ok(links)
    }

    /// The binary operator that comes next, if any.
    fn operator(&mut self) -> Result<Option<(&'static str, Operator)>> {
        let symbol = match self.peek(0) {
            Some(TokenTree::Punct(punct)) => punct.as_char(),
            _ => return Ok(None),
        };
        if symbol == '^' || self.sees("**") {
            let message = "there is no power operator\nhelp: write `pow(x, y)`, or `bitwise_xor(x, y)` for Rust's `^`";
            return self.errors.fail(self.span(), message);
        }
        let mut operators = OPERATORS.iter().copied();
        Ok(operators.find(|(text, _)| text.as_bytes()[0] as char == symbol && self.sees(text)))
    }

    fn casts(&mut self, mut expr: Expr) -> Result<Expr> {
        let start = expr.place.first;
        if self.word(0) != Some("as") {
            return Ok(expr);
        }
        self.deeper(|cursor| {
            while cursor.eat_word("as") {
                cursor.descend()?;
                let kind = ExprKind::Cast(Box::new(expr), cursor.elem()?);
                expr = cursor.finish(start, kind);
            }
            Ok(expr)
        })
    }

    pub(super) fn elem(&mut self) -> Result<ElemExpr> {
        let name = self.name("an element type such as `f32`")?;
        let real = self.eat("::");
        if real && !self.eat_word("Real") {
            return self.expected("`Real`");
        }
        Ok(ElemExpr { name, real })
    }

    fn unary(&mut self) -> Result<Expr> {
        let start = self.span();
        let function = if self.eat("-") {
            Function::Neg
        } else if self.eat("!") {
            Function::Not
        } else if self.sees("&") {
            let message = "a block passes tensors by name\nhelp: remove the `&`";
            return self.errors.fail(start, message);
        } else {
            return self.postfix();
        };
        // The sign belongs to the literal, or the least integer could not be written.
        if let (Function::Neg, Some(TokenTree::Literal(literal))) = (function, self.peek(0)) {
            let kind = self.literal(literal.clone(), "-")?;
            return Ok(self.finish(start, kind));
        }
        let operand = self.deeper(Self::unary)?;
        Ok(self.finish(start, ExprKind::Unary(function, Box::new(operand))))
    }

    fn postfix(&mut self) -> Result<Expr> {
        let primary = self.primary()?;
        self.suffixes(primary, |inner| inner.subscript())
    }

    /// `expr` with the fields and subscripts that follow it.
    pub(super) fn suffixes(
        &mut self,
        expr: Expr,
        subscript: fn(&mut Cursor<'_>) -> Result<Expr>,
    ) -> Result<Expr> {
        let (start, dot) = (expr.place.first, self.span());
        let kind = if let Some(brackets) = self.eat_group(Delimiter::Bracket) {
            ExprKind::Subscripted(expr.into(), self.list(&brackets, subscript)?)
        } else if !self.sees("..") && self.eat(".") {
            if self.sees_group(1, Delimiter::Parenthesis) {
                let message = "a tensor has no methods\n\
                               help: functions are called as in `transpose(x)` and `sum[i](x[i])`";
                return self.errors.fail(dot, message);
            }
            if matches!(self.peek(0), Some(TokenTree::Literal(_))) {
                let message = "a block takes no part of a tuple by its number\n\
                               help: name the parts, as in `let (y, _) = f(x);`";
                return self.errors.fail(self.span(), message);
            }
            ExprKind::Field(expr.into(), self.name("the name of a field")?)
        } else {
            return Ok(expr);
        };
        let expr = self.finish(start, kind);
        if !self.sees(".") && !self.sees_group(0, Delimiter::Bracket) {
            return Ok(expr);
        }
        self.deeper(|cursor| cursor.suffixes(expr, subscript))
    }

    pub(super) fn subscript(&mut self) -> Result<Expr> {
        let start = self.span();
        if self.eat("...") {
            return Ok(self.finish(start, ExprKind::Rest));
        }
        self.refuse_slice()?;
        let subscript = self.expr()?;
        self.refuse_slice()?;
        Ok(subscript)
    }

    /// An entry of a shape or of a list.
    pub(super) fn rest_or_expr(&mut self) -> Result<Expr> {
        let start = self.span();
        match self.eat("...") {
            true => Ok(self.finish(start, ExprKind::Rest)),
            false => self.expr(),
        }
    }

    fn refuse_slice(&mut self) -> Result<()> {
        if !self.sees("..") && (!self.sees(":") || self.sees("::")) {
            return Ok(());
        }
        let message = "a subscript is an index, not a range\n\
                       help: state the extent where the index is bound, as in `let y[i: 4] = x[i];`, \
                       and write `...` for any number of axes";
        self.errors.fail(self.span(), message)
    }

    fn primary(&mut self) -> Result<Expr> {
        let start = self.span();
        let kind = match (self.peek(0).cloned(), self.word(0)) {
            (Some(TokenTree::Literal(literal)), _) => self.literal(literal, "")?,
            (Some(TokenTree::Group(group)), _) => {
                self.advance(1);
                self.bracketed(&group)?
            }
            (_, Some(word @ ("true" | "false"))) => {
                let value = Number::Bool(word == "true");
                self.advance(1);
                ExprKind::Number(value, Some(DType::Bool))
            }
            (_, Some("if")) => self.deeper(Self::value_of_if)?,
            (_, Some("match" | "loop" | "while" | "for")) => return self.refuse_construct(),
            (_, Some("where")) => {
                let message = "there is no `where` function\n\
                               help: write it as in `if test { a } else { b }`";
                return self.errors.fail(start, message);
            }
            _ => self.named()?,
        };
        Ok(self.finish(start, kind))
    }

    fn bracketed(&mut self, group: &Group) -> Result<ExprKind> {
        match group.delimiter() {
            Delimiter::Bracket => {
                let (mut count, mut length) = (0, None);
                let mut items = self.list(group, |inner| {
                    if length.is_some() {
                        return inner.expected("`]`");
                    }
                    let item = inner.rest_or_expr()?;
                    count += 1;
                    length = (count == 1 && inner.eat(";"))
                        .then(|| inner.expr())
                        .transpose()?;
                    Ok(item)
                })?;
                Ok(match length {
                    Some(length) => ExprKind::Repeat(items.remove(0).into(), length.into()),
                    None => ExprKind::List(items),
                })
            }
            Delimiter::Brace => self.inside(group, |inner| {
                let path = inner.word(0).is_some() || inner.sees("::");
                match path.then(|| inner.path()).transpose()? {
                    Some(path) if inner.is_done() => Ok(ExprKind::Const(path)),
                    _ => inner.errors.fail(group.span(), BRACES),
                }
            }),
            Delimiter::Parenthesis | Delimiter::None => {
                let mut is_tuple = false;
                let mut items = self.list(group, |inner| {
                    let item = inner.expr()?;
                    inner.refuse_slice()?;
                    is_tuple |= inner.sees(",");
                    Ok(item)
                })?;
                Ok(match items.pop_if(|_| !is_tuple) {
                    Some(only) => only.kind,
                    None => ExprKind::Tuple(items),
                })
            }
        }
    }

    /// A name or a path, with the brackets and parentheses that make it a reducer or a call.
    fn named(&mut self) -> Result<ExprKind> {
        let is_simple = !self.sees_at(1, "::") && !self.sees_group(1, Delimiter::Parenthesis);
        if let Some(name) = is_simple.then(|| self.eat_name()).flatten() {
            if !self.is_head
                && let Some(braces) = self.eat_group(Delimiter::Brace)
            {
                return self.record((&name).into(), &braces);
            }
            if !self.sees_group(0, Delimiter::Bracket)
                || !self.sees_group(1, Delimiter::Parenthesis)
            {
                return Ok(ExprKind::Name(name));
            }
            let brackets = self.group(Delimiter::Bracket, "`[`")?;
            let axes = self.list(&brackets, |inner| inner.axis())?;
            let parentheses = self.group(Delimiter::Parenthesis, "`(`")?;
            let body = self.inside(&parentheses, |inner| {
                let body = inner.expr();
                inner.eat(",");
                body
            })?;
            return Ok(ExprKind::Reduce(name, axes, Box::new(body)));
        }
        let path = self.path()?;
        if !self.is_head
            && let Some(braces) = self.eat_group(Delimiter::Brace)
        {
            return self.record(path, &braces);
        }
        match self.eat_group(Delimiter::Parenthesis) {
            Some(_) if self.sees_group(0, Delimiter::Parenthesis) => {
                let message = format!(
                    "`{path}(…)` gives tensors, and no function that could be called\n\
                     help: derivatives are of values, as in `grad(f(x), x)`"
                );
                self.errors.fail(self.span(), message)
            }
            Some(parentheses) => self.call(path, &parentheses).map(ExprKind::Call),
            None => Ok(ExprKind::Path(path)),
        }
    }

    pub(super) fn path(&mut self) -> Result<Path> {
        let (start, first) = (self.position(), self.span());
        let mut text = String::from(if self.eat("::") { "::" } else { "" });
        loop {
            match self.word(0) {
                Some(word @ ("crate" | "self" | "super" | "Self")) if self.sees_at(1, "::") => {
                    text.push_str(word);
                    self.advance(1);
                }
                Some("_") => return self.expected("a name"),
                None if text.is_empty() && self.sees("|") && self.word(1).is_some() => {
                    let message = "a block has no closures\n\
                                   help: write a `fn`, and name that, as in `map(function, record)`";
                    return self.errors.fail(first, message);
                }
                _ if text.is_empty() => text = self.name("an expression")?.text,
                _ => text.push_str(&self.name("a name")?.text),
            }
            if !self.eat("::") {
                return Ok(Path {
                    text,
                    tokens: self.since(start),
                    place: self.place_from(first),
                });
            }
            text.push_str("::");
        }
    }

    fn call(&mut self, callee: Path, parentheses: &Group) -> Result<Call> {
        let (mut arguments, mut keywords) = (Vec::new(), Vec::new());
        self.list(parentheses, |inner| {
            if inner.sees_at(1, "=") && !inner.sees_at(1, "==") {
                let name = inner.name("an argument")?;
                inner.advance(1);
                keywords.push((name, inner.expr()?));
            } else if keywords.is_empty() {
                arguments.push(inner.expr()?);
            } else {
                return inner.expected("`)` or another name after a named argument");
            }
            Ok(())
        })?;
        Ok(Call {
            callee,
            arguments,
            keywords,
        })
    }

    /// An entry in the brackets of a left side or a reducer.
    pub(super) fn axis(&mut self) -> Result<Axis> {
        let start = self.span();
        if self.eat("...") {
            return Ok(Axis::Rest(self.place_from(start)));
        }
        if let Some(parentheses) = self.eat_group(Delimiter::Parenthesis) {
            let binders = self.list(&parentheses, |inner| inner.binder())?;
            return Ok(Axis::Merged(binders));
        }
        self.binder().map(Axis::Index)
    }

    fn binder(&mut self) -> Result<Binder> {
        let name = self.name("the name of an index")?;
        let extent = self.eat(":").then(|| self.expr()).transpose()?;
        Ok(Binder { name, extent })
    }

    /// Takes `literal`, which is the next token.
    fn literal(&mut self, literal: Literal, sign: &str) -> Result<ExprKind> {
        let span = literal.span();
        self.advance(1);
        let parsed = match syn::Lit::new(literal) {
            syn::Lit::Str(text) if sign.is_empty() => Ok(ExprKind::Text(text.value())),
            syn::Lit::Int(int) => number(sign, int.base10_digits(), int.suffix(), false),
            syn::Lit::Float(float) => number(sign, float.base10_digits(), float.suffix(), true),
            _ => Err("expected a number".to_owned()),
        };
        parsed.map_err(|message| self.errors.report(span, message))
    }

    pub(super) fn finish(&self, start: Span, kind: ExprKind) -> Expr {
        let place: Place = self.place_from(start);
        Expr { kind, place }
    }
}

fn number(
    sign: &str,
    digits: &str,
    suffix: &str,
    is_float: bool,
) -> std::result::Result<ExprKind, String> {
    // A literal that another macro made may carry its own sign.
    let text = format!("{sign}{digits}").replace("--", "");
    let dtype = match (suffix, DType::from_name(suffix)) {
        ("" | "usize", _) => None,
        (_, Some(dtype)) => Some(dtype),
        ("i" | "j", _) => {
            return Err(format!(
                "there are no imaginary literals\nhelp: write `complex(0.0, {text})`"
            ));
        }
        _ => return Err(format!("the suffix `{suffix}` is not an element type")),
    };
    let value = if is_float || dtype.is_some_and(|dtype| !dtype.is_integer()) {
        let finite = text.parse().ok().filter(|value: &f64| value.is_finite());
        finite.map(Number::Float).ok_or("f64")
    } else {
        text.parse().map(Number::Int).map_err(|_| "i64")
    };
    match value {
        Ok(value) => Ok(ExprKind::Number(value, dtype)),
        Err(widest) => Err(format!("`{text}` does not fit in {widest}")),
    }
}
