//! What is known of the functions that a run calls.

use std::cell::RefCell;
use std::sync::Arc;

use eingraph_ir::{Body, Callee, Extern, Liveness, Op};
use foldhash::HashMap;

use super::inline::Inliner;
use crate::array::Strides;
use crate::compile::prune::{Needed, Pruned, Source};
use crate::compile::term::{Inputs, Program, TermId};
use crate::error::Result;
use crate::exec::schedule::Schedule;
use crate::place::Device;

/// Plans a function by itself, for feeds with these strides.
pub(crate) type Compile<'a> = dyn Fn(Program, Vec<Strides>) -> Result<Schedule> + 'a;

/// The address of a function's body, the positions of the results that are wanted, and its device.
type Instance = (*const Body, Vec<usize>, Device);

/// What all the calls of one run share.
pub(super) struct Calls<'a> {
    pub(super) inliner: Inliner,
    pub(super) liveness: RefCell<Liveness>,
    pub(super) compile: &'a Compile<'a>,
    pub(super) compiled: RefCell<HashMap<Instance, Arc<Extern>>>,
    /// The number of each function that a gradient recomputes, within the one with this number.
    recomputed: RefCell<HashMap<(usize, *const Body), usize>>,
}

impl<'a> Calls<'a> {
    pub(super) fn new(pruned: &Pruned, compile: &'a Compile<'a>) -> Self {
        let computed = (pruned.nodes.iter()).filter(|node| node.source == Source::Computed);
        Self {
            inliner: Inliner::new(computed.map(|node| &node.entry.node)),
            liveness: RefCell::default(),
            compile,
            compiled: RefCell::default(),
            recomputed: RefCell::default(),
        }
    }

    /// What sets the terms of `callee` apart from those that its gradient writes again, when it is
    /// called among terms that have the number `outer`. Equal calls of it may still be merged.
    pub(super) fn recomputed(&self, outer: usize, callee: &Callee) -> usize {
        let mut known = self.recomputed.borrow_mut();
        let next = known.len() + 1;
        *known
            .entry((outer, Arc::as_ptr(&callee.body)))
            .or_insert(next)
    }

    /// The operands of a node of the run, given the terms of those before it. Pruning has left out
    /// those of a call that the `wanted` results don't need, and any term stands in for them.
    pub(super) fn operands(&self, node: &Needed, wanted: &[usize], ids: &[TermId]) -> Inputs {
        let mut kept = node.inputs.iter().map(|&input| ids[input]);
        let Op::Call(callee) = &node.entry.node.op else {
            return kept.collect();
        };
        let used = self.liveness.borrow_mut().inputs(&callee.body, wanted);
        let operand = |&is_used: &bool| is_used.then(|| kept.next()).flatten();
        used.iter().map(operand).map(|id| id.unwrap_or(0)).collect()
    }
}
