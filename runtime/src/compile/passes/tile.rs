//! Runs neighbouring steps tile by tile, so that what passes between them stays in the cache.
//!
//! This gives a contraction its epilogue, and attention its one pass with no S×S array. Starting
//! from the largest intermediate, a nest of steps grows for as long as the memory traffic that it
//! saves outweighs the operands that each tile must pack again. A summed axis is cut only to fit
//! under a cap, but kernels may block the sums of any tile differently, which changes rounding.

use eingraph_ir::sort_by_key;
use smallvec::SmallVec;
use std::cmp::Reverse;

use super::cut::{Nest, Trace, may_be_cut, summed_extents};
use crate::array::contiguous_strides;
use crate::compile::cost::{self, Nanoseconds};
use crate::compile::loops::halved;
use crate::compile::lower::stored_terms;
use crate::compile::term::{Kind, Program, TermId};
use crate::exec::tiles::LoopAxis;
use crate::interrupt;
use crate::place::Device;

/// An intermediate this small stays in a second-level cache as it is.
const MIN_BYTES: usize = 512 << 10;

/// Bounds the work of growing a nest.
const MAX_STEPS: usize = 12;

// These give the memory traffic of a tiling. They were fitted to attention with S from 256 to
// 5,120 and to dense layers with an epilogue, on caches of 1 MiB a core.

/// The size of tile at which half of the saving is lost to the cache's limits.
const HALF_CACHED: f64 = (2 << 20) as f64;
/// The bytes of traffic that packing a byte again is worth, from the second-level cache and from beyond it.
const REPACK: [f64; 2] = [0.25, 0.5];
/// The shortest piece of an innermost axis, in elements.
pub(super) const MIN_RUN: usize = 256;
/// The fewest adjacent bytes that a tile takes of an operand or the result: whole cache lines, and enough
/// of them to fetch ahead.
const MIN_STRETCH: usize = 128;
/// A step this many times smaller than the largest has too little traffic for its runs to matter.
const MINOR: f64 = 16.0;

/// With a `cap`, a larger intermediate is tiled to fit it at almost any cost.
pub(crate) fn tile(program: &mut Program, cap: Option<usize>) {
    let least = largest_untiled(cap);
    if program.terms.iter().all(|term| term.bytes() <= least) {
        return;
    }
    let mut steps = Steps::new(program, least, cap);
    let mut seeds: Vec<TermId> = (0..program.terms.len())
        .filter(|&id| steps.is_large(id))
        .collect();
    sort_by_key(&mut seeds, |&id| (Reverse(program[id].bytes()), id));
    let mut loops = Vec::new();
    for seed in seeds.into_iter().take_while(|_| !interrupt::is_due()) {
        let Some(tiling) = steps.grow(seed) else {
            continue;
        };
        let Tiling {
            nest, axes, traces, ..
        } = tiling;
        loops.push((nest.root, nest.to_loop(axes, &traces, &[nest.root])));
        let members: Vec<TermId> = nest.inner.iter().copied().chain([nest.root]).collect();
        members.into_iter().for_each(|id| steps.is_free[id] = false);
    }
    for (root, (kind, inputs)) in loops {
        (program.terms[root].kind, program.terms[root].inputs) = (kind, inputs);
    }
}

/// The most bytes in an intermediate that tiling leaves alone.
pub(super) fn largest_untiled(cap: Option<usize>) -> usize {
    cap.map_or(MIN_BYTES, |cap| cap.min(MIN_BYTES))
}

/// The steps that the program would have, and which reads which.
struct Steps<'a> {
    program: &'a Program,
    least: usize,
    cap: Option<usize>,
    is_step: Vec<bool>,
    /// Whether each term is a step that may join a nest.
    is_free: Vec<bool>,
    /// Whether each term must be whole in memory.
    is_whole: Vec<bool>,
    sources: Vec<SmallVec<[TermId; 2]>>,
    readers: Vec<SmallVec<[TermId; 2]>>,
}

