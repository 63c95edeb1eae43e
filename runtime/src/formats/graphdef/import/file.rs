//! A GraphDef that has been checked as a whole: which nodes to import, how, and in which order.
//!
//! A copy of a graph that we wrote is read by its descriptions if all of it is as we wrote it and
//! nothing else uses its helpers. Every other node is read as the TensorFlow op that it is.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};

use eingraph_ir::RuleError;

use super::output::in_node;
use crate::error::{Error, Result, quoted};
use crate::formats::graphdef::description::Description;
use crate::formats::graphdef::function::is_edited;
use crate::formats::graphdef::proto::{Attr, Edge, GraphDef, NodeDef, is_node_name};
use crate::formats::graphdef::stamp::{self, Stamp};
use crate::formats::graphdef::tensor;
use crate::graph::check_name;

/// The most nodes of a cycle that an error names.
const MAX_NAMED: usize = 8;

/// Whether an op of TensorFlow's can be lowered.
type HasRule = fn(&str) -> bool;

pub(super) struct File<'a> {
    /// Each after those that it depends on.
    pub(super) nodes: Vec<FileNode<'a>>,
    pub(super) producer: i32,
    /// The first node that has each name, in the file or for the graph. Only options need it.
    positions: OnceCell<HashMap<String, usize>>,
}

pub(super) struct FileNode<'a> {
    pub(super) def: &'a NodeDef,
    /// What the graph is to call it, inside the import's scope.
    pub(super) name: Cow<'a, str>,
    pub(super) kind: Kind<'a>,
    inputs: Cow<'a, [String]>,
}

pub(super) enum Kind<'a> {
    Own(Own<'a>),
    TensorFlow,
}

pub(super) struct Own<'a> {
    /// What TensorFlow has put before the names of this copy of our graph.
    pub(super) prefix: &'a str,
    pub(super) description: Description<'a>,
}

impl<'a> FileNode<'a> {
    pub(super) fn edges(&self) -> impl Iterator<Item = Edge<'_>> {
        self.inputs.iter().map(|input| Edge::parse(input))
    }

    pub(super) fn output(&self, output: usize) -> Edge<'a> {
        Edge {
            node: &self.def.name,
            output: Some(output),
        }
    }

    pub(super) fn own(&self) -> Option<&Own<'a>> {
        match &self.kind {
            Kind::Own(own) => Some(own),
            Kind::TensorFlow => None,
        }
    }

    /// Whether it may use nodes that are not in the file.
    fn is_in_later_piece(&self) -> bool {
        self.own()
            .is_some_and(|own| own.description.from_version > 0)
    }
}

impl<'a> File<'a> {
    /// With `roots`, it holds only what those nodes need.
    pub(super) fn new(
        def: &'a GraphDef,
        roots: Option<&[String]>,
        has_rule: HasRule,
    ) -> Result<Self> {
        let marks = def.node.iter().map(Mark::read);
        let marks: Vec<Mark<'a>> = marks.collect::<Result<_>>()?;
        // The versions come last, and we always write them.
        if def.versions.is_none() && marks.iter().all(|mark| mark.stamp.is_some()) {
            return Err(Error::invalid(match marks.is_empty() {
                true => "the file is empty, or is not a binary GraphDef",
                false => "the file is truncated: it ends before the `versions` of its GraphDef",
            }));
        }
        let index = index(&def.node)?;
        let mut changed = changed_copies(&marks, &index);
        if def.functions().iter().any(is_edited) {
            let runs_one = |mark: &&Mark<'_>| {
                mark.def.op == "StatelessWhile"
                    || mark.description.as_ref().is_some_and(Description::has_body)
            };
            let marks = marks.iter().filter(runs_one);
            changed.extend(marks.filter_map(|mark| Some(mark.stamp?.prefix)));
        }
        let marks = match roots {
            Some(roots) => needed(marks, &index, roots, has_rule)?,
            None => marks,
        };

