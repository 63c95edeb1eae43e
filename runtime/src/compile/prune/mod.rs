//! Cutting a graph down to the nodes that some fetches need, and taking the state out of them.
//!
//! What is left is a pure function. The variables that it reads are further feeds, and the values
//! that it assigns are further results.

mod needed;
mod ordering;

use std::collections::BinaryHeap;
use std::sync::Arc;

use eingraph_ir::{Liveness, NodeId, Op};
use foldhash::{HashMap, HashSet};

pub(crate) use self::needed::{Needed, Source};
use crate::error::{Error, Result};
use crate::graph::{Entry, Graph, Store};

/// What a run is asked for.
#[derive(Debug, Default)]
pub(crate) struct Request<'a> {
    pub(crate) feeds: Vec<&'a Arc<Entry>>,
    pub(crate) fetches: Vec<&'a Arc<Entry>>,
    /// Nodes to run for their effects.
    pub(crate) targets: Vec<&'a Arc<Entry>>,
    /// Variables that are simply to be given the values of nodes, as by `set`.
    pub(crate) sets: Vec<(&'a Arc<Entry>, &'a Arc<Entry>)>,
    /// An initialiser takes no notice of control edges.
    pub(crate) is_initialiser: bool,
}

/// The needed nodes, each after those that it depends on. It holds no lock on the graph.
#[derive(Debug, Default)]
pub(crate) struct Pruned {
    pub(crate) nodes: Vec<Needed>,
    /// Every fed node, needed or not.
    pub(crate) feeds: Vec<Arc<Entry>>,
    /// The variables whose values at the start of the run follow the feeds.
    pub(crate) variables: Vec<Arc<Entry>>,
    /// The variables for which a `bool` follows those: whether they have a value.
    pub(crate) probes: Vec<Arc<Entry>>,
    /// Positions in `nodes`.
    pub(crate) fetches: Vec<usize>,
    /// Each assigned variable in order, with the position of its last assign. These follow the fetches.
    /// A request has either assigns or `sets`, which must be in order too.
    pub(crate) assigns: Vec<(Arc<Entry>, usize)>,
    /// Whether the assigns are the `sets` of the request.
    pub(crate) is_set: bool,
    /// The value of each dimension that need not be fed.
    pub(crate) default_extents: Vec<(eingraph_ir::Extent, eingraph_ir::Extent)>,
}

/// A node, and whether it stands for its feed. A fed node that something waits for also runs, and
/// is then needed both ways.
type Key = (NodeId, bool);

impl Pruned {
    pub(crate) fn new(graph: &Graph, request: &Request<'_>) -> Result<Self> {
        let store = graph.read();
        let mut walk = Walk {
            store: &store,
            fed: HashMap::default(),
            follows_control: !request.is_initialiser,
            arguments: HashMap::default(),
        };
        for (position, entry) in request.feeds.iter().enumerate() {
            if walk.fed.insert(store.own(entry)?, position).is_some() {
                let tensor = entry.name.to_string();
                return Err(Error::RepeatedFeed { tensor });
            }
        }
        let sets = request.sets.iter().map(|(_, value)| value);
        let fetches =
            (request.fetches.iter().chain(sets)).map(|entry| Ok(walk.value(store.own(entry)?)));
        let targets = request
            .targets
            .iter()
            .map(|entry| Ok(walk.effect(store.own(entry)?)));
        let fetches: Vec<Key> = fetches.collect::<Result<_>>()?;
        let targets: Vec<Key> = targets.collect::<Result<_>>()?;

        let needed = walk.needed([&fetches[..], &targets].concat());
        walk.check_built_in(&needed)?;
        let position = |key: Key| needed.partition_point(|other| *other < key);
        let nodes = needed.iter().map(|&key| Needed {
            entry: Arc::clone(store.entry(key.0)),
            source: match key {
                (id, true) => Source::Feed(walk.fed[&id]),
                _ => Source::Computed,
            },
            inputs: walk.inputs(key).map(position).collect(),
            control: walk.control(key).map(position).collect(),
            is_target: false,
            packs: Arc::default(),
        });
        let mut pruned = Self {
            nodes: nodes.collect(),
            feeds: request.feeds.iter().copied().cloned().collect(),
            fetches: fetches.into_iter().map(position).collect(),
            is_set: !request.sets.is_empty(),
            default_extents: store.default_extents(),
            ..Self::default()
        };
        pruned.check_feeds()?;
        pruned.take_out_state()?;
        pruned.mark_targets(targets.into_iter().map(position).collect());
        let given = pruned
            .fetches
            .drain(request.fetches.len()..)
            .zip(&request.sets);
        (pruned.assigns).extend(given.map(|(value, &(variable, _))| (Arc::clone(variable), value)));
        Ok(pruned)
    }

