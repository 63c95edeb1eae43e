//! One amplitude of a random quantum circuit, as a tensor network that is built at run time and
//! sliced to fit a memory limit. `--help` says how to run it.

#[path = "common/device.rs"]
mod device;

use std::error::Error;
use std::f64::consts::PI;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::process::ExitCode;
use std::time::Instant;

use eingraph::{AnyTensor, Config, Graph, RunOptions, Session, c64, feeds};
use indicatif::{BinaryBytes, ProgressBar, ProgressStyle};
use lexopt::{Arg, Parser, ValueExt};
use ndarray::{Array2, array};

const USAGE: &str = "\
Computes one amplitude of a random quantum circuit on a grid of qubits.

Usage: circuit [--seed S] [--threads T] [--rows R] [--columns C] [--depth D] [--memory BYTES]
               [--device cpu|gpu|cluster] [--plan]

  --seed S        Chooses the gates and the measured bits, but not the cost. The default is 0.
  --threads T     How many threads to use. It changes no digit. The default is one for each core.
  --rows R        The height of the grid. The default is 6.
  --columns C     Its width. The default is 6.
  --depth D       The number of cycles of one- and two-qubit gates. The default is 12.
  --memory BYTES  The limit on intermediate tensors, as in 4096, 64K or 2G. The default is 64M.
  --device D      With `cluster`, the ranks of an MPI job share the slices, each with those threads and
                  that memory. That needs the feature `mpi`, and `gpu` needs its own. The default is `cpu`.
  --plan          Print the plan, and stop before running it.
  -h, --help      Print this text.

Up to 20 qubits, the result is checked against a state vector.
The last line is `amplitude RE IM`.";

const MAX_CHECKED_QUBITS: usize = 20;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Circuit {
    gates: Vec<Gate>,
    /// The outcome whose amplitude is wanted: a bit for each qubit. All qubits start as 0.
    bits: Vec<bool>,
}

struct Gate {
    qubits: Vec<usize>,
    /// Rows are the states after the gate. The first qubit is the most significant bit.
    unitary: Array2<c64>,
}

impl Circuit {
    /// Each cycle turns every qubit at random, then couples one of the four sets of disjoint
    /// neighbours in the grid.
    fn random(rows: usize, columns: usize, depth: usize, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut gates = Vec::new();
        let mut apply = |qubits, unitary| gates.push(Gate { qubits, unitary });
        for cycle in 0..depth {
            for qubit in 0..rows * columns {
                apply(vec![qubit], random_rotation(&mut rng));
            }
            for qubit in 0..rows * columns {
                let (position, length, stride) = match cycle % 2 {
                    0 => (qubit % columns, columns, 1),
                    _ => (qubit / columns, rows, columns),
                };
                if position % 2 == cycle / 2 % 2 && position + 1 < length {
                    apply(vec![qubit, qubit + stride], fsim(PI / 3.0, PI / 6.0));
                }
            }
        }
        let bits = (0..rows * columns).map(|_| rng.bool()).collect();
        Self { gates, bits }
    }

    /// The tensors whose contraction is the amplitude, and the labels of their axes. A label is a
    /// piece of one qubit's wire, between two tensors.
    fn network(&self, graph: &Graph) -> Result<(Vec<AnyTensor>, Vec<Vec<usize>>)> {
        let basis = |bit: bool| graph.constant(&[!bit, bit].map(|x| c64::from(f64::from(x))));
        let mut wires: Vec<usize> = (0..self.bits.len()).collect();
        let mut unused = wires.len();
        let mut tensors = Vec::new();
        for &wire in &wires {
            tensors.push((basis(false)?, vec![wire]));
        }
        for Gate { qubits, unitary } in &self.gates {
            let before: Vec<usize> = qubits.iter().map(|&qubit| wires[qubit]).collect();
            for &qubit in qubits {
                wires[qubit] = unused;
                unused += 1;
            }
            let after = qubits.iter().map(|&qubit| wires[qubit]);
            let gate = graph.constant(&unitary.to_shape(vec![2; 2 * qubits.len()])?)?;
            tensors.push((gate, after.chain(before).collect()));
        }
        for (&wire, &bit) in wires.iter().zip(&self.bits) {
            tensors.push((basis(bit)?, vec![wire]));
        }
        Ok(tensors.into_iter().unzip())
    }

    /// The same amplitude without eingraph, from all 2ⁿ of them.
    fn amplitude_by_state_vector(&self) -> c64 {
        let mut state = vec![c64::ZERO; 1 << self.bits.len()];
        state[0] = c64::ONE;
        for Gate { qubits, unitary } in &self.gates {
            // Where the gate's basis states lie, from the one in which its qubits are all 0.
            let offsets = qubits.iter().fold(vec![0], |offsets, qubit| {
                offsets.iter().flat_map(|&o| [o, o | 1 << qubit]).collect()
            });
            let (mask, mut old) = (offsets[offsets.len() - 1], Vec::new());
            let matrix: Vec<c64> = unitary.iter().copied().collect();
            for base in (0..state.len()).filter(|base| base & mask == 0) {
                old.clear();
                old.extend(offsets.iter().map(|offset| state[base | offset]));
                for (offset, row) in offsets.iter().zip(matrix.chunks(old.len())) {
                    state[base | offset] = row.iter().zip(&old).map(|(u, x)| u * x).sum();
                }
            }
        }
        let bits = self.bits.iter();
        state[bits.rfold(0, |place, &bit| 2 * place + usize::from(bit))]
    }
}

