//! Times eingraph beside its Python and Rust peers on `workloads.json`, and prints Markdown.
//!
//! Every side runs as a child process, on the same cores and under the same allocator settings, in
//! alternating rounds. `docs/performance.md` gives the method.

mod chart;
mod formulas;
mod limits;
mod options;
mod ours;
#[cfg(feature = "peers")]
mod peers;
mod report;
mod timings;

use std::process::{Command, ExitCode};

use eingraph_benches::workloads::{self, Case};
use eingraph_benches::{Result, clock, host, page};

use limits::Limits;
use options::Options;
use timings::{Heap, Side, Timings};

/// A run of the suite, and what it has found.
struct Run {
    options: Options,
    cases: Vec<Case>,
    timings: Timings,
    limits: Option<Limits>,
}

fn main() -> ExitCode {
    eingraph_benches::exit_with(|| {
        let options = Options::parse()?;
        let cases = workloads::load(options.only.as_deref())?;
        match options.worker.as_deref() {
            None => compare(options, cases),
            Some("ours") => (cases.iter()).try_for_each(|case| ours::time(case, options.budget)),
            #[cfg(feature = "peers")]
            Some("peers") => peers::time(&cases, &options),
            Some("limits") => {
                println!("{}", Limits::measure(options.threads).to_json());
                Ok(())
            }
            Some(other) => Err(format!("no worker is called `{other}`").into()),
        }
    })
}

fn compare(options: Options, cases: Vec<Case>) -> Result<()> {
    host::pin_to_cores(options.threads)?;
    let mut run = Run {
        options,
        cases,
        timings: Timings::default(),
        limits: None,
    };
    let (rounds, mut results) = (run.options.rounds, 0);
    for round in 1..=rounds {
        for heap in run.options.heaps.clone() {
            let (outcome, seconds) = clock::timed(|| run.round(heap, round == 1));
            outcome?;
            eprintln!("round {round} of {rounds}, {}: {seconds:.0} s", heap.name());
            results = run.timings.check()?;
        }
    }
    if run.options.budget == 0.0 {
        println!("{results} results agree.\n{}", report::failures(&run));
        return Ok(());
    }
    let text = report::markdown(&run);
    print!("{text}");
    if run.options.write {
        std::fs::write(host::path("../docs").join(chart::FILE), chart::svg(&run))?;
        page::write("suite", &text)?;
    }
    Ok(())
}

impl Run {
    /// Gives each side one turn.
    fn round(&mut self, heap: Heap, is_first: bool) -> Result<()> {
        let mut sides = vec![Side::Ours];
        if self.options.full && heap == Heap::Warm {
            let mut command = worker("limits", heap, self.options.threads)?;
            let limits = Limits::from_json(&host::json_lines(&mut command)?[0])?;
            self.limits = Some(self.limits.map_or(limits, |known| known.max(limits)));
            sides.extend((self.options.threads > 1).then_some(Side::OneThread));
        }
        if self.options.peers {
            sides.push(Side::Python);
            sides.extend(cfg!(feature = "peers").then_some(Side::Rust));
        }
        for side in sides {
            let is_wanted = |case: &&Case| {
                side != Side::OneThread || self.limits.is_some_and(|x| x.is_compute_bound(case))
            };
            let names = self
                .cases
                .iter()
                .filter(is_wanted)
                .map(|case| &case.name[..]);
            let names = Vec::from_iter(names).join(",");
            if names.is_empty() {
                continue;
            }
            let mut command = self.command(side, heap)?;
            command.args([
                "--only",
                &names,
                "--budget",
                &self.options.budget.to_string(),
            ]);
            if !is_first && matches!(side, Side::Python | Side::Rust) {
                let contenders = self.timings.contenders(&self.cases, side, heap);
                command.args(["--variants", &Vec::from_iter(contenders).join(",")]);
            }
            self.timings
                .add(side, heap, &host::json_lines(&mut command)?)?;
        }
        Ok(())
    }

    fn command(&self, side: Side, heap: Heap) -> Result<Command> {
        let threads = self.options.threads;
        match side {
            Side::Ours => worker("ours", heap, threads),
            Side::OneThread => worker("ours", heap, 1),
            Side::Rust => worker("peers", heap, threads),
            Side::Python => {
                let mut command = host::python(&self.options.python, "peers.py");
                command.arg(host::path("workloads.json"));
                command.args(["--threads", &threads.to_string()]);
                command.args((heap == Heap::Warm).then_some("--warm-heap"));
                command.env_remove("GLIBC_TUNABLES");
                Ok(command)
            }
        }
    }
}

/// This program again, as a child that does one job.
fn worker(job: &str, heap: Heap, threads: usize) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--worker", job, "--threads", &threads.to_string()]);
    command.env("RAYON_NUM_THREADS", threads.to_string());
    // Without its pool, tensorcontract starts new threads for each call.
    command.env("TENSORCONTRACT_POOL", "on");
    match heap {
        Heap::Warm => command.env("GLIBC_TUNABLES", host::WARM_HEAP),
        Heap::Cold => command.env_remove("GLIBC_TUNABLES"),
    };
    Ok(command)
}
