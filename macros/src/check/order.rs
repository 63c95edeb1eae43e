//! Checking a whole block: its items in an order in which each follows those that it uses.

use std::collections::HashMap;

use super::description::Import;
use super::unit::Checked;
use super::{Block, Checker, reach};
use crate::ast::{self, ExprKind, Item, ItemKind, Term, TypeKind};
use crate::errors::{Errors, Place};
use crate::print::listed;

/// `id` is the block's own, and the `imports` are all that it mentions of others.
pub(crate) fn check<'a>(
    written: &'a ast::Block,
    imports: &'a [Import],
    id: u64,
    errors: &mut Errors,
) -> Checked<'a> {
    let mut items = distinct(written, errors);
    let own = items.len();
    items.extend(imports.iter().map(|import| &import.item));
    let mut block = Block::new(id, &written.seed, &items);
    for (position, import) in (own..).zip(imports) {
        block.headers[position] = block.imported(import, errors);
        // What it is meant to be is not known, so it is an error as either.
        if import.is_broken() {
            block.records.insert(&import.item.name.text, position);
        }
    }
    let mut order = used_first(&items, &|item| contents(item, &block), errors);
    order.sort_by_key(|&position| !matches!(items[position].kind, ItemKind::Struct(_)));
    for position in order.into_iter().filter(|&position| position < own) {
        block.headers[position] = Checker::new(items[position], &mut block, errors).header();
        block.note_record(position);
    }
    let mut units = Vec::new();
    for position in used_first(&items, &|item| calls(item, &block), errors) {
        if position < own {
            block.infer_leaves(position);
            units.push((position, block.unit(position, errors)));
        }
    }
    let sources = imports
        .iter()
        .map(|x| (x.item.name.text.clone(), x.sources()));
    let mut sources = sources.collect();
    if errors.list.is_empty() {
        reach::check(units.iter().map(|(_, unit)| unit), &mut sources, errors);
    }
    units.sort_by_key(|(position, _)| *position);
    for (position, unit) in &mut units {
        let own = sources
            .get(&unit.item.name.text)
            .cloned()
            .unwrap_or_default();
        unit.export = block.export(*position, unit, &own);
    }
    let records = block.record_paths.into_iter();
    Checked {
        units: units.into_iter().map(|(_, unit)| unit).collect(),
        consts: block.consts,
        records: records.map(|(id, (path, _))| (id, path)).collect(),
        id,
    }
}

/// Drops each item that repeats a name, unless `#[cfg]` may choose between the two.
fn distinct<'a>(block: &'a ast::Block, errors: &mut Errors) -> Vec<&'a Item> {
    let mut seen = HashMap::new();
    let names = block.uses.iter().flat_map(|own| &own.name);
    for name in names.filter(|name| name.text != "_") {
        let is_defined = block.items.iter().any(|item| item.name.text == name.text);
        if is_defined || seen.insert(&name.text, false).is_some() {
            let message = format!(
                "this block has another `{name}`\nhelp: bring this one in under another name, with `as`"
            );
            errors.report(name.span(), message);
        }
    }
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
    block.items.iter().filter(&mut is_new).collect()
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
    let mut calls: Vec<(usize, Place)> = Vec::new();
    for expr in item.exprs() {
        let ExprKind::Call(call) = &expr.kind else {
            continue;
        };
        let maps = call.callee.text == "map" && block.function("map", item).is_none();
        let mapped = call
            .arguments
            .first()
            .filter(|_| maps)
            .and_then(|x| x.as_path());
        let path = mapped.as_ref().unwrap_or(&call.callee);
        if let Some(callee) = block.function(&path.text, item)
            && calls.iter().all(|(known, _)| *known != callee)
        {
            calls.push((callee, path.place));
        }
    }
    calls
}

/// The first use of each `struct` of the block in the fields of `item`.
fn contents(item: &Item, block: &Block<'_>) -> Vec<(usize, Place)> {
    let mut used: Vec<(usize, Place)> = Vec::new();
    let is_struct = matches!(item.kind, ItemKind::Struct(_));
    let types = item.parameters().into_iter().flat_map(|field| &field.ty);
    for ty in types.flat_map(|ty| ty.parts()).filter(|_| is_struct) {
        let TypeKind::Record(name, arguments) = &ty.kind else {
            continue;
        };
        let inner = arguments
            .iter()
            .filter_map(|argument| match &argument.value {
                Term::Expr(expr) => expr.as_path(),
                Term::Type(_) => None,
            });
        for name in inner.chain([name.clone()]) {
            let mut generics = item.generics.iter().flatten();
            if let Some(record) = block.record(&name.text)
                && generics.all(|generic| generic.name.text != name.text)
                && used.iter().all(|(known, _)| *known != record)
            {
                used.push((record, ty.place));
            }
        }
    }
    used
}
