//! Everything that can go wrong, with the facts in fields and the user's names in the message.

mod message;

use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use eingraph_ir::RuleError;
#[cfg(any(feature = "graphdef", feature = "safetensors"))]
pub(crate) use message::quoted;

use crate::element::DType;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a graph could not be built or run.
///
/// `Debug` prints the same message as `Display`, so `?` in `main` and `unwrap` read well.
///
/// ```
/// use eingraph::{Error, graph};
///
/// graph! {
///     fn dot<N>(x: f32[N], y: f32[N]) -> f32[] { x @ y }
/// }
///
/// match dot::run(&[1.0; 2][..], &[1.0; 3][..]) {
///     Err(Error::DimensionConflict { dimension, extents, .. }) => {
///         assert_eq!((dimension.as_str(), extents), ("N", [2, 3]));
///     }
///     other => panic!("{other:?}"),
/// }
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// An operation's operands, axes or equation break its rules.
    #[non_exhaustive]
    Invalid {
        /// The mistake, possibly on several lines.
        message: String,
    },
    /// A tensor was used with a graph or session that it does not belong to.
    #[non_exhaustive]
    OtherGraph {
        /// The tensor's name.
        tensor: String,
        /// Whether it belongs to none, since it was kept from the closure of a loop, a branch or a call.
        has_escaped: bool,
    },
    /// No node of the graph has a name.
    #[non_exhaustive]
    UnknownName {
        /// The name asked for.
        name: String,
        /// A name that differs only in case or by a scope.
        similar: Option<String>,
    },
    /// A node was to be added to a [finalized](crate::Graph::finalize) graph.
    #[non_exhaustive]
    Finalized {
        /// The name that it would have had.
        tensor: String,
    },
    /// The session has been [closed](crate::Session::close).
    Closed,
    /// A run was [cancelled](crate::Cancellation).
    Cancelled,
    /// A run passed its [timeout](crate::RunOptions::timeout).
    #[non_exhaustive]
    TimedOut {
        /// The time that it was allowed.
        timeout: Duration,
    },
    /// Variables that have no initialiser were read before they were given a value.
    #[non_exhaustive]
    Unset {
        /// The name of each such variable.
        variables: Vec<String>,
    },
    /// A run holds two assigns to one variable, and neither is ordered after the other.
    #[non_exhaustive]
    UnorderedAssigns {
        /// The variable's name.
        variable: String,
        /// The names of the two assigns.
        assigns: [String; 2],
    },
    /// The fetches depend on inputs that were not fed.
    #[non_exhaustive]
    MissingFeeds {
        /// The name of each such input.
        tensors: Vec<String>,
    },
    /// A tensor was fed more than once.
    #[non_exhaustive]
    RepeatedFeed {
        /// The tensor's name.
        tensor: String,
    },
    /// An array has another element type than its tensor.
    #[non_exhaustive]
    WrongElements {
        /// The tensor's name.
        tensor: String,
        /// The tensor's element type.
        expected: DType,
        /// The array's element type.
        found: DType,
    },
    /// An array has another number of axes than its tensor.
    #[non_exhaustive]
    WrongRank {
        /// The tensor's name.
        tensor: String,
        /// The tensor's rank.
        expected: usize,
        /// The array's shape.
        found: Vec<usize>,
    },
    /// A feed has the wrong extent along an axis.
    #[non_exhaustive]
    WrongExtent {
        /// The tensor's name.
        tensor: String,
        /// The axis at fault.
        axis: usize,
        /// The extent as declared, with the values of its dimensions: `784`, `H * 4 = 12`.
        expected: String,
        /// The feed's extent.
        found: usize,
    },
    /// Two feeds, or two axes of one, disagree on a dimension.
    #[non_exhaustive]
    DimensionConflict {
        /// The dimension's name.
        dimension: String,
        /// The names of the two tensors.
        tensors: [String; 2],
        /// The axis in each.
        axes: [usize; 2],
        /// The extent in each.
        extents: [usize; 2],
    },
    /// No feed gives the value of a dimension that the run needs.
    #[non_exhaustive]
    UnknownDimension {
        /// The dimension's name.
        dimension: String,
        /// The name of a tensor that needs it.
        tensor: String,
    },
    /// The array given to `run_into` has another shape than the result.
    #[non_exhaustive]
    WrongDestination {
        /// The result's name.
        tensor: String,
        /// The result's shape.
        expected: Vec<usize>,
        /// The array's shape.
        found: Vec<usize>,
    },
    /// Integer arithmetic had no result.
    #[non_exhaustive]
    Arithmetic {
        /// The name of the tensor being computed.
        tensor: String,
        /// What was attempted, such as `"integer division by zero"`.
        fault: &'static str,
        /// On a cluster, the rank of the worker that met it.
        worker: Option<usize>,
    },
    /// A gather or a scatter was given a position outside its tensor.
    #[non_exhaustive]
    OutOfBounds {
        /// The name of the tensor that holds the index.
        index: String,
        /// The first of its values that is at fault.
        value: i64,
        /// The position that this gave, with the rest of the subscript.
        position: i64,
        /// The name of the tensor that was to be read or written.
        tensor: String,
        /// The axis of that tensor.
        axis: usize,
        /// The extent of that axis.
        extent: usize,
        /// On a cluster, the rank of the worker that met it.
        worker: Option<usize>,
    },
    /// A user's [`Kernel`](crate::Kernel) returned an error, which is this one's
    /// [`source`](std::error::Error::source), or it panicked.
    #[non_exhaustive]
    Kernel {
        /// The kernel's name.
        kernel: String,
        /// The name of the node that called it.
        tensor: String,
        /// The message of the error or the panic.
        reason: String,
        #[doc(hidden)]
        source: Source,
    },
    /// A run that [checks for it](crate::RunOptions::check_finite) made a NaN.
    #[non_exhaustive]
    Nan {
        /// The name of the tensor that holds it first.
        tensor: String,
        /// The op that made it, such as `"sqrt"`, `"/"` or `"sum"`, or the name of a kernel.
        op: Box<str>,
        /// Its position in that tensor.
        position: Vec<usize>,
        /// The operands there, as they print, if the op is elementwise and they are still known.
        operands: Box<[String]>,
        /// In a loop, how many steps of the innermost one came before.
        step: Option<usize>,
        /// The name of the tensor that made an infinity among the operands, if that is still known.
        infinity: Option<Box<str>>,
    },
    /// A tensor has more elements than can be addressed.
    #[non_exhaustive]
    TooLarge {
        /// The tensor's name.
        tensor: String,
        /// Its shape.
        shape: Vec<usize>,
    },
    /// A run needs more memory than [`Config::memory_limit`](crate::Config::memory_limit) or the
    /// system allows.
    #[non_exhaustive]
    OutOfMemory {
        /// The bytes needed.
        bytes: usize,
        /// The configured limit or else the machine's memory, if that is what refused them.
        limit: Option<usize>,
        /// On a cluster, the rank of the worker that met it.
        worker: Option<usize>,
    },
    /// There is no GPU, it cannot do what strict placement asks of it, or it has failed.
    #[non_exhaustive]
    Gpu {
        /// What is wrong, possibly on several lines.
        reason: String,
    },
    /// A tensor would be on the GPU, and is past its [binding limit](crate::Gpu::binding_limit).
    #[non_exhaustive]
    TooLargeForGpu {
        /// The tensor's name.
        tensor: String,
        /// Its size there.
        bytes: usize,
        /// The most that the GPU takes.
        limit: usize,
    },
    /// A file could not be read or written.
    #[non_exhaustive]
    File {
        /// `"read"` or `"write"`.
        action: &'static str,
        /// The path, as it was given.
        path: PathBuf,
        /// The system's error, or `InvalidData` if the contents are at fault.
        kind: io::ErrorKind,
        /// What went wrong.
        reason: String,
    },
    /// A checkpoint does not hold exactly what is to be loaded.
    #[non_exhaustive]
    WrongCheckpoint {
        /// The path, as it was given.
        path: PathBuf,
        /// The variables whose names are not keys of the file.
        missing: Vec<String>,
        /// The variables that it holds with another element type or shape.
        mismatched: Vec<Mismatch>,
        /// Its keys that name no variable.
        unused: Vec<String>,
        /// The calls of `Checkpoint` that would allow the missing and the unused keys.
        help: Option<String>,
    },
    /// A GraphDef holds ops that cannot be imported.
    #[non_exhaustive]
    UnsupportedOps {
        /// Each such op once, in order: `Conv2D`, or `Cast of float16` if its type is the reason.
        ops: Vec<String>,
        /// For each, the name of its first node.
        nodes: Vec<String>,
    },
    /// A GraphDef calls kernels that the import was not given.
    #[non_exhaustive]
    MissingKernels {
        /// The name of each, in order.
        kernels: Vec<String>,
    },
    /// A GraphDef has placeholders of unknown rank, and the import was given no shape for them.
    #[non_exhaustive]
    UnknownRank {
        /// The name of each such placeholder.
        tensors: Vec<String>,
    },
}

