//! The functions and records that a block names and does not define.

use crate::ast::{Block, Derivative, ExprKind, Item, Path, Term, TypeKind};
use crate::check::{Import, is_built_in};

pub(super) struct Mention {
    pub path: Path,
    pub is_record: bool,
    /// Whether it has a meaning without a `use`, which then outranks a glob.
    pub is_built_in: bool,
}

/// In the order of the items, and with repeats.
pub(super) fn mentions(block: &Block, imports: &[Import]) -> Vec<Mention> {
    let mut all = Vec::new();
    for item in &block.items {
        let (mut functions, mut records) = (Vec::new(), Vec::new());
        if let Some(Derivative::Rule(rule)) = &item.derivative {
            functions.push(rule.clone());
        }
        for expr in item.exprs() {
            match &expr.kind {
                ExprKind::Call(call) => {
                    let maps = call.callee.text == "map" && !is_defined(block, item, "map");
                    let mapped = call.arguments.first().filter(|_| maps);
                    functions.extend(mapped.and_then(|function| function.as_path()));
                    functions.push(call.callee.clone());
                }
                ExprKind::Record(literal) => records.push(literal.name.clone()),
                _ => {}
            }
        }
        for ty in item.types() {
            let TypeKind::Record(name, arguments) = &ty.kind else {
                continue;
            };
            records.push(name.clone());
            let takes_records = record_parameters(block, imports, name);
            for (position, argument) in arguments.iter().enumerate() {
                let is_record = takes_records.iter().any(|(at, own)| match &argument.name {
                    Some(given) => given.text == *own,
                    None => *at == position,
                });
                if let (true, Term::Expr(expr)) = (is_record, &argument.value) {
                    records.extend(expr.as_path());
                }
            }
        }
        let both = records.into_iter().map(|path| (path, true));
        for (path, is_record) in both.chain(functions.into_iter().map(|path| (path, false))) {
            if !is_defined(block, item, &path.text) {
                all.push(Mention {
                    is_built_in: !is_record && is_built_in(&path.text),
                    path,
                    is_record,
                });
            }
        }
    }
    all
}

fn is_defined(block: &Block, item: &Item, name: &str) -> bool {
    let generics = item.generics.iter().flatten().map(|generic| &generic.name);
    let mut names = generics.chain(block.items.iter().map(|item| &item.name));
    names.any(|own| own.text == name)
}

/// The position and the name of each parameter of the `struct` that takes a record.
fn record_parameters(block: &Block, imports: &[Import], name: &Path) -> Vec<(usize, String)> {
    let items = block.items.iter().chain(imports.iter().map(|x| &x.item));
    let mut named = items.filter(|item| item.name.text == name.text);
    let generics = named.next().into_iter().flat_map(|item| &item.generics);
    let generics = generics.flatten().enumerate();
    let records = generics.filter(|(_, x)| x.bound.as_ref().is_some_and(|x| x.text == "Record"));
    records.map(|(at, x)| (at, x.name.text.clone())).collect()
}
