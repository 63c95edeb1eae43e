//! The kernel that the programs call.

use std::error::Error;
use std::sync::LazyLock;

use eingraph::Kernel;
use eingraph::ndarray::{ArrayView1, ArrayViewMut1};

/// As an `extern fn` names it.
pub fn cube(
    x: ArrayView1<f64>,
    mut y: ArrayViewMut1<f64>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    y.zip_mut_with(&x, |y, x| *y = x * x * x);
    Ok(())
}

/// As the builder and the importer take it.
pub fn kernel() -> Kernel {
    static KERNEL: LazyLock<Kernel> = LazyLock::new(|| {
        Kernel::new("cube", |call| {
            let (x, y) = (call.input(0)?, call.output(0)?);
            cube(x.into_dimensionality()?, y.into_dimensionality()?)
        })
    });
    KERNEL.clone()
}
