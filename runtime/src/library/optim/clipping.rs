//! The size of a gradient, and a limit on it.

crate::graph! {
    /// The Euclidean norm of all elements of all leaves.
    pub fn global_norm<R: Record>(g: R) -> f64[] {
        sqrt(sum(map(squared_norm, g)))
    }

    /// Only the total is converted, so the work on `f32` needs no device with `f64`.
    fn squared_norm<T: Number>(x: T[...]) -> f64[] {
        sum[...](re(x[...] * conj(x[...]))) as f64
    }

    /// `g`, scaled down to a [`global_norm()`] of `max_norm` if it has a greater one.
    pub fn clip_grad_norm<S: Float, R: Record>(g: R, max_norm: S[]) -> R {
        map(scaled, g, minimum(max_norm as f64 / (global_norm(g) + 1e-6), 1))
    }

    fn scaled<T: Field>(x: T[...], factor: f64[]) -> T[...] {
        x * factor as T
    }
}
