//! Types, statements and expressions, each of which may hold the others.

use std::rc::Rc;

use eingraph_ir::{DType, Function, Number};
use proc_macro2::Span;

use super::names::{Name, Path, Prefix};
use crate::errors::{Place, Reported, Result};

#[derive(Debug)]
pub(crate) struct Parameter {
    pub name: Name,
    pub is_mutable: bool,
    pub ty: Result<TypeExpr>,
    /// What a call that leaves it out passes, or the initial value of a field.
    pub default: Option<Expr>,
}

impl Parameter {
    pub fn is_size(&self) -> bool {
        matches!(&self.ty, Ok(ty) if matches!(ty.kind, TypeKind::Size))
    }
}

/// `f32`, `T` or `T::Real`.
#[derive(Clone, Debug)]
pub(crate) struct ElemExpr {
    pub name: Name,
    pub real: bool,
}

#[derive(Debug)]
pub(crate) struct TypeExpr {
    pub kind: TypeKind,
    pub place: Place,
}

#[derive(Debug)]
pub(crate) enum TypeKind {
    /// `f32[B, 784]`.
    Tensor(ElemExpr, Vec<Expr>),
    /// `Linear<I, 10>`.
    Record(Path, Vec<TypeArgument>),
    /// `[Layer; 6]`.
    Array(Box<TypeExpr>, Expr),
    /// `f32[O] if Bias`, as the type of a field.
    Optional(Box<TypeExpr>, Expr),
    /// `usize`.
    Size,
}

/// An entry in the angle brackets of a type, such as `4 * D` or `Bias = false`.
#[derive(Debug)]
pub(crate) struct TypeArgument {
    pub name: Option<Name>,
    pub value: Term,
}

#[derive(Debug)]
pub(crate) enum Term {
    /// It may also be the name of an element type or of a record.
    Expr(Expr),
    Type(TypeExpr),
}

impl Term {
    pub fn place(&self) -> Place {
        match self {
            Self::Expr(Expr { place, .. }) | Self::Type(TypeExpr { place, .. }) => *place,
        }
    }
}

impl TypeExpr {
    /// This type, and those inside it.
    pub fn parts(&self) -> Vec<&Self> {
        let mut parts = vec![self];
        match &self.kind {
            TypeKind::Array(entry, _) | TypeKind::Optional(entry, _) => parts.extend(entry.parts()),
            TypeKind::Record(_, arguments) => {
                for argument in arguments {
                    if let Term::Type(ty) = &argument.value {
                        parts.extend(ty.parts());
                    }
                }
            }
            TypeKind::Tensor(..) | TypeKind::Size => {}
        }
        parts
    }
}

/// The stated type of a result or a `let`.
#[derive(Debug)]
pub(crate) struct Annotation {
    pub types: Vec<TypeExpr>,
    pub is_tuple: bool,
    pub place: Place,
}

#[derive(Debug)]
pub(crate) struct Dim {
    pub name: Name,
    pub is_flag: bool,
}

#[derive(Debug)]
pub(crate) enum Statement {
    Input(Prefix, Parameter),
    /// `dim H, D, Bias: bool;`
    Dim(Prefix, Vec<Dim>),
    /// A `var` with an initial value.
    Var(Let),
    /// A `var` without one.
    UnsetVar(Prefix, Parameter),
    Let(Let),
    Assignment(Assignment),
    Loop(Loop),
    /// An `if` that gives no value. Each of its sides is a [block](ExprKind::Block).
    If(Expr),
    Jump(Jump),
    /// `assign(…);`
    Assign(Expr),
    After(After),
    On(On),
    /// The last expression of a `fn`, or of a side of an `if`.
    Tail(Expr),
    /// A statement that failed to parse, and the names that it seems to define.
    Broken(Vec<Name>, Reported),
}

impl Statement {
    /// The statements in its own braces.
    pub fn body(&self) -> &[Self] {
        match self {
            Self::After(After { body, .. })
            | Self::On(On { body, .. })
            | Self::Loop(Loop { body, .. }) => body,
            _ => &[],
        }
    }

