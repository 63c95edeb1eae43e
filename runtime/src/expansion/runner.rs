//! Running a `fn` on arrays: each has a graph of its own, built once for each element type.
//!
//! The user's crate compiles whatever is generic here. It is never inlined, and generic only over
//! what many functions have in common, so each further `fn` adds little more than a few calls.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use ndarray::{Array, Dimension};

use super::layout::ArrayLengths;
use super::site::{Build, Site};
use crate::array::{AnyFeed, ArrayIn, ArrayOut, Destination, Rank, Results, Shape};
use crate::config::Config;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::record::{Leaves, Make, Source};
use crate::session::{Callable, Engine, Plan};

/// A `fn` of a [`graph!`](crate::graph) block with a [`Config`], plans and buffers of its own.
///
/// `F` is the struct that has the function's name. `T` is its element parameter, or a tuple of
/// them if it has several. Beside [`graph`](Self::graph) it has three methods that take the
/// function's arguments: `run` and `run_into`, which are like those of `F`, and `plan`, which
/// gives the [`Plan`] that `run` would follow. Any number of threads may run it at once.
///
/// ```
/// use eingraph::{Config, Prepared, graph};
///
/// graph! {
///     fn norm<T: Float, N>(x: T[N]) -> T[] { sqrt(sum[i](x[i] * x[i])) }
/// }
///
/// let norm: Prepared<norm, f64> = norm::prepare(&Config::default().threads(1))?;
/// assert_eq!(norm.run(&[3.0, 4.0])?, 5.0);
/// println!("{}\n{}", norm.graph(), norm.plan(&[3.0, 4.0])?);
/// # Ok::<(), eingraph::Error>(())
/// ```
pub struct Prepared<F: Function<T>, T = ()> {
    graph: Graph,
    methods: F::Methods,
}

impl<F: Function<T>, T> Prepared<F, T> {
    /// The function's graph, which has an input for each parameter.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }
}

/// Only the user's crate can write methods with the function's own signature.
impl<F: Function<T>, T> Deref for Prepared<F, T> {
    type Target = F::Methods;

    fn deref(&self) -> &F::Methods {
        &self.methods
    }
}

impl<F: Function<T>, T> fmt::Debug for Prepared<F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared")
            .field("graph", &self.graph)
            .finish_non_exhaustive()
    }
}

/// The struct of a `fn` item, with element types `T`.
pub trait Function<T> {
    /// A wrapper that gives a [`Runner`] the function's signature.
    type Methods: Send + Sync;

    fn methods(runner: Runner) -> Self::Methods;
}

pub fn prepare<F: Function<T>, T>(
    build: Build,
    config: &Config,
    passed: &[usize],
) -> Result<Prepared<F, T>> {
    let graph = Graph::new();
    let methods = F::methods(Runner::new(
        build,
        &Site::instance(&graph, passed),
        Engine::new(config),
    )?);
    Ok(Prepared { graph, methods })
}

#[derive(Debug)]
pub struct Runner {
    callable: Callable,
    /// The names of the `usize` parameters.
    sizes: Vec<String>,
    pub(super) lengths: ArrayLengths,
}

impl Runner {
    pub(super) fn new(build: Build, site: &Site, engine: Arc<Engine>) -> Result<Self> {
        let built = build(site)?;
        let [feeds, fetches] = [&built.inputs, built.outputs.as_slice()].map(Vec::from_iter);
        Ok(Self {
            callable: Callable::new(&site.graph, &feeds, &fetches, engine)?,
            sizes: built
                .sizes
                .iter()
                .map(|&size| feeds[size].name().into())
                .collect(),
            lengths: *built.lengths,
        })
    }

