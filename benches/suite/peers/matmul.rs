//! The matrix products of ndarray and faer behind one trait, so that each case is written once.

#![allow(unsafe_code)]

use eingraph::c64;
use eingraph_benches::data::Sample;
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::linalg::{general_mat_mul, general_mat_vec_mul};
use ndarray::parallel::prelude::*;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, LinalgScalar};
use tensorcontract::{Element, KernelSet};

use super::filled;

/// An element type that all three peers take.
pub trait Scalar:
    Sample + LinalgScalar + faer::traits::ComplexField + Element<Real: KernelSet>
{
}

impl Scalar for f32 {}
impl Scalar for f64 {}
impl Scalar for c64 {}

/// Who spreads the work over threads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threads {
    One,
    /// The library, inside each product.
    Library,
    /// The caller, over a batch of products or else over the rows of one.
    Rayon,
}

impl Threads {
    pub fn name(self) -> &'static str {
        match self {
            Self::One => "one_thread",
            Self::Library => "own_threads",
            Self::Rayon => "rayon",
        }
    }
}

/// What becomes of the values that are in the result.
#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    /// They are not read.
    Replace,
    Add,
}

pub trait Matmul {
    const NAME: &str;
    const HAS_THREADS: bool;

    /// One call to the library.
    fn call<T: Scalar>(
        c: ArrayViewMut2<'_, T>,
        update: Update,
        a: ArrayView2<'_, T>,
        b: ArrayView2<'_, T>,
        is_parallel: bool,
    );

    #[inline]
    fn multiply<T: Scalar>(
        mut c: ArrayViewMut2<'_, T>,
        update: Update,
        a: ArrayView2<'_, T>,
        b: ArrayView2<'_, T>,
        threads: Threads,
    ) {
        if threads != Threads::Rayon {
            return Self::call(c, update, a, b, threads == Threads::Library);
        }
        let rows = c.nrows().div_ceil(rayon::current_num_threads());
        let parts = c.axis_chunks_iter_mut(Axis(0), rows).into_par_iter();
        (parts.zip(a.axis_chunks_iter(Axis(0), rows)))
            .for_each(|(c, a)| Self::call(c, update, a, b, false));
    }

    #[inline]
    fn product<T: Scalar>(
        a: ArrayView2<'_, T>,
        b: ArrayView2<'_, T>,
        threads: Threads,
    ) -> Array2<T> {
        let shape = (a.nrows(), b.ncols());
        // SAFETY: the view is the whole allocation, and `Replace` writes all of it and reads none.
        unsafe {
            let elements = filled(shape.0 * shape.1, |c| {
                let c = ArrayViewMut2::from_shape_ptr(shape, c);
                Self::multiply(c, Update::Replace, a, b, threads);
            });
            Array2::from_shape_vec_unchecked(shape, elements)
        }
    }
}

pub struct Ndarray;

impl Matmul for Ndarray {
    const NAME: &str = "ndarray";
    const HAS_THREADS: bool = false;

    #[inline]
    fn call<T: Scalar>(
        mut c: ArrayViewMut2<'_, T>,
        update: Update,
        a: ArrayView2<'_, T>,
        b: ArrayView2<'_, T>,
        _: bool,
    ) {
        let (zero, one) = (<T as Element>::zero(), <T as Element>::one());
        let beta = if update == Update::Add { one } else { zero };
        match c.ncols() {
            1 => general_mat_vec_mul(one, &a, &b.column(0), beta, &mut c.column_mut(0)),
            _ => general_mat_mul(one, &a, &b, beta, &mut c),
        }
    }
}

pub struct Faer;

impl Matmul for Faer {
    const NAME: &str = "faer";
    const HAS_THREADS: bool = true;

    #[inline]
    fn call<T: Scalar>(
        mut c: ArrayViewMut2<'_, T>,
        update: Update,
        a: ArrayView2<'_, T>,
        b: ArrayView2<'_, T>,
        is_parallel: bool,
    ) {
        let [a, b] = [a, b].map(|x| {
            let ((rows, columns), strides) = (x.dim(), x.strides());
            // SAFETY: these are the view's own parts, and its borrow lasts for the call.
            unsafe { MatRef::from_raw_parts(x.as_ptr(), rows, columns, strides[0], strides[1]) }
        });
        let ((rows, columns), down, across) = (c.dim(), c.strides()[0], c.strides()[1]);
        // SAFETY: as above, and the borrow is exclusive.
        let c = unsafe { MatMut::from_raw_parts_mut(c.as_mut_ptr(), rows, columns, down, across) };
        let update = match update {
            Update::Replace => Accum::Replace,
            Update::Add => Accum::Add,
        };
        let threads = if is_parallel { Par::rayon(0) } else { Par::Seq };
        faer::linalg::matmul::matmul(c, update, a, b, <T as Element>::one(), threads);
    }
}
