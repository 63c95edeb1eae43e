//! Runs what an `Op::Extern` holds, on dense arrays in the CPU's memory: a user's kernel, or a
//! function that is not inlined and has a schedule of its own.

#![allow(unsafe_code)]

use eingraph_kernels::Strided;
use smallvec::SmallVec;

use super::context::Context;
use super::frame::{Feeds, Frame};
use super::operand::Operand;
use super::schedule::{Entry, External, OutOfLine, Slot, Step};
use crate::array::Memory;
use crate::error::Result;
use crate::kernel::{Dense, KernelCall};

impl Frame<'_> {
    /// The step's inputs are the arguments, and then a function's workspace.
    #[inline(never)]
    pub(super) fn external(
        &self,
        step: &Step,
        external: &External,
        context: &Context<'_>,
    ) -> Result<()> {
        let inputs = self.arrays(&external.spec.inputs, step.inputs.iter().copied());
        let outputs = self.arrays(&external.spec.outputs, step.outputs());
        match &external.entry {
            Entry::Kernel(code) => {
                // SAFETY: each array lies in its buffer in C order. The inputs are feeds or
                // constants, or earlier steps wrote them. The outputs are this step's own.
                let call = unsafe { KernelCall::new(&inputs, &outputs) };
                code.call(&call, step.summary.name())
            }
            Entry::Function(function) => {
                let workspace = self.operand(step.inputs[inputs.len()]).memory.origin;
                function.run(&inputs, &outputs, workspace, context)
            }
        }
    }

    fn arrays<'a>(
        &self,
        layouts: &'a [Strided],
        slots: impl Iterator<Item = Slot>,
    ) -> SmallVec<[Dense<'a>; 8]> {
        let array = |(layout, slot): (&'a Strided, Slot)| {
            let memory = self.operand(slot).memory.shifted(layout.access.offset);
            let array = Dense {
                origin: memory.origin,
                dtype: layout.dtype,
                shape: &layout.shape,
            };
            let fits = memory.reach.start <= 0 && array.len() as isize <= memory.reach.end;
            assert!(array.len() == 0 || (memory.dtype == layout.dtype && fits));
            array
        };
        layouts.iter().zip(slots).map(array).collect()
    }
}

impl OutOfLine {
    fn run(
        &self,
        inputs: &[Dense<'_>],
        outputs: &[Dense<'_>],
        workspace: *mut u8,
        context: &Context<'_>,
    ) -> Result<()> {
        let operand = |array: &Dense<'_>| Operand {
            memory: Memory::dense(array.origin, array.dtype, array.len()),
            packs: None,
        };
        let feeds: SmallVec<[_; 4]> = inputs.iter().map(operand).collect();
        let results: SmallVec<[_; 4]> = outputs.iter().map(operand).collect();
        let frame = Frame {
            schedule: &self.0,
            feeds: Feeds::Windows(&feeds),
            results: &results,
            workspace,
            buffers: &[],
        };
        let inner = Context {
            observer: None,
            link: None,
            gpu: None,
            ..*context
        };
        let gpu = self.0.gpu;
        match gpu {
            None => frame.run(&inner),
            #[cfg(feature = "gpu")]
            Some(gpu) => frame.start_on(gpu, &inner),
        }
    }
}
