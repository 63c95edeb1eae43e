//! The description of a fused region: a loop nest and the values computed at each of its points.

use eingraph_ir::{DType, Function, Reducer, Values};

/// Elementwise operations and reductions over one index space, run in a single pass over memory.
///
/// The axes that are not reduced number the *rows*. A value that does not vary along the reduced
/// axes (a reduction, or anything computed from those alone) is a row value, and is broadcast
/// where a later value needs it at every point.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Region {
    pub axes: Vec<RegionAxis>,
    /// Each value refers to earlier ones by position.
    pub values: Vec<Value>,
    /// Store `n` writes output `n`.
    pub stores: Vec<Store>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegionAxis {
    pub extent: usize,
    pub reduced: bool,
}

/// The position `offset + Σ index[axis] · strides[axis]` at each point of a region.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access {
    pub offset: isize,
    pub strides: Vec<isize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// An element of input number `input`.
    Load {
        input: usize,
        dtype: DType,
        access: Access,
    },
    /// What the output holds before the run, at the position that the store writes.
    ///
    /// The region must have just one store, of this type. It then updates its output in place.
    Overwritten { dtype: DType },
    /// The one element of a constant.
    Scalar(Values),
    /// The position itself, converted to a number type.
    Index { dtype: DType, access: Access },
    Map {
        function: Function,
        operands: Vec<usize>,
    },
    /// Converts as Rust's `as` does. Anything but zero is `true`; complex to real is not offered.
    Cast { to: DType, operand: usize },
    /// Reduces over all the reduced axes. A reducer that gives a position has exactly one.
    Reduce { reducer: Reducer, operand: usize },
}

/// Writes a value. No two points may share a position, except as `per_row` says.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    pub value: usize,
    pub access: Access,
    /// Write a row value once for each row, even an empty one. The strides along the reduced axes
    /// are then 0.
    pub per_row: bool,
}

/// Integer arithmetic that has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The position in [`Region::values`] of a `Div` or `Rem` by zero, or a negative `Pow`.
    pub value: usize,
}
