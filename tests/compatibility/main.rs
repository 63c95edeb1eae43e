//! Programs as users wrote them against each release, and the files that it stored.
//!
//! A program changes only by an upgrade step of `CHANGELOG.md`, which a comment `// Upgraded: <title>`
//! names, and a stored file never does. `.ci/compatibility` checks both against the release's commit.
//! The programs use no crate but `eingraph`, so `.ci/install` can build them outside the checkout.

// That script turns the pedantic lints on. The expected values are exact, and the names
// are those of the formulas.
#![allow(clippy::float_cmp, clippy::many_single_char_names)]

mod v0_1;
