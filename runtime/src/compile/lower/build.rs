//! Plans the kernel of each drafted step. Steps that are alike, as in the layers of a model, share
//! one.

use std::sync::Arc;

use eingraph_kernels::{
    Code, Contraction, ContractionSpec, Indexed, Region, RegionKernel, Side, Spec, plan_routine,
};
use foldhash::HashMap;

use crate::compile::options::Options;
use crate::error::Result;
use crate::exec::kernel::{Kernel, Product};
use crate::exec::schedule::{Schedule, Work};
use crate::interrupt;
use crate::place::Device;

impl Schedule {
    /// Makes a draft fit to run.
    pub(crate) fn build(mut self, options: &Options) -> Result<Self> {
        let mut kernels = Kernels {
            options,
            regions: HashMap::default(),
            products: HashMap::default(),
        };
        kernels.plan_all(&mut self).map(|()| self)
    }
}

struct Kernels<'a> {
    options: &'a Options,
    regions: HashMap<Region, Arc<RegionKernel>>,
    products: HashMap<ContractionSpec, Arc<Product>>,
}

impl Kernels<'_> {
    fn plan_all(&mut self, schedule: &mut Schedule) -> Result<()> {
        for step in &mut schedule.steps {
            interrupt::check()?;
            if let Work::Draft(spec) = &mut step.work {
                step.work = Work::Kernel(self.plan(spec, step.summary.device));
            }
            for body in step.work.bodies_mut() {
                self.plan_all(body)?;
            }
        }
        Ok(())
    }

    /// It may take the spec apart.
    fn plan(&mut self, spec: &mut Spec, device: Device) -> Kernel {
        let (options, level) = (self.options, self.options.level);
        match (spec, options.gpu.filter(|_| device == Device::Gpu)) {
            #[cfg(feature = "gpu")]
            (spec, Some(gpu)) => Kernel::Gpu(Box::new(gpu.kernel(spec))),
            (Spec::Region(region), None) => {
                let plan = |region: &Region| Arc::new(RegionKernel::new(region, level));
                let known = self.regions.entry(std::mem::take(region));
                Kernel::Region(Arc::clone(known.or_insert_with_key(plan)))
            }
            (Spec::Contraction(spec), None) => {
                let plan = |spec: &ContractionSpec| Arc::new(product(spec, options));
                let axes = std::mem::take(&mut spec.axes);
                let known = self.products.entry(ContractionSpec { axes, ..*spec });
                Kernel::Product(Arc::clone(known.or_insert_with_key(plan)))
            }
            (Spec::Indexed(indexing, transfer), None) => {
                Kernel::Indexed(Box::new(Indexed::new(indexing, *transfer)))
            }
            (Spec::Uniform(uniform), None) => Kernel::Uniform(*uniform),
            (Spec::Opaque(spec), None) => Kernel::Opaque(match &spec.code {
                Code::Routine(routine) => plan_routine(*routine, spec, level),
                Code::Extern(_) => unreachable!("it needs no planning, and is never a draft"),
            }),
        }
    }
}

fn product(spec: &ContractionSpec, options: &Options) -> Product {
    let (dtype, axes, offsets) = (spec.dtype, &spec.axes, spec.offsets);
    // Packed copies would be memory that the limit does not count.
    let may_pack = options.optimize && options.memory_limit.is_none();
    let sides = [(1, Side::B), (0, Side::A)].into_iter();
    let mut invariant = sides.filter(|&(operand, _)| may_pack && spec.is_invariant[operand]);
    Product {
        plain: Contraction::new(dtype, axes, offsets, options.level),
        packed: invariant.find_map(|(operand, side)| {
            let packed = Contraction::with_packed(dtype, axes, offsets, options.level, side)?;
            Some((packed, operand))
        }),
    }
}
