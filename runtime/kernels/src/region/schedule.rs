//! Decides how often each node runs: once for each iteration of some loop, or in passes over a row.
//!
//! A program's steps fall into *segments*. First come those that need no finished pass, one for
//! each depth of the kept loops. Each pass then has two: its body, and what follows it.

use super::graph::Graph;
use super::tiling::Tiling;

pub(super) struct Schedule {
    /// The nodes of each segment, in order. A node is repeated in each pass that needs it.
    pub segments: Vec<Vec<usize>>,
    depths: usize,
}

impl Schedule {
    pub fn new(graph: &Graph, tiling: &Tiling, variation: &[u64]) -> Self {
        let looped = graph.axes_where(|axis| tiling.reduced.contains(&axis));
        let mut schedule = Self {
            segments: vec![Vec::new(); tiling.kept.len() + 1],
            depths: tiling.kept.len() + 1,
        };
        // How many passes must finish before each node is known.
        let mut stages: Vec<usize> = Vec::with_capacity(graph.nodes.len());
        for (id, node) in graph.nodes.iter().enumerate() {
            let stage = node.operands.iter().map(|&n| stages[n]).max().unwrap_or(0);
            let is_total = node.is_reduction() && looped != 0;
            let in_pass = variation[id] & looped != 0;
            stages.push(stage + usize::from(is_total));
            let segment = if is_total || (in_pass && node.is_store()) {
                schedule.body(stage)
            } else if in_pass {
                continue;
            } else if stage > 0 {
                schedule.body(stage - 1) + 1
            } else {
                let varies = |&axis: &usize| variation[id] >> axis & 1 == 1;
                tiling.kept.iter().rposition(varies).map_or(0, |at| at + 1)
            };
            while segment >= schedule.segments.len() {
                schedule.segments.extend([Vec::new(), Vec::new()]);
            }
            schedule.segments[segment].push(id);
        }

        for pass in 0..schedule.passes() {
            let body = schedule.body(pass);
            let mut needed = vec![false; graph.nodes.len()];
            for &root in &schedule.segments[body] {
                needed[root] = true;
            }
            graph.mark_sources(&mut needed, &|id| variation[id] & looped != 0);
            schedule.segments[body] = (0..needed.len()).filter(|&id| needed[id]).collect();
        }
        schedule
    }

    pub fn passes(&self) -> usize {
        (self.segments.len() - self.depths) / 2
    }

    /// The segment that is the body of `pass`.
    pub fn body(&self, pass: usize) -> usize {
        self.depths + 2 * pass
    }

    /// The pass whose body is `segment`, if it is one.
    pub fn pass_of(&self, segment: usize) -> Option<usize> {
        let past = segment.checked_sub(self.depths)?;
        (past % 2 == 0).then_some(past / 2)
    }
}
