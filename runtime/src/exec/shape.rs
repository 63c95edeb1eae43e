//! Shapes whose extents are all numbers.

use smallvec::SmallVec;

pub(crate) type Shape = SmallVec<[usize; 6]>;

pub(crate) fn size(shape: &[usize]) -> usize {
    shape.iter().product()
}
