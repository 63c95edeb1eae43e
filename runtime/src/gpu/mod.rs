//! The machine's GPUs as users choose among them, and the one door to the crate that drives them.

#[cfg(not(feature = "gpu"))]
#[path = "absent.rs"]
pub(crate) mod backend;

use std::fmt;

#[cfg(feature = "gpu")]
pub(crate) use eingraph_gpu as backend;

use crate::element::DType;
use crate::error::{Error, Result};

/// A GPU that Vulkan, Metal or DirectX 12 offers. There are none without the feature `gpu`.
///
/// ```
/// use eingraph::{Config, Gpu};
///
/// let real = Gpu::list().into_iter().find(|gpu| !gpu.is_software());
/// let config = real.map_or(Config::default(), |gpu| Config::default().gpu(&gpu));
/// ```
#[derive(Clone, Debug)]
pub struct Gpu {
    pub(crate) position: usize,
    adapter: backend::Adapter,
}

impl Gpu {
    /// All of them: discrete ones, then integrated ones, and software last.
    pub fn list() -> Vec<Self> {
        let adapters = backend::adapters().into_iter().enumerate();
        (adapters.map(|(position, adapter)| Self { position, adapter })).collect()
    }

    /// What its driver calls it.
    pub fn name(&self) -> &str {
        &self.adapter.name
    }

    /// Whether it is only emulated on the CPU.
    pub fn is_software(&self) -> bool {
        self.adapter.is_software
    }

    /// Whether it can hold tensors of this element type.
    pub fn holds(&self, dtype: DType) -> bool {
        match dtype {
            DType::F64 | DType::C64 => self.adapter.has_f64,
            DType::I64 => self.adapter.has_i64,
            _ => true,
        }
    }

    /// The most bytes that one tensor on it may have.
    pub fn binding_limit(&self) -> usize {
        self.adapter.binding_limit
    }
}

/// Its name and the interface that it is reached through.
impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.adapter.name, self.adapter.backend)
    }
}

/// The GPU at a position of the [list](Gpu::list).
pub(crate) fn open(position: usize) -> Result<&'static backend::Gpu> {
    let help = match cfg!(feature = "gpu") {
        _ if position < backend::adapters().len() => {
            return backend::Gpu::open(position).map_err(failure);
        }
        true => "none was found\nhelp: install a Vulkan, Metal or DirectX 12 driver",
        false => {
            "this program was built without support for one\nhelp: turn on eingraph's feature `gpu`"
        }
    };
    Err(Error::Gpu {
        reason: format!("a GPU was asked for, but {help}"),
    })
}

pub(crate) fn failure(error: backend::Error) -> Error {
    Error::Gpu {
        reason: format!("the GPU has failed: {error}"),
    }
}
