//! Tensor algebra written as on paper, checked by the compiler, and run on tuned kernels.
//!
//! Write functions in a [`graph!`] block, and run them on [`ndarray`] arrays. The macro checks every
//! shape under `cargo check`. The first run with given shapes plans the computation, and later runs
//! reuse the plan.
//!
//! ```
//! use eingraph::graph;
//! use eingraph::ndarray::array;
//!
//! graph! {
//!     fn dense<B, I, O>(x: f32[B, I], w: f32[I, O], b: f32[O]) -> f32[B, O] {
//!         let y[n, o] = relu(sum[i](x[n, i] * w[i, o]) + b[o]);
//!         y
//!     }
//! }
//!
//! let y = dense::run(&array![[1.0, 2.0]], &array![[1.0, -1.0], [1.0, -1.0]], &[0.5, 0.5])?;
//! assert_eq!(y, array![[3.5, 0.0]]);
//! # Ok::<(), eingraph::Error>(())
//! ```
//!
//! | To | See |
//! | --- | --- |
//! | write functions and graphs that the compiler checks | [`graph!`] |
//! | build and train a neural network | [`nn`], [`optim`] |
//! | pass and keep the many tensors of a model | [`Record`] |
//! | contract arrays by an equation that is known only at run time | [`einsum`], [`tensordot`], [`contract`], [`contraction_order`] |
//! | build a graph at run time | [`Graph`], [`AnyTensor`], [`Tensor`] |
//! | add an operation or a derivative of your own | [`Kernel`], [`Graph::custom_gradient`], [`Graph::recompute`] |
//! | run a graph, and keep its variables | [`Session`], [`feeds!`], [`RunOptions`] |
//! | choose threads, a memory limit or the search effort | [`Config`] |
//! | run on a GPU, or on many machines | [`Gpu`], [`Cluster`], [`Place`] |
//! | see how something will run | [`Plan`], [`RunMetadata`] |
//!
//! # Features
//!
//! All are off by default.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `gpu` | [`Device::Gpu`], through Vulkan, Metal or DirectX 12 |
//! | `graphdef` | `Graph::as_graph_def` and `Graph::import_graph_def`, for TensorFlow's GraphDef |
//! | `mpi` | what [`Cluster::join`] needs; it takes an MPI library and libclang to build |
//! | `npy` | `read_npy`, `write_npy`, `read_npz` and `write_npz` |
//! | `safetensors` | `Session::save`, `Session::load`, `Checkpoint`, `read_record` and `write_record` |

#![warn(missing_docs)]

mod array;
mod autodiff;
mod cluster;
mod compile;
mod config;
mod element;
mod error;
mod exec;
mod expansion;
mod extent;
mod formats;
mod formula;
mod gpu;
mod graph;
mod interrupt;
mod kernel;
mod library;
mod lock;
mod metadata;
mod oneshot;
mod place;
mod record;
mod session;
mod tuples;
mod value;
mod watch;
#[cfg(feature = "mpi")]
mod wire;

pub use ndarray;

pub use array::{AnyArray, AnyFeed, Const, Destination, Dim, Dyn, ExtentType, Feed, Fits, Shape};
pub use cluster::Cluster;
pub use compile::order::{ContractionOrder, Effort};
pub use config::Config;
pub use element::{DType, Element, Field, Float, Integer, Number, Real, c32, c64};
pub use error::{Error, Mismatch, Result};
pub use expansion::Prepared;
#[doc(hidden)]
pub use expansion::private as __private;
pub use extent::{Extent, IntoShape};
#[cfg(feature = "graphdef")]
pub use formats::graphdef::{ExportOptions, ImportOptions};
#[cfg(feature = "npy")]
pub use formats::npy::{read_npy, write_npy};
#[cfg(feature = "npy")]
pub use formats::npz::{Npz, read_npz, write_npz, write_npz_compressed};
#[cfg(feature = "safetensors")]
pub use formats::safetensors::{Checkpoint, IntoCheckpoint, read_record, write_record};
pub use gpu::Gpu;
pub use graph::builder::{Operand, TensordotAxes};
pub use graph::{AnyTensor, Dependencies, Graph, Operation, Operations, Tensor, default_graph};
pub use kernel::{Kernel, KernelCall};
pub use library::{nn, optim};
pub use metadata::{RunMetadata, StepMetadata};
pub use oneshot::{contract, contraction_order, einsum, tensordot};
pub use place::{Device, Place};
pub use record::{Done, Leaf, Record};
pub use session::{FedBy, Feeds, Fetch, Plan, Session};
pub use watch::{Cancellation, Progress, RunOptions};
