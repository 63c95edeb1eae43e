//! Tells valgrind which elements a kernel may touch. Outside valgrind this does nothing.
//!
//! The tests' operands have margins and gaps, which valgrind alone would take for part of them.
//! Behind a [`Fence`], it reports a touch of any byte that no stride lands on, a use of an output
//! before it is written, and an element that is left unwritten.

#![allow(unsafe_code)]
// Each test binary uses its own part of this.
#![allow(dead_code)]

use std::ops::Range;

// The codes of valgrind's client requests, from its `valgrind.h` and `memcheck.h`.
const RUNNING_ON_VALGRIND: usize = 0x1001;
const MAKE_NO_ACCESS: usize = 0x4d43_0000;
const MAKE_UNDEFINED: usize = 0x4d43_0001;
const MAKE_DEFINED: usize = 0x4d43_0002;
const CHECK_DEFINED: usize = 0x4d43_0005;

/// Random tests take one case in this many: all of them, unless `SAMPLE_STEP` tells valgrind or an
/// emulator to hurry.
pub fn step() -> usize {
    let step = std::env::var("SAMPLE_STEP");
    step.map_or(1, |step| step.parse().expect("SAMPLE_STEP is a number"))
}

/// Guards one operand until it is dropped, which must be before the operand is.
#[must_use]
#[derive(Default)]
pub struct Fence {
    /// The addresses of each run of elements, and whether strides land on it.
    runs: Vec<(Range<usize>, bool)>,
    is_output: bool,
}

impl Fence {
    /// Leaves open only `offset` plus the positions along the `(extent, stride)` axes. Each
    /// element is `size` bytes of `buffer`.
    pub fn new<T>(
        buffer: &[T],
        size: usize,
        offset: isize,
        axes: impl IntoIterator<Item = (usize, isize)>,
    ) -> Self {
        if !is_running() {
            return Self::default();
        }
        let mut positions = vec![offset];
        for (extent, stride) in axes.into_iter().filter(|&(_, stride)| stride != 0) {
            let along = |&start: &isize| (0..extent as isize).map(move |n| start + n * stride);
            positions = positions.iter().flat_map(along).collect();
        }
        let mut is_open = vec![false; size_of_val(buffer) / size];
        for position in positions {
            // A test of a short operand leaves the refusal to the kernel.
            if let Some(is_open) = is_open.get_mut(position as usize) {
                *is_open = true;
            }
        }
        let (mut runs, mut start) = (Vec::new(), buffer.as_ptr().addr());
        for run in is_open.chunk_by(|a, b| a == b) {
            let bytes = start..start + run.len() * size;
            start = bytes.end;
            if !run[0] {
                request(MAKE_NO_ACCESS, &bytes);
            }
            runs.push((bytes, run[0]));
        }
        Self {
            runs,
            is_output: false,
        }
    }

    /// Also demands that each open element is written, and before it is used.
    pub fn output(mut self) -> Self {
        for (bytes, _) in self.runs.iter().filter(|(_, is_open)| *is_open) {
            request(MAKE_UNDEFINED, bytes);
        }
        self.is_output = true;
        self
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        for (bytes, is_open) in &self.runs {
            if !is_open {
                request(MAKE_DEFINED, bytes);
            } else if self.is_output && !std::thread::panicking() {
                request(CHECK_DEFINED, bytes);
            }
        }
    }
}

fn is_running() -> bool {
    request(RUNNING_ON_VALGRIND, &(0..0)) != 0
}

#[cfg(target_arch = "x86_64")]
fn request(code: usize, bytes: &Range<usize>) -> usize {
    let (arguments, mut answer) = ([code, bytes.start, bytes.len(), 0, 0, 0], 0);
    // SAFETY: on a processor, this turns one register twice round and swaps another with itself.
    // Valgrind knows the sequence, reads the arguments, and changes only its own records.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(),
            inout("rdx") answer,
            options(nostack),
        );
    }
    answer
}

#[cfg(not(target_arch = "x86_64"))]
fn request(_: usize, _: &Range<usize>) -> usize {
    0
}
