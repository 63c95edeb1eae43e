//! Initial weights, beside those that `init` gives each layer.
//!
//! Each has the type that is stated for its result, or that of `like`. The first two axes count the outputs
//! and the inputs, and any others are those of a kernel.

use std::f64::consts::PI;

crate::graph! {
    /// Uniform numbers that keep the variance of a layer's inputs. The default `gain` is for a ReLU.
    pub fn kaiming_uniform<T: Float, O, I>(
        seed: i64[],
        like: T[O, I, ...] = 0,
        gain: T[] = sqrt(2),
    ) -> T[O, I, ...] {
        (2 * uniform(seed) - 1) * gain * sqrt(3 / (I * kernel_size(like)))
    }

    /// Normal numbers with the variance of [`kaiming_uniform()`].
    pub fn kaiming_normal<T: Float, O, I>(
        seed: i64[],
        like: T[O, I, ...] = 0,
        gain: T[] = sqrt(2),
    ) -> T[O, I, ...] {
        normal(seed) * gain / sqrt(I * kernel_size(like))
    }

    /// Uniform numbers that balance the variance of a layer's inputs and that of its gradients.
    pub fn xavier_uniform<T: Float, O, I>(seed: i64[], like: T[O, I, ...] = 0, gain: T[] = 1) -> T[O, I, ...] {
        (2 * uniform(seed) - 1) * gain * sqrt(6 / ((O + I) * kernel_size(like)))
    }

    /// Normal numbers with the variance of [`xavier_uniform()`].
    pub fn xavier_normal<T: Float, O, I>(seed: i64[], like: T[O, I, ...] = 0, gain: T[] = 1) -> T[O, I, ...] {
        normal(seed) * gain * sqrt(2 / ((O + I) * kernel_size(like)))
    }

    /// Normal numbers, none below `a` or above `b`. The bounds are values, and no multiples of `std`.
    pub fn trunc_normal<T: Float>(
        seed: i64[],
        like: T[...] = 0,
        mean: T[] = 0,
        std: T[] = 1,
        a: T[] = -2,
        b: T[] = 2,
    ) -> T[...] {
        let (centre, width) = (mean as f64, sqrt(2) * std as f64);
        let (from, to) = (erfc((a as f64 - centre) / width), erfc((b as f64 - centre) / width));
        let z = inverse_erfc(from + uniform(seed, [...]) * (to - from));
        clamp((centre + width * z) as T, a, b)
    }

    /// Newton's method on `log(erfc(z))`, which is concave, from a start above the root.
    fn inverse_erfc(y: f64[...]) -> f64[...] {
        let tail = maximum(minimum(y, 2 - y), 1e-300);
        let mut z = sqrt(-log(tail));
        for _ in 0..5 {
            z += log(erfc(z) / tail) * erfc(z) * exp(z * z) * sqrt(PI) / 2;
        }
        copysign(z, 1 - y)
    }

    fn kernel_size<T: Float, O, I>(weight: T[O, I, ...]) -> T[] {
        last_extent(reshape(weight, [O, I, -1]))
    }

    fn last_extent<T: Float, N>(x: T[..., N]) -> T[] { N }
}
