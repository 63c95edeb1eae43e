//! Where the feeds and the results of a program lie.

use crate::array::Strides;

/// The memory that a program is given.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Boundary {
    /// The strides of each feed, and whether its values stay the same from run to run.
    pub(crate) feeds: Vec<(Strides, bool)>,
    /// The strides of the first results. The others are in C order.
    pub(crate) destinations: Vec<Strides>,
    /// Whether a run that fails must leave the results as they were.
    pub(crate) is_protected: bool,
    /// The results that are the next values of variables, each with the feed that is its value now.
    pub(crate) updates: Vec<(usize, usize)>,
    /// Whether each result may be written over the feed whose number is one higher.
    pub(crate) is_carried: bool,
    /// The feeds and the results that are on the GPU.
    #[cfg_attr(not(feature = "gpu"), allow(dead_code, reason = "both are empty"))]
    pub(crate) on_gpu: [Vec<usize>; 2],
}
