//! The untyped handle to a node.

#![allow(unsafe_code)]

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use eingraph_ir::NodeId;

use super::{Draft, Entry, Graph, Store};
use crate::element::DType;
use crate::error::Result;
use crate::extent::Extent;

/// A handle to a node, whose element type and shape are known at run time.
///
/// Its methods and operators are the run-time builder: each adds nodes to the handle's graph under
/// the rules of `graph!`, and returns a [`Result`](crate::Result). Nothing is computed until a
/// [`Session`](crate::Session) runs. [`typed`](Self::typed) converts to a
/// [`Tensor`](crate::Tensor).
///
/// ```
/// use eingraph::{DType, Graph};
///
/// let graph = Graph::new();
/// let x = graph.input("x", DType::F32, [8, 3])?;
/// let y = (2.0 * &x)?.exp()?.sum(&[-1])?;
/// assert_eq!(format!("{y:?}"), "sum: f32[8]");
///
/// let error = (&x + &y).unwrap_err();
/// assert!(error.to_string().contains("extent 3 of `x` (axis 1) with extent 8 of `sum`"));
/// # Ok::<(), eingraph::Error>(())
/// ```
pub struct AnyTensor(ManuallyDrop<Arc<Handle>>);

struct Handle {
    graph: Graph,
    entry: Arc<Entry>,
}

// A `graph` item may be a struct of a thousand handles, on which LLVM would spend seconds. So a
// handle is one pointer, and to make, clone or drop one is a single call that cannot unwind, which
// is what `extern "C"` is for here.
impl Drop for AnyTensor {
    #[inline]
    fn drop(&mut self) {
        /// # Safety
        ///
        /// The handle must never be used again.
        #[inline(never)]
        unsafe extern "C" fn release(tensor: &mut AnyTensor) {
            // SAFETY: the caller never uses the field again.
            unsafe { ManuallyDrop::drop(&mut tensor.0) }
        }
        // SAFETY: `drop` runs once, and nothing uses the field after it.
        unsafe { release(self) }
    }
}

impl Clone for AnyTensor {
    #[inline]
    fn clone(&self) -> Self {
        #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
        #[inline(never)]
        extern "C" fn share(tensor: &AnyTensor) -> AnyTensor {
            AnyTensor(tensor.0.clone())
        }
        share(self)
    }
}

impl AnyTensor {
    pub(crate) fn new(graph: Graph, entry: Arc<Entry>) -> Self {
        Self(ManuallyDrop::new(Arc::new(Handle { graph, entry })))
    }

    pub(crate) fn entry(&self) -> &Arc<Entry> {
        &self.0.entry
    }

    /// The graph that the node is in.
    pub fn graph(&self) -> &Graph {
        &self.0.graph
    }

    /// The node's name, which no other in its graph has.
    pub fn name(&self) -> &str {
        &self.entry().name
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        DType::from_ir(self.entry().dtype())
    }

    /// The extent of each axis.
    pub fn shape(&self) -> Vec<Extent> {
        self.entry()
            .node
            .ty
            .shape
            .iter()
            .cloned()
            .map(Extent)
            .collect()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.entry().node.ty.rank()
    }
}

/// Two handles are equal when they refer to the same node.
impl PartialEq for AnyTensor {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.entry(), other.entry())
    }
}

impl Eq for AnyTensor {}

impl std::hash::Hash for AnyTensor {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        Arc::as_ptr(self.entry()).hash(state);
    }
}

impl AsRef<Self> for AnyTensor {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for AnyTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.entry().node.ty)
    }
}

impl Graph {
    pub(crate) fn handle(&self, id: NodeId) -> AnyTensor {
        AnyTensor::new(self.clone(), Arc::clone(self.read().entry(id)))
    }
}

impl Store {
    /// The tensor's node, if it is one of ours.
    pub(crate) fn id_of(&self, tensor: &AnyTensor) -> Result<NodeId> {
        self.own(tensor.entry())
    }
}

impl Draft<'_> {
    /// The tensor's node, if it is in this graph.
    pub(crate) fn id_of(&self, tensor: &AnyTensor) -> Result<NodeId> {
        self.store.id_of(tensor)
    }
}

/// The handles that a public method was given, for a body that is not generic.
pub(crate) fn tensors(handles: &[impl AsRef<AnyTensor>]) -> Vec<AnyTensor> {
    handles.iter().map(|x| x.as_ref().clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_handle_frees_its_graph() {
        let first = Graph::new().input("x", DType::F32, [2]).unwrap();
        let (entry, second) = (Arc::downgrade(first.entry()), first.clone());
        drop(first);
        assert_eq!(second.graph().version(), 1);
        drop(second);
        assert!(entry.upgrade().is_none());
    }
}
