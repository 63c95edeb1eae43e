//! A program as plain data, which is written as a block, built with the builder and evaluated.
//!
//! It holds what the source would say, and no type that the product should infer.

use std::collections::BTreeSet;
use std::ops::Range;

/// A tensor, which is called `v3`, or the variable of a loop.
pub type Id = usize;

/// A position in [`Program::indices`].
pub type IndexId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    F32,
    F64,
    C32,
    C64,
    I32,
    I64,
    Bool,
}

use Kind::{Bool, C32, C64, F32, F64, I32, I64};

pub const ANY: &[Kind] = &[F32, F64, C32, C64, I32, I64, Bool];
pub const NUMBER: &[Kind] = &[F32, F64, C32, C64, I32, I64];
pub const REAL: &[Kind] = &[F32, F64, I32, I64];
pub const FIELD: &[Kind] = &[F32, F64, C32, C64];
pub const FLOAT: &[Kind] = &[F32, F64];
pub const COMPLEX: &[Kind] = &[C32, C64];
pub const INTEGER: &[Kind] = &[I32, I64];
const BITS: &[Kind] = &[I32, I64, Bool];

impl Kind {
    pub fn is(self, set: &[Self]) -> bool {
        set.contains(&self)
    }

    /// The result of a function or a reducer on operands of this type.
    pub fn after(self, name: &str) -> Self {
        match (name, self) {
            ("abs" | "re" | "im", C32) => F32,
            ("abs" | "re" | "im", C64) => F64,
            ("complex", F32) => C32,
            ("complex", _) => C64,
            ("==" | "!=" | "<" | "<=" | ">" | ">=", _) => Bool,
            ("isnan" | "isinf" | "isfinite" | "signbit", _) => Bool,
            ("argmax" | "argmin", _) => I64,
            _ => self,
        }
    }
}

/// Each elementwise function, with its number of operands and their types. The evaluator's bounds
/// are too coarse for `nextafter`, and `digamma` stands for `polygamma`.
pub const FUNCTIONS: &[(&[&str], usize, &[Kind])] = &[
    (&["neg", "abs", "conj", "re", "im"], 1, NUMBER),
    (&["sqrt", "exp", "log", "sin", "cos", "tanh"], 1, FIELD),
    (
        &["square", "sign", "round", "isnan", "isinf", "isfinite"],
        1,
        NUMBER,
    ),
    (&["expm1", "log1p", "log2", "log10", "reciprocal"], 1, FIELD),
    (&["tan", "asin", "acos", "atan"], 1, FIELD),
    (&["sinh", "cosh", "asinh", "acosh", "atanh"], 1, FIELD),
    (&["erf", "erfc", "sigmoid", "softplus"], 1, FLOAT),
    (&["lgamma", "digamma", "signbit"], 1, FLOAT),
    (&["relu", "floor", "ceil", "trunc"], 1, REAL),
    (&["bitwise_invert"], 1, BITS),
    (&["bitwise_and", "bitwise_or", "bitwise_xor"], 2, BITS),
    (&["bitwise_left_shift", "bitwise_right_shift"], 2, INTEGER),
    (&["floor_divide", "remainder"], 2, REAL),
    (&["!"], 1, &[Bool]),
    (&["+", "-", "*", "/", "pow"], 2, NUMBER),
    (&["%", "maximum", "minimum", "<", "<=", ">", ">="], 2, REAL),
    (
        &["complex", "atan2", "hypot", "logaddexp", "copysign"],
        2,
        FLOAT,
    ),
    (&["&", "|", "logical_xor"], 2, &[Bool]),
    (&["==", "!="], 2, ANY),
    (&["clamp"], 3, REAL),
    (&["if"], 3, ANY),
];

/// Each reducer, with the types that it takes.
pub const REDUCERS: &[(&[&str], &[Kind])] = &[
    (&["sum", "prod", "cumsum"], NUMBER),
    (&["mean"], FIELD),
    (&["max", "min", "argmax", "argmin"], REAL),
    (&["any", "all"], &[Bool]),
    (&["logsumexp", "softmax", "log_softmax"], FLOAT),
];

pub fn divides(function: &str) -> bool {
    matches!(function, "/" | "%" | "floor_divide" | "remainder")
}

