//! The instruction sets that kernels are compiled for, and which of them this CPU has.

use std::fmt;

use crate::cache::Caches;

/// The processor that kernels are planned for: this one, or one that a test [imagines](Self::imagine).
#[derive(Clone, Copy, Debug)]
pub struct Level(pub(crate) Token, Simd, Caches);

/// An instruction set, of this CPU or of any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Simd {
    Portable,
    Avx2,
    Avx512,
    Neon,
}

impl Simd {
    pub const ALL: [Self; 4] = [Self::Portable, Self::Avx2, Self::Avx512, Self::Neon];

    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
        }
    }
}

/// An instruction set that this CPU is known to have.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    /// Plain Rust, which the compiler vectorises for the target's baseline.
    Portable,
    /// With FMA and BMI2.
    #[cfg(target_arch = "x86_64")]
    Avx2(Detected),
    /// The F, BW, DQ and VL parts, and all that `Avx2` has.
    #[cfg(target_arch = "x86_64")]
    Avx512(Detected),
    #[cfg(target_arch = "aarch64")]
    Neon(Detected),
}

/// Proof that the CPU was asked: only this module can make one.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[derive(Clone, Copy, Debug)]
pub(crate) struct Detected(());

impl Level {
    /// Every level that this CPU can run, slowest first.
    pub fn available() -> Vec<Self> {
        let mut tokens = vec![Token::Portable];
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            let avx2 = has!("avx2") && has!("fma") && has!("bmi2");
            let avx512 = has!("avx512f") && has!("avx512bw") && has!("avx512dq");
            let avx512 = avx2 && avx512 && has!("avx512vl");
            tokens.extend(avx2.then_some(Token::Avx2(Detected(()))));
            tokens.extend(avx512.then_some(Token::Avx512(Detected(()))));
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("neon") {
            tokens.push(Token::Neon(Detected(())));
        }
        let level = |token: Token| Self(token, token.simd(), Caches::detected());
        tokens.into_iter().map(level).collect()
    }

    /// The fastest level that this CPU can run.
    pub fn best() -> Self {
        Self::available()
            .pop()
            .expect("portable code runs anywhere")
    }

    /// A processor with `l1` and `l2` bytes of data in its caches, so that tests on any machine can
    /// check its plans. If this CPU lacks `simd`, contractions are planned but refuse to run, and
    /// other kernels are portable.
    pub fn imagine(simd: Simd, l1: usize, l2: usize) -> Self {
        let found = Self::available().into_iter().find(|level| level.1 == simd);
        let token = found.map_or(Token::Portable, |level| level.0);
        Self(token, simd, Caches::new(l1, l2))
    }

    /// Whether this CPU has the instruction set.
    #[inline]
    pub fn can_run(self) -> bool {
        self.0.simd() == self.1
    }

    /// This level if it [can run](Self::can_run), and otherwise the portable one.
    #[must_use]
    pub fn runnable(self) -> Self {
        Self(self.0, self.0.simd(), self.2)
    }

    pub fn name(self) -> &'static str {
        self.1.name()
    }

    pub(crate) fn simd(self) -> Simd {
        self.1
    }

    pub(crate) fn caches(self) -> Caches {
        self.2
    }

    #[inline]
    pub(crate) fn assert_can_run(self) {
        assert!(self.can_run(), "this CPU cannot run a plan for {self}");
    }
}

impl Token {
    #[inline]
    fn simd(self) -> Simd {
        match self {
            Self::Portable => Simd::Portable,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => Simd::Avx2,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => Simd::Avx512,
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => Simd::Neon,
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