        let (mut nodes, mut unsupported) = (Vec::new(), BTreeMap::new());
        for mark in marks {
            let def = mark.def;
            match (mark.stamp, mark.description) {
                (Some(Stamp { prefix, .. }), description) if !changed.contains(prefix) => {
                    let own = description.map(|description| Own {
                        prefix,
                        description,
                    });
                    nodes.extend(own.map(|own| own_node(def, own)).transpose()?);
                }
                _ => match supported(def, has_rule) {
                    Ok(()) => nodes.push(FileNode {
                        def,
                        name: Cow::Borrowed(&def.name),
                        kind: Kind::TensorFlow,
                        inputs: Cow::Borrowed(&def.input),
                    }),
                    Err(op) => drop(unsupported.entry(op).or_insert(&def.name)),
                },
            }
        }
        if !unsupported.is_empty() {
            let pairs = unsupported.into_iter().map(|(op, node)| (op, node.clone()));
            let (ops, nodes) = pairs.unzip();
            return Err(Error::UnsupportedOps { ops, nodes });
        }
        Ok(Self {
            nodes: in_order(nodes)?,
            positions: OnceCell::new(),
            producer: def
                .versions
                .as_ref()
                .map_or(0, |versions| versions.producer),
        })
    }

    /// The output or control input that a caller means by `name`.
    pub(super) fn find(&self, name: &str) -> Result<Edge<'a>> {
        let Edge { node, output } = Edge::parse(name);
        let positions = self.positions.get_or_init(|| {
            let nodes = self.nodes.iter().enumerate().rev();
            let names = nodes
                .flat_map(|(at, node)| [&*node.def.name, &node.name].map(|name| (name.into(), at)));
            names.collect()
        });
        let called = |wanted: &str| Some(&self.nodes[*positions.get(wanted)?]);
        // A further output of a TensorFlow op that went through our format is a node.
        let whole = called(name).map(|found| found.output(0));
        let found = whole.or_else(|| {
            let node = &called(node)?.def.name;
            Some(Edge { node, output })
        });
        found.ok_or_else(|| no_node(node))
    }

    /// Whether a later piece has an input of this name.
    pub(super) fn takes_from_earlier(&self, name: &str) -> bool {
        let mut later = self.nodes.iter().filter(|node| node.is_in_later_piece());
        later.any(|node| node.edges().any(|edge| edge.node == name))
    }
}

/// A node with whatever we wrote on it.
struct Mark<'a> {
    def: &'a NodeDef,
    stamp: Option<Stamp<'a>>,
    description: Option<Description<'a>>,
}

impl<'a> Mark<'a> {
    fn read(def: &'a NodeDef) -> Result<Self> {
        let read = || {
            let stamp = stamp::read(def)?;
            let description = stamp.map(|_| Description::read(def)).transpose()?.flatten();
            Ok(Self {
                def,
                stamp,
                description,
            })
        };
        read().map_err(|error| in_node(def, error))
    }
}

/// The position of each node, by its name.
fn index(nodes: &[NodeDef]) -> Result<HashMap<&str, usize>> {
    let mut index = HashMap::new();
    for (position, NodeDef { name, .. }) in nodes.iter().enumerate() {
        if !is_node_name(name) {
            let message =
                format!("the GraphDef has a node called {name:?}, which is no valid name");
            return Err(Error::invalid(message));
        }
        if index.insert(&**name, position).is_some() {
            let message = format!("the GraphDef has two nodes called `{name}`");
            return Err(Error::invalid(message));
        }
    }
    Ok(index)
}

fn no_node(name: &str) -> Error {
    Error::invalid(format!("the GraphDef has no node called `{name}`"))
}

