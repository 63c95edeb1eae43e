//! A plan as users see it: its steps, its arithmetic and its memory.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use eingraph_ir::count;

use super::executable::Executable;
use crate::cluster::team::{Report, SHOWN};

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
pub struct Plan(pub(super) Arc<Executable>);

impl Plan {
    /// The real multiplications and additions in the plan's contractions, on all workers.
    pub fn flops(&self) -> f64 {
        self.0.schedule.flops()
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
        let cluster = self.0.cluster.as_ref();
        let nanoseconds =
            cluster.map_or_else(|| self.0.schedule.cost(), |cluster| cluster.nanoseconds);
        Duration::try_from_secs_f64(nanoseconds / 1e9).unwrap_or(Duration::MAX)
    }

    fn reports(&self) -> &[Report] {
        self.0.others().map_or(&[], |others| &others.reports)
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
            return self.0.schedule.table();
        }
        let (mut text, own) = (String::new(), Report::new(&self.0.schedule, 0));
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
