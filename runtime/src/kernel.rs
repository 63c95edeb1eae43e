//! A user's own operation: Rust code under a name, and the arrays of one call of it.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, RefUnwindSafe, UnwindSafe, catch_unwind};
use std::sync::Arc;

use eingraph_ir::{self as ir, Extern, Op, Type, count};
use ndarray::{ArrayViewD, ArrayViewMutD};
use smallvec::SmallVec;

use crate::element::{DType, Element};
use crate::error::{Error, Result};

/// What a kernel's code returns.
pub type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// An operation that is written in Rust. Clones refer to the same kernel.
///
/// [`Graph::call_kernel`](crate::Graph::call_kernel) adds a call of it to a graph. An `extern fn`
/// of a [`graph!`](crate::graph) block has one too, which its `kernel` method gives. A stored graph
/// holds only the name, and the importer is given a kernel for it.
///
/// Its results must depend on its inputs alone: equal calls may be merged, and one whose results
/// nothing needs is dropped. It runs on the CPU of the process that built the graph.
///
/// ```
/// use eingraph::{DType, Extent, Graph, Kernel, Session, feeds};
/// use ndarray::array;
///
/// let sort = Kernel::new("sort", |call| {
///     let mut sorted = call.output::<i64>(0)?;
///     sorted.assign(&call.input::<i64>(0)?);
///     sorted.as_slice_mut().ok_or("not in C order")?.sort_unstable();
///     Ok(())
/// });
///
/// let graph = Graph::new();
/// let x = graph.input("x", DType::I64, [Extent::dimension("N")])?;
/// let y = graph.call_kernel(&sort, &[&x], &[(DType::I64, x.shape())])?;
/// let y = Session::new(&graph).run(&y[0], feeds![x => &[3_i64, 1, 2]])?;
/// assert_eq!(y.into_array::<i64>()?, array![1, 2, 3].into_dyn());
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel(Arc<Code>);

/// What an [`Extern`] holds.
pub(crate) struct Code {
    name: Arc<str>,
    run: Arc<dyn Fn(&KernelCall<'_>) -> Outcome + Send + Sync>,
}

// A panic of the code is caught where it is called, and is an error from there on.
impl UnwindSafe for Kernel {}
impl RefUnwindSafe for Kernel {}

impl Kernel {
    /// A kernel that calls `run`, which reads the inputs of the call and writes its outputs.
    ///
    /// If `run` returns an error or panics, the run fails with [`Error::Kernel`].
    pub fn new(
        name: &str,
        run: impl Fn(&KernelCall<'_>) -> Result<(), Box<dyn std::error::Error + Send + Sync>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self(Arc::new(Code {
            name: name.into(),
            run: Arc::new(run),
        }))
    }

    /// What errors, plans and stored graphs call it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Another kernel with the same code, as for a graph that was stored with an older name.
    #[must_use]
    pub fn renamed(&self, name: &str) -> Self {
        Self(Arc::new(Code {
            name: name.into(),
            run: Arc::clone(&self.0.run),
        }))
    }

    /// The op that calls it with these types.
    pub(crate) fn op(&self, parameters: Vec<Type>, results: Vec<Type>) -> Op {
        Op::Extern(Arc::new(Extern {
            name: Arc::clone(&self.0.name),
            parameters,
            results,
            kernel: Arc::clone(&self.0) as _,
        }))
    }
}

/// Two values are equal when they are the same kernel.
impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Kernel {}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name).finish()
    }
}

impl Code {
    /// Runs it for the node called `tensor`, and never unwinds.
    pub(crate) fn call(&self, call: &KernelCall<'_>, tensor: &str) -> Result<()> {
        // An error's `Display` is the user's code too.
        let run = || (self.run)(call).map_err(|source| (source.to_string(), source));
        let (reason, source) = match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err((reason, source))) => match source.downcast::<Failed>() {
                Ok(failed) => return Err(failed.0),
                Err(source) => (reason, Some(source)),
            },
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                match text.or(panic.downcast_ref::<&str>().copied()) {
                    Some(text) => (format!("it panicked: {text}"), None),
                    None => ("it panicked".to_owned(), None),
                }
            }
        };
        Err(Error::kernel(&self.name, tensor, reason, source))
    }
}

