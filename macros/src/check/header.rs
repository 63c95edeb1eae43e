//! What is known of a function from its signature alone.

use eingraph_ir::Condition;

use super::tree::{TreeType, record_id};
use super::unit::{Generics, Links, Port, Signature};
use crate::ast::{Item, ItemKind, Parameter};
use crate::errors::{Reported, Result};

/// The least that an item takes, with the `fn`s of the block that it calls.
#[derive(Clone, Copy, Default)]
pub(super) struct Demand {
    /// A call counts as one more, since it takes time and a name even if it adds none.
    pub(super) nodes: usize,
    /// The calls, loops, branches and `after` blocks that are open at once, the item included.
    pub(super) depth: usize,
    /// The loops among those that are not unrolled.
    pub(super) loops: usize,
}

#[derive(Clone)]
pub(super) struct Header<'a> {
    pub item: &'a Item,
    /// An `Err` means that no name in the body can be trusted.
    pub generics: Result<Generics>,
    /// Those of a `struct` are its fields, and its result is the record.
    pub parameters: Vec<Result<(&'a Parameter, Result<Port>)>>,
    pub results: Vec<Result<TreeType>>,
    /// The above once more, if all of it is sound. A `graph` has no parameters or results.
    pub signature: Result<Signature<'a>>,
    pub links: Links<'a>,
    /// What the body needs of the dimensions, known once it has been checked.
    pub conditions: Vec<Condition>,
    /// Whether the body or a `fn` of the block that it calls holds an `on`, known as late.
    pub has_places: bool,
    /// What building it takes, known as late.
    pub demand: Demand,
    /// For a `struct`, the path of a field that `init` has no value for.
    pub uninitialised: Option<String>,
}

impl<'a> Header<'a> {
    pub fn unchecked(item: &'a Item) -> Self {
        Self {
            item,
            generics: Err(Reported::ELSEWHERE),
            parameters: Vec::new(),
            results: Vec::new(),
            signature: Err(Reported::ELSEWHERE),
            links: Links::default(),
            conditions: Vec::new(),
            has_places: false,
            demand: Demand::default(),
            uninitialised: None,
        }
    }

    /// The id of the record, if this is a sound `struct`.
    pub fn record_id(&self) -> Option<u64> {
        match (&self.item.kind, &self.signature.as_ref().ok()?.results[..]) {
            (ItemKind::Struct(_), [only]) => record_id(&only.form),
            _ => None,
        }
    }
}
