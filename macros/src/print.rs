//! Prints expressions back as source, for messages that name an operand or show a fix.

use std::fmt::{self, Display, Formatter};

use eingraph_ir::DType;

use crate::ast::{Axis, Binder, ElemExpr, Expr, ExprKind, Term, TypeArgument, TypeExpr, TypeKind};

/// Binds tighter than any binary operator.
const TIGHTEST: u8 = u8::MAX;

/// Joins with commas.
pub(crate) fn commas<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// Joins as prose, each in backticks: "`a`, `b` and `c`".
pub(crate) fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| format!("`{item}`")).collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() {
        last
    } else {
        format!("{} and {last}", items.join(", "))
    }
}

/// "1 axis", "2 axes".
pub(crate) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Shortens source that would swamp a message.
pub(crate) fn brief(source: impl Display) -> String {
    const KEPT: usize = 24;
    let letters: Vec<char> = source.to_string().chars().collect();
    if letters.len() <= 3 * KEPT {
        return letters.into_iter().collect();
    }
    let (head, tail) = (&letters[..KEPT], &letters[letters.len() - KEPT..]);
    head.iter().chain(&[' ', '…', ' ']).chain(tail).collect()
}

/// The message for an element type that stands where a type should.
pub(crate) fn needs_brackets(elem: impl Display) -> String {
    format!(
        "a type lists its extents in brackets\n\
         help: write `{elem}[]` for a scalar, or `{elem}[N, 3]` for a matrix"
    )
}

/// An expression in a position that needs at least the given precedence.
pub(crate) struct Operand<'a>(pub &'a Expr, pub u8);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(expr, needed) = *self;
        match &expr.kind {
            ExprKind::Chain(_, links) if links[0].operator.precedence() < needed => {
                write!(f, "({expr})")
            }
            _ => expr.fmt(f),
        }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            ExprKind::Number(number, None | Some(DType::Bool)) => number.fmt(f),
            ExprKind::Number(number, Some(suffix)) => write!(f, "{number}{suffix}"),
            ExprKind::Text(text) => write!(f, "{text:?}"),
            ExprKind::Name(name) => name.fmt(f),
            ExprKind::Path(path) => f.write_str(&path.text),
            ExprKind::Const(path) => write!(f, "{{{}}}", path.text),
            ExprKind::Rest => f.write_str("..."),
            ExprKind::List(items) => write!(f, "[{}]", commas(items)),
            ExprKind::Tuple(items) => write!(f, "({})", commas(items)),
            ExprKind::Unary(function, inner) => {
                write!(f, "{}{}", function.spelling(), Operand(inner, TIGHTEST))
            }
            ExprKind::Chain(first, links) => {
                let precedence = links[0].operator.precedence();
                Operand(first, precedence).fmt(f)?;
                links.iter().try_for_each(|link| {
                    let operand = Operand(&link.operand, precedence + 1);
                    write!(f, " {} {operand}", link.operator.spelling())
                })
            }
            ExprKind::Cast(inner, elem) => write!(f, "{} as {elem}", Operand(inner, TIGHTEST)),
            ExprKind::If(arms, otherwise) => {
                for (test, value) in arms {
                    write!(f, "if {test} {{ {value} }} else ")?;
                }
                write!(f, "{{ {otherwise} }}")
            }
            ExprKind::Block(_) => f.write_str("…"),
            ExprKind::Call(call) => {
                let positional = call.arguments.iter().map(Self::to_string);
                let keyword = (call.keywords.iter()).map(|(k, value)| format!("{k} = {value}"));
                let arguments = commas(positional.chain(keyword));
                write!(f, "{}({arguments})", call.callee.text)
            }
            ExprKind::Subscripted(base, subscripts) => {
                write!(f, "{}[{}]", Operand(base, TIGHTEST), commas(subscripts))
            }
            ExprKind::Stated(name, extent) => write!(f, "{name}: {extent}"),
            ExprKind::Field(base, name) => write!(f, "{}.{name}", Operand(base, TIGHTEST)),
            ExprKind::Record(literal) => write!(f, "{} {{ … }}", literal.name),
            ExprKind::Repeat(entry, length) => write!(f, "[{entry}; {length}]"),
            ExprKind::Reduce(name, axes, body) => write!(f, "{name}[{}]({body})", commas(axes)),
        }
    }
}

impl Display for TypeExpr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            TypeKind::Tensor(elem, extents) => write!(f, "{elem}[{}]", commas(extents)),
            TypeKind::Record(name, arguments) if arguments.is_empty() => name.fmt(f),
            TypeKind::Record(name, arguments) => write!(f, "{name}<{}>", commas(arguments)),
            TypeKind::Array(entry, length) => write!(f, "[{entry}; {length}]"),
            TypeKind::Optional(entry, flag) => write!(f, "{entry} if {flag}"),
            TypeKind::Size => f.write_str("usize"),
        }
    }
}

impl Display for TypeArgument {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.name
            .iter()
            .try_for_each(|name| write!(f, "{name} = "))?;
        self.value.fmt(f)
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Expr(expr) => expr.fmt(f),
            Self::Type(ty) => ty.fmt(f),
        }
    }
}

impl Display for ElemExpr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, if self.real { "::Real" } else { "" })
    }
}

impl Display for Axis {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(binder) => binder.fmt(f),
            Self::Merged(binders) => write!(f, "({})", commas(binders)),
            Self::Rest(_) => f.write_str("..."),
        }
    }
}

impl Display for Binder {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.extent {
            Some(extent) => write!(f, "{}: {extent}", self.name),
            None => self.name.fmt(f),
        }
    }
}
