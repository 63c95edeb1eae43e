//! Constant folding: computes at planning time what depends on no feed, with the kernels of a run.
//!
//! Planning has one thread and each plan keeps its own results, so the work and the memory
//! are bounded, and what lies past the bounds is left to the run.

#![allow(unsafe_code)]

use crate::array::{AnyArray, Budget};
use crate::compile::cost::{ELEMENTWISE, MULTIPLY_ADD, Nanoseconds};
use crate::compile::lower;
use crate::compile::options::Options;
use crate::compile::term::{Kind, Program, Site, TermId};
use crate::error::Result;
use crate::exec::constant::Constant;
use crate::exec::context::Context;
use crate::exec::workspaces::Workspaces;
use crate::interrupt;

/// Some tens of milliseconds.
const MAX_COST: Nanoseconds = 1e9 * MULTIPLY_ADD;

const MAX_BYTES: usize = 8 << 20;

/// A term with more elements than this and than any constant under it, such as a mask, is quicker
/// to compute where it is used than to load.
const MAX_EXPANSION: usize = 4096;

pub(crate) fn fold(program: &mut Program, options: &Options) -> Result<()> {
    // With no feed, all of the work would move to where it cannot be traced or split among threads.
    if !program
        .terms
        .iter()
        .any(|term| matches!(term.kind, Kind::Feed(_)))
    {
        return Ok(());
    }
    let folded = choose(program);
    if folded.is_empty() {
        return Ok(());
    }
    let whole = Program {
        terms: std::mem::take(&mut program.terms),
        results: folded.clone(),
        ..Program::default()
    };
    let part = whole.rewrite(|new, id, inputs| {
        new.site = Site::default();
        new.keep(&whole[id], inputs)
    });
    program.terms = whole.terms;
    let schedule = lower::lower(part, &lower::Boundary::default(), options);
    if options
        .memory_limit
        .is_some_and(|limit| schedule.peak_bytes > limit / 4)
    {
        return Ok(());
    }
    // Under a limit nothing is packed for later runs, and there will be none.
    let once = Options {
        memory_limit: Some(usize::MAX),
        gpu: None,
        level: options.level.runnable(),
        ..*options
    };
    let (threads, workspaces, budget) = (
        interrupt::threads(),
        Workspaces::default(),
        Budget::new(Some(0)),
    );
    let context = Context::new(&threads, &workspaces, &budget);
    // SAFETY: the schedule was made for no feeds and no destinations.
    let mut results = unsafe { schedule.build(&once)?.run(&[], &mut [], &context) }?;
    for id in folded {
        program.terms[id].kind =
            Kind::Constant(Constant::new(AnyArray::take(&mut results).to_values()?));
        program.terms[id].inputs.clear();
    }
    Ok(())
}

/// The last terms that are worth folding.
fn choose(program: &Program) -> Vec<TermId> {
    let first_target = program.targets.iter().min().copied().unwrap_or(usize::MAX);
    let (readers, mut is_target) = (program.readers(), vec![false; program.terms.len()]);
    program.targets.iter().for_each(|&id| is_target[id] = true);
    // For each term that may be computed now, the size of the largest constant under it.
    let mut largest: Vec<Option<usize>> = Vec::with_capacity(program.terms.len());
    let mut cost = 0.0;
    for (id, term) in program.terms.iter().enumerate() {
        let mut inputs = term.inputs.iter();
        let inherited = inputs.try_fold(MAX_EXPANSION, |most, &input| {
            Some(largest[input]?.max(most))
        });
        largest.push(match &term.kind {
            Kind::Constant(_) => Some(term.size()),
            Kind::Feed(_) | Kind::Empty | Kind::Carried | Kind::Loop(_) | Kind::Control(_) => None,
            Kind::Opaque(opaque) if !opaque.results.is_empty() => None,
            Kind::View(_) => inherited,
            // A scalar is no work to speak of, and may settle a select.
            _ if id >= first_target && (term.size() > 1 || is_target[id]) => None,
            _ if term.may_fault() || readers[id] == 0 => None,
            _ => inherited.filter(|_| {
                let own = match term.kind {
                    Kind::Product { .. } => {
                        (MULTIPLY_ADD * program.points(term)).max(ELEMENTWISE * term.size() as f64)
                    }
                    _ => ELEMENTWISE * program.points(term),
                };
                let fits = cost + own <= MAX_COST && term.bytes() <= MAX_BYTES;
                cost += if fits { own } else { 0.0 };
                fits
            }),
        });
    }

    let mut is_needed = vec![false; program.terms.len()];
    program.roots().for_each(|root| is_needed[root] = true);
    let (mut folded, mut bytes) = (Vec::new(), 0);
    for (id, term) in program.terms.iter().enumerate().rev() {
        let is_work = !matches!(
            term.kind,
            Kind::Constant(_) | Kind::View(_) | Kind::Copy | Kind::Iota
        );
        let is_small = largest[id].is_some_and(|largest| term.size() <= largest);
        if is_needed[id] && is_work && is_small && bytes + term.bytes() <= MAX_BYTES {
            bytes += term.bytes();
            folded.push(id);
        } else if is_needed[id] {
            term.inputs
                .iter()
                .for_each(|&input| is_needed[input] = true);
        }
    }
    folded
}
