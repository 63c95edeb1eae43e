//! Writes one compute shader, and collects its bindings and parameters on the way.
//!
//! Extents, strides, offsets and constants go into the parameters, so one pipeline serves many
//! shapes. The body sees `group`, `thread`, `pass_round` and `record` (where its faults go).

use std::fmt::{Arguments, Write};
use std::sync::OnceLock;

use eingraph_ir::DType;

use crate::axes::{Axis, Pieces};
use crate::kernel::{Pass, Slot, Span};
use crate::{Kernel, element_bytes};

/// The threads of every workgroup.
pub(crate) const THREADS: usize = 256;

// The first parameters. The one after these is the zero that the library hides values with.
const GROUPS: usize = 0;
pub(crate) const WIDTH: usize = 1;
pub(crate) const ROUND: usize = 2;
pub(crate) const RECORD: usize = 3;

/// Adds a line to the body of a shader.
macro_rules! emit {
    ($shader:expr, $($format:tt)*) => { $shader.line(format_args!($($format)*)) };
}
pub(crate) use emit;

/// An expression for a position.
#[derive(Clone, Debug)]
pub(crate) struct Cursor {
    pub at: String,
    /// Whether it is 64 bits in a `vec2u`, rather than a `u32`.
    pub is_wide: bool,
}

#[derive(Debug)]
pub(crate) struct Shader {
    staged: Vec<Span>,
    /// The threads of one round, which are as many as a buffer has elements.
    most_items: usize,
    globals: String,
    body: String,
    bindings: Vec<Slot>,
    parameters: Vec<u32>,
    shifted: Vec<(usize, Slot)>,
    names: usize,
    groups: usize,
    rounds: usize,
}

impl Shader {
    pub fn new(kernel: &Kernel) -> Self {
        let staged = kernel.spans.iter().filter(|span| span.staged.is_some());
        Self {
            staged: staged.copied().collect(),
            most_items: kernel.limits.binding_bytes / 4,
            globals: String::new(),
            body: String::new(),
            bindings: Vec::new(),
            parameters: vec![0; RECORD + 2],
            shifted: Vec::new(),
            names: 0,
            groups: 1,
            rounds: 1,
        }
    }

    pub fn line(&mut self, text: Arguments<'_>) {
        let _ = writeln!(self.body, "{text}");
    }

    pub fn global(&mut self, text: Arguments<'_>) {
        let _ = writeln!(self.globals, "{text}");
    }

    /// Gives `expression` a new name.
    pub fn define(&mut self, expression: &str) -> String {
        self.names += 1;
        let name = format!("x{}", self.names);
        emit!(self, "let {name} = {expression};");
        name
    }

    /// A parameter that holds the low 32 bits of `value`.
    pub fn number(&mut self, value: usize) -> String {
        let word = self.parameters.len();
        self.parameters.push(value as u32);
        format!("p[{}].{}", word / 4, ["x", "y", "z", "w"][word % 4])
    }

    /// Two parameters as a `vec2u`.
    pub fn wide(&mut self, value: u64) -> String {
        let [low, high] = [value, value >> 32].map(|half| self.number(half as usize));
        format!("vec2u({low}, {high})")
    }

    /// A position that is a number, and in no buffer.
    pub fn counter(&mut self, offset: isize, is_wide: bool) -> Cursor {
        let at = match is_wide {
            true => self.wide(offset as u64),
            false => self.number(offset as usize),
        };
        Cursor { at, is_wide }
    }

    /// The position `offset` of a buffer, after its shift.
    pub fn cursor(&mut self, slot: Slot, offset: isize) -> Cursor {
        if let Some(span) = self.staged.iter().find(|span| span.slot == slot) {
            return self.counter(offset.wrapping_sub(span.reach.start), false);
        }
        if matches!(slot, Slot::Input(_) | Slot::Output(_)) {
            self.shifted.push((self.parameters.len(), slot));
        }
        self.counter(offset, false)
    }

    /// Moves each cursor to point number `index` of `axes`.
    pub fn advance(&mut self, from: &[Cursor], axes: &[Axis], index: &str) -> Vec<Cursor> {
        let (mut cursors, mut rest) = (from.to_vec(), index.to_owned());
        for (depth, axis) in axes.iter().enumerate().rev() {
            let mut step = rest.clone();
            if depth > 0 {
                let extent = self.number(axis.extent);
                rest = self.define(&format!("{step} / {extent}"));
                step = self.define(&format!("{step} - {rest} * {extent}"));
            }
            for (Cursor { at, is_wide }, &stride) in cursors.iter_mut().zip(&axis.strides) {
                if stride != 0 {
                    let stride = self.counter(stride, *is_wide).at;
                    *at = self.define(&match is_wide {
                        true => format!("wide_step({at}, {step}, {stride})"),
                        false => format!("{at} + {step} * {stride}"),
                    });
                }
            }
        }
        cursors
    }

