//! What the master and the workers say to each other. All ranks run one release, so it may change.

use std::sync::LazyLock;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::world::World;
use crate::cluster::team::{Relocation, Report, Shards};
use crate::compile::order::Effort;
use crate::compile::piece::Piece;
use crate::error::{Error, NEGATIVE_POWER, Result};
use crate::metadata::Traced;

/// A command, after the numbers of the plans and values that are no longer wanted.
pub(super) type Order = (Vec<u64>, Command);

#[derive(Serialize, Deserialize)]
pub(super) enum Command {
    Plan(u64, Box<Piece>, Settings),
    Run {
        plan: u64,
        shards: Shards,
        is_traced: bool,
    },
    Relocate(Relocation),
    /// Gives up the run, if it has not ended.
    Stop,
    Exit,
}

/// What a worker needs of the session's `Config`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) level: String,
    pub(super) effort: Effort,
    pub(super) optimize: bool,
    pub(super) is_strict: bool,
    /// A position in the worker's own list, if the plan uses one.
    pub(super) gpu: Option<usize>,
    pub(super) memory_limit: Option<usize>,
    /// What a test imagines it to be.
    pub(super) machine_memory: Option<usize>,
    pub(super) packing_limit: Option<usize>,
    pub(super) threads: Option<usize>,
}

/// Each command but the last two has one reply, which an alarm may come before.
#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Alarm,
    Failed(Failure),
    Planned(Report),
    /// The steps if they were traced, and how long after their start the workers set out together.
    Done(Vec<Traced>, Duration),
}

/// The errors that a worker can meet.
#[derive(Serialize, Deserialize)]
pub(super) enum Failure {
    Stopped,
    Arithmetic(String, bool),
    OutOfBounds([String; 2], [i64; 2], [usize; 2]),
    OutOfMemory(usize, Option<usize>),
    Gpu(String),
    Other(String),
}

impl Failure {
    pub(super) fn new(error: Error) -> Self {
        match error {
            Error::Cancelled => Self::Stopped,
            Error::Arithmetic { tensor, fault, .. } => {
                Self::Arithmetic(tensor, fault == NEGATIVE_POWER)
            }
            Error::OutOfBounds {
                index,
                value,
                position,
                tensor,
                axis,
                extent,
                ..
            } => Self::OutOfBounds([index, tensor], [value, position], [axis, extent]),
            Error::OutOfMemory { bytes, limit, .. } => Self::OutOfMemory(bytes, limit),
            gpu @ (Error::Gpu { .. } | Error::TooLargeForGpu { .. }) => Self::Gpu(gpu.to_string()),
            other => Self::Other(other.to_string()),
        }
    }

    pub(super) fn error(self, rank: usize) -> Error {
        let error = match self {
            Self::Stopped => Error::Cancelled,
            Self::Arithmetic(tensor, is_power) => Error::arithmetic(tensor, is_power),
            Self::OutOfBounds([index, tensor], [value, position], [axis, extent]) => {
                Error::OutOfBounds {
                    index,
                    value,
                    position,
                    tensor,
                    axis,
                    extent,
                    worker: None,
                }
            }
            Self::OutOfMemory(bytes, limit) => Error::out_of_memory(bytes, limit),
            Self::Gpu(reason) => Error::Gpu {
                reason: format!("on rank {rank}: {reason}"),
            },
            Self::Other(message) => Error::invalid(format!("on rank {rank}: {message}")),
        };
        error.on_worker(rank)
    }
}

/// The replies of the workers from rank 1 on, unless the master or one of them has failed. The error
/// is the cause at the lowest rank, and not that another was stopped.
pub(super) fn verdict(own: Result<()>, replies: Vec<Reply>) -> Result<Vec<Reply>> {
    let (mut errors, mut good) = (
        Vec::from_iter(own.err().map(|error| error.on_worker(0))),
        Vec::new(),
    );
    for (rank, reply) in (1..).zip(replies) {
        match reply {
            Reply::Failed(failure) => errors.push(failure.error(rank)),
            reply => good.push(reply),
        }
    }
    let cause = errors.iter().find(|error| **error != Error::Cancelled);
    cause.or(errors.first()).cloned().map_or(Ok(good), Err)
}

impl World {
    pub(super) fn tell(&self, peer: usize, message: &impl Serialize) {
        self.post(peer, &encoded(message));
    }

    /// Tells a worker to give up, without waiting for it to listen.
    pub(super) fn stop(&self, rank: usize) {
        static STOP: LazyLock<Vec<u8>> =
            LazyLock::new(|| encoded::<Order>(&(Vec::new(), Command::Stop)));
        self.signal(rank, &STOP);
    }

    /// Tells the master of a failure, likewise.
    pub(super) fn alarm(&self) {
        static ALARM: LazyLock<Vec<u8>> = LazyLock::new(|| encoded(&Reply::Alarm));
        self.signal(0, &ALARM);
    }

    pub(super) fn hear<M: DeserializeOwned>(&self) -> Option<(usize, M)> {
        let (peer, bytes) = self.collect()?;
        Some((
            peer,
            postcard::from_bytes(&bytes).expect("all ranks run the same release"),
        ))
    }
}

fn encoded<M: Serialize>(message: &M) -> Vec<u8> {
    postcard::to_allocvec(message).expect("every message has a known length")
}
