//! A plan as users see it: its steps, its arithmetic and its memory.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use eingraph_ir::{DType, count, list};

use super::exchange::Exchange;
use super::schedule::{Flow, Kernel, Repeat, Schedule, Slot};
use crate::cluster::team::Report;
use crate::compile::loops::LoopAxis;
use crate::compile::term::{Program, Shape, Term, size};
use crate::compile::{cost, loops};
use crate::graph::{column_width, printable};
use crate::place::Device;

/// The workers whose steps are printed.
const SHOWN: usize = 8;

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
///
/// ```
/// use eingraph::ndarray::{Array1, Array2};
/// use eingraph::{Config, graph};
///
/// graph! {
///     fn chain<N>(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
///         let y = a @ b @ v;
///         y
///     }
/// }
///
/// let (m, v) = (Array2::eye(100), Array1::ones(100));
/// let plan = chain::prepare(&Config::default())?.plan(&m, &m, &v)?;
/// println!("{plan}");
/// assert_eq!(plan.flops(), 40_000.0);
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone)]
pub struct Plan(pub(crate) Arc<Schedule>);

impl Plan {
    /// The real multiplications and additions in the plan's contractions, on all workers.
    pub fn flops(&self) -> f64 {
        self.0.flops()
            + self
                .reports()
                .iter()
                .fold(0.0, |all, report| all + report.flops)
    }

    /// The bytes of results and intermediates that a run holds, on the worker that holds most.
    pub fn peak_bytes(&self) -> usize {
        self.0.loads().map(|(peak, _)| peak).fold(0, usize::max)
    }

    /// The number of workers that a run involves: 1, or all those of a [`Cluster`](crate::Cluster).
    pub fn workers(&self) -> usize {
        1 + self.reports().len()
    }

    /// The bytes of tensors that a run passes between workers.
    pub fn bytes_sent(&self) -> usize {
        self.0
            .loads()
            .map(|(_, sent)| sent)
            .fold(0, usize::saturating_add)
    }

    /// The time of a run by the planner's rough model: on one core, or on a cluster as it is
    /// [described](crate::Cluster::network).
    pub fn predicted_time(&self) -> Duration {
        let teamwork = self.0.teamwork.as_ref();
        let nanoseconds = teamwork.map_or_else(|| self.0.cost(), |teamwork| teamwork.nanoseconds);
        Duration::try_from_secs_f64(nanoseconds / 1e9).unwrap_or(Duration::MAX)
    }

    fn reports(&self) -> &[Report] {
        self.0.others().map_or(&[], |others| &others.reports)
    }
}

/// What a step computes.
#[derive(Debug)]
pub(crate) struct Summary {
    name: Arc<str>,
    dtype: DType,
    shape: Shape,
    work: Work,
    pub(crate) device: Device,
    pub(crate) flops: f64,
    cost: f64,
    /// The bytes that it sends to other workers.
    pub(crate) sent: usize,
    /// Whether the step writes over one of its operands.
    pub(crate) is_in_place: bool,
}

#[derive(Debug)]
enum Work {
    Fused(Vec<&'static str>),
    Product([(Arc<str>, Shape); 2]),
    Loop { pieces: f64, adds: bool },
    Control(Flow),
    Exchange(String),
}

impl Summary {
    pub(crate) fn fused(term: &Term, operations: Vec<&'static str>, points: f64) -> Self {
        let costs = operations
            .iter()
            .map(|name| cost::fused(name, points, term.dtype));
        let cost = cost::stored(term) + costs.sum::<f64>();
        Self::new(term, Work::Fused(operations), 0.0, cost)
    }

    pub(crate) fn exchanged(program: &Program, term: &Term, exchange: &Exchange) -> Self {
        let mut summary = Self::new(
            term,
            Work::Exchange(exchange.describe()),
            0.0,
            exchange.nanoseconds,
        );
        if let (&[input], true) = (
            &term.inputs[..],
            exchange.receives.is_empty() && exchange.own.is_none(),
        ) {
            summary.shape.clone_from(&program[input].shape);
        }
        Self {
            sent: exchange.sent,
            ..summary
        }
    }

    pub(crate) fn product(program: &Program, term: &Term) -> Self {
        let (flops, cost) = (
            cost::flops(program, term),
            cost::product(program, term) + cost::stored(term),
        );
        let operands = [0, 1].map(|side| {
            let name = &program[program.base(term.inputs[side])].name;
            (Arc::clone(name), program[term.inputs[side]].shape.clone())
        });
        Self::new(term, Work::Product(operands), flops, cost)
    }

    pub(crate) fn repeated<K>(term: &Term, repeat: &Repeat<K>) -> Self {
        let times = loops::repeats(&repeat.axes);
        let pieces = repeat.pieces.len() as f64;
        let share = pieces / times.iter().sum::<f64>();
        let total = |each: fn(&Schedule<K>) -> f64| {
            let bodies = repeat.bodies.iter().zip(&times);
            share * bodies.map(|(body, times)| each(body) * times).sum::<f64>()
        };
        let work = Work::Loop {
            pieces,
            adds: repeat.adds,
        };
        Self::new(term, work, total(Schedule::flops), total(Schedule::cost))
    }

