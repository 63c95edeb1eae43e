//! Where an item is being built, and the typed handles that pass in and out.

use std::fmt;
use std::ops::Deref;
use std::panic::Location;

use eingraph_ir::limits::MAX_HANDLE_RANK;

use super::layout::{ArrayLengths, RecordLayout};
use crate::array::{Fits, Shape};
use crate::element::{DType, Element};
use crate::error::{Error, Result};
use crate::extent::Extent;
use crate::graph::{AnyTensor, Graph, StaticType, Tensor, default_graph};
use crate::record::{Leaves, Make, Source};

/// Adds an item's nodes at a site. The macro writes one for each item and each outside call.
pub type Build = fn(&Site) -> Built;

pub type Built = Result<Tensors>;

#[derive(Debug)]
pub struct Site {
    pub(super) graph: Graph,
    /// Their leaves. `None` asks for a new input for each.
    pub(super) arguments: Option<Vec<AnyTensor>>,
    /// With `arguments`, those for `usize` parameters.
    pub(super) sizes: Vec<eingraph_ir::Extent>,
    /// The length of each array that a `fn` is given.
    pub(super) lengths: Option<Vec<usize>>,
    /// Without `lengths`, the value of each dimension that the table has as passed, and then the
    /// number of axes under `...`.
    pub(super) passed: Vec<usize>,
    /// What each record parameter stands for.
    pub(super) records: Vec<RecordLayout>,
    /// For a run of a function of any rank or over any record, the element type and the rank of each
    /// array.
    pub(super) kinds: Vec<(eingraph_ir::DType, usize)>,
    /// The callee's element types, if the macro could not tell them.
    pub(super) elems: Vec<DType>,
    /// For a call from Rust, where that is written.
    pub(super) caller: Option<&'static Location<'static>>,
}

/// What building an item gave.
#[derive(Debug)]
pub struct Tensors {
    /// For an instance of a `fn`, the node of each leaf of each parameter.
    pub(super) inputs: Vec<AnyTensor>,
    /// The positions of those among them that stand for a `usize`.
    pub(super) sizes: Vec<usize>,
    pub(super) lengths: Box<ArrayLengths>,
    /// How many of the outputs' lengths have been taken.
    arrays_taken: usize,
    pub(super) outputs: std::vec::IntoIter<AnyTensor>,
    /// Whether an output was taken under a type that it does not have.
    is_mistyped: bool,
    /// For a call that leaves its block, where that is written.
    pub(super) caller: Option<&'static Location<'static>>,
}

impl Site {
    /// A call without arguments adds its nodes to the default graph.
    #[track_caller]
    fn call(arguments: &[&AnyTensor], lengths: Vec<usize>, sizes: &[Extent]) -> Self {
        let first = arguments.first();
        let graph = first.map_or_else(default_graph, |first| first.graph().clone());
        Self {
            arguments: Some(arguments.iter().copied().cloned().collect()),
            sizes: sizes.iter().map(|size| size.0.clone()).collect(),
            lengths: Some(lengths),
            caller: Some(Location::caller()),
            ..Self::instance(&graph, &[])
        }
    }

    pub(super) fn instance(graph: &Graph, passed: &[usize]) -> Self {
        Self {
            graph: graph.clone(),
            arguments: None,
            sizes: Vec::new(),
            lengths: None,
            passed: passed.to_vec(),
            records: Vec::new(),
            kinds: Vec::new(),
            elems: Vec::new(),
            caller: None,
        }
    }

    /// The same call in another graph.
    pub(super) fn elsewhere(&self, graph: &Graph, arguments: Vec<AnyTensor>) -> Box<Self> {
        Box::new(Self {
            arguments: Some(arguments),
            sizes: self.sizes.clone(),
            lengths: self.lengths.clone(),
            records: self.records.clone(),
            ..Self::instance(graph, &[])
        })
    }

    /// Whether a call that depends on the leaves of a record is for these element types.
    pub fn is_for(&self, elems: &[DType]) -> bool {
        self.elems == elems
    }

    /// An argument of an outside call, under the type that the macro inferred for it.
    pub fn argument<T: Element, S: Shape>(&self, position: usize) -> Result<Tensor<T, S>> {
        self.arguments.as_deref().unwrap_or_default()[position].typed()
    }

    /// An argument of an outside call that is also the `size`th of those that read as extents.
    pub fn number<T: Element>(&self, position: usize, size: usize) -> Result<Number<T>> {
        Ok(Number(
            self.argument(position)?,
            Extent(self.sizes[size].clone()),
        ))
    }
}

/// An integer that serves for a scalar tensor or for a `usize` parameter, whichever is wanted.
#[derive(Debug)]
pub struct Number<T>(Tensor<T, ()>, Extent);

