//! Keeps the memory busy while a region that outgrows the caches computes.
//!
//! Left alone, one step of a tile would wait for all its loads and the rest would leave the memory
//! idle. So the longest chain asks for the next tile as it goes, and large results bypass the cache.

use super::draft::{Draft, DraftWork};
use super::graph::{Graph, Node, Op};
use super::place::Streams;
use super::program::Span;
use super::schedule::Schedule;
use super::tiling::{Side, Tiling};
use crate::Level;
use crate::cache::LINE;
use crate::tile::{self, Action, Kernel, Strides, Tile};

/// Operands smaller than this are likely to be in the L2 cache already.
const PREFETCHED_BYTES: usize = 1 << 20;
/// How far a chain prefetches ahead of its own loads, in bytes. From 2 to 16 KiB did as well on
/// Zen 5, and none at all took twice as long.
const NEAR: usize = 8192;
/// With operands this large in all, most of a result would have left a 32 MiB L3 cache before use.
const STREAMED_BYTES: usize = 30 << 20;
/// Shorter runs of streamed stores leave too many lines half written.
pub(super) const STREAMED_RUN: usize = 8 * LINE;

/// The kernel that writes the tiles of node `store` past the cache, if that pays.
pub(super) fn streaming_kernel(
    graph: &Graph,
    tiling: &Tiling,
    store: usize,
    level: Level,
) -> Option<Kernel> {
    tile::stream(level).filter(|_| bypasses_cache(graph, tiling, store))
}

fn bypasses_cache(graph: &Graph, tiling: &Tiling, store: usize) -> bool {
    let node = &graph.nodes[store];
    let operands = graph.nodes.iter().filter(|node| node.touches_memory());
    let all_bytes = operands
        .map(|node| footprint(graph, node))
        .fold(0, usize::saturating_add);
    let stride = |side: Side| side.axis.map_or(0, |axis| node.access.strides[axis]);
    let is_flat = stride(tiling.rows) == tiling.cols.len as isize;
    let run = tiling.cols.len * if is_flat { tiling.rows.len } else { 1 };
    !graph.is_in_place()
        && stride(tiling.cols) == 1
        && run * node.dtype.size() >= STREAMED_RUN
        && footprint(graph, node) >= PREFETCHED_BYTES
        && all_bytes >= STREAMED_BYTES
}

/// Has the longest chain of each innermost segment ask for what large operands need next.
pub(super) fn add_prefetches(
    graph: &Graph,
    tiling: &Tiling,
    schedule: &Schedule,
    streams: &Streams<'_>,
    segments: &mut [Vec<Draft>],
) {
    let Some(&axis) = tiling.reduced.last().or(tiling.kept.last()) else {
        return;
    };
    for (segment, steps) in segments.iter_mut().enumerate() {
        let is_innermost = match schedule.passes() {
            0 => segment == tiling.kept.len(),
            _ => schedule.pass_of(segment).is_some(),
        };
        let longest = (0..steps.len()).max_by_key(|&step| duration(&steps[step], tiling));
        let Some(host) = longest.filter(|&host| is_innermost && duration(&steps[host], tiling) > 0)
        else {
            continue;
        };
        for &id in &schedule.segments[segment] {
            let node = &graph.nodes[id];
            let is_fetched = match node.op {
                Op::Load(_) => node.depth_stride.is_none(),
                Op::Store(_) => !graph.is_in_place() && !bypasses_cache(graph, tiling, id),
                _ => false,
            };
            if !is_fetched
                || node.access.strides[axis] == 0
                || footprint(graph, node) < PREFETCHED_BYTES
            {
                continue;
            }
            let place = streams.place(id, tiling);
            let (Strides { row, col }, size) = (place.strides, place.size());
            let [rows, cols] = [tiling.rows.len, tiling.cols.len].map(|len| len as isize);
            let is_dense = (col, row) == (size, cols * size) || (row, col) == (size, rows * size);
            // The chain's walk must land on each line of the tile, in any order.
            let strides = match steps[host].shape[1] {
                _ if is_dense => (cols * size, size),
                Span::Cols if col == size => (row, col),
                _ => continue,
            };
            let user = steps.iter_mut().position(|step| step.touches(place.base));
            let (turn, near) = (tiling.step(axis) as isize, NEAR as isize);
            let next = streams.stride(id, axis).wrapping_mul(turn);
            let ahead = if user > Some(host) {
                0
            } else if user < Some(host) || rows * cols * size <= near {
                next.wrapping_mul((near as usize).div_ceil((rows * cols * size) as usize) as isize)
            } else if is_dense || cols * size >= 4 * near {
                near
            } else {
                row.wrapping_mul((near / (cols * size)).max(1))
            };
            let tile = Tile {
                offset: ahead as usize,
                ..place.with_strides(strides.0, strides.1).tile()
            };
            if let DraftWork::Chain(_, links) = &mut steps[host].work {
                links.insert(0, (Action::Prefetch, [tile, Tile::default()]));
            }
        }
    }
}

/// Roughly how long a chain over the whole tile takes, in links. Other steps count as 0.
fn duration(step: &Draft, tiling: &Tiling) -> usize {
    let is_whole = match step.shape {
        [Span::Rows, Span::Cols] | [_, Span::Area] => true,
        shape => shape == [Span::One, Span::Cols] && tiling.rows.len == 1,
    };
    let (true, DraftWork::Chain(_, links)) = (is_whole, &step.work) else {
        return 0;
    };
    let time = |(action, _): &(Action, _)| match *action {
        Action::Apply { function, .. } if Action::is_heavy(function) => 12,
        _ => 1,
    };
    links.iter().map(time).sum()
}

/// The bytes that a load or store touches, or more if it touches some twice.
fn footprint(graph: &Graph, node: &Node) -> usize {
    let axes = graph.axes.iter().zip(&node.access.strides);
    let extents = axes
        .filter(|&(_, &stride)| stride != 0)
        .map(|(axis, _)| axis.extent);
    extents.fold(node.dtype.size(), usize::saturating_mul)
}
