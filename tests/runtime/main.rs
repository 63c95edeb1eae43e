//! The runtime as a user of the builder, the session and the one-shot calls sees it.

mod bad_input;
mod builder;
mod calls;
mod contractions;
mod kernels;
mod layouts;
mod naive;
mod plans;
mod strided;