pub fn keeps_its_index(reducer: &str) -> bool {
    matches!(reducer, "cumsum" | "softmax" | "log_softmax")
}

/// An extent.
#[derive(Clone, Debug, PartialEq)]
pub enum Size {
    Number(i64),
    Dimension(usize),
    /// That of an axis of a tensor. A block never writes it.
    Axis(Id, usize),
    Operation(char, Box<[Size; 2]>),
}

impl Size {
    /// Numbers are worked out at once, so that a literal 1 is known for one.
    pub fn with(&self, operator: char, other: impl Into<Self>) -> Self {
        match (self, operator, other.into()) {
            (&Self::Number(a), _, Self::Number(b)) => Self::Number(arithmetic(operator, a, b)),
            (_, '+' | '-', Self::Number(0)) | (_, '*' | '/', Self::Number(1)) => self.clone(),
            (.., other) => Self::Operation(operator, Box::new([self.clone(), other])),
        }
    }

    pub fn product(sizes: &[Self]) -> Self {
        let product = sizes.iter().cloned().reduce(|a, b| a.with('*', b));
        product.unwrap_or(Self::Number(1))
    }

    pub fn value(&self, dimensions: &[i64], axis: &dyn Fn(Id, usize) -> i64) -> i64 {
        match self {
            Self::Number(number) => *number,
            Self::Dimension(dimension) => dimensions[*dimension],
            Self::Axis(tensor, position) => axis(*tensor, *position),
            Self::Operation(operator, sides) => {
                let [a, b] = sides.each_ref().map(|side| side.value(dimensions, axis));
                arithmetic(*operator, a, b)
            }
        }
    }
}

fn arithmetic(operator: char, a: i64, b: i64) -> i64 {
    match operator {
        '+' => a + b,
        '-' => a - b,
        '*' => a * b,
        _ => a.div_euclid(b),
    }
}

impl From<i64> for Size {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    pub kind: Kind,
    pub shape: Vec<Size>,
}

#[derive(Debug, Default)]
pub struct Program {
    pub seed: u64,
    /// The value that the feeds give each dimension.
    pub dimensions: Vec<i64>,
    pub sources: Vec<(Id, Type, Source)>,
    pub indices: Vec<Index>,
    pub functions: Vec<Function>,
    pub statements: Vec<Statement>,
    /// What a run fetches, with the type that it has unless there is a mistake.
    pub results: Vec<(Id, Type)>,
    /// What was done wrong in the last statement. It may turn out to be harmless.
    pub mistake: Option<&'static str>,
    pub constructs: BTreeSet<&'static str>,
    pub derivatives: Option<Derivatives>,
}

/// The end of a program whose floats are all `f64`, and whose inputs lie on no kink.
#[derive(Debug)]
pub struct Derivatives {
    /// How many statements come before the first derivative.
    pub after: usize,
    /// The input that they are by.
    pub x: Id,
    /// A tangent of `x` and the `vjp`, then a cotangent and the `jvp`. Each pair has the same product.
    pub pairs: [[Id; 2]; 2],
    /// What the last statement that they go through is made of.
    pub through: BTreeSet<&'static str>,
}

/// A `fn` of the block. Its first parameter has the type of its result.
#[derive(Debug)]
pub struct Function {
    /// All but the first are sources, which each call passes under their own names.
    pub parameters: Vec<(Id, Type)>,
    pub body: Body,
    pub recomputes: bool,
}

