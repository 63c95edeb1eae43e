//! Scopes of names, control and place. Each belongs to one thread and one graph.

use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::Arc;

use eingraph_ir::{NodeId, Op};

use super::entry::{Control, nest};
use super::names::check_name;
use super::operations::Operations;
use super::{AnyTensor, Graph};
use crate::error::Result;
use crate::place::Place;

/// A control scope that waits for more nodes than this waits for a group of them. Otherwise reading
/// many variables after their assigns would take an edge for each pair.
const MAX_EDGES: usize = 64;

thread_local! {
    /// The open scopes, innermost last.
    static SCOPES: RefCell<Vec<(Graph, Scope)>> = const { RefCell::new(Vec::new()) };
}

/// What the open scopes do to a new node.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    /// Empty, or ends in `/`.
    pub(super) prefix: Arc<str>,
    pub(super) control: Option<Arc<Control>>,
    pub(super) place: Place,
    pub(super) depth: Depth,
    /// The first node of the step that is being traced, and what its loop as a whole waits for.
    around_step: Option<(NodeId, Arc<[NodeId]>)>,
}

/// How many bodies are being traced, and how many of those are of loops and of branches.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Depth {
    pub(super) bodies: usize,
    pub(super) loops: usize,
    pub(super) branches: usize,
}

/// The name that a scope asked for and the one that it got, when the graph had `len` nodes.
struct Claim {
    wanted: String,
    name: String,
    len: usize,
}

/// What [`Graph::control_dependencies`] takes: any [`Operations`], or `None`.
pub trait Dependencies: sealed::Sealed {}

impl<D: sealed::Sealed> Dependencies for D {}

mod sealed {
    use super::*;

    pub trait Sealed {
        fn ids(&self, graph: &Graph) -> Result<Option<Vec<NodeId>>>;
    }

    impl<O: Operations> Sealed for O {
        fn ids(&self, graph: &Graph) -> Result<Option<Vec<NodeId>>> {
            graph.ids(self).map(Some)
        }
    }

    impl Sealed for Option<Infallible> {
        fn ids(&self, _: &Graph) -> Result<Option<Vec<NodeId>>> {
            Ok(None)
        }
    }
}

impl Graph {
    /// Orders every node that this thread adds during `build` after `operations`.
    ///
    /// Running such a node runs `operations` first, and a variable that it uses is read after
    /// their assigns. Nested scopes unite, and `None` sets the outer ones aside. Nodes that were
    /// made outside gain nothing, nor do variables and their initialisers. More than 64 operations
    /// are waited for through a [group](Self::group).
    ///
    /// ```
    /// use eingraph::{Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let count = graph.variable("count", &graph.constant(1_i64)?)?;
    /// let update = count.assign((&count + 1)?)?;
    /// let before = (&count * 10)?.typed::<i64, ()>()?;
    /// let after = graph.control_dependencies(&update, || (&count * 10)?.typed::<i64, ()>())?;
    /// assert_eq!(Session::new(&graph).run((&before, &after), feeds![])?, (10, 20));
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an operation is not in this graph, and those of `build`.
    pub fn control_dependencies<R>(
        &self,
        operations: impl Dependencies,
        build: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let inputs = operations.ids(self)?.map(|ids| self.gathered(ids));
        self.after(inputs.transpose()?, build)
    }

    /// A few nodes to wait for in place of `inputs`.
    pub(crate) fn gathered(&self, inputs: Vec<NodeId>) -> Result<Vec<NodeId>> {
        match inputs.len() <= MAX_EDGES {
            true => Ok(inputs),
            false => Ok(vec![self.group_of("after", inputs)?.entry().id]),
        }
    }

    pub(super) fn group_of(&self, name: &str, inputs: Vec<NodeId>) -> Result<AnyTensor> {
        let group = || self.source(Some(name), |builder| builder.apply(Op::Group, &[]));
        self.after(Some(inputs), group)
    }

    /// [`control_dependencies`](Self::control_dependencies) on nodes that are in this graph.
    pub(crate) fn after<R>(&self, inputs: Option<Vec<NodeId>>, build: impl FnOnce() -> R) -> R {
        let mut scope = self.scope();
        let outer = scope.control.take();
        scope.control = match inputs {
            Some(inputs) if inputs.is_empty() => outer,
            inputs => inputs.map(|inputs| Arc::new(Control { inputs, outer })),
        };
        self.within(scope, build)
    }

    /// Starts the name of every node that this thread adds during `build` with `name/`.
    ///
    /// Scopes nest, and share their names with nodes: a second scope `s` becomes `s_1`. A name
    /// that ends in `/` is taken as the whole prefix, so `s/` goes back into `s`.
    ///
    /// ```
    /// use eingraph::{DType, Graph};
    ///
    /// let graph = Graph::new();
    /// let input = |scope| graph.name_scope(scope, || graph.input("x", DType::F32, [2]));
    /// assert_eq!(input("layer")?.name(), "layer/x");
    /// assert_eq!(input("layer")?.name(), "layer_1/x");
    /// assert_eq!(input("layer/")?.name(), "layer/x_1");
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name is empty, starts with `^` or holds a `:`, and those of `build`.
    pub fn name_scope<R>(&self, name: &str, build: impl FnOnce() -> Result<R>) -> Result<R> {
        let (open, claim) = self.claim_name_scope(name)?;
        let result = build();
        drop(open);
        self.settle(claim, result.is_ok());
        result
    }

