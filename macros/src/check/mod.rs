//! Syntax to tables: resolves names, infers types and lowers to primitives in one walk.
//!
//! Every shape rule comes from `eingraph_ir`, apart from how index notation binds its indices.
//! This file orders the items; a [`Checker`] then takes one item at a time.

mod access;
mod affine;
mod arguments;
mod assignment;
mod binding;
mod body;
mod branches;
mod builtin;
mod call;
mod consts;
mod deferred;
mod einsum;
mod expr;
mod extents;
mod external;
mod extreme;
mod flow;
mod generate;
mod gradient;
mod graph;
mod guards;
mod header;
mod index;
mod indexed;
mod jumps;
mod leafwise;
mod limits;
mod literal;
mod locals;
mod loops;
mod names;
mod numbers;
mod outcomes;
mod placement;
mod product;
mod reach;
mod record;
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
use self::unit::{Checked, Generics, Links, RustConst};
use crate::ast::{ExprKind, Item, ItemKind, Name, Statement, TypeKind};
use crate::errors::{Errors, Place};
use crate::print::listed;

pub(crate) use self::tree::TreeType;

/// What the items of a block share.
#[derive(Default)]
struct Block<'a> {
    consts: Vec<RustConst>,
    dimensions: u64,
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
    /// What its callees need of its dimensions. They check that themselves when they are built.
    inherited: Vec<Condition>,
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

pub(crate) fn check<'a>(items: &'a [Item], errors: &mut Errors) -> Checked<'a> {
    let items = distinct(items, errors);
    let mut block = Block::default();
    for (position, item) in items.iter().enumerate() {
        let known = match item.kind {
            ItemKind::Fn { .. } => &mut block.functions,
            ItemKind::Struct(_) => &mut block.records,
            ItemKind::Graph => continue,
        };
        known.entry(&item.name.text).or_insert(position);
    }
    let mut order = used_first(&items, &|item| contents(item, &block), errors);
    order.sort_by_key(|&position| !matches!(items[position].kind, ItemKind::Struct(_)));
    block.headers = items
        .iter()
        .map(|item| header::Header::unchecked(item))
        .collect();
    for position in order {
        block.headers[position] = Checker::new(items[position], &mut block, errors).header();
    }
    let mut units = Vec::new();
    for position in used_first(&items, &|item| calls(item, &block), errors) {
        // An item is checked anew once the element types of more of its `let mut`s are known.
        loop {
            let (mistakes, inferred) = (errors.list.len(), block.inferred.len());
            let unit = Checker::new(items[position], &mut block, errors).unit(position);
            if block.inferred.len() == inferred {
                break units.push((position, unit));
            }
            errors.list.truncate(mistakes);
        }
    }
    if errors.list.is_empty() {
        reach::check(units.iter().map(|(_, unit)| unit), errors);
    }
    units.sort_by_key(|(position, _)| *position);
    Checked {
        units: units.into_iter().map(|(_, unit)| unit).collect(),
        consts: block.consts,
    }
}

/// Drops each item that repeats a name, unless `#[cfg]` may choose between the two.
fn distinct<'a>(items: &'a [Item], errors: &mut Errors) -> Vec<&'a Item> {
    let mut seen = HashMap::new();
    let mut is_new = |item: &&'a Item| {
        let is_conditional = item.prefix.attributes.iter().any(|a| a.word == "cfg");
        match seen.insert(&item.name.text, is_conditional) {
            Some(other) if !(other && is_conditional) => {
                let message = format!("`{}` is defined twice in this block", item.name);
                errors.report(item.name.span(), message);
                false
            }
            _ => true,
        }
    };
    items.iter().filter(&mut is_new).collect()
}

/// An order in which each item follows those that it `uses`. Reports each use that closes a cycle.
fn used_first(
    items: &[&Item],
    uses: &dyn Fn(&Item) -> Vec<(usize, Place)>,
    errors: &mut Errors,
) -> Vec<usize> {
    let mut order = Vec::new();
    let mut started = vec![false; items.len()];
    let start = |position: usize| (position, uses(items[position]).into_iter());
    for root in 0..items.len() {
        if std::mem::replace(&mut started[root], true) {
            continue;
        }
        let mut path = vec![start(root)];
        while let Some((position, calls)) = path.last_mut() {
            let Some((callee, place)) = calls.next() else {
                order.push(*position);
                path.pop();
                continue;
            };
            if !std::mem::replace(&mut started[callee], true) {
                path.push(start(callee));
            } else if let Some(cycle) = path.iter().position(|(open, _)| *open == callee) {
                let between = path[cycle + 1..].iter().map(|(open, _)| &items[*open].name);
                let through = match listed(between) {
                    names if names.is_empty() => names,
                    names => format!(" through {names}"),
                };
                let Item { name, kind, .. } = items[callee];
                let message = match kind {
                    ItemKind::Struct(_) => {
                        format!("`{name}` contains itself{through}, so it would never end")
                    }
                    _ => format!(
                        "`{name}` calls itself{through}\n\
                         a call adds the callee's nodes to the graph, so recursion would never end"
                    ),
                };
                errors.report(place, message);
            }
        }
    }
    order
}

/// The first call of each `fn` of the block in `item`.
fn calls(item: &Item, block: &Block<'_>) -> Vec<(usize, Place)> {
    let statements = item.statements().into_iter().rev();
    let mut pending: Vec<_> = statements.flat_map(Statement::exprs).collect();
    let mut calls: Vec<(usize, Place)> = Vec::new();
    while let Some(expr) = pending.pop() {
        pending.extend(expr.children());
        if let ExprKind::Call(call) = &expr.kind
            && let Some(callee) = block.function(&call.callee.text, item)
            && calls.iter().all(|(known, _)| *known != callee)
        {
            calls.push((callee, call.callee.place));
        }
    }
    calls
}

/// The first use of each `struct` of the block in the fields of `item`.
fn contents(item: &Item, block: &Block<'_>) -> Vec<(usize, Place)> {
    let ItemKind::Struct(members) = &item.kind else {
        return Vec::new();
    };
    let mut used: Vec<(usize, Place)> = Vec::new();
    for mut ty in members
        .iter()
        .flatten()
        .flat_map(|member| &member.declared.ty)
    {
        while let TypeKind::Array(entry, _) = &ty.kind {
            ty = entry;
        }
        if let TypeKind::Record(name, _) = &ty.kind
            && let Some(record) = block.record(&name.text)
            && used.iter().all(|(known, _)| *known != record)
        {
            used.push((record, ty.place));
        }
    }
    used
}

impl Block<'_> {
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
