//! Refuses an item whose calls multiply past the limit on nodes, without building them all.
//!
//! A call into another block is a Rust function, so its size shows only when it has been built. Once
//! a call repeats an earlier one, and the levels around it could repeat it past the limit, building
//! turns to counting: each repeated call adds its known size, and gives zeros of its results' types.
//! If the count ends within the limit after all, that graph is taken back and the item built again.

use std::cell::RefCell;

use eingraph_ir::limits::{MAX_NODES, check_nodes};
use eingraph_ir::{Extent, Type};
use foldhash::HashMap;

use super::depth::fan_out;
use super::layout::ArrayLengths;
use super::site::{Built, Site, Tensors};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::graph::Graph;

/// An item is built as usual until it has this many nodes and calls, which takes milliseconds.
const UNWATCHED: usize = 4096;

thread_local! {
    /// That of the outermost item being built.
    static COUNT: RefCell<Option<Count>> = const { RefCell::new(None) };
}

struct Count {
    graph: Graph,
    mode: Mode,
    /// The nodes that the graph had before.
    earlier_nodes: usize,
    /// A call takes time and a name even if it adds no node, so the same limit holds for calls.
    calls: usize,
    /// The nodes that were counted and not built, and the zeros that were built in their place.
    skipped: usize,
    zeros: usize,
    known: HashMap<Call, Known>,
    refusal: Option<Error>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Watching,
    Counting,
    /// The item has been counted, and is built in full.
    Building,
}

/// All that a call's nodes depend on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Call {
    callee: String,
    arguments: Vec<Type>,
    sizes: Vec<Extent>,
    lengths: Option<Vec<usize>>,
}

/// What a call added and gave.
#[derive(Clone)]
struct Known {
    nodes: usize,
    calls: usize,
    results: Vec<Type>,
    lengths: Box<ArrayLengths>,
}

/// Runs `build`, which adds the item `name` at `site`. `callee` tells that item from all others.
pub(super) fn counted(
    site: &Site,
    name: &str,
    callee: &dyn Fn() -> String,
    build: &dyn Fn() -> Built,
) -> Built {
    // Calls nest deeply, so all that takes stack is in other functions.
    match *decide(site, name, callee)? {
        Decision::Outermost => outermost(&site.graph, build),
        Decision::Build => build(),
        Decision::Record(ref call, before) => build().inspect(|built| record(call, before, built)),
        Decision::Skip(ref known) => stand_in(&site.graph, name, known),
    }
}

enum Decision {
    Outermost,
    Build,
    /// With the nodes and the calls so far.
    Record(Call, [usize; 2]),
    Skip(Known),
}

fn decide(site: &Site, name: &str, callee: &dyn Fn() -> String) -> Result<Box<Decision>> {
    COUNT
        .with_borrow_mut(|count| {
            // A Rust function that a block calls may build other graphs, for ends of its own.
            let Some(count) = count.as_mut().filter(|count| count.graph == site.graph) else {
                return Ok(Decision::Outermost);
            };
            count.calls += 1;
            count.check(name)?;
            let call = count.is_watchful().then(|| Call::new(site, callee()));
            Ok(call
                .flatten()
                .map_or(Decision::Build, |call| match count.skip(&call) {
                    Some(known) => Decision::Skip(known),
                    None => Decision::Record(call, [count.nodes(), count.calls]),
                }))
        })
        .map(Box::new)
}

fn record(call: &Call, [nodes, calls]: [usize; 2], built: &Tensors) {
    let results = built.outputs.as_slice().iter();
    with_count(|count| {
        let known = Known {
            nodes: count.nodes().saturating_sub(nodes),
            calls: count.calls - calls,
            results: results
                .map(|result| result.entry().node.ty.clone())
                .collect(),
            lengths: built.lengths.clone(),
        };
        count.known.insert(call.clone(), known);
    });
}

fn outermost(graph: &Graph, build: &dyn Fn() -> Built) -> Built {
    struct Restore(Option<Count>);

    impl Drop for Restore {
        fn drop(&mut self) {
            COUNT.set(self.0.take());
        }
    }

    let _restore = Restore(COUNT.take());
    let attempt = |mode| {
        graph.atomically(None, || {
            COUNT.set(Some(Count::new(graph, mode)));
            let built = build();
            match with_count(|count| (count.mode, count.refusal.clone())) {
                // Any error takes the nodes back.
                (Mode::Counting, refusal) => Err(refusal.unwrap_or(Error::Cancelled)),
                _ => built,
            }
        })
    };
    let first = attempt(Mode::Watching);
    match with_count(|count| count.mode == Mode::Counting && count.refusal.is_none()) {
        true => attempt(Mode::Building),
        false => first,
    }
}

fn stand_in(graph: &Graph, name: &str, known: &Known) -> Built {
    let before = graph.read().weight();
    let zeros = |ty: &Type| {
        let dtype = ty.elem.known().expect("a node has an element type");
        let shape = Vec::from_iter(ty.shape.iter().cloned().map(crate::Extent));
        graph.zeros(DType::from_ir(dtype), shape)
    };
    let mut built = Tensors::new(known.results.iter().map(zeros).collect::<Result<_>>()?);
    built.lengths.clone_from(&known.lengths);
    with_count(|count| {
        count.zeros += graph.read().weight() - before;
        count.skipped += known.nodes;
        count.calls += known.calls;
        count.check(name)
    })?;
    Ok(built)
}

impl Count {
    fn new(graph: &Graph, mode: Mode) -> Self {
        Self {
            graph: graph.clone(),
            mode,
            earlier_nodes: graph.read().weight(),
            calls: 0,
            skipped: 0,
            zeros: 0,
            known: HashMap::default(),
            refusal: None,
        }
    }

    /// The least that the graph would hold if every call had been built.
    fn nodes(&self) -> usize {
        (self.graph.read().weight() + self.skipped).saturating_sub(self.zeros)
    }

    fn is_watchful(&self) -> bool {
        match self.mode {
            Mode::Watching => self.nodes() + self.calls >= self.earlier_nodes + UNWATCHED,
            mode => mode == Mode::Counting,
        }
    }

    /// What is known of `call`, if it is to be counted and not built.
    fn skip(&mut self, call: &Call) -> Option<Known> {
        let known = self.known.get(call)?;
        if known.nodes.max(known.calls + 1).saturating_mul(fan_out()) > MAX_NODES {
            self.mode = Mode::Counting;
        }
        (self.mode == Mode::Counting).then(|| known.clone())
    }

    fn check(&mut self, item: &str) -> Result<()> {
        let checked = check_nodes(self.nodes().max(self.calls), item).map_err(Error::rule);
        checked.map_err(|error| self.refusal.get_or_insert(error).clone())
    }
}

impl Call {
    /// `None` for an instance, whose inputs are its own.
    fn new(site: &Site, callee: String) -> Option<Self> {
        let arguments = site.arguments.as_ref()?.iter();
        Some(Self {
            callee,
            arguments: arguments.map(|x| x.entry().node.ty.clone()).collect(),
            sizes: site.sizes.clone(),
            lengths: site.lengths.clone(),
        })
    }
}

fn with_count<R>(work: impl FnOnce(&mut Count) -> R) -> R {
    COUNT.with_borrow_mut(|count| work(count.as_mut().expect("an item is being built")))
}
