//! The macro's parser and checker as an ordinary library, so that a test can put thousands of
//! blocks through them without a compiler.
//!
//! [`check`] gives the table that the macro would write into the user's crate, and
//! [`Block::build`] hands it to the runtime as the emitted code would.

#![allow(dead_code, unused_imports, reason = "only `emit` uses some of it")]

#[path = "../../../macros/src/ast/mod.rs"]
mod ast;
#[path = "../../../macros/src/check/mod.rs"]
mod check;
#[path = "../../../macros/src/errors.rs"]
mod errors;
#[path = "../../../macros/src/parse/mod.rs"]
mod parse;
#[path = "../../../macros/src/print.rs"]
mod print;

pub mod cube;

use std::cell::RefCell;

use eingraph::__private::{Built, Definition, Gradient, Rule, Site, instance};
use eingraph::{DType, Graph};
use eingraph_ir::Elem;

use crate::ast::Derivative;
use crate::check::unit::{Callee, Field, Inside, Interface, Unit};

/// The last item of a block without mistakes.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The name and the inferred type of each field, if the item is a `graph`.
    pub fields: Vec<(String, String)>,
    /// The item and then the callee of each call, each with the rule for its gradient.
    items: Vec<(Item, Option<Item>)>,
}

/// What the macro would emit for an item, with the element types of one call.
#[derive(Clone, Debug)]
struct Item {
    /// The runtime knows a function by the address of its table, so this is never freed.
    table: &'static [u8],
    elems: Vec<DType>,
    recomputes: bool,
    is_extern: bool,
}

thread_local! {
    /// The runtime takes function pointers, which can hold nothing.
    static BUILDING: RefCell<Block> = RefCell::default();
}

/// The most functions that an item may call. They must call nothing themselves, a rule for a
/// gradient is for one parameter and one result, and any `extern fn` is [`cube`].
pub const MAX_CALLS: usize = 4;

/// The checked block, or its mistakes.
pub fn check(source: &str) -> Result<Block, String> {
    let mut errors = errors::Errors::default();
    let items = parse::parse(source.parse().expect("brackets match"), &mut errors);
    let checked = check::check(&items, &[], 0, &mut errors);
    if !errors.list.is_empty() {
        let messages = errors.list.into_iter().map(|error| error.message);
        return Err(Vec::from_iter(messages).join("\n"));
    }
    let last = checked.units.last().expect("the block has an item");
    let mut block = Block::default();
    if let Ok(Interface::Graph(fields)) = &last.interface {
        let typed = |field: &Field<'_>| (field.name.to_string(), field.ty.to_string());
        block.fields.extend(fields.iter().map(typed));
    }
    let called = |callee: &Callee<'_>| {
        let Callee::Inside(Inside { item, elems, .. }) = callee else {
            panic!("only rustc can resolve a call out of the block");
        };
        let mut units = checked.units.iter();
        let unit = units.find(|unit| unit.item.name.text == item.name.text);
        let unit = unit.expect("the callee is in the block");
        (Item::new(unit, elems), unit.links.rule.as_ref())
    };
    block.items.push((Item::new(last, &[]), None));
    for (item, rule) in last.links.calls.iter().map(called) {
        let rule = rule.map(|rule| called(&rule.callee).0);
        block.items.push((item, rule));
    }
    Ok(block)
}

impl Item {
    fn new(unit: &Unit<'_>, elems: &[Elem]) -> Self {
        Self {
            table: unit.table.encode().leak(),
            elems: elems.iter().map(dtype).collect(),
            recomputes: matches!(unit.item.derivative, Some(Derivative::Recompute)),
            is_extern: unit.links.has_kernel,
        }
    }

    fn replay(&self, site: &Site, rule: Option<fn(&Site) -> Built>) -> Built {
        const CALLS: [fn(&Site) -> Built; MAX_CALLS] =
            [replay::<1>, replay::<2>, replay::<3>, replay::<4>];
        let gradient = match rule {
            Some(build) => Gradient::Rule(Rule {
                build,
                parameters: &[true],
                results: &[true],
                is_outside: false,
            }),
            None if self.recomputes => Gradient::Recompute,
            None => Gradient::OfBody,
        };
        site.replay(&Definition {
            table: self.table,
            elems: &self.elems,
            extents: &[],
            values: &[],
            calls: &CALLS,
            kernel: self.is_extern.then_some(|_| cube::kernel()),
            gradient,
        })
    }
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

fn replay<const ITEM: usize>(site: &Site) -> Built {
    let (item, rule) = BUILDING.with_borrow(|block| block.items[ITEM].clone());
    item.replay(site, rule.map(|_| replay_rule::<ITEM> as _))
}

fn replay_rule<const ITEM: usize>(site: &Site) -> Built {
    let rule = BUILDING.with_borrow(|block| block.items[ITEM].1.clone());
    rule.expect("it has a rule").replay(site, None)
}
