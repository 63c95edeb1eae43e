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
        let g = plus_multiple(g, p, weight_decay);
        let next = plus_multiple(g, velocity, momentum);
        let ahead = plus_multiple(g, next, momentum);
        (p - lr as T * if nesterov { ahead } else { next }, if momentum == 0 { velocity } else { next })
    }

    /// A factor of 0 leaves `x` out, even an infinite one, and costs nothing if it is a constant.
    fn plus_multiple<T: Field>(base: T[...], x: T[...], factor: f64[]) -> T[...] {
        let multiple = factor as T * x;
        base + if factor == 0 { -0.0 } else { multiple }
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
        let are_below_one = beta1 >= 0 & beta1 < 1 & beta2 >= 0 & beta2 < 1;
        let step = state.step + ensure(1, are_below_one, "`beta1` and `beta2` must be at least 0 and less than 1");
        let (next, exp_avg, exp_avg_sq) =
            map(adamw_leaf, p, state.exp_avg, state.exp_avg_sq, g, lr as f64, beta1, beta2, eps, weight_decay, step);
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
        step: i64[],
    ) -> (T[...], T[...], T[...]) {
        let m = beta1 as T * m + (1 - beta1) as T * g;
        let v = beta2 as T * v + (1 - beta2) as T * squared_parts(g);
        let (first, second): (T[], T[]) = (correction(beta1, step), correction(beta2, step));
        let direction = over_root(m, v, 1 / sqrt(re(second)), eps as T::Real);
        let kept = if weight_decay == 0 { 1 } else { 1 - lr * weight_decay };
        (kept as T * p - lr as T / first * direction, m, v)
    }

    /// `1 - pow(beta, step)`, which corrects an average for its start at 0, with all its digits even in `f32`.
    fn correction<T: Field>(beta: f64[], step: i64[]) -> T[] {
        -expm1(step as T::Real * log(beta) as T::Real) as T
    }

    // Adam takes a complex number for two real ones. For a real `T`, the planner keeps only the first side
    // of each `if`.

    fn squared_parts<T: Field>(x: T[...]) -> T[...] {
        let real = re(x) as T;
        if im(x) == 0 { real * real } else { real * real + (x - real) * im(x) as T }
    }

    fn over_root<T: Field>(x: T[...], v: T[...], scale: T::Real[], eps: T::Real[]) -> T[...] {
        let real = (re(x) / (sqrt(re(v)) * scale + eps)) as T;
        if im(x) == 0 { real } else { real + (x - re(x) as T) / (sqrt(im(v)) * scale + eps) as T }
    }
}
