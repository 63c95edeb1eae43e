//! Writes one shader of a region, in which each group of lanes takes one piece of one row.
//!
//! Value `n` is `v{n}`, and while it is being reduced its total is `t{n}`. Values that vary along
//! the row are computed anew in each sweep. A group past the last row or piece is not `live`: it
//! attends the barriers, but sweeps and writes nothing.

use super::graph::Graph;
use super::row_threads::RowThreads;
use super::values::{Rule, define};
use crate::Kernel;
use crate::axes::{Pieces, points};
use crate::kernel::Slot;
use crate::shader::{Cursor, Shader, THREADS, emit};

/// The terms that a lane totals apart before it adds them to the rest. This bounds the rounding of
/// a lane's 4,096 terms by that of 128.
const BLOCK: usize = 64;

pub(super) struct Writer<'a> {
    shader: Shader,
    graph: &'a Graph<'a>,
    threads: RowThreads,
    pieces: &'a Pieces,
    /// At the start of the row.
    row: Vec<Cursor>,
    /// At the start of the piece.
    piece: Vec<Cursor>,
    /// The row values that are defined.
    known: Vec<bool>,
}

impl<'a> Writer<'a> {
    /// Each round takes `slots` pieces of every row.
    pub fn new(
        kernel: &Kernel,
        graph: &'a Graph<'a>,
        threads: RowThreads,
        pieces: &'a Pieces,
        slots: usize,
    ) -> Self {
        let mut shader = Shader::new(kernel);
        let (rows, per_workgroup) = (points(&graph.kept), THREADS / threads.lanes);
        let bands = rows.div_ceil(per_workgroup);
        shader.launch(bands * slots, pieces.count.div_ceil(slots));
        let [lanes, apart, per_workgroup, gap] = match threads {
            RowThreads { lanes: 1, .. } => [1, 1, THREADS, 1].map(|n| format!("{n}u")),
            _ if threads.is_adjacent => {
                [threads.lanes, 1, per_workgroup, threads.lanes].map(|n| shader.number(n))
            }
            _ => [threads.lanes, per_workgroup, per_workgroup, 1].map(|n| shader.number(n)),
        };
        let rows = shader.number(rows);
        emit!(shader, "let lanes = {lanes}; let apart = {apart};");
        emit!(shader, "let lane = (thread / apart) & (lanes - 1u);");
        if pieces.count == 1 {
            emit!(shader, "let band = group; let piece = 0u;");
        } else {
            let [bands, slots, count] = [bands, slots, pieces.count].map(|n| shader.number(n));
            emit!(shader, "let band = group % {bands};");
            emit!(shader, "let slot = group / {bands};");
            emit!(shader, "let piece = pass_round * {slots} + slot;");
            emit!(shader, "if piece >= {count} {{ return; }}");
        }
        let member = format!("((thread / {gap}) & ({per_workgroup} - 1u))");
        emit!(shader, "let wanted = band * {per_workgroup} + {member};");
        emit!(shader, "let live = wanted < {rows};");
        if threads.lanes == 1 {
            emit!(shader, "if !live {{ return; }}");
        }
        emit!(shader, "let row = select(0u, wanted, live);");

        let origins = graph.streams.iter().map(|stream| match stream.buffer {
            Some((slot, _)) => shader.cursor(slot, stream.access.offset),
            None => shader.counter(stream.access.offset, stream.is_wide()),
        });
        let origins: Vec<_> = origins.collect();
        let row = shader.advance(&origins, &graph.kept, "row");
        let (piece, len) = shader.enter(&row, pieces);
        emit!(shader, "let len = select(0u, {len}, live);");
        Self {
            shader,
            graph,
            threads,
            pieces,
            row,
            piece,
            known: vec![false; graph.nodes.len()],
        }
    }

    /// Defines the row values that `roots` need, and gives the other values that they need.
    fn prepare(&mut self, roots: impl Iterator<Item = usize>) -> Vec<usize> {
        let nodes = &self.graph.nodes;
        let mut is_needed = vec![false; nodes.len()];
        roots.for_each(|root| is_needed[root] = true);
        for (id, node) in nodes.iter().enumerate().rev() {
            if is_needed[id] && !self.known[id] {
                node.operands.iter().for_each(|&id| is_needed[id] = true);
            }
        }
        let needed = (0..nodes.len()).filter(|&id| is_needed[id] && !self.known[id]);
        let (per_point, per_row): (Vec<_>, Vec<_>) = needed.partition(|&id| nodes[id].per_point);
        for id in per_row {
            define(&mut self.shader, self.graph, id, &self.row);
            self.known[id] = true;
        }
        per_point
    }

    /// Defines `values` at point `j` of the piece.
    fn visit(&mut self, values: &[usize]) -> Vec<Cursor> {
        let cursors = self.shader.advance(&self.piece, &self.pieces.inner, "j");
        for &id in values {
            define(&mut self.shader, self.graph, id, &cursors);
        }
        cursors
    }

    fn rules(&self, reductions: &[usize]) -> Vec<(usize, Rule)> {
        let rule = |&id| (id, Rule::new(self.graph, id));
        reductions.iter().map(rule).collect()
    }

    fn start(&mut self, name: &str, rules: &[(usize, Rule)]) {
        for (id, rule) in rules {
            emit!(self.shader, "var {name}{id} = {};", rule.identity());
        }
    }

    fn absorb(&mut self, rule: Rule, total: &str, term: &str) {
        emit!(self.shader, "{total} = {};", rule.merge(total, term));
    }

