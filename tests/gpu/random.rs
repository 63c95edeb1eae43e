//! Random graphs give on the GPU what they give on the CPU.

use std::ops::Range;

use eingraph::{Config, Error, Result, Session};

use crate::device::{is_all_on_gpu, on_gpu, turn, work_on};
use crate::exact;
use crate::generator::{Case, Style};
use crate::support::difference;

fn seeds(count: u64) -> Range<u64> {
    0..count * std::env::var("GPU_ROUNDS").map_or(1, |text| text.parse().unwrap())
}

#[test]
fn every_primitive_gives_the_same_values_on_either_device_or_both() -> Result<()> {
    let (turn, mut work, mut mixed) = (turn(), Vec::new(), 0);
    for seed in seeds(150) {
        let case = exact::Case::on_devices(seed, [0, 50][seed as usize % 2])?;
        let config = match seed % 10 {
            1 | 3 => Config::default(),
            4 => on_gpu().optimize(false),
            6 | 7 => on_gpu().memory_limit(12_000),
            _ => on_gpu(),
        };
        let (ours, unplaced) = (
            Session::with_config(&case.graph, &config),
            exact::Case::on_devices(seed, 0)?,
        );
        let cpu = Session::new(&unplaced.graph);
        let plan = match ours.plan(&case.fetches, case.feeds()) {
            Err(Error::OutOfMemory { .. }) => continue,
            plan => plan?,
        };
        for run in 0..3 {
            let (found, counts) = turn.count(|| ours.run(&case.fetches, case.feeds()));
            if let Err(Error::OutOfMemory { .. }) = found {
                break;
            }
            let expected = cpu.run(&unplaced.fetches, unplaced.feeds())?;
            assert!(
                found? == expected,
                "seed {seed}, run {run}\n{}\n{plan}",
                case.graph
            );
            assert_eq!(
                counts.submissions > 0,
                !work_on(&plan, "gpu").is_empty(),
                "{plan}"
            );
        }
        assert!(seed % 2 == 1 || is_all_on_gpu(&plan), "seed {seed}\n{plan}");
        mixed += usize::from(!is_all_on_gpu(&plan) && !work_on(&plan, "gpu").is_empty());
        work.extend(work_on(&plan, "gpu"));
    }
    for mark in [
        "contract",
        "sum",
        "argmax",
        "cumsum",
        "gather",
        "scatter_add",
        "uniform",
        "steps of",
    ] {
        let seen = work.iter().filter(|work| work.contains(mark)).count();
        assert!(seen >= 3, "only {seen} steps on the GPU have `{mark}`");
    }
    assert!(mixed >= 20, "only {mixed} plans use both devices");
    Ok(())
}

fn compare(count: u64, style: Style) -> Result<()> {
    let (turn, mut computed) = (turn(), 0);
    for seed in seeds(count) {
        let case = Case::new(seed, style)?;
        let expected = Session::new(&case.graph).run(&case.fetches, case.feeds())?;
        let session = Session::with_config(&case.graph, &on_gpu());
        let plan = session.plan(&case.fetches, case.feeds())?;
        let (found, counts) = turn.count(|| session.run(&case.fetches, case.feeds()));
        for (found, expected) in found?.iter().zip(&expected) {
            if let Some(difference) = difference(found, expected) {
                panic!("seed {seed}: {difference}\n{}\n{plan}", case.graph);
            }
        }
        assert!(
            case.fetches[0].dtype() == eingraph::DType::F64 || is_all_on_gpu(&plan),
            "{plan}"
        );
        computed += u64::from(counts.dispatches > 0);
    }
    assert!(
        computed > count * 3 / 4,
        "the GPU has computed only {computed} graphs"
    );
    Ok(())
}

const SMALL: Style = Style {
    extents: &[(1, 3), (2, 6), (5, 20)],
    max_size: 3000,
    specials: &[],
};

#[test]
fn models_of_floats_agree_to_rounding() -> Result<()> {
    compare(80, SMALL)?;
    let (extents, max_size) = (&[(2, 5), (30, 70), (64, 130)], 20_000);
    compare(
        30,
        Style {
            extents,
            max_size,
            ..SMALL
        },
    )
}

#[test]
fn nan_and_infinities_reach_the_same_elements() -> Result<()> {
    let specials = &[f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -0.0];
    compare(60, Style { specials, ..SMALL })
}
