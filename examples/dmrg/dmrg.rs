//! The ground state of an open spin-½ Heisenberg chain, H = Σ Sᵢ·Sᵢ₊₁, by two-site DMRG.
//!
//! The state is a matrix product state. eingraph does its contractions, and faer the
//! decompositions. `--help` says how to run it.

use std::error::Error;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::process::ExitCode;

use eingraph::graph;
use faer::{Mat, Side};
use indicatif::{ProgressBar, ProgressStyle};
use lexopt::{Arg, Parser, ValueExt};
use ndarray::{Array1, Array3, Array4, Array5, Axis, array, s};

// A block holds all sites to one side, as [bra, operator, ket]. A site is [left, spin, right].
graph! {
    /// Takes a site into the block on its left.
    fn grow_left<A, B, W>(left: f64[A, W, A], site: f64[A, 2, B], h: f64[W, W, 2, 2]) -> f64[B, W, B] {
        let grown[b, v, y] = left[a, u, x] * site[a, s, b] * h[u, v, s, p] * site[x, p, y];
        grown
    }

    /// Takes a site into the block on its right.
    fn grow_right<A, B, W>(right: f64[B, W, B], site: f64[A, 2, B], h: f64[W, W, 2, 2]) -> f64[A, W, A] {
        let grown[a, u, x] = site[a, s, b] * h[u, v, s, p] * site[x, p, y] * right[b, v, y];
        grown
    }

    fn join<A, M, B>(first: f64[A, 2, M], second: f64[M, 2, B]) -> f64[A, 2, 2, B] {
        let pair[a, s, t, b] = first[a, s, m] * second[m, t, b];
        pair
    }

    fn combine<K, A, B>(weights: f64[K], basis: f64[K, A, 2, 2, B]) -> f64[A, 2, 2, B] {
        let pair[...] = weights[k] * basis[k, ...];
        pair
    }

    fn project_out<K, A, B>(pair: f64[A, 2, 2, B], basis: f64[K, A, 2, 2, B]) -> f64[A, 2, 2, B] {
        let overlaps[k] = sum[...](basis[k, ...] * pair[...]);
        pair - combine(overlaps, basis)
    }

    /// From the newest vector of the basis: the next entries of the tridiagonal matrix, on and
    /// beside its diagonal, and the next vector.
    fn lanczos_step<K, A, B, W>(
        left: f64[A, W, A],
        right: f64[B, W, B],
        h: f64[W, W, 2, 2],
        pair: f64[A, 2, 2, B],
        basis: f64[K, A, 2, 2, B],
    ) -> (f64[], f64[], f64[A, 2, 2, B]) {
        // The planner orders this product of five, so its cost grows only as the cube of the bond.
        let image[a, s, t, b] =
            left[a, u, x] * h[u, v, s, p] * h[v, w, t, q] * right[b, w, y] * pair[x, p, q, y];
        let alpha = sum[...](pair[...] * image[...]);
        // The second pass removes what rounding left in the first.
        let rest = project_out(project_out(image, basis), basis);
        let beta = sqrt(sum[...](rest[...] * rest[...]));
        (alpha, beta, rest / beta)
    }
}

const USAGE: &str = "\
Finds the ground state of an open spin-1/2 Heisenberg chain by two-site DMRG.

Usage: dmrg [--sites N] [--bond D] [--sweeps K]

  --sites N   The length of the chain. The default is 100.
  --bond D    How many states to keep at each bond. The default is 32.
  --sweeps K  Stop after this many sweeps, if the energy is still falling. The default is 10.
  -h, --help  Print this text.

It first checks itself against exact diagonalisation on up to 10 sites, and fails if they differ.
The last line is `energy E`.";

const MAX_CHECKED_SITES: usize = 10;

/// A pair need not converge in one visit, since the next sweep starts from it.
const LANCZOS_STEPS: usize = 8;

/// Sweeping ends when it lowers the energy by less than this, for each site.
const CONVERGED: f64 = 1e-11;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Chain {
    h: Array4<f64>,
    sites: Vec<Array3<f64>>,
    /// A stack with the blocks of the first 0, 1, 2, … sites, up to the pair that is optimised.
    left: Vec<Array3<f64>>,
    /// The same from the other end.
    right: Vec<Array3<f64>>,
}

