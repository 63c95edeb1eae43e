//! What a run did and how long it took, as a table or a Chrome trace.

use std::fmt::{self, Write};
use std::time::Duration;

use eingraph_ir::count;
use smallvec::SmallVec;

use crate::graph::{column_width, printable};
use crate::place::Device;

/// The times and memory of one run. It prints as a table, with a row for each traced step.
///
/// ```
/// use eingraph::{DType, Graph, RunOptions, Session, feeds};
///
/// let graph = Graph::new();
/// let x = graph.input("x", DType::F64, [3])?;
/// let sums = x.cumsum(0)?;
/// let (session, options) = (Session::new(&graph), RunOptions::default().trace(true));
/// let (_, metadata) = session.run_with(&sums, feeds![x => &[1.0, 2.0, 3.0]], &options)?;
/// assert_eq!(metadata.steps()[0].name(), "cumsum");
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RunMetadata {
    pub(crate) duration: Duration,
    /// The peak bytes and the bytes sent of each worker.
    pub(crate) loads: SmallVec<[(usize, usize); 1]>,
    pub(crate) steps: Vec<StepMetadata>,
}

/// One step of a [traced](crate::RunOptions::trace) run. A step may compute several nodes.
#[derive(Clone, Debug)]
pub struct StepMetadata(pub(crate) Traced);

#[derive(Clone, Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Traced {
    pub(crate) worker: usize,
    pub(crate) device: Device,
    pub(crate) sent: usize,
    pub(crate) name: String,
    pub(crate) work: String,
    pub(crate) thread: usize,
    pub(crate) start: Duration,
    pub(crate) duration: Duration,
    pub(crate) bytes: usize,
}

impl StepMetadata {
    /// The name of the node that the step computes all or part of.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The rank of the worker that took it, which is 0 without a cluster.
    pub fn worker(&self) -> usize {
        self.0.worker
    }

    /// The bytes that it sent to other workers.
    pub fn bytes_sent(&self) -> usize {
        self.0.sent
    }

    /// The device that it ran on.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// The thread that led it: 0 for the caller's, and others for steps that ran side by side.
    pub fn thread(&self) -> usize {
        self.0.thread
    }

    /// When it began, counted from the start of the run.
    pub fn start(&self) -> Duration {
        self.0.start
    }

    /// How long it took.
    pub fn duration(&self) -> Duration {
        self.0.duration
    }

    /// The size of what it wrote.
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }
}

impl RunMetadata {
    /// The time of the whole run, with any planning, initialising and waiting for its turn.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The bytes of results and intermediates that the run held, on the worker that held most.
    pub fn peak_bytes(&self) -> usize {
        self.loads.iter().map(|&(peak, _)| peak).fold(0, usize::max)
    }

    /// The bytes of tensors that passed between workers.
    pub fn bytes_sent(&self) -> usize {
        (self.loads.iter().map(|&(_, sent)| sent)).fold(0, usize::saturating_add)
    }

    /// The steps in the order that they began, or none unless the run was traced.
    pub fn steps(&self) -> &[StepMetadata] {
        &self.steps
    }

    /// The steps as JSON in the Trace Event Format, which Perfetto and `chrome://tracing` open.
    pub fn chrome_trace(&self) -> String {
        let micros = |duration: Duration| duration.as_nanos() as f64 / 1e3;
        let event = |step: &StepMetadata| {
            format!(
                r#"{{"name":{},"cat":"step","ph":"X","pid":{},"tid":{},"ts":{},"dur":{},"args":{{"device":{},"bytes":{},"sent":{},"work":{}}}}}"#,
                Json(&step.0.name),
                step.0.worker,
                step.0.thread,
                micros(step.0.start),
                micros(step.0.duration),
                Json(step.device().name()),
                step.0.bytes,
                step.0.sent,
                Json(&step.0.work),
            )
        };
        let events: Vec<String> = self.steps.iter().map(event).collect();
        format!("{{\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}

impl fmt::Display for RunMetadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<String> = self
            .steps
            .iter()
            .map(|step| printable(&step.0.name))
            .collect();
        let width = column_width(names.iter().map(String::as_str).chain(["step"]));
        let is_distributed = self.loads.len() > 1;
        let worker = |cell: &dyn fmt::Display| {
            if is_distributed {
                format!("  {cell:>6}")
            } else {
                String::new()
            }
        };
        if !self.steps.is_empty() {
            writeln!(
                f,
                "{:width$}{}  device  thread  {:>9}  {:>9}  {:>11}  work",
                "step",
                worker(&"worker"),
                "start",
                "time",
                "bytes"
            )?;
        }
        for (step, name) in self.steps.iter().zip(names) {
            writeln!(
                f,
                "{name:width$}{}  {:6}  {:6}  {:>9.1?}  {:>9.1?}  {:11}  {}",
                worker(&step.0.worker),
                step.device(),
                step.0.thread,
                step.0.start,
                step.0.duration,
                step.0.bytes,
                step.0.work
            )?;
        }
        for (worker, (peak, sent)) in self.loads.iter().enumerate().filter(|_| is_distributed) {
            writeln!(
                f,
                "worker {worker}: {peak} bytes at peak, {sent} bytes sent"
            )?;
        }
        let peak = count(self.peak_bytes(), "byte", "bytes");
        write!(f, "{:.1?} in all, {peak} at peak", self.duration)
    }
}

/// Text as a JSON string.
struct Json<'a>(&'a str);

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.chars().try_for_each(|c| match c {
            '"' | '\\' => write!(f, "\\{c}"),
            _ if c.is_control() => write!(f, "\\u{:04x}", u32::from(c)),
            _ => f.write_char(c),
        })?;
        f.write_char('"')
    }
}