struct Tiling<'a> {
    nest: Nest<'a>,
    axes: Vec<LoopAxis>,
    traces: Vec<Trace>,
    saving: Nanoseconds,
}

impl<'a> Steps<'a> {
    fn new(program: &'a Program, least: usize, cap: Option<usize>) -> Self {
        let (terms, stored) = (&program.terms, stored_terms(program, cap.is_some()));
        let is_data = |kind: &Kind| {
            matches!(
                kind,
                Kind::Empty | Kind::Feed(_) | Kind::Constant(_) | Kind::Iota | Kind::View(_)
            )
        };
        let is_step = terms
            .iter()
            .zip(stored)
            .map(|(term, stored)| stored && !is_data(&term.kind));
        let is_step: Vec<bool> = is_step.collect();
        let is_free = terms
            .iter()
            .zip(&is_step)
            .map(|(term, &is_step)| is_step && may_be_cut(term));
        let mut steps = Self {
            program,
            least,
            cap,
            is_free: is_free.collect(),
            is_step,
            is_whole: vec![false; terms.len()],
            sources: vec![SmallVec::new(); terms.len()],
            readers: vec![SmallVec::new(); terms.len()],
        };
        program
            .roots()
            .for_each(|root| steps.is_whole[program.base(root)] = true);
        let (mut last_reader, mut unvisited) =
            (vec![usize::MAX; terms.len()], Vec::<TermId>::new());
        for id in (0..terms.len()).filter(|&id| steps.is_step[id]) {
            unvisited.extend(&terms[id].inputs);
            while let Some(input) = unvisited.pop() {
                if std::mem::replace(&mut last_reader[input], id) == id {
                    continue;
                } else if steps.is_step[input] {
                    steps.sources[id].push(input);
                    steps.readers[input].push(id);
                } else {
                    unvisited.extend(&terms[input].inputs);
                }
            }
        }
        steps
    }

    fn is_large(&self, id: TermId) -> bool {
        // A GPU has no such cache, and is idle between small tiles.
        let least = match self.program[id].site.device {
            Device::Cpu => self.least,
            Device::Gpu => self.cap.unwrap_or(usize::MAX),
        };
        self.is_free[id] && !self.is_whole[id] && self.program[id].bytes() > least
    }