    /// A branch counts as its costlier side, and a `while` has the flops and messages of one step.
    pub(crate) fn controlled<K>(first: &Term, flow: Flow, bodies: &[Schedule<K>]) -> Self {
        let most = |each: fn(&Schedule<K>) -> f64| bodies.iter().map(each).fold(0.0, f64::max);
        let steps = if let Flow::Count(count) = flow {
            count
        } else {
            1
        };
        let sent = bodies.iter().map(Schedule::sent).max().unwrap_or(0);
        let flops = steps as f64 * most(Schedule::flops);
        let cost = flow.expected_runs() * most(Schedule::cost);
        Self {
            sent: sent.saturating_mul(steps),
            ..Self::new(first, Work::Control(flow), flops, cost)
        }
    }

    fn new(term: &Term, work: Work, flops: f64, cost: f64) -> Self {
        Self {
            name: Arc::clone(&term.name),
            dtype: term.dtype,
            shape: term.shape.clone(),
            work,
            device: term.site.device,
            flops,
            cost: cost::STEP + cost,
            sent: 0,
            is_in_place: false,
        }
    }

    /// Takes in the work of a region that now runs as the start of this one.
    pub(crate) fn absorb(&mut self, earlier: Self) {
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
            Work::Exchange(text) => text.clone(),
            Work::Control(Flow::Count(steps)) => count(*steps, "step", "steps"),
            Work::Control(Flow::While) => "steps while its test holds".into(),
            Work::Control(Flow::Branch) => "branch".into(),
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
            Kernel::Control(control) => {
                work += match control.flow {
                    Flow::Count(_) => " of:",
                    Flow::While | Flow::Branch => ":",
                }
            }
            _ if !step.further_outputs.is_empty() => {
                work += &format!(" ({} results)", step.outputs().count())
            }
            _ if summary.is_in_place => work += " (in place)",
            _ => {}
        }
        if let Some((lane, of)) = lanes.get(&position) {
            work += &format!(" (lane {lane} of {of})");
        }
        if schedule.gpu.is_some() {
            work.insert_str(0, &format!("{}  ", summary.device));
        }
        let ty = format!("{}[{}]", summary.dtype, list(&summary.shape));
        table.push([number.clone(), printable(&summary.name), ty, work]);
        match &step.kernel {
            Kernel::Loop(repeat) => rows(&repeat.bodies[0], &format!("{number}."), table),
            Kernel::Control(control) => {
                let sides = if control.flow == Flow::Branch {
                    &["then.", "else."][..]
                } else {
                    &[""]
                };
                for (body, side) in control.bodies.iter().zip(sides) {
                    rows(body, &format!("{number}.{side}"), table);
                }
                let carried = &step.inputs[..control.carried()];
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

impl Schedule {
    pub(crate) fn report(&self, worker: usize) -> Report {
        Report {
            flops: self.flops(),
            peak_bytes: self.peak_bytes,
            sent: self.sent(),
            table: (worker < SHOWN).then(|| self.table()),
        }
    }

    /// The rows, and the start of a line of totals.
    fn table(&self) -> String {
        let mut table = Vec::new();
        rows(self, "", &mut table);
        let [numbers, names, types] =
            [0, 1, 2].map(|column| column_width(table.iter().map(|row| &*row[column])));
        let line = |[number, name, ty, work]: &[String; 4]| {
            format!("{number:numbers$}  {name:names$}  {ty:types$}  {work}\n")
        };
        let (lines, steps): (String, _) = (
            table.iter().map(line).collect(),
            count(self.steps.len(), "step", "steps"),
        );
        format!(
            "{lines}{steps}, {} flops, {} bytes at peak",
            self.flops(),
            self.peak_bytes
        )
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tables = self.tables();
        let (rows, totals) = tables.split_at(tables.rfind('\n').map_or(0, |end| end + 1));
        f.write_str(rows)?;
        for regrouping in &self.0.regroupings {
            writeln!(f, "note: {regrouping}")?;
        }
        f.write_str(totals)
    }
}

impl Plan {
    /// The rows of each worker that is shown, and a last line of totals.
    fn tables(&self) -> String {
        let workers = self.workers();
        if workers == 1 {
            return self.0.table();
        }
        let (mut text, own) = (String::new(), self.0.report(0));
        for (worker, report) in [&own].into_iter().chain(self.reports()).enumerate() {
            if let Some(table) = &report.table {
                text += &format!("worker {worker}:\n{table}, {} bytes sent\n\n", report.sent);
            }
        }
        if workers > SHOWN {
            text += &format!(
                "and {}\n\n",
                count(workers - SHOWN, "more worker", "more workers")
            );
        }
        format!(
            "{text}{workers} workers, {} flops, {} bytes at peak on one, {} bytes sent, {:.1?} predicted",
            self.flops(),
            self.peak_bytes(),
            self.bytes_sent(),
            self.predicted_time()
        )
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
