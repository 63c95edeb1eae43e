//! The leaves of a record with their paths, as users see them.

use std::fmt;

use ndarray::ArrayViewD;

use crate::array::ArrayIn;
use crate::element::{DType, Element};

/// One array of a record, as [`Record::leaves`](crate::Record::leaves) gives it.
#[derive(Clone)]
pub struct Leaf<'a>(pub(super) ArrayIn<'a>);

impl Leaf<'_> {
    /// The element type.
    pub fn dtype(&self) -> DType {
        DType::from_ir(self.0.layout().dtype)
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.layout().shape
    }

    /// The elements, if they are of type `T`.
    pub fn view<T: Element>(&self) -> Option<ArrayViewD<'_, T>> {
        (self.dtype() == DType::of::<T>()).then(|| self.0.as_view())
    }
}

impl fmt::Debug for Leaf<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape())
    }
}
