//! A pairwise contraction as a loop over strided matrix products, with no copies.
//!
//! This is how a user of ndarray or faer writes a contraction that reshaping and slicing can reach.

#![allow(unsafe_code)]

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};
use rayon::prelude::*;

use super::filled;
use super::matmul::{Matmul, Scalar, Threads, Update};
use super::network::Axes;

/// One or more indices, with their strides in the two operands and the result.
#[derive(Clone, Copy)]
struct Loop {
    extent: usize,
    strides: [usize; 3],
}

pub struct Products {
    rows: Loop,
    columns: Loop,
    sum: Loop,
    /// All other indices, outermost first.
    batch: Vec<Loop>,
    /// The elements of the operands and the result.
    lengths: [usize; 3],
}

/// The result, which threads write in parts that do not overlap.
struct Shared<T>(*mut T);

// SAFETY: each product writes only its own elements.
unsafe impl<T: Send> Sync for Shared<T> {}

impl Products {
    /// `None` unless the summed indices merge into one axis of both operands.
    pub fn new(tensors @ [a, b, c]: [&Axes; 3]) -> Option<Self> {
        let merged = |axes: &mut dyn Iterator<Item = &(char, usize)>| {
            let mut loops: Vec<Loop> = Vec::new();
            for &(index, extent) in axes {
                let strides = tensors.map(|tensor| tensor.stride(index));
                match loops.last_mut() {
                    Some(outer) if outer.strides == strides.map(|stride| stride * extent) => {
                        (outer.extent, outer.strides) = (outer.extent * extent, strides);
                    }
                    _ => loops.push(Loop { extent, strides }),
                }
            }
            loops
        };
        let [sum] = merged(&mut a.0.iter().filter(|&&(index, _)| !c.has(index)))[..] else {
            return None;
        };
        if b.0.iter().any(|&(index, _)| !a.has(index) && !c.has(index)) {
            return None;
        }
        let mut batch = merged(&mut c.0.iter());
        // Of the loops that one operand lacks, a contiguous one is best, and then a long one.
        let mut take = |lacking: usize| {
            let candidates = (0..batch.len()).filter(|&n| batch[n].strides[lacking] == 0);
            let best = candidates.max_by_key(|&n| (batch[n].strides.contains(&1), batch[n].extent));
            best.map_or(
                Loop {
                    extent: 1,
                    strides: [1; 3],
                },
                |n| batch.remove(n),
            )
        };
        Some(Self {
            rows: take(1),
            columns: take(0),
            sum,
            batch,
            lengths: tensors.map(Axes::elements),
        })
    }

    #[inline]
    pub fn run<T: Scalar, M: Matmul>(&self, a: &[T], b: &[T], threads: Threads) -> Vec<T> {
        assert_eq!([a.len(), b.len()], self.lengths[..2]);
        let shape = |down: Loop, across: Loop, tensor: usize| {
            (down.extent, across.extent).strides((down.strides[tensor], across.strides[tensor]))
        };
        let product = |c: &Shared<T>, position: usize, threads: Threads| {
            let offsets = self.offsets(position);
            // SAFETY: the loops are the tensors' own axes, so every element is in bounds, and each
            // position has a part of the result to itself.
            let (a, b, c) = unsafe {
                (
                    ArrayView2::from_shape_ptr(
                        shape(self.rows, self.sum, 0),
                        a.as_ptr().add(offsets[0]),
                    ),
                    ArrayView2::from_shape_ptr(
                        shape(self.sum, self.columns, 1),
                        b.as_ptr().add(offsets[1]),
                    ),
                    ArrayViewMut2::from_shape_ptr(
                        shape(self.rows, self.columns, 2),
                        c.0.add(offsets[2]),
                    ),
                )
            };
            M::multiply(c, Update::Replace, a, b, threads);
        };
        let count: usize = self.batch.iter().map(|axis| axis.extent).product();
        let fill = |c| {
            let c = &Shared(c);
            if threads == Threads::Rayon && count > 1 {
                (0..count)
                    .into_par_iter()
                    .for_each(|n| product(c, n, Threads::One));
            } else {
                (0..count).for_each(|n| product(c, n, threads));
            }
        };
        // SAFETY: the rows, columns and batch are all the axes of the result.
        unsafe { filled(self.lengths[2], fill) }
    }

    /// Where the product at `position` starts in each tensor.
    fn offsets(&self, mut position: usize) -> [usize; 3] {
        let mut offsets = [0; 3];
        for (depth, axis) in self.batch.iter().enumerate().rev() {
            // The outermost axis needs no division, which would show in a batch of tiny products.
            let step;
            (position, step) = match depth {
                0 => (0, position),
                _ => (position / axis.extent, position % axis.extent),
            };
            offsets = std::array::from_fn(|n| offsets[n] + step * axis.strides[n]);
        }
        offsets
    }
}
