//! What `docs/accuracy.md` promises: long sums, products, softmax at its extremes, and NumPy's NaN,
//! infinities and signed zeros, whatever the planner does.

#[path = "../common/by_name.rs"]
mod by_name;
#[path = "../common/columns.rs"]
mod columns;
mod exact;
mod formulas;
mod functions;
mod gradients;
mod long_sums;
mod products;
mod recorded;
mod regrouping;
mod softmax;
mod sums;

use eingraph::Config;

/// Each SIMD level, and no optimiser.
fn configs() -> Vec<(&'static str, Config)> {
    let mut configs = Config::default().at_each_simd_level();
    configs.push(("unoptimised", Config::default().optimize(false)));
    configs
}
