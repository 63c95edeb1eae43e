//! The macro's parser and checker as an ordinary library, so that a test can put thousands of
//! blocks through them without a compiler.
//!
//! [`check`] gives the table that the macro would write into the user's crate, and
//! [`Block::build`] hands it to the runtime as the emitted code would.

#![allow(dead_code, unused_imports, reason = "only `emit` uses some of it")]

#[path = "../../../macros/src/ast.rs"]
mod ast;
#[path = "../../../macros/src/check/mod.rs"]
mod check;
#[path = "../../../macros/src/errors.rs"]
mod errors;
#[path = "../../../macros/src/parse/mod.rs"]
mod parse;
#[path = "../../../macros/src/print.rs"]
mod print;

use std::cell::RefCell;

use eingraph::__private::{Built, Definition, Site, instance};
use eingraph::{DType, Graph};
use eingraph_ir::Elem;

use crate::check::{Callee, Interface};

/// The last item of a block without mistakes.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The name and the inferred type of each field, if the item is a `graph`.
    pub fields: Vec<(String, String)>,
    /// The item's table and then that of each call, with its element types.
    tables: Vec<(Vec<u8>, Vec<DType>)>,
}

thread_local! {
    /// The runtime takes function pointers, which can hold nothing.
    static BUILDING: RefCell<Block> = RefCell::default();
}

/// The most calls that an item may make. What it calls must call nothing itself.
pub const MAX_CALLS: usize = 4;

/// The checked block, or its mistakes.
pub fn check(source: &str) -> Result<Block, String> {
    let mut errors = errors::Errors::default();
    let items = parse::parse(source.parse().expect("brackets match"), &mut errors);
    let checked = check::check(&items, &mut errors);
    if !errors.list.is_empty() {
        let messages = errors.list.into_iter().map(|error| error.message);
        return Err(Vec::from_iter(messages).join("\n"));
    }
    let last = checked.units.last().expect("the block has an item");
    let mut block = Block::default();
    if let Ok(Interface::Graph(fields)) = &last.interface {
        let typed = |field: &check::Field<'_>| (field.name.to_string(), field.ty.to_string());
        block.fields.extend(fields.iter().map(typed));
    }
    block.tables.push((last.table.encode(), Vec::new()));
    for callee in &last.links.calls {
        let Callee::Inside(name, elems) = callee else {
            panic!("only rustc can resolve a call out of the block");
        };
        let mut units = checked.units.iter();
        let unit = units.find(|unit| unit.item.name.text == name.text);
        let table = unit.expect("the callee is in the block").table.encode();
        let elems = elems.iter().map(dtype).collect();
        block.tables.push((table, elems));
    }
    Ok(block)
}

fn dtype(elem: &Elem) -> DType {
    use DType::{Bool, C32, C64, F32, F64, I32, I64};
    let mut all = [F32, F64, I32, I64, Bool, C32, C64].into_iter();
    all.find(|dtype| dtype.to_string() == elem.to_string())
        .expect("the caller has no element parameter")
}

impl Block {
    /// A graph with one instance of the item.
    pub fn build(&self) -> eingraph::Result<Graph> {
        let graph = Graph::new();
        BUILDING.set(self.clone());
        instance(replay::<0>, &graph, &[], |_| ())?;
        Ok(graph)
    }
}

fn replay<const TABLE: usize>(site: &Site) -> Built {
    const CALLS: [fn(&Site) -> Built; MAX_CALLS] =
        [replay::<1>, replay::<2>, replay::<3>, replay::<4>];
    let (table, elems) = BUILDING.with_borrow(|block| block.tables[TABLE].clone());
    site.replay(&Definition {
        table: &table,
        elems: &elems,
        extents: &[],
        values: &[],
        calls: &CALLS,
    })
}
