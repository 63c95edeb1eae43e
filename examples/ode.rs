//! Fits the rates of a predator-prey model to noisy counts, in one graph: Gauss-Newton steps, each
//! solved by conjugate gradients, on a Jacobian that is taken through an adaptive solver.

#[path = "common/device.rs"]
mod device;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use eingraph::graph;
use lexopt::{Arg, Parser, ValueExt};
use ndarray::{Array1, array};

graph! {
    /// The Lotka-Volterra equations for the numbers of prey and predators.
    fn slope(y: f64[2], p: f64[4]) -> f64[2] {
        let rate[i] = y[i] * if i == 0 { p[0] - p[1] * y[1] } else { p[2] * y[0] - p[3] };
        rate
    }

    /// The numbers at each of the times. The method is Bogacki and Shampine's, of third order, and
    /// the difference from a step of second order chooses the length of the next step.
    fn solve<T>(start: f64[2], p: f64[4], times: f64[T]) -> f64[T, 2] {
        let mut path: f64[T, 2] = zeros();
        let mut y = start;
        let mut now: f64[] = 0;
        let mut stride: f64[] = 0.1;
        for n in 0..T {
            while now < times[n] {
                let h = minimum(stride, times[n] - now);
                let k1 = slope(y, p);
                let k2 = slope(y + h / 2 * k1, p);
                let k3 = slope(y + 3 * h / 4 * k2, p);
                let next = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9;
                let gap = h * (6 * k2 + 8 * k3 - 5 * k1 - 9 * slope(next, p)) / 72;
                // The lengths of the steps are a choice of ours, and no function of the rates.
                let error = stop_gradient(max[i](abs(gap[i]) / (1e-7 * (1 + abs(y[i])))));
                if error <= 1 {
                    (y, now) = (next, now + h);
                }
                stride = h * clamp(0.9 * pow(error, -1.0 / 3), 0.2, 5);
            }
            path[n, i] = y[i];
        }
        path
    }

    /// Solves `a @ x = b` for a positive definite `a`.
    fn conjugate_gradients<N>(a: f64[N, N], b: f64[N]) -> f64[N] {
        let (mut x, mut r, mut direction) = (0 * b, b, b);
        for _ in 0..4 * N {
            let before = r @ r;
            if before <= 1e-24 * (b @ b) {
                break;
            }
            let image = a @ direction;
            let length = before / (direction @ image);
            (x, r) = (x + length * direction, r - length * image);
            direction = r + (r @ r) / before * direction;
        }
        x
    }

    /// Counts err by a factor, so they are compared as logarithms. The rates are kept as logarithms
    /// too, which keeps them positive.
    fn misfit<T>(logs: f64[4], start: f64[2], times: f64[T], counts: f64[T, 2]) -> f64[T, 2] {
        log(solve(start, exp(logs), times) / counts)
    }

    /// The rates that fit best, their root-mean-square misfit, and the number of steps to them.
    /// Damping grows until a step lowers the misfit, as in Levenberg and Marquardt's method.
    fn fit<T>(guess: f64[4], start: f64[2], times: f64[T], counts: f64[T, 2]) -> (f64[4], f64[], i64[]) {
        let mut logs = log(guess);
        let mut damping: f64[] = 1;
        let mut best: f64[] = inf;
        let mut steps = 0;
        while steps < 200 {
            let r = misfit(logs, start, times, counts);
            let j = jacobian(r, logs);
            let normal[a, b] = sum[n, i](j[n, i, a] * j[n, i, b]) + if a == b { damping } else { 0 };
            let pull[a] = sum[n, i](j[n, i, a] * r[n, i]);
            let change = conjugate_gradients(normal, pull);
            let tried = misfit(logs - change, start, times, counts);
            best = mean[n, i](pow(r[n, i], 2));
            steps += 1;
            if max[a](abs(change[a])) < 1e-7 {
                break;
            } else if mean[n, i](pow(tried[n, i], 2)) < best {
                (logs, damping) = (logs - change, damping / 4);
            } else {
                damping *= 8;
            }
        }
        (exp(logs), sqrt(best), steps)
    }
}

const USAGE: &str = "\
Fits the four rates of a predator-prey model to counts that it makes up.

Usage: ode [--noise N] [--seed S] [--device cpu|gpu|cluster] [--plan]

  --noise N   Each count errs by a factor of up to e to the N, from 0 to 0.5. The default is 0.05.
  --seed S    Chooses the errors. The default is 0.
  --device D  Where to run. `gpu` and `cluster` need the features `gpu` and `mpi`. The default is `cpu`.
  --plan      Print the plan, and stop before running it.
  -h, --help  Print this text.

The last line is `rates A B C D`.";

const RATES: [f64; 4] = [1.5, 1.0, 1.0, 3.0];

fn run() -> Result<(), Box<dyn Error>> {
    let (mut noise, mut seed, mut device, mut only_plan) = (0.05, 0, String::from("cpu"), false);
    let (mut parser, mut out) = (Parser::from_env(), io::stdout());
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Long("noise") => noise = parser.value()?.parse()?,
            Arg::Long("seed") => seed = parser.value()?.parse()?,
            Arg::Long("device") => device = parser.value()?.string()?,
            Arg::Long("plan") => only_plan = true,
            Arg::Short('h') | Arg::Long("help") => return Ok(writeln!(out, "{USAGE}")?),
            other => return Err(other.unexpected().into()),
        }
    }
    if !(0.0..=0.5).contains(&noise) {
        return Err(format!("--noise takes a number from 0 to 0.5, not {noise}").into());
    }
    let fit = fit::prepare(&device::config(&device)?)?;

    let (start, times) = (array![1.0, 1.0], Array1::linspace(0.2, 4.0, 20));
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut counts = solve::run(&start, &RATES, &times)?;
    counts.mapv_inplace(|count| count * (noise * (2.0 * rng.f64() - 1.0)).exp());

    let guess = array![1.0, 1.5, 1.5, 2.0];
    if only_plan {
        return Ok(writeln!(
            out,
            "{}",
            fit.plan(&guess, &start, &times, &counts)?
        )?);
    }
    let (rates, misfit, steps) = fit.run(&guess, &start, &times, &counts)?;
    writeln!(
        out,
        "{steps} steps from {guess} to a misfit of {misfit:.4}; the true rates are {RATES:?}"
    )?;
    Ok(writeln!(
        out,
        "rates {:.6} {:.6} {:.6} {:.6}",
        rates[0], rates[1], rates[2], rates[3]
    )?)
}

fn main() -> ExitCode {
    // A reader that has seen enough, such as `head`, is no failure.
    let is_unread = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match run() {
        Err(error) if !error.downcast_ref().is_some_and(is_unread) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
