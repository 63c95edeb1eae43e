//! Functions without weights. At a kink each has the slope that PyTorch gives it.

use std::f64::consts::PI;

crate::graph! {
    /// `x` times the chance that a standard normal number is below it. This is the exact one.
    pub fn gelu<T: Float>(x: T[...]) -> T[...] {
        x / 2 * erfc(x * -sqrt(0.5))
    }

    /// The approximation of [`gelu()`] by `tanh`, with which GPT-2 was trained.
    pub fn gelu_tanh<T: Float>(x: T[...]) -> T[...] {
        // This is `(1 + tanh(u)) / 2`, with no difference of near-equals.
        x * sigmoid(sqrt(8 / PI) * (x + 0.044715 * x * x * x))
    }

    /// `x * sigmoid(x)`, which is also called swish.
    pub fn silu<T: Float>(x: T[...]) -> T[...] {
        x * sigmoid(x)
    }

    /// `x * tanh(softplus(x))`.
    pub fn mish<T: Float>(x: T[...]) -> T[...] {
        x * tanh(softplus(x))
    }

    /// `x` above 0, and a gentler line below.
    pub fn leaky_relu<T: Float>(x: T[...], negative_slope: T[] = 0.01) -> T[...] {
        if x > 0 { x } else { negative_slope * x }
    }

    /// `x` above 0, and below it a curve that tends to `-alpha`.
    pub fn elu<T: Float>(x: T[...], alpha: T[] = 1) -> T[...] {
        if x > 0 { x } else { alpha * expm1(x) }
    }

    /// `x`, kept between 0 and 6.
    pub fn relu6<T: Float>(x: T[...]) -> T[...] {
        if x >= 6 { 6 } else { relu(x) }
    }

    /// `x * relu6(x + 3) / 6`.
    pub fn hardswish<T: Float>(x: T[...]) -> T[...] {
        if x <= -3 { 0 } else if x >= 3 { x } else { x * (x + 3) / 6 }
    }

    /// `log(sigmoid(x))`, for any `x`.
    pub fn log_sigmoid<T: Float>(x: T[...]) -> T[...] {
        -softplus(-x)
    }

    /// The first half of the last axis, gated by the sigmoid of the second.
    pub fn glu<T: Float, D>(x: T[..., 2 * D]) -> T[..., D] {
        let y[..., d: D] = x[..., d] * sigmoid(x[..., D + d]);
        y
    }

    /// While `training`, sets each element to 0 with chance `p`, and scales the others to keep the mean.
    ///
    /// Equal seeds drop the same elements, so give each layer and step its own: `fold_in(seed, step, layer)`.
    pub fn dropout<T: Float>(x: T[...], seed: i64[], p: T[] = 0.5, training: bool[] = true) -> T[...] {
        let p = ensure(p, p >= 0 & p <= 1, "the chance `p` of a dropout must be from 0 to 1");
        if training & p > 0 {
            let kept = uniform(seed, [...]) >= p;
            if kept { x / (1 - p) } else { 0 }
        } else {
            x
        }
    }
}

// These have the names of built-in functions, which they would hide from the block above.
crate::graph! {
    /// The built-in `relu`.
    pub fn relu<T: Float>(x: T[...]) -> T[...] { relu(x) }

    /// The built-in `sigmoid`.
    pub fn sigmoid<T: Float>(x: T[...]) -> T[...] { sigmoid(x) }

    /// The built-in `tanh`.
    pub fn tanh<T: Float>(x: T[...]) -> T[...] { tanh(x) }

    /// The built-in `softplus`.
    pub fn softplus<T: Float>(x: T[...]) -> T[...] { softplus(x) }

    /// The softmax along the last axis.
    pub fn softmax<T: Float, C>(x: T[..., C]) -> T[..., C] {
        let y[..., c] = softmax[c](x[..., c]);
        y
    }

    /// The logarithm of the softmax along the last axis.
    pub fn log_softmax<T: Float, C>(x: T[..., C]) -> T[..., C] {
        let y[..., c] = log_softmax[c](x[..., c]);
        y
    }
}
