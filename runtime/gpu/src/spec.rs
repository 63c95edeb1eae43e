//! The planner that each kind of [`Spec`] goes to.

use eingraph_ir::{Routine, Running};
use eingraph_kernels::{Code, OpaqueSpec, Spec};

use crate::kernel::Slot;
use crate::{Error, Gpu, Kernel, Limits, contract, indexed, random, region, scan};

impl Kernel {
    /// Plans a spec that the CPU kernel would accept. One that is too large fails when it is run.
    /// A scatter must replace or add.
    pub fn new(spec: &Spec, limits: Limits) -> Self {
        let mut kernel = Self {
            limits,
            spans: Vec::new(),
            scratch: Vec::new(),
            passes: Vec::new(),
            record: None,
            refusal: None,
        };
        let planned = match spec {
            Spec::Region(spec) => region::plan(&mut kernel, spec, &Slot::Input),
            Spec::Contraction(spec) => {
                contract::plan(&mut kernel, spec.dtype, &spec.axes, spec.offsets)
            }
            Spec::Opaque(spec) => opaque(&mut kernel, spec),
            Spec::Indexed(indexing, transfer) => indexed::plan(&mut kernel, indexing, *transfer),
            Spec::Uniform(uniform) => random::plan(&mut kernel, uniform),
        };
        kernel.refusal = planned.err();
        kernel
    }
}

fn opaque(kernel: &mut Kernel, spec: &OpaqueSpec) -> Result<(), Error> {
    match spec.code {
        Code::Routine(Routine::Scan {
            running: Running::Sum,
            axis,
        }) => {
            let (x, to) = (&spec.inputs[0], &spec.outputs[0].access);
            scan::plan(kernel, x.dtype, &x.shape, axis, [&x.access, to])
        }
        _ => Err(Error::Other(format!(
            "`{}` has no shader",
            spec.code.name()
        ))),
    }
}

impl Gpu {
    /// Whether there are shaders for an opaque call.
    pub fn runs(&self, code: &Code) -> bool {
        matches!(
            code,
            Code::Routine(Routine::Scan {
                running: Running::Sum,
                ..
            })
        )
    }

    /// Plans a kernel. Its shaders are compiled when it first runs.
    pub fn kernel(&self, spec: &Spec) -> Kernel {
        Kernel::new(spec, self.limits())
    }
}