    /// Moves each cursor to the start of piece number `piece`, and gives its length too.
    pub fn enter(&mut self, from: &[Cursor], pieces: &Pieces) -> (Vec<Cursor>, String) {
        if pieces.count == 1 {
            return (from.to_vec(), self.number(pieces.len));
        }
        let [period, len, last] = [pieces.period, pieces.len, pieces.last].map(|n| self.number(n));
        let len = format!("select({len}, {last}, (piece + 1u) % {period} == 0u)");
        (self.advance(from, &pieces.outer, "piece"), len)
    }

    /// Binds a buffer as an array of `element`, and gives its name.
    pub fn array(&mut self, slot: Slot, element: &str) -> String {
        let known = self.bindings.iter().position(|&bound| bound == slot);
        let binding = known.unwrap_or(self.bindings.len()) + 1;
        if known.is_none() {
            self.bindings.push(slot);
            let mode = ["read_write", "read"][usize::from(slot.is_read_only())];
            self.global(format_args!(
                "@group(0) @binding({binding}) var<storage, {mode}> b{binding}: array<{element}>;"
            ));
        }
        format!("b{binding}")
    }

    pub fn faults(&mut self) -> String {
        self.array(Slot::Faults, "atomic<u32>")
    }

    /// The element at `at`, if its input is staged, as a `vec4u` of its words.
    fn staged_words(&mut self, slot: Slot, at: &str) -> Option<String> {
        let span = *self.staged.iter().find(|span| span.slot == slot)?;
        let ((scratch, start), len) = (span.staged?, element_bytes(span.dtype) / 4);
        let array = self.array(Slot::Scratch(scratch), "u32");
        let start = self.number(start / 4);
        let first = self.define(&format!("{start} + ({at}) * {len}u"));
        let words = [0, 1, 2, 3].map(|word| match word < len {
            true => format!("{array}[{first} + {word}u]"),
            false => "0u".into(),
        });
        Some(format!("vec4u({})", words.join(", ")))
    }

    pub fn load(&mut self, slot: Slot, dtype: DType, at: &str) -> String {
        match self.staged_words(slot, at) {
            Some(words) => format!("from_words_{dtype}({words})"),
            None if dtype == DType::Bool => format!("({}[{at}] != 0u)", self.array(slot, "u32")),
            None => format!("{}[{at}]", self.array(slot, dtype.name())),
        }
    }

    /// An `i64` as a `vec2u`, which every adapter has.
    pub fn load_wide(&mut self, slot: Slot, at: &str) -> String {
        match self.staged_words(slot, at) {
            Some(words) => format!("{words}.xy"),
            None => format!("{}[{at}]", self.array(slot, "vec2u")),
        }
    }

    pub fn store(&mut self, slot: Slot, dtype: DType, at: &str, value: &str) {
        if dtype == DType::Bool {
            let array = self.array(slot, "u32");
            emit!(self, "{array}[{at}] = u32({value});");
        } else {
            let array = self.array(slot, dtype.name());
            emit!(self, "{array}[{at}] = {value};");
        }
    }

    /// Asks for `rounds` dispatches of `groups` workgroups.
    pub fn launch(&mut self, groups: usize, rounds: usize) {
        (self.groups, self.rounds) = (groups, rounds);
    }

    /// Launches a thread for each `item` below `count`.
    pub fn items(&mut self, count: usize) {
        self.launch(count.div_ceil(THREADS), 1);
        let count = self.number(count);
        emit!(self, "let item = group * {THREADS}u + thread;");
        emit!(self, "if item >= {count} {{ return; }}");
    }

    /// Launches a thread for each pair of two named counters. Neighbours differ in the second.
    pub fn pairs(&mut self, [(outer, rows), (inner, columns)]: [(&str, usize); 2]) {
        let band = (self.most_items / columns).clamp(1, rows);
        self.items(band * columns);
        self.rounds = rows.div_ceil(band);
        let [rows, columns, band] = [rows, columns, band].map(|n| self.number(n));
        emit!(
            self,
            "let {outer} = pass_round * {band} + item / {columns};"
        );
        emit!(self, "let {inner} = item % {columns};");
        emit!(self, "if {outer} >= {rows} {{ return; }}");
    }

    /// Adds the shader to the kernel's passes.
    pub fn finish(mut self, kernel: &mut Kernel) {
        let vectors = self.parameters.len().div_ceil(4);
        self.parameters.resize(4 * vectors, 0);
        self.parameters[GROUPS] = self.groups as u32;
        let Self { globals, body, .. } = self;
        let source = format!(
            "@group(0) @binding(0) var<uniform> p: array<vec4u, {vectors}>;
{globals}@compute @workgroup_size({THREADS})
fn main(@builtin(workgroup_id) grid: vec3u, @builtin(local_invocation_index) thread: u32) {{
let group = grid.y * p[0].y + grid.x;
if group >= p[0].x {{ return; }}
let pass_round = p[0].z;
let record = p[0].w;
{body}}}
"
        );
        kernel.passes.push(Pass {
            source,
            pipeline: OnceLock::new(),
            bindings: self.bindings,
            parameters: self.parameters,
            shifted: self.shifted,
            groups: self.groups,
            rounds: self.rounds,
        });
    }
}
