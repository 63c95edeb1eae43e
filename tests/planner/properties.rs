//! Random graphs give the same values with the optimiser as without, under any limit and threads.
//!
//! `PLANNER_ROUNDS=50` runs fifty times as many seeds.

use std::ops::Range;

use eingraph::{AnyArray, Config, Error, Plan, Result, Session};

use crate::generator::{Case, Style};
use crate::processors;
use crate::support::{difference, elements, plain};

const SMALL: Style = Style {
    extents: &[(1, 3), (2, 6), (5, 20)],
    max_size: 3000,
    specials: &[],
};

/// Steps of this size are run side by side.
const MEDIUM: Style = Style {
    extents: &[(2, 5), (30, 70), (64, 130)],
    max_size: 20_000,
    ..SMALL
};

/// Intermediates of this size are tiled.
const LARGE: Style = Style {
    extents: &[(2, 24), (280, 420), (400, 620)],
    max_size: 400_000,
    ..SMALL
};

fn seeds(count: u64) -> Range<u64> {
    let rounds = std::env::var("PLANNER_ROUNDS").map_or(1, |text| text.parse().unwrap());
    0..count * rounds
}

fn run(case: &Case, config: &Config) -> Result<(Vec<AnyArray>, Plan)> {
    let session = Session::with_config(&case.graph, config);
    let plan = session.plan(&case.fetches, case.feeds())?;
    Ok((session.run(&case.fetches, case.feeds())?, plan))
}

#[track_caller]
fn assert_agree(seed: u64, case: &Case, found: &(Vec<AnyArray>, Plan), expected: &[AnyArray]) {
    for (fetch, (array, expected)) in found.0.iter().zip(expected).enumerate() {
        if let Some(difference) = difference(array, expected) {
            let (graph, plan) = (&case.graph, &found.1);
            panic!("seed {seed}, fetch {fetch}: {difference}\n{graph}\n{plan}");
        }
    }
}

#[track_caller]
fn assert_same_bits(seed: u64, case: &Case, config: &Config, on_one: &[AnyArray]) -> Result<()> {
    let bits = |array: &AnyArray| elements(array).into_iter().map(f64::to_bits);
    for threads in [2, 5] {
        let (found, plan) = run(case, &config.clone().threads(threads))?;
        let is_same = found.iter().zip(on_one).all(|(a, b)| bits(a).eq(bits(b)));
        assert!(is_same, "seed {seed} on {threads} threads:\n{plan}");
    }
    Ok(())
}

/// The printed plans of a test, which show that it reaches what it is meant to.
#[derive(Default)]
struct Plans(Vec<String>);

impl Plans {
    #[track_caller]
    fn assert_seen(&self, least: usize, marks: &[&str]) {
        for mark in marks {
            let seen = self.0.iter().filter(|plan| plan.contains(mark)).count();
            assert!(seen >= least, "only {seen} plans have `{mark}`");
        }
    }
}

fn compare(count: u64, style: Style) -> Result<Plans> {
    let mut plans = Plans::default();
    let processors = Vec::from_iter(processors::each(&Config::default()));
    let runnable = Vec::from_iter(processors.iter().filter(|processor| processor.can_run));
    for seed in seeds(count) {
        let case = Case::new(seed, style)?;
        let config = &runnable[(seed / 3) as usize % runnable.len()].config;
        let found = run(&case, &config.clone().threads(1))?;
        let (expected, unoptimized) = run(&case, &plain())?;
        assert_agree(seed, &case, &found, &expected);
        if style.max_size > SMALL.max_size {
            assert_same_bits(seed, &case, config, &found.0)?;
        }
        let marks = ["tiles", "lane", "packed", "in place"];
        let text = unoptimized.to_string();
        assert!(!marks.iter().any(|mark| text.contains(mark)), "{text}");
        // What the plans must show is the same on every machine.
        let imagined = &processors[(seed / 3) as usize % (processors.len() - 1)];
        let session = Session::with_config(&case.graph, &imagined.config);
        (plans.0).push(session.plan(&case.fetches, case.feeds())?.to_string());
    }
    Ok(plans)
}

#[test]
fn small_graphs_keep_their_values() -> Result<()> {
    compare(400, SMALL)?.assert_seen(
        20,
        &[
            "contract",
            "in place",
            "sub, exp, sum, cast, add, div",
            "gather",
            "scatter",
            "steps of:",
        ],
    );
    Ok(())
}

#[test]
fn medium_graphs_keep_their_values_and_their_bits_on_any_threads() -> Result<()> {
    compare(120, MEDIUM)?.assert_seen(4, &["lane", "packed once", "in place"]);
    Ok(())
}

#[test]
fn large_graphs_keep_their_values_and_their_bits_on_any_threads() -> Result<()> {
    let plans = compare(36, LARGE)?;
    plans.assert_seen(3, &["tiles", "packed once", "in place"]);
    // A product in a tile, and then a pass over the same tile.
    let has_epilogue = |plan: &&String| {
        let in_tiles = plan
            .lines()
            .filter(|row| row.split(' ').next().unwrap().contains('.'));
        (in_tiles.skip_while(|row| !row.contains("contract "))).any(|row| row.contains("div"))
    };
    assert!(plans.0.iter().filter(has_epilogue).count() >= 2);
    Ok(())
}

#[test]
fn nan_reaches_the_same_elements() -> Result<()> {
    let specials = &[f64::NAN];
    compare(200, Style { specials, ..SMALL })?.assert_seen(20, &["contract"]);
    Ok(())
}

#[test]
fn infinities_reach_the_same_elements() -> Result<()> {
    let specials = &[f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -0.0];
    compare(200, Style { specials, ..SMALL })?.assert_seen(20, &["max", "exp"]);
    Ok(())
}

#[test]
fn a_memory_limit_is_kept_or_refused() -> Result<()> {
    let mut plans = Plans::default();
    for seed in seeds(240) {
        let case = Case::new(seed, [SMALL, MEDIUM][(seed / 3 % 2) as usize])?;
        let (expected, _) = run(&case, &plain())?;
        let results = Case::bytes(&expected);
        let config = Config::default().optimize(seed % 7 > 0).threads(1);
        let free = Session::with_config(&case.graph, &config).plan(&case.fetches, case.feeds())?;
        for share in [2, 8] {
            let limit = results + (free.peak_bytes() - results) / share;
            let config = config.clone().memory_limit(limit);
            match run(&case, &config) {
                Ok(found) => {
                    assert!(found.1.peak_bytes() <= limit, "seed {seed}:\n{}", found.1);
                    assert_agree(seed, &case, &found, &expected);
                    if limit < free.peak_bytes() {
                        assert_same_bits(seed, &case, &config, &found.0)?;
                    }
                    plans.0.push(found.1.to_string());
                }
                Err(Error::OutOfMemory { bytes, .. }) => assert!(bytes > limit, "seed {seed}"),
                Err(error) => panic!("seed {seed}: {error}"),
            }
        }
    }
    plans.assert_seen(4, &["tiles", "slices"]);
    Ok(())
}
