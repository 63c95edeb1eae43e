//! The indices of index notation, what binds them, and the parts of a subscript.

use eingraph_ir::{Along, DType, Extent, Reducer as Primitive, Reduction};

use crate::ast::Expr;
use crate::errors::{Place, Result};

/// `offset + Σ step · index + Σ scale · term`.
#[derive(Clone)]
pub(super) struct Window<'a> {
    pub expr: &'a Expr,
    pub offset: Extent,
    /// Each binder once, with its step.
    pub steps: Vec<(usize, Extent)>,
    pub terms: Vec<(&'a Expr, Extent)>,
}

/// The name under which `...` is bound.
pub(super) const REST: &str = "...";

/// One axis of a value: a named index, or one of those that `...` stands for. Values keep their
/// axes in this order, which is that of the left side and then of the reducers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Index {
    pub binder: usize,
    pub part: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BoundBy {
    Left,
    Reducer,
    /// The shorthand may sum it; otherwise it is a mistake.
    Nothing,
}

pub(super) struct Binding<'a> {
    pub name: &'a str,
    pub place: Place,
    pub by: BoundBy,
    /// One extent for a name and any number for `...`, or `None` until they are found.
    pub extents: Option<Result<Vec<Extent>>>,
    pub is_stated: bool,
    /// How many subscripts mention it.
    pub uses: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Reducer {
    Dropping(Reduction),
    Keeping(Along),
}

impl Reducer {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        (Reduction::all().map(Self::Dropping)).chain(Along::ALL.map(Self::Keeping))
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|reducer| reducer.name() == name)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Dropping(reduction) => reduction.name(),
            Self::Keeping(along) => along.name(),
        }
    }

    pub fn takes(self) -> &'static [DType] {
        match self {
            Self::Dropping(reduction) => reduction.takes(),
            Self::Keeping(along) => along.takes(),
        }
    }

    /// Whether it gives numbers of the type that it is given.
    pub fn keeps_type(self) -> bool {
        let gives_position =
            matches!(self, Self::Dropping(Reduction::Primitive(r)) if r.gives_position());
        !gives_position && self.takes() != [DType::Bool]
    }
}

/// A subscript, with binders for its names.
#[derive(Clone)]
pub(super) enum Part<'a> {
    Bare(usize),
    Split(Vec<usize>),
    Rest(usize),
    /// Any other, even a fixed position.
    Window(Window<'a>),
}

impl Part<'_> {
    pub fn binders(&self) -> &[usize] {
        match self {
            Self::Bare(binder) | Self::Rest(binder) => std::slice::from_ref(binder),
            Self::Split(binders) => binders,
            Self::Window(_) => &[],
        }
    }

    /// Whether `binder` moves along this axis itself, and not through another tensor.
    pub fn follows(&self, binder: usize) -> bool {
        match self {
            Self::Window(window) => window.steps.iter().any(|(own, _)| *own == binder),
            _ => self.binders().contains(&binder),
        }
    }
}

/// An affine subscript, and the extent that it must stay below.
pub(super) struct Limit<'a> {
    pub(super) window: Window<'a>,
    pub(super) extent: Extent,
    pub(super) place: Place,
    /// Whether it is under an `if`.
    pub(super) is_guarded: bool,
}

pub(super) const SUM: Reduction = Reduction::Primitive(Primitive::Sum);

pub(super) fn sorted(indices: impl IntoIterator<Item = Index>) -> Vec<Index> {
    let mut indices: Vec<_> = indices.into_iter().collect();
    indices.sort_unstable();
    indices.dedup();
    indices
}

/// Where each of `some` stands among `all`.
pub(super) fn positions(some: &[Index], all: &[Index]) -> Vec<usize> {
    let position = |index| all.iter().position(|other| other == index);
    some.iter().filter_map(position).collect()
}