/// Uniform over SU(2).
fn random_rotation(rng: &mut fastrand::Rng) -> Array2<c64> {
    let share = rng.f64();
    let [a, b] = [share, 1.0 - share].map(|p| c64::from_polar(p.sqrt(), 2.0 * PI * rng.f64()));
    array![[a, -b.conj()], [b, a.conj()]]
}

/// Swaps two qubits by the angle `theta`, and turns the phase by `phi` if both are 1.
fn fsim(theta: f64, phi: f64) -> Array2<c64> {
    let (o, stay, swap) = (c64::ZERO, theta.cos().into(), -c64::I * theta.sin());
    array![
        [c64::ONE, o, o, o],
        [o, stay, swap, o],
        [o, swap, stay, o],
        [o, o, o, c64::cis(-phi)],
    ]
}

fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let circuit = Circuit::random(options.rows, options.columns, options.depth, options.seed);
    let (qubits, gates) = (circuit.bits.len(), circuit.gates.len());
    let graph = Graph::new();
    let (tensors, labels) = circuit.network(&graph)?;
    let amplitude = AnyTensor::contract(&tensors, &labels, &[])?.typed::<c64, ()>()?;
    writeln!(
        out,
        "{qubits} qubits, {gates} gates, {} tensors",
        tensors.len()
    )?;

    // The planner searches for an order of the products, and slices it until it fits.
    let config = (options.config.clone())
        .threads(options.threads)
        .memory_limit(options.memory);
    let session = Session::with_config(&graph, &config);
    let plan = session.plan(&amplitude, feeds![]);
    let plan = plan.map_err(|e| format!("{e}\nhelp: raise --memory, or try a smaller circuit"))?;
    let (flops, peak) = (plan.flops(), BinaryBytes(plan.peak_bytes() as u64));
    writeln!(out, "planned: {flops:.2e} flops, in {peak}")?;
    if plan.workers() > 1 {
        writeln!(out, "shared by {} workers", plan.workers())?;
    }
    if options.plan {
        return Ok(writeln!(out, "{plan}")?);
    }

    let style = ProgressStyle::with_template("contracting {wide_bar} {percent}%, {eta} left")?;
    let bar = ProgressBar::new(1000).with_style(style);
    let watch = RunOptions::default().progress(|at| bar.set_position((1e3 * at.fraction()) as u64));
    let start = Instant::now();
    let (amplitude, _) = session.run_with(&amplitude, feeds![], &watch)?;
    bar.finish_and_clear();
    let seconds = start.elapsed().as_secs_f64();
    let rate = flops / seconds / 1e9;
    writeln!(out, "ran for {seconds:.2} s, at {rate:.1} GFLOP/s")?;

    if qubits <= MAX_CHECKED_QUBITS {
        let expected = circuit.amplitude_by_state_vector();
        let typical = 0.5_f64.powi(qubits as i32).sqrt();
        let agrees = (amplitude - expected).norm() < 1e-10 * typical;
        if !agrees {
            return Err(format!("got {amplitude:e}, but a state vector gives {expected:e}").into());
        }
        writeln!(out, "a state vector agrees")?;
    }
    writeln!(out, "amplitude {:e} {:e}", amplitude.re, amplitude.im)?;
    Ok(())
}

struct Options {
    seed: u64,
    /// 0 is one for each core.
    threads: usize,
    rows: usize,
    columns: usize,
    depth: usize,
    memory: usize,
    config: Config,
    plan: bool,
}

/// `None` asks for help.
fn parse(mut parser: Parser) -> Result<Option<Options>> {
    let mut options = Options {
        seed: 0,
        threads: 0,
        rows: 6,
        columns: 6,
        depth: 12,
        memory: 64 << 20,
        config: Config::default(),
        plan: false,
    };
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Long("seed") => {
                options.seed = number(&mut parser, "--seed", 0..=usize::MAX)? as u64
            }
            Arg::Long("threads") => options.threads = number(&mut parser, "--threads", 1..=4096)?,
            Arg::Long("rows") => options.rows = number(&mut parser, "--rows", 1..=16)?,
            Arg::Long("columns") => options.columns = number(&mut parser, "--columns", 1..=16)?,
            Arg::Long("depth") => options.depth = number(&mut parser, "--depth", 0..=64)?,
            Arg::Long("memory") => options.memory = bytes(&parser.value()?.string()?)?,
            Arg::Long("device") => options.config = device::config(&parser.value()?.string()?)?,
            Arg::Long("plan") => options.plan = true,
            Arg::Long("help") | Arg::Short('h') => return Ok(None),
            _ => return Err(format!("{}; see --help", argument.unexpected()).into()),
        }
    }
    Ok(Some(options))
}

fn number(parser: &mut Parser, option: &str, range: RangeInclusive<usize>) -> Result<usize> {
    let (text, low, high) = (parser.value()?.string()?, range.start(), range.end());
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or(format!("{option} takes a number from {low} to {high}, not `{text}`").into())
}

fn bytes(text: &str) -> Result<usize> {
    let units = [("", 1), ("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30)];
    let bytes = units.into_iter().find_map(|(suffix, unit)| {
        let count: usize = text.strip_suffix(suffix)?.parse().ok()?;
        count.checked_mul(unit)
    });
    bytes.ok_or(format!("--memory takes a size such as 4096, 64K or 2G, not `{text}`").into())
}

fn main() -> ExitCode {
    let outcome = parse(Parser::from_env()).and_then(|options| match options {
        Some(options) => run(&options, &mut io::stdout()),
        None => Ok(writeln!(io::stdout(), "{USAGE}")?),
    });
    // A reader that has seen enough, such as `head`, is no failure.
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(is_closed) => {
            writeln!(io::stderr(), "error: {error}").ok();
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
