//! The choices that a session or a prepared function is made with.

use eingraph_kernels::{Level, Simd};

use crate::cluster::Cluster;
use crate::compile::order::Effort;
use crate::gpu::Gpu;
use crate::place::Device;

/// Threads, memory limit, search effort, device and workers for running graphs.
///
/// ```
/// use eingraph::{Config, Effort};
///
/// let config = Config::default().threads(2).memory_limit(1 << 30).effort(Effort::Thorough);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Config {
    pub(crate) threads: Option<usize>,
    pub(crate) memory_limit: Option<usize>,
    pub(crate) packing_limit: Option<usize>,
    pub(crate) effort: Effort,
    /// Whether the optimiser is off.
    pub(crate) is_plain: bool,
    pub(crate) cluster: Option<Cluster>,
    pub(crate) device: Device,
    /// A position in the list of GPUs.
    pub(crate) gpu: usize,
    pub(crate) is_strict: bool,
    /// `None` is the best that the CPU has. Only our own tests choose another.
    pub(crate) level: Option<Level>,
    /// Likewise, `None` is what the machine has.
    pub(crate) machine_memory: Option<usize>,
}

impl Config {
    /// Uses at most `count` threads, the calling one included. The count never changes a result.
    ///
    /// By default, and for 0, a run inside a rayon pool uses all threads of that pool. Any other
    /// uses one for each core, or as many as `RAYON_NUM_THREADS` says. Where the system refuses
    /// threads, a run goes on with fewer.
    pub fn threads(mut self, count: usize) -> Self {
        self.threads = (count > 0).then_some(count);
        self
    }

    /// Keeps the results and intermediates of a run within `bytes`.
    ///
    /// A plan that would need more is sliced to fit, which takes longer and may change rounding.
    /// If it cannot be, the run is refused before it allocates. Feeds, constants, variables and a
    /// few megabytes of buffers per thread do not count.
    ///
    /// By default the limit is the machine's memory, or the maximum of the process's cgroup. Feeds,
    /// constants and variables do count against that.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Lets packed copies of constants and variables take up to `bytes`. It changes no result.
    ///
    /// A product is quicker from a copy that is kept in its kernel's layout. By default the copies
    /// may take an eighth as much as the constants and variables that a run reads, or 8 MiB.
    pub fn packing_limit(mut self, bytes: usize) -> Self {
        self.packing_limit = Some(bytes);
        self
    }

    /// Sets how hard to search for the order of a contraction with three or more operands.
    pub fn effort(mut self, effort: Effort) -> Self {
        self.effort = effort;
        self
    }

    /// Turns the optimiser off or on. It is on by default.
    ///
    /// With it off, each operation runs by itself and as written: nothing is deduplicated, folded,
    /// re-associated, fused or done in place. That is for comparing results and finding faults. The
    /// operands of a single contraction are still ordered by search.
    pub fn optimize(mut self, optimize: bool) -> Self {
        self.is_plain = !optimize;
        self
    }

    /// Splits runs among the workers of a cluster, where that pays or the graph's places say so.
    ///
    /// The threads and the limits here are then those of each worker.
    pub fn cluster(mut self, cluster: &Cluster) -> Self {
        self.cluster = Some(cluster.clone());
        self
    }

    /// Runs each node whose [`Place`](crate::Place) names no device on this one. The default is the CPU.
    ///
    /// If it is the GPU and there is none, runs fail with [`Error::Gpu`](crate::Error::Gpu).
    pub fn device(mut self, device: Device) -> Self {
        self.device = device;
        self
    }

    /// Runs on this GPU, where [`device`](Self::device) alone would take the first of the list.
    ///
    /// To use it only for the nodes that are placed on a GPU, go on with `device(Device::Cpu)`.
    pub fn gpu(mut self, gpu: &Gpu) -> Self {
        self.gpu = gpu.position;
        self.device(Device::Gpu)
    }

    /// Makes it an error for a run to need a node whose worker does not exist, or that its GPU
    /// cannot compute.
    ///
    /// By default such a node runs elsewhere, as the plan shows.
    pub fn strict_placement(mut self, strict: bool) -> Self {
        self.is_strict = strict;
        self
    }

    /// This configuration at each SIMD level that the CPU has, with the level's name.
    #[doc(hidden)]
    pub fn at_each_simd_level(&self) -> Vec<(&'static str, Self)> {
        let at = |level: Level| (level.name(), self.clone().at(level));
        Level::available().into_iter().map(at).collect()
    }

    /// Plans for a processor with the SIMD level of this name and these bytes in its caches. Unless
    /// the level is among those of [`at_each_simd_level`](Self::at_each_simd_level), running a
    /// contraction panics.
    #[doc(hidden)]
    pub fn imagine_processor(self, level: &str, l1: usize, l2: usize) -> Self {
        let simd = Simd::ALL.into_iter().find(|simd| simd.name() == level);
        self.at(Level::imagine(
            simd.expect("no level has that name"),
            l1,
            l2,
        ))
    }

    /// Plans for a machine with this many bytes of memory.
    #[doc(hidden)]
    pub fn imagine_memory(mut self, bytes: usize) -> Self {
        self.machine_memory = Some(bytes);
        self
    }

    fn at(mut self, level: Level) -> Self {
        self.level = Some(level);
        self
    }
}
