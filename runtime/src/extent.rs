//! Extents and shapes as the run-time builder takes and gives them.

use std::fmt;
use std::ops::{Add, Div, Mul, Sub};
use std::sync::atomic::{AtomicU64, Ordering};

use eingraph_ir::{self as ir, Symbol, SymbolKind};

/// The length of an axis: a number, a dimension, or arithmetic on those, with [`min`](Self::min)
/// and [`max`](Self::max).
///
/// `/` rounds down. Overflow and division by zero are reported when the extent is used.
///
/// ```
/// use eingraph::Extent;
///
/// let n = Extent::dimension("N");
/// assert_eq!(((&n - 3) / 2 + 1), (&n - 1) / 2);
/// assert_eq!((&n * 4 / 2).to_string(), "2 * N");
/// assert_eq!((Extent::from(6) * 7).value(), Some(42));
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Extent(pub(crate) ir::Extent);

impl Extent {
    /// A new dimension, whose value comes from the feeds of each run.
    ///
    /// It differs from every other dimension, whatever their names.
    pub fn dimension(name: &str) -> Self {
        // Ids start high, out of the way of those that a `graph!` block gives its own symbols.
        static NEXT: AtomicU64 = AtomicU64::new(u64::MAX / 2);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        Self(
            Symbol {
                kind: SymbolKind::Dimension,
                id,
                name: name.into(),
            }
            .into(),
        )
    }

    /// The number, unless it depends on a dimension.
    pub fn value(&self) -> Option<usize> {
        self.0.known().and_then(|value| value.try_into().ok())
    }

    /// The lesser of the two, in each run.
    ///
    /// ```
    /// use eingraph::Extent;
    ///
    /// let (m, n) = (Extent::dimension("M"), Extent::dimension("N"));
    /// assert_eq!(n.min(&m).to_string(), "min(M, N)");
    /// assert_eq!(n.min(&n + 1), n);
    /// ```
    #[must_use]
    pub fn min(&self, other: impl Into<Self>) -> Self {
        Self(self.0.minimum(&other.into().0))
    }

    /// The greater of the two, in each run.
    ///
    /// ```
    /// use eingraph::Extent;
    ///
    /// let n = Extent::dimension("N");
    /// assert_eq!((&n - 3).max(0).to_string(), "max(N - 3, 0)");
    /// assert_eq!(n.max(0), n);
    /// ```
    #[must_use]
    pub fn max(&self, other: impl Into<Self>) -> Self {
        Self(self.0.maximum(&other.into().0))
    }
}

impl From<usize> for Extent {
    fn from(value: usize) -> Self {
        Self(value.into())
    }
}

impl From<&Self> for Extent {
    fn from(extent: &Self) -> Self {
        extent.clone()
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident),*) => {$(
        impl<E: Into<Extent>> $trait<E> for &Extent {
            type Output = Extent;

            fn $method(self, other: E) -> Extent {
                Extent($trait::$method(&self.0, &other.into().0))
            }
        }

        impl<E: Into<Extent>> $trait<E> for Extent {
            type Output = Self;

            fn $method(self, other: E) -> Self {
                $trait::$method(&self, other)
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

/// A list of extents: an array, slice or `Vec` of numbers or [`Extent`]s, or a tuple that mixes
/// them, such as `(&batch, 784)`. `()` is the shape of a scalar.
pub trait IntoShape: sealed::Sealed {}

impl<S: sealed::Sealed> IntoShape for S {}

pub(crate) mod sealed {
    pub trait Sealed {
        fn extents(self) -> Vec<super::Extent>;
    }
}

pub(crate) fn shape_of(shape: impl IntoShape) -> Vec<ir::Extent> {
    shape.extents().into_iter().map(|extent| extent.0).collect()
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<E: Clone + Into<Extent>, $($generics)*> sealed::Sealed for $list {
            fn extents(self) -> Vec<Extent> {
                self.iter().cloned().map(Into::into).collect()
            }
        }
    )*};
}

lists!([const N: usize] [E; N], [const N: usize] &[E; N], [] &[E], [] Vec<E>, [] &Vec<E>);

macro_rules! tuple {
    ($rank:literal; $($extent:ident $other:ident $position:tt)*) => {
        impl<$($extent: Into<Extent>),*> sealed::Sealed for ($($extent,)*) {
            fn extents(self) -> Vec<Extent> {
                vec![$(self.$position.into()),*]
            }
        }
    };
}

crate::tuples::for_each_tuple!(tuple);
