//! The kernel of an `extern fn`: from the arrays of a call to the arguments of a Rust function.
//!
//! Its inputs are the leaves of the parameters, with an `i64[]` for a `usize`. If the signature has
//! arrays of tensors, an `i64` vector with all their lengths comes first. So a stored graph holds
//! all that the kernel needs.

use std::sync::{Mutex, PoisonError};

use eingraph_ir::{count, list};
use ndarray::{ArrayView, ArrayViewMut, Dimension, Ix0};

use crate::element::{DType, Element};
use crate::error::{Error, Result};
use crate::kernel::{Kernel, KernelCall, Outcome};

/// The kernel of one item for each choice of its element types. Equal calls are told by their kernel,
/// so each is made only once.
#[derive(Debug, Default)]
pub struct Kernels(Mutex<Vec<(Box<[DType]>, Kernel)>>);

impl Kernels {
    #[must_use]
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(&self, name: &str, elems: &[DType], run: fn(&mut Views<'_>) -> Outcome) -> Kernel {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, kernel)) = all.iter().find(|(known, _)| **known == *elems) {
            return kernel.clone();
        }
        let name = match elems {
            [] => name.to_owned(),
            _ => format!("{name}<{}>", list(elems)),
        };
        let kernel = Kernel::new(&name, move |call| {
            run(&mut Views {
                call,
                inputs: 0,
                outputs: 0,
                lengths: Vec::new().into_iter(),
            })
        });
        all.push((elems.into(), kernel.clone()));
        kernel
    }
}

/// Gives out the arrays of a call in turn. An importer may be given any kernel, so each is checked.
#[derive(Debug)]
pub struct Views<'a> {
    call: &'a KernelCall<'a>,
    /// How many of each have been taken.
    inputs: usize,
    outputs: usize,
    lengths: std::vec::IntoIter<i64>,
}

impl<'a> Views<'a> {
    pub fn input<T: Element, D: Dimension>(&mut self) -> Result<ArrayView<'a, T, D>> {
        let (position, view) = (self.inputs, self.call.input(self.inputs)?);
        self.inputs += 1;
        let rank = view.ndim();
        (view.into_dimensionality()).map_err(|_| wrong_rank::<D>("input", position, rank))
    }

    pub fn output<T: Element, D: Dimension>(&mut self) -> Result<ArrayViewMut<'a, T, D>> {
        let (position, view) = (self.outputs, self.call.output(self.outputs)?);
        self.outputs += 1;
        let rank = view.ndim();
        (view.into_dimensionality()).map_err(|_| wrong_rank::<D>("output", position, rank))
    }

    pub fn size(&mut self) -> Result<usize> {
        let size = self.input::<i64, Ix0>()?[()];
        usize::try_from(size).map_err(|_| Error::invalid(format!("{size} is not a length")))
    }

    pub fn read_lengths(&mut self) -> Result<()> {
        self.lengths = self.input::<i64, ndarray::Ix1>()?.to_vec().into_iter();
        Ok(())
    }

    pub fn array<R>(&mut self, entry: fn(&mut Self) -> Result<R>) -> Result<Vec<R>> {
        let length = self.lengths.next();
        let length =
            length.ok_or_else(|| Error::invalid("the call lacks the length of an array"))?;
        (0..length).map(|_| entry(self)).collect()
    }

    /// Passes over a field that is declared absent. Were it there, its arrays would be left over.
    pub fn absent(&mut self) -> Result<()> {
        self.array(|_| Ok(())).map(drop)
    }

    /// Refuses a call with arrays that are left over.
    pub fn finish(&self) -> Result<()> {
        let given = [
            self.call.input_dtypes().len(),
            self.call.output_dtypes().len(),
        ];
        if given == [self.inputs, self.outputs] {
            return Ok(());
        }
        let [takes, given] = [[self.inputs, self.outputs], given].map(|[inputs, outputs]| {
            let inputs = count(inputs, "input", "inputs");
            format!("{inputs} and {}", count(outputs, "output", "outputs"))
        });
        Err(Error::invalid(format!(
            "it takes {takes}, but the call has {given}"
        )))
    }
}

fn wrong_rank<D: Dimension>(what: &str, position: usize, rank: usize) -> Error {
    let (axes, wanted) = (count(rank, "axis", "axes"), D::NDIM.unwrap_or(rank));
    Error::invalid(format!("{what} {position} has {axes}, not {wanted}"))
}
