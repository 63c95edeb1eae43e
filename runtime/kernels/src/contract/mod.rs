//! Pairwise contraction straight from and into strided buffers.
//!
//! Planning simplifies the loop nest (`axes`), picks a driver by a rough count of cycles (`path`)
//! and builds its tables. `blocked` packs and multiplies tiles as BLIS does, `direct` multiplies
//! small patches in place, and `streamed` serves the shapes with nothing to reuse. `split` wraps any
//! of them when the sum is long and the result small, `plan` stages it when it is very long and the result
//! large, and `prepack` packs an operand once for many runs. The arithmetic itself is in
//! `microkernel`.

mod axes;
mod block_sizes;
mod blocked;
mod blocking;
mod blocks;
mod direct;
mod lookahead;
mod microkernel;
mod pack;
mod patches;
mod path;
mod plan;
mod prepack;
mod split;
mod streamed;
mod tiling;

use eingraph_ir::DType;

use crate::{Input, Level, Output, Reach, Threads};
pub use axes::ContractAxis;
use axes::{A, B, C, Nest, Offsets, Pointers, advance};
use microkernel::Kernels;
use path::{Choice, Path};
use plan::{Plan, Staged};
pub use prepack::PackedLayout;
use prepack::Prepacker;
use split::Split;

/// One of the two operands of a contraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    A,
    B,
}

/// A planned contraction of two operands.
#[derive(Debug)]
pub struct Contraction {
    dtype: DType,
    reaches: [Reach; 3],
    /// Where the plan starts in each operand.
    start: Offsets,
    plan: Plan,
    cycles: f64,
    level: Level,
    /// How an operand is packed beforehand, and its reach before that.
    prepacker: Option<Box<(Prepacker, Reach)>>,
}

#[allow(unsafe_code)]
impl Contraction {
    /// Plans `c = Σ a · b` for any element type but `bool`. `offsets` are those of the first
    /// elements of `a`, `b` and `c`.
    ///
    /// # Panics
    ///
    /// If `dtype` is `bool`, a summed axis has a stride in `c`, or two elements of `c` share a
    /// position.
    pub fn new(dtype: DType, axes: &[ContractAxis], offsets: [isize; 3], level: Level) -> Self {
        let (mut contraction, nest) = Self::unplanned(dtype, axes, offsets, level);
        if let Some(nest) = nest {
            let choice = Choice::new(&nest, dtype, level);
            contraction.cycles = choice.cycles;
            contraction.plan = Plan::new(&nest, &choice, dtype, level);
        }
        contraction
    }

    /// Plans as [`new`](Self::new) does, for runs that take what [`pack`](Self::pack) has made of
    /// the operand on `side` in its place. `None` if that would not be quicker.
    ///
    /// The results have the same bits as those of `new`'s plan.
    ///
    /// # Panics
    ///
    /// As for `new`.
    pub fn with_packed(
        dtype: DType,
        axes: &[ContractAxis],
        offsets: [isize; 3],
        level: Level,
        side: Side,
    ) -> Option<Self> {
        let (mut contraction, nest) = Self::unplanned(dtype, axes, offsets, level);
        let (nest, operand) = (nest?, if side == Side::A { A } else { B });
        let unpacked = Choice::new(&nest, dtype, level);
        if Split::parts(&nest, &unpacked, dtype).is_some()
            || Staged::is_needed(&nest, &unpacked, dtype)
        {
            return None;
        }
        let start = std::mem::take(&mut contraction.start[operand]);
        let (path, prepacker, cycles) = unpacked.build_prepacked(&nest, operand, start)?;
        contraction.cycles = cycles;
        let packed = Reach::of_len(prepacker.bytes / dtype.size());
        let reach = std::mem::replace(&mut contraction.reaches[operand], packed);
        contraction.plan = Plan::Whole(path);
        contraction.prepacker = Some(Box::new((prepacker, reach)));
        Some(contraction)
    }

