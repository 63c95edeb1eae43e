//! The graph: an append-only list of named, checked nodes.
//!
//! A graph holds no arrays but its constants, and computes nothing. A node's inputs always come
//! before it, and a node never changes, so a plan made from some nodes stays right as more arrive.

mod assigns;
mod body;
mod branch;
pub(crate) mod builder;
mod calls;
mod default;
mod dot;
mod draft;
mod entry;
mod handle;
mod listing;
mod loops;
mod names;
mod operations;
mod scope;
mod sources;
mod store;
mod template;
mod typed;
mod variables;

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

pub(crate) use assigns::Assigns;
pub(crate) use body::{Captures, Owner};
pub use default::default_graph;
pub(crate) use draft::Draft;
pub(crate) use entry::Entry;
pub use handle::AnyTensor;
pub(crate) use handle::tensors;
pub(crate) use listing::{column_width, printable};
pub(crate) use names::{RESULT, check_name};
pub(crate) use operations::Reference;
pub use operations::{Operation, Operations};
pub use operations::{References, sealed::Sealed};
pub use scope::Dependencies;
pub(crate) use scope::OpenScope;
pub(crate) use store::Store;
pub(crate) use template::Template;
pub(crate) use typed::StaticType;
pub use typed::Tensor;

use crate::error::{Error, Result};
use crate::lock::ReentrantLock;

/// A computation as data: inputs, constants and the operations between them.
///
/// A `graph!` block adds nodes to a graph, and so do the methods here and on [`AnyTensor`]. A
/// [`Session`](crate::Session) runs them. Clones refer to the same graph.
///
/// ```
/// use eingraph::{DType, Extent, Graph, Session, feeds};
/// use ndarray::array;
///
/// let graph = Graph::new();
/// let x = graph.input("x", DType::F64, (Extent::dimension("B"), 2))?;
/// let w = graph.constant(&array![1.0, 10.0])?;
/// let y = (x.matmul(&w)? + 0.5)?;
///
/// let y = Session::new(&graph).run(&y, feeds![x => &array![[1.0, 2.0], [3.0, 4.0]]])?;
/// assert_eq!(y.into_array::<f64>()?, array![21.5, 43.5].into_dyn());
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Graph(Arc<Shared>);

#[derive(Default)]
struct Shared {
    store: RwLock<Store>,
    /// Held for the whole of a build that may have to be undone.
    building: ReentrantLock,
    /// At most one `Mutex<T>` for each `T`.
    notes: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of nodes, which starts at 0 and never falls.
    pub fn version(&self) -> usize {
        self.settled(|store| store.entries().len())
    }

    /// Refuses new nodes from now on, which catches a loop that grows the graph by mistake.
    pub fn finalize(&self) {
        let _building = self.0.building.lock();
        self.write().finalized = true;
    }

    /// Whether [`finalize`](Self::finalize) has been called.
    pub fn finalized(&self) -> bool {
        self.read().finalized
    }

    /// The store, which may hold nodes of another thread's build that is yet to be undone.
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Store> {
        self.0.store.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Store> {
        self.0.store.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lends what a later layer remembers about this graph, such as its backward passes.
    pub(crate) fn with_notes<T: Default + Send + 'static, R>(
        &self,
        edit: impl FnOnce(&mut T) -> R,
    ) -> R {
        let mut all = self.0.notes.lock().unwrap_or_else(PoisonError::into_inner);
        let known = all
            .iter()
            .find_map(|notes| Arc::clone(notes).downcast::<Mutex<T>>().ok());
        let notes = known.unwrap_or_else(|| {
            let notes = Arc::<Mutex<T>>::default();
            all.push(notes.clone());
            notes
        });
        drop(all);
        edit(&mut notes.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Looks at the store while no other thread is in the middle of a build.
    pub(crate) fn settled<R>(&self, look: impl FnOnce(&Store) -> R) -> R {
        let _building = self.0.building.lock();
        look(&self.read())
    }

    pub(crate) fn entries(&self) -> Vec<Arc<Entry>> {
        self.settled(|store| store.entries().to_vec())
    }

    /// Adds the nodes that `build` drafts, in this thread's open scopes, or none if it fails.
    /// `build` must not use the graph.
    pub(crate) fn extend<R>(&self, build: impl FnOnce(&mut Draft<'_>) -> Result<R>) -> Result<R> {
        let (mut build, mut result) = (Some(build), None);
        self.extend_erased(&mut |draft| {
            result = build.take().map(|build| build(draft)).transpose()?;
            Ok(())
        })?;
        Ok(result.expect("`build` has succeeded"))
    }

    /// The body of [`extend`](Self::extend), compiled once for all its callers.
    fn extend_erased(&self, build: &mut dyn FnMut(&mut Draft<'_>) -> Result<()>) -> Result<()> {
        let scope = self.scope();
        self.atomically(None, || {
            let mut store = self.write();
            let mut draft = Draft::new(&store, scope.control, scope.place);
            build(&mut draft)?;
            let nodes = draft.finish();
            if let Some(last) = nodes.last().filter(|_| store.finalized) {
                let tensor = last.wanted_name(&scope.prefix);
                return Err(Error::Finalized { tensor });
            }
            (nodes.into_iter()).try_for_each(|drafted| store.push(drafted, &scope.prefix).map(drop))
        })
    }

    /// Runs `build`, which may use the graph freely. If it fails, the graph is as it was.
    ///
    /// With a `scope`, new nodes are named `scope/…`.
    pub(crate) fn atomically<R>(
        &self,
        scope: Option<&str>,
        build: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let building = self.0.building.lock();
        let undo = Undo::new(self);
        let _open = scope.map(|name| self.open_name_scope(name)).transpose()?;
        let result = build()?;
        std::mem::forget(undo);
        if building.is_outermost() {
            self.write().names.keep();
        }
        Ok(result)
    }

    /// Runs `build`, and then takes back whatever it has added.
    fn tentatively<R>(&self, build: impl FnOnce() -> R) -> R {
        let _building = self.0.building.lock();
        let _undo = Undo::new(self);
        build()
    }
}

/// Takes back, when it is dropped, the nodes and names that came after it. A panic drops it too.
struct Undo<'a> {
    graph: &'a Graph,
    len: usize,
    mark: usize,
}

impl<'a> Undo<'a> {
    fn new(graph: &'a Graph) -> Self {
        let store = graph.read();
        Self {
            graph,
            len: store.entries().len(),
            mark: store.names.mark(),
        }
    }
}

impl Drop for Undo<'_> {
    fn drop(&mut self) {
        self.graph.write().undo(self.len, self.mark);
    }
}

#[cfg(feature = "graphdef")]
impl Graph {
    /// Keeps whole names for nodes that are about to be added. One that a node has gets a suffix.
    pub(crate) fn reserve_names(&self, names: Vec<String>) -> Vec<String> {
        let mut store = self.write();
        names.iter().for_each(|name| store.names.reserve(name));
        let unique = |name: String| match store.named(&name) {
            Some(_) => store.names.claim(name),
            None => name,
        };
        names.into_iter().map(unique).collect()
    }
}

/// Two values are equal when they are the same graph.
impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Graph {}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("nodes", &self.read().entries().len())
            .finish_non_exhaustive()
    }
}
