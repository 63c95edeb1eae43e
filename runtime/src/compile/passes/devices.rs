//! Settles the device of each term, and moves values between the CPU and the GPU where they differ.
//!
//! A term runs where it was asked to, if that device can compute it exactly as written. Views,
//! copies and constants are made on the device that reads them. Afterwards every term's inputs are
//! on its own device, but for those of a `Move` and of a loop.

use std::sync::Arc;

use eingraph_gpu::element_bytes;
use eingraph_ir::{Combine, DType, Function, Number};
use eingraph_kernels::Transfer;
use foldhash::HashMap;

use crate::compile::lower::Boundary;
use crate::compile::term::{Inputs, Kind, Loop, Program, Term, TermId, Unique};
use crate::error::{Error, Result};
use crate::exec::schedule::{Schedule, Slot};
use crate::gpu::OpenGpu;
use crate::place::Device;

/// Where a feed is. `None` is a value that never changes, and keeps a copy on the GPU once it is
/// read there.
pub(crate) type Residence = Option<Device>;

#[derive(Clone, Copy)]
pub(crate) struct Devices {
    pub(crate) gpu: OpenGpu,
    /// Whether it is an error that a term cannot run where it was asked to.
    pub(crate) is_strict: bool,
}

impl Devices {
    /// Takes the program of a whole run, or of a worker's piece.
    pub(crate) fn place(self, program: &Program, boundary: &Boundary) -> Result<Program> {
        let residence = |&(_, is_invariant): &(_, bool)| (!is_invariant).then_some(Device::Cpu);
        let mut feeds = Vec::from_iter(boundary.feeds.iter().map(residence));
        let mut results = vec![Device::Cpu; program.results.len()];
        let [feeds_there, results_there] = &boundary.on_gpu;
        feeds_there
            .iter()
            .for_each(|&feed| feeds[feed] = Some(Device::Gpu));
        results_there
            .iter()
            .for_each(|&result| results[result] = Device::Gpu);
        self.assign(program, &feeds, &results)
    }

    /// `results` says where each must end up.
    fn assign(self, program: &Program, feeds: &[Residence], results: &[Device]) -> Result<Program> {
        let program = &self.multiply_squares(program);
        let mut assigner = Assigner {
            devices: self,
            old: program,
            feeds,
            new: Program::default(),
            made: HashMap::default(),
            homes: vec![None; program.terms.len()],
        };
        let (readers, varies) = (program.readers(), program.varies());
        for (id, term) in program
            .terms
            .iter()
            .enumerate()
            .filter(|&(id, _)| readers[id] > 0)
        {
            let device = match term.kind {
                Kind::Feed(feed) => feeds[feed],
                Kind::Carried => Some(results[0]),
                Kind::Final => assigner.homes[term.inputs[1]],
                Kind::Result(_) => assigner.homes[term.inputs[0]],
                Kind::Empty
                | Kind::Constant(_)
                | Kind::Iota
                | Kind::Copy
                | Kind::View(_)
                | Kind::Reshape => None,
                // What is as good as a constant, such as a table of sines in `f64`, may come from the CPU.
                _ => Some(
                    Self {
                        is_strict: self.is_strict && varies[id],
                        ..self
                    }
                    .device_of(program, term)?,
                ),
            };
            device.map_or(Ok(()), |device| assigner.compute(id, device))?;
        }
        for &target in &program.targets {
            let mut chain = assigner.chain(target);
            let work = chain.find_map(|id| Some(assigner.made[&(id, assigner.homes[id]?)]));
            drop(chain);
            assigner.new.targets.extend(work);
        }
        for (&result, &device) in program.results.iter().zip(results) {
            let result = assigner.on(result, device)?;
            assigner.new.results.push(result);
        }
        Ok(assigner.new)
    }

    /// A square needs no `pow`, which the GPU may lack. The CPU multiplies it out too.
    fn multiply_squares(self, program: &Program) -> Program {
        let is_two = |id: TermId| match &program[program.base(id)].kind {
            Kind::Constant(one) => {
                one.values.len() == 1 && one.values.number(0) == Some(Number::Float(2.0))
            }
            _ => false,
        };
        program.rewrite(|new, id, inputs| match &program[id] {
            term @ Term {
                kind: Kind::Map(Function::Pow),
                ..
            } if !self.gpu.computes(Function::Pow, term.dtype) && is_two(term.inputs[1]) => new
                .push(
                    Kind::Map(Function::Mul),
                    &[inputs[0]; 2],
                    term.dtype,
                    &term.shape,
                ),
            term => new.keep(term, inputs),
        })
    }