#[derive(Debug)]
pub enum Source {
    /// Integers come from the range, and floats are quarters of it.
    Input(Range<i64>),
    List(Vec<f64>),
    Variable(Vec<f64>),
    /// `zeros`, `ones`, `arange` or `eye`.
    Made(&'static str),
}

#[derive(Debug)]
pub struct Index {
    pub extent: Size,
    /// If not, the extent is the one that the language's rules should find.
    pub is_stated: bool,
}

#[derive(Debug)]
pub enum Statement {
    Let(Id, Value),
    /// `let mut id = base; id[subscripts] operator= value;`
    Scatter {
        id: Id,
        base: Id,
        subscripts: Vec<Subscript>,
        operator: &'static str,
        value: Expr,
    },
    Loop(Loop),
    Branch(Branch),
}

/// Statements, and the tensors that they give to what is around them.
#[derive(Debug)]
pub struct Body {
    pub statements: Vec<Statement>,
    pub results: Vec<Id>,
}

#[derive(Debug)]
pub struct Loop {
    /// The variable of a `for`, or the steps that a `while` has begun.
    pub counter: Id,
    pub steps: Steps,
    pub carried: Vec<Id>,
    pub first: Vec<Id>,
    pub body: Body,
    /// What follows once the carried values have taken the results of the body.
    pub jump: Option<Jump>,
}

#[derive(Debug)]
pub enum Steps {
    Count {
        start: i64,
        count: Size,
    },
    Between {
        ends: [Expr; 2],
        is_inclusive: bool,
    },
    /// It ends after `most` steps whatever the test. It may be written as a `loop` with a `break`.
    While {
        test: Expr,
        most: i64,
        is_loop: bool,
    },
}

/// `if test { break; } rest`, or the same with `continue`.
#[derive(Debug)]
pub struct Jump {
    pub test: Expr,
    pub breaks: bool,
    pub rest: Body,
}

#[derive(Debug)]
pub struct Branch {
    pub ids: Vec<Id>,
    pub arms: Vec<(Expr, Body)>,
    pub otherwise: Body,
    /// The values of the `let mut`s that it assigns. Without them it is an expression.
    pub first: Option<Vec<Id>>,
}

#[derive(Debug)]
pub enum Value {
    /// Elementwise functions of whole tensors.
    Formula(Expr),
    Indexed {
        /// The indices of each axis. Several are merged.
        left: Vec<Vec<IndexId>>,
        right: Expr,
        spelling: Spelling,
    },
    Matmul(Id, Id),
    Einsum(String, Vec<Id>, Vec<(usize, usize)>),
    Tensordot(Id, Id, Axes),
    Reshape(Id, Vec<Size>),
    Transpose(Id, Vec<isize>),
    Concat(Vec<Id>, isize),
    Stack(Vec<Id>),
    Pad(Id, Vec<(Size, Size)>, f64),
    /// A call of the block's `gram`, which is `x @ transpose(x)`.
    Gram(Id),
    /// One of the program's functions, applied this many times.
    Call(usize, Id, usize),
    /// A function of an `f64` vector whose gradient is a rule: `wave`, or the kernel `cube`.
    Custom(&'static str, Id),
    /// `grad`, `jvp`, `vjp`, `jacobian` or `hessian`, with its arguments.
    Derivative(&'static str, Vec<Id>),
}

/// Ways to write index notation that do not change its meaning.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    Plain,
    /// The outermost `sum` is left out.
    Shorthand,
    /// This many axes at the start of the left side are written `...`.
    Rest(usize),
}

#[derive(Debug)]
pub enum Axes {
    Count(usize),
    Lists(Vec<isize>, Vec<isize>),
}

/// `Number`, `Index`, `Size` and `Counter` take the element type beside them.
#[derive(Debug)]
pub enum Expr {
    Whole(Id),
    Read(Id, Vec<Subscript>),
    Number(f64),
    Index(IndexId),
    Size(Size),
    Counter(Id),
    Map(&'static str, Vec<Expr>),
    Cast(Box<Expr>, Kind),
    Reduce(&'static str, Vec<IndexId>, Box<Expr>),
    /// A side of an `if` that may fail, but only where it is not chosen.
    Guarded(Box<Expr>),
}

impl Expr {
    pub fn is_untyped(&self) -> bool {
        matches!(
            self,
            Self::Number(_) | Self::Index(_) | Self::Size(_) | Self::Counter(_)
        )
    }

    /// The operand of a function whose type the untyped ones take.
    pub fn leader(name: &str, operands: &[Self]) -> Option<usize> {
        (usize::from(name == "if")..operands.len()).find(|&at| !operands[at].is_untyped())
    }
}

#[derive(Debug)]
pub enum Subscript {
    Bare(IndexId),
    Split(IndexId, IndexId),
    Fixed(Size),
    /// `offset + step * index + inner`.
    Window {
        offset: Size,
        step: i64,
        index: IndexId,
        inner: Option<IndexId>,
    },
    Gather(Expr),
}
