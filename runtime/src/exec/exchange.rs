//! The steps in which workers pass tensors to each other, and what carries them out.
//!
//! All workers take their exchanges in one order, so none waits for another in a circle.

#![allow(unsafe_code)]

use super::shape::Shape;
use crate::array::{Memory, Strides};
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

/// One worker's part in an exchange, with its blocks found in memory.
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
