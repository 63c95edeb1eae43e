//! Linear maps, which are what the rules give, and their transposes.
//!
//! A [`Linear`] is a list of steps from a small set that is closed under transposition. A step's
//! coefficients, the *residuals*, are nodes. Forward mode applies the steps, and reverse mode their
//! transposes from last to first. Complex numbers count as pairs of reals, so the transpose of a
//! multiplication multiplies by the conjugate, and a cotangent is `∂loss/∂re + i ∂loss/∂im`.

mod contract;
mod layout;
mod scale;
mod steps;

pub(super) use contract::{Contraction, Factor, product};
pub(super) use layout::through;
pub(super) use scale::{Scale, power_of_two};
pub(super) use steps::{Linear, Step};
