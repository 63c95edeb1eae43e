//! The workers that a program is partitioned among, and what they allow.

use crate::cluster::sharding::Mesh;
use crate::cluster::team::Machines;

#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub(crate) mesh: &'a Mesh,
    pub(crate) machines: &'a Machines,
    /// The bytes that a worker's block of a tensor should keep to.
    pub(crate) cap: f64,
    /// The nanoseconds that it takes to involve the other workers at all.
    pub(crate) overhead: f64,
}

impl Setting<'_> {
    /// The messages, one after another, in a collective and the agreement before it.
    #[inline]
    pub(super) fn barrier_messages(&self) -> f64 {
        3.0 * (self.mesh.workers as f64).log2().ceil()
    }
}