    #[inline(never)]
    pub fn run<R, const N: usize>(&self, feeds: [ArrayIn<'_>; N], take: Take<R>) -> Result<R> {
        self.taken(&feeds, take)
    }

    #[inline(never)]
    pub fn run_into<const N: usize, const M: usize>(
        &self,
        feeds: [ArrayIn<'_>; N],
        mut destinations: [ArrayOut<'_>; M],
    ) -> Result<()> {
        self.written(&feeds, &mut destinations)
    }

    #[inline(never)]
    pub fn plan<const N: usize>(&self, feeds: [ArrayIn<'_>; N]) -> Result<Plan> {
        self.callable
            .plan(&feeds)
            .map_err(|error| self.explained(error))
    }

    #[inline(never)]
    pub fn run_with<R>(&self, feeds: Leaves<ArrayIn<'_>>, take: Take<R>) -> Result<R> {
        self.lengths.parameters.check(&feeds.lengths)?;
        self.taken(&feeds.items, take)
    }

    pub fn run_into_with(
        &self,
        feeds: Leaves<ArrayIn<'_>>,
        mut destinations: Leaves<ArrayOut<'_>>,
    ) -> Result<()> {
        self.lengths.parameters.check(&feeds.lengths)?;
        self.lengths.results.check(&destinations.lengths)?;
        self.written(&feeds.items, &mut destinations.items)
    }

    pub fn plan_with(&self, feeds: Leaves<ArrayIn<'_>>) -> Result<Plan> {
        self.lengths.parameters.check(&feeds.lengths)?;
        self.callable
            .plan(&feeds.items)
            .map_err(|error| self.explained(error))
    }

    #[inline]
    pub(super) fn taken<R>(&self, feeds: &[ArrayIn<'_>], take: Take<R>) -> Result<R> {
        let results = self
            .callable
            .run(feeds)
            .map_err(|error| self.explained(error))?;
        Ok(take(&mut Arrays(
            results,
            self.lengths.results.values.clone().into_iter(),
        )))
    }

    #[inline]
    pub(super) fn written(
        &self,
        feeds: &[ArrayIn<'_>],
        destinations: &mut [ArrayOut<'_>],
    ) -> Result<()> {
        self.callable
            .run_into(feeds, destinations)
            .map_err(|error| self.explained(error))
    }

    /// Words an error as if a `usize` were a number, and not the array that [`size`] makes of it.
    #[cold]
    fn explained(&self, mut error: Error) -> Error {
        let is_size = |name: &String| self.sizes.contains(name);
        match &mut error {
            // An extent past `i64::MAX` is not even equal to itself.
            Error::DimensionConflict {
                tensors, extents, ..
            } if tensors[0] == tensors[1] && is_size(&tensors[0]) => Error::invalid(format!(
                "`{}` is given as {}, which is too large: an extent may be up to {}",
                tensors[0],
                extents[0],
                i64::MAX
            )),
            Error::DimensionConflict {
                dimension,
                tensors,
                axes,
                extents,
            } if tensors.iter().any(is_size) => {
                let other = usize::from(is_size(&tensors[0]));
                let (given, tensor, axis, extent) = (
                    extents[1 - other],
                    &tensors[other],
                    axes[other],
                    extents[other],
                );
                Error::invalid(format!(
                    "`{dimension}` is given as {given}, but is {extent} in `{tensor}` (axis {axis})"
                ))
            }
            Error::WrongExtent {
                tensor,
                expected,
                found,
                ..
            } if is_size(tensor) => Error::invalid(format!(
                "`{tensor}` is given as {found}, but the arrays make it {expected}"
            )),
            Error::WrongExtent { expected, .. } => {
                for size in &self.sizes {
                    *expected = expected.replace(&format!(" in `{size}`"), "");
                }
                error
            }
            _ => error,
        }
    }
}

/// A `usize` argument as an empty array, so that plans are cached by it as by any other extent.
#[must_use]
pub fn size<'a>(value: usize) -> ArrayIn<'a> {
    ArrayIn::empty(value)
}

#[inline(never)]
pub fn feed<'a>(value: impl AnyFeed + 'a) -> ArrayIn<'a> {
    value.erase()
}

#[inline(never)]
pub fn destination<'a, T, const RANK: usize>(
    value: impl Destination<T, RANK> + 'a,
) -> ArrayOut<'a> {
    value.erase()
}

/// Gives results their Rust types. A pointer, so that functions with one result type share code.
pub(super) type Take<R> = fn(&mut Arrays) -> R;

/// The results of a run, and the length of each array of a record among them.
#[derive(Debug)]
pub struct Arrays(Results, std::vec::IntoIter<usize>);

impl Source for Arrays {
    fn length(&mut self) -> usize {
        self.1
            .next()
            .expect("the macro takes as many arrays as its table has")
    }
}

impl<T: Element, D: Dimension> Make<Arrays> for Array<T, D> {
    #[inline]
    fn make(source: &mut Arrays) -> Self {
        source.0.take()
    }
}

impl<T: Element> Make<Arrays> for T {
    #[inline]
    fn make(source: &mut Arrays) -> Self {
        source.take::<T, ()>()
    }
}

impl Arrays {
    #[inline]
    pub fn take<T: Element, S: Shape>(&mut self) -> S::Array<T> {
        S::array(&mut self.0)
    }

    #[inline]
    pub fn ranked<T: Element, R: Rank>(&mut self) -> R::Array<T> {
        R::array(&mut self.0)
    }

    #[inline]
    pub fn record<R: Make<Self>>(&mut self) -> R {
        R::make(self)
    }
}
