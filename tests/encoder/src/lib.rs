//! A second library, which has the first and `eingraph` under other names.

#![deny(warnings, missing_docs, missing_debug_implementations, unreachable_pub)]
#![deny(clippy::pedantic, clippy::nursery)]

pub use parts::gated::*;

arrays::graph! {
    use arrays::nn::{LayerNorm, layer_norm};
    use parts::gated::{self, Gate as Feed};

    /// Residual blocks.
    pub struct Encoder<D, L> {
        /// One for each block.
        feeds: [Feed<D>; L],
        norm: LayerNorm<f32, D, Bias = false>,
    }

    /// Each block in turn, and then the norm.
    pub fn encode<D, L>(mut x: f32[..., D], p: Encoder<D, L>) -> f32[..., D] {
        for l in 0..L { x += gated::gate(x, p.feeds[l]); }
        layer_norm(x, p.norm)
    }
}