    /// Checks the axes, and plans a contraction with nothing to multiply. For any other, it gives
    /// the nest that is still to be planned.
    fn unplanned(
        dtype: DType,
        axes: &[ContractAxis],
        offsets: [isize; 3],
        level: Level,
    ) -> (Self, Option<Nest>) {
        assert!(dtype != DType::Bool, "bool has no contraction");
        assert!(
            axes.iter().all(|axis| !axis.summed || axis.c == 0),
            "a summed axis has a stride in the result: {axes:?}"
        );
        let kept = || axes.iter().filter(|axis| !axis.summed);
        let reaches = [
            Reach::new(offsets[A], axes.iter().map(|axis| (axis.extent, axis.a))),
            Reach::new(offsets[B], axes.iter().map(|axis| (axis.extent, axis.b))),
            Reach::new(offsets[C], kept().map(|axis| (axis.extent, axis.c))),
        ];
        let mut contraction = Self {
            dtype,
            reaches,
            start: [0; 3],
            plan: Plan::Nothing,
            cycles: 0.0,
            level,
            prepacker: None,
        };
        if kept().any(|axis| axis.extent == 0) {
            return (contraction, None);
        }
        let size = dtype.size();
        let addressable = |&Reach { start, end }: &Reach| {
            let saturated = start == isize::MIN || end == isize::MAX;
            !saturated && end.abs_diff(start) <= isize::MAX as usize / size
        };
        if !reaches.iter().all(addressable) {
            (contraction.plan, contraction.cycles) = (Plan::Unaddressable, f64::INFINITY);
            return (contraction, None);
        }
        let (nest, start) = Nest::new(axes, size);
        assert!(
            !axes::overlaps(&nest.kept),
            "elements of the result share a position: {axes:?}"
        );
        contraction.start = advance(start, offsets, size);
        if axes.iter().any(|axis| axis.extent == 0) {
            contraction.plan = Plan::Whole(Path::empty_sum(&nest, Kernels::new(dtype, level)));
            contraction.cycles = axes::volume(&nest.kept);
            return (contraction, None);
        }
        (contraction, Some(nest))
    }

    /// What [`cycles`](Self::cycles) would be for these axes, found without building any table.
    ///
    /// # Panics
    ///
    /// As for [`new`](Self::new).
    pub fn estimate(dtype: DType, axes: &[ContractAxis], level: Level) -> f64 {
        match Self::unplanned(dtype, axes, [0; 3], level) {
            (_, Some(nest)) => Choice::new(&nest, dtype, level).cycles,
            (contraction, None) => contraction.cycles,
        }
    }

    /// A rough count of the processor cycles that a run takes on one thread.
    pub fn cycles(&self) -> f64 {
        self.cycles
    }

    /// How many elements the packed operand has; 0 if the plan takes none.
    pub fn packed_len(&self) -> usize {
        let prepacker = self.prepacker.as_ref();
        prepacker.map_or(0, |prepacker| prepacker.0.bytes / self.dtype.size())
    }

    /// The arrangement of the packed operand, if the plan takes one.
    pub fn packed_layout(&self) -> Option<&PackedLayout> {
        self.prepacker.as_ref().map(|prepacker| &prepacker.0.layout)
    }

    /// Packs `operand` into the first [`packed_len`](Self::packed_len) elements of `packed`, which
    /// are read quickest if they start on a cache line. It skips those that no run reads.
    ///
    /// # Panics
    ///
    /// If the plan is not from [`with_packed`](Self::with_packed), or as for [`run`](Self::run).
    pub fn pack(&self, operand: Input<'_>, mut packed: Output<'_>, threads: &Threads) {
        let Some((prepacker, reach)) = self.prepacker.as_deref() else {
            panic!("the plan takes no packed operand");
        };
        let from = operand.checked(self.dtype, *reach);
        let to = packed.checked(self.dtype, Reach::of_len(self.packed_len()));
        self.level.assert_can_run();
        // SAFETY: both reaches and the level were just checked.
        unsafe { prepacker.pack(from, to, threads) };
    }

    /// Overwrites every element of `c`, unless `threads` are stopped first.
    ///
    /// # Panics
    ///
    /// If an operand has another element type or lacks an element that the plan addresses, or this
    /// CPU [cannot run](Level::can_run) the level.
    pub fn run(&self, a: Input<'_>, b: Input<'_>, mut c: Output<'_>, threads: &Threads) {
        self.level.assert_can_run();
        let origins = Pointers {
            a: a.checked(self.dtype, self.reaches[A]),
            b: b.checked(self.dtype, self.reaches[B]),
            c: c.checked(self.dtype, self.reaches[C]),
        };
        let at = origins + self.start;
        // SAFETY: the plan lands only on positions within the reaches, which were just checked.
        // Its kernels are those of the level, which this CPU has.
        unsafe { self.plan.run(at, threads) }
    }
}
