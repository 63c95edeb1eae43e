//! The steps in which workers pass tensors to each other, and what carries them out.
//!
//! All workers take their exchanges in one order, so none waits for another in a circle.

#![allow(unsafe_code)]

use std::ops::Range;

use eingraph_ir::{count, list};

use super::block::Block;
use crate::array::{Memory, Strides};
use crate::compile::term::Shape;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Pattern {
    /// Messages between some of the workers. In each of the others, all take part.
    Direct,
    /// The root has one send, and each other worker one receive.
    Broadcast { root: usize },
    /// The result starts as the operand, and ends as the sum of every worker's.
    Sum,
    /// It is there for a control edge, and moves nothing.
    Barrier,
}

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

/// An [`Exchange`] with its blocks found in memory.
#[derive(Debug)]
#[cfg_attr(
    not(feature = "mpi"),
    allow(dead_code, reason = "only a link reads it")
)]
pub(crate) struct Messages {
    pub(crate) pattern: Pattern,
    pub(crate) sends: Vec<Message>,
    /// A sum has one, which is the whole of its dense result.
    pub(crate) receives: Vec<Message>,
}

#[derive(Debug)]
#[cfg_attr(
    not(feature = "mpi"),
    allow(dead_code, reason = "only a link reads it")
)]
pub(crate) struct Message {
    pub(crate) peer: usize,
    pub(crate) offset: isize,
    pub(crate) shape: Shape,
    pub(crate) strides: Strides,
}

/// A worker's connection to the others, for the length of one run.
///
/// A worker that has failed computes no more, but goes on to each exchange and passes the failure
/// on in place of its data. So no other is left waiting. An error from a method means that all
/// workers know of a failure, and end the run at this point.
pub(crate) trait Link: Sync {
    /// Keeps the run's first error, and stops the kernels of every worker.
    fn fail(&self, error: Error);

    /// Waits for every worker to call this, and tells whether any has failed.
    fn agree(&self) -> Result<()> {
        self.any(false).map(drop)
    }

    /// The same, and whether `flag` is true on any worker.
    fn any(&self, flag: bool) -> Result<bool>;

    /// # Safety
    ///
    /// The sends must be fit to read from `input` unless this worker has failed, and nothing else
    /// may use the elements of `output` that are received.
    unsafe fn exchange(&self, messages: &Messages, input: Memory, output: Memory) -> Result<()>;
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
