//! Programs as users wrote them against each release, which every later one must compile and run.
//!
//! A release's folder is never edited: `.ci/compatibility` compares it with that release's commit.
//! The programs use no crate but `eingraph`, so `.ci/install` can build them outside the checkout.

// That script turns the pedantic lints on. The expected values are exact, and the names
// are those of the formulas.
#![allow(clippy::float_cmp, clippy::many_single_char_names)]

mod v0_1;