    /// The best tiling found that keeps `seed` out of memory, if one saves anything.
    fn grow(&self, seed: TermId) -> Option<Tiling<'_>> {
        let mut best = self.weigh(self.close(vec![seed])?)?;
        let mut tried = Vec::new();
        loop {
            let Nest { inner, root, .. } = &best.nest;
            let neighbours = inner.iter().chain([root]).flat_map(|&id| &self.sources[id]);
            let next = (neighbours.chain([root]).copied())
                .filter(|id| self.is_large(*id) && !inner.contains(id) && !tried.contains(id))
                .max_by_key(|&id| self.program[id].bytes());
            let Some(next) = next.filter(|_| tried.len() < 2 * MAX_STEPS) else {
                return Some(best).filter(|best| best.saving > 0.0);
            };
            tried.push(next);
            let larger = self.close([&inner[..], &[next]].concat());
            if let Some(larger) = larger.and_then(|nest| self.weigh(nest)) {
                best = if larger.saving > best.saving {
                    larger
                } else {
                    best
                };
            }
        }
    }

    /// The least nest in which the steps `inner` are read only by others of the nest.
    fn close(&self, mut inner: Vec<TermId>) -> Option<Nest<'_>> {
        loop {
            let may_be_inner = |&id: &TermId| {
                self.is_free[id] && !self.is_whole[id] && self.readers[id].len() <= MAX_STEPS
            };
            if inner.len() >= MAX_STEPS || !inner.iter().all(may_be_inner) {
                return None;
            }
            let readers = inner.iter().flat_map(|&id| &self.readers[id]).copied();
            let mut exits = readers.filter(|id| !inner.contains(id));
            let root = exits.clone().min()?;
            if exits.all(|exit| exit == root) && self.program[root].kind != Kind::Reshape {
                eingraph_ir::sort_by(&mut inner, &Ord::cmp);
                return self.is_free[root].then_some(Nest {
                    program: self.program,
                    is_step: &self.is_step,
                    inner,
                    root,
                });
            }
            inner.push(root);
        }
    }

    /// Halves the tile along its cheapest axis again and again, and gives the best size on the way.
    fn weigh<'n>(&self, nest: Nest<'n>) -> Option<Tiling<'n>> {
        let root = &self.program[nest.root];
        let mut shape = root.shape.clone();
        if self.cap.is_some() {
            shape.extend(summed_extents(self.program, root));
        }
        let long = (0..shape.len()).filter(|&axis| shape[axis] > 1);
        let traced =
            long.filter_map(|axis| Some((LoopAxis::whole(shape[axis]), nest.trace(axis)?)));
        let (mut axes, traces): (Vec<LoopAxis>, Vec<Trace>) = traced.unzip();
        let scale = Scale::new(&nest, &traces, self.cap)?;

        let mut best: Option<(Nanoseconds, Vec<LoopAxis>)> = None;
        loop {
            let choices = (0..axes.len()).filter_map(|axis| {
                let mut finer = axes.clone();
                finer[axis] = halved(&axes, axis)?;
                let is_short = finer[axis].chunk < scale.shortest[axis];
                let is_welcome = !is_short && !nest.is_summed(&traces[axis]);
                (is_welcome || !scale.fits(&axes)).then(|| ((is_short, scale.loss(&finer)), finer))
            });
            let cheapest = choices.min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let Some((_, finer)) = cheapest else { break };
            axes = finer;
            let saving = scale.saving(&axes);
            if scale.fits(&axes) && best.as_ref().is_none_or(|(best, _)| saving > *best) {
                best = Some((saving, axes.clone()));
                if root.site.device == Device::Gpu {
                    break;
                }
            }
        }
        let (saving, axes) = best?;
        let (axes, traces) = axes
            .into_iter()
            .zip(traces)
            .filter(|(axis, _)| axis.pieces() > 1)
            .unzip();
        Some(Tiling {
            nest,
            axes,
            traces,
            saving,
        })
    }
}

/// What a nest's saving depends on, whatever the size of its tiles.
struct Scale {
    /// The traffic that the intermediates would cause, weighted by how much their size matters.
    traffic: f64,
    /// The bytes of the largest intermediate.
    largest: f64,
    steps: f64,
    cap: Option<usize>,
    /// The bytes of each operand that a contraction packs, and whether it varies along each axis.
    packed: Vec<(f64, Vec<bool>)>,
    /// The shortest piece of each axis that memory serves well.
    shortest: Vec<usize>,
}

