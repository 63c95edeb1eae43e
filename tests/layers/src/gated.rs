//! Layers for other crates' blocks to `use`.

const INNER: usize = 3;
const SCALE: f32 = 0.5;

tensors::graph! {
    use tensors::nn::{self, Linear};

    /// The weights of [`gate()`].
    pub struct Gate<D> {
        up: Linear<f32, D, 2 * INNER>,
        down: Linear<f32, INNER, D, Bias = false>,
    }

    /// A gated feed-forward layer.
    pub fn gate<D>(x: f32[..., D], p: Gate<D>) -> f32[..., D] {
        scaled(nn::linear(nn::glu(nn::linear(x, p.up)), p.down))
    }

    fn scaled(x: f32[...]) -> f32[...] { x * SCALE }

    /// The second half of the layer.
    pub fn down<D>(p: Gate<D>) -> Linear<f32, INNER, D, false> { p.down }

    /// The sums of neighbours.
    pub fn pairs<N>(x: f32[..., N], gap: usize = 1) -> f32[..., N - gap] {
        let y[..., i: N - gap] = x[..., i] + x[..., i + gap];
        y
    }

    /// A step down the gradient.
    pub fn descend<R: Record>(p: R, g: R, rate: f32[]) -> R { p - rate * g }
}