    /// The expressions that it computes, apart from those of its [`body`](Self::body).
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Let(binding) | Self::Var(binding) => vec![&binding.value],
            Self::After(after) => after.operands.iter().flatten().flatten().collect(),
            Self::Tail(expr) | Self::If(expr) | Self::Assign(expr) => vec![expr],
            Self::Assignment(assignment) => vec![&assignment.value, &assignment.target],
            Self::Loop(Loop { head, .. }) => match head {
                Head::For(range) => vec![&range.start, &range.end],
                Head::While(test) => vec![test],
                Head::Loop => Vec::new(),
            },
            Self::Input(..)
            | Self::Jump(_)
            | Self::On(_)
            | Self::Dim(..)
            | Self::UnsetVar(..)
            | Self::Broken(..) => Vec::new(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct After {
    pub keyword: Span,
    /// What the body waits for, or `None` for `after(None)`.
    pub operands: Result<Option<Vec<Expr>>>,
    pub body: Vec<Statement>,
}

#[derive(Debug)]
pub(crate) struct On {
    pub keyword: Span,
    pub settings: Result<Vec<Setting>>,
    pub body: Vec<Statement>,
}

/// An argument of `on`: `worker = 1`, or `everywhere`.
#[derive(Debug)]
pub(crate) struct Setting {
    pub name: Name,
    pub value: Option<Expr>,
}

#[derive(Debug)]
pub(crate) struct Assignment {
    /// A name with any fields and subscripts, or a tuple of those.
    pub target: Expr,
    /// For `x += y` this is `x + y`.
    pub value: Expr,
    pub is_compound: bool,
}

impl Assignment {
    pub fn targets(&self) -> &[Expr] {
        match &self.target.kind {
            ExprKind::Tuple(targets) => targets,
            _ => std::slice::from_ref(&self.target),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Loop {
    pub keyword: Span,
    pub head: Head,
    pub body: Vec<Statement>,
}

/// What comes before the body of a loop.
#[derive(Debug)]
pub(crate) enum Head {
    For(Box<Range>),
    While(Expr),
    Loop,
}

/// `i in 0..N`.
#[derive(Debug)]
pub(crate) struct Range {
    pub variable: Name,
    pub start: Expr,
    pub end: Expr,
    pub is_inclusive: bool,
}

/// `break` or `continue`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Jump {
    pub keyword: Span,
    pub breaks: bool,
}

impl std::fmt::Display for Jump {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.breaks { "break" } else { "continue" })
    }
}

#[derive(Debug)]
pub(crate) struct Let {
    pub prefix: Prefix,
    pub pattern: Pattern,
    /// Whether each name of the pattern has a `mut`.
    pub mutable: Vec<bool>,
    pub annotation: Option<Annotation>,
    pub value: Expr,
}

#[derive(Debug)]
pub(crate) enum Pattern {
    Name(Name),
    Tuple(Vec<Name>, Span),
    /// The left side of index notation.
    Indexed(Name, Vec<Axis>),
}

impl Pattern {
    pub fn names(&self) -> &[Name] {
        match self {
            Self::Name(name) | Self::Indexed(name, _) => std::slice::from_ref(name),
            Self::Tuple(names, _) => names,
        }
    }
}

/// An entry in the brackets of a left side or a reducer.
#[derive(Clone, Debug)]
pub(crate) enum Axis {
    Index(Binder),
    /// `(h, d)`.
    Merged(Vec<Binder>),
    /// `...`.
    Rest(Place),
}

impl Axis {
    pub fn binders(&self) -> &[Binder] {
        match self {
            Self::Index(binder) => std::slice::from_ref(binder),
            Self::Merged(binders) => binders,
            Self::Rest(_) => &[],
        }
    }
}

/// `h`, or `h: 12`.
#[derive(Clone, Debug)]
pub(crate) struct Binder {
    pub name: Name,
    pub extent: Option<Expr>,
}

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub(crate) enum ExprKind {
    /// A literal, with the type that its suffix names.
    Number(Number, Option<DType>),
    Text(String),
    Name(Name),
    Path(Path),
    /// `{N}`, which is a Rust const whatever else the name means.
    Const(Path),
    /// `...` as a subscript, or in a shape.
    Rest,
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    Unary(Function, Box<Expr>),
    /// Operators of one precedence, applied from the left. A flat list keeps the depth of the
    /// tree, and so of every recursion over it, independent of the length of a sum.
    Chain(Box<Expr>, Vec<Link>),
    Cast(Box<Expr>, ElemExpr),
    /// Conditions with their values, and the value of the last `else`.
    If(Vec<(Expr, Expr)>, Box<Expr>),
    /// A side of an `if` that is more than an expression. If it has a value, that is its last statement.
    Block(Rc<[Statement]>),
    Call(Call),
    /// A tensor at its subscripts, or an entry of an array.
    Subscripted(Box<Expr>, Vec<Expr>),
    /// `t: 4` as a subscript on the left of an assignment.
    Stated(Name, Box<Expr>),
    Field(Box<Expr>, Name),
    Record(Literal),
    /// `[x; 6]`.
    Repeat(Box<Expr>, Box<Expr>),
    /// `sum[k](…)`, and also `softmax[j](…)`.
    Reduce(Name, Vec<Axis>, Box<Expr>),
}

#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub operator: Operator,
    pub place: Place,
    pub operand: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Map(Function),
    Matmul,
}

impl Operator {
    pub fn spelling(self) -> &'static str {
        match self {
            Self::Map(function) => function.spelling(),
            Self::Matmul => "@",
        }
    }

