//! A checked block: its items, their interfaces, and what each leaves for rustc and the runtime.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use eingraph_ir::table::{RecordParam, Table};
use eingraph_ir::{
    Bound, Condition, Derivation, Elem, Extent, NodeId, Number, Op, Param, Symbol, Type,
};
use proc_macro2::TokenStream;

use super::tree::TreeType;
use crate::ast::{Item, Name, Path, Prefix};
use crate::errors::{Error, Place, Result};

/// What the leaves of a record parameter may hold.
#[derive(Clone)]
pub(super) enum Leaves {
    /// Each any type of the bound.
    Each(Bound),
    /// All the same type of the bound.
    Alike(Bound),
    /// A type that the item names.
    Exactly(Elem),
}

/// A derivative with respect to one name, or a part of one.
#[derive(Clone)]
pub(super) struct Gradient {
    pub kind: Derivation,
    /// What is differentiated, and how it is written.
    pub values: Vec<NodeId>,
    pub source: Rc<str>,
    pub columns: Vec<NodeId>,
    /// Those of the whole name, since a record may have leaves that are not used.
    pub whole: Vec<NodeId>,
    pub label: Rc<str>,
    pub place: Place,
}

#[derive(Clone)]
pub(super) struct Assign {
    /// The row of each leaf, and the path of its variable.
    pub leaves: Vec<(NodeId, Rc<str>)>,
    pub variable: Rc<str>,
    /// The name that its statement defines.
    pub statement: Option<Rc<str>>,
    /// Whether it is in a side of an `if`.
    pub is_conditional: bool,
    pub place: Place,
}

/// All that emitting a block needs.
pub(crate) struct Checked<'a> {
    pub units: Vec<Unit<'a>>,
    /// The Rust consts that extents mention, by the id of their symbol.
    pub consts: Vec<RustConst>,
    /// How Rust can name each record, by its id.
    pub records: HashMap<u64, RecordPath>,
    pub id: u64,
}

#[derive(Clone)]
pub(crate) enum RecordPath {
    Direct(TokenStream),
    /// Through the type of an imported item that mentions it.
    Through(TokenStream),
}

/// What the blocks that import an item get of it.
pub(crate) struct Export {
    pub description: Vec<u8>,
    /// The id of each other record that it mentions, with the number of its fields.
    pub records: Vec<(u64, usize)>,
}

/// A name that the block does not define and takes for a Rust const.
#[derive(Clone)]
pub(crate) struct RustConst {
    pub path: Path,
    /// It is the same for one const in every block, as far as the macro can tell.
    pub(super) key: String,
    /// Whether it is reached through an imported item, and so not by the block's `use`s.
    pub is_imported: bool,
    /// A reported error which says that it may have been meant as a dimension.
    pub doubt: Option<Error>,
}

/// A checked item.
pub(crate) struct Unit<'a> {
    pub item: &'a Item,
    /// What Rust code sees. It is known even when the body has mistakes, if they leave it clear.
    pub interface: Result<Interface<'a>>,
    pub table: Table,
    pub links: Links<'a>,
    /// The value that each flag of a `struct` has by default.
    pub flags: Vec<(Symbol, Extent)>,
    /// It is there unless the item is private or a `graph`.
    pub export: Option<Export>,
}

pub(crate) enum Interface<'a> {
    Fn(Signature<'a>),
    Graph(Vec<Field<'a>>),
    Struct(TreeType),
}

#[derive(Clone)]
pub(crate) struct Signature<'a> {
    pub parameters: Vec<(&'a Name, Port)>,
    /// One for each parameter.
    pub(super) defaults: Vec<Option<DefaultValue>>,
    pub results: Vec<TreeType>,
    pub is_tuple: bool,
}

/// What a call passes for a parameter that it leaves out.
#[derive(Clone)]
pub(super) enum DefaultValue {
    Size(Extent),
    /// It fills the parameter's shape.
    Number(Number),
    /// Likewise.
    Formula(Formula),
}

/// Operations on scalars, each with the positions of its operands and its element type. The last is
/// the result.
pub(super) type Formula = Vec<(Op, Vec<usize>, Elem)>;

/// What a parameter takes.
#[derive(Clone)]
pub(crate) enum Port {
    Value(TreeType),
    /// The value of a dimension.
    Size(Symbol),
}

pub(crate) struct Field<'a> {
    pub prefix: &'a Prefix,
    pub name: &'a Name,
    pub ty: TreeType,
    pub kind: FieldKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FieldKind {
    Input,
    Variable,
    Output,
}

/// What an item leaves for rustc to resolve or to check.
#[derive(Clone, Default)]
pub(crate) struct Links<'a> {
    pub assertions: Vec<Assertion>,
    pub ambiguities: Vec<Ambiguity>,
    pub values: Vec<ConstValue>,
    pub calls: Vec<Callee<'a>>,
    pub rule: Option<Rule<'a>>,
    /// Whether it is an `extern fn` without a mistake.
    pub has_kernel: bool,
    /// The Rust consts that its extents may mention.
    pub(super) consts: BTreeSet<Symbol>,
    /// What can be checked only once the whole block has been.
    pub(super) gradients: Vec<Gradient>,
    pub(super) assigns: Vec<Assign>,
}