    pub(crate) fn is_stateless(&self) -> bool {
        self.variables.is_empty() && self.probes.is_empty() && self.assigns.is_empty()
    }

    /// Whether a feed is a variable that the run leaves as it is.
    pub(crate) fn is_invariant(&self, feed: usize) -> bool {
        let variable = feed
            .checked_sub(self.feeds.len())
            .and_then(|n| self.variables.get(n));
        variable.is_some_and(|variable| {
            let assigned = self
                .assigns
                .binary_search_by_key(&variable.id, |(other, _)| other.id);
            assigned.is_err()
        })
    }

    /// For each variable that is both read and assigned, its result and its feed.
    pub(crate) fn updates(&self) -> Vec<(usize, usize)> {
        let update = |(result, (variable, _)): (usize, &(Arc<Entry>, usize))| {
            let read = self
                .variables
                .binary_search_by_key(&variable.id, |other| other.id);
            Some((result, self.feeds.len() + read.ok()?))
        };
        (self.fetches.len()..)
            .zip(&self.assigns)
            .filter_map(update)
            .collect()
    }

    /// Marks the `requested` nodes and those that others wait for. No pass moves work across a target, so
    /// the last assign to a variable, which is a result anyway, is one only if some work waits for it.
    fn mark_targets(&mut self, mut requested: Vec<usize>) {
        let mut leads_to_work = vec![false; self.nodes.len()];
        let mut barriers = Vec::new();
        for (position, node) in self.nodes.iter().enumerate().rev() {
            let is_work =
                node.source == Source::Computed && !matches!(node.entry.node.op, Op::Ensure(_));
            if is_work || leads_to_work[position] {
                let earlier = node.inputs.iter().chain(&node.control);
                earlier.for_each(|&earlier| leads_to_work[earlier] = true);
                barriers.extend_from_slice(&node.control);
            } else {
                requested.extend_from_slice(&node.control);
            }
        }
        for position in requested {
            self.nodes[position].is_target = true;
        }
        for &(_, position) in &self.assigns {
            self.nodes[position].is_target = false;
        }
        for position in barriers {
            self.nodes[position].is_target = true;
        }
    }

    fn check_feeds(&self) -> Result<()> {
        let is_missing = |node: &&Needed| {
            node.source == Source::Computed && matches!(node.entry.node.op, Op::Input(_))
        };
        let missing = self.nodes.iter().filter(is_missing);
        let tensors: Vec<String> = missing.map(|node| node.entry.name.to_string()).collect();
        match tensors.is_empty() {
            true => Ok(()),
            false => Err(Error::MissingFeeds { tensors }),
        }
    }

    fn take_out_state(&mut self) -> Result<()> {
        let ordering = ordering::resolve(&self.nodes)?;
        let assigns = ordering.last.iter().map(|&assign| {
            let variable = &self.nodes[self.nodes[assign].inputs[0]];
            (Arc::clone(&variable.entry), assign)
        });
        self.assigns = assigns.collect();

        let mut is_used = vec![false; self.nodes.len()];
        self.fetches.iter().for_each(|&fetch| is_used[fetch] = true);
        let mut probes = Vec::new();
        for position in 0..self.nodes.len() {
            let node = &self.nodes[position];
            let source = match (&node.entry.node.op, ordering.seen.get(&position)) {
                _ if node.source != Source::Computed => continue,
                (Op::Variable(_) | Op::Group, _) => Source::Nothing,
                (Op::Assign, _) => Source::Same(node.inputs[1]),
                (Op::Read, Some(&assign)) => Source::Same(assign),
                (Op::Read, None) => Source::Same(node.inputs[0]),
                (Op::IsSet, _) => Source::True,
                _ => Source::Computed,
            };
            match source {
                Source::Same(other) => is_used[other] = true,
                Source::Computed => node.inputs.iter().for_each(|&input| is_used[input] = true),
                Source::True if !ordering.seen.contains_key(&position) => {
                    let variable = &self.nodes[node.inputs[0]];
                    if variable.source == Source::Nothing && variable.entry.node.inputs.is_empty() {
                        probes.push((position, Arc::clone(&variable.entry)));
                    }
                }
                _ => {}
            }
            self.nodes[position].source = source;
        }

        for (node, is_used) in self.nodes.iter_mut().zip(is_used) {
            if is_used && node.source == Source::Nothing {
                node.source = Source::Feed(self.feeds.len() + self.variables.len());
                self.variables.push(Arc::clone(&node.entry));
            }
        }
        for (position, variable) in probes {
            let feed = self.feeds.len() + self.variables.len() + self.probes.len();
            self.nodes[position].source = Source::Feed(feed);
            self.probes.push(variable);
        }
        Ok(())
    }
}