impl Scale {
    fn new(nest: &Nest<'_>, traces: &[Trace], cap: Option<usize>) -> Option<Self> {
        let program = nest.program;
        let (mut packed, mut outside) = (Vec::new(), program[nest.root].bytes() as f64);
        let (mut traffic, mut whole) = (0.0, vec![(nest.root, nest.cut(nest.root, traces))]);
        let reads_outside = |&id: &TermId| program[id].inputs.iter().any(|&x| nest.is_outside(x));
        for id in traces.first()?.terms().filter(reads_outside) {
            for (&input, cut) in program[id].inputs.iter().zip(nest.input_cuts(id, traces)) {
                if !nest.is_outside(input) {
                    continue;
                }
                let base = &program[program.base(input)];
                let bytes = program[input].bytes().min(base.bytes()) as f64;
                outside += bytes;
                // A loop needs its positions in memory, where a region counts them.
                traffic -= if base.kind == Kind::Iota {
                    2.0 * bytes
                } else {
                    0.0
                };
                let varies = cut.iter().map(|&axis| match (&program[input].kind, axis) {
                    (Kind::View(map), Some(axis)) => map.uses(axis),
                    (_, axis) => axis.is_some(),
                });
                if matches!(program[id].kind, Kind::Product { .. }) {
                    packed.push((bytes, varies.collect()));
                }
                whole.push((input, cut));
            }
        }
        // Each piece of a sum passes over the result again.
        let varies = traces.iter().map(|trace| !nest.is_summed(trace));
        packed.push((program[nest.root].bytes() as f64, varies.collect()));
        let stored = nest.inner.iter().map(|&id| &program[id]);
        let mut largest: f64 = 0.0;
        for bytes in stored
            .filter(|term| term.kind != Kind::Reshape)
            .map(|term| term.bytes() as f64)
        {
            // Memory matters for its own sake when it dwarfs the operands, and above all at a cap.
            let weight = match cap {
                Some(cap) if bytes > cap as f64 => 1e3,
                _ => (bytes / outside).sqrt().max(1.0),
            };
            traffic += 2.0 * bytes * weight;
            largest = largest.max(bytes);
        }
        let shortest = traces.iter().enumerate().map(|(axis, trace)| {
            let is_innermost = nest.inner.iter().chain([&nest.root]).any(|&id| {
                let term = &program[id];
                let last = term.shape.iter().rposition(|&extent| extent > 1);
                last.is_some() && trace[id] == last && MINOR * term.bytes() as f64 > largest
            });
            let major = whole
                .iter()
                .filter(|(id, _)| 2.0 * program[program.base(*id)].bytes() as f64 > largest);
            let strides = major.filter_map(|(id, cut)| stride_bytes(program, *id, cut[axis]?));
            let least = if is_innermost { MIN_RUN } else { 1 };
            strides
                .map(|stride| MIN_STRETCH.div_ceil(stride))
                .fold(least, usize::max)
        });
        Some(Self {
            traffic,
            largest,
            steps: nest.inner.len() as f64 + 1.0,
            cap,
            packed,
            shortest: shortest.collect(),
        })
    }

    fn tile(&self, axes: &[LoopAxis]) -> f64 {
        axes.iter()
            .fold(self.largest, |bytes, axis| bytes * fraction(axis))
    }

    fn fits(&self, axes: &[LoopAxis]) -> bool {
        self.cap.is_none_or(|cap| self.tile(axes) <= cap as f64)
    }

    /// What packing the same operands for many tiles costs.
    fn loss(&self, axes: &[LoopAxis]) -> Nanoseconds {
        let loss = |(bytes, varies): &(f64, Vec<bool>)| {
            let (mut piece, mut times) = (*bytes, 1.0);
            for (axis, &varies) in axes.iter().zip(varies) {
                match varies {
                    true => piece *= fraction(axis),
                    false => times *= axis.pieces() as f64,
                }
            }
            bytes * (times - 1.0) * REPACK[usize::from(piece > MIN_BYTES as f64)]
        };
        cost::traffic(self.packed.iter().map(loss).sum())
    }

    fn saving(&self, axes: &[LoopAxis]) -> Nanoseconds {
        let tiles: f64 = axes.iter().map(|axis| axis.pieces() as f64).product();
        let saved = self.traffic / (1.0 + self.tile(axes) / HALF_CACHED);
        cost::traffic(saved) - self.loss(axes) - tiles * self.steps * cost::TILE_STEP
    }
}

/// The bytes between neighbours along an axis, if the term is in C order or a view of one that is.
fn stride_bytes(program: &Program, id: TermId, axis: usize) -> Option<usize> {
    let base = &program[program.base(id)];
    let strides = contiguous_strides(&base.shape);
    let stride = match &program[id].kind {
        Kind::View(map) => {
            let steps = map.combine(0, strides.into_iter().enumerate()).steps;
            steps.into_iter().find(|&(own, _)| own == axis)?.1
        }
        _ => strides[axis],
    };
    Some(stride.unsigned_abs().saturating_mul(base.dtype.size())).filter(|&bytes| bytes > 0)
}

fn fraction(axis: &LoopAxis) -> f64 {
    axis.chunk as f64 / axis.extent as f64
}
