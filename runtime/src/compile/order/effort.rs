//! The setting that scales the search.

/// How hard to search for a contraction order.
///
/// At every level the search grows with the cost of the contraction itself, up to a ceiling. It
/// is counted in trials rather than seconds, so the order does not depend on the machine's speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub enum Effort {
    /// About a sixteenth of the normal search, for contractions that run once.
    Quick,
    /// Microseconds for a few operands, milliseconds for a hundred, and up to about a second for
    /// a thousand.
    #[default]
    Normal,
    /// About sixteen times the normal search, for contractions that run long or often.
    Thorough,
}
