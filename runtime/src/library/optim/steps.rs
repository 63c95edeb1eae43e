//! The optimisers. Each is a function of one leaf, mapped over the record.

crate::graph! {
    /// The state of [`sgd()`] for the weights `R`. It starts as `zeros()`.
    pub struct Sgd<R: Record> {
        /// The velocity of each weight.
        momentum_buffer: R,
    }

    /// A step of gradient descent, with `momentum`. `weight_decay` adds that multiple of the weights to `g`.
    pub fn sgd<S: Float, R: Record>(
        p: R,
        g: R,
        state: Sgd<R>,
        lr: R<S[]> = 1e-3,
        momentum: f64[] = 0,
        weight_decay: R<f64[]> = 0,
        nesterov: bool[] = false,
    ) -> (R, Sgd<R>) {
        let (next, momentum_buffer) =
            map(sgd_leaf, p, state.momentum_buffer, g, lr, momentum, weight_decay, nesterov);
        (if frozen(p) { p } else { next }, Sgd { momentum_buffer })
    }

    fn sgd_leaf<T: Field, S: Float>(
        p: T[...],
        velocity: T[...],
        g: T[...],
        lr: S[],
        momentum: f64[],
        weight_decay: f64[],
        nesterov: bool[],
    ) -> (T[...], T[...]) {
        let g = g + weight_decay as T * p;
        let velocity = momentum as T * velocity + g;
        let step = if nesterov { g + momentum as T * velocity } else { velocity };
        (p - lr as T * step, velocity)
    }

    /// The state of [`adam()`] or [`adamw()`] for the weights `R`. It starts as `zeros()`.
    pub struct Adam<R: Record> {
        /// A moving average of the gradient.
        exp_avg: R,
        /// One of its square.
        exp_avg_sq: R,
        /// How many steps have been taken.
        step: i64[],
    }

    /// A step of Adam (Kingma and Ba, 2015). `weight_decay` adds that multiple of the weights to `g`.
    pub fn adam<S: Float, R: Record>(
        p: R,
        g: R,
        state: Adam<R>,
        lr: R<S[]> = 1e-3,
        beta1: f64[] = 0.9,
        beta2: f64[] = 0.999,
        eps: f64[] = 1e-8,
        weight_decay: R<f64[]> = 0,
    ) -> (R, Adam<R>) {
        adamw(p, map(plus_multiple, g, p, weight_decay), state, lr, beta1, beta2, eps, weight_decay = 0)
    }

    fn plus_multiple<T: Field>(g: T[...], p: T[...], factor: f64[]) -> T[...] {
        g + factor as T * p
    }

    /// A step of AdamW (Loshchilov and Hutter, 2019), which shrinks the weights by `lr * weight_decay` apart
    /// from the gradient.
    pub fn adamw<S: Float, R: Record>(
        p: R,
        g: R,
        state: Adam<R>,
        lr: R<S[]> = 1e-3,
        beta1: f64[] = 0.9,
        beta2: f64[] = 0.999,
        eps: f64[] = 1e-8,
        weight_decay: R<f64[]> = 0.01,
    ) -> (R, Adam<R>) {
        let step = state.step + 1;
        let (next, exp_avg, exp_avg_sq) =
            map(adamw_leaf, p, state.exp_avg, state.exp_avg_sq, g, lr as f64, beta1, beta2, eps, weight_decay, step as f64);
        (if frozen(p) { p } else { next }, Adam { exp_avg, exp_avg_sq, step })
    }

    fn adamw_leaf<T: Field>(
        p: T[...],
        m: T[...],
        v: T[...],
        g: T[...],
        lr: f64[],
        beta1: f64[],
        beta2: f64[],
        eps: f64[],
        weight_decay: f64[],
        step: f64[],
    ) -> (T[...], T[...], T[...]) {
        let m = beta1 as T * m + (1 - beta1) as T * g;
        let v = beta2 as T * v + (1 - beta2) as T * g * conj(g);
        let size = sqrt(v) * (1 / sqrt(1 - pow(beta2, step))) as T + eps as T;
        let rate = lr / (1 - pow(beta1, step));
        ((1 - lr * weight_decay) as T * p - rate as T * m / size, m, v)
    }
}
