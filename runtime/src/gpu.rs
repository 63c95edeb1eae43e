//! The machine's GPUs as users choose among them, and the handle of one that is in use.

use std::fmt;

use crate::element::DType;
use crate::error::{Error, Result};

/// A GPU that plans can use. Without the feature there is none, and no code for one is compiled.
#[cfg(feature = "gpu")]
pub(crate) type OpenGpu = &'static eingraph_gpu::Gpu;
#[cfg(not(feature = "gpu"))]
pub(crate) type OpenGpu = std::convert::Infallible;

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
    name: String,
    backend: &'static str,
    is_software: bool,
    has_f64: bool,
    has_i64: bool,
    binding_limit: usize,
}

impl Gpu {
    /// All of them: discrete ones, then integrated ones, and software last.
    pub fn list() -> Vec<Self> {
        #[cfg(feature = "gpu")]
        return (eingraph_gpu::adapters().into_iter().enumerate())
            .map(|(position, adapter)| Self {
                position,
                name: adapter.name,
                backend: adapter.backend,
                is_software: adapter.is_software,
                has_f64: adapter.has_f64,
                has_i64: adapter.has_i64,
                binding_limit: adapter.binding_limit,
            })
            .collect();
        #[cfg(not(feature = "gpu"))]
        Vec::new()
    }

    /// What its driver calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is only emulated on the CPU.
    pub fn is_software(&self) -> bool {
        self.is_software
    }

    /// Whether it can hold tensors of this element type.
    pub fn holds(&self, dtype: DType) -> bool {
        match dtype {
            DType::F64 | DType::C64 => self.has_f64,
            DType::I64 => self.has_i64,
            _ => true,
        }
    }

    /// The most bytes that one tensor on it may have.
    pub fn binding_limit(&self) -> usize {
        self.binding_limit
    }
}

/// Its name and the interface that it is reached through.
impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.name, self.backend)
    }
}

/// The GPU at a position of the [list](Gpu::list).
pub(crate) fn open(position: usize) -> Result<OpenGpu> {
    let help = match position {
        #[cfg(feature = "gpu")]
        _ if position < eingraph_gpu::adapters().len() => {
            return eingraph_gpu::Gpu::open(position).map_err(failure);
        }
        _ if cfg!(feature = "gpu") => {
            "none was found\nhelp: install a Vulkan, Metal or DirectX 12 driver"
        }
        _ => {
            "this program was built without support for one\nhelp: turn on eingraph's feature `gpu`"
        }
    };
    Err(Error::Gpu {
        reason: format!("a GPU was asked for, but {help}"),
    })
}

#[cfg(feature = "gpu")]
pub(crate) fn failure(error: eingraph_gpu::Error) -> Error {
    Error::Gpu {
        reason: format!("the GPU has failed: {error}"),
    }
}