impl Chain {
    /// Starts from alternating spins.
    fn new(length: usize) -> Result<Self> {
        let unit = |extent, at| Array3::from_shape_fn((1, extent, 1), |i| f64::from(i.1 == at));
        let (h, sites) = (hamiltonian(), (0..length).map(|i| unit(2, i % 2)));
        let (sites, left, mut right) = (Vec::from_iter(sites), vec![unit(5, 4)], vec![unit(5, 0)]);
        for (block, site) in sites[2..].iter().rev().enumerate() {
            right.push(grow_right::run(&right[block], site, &h)?);
        }
        Ok(Self {
            h,
            sites,
            left,
            right,
        })
    }

    /// Optimises each pair of sites, there and back. Gives the energy, and the most weight that
    /// was discarded at a bond.
    fn sweep(&mut self, bond: usize, bar: &ProgressBar) -> Result<(f64, f64)> {
        let last = self.sites.len() - 2;
        let (mut energy, mut most_discarded) = (0.0, 0.0_f64);
        let there = (0..last).map(|i| (i, true));
        for (i, rightwards) in there.chain((0..=last).rev().map(|i| (i, false))) {
            let (left, right) = (&self.left[i], &self.right[last - i]);
            let pair = join::run(&self.sites[i], &self.sites[i + 1])?;
            let (lowest, pair) = lanczos(left, right, &self.h, pair)?;
            let (first, second, discarded) = split(&pair, bond, rightwards)?;
            if rightwards {
                self.left.push(grow_left::run(left, &first, &self.h)?);
                self.right.pop();
            } else if i > 0 {
                self.right.push(grow_right::run(right, &second, &self.h)?);
                self.left.pop();
            }
            (self.sites[i], self.sites[i + 1]) = (first, second);
            (energy, most_discarded) = (lowest, most_discarded.max(discarded));
            bar.inc(1);
        }
        Ok((energy, most_discarded))
    }
}

/// One site of the matrix product operator, as [left, right, bra, ket]. A term starts in row 4 and
/// ends in column 0, and S·S is ½(S⁺S⁻ + S⁻S⁺) + SᶻSᶻ.
fn hamiltonian() -> Array4<f64> {
    let identity = array![[1.0, 0.0], [0.0, 1.0]];
    let raise = array![[0.0, 1.0], [0.0, 0.0]];
    let lower = array![[0.0, 0.0], [1.0, 0.0]];
    let z = array![[0.5, 0.0], [0.0, -0.5]];
    let mut h = Array4::zeros((5, 5, 2, 2));
    h.slice_mut(s![0, 0, .., ..]).assign(&identity);
    h.slice_mut(s![4, 4, .., ..]).assign(&identity);
    let terms = [(0.5, &raise, &lower), (0.5, &lower, &raise), (1.0, &z, &z)];
    for (term, (weight, first, second)) in (1..).zip(terms) {
        h.slice_mut(s![4, term, .., ..]).scaled_add(weight, first);
        h.slice_mut(s![term, 0, .., ..]).assign(second);
    }
    h
}

/// The lowest energy and its state in the Krylov space of `pair`, which has norm 1.
fn lanczos(
    left: &Array3<f64>,
    right: &Array3<f64>,
    h: &Array4<f64>,
    mut pair: Array4<f64>,
) -> Result<(f64, Array4<f64>)> {
    let (a, _, _, b) = pair.dim();
    // The rows that are still zero do no harm, and one shape needs only one plan.
    let mut basis = Array5::zeros((LANCZOS_STEPS, a, 2, 2, b));
    let mut tridiagonal = Mat::<f64>::zeros(LANCZOS_STEPS + 1, LANCZOS_STEPS);
    let (mut size, mut beta) = (0, 1.0);
    while size < LANCZOS_STEPS && beta > 1e-10 {
        basis.index_axis_mut(Axis(0), size).assign(&pair);
        (tridiagonal[(size, size)], beta, pair) = lanczos_step::run(left, right, h, &pair, &basis)?;
        tridiagonal[(size + 1, size)] = beta;
        size += 1;
    }
    let eigen = (tridiagonal.get(..size, ..size)).self_adjoint_eigen(Side::Lower);
    let eigen = eigen.map_err(|error| format!("Lanczos failed: {error:?}"))?;
    let mut weights = Array1::zeros(LANCZOS_STEPS);
    (0..size).for_each(|k| weights[k] = eigen.U()[(k, 0)]);
    Ok((eigen.S()[0], combine::run(&weights, &basis)?))
}

