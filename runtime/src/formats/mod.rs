//! Arrays, variables and graphs in other programs' formats. Each format converts at the edge, and
//! its types stay in its module.

#[cfg(any(feature = "npy", feature = "safetensors"))]
mod file;
#[cfg(feature = "graphdef")]
pub(crate) mod graphdef;
#[cfg(feature = "npy")]
pub(crate) mod npy;
#[cfg(feature = "npy")]
pub(crate) mod npz;
#[cfg(feature = "safetensors")]
pub(crate) mod safetensors;