    /// Opens a name scope. Unless `name` is a whole prefix, it gets one that no node or scope has.
    fn claim_name_scope(&self, name: &str) -> Result<(OpenScope, Option<Claim>)> {
        check_name(name)?;
        let mut scope = self.scope();
        if name.ends_with('/') {
            scope.prefix = name.into();
            return Ok((self.open(scope), None));
        }
        let wanted = format!("{}{name}", scope.prefix);
        let (name, len) = {
            let (_building, mut store) = (self.0.building.lock(), self.write());
            (store.names.claim(wanted.clone()), store.entries().len())
        };
        scope.prefix = format!("{name}/").into();
        Ok((self.open(scope), Some(Claim { wanted, name, len })))
    }

    /// Frees the name of a scope whose build has failed and added no node.
    fn settle(&self, claim: Option<Claim>, has_succeeded: bool) {
        if let Some(claim) = claim.filter(|_| !has_succeeded) {
            let (_building, mut store) = (self.0.building.lock(), self.write());
            if store.entries().len() == claim.len {
                store.names.release(&claim.wanted, &claim.name);
            }
        }
    }

    /// [`name_scope`](Self::name_scope) for a caller that has no stack to spare, within a build that
    /// is undone if it fails.
    pub(crate) fn open_name_scope(&self, name: &str) -> Result<OpenScope> {
        Ok(self.claim_name_scope(name)?.0)
    }

    /// Puts every node and variable that this thread adds during `build` at `place`.
    ///
    /// An inner scope keeps the outer one's workers or device if it names none of its own, and
    /// [`Place::anywhere`] sets both aside. The nodes of a gradient go
    /// [with those that they differentiate](crate::AnyTensor::grad).
    ///
    /// ```
    /// use eingraph::{DType, Graph, Place};
    ///
    /// let graph = Graph::new();
    /// let zeros = graph.zeros(DType::F32, [4096, 4096])?;
    /// let w = graph.on(Place::split(0), || graph.variable("w", &zeros))?;
    /// let total = graph.on(Place::worker(1), || w.sum(&[0, 1]))?;
    /// assert_eq!(total.done().place(), Place::worker(1));
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `build`.
    pub fn on<R>(&self, place: Place, build: impl FnOnce() -> Result<R>) -> Result<R> {
        let _open = self.open_place(place);
        build()
    }

    /// [`on`](Self::on) for a caller that has no stack to spare.
    pub(crate) fn open_place(&self, place: Place) -> OpenScope {
        let mut scope = self.scope();
        scope.place = place.within(scope.place);
        self.open(scope)
    }

    /// The open name scopes, each followed by `/`.
    pub(crate) fn name_prefix(&self) -> Arc<str> {
        self.scope().prefix
    }

    /// The nodes that the open control scopes wait for.
    pub(crate) fn awaited(&self) -> Vec<NodeId> {
        let control = self.scope().control;
        nest(&control)
            .flat_map(|scope| &scope.inputs)
            .copied()
            .collect()
    }

    /// Sets the control scopes aside for a body, whose node waits for them as a whole.
    pub(super) fn open_body(&self, depth: Depth) -> OpenScope {
        let mut scope = self.scope();
        scope.depth = depth;
        if scope.control.take().is_some() {
            scope.around_step = Some((NodeId(self.version()), self.awaited().into()));
        }
        self.open(scope)
    }

    /// Whether new nodes go into a body, where they have no place of their own.
    pub(crate) fn is_in_step(&self) -> bool {
        self.scope().depth.bodies > 0
    }

    /// In the step of a loop that waits for something, its first node and what that is.
    pub(crate) fn around_step(&self) -> Option<(NodeId, Arc<[NodeId]>)> {
        self.scope().around_step
    }

    /// The scope that this thread adds nodes to this graph in.
    pub(super) fn scope(&self) -> Scope {
        let innermost = |scopes: &RefCell<Vec<(Self, Scope)>>| {
            let scopes = scopes.borrow();
            let found = scopes.iter().rfind(|(graph, _)| graph == self);
            found.map(|(_, scope)| scope.clone())
        };
        SCOPES
            .try_with(innermost)
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    fn within<R>(&self, scope: Scope, build: impl FnOnce() -> R) -> R {
        let _open = self.open(scope);
        build()
    }

    fn open(&self, scope: Scope) -> OpenScope {
        let _ = SCOPES.try_with(|scopes| scopes.borrow_mut().push((self.clone(), scope)));
        OpenScope(())
    }
}

/// Closes this thread's innermost scope when it is dropped.
#[must_use]
pub(crate) struct OpenScope(());

impl Drop for OpenScope {
    fn drop(&mut self) {
        let _ = SCOPES.try_with(|scopes| scopes.borrow_mut().pop());
    }
}
