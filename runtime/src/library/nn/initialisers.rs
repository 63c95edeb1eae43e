//! Initial weights, beside those that `init` gives each layer.
//!
//! Each has the type that is stated for its result, or that of `like`. The first two axes count the outputs
//! and the inputs, and any others are those of a kernel.

crate::graph! {
    /// Uniform numbers that keep the variance of a layer's inputs. The default `gain` is for a ReLU.
    pub fn kaiming_uniform<T: Float, O, I>(
        seed: i64[],
        like: T[O, I, ...] = 0,
        gain: T[] = 1.4142135623730951,
    ) -> T[O, I, ...] {
        (2 * uniform(seed) - 1) * gain * sqrt(3 / (I * kernel_size(like)))
    }

    /// Normal numbers with the variance of [`kaiming_uniform()`].
    pub fn kaiming_normal<T: Float, O, I>(
        seed: i64[],
        like: T[O, I, ...] = 0,
        gain: T[] = 1.4142135623730951,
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
        // Bisection inverts the normal distribution, in the tail where `erfc` has all its digits.
        let side = if a + b > 2 * mean { -1 } else { 1 as T };
        let (from, to) = (side * (mean - a) / std / sqrt(2), side * (mean - b) / std / sqrt(2));
        let chance: T[...] = erfc(from) + uniform(seed) * (erfc(to) - erfc(from));
        let mut low: T[...] = zeros() + maximum(minimum(from, to), -6);
        let mut high: T[...] = zeros() + minimum(maximum(from, to), maximum(minimum(from, to), 0) + 6);
        for _ in 0..56 {
            let middle = (low + high) / 2;
            let is_below = erfc(middle) > chance;
            (low, high) = (if is_below { middle } else { low }, if is_below { high } else { middle });
        }
        clamp(mean - side * std * sqrt(2) * low, a, b)
    }

    fn kernel_size<T: Float, O, I>(weight: T[O, I, ...]) -> T[] {
        last_extent(reshape(weight, [O, I, -1]))
    }

    fn last_extent<T: Float, N>(x: T[..., N]) -> T[] { N }
}
