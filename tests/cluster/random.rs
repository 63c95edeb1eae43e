//! Random graphs give on 1 to 6 ranks what they give in one process.

use std::ops::Range;

use eingraph::{Error, Plan, Session};

use crate::exact;
use crate::generator::{Case, Style};
use crate::job::{EVERY_WAY, config, eager, on};
use crate::support::difference;

/// Each size of cluster has seeds of its own.
fn seeds(workers: usize, count: u64) -> Range<u64> {
    let rounds = std::env::var("CLUSTER_ROUNDS").map_or(1, |text| text.parse().unwrap());
    let first = 1_000_000 * workers as u64;
    first..first + count * rounds
}

/// Shows that the plans of several workers reach what they are meant to.
#[track_caller]
fn assert_seen(workers: usize, plans: &[Plan], least: usize, marks: &[&str]) {
    let texts: Vec<String> = plans.iter().map(Plan::to_string).collect();
    for mark in marks.iter().filter(|_| workers > 1) {
        let seen = texts.iter().filter(|text| text.contains(mark)).count();
        assert!(seen >= least, "only {seen} plans have `{mark}`");
    }
}

#[test]
fn every_primitive_gives_the_same_values_wherever_it_runs() {
    on(&EVERY_WAY, |cluster| {
        let mut plans = Vec::new();
        for seed in seeds(cluster.workers(), 240) {
            let case = exact::Case::new(seed, [0, 40, 90][seed as usize % 3])?;
            let config = match seed % 8 {
                0 => config(cluster),
                1 => eager(cluster).optimize(false),
                2 | 3 => eager(cluster).memory_limit(12_000),
                _ => eager(cluster),
            };
            let (ours, alone) = (
                Session::with_config(&case.graph, &config),
                Session::new(&case.graph),
            );
            let plan = match ours.plan(&case.fetches, case.feeds()) {
                Err(Error::OutOfMemory { limit: Some(_), .. }) => continue,
                plan => plan?,
            };
            for run in 0..3 {
                let found = match ours.run(&case.fetches, case.feeds()) {
                    Err(Error::OutOfMemory { limit: Some(_), .. }) => break,
                    found => found?,
                };
                let expected = alone.run(&case.fetches, case.feeds())?;
                assert!(
                    found == expected,
                    "seed {seed}, run {run}\n{}\n{plan}",
                    case.graph
                );
            }
            if !matches!(seed % 8, 2 | 3) {
                let variables = case.graph.variables();
                assert!(
                    ours.get(&variables)? == alone.get(&variables)?,
                    "seed {seed}"
                );
            }
            plans.push(plan);
        }
        let marks = [
            "send",
            "receive",
            "all-reduce",
            "wait for all",
            "steps of",
            "steps while",
            "branch:",
            "gather",
            "scatter",
            "uniform",
        ];
        assert_seen(cluster.workers(), &plans, 3, &marks);
        Ok(())
    });
}

#[test]
fn models_of_floats_agree_to_rounding() {
    const STYLE: Style = Style {
        extents: &[(2, 5), (30, 70), (64, 130)],
        max_size: 40_000,
        specials: &[],
    };
    on(&EVERY_WAY, |cluster| {
        let mut plans = Vec::new();
        for seed in seeds(cluster.workers(), 40) {
            let specials: &[f64] = if seed % 4 == 0 { &[f64::NAN] } else { &[] };
            let case = Case::new(seed, Style { specials, ..STYLE })?;
            let expected = Session::new(&case.graph).run(&case.fetches, case.feeds())?;
            let session = Session::with_config(&case.graph, &eager(cluster));
            let plan = session.plan(&case.fetches, case.feeds())?;
            for (found, expected) in session
                .run(&case.fetches, case.feeds())?
                .iter()
                .zip(&expected)
            {
                if let Some(difference) = difference(found, expected) {
                    panic!("seed {seed}: {difference}\n{}\n{plan}", case.graph);
                }
            }
            plans.push(plan);
        }
        assert_seen(cluster.workers(), &plans, 20, &["workers,"]);
        Ok(())
    });
}

#[cfg(feature = "gpu")]
#[test]
fn each_worker_runs_its_piece_on_its_gpu() {
    on(&[(2, crate::job::Over::Shared)], |cluster| {
        let mut plans = Vec::new();
        for seed in seeds(cluster.workers(), 25) {
            let case = exact::Case::new(seed, 50)?;
            let ours =
                Session::with_config(&case.graph, &eager(cluster).device(eingraph::Device::Gpu));
            let (plan, alone) = (
                ours.plan(&case.fetches, case.feeds())?,
                Session::new(&case.graph),
            );
            for _ in 0..2 {
                let [found, expected] =
                    [&ours, &alone].map(|session| session.run(&case.fetches, case.feeds()));
                assert!(found? == expected?, "seed {seed}\n{plan}");
            }
            plans.push(plan);
        }
        assert_seen(cluster.workers(), &plans, 10, &["cpu  send", "gpu  upload"]);
        Ok(())
    });
}
