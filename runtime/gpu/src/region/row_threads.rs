//! How many threads share a row, and how long a piece of a row they take.
//!
//! The constants follow from the sizes of warps and cache lines. None has been tuned on a card.

use super::graph::Graph;
use crate::Limits;
use crate::axes::{Axis, points};
use crate::shader::THREADS;

/// Every total takes a `vec4u`.
pub(super) const TOTAL_BYTES: usize = 16;
/// The threads whose loads are served together, and the `f32` in a cache line.
const WARP: usize = 32;
/// A row up to this long is left to one thread.
const SHORT_ROW: usize = 16;
/// The threads that keep a large card busy.
const BUSY: usize = 1 << 17;
/// The least terms for each thread of a piece, which has to repay two more dispatches.
const LEAST_TERMS: usize = 64;

/// The threads, or *lanes*, that share each row of a workgroup.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowThreads {
    /// A power of two.
    pub lanes: usize,
    /// Whether neighbouring threads share a row, rather than take neighbouring rows.
    pub is_adjacent: bool,
}

impl RowThreads {
    pub const ALONE: Self = Self {
        lanes: 1,
        is_adjacent: true,
    };

    /// For contiguous rows of `len`: about four terms a lane.
    pub fn along(len: usize) -> Self {
        let lanes = (len / 4).clamp(1, THREADS).next_power_of_two();
        Self {
            lanes,
            ..Self::ALONE
        }
    }

    /// The threads for a graph's rows, and the most points in a piece.
    pub fn choose(graph: &Graph<'_>, limits: Limits) -> (Self, usize) {
        let (rows, len) = (points(&graph.kept), points(&graph.reduced));
        let steps = (limits.iterations / graph.iterations()).max(1);
        let distance = |axes: &[Axis]| axes.last().map_or(usize::MAX, |a| a.distance(WARP));
        let totals = rows.saturating_mul(graph.reductions(1..=graph.depth()).len());
        let has_room = totals <= limits.binding_bytes / TOTAL_BYTES;
        let threads = if len <= SHORT_ROW.min(steps) {
            Self::ALONE
        } else if distance(&graph.reduced) <= distance(&graph.kept) {
            Self::along(len)
        } else {
            let most = THREADS / rows.min(WARP).next_power_of_two();
            let wanted = (BUSY / rows).min(len / SHORT_ROW).max(len.div_ceil(steps));
            Self {
                lanes: (wanted.clamp(1, if has_room { most } else { THREADS })).next_power_of_two(),
                is_adjacent: false,
            }
        };
        let pieces = (BUSY / (rows * threads.lanes)).max(1);
        let terms = len
            .div_ceil(pieces)
            .div_ceil(threads.lanes)
            .max(LEAST_TERMS);
        (threads, threads.lanes * terms.min(steps))
    }
}
