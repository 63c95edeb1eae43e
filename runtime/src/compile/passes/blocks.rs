//! Nests a loop that adds many pieces to its result, so that the sum is as accurate as any other.
//!
//! The outer loop adds blocks of pieces, and the inner one sums a block from zero. That takes one
//! more piece of the result in memory for each level.

use std::sync::Arc;

use eingraph_ir::{DType, Function};

use crate::compile::loops;
use crate::compile::term::{Inputs, Kind, Loop, Program, TermId, Unique};
use crate::exec::tiles::LoopAxis;

/// The most pieces that are added in turn, as the blocks of a product are.
const MAX_PIECES: usize = 128;

/// The most pieces in a block, and about the fewest blocks, which workers may have to shard.
const BLOCK: usize = 32;

pub(crate) fn nest(program: &mut Program) {
    for id in 0..program.terms.len() {
        while let Some(outer) = blocked(program, id) {
            program.terms[id].kind = Kind::Loop(Unique(Arc::new(outer)));
        }
    }
}

/// The loop over blocks of the term's pieces, if it is a loop that adds too many floats.
fn blocked(program: &Program, id: TermId) -> Option<Loop> {
    let term = &program[id];
    let Kind::Loop(Unique(each)) = &term.kind else {
        return None;
    };
    let is_summed = |axis: &usize| each.results().any(|cut| cut[*axis].is_none());
    let summed = || (0..each.axes.len()).filter(is_summed);
    let pieces = summed().map(|axis| each.axes[axis].pieces());
    let pieces = pieces.fold(1, usize::saturating_mul);
    let further = (1..=each.further.len()).map(|position| {
        let mut later = program.terms[id..].iter();
        let found = later.find(|x| x.kind == Kind::Result(position) && x.inputs[0] == id);
        found.expect("each result is read")
    });
    let results = Vec::from_iter([term].into_iter().chain(further).zip(each.results()));
    let is_exact = results.iter().all(|(result, cut)| {
        result.dtype.is_integer() || result.dtype == DType::Bool || !cut.contains(&None)
    });
    // A loop has been through here before it is split among workers.
    if pieces <= MAX_PIECES || is_exact || each.shard.is_some() {
        return None;
    }
    let (mut axes, mut room) = (each.axes.clone(), (pieces / BLOCK).min(BLOCK));
    for axis in summed().rev() {
        let LoopAxis { extent, chunk } = axes[axis];
        let joined = axes[axis].pieces().min(room);
        axes[axis].chunk = chunk.saturating_mul(joined).min(extent);
        room /= joined;
    }
    let body = |chunks: Vec<usize>| {
        let mut body = Program {
            name: Arc::clone(&term.name),
            ..Program::default()
        };
        body.site.device = term.site.device;
        let inputs = term.inputs.iter().zip(&each.inputs).enumerate();
        let feeds = inputs.map(|(feed, (&input, cut))| {
            let shape = loops::piece(&program[input].shape, cut, &chunks);
            body.push(Kind::Feed(feed), &[], program[input].dtype, &shape)
        });
        let feeds: Inputs = feeds.collect();
        let inner = Kind::Loop(Unique(Arc::new(each.over(&chunks))));
        let mut blocks = Vec::new();
        for (position, (result, cut)) in results.iter().enumerate() {
            let shape = loops::piece(&result.shape, cut, &chunks);
            blocks.push(match position {
                0 => body.push(inner.clone(), &feeds, result.dtype, &shape),
                _ => body.push(Kind::Result(position), &blocks[..1], result.dtype, &shape),
            });
        }
        for (block, cut) in blocks.into_iter().zip(each.results()) {
            let result = match cut.contains(&None) {
                true => body.add_to_carried(Function::Add, block),
                false => block,
            };
            body.results.push(result);
        }
        body
    };
    Some(Loop {
        bodies: loops::chunks(&axes).into_iter().map(body).collect(),
        axes,
        inputs: each.inputs.clone(),
        result: each.result.clone(),
        further: each.further.clone(),
        shard: None,
    })
}