    /// Higher binds tighter, in Rust's order. `&&` and `||` share their functions with `&` and
    /// `|`, and all four bind looser than comparisons, so `a < b & c < d` needs no parentheses.
    pub fn precedence(self) -> u8 {
        use Function::{Add, And, Div, Mul, Or, Rem, Sub};
        match self {
            Self::Matmul | Self::Map(Mul | Div | Rem) => 5,
            Self::Map(Add | Sub) => 4,
            Self::Map(And) => 2,
            Self::Map(Or) => 1,
            Self::Map(_) => Self::COMPARISON,
        }
    }

    pub const COMPARISON: u8 = 3;
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub callee: Path,
    pub arguments: Vec<Expr>,
    /// The arguments after those, such as `axes = 1`.
    pub keywords: Vec<(Name, Expr)>,
}

/// `Linear { weight, bias: zeros() }`.
#[derive(Clone, Debug)]
pub(crate) struct Literal {
    pub name: Path,
    pub fields: Vec<(Name, Expr)>,
    /// What follows `..`.
    pub base: Option<Box<Expr>>,
}

impl Expr {
    /// Whether it is a list, or a tuple that may serve as one.
    pub fn is_list(&self) -> bool {
        matches!(self.kind, ExprKind::List(_) | ExprKind::Tuple(_))
    }

    /// The path, if it is no more than a name or a path.
    pub fn as_path(&self) -> Option<Path> {
        match &self.kind {
            ExprKind::Name(name) => Some(name.into()),
            ExprKind::Path(path) => Some(path.clone()),
            _ => None,
        }
    }

    /// The name under any fields and subscripts.
    pub fn root(&self) -> Option<&Name> {
        match &self.kind {
            ExprKind::Name(name) => Some(name),
            ExprKind::Field(base, _) | ExprKind::Subscripted(base, _) => base.root(),
            _ => None,
        }
    }

    /// The sides of an `if`, in order. Any other expression has none.
    pub fn sides(&self) -> Vec<&Self> {
        let ExprKind::If(arms, otherwise) = &self.kind else {
            return Vec::new();
        };
        let sides = arms.iter().map(|(_, side)| side);
        sides.chain([&**otherwise]).collect()
    }

    /// Whether it is an `if` with statements in a side, or in a side of an `if` that is one.
    pub fn has_statements(&self) -> bool {
        let has = |side: &&Self| matches!(side.kind, ExprKind::Block(_)) || side.has_statements();
        self.sides().iter().any(has)
    }

    /// As a side of an `if`: its statements, and its value if it has one.
    pub fn parts_of_side(&self) -> (&[Statement], Option<&Self>) {
        let ExprKind::Block(statements) = &self.kind else {
            return (&[], Some(self));
        };
        match statements.split_last() {
            Some((Statement::Tail(value), before)) => (before, Some(value)),
            _ => (statements, None),
        }
    }

    /// The outermost blocks in it.
    pub fn blocks(&self) -> Vec<&[Statement]> {
        let (mut blocks, mut pending) = (Vec::new(), vec![self]);
        while let Some(expr) = pending.pop() {
            match &expr.kind {
                ExprKind::Block(statements) => blocks.push(&**statements),
                _ => pending.extend(expr.children().into_iter().rev()),
            }
        }
        blocks
    }

    /// The expressions directly inside this one, apart from the extents of binders and from statements.
    pub fn children(&self) -> Vec<&Self> {
        match &self.kind {
            ExprKind::Number(..)
            | ExprKind::Text(_)
            | ExprKind::Name(_)
            | ExprKind::Path(_)
            | ExprKind::Const(_)
            | ExprKind::Stated(..)
            | ExprKind::Block(_)
            | ExprKind::Rest => Vec::new(),
            ExprKind::Record(Literal { fields, base, .. }) => {
                let values = fields.iter().map(|(_, value)| value);
                values.chain(base.as_deref()).collect()
            }
            ExprKind::List(items) | ExprKind::Tuple(items) => items.iter().collect(),
            ExprKind::Unary(_, inner)
            | ExprKind::Cast(inner, _)
            | ExprKind::Field(inner, _)
            | ExprKind::Repeat(inner, _)
            | ExprKind::Reduce(_, _, inner) => vec![inner],
            ExprKind::Chain(first, links) => {
                let rest = links.iter().map(|link| &link.operand);
                std::iter::once(&**first).chain(rest).collect()
            }
            ExprKind::If(arms, otherwise) => {
                let arms = arms.iter().flat_map(|(test, value)| [test, value]);
                arms.chain([&**otherwise]).collect()
            }
            ExprKind::Call(call) => {
                let keywords = call.keywords.iter().map(|(_, value)| value);
                call.arguments.iter().chain(keywords).collect()
            }
            ExprKind::Subscripted(base, subscripts) => {
                std::iter::once(&**base).chain(subscripts).collect()
            }
        }
    }
}
