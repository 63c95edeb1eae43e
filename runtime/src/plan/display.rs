//! A plan as users see it: its steps, its arithmetic and its memory.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use eingraph_ir::{DType, count, list};

use super::loops::{self, LoopAxis};
use super::schedule::{Kernel, Repeat, Schedule, Slot};
use super::term::{Program, Shape, Term, size};
use crate::graph::printable;

// Rough speeds of one core in cache, from the `gemm` and `fused` benchmarks. They decide only what
// runs side by side and how progress is counted.

const STEP_NANOSECONDS: f64 = 25.0;
const FLOP_BYTES_PER_NANOSECOND: f64 = 400.0;
const FUSED_BYTES_PER_NANOSECOND: f64 = 60.0;

/// The steps that a run takes for one set of shapes. It prints as a table.
///
/// Each row is one kernel call, and `#3` is what row 3 wrote. The table is for people to read, and
/// may change between releases.
///
/// ```text
/// 1  y  f32[100]  contract b[100, 100] with v[100]
/// 2  y  f32[100]  contract a[100, 100] with #1[100]
/// 2 steps, 40000 flops, 848 bytes at peak
/// ```
#[derive(Clone)]
pub struct Plan(pub(crate) Arc<Schedule>);

impl Plan {
    /// The real multiplications and additions in the plan's contractions.
    pub fn flops(&self) -> f64 {
        self.0.flops()
    }

    /// The bytes of results and intermediates that a run holds.
    pub fn peak_bytes(&self) -> usize {
        self.0.peak_bytes
    }
}

/// What a step computes.
#[derive(Debug)]
pub(crate) struct Summary {
    name: Arc<str>,
    dtype: DType,
    shape: Shape,
    work: Work,
    pub(super) flops: f64,
    cost: f64,
    /// Whether the step writes over one of its operands.
    pub(super) is_in_place: bool,
}

#[derive(Debug)]
enum Work {
    Fused(Vec<&'static str>),
    Product([(Arc<str>, Shape); 2]),
    Loop { pieces: f64, adds: bool },
    Steps(usize),
}

impl Summary {
    pub(super) fn fused(term: &Term, operations: Vec<&'static str>, points: f64) -> Self {
        let slow = [
            "exp", "log", "sin", "cos", "tanh", "erf", "sigmoid", "pow", "cumsum", "uniform",
        ];
        let passes = operations
            .iter()
            .map(|name| if slow.contains(name) { 4.0 } else { 1.0 });
        let bytes = points * term.dtype.size().max(4) as f64 * passes.sum::<f64>();
        Self::new(
            term,
            Work::Fused(operations),
            0.0,
            bytes / FUSED_BYTES_PER_NANOSECOND,
        )
    }

    pub(super) fn product(program: &Program, term: &Term) -> Self {
        let flops = program.points(term) * if term.dtype.is_complex() { 8.0 } else { 2.0 };
        let operands = [0, 1].map(|side| &program[term.inputs[side]]);
        let traffic = operands
            .iter()
            .chain([&term])
            .map(|term| term.bytes() as f64);
        let cost = flops * term.dtype.real().size() as f64 / FLOP_BYTES_PER_NANOSECOND
            + traffic.sum::<f64>() / FUSED_BYTES_PER_NANOSECOND;
        let operands = [0, 1].map(|side| {
            let name = &program[program.base(term.inputs[side])].name;
            (Arc::clone(name), operands[side].shape.clone())
        });
        Self::new(term, Work::Product(operands), flops, cost)
    }

    pub(super) fn repeated<K>(term: &Term, repeat: &Repeat<K>) -> Self {
        let times = loops::repeats(&repeat.axes);
        let total = |each: fn(&Schedule<K>) -> f64| {
            let bodies = repeat.bodies.iter().zip(&times);
            bodies.map(|(body, times)| each(body) * times).sum()
        };
        let work = Work::Loop {
            pieces: times.iter().sum(),
            adds: repeat.adds,
        };
        Self::new(term, work, total(Schedule::flops), total(Schedule::cost))
    }

    pub(super) fn iterated<K>(first: &Term, count: usize, body: &Schedule<K>) -> Self {
        let times = count as f64;
        Self::new(
            first,
            Work::Steps(count),
            times * body.flops(),
            times * body.cost(),
        )
    }

