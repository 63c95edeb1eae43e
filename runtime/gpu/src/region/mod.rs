//! Fused regions: elementwise functions and reductions over one index space.
//!
//! `graph` finds what the stores need, `row_threads` decides which threads share a row, and `writer`
//! writes the WGSL. Reductions that wait for the same number of others form a *level*, and take one
//! sweep of the row together. One shader does all the sweeps of a row that is short enough. For a
//! longer one each level has a shader that totals pieces and one that merges those, and a last
//! shader stores.

mod graph;
mod row_threads;
mod values;
mod writer;

use eingraph_kernels::Region;

use crate::axes::{Pieces, points};
use crate::kernel::{Arithmetic, Slot};
use crate::{Error, Kernel};
use graph::Graph;
use row_threads::{RowThreads, TOTAL_BYTES};
use writer::Writer;

/// The bindings for faults, partial totals and totals.
const RESERVED: usize = 3;
/// The most partial totals of a row. Further pieces are added to them in later rounds.
const MOST_SLOTS: usize = 1024;
/// The most partial totals of all rows, unless there are more rows than that.
const MOST_PARTIALS: usize = 1 << 20;

/// Adds the passes of `region`, whose input `n` is in `inputs(n)`.
pub(crate) fn plan(
    kernel: &mut Kernel,
    region: &Region,
    inputs: &dyn Fn(usize) -> Slot,
) -> Result<(), Error> {
    let is_empty = |reduced| (region.axes.iter()).any(|a| a.reduced == reduced && a.extent == 0);
    let is_written = |&store: &usize| region.stores[store].per_row || !is_empty(true);
    let stores: Vec<usize> = (0..region.stores.len()).filter(is_written).collect();
    if is_empty(false) || stores.is_empty() {
        return Ok(());
    }
    // Stores that outnumber their half of the bindings take turns, and repeat what they share.
    let free = kernel.limits.bindings - RESERVED;
    let together = stores.len().min(free / 2);
    let graphs = stores.chunks(together);
    let graphs: Vec<_> = graphs.map(|of| Graph::new(region, of, inputs)).collect();
    for stream in graphs.iter().flat_map(|graph| &graph.streams) {
        if let Some((slot, dtype)) = stream.buffer {
            kernel.touch(slot, dtype, stream.reach)?;
        }
    }
    kernel.stage_inputs(free - together)?;
    for graph in &graphs {
        if graph.may_fault() {
            kernel.record = Some(std::sync::Arc::new(Arithmetic));
        }
        let (threads, most) = RowThreads::choose(graph, kernel.limits);
        let pieces = Pieces::new(&graph.reduced, most)?;
        if pieces.count == 1 {
            let mut writer = Writer::new(kernel, graph, threads, &pieces, 1);
            for level in 1..=graph.depth() {
                writer.reduce(&graph.reductions(level..=level));
            }
            writer.store();
            writer.finish(kernel);
        } else {
            plan_pieces(kernel, graph, threads, &pieces)?;
        }
    }
    Ok(())
}

fn plan_pieces(
    kernel: &mut Kernel,
    graph: &Graph<'_>,
    threads: RowThreads,
    pieces: &Pieces,
) -> Result<(), Error> {
    let (rows, all) = (points(&graph.kept), graph.reductions(1..=graph.depth()));
    let totals = rows.saturating_mul(all.len().max(1));
    let room = MOST_PARTIALS.min(kernel.limits.binding_bytes / TOTAL_BYTES);
    let slots = (room / totals).clamp(1, MOST_SLOTS).min(pieces.count);
    let partials = kernel.add_scratch(totals * slots, TOTAL_BYTES)?;
    let totals = kernel.add_scratch(totals, TOTAL_BYTES)?;
    let whole = Pieces::new(&[], 1)?;
    for level in 1..=graph.depth() {
        let reductions = graph.reductions(level..=level);
        let earlier = graph.reductions(1..=level - 1);
        let mut writer = Writer::new(kernel, graph, threads, pieces, slots);
        writer.read_totals(totals, &earlier);
        writer.reduce_piece(&reductions, partials, slots);
        writer.finish(kernel);

        let mut writer = Writer::new(kernel, graph, RowThreads::along(slots), &whole, 1);
        writer.merge(&reductions, (partials, slots), (totals, earlier.len()));
        writer.finish(kernel);
    }
    let mut writer = match graph.stores(false).next() {
        Some(_) => Writer::new(kernel, graph, threads, pieces, slots),
        None => Writer::new(kernel, graph, RowThreads::ALONE, &whole, 1),
    };
    writer.read_totals(totals, &all);
    writer.store();
    writer.finish(kernel);
    Ok(())
}
