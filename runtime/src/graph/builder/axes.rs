//! The Rust values that serve as the `axes` of `tensordot`.

use eingraph_ir::Axes;
use ndarray::{ArrayBase, ArrayRef, ArrayViewD, Data, Dimension};

use crate::error::{Error, Result};
use sealed::{Nested, Sealed};

/// The axes that [`tensordot`](crate::tensordot) sums over, read as PaddlePaddle reads them.
///
/// A list is an array, slice, `Vec`, tuple or `ndarray` array, of any integer type. A negative
/// axis counts from the end.
///
/// | `axes` | pairs |
/// | --- | --- |
/// | `2` | the last two axes of x with the first two of y |
/// | `[1, 2]` or `[[1, 2]]` | axes 1 and 2 of x with the same axes of y |
/// | `([1, 0], [0, 1])` | axes 1 and 0 of x with axes 0 and 1 of y; further lists are ignored |
/// | `([0, 1, 2, 3], [1, 0])` | the shorter list takes the longer's tail: y's is `[1, 0, 2, 3]` |
/// | `0` or `()` | none, which gives the outer product |
///
/// NumPy reads a flat pair differently: its `axes=[1, 0]` is our `([1], [0])`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the axes of a tensordot",
    note = "give an integer, a list of integers, or a list of such lists"
)]
pub trait TensordotAxes: Sealed {}

impl<A: Sealed> TensordotAxes for A {}

mod sealed {
    #[derive(Debug)]
    pub enum Nested {
        Axis(isize),
        List(Vec<Nested>),
    }

    pub trait Sealed {
        fn nested(&self) -> Nested;
    }
}

pub(super) fn read(axes: &impl TensordotAxes) -> Result<Axes> {
    let flat = |items: &[Nested]| -> Option<Vec<isize>> {
        let axis = |item: &Nested| {
            if let Nested::Axis(axis) = item {
                Some(*axis)
            } else {
                None
            }
        };
        items.iter().map(axis).collect()
    };
    let items = match axes.nested() {
        Nested::Axis(number) => return Ok(Axes::Count(number)),
        Nested::List(items) => items,
    };
    let list = |item: &Nested| {
        if let Nested::List(axes) = item {
            flat(axes)
        } else {
            None
        }
    };
    let lists = flat(&items)
        .map(|axes| vec![axes])
        .or_else(|| items.iter().map(list).collect());
    let malformed =
        || Error::invalid("`axes` must be an integer, a list of integers, or a list of such lists");
    lists.map(Axes::Lists).ok_or_else(malformed)
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Sealed for $ty {
            fn nested(&self) -> Nested {
                // Whatever does not fit is out of range for any tensor.
                Nested::Axis(isize::try_from(*self).unwrap_or(isize::MAX))
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

impl<A: Sealed + ?Sized> Sealed for &A {
    fn nested(&self) -> Nested {
        A::nested(self)
    }
}

impl<A: Sealed> Sealed for [A] {
    fn nested(&self) -> Nested {
        Nested::List(self.iter().map(A::nested).collect())
    }
}

impl<A: Sealed, const N: usize> Sealed for [A; N] {
    fn nested(&self) -> Nested {
        self[..].nested()
    }
}

impl<A: Sealed> Sealed for Vec<A> {
    fn nested(&self) -> Nested {
        self[..].nested()
    }
}

impl<A: Sealed, D: Dimension> Sealed for ArrayRef<A, D> {
    fn nested(&self) -> Nested {
        let view: ArrayViewD<'_, A> = self.view().into_dyn();
        match view.first() {
            Some(axis) if view.ndim() == 0 => axis.nested(),
            _ => Nested::List(view.outer_iter().map(|row| row.nested()).collect()),
        }
    }
}

impl<S: Data<Elem: Sealed>, D: Dimension> Sealed for ArrayBase<S, D> {
    fn nested(&self) -> Nested {
        ArrayRef::nested(self)
    }
}

macro_rules! tuple {
    ($length:literal; $($item:ident $other:ident $position:tt)*) => {
        impl<$($item: Sealed),*> Sealed for ($($item,)*) {
            fn nested(&self) -> Nested {
                Nested::List(vec![$(self.$position.nested()),*])
            }
        }
    };
}

crate::tuples::for_each_tuple!(tuple);
