//! Nodes as operations: listing them, finding them by name, and referring to several at once.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use eingraph_ir::{Node, NodeId, Op};
use smallvec::SmallVec;

use super::{AnyTensor, Entry, Graph, Store, Tensor};
use crate::error::{Error, Result};
use crate::place::Place;

/// A handle to a node as a thing to be done, whatever its value.
///
/// Fetching one runs it and gives `()`. [`AnyTensor::done`] gives a tensor's operation.
///
/// ```
/// use eingraph::{Graph, Session, feeds};
///
/// let graph = Graph::new();
/// let count = graph.variable("count", &graph.constant(0_i64)?)?.typed::<i64, ()>()?;
/// let step = count.assign((&count + 1)?)?.done();
/// assert_eq!(step.kind(), "assign");
///
/// let session = Session::new(&graph);
/// session.run(&step, feeds![])?;
/// assert_eq!(session.get(&count)?, 1);
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Operation(AnyTensor);

impl Operation {
    /// The graph that the node is in.
    pub fn graph(&self) -> &Graph {
        self.0.graph()
    }

    /// The node's name, which no other in its graph has.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// A word for what it does, such as `"input"`, `"add"`, `"contract"` or `"assign"`.
    pub fn kind(&self) -> &'static str {
        self.0.entry().node.op.name()
    }

    /// Its operands. A variable's operand is its initialiser.
    pub fn inputs(&self) -> Vec<AnyTensor> {
        let inputs = self.0.entry().node.inputs.iter();
        inputs.map(|&input| self.graph().handle(input)).collect()
    }

    /// The operations that it is ordered after without using their values.
    pub fn control_inputs(&self) -> Vec<Self> {
        let inputs = self.0.entry().control.iter();
        inputs
            .map(|&input| Self(self.graph().handle(input)))
            .collect()
    }

    /// The place that it was [given](Graph::on).
    pub fn place(&self) -> Place {
        self.0.entry().place
    }

    /// Its value. A [group](Graph::group) has none, and nor has a call, a loop or a branch: each of
    /// its results is a node of the kind `"result"`.
    pub fn output(&self) -> Option<AnyTensor> {
        self.0.entry().has_value().then(|| self.0.clone())
    }

    #[cfg(feature = "graphdef")]
    pub(crate) fn node(&self) -> &AnyTensor {
        &self.0
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.name(), self.kind())
    }
}

impl AnyTensor {
    /// The operation that makes this tensor. Fetch it to run the node and copy nothing out.
    pub fn done(&self) -> Operation {
        Operation(self.clone())
    }
}

impl Graph {
    /// Every node, each after those that it depends on.
    pub fn operations(&self) -> Vec<Operation> {
        let operation = |entry| Operation(AnyTensor::new(self.clone(), entry));
        self.entries().into_iter().map(operation).collect()
    }

    /// The node called `name`.
    ///
    /// # Errors
    ///
    /// If there is none.
    pub fn operation(&self, name: &str) -> Result<Operation> {
        let entry = self.settled(|store| store.find(name).cloned())?;
        Ok(Operation(AnyTensor::new(self.clone(), entry)))
    }

    /// The value of the node called `name`. As in TensorFlow, `x:0` also names that of `x`.
    ///
    /// # Errors
    ///
    /// If there is no such node, or it has no value.
    pub fn tensor(&self, name: &str) -> Result<AnyTensor> {
        self.operation(name)?.output().ok_or_else(|| {
            Error::invalid(format!(
                "`{name}` has no value; to run it, fetch `graph.operation({name:?})?`"
            ))
        })
    }

    /// An operation that does nothing itself, and is ordered after `operations`.
    ///
    /// # Errors
    ///
    /// If an operation is not in this graph, the name is not allowed, or the graph is finalized.
    pub fn group(&self, name: &str, operations: impl Operations) -> Result<Operation> {
        self.group_of(name, self.ids(&operations)?).map(Operation)
    }

    /// The tensor that is fed or fetched. An effect's has no value if it is a group.
    #[inline]
    pub(crate) fn resolve<'a>(&self, reference: Reference<'a>) -> Result<Cow<'a, AnyTensor>> {
        match reference {
            Reference::Name(name) => self.tensor(name).map(Cow::Owned),
            Reference::Value(tensor) | Reference::Effect(tensor) if tensor.graph() == self => {
                Ok(Cow::Borrowed(tensor))
            }
            Reference::Value(tensor) | Reference::Effect(tensor) => Err(Error::OtherGraph {
                tensor: tensor.name().into(),
                has_escaped: false,
            }),
        }
    }

    pub(super) fn ids(&self, operations: &impl Operations) -> Result<Vec<NodeId>> {
        let mut references = References::new();
        operations.references(&mut references);
        self.settled(|store| {
            let id = |reference: &Reference<'_>| match reference {
                Reference::Value(tensor) | Reference::Effect(tensor) => store.id_of(tensor),
                Reference::Name(name) => Ok(store.find(name)?.id),
            };
            references.iter().map(id).collect()
        })
    }
}

