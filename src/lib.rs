//! Owns the tests and examples of the workspace. The library is `eingraph`.

/// Compiles and runs the Rust code of each page.
macro_rules! pages {
    ($($module:ident $path:literal)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../", $path))]
        mod $module {}
    )*};
}

pages! {
    accuracy "docs/accuracy.md"
    cluster "docs/cluster.md"
    extending "docs/extending.md"
    files "docs/files.md"
    gpu "docs/gpu.md"
    gradients "docs/gradients.md"
    graphdef "docs/graphdef.md"
    guards "docs/guards.md"
    jacobians "docs/jacobians.md"
    kernels "docs/kernels.md"
    language "docs/language.md"
    libraries "docs/libraries.md"
    limits "docs/limits.md"
    loops "docs/loops.md"
    nn "docs/nn.md"
    performance "docs/performance.md"
    migrating "docs/migrating.md"
    readme "README.md"
    placement "docs/placement.md"
    planner "docs/planner.md"
    records "docs/records.md"
    sessions "docs/sessions.md"
    tutorial "docs/tutorial.md"
}
