//! A block and its items.

use proc_macro2::{Ident, Span, TokenStream};

use super::body::{Annotation, Dim, Expr, Parameter, Statement, TypeExpr};
use super::names::{Name, Path, Prefix};
use crate::errors::Result;

#[derive(Debug)]
pub(crate) struct Block {
    /// The name that the initial value of a field has for its seed.
    pub seed: Name,
    pub uses: Vec<Use>,
    /// The `use` items themselves.
    pub use_items: TokenStream,
    /// Whether one of those has a `#[cfg]`.
    pub has_conditional_use: bool,
    pub items: Vec<Item>,
}

impl Block {
    pub fn new() -> Self {
        Self {
            seed: Name {
                text: "seed".into(),
                ident: Ident::new("seed", Span::call_site()),
            },
            uses: Vec::new(),
            use_items: TokenStream::new(),
            has_conditional_use: false,
            items: Vec::new(),
        }
    }
}

/// One path of a `use` item.
#[derive(Debug)]
pub(crate) struct Use {
    /// What the block calls it, or `None` for a glob.
    pub name: Option<Name>,
    pub path: TokenStream,
}

#[derive(Debug)]
pub(crate) struct Item {
    pub prefix: Prefix,
    pub name: Name,
    pub generics: Result<Vec<Generic>>,
    pub kind: ItemKind,
    pub body: Result<Vec<Statement>>,
    pub derivative: Option<Derivative>,
    /// The Rust function of an `extern fn`, whose body is empty.
    pub kernel: Option<Path>,
    /// It is there for an item of another block, of which only the names and the kind are here.
    pub import: Option<Origin>,
}

/// How Rust reaches an imported item.
#[derive(Debug)]
pub(crate) struct Origin {
    pub path: TokenStream,
    /// The type that has its hidden functions.
    pub ty: TokenStream,
}

/// An attribute that says how a `fn` is differentiated.
#[derive(Debug)]
pub(crate) enum Derivative {
    /// `#[recompute]`.
    Recompute,
    /// `#[grad = rule]`.
    Rule(Path),
}

impl Item {
    /// Every statement in source order, those inside blocks, loops and branches included.
    pub fn statements(&self) -> Vec<&Statement> {
        let mut pending: Vec<_> = self.body.iter().flatten().rev().collect();
        let mut statements = Vec::new();
        while let Some(statement) = pending.pop() {
            pending.extend(statement.body().iter().rev());
            let blocks = statement.exprs().into_iter().flat_map(Expr::blocks);
            pending.extend(blocks.flatten().rev());
            statements.push(statement);
        }
        statements
    }

    /// The dimensions that `dim` declares, in order.
    pub fn dims(&self) -> Vec<(&Prefix, &Dim)> {
        let mut dims = Vec::new();
        for statement in self.statements() {
            if let Statement::Dim(prefix, declared) = statement {
                dims.extend(declared.iter().map(|dim| (prefix, dim)));
            }
        }
        dims
    }

    /// The parameters of a `fn` or the fields of a `struct`, as far as they have parsed.
    pub fn parameters(&self) -> Vec<&Parameter> {
        match &self.kind {
            ItemKind::Fn { parameters, .. } => parameters.iter().flatten().collect(),
            ItemKind::Struct(members) => members.iter().flatten().map(|x| &x.declared).collect(),
            ItemKind::Graph => Vec::new(),
        }
    }

    /// The names of the `usize` parameters.
    pub fn sizes(&self) -> Vec<&Name> {
        let is_fn = matches!(self.kind, ItemKind::Fn { .. });
        let sizes = self
            .parameters()
            .into_iter()
            .filter(|p| is_fn && p.is_size());
        sizes.map(|parameter| &parameter.name).collect()
    }

    /// Every expression at any depth, apart from those in types.
    pub fn exprs(&self) -> Vec<&Expr> {
        let statements = self.statements().into_iter().rev();
        let mut pending: Vec<_> = statements.flat_map(Statement::exprs).collect();
        pending.extend(self.parameters().into_iter().flat_map(|x| &x.default));
        let mut all = Vec::new();
        while let Some(expr) = pending.pop() {
            pending.extend(expr.children());
            all.push(expr);
        }
        all
    }

    /// Every type that it writes, at any depth.
    pub fn types(&self) -> Vec<&TypeExpr> {
        let mut pending = Vec::from_iter(self.parameters().into_iter().flat_map(|x| &x.ty));
        if let ItemKind::Fn { result, .. } = &self.kind {
            pending.extend(result.iter().flat_map(|result| &result.types));
        }
        for statement in self.statements() {
            match statement {
                Statement::Input(_, x) | Statement::UnsetVar(_, x) => pending.extend(&x.ty),
                Statement::Var(x) | Statement::Let(x) => {
                    pending.extend(x.annotation.iter().flat_map(|stated| &stated.types));
                }
                _ => {}
            }
        }
        pending.into_iter().flat_map(TypeExpr::parts).collect()
    }
}

#[derive(Debug)]
pub(crate) enum ItemKind {
    Fn {
        parameters: Vec<Result<Parameter>>,
        result: Result<Annotation>,
    },
    Graph,
    Struct(Vec<Result<Member>>),
}

/// A field of a `struct`.
#[derive(Debug)]
pub(crate) struct Member {
    pub prefix: Prefix,
    /// What `#[name = "…"]` gives.
    pub key: Option<String>,
    pub is_frozen: bool,
    pub declared: Parameter,
}

/// A name in an item's angle brackets, which is a dimension unless it has a bound.
#[derive(Debug)]
pub(crate) struct Generic {
    pub name: Name,
    pub bound: Option<Name>,
    pub default: Option<Expr>,
}