/// The roots, the variables, and what those depend on.
fn needed<'a>(
    marks: Vec<Mark<'a>>,
    index: &HashMap<&str, usize>,
    roots: &[String],
    has_rule: HasRule,
) -> Result<Vec<Mark<'a>>> {
    let position = |input: &str| index.get(Edge::parse(input).node).copied();
    let own = |position: usize| {
        let Mark {
            stamp, description, ..
        } = &marks[position];
        stamp.map(|stamp| stamp.prefix).zip(description.as_ref())
    };
    let original = |position: usize| {
        let (prefix, description) = own(position)?;
        Some((format!("{prefix}{}", description.original_name?), position))
    };
    let originals: HashMap<_, _> = (0..marks.len()).rev().filter_map(original).collect();
    let renamed = |name: &str| originals.get(name).copied();
    let root = |name: &String| {
        let node = Edge::parse(name).node;
        let found = renamed(name).or(position(name)).or_else(|| renamed(node));
        found.ok_or_else(|| no_node(node))
    };
    let mut unvisited: Vec<usize> = roots.iter().map(root).collect::<Result<_>>()?;
    unvisited.extend((0..marks.len()).filter(|&position| {
        let def = marks[position].def;
        match own(position) {
            Some((_, description)) => description.is_variable(),
            None => is_variable(&def.op) && supported(def, has_rule).is_ok(),
        }
    }));
    let mut is_needed = vec![false; marks.len()];
    while let Some(next) = unvisited.pop() {
        if !std::mem::replace(&mut is_needed[next], true) {
            unvisited.extend(marks[next].def.input.iter().filter_map(|x| position(x)));
            if let Some((prefix, description)) = own(next) {
                let inputs = description.inputs.iter().chain(&description.built_in);
                unvisited.extend(inputs.filter_map(|x| position(&prefixed(prefix, x))));
            }
        }
    }
    let marks = marks.into_iter().zip(is_needed);
    Ok(marks
        .filter_map(|(mark, is_needed)| is_needed.then_some(mark))
        .collect())
}

fn is_variable(op: &str) -> bool {
    matches!(op, "VarHandleOp" | "VariableV2" | "Variable")
}

/// The prefix of each copy of a graph of ours that its descriptions no longer cover.
fn changed_copies<'a>(marks: &[Mark<'a>], index: &HashMap<&str, usize>) -> HashSet<&'a str> {
    let find = |input: &str| Some(&marks[*index.get(Edge::parse(input).node)?]);
    let later_pieces: HashSet<&str> = (marks.iter())
        .filter(|mark| {
            mark.description
                .as_ref()
                .is_some_and(|d| d.from_version > 0)
        })
        .filter_map(|mark| Some(mark.stamp?.prefix))
        .collect();
    let (mut changed, mut positions) = (HashSet::new(), HashSet::new());
    for mark in marks {
        let Some(Stamp { prefix, is_intact }) = mark.stamp else {
            continue;
        };
        let is_ours = |input: &str, must_be_described: bool| match find(input) {
            Some(other) => {
                other.stamp.is_some_and(|stamp| stamp.prefix == prefix)
                    && (other.description.is_some() || !must_be_described)
            }
            None => later_pieces.contains(prefix),
        };
        let is_described = mark.description.as_ref().is_none_or(|description| {
            let mut inputs = description.inputs.iter();
            positions.insert((prefix, description.position))
                && inputs.all(|input| is_ours(&prefixed(prefix, input), true))
        });
        if !(is_intact && is_described && mark.def.input.iter().all(|input| is_ours(input, false)))
        {
            changed.insert(prefix);
        }
    }
    let helper_users: Vec<(Option<&str>, &str)> = (marks.iter())
        .flat_map(|mark| mark.def.input.iter().map(move |input| (mark, input)))
        .filter_map(|(mark, input)| {
            let helper = find(input).filter(|other| other.description.is_none())?;
            Some((mark.stamp.map(|stamp| stamp.prefix), helper.stamp?.prefix))
        })
        .collect();
    let from_outside = helper_users
        .into_iter()
        .filter(|(user, owner)| *user != Some(owner));
    changed.extend(from_outside.map(|(_, owner)| owner));
    changed
}

fn prefixed(prefix: &str, input: &str) -> String {
    match input.strip_prefix('^') {
        Some(node) => format!("^{prefix}{node}"),
        None => format!("{prefix}{input}"),
    }
}