/// Two sites with at most `bond` states between them, and the weight of the states left out. The
/// singular values go with the site that the sweep moves on to, so the other is an isometry.
fn split(
    pair: &Array4<f64>,
    bond: usize,
    rightwards: bool,
) -> Result<(Array3<f64>, Array3<f64>, f64)> {
    let (a, _, _, b) = pair.dim();
    let svd = Mat::from_fn(2 * a, 2 * b, |i, j| pair[[i / 2, i % 2, j / b, j % b]]).thin_svd();
    let svd = svd.map_err(|error| format!("the SVD failed: {error:?}"))?;
    let values = svd.S().column_vector();
    let kept = bond.min(values.nrows());
    let norm = values.get(..kept).norm_l2();
    let mut first = Array3::from_shape_fn((a, 2, kept), |(i, s, m)| svd.U()[(2 * i + s, m)]);
    let mut second = Array3::from_shape_fn((kept, 2, b), |(m, t, j)| svd.V()[(t * b + j, m)]);
    let weights = Array1::from_shape_fn(kept, |m| values[m] / norm);
    match rightwards {
        true => second *= &weights.to_shape((kept, 1, 1))?,
        false => first *= &weights,
    }
    Ok((first, second, values.get(kept..).squared_norm_l2()))
}

/// Sweeps until the energy settles, and gives it.
fn ground_energy(options: &Options, log: &mut impl Write) -> Result<f64> {
    let (mut chain, mut energy) = (Chain::new(options.sites)?, f64::INFINITY);
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} pairs")?;
    for sweep in 1..=options.sweeps {
        let bar = ProgressBar::new(2 * options.sites as u64 - 3).with_style(style.clone());
        bar.set_message(format!("sweep {sweep}"));
        let (new, lost) = chain.sweep(options.bond, &bar)?;
        bar.finish_and_clear();
        writeln!(log, "sweep {sweep:2}: {new:.10}, discarding {lost:.1e}")?;
        let gain = std::mem::replace(&mut energy, new) - new;
        if gain < CONVERGED * options.sites as f64 {
            break;
        }
    }
    Ok(energy)
}

/// The lowest eigenvalue of H as a dense matrix, on the states with half of their spins up.
fn exact_energy(sites: usize) -> Result<f64> {
    let states = (0..1_usize << sites).filter(|state| state.count_ones() as usize == sites / 2);
    let states: Vec<usize> = states.collect();
    let h = Mat::<f64>::from_fn(states.len(), states.len(), |i, j| {
        // S·S is half of the swap of two spins, less a quarter.
        let term = |site: usize| {
            let differ = ((states[j] >> site) ^ (states[j] >> (site + 1))) & 1;
            let swapped = states[j] ^ ((3 * differ) << site);
            0.5 * f64::from(states[i] == swapped) - 0.25 * f64::from(i == j)
        };
        (0..sites - 1).map(term).sum()
    });
    let values = h.self_adjoint_eigenvalues(Side::Lower);
    Ok(values.map_err(|error| format!("exact diagonalisation failed: {error:?}"))?[0])
}

fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let sites = options.sites.min(MAX_CHECKED_SITES);
    // This many states hold any state of the short chain.
    let short = Options {
        sites,
        bond: 1 << (sites / 2),
        sweeps: 20,
    };
    let found = ground_energy(&short, &mut io::sink())?;
    let exact = exact_energy(sites)?;
    let both = format!("DMRG gives {found:.10} and exact diagonalisation {exact:.10}");
    let agrees = (found - exact).abs() < 1e-9;
    if !agrees {
        return Err(format!("the check on {sites} sites failed: {both}").into());
    }
    writeln!(out, "On {sites} sites, {both}.")?;

    let Options { sites, bond, .. } = *options;
    writeln!(out, "On {sites} sites, keeping {bond} states:")?;
    let energy = ground_energy(options, out)?;
    let (each, bethe) = (energy / sites as f64, 0.25 - 2_f64.ln());
    writeln!(out, "{each:.6} a site; an endless chain has {bethe:.6}")?;
    Ok(writeln!(out, "energy {energy:.12}")?)
}

struct Options {
    sites: usize,
    bond: usize,
    sweeps: usize,
}

/// `None` asks for help.
fn parse(mut parser: Parser) -> Result<Option<Options>> {
    let mut options = Options {
        sites: 100,
        bond: 32,
        sweeps: 10,
    };
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Long("sites") => options.sites = number(&mut parser, "--sites", 2..=10_000)?,
            Arg::Long("bond") => options.bond = number(&mut parser, "--bond", 1..=4096)?,
            Arg::Long("sweeps") => options.sweeps = number(&mut parser, "--sweeps", 1..=1000)?,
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
