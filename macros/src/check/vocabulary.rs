//! The names that mean something without being declared.

use eingraph_ir::{Composite, Derivation, Function, Number};

use super::index::Reducer;
use crate::ast::{Call, ExprKind, Name};

#[derive(Clone, Copy)]
pub(super) enum Builtin {
    Map(Function),
    Composite(Composite),
    Einsum,
    Tensordot,
    Reshape,
    Transpose,
    Concat,
    /// `ones` if true, else `zeros`.
    Fill(bool),
    Arange,
    Eye,
    Assign,
    Derive(Derivation),
    StopGradient,
    Pad,
    /// `normal` if true, else `uniform`.
    Random(bool),
    FoldIn,
    Ensure,
}

/// Functions whose names mean them only beside a record, since others may have these names too.
pub(super) const OF_RECORDS: [(&str, &str); 5] = [
    ("map", "map(function, record)"),
    ("init", "var net: Net = init(seed);"),
    ("rank", "if rank(net) > 1 { … } else { … }"),
    ("named", "named(net, \"*.bias\")"),
    ("frozen", "if frozen(net) { … } else { … }"),
];

/// The name of each function that is not one primitive, and an example of its use.
pub(super) const COMPOSED: &[(&str, Builtin, &str)] = &[
    (
        "clamp",
        Builtin::Composite(Composite::Clamp),
        "clamp(x, low, high)",
    ),
    ("einsum", Builtin::Einsum, "einsum(\"ij,jk->ik\", a, b)"),
    ("tensordot", Builtin::Tensordot, "tensordot(x, y, axes = 1)"),
    ("reshape", Builtin::Reshape, "reshape(x, [B, H * D])"),
    ("transpose", Builtin::Transpose, "transpose(x, [1, 0])"),
    ("concat", Builtin::Concat, "concat([a, b], 0)"),
    ("zeros", Builtin::Fill(false), "zeros([N, 3])"),
    ("ones", Builtin::Fill(true), "ones([N, 3])"),
    ("arange", Builtin::Arange, "arange(N)"),
    ("eye", Builtin::Eye, "eye(N)"),
    ("assign", Builtin::Assign, "assign(w, w - step)"),
    ("grad", Builtin::Derive(Derivation::Grad), "grad(loss, w)"),
    ("jvp", Builtin::Derive(Derivation::Jvp), "jvp(y, x, dx)"),
    ("vjp", Builtin::Derive(Derivation::Vjp), "vjp(y, x, dy)"),
    (
        "jacobian",
        Builtin::Derive(Derivation::Jacobian),
        "jacobian(y, x)",
    ),
    (
        "hessian",
        Builtin::Derive(Derivation::Hessian),
        "hessian(loss, x)",
    ),
    ("stop_gradient", Builtin::StopGradient, "stop_gradient(x)"),
    ("pad", Builtin::Pad, "pad(x, [[1, 1], [0, 2]])"),
    ("normal", Builtin::Random(true), "normal(seed, [N, 3])"),
    ("uniform", Builtin::Random(false), "uniform(seed, [N, 3])"),
    ("fold_in", Builtin::FoldIn, "fold_in(seed, step)"),
];

impl Builtin {
    pub fn named(name: &str) -> Option<Self> {
        let composed = COMPOSED.iter().find(|(known, ..)| *known == name);
        (composed.map(|(_, builtin, _)| *builtin))
            .or_else(|| Function::from_call(name).map(Self::Map))
            .or_else(|| Composite::named(name).map(Self::Composite))
    }

    /// No `fn` takes a message, so `ensure` is built in only with one, and the name stays free.
    pub fn called(call: &Call) -> Option<Self> {
        match (&*call.callee.text, call.arguments.last().map(|x| &x.kind)) {
            ("ensure", Some(ExprKind::Text(_))) => Some(Self::Ensure),
            (name, _) => Self::named(name),
        }
    }

    pub fn names<'a>() -> impl Iterator<Item = &'a str> {
        let maps = Function::ALL.iter().map(|function| function.name());
        let maps = maps.filter(|name| Function::from_call(name).is_some());
        let maps = maps.chain(Composite::ALL.iter().map(|composite| composite.name()));
        maps.chain(COMPOSED.iter().map(|(name, ..)| *name))
    }

    /// Whether it works element by element, and so inside index notation.
    pub fn is_elementwise(self, call: &Call) -> bool {
        match self {
            Self::Fill(_) => call.arguments.is_empty() && call.keywords.is_empty(),
            other => matches!(
                other,
                Self::Map(_) | Self::Composite(_) | Self::StopGradient | Self::FoldIn
            ),
        }
    }

    /// The fewest and the most arguments.
    pub(super) fn arity(self) -> (usize, usize) {
        match self {
            Self::Map(function) => (function.arity(), function.arity()),
            Self::Composite(composite) => (composite.arity(), composite.arity()),
            Self::Einsum => (1, usize::MAX),
            Self::FoldIn => (2, usize::MAX),
            Self::Tensordot | Self::Pad => (2, 3),
            Self::Derive(Derivation::Jvp | Derivation::Vjp) | Self::Ensure => (3, 3),
            Self::Reshape | Self::Assign | Self::Derive(_) => (2, 2),
            Self::Transpose | Self::Concat | Self::Random(_) => (1, 2),
            Self::Fill(_) => (0, 1),
            Self::Arange | Self::Eye | Self::StopGradient => (1, 1),
        }
    }

    /// The name that its last argument may be given by.
    pub(super) fn keyword(self) -> Option<&'static str> {
        match self {
            Self::Tensordot | Self::Transpose => Some("axes"),
            Self::Concat => Some("axis"),
            Self::Einsum => Some("order"),
            Self::Reshape | Self::Fill(_) | Self::Random(_) => Some("shape"),
            Self::Pad => Some("value"),
            _ => None,
        }
    }
}

pub(super) fn named_number(name: &Name) -> Option<Number> {
    match name.text.as_str() {
        "inf" => Some(Number::Float(f64::INFINITY)),
        "nan" => Some(Number::Float(f64::NAN)),
        _ => None,
    }
}

/// Whether a name that the block does not define is taken for a Rust const. This goes by Rust's
/// naming convention, and keeps the other names for errors of our own.
pub(super) fn looks_like_const(name: &Name) -> bool {
    name.text
        .trim_start_matches('_')
        .starts_with(char::is_uppercase)
}

/// Whether a call of this name has a meaning that nothing need define.
pub(crate) fn is_built_in(name: &str) -> bool {
    // A reducer that keeps its index, as `softmax` does, is never called without one.
    Builtin::named(name).is_some()
        || matches!(Reducer::named(name), Some(Reducer::Dropping(_)))
        || OF_RECORDS.iter().any(|(own, _)| *own == name)
}