    fn new(term: &Term, work: Work, flops: f64, cost: f64) -> Self {
        Self {
            name: Arc::clone(&term.name),
            dtype: term.dtype,
            shape: term.shape.clone(),
            work,
            flops,
            cost: STEP_NANOSECONDS + cost,
            is_in_place: false,
        }
    }

    /// Takes in the work of a region that now runs as the start of this one.
    pub(super) fn absorb(&mut self, earlier: Self) {
        if let (Work::Fused(all), Work::Fused(first)) = (&mut self.work, earlier.work) {
            all.splice(..0, first);
        }
        self.cost += earlier.cost;
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The size of the step's output.
    pub(crate) fn bytes(&self) -> usize {
        size(&self.shape).saturating_mul(self.dtype.size())
    }

    /// A rough time on one thread, in nanoseconds.
    pub(crate) fn cost(&self) -> f64 {
        self.cost
    }

    pub(crate) fn work(&self) -> String {
        self.describe(&|_| None)
    }

    /// `row` gives the row that wrote an operand, if one did.
    fn describe(&self, row: &dyn Fn(usize) -> Option<String>) -> String {
        match &self.work {
            Work::Fused(operations) => list(operations),
            Work::Product(operands) => {
                let [a, b] = [0, 1].map(|side| {
                    let (name, shape) = &operands[side];
                    let name = row(side).map_or_else(|| printable(name), |row| format!("#{row}"));
                    format!("{name}[{}]", list(shape))
                });
                format!("contract {a} with {b}")
            }
            Work::Steps(steps) => count(*steps, "step", "steps"),
            Work::Loop { pieces, adds: true } => format!("sum of {pieces} slices"),
            Work::Loop {
                pieces,
                adds: false,
            } => format!("{pieces} tiles"),
        }
    }
}

/// Appends the number, name, type and work of each step, with a loop's first body under it.
fn rows(schedule: &Schedule, prefix: &str, table: &mut Vec<[String; 4]>) {
    let mut lanes = HashMap::new();
    for stage in &schedule.stages {
        for (lane, steps) in stage.iter().enumerate() {
            lanes.extend(steps.clone().map(|step| (step, (lane + 1, stage.len()))));
        }
    }
    let mut writers: HashMap<Slot, String> = HashMap::new();
    for (position, step) in schedule.steps.iter().enumerate() {
        let (number, summary) = (format!("{prefix}{}", position + 1), &step.summary);
        let mut work = summary.describe(&|side| writers.get(&step.inputs[side]).cloned());
        match &step.kernel {
            Kernel::Product(product) => {
                let notes = [" (first packed once)", " (second packed once)"];
                work += product.packed.as_ref().map_or("", |(_, side)| notes[*side]);
            }
            Kernel::Loop(repeat) => {
                work += &format!(" by {}:", list(repeat.axes.iter().map(chunking)))
            }
            Kernel::Iterate(_) => work += " of:",
            _ if !step.further_outputs.is_empty() => {
                work += &format!(" ({} results)", step.outputs().count())
            }
            _ if summary.is_in_place => work += " (in place)",
            _ => {}
        }
        if let Some((lane, of)) = lanes.get(&position) {
            work += &format!(" (lane {lane} of {of})");
        }
        let ty = format!("{}[{}]", summary.dtype, list(&summary.shape));
        table.push([number.clone(), printable(&summary.name), ty, work]);
        match &step.kernel {
            Kernel::Loop(repeat) => rows(&repeat.bodies[0], &format!("{number}."), table),
            Kernel::Iterate(steps) => {
                rows(&steps.body, &format!("{number}."), table);
                let carried = &step.inputs[..steps.body.results.len()];
                writers.extend(carried.iter().map(|&slot| (slot, number.clone())));
            }
            _ => {}
        }
        writers.extend(step.outputs().map(|slot| (slot, number.clone())));
    }
}

fn chunking(axis: &LoopAxis) -> String {
    format!("{} of {}", axis.chunk, axis.extent)
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Vec::new();
        rows(&self.0, "", &mut table);
        let [numbers, names, types] = [0, 1, 2].map(|column| {
            let widths = table.iter().map(|row| row[column].chars().count());
            widths.max().unwrap_or(0)
        });
        for [number, name, ty, work] in &table {
            writeln!(f, "{number:numbers$}  {name:names$}  {ty:types$}  {work}")?;
        }
        let steps = count(self.0.steps.len(), "step", "steps");
        write!(
            f,
            "{steps}, {} flops, {} bytes at peak",
            self.flops(),
            self.peak_bytes()
        )
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
