//! The type in which a scan carries its total for each element type, and its arithmetic.

use num_complex::{Complex, Complex32, Complex64};

use crate::math::scaled::{Factor, Scaled};

/// An associative operation on elements `T`.
pub(super) trait Rule<T> {
    type Total: Copy;
    const IDENTITY: Self::Total;

    fn merge(a: Self::Total, b: Self::Total) -> Self::Total;
    fn widen(x: T) -> Self::Total;
    fn narrow(total: Self::Total) -> T;
}

pub(super) struct Sum;
pub(super) struct Product;

/// A sum, and the total of what its additions have rounded away.
#[derive(Clone, Copy)]
pub(super) struct Compensated {
    sum: f64,
    error: f64,
}

impl Compensated {
    const fn new(sum: f64) -> Self {
        Self { sum, error: -0.0 }
    }

    /// Knuth's two-sum. The next addition does not wait for the error.
    fn add(self, other: Self) -> Self {
        let sum = self.sum + other.sum;
        let part = sum - self.sum;
        let error = (self.sum - (sum - part)) + (other.sum - part);
        Self {
            sum,
            error: self.error + (error + other.error),
        }
    }

    /// The error is NaN after an infinity, and one of zero would lose the sign of -0.
    fn value(self) -> f64 {
        self.sum
            + if self.error.abs() > 0.0 {
                self.error
            } else {
                -0.0
            }
    }
}

macro_rules! rules {
    ($($rule:ident $($ty:ty),*: $row:tt)*) => {$($(rules!(@one $rule $ty $row);)*)*};
    (@one $rule:ident $ty:ty {
        $total:ty, $identity:expr, |$a:ident, $b:ident| $merge:expr, |$x:ident| $widen:expr, $narrow:expr
    }) => {
        const _: () = {
            #[allow(dead_code, reason = "only the rows of several types name it")]
            type T = $ty;

            impl Rule<$ty> for $rule {
                type Total = $total;
                const IDENTITY: $total = $identity;

                #[inline]
                fn merge($a: $total, $b: $total) -> $total {
                    $merge
                }

                #[inline]
                fn widen($x: $ty) -> $total {
                    $widen
                }

                #[inline]
                fn narrow($x: $total) -> $ty {
                    $narrow
                }
            }
        };
    };
}

// The identity of a float sum is -0.
rules! {
    Sum i32, i64: { T, 0, |a, b| a.wrapping_add(b), |x| x, x }
    Sum f32: { f64, -0.0, |a, b| a + b, |x| x.into(), x as f32 }
    Sum f64: { Compensated, Compensated::new(-0.0), |a, b| a.add(b), |x| Compensated::new(x), x.value() }
    Sum Complex32: {
        Complex64, Complex::new(-0.0, -0.0), |a, b| a + b,
        |x| Complex::new(x.re.into(), x.im.into()), Complex::new(x.re as f32, x.im as f32)
    }
    Sum Complex64: {
        [Compensated; 2], [Compensated::new(-0.0); 2], |a, b| [a[0].add(b[0]), a[1].add(b[1])],
        |x| [Compensated::new(x.re), Compensated::new(x.im)], Complex::new(x[0].value(), x[1].value())
    }
    Product i32, i64: { T, 1, |a, b| a.wrapping_mul(b), |x| x, x }
    Product f32, f64, Complex32, Complex64: {
        Scaled<<T as Factor>::Mantissa>, Scaled::ONE, |a, b| a.times(b).normalised(),
        |x| x.scaled(), T::nearest(x)
    }
}
