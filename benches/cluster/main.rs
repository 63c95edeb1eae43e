//! Times one rank against two, measures the memory of four, and prints the cost model's predictions.
//!
//! It starts each job under Open MPI on this machine. `docs/performance.md` gives the method.

mod jobs;
mod predictions;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use eingraph_benches::clock::timed;
use eingraph_benches::page::{duration, figure, table};
use eingraph_benches::{Result, host, page};
use lexopt::prelude::*;
use serde_json::Value;

const USAGE: &str = "\
Usage: cargo bench --bench cluster --features mpi -- [OPTIONS]

  --rounds N  alternating rounds [default: 3]
  --tcp       pass messages over TCP, and not through shared memory
  --predict   print only the predictions, which needs no MPI
  --write     put the results in docs/";

fn main() -> ExitCode {
    eingraph_benches::exit_with(run)
}

fn run() -> Result<()> {
    let (mut rounds, mut transport, mut measures, mut write) = (3, "shared", true, false);
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("rounds") => rounds = parser.value()?.parse::<std::num::NonZero<_>>()?.get(),
            Long("tcp") => transport = "tcp",
            Long("predict") => measures = false,
            Long("write") => write = true,
            Long("job") => return jobs::run(&parser.value()?.string()?),
            // Cargo passes this to every benchmark.
            Long("bench") => {}
            Long("help") | Short('h') => {
                println!("{USAGE}");
                return Ok(());
            }
            _ => return Err(argument.unexpected().into()),
        }
    }
    let measured = measures.then(|| measure(rounds, transport)).transpose()?;
    let texts = [
        ("performance", "cluster", measured),
        ("cluster", "predictions", Some(predictions::table()?)),
    ];
    for (page, name, text) in texts {
        print!("{}", text.as_deref().unwrap_or_default());
        if let Some(text) = text.filter(|_| write) {
            page::write_in(page, name, &text)?;
        }
    }
    Ok(())
}

fn measure(rounds: usize, transport: &str) -> Result<String> {
    host::pin_to_cores(2)?;
    let launch = |ranks: usize, program: &OsStr| {
        let mut command = Command::new(host::path("../tests/cluster/launch.sh"));
        command.args([&ranks.to_string(), transport]).arg(program);
        command
    };
    let (ours, circuit) = (std::env::current_exe()?, build_circuit()?);
    let job = |ranks: usize, name: &str| -> Result<Value> {
        let lines = host::json_lines(launch(ranks, ours.as_ref()).args(["--job", name]))?;
        Ok(lines
            .into_iter()
            .next_back()
            .ok_or("a job has printed nothing")?)
    };
    let number = |report: &Value, key: &str| report[key].as_f64().unwrap_or(f64::NAN);

    // For each case, the seconds and the result of each round on one rank and on two.
    let mut samples: [[Vec<(f64, f64)>; 2]; 3] = Default::default();
    for round in 1..=rounds {
        eprintln!("round {round} of {rounds}");
        for ranks in [1, 2] {
            let mut command = launch(ranks, circuit.as_ref());
            let (text, whole) =
                timed(|| host::output(command.args(["--device", "cluster", "--threads", "1"])));
            let text = text?;
            let after = |words: &str| -> Result<f64> {
                let rest = text
                    .split_once(words)
                    .and_then(|(_, rest)| rest.split(' ').next());
                Ok(rest
                    .ok_or(format!("circuit has not printed `{words}`"))?
                    .parse()?)
            };
            let product = job(ranks, "product")?;
            samples[0][ranks - 1].push((after("ran for ")?, after("amplitude ")?));
            samples[1][ranks - 1].push((whole, after("amplitude ")?));
            samples[2][ranks - 1].push((number(&product, "seconds"), number(&product, "result")));
        }
    }
    let titles = [
        "`circuit`, the contraction",
        "`circuit`, the whole job",
        "4096³ product in `f32`",
    ];
    let mut times = Vec::new();
    for (title, [one, two]) in titles.into_iter().zip(samples) {
        check(title, one[0].1, two[0].1)?;
        let best = |samples: &[(f64, f64)]| {
            samples
                .iter()
                .map(|sample| sample.0)
                .fold(f64::NAN, f64::min)
        };
        let ratios = one.iter().zip(&two).map(|(one, two)| one.0 / two.0);
        let [low, high] =
            [f64::min, f64::max].map(|pick| figure(ratios.clone().fold(f64::NAN, pick)));
        let [one, two] = [best(&one), best(&two)];
        times.push(vec![
            title.into(),
            duration(one),
            duration(two),
            figure(one / two),
            format!("{low} to {high}"),
        ]);
    }

    let alone = host::json_lines(Command::new(&ours).args(["--job", "memory_alone"]))?;
    let (alone, shared) = (
        alone.last().ok_or("a job has printed nothing")?,
        job(4, "memory")?,
    );
    check("memory", number(alone, "result"), number(&shared, "result"))?;
    let [alone, shared] = [alone, &shared].map(|report| number(report, "peak") / 1e6);
    let memory = vec![
        "a 1 GiB variable, updated and summed".into(),
        figure(alone),
        figure(shared),
        figure(shared / alone),
    ];
    Ok([
        host::describe("cluster --features mpi", 1, &[]) + "\n",
        table(
            &["Case", "1 rank", "2 ranks", "Speed-up", "In each round"],
            &times,
        ),
        table(
            &[
                "Case",
                "One process, MB",
                "The largest of 4 ranks, MB",
                "Ratio",
            ],
            &[memory],
        ),
    ]
    .concat())
}

fn check(case: &str, one: f64, several: f64) -> Result<()> {
    match (several / one - 1.0).abs() < 1e-4 {
        true => Ok(()),
        false => Err(format!("{case}: {several} on several ranks, but {one} on one").into()),
    }
}

fn build_circuit() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(host::path(".."));
    cargo.args([
        "build",
        "--release",
        "--package",
        "eingraph-workspace",
        "--features",
        "mpi",
    ]);
    let built = host::json_lines(cargo.args(["--example", "circuit", "--message-format", "json"]))?;
    let path = built
        .iter()
        .find_map(|message| message["executable"].as_str());
    Ok(path.ok_or("cargo has built no `circuit`")?.into())
}