    fn device_of(self, program: &Program, term: &Term) -> Result<Device> {
        let inputs = || term.inputs.iter().map(|&input| program[input].dtype);
        let lacks = |dtype: &DType| !self.gpu.holds(*dtype);
        let missing = match &term.kind {
            _ if term.site.device == Device::Cpu => return Ok(Device::Cpu),
            Kind::Exchange(_) => return Ok(Device::Cpu),
            // Their operands and bodies are settled one by one.
            Kind::Control(_) => None,
            Kind::Loop(_) => return Ok(self.holder(Device::Gpu, term.dtype)),
            Kind::Opaque(opaque) if !self.gpu.runs(&opaque.code) => {
                Some(format!("`{}`", opaque.code.name()))
            }
            kind => (inputs()
                .chain([term.dtype])
                .find(lacks)
                .map(|dtype| dtype.to_string()))
            .or_else(|| {
                let dtype = inputs().next_back()?;
                match kind {
                    Kind::Map(function) if !self.gpu.computes(*function, dtype) => {
                        Some(format!("`{}` of {dtype}", function.name()))
                    }
                    // Its total has no room for an exponent.
                    _ if term.is_float_product() && dtype == DType::C64 => {
                        Some(format!("`prod` of {dtype}"))
                    }
                    Kind::Scatter(at)
                        if !matches!(
                            at.transfer,
                            Transfer::Scatter(Combine::Replace | Combine::Add)
                        ) =>
                    {
                        Some(format!("`{}`", at.transfer.name()))
                    }
                    _ => None,
                }
            }),
        };
        match missing {
            None => Ok(Device::Gpu),
            Some(_) if !self.is_strict => Ok(Device::Cpu),
            Some(missing) => Err(Error::Gpu {
                reason: format!(
                    "`{}` cannot run on the GPU, because {} has no {missing}\nhelp: place it on the CPU, or turn strict placement off",
                    term.name,
                    self.gpu.adapter().name
                ),
            }),
        }
    }

    /// Where a loop that runs on `device` keeps a value.
    fn holder(self, device: Device, dtype: DType) -> Device {
        if self.gpu.holds(dtype) {
            device
        } else {
            Device::Cpu
        }
    }
}

/// Refuses a schedule with a temporary that the GPU cannot bind.
pub(crate) fn check_bindings(gpu: OpenGpu, schedule: &Schedule) -> Result<()> {
    for step in &schedule.steps {
        for id in step.outputs().filter_map(Slot::temporary) {
            let temporary = schedule.temporaries[id];
            if temporary.device == Device::Gpu {
                check_binding(gpu, step.summary.name(), temporary.dtype, temporary.len)?;
            }
        }
        (step.work.bodies().iter()).try_for_each(|body| check_bindings(gpu, body))?;
    }
    Ok(())
}

fn check_binding(gpu: OpenGpu, name: &str, dtype: DType, len: usize) -> Result<()> {
    let (bytes, limit) = (
        len.saturating_mul(element_bytes(dtype)),
        gpu.adapter().binding_limit,
    );
    match bytes <= limit {
        true => Ok(()),
        false => Err(Error::TooLargeForGpu {
            tensor: name.into(),
            bytes,
            limit,
        }),
    }
}

struct Assigner<'a> {
    devices: Devices,
    old: &'a Program,
    feeds: &'a [Residence],
    new: Program,
    /// The new term for an old one on a device.
    made: HashMap<(TermId, Device), TermId>,
    /// The device of each old term that has just one, and of each copy that a loop carries.
    homes: Vec<Option<Device>>,
}

