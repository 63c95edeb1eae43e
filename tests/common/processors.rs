//! Processors of every SIMD level, so that any machine checks the plans that the others would make.

use eingraph::Config;

/// The level of each, and the KiB of data in its first two caches.
const PROCESSORS: [(&str, &str, usize, usize); 9] = [
    ("Nehalem", "portable", 32, 256),
    ("Haswell", "avx2", 32, 256),
    ("Zen 3", "avx2", 32, 512),
    ("Raptor Lake", "avx2", 48, 2048),
    ("Skylake-SP", "avx512", 32, 1024),
    ("Zen 5", "avx512", 48, 1024),
    ("Ice Lake", "avx512", 48, 1280),
    ("Graviton 3", "neon", 64, 1024),
    ("Apple M1", "neon", 128, 12 << 10),
];

pub struct Processor {
    pub name: &'static str,
    pub config: Config,
    /// Whether this machine can run its plans, and not only make them.
    pub can_run: bool,
}

/// `config` on each of them, and last on this machine.
pub fn each(config: &Config) -> impl Iterator<Item = Processor> {
    let levels = config.at_each_simd_level();
    let imagined = PROCESSORS
        .into_iter()
        .map(move |(name, level, l1, l2)| Processor {
            name,
            config: config.clone().imagine_processor(level, l1 << 10, l2 << 10),
            can_run: levels.iter().any(|&(available, _)| available == level),
        });
    imagined.chain([Processor {
        name: "this machine",
        config: config.clone(),
        can_run: true,
    }])
}
