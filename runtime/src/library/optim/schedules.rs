//! Schedules, each a factor for the learning rate. Steps count from 0, as [`Adam`](super::Adam)'s `step` does.

use std::f64::consts::PI;

crate::graph! {
    /// Rises in a line from 0 to 1 over `steps`, and stays there.
    pub fn warmup(step: i64[], steps: i64[]) -> f64[] {
        if step < steps { step as f64 / steps as f64 } else { 1 }
    }

    /// Falls along half a cosine from 1 to `last` over `steps`, and stays there.
    pub fn cosine(step: i64[], steps: i64[], last: f64[] = 0) -> f64[] {
        last + (1 - last) * (1 + cos(PI * warmup(step, steps))) / 2
    }

    /// A [`warmup()`] over the first `warmup_steps` of `steps`, and a [`cosine()`] over the others.
    pub fn warmup_cosine(step: i64[], warmup_steps: i64[], steps: i64[], last: f64[] = 0) -> f64[] {
        if step < warmup_steps {
            warmup(step, warmup_steps)
        } else {
            cosine(step - warmup_steps, steps - warmup_steps, last)
        }
    }
}