impl<'a> Assigner<'a> {
    fn compute(&mut self, id: TermId, device: Device) -> Result<()> {
        let (term, devices) = (&self.old[id], self.devices);
        let is_loop = matches!(term.kind, Kind::Loop(_) | Kind::Control(_));
        let (mut inputs, mut feeds) = (
            Inputs::from_elem(0, term.inputs.len()),
            vec![None; term.inputs.len()],
        );
        // What is written over is copied last, when the original is likeliest to be dead.
        let is_written = matches!(term.kind, Kind::Scatter(_) | Kind::Control(_));
        for n in 0..inputs.len() {
            let position = if is_written { inputs.len() - 1 - n } else { n };
            let input = term.inputs[position];
            let there = match (&term.kind, is_loop) {
                (Kind::Final, _) => self.homes[input].expect("the loop has come first"),
                (Kind::Control(Unique(own)), _)
                    if own.flow.test(own.carried()) == Some(position) =>
                {
                    Device::Cpu
                }
                (_, true) => devices.holder(device, self.old[input].dtype),
                (_, false) => device,
            };
            inputs[position] = self.on(input, there)?;
            feeds[position] = Some(there).filter(|_| !self.is_invariant(inputs[position]));
            if matches!(term.kind, Kind::Control(_)) && self.old[input].kind == Kind::Copy {
                self.homes[input] = Some(there);
                self.made.insert((input, there), inputs[position]);
            }
        }
        let kind = match &term.kind {
            Kind::Loop(Unique(each)) => {
                let bodies = each
                    .bodies
                    .iter()
                    .map(|body| devices.assign(body, &feeds, &[device]));
                let bodies = bodies.collect::<Result<_>>()?;
                Kind::Loop(Unique(Arc::new(Loop {
                    bodies,
                    ..Loop::clone(each)
                })))
            }
            Kind::Control(Unique(control)) => {
                let carried = feeds[..control.carried()].iter().flatten();
                let carried: Vec<Device> = carried.copied().collect();
                feeds.insert(0, Some(Device::Cpu));
                let bodies =
                    (control.bodies.iter()).map(|body| devices.assign(body, &feeds, &carried));
                Kind::Control(Unique(Arc::new(
                    control.with(bodies.collect::<Result<_>>()?),
                )))
            }
            kind => kind.clone(),
        };
        let new = self.push(id, kind, &inputs, device);
        self.homes[id] = Some(device);
        self.made.insert((id, device), new);
        Ok(())
    }

    /// Whether a new term can be read on either device.
    fn is_invariant(&self, id: TermId) -> bool {
        match self.new[self.new.base(id)].kind {
            Kind::Feed(feed) => self.feeds[feed].is_none(),
            ref kind => matches!(kind, Kind::Constant(_)),
        }
    }

    /// The terms from `id` down to the first that has a device, or else no input.
    fn chain(&self, id: TermId) -> impl Iterator<Item = TermId> {
        let beneath = |&id: &TermId| {
            self.old[id]
                .inputs
                .first()
                .copied()
                .filter(|_| self.homes[id].is_none())
        };
        std::iter::successors(Some(id), beneath)
    }

    /// The term's value on a device.
    fn on(&mut self, id: TermId, device: Device) -> Result<TermId> {
        let (old, mut chain) = (self.old, Vec::new());
        for id in self.chain(id) {
            chain.push(id);
            if self.made.contains_key(&(id, device)) {
                break;
            }
        }
        let bottom = chain[chain.len() - 1];
        let mut new = match (self.made.get(&(bottom, device)), self.homes[bottom]) {
            (Some(&new), _) => new,
            (None, Some(home)) => {
                // The GPU does any rearranging, and a small part is moved without the rest.
                let size = old[bottom].size();
                let is_better = |&place: &usize| match (&old[chain[place]].kind, device) {
                    (Kind::Copy, _) => false,
                    (_, Device::Cpu) => old[chain[place]].size() <= size,
                    (_, Device::Gpu) => old[chain[place]].size() < size / 2,
                };
                chain.truncate(
                    (0..chain.len())
                        .find(is_better)
                        .map_or(chain.len(), |place| place + 1),
                );
                let crossing = chain[chain.len() - 1];
                let there = self.on(crossing, home)?;
                let moved = self.push(crossing, Kind::Move, &[there], device);
                self.new.terms[moved].name = Arc::clone(&old[bottom].name);
                moved
            }
            (None, None) => {
                let term = &old[bottom];
                if device == Device::Gpu && matches!(term.kind, Kind::Feed(_) | Kind::Constant(_)) {
                    check_binding(self.devices.gpu, &term.name, term.dtype, term.size())?;
                }
                self.push(bottom, term.kind.clone(), &[], device)
            }
        };
        for (depth, &id) in chain.iter().rev().enumerate() {
            if depth > 0 {
                new = self.push(id, old[id].kind.clone(), &[new], device);
            }
            if old[id].kind != Kind::Copy {
                self.made.insert((id, device), new);
            }
        }
        Ok(new)
    }

    /// A term with the name and the type of an old one.
    fn push(&mut self, like: TermId, kind: Kind, inputs: &[TermId], device: Device) -> TermId {
        let term = &self.old[like];
        self.new.name = Arc::clone(&term.name);
        self.new.site.device = device;
        self.new.push(kind, inputs, term.dtype, &term.shape)
    }
}
