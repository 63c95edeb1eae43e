//! Plans the kernel of each drafted step. Steps that are alike, as in the layers of a model, share
//! one.

use std::sync::Arc;

use eingraph_kernels::{Contraction, Indexed, Region, RegionKernel, Scan, Side};
use foldhash::HashMap;

use super::{Pairing, Work};
use crate::compile::pipeline::Options;
use crate::error::Result;
use crate::exec::schedule::{ControlStep, Kernel, OnGpu, Product, Repeat, Schedule, Step};
use crate::gpu::backend::{Gpu, Spec};
use crate::interrupt;
use crate::place::Device;

impl Schedule<Work> {
    pub(crate) fn build(self, options: &Options) -> Result<Schedule> {
        let mut kernels = Kernels {
            options,
            regions: HashMap::default(),
            products: HashMap::default(),
        };
        kernels.schedule(self)
    }
}

struct Kernels<'a> {
    options: &'a Options,
    regions: HashMap<Region, Arc<RegionKernel>>,
    products: HashMap<Pairing, Arc<Product>>,
}

impl Kernels<'_> {
    fn schedule(&mut self, draft: Schedule<Work>) -> Result<Schedule> {
        let step = |step: Step<Work>| {
            interrupt::check()?;
            Ok(Step {
                kernel: match self
                    .options
                    .gpu
                    .filter(|_| step.summary.device == Device::Gpu)
                {
                    Some(gpu) => self.on_gpu(step.kernel, gpu),
                    None => self.kernel(step.kernel),
                }?,
                inputs: step.inputs,
                output: step.output,
                further_outputs: step.further_outputs,
                is_barrier: step.is_barrier,
                summary: step.summary,
            })
        };
        Ok(Schedule {
            steps: draft.steps.into_iter().map(step).collect::<Result<_>>()?,
            stages: draft.stages,
            feeds: draft.feeds,
            constants: draft.constants,
            temporaries: draft.temporaries,
            workspace: draft.workspace,
            results: draft.results,
            patched: draft.patched,
            peak_bytes: draft.peak_bytes,
            teamwork: None,
            regroupings: Vec::new(),
            gpu: draft.gpu,
            buffers: draft.buffers,
            gpu_bytes: draft.gpu_bytes,
        })
    }

    fn on_gpu(&mut self, work: Work, gpu: &Gpu) -> Result<Kernel> {
        let kernel = gpu.kernel(match &work {
            Work::Region(region, _) => Spec::Region(region),
            &Work::Product(Pairing {
                dtype,
                ref axes,
                offsets,
                ..
            }) => Spec::Contraction {
                dtype,
                axes,
                offsets,
            },
            &Work::Scan {
                dtype,
                ref shape,
                axis,
                ref from,
                ref to,
                ..
            } => Spec::Scan {
                dtype,
                shape,
                axis,
                from,
                to,
            },
            Work::Indexed(indexing, transfer, _) => Spec::Indexed(indexing, *transfer),
            Work::Uniform(uniform) => Spec::Uniform(uniform),
            Work::Loop(_) | Work::Control(_) | Work::Exchange(_) | Work::Move(_) => {
                return self.kernel(work);
            }
        });
        let (faults, indices) = match work {
            Work::Region(_, faults) => (faults, Vec::new()),
            Work::Indexed(.., indices) => (Vec::new(), indices),
            _ => Default::default(),
        };
        Ok(Kernel::Gpu(Arc::new(OnGpu {
            kernel,
            faults,
            indices,
        })))
    }

    fn kernel(&mut self, work: Work) -> Result<Kernel> {
        let (options, level) = (self.options, self.options.level);
        Ok(match work {
            Work::Region(region, faults) => {
                let plan = |region: &Region| Arc::new(RegionKernel::new(region, level));
                Kernel::Region(
                    Arc::clone(self.regions.entry(region).or_insert_with_key(plan)),
                    faults,
                )
            }
            Work::Product(pairing) => {
                let plan = |pairing: &Pairing| Arc::new(product(pairing, options));
                Kernel::Product(Arc::clone(
                    self.products.entry(pairing).or_insert_with_key(plan),
                ))
            }
            Work::Scan {
                running,
                dtype,
                shape,
                axis,
                from,
                to,
            } => Kernel::Scan(Scan::new(running, dtype, &shape, axis, &from, &to, level)),
            Work::Indexed(indexing, transfer, indices) => {
                Kernel::Indexed(Box::new(Indexed::new(&indexing, transfer)), indices)
            }
            Work::Exchange(messages) => Kernel::Exchange(messages),
            Work::Move(work) => Kernel::Move(work),
            Work::Uniform(uniform) => Kernel::Uniform(uniform),
            Work::Control(control) => Kernel::Control(Box::new(ControlStep {
                flow: control.flow,
                is_shared: control.is_shared,
                offsets: control.offsets,
                doubled: control.doubled,
                refusals: control.refusals,
                bodies: (control.bodies.into_iter().map(|body| self.schedule(body)))
                    .collect::<Result<_>>()?,
            })),
            Work::Loop(repeat) => Kernel::Loop(Box::new(Repeat {
                axes: repeat.axes,
                windows: repeat.windows,
                adds: repeat.adds,
                pieces: repeat.pieces,
                bodies: (repeat.bodies.into_iter().map(|body| self.schedule(body)))
                    .collect::<Result<_>>()?,
            })),
        })
    }
}

fn product(pairing: &Pairing, options: &Options) -> Product {
    let &Pairing {
        dtype,
        ref axes,
        offsets,
        is_steady,
    } = pairing;
    // Packed copies would be memory that the limit does not count.
    let may_pack = options.optimize && options.memory_limit.is_none();
    let sides = [(1, Side::B), (0, Side::A)].into_iter();
    let mut steady = sides.filter(|&(operand, _)| may_pack && is_steady[operand]);
    Product {
        plain: Contraction::new(dtype, axes, offsets, options.level),
        packed: steady.find_map(|(operand, side)| {
            Some((
                Contraction::with_packed(dtype, axes, offsets, options.level, side)?,
                operand,
            ))
        }),
    }
}
