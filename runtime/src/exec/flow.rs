//! The kinds of control flow: counted loops, `while` loops and branches.

/// Which body runs, and how often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Flow {
    Count(usize),
    /// For as long as the first carried value is true.
    While,
    /// The first body if the input after the carried ones is true, and else the second.
    Branch,
}

impl Flow {
    /// The position of the input that the host reads, after this many `carried` ones.
    pub(crate) fn test(self, carried: usize) -> Option<usize> {
        match self {
            Self::Count(_) => None,
            Self::While => Some(0),
            Self::Branch => Some(carried),
        }
    }

    /// How often a body is taken to run, for estimates of time.
    pub(crate) fn expected_runs(self) -> f64 {
        /// A guess: solvers take tens to thousands of steps.
        const WHILE_STEPS: f64 = 100.0;
        match self {
            Self::Count(count) => count as f64,
            Self::While => WHILE_STEPS,
            Self::Branch => 1.0,
        }
    }
}