    /// Leaves the totals of the piece in every lane.
    fn sweep(&mut self, rules: &[(usize, Rule)]) {
        let values = self.prepare(rules.iter().map(|(_, rule)| rule.operand));
        self.start("t", rules);
        emit!(self.shader, "for (var j = lane; j < len;) {{");
        self.start("u", rules);
        emit!(self.shader, "let end = min(len, j + {BLOCK}u * lanes);");
        emit!(self.shader, "for (; j < end; j += lanes) {{");
        let cursors = self.visit(&values);
        for &(id, rule) in rules {
            self.absorb(rule, &format!("u{id}"), &rule.term(&cursors));
        }
        emit!(self.shader, "}}");
        for &(id, rule) in rules {
            self.absorb(rule, &format!("t{id}"), &format!("u{id}"));
        }
        emit!(self.shader, "}}");
        self.share(rules);
    }

    /// Merges the lanes' totals in a tree, and gives each lane the result.
    fn share(&mut self, rules: &[(usize, Rule)]) {
        for (id, rule) in rules.iter().filter(|_| self.threads.lanes > 1) {
            let total = format!("t{id}");
            let merged = rule.merge(&total, &rule.unpack("cells[thread + gap * apart]"));
            let (packed, first) = (rule.pack(&total), "cells[thread - lane * apart]");
            let first = rule.unpack(first);
            emit!(
                self.shader,
                "cells[thread] = {packed};
                workgroupBarrier();
                for (var gap = lanes >> 1u; gap > 0u; gap >>= 1u) {{
                    if lane < gap {{ {total} = {merged}; cells[thread] = {packed}; }}
                    workgroupBarrier();
                }}
                {total} = {first};
                workgroupBarrier();"
            );
        }
    }

    fn conclude(&mut self, id: usize, rule: Rule, total: &str) {
        emit!(self.shader, "let v{id} = {};", rule.result(total));
        self.known[id] = true;
    }

    /// Defines reductions of a row that is one piece.
    pub fn reduce(&mut self, reductions: &[usize]) {
        let rules = self.rules(reductions);
        self.sweep(&rules);
        for (id, rule) in rules {
            self.conclude(id, rule, &format!("t{id}"));
        }
    }

    /// Element `index` of table `number` in a buffer of tables with `width` totals for each row.
    fn cell(&mut self, buffer: Slot, number: usize, width: usize, index: &str) -> String {
        let array = self.shader.array(buffer, "vec4u");
        let start = self
            .shader
            .number(number * width * points(&self.graph.kept));
        let width = self.shader.number(width);
        format!("{array}[{start} + row * {width} + {index}]")
    }

    /// Adds the totals of the piece to its slot of `partials`.
    pub fn reduce_piece(&mut self, reductions: &[usize], partials: Slot, slots: usize) {
        let rules = self.rules(reductions);
        self.sweep(&rules);
        emit!(self.shader, "if live & (lane == 0u) {{");
        for (number, (id, rule)) in rules.into_iter().enumerate() {
            let (cell, total) = (self.cell(partials, number, slots, "slot"), format!("t{id}"));
            emit!(self.shader, "if pass_round > 0u {{");
            self.absorb(rule, &total, &rule.unpack(&cell));
            emit!(self.shader, "}} {cell} = {};", rule.pack(&total));
        }
        emit!(self.shader, "}}");
    }

    /// Merges the slots of each row, into the tables of `totals` from number `first`.
    pub fn merge(
        &mut self,
        reductions: &[usize],
        (partials, slots): (Slot, usize),
        (totals, first): (Slot, usize),
    ) {
        let (rules, end) = (self.rules(reductions), self.shader.number(slots));
        self.start("t", &rules);
        emit!(self.shader, "for (var j = lane; j < {end}; j += lanes) {{");
        for (number, &(id, rule)) in rules.iter().enumerate() {
            let cell = self.cell(partials, number, slots, "j");
            self.absorb(rule, &format!("t{id}"), &rule.unpack(&cell));
        }
        emit!(self.shader, "}}");
        self.share(&rules);
        for (number, (id, rule)) in (first..).zip(rules) {
            let cell = self.cell(totals, number, 1, "0u");
            let total = rule.pack(&format!("t{id}"));
            emit!(
                self.shader,
                "if live & (lane == 0u) {{ {cell} = {total}; }}"
            );
        }
    }

    /// Defines reductions that earlier shaders have merged.
    pub fn read_totals(&mut self, totals: Slot, reductions: &[usize]) {
        for (number, (id, rule)) in self.rules(reductions).into_iter().enumerate() {
            let cell = self.cell(totals, number, 1, "0u");
            self.conclude(id, rule, &rule.unpack(&cell));
        }
    }

    pub fn store(&mut self) {
        let graph = self.graph;
        for per_row in [false, true] {
            if graph.stores(per_row).next().is_none() {
                continue;
            }
            let values = self.prepare(graph.stores(per_row).map(|(value, _)| value));
            let cursors = if per_row || graph.reduced.is_empty() {
                emit!(self.shader, "if live & (lane == 0u) & (piece == 0u) {{");
                for &id in &values {
                    define(&mut self.shader, graph, id, &self.row);
                }
                self.row.clone()
            } else {
                emit!(self.shader, "for (var j = lane; j < len; j += lanes) {{");
                self.visit(&values)
            };
            for (value, stream) in graph.stores(per_row) {
                let (slot, dtype) = graph.streams[stream].buffer.expect("a store has a buffer");
                (self.shader).store(slot, dtype, &cursors[stream].at, &format!("v{value}"));
            }
            emit!(self.shader, "}}");
        }
    }

    pub fn finish(mut self, kernel: &mut Kernel) {
        if self.graph.may_fault() {
            let faults = self.shader.faults();
            emit!(
                self.shader,
                "if live & (fault != 0u) {{ atomicMax(&{faults}[record], fault); }}"
            );
        }
        self.shader.finish(kernel);
    }
}