/// A variable that a checkpoint holds with another element type or shape.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The variable's name.
    pub variable: String,
    /// Its type, such as `f32[784, 10]`.
    pub expected: String,
    /// The type in the file.
    pub found: String,
}

/// The error that a kernel returned. Comparisons go by its message, which is beside it.
#[derive(Clone, Debug)]
pub struct Source(Option<Arc<dyn std::error::Error + Send + Sync>>);

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Source {}

// Nothing here changes it.
impl UnwindSafe for Source {}
impl RefUnwindSafe for Source {}

pub(crate) const NEGATIVE_POWER: &str = "a negative power of an integer";

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid {
            message: message.into(),
        }
    }

    pub(crate) fn arithmetic(tensor: String, is_power: bool) -> Self {
        Self::Arithmetic {
            tensor,
            fault: if is_power {
                NEGATIVE_POWER
            } else {
                "integer division by zero"
            },
            worker: None,
        }
    }

    pub(crate) fn kernel(
        kernel: &str,
        tensor: &str,
        reason: String,
        source: Option<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self::Kernel {
            kernel: kernel.into(),
            tensor: tensor.into(),
            reason,
            source: Source(source.map(Arc::from)),
        }
    }

    pub(crate) fn out_of_memory(bytes: usize, limit: Option<usize>) -> Self {
        Self::OutOfMemory {
            bytes,
            limit,
            worker: None,
        }
    }

    /// The same error naming a rank, if it is of a kind that a worker meets and names none yet.
    pub(crate) fn on_worker(mut self, rank: usize) -> Self {
        if let Self::Arithmetic { worker, .. }
        | Self::OutOfBounds { worker, .. }
        | Self::OutOfMemory { worker, .. } = &mut self
        {
            worker.get_or_insert(rank);
        }
        self
    }

    /// The rank of the worker that met the error, if it came from a cluster of several.
    pub fn worker(&self) -> Option<usize> {
        match self {
            Self::Arithmetic { worker, .. }
            | Self::OutOfBounds { worker, .. }
            | Self::OutOfMemory { worker, .. } => *worker,
            _ => None,
        }
    }

    /// Not a `From` impl, which would put an internal type in the public interface.
    pub(crate) fn rule(error: RuleError) -> Self {
        Self::invalid(error.to_string())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Kernel { source, .. } => Some(source.0.as_deref()?),
            _ => None,
        }
    }
}
