//! The GPU's kernels against the CPU's, on the best adapter. Without one these tests fail.

mod batches;
mod contractions;
mod functions;
mod indexed;
mod regions;
mod sequences;
mod support;
