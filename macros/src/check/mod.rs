//! Syntax to tables: resolves names, infers types and lowers to primitives in one walk.
//!
//! Every shape rule comes from `eingraph_ir`, apart from how index notation binds its indices.
//! `order` sorts the items, and a [`Checker`] then takes one at a time.

mod access;
mod affine;
mod arguments;
mod assignment;
mod binding;
mod body;
mod branches;
mod builtin;
mod call;
mod callable;
mod clues;
mod consts;
mod defaults;
mod deferred;
mod description;
mod einsum;
mod ensure;
mod expr;
mod extents;
mod external;
mod extreme;
mod flow;
mod generate;
mod generics;
mod gradient;
mod graph;
mod guards;
mod header;
mod index;
mod indexed;
mod init;
mod jumps;
mod leaf_types;
mod leafwise;
mod leaves;
mod limits;
mod literal;
mod locals;
mod loops;
mod names;
mod numbers;
mod order;
mod outcomes;
mod placement;
mod product;
mod reach;
mod record;
mod record_literal;
mod rest;
mod rounding;
mod rows;
mod rule;
mod scope;
mod select;
mod signature;
mod state;
mod stated;
mod store;
mod structs;
mod subscript;
mod suggest;
mod tree;
mod types;
mod unbound;
pub(crate) mod unit;
mod unrolling;
mod untyped;
mod value;
mod vocabulary;
mod windows;

use std::collections::HashMap;

use eingraph_ir::{Condition, Elem};

use self::locals::Locals;
use self::rows::Store;
use self::scope::Scope;
use self::unit::{Generics, Leaves, Links, RecordPath, RustConst, Unit};
use crate::ast::{Item, ItemKind, Name};
use crate::errors::Errors;

pub(crate) use self::description::Import;
pub(crate) use self::order::check;
pub(crate) use self::tree::TreeType;
pub(crate) use self::vocabulary::is_built_in;

/// What the items of a block share.
struct Block<'a> {
    id: u64,
    consts: Vec<RustConst>,
    /// How many ids it has given to symbols.
    symbols: u64,
    /// What the initial value of a field calls its seed.
    seed: &'a Name,
    /// How Rust names each record, and how visible that is.
    record_paths: HashMap<u64, (RecordPath, u8)>,
    /// What the body of an item needs of the leaves of each of its record parameters.
    leaves: HashMap<(*const Item, usize), Leaves>,
    /// The position of each `fn` among the items.
    functions: HashMap<&'a str, usize>,
    /// The position of each `struct`.
    records: HashMap<&'a str, usize>,
    /// By position. One that has not been checked yet is an error, which only a cycle meets.
    headers: Vec<header::Header<'a>>,
    /// The element type that later statements ask of a `let mut`, by the address of its name.
    inferred: HashMap<*const Name, Elem>,
}

/// The state of checking one item.
struct Checker<'a, 'b> {
    item: &'a Item,
    errors: &'b mut Errors,
    block: &'b mut Block<'a>,
    generics: Generics,
    links: Links<'a>,
    store: Store,
    /// What its callees need of its dimensions, each with the row of the call. They check that themselves
    /// when they are built.
    inherited: Vec<(usize, Condition)>,
    locals: Locals<'a>,
    flow: flow::Flow,
    places: scope::Places,
    /// The name that the statement being checked defines.
    defining: Option<&'a Name>,
    numbers: numbers::Numbers<'a>,
    renamings: HashMap<*const Name, locals::Renaming>,
    scope: Scope<'a>,
}

impl<'a, 'b> Checker<'a, 'b> {
    fn new(item: &'a Item, block: &'b mut Block<'a>, errors: &'b mut Errors) -> Self {
        Self {
            item,
            errors,
            block,
            generics: Generics::default(),
            links: Links::default(),
            store: Store::default(),
            inherited: Vec::new(),
            locals: Locals::default(),
            flow: flow::Flow::default(),
            places: scope::Places::default(),
            numbers: numbers::Numbers::default(),
            defining: None,
            renamings: HashMap::new(),
            scope: Scope::default(),
        }
    }
}

impl<'a> Block<'a> {
    fn new(id: u64, seed: &'a Name, items: &[&'a Item]) -> Self {
        let (mut functions, mut records) = (HashMap::new(), HashMap::new());
        for (position, item) in items.iter().enumerate() {
            let known = match item.kind {
                ItemKind::Fn { .. } => &mut functions,
                ItemKind::Struct(_) => &mut records,
                ItemKind::Graph => continue,
            };
            known.entry(&*item.name.text).or_insert(position);
        }
        Self {
            id,
            consts: Vec::new(),
            symbols: 0,
            seed,
            record_paths: HashMap::new(),
            leaves: HashMap::new(),
            functions,
            records,
            headers: items.iter().map(|x| header::Header::unchecked(x)).collect(),
            inferred: HashMap::new(),
        }
    }

    /// An id that no symbol of another block has, below those that the runtime gives out.
    fn new_id(&mut self) -> u64 {
        self.symbols += 1;
        (1 << 60 | self.id >> 28 << 24) + self.symbols
    }

    /// An item is checked anew once the element types of more of its `let mut`s are known.
    fn unit(&mut self, position: usize, errors: &mut Errors) -> Unit<'a> {
        loop {
            let (mistakes, inferred) = (errors.list.len(), self.inferred.len());
            let unit = Checker::new(self.headers[position].item, self, errors).unit(position);
            if self.inferred.len() == inferred {
                return unit;
            }
            errors.list.truncate(mistakes);
        }
    }

    fn record(&self, name: &str) -> Option<usize> {
        self.records.get(name).copied()
    }

    /// The `fn` that `name` means inside `caller`. It hides a built-in function of the same name,
    /// except from itself.
    fn function(&self, name: &str, caller: &Item) -> Option<usize> {
        let wraps_builtin = caller.name.text == name && vocabulary::Builtin::named(name).is_some();
        self.functions.get(name).copied().filter(|_| !wraps_builtin)
    }
}
