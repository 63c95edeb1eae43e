//! What can go wrong: an error of the device, or a fault in the data.

use std::fmt;

/// Why the device did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The memory is exhausted, or one buffer would pass the adapter's binding limit.
    OutOfMemory {
        bytes: usize,
    },
    /// The device and its buffers are gone. [`Gpu::open`](crate::Gpu::open) gives a new one.
    Lost(String),
    Other(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutOfMemory { bytes } => write!(f, "the GPU cannot allocate {bytes} bytes"),
            Self::Lost(reason) => write!(
                f,
                "the GPU was lost, with the values that runs had assigned on it: {reason}\nhelp: make a new session, and load a checkpoint"
            ),
            Self::Other(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {}

/// Data for which a kernel has no result. It is the fault that the CPU kernel reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Arithmetic(eingraph_kernels::Fault),
    OutOfBounds(eingraph_kernels::OutOfBounds),
}
