//! What a graph remembers of the functions that have been called in it.
//!
//! Only the thread that is building the graph uses this. A function is traced in a graph of its own,
//! which shares the cache of the one that it is for.

use std::ops::Range;
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use eingraph_ir::limits::check_nodes;
use eingraph_ir::{Extent, Type};
use foldhash::HashMap;

use super::definition::{Definition, Identity};
use super::layout::{ArrayLengths, RecordLayout};
use super::site::{Built, Site};
use crate::error::{Error, Result};
use crate::graph::{AnyTensor, Graph, Template};
use crate::place::Place;

#[derive(Clone, Default)]
pub(super) struct Functions {
    cache: Arc<Mutex<Cache>>,
    /// How many rules for gradients are being traced, one inside the other.
    pub(super) order: usize,
}

#[derive(Default)]
struct Cache {
    /// Each with the number of entries that came before it.
    known: HashMap<Box<Key>, (usize, Known)>,
    /// The calls since the outermost item was begun, and the nodes that they have put in templates.
    spent: usize,
    /// How often a block has called plain Rust.
    rust_calls: usize,
    /// The latest call from Rust that has returned: where it was written, and the nodes that it added.
    latest: Option<(&'static Location<'static>, Range<usize>)>,
}

/// All that a call's nodes depend on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key {
    callee: Identity,
    arguments: Vec<Type>,
    sizes: Vec<Extent>,
    lengths: Option<Vec<usize>>,
    records: Vec<RecordLayout>,
    place: Place,
    order: usize,
}

#[derive(Clone)]
pub(super) enum Known {
    /// It has been called once, and written out.
    Called,
    /// It is built anew for each call, as one must be that calls plain Rust.
    Unshared,
    Traced(Arc<Traced>),
}

pub(super) struct Traced {
    pub(super) name: Arc<str>,
    pub(super) template: Template,
    pub(super) lengths: Box<ArrayLengths>,
}

impl Functions {
    pub(super) fn of(graph: &Graph) -> Self {
        graph.with_notes(|functions: &mut Self| functions.clone())
    }

    /// Has the functions that are called in `scratch` share this cache.
    pub(super) fn lend(&self, scratch: &Graph, order: usize) {
        let cache = Arc::clone(&self.cache);
        scratch.with_notes(|functions: &mut Self| *functions = Self { cache, order });
    }

    pub(super) fn key(
        &self,
        definition: &Definition<'_>,
        site: &Site,
        arguments: &[AnyTensor],
    ) -> Box<Key> {
        let types = arguments.iter().map(|x| x.entry().node.ty.clone());
        Box::new(Key {
            callee: definition.identity(),
            arguments: types.collect(),
            sizes: site.sizes.clone(),
            lengths: site.lengths.clone(),
            records: site.records.clone(),
            place: site.graph.place(),
            order: self.order,
        })
    }

    pub(super) fn get(&self, key: &Key) -> Option<Known> {
        self.cache().known.get(key).map(|(_, known)| known.clone())
    }

    pub(super) fn set(&self, key: Box<Key>, known: Known) {
        let mut cache = self.cache();
        let earlier = cache.known.len();
        cache.known.entry(key).or_insert((earlier, Known::Called)).1 = known;
    }

    /// Begins an outermost item, and gives a point to [`undo`](Self::undo) back to.
    pub(super) fn begin(&self) -> usize {
        let mut cache = self.cache();
        cache.spent = 0;
        cache.known.len()
    }

    pub(super) fn undo(&self, mark: usize) {
        (self.cache().known).retain(|_, (earlier, _)| *earlier < mark);
    }

    /// Counts what is in no graph against the limit on nodes: a call takes time and a name even if
    /// it adds none, and a template takes memory.
    pub(super) fn spend(&self, nodes: usize, item: &str) -> Result<()> {
        let mut cache = self.cache();
        cache.spent += nodes;
        check_nodes(cache.spent, item).map_err(Error::rule)
    }

    pub(super) fn rust_calls(&self) -> usize {
        self.cache().rust_calls
    }

    /// Notes that the call at `site` has added the nodes from `first` on.
    pub(super) fn returned(&self, site: &Site, first: usize) {
        if let Some(caller) = site.caller {
            let added = first..site.graph.read().entries().len();
            self.cache().latest = Some((caller, added));
        }
    }

    /// Makes a call that a block has written. The macro cannot tell whether one that leaves the block
    /// is of another block's `fn`, but that is called from this very place, and adds all the nodes.
    pub(super) fn call(&self, build: fn(&Site) -> Built, site: &Site) -> Built {
        let len = || site.graph.read().entries().len();
        let first = len();
        self.cache().latest = None;
        build(site).inspect(|built| {
            let direct = built.caller.map(|caller| (caller, first..len()));
            let mut cache = self.cache();
            cache.rust_calls += usize::from(direct.is_some() && direct != cache.latest);
        })
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
