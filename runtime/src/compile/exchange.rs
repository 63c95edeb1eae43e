//! The term in which workers pass blocks of a tensor to each other.

use std::ops::Range;

use eingraph_ir::{count, list};

use super::block::Block;
use crate::array::Strides;
use crate::exec::exchange::{Message, Pattern};

/// One worker's part in an exchange. Its term has one input at most.
#[derive(Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Exchange {
    pub(crate) pattern: Pattern,
    /// Blocks of the input, each with its receiver.
    pub(crate) sends: Vec<(usize, Block)>,
    /// Blocks of the result, each with its sender.
    pub(crate) receives: Vec<(usize, Block)>,
    /// A block of the input, and the block of the result that it is copied to.
    pub(crate) own: Option<(Block, Block)>,
    /// The bytes that leave this worker.
    pub(crate) sent: usize,
    pub(crate) nanoseconds: f64,
}

impl Exchange {
    pub(crate) fn new(pattern: Pattern, nanoseconds: f64) -> Self {
        Self {
            pattern,
            sends: Vec::new(),
            receives: Vec::new(),
            own: None,
            sent: 0,
            nanoseconds,
        }
    }

    /// For a printed plan.
    pub(crate) fn describe(&self) -> String {
        let peers = |messages: &[(usize, Block)]| match messages.len() {
            1 => format!("worker {}", messages[0].0),
            2..5 => format!("workers {}", list(messages.iter().map(|(peer, _)| peer))),
            many => format!("{many} workers"),
        };
        let bytes = count(self.sent, "byte", "bytes");
        let send = || format!("send {bytes} to {}", peers(&self.sends));
        let receive = || format!("receive from {}", peers(&self.receives));
        match (self.pattern, self.sends.len(), self.receives.len()) {
            (Pattern::Barrier, ..) => "wait for all workers".into(),
            (Pattern::Sum, ..) => format!("all-reduce, which sends {bytes}"),
            (Pattern::Broadcast { .. }, 1, _) => format!("broadcast, which sends {bytes}"),
            (_, 0, _) => receive(),
            (_, _, 0) => send(),
            _ => format!("{}; {}", send(), receive()),
        }
    }
}

impl Message {
    /// `block` of an array that starts at `offset`.
    pub(crate) fn new(peer: usize, block: &Block, offset: isize, strides: &[isize]) -> Self {
        let shift = |(range, stride): (&Range<usize>, &isize)| range.start as isize * stride;
        Self {
            peer,
            offset: offset + block.0.iter().zip(strides).map(shift).sum::<isize>(),
            shape: block.shape(),
            strides: Strides::from_slice(strides),
        }
    }
}