fn own_node<'a>(def: &'a NodeDef, own: Own<'a>) -> Result<FileNode<'a>> {
    let name = match own.description.original_name {
        Some(name) => {
            let valid = check_name(Edge::parse(name).node).and(check_name(&name.replace(':', "_")));
            valid.map_err(|error| in_node(def, RuleError::new(error.to_string())))?;
            Cow::Owned(format!("{}{name}", own.prefix))
        }
        None => Cow::Borrowed(&*def.name),
    };
    let inputs = own.description.inputs.iter();
    let inputs = inputs.map(|input| prefixed(own.prefix, input)).collect();
    Ok(FileNode {
        def,
        name,
        kind: Kind::Own(own),
        inputs,
    })
}

/// The error is what to call the op.
fn supported(def: &NodeDef, has_rule: HasRule) -> Result<(), String> {
    if !has_rule(&def.op) {
        return Err(def.op.clone());
    }
    let foreign = def.attr.iter().find_map(|(key, attr)| match attr.value {
        Some(Attr::Type(code)) if !key.starts_with('_') && code != tensor::RESOURCE => {
            tensor::dtype(code).is_none().then_some(code)
        }
        _ => None,
    });
    match foreign {
        Some(code) => Err(format!("{} of {}", def.op, tensor::foreign_name(code))),
        None => Ok(()),
    }
}

/// Puts each node after its inputs. Otherwise ours keep the order of their graph, and the rest that
/// of the file.
fn in_order(nodes: Vec<FileNode<'_>>) -> Result<Vec<FileNode<'_>>> {
    let names = nodes.iter().map(|node| &*node.def.name);
    let index: HashMap<&str, usize> = names.zip(0..).collect();
    let mut consumers = vec![Vec::new(); nodes.len()];
    let mut waiting = vec![0_usize; nodes.len()];
    for (position, node) in nodes.iter().enumerate() {
        for edge in node.edges() {
            if let Some(&input) = index.get(edge.node) {
                consumers[input].push(position);
                waiting[position] += 1;
            } else if !node.is_in_later_piece() {
                let message = format!("its input `{}` is not in the file", edge.node);
                return Err(in_node(node.def, RuleError::new(message)));
            }
        }
    }

    let key = |position: usize| {
        let own = nodes[position].own().map(|own| own.description.position);
        Reverse((own.unwrap_or(usize::MAX), position))
    };
    let ready = (0..nodes.len()).filter(|&position| waiting[position] == 0);
    let (mut ready, mut order): (BinaryHeap<_>, _) = (ready.map(key).collect(), Vec::new());
    while let Some(Reverse((_, position))) = ready.pop() {
        order.push(position);
        for &consumer in &consumers[position] {
            waiting[consumer] -= 1;
            if waiting[consumer] == 0 {
                ready.push(key(consumer));
            }
        }
    }
    if let Some(stuck) = waiting.iter().position(|&count| count > 0) {
        let stuck_input = |position: usize| {
            let mut inputs = nodes[position]
                .edges()
                .filter_map(|edge| index.get(edge.node));
            let stuck = inputs.find(|&&input| waiting[input] > 0);
            *stuck.expect("a node waits only for one that waits")
        };
        let name = |position: usize| nodes[position].def.name.clone();
        return Err(cycle(stuck, stuck_input, name));
    }
    let mut nodes: Vec<_> = nodes.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|p| nodes[p].take()).collect())
}

/// The error for the cycle that following `next` from `start` runs into.
fn cycle(start: usize, next: impl Fn(usize) -> usize, name: impl Fn(usize) -> String) -> Error {
    let (mut seen, mut first) = (HashSet::new(), start);
    while seen.insert(first) {
        first = next(first);
    }
    let onward = |&position: &usize| Some(next(position)).filter(|&next| next != first);
    let members: Vec<usize> = std::iter::successors(Some(first), onward).collect();
    let named: Vec<String> = members.iter().copied().take(MAX_NAMED).map(name).collect();
    let rest = match members.len() - named.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    Error::invalid(format!(
        "the GraphDef has a cycle through {}{rest}",
        quoted(&named)
    ))
}
