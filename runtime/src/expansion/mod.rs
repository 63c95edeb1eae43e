//! The `graph!` macro, and what the code that it writes calls.
//!
//! Everything public here but [`Prepared`] is reached through the hidden `eingraph::__private`,
//! and is no part of the stable interface.

#![allow(missing_docs, reason = "no user reads these items")]

mod assertion;
mod cache;
mod definition;
mod depth;
mod functions;
mod layout;
mod replay;
mod runner;
mod runners;
mod scalar;
mod site;
mod views;

pub use runner::Prepared;

/// Only for the code that `graph!` writes.
pub mod private {
    pub use eingraph_macros::{block, resume};

    pub use super::assertion::{length, max, min, quotient, refuse_if, require};
    pub use super::definition::{Definition, Gradient, Rule};
    pub use super::layout::RecordLayout;
    pub use super::runner::{Arrays, Function, Runner, destination, feed, prepare, size};
    pub use super::runners::{Generic, Runners};
    pub use super::scalar::{is_whole, scalar};
    pub use super::site::{
        Built, Site, Tensors, call, call_with, debug, here, instance, returned, stated,
    };
    pub use super::views::{Kernels, Views};
    pub use crate::array::{
        ArrayIn, ArrayOf, ArrayOut, DestinationOfAnyRank, FeedOfAnyRank, Fewer, More, Results,
    };
    pub use crate::graph::{References, Sealed};
    pub use crate::kernel::Outcome;
    pub use crate::record::{
        Declared, ForEachLeaf, Handles, Holds, Leaves, Make, Mentions, Optional,
        OptionalOperations, Part, Present, Receives, Slot, Source, done, field, optional_field,
    };
    pub use crate::session::{OptionalFetch, feed_record};
}