/// What a kernel of the planner's own returns, to fail the run with just this error.
#[derive(Debug)]
pub(crate) struct Failed(pub(crate) Error);

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl std::error::Error for Failed {}

/// The elements of an array in C order. If it has none, the address means nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dense<'a> {
    pub(crate) origin: *mut u8,
    pub(crate) dtype: ir::DType,
    pub(crate) shape: &'a [usize],
}

impl Dense<'_> {
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn elements<T>(&self) -> *mut [T] {
        match self.len() {
            0 => std::ptr::slice_from_raw_parts_mut(std::ptr::dangling_mut(), 0),
            len => std::ptr::slice_from_raw_parts_mut(self.origin.cast(), len),
        }
    }
}

/// The arrays of one call of a [`Kernel`].
///
/// All are in C order, so `as_slice` and `as_slice_mut` succeed. The outputs start as zeros, and
/// share memory with no other array.
#[derive(Debug)]
pub struct KernelCall<'a> {
    inputs: &'a [Dense<'a>],
    outputs: &'a [Dense<'a>],
    is_taken: SmallVec<[Cell<bool>; 16]>,
}

impl<'a> KernelCall<'a> {
    /// Fills the outputs with zeros.
    ///
    /// # Safety
    ///
    /// For `'a`, the inputs must hold elements that nothing writes, and the outputs must be memory
    /// that nothing else uses, apart from each other.
    pub(crate) unsafe fn new(inputs: &'a [Dense<'a>], outputs: &'a [Dense<'a>]) -> Self {
        for output in outputs.iter().filter(|output| output.len() > 0) {
            // SAFETY: the caller's promise. Zero bytes are a zero of every element type.
            unsafe { (output.origin).write_bytes(0, output.len() * output.dtype.size()) };
        }
        Self {
            inputs,
            outputs,
            is_taken: SmallVec::from_elem(Cell::new(false), outputs.len()),
        }
    }

    /// The element type of each input.
    pub fn input_dtypes(&self) -> impl ExactSizeIterator<Item = DType> {
        self.inputs.iter().map(|array| DType::from_ir(array.dtype))
    }

    /// The element type of each output.
    pub fn output_dtypes(&self) -> impl ExactSizeIterator<Item = DType> {
        self.outputs.iter().map(|array| DType::from_ir(array.dtype))
    }

    /// The argument at `position`.
    ///
    /// # Errors
    ///
    /// If there is none, or its elements are not of type `T`.
    pub fn input<T: Element>(&self, position: usize) -> Result<ArrayViewD<'a, T>> {
        let array = find::<T>(self.inputs, position, ["input", "inputs"])?;
        // SAFETY: the promise of `new`, and the type has been checked.
        let elements = unsafe { &*array.elements() };
        Ok(ArrayViewD::from_shape(array.shape, elements).expect("planning checked the size"))
    }

    /// The array to write the result at `position` to.
    ///
    /// # Errors
    ///
    /// If there is none, its elements are not of type `T`, or it has been taken before.
    pub fn output<T: Element>(&self, position: usize) -> Result<ArrayViewMutD<'a, T>> {
        let array = find::<T>(self.outputs, position, ["output", "outputs"])?;
        if self.is_taken[position].replace(true) {
            let message = format!("output {position} has been taken already");
            return Err(Error::invalid(message));
        }
        // SAFETY: as for an input, and this is the only view of it.
        let elements = unsafe { &mut *array.elements() };
        Ok(ArrayViewMutD::from_shape(array.shape, elements).expect("planning checked the size"))
    }
}

fn find<'a, T: Element>(
    arrays: &[Dense<'a>],
    position: usize,
    [one, many]: [&str; 2],
) -> Result<Dense<'a>> {
    let message = match arrays.get(position) {
        Some(array) if array.dtype == T::DTYPE => return Ok(*array),
        Some(array) => format!("{one} {position} holds {}, not {}", array.dtype, T::DTYPE),
        None => {
            let all = count(arrays.len(), one, many);
            format!("there is no {one} {position}, since the call has {all}")
        }
    };
    Err(Error::invalid(message))
}
