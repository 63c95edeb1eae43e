//! Finds the kernel of each [`Routine`].

use std::error::Error;

use eingraph_ir::Routine;

use crate::level::Level;
use crate::operand::{Input, Output};
use crate::scan::Scan;
use crate::spec::{OpaqueKernel, OpaqueSpec};
use crate::threads::Threads;

/// `spec` must have the operands and results that the routine's shape rule allows.
pub fn plan_routine(routine: Routine, spec: &OpaqueSpec, level: Level) -> Box<dyn OpaqueKernel> {
    match routine {
        Routine::Scan { running, axis } => {
            let (x, to) = (&spec.inputs[0], &spec.outputs[0].access);
            Box::new(Scan::new(
                running, x.dtype, &x.shape, axis, &x.access, to, level,
            ))
        }
    }
}

impl OpaqueKernel for Scan {
    fn run(
        &self,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        threads: &Threads,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        Scan::run(self, inputs[0], outputs[0].reborrow(), threads);
        Ok(())
    }
}