impl Store {
    /// The function of the call whose body has the node `name`, or a call that may.
    fn function_around(&self, name: &str) -> Option<&str> {
        self.entries().iter().find_map(|entry| {
            let (Op::Call(callee), Some((scope, _))) =
                (&entry.node.op, entry.name.rsplit_once('/'))
            else {
                return None;
            };
            let inner = name.strip_prefix(scope)?.strip_prefix('/')?;
            let holds = |(own, node): &(Arc<str>, Node)| match (&node.op, own.rsplit_once('/')) {
                (Op::Call(_), Some((scope, _))) => inner.starts_with(&own[..=scope.len()]),
                _ => **own == *inner,
            };
            let mut nodes = callee.body.nodes()[callee.body.inputs()..].iter();
            nodes.any(holds).then_some(&*callee.name)
        })
    }

    fn find(&self, name: &str) -> Result<&Arc<Entry>> {
        let first_output = || self.named(name.strip_suffix(":0")?);
        self.named(name).or_else(first_output).ok_or_else(|| {
            if let Some(function) = self.function_around(name) {
                return Error::invalid(format!(
                    "`{name}` is inside a call, which shares its nodes with the other calls\nhelp: return it from `{function}`"
                ));
            }
            let wanted = name.strip_suffix(":0").unwrap_or(name).to_lowercase();
            let is_like = |other: &&str| {
                let other = other.to_lowercase();
                let scope = other.strip_suffix(&wanted);
                scope.is_some_and(|scope| scope.is_empty() || scope.ends_with('/'))
            };
            let mut names = self.entries().iter().map(|entry| &*entry.name);
            Error::UnknownName {
                name: name.into(),
                similar: names.find(is_like).map(Into::into),
            }
        })
    }
}

/// One node, as a user referred to it.
#[derive(Clone, Copy, Debug)]
pub enum Reference<'a> {
    Value(&'a AnyTensor),
    /// The node is to run, and its value is not wanted.
    Effect(&'a AnyTensor),
    Name(&'a str),
}

/// The nodes that some [`Operations`] refer to.
pub type References<'a> = SmallVec<[Reference<'a>; 4]>;

/// Some nodes: a tensor, a record of tensors, an [`Operation`] or a name, or a tuple, array, slice or `Vec` of those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not refer to nodes of a graph",
    note = "pass a tensor, an operation or a name, or a tuple, array or slice of those"
)]
pub trait Operations: sealed::Sealed {
    #[doc(hidden)]
    fn references<'a>(&'a self, references: &mut References<'a>);
}

pub(super) mod sealed {
    /// Outside this crate, only the records of a `graph!` block have it.
    pub trait Sealed {}
}

/// Each row is `[generics] type: |value, references| how to add its references`.
macro_rules! operations {
    ($([$($generics:tt)*] $ty:ty: |$value:ident, $all:ident| $add:expr;)*) => {$(
        impl<$($generics)*> sealed::Sealed for $ty {}

        #[diagnostic::do_not_recommend]
        #[allow(unused_variables, reason = "for the empty tuple")]
        impl<$($generics)*> Operations for $ty {
            fn references<'a>(&'a self, $all: &mut References<'a>) {
                let $value = self;
                $add;
            }
        }
    )*};
}

operations! {
    [] AnyTensor: |tensor, all| all.push(Reference::Value(tensor));
    [T, S] Tensor<T, S>: |tensor, all| all.push(Reference::Value(tensor));
    [] Operation: |operation, all| all.push(Reference::Effect(&operation.0));
    [] str: |name, all| all.push(Reference::Name(name));
    [] String: |name, all| all.push(Reference::Name(name));
    [O: Operations + ?Sized] &O: |inner, all| O::references(inner, all);
    [O: Operations] [O]: |list, all| list.iter().for_each(|item| item.references(all));
    [O: Operations] Vec<O>: |list, all| list[..].references(all);
    [O: Operations, const N: usize] [O; N]: |list, all| list[..].references(all);
}

macro_rules! tuple {
    ($length:tt; $($item:ident $other:ident $position:tt)*) => {
        operations! {
            [$($item: Operations),*] ($($item,)*): |tuple, all| { $(tuple.$position.references(all);)* };
        }
    };
}

crate::tuples::for_each_tuple!(tuple);
