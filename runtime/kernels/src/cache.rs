//! The sizes of a core's data caches, from which the block sizes follow.

#![allow(unsafe_code)]

use std::sync::OnceLock;

/// The bytes in a cache line.
pub(crate) const LINE: usize = 64;

/// About how many bytes a core moves in a cycle, once they no longer fit its L1 cache.
pub(crate) const BYTES_PER_CYCLE: f64 = 16.0;

/// Bytes of data that a core's first two cache levels hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caches {
    pub l1: usize,
    pub l2: usize,
}

impl Caches {
    /// Those of AMD's Zen 3, which few current cores fall below.
    const DEFAULT: Self = Self {
        l1: 32 << 10,
        l2: 512 << 10,
    };

    /// A hypervisor can report anything, and a cluster of cores may share a large L2, so the sizes
    /// are brought within bounds.
    pub fn new(l1: usize, l2: usize) -> Self {
        Self {
            l1: l1.clamp(32 << 10, 64 << 10),
            l2: l2.clamp(256 << 10, 2 << 20),
        }
    }

    /// Those of this CPU.
    pub fn detected() -> Self {
        static CACHES: OnceLock<Caches> = OnceLock::new();
        *CACHES.get_or_init(|| detect().unwrap_or(Self::DEFAULT))
    }

    /// Whether an operand of this many bytes will not stay in L2 beside the others.
    pub fn is_far(self, bytes: f64) -> bool {
        bytes > self.l2 as f64 / 2.0
    }
}

#[cfg(target_arch = "x86_64")]
fn detect() -> Option<Caches> {
    #[allow(unused_unsafe, reason = "older compilers declare the intrinsic unsafe")]
    // SAFETY: every x86-64 processor has the instruction.
    let cpuid = |leaf, index| unsafe { std::arch::x86_64::__cpuid_count(leaf, index) };
    // Intel lists its caches under the first leaf and AMD under the second, in the same format.
    let leaves = [4, 0x8000_001d].into_iter();
    let mut offered = leaves.filter(|leaf| cpuid(leaf & 0x8000_0000, 0).eax >= *leaf);
    offered.find_map(|leaf| {
        let bytes = |level| {
            let mut caches = (0..4).map(|index| cpuid(leaf, index));
            let cache = caches.find(|cache| cache.eax & 1 == 1 && cache.eax >> 5 & 7 == level)?;
            let [ways, line, sets] = [cache.ebx >> 22, cache.ebx & 0xfff, cache.ecx];
            Some((ways as usize + 1) * (line as usize + 1) * (sets as usize + 1))
        };
        Some(Caches::new(bytes(1)?, bytes(2)?))
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn detect() -> Option<Caches> {
    None
}