/// A Rust const that is used as a value.
#[derive(Clone)]
pub(crate) struct ConstValue {
    pub name: RustConst,
    /// The element type around it.
    pub(super) written_as: Elem,
    /// The element types that it must be a value of. There is at least one.
    pub meets: Vec<Elem>,
}

/// A mistake if all of the consts are integers.
#[derive(Clone)]
pub(crate) struct Ambiguity {
    pub consts: Vec<RustConst>,
    pub message: String,
    pub place: Place,
}

/// A condition on Rust consts alone.
#[derive(Clone)]
pub(crate) struct Assertion {
    pub condition: Condition,
    pub place: Place,
}

#[derive(Clone)]
pub(crate) enum Callee<'a> {
    /// A `fn` or the initialiser of a `struct`, of this block or imported.
    Inside(Inside<'a>),
    Outside(Outside<'a>),
}

#[derive(Clone)]
pub(crate) struct Inside<'a> {
    pub item: &'a Item,
    /// That of its header.
    pub(super) position: usize,
    /// The element types of this call.
    pub elems: Vec<Elem>,
}

/// The function that `#[grad]` names.
#[derive(Clone)]
pub(crate) struct Rule<'a> {
    pub callee: Callee<'a>,
    /// Whether it gives a gradient for each parameter that is no `usize`.
    pub parameters: Vec<bool>,
    /// Whether it takes one for each result.
    pub results: Vec<bool>,
}

/// A call of a Rust function over handles.
#[derive(Clone)]
pub(crate) struct Outside<'a> {
    pub path: &'a Path,
    /// A built-in function whose name is near.
    pub similar: Option<&'static str>,
    pub arguments: Vec<(Type, Place)>,
    /// The positions of the arguments that could also be meant for a `usize` parameter.
    pub sizes: Vec<usize>,
    /// The stated type of each result, and where it is stated.
    pub results: Vec<(Type, Place)>,
    pub is_tuple: bool,
    pub place: Place,
}

#[derive(Clone, Default)]
pub(super) struct Generics {
    pub(super) elems: Vec<Param>,
    /// Those that each run gives.
    pub(super) dimensions: Vec<Symbol>,
    /// Those that `dim` declares, or that count the entries of an array that a `fn` takes.
    pub(super) passed: Vec<Symbol>,
    /// Those of either kind that are declared `bool`, and are 0 or 1.
    pub(super) flags: Vec<Symbol>,
    pub(super) records: Vec<RecordParam>,
    /// The value of each dimension of a `struct` that a type may leave out.
    pub(super) defaults: Vec<(Symbol, Extent)>,
}

impl Generics {
    pub(super) fn all_dimensions(&self) -> impl Iterator<Item = &Symbol> {
        self.dimensions.iter().chain(&self.passed)
    }

    /// The `...` of a function of any rank.
    pub(super) fn rest(&self) -> Option<&Symbol> {
        self.dimensions.iter().find(|symbol| symbol.is_rest())
    }

    /// The record parameter whose leaves have this element type.
    pub(super) fn record_of(&self, elem: &Elem) -> Option<&RecordParam> {
        let (Elem::Param(param) | Elem::RealOf(param)) = elem else {
            return None;
        };
        (self.records).get(param.position.checked_sub(self.elems.len())?)
    }

    /// Whether an element type may differ from leaf to leaf of a record parameter.
    pub(super) fn varies(&self, elem: &Elem) -> bool {
        self.record_of(elem).is_some_and(|own| !own.is_uniform)
    }

    pub(super) fn declares(&self, symbol: &Symbol) -> bool {
        self.all_dimensions().any(|own| own == symbol)
    }
}