/// Defines tensor functions and graphs, and checks their shapes as the crate compiles.
///
/// A block holds `fn` items, which are pure computations, `graph` items, which have inputs, state
/// and named outputs, and `struct` items, which are records of tensors. It may stand in a module or
/// in a function body. `docs/language.md` in the repository is the full reference.
///
/// # `fn`
///
/// A name in the angle brackets is a *dimension*, whose value comes from the arrays of each run,
/// or with a bound such as [`Float`](crate::Float) an element type.
///
/// ```
/// use eingraph::graph;
/// use ndarray::{Array2, array};
///
/// graph! {
///     /// A layer of a neural network.
///     pub fn dense<B, I, O>(x: f32[B, I], w: f32[I, O], b: f32[O]) -> f32[B, O] {
///         relu(x @ w + b)
///     }
///
///     /// The squared distance between each pair of rows.
///     pub fn distances<T: Float, N, D>(x: T[N, D]) -> T[N, N] {
///         let d[i, j] = sum[k](pow(x[i, k] - x[j, k], 2));
///         d
///     }
/// }
///
/// let (x, w) = (array![[1.0, 2.0]], array![[1.0, 0.0], [0.0, -1.0]]);
/// let mut y: Array2<f32> = dense::run(&x, &w, &[0.5, 0.5])?;
/// assert_eq!(y, array![[1.5, 0.0]]);
/// dense::run_into(&x, &w, &[0.0, 4.0], &mut y)?;
/// assert_eq!(y, array![[1.0, 2.0]]);
/// assert_eq!(distances::run(&w)?, array![[0.0, 2.0], [2.0, 0.0]]);
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// Each `fn` gives Rust a function and a struct of its name:
///
/// | | |
/// | --- | --- |
/// | `dense::run(&x, &w, &b)` | takes [arrays](crate::Feed) and returns arrays |
/// | `dense::run_into(&x, &w, &b, &mut y)` | writes to one [destination](crate::Destination) for each result |
/// | `dense::prepare(&config)` | gives a [`Prepared`] function with its own [`Config`](crate::Config) |
/// | `dense(&x, &w, &b)` | takes [handles](crate::Tensor), adds nodes to their graph and returns handles |
///
/// A `fn` may say how it is differentiated, and an `extern fn` is written in Rust. See
/// `docs/extending.md` in the repository.
///
/// | | |
/// | --- | --- |
/// | `#[grad = rule] fn f(…)` | `rule` takes the parameters, the results and their gradients, and gives those of the parameters |
/// | `#[recompute] fn f(…)` | its gradient stores only its arguments, and computes it again |
/// | `extern fn f<N>(x: f64[N]) -> f64[N] = my::f;` | calls `my::f` with an `ArrayView1<f64>` and an `ArrayViewMut1<f64>` |
///
/// # `graph`
///
/// Each `input`, `var` and `pub let` becomes a field that holds a typed handle. The constructors,
/// `new` and `new_in`, take the value of each `dim`.
///
/// ```
/// use eingraph::{Graph, Session, feeds, graph};
/// use ndarray::array;
///
/// graph! {
///     graph Totals<B> {
///         dim D;
///         input rows: f64[B, D];
///         var total: f64[D] = zeros();
///         let batch[d] = sum[b](rows[b, d]);
///         let add = assign(total, total + batch);
///         after(add) {
///             pub let share = total / sum[d](total[d]);
///         }
///     }
/// }
///
/// let graph = Graph::new();
/// let totals = Totals::new_in(&graph, 2)?;
/// let session = Session::new(&graph);
/// let share = session.run(&totals.share, feeds![totals.rows => &[[1.0, 2.0], [0.0, 1.0]]])?;
/// assert_eq!(share, array![0.25, 0.75]);
/// assert_eq!(session.get(&totals.total)?, array![1.0, 3.0]);
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// # `struct`
///
/// Elementwise operations, `grad` and `assign` apply to a [record](crate::Record) leaf by leaf. In
/// Rust it is a struct of the same name, which holds arrays or handles.
///
/// ```
/// use eingraph::graph;
/// use ndarray::array;
///
/// graph! {
///     struct Line<N> { slope: f64[N], offset: f64[] }
///
///     /// Gradient descent on one sample.
///     fn fit<N>(mut line: Line<N>, x: f64[N], y: f64[], Steps: usize) -> Line<N> {
///         for _ in 0..Steps {
///             let loss = pow(line.slope @ x + line.offset - y, 2);
///             line -= 0.25 * grad(loss, line);
///         }
///         line
///     }
/// }
///
/// let line: Line = fit::run(&Line { slope: [0.0], offset: 0.0 }, &[1.0], 6.0, 10)?;
/// assert_eq!(line, Line { slope: array![3.0], offset: 3.0 });
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// # `use`
///
/// A block can use the functions and records of any other, such as those of [`nn`](crate::nn) and
/// [`optim`](crate::optim). `...` stands for any number of axes, and `R: Record` for any record. See
/// `docs/libraries.md` in the repository.
///
/// ```
/// eingraph::graph! {
///     use eingraph::nn::{self, Linear};
///
///     pub fn residual<D>(x: f32[..., D], p: Linear<f32, D, D>) -> f32[..., D] {
///         x + nn::gelu(nn::linear(x, p))
///     }
///
///     pub fn descend<R: Record>(p: R, g: R, rate: f32[] = 0.1) -> R { p - rate * g }
/// }
/// ```
///
/// # Statements
///
/// | | |
/// | --- | --- |
/// | `let c[i, j] = a[i, k] * b[k, j];` | a product sums the indices that the left side lacks |
/// | `let p[i, j] = softmax[j](s[i, j]);` | reducers such as `sum[k](…)` and `max[k](…)` bind others |
/// | `let v[o, i] = w[o, k] * x[2 * i + k];` | a window, which copies nothing |
/// | `let e[t, d] = table[ids[t], d];` | a gather, whose positions each run checks |
/// | `let mut c = cache; c[pos[] + t, d] = k[t, d];` | a scatter; `+=` accumulates |
/// | `for l in 0..6 { x = layer(x, net.layers[l]); }` | a loop, which carries what it assigns |
/// | `let w: f32[I, O] = normal(seed) * 0.02;` | random numbers, as a function of the seed |
///
/// # Mistakes
///
/// `cargo check` shows all those of a block at once.
///
/// ```compile_fail
/// eingraph::graph! {
///     fn scores<S>(q: f32[S, 64], keys: f32[S, 32]) -> f32[S, S] {
///         // error: index `k` has extent 64 in `q` but 32 in `keys`
///         let s[i, j] = q[i, k] * keys[j, k];
///         s
///     }
/// }
/// ```
#[macro_export]
macro_rules! graph {
    ($($items:tt)*) => {
        $crate::__private::block! { $crate $($items)* }
    };
}