struct Walk<'a> {
    store: &'a Store,
    /// The position of each feed.
    fed: HashMap<NodeId, usize>,
    follows_control: bool,
    /// For each call, which of its operands the needed results need.
    arguments: HashMap<NodeId, Arc<[bool]>>,
}

impl Walk<'_> {
    /// The `unvisited` nodes and all that they depend on, in order.
    fn needed(&mut self, mut unvisited: Vec<Key>) -> Vec<Key> {
        let (mut needed, mut seen) = (Vec::new(), HashSet::default());
        let mut liveness = Liveness::default();
        // The calls whose operands have not been visited, once for each result that is needed.
        let mut calls = BinaryHeap::new();
        loop {
            while let Some(key @ (id, is_fed)) = unvisited.pop() {
                if !seen.insert(key) {
                    continue;
                }
                needed.push(key);
                if is_fed {
                    continue;
                }
                unvisited.extend(self.inputs(key).chain(self.control(key)));
                let node = &self.store.entry(id).node;
                if let Op::Result { position, .. } = node.op {
                    calls.push((node.inputs[0], position));
                }
            }
            // Only later nodes use a result, so those of the last call are all known.
            let Some(&(call, _)) = calls.peek() else {
                eingraph_ir::sort_by(&mut needed, &Ord::cmp);
                return needed;
            };
            let mut wanted = Vec::new();
            while let Some(&(_, position)) = calls.peek().filter(|next| next.0 == call) {
                wanted.push(position);
                calls.pop();
            }
            if let Op::Call(callee) = &self.store.entry(call).node.op {
                (self.arguments).insert(call, liveness.inputs(&callee.body, &wanted));
                unvisited.extend(self.inputs((call, false)));
            }
        }
    }

    fn value(&self, id: NodeId) -> Key {
        (id, self.fed.contains_key(&id))
    }

    /// To feed an input or a variable is all that running it could mean.
    fn effect(&self, id: NodeId) -> Key {
        match self.store.entry(id).node.op {
            Op::Input(_) | Op::Variable(_) => self.value(id),
            _ => (id, false),
        }
    }

    /// Refuses a feed that a needed node would silently ignore.
    fn check_built_in(&self, needed: &[Key]) -> Result<()> {
        let mut seen = HashSet::default();
        for &(user, _) in needed.iter().filter(|(_, fed)| !fed) {
            let user = self.store.entry(user);
            let mut unvisited = user.built_in.clone();
            while let Some(id) = unvisited.pop() {
                let entry = self.store.entry(id);
                if entry.is_variable() || !seen.insert(id) {
                    continue;
                }
                if self.fed.contains_key(&id) {
                    return Err(Error::invalid(format!(
                        "`{}` cannot be fed, because the import has built it into `{}`\nhelp: import the graph with a replacement for it in the input map",
                        entry.name, user.name
                    )));
                }
                unvisited.extend(entry.node.inputs.iter().chain(&entry.built_in));
            }
        }
        Ok(())
    }

    fn inputs(&self, (id, fed): Key) -> impl Iterator<Item = Key> {
        let entry = self.store.entry(id);
        let inputs = match fed || entry.is_variable() {
            true => &[][..],
            false => &entry.node.inputs,
        };
        let used = matches!(entry.node.op, Op::Call(_)).then(|| self.arguments.get(&id));
        let is_used = move |&position: &usize| {
            used.is_none_or(|used| used.is_some_and(|used| used[position]))
        };
        let positions = (0..inputs.len()).filter(is_used);
        positions.map(|position| self.value(inputs[position]))
    }

    fn control(&self, (id, fed): Key) -> impl Iterator<Item = Key> {
        let control = match self.follows_control && !fed {
            true => &self.store.entry(id).control[..],
            false => &[],
        };
        control.iter().map(|&input| self.effect(input))
    }
}
