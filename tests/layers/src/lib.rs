//! A user's library. It renames `eingraph`, is of an older edition and denies every lint it can,
//! so it only builds while the code that `graph!` writes is clean under all three.

#![deny(warnings, missing_docs, missing_debug_implementations)]
#![deny(unreachable_pub, unused_qualifications, unused_results)]
#![deny(rust_2018_idioms, rust_2024_compatibility, trivial_numeric_casts)]
#![deny(clippy::pedantic, clippy::nursery)]
#![forbid(unsafe_code)]

pub mod gated;

/// The width of [`widen()`]'s result.
pub const WIDTH: usize = 4;

const GAIN: f32 = 2.0;

tensors::graph! {
    /// One layer.
    pub fn dense<B, I, O>(x: f32[B, I], w: f32[I, O], b: f32[O]) -> f32[B, O] {
        relu(x @ w + b)
    }

    /// The mean and the variance.
    pub fn moments<T: Float, N>(x: T[N]) -> (T[], T[]) {
        let center = mean[i](x[i]);
        (center, mean[i](pow(x[i] - center, 2)))
    }

    /// Two copies side by side, amplified.
    pub fn widen<B>(x: f32[B, WIDTH / 2]) -> f32[B, WIDTH] {
        amplify(concat([x, x], 1))
    }

    fn amplify<B>(X: f32[B, WIDTH]) -> f32[B, WIDTH] {
        X * GAIN
    }

    /// One after the other.
    pub fn join<N, M>(a: f32[N], b: f32[M]) -> f32[N + M] {
        concat([a, b], 0)
    }

    /// The first three primes.
    pub fn primes<T: Number>() -> T[3] {
        [2, 3, 5]
    }

    /// The weights of [`dense()`].
    pub struct Layer<I, O> {
        /// One row for each input.
        weight: f32[I, O],
        Bias: f32[O],
    }

    struct Private<T: Float> { scales: [T[]; WIDTH] }

    /// Some layers, one after another.
    pub fn stack<L, B, D>(mut x: f32[B, D], layers: [Layer<D, D>; L], Times: usize) -> f32[B, D] {
        let private = Private { scales: [1_f32; WIDTH] };
        for _ in 0..Times {
            for l in 0..L { x = dense(x, layers[l].weight, layers[l].Bias) * private.scales[0]; }
        }
        x
    }

    /// A model.
    pub graph Model<B> {
        /// A batch.
        input x: f32[B, 2];
        /// How many totals to keep.
        dim Slots;
        /// Running totals.
        var totals: f32[Slots] = zeros();
        after(assign(totals, totals + 1)) {
            pub let counted = totals;
        }
        /// A layer that nothing uses.
        var spare: Layer<2, Slots> = zeros();
        pub let wide: f32[B, WIDTH] = self::widen(x);
    }
}

/// Kernels that the functions below call.
mod kernels {
    use tensors::ndarray::{ArrayView1, ArrayViewMut1};

    #[allow(
        clippy::missing_errors_doc,
        clippy::unnecessary_wraps,
        clippy::needless_pass_by_value,
        clippy::redundant_pub_crate
    )]
    pub(super) fn cube(
        x: ArrayView1<'_, f64>,
        mut y: ArrayViewMut1<'_, f64>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        y.zip_mut_with(&x, |y, x| *y = x * x * x);
        Ok(())
    }
}

tensors::graph! {
    /// The cube of each element, by a kernel in Rust.
    #[grad = cube_gradient]
    pub extern fn cube<N>(x: f64[N]) -> f64[N] = kernels::cube;

    fn cube_gradient<N>(x: f64[N], y: f64[N], dy: f64[N]) -> f64[N] { 3 * x * x * dy }
}