impl<T> Deref for Number<T> {
    type Target = Tensor<T, ()>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

#[doc(hidden)]
impl<T> From<&Number<T>> for Extent {
    fn from(number: &Number<T>) -> Self {
        number.1.clone()
    }
}

impl Source for Tensors {
    fn length(&mut self) -> usize {
        self.arrays_taken += 1;
        self.lengths.results.values[self.arrays_taken - 1]
    }
}

impl<T: Element, S: Shape> Make<Tensors> for Tensor<T, S> {
    #[inline]
    fn make(source: &mut Tensors) -> Self {
        source.take()
    }
}

impl Tensors {
    #[inline]
    pub fn record<R: Make<Self>>(&mut self) -> R {
        R::make(self)
    }

    /// The next output, under the type that the macro wrote for it.
    #[inline]
    pub fn take<T: Element, S: Shape>(&mut self) -> Tensor<T, S> {
        Tensor::assume(self.next(Tensor::<T, S>::TYPE))
    }

    /// Cannot unwind, for the reason given at [`AnyTensor`]'s `Drop`. So a wrong type is only
    /// noted, and [`taken`](Self::taken) panics.
    #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
    #[inline(never)]
    extern "C" fn next(&mut self, ty: &StaticType) -> AnyTensor {
        let output = self.outputs.next();
        let output = output.expect("the macro takes as many outputs as its table has");
        self.is_mistyped |= !output.has_type(ty);
        output
    }

    pub(super) fn new(outputs: Vec<AnyTensor>) -> Self {
        Self {
            inputs: Vec::new(),
            sizes: Vec::new(),
            lengths: Box::default(),
            arrays_taken: 0,
            outputs: outputs.into_iter(),
            is_mistyped: false,
            caller: None,
        }
    }

    fn taken<R>(mut self, take: Take<R>) -> R {
        let taken = take(&mut self);
        assert!(
            !self.is_mistyped,
            "replay gives each output the type that the macro inferred"
        );
        taken
    }
}

/// Gives outputs their Rust types. A pointer, so that items with one result type share code.
type Take<R> = fn(&mut Tensors) -> R;

/// Calls a `fn` on handles.
#[inline(never)]
#[track_caller]
pub fn call<R>(build: Build, arguments: &[&AnyTensor], take: Take<R>) -> Result<R> {
    Ok(build(&Site::call(arguments, Vec::new(), &[]))?.taken(take))
}

/// Calls a `fn` that takes records, `usize`s or tensors of any rank.
#[inline(never)]
#[track_caller]
pub fn call_with<R>(
    build: Build,
    arguments: Leaves<&AnyTensor>,
    sizes: &[Extent],
    records: Vec<RecordLayout>,
    take: Take<R>,
) -> Result<R> {
    let mut site = Site::call(&arguments.items, arguments.lengths, sizes);
    site.records = records;
    Ok(for_handles(build(&site)?)?.taken(take))
}

/// Refuses a result of a function of any rank that has outgrown the typed handles.
fn for_handles(built: Tensors) -> Built {
    let mut outputs = built.outputs.as_slice().iter();
    match outputs.find(|output| output.rank() > MAX_HANDLE_RANK) {
        Some(output) => Err(Error::invalid(format!(
            "a typed handle may have {MAX_HANDLE_RANK} axes, but this call returns `{output:?}`"
        ))),
        None => Ok(built),
    }
}

/// Adds an item to `graph` with inputs and dimensions of its own.
#[inline(never)]
pub fn instance<R>(build: Build, graph: &Graph, passed: &[usize], take: Take<R>) -> Result<R> {
    Ok(build(&Site::instance(graph, passed))?.taken(take))
}

/// Prints the struct of a `graph` item as `derive(Debug)` would.
pub fn debug(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    names: &[&str],
    fields: &[&dyn fmt::Debug],
) -> fmt::Result {
    let mut printed = f.debug_struct(name);
    for (name, field) in names.iter().zip(fields) {
        printed.field(name, field);
    }
    printed.finish()
}

/// A shape that a call may return where `Stated` is written.
#[diagnostic::on_unimplemented(
    message = "this call returns the shape `{Self}`, but `{Stated}` is stated",
    label = "stated here"
)]
pub trait Returns<Stated> {}

#[diagnostic::do_not_recommend]
impl<S: Fits<Stated>, Stated> Returns<Stated> for S {}

/// A result of an outside call, which rustc checks against its stated type.
pub fn stated<T, S>(result: Tensor<T, impl Returns<S>>) -> AnyTensor {
    result.into()
}

/// Where this call is written, which the macro makes the same as for an outside call.
#[must_use]
#[track_caller]
pub fn here() -> &'static Location<'static> {
    Location::caller()
}

/// The results of an outside call.
pub fn returned(results: impl Into<Vec<AnyTensor>>, caller: &'static Location<'static>) -> Built {
    Ok(Tensors {
        caller: Some(caller),
        ..Tensors::new(results.into())
    })
}
