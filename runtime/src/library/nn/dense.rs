//! Linear maps and tables of vectors.

crate::graph! {
    /// An affine map from `I` features to `O`.
    pub struct Linear<T: Float, I, O, Bias: bool = true> {
        /// A row for each output.
        weight: T[O, I] = (2 * uniform(seed) - 1) / sqrt(I),
        /// What each output starts from.
        bias: T[O] if Bias = (2 * uniform(seed) - 1) / sqrt(I),
    }

    /// Applies a [`Linear`] to the last axis.
    pub fn linear<T: Float, I, O, Bias: bool>(x: T[..., I], p: Linear<T, I, O, Bias>) -> T[..., O] {
        let y[..., o] = x[..., i] * p.weight[o, i];
        if Bias { y + p.bias } else { y }
    }

    /// A vector of `D` features for each of `V` ids.
    pub struct Embedding<T: Float, V, D> {
        /// A row for each id.
        weight: T[V, D] = normal(seed),
    }

    /// The vector of each id. One that is out of range fails the run.
    pub fn embedding<T: Float, Id: Integer, V, D>(ids: Id[...], p: Embedding<T, V, D>) -> T[..., D] {
        let y[..., d] = p.weight[ids[...], d];
        y
    }
}
